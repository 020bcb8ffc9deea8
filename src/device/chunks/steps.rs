//! Runs a loop in whose body systems meet, with each step as an evaluation of its own.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::sink::Kept;
use crate::Result;
use crate::graph::{Binary, Bodies, Course, Extent, Loop, Node, Op, Roles, Unary, substitute};
use crate::runtime::host::nonzero_bytes;

/// The loop's last state, and then the series of what it has emitted. `keep` evaluates nodes to the host.
pub(super) fn step_through(
    tuple: &Arc<Node>,
    keep: impl Fn(&[Arc<Node>]) -> Result<Vec<Kept>>,
) -> Result<Vec<Arc<Node>>> {
    let own = tuple.op.as_loop().expect("it is a loop");
    let (Roles { initial, next, emitted }, count) = (own.roles(&tuple.operands), own.steps.typical());
    let stacked = |(index, value): (usize, &Arc<Node>)| apply(own.stacked(index, &value.ty), tuple);
    let stacked: Vec<_> = emitted.iter().enumerate().map(stacked).collect::<Result<_>>()?;
    let mut series: Vec<Kept> = stacked.iter().map(|node| Kept::unwritten(node)).collect::<Result<_>>()?;
    let (body, mut nodes) = ([next, emitted].concat(), initial.to_vec());
    let reads = Bodies::of(&body).order.into_iter().filter(|node| node.op == Op::AtStep { id: own.id });
    let reads: Vec<Arc<Node>> = reads.collect();
    let position = |taken: usize| if own.course == Course::Backward { count - 1 - taken } else { taken };

    for taken in 0.. {
        if own.exits() {
            nodes[Loop::MASK] = unless_failed(&nodes[Loop::MASK])?;
        }
        let mut kept = keep(&nodes)?;
        for ((part, series), value) in kept.drain(own.members..).zip(&mut series).zip(emitted) {
            put(series, part, value, (position(taken - 1), count));
        }
        let done = taken == count || own.exits() && nonzero_bytes(&kept[Loop::MASK].block)?.is_none();
        nodes =
            kept.into_iter().zip(&nodes).map(|(kept, node)| kept.into_node(node)).collect::<Result<_>>()?;
        if done {
            break;
        }
        let slices: Vec<_> =
            reads.iter().map(|read| slice(&read.operands[0], position(taken))).collect::<Result<_>>()?;
        let part = |(kept, read): (Kept, &Arc<Node>)| Ok((Arc::as_ptr(read), kept.into_node(read)?));
        let parts: FxHashMap<_, _> =
            keep(&slices)?.into_iter().zip(&reads).map(part).collect::<Result<_>>()?;
        nodes = substitute(&body, |node| match node.op {
            Op::State { id, index, .. } if id == own.id => Some(nodes[index].clone()),
            _ => parts.get(&Arc::as_ptr(node)).cloned(),
        })?;
    }
    let series = series.into_iter().zip(&stacked).map(|(kept, node)| kept.into_node(node));
    nodes.into_iter().map(Ok).chain(series).collect()
}

fn apply(op: Op, operand: &Arc<Node>) -> Result<Arc<Node>> {
    Node::new(op, smallvec![operand.clone()]).map(Arc::new)
}

/// The mask, cleared where it has failed.
fn unless_failed(mask: &Arc<Node>) -> Result<Arc<Node>> {
    let fine = apply(Op::Unary(Unary::Not), &apply(Op::Failed, mask)?)?;
    Node::new(Op::Binary(Binary::And), smallvec![mask.clone(), fine]).map(Arc::new)
}

/// One step of a series, which is stored just as it would be without its last axis.
fn slice(series: &Arc<Node>, step: usize) -> Result<Arc<Node>> {
    let axis = series.ty.batch.len() - 1;
    let start = Extent::Fixed(step.min(series.ty.batch[axis].typical() - 1));
    apply(Op::SliceBatch { axis, start, len: Extent::ONE }, series)
}

/// Copies what one of `count` steps has emitted into its series.
fn put(series: &mut Kept, mut part: Kept, value: &Node, (step, count): (usize, usize)) {
    let bytes = (value.ty.core.stored() * value.ty.core.ty.bytes()).max(1);
    let places = series.block.bytes_mut().chunks_mut(bytes).skip(step).step_by(count);
    places.zip(part.block.bytes_mut().chunks(bytes)).for_each(|(to, from)| to.copy_from_slice(from));
    if let Some(codes) = part.codes {
        let all = series.codes.get_or_insert_with(|| vec![0; codes.len() * count]);
        all.iter_mut().skip(step).step_by(count).zip(codes).for_each(|(to, code)| *to = code);
    }
}
