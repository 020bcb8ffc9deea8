//! A plan as a web page, with its style and script inside it.

use std::fmt::{self, Display};

use super::diagram::{DRAWN, Diagram};
use super::svg::{Svg, Text};
use crate::graph::Program;
use crate::plan::explain::metric;
use crate::plan::{Kernel, Plan};

const HEAD: &str = concat!(
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>fusemat plan</title>\n<style>\n",
    include_str!("page.css"),
    "</style>"
);

pub(super) struct Page<'a>(pub &'a Plan);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Page(plan) = self;
        let (written, rewritten) = (&plan.blueprint.written, &plan.blueprint.rewritten);
        let text = plan.to_string();
        writeln!(f, "{HEAD}\n<h1>{}</h1>", Text(text.lines().next().unwrap_or_default()))?;
        let extents: Vec<_> =
            plan.extents.iter().enumerate().map(|(id, value)| format!("N{id} = {value}")).collect();
        writeln!(
            f,
            "<p>Data flows down. A type gives the batch axes, then rows x columns. {}</p>",
            extents.join(", ")
        )?;

        writeln!(f, "<div class=\"pair\">")?;
        program(f, "written", written)?;
        program(f, "rewritten", &rewritten.program)?;
        writeln!(f, "</div>\n<h2>Rules</h2>\n<ul id=\"rules\">")?;
        for applied in &rewritten.applied {
            writeln!(f, "<li><code>{}</code>: {}", Text(applied.rule), Text(&applied.because))?;
        }
        if rewritten.applied.is_empty() {
            writeln!(f, "<li>None was applied.")?;
        }
        rewritten.notes.iter().try_for_each(|note| writeln!(f, "<li>{}", Text(note)))?;

        writeln!(f, "</ul>\n<h2>Kernels</h2>\n<p>Click a kernel to see its operations and its code.</p>")?;
        writeln!(f, "<div class=\"pair\"><section>")?;
        let kernels = || plan.kernels().iter().take(DRAWN).enumerate();
        writeln!(f, "<div class=\"list\"><table><tr><th>Kernel<th>Arithmetic<th>Traffic<th>It ends because")?;
        for (position, kernel) in kernels() {
            let (flops, bytes) = (metric(kernel.flops(), "flop"), metric(kernel.bytes(), "B"));
            write!(f, "<tr data-kernel=\"{position}\"><td><button>{position}</button>")?;
            writeln!(f, "<td>{flops}<td>{bytes}<td>{}", Text(kernel.boundary))?;
        }
        writeln!(f, "</table></div>\n{}</section><section>", Svg(Diagram::of_kernels(plan)))?;
        kernels().try_for_each(|(position, kernel)| panel(f, position, kernel))?;
        writeln!(f, "</section></div>\n<script>\n{}</script>", include_str!("page.js"))
    }
}

fn program(f: &mut fmt::Formatter<'_>, stage: &str, program: &Program) -> fmt::Result {
    let (formulas, picture) = (Text(program.formulas().join("\n")), Svg(Diagram::of_program(program)));
    writeln!(
        f,
        "<section id=\"{stage}\"><h2>As {stage}</h2>\n<pre class=\"formulas\">{formulas}</pre>\n{picture}</section>"
    )
}

/// What a click on a kernel shows.
fn panel(f: &mut fmt::Formatter<'_>, position: usize, kernel: &Kernel) -> fmt::Result {
    writeln!(
        f,
        "<article id=\"kernel-{position}\"><h3>Kernel {position}, <code>{}</code></h3>",
        Text(kernel.name())
    )?;
    let (flops, bytes) = (metric(kernel.flops(), "flop"), metric(kernel.bytes(), "B"));
    let (mapping, boundary) = (Text(kernel.workers()), Text(kernel.boundary));
    writeln!(f, "<p>{flops} and {bytes}, with {mapping}. It ends because {boundary}.</p>")?;
    writeln!(f, "<pre class=\"formulas\">{}</pre>", Text(kernel.program().formulas().join("\n")))?;
    writeln!(f, "{}", Svg(Diagram::of_program(kernel.program())))?;
    writeln!(f, "<pre class=\"source\">{}</pre></article>", Text(kernel.source()))
}
