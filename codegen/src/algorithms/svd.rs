//! The singular value decomposition, by one-sided Jacobi rotations.
//!
//! The rows of a matrix W that is not tall are turned until they are orthogonal: W = Uᴴ·A = Σ·Vᴴ. Their lengths
//! are then the singular values. Their directions are taken from a QR, which gives orthonormal vectors even for
//! rows that are zero or all rounding error.
//!
//! Each row is stored times a power of two of its own, so that its squares are in range however small it is beside
//! the others.

use super::jacobi::{self, Block, Rotation, TYPICAL_SWEEPS};
use super::pivot::unless_failed;
use super::{Core, Matrix, qr};
use crate::ir::team::{Array, Expr, Var};
use crate::ir::{Binary, Builder, Index, Ty};

/// The size that each row's largest entry is stored near.
const ROW_SIZE: f64 = (1 << 18) as f64;

pub(super) fn flops(w: Core, left: bool, right: bool) -> u64 {
    let (k, n) = (w.rows as f64, w.cols as f64);
    let rotation = 12.0 * n + 16.0 + if left { 6.0 * k } else { 0.0 };
    let directions = if right { 2.0 * qr::flops(w) as f64 } else { 0.0 };
    (TYPICAL_SWEEPS * k * (k - 1.0) / 2.0 * rotation + directions) as u64
}

/// Writes the singular values of `w`, which is overwritten, to `s` in falling order, and Uᴴ and Vᴴ to `ut`
/// and `vt`. Gives the status.
pub(super) fn decompose(b: &mut Builder, w: Matrix, s: Array, ut: Option<Matrix>, vt: Option<Matrix>) -> Var {
    b.comment("Singular values, by one-sided Jacobi rotations");
    let (rows, ty) = (w.array, s.ty);
    let zero = || Expr::literal(ty, 0.0);
    // Until the values are known, `s` holds the rows' scales.
    let largest = b.reduce("largest", (Binary::Max, zero()), 0..rows.rows, |b, i| {
        let own = b.reduce("own", (Binary::Max, zero()), 0..rows.cols, |_, j| rows.at(i, j).larger_part());
        b.store(s, i, 0, jacobi::scale_to(ROW_SIZE, own.get()));
        own.get()
    });
    let status = jacobi::status_of(b, largest);
    let one = b.var("one", unless_failed(status, Expr::literal(ty, 1.0)));
    b.fill(rows, |_, i, j| rows.at(i, j) * (s.at(i, 0) * one));
    ut.inspect(|ut| ut.set_identity(b, one.get()));

    let (ut, active) = (ut.map(|ut| ut.array), b.var("active", status.get().equals(0.0)));
    jacobi::converge(b, active, status, |b| {
        let unsettled = b.var("unsettled", Expr::literal(Ty::Bool, 0.0));
        jacobi::rounds(b, rows.rows, |b, round| {
            b.parallel("k", 0..round.pairs, |b, k| {
                let rotation = turn_pair(b, (rows, s), &round.first(k), active, unsettled);
                ut.inspect(|ut| rotation.turn_rows(b, *ut, &round.first(k)));
            });
        });
        b.assign(active, active & unsettled);
    });

    b.parallel("i", 0..rows.rows, |b, i| {
        let squares =
            b.reduce("squares", (Binary::Add, zero()), 0..rows.cols, |_, j| rows.at(i, j).squared());
        b.store(s, i, 0, squares.get().sqrt() * s.at(i, 0).exact_recip());
    });
    let vectors: Vec<Array> = vt.map(|_| rows).into_iter().chain(ut).collect();
    jacobi::sort(b, s, Expr::lt, &vectors);
    vt.inspect(|vt| directions(b, w, one, *vt));
    status
}

/// Makes rows `p` and `p + 1` of `w` orthogonal and exchanges them, and gives the rotation that did so.
fn turn_pair(
    b: &mut Builder,
    (w, scales): (Array, Array),
    p: &Index,
    active: Var,
    unsettled: Var,
) -> Rotation {
    let (q, epsilon) = (&(p + 1), w.ty.limits().epsilon);
    let [alpha, beta, gamma] = [("alpha", scales.ty), ("beta", scales.ty), ("gamma", w.ty)]
        .map(|(name, ty)| b.var(name, Expr::literal(ty, 0.0)));
    b.parallel("j", 0..w.cols, |b, j| {
        let (x, y) = (b.var("x", w.at(p, j)), b.var("y", w.at(q, j)));
        [(alpha, x.get().squared()), (beta, y.get().squared()), (gamma, x.get().conj() * y)]
            .into_iter()
            .for_each(|(sum, term)| b.fold(sum, Binary::Add, term));
    });

    // Rows that differ by more than this factor are turned as if they did not: the larger stays as it is.
    let far = w.ty.limits().far;
    let (own, other) = (b.var("own", scales.at(p, 0)), b.var("other", scales.at(q, 0)));
    let exact = b.var("exact", own * other.get().exact_recip());
    let capped = b.var("capped", exact.get().lt(far).select(exact.get(), far));
    let floored = capped.get().gt(far.recip()).select(capped.get(), far.recip());
    let ratio = b.var("ratio", active.get().select(floored, 1.0));
    let inverse = b.var("inverse", ratio.get().exact_recip());
    let block = Block { alpha: b.var("alpha", alpha * inverse), beta: b.var("beta", beta * ratio), gamma };
    let block = block.normalised(b);
    let needed = b.var("needed", block.exceeds(tolerance(w)));
    let (rotation, _) = block.diagonalise(b, needed);

    // A rotation disturbs other pairs by its sine times their cosines. If all of those are this small, the sweep
    // leaves nothing for another to find.
    let slight = (epsilon / w.rows as f64).sqrt();
    b.fold(unsettled, Binary::Or, block.exceeds(slight) | rotation.sin.get().abs().gt(slight));

    let rotation = rotation.exchanging(b, active);
    let (first, second) =
        (b.var("first", rotation.cos * inverse), b.var("second", rotation.cos.get().conj() * ratio));
    b.parallel("j", 0..w.cols, |b, j| {
        let (x, y) = (b.var("x", w.at(p, j)), b.var("y", w.at(q, j)));
        b.store(w, p, j, first * x - rotation.sin * y);
        b.store(w, q, j, rotation.sin * x + second * y);
    });
    b.store(scales, p, 0, active.get().select(other.get(), own));
    b.store(scales, q, 0, active.get().select(own.get(), other));
    rotation
}

/// The cosine that rounding leaves between two rows. Long sums are blocked, so it stops growing with their length.
fn tolerance(w: Array) -> f64 {
    (w.cols.min(1024) as f64).sqrt() * w.ty.limits().epsilon
}

/// Writes the directions of the rows of `w`, which are orthogonal and sorted, times `one`.
fn directions(b: &mut Builder, w: Matrix, one: Var, vt: Matrix) {
    let tau = Matrix::local(b, "tau", Core::dense(w.core.ty, w.core.rows, 1));
    qr::factor(b, w.t(), tau.array);
    qr::form_q(b, (w.t(), tau), vt.t());
    b.parallel("i", 0..w.core.rows, |b, i| {
        let sign = b.var("sign", one.get().binary(Binary::CopySign, w.at(i, i).re()));
        b.parallel("j", 0..w.core.cols, |b, j| vt.set(b, i, j, vt.at(i, j) * sign));
    });
}
