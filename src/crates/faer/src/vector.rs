//! Loops along contiguous entries, for the narrow blocks at the bottom of each recursion.
//!
//! They are inlined into [`vectorised`], and so compiled for the vectors that the CPU has. Each entry sees the
//! same operations in the same order at any width.

use std::ops::Range;

use faer::traits::num_traits::{Float, Zero};
use faer::traits::pulp::Arch;
use faer::{MatMut, MatRef};

use crate::field::{Field, normaliser, parts_mut};

/// Entries that are worked on together, in several registers so that none waits for the last.
const RUN: usize = 16;

/// Calls `work`, which must be `#[inline(always)]`, with the CPU's vector instructions enabled.
#[inline(always)]
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    Arch::new().dispatch(work)
}

/// A row of a matrix that lies by rows.
#[inline(always)]
pub(crate) fn row<T>(a: MatRef<'_, T>, i: usize) -> &[T] {
    a.row(i).try_as_row_major().expect("it lies by rows").as_slice()
}

#[inline(always)]
pub(crate) fn row_mut<T>(a: MatMut<'_, T>, i: usize) -> &mut [T] {
    a.row_mut(i).try_as_row_major_mut().expect("it lies by rows").as_slice_mut()
}

/// A column of a matrix that lies by columns.
pub(crate) fn column<T>(a: MatRef<'_, T>, j: usize) -> &[T] {
    row(a.transpose(), j)
}

pub(crate) fn column_mut<T>(a: MatMut<'_, T>, j: usize) -> &mut [T] {
    row_mut(a.transpose_mut(), j)
}

/// Row `i` to be written, beside some `others` to be read, which must lie all before it or all after.
#[inline(always)]
pub(crate) fn row_beside<T>(a: MatMut<'_, T>, i: usize, others: Range<usize>) -> (&mut [T], MatRef<'_, T>) {
    let (before, rest) = a.split_at_row_mut(i);
    let (own, after) = rest.split_at_row_mut(1);
    let others = match others.start > i {
        true => after.subrows(others.start - i - 1, others.len()),
        false => before.subrows(others.start, others.len()),
    };
    (row_mut(own, 0), others)
}

/// `y -= Σ weights[k] · rows[k]`.
#[inline(always)]
pub(crate) fn subtract<T: Field>(y: &mut [T], weights: &[T], rows: MatRef<T>) {
    assert!(rows.shape() == (weights.len(), y.len()) && rows.col_stride() == 1);
    #[inline(always)]
    fn runs<T: Field, const N: usize>(y: &mut [T], first: usize, weights: &[T], rows: MatRef<T>) -> usize {
        let runs = y[first..].as_chunks_mut::<N>().0;
        for (count, run) in runs.iter_mut().enumerate() {
            let mut rest = *run;
            for (k, weight) in weights.iter().enumerate() {
                // SAFETY: by the assertion above, row `k` is contiguous and as long as `y`.
                let x = unsafe { &*rows.ptr_at(k, first + count * N).cast::<[T; N]>() };
                for lane in 0..N {
                    rest[lane] -= *weight * x[lane];
                }
            }
            *run = rest;
        }
        first + runs.len() * N
    }
    let done = runs::<T, RUN>(y, 0, weights, rows);
    let done = runs::<T, 4>(y, done, weights, rows);
    runs::<T, 1>(y, done, weights, rows);
}

#[inline(always)]
pub(crate) fn scale<T: Field>(x: &mut [T], factor: T::Part) {
    multiply(parts_mut(x), factor);
}

#[inline(always)]
pub(crate) fn multiply<T: Field>(x: &mut [T], factor: T) {
    for entry in x {
        *entry *= factor;
    }
}

/// Divides by a pivot, through its reciprocal unless that overflows or loses digits.
#[inline(always)]
pub(crate) fn divide<T: Field>(x: &mut [T], pivot: T) {
    let inverse = T::one().over(pivot);
    if x.len() > 1 && inverse.size().is_normal() {
        return multiply(x, inverse);
    }
    for entry in x {
        *entry = entry.over(pivot);
    }
}

/// The largest [size](Field::size), passing over NaN.
#[inline(always)]
pub(crate) fn largest<T: Field>(x: &[T]) -> T::Part {
    let larger = |most: T::Part, size: T::Part| if size > most { size } else { most };
    let ((runs, rest), mut most) = (x.as_chunks::<8>(), [T::Part::zero(); 8]);
    for run in runs {
        for lane in 0..8 {
            most[lane] = larger(most[lane], run[lane].size());
        }
    }
    rest.iter().map(|entry| entry.size()).chain(most).fold(T::Part::zero(), larger)
}

/// xᴴ·y, as a sum of sums, three deep, since a long running one loses digits.
#[inline(always)]
pub(crate) fn dot<T: Field>(x: &[T], y: &[T]) -> T {
    const BLOCK: usize = 4096;
    let mut total = T::zero();
    for (x, y) in x.chunks(64 * BLOCK).zip(y.chunks(64 * BLOCK)) {
        let mut part = T::zero();
        for (x, y) in x.chunks(BLOCK).zip(y.chunks(BLOCK)) {
            part += short_dot(x, y);
        }
        total += part;
    }
    total
}

#[inline(always)]
fn short_dot<T: Field>(x: &[T], y: &[T]) -> T {
    let ((xs, x_rest), (ys, y_rest), mut sums) =
        (x.as_chunks::<RUN>(), y.as_chunks::<RUN>(), [T::zero(); RUN]);
    for (x, y) in xs.iter().zip(ys) {
        for lane in 0..RUN {
            sums[lane] += x[lane].conjugated() * y[lane];
        }
    }
    let rest = x_rest.iter().zip(y_rest).fold(T::zero(), |sum, (x, y)| sum + x.conjugated() * *y);
    sums.iter().fold(rest, |sum, part| sum + *part)
}

/// Gives a vector the norm 1, or NaN if it is zero or not finite.
pub(crate) fn make_unit<T: Field>(x: &mut [T]) {
    let x = parts_mut(x);
    multiply(x, normaliser(largest(x)));
    multiply(x, dot(x, x).sqrt().recip());
}
