//! The tables of a sparse pattern.

use std::any::Any;
use std::sync::Arc;

use super::{Call, Value};
use crate::ErrorKind;
use crate::graph::sparse::{Ellpack, table};
use crate::graph::{Band, Core, Data, Facts, HostData, Leaf, MAX_SIDE, Node, Op, Ty, Type};

struct Table(Vec<i32>);

// SAFETY: the table owns its entries and never changes.
unsafe impl HostData for Table {
    fn block(&self) -> *const [u8] {
        std::ptr::slice_from_raw_parts(self.0.as_ptr().cast(), size_of_val(&self.0[..]))
    }
}

/// The entries of a table.
pub(super) fn entries(table: &dyn Data) -> &[i32] {
    &(table as &dyn Any).downcast_ref::<Table>().expect("only this module makes tables").0
}

pub(super) fn leaf(entries: Vec<i32>, rows: usize, cols: usize) -> Value {
    let leaf = Leaf::packed(Some(Arc::new(Table(entries))), 0);
    Node::leaf(leaf, Type::unbatched(Core::dense(Ty::Int, rows, cols)), Facts::default()).into()
}

/// The operands of [`Op::Sparse`] that follow the values.
fn tables(
    rows: usize,
    cols: usize,
    entries: impl Iterator<Item = (usize, usize)> + Clone,
) -> Option<Vec<Value>> {
    let count = entries.clone().count();
    (rows.max(cols).max(count) <= MAX_SIDE).then_some(())?;
    let mut diagonals = table(count, 0)?;
    diagonals.iter_mut().zip(entries.clone()).for_each(|(diagonal, (i, j))| *diagonal = j as i32 - i as i32);
    let mut tables = vec![leaf(diagonals, count, 1)];
    let transposed = Ellpack::new(cols, entries.clone().map(|(i, j)| (j, i)))?;
    for (layout, rows) in [(Ellpack::new(rows, entries)?, rows), (transposed, cols)] {
        let slots = layout.sources.len();
        tables.extend([
            leaf(layout.sources, slots, 1),
            leaf(layout.rows, 2, rows),
            leaf(layout.columns, slots, 1),
        ]);
    }
    Some(tables)
}

/// The sparse matrix with these `values` at these `entries`, which lie in the band.
pub(super) fn assemble(
    call: Call,
    (rows, cols, band): (usize, usize, Band),
    entries: impl Iterator<Item = (usize, usize)> + Clone,
    values: &Value,
) -> Value {
    match tables(rows, cols, entries) {
        Some(tables) => call.step(
            Op::Sparse { rows, cols, band, is_merged: false },
            &[values].into_iter().chain(&tables).collect::<Vec<_>>(),
        ),
        None => call.mistake(
            ErrorKind::Limit,
            format!("a {rows}x{cols} pattern is too large for memory or for 32-bit indices"),
        ),
    }
}
