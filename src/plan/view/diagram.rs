//! What the pictures show: boxes of text, and the arrows between them.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{Id, Op, Program};
use crate::plan::Plan;
use crate::plan::explain::metric;

/// The most operations or kernels in a picture. Nobody could read more.
pub(super) const DRAWN: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Input,
    Operation,
    Output,
    Kernel(usize),
}

pub(super) struct Node {
    pub role: Role,
    pub title: String,
    pub detail: String,
    /// The nodes that it reads, which all stand before it.
    pub sources: Vec<usize>,
}

pub(super) struct Diagram {
    pub nodes: Vec<Node>,
    /// How many later operations or kernels are left out.
    pub omitted: usize,
}

impl Diagram {
    /// A node for each operation.
    pub fn of_program(program: &Program) -> Diagram {
        let nodes =
            (0..program.terms.len().min(DRAWN)).map(|id| node(program, id, program[id].operands.to_vec()));
        Diagram { nodes: nodes.collect(), omitted: program.terms.len().saturating_sub(DRAWN) }
    }

    /// A node for each kernel, with arrows for what passes through memory.
    pub fn of_kernels(plan: &Plan) -> Diagram {
        let program = &plan.blueprint.expanded;
        let mut nodes = Vec::new();
        let mut homes: FxHashMap<Id, usize> = FxHashMap::default();
        for (position, kernel) in plan.kernels().iter().enumerate().take(DRAWN) {
            let is_input = |id: &Id| matches!(program[*id].op, Op::Input(_));
            let computed: FxHashSet<Id> = kernel.members.iter().copied().filter(|id| !is_input(id)).collect();
            let used = kernel.members.iter().flat_map(|id| program[*id].operands.iter().chain([id]));
            let mut pending: Vec<Id> = used.copied().filter(|id| !computed.contains(id)).collect();
            pending.reverse();
            let (mut sources, mut seen) = (Vec::new(), FxHashSet::default());
            while let Some(id) = pending.pop() {
                match homes.get(&id) {
                    _ if !seen.insert(id) => {}
                    Some(home) if sources.contains(home) => {}
                    Some(home) => sources.push(*home),
                    // A loop's result belongs to no kernel, and comes from those of its body.
                    None if !program[id].operands.is_empty() => pending.extend(&program[id].operands),
                    None => {
                        homes.insert(id, nodes.len());
                        sources.push(nodes.len());
                        nodes.push(node(program, id, Vec::new()));
                    }
                }
            }
            homes.extend(computed.into_iter().map(|id| (id, nodes.len())));
            let detail = format!("{}, {}", metric(kernel.flops(), "flop"), metric(kernel.bytes(), "B"));
            nodes.push(Node {
                role: Role::Kernel(position),
                title: format!("Kernel {position}"),
                detail,
                sources,
            });
        }
        Diagram { nodes, omitted: plan.kernels().len().saturating_sub(DRAWN) }
    }
}

fn node(program: &Program, id: Id, sources: Vec<usize>) -> Node {
    let term = &program[id];
    let operation = match term.op.bare() {
        Op::Input(_) => program.name(id),
        Op::Constant { slot, .. } => format!("c{slot}"),
        Op::Fill { bits, .. } => format!("{:?}", f64::from_bits(*bits)),
        Op::Unary(op) => op.name(),
        Op::Binary(op) => op.name(),
        Op::Reduce(op) => format!("reduce by {}", op.name()),
        Op::Factor(method) => method.name().into(),
        Op::Routine(routine) => routine.name().into(),
        Op::Stacked { index, .. } => format!("series {index}"),
        Op::Project { index, .. } | Op::Final { index, .. } => format!("result {index}"),
        op => op.name(),
    };
    let is_output = program.outputs.contains(&id);
    let is_named = (is_output || term.label.is_some()) && !matches!(term.op, Op::Input(_));
    Node {
        role: match term.operands.is_empty() {
            _ if is_output => Role::Output,
            true => Role::Input,
            false => Role::Operation,
        },
        title: if is_named { format!("{} = {operation}", program.name(id)) } else { operation },
        detail: term.ty.to_string(),
        sources,
    }
}
