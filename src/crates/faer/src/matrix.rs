//! Matrices in the caller's memory, and copies from one layout to another.

use faer::dyn_stack::MemStack;
use faer::linalg::temp_mat_uninit;
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::traits::num_traits::{Float, Zero};
use faer::{MatMut, MatRef};

use crate::entry::{Entry, Tagged};
use crate::field::{Complex, normaliser, parts};
use crate::{Field, Threads, vector};

/// A transposing copy moves square tiles of this side, so that it uses all of each cache line that it touches.
const TILE: usize = 16;
/// The most entries that one task copies.
const TASK_ENTRIES: usize = 1 << 16;

/// Where one matrix lies.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    /// Entry (0, 0).
    pub start: *mut u8,
    /// The type of its entries.
    pub entry: Entry,
    /// Rows and columns.
    pub shape: [usize; 2],
    /// From one row to the next and from one column to the next, in entries.
    pub strides: [isize; 2],
}

impl Matrix {
    /// Copies the entries of `from`.
    ///
    /// # Safety
    /// The two must have one shape and type and lie apart. This one must be writable, and `from` readable.
    pub unsafe fn copy_from(self, from: Matrix, threads: Threads) {
        // SAFETY: by this function's contract.
        unsafe {
            match self.entry {
                Entry::F32 => copy::<f32>(self.view_mut(), from.view(), threads),
                Entry::F64 => copy::<f64>(self.view_mut(), from.view(), threads),
                Entry::C32 => copy::<Complex<f32>>(self.view_mut(), from.view(), threads),
                Entry::C64 => copy::<Complex<f64>>(self.view_mut(), from.view(), threads),
                Entry::U32 => faer::zip!(self.view_mut::<u32>(), from.view::<u32>())
                    .for_each(|faer::unzip!(to, from)| *to = *from),
                Entry::U8 => unreachable!("a status is not copied"),
            }
        }
    }

    /// # Safety
    /// The entries must be readable, and nothing may write them during `'a`.
    pub(crate) unsafe fn view<'a, T: Tagged>(self) -> MatRef<'a, T> {
        assert_eq!(self.entry, T::ENTRY);
        let ([rows, cols], [down, across]) = (self.shape, self.telling_strides());
        // SAFETY: by this function's contract.
        unsafe { MatRef::from_raw_parts(self.start.cast(), rows, cols, down, across) }
    }

    /// # Safety
    /// The entries must be distinct and writable, and nothing else may use them during `'a`.
    pub(crate) unsafe fn view_mut<'a, T: Tagged>(self) -> MatMut<'a, T> {
        assert_eq!(self.entry, T::ENTRY);
        let ([rows, cols], [down, across]) = (self.shape, self.telling_strides());
        // SAFETY: by this function's contract.
        unsafe { MatMut::from_raw_parts_mut(self.start.cast(), rows, cols, down, across) }
    }

    /// An axis of length 1 may have any stride, and 1 lets it count as contiguous.
    fn telling_strides(self) -> [isize; 2] {
        [0, 1].map(|axis| if self.shape[axis] == 1 { 1 } else { self.strides[axis] })
    }
}

/// An unwritten matrix that lies by columns, and the rest of the stack.
pub(crate) fn temporary<T: Field>(
    rows: usize,
    cols: usize,
    stack: &mut MemStack,
) -> (impl AsMatMut<T = T, Rows = usize, Cols = usize>, &mut MemStack) {
    // SAFETY: a float needs no drop, and callers write each entry before they read it.
    unsafe { temp_mat_uninit::<T, _, _>(rows, cols, stack) }
}

pub(crate) fn copy<T: Field>(to: MatMut<T>, from: MatRef<T>, threads: Threads) {
    assert_eq!(to.shape(), from.shape());
    let (rows, cols) = to.shape();
    if rows > 1 && (cols == 1 || to.col_stride().abs() > to.row_stride().abs()) {
        return copy(to.transpose_mut(), from.transpose(), threads);
    }
    if rows * cols > TASK_ENTRIES && rows >= 2 * TILE {
        let half = (rows / 2).next_multiple_of(TILE);
        let (to, from) = (to.split_at_row_mut(half), from.split_at_row(half));
        return threads.join(|| copy(to.0, from.0, threads), || copy(to.1, from.1, threads));
    }
    if (to.col_stride(), from.col_stride()) == (1, 1) {
        // SAFETY: both rows are contiguous and of this length, and a mutable view overlaps no other.
        let row = |i| unsafe { from.ptr_at(i, 0).copy_to_nonoverlapping(to.ptr_at(i, 0).cast_mut(), cols) };
        return (0..rows).for_each(row);
    }
    for first in (0..cols).step_by(TILE) {
        for i in 0..rows {
            let (target, source) = (to.ptr_at(i, first).cast_mut(), from.ptr_at(i, first));
            // SAFETY: `j` stays within the row, in both matrices.
            let entry = |j: usize| unsafe {
                let value = source.offset(j as isize * from.col_stride()).read();
                target.offset(j as isize * to.col_stride()).write(value);
            };
            // A constant count lets the loop be unrolled.
            if first + TILE <= cols { (0..TILE).for_each(entry) } else { (0..cols - first).for_each(entry) }
        }
    }
}

/// Writes the lower triangle of a square matrix, with zeros above it.
pub(crate) fn copy_lower<T: Field>(mut to: MatMut<T>, from: MatRef<T>, threads: Threads) {
    cover_lower(to.rb_mut(), from, threads);
    zero_upper(to);
}

/// Copies the lower triangle of a square matrix, and some entries above it.
pub(crate) fn cover_lower<T: Field>(mut to: MatMut<T>, from: MatRef<T>, threads: Threads) {
    let n = to.ncols();
    for first in (0..n).step_by(2 * TILE) {
        let strip = first..n.min(first + 2 * TILE);
        copy(to.rb_mut().get_mut(first.., strip.clone()), from.get(first.., strip), threads);
    }
}

pub(crate) fn zero_upper<T: Field>(mut a: MatMut<T>) {
    for j in 1..a.ncols() {
        fill(a.rb_mut().get_mut(..j, j..j + 1), T::zero());
    }
}

/// Makes a square matrix Hermitian, given its lower triangle.
pub(crate) fn mirror<T: Field>(mut a: MatMut<T>, threads: Threads) {
    let n = a.ncols();
    if n <= TILE {
        make_diagonal_real(a.rb_mut());
        return (0..n).for_each(|i| (0..i).for_each(|j| a[(j, i)] = a[(i, j)].conjugated()));
    }
    let (first, mut above, below, second) = a.split_at_mut(n / 2, n / 2);
    copy(above.rb_mut(), below.as_ref().transpose(), threads);
    conjugate(above);
    mirror(first, threads);
    mirror(second, threads);
}

pub(crate) fn fill<T: Field>(mut a: MatMut<T>, value: T) {
    a.fill(value);
}

pub(crate) fn conjugate<T: Field>(a: MatMut<T>) {
    if !T::IS_REAL {
        faer::zip!(a).for_each(|faer::unzip!(entry)| *entry = entry.conjugated());
    }
}

pub(crate) fn make_diagonal_real<T: Field>(mut a: MatMut<T>) {
    (0..a.ncols()).for_each(|k| a[(k, k)] = T::real(a[(k, k)].re()));
}

/// Brings the largest entry of a matrix that lies by columns near 1, and gives the factor, unless some are not finite.
pub(crate) fn normalise<T: Field>(mut a: MatMut<T>) -> Option<T::Part> {
    let columns = || (0..a.ncols()).map(|j| parts(vector::column(a.rb(), j)));
    if !columns().all(|column| column.iter().all(|part| part.is_finite())) {
        return None;
    }
    let scale = normaliser(columns().map(vector::largest).fold(T::Part::zero(), Float::max));
    (0..a.ncols()).for_each(|j| vector::scale(vector::column_mut(a.rb_mut(), j), scale));
    Some(scale)
}

/// Sorts values and the columns that go with them. It is by selection, which moves each column once.
pub(crate) fn sort<T: Copy, V: Field>(
    values: &mut [T],
    mut sides: [Option<MatMut<V>>; 2],
    before: fn(T, T) -> bool,
) {
    for k in 0..values.len() {
        let first =
            (k..values.len()).fold(k, |first, j| if before(values[j], values[first]) { j } else { first });
        values.swap(k, first);
        sides.iter_mut().flatten().for_each(|side| faer::perm::swap_cols_idx(side.rb_mut(), k, first));
    }
}

pub(crate) fn widen<T: Field, C: Field<Part = T::Part>>(to: MatMut<C>, from: MatRef<T>) {
    faer::zip!(to, from).for_each(|faer::unzip!(to, from)| *to = C::new(from.re(), from.im()));
}
