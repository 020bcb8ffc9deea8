//! Splits an expression into the program that a plan depends on and the bindings that it does not.
//!
//! This runs on every evaluation, so it is one walk with no hashing but of shared nodes' addresses.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    BatchClass, Extent, Id, Input, Leaf, Node, Op, Payload, Program, SHORT_AXIS, Strided, Term, Type,
};

/// Room for this many nodes spares most expressions any regrowth.
const USUAL_NODES: usize = 32;

/// What a program's slots and symbols stand for in one evaluation.
#[derive(Default)]
pub struct Bindings {
    pub inputs: Vec<Arc<Leaf>>,
    pub constants: Vec<f64>,
    pub extents: Vec<usize>,
}

pub fn capture(outputs: &[Arc<Node>]) -> (Program, Bindings) {
    let nodes = in_order(outputs);
    // An extent that moves between the batch and a core, or that `expand` may move there, is a core size, and those are fixed.
    let moved = |(node, _): &Visit| match node.op {
        Op::RowsToBatch => Some(node.operands[0].ty.core.rows),
        Op::BatchToRows => Some(node.ty.core.rows),
        Op::ReduceBatch { .. } => match node.operands[0].ty.batch[..] {
            [_, .., last] => Some(last.typical()).filter(|last| *last <= SHORT_AXIS),
            _ => None,
        },
        Op::Stack => Some(node.operands.len()),
        Op::Scatter { len, .. } => Some(len),
        _ => None,
    };
    let mut extents: FxHashMap<usize, Extent> =
        nodes.order.iter().filter_map(moved).map(|n| (n, Extent::Fixed(n))).collect();

    let mut program = Program { terms: Vec::with_capacity(nodes.order.len()), outputs: Vec::new() };
    let mut bindings = Bindings::default();
    let mut loops: FxHashMap<u64, u64> = FxHashMap::default();
    let mut terms: Vec<Id> = Vec::with_capacity(nodes.order.len());
    for (node, mut operands) in nodes.order {
        operands.iter_mut().for_each(|operand| *operand = terms[*operand]);
        let (mut op, mut ty) = (node.op.clone(), node.ty.clone());
        for extent in ty.batch.iter_mut().chain(op.extents_mut()).filter(|extent| extent.typical() > 1) {
            *extent = *extents.entry(extent.typical()).or_insert_with_key(|value| {
                bindings.extents.push(*value);
                Extent::Symbol { id: bindings.extents.len() as u32 - 1, class: BatchClass::of(*value as u64) }
            });
        }
        match (&node.payload, &mut op) {
            (Payload::Label(label), _) => {
                program.terms[operands[0]].label = Some(label.clone());
                terms.push(operands[0]);
                continue;
            }
            (_, Op::Detach | Op::Gradient | Op::Solved(_) | Op::Surrogate | Op::Ruled(_)) => {
                terms.push(operands[0]);
                continue;
            }
            (Payload::Leaf(leaf), op) => *op = input(leaf, node, &ty, &mut bindings),
            (Payload::Constant(value), Op::Constant { slot, .. }) => {
                *slot = bindings.constants.len();
                bindings.constants.push(*value);
            }
            _ => {}
        }
        if let Some(id) = op.loop_id_mut() {
            let next = loops.len() as u64;
            *id = *loops.entry(*id).or_insert(next);
        }
        terms.push(program.terms.len());
        program.terms.push(Term { op, operands, ty, label: None });
    }
    program.outputs = nodes.outputs.iter().map(|output| terms[*output]).collect();
    (program, bindings)
}

fn input(leaf: &Arc<Leaf>, node: &Node, ty: &Type, bindings: &mut Bindings) -> Op {
    bindings.inputs.push(leaf.clone());
    let strided = Strided::ordered(ty, leaf.order.iter().copied());
    Op::Input(Box::new(Input { slot: bindings.inputs.len() - 1, ty: ty.clone(), strided, facts: node.facts }))
}

/// A node, and the positions of its operands.
type Visit<'a> = (&'a Node, SmallVec<[usize; 2]>);

/// Every node once, after its operands, and the positions of the outputs.
struct Ordered<'a> {
    order: Vec<Visit<'a>>,
    outputs: Vec<usize>,
}

fn in_order(outputs: &[Arc<Node>]) -> Ordered<'_> {
    let (mut order, mut finished) = (Vec::with_capacity(USUAL_NODES), Vec::with_capacity(USUAL_NODES));
    let mut shared = FxHashMap::with_capacity_and_hasher(USUAL_NODES / 4, Default::default());
    let mut pending: Vec<(&Arc<Node>, bool)> = Vec::with_capacity(USUAL_NODES);
    pending.extend(outputs.iter().rev().map(|node| (node, false)));
    while let Some((node, operands_done)) = pending.pop() {
        // A node with one owner cannot be met again.
        let address = (Arc::strong_count(node) > 1).then_some(Arc::as_ptr(node));
        if operands_done {
            let first = finished.len() - node.computed_from().len();
            order.push((&**node, SmallVec::from_slice(&finished[first..])));
            finished.truncate(first);
            finished.push(order.len() - 1);
            shared.extend(address.map(|address| (address, order.len() - 1)));
        } else if let Some(position) = address.and_then(|address| shared.get(&address)) {
            finished.push(*position);
        } else {
            pending.push((node, true));
            pending.extend(node.computed_from().iter().rev().map(|operand| (operand, false)));
        }
    }
    Ordered { order, outputs: finished }
}
