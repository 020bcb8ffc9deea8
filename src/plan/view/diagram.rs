//! What the pictures show: boxes of text, and the arrows between them.

use std::ops::Range;

use crate::graph::{Id, Op, Program};

/// The most operations or kernels in a picture. Nobody could read more.
pub(super) const DRAWN: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Input,
    Operation,
    Output,
    /// A member of the state of a loop of kernels.
    State,
    Kernel(usize),
}

pub(super) struct Node {
    pub role: Role,
    pub title: String,
    pub detail: String,
    /// The nodes that it reads. Only a state reads a later one.
    pub sources: Vec<usize>,
    /// The change that rewriting made of it, or made it by.
    pub change: Option<usize>,
}

/// A loop around some nodes.
pub(super) struct Frame {
    pub title: String,
    pub nodes: Range<usize>,
}

#[derive(Default)]
pub(super) struct Diagram {
    pub nodes: Vec<Node>,
    /// Outer ones first.
    pub frames: Vec<Frame>,
    /// How many later operations or kernels are left out.
    pub omitted: usize,
}

impl Diagram {
    /// A node for each operation, with its change if there is a list of those.
    pub fn of_program(program: &Program, changes: &[Option<usize>]) -> Diagram {
        let nodes = (0..program.terms.len().min(DRAWN))
            .map(|id| node(program, id, changes.get(id).copied().flatten()));
        Diagram {
            nodes: nodes.collect(),
            frames: Vec::new(),
            omitted: program.terms.len().saturating_sub(DRAWN),
        }
    }
}

fn node(program: &Program, id: Id, change: Option<usize>) -> Node {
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
        Op::State { id, index, .. } => format!("loop{id}.{index}"),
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
        sources: term.operands.to_vec(),
        change,
    }
}
