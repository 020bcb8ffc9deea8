//! `take` and `scatter_add` are each other's transposes.

use super::expr::Expr;
use crate::graph::{Binary, Extent, Op};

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

/// The `cotangent` of a slice of a batch `axis`, with zeros before its `start` and up to the `len` of the whole.
pub(super) fn padded(cotangent: &Expr, axis: usize, start: Extent, len: Extent) -> Expr {
    let Some(own) = cotangent.value.batch().get(axis).map(|extent| extent.typical()) else {
        return cotangent.clone();
    };
    let last = cotangent.value.batch().len() - 1;
    let wanted = cotangent.step(Op::arange(len), []) - start.typical() as f64;
    let nearest = wanted.binary(Binary::Min, own as f64 - 1.0).binary(Binary::Max, 0.0);
    let is_within = wanted.binary(Binary::Ge, 0.0).binary(Binary::And, wanted.binary(Binary::Lt, own as f64));
    let rows = taken(&cotangent.apply(Op::MoveBatchAxis { from: axis, to: last }), &nearest);
    rows.only_where(&is_within).apply(Op::MoveBatchAxis { from: last, to: axis })
}
