//! Householder QR, A = Q·R, by halves of the columns, and least squares by it.
//!
//! Q is the product of reflections I − τ·v·vᴴ. As in LAPACK, each v has a leading 1 that is not stored, the
//! rest of it lies below the diagonal of R, and that diagonal is real.

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::temp_mat_scratch;
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::traits::num_traits::{Float, Zero};
use faer::{ColMut, ColRef, MatMut, MatRef};

use crate::field::{normaliser, parts};
use crate::product::How;
use crate::triangular::{Diagonal, Triangle, judge, substitute};
use crate::vector::{self, vectorised};
use crate::{Failure, Field, Threads, matrix, product};

/// Up to this many columns, reflections are found and applied one by one.
const PANEL: usize = 8;
/// The most reflections that are applied at once.
const BLOCK: usize = 64;

/// The results of [`factor`].
type Factors<'a, T> = (MatRef<'a, T>, ColRef<'a, T>);

/// Enough to factor, or to apply Q to, a matrix of this many columns.
pub(crate) fn workspace<T: Field>(cols: usize) -> StackReq {
    temp_mat_scratch::<T>(BLOCK, BLOCK).array(2).and(temp_mat_scratch::<T>(cols, BLOCK))
}

/// Overwrites `a`, which lies by columns, with R and the reflections, whose factors τ go to `tau`.
pub(crate) fn factor<T: Field>(mut a: MatMut<T>, mut tau: ColMut<T>, stack: &mut MemStack, threads: Threads) {
    if a.ncols() <= PANEL {
        return panel(a.transpose_mut(), tau);
    }
    while tau.nrows() > 0 {
        let width = (a.ncols() / 2).next_multiple_of(PANEL).clamp(PANEL, BLOCK).min(tau.nrows());
        let ((mut v, mut rest), (mut first, later)) =
            (a.split_at_col_mut(width), tau.split_at_row_mut(width));
        factor(v.rb_mut(), first.rb_mut(), stack, threads);
        reflect((v.rb(), first.rb()), true, rest.rb_mut(), stack, threads);
        (a, tau) = (rest.get_mut(width.., ..), later);
    }
}

/// Writes the first columns of Q.
pub(crate) fn form_q<T: Field>(
    (qr, tau): Factors<T>,
    mut q: MatMut<T>,
    stack: &mut MemStack,
    threads: Threads,
) {
    matrix::fill(q.rb_mut(), T::zero());
    (0..q.ncols()).for_each(|k| q[(k, k)] = T::one());
    for first in (0..tau.nrows()).step_by(BLOCK).rev() {
        let block = first..tau.nrows().min(first + BLOCK);
        let factors = (qr.get(first.., block.clone()), tau.get(block));
        reflect(factors, false, q.rb_mut().get_mut(first.., first..), stack, threads);
    }
}

/// Writes the `x` that brings A·x nearest to `y`, which is overwritten.
pub(crate) fn least_squares<T: Field>(
    factors: Factors<T>,
    mut y: MatMut<T>,
    mut x: MatMut<T>,
    stack: &mut MemStack,
    threads: Threads,
) -> Result<(), Failure> {
    let r = factors.0.get(..x.nrows(), ..);
    judge(r, x.rb_mut())?;
    apply(factors, true, y.rb_mut(), stack, threads);
    matrix::copy(x.rb_mut(), y.rb().get(..r.nrows(), ..), threads);
    substitute(r, (Triangle::Upper, Diagonal::Pivots), x, threads);
    Ok(())
}

/// Writes the shortest `x` with Aᵀ·x = `y`, which is overwritten.
pub(crate) fn least_norm<T: Field>(
    factors: Factors<T>,
    mut y: MatMut<T>,
    mut x: MatMut<T>,
    stack: &mut MemStack,
    threads: Threads,
) -> Result<(), Failure> {
    let r = factors.0.get(..y.nrows(), ..);
    judge(r, x.rb_mut())?;
    substitute(r.transpose(), (Triangle::Lower, Diagonal::Pivots), y.rb_mut(), threads);
    let (top, bottom) = x.rb_mut().split_at_row_mut(y.nrows());
    matrix::copy(top, y.rb(), threads);
    matrix::fill(bottom, T::zero());
    matrix::conjugate(x.rb_mut());
    apply(factors, false, x.rb_mut(), stack, threads);
    matrix::conjugate(x);
    Ok(())
}

/// Overwrites `x` with Q·x or Qᴴ·x.
pub(crate) fn apply<T: Field>(
    (qr, tau): Factors<T>,
    adjoint: bool,
    mut x: MatMut<T>,
    stack: &mut MemStack,
    threads: Threads,
) {
    // To prepare a block costs as much as to apply it to a quarter as many columns.
    let width = x.ncols().clamp(PANEL, BLOCK);
    let blocks = tau.nrows().div_ceil(width);
    for step in 0..blocks {
        let first = width * if adjoint { step } else { blocks - 1 - step };
        let block = first..tau.nrows().min(first + width);
        let factors = (qr.get(first.., block.clone()), tau.get(block));
        reflect(factors, adjoint, x.rb_mut().get_mut(first.., ..), stack, threads);
    }
}

/// [`apply`] for one block V, as x − V·w. Each row of w is τ·vᴴ·x, for the x that earlier reflections have left,
/// and so comes from Vᴴ·x by substitution with a triangle of VᴴV.
fn reflect<T: Field>(
    (v, tau): Factors<T>,
    adjoint: bool,
    x: MatMut<T>,
    stack: &mut MemStack,
    threads: Threads,
) {
    let (k, cols) = (v.ncols(), x.ncols());
    if cols == 0 {
        return;
    }
    let (mut head, stack) = matrix::temporary(k, k, stack);
    let (mut gram, stack) = matrix::temporary(k, k, stack);
    let (mut w, _) = matrix::temporary(cols, k, stack);
    let (mut head, mut gram, mut w) = (head.as_mat_mut(), gram.as_mat_mut(), w.as_mat_mut().transpose_mut());
    matrix::copy_lower(head.rb_mut(), v.get(..k, ..), threads);
    (0..k).for_each(|j| head[(j, j)] = T::one());
    let (head, tail, (top, bottom)) = (head.rb(), v.get(k.., ..), x.split_at_row_mut(k));

    let [set, add] = [How::set(), How::add()].map(|how| how.conjugating(0));
    product::whole(gram.rb_mut(), set, head.transpose(), head, threads);
    product::lower(gram.rb_mut(), add, tail.transpose(), tail, threads);
    product::whole(w.rb_mut(), set, head.transpose(), top.rb(), threads);
    product::whole(w.rb_mut(), add, tail.transpose(), bottom.rb(), threads);
    (0..k).for_each(|j| gram[(j, j)] = tau[j].conjugated());
    let (t, triangle) = if adjoint {
        (gram.rb(), Triangle::Lower)
    } else {
        matrix::conjugate(gram.rb_mut());
        (gram.rb().transpose(), Triangle::Upper)
    };
    substitute(t, (triangle, Diagonal::Inverted), w.rb_mut(), threads);
    product::subtract(top, head, w.rb(), threads);
    product::subtract(bottom, tail, w.rb(), threads);
}

/// Factors a narrow panel. Each row of `columns` is a column of the panel.
fn panel<T: Field>(mut columns: MatMut<T>, mut tau: ColMut<T>) {
    vectorised(
        #[inline(always)]
        || {
            for k in 0..tau.nrows() {
                tau[k] = householder(&mut vector::row_mut(columns.rb_mut(), k)[k..]);
                for j in k + 1..columns.nrows() {
                    let (column, v) = vector::row_beside(columns.rb_mut(), j, k..k + 1);
                    let (v, (top, bottom)) = (v.get(.., k + 1..), column.split_at_mut(k + 1));
                    let w = (top[k] + vector::dot(vector::row(v, 0), bottom)) * tau[k].conjugated();
                    top[k] -= w;
                    vector::subtract(bottom, &[w], v);
                }
            }
        },
    );
}

/// Overwrites a column with its reflected length and the rest of v, and gives τ.
#[inline(always)]
fn householder<T: Field>(column: &mut [T]) -> T {
    let (first, below) = column.split_at_mut(1);
    // A real entry with nothing below it is left as it is. The squares cannot tell, as they may underflow.
    if below.iter().all(|entry| entry.is_zero()) && first[0].im().is_zero() {
        return T::zero();
    }
    let scale = normaliser(vector::largest(parts(below)).max(vector::largest(parts(first))));
    vector::scale(below, scale);
    let (alpha, tail) = (first[0].times(scale), vector::dot(parts(below), parts(below)));
    let beta = -((alpha.conjugated() * alpha).re() + tail).sqrt().copysign(alpha.re());
    vector::multiply(below, T::one().over(alpha - T::real(beta)));
    first[0] = T::real(beta / scale);
    T::new((beta - alpha.re()) / beta, -alpha.im() / beta)
}
