//! LU with partial pivoting, A = P·L·U, by halves of the columns. The matrix lies by rows, so a swap is cheap.

use std::ops::Range;

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::temp_mat_scratch;
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::traits::num_traits::Zero;
use faer::{ColRef, MatMut, MatRef};

use crate::triangular::{Diagonal, NARROW, Triangle, first_half, judge, substitute};
use crate::vector::{self, vectorised};
use crate::{Failure, Field, Threads, matrix, product};

pub(crate) fn workspace<T: Field>(rows: usize) -> StackReq {
    temp_mat_scratch::<T>(rows, NARROW)
}

/// Overwrites `a` with U and, below the diagonal, L. Step k exchanged rows k and `pivots[k]`.
pub(crate) fn factor<T: Field>(mut a: MatMut<T>, pivots: &mut [u32], stack: &mut MemStack, threads: Threads) {
    let steps = a.nrows().min(a.ncols());
    pivots.iter_mut().zip(0..).for_each(|(pivot, k)| *pivot = k);
    eliminate(a.rb_mut(), 0..steps, pivots, stack, threads);
    if a.ncols() > steps {
        let (l, beside) = a.split_at_col_mut(steps);
        substitute(l.rb(), (Triangle::Lower, Diagonal::Unit), beside, threads);
    }
}

/// Overwrites `x` with A⁻¹·x or A⁻ᵀ·x, given the results of [`factor`].
pub(crate) fn solve<T: Field>(
    (lu, pivots): (MatRef<T>, ColRef<u32>),
    transposed: bool,
    mut x: MatMut<T>,
    threads: Threads,
) -> Result<(), Failure> {
    judge(lu, x.rb_mut())?;
    let swaps = pivots.iter().copied().enumerate();
    if transposed {
        substitute(lu.transpose(), (Triangle::Lower, Diagonal::Pivots), x.rb_mut(), threads);
        substitute(lu.transpose(), (Triangle::Upper, Diagonal::Unit), x.rb_mut(), threads);
        swaps.rev().for_each(|(k, p)| swap_rows(x.rb_mut(), k, p as usize));
    } else {
        swaps.for_each(|(k, p)| swap_rows(x.rb_mut(), k, p as usize));
        substitute(lu, (Triangle::Lower, Diagonal::Unit), x.rb_mut(), threads);
        substitute(lu, (Triangle::Upper, Diagonal::Pivots), x, threads);
    }
    Ok(())
}

/// Eliminates below the diagonal in some columns, which are up to date, updating only those. It swaps whole rows.
fn eliminate<T: Field>(
    mut a: MatMut<T>,
    Range { start, end }: Range<usize>,
    pivots: &mut [u32],
    stack: &mut MemStack,
    threads: Threads,
) {
    if end - start <= NARROW {
        let mut room = matrix::temporary(a.nrows() - start, end - start, stack).0;
        let mut columns = room.as_mat_mut();
        matrix::copy(columns.rb_mut(), a.rb().get(start.., start..end), threads);
        let chosen = panel(columns.rb_mut().transpose_mut());
        for (k, p) in (start..end).zip(chosen) {
            pivots[k] = (start + p) as u32;
            swap_rows(a.rb_mut(), k, start + p);
        }
        return matrix::copy(a.get_mut(start.., start..end), columns.rb(), threads);
    }
    let half = first_half(end - start);
    eliminate(a.rb_mut(), start..start + half, pivots, stack, threads);
    let (l, mut u, below, rest) = a.rb_mut().get_mut(start.., start..end).split_at_mut(half, half);
    substitute(l.rb(), (Triangle::Lower, Diagonal::Unit), u.rb_mut(), threads);
    product::subtract(rest, below.rb(), u.rb(), threads);
    eliminate(a, start + half..end, pivots, stack, threads);
}

/// Factors a narrow panel, left-looking, and gives its pivots. Each row of `columns` is a column of the panel.
fn panel<T: Field>(mut columns: MatMut<T>) -> [usize; NARROW] {
    let mut pivots = [0; NARROW];
    vectorised(
        #[inline(always)]
        || {
            for (k, chosen) in pivots.iter_mut().enumerate().take(columns.nrows()) {
                let (column, l) = vector::row_beside(columns.rb_mut(), k, 0..k);
                let (u, rest) = column.split_at_mut(k);
                for j in 0..k {
                    let (known, later) = u.split_at_mut(j + 1);
                    for (entry, l) in later.iter_mut().zip(&vector::row(l, j)[j + 1..]) {
                        *entry -= *l * known[j];
                    }
                }
                vector::subtract(rest, u, l.get(.., k..));

                let largest = vector::largest(rest);
                // If only zeros and NaN are left, the row stays, so that NaN on the diagonal is not taken for a zero.
                let p =
                    rest.iter().position(|entry| largest.is_zero() || entry.size() == largest).unwrap_or(0);
                let pivot = rest[p];
                *chosen = k + p;
                for j in 0..columns.nrows() {
                    vector::row_mut(columns.rb_mut(), j).swap(k, k + p);
                }
                // Below a zero pivot all is zero already, and must stay so for `det` and `lu`.
                if !pivot.is_zero() {
                    vector::divide(&mut vector::row_mut(columns.rb_mut(), k)[k + 1..], pivot);
                }
            }
        },
    );
    pivots
}

/// Exchanges row `k` with row `p`, which is not above it.
fn swap_rows<T: Field>(a: MatMut<T>, k: usize, p: usize) {
    if p > k {
        let (upper, lower) = a.split_at_row_mut(p);
        vector::row_mut(upper, k).swap_with_slice(vector::row_mut(lower, 0));
    }
}
