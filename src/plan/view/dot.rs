//! A plan in Graphviz's language.

use std::fmt::{self, Display};

use super::changes::Changes;
use super::diagram::{Diagram, Role};
use super::flow::Flow;
use crate::plan::Plan;

pub(super) struct Graph<'a>(pub &'a Plan);

/// Text that stays text in a quoted label, where Graphviz reads both backslashes and HTML entities.
fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

impl Display for Graph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Graph(plan) = self;
        writeln!(f, "digraph plan {{\n  node [shape=box, style=\"rounded,filled\", fontname=monospace];")?;
        let changes = Changes::new(plan);
        for (name, Diagram { nodes, frames, omitted }) in [
            ("written", Diagram::of_program(&plan.blueprint.written, &changes.of_term[0])),
            ("rewritten", Diagram::of_program(&plan.blueprint.rewritten.program, &changes.of_term[1])),
            ("kernels", Flow::new(plan).diagram),
        ] {
            let more = if omitted > 0 { format!(" ({omitted} more are not drawn)") } else { String::new() };
            writeln!(f, "  subgraph cluster_{name} {{\n    label=\"{name}{more}\";")?;
            for (id, node) in nodes.iter().enumerate() {
                for (k, frame) in frames
                    .iter()
                    .enumerate()
                    .filter(|(_, frame)| frame.nodes.start == id && !frame.nodes.is_empty())
                {
                    writeln!(f, "    subgraph cluster_loop{k} {{\n    label=\"{}\";", escaped(&frame.title))?;
                }
                let (colour, remark) = match node.role {
                    _ if node.change.is_some() => ("mistyrose", String::new()),
                    Role::State => ("lavender", String::new()),
                    Role::Input => ("aliceblue", String::new()),
                    Role::Operation => ("white", String::new()),
                    Role::Output => ("honeydew", String::new()),
                    Role::Kernel(k) => {
                        ("cornsilk", format!("\\nends because {}", plan.kernels()[k].boundary))
                    }
                };
                let (title, detail) = (escaped(&node.title), escaped(&node.detail));
                writeln!(f, "    {name}{id} [label=\"{title}\\n{detail}{remark}\", fillcolor={colour}];")?;
                frames
                    .iter()
                    .filter(|frame| frame.nodes.contains(&id) && frame.nodes.end == id + 1)
                    .try_for_each(|_| writeln!(f, "    }}"))?;
            }
            for (id, source) in nodes
                .iter()
                .enumerate()
                .flat_map(|(id, node)| node.sources.iter().map(move |source| (id, *source)))
            {
                let style = if source > id { " [style=dashed, constraint=false]" } else { "" };
                writeln!(f, "    {name}{source} -> {name}{id}{style};")?;
            }
            writeln!(f, "  }}")?;
        }
        writeln!(f, "}}")
    }
}
