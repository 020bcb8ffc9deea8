//! Finds out whether a loop's body can tell that a member has been broadcast.
//!
//! A member has one type at every step, so a shared start becomes a copy for each system. Most work gives the same
//! on the copies, but a sum over the batch would count each of them, where the unrolled step counts one. So would
//! a gradient in the member.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Value;
use crate::graph::{Batch, Batching, Bodies, Extent, LoopId, Node, Op, Type, fold, unkeyed};
use crate::{Error, ErrorKind};

/// Whether the first step of loop `id` gives other `results` than it would on members of the types `given`.
///
/// Each node gets the type that it would have then, with an axis of length 1 wherever it holds only copies.
pub(super) fn are_told_apart(id: LoopId, given: &[Type], results: &[Value]) -> bool {
    let roots: Vec<Arc<Node>> = results.iter().filter_map(|value| value.node().ok().cloned()).collect();
    let order = Bodies::since(id, &roots).order;
    let loops: FxHashMap<LoopId, &Arc<Node>> =
        order.iter().filter_map(|node| Some((node.op.as_loop()?.id, node))).collect();
    let needs = |node: &Arc<Node>, (): &()| {
        let roles =
            || node.operands[0].op.as_loop().expect("it reads a loop").roles(&node.operands[0].operands);
        match node.op {
            _ if node.newest < id => Vec::new(),
            Op::State { id, index, .. } => {
                Vec::from_iter(loops.get(&id).map(|inner| (inner.operands[index].clone(), ())))
            }
            Op::Final { index, .. } => unkeyed(&[roles().next[index].clone(), node.operands[0].clone()]),
            Op::Stacked { index, .. } => unkeyed(&[roles().emitted[index].clone(), node.operands[0].clone()]),
            _ => unkeyed(&node.operands),
        }
    };
    let unrolled = |node: &Arc<Node>, (): &(), operands: Vec<Type>| {
        let batch = match node.op {
            Op::State { id: own, index, .. } if own == id => Some(padded(&given[index].batch, node)),
            _ if operands.is_empty() => Some(node.ty.batch.clone()),
            Op::State { .. } | Op::Final { .. } => Some(operands[0].batch.clone()),
            Op::Stacked { .. } => {
                Some(operands[0].batch.iter().chain(node.ty.batch.last()).copied().collect())
            }
            _ => batch_without_copies(node, &operands),
        };
        batch.map(|batch| Type { batch, core: node.ty.core }).ok_or_else(|| Error::new(ErrorKind::Shape, ""))
    };
    fold(unkeyed(&roots), needs, unrolled).is_err()
}

/// A batch, with as many axes as the node has.
fn padded(batch: &[Extent], node: &Node) -> Batch {
    std::iter::repeat_n(Extent::ONE, node.ty.batch.len() - batch.len()).chain(batch.iter().copied()).collect()
}

/// The batch of a node whose operands have these types, unless its values would then be others.
fn batch_without_copies(node: &Node, operands: &[Type]) -> Option<Batch> {
    if let Op::Broadcast(batch) = &node.op {
        let (with, without) = (padded(&node.operands[0].ty.batch, node), padded(&operands[0].batch, node));
        return Some(
            (0..batch.len()).map(|k| if with[k] == batch[k] { without[k] } else { batch[k] }).collect(),
        );
    }
    if node.op == Op::Gradient {
        // The gradient in a shared value is the sum of those in its copies.
        return Type::broadcast(operands).filter(|batch| *batch == operands[1].batch);
    }
    let ty = node.op.infer(&operands.iter().collect::<Vec<_>>()).ok().filter(|ty| ty.core == node.ty.core)?;
    if node.op.describe().batching == Batching::Folds {
        let systems =
            |batch: &[Extent]| batch.iter().map(|extent| extent.typical() as u128).product::<u128>();
        let (with, without) =
            (Type::broadcast(node.operands.iter().map(|x| &x.ty))?, Type::broadcast(operands)?);
        (systems(&with) * systems(&ty.batch) == systems(&without) * systems(&node.ty.batch)).then_some(())?;
    }
    Some(ty.batch)
}
