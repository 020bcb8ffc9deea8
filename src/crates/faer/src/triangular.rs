//! Forward and back substitution, by halves.

use std::ops::Range;

use faer::prelude::{Reborrow, ReborrowMut};
use faer::{ColRef, MatMut, MatRef};

use crate::vector::{self, vectorised};
use crate::{Failure, Field, Threads, matrix, product};

/// Recursions end at this order, where a product costs more to call than it saves.
pub(crate) const NARROW: usize = 16;

/// The triangle of a matrix that a substitution reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Triangle {
    Lower,
    Upper,
}

/// What stands on the diagonal.
#[derive(Clone, Copy)]
pub(crate) enum Diagonal<'a, T: Field> {
    /// Ones, which are not stored.
    Unit,
    Pivots,
    /// The pivots' reciprocals.
    Inverted,
    /// Real pivots whose reciprocals are in this column.
    Inverses(ColRef<'a, T::Part>),
}

/// Reports the first bad pivot on the diagonal of `u`, and then fills `x` with NaN.
pub(crate) fn judge<T: Field>(u: MatRef<T>, x: MatMut<T>) -> Result<(), Failure> {
    let mut pivots = u.diagonal().column_vector().iter();
    let Some(bad) = pivots.find(|pivot| pivot.is_zero() || !pivot.has_finite_parts()) else { return Ok(()) };
    matrix::fill(x, T::not_a_number());
    Err(if bad.is_zero() { Failure::Singular } else { Failure::NotFinite })
}

/// The size of the first half, for a recursion that ends in whole narrow blocks.
pub(crate) fn first_half(n: usize) -> usize {
    (n / 2).next_multiple_of(NARROW)
}

/// Overwrites `x`, which lies by rows, with T⁻¹·x, where T is one triangle of `t`.
pub(crate) fn substitute<T: Field>(
    t: MatRef<T>,
    (triangle, diagonal): (Triangle, Diagonal<T>),
    mut x: MatMut<T>,
    threads: Threads,
) {
    let n = x.nrows();
    if let Some(cut) = product::column_cut::<T>(x.ncols(), n * n) {
        let (x, half) = (x.split_at_col_mut(cut), |x| substitute(t, (triangle, diagonal), x, threads));
        return threads.join(|| half(x.0), || half(x.1));
    }
    if n <= NARROW {
        return narrow(t, (triangle, diagonal), x);
    }
    let cut = first_half(n);
    let solve = |rows: Range<usize>, x: MatMut<T>| {
        let diagonal = match diagonal {
            Diagonal::Inverses(inverses) => Diagonal::Inverses(inverses.get(rows.clone())),
            other => other,
        };
        substitute(t.get(rows.clone(), rows), (triangle, diagonal), x, threads);
    };
    let (top, bottom) = x.rb_mut().split_at_row_mut(cut);
    let ((first, mut known), (second, mut rest)) = match triangle {
        Triangle::Lower => ((0..cut, top), (cut..n, bottom)),
        Triangle::Upper => ((cut..n, bottom), (0..cut, top)),
    };
    solve(first.clone(), known.rb_mut());
    product::subtract(rest.rb_mut(), t.get(second.clone(), first), known.rb(), threads);
    solve(second, rest);
}

fn narrow<T: Field>(t: MatRef<T>, (triangle, diagonal): (Triangle, Diagonal<T>), mut x: MatMut<T>) {
    let (n, mut weights) = (x.nrows(), [T::zero(); NARROW]);
    vectorised(
        #[inline(always)]
        || {
            for step in 0..n {
                let (i, known) =
                    if triangle == Triangle::Lower { (step, 0..step) } else { (n - 1 - step, n - step..n) };
                for (weight, k) in weights.iter_mut().zip(known.clone()) {
                    *weight = t[(i, k)];
                }
                let (row, known) = vector::row_beside(x.rb_mut(), i, known);
                vector::subtract(row, &weights[..step], known);
                match diagonal {
                    Diagonal::Unit => {}
                    Diagonal::Pivots => vector::divide(row, t[(i, i)]),
                    Diagonal::Inverted => vector::multiply(row, t[(i, i)]),
                    Diagonal::Inverses(inverses) => vector::scale(row, inverses[i]),
                }
            }
        },
    );
}
