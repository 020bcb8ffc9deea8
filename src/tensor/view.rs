//! Views: other ways to look at the same entries, within a core and across the batch. None copies anything.

use std::ops::Range;

use super::{Call, Element, Matrix, Scalar, Tensor, Value, Vector};
use crate::ErrorKind;
use crate::graph::{Extent, Op};

impl<T: Element, const R: usize> Tensor<T, R> {
    #[track_caller]
    fn patch(&self, name: &'static str, rows: Range<usize>, cols: Range<usize>) -> Value {
        let operands = [&self.value];
        let call = Call::new(name, &operands);
        for (range, side) in [(&rows, self.core().rows), (&cols, self.core().cols)] {
            if range.start > range.end || range.end > side {
                return call
                    .mistake(ErrorKind::Shape, format!("{range:?} is out of range for an axis of {side}"));
            }
        }
        call.apply_sparsely(Op::Slice {
            row: rows.start,
            col: cols.start,
            rows: rows.len(),
            cols: cols.len(),
        })
    }

    /// Applies views one after another, to the tensor with its known zeros spelled out.
    #[track_caller]
    pub(super) fn rearranged<const S: usize>(
        &self,
        name: &'static str,
        ops: impl IntoIterator<Item = Op>,
    ) -> Tensor<T, S> {
        let operands = [&self.value];
        let call = Call::new(name, &operands);
        ops.into_iter().fold(self.value.densified(call), |value, op| call.step(op, &[&value])).typed()
    }

    /// The tensor with a new batch axis of length 1 at position `axis`, to broadcast along.
    #[track_caller]
    pub fn insert_batch_axis(&self, axis: usize) -> Self {
        Call::new("insert_batch_axis", &[&self.value]).apply(Op::InsertBatchAxis(axis)).typed()
    }

    /// The systems in `range` of batch axis `axis`.
    #[track_caller]
    pub fn slice_batch(&self, axis: usize, range: Range<usize>) -> Self {
        let operands = [&self.value];
        let call = Call::new("slice_batch", &operands);
        match self.value.batch().get(axis).map(|extent| extent.typical()) {
            Some(len) if range.start > range.end || range.end > len => {
                call.mistake(ErrorKind::Shape, format!("{range:?} is out of range for an axis of {len}"))
            }
            _ => call.apply(Op::SliceBatch {
                axis,
                start: Extent::Fixed(range.start),
                len: Extent::Fixed(range.len()),
            }),
        }
        .typed()
    }
}

/// The range of the one index `i`.
fn only(i: usize) -> Range<usize> {
    i..i.wrapping_add(1)
}

/// Views of matrices.
///
/// ```
/// use fusemat::{Matrix, ndarray::array};
///
/// let a = Matrix::new(array![[1.0, 2.0], [3.0, 4.0]]);
/// assert_eq!((a.t().row(0) + a.diagonal(0)).eval()?, array![2.0, 7.0].into_dyn());
/// assert_eq!(a.to_rows().sum().eval()?, array![3.0, 7.0].into_dyn()); // each row is now a system
/// # Ok::<(), fusemat::Error>(())
/// ```
impl<T: Element> Matrix<T> {
    /// The transpose.
    #[track_caller]
    pub fn t(&self) -> Self {
        Call::new("t", &[&self.value]).apply(Op::Transpose).typed()
    }

    /// Diagonal `k`: 0 is the main one, and positive is above it. One that misses the matrix is empty.
    #[track_caller]
    pub fn diagonal(&self, k: isize) -> Vector<T> {
        let k = k.clamp(-(self.nrows() as isize), self.ncols() as isize);
        Call::new("diagonal", &[&self.value]).apply_sparsely(Op::Diagonal(k)).typed()
    }

    /// Row `i`.
    #[track_caller]
    pub fn row(&self, i: usize) -> Vector<T> {
        self.patch("row", only(i), 0..self.ncols()).typed::<T, 2>().rearranged("row", [Op::Transpose])
    }

    /// Column `j`.
    #[track_caller]
    pub fn col(&self, j: usize) -> Vector<T> {
        self.patch("col", 0..self.nrows(), only(j)).typed::<T, 2>().rearranged("col", [])
    }

    /// The entries in these rows and columns.
    #[track_caller]
    pub fn submatrix(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        self.patch("submatrix", rows, cols).typed()
    }

    /// The rows as systems of their own, along a new last batch axis.
    #[track_caller]
    pub fn to_rows(&self) -> Vector<T> {
        self.rearranged("to_rows", [Op::RowsToBatch, Op::Transpose])
    }

    /// The matrices whose rows are the vectors along the last batch axis: the inverse of [`to_rows`](Self::to_rows).
    #[track_caller]
    pub fn from_rows(rows: &Vector<T>) -> Self {
        rows.rearranged("from_rows", [Op::Transpose, Op::BatchToRows])
    }
}

impl<T: Element> Vector<T> {
    /// Entry `i`.
    #[track_caller]
    pub fn at(&self, i: usize) -> Scalar<T> {
        self.patch("at", only(i), 0..1).typed()
    }

    /// The entries in `range`.
    #[track_caller]
    pub fn slice(&self, range: Range<usize>) -> Self {
        self.patch("slice", range, 0..1).typed()
    }

    /// The vector as a matrix of one column.
    pub fn as_column(&self) -> Matrix<T> {
        self.value.clone().typed()
    }

    /// The entries as systems of their own, along a new last batch axis.
    #[track_caller]
    pub fn to_elements(&self) -> Scalar<T> {
        self.rearranged("to_elements", [Op::RowsToBatch])
    }

    /// The vectors whose entries are the scalars along the last batch axis: the inverse of
    /// [`to_elements`](Self::to_elements).
    #[track_caller]
    pub fn from_elements(elements: &Scalar<T>) -> Self {
        elements.rearranged("from_elements", [Op::BatchToRows])
    }
}
