//! Moves statuses as operations move systems. A status that is the same all along an axis is never spread over it.

use crate::graph::{Binary, Extent, Id, Op, Writer};

/// The status of `op`'s result, given that of its `operand`. Where several systems meet, any failure among them stands.
pub(super) fn across_systems(w: &mut Writer, op: &Op, status: Id, operand: Id) -> Id {
    let batch = w[operand].ty.batch.clone();
    let missing = batch.len() - w[status].ty.batch.len();
    let is_same_along = |axis: usize| {
        axis < missing || w[status].ty.batch[axis - missing] == Extent::ONE && batch[axis] != Extent::Fixed(0)
    };
    let folded = match *op {
        Op::ReduceBatch { axis, .. } => axis,
        Op::BatchToRows => batch.len() - 1,
        _ if missing == batch.len() => return status,
        Op::SliceBatch { axis, .. } if is_same_along(axis) => return status,
        Op::InsertBatchAxis(axis) if axis <= missing => return status,
        Op::RowsToBatch => return w.add(Op::InsertBatchAxis(batch.len() - missing), &[status]),
        Op::ReshapeBatch(_) => {
            let status = w.broadcast(status, operand);
            return w.add(op.clone(), &[status]);
        }
        _ => {
            let status = w.with_batch_axes(status, batch.len());
            return w.add(op.clone(), &[status]);
        }
    };
    if batch[folded] == Extent::Fixed(0) {
        return w.number(w[status].ty.core.ty, 0.0);
    }
    if is_same_along(folded) {
        return folded.checked_sub(missing).map_or(status, |axis| w.without_axis(status, axis));
    }
    if *op == Op::BatchToRows {
        // The statuses move into a core as the values do, where a kernel that reads those can fold them too.
        let column = w.add(Op::BatchToRows, &[status]);
        if !w[column].ty.is_long() {
            return w.add(Op::Reduce(Binary::Max), &[column]);
        }
    }
    w.add(Op::ReduceBatch { op: Binary::Max, axis: folded - missing }, &[status])
}

/// The status of what an index picks from a table that has this status.
pub(super) fn taken(w: &mut Writer, status: Id, index: Id) -> Id {
    match w[status].ty.batch[..] {
        [] => status,
        [ref outer @ .., Extent::ONE] => w.without_axis(status, outer.len()),
        _ => w.add(Op::Take, &[status, index]),
    }
}
