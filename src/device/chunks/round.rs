//! Finds what can be evaluated now, chunk by chunk, and what must wait for a value of the whole batch.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::Result;
use crate::graph::{Node, Op, Type, fold, unkeyed};

#[derive(Default)]
pub(super) struct Round {
    /// For each output, whether it waits for nothing.
    pub ready: Vec<bool>,
    /// The folds over the batch and the scatters that wait for nothing.
    pub sums: Vec<Arc<Node>>,
    /// The reshapes of the batch that wait for nothing. A subbatch of one is no subbatch of its operand.
    pub reshapes: Vec<Arc<Node>>,
    /// The loops that wait for nothing, and in whose bodies systems may meet.
    pub loops: Vec<Arc<Node>>,
}

#[derive(Clone, Default)]
struct Waits {
    /// For a sum or a loop of this round.
    for_the_batch: bool,
    /// For the states of these loops.
    for_states: SmallVec<[u64; 2]>,
}

/// What a scatter or a run of like folds is taken of, and those operations, in their order.
pub(super) fn summed(mut node: &Arc<Node>) -> (Vec<Arc<Node>>, Vec<Op>) {
    let (mut folds, outermost) = (vec![node.op.clone()], node.op.fold());
    while let (Op::ReduceBatch { .. }, [operand]) = (&node.op, &node.operands[..])
        && matches!(operand.op, Op::ReduceBatch { op, .. } if Some(op) == outermost)
    {
        folds.insert(0, operand.op.clone());
        node = operand;
    }
    (node.operands.to_vec(), folds)
}

impl Round {
    pub fn of(outputs: &[Arc<Node>]) -> Result<Round> {
        let (mut round, mut coupled) = (Round::default(), FxHashSet::default());
        let needs = |node: &Arc<Node>, (): &()| match node.op {
            Op::ReduceBatch { .. } => unkeyed(&summed(node).0),
            _ => unkeyed(&node.operands),
        };
        let waits = fold(unkeyed(outputs), needs, |node, (), operands: Vec<Waits>| {
            let for_the_batch = operands.iter().any(|operand| operand.for_the_batch);
            if node.op == Op::Take {
                coupled.extend(operands[0].for_states.iter().copied());
            }
            let mut for_states: SmallVec<_> = operands
                .into_iter()
                .flat_map(|waits| waits.for_states)
                .chain(node.op.varies_with())
                .collect();
            let taken = match node.op {
                Op::Loop(own) => {
                    for_states.retain(|state| *state != own.id);
                    let has_one_batch = Type::broadcast(node.operands.iter().map(|x| &x.ty)).is_some();
                    (coupled.contains(&own.id) || !has_one_batch).then_some(&mut round.loops)
                }
                Op::ReduceBatch { .. } | Op::Scatter { .. } => Some(&mut round.sums),
                Op::ReshapeBatch(_) => Some(&mut round.reshapes),
                _ => None,
            };
            for_states.sort_unstable();
            for_states.dedup();
            if taken.is_some() || node.op.crosses_systems() {
                coupled.extend(for_states.iter().copied());
            }
            // What is in a loop's body is taken with that loop.
            let Some(taken) = taken.filter(|_| for_states.is_empty()) else {
                return Ok(Waits { for_the_batch, for_states });
            };
            taken.extend((!for_the_batch).then(|| node.clone()));
            Ok(Waits { for_the_batch: true, for_states })
        })?;
        Ok(Round { ready: waits.iter().map(|waits| !waits.for_the_batch).collect(), ..round })
    }
}
