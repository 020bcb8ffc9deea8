//! A plan as a web page, with its style and script inside it.

use std::fmt::{self, Display};

use super::changes::{Change, Changes};
use super::diagram::{DRAWN, Diagram, Role};
use super::flow::Flow;
use super::svg::{Layered, Sequence, Text};
use crate::graph::{Id, Program};
use crate::plan::launched::metric;
use crate::plan::{Kernel, Plan};

const LEGEND: &str = r#"<p class="legend"><span class="input">input</span> <span class="output">output</span>
<span class="gone">removed by rewriting</span> <span class="came">added by it</span> <span class="kernel">kernel</span>
<span class="state">state of a loop</span></p>"#;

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
        writeln!(f, "{HEAD}\n<h1>{}</h1>", Text(plan.headline()))?;
        let extents: Vec<_> =
            plan.extents.iter().enumerate().map(|(id, value)| format!("N{id} = {value}")).collect();
        writeln!(
            f,
            "<p>Data flows down. A type gives the batch axes, then rows x columns. {}</p>",
            extents.join(", ")
        )?;
        writeln!(f, "{LEGEND}")?;
        rewriting(f, plan)?;
        kernels(f, plan)?;
        writeln!(f, "<script>\n{}</script>", include_str!("page.js"))
    }
}

fn rewriting(f: &mut fmt::Formatter<'_>, plan: &Plan) -> fmt::Result {
    let (written, rewritten, changes) =
        (&plan.blueprint.written, &plan.blueprint.rewritten, Changes::new(plan));
    // A value keeps its name, and a new temporary has a letter of its own.
    let name = |id: Id| changes.was[id].map_or(format!("u{id}"), |was| written.name(was));
    writeln!(f, "<div class=\"pair\">")?;
    program(f, "written", written, (&changes.of_term[0], &|id| written.name(id)))?;
    program(f, "rewritten", &rewritten.program, (&changes.of_term[1], &name))?;
    writeln!(f, "</div>\n<h2>Changes</h2>\n<ol id=\"changes\">")?;
    for (number, Change { rules, flops }) in changes.all.iter().enumerate().take(DRAWN) {
        let rules: Vec<&str> = rules.iter().map(|rule| rewritten.applied[*rule].rule).collect();
        let [before, after] = flops.map(|flops| metric(flops, "flop"));
        writeln!(
            f,
            "<li data-change=\"{number}\" tabindex=\"0\">{before} became {after}, by {}",
            Text(rules.join(", "))
        )?;
    }
    writeln!(f, "</ol>\n<ul id=\"rules\">")?;
    for applied in &rewritten.applied {
        writeln!(f, "<li><code>{}</code>: {}", Text(applied.rule), Text(&applied.because))?;
    }
    match rewritten.applied.is_empty() {
        true => writeln!(f, "<li>No rule was applied."),
        false => plan.savings().try_for_each(|saving| writeln!(f, "<li>Saved in {saving}")),
    }?;
    plan.notes().try_for_each(|note| writeln!(f, "<li>{}", Text(note)))?;
    writeln!(f, "</ul>")
}

/// Each term's change, and its name.
type Marks<'a> = (&'a [Option<usize>], &'a dyn Fn(Id) -> String);

fn program(
    f: &mut fmt::Formatter<'_>,
    stage: &str,
    program: &Program,
    (changes, name): Marks,
) -> fmt::Result {
    write!(f, "<section id=\"{stage}\"><h2>As {stage}</h2>\n<pre class=\"formulas\">")?;
    // A line has the change of any term that is spelled out in it.
    let (lines, mut spelled) = (program.lines(name), changes.to_vec());
    for (id, term) in program.terms.iter().enumerate() {
        let mut inline = term.operands.iter().filter(|operand| lines.iter().all(|(own, _)| own != *operand));
        spelled[id] = spelled[id].or(inline.find_map(|operand| spelled[*operand]));
    }
    for (id, line) in &lines {
        match spelled[*id] {
            Some(change) => writeln!(f, "<mark data-change=\"{change}\">{}</mark>", Text(line)),
            None => writeln!(f, "{}", Text(line)),
        }?;
    }
    writeln!(f, "</pre>\n{}</section>", Layered(Diagram::of_program(program, changes)))
}

fn kernels(f: &mut fmt::Formatter<'_>, plan: &Plan) -> fmt::Result {
    let (flow, kernels) = (Flow::new(plan), || plan.kernels().iter().take(DRAWN).enumerate());
    writeln!(
        f,
        "<h2>Kernels</h2>\n<p>Choose a kernel by its row or its box, or step with the ← and → keys.</p>\n<ul id=\"loops\">"
    )?;
    plan.loop_lines().iter().try_for_each(|line| writeln!(f, "<li>{line}"))?;
    writeln!(
        f,
        "</ul><div class=\"list\"><table id=\"kernels\"><tr><th>Kernel<th>Name<th>Loop<th>Cost<th>It ends because"
    )?;
    for (position, kernel) in kernels() {
        let within = kernel.within.map_or(String::new(), |within| within.to_string());
        write!(
            f,
            "<tr data-kernel=\"{position}\"><td><button>{position}</button><td>{}",
            Text(kernel.name())
        )?;
        writeln!(f, "<td>{within}<td>{}<td>{}", kernel.least, Text(kernel.boundary))?;
    }
    writeln!(
        f,
        "</table></div>\n<div id=\"stage\"><section id=\"flow\">{}</section>",
        Sequence(&flow.diagram)
    )?;
    kernels().try_for_each(|(position, kernel)| details(f, &flow, position, kernel))?;
    writeln!(f, "</div>")?;
    for (position, kernel) in kernels() {
        writeln!(f, "<pre class=\"source\" data-of=\"{position}\">{}</pre>", Text(kernel.source()))?;
    }

    writeln!(
        f,
        "<h2>Buffers</h2>\n<div class=\"list\"><table id=\"buffers\"><tr><th>Holds<th>Size<th>Made by<th>Read by"
    )?;
    for (buffer, own) in &flow.buffers {
        let bytes = metric(plan.blueprint.buffers[*buffer].bytes.eval(&plan.extents) as u64, "B");
        let [makers, readers] = [&own.makers, &own.readers].map(|nodes| Text(listed(&flow, nodes)));
        writeln!(f, "<tr><td>{}<td>{bytes}<td>{makers}<td>{readers}", Text(&own.name))?;
    }
    writeln!(f, "</table></div>")
}

fn listed(flow: &Flow, nodes: &[usize]) -> String {
    let name = |id: &usize| match flow.diagram.nodes[*id].role {
        Role::Kernel(position) => format!("kernel {position}"),
        Role::State => format!("the state {}", flow.diagram.nodes[*id].title),
        _ => "the caller".into(),
    };
    nodes.iter().map(name).collect::<Vec<_>>().join(", ")
}

/// What choosing a kernel shows beside the graph.
fn details(f: &mut fmt::Formatter<'_>, flow: &Flow, position: usize, kernel: &Kernel) -> fmt::Result {
    writeln!(
        f,
        "<article data-of=\"{position}\"><h3>Kernel {position}, <code>{}</code></h3>",
        Text(kernel.name())
    )?;
    writeln!(
        f,
        "<p>{}, with {}. It ends because {}.</p>",
        kernel.least,
        kernel.workers,
        Text(kernel.boundary)
    )?;
    let [read, written] = [false, true].map(|writes| {
        let own = kernel.buffers.iter().enumerate().filter(|(k, _)| kernel.writes(*k) == writes);
        Text(own.map(|(_, buffer)| &*flow.buffers[buffer].name).collect::<Vec<_>>().join(", "))
    });
    writeln!(f, "<p>Reads: {read}<br>Writes: {written}</p>")?;
    writeln!(f, "<pre class=\"formulas\">{}</pre>", Text(kernel.program().formulas().join("\n")))?;
    writeln!(f, "{}</article>", Layered(Diagram::of_program(kernel.program(), &[])))
}
