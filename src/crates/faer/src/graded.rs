//! Eigenvalues and singular values of a matrix whose rows or columns differ greatly in size.
//!
//! faer's iterations measure an entry against the whole matrix, and so lose the small values. These take faer's
//! reduction to two or three diagonals, and then measure each entry against its neighbours, as LAPACK does: see
//! Demmel and Kahan, "Accurate singular values of bidiagonal matrices" (1990). All matrices lie by columns.

use faer::dyn_stack::MemStack;
use faer::linalg::evd::tridiag::tridiag_in_place;
use faer::linalg::householder::apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect;
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::linalg::svd::bidiag::bidiag_in_place;
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::traits::num_traits::{Float, NumCast, Zero};
use faer::{Conj, MatMut, MatRef, Par};

use crate::field::{Real, normaliser, parts_mut};
use crate::{Field, matrix, vector};

/// The sweeps that each value may take. Two or three are usual.
const SWEEPS: usize = 30;

/// The columns that rotations are applied to, if they are wanted.
type Vectors<'a, T> = Option<MatMut<'a, T>>;

/// Whether the rows, or the columns, that are not zero differ by more than half the digits.
pub(crate) fn is_graded<T: Field>(a: MatRef<T>, symmetric: bool) -> bool {
    let (mut rows, mut columns) = (vec![T::Part::zero(); a.nrows()], vec![T::Part::zero(); a.ncols()]);
    for (j, largest) in columns.iter_mut().enumerate() {
        let column = vector::column(a, j);
        *largest = vector::largest(column);
        rows.iter_mut().zip(column).for_each(|(row, entry)| *row = row.max(entry.size()));
    }
    if symmetric {
        // Only the lower triangle is there.
        rows.iter_mut().zip(columns.drain(..)).for_each(|(row, column)| *row = row.max(column));
    }
    let least = vector::largest(&rows) * T::Part::epsilon().sqrt();
    rows.iter().chain(&columns).any(|size| !size.is_zero() && *size < least)
}

/// Tells whether it converged. `a` is a lower triangle, and is overwritten.
pub(crate) fn eigh<T: Field>(
    mut a: MatMut<T>,
    w: &mut [T::Part],
    mut v: Vectors<T>,
    stack: &mut MemStack,
) -> bool {
    let n = a.ncols();
    let (mut h, stack) = matrix::temporary(recommended_block_size::<T>(n, n), n - 1, stack);
    let mut h = h.as_mat_mut();
    tridiag_in_place(a.rb_mut(), h.rb_mut(), Par::Seq, stack, Default::default());
    w.iter_mut().enumerate().for_each(|(i, w)| *w = a[(i, i)].re());
    // Scaling the vectors by these phases leaves a real problem.
    let (mut e, mut phases) = (vec![T::Part::zero(); n - 1], vec![T::one(); n]);
    (1..n).for_each(|i| (e[i - 1], phases[i]) = (a[(i, i - 1)] * phases[i - 1]).polar());
    set_diagonal(v.rb_mut(), &phases);
    let converged = diagonalise(w, &mut e, [v.rb_mut(), None], false);
    matrix::sort(w, [v.rb_mut(), None], |x, y| x < y);
    if let Some(v) = v {
        reflect(a.rb().get(1.., ..n - 1), h.rb(), Conj::No, v.get_mut(1.., ..), Par::Seq, stack);
    }
    converged
}

/// Tells whether it converged. `a` is not wide, and is overwritten.
pub(crate) fn svd<T: Field>(
    mut a: MatMut<T>,
    s: &mut [T::Part],
    [mut u, mut v]: [Vectors<T>; 2],
    stack: &mut MemStack,
) -> bool {
    let (rows, n) = a.shape();
    let (mut h, stack) = matrix::temporary(recommended_block_size::<T>(rows, n), 2 * n - 1, stack);
    let (mut left, mut right) = h.as_mat_mut().split_at_col_mut(n);
    // faer multiplies by a row before it normalises it, so the entries go as high as lets them be squared.
    let terms: T::Part = NumCast::from(64 * rows).expect("any length is a float");
    let lift = normaliser(terms / T::Part::max_value().sqrt());
    (0..n).for_each(|j| vector::scale(vector::column_mut(a.rb_mut(), j), lift));
    bidiag_in_place(a.rb_mut(), left.rb_mut(), right.rb_mut(), Par::Seq, stack, Default::default());
    let (mut e, mut phases) = (vec![T::Part::zero(); n - 1], [vec![T::one(); n], vec![T::one(); n]]);
    for i in 0..n {
        if i > 0 {
            (e[i - 1], phases[1][i]) = (a[(i - 1, i)].conjugated() * phases[0][i - 1]).polar();
        }
        (s[i], phases[0][i]) = (a[(i, i)] * phases[1][i]).polar();
    }
    set_diagonal(u.rb_mut(), &phases[0]);
    set_diagonal(v.rb_mut(), &phases[1]);
    let converged = diagonalise(s, &mut e, [u.rb_mut().map(|u| u.get_mut(..n, ..)), v.rb_mut()], true);
    for (j, value) in s.iter_mut().enumerate().filter(|(_, value)| value.is_sign_negative()) {
        *value = -*value;
        v.rb_mut().into_iter().for_each(|v| vector::multiply(vector::column_mut(v, j), -T::one()));
    }
    vector::scale(s, lift.recip());
    matrix::sort(s, [u.rb_mut(), v.rb_mut()], |x, y| x > y);
    u.into_iter().for_each(|u| reflect(a.rb(), left.rb(), Conj::No, u, Par::Seq, stack));
    if let Some(v) = v {
        let reflectors = a.rb().get(..n - 1, 1..).transpose();
        reflect(reflectors, right.rb(), Conj::Yes, v.get_mut(1.., ..), Par::Seq, stack);
    }
    converged
}

fn set_diagonal<T: Field>(vectors: Vectors<T>, diagonal: &[T]) {
    if let Some(mut vectors) = vectors {
        matrix::fill(vectors.rb_mut(), T::zero());
        diagonal.iter().enumerate().for_each(|(k, entry)| vectors[(k, k)] = *entry);
    }
}

/// Sweeps until `e`, the diagonal beside `d`, is zero, and gathers the rotations in `sides`. The matrix is
/// symmetric, unless it is `bidiagonal`.
fn diagonalise<T: Real, V: Field<Part = T>>(
    d: &mut [T],
    e: &mut [T],
    mut sides: [Vectors<V>; 2],
    bidiagonal: bool,
) -> bool {
    let (mut outer, mut upwards) = (d.len(), false);
    for _ in 0..SWEEPS * d.len() {
        let Some(end) = e.iter().rposition(|e| e.abs() >= T::min_positive_value()).map(|k| k + 1) else {
            return true;
        };
        let start = e[..end].iter().rposition(|e| e.abs() < T::min_positive_value()).map_or(0, |k| k + 1);
        // A sweep runs from the large end of a block to the small one, and all its parts keep that direction.
        if end < outer {
            (outer, upwards) = (start, d[start].abs() < d[end].abs());
        }
        let (d, e) = (&mut d[start..=end], &mut e[start..end]);
        let [mut left, mut right] = sides.each_mut().map(|side| {
            let columns = side.rb_mut()?.get_mut(.., start..end + 1);
            Some(if upwards { columns.reverse_cols_mut() } else { columns })
        });
        let turn = |d: &mut [T], e: &mut [T]| [d, e].into_iter().filter(|_| upwards).for_each(<[T]>::reverse);
        turn(d, e);
        match (bidiagonal, upwards) {
            (false, _) => symmetric_sweep(d, e, &mut left),
            (true, false) => bidiagonal_sweep(d, e, &mut left, &mut right),
            (true, true) => bidiagonal_sweep(d, e, &mut right, &mut left),
        }
        turn(d, e);
    }
    false
}

/// Zeroes a negligible entry of `e`, or else takes one implicit QR step with Wilkinson's shift.
fn symmetric_sweep<T: Real, V: Field<Part = T>>(d: &mut [T], e: &mut [T], v: &mut Vectors<V>) {
    let negligible = |k: &usize| e[*k].abs() <= T::epsilon() * d[*k].abs().sqrt() * d[k + 1].abs().sqrt();
    if let Some(k) = (0..e.len()).rev().find(negligible) {
        e[k] = T::zero();
        return;
    }
    let (last, two) = (e.len() - 1, T::one() + T::one());
    let gap = (d[last] - d[last + 1]) / two;
    let shift = d[last + 1] - e[last] * (e[last] / (gap + gap.signum() * gap.hypot(e[last])));
    let (mut x, mut bulge) = (d[0] - shift, e[0]);
    for k in 0..=last {
        let (c, s, r) = givens(x, bulge, v, k);
        if k > 0 {
            e[k - 1] = r;
        }
        let t = (d[k + 1] - d[k]) * s + two * c * e[k];
        (d[k], d[k + 1], e[k]) = (d[k] + s * t, d[k + 1] - s * t, c * t - e[k]);
        if k < last {
            (x, bulge, e[k + 1]) = (e[k], s * e[k + 1], c * e[k + 1]);
        }
    }
}

/// Zeroes a negligible entry of `e`, or else takes one implicit QR step, with no shift if one would cost the smallest
/// value its digits.
fn bidiagonal_sweep<T: Real, V: Field<Part = T>>(
    d: &mut [T],
    e: &mut [T],
    u: &mut Vectors<V>,
    v: &mut Vectors<V>,
) {
    let (last, two) = (e.len() - 1, T::one() + T::one());
    let tolerance = two * two * T::epsilon();
    if e[last].abs() <= tolerance * d[last + 1].abs() {
        e[last] = T::zero();
        return;
    }
    // The least of these bounds is within √n of the smallest singular value.
    let (mut bound, mut smallest) = (d[0].abs(), d[0].abs());
    for k in 0..=last {
        if e[k].abs() <= tolerance * bound {
            e[k] = T::zero();
            return;
        }
        bound = d[k + 1].abs() * (bound / (bound + e[k].abs()));
        smallest = smallest.min(bound);
    }
    let largest = vector::largest(d).max(vector::largest(e));
    if smallest * T::from(10 * d.len()).expect("any length is a float") <= largest {
        let (mut c, mut left) = (T::one(), (T::one(), T::zero()));
        for k in 0..=last {
            let (s, r);
            (c, s, r) = givens(d[k] * c, e[k], v, k);
            if k > 0 {
                e[k - 1] = left.1 * r;
            }
            (left.0, left.1, d[k]) = givens(left.0 * r, d[k + 1] * s, u, k);
        }
        (d[last + 1], e[last]) = (d[last + 1] * c * left.0, d[last + 1] * c * left.1);
        return;
    }

    // The shift is the smaller singular value of the last 2×2 block.
    let (p, q) = (d[last].abs(), d[last + 1].abs());
    let shift = p * (two * q / ((p + q).hypot(e[last]) + (p - q).hypot(e[last])));
    let (mut f, mut g) = ((d[0].abs() - shift) * (d[0].signum() + shift / d[0]), e[0]);
    for k in 0..=last {
        let (c, s, r) = givens(f, g, v, k);
        if k > 0 {
            e[k - 1] = r;
        }
        (f, e[k], g, d[k + 1]) = (c * d[k] + s * e[k], c * e[k] - s * d[k], s * d[k + 1], c * d[k + 1]);
        let (c, s, r) = givens(f, g, u, k);
        (d[k], f, d[k + 1]) = (r, c * e[k] + s * d[k + 1], c * d[k + 1] - s * e[k]);
        if k < last {
            (g, e[k + 1]) = (s * e[k + 1], c * e[k + 1]);
        }
    }
    e[last] = f;
}

/// The cosine and sine that turn (f, g) into (r, 0), and r. It turns columns `k` and `k + 1` likewise.
fn givens<T: Real, V: Field<Part = T>>(f: T, g: T, vectors: &mut Vectors<V>, k: usize) -> (T, T, T) {
    // Subnormal numbers would give a cosine and a sine of too few digits.
    let scale = normaliser(f.abs().max(g.abs()));
    let r = (f * scale).hypot(g * scale);
    let (c, s) = if r == T::zero() { (T::one(), T::zero()) } else { (f * scale / r, g * scale / r) };
    if let Some(vectors) = vectors {
        let (x, y) = vectors.rb_mut().transpose_mut().split_at_row_mut(k + 1);
        let pairs = parts_mut(vector::row_mut(x, k)).iter_mut().zip(parts_mut(vector::row_mut(y, 0)));
        vector::vectorised(|| pairs.for_each(|(x, y)| (*x, *y) = (c * *x + s * *y, c * *y - s * *x)));
    }
    (c, s, r / scale)
}
