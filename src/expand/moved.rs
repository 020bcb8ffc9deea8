//! Moves statuses as operations move systems. A status that is the same all along an axis is never spread over it.

use crate::graph::{Binary, Extent, Id, Op, SHORT_AXIS, Writer};

/// The most terms of a status that are searched for parts that all systems share.
const REACH: usize = 32;

/// The status of `op`'s result, given that of its `operand`. Where several systems meet, any failure among them stands.
pub(super) fn across_systems(w: &mut Writer, op: &Op, status: Id, operand: Id) -> Id {
    by_parts(w, status, &|w, part| whole(w, op, part, operand))
}

/// The status of the sums of a scatter of `values` that have this status.
pub(super) fn scattered(w: &mut Writer, status: Id, [values, index]: [Id; 2], len: usize) -> Id {
    by_parts(w, status, &|w, part| {
        let is_shared = w[part].ty.batch.is_empty();
        let each = if is_shared { w.number(w[part].ty.core.ty, 1.0) } else { part };
        let each = w.broadcast(each, values);
        let reached = w.add(Op::Scatter { op: Binary::Max, len, parts: 1 }, &[each, index]);
        if is_shared { gated(w, reached, part) } else { reached }
    })
}

/// Applies `moved` apart to what all systems share of a status and to the rest. In a loop, the first is the state's
/// and costs nothing to move, and the second is that of the indices, which is moved once for all the steps.
fn by_parts(w: &mut Writer, status: Id, moved: &dyn Fn(&mut Writer, Id) -> Id) -> Id {
    let operands = w[status].operands.clone();
    if let Some((gate, shared)) = as_gated(w, status) {
        let gate = moved(w, gate);
        return gated(w, gate, shared);
    }
    if !has_shared_part(w, status, &mut { REACH }).unwrap_or(false) {
        return moved(w, status);
    }
    let [first, second] = [0, 1].map(|k| by_parts(w, operands[k], moved));
    w.binary(Binary::OrElse, first, second)
}

/// Whether a batched status joins others, of which one is shared or gated. `None` if it is too large to tell.
fn has_shared_part(w: &Writer, status: Id, reach: &mut usize) -> Option<bool> {
    *reach = reach.checked_sub(1)?;
    if w[status].op != Op::Binary(Binary::OrElse) || w[status].ty.batch.is_empty() {
        return Some(false);
    }
    w[status].operands.iter().try_fold(false, |found, &part| {
        Some(
            has_shared_part(w, part, reach)?
                || found
                || w[part].ty.batch.is_empty()
                || as_gated(w, part).is_some(),
        )
    })
}

/// A `shared` status, in the systems where another reports a failure.
fn gated(w: &mut Writer, gate: Id, shared: Id) -> Id {
    let (is_open, fine) = (w.with_number(Binary::Ne, gate, 0.0), w.number(w[shared].ty.core.ty, 0.0));
    w.select(is_open, shared, fine)
}

/// The operands of [`gated`], if that made this status.
fn as_gated(w: &Writer, status: Id) -> Option<(Id, Id)> {
    let (Op::Select { whole: false }, &[is_open, shared, fine]) = (&w[status].op, &w[status].operands[..])
    else {
        return None;
    };
    let is_gate = w[is_open].op == Op::Binary(Binary::Ne) && w[is_open].operands[1] == fine;
    let is_fine = w[fine].op == Op::fill(0.0, w[status].ty.core.ty, 1, 1);
    (is_gate && is_fine && w[shared].ty.batch.is_empty()).then(|| (w[is_open].operands[0], shared))
}

/// [`across_systems`], for a status in one piece.
fn whole(w: &mut Writer, op: &Op, status: Id, operand: Id) -> Id {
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
    let is_few = matches!(w[status].ty.batch[..], [ref outer @ .., Extent::Fixed(..=SHORT_AXIS)] if outer.iter().all(|len| *len == Extent::ONE));
    if *op == Op::BatchToRows || is_few && folded + 1 == batch.len() {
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
