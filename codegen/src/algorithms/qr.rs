//! Householder QR, A = Q·R, and least squares by it.
//!
//! Q is the product of reflections I − τ·v·vᴴ. As in LAPACK, each v has a leading 1 that is not stored, the rest
//! of it lies below the diagonal of R, and that diagonal is real.

use super::pivot::judge_diagonal;
use super::triangular::{Diagonal, Triangle, substitute};
use super::{Core, Matrix};
use crate::Schedule;
use crate::ir::team::{Array, Expr, Var};
use crate::ir::{Binary, Builder, Index};

/// The arithmetic of factoring `a`, and also of forming its Q if it is not wide.
pub(super) fn flops(a: Core) -> u64 {
    let (long, short) = (a.rows.max(a.cols) as f64, a.rows.min(a.cols) as f64);
    (2.0 * short * short * (long - short / 3.0)) as u64
}

/// The arithmetic of applying Q and solving with R.
pub(super) fn solve_flops(a: Core, columns: usize) -> u64 {
    let (m, n) = (a.rows as f64, a.cols as f64);
    ((4.0 * m - n) * n * columns as f64) as u64
}

/// Overwrites `a` with R and the reflections, whose factors τ go to `tau`.
pub(super) fn factor(b: &mut Builder, a: Matrix, tau: Array) {
    b.comment("Householder QR");
    b.sequence("k", 0..a.core.rows.min(a.core.cols), |b, k| {
        let t = annihilate(b, a, (&k.into(), &k.into()), |b, t| b.store(tau, k, 0, t));
        reflect(b, (a, k.into(), t.get().conj()), a, k + 1);
    });
}

/// Finds the reflection whose adjoint clears column `k` below row `top`, and leaves its v there. Gives its τ, which
/// it lets the caller `keep`.
pub(super) fn annihilate(
    b: &mut Builder,
    a: Matrix,
    (top, k): (&Index, &Index),
    keep: impl FnOnce(&mut Builder, Var),
) -> Var {
    let (m, zero) = (a.core.rows, Expr::literal(a.core.ty.real(), 0.0));
    let imaginary = if a.core.ty.is_complex() { a.at(top, k).im().abs() } else { zero.clone() };
    let below = b.reduce("below", (Binary::Max, imaginary), (top + 1, m), |_, i| a.at(i, k).larger_part());
    let largest = b.var("largest", a.at(top, k).re().abs().binary(Binary::Max, below));
    let [scale, unscale] = [("scale", false), ("unscale", true)]
        .map(|(name, inverse)| b.scale_for_squares(name, largest, inverse));
    let alpha = b.var("alpha", a.at(top, k) * scale);
    let tail = b.reduce("tail", (Binary::Add, zero.clone()), (top + 1, m), |b, i| {
        b.var("scaled", a.at(i, k) * scale).get().squared()
    });

    // A real entry with nothing below it is left as it is. The squares cannot tell, as they may underflow.
    let done = b.var("done", below.get().equals(0.0));
    let reflected = -(alpha.get().squared() + tail).sqrt().binary(Binary::CopySign, alpha.get().re());
    let beta = b.var("beta", done.get().select(alpha.get().re(), reflected));
    let inverse = if a.core.ty.is_real() { (alpha - beta).recip() } else { (alpha - beta).reciprocal() };
    let inverse = b.var("inverse", done.get().select(zero.clone(), inverse));
    let t = b.var("tau", done.get().select(zero.clone(), (beta - alpha) / beta));
    keep(b, t);
    a.set(b, top, k, beta * unscale);
    // Small entries are scaled up first, and large ones scaled down last, so that no small one underflows.
    let shrinks = b.var("shrinks", scale.get().lt(1.0));
    let first = b.var("first", shrinks.get().select(inverse.get(), scale));
    let second = b.var("second", shrinks.get().select(scale.get(), inverse));
    b.parallel("i", (top + 1, m), |b, i| a.set(b, i, k, a.at(i, k) * first * second));
    t
}

/// Writes the first columns of Q, given the results of [`factor`].
pub(super) fn form_q(b: &mut Builder, (qr, tau): (Matrix, Matrix), q: Matrix) {
    b.comment("Q from its reflections");
    q.set_identity(b, Expr::literal(q.core.ty.real(), 1.0));
    b.sequence("step", 0..q.core.cols, |b, step| {
        let k = Index::from(q.core.cols) - 1 - step;
        reflect(b, (qr, k.clone(), tau.at(&k, 0)), q, k);
    });
}

/// Writes the `x` that brings A·x nearest to `y`, which is overwritten, and gives the status.
pub(super) fn least_squares(
    b: &mut Builder,
    schedule: &Schedule,
    (qr, tau): (Matrix, Matrix),
    y: Matrix,
    x: Array,
) -> Var {
    b.comment("Least squares: x = R^-1 Q' y");
    b.sequence("k", 0..x.rows, |b, k| reflect(b, (qr, k.into(), tau.at(k, 0).conj()), y, 0.into()));
    b.fill(x, |_, i, c| y.at(i, c));
    let status = judge_diagonal(b, qr);
    substitute(b, schedule, qr, (Triangle::Upper, Diagonal::Pivots(status)), x);
    status
}

/// Writes the shortest `x` with Aᵀ·x = `y`, which is overwritten, and gives the status.
pub(super) fn least_norm(
    b: &mut Builder,
    schedule: &Schedule,
    (qr, tau): (Matrix, Matrix),
    y: Array,
    x: Matrix,
) -> Var {
    b.comment("Least norm: x = Q R'^-1 y");
    let (n, status) = (y.rows, judge_diagonal(b, qr));
    substitute(b, schedule, qr.t(), (Triangle::Lower, Diagonal::Pivots(status)), y);
    b.parallel("i", 0..n, |b, i| b.parallel("c", 0..y.cols, |b, c| x.set(b, i, c, y.at(i, c))));
    b.parallel("i", n..x.core.rows, |b, i| b.parallel("c", 0..y.cols, |b, c| x.set(b, i, c, 0.0)));
    b.sequence("step", 0..n, |b, step| {
        let k = Index::from(n) - 1 - step;
        reflect(b, (qr.conj(), k.clone(), tau.at(&k, 0).conj()), x, 0.into());
    });
    status
}

/// Applies the reflection in column `k` of `v` to the columns of `x` from `first` on.
fn reflect(b: &mut Builder, (v, k, tau): (Matrix, Index, Expr), x: Matrix, first: Index) {
    reflect_from(b, (v, (&k, &k), tau), x, first);
}

/// The same, for a v whose leading 1 is in row `top`.
pub(super) fn reflect_from(
    b: &mut Builder,
    (v, (top, k), tau): (Matrix, (&Index, &Index), Expr),
    x: Matrix,
    first: Index,
) {
    let (tau, below) = (b.share("tau", tau), (top + 1, v.core.rows));
    b.parallel("j", (first, x.core.cols), |b, j| {
        let dot = b
            .reduce("dot", (Binary::Add, x.at(top, j)), below.clone(), |_, i| v.at(i, k).conj() * x.at(i, j));
        let w = b.var("w", dot * tau);
        x.set(b, top, j, x.at(top, j) - w);
        b.parallel("i", below, |b, i| x.set(b, i, j, x.at(i, j) - v.at(i, k) * w));
    });
}
