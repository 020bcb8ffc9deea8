//! A diagram as inline SVG.

use std::fmt::{self, Display, Write};
use std::ops::Range;

use super::diagram::{Diagram, Frame, Node, Role};
use super::layout::place;

const BOX_HEIGHT: f64 = 36.0;
const ROW_HEIGHT: f64 = 58.0;
/// In a sequence: from box to box, a frame's heading, from frame to frame, and the room for arcs.
const STEP: f64 = 42.0;
const HEADING: f64 = 22.0;
const INSET: f64 = 8.0;
const ARCS: f64 = 90.0;
const MARGIN: f64 = 4.0;
/// The most characters of a line in a box. The tooltip has the rest.
const SHOWN: usize = 36;

/// Text that stays text in HTML and SVG.
pub(super) struct Text<T>(pub T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", c as u32),
            _ => f.write_char(c),
        })
    }
}

fn shortened(text: &str) -> String {
    text.char_indices().nth(SHOWN).map_or(text.into(), |(cut, _)| format!("{}…", &text[..cut]))
}

/// Room for the two lines, in the monospace sizes of `page.css`.
fn width(node: &Node) -> f64 {
    let cells =
        |text: &str| shortened(text).chars().map(|c| if c.is_ascii() { 1.0 } else { 1.7 }).sum::<f64>();
    16.0 + (7.3 * cells(&node.title)).max(6.1 * cells(&node.detail))
}

/// Operations in rows, with every arrow pointing down.
pub(super) struct Layered(pub Diagram);

impl Display for Layered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = &self.0.nodes;
        let stops = place(nodes.iter().map(|node| (width(node), &node.sources[..])));
        let top = |id: usize| stops[id].row as f64 * ROW_HEIGHT;
        let wide = stops.iter().map(|stop| stop.x + stop.width / 2.0).fold(0.0, f64::max);
        open(f, wide, (0..stops.len()).map(top).fold(0.0, f64::max) + BOX_HEIGHT)?;
        for (id, stop) in stops.iter().enumerate() {
            for (k, source) in stop.sources.iter().enumerate() {
                // Operands arrive from left to right, in their order.
                let x = stop.x + stop.width * ((k + 1) as f64 / (stop.sources.len() + 1) as f64 - 0.5);
                let (from, start, end) = (stops[*source].x, top(*source) + BOX_HEIGHT, top(id));
                let bend = (start + end) / 2.0;
                let through = if id < nodes.len() { 0.0 } else { BOX_HEIGHT };
                writeln!(
                    f,
                    r#"<path d="M{from:.0} {start}C{from:.0} {bend} {x:.0} {bend} {x:.0} {end}v{through}"/>"#
                )?;
            }
        }
        nodes
            .iter()
            .zip(&stops)
            .enumerate()
            .try_for_each(|(id, (node, stop))| boxed(f, id, node, (stop.x, top(id)), stop.width))?;
        close(f, &self.0)
    }
}

/// Kernels one below another, in the order in which they run. A frame holds a loop's. Data passes down on the right,
/// and back up to a loop's state on the left.
pub(super) struct Sequence<'a>(pub &'a Diagram);

impl Display for Sequence<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Diagram { nodes, frames, .. } = self.0;
        let frames: Vec<&Frame> = frames.iter().filter(|frame| !frame.nodes.is_empty()).collect();
        let count = |test: &dyn Fn(&Range<usize>) -> bool| {
            frames.iter().filter(|frame| test(&frame.nodes)).count() as f64
        };
        let top = |id: usize| {
            id as f64 * STEP + HEADING * count(&|own| own.start <= id) + INSET * count(&|own| own.end <= id)
        };
        let depth = (0..nodes.len()).map(|id| count(&|own| own.contains(&id))).fold(0.0, f64::max);
        let box_width = nodes.iter().map(width).fold(0.0, f64::max);
        let left = if depth > 0.0 { depth * INSET + ARCS / 2.0 } else { 0.0 };
        let headings =
            frames.iter().map(|frame| 6.1 * frame.title.len() as f64 + 2.0 * (depth + 1.0) * INSET);
        let wide = headings.fold(left + box_width + ARCS + depth * INSET, f64::max);
        open(f, wide, top(nodes.len()))?;
        for (k, Frame { title, nodes: Range { start, end } }) in frames.iter().enumerate() {
            let inner = &frames[k + 1..];
            let x = INSET * frames[..k].iter().filter(|outer| outer.nodes.contains(start)).count() as f64;
            let y = top(*start)
                - HEADING * (1 + inner.iter().filter(|own| own.nodes.start == *start).count()) as f64;
            let bottom = top(end - 1)
                + BOX_HEIGHT
                + INSET * (1 + inner.iter().filter(|own| own.nodes.end == *end).count()) as f64;
            write!(
                f,
                r#"<g class="frame"><rect x="{x}" y="{y}" width="{:.0}" height="{}" rx="8"/>"#,
                wide - 2.0 * x,
                bottom - y
            )?;
            writeln!(f, r#"<text x="{}" y="{}">{}</text></g>"#, x + INSET, y + 15.0, Text(title))?;
        }
        for (id, source) in nodes
            .iter()
            .enumerate()
            .flat_map(|(id, node)| node.sources.iter().map(move |source| (id, *source)))
        {
            // Longer arcs swing wider, so that they nest.
            let swing = ARCS * (1.0 - 0.85 * 0.9f64.powi(id.abs_diff(source) as i32));
            let (x, reach, class) =
                if source < id { (left + box_width, swing, "") } else { (left, -swing / 2.0, "back") };
            let (from, to, out) =
                (top(source) + 0.7 * BOX_HEIGHT, top(id) + 0.3 * BOX_HEIGHT, x + 1.3 * reach);
            write!(f, r#"<path class="arc {class}" data-from="{source}" data-to="{id}" "#)?;
            writeln!(f, r#"d="M{x:.0} {from:.0}C{out:.0} {from:.0} {out:.0} {to:.0} {x:.0} {to:.0}"/>"#)?;
        }
        nodes
            .iter()
            .enumerate()
            .try_for_each(|(id, node)| boxed(f, id, node, (left + box_width / 2.0, top(id)), box_width))?;
        close(f, self.0)
    }
}

fn open(f: &mut fmt::Formatter<'_>, wide: f64, high: f64) -> fmt::Result {
    let [wide, high] = [wide, high].map(|side| (side + 2.0 * MARGIN).ceil());
    write!(f, r#"<figure><div class="diagram"><svg width="{wide}" height="{high}" "#)?;
    writeln!(f, r#"viewBox="-{MARGIN} -{MARGIN} {wide} {high}">"#)
}

fn close(f: &mut fmt::Formatter<'_>, diagram: &Diagram) -> fmt::Result {
    write!(
        f,
        r#"</svg></div><nav><button data-zoom="0">Fit</button><button data-zoom="1.4" aria-label="Zoom in">+</button>"#
    )?;
    write!(f, r#"<button data-zoom="0.7" aria-label="Zoom out">−</button></nav>"#)?;
    if diagram.omitted > 0 {
        write!(f, "<figcaption>{} more are not drawn.</figcaption>", diagram.omitted)?;
    }
    writeln!(f, "</figure>")
}

/// A node's box, with the middle of its top edge at (x, y).
fn boxed(f: &mut fmt::Formatter<'_>, id: usize, node: &Node, (x, y): (f64, f64), width: f64) -> fmt::Result {
    write!(f, r#"<g transform="translate({x:.0} {y})" data-node="{id}" "#)?;
    node.change.iter().try_for_each(|change| write!(f, r#"data-change="{change}" "#))?;
    match node.role {
        Role::Input => write!(f, r#"class="input">"#),
        Role::Operation => write!(f, r#"class="operation">"#),
        Role::Output => write!(f, r#"class="output">"#),
        Role::State => write!(f, r#"class="state">"#),
        Role::Kernel(position) => write!(f, r#"class="kernel" data-kernel="{position}">"#),
    }?;
    let (title, detail) = (&node.title, &node.detail);
    write!(f, "<title>{}: {}</title>", Text(title), Text(detail))?;
    write!(f, r#"<rect x="{:.0}" width="{width:.0}" height="{BOX_HEIGHT}" rx="5"/>"#, -width / 2.0)?;
    write!(f, r#"<text y="15">{}</text>"#, Text(shortened(title)))?;
    writeln!(f, r#"<text y="29" class="detail">{}</text></g>"#, Text(shortened(detail)))
}
