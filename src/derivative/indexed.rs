//! `take` and `scatter_add` are each other's transposes, and that of a slice of the batch is a `take` too.

use super::expr::Expr;
use crate::graph::{Binary, Extent, Op, Type};

/// What the `cotangent` of a `take` adds to that of a table of this batch. It costs the index and the table.
pub(super) fn scattered(cotangent: &Expr, index: &Expr, table: &[Extent]) -> Expr {
    if cotangent.node().is_none() {
        return cotangent.clone();
    }
    let (batch, (len, outer)) = (cotangent.value.batch(), table.split_last().expect("a table has an axis"));
    let missing = batch.len() - outer.len();
    let kept: Vec<usize> =
        (missing..batch.len()).filter(|axis| outer[axis - missing] != Extent::ONE).collect();
    // An index that is out of range has failed its system, or is on the side of a select that does not count.
    let last = len.typical().saturating_sub(1) as f64;
    let index = index.binary(Binary::Max, 0.0).binary(Binary::Min, last).broadcast(batch);

    // The axes along which the table varies go first, and all the others become one.
    let [values, index] = [cotangent.clone(), index].map(|x| {
        let moves = kept.iter().enumerate().filter(|(to, from)| to != *from);
        let x = moves.fold(x, |x, (to, from)| x.apply(Op::MoveBatchAxis { from: *from, to }));
        let (own, shared) = x.value.batch().split_at(kept.len().min(x.value.batch().len()));
        let count = Extent::Fixed(shared.iter().map(|extent| extent.typical()).product());
        match shared.len() {
            0 => x.apply(Op::InsertBatchAxis(own.len())),
            1 => x.clone(),
            _ => x.apply(Op::ReshapeBatch(own.iter().copied().chain([count]).collect())),
        }
    });
    let sums = values.step(Op::Scatter { op: Binary::Add, len: len.typical(), parts: 1 }, [&values, &index]);
    (0..outer.len())
        .filter(|axis| outer[*axis] == Extent::ONE)
        .fold(sums, |x, axis| x.apply(Op::InsertBatchAxis(axis)))
}

/// What the `cotangent` of a scatter adds to that of its values.
pub(super) fn taken(cotangent: &Expr, index: &Expr) -> Expr {
    let table = match cotangent.value.batch().len() {
        0 | 1 => cotangent.clone(),
        axes => cotangent.apply(Op::InsertBatchAxis(axes - 1)),
    };
    table.step(Op::Take, [&table, index])
}

/// The `cotangent` of a slice of this `batch`, with zeros for the systems before and after it.
pub(super) fn padded(cotangent: &Expr, axis: usize, start: Extent, batch: &[Extent]) -> Expr {
    let (last, len) = (batch.len() - 1, cotangent.value.batch().get(axis).map_or(0, |len| len.typical()));
    if len == 0 {
        return cotangent.zeros(&Type { batch: batch.into(), core: cotangent.core() });
    }
    let moved = |x: &Expr, from: usize, to: usize| {
        if from == to { x.clone() } else { x.apply(Op::MoveBatchAxis { from, to }) }
    };
    let position = cotangent.step(Op::arange(batch[axis]), []) - start.typical() as f64;
    let nearest = position.binary(Binary::Max, 0.0).binary(Binary::Min, (len - 1) as f64);
    let table = moved(cotangent, axis, last).apply(Op::InsertBatchAxis(last));
    moved(&table.step(Op::Take, [&table, &nearest]).only_where(&position.equals(&nearest)), last, axis)
}
