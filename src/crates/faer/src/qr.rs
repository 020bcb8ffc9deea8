//! Householder QR, A = Q·R, by halves of the columns, and least squares by it.
//!
//! Q is the product of reflections I − τ·v·vᵀ. As in LAPACK, each v has a leading 1 that is not stored, and
//! the rest of it lies below the diagonal of R.

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::temp_mat_scratch;
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, ColMut, ColRef, MatMut, MatRef};

use crate::triangular::{Diagonal, Triangle, judge, substitute};
use crate::vector::{self, vectorised};
use crate::{Failure, Real, Threads, matrix, product};

/// Up to this many columns, reflections are found and applied one by one.
const PANEL: usize = 8;
/// The most reflections that are applied at once.
const BLOCK: usize = 64;

/// The results of [`factor`].
type Factors<'a, T> = (MatRef<'a, T>, ColRef<'a, T>);

/// Enough to factor, or to apply Q to, a matrix of this many columns.
pub(crate) fn workspace<T: Real>(cols: usize) -> StackReq {
    temp_mat_scratch::<T>(BLOCK, BLOCK).array(2).and(temp_mat_scratch::<T>(cols, BLOCK))
}

/// Overwrites `a`, which lies by columns, with R and the reflections, whose factors τ go to `tau`.
pub(crate) fn factor<T: Real>(mut a: MatMut<T>, mut tau: ColMut<T>, stack: &mut MemStack, threads: Threads) {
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
pub(crate) fn form_q<T: Real>(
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
pub(crate) fn least_squares<T: Real>(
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
pub(crate) fn least_norm<T: Real>(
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
    apply(factors, false, x, stack, threads);
    Ok(())
}

/// Overwrites `x` with Q·x or Qᵀ·x.
pub(crate) fn apply<T: Real>(
    (qr, tau): Factors<T>,
    transposed: bool,
    mut x: MatMut<T>,
    stack: &mut MemStack,
    threads: Threads,
) {
    // To prepare a block costs as much as to apply it to a quarter as many columns.
    let width = x.ncols().clamp(PANEL, BLOCK);
    let blocks = tau.nrows().div_ceil(width);
    for step in 0..blocks {
        let first = width * if transposed { step } else { blocks - 1 - step };
        let block = first..tau.nrows().min(first + width);
        let factors = (qr.get(first.., block.clone()), tau.get(block));
        reflect(factors, transposed, x.rb_mut().get_mut(first.., ..), stack, threads);
    }
}

/// [`apply`] for one block V, as x − V·w. Each row of w is τ·vᵀ·x, for the x that earlier reflections have left,
/// and so comes from Vᵀ·x by substitution with a triangle of VᵀV.
fn reflect<T: Real>(
    (v, tau): Factors<T>,
    transposed: bool,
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

    product::set(gram.rb_mut(), head.transpose(), head, threads);
    product::lower(gram.rb_mut(), (Accum::Add, T::one()), tail.transpose(), tail, threads);
    product::set(w.rb_mut(), head.transpose(), top.rb(), threads);
    product::add(w.rb_mut(), tail.transpose(), bottom.rb(), threads);
    let (t, triangle) =
        if transposed { (gram.rb(), Triangle::Lower) } else { (gram.rb().transpose(), Triangle::Upper) };
    substitute(t, (triangle, Diagonal::Inverses(tau)), w.rb_mut(), threads);
    product::subtract(top, head, w.rb(), threads);
    product::subtract(bottom, tail, w.rb(), threads);
}

/// Factors a narrow panel. Each row of `columns` is a column of the panel.
fn panel<T: Real>(mut columns: MatMut<T>, mut tau: ColMut<T>) {
    vectorised(
        #[inline(always)]
        || {
            for k in 0..tau.nrows() {
                tau[k] = householder(&mut vector::row_mut(columns.rb_mut(), k)[k..]);
                for j in k + 1..columns.nrows() {
                    let (column, v) = vector::row_beside(columns.rb_mut(), j, k..k + 1);
                    let (v, (top, bottom)) = (v.get(.., k + 1..), column.split_at_mut(k + 1));
                    let w = (top[k] + vector::dot(vector::row(v, 0), bottom)) * tau[k];
                    top[k] -= w;
                    vector::subtract(bottom, &[w], v);
                }
            }
        },
    );
}

/// Overwrites a column with its reflected length and the rest of v, and gives τ.
#[inline(always)]
fn householder<T: Real>(column: &mut [T]) -> T {
    let (first, below) = column.split_at_mut(1);
    // A column with nothing below its diagonal is left as it is. The squares cannot tell, as they may underflow.
    if below.iter().all(|entry| entry.is_zero()) {
        return T::zero();
    }
    let scale = vector::normaliser(vector::largest(below).max(first[0].abs()));
    vector::scale(below, scale);
    let (alpha, tail) = (first[0] * scale, vector::dot(below, below));
    let beta = -(alpha * alpha + tail).sqrt().copysign(alpha);
    vector::scale(below, (alpha - beta).recip());
    first[0] = beta / scale;
    (beta - alpha) / beta
}
