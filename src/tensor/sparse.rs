//! Sparse matrices.

use std::any::Any;
use std::sync::Arc;

use super::{Call, Matrix, Real, Value, Vector};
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

fn validate(
    rows: usize,
    cols: usize,
    indptr: &[usize],
    indices: &[usize],
    values: usize,
) -> Result<(), String> {
    let count = indices.len();
    if indptr.len().checked_sub(1) != Some(rows) {
        Err(format!("`indptr` has {} entries, and {rows} rows need one more than that many", indptr.len()))
    } else if let Some(row) = indptr.windows(2).position(|pair| pair[0] > pair[1]) {
        Err(format!("`indptr` falls from {} to {} at row {row}", indptr[row], indptr[row + 1]))
    } else if (indptr[0], indptr[rows]) != (0, count) {
        Err(format!(
            "`indptr` runs from {} to {}, not from 0 to the {count} entries of `indices`",
            indptr[0], indptr[rows]
        ))
    } else if let Some(at) = indices.iter().position(|column| *column >= cols) {
        Err(format!("`indices[{at}]` is {}, which is out of range for {cols} columns", indices[at]))
    } else if values != count {
        Err(format!("there are {values} values for the {count} entries of `indices`"))
    } else {
        Ok(())
    }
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
        Some(tables) => call
            .step(Op::Sparse { rows, cols, band }, &[values].into_iter().chain(&tables).collect::<Vec<_>>()),
        None => call.mistake(
            ErrorKind::Limit,
            format!("a {rows}x{cols} pattern is too large for memory or for 32-bit indices"),
        ),
    }
}

impl<T: Real> Matrix<T> {
    /// A batch of sparse matrices with one pattern, in compressed sparse row form.
    ///
    /// Row `i` has `values[k]` in column `indices[k]` for each `k` in `indptr[i]..indptr[i + 1]`. Columns may come
    /// in any order, and repeated ones add up. Time and memory follow the nonzeros through products, sums, scales,
    /// transposes, blocks, slices, reductions and the functions that keep a zero. A direct solve makes the matrix
    /// dense, or a band if [`Device::detect_structure`](crate::Device::detect_structure) has found one, and the plan
    /// then says so.
    ///
    /// ```
    /// use fusemat::{Matrix, Vector, ndarray::array};
    ///
    /// let a = Matrix::csr(2, 3, &[0, 2, 3], &[0, 2, 1], &Vector::new(array![1.0, 2.0, 3.0]));
    /// assert_eq!(a.eval()?, array![[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]].into_dyn());
    /// assert_eq!(a.t().dot(&Vector::ones(2)).eval()?, array![1.0, 3.0, 2.0].into_dyn());
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn csr(rows: usize, cols: usize, indptr: &[usize], indices: &[usize], values: &Vector<T>) -> Self {
        let operands = [&values.value];
        let call = Call::new("csr", &operands);
        let row = |i: usize| indices[indptr[i]..indptr[i + 1]].iter().map(move |j| (i, *j));
        match validate(rows, cols, indptr, indices, values.len()) {
            Ok(()) => assemble(call, (rows, cols, Band::FULL), (0..rows).flat_map(row), &values.value),
            Err(fault) => call.mistake(ErrorKind::Shape, fault),
        }
        .typed()
    }
}
