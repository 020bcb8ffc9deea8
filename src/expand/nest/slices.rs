//! What a value from outside a loop over the last batch axis is at the present step.

use rustc_hash::FxHashMap;

use super::rounds::packs;
use crate::graph::{Access, Batching, Extent, Id, Iota, LoopId, Op, Writer};

/// The most operations in a row that an axis of length 1 is taken out of.
const REACH: usize = 64;

pub(super) struct Slicer {
    id: LoopId,
    narrowed: FxHashMap<Id, Id>,
}

impl Slicer {
    pub fn new(id: LoopId) -> Slicer {
        Slicer { id, narrowed: FxHashMap::default() }
    }

    pub fn at_step(&mut self, w: &mut Writer, x: Id) -> Id {
        let (op, operands, ty) = (w[x].op.clone(), w[x].operands.clone(), w[x].ty.clone());
        let Some((len, outer)) = ty.batch.split_last() else { return x };
        match op {
            _ if *len == Extent::ONE => self.narrow(w, x, REACH),
            Op::RowsToBatch => w.add(Op::RowAtStep { id: self.id }, &operands),
            Op::Broadcast(_) => {
                let each = self.at_step(w, operands[0]);
                if w[each].ty.batch[..] == *outer {
                    each
                } else {
                    w.add(Op::Broadcast(outer.into()), &[each])
                }
            }
            Op::Transpose | Op::Reshape { .. } | Op::Slice { .. } => {
                let each = self.at_step(w, operands[0]);
                w.add(op, &[each])
            }
            // Work on an iota is redone at each step, and so never stored.
            Op::Cast(_) if matches!(w[operands[0]].op, Op::Iota(_)) => {
                let each = self.at_step(w, operands[0]);
                w.add(op, &[each])
            }
            Op::Iota(iota) if ty.core.is_scalar() => {
                let ty = Op::BatchToRows.infer(&[&ty]).expect("it has a batch axis");
                let strided = iota.strided.view(&Op::BatchToRows, &ty);
                let column = w.add(Op::Iota(Box::new(Iota { ty, strided })), &[]);
                w.add(Op::RowAtStep { id: self.id }, &[column])
            }
            // All the steps' vectors come on chip in one move.
            _ if packs(&ty) && ty.core.rows.min(ty.core.cols) == 1 => {
                let row = w.flatten(x);
                let all = w.add(Op::BatchToRows, &[row]);
                let row = w.add(Op::RowAtStep { id: self.id }, &[all]);
                w.reshape(row, ty.core.rows, ty.core.cols)
            }
            _ => w.add(Op::AtStep { id: self.id }, &[x]),
        }
    }

    /// `x` without its last axis, of length 1. To drop it where it came in lets the work between fuse.
    fn narrow(&mut self, w: &mut Writer, x: Id, reach: usize) -> Id {
        let (op, operands) = (w[x].op.clone(), w[x].operands.clone());
        let Some(last) = w[x].ty.batch.len().checked_sub(1) else { return x };
        if let Some(known) = self.narrowed.get(&x) {
            return *known;
        }
        let (description, below) = (op.describe(), reach.saturating_sub(1));
        let is_plain = description.batching == Batching::Own
            && match description.access {
                Access::Elementwise
                | Access::View(_)
                | Access::Assembly
                | Access::Contraction
                | Access::Whole => true,
                Access::Member => {
                    matches!(w[operands[0]].op, Op::Routine(_)) && w[operands[0]].op.blocked().is_none()
                }
                _ => false,
            }
            && op.varies_with().is_none()
            && op != Op::Packed;
        let narrowed = match op {
            Op::InsertBatchAxis(axis) if axis < last => {
                let inner = self.narrow(w, operands[0], below);
                w.add(op, &[inner])
            }
            Op::Broadcast(batch) => {
                let inner = self.narrow(w, operands[0], below);
                if w[inner].ty.batch[..] == batch[..last] {
                    inner
                } else {
                    w.add(Op::Broadcast(batch[..last].into()), &[inner])
                }
            }
            _ if is_plain && (reach > 0 || matches!(op, Op::Routine(_))) => {
                let operands: Vec<Id> =
                    operands.iter().map(|operand| self.narrow(w, *operand, below)).collect();
                w.add(op, &operands)
            }
            _ => w.without_axis(x, last),
        };
        *self.narrowed.entry(x).or_insert(narrowed)
    }
}

/// The table of a `Take`, which is the same at every step.
pub(super) fn table(w: &mut Writer, x: Id) -> Id {
    w[x].ty.batch.len().checked_sub(2).map_or(x, |axis| w.without_axis(x, axis))
}
