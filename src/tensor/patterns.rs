//! What derivatives need of sparse patterns: entries that are picked at them, and the transpose of a gather.

use std::sync::Arc;

use super::listing::{Makeup, list, pattern};
use super::sparse::{assemble, entries, leaf};
use super::{Call, Value};
use crate::graph::{Band, Node, Op, Payload};

/// Whether a matrix is made of sparse ones, and stays sparse.
pub(crate) fn is_sparse(node: &Node) -> bool {
    matches!(node.op, Op::Sparse { .. }) || Makeup::of(node) > Some(Makeup::Bands)
}

/// Tables for [`Op::Gather`], of the row and of the column of each value of a sparse matrix, or of nothing where it
/// lies outside the band.
pub(crate) fn coordinates(sparse: &Node, band: Band) -> [Value; 2] {
    let positions = pattern(sparse).positions;
    let inside = |(i, j): (u32, u32)| (band.low..=band.high).contains(&(j as isize - i as isize));
    let table = |side: usize| {
        positions.iter().map(move |at| if inside(*at) { [at.0, at.1][side] as i32 } else { -1 })
    };
    [0, 1].map(|side| leaf(table(side).collect(), positions.len(), 1))
}

/// The entry of `matrix` at the position of each value of a sparse matrix.
pub(crate) fn sample(call: Call, sparse: &Node, matrix: &Value) -> Value {
    let Ok(node) = matrix.node() else { return matrix.clone() };
    let listed = list(call, node, Band::FULL).merged(call);
    let sorted = listed.sorted();
    let find = |position| sorted.binary_search_by_key(&position, |(at, _)| *at).map_or(-1, |k| sorted[k].1);
    let picked = listed.picked(call, pattern(sparse).positions.into_iter().map(find).collect(), 1);
    if picked.batch() == matrix.batch() {
        picked
    } else {
        call.step(Op::Broadcast(node.ty.batch.clone()), &[&picked])
    }
}

/// The transpose of a gather: each entry of its column gets the sum of the `values` that were picked from it.
pub(crate) fn scatter(call: Call, gather: &Node, values: &Value) -> Value {
    let (column, table): (_, &Arc<Node>) = (gather.operands[0].ty.core, &gather.operands[1]);
    let Payload::Leaf(stored) = &table.payload else { unreachable!("a table is stored") };
    let (data, rows, cols) =
        (stored.original().expect("a table has data"), table.ty.core.rows, table.ty.core.cols);
    // The sums are a product with a matrix of ones, for which the values are put in one column.
    let listed = entries(&*data).iter().enumerate().filter(|(_, source)| **source >= 0);
    let listed = listed.map(|(k, source)| (*source as usize, k % cols * rows + k / cols));
    let ones = call.step(Op::fill(1.0, column.ty, listed.clone().count(), 1), &[]);
    let adder = assemble(call, (column.rows, rows * cols, Band::FULL), listed, &ones);
    let columns: Vec<Value> =
        (0..cols).map(|col| call.step(Op::Slice { row: 0, col, rows, cols: 1 }, &[values])).collect();
    call.step(
        Op::Product,
        &[&adder, &call.step(Op::Block { across: 1 }, &columns.iter().collect::<Vec<_>>())],
    )
}
