//! Eigenvectors, from a matrix that is triangular but for 2×2 blocks on its diagonal.

use super::block::scale_for;
use crate::algorithms::jacobi::{self, Rotation};
use crate::algorithms::pivot::Divisor;
use crate::ir::team::{Array, Expr};
use crate::ir::{Binary, Builder, Counter};

/// Writes the eigenvector of each of `w` to its row of `vt`, where A = D·Z·H·Zᴴ·D⁻¹ and H has entries near 1 or less.
pub(super) fn find(b: &mut Builder, (h, z, d): (Array, Array, Array), w: Array, vt: Array) {
    let n = h.rows;
    let [t, q] = [("t", h), ("q", z)].map(|(name, from)| {
        let to = b.local(name, w.ty, n, n);
        b.fill(to, |_, i, j| from.at(i, j));
        to
    });
    b.comment("A rotation makes each block triangular");
    b.sequence("k", 0..n - 1, |b, k| triangulate(b, (t, q), w, k));

    b.comment("Back substitution");
    let y = b.local("y", w.ty, n, n);
    b.parallel("k", 0..n, |b, k| substitute(b, t, w, y, k));
    b.fill(vt, |b, k, i| {
        b.reduce("sum", (Binary::Add, Expr::literal(w.ty, 0.0)), (0, k + 1), |_, j| q.at(i, j) * y.at(k, j))
            * d.at(i, 0)
    });
    b.parallel("k", 0..n, |b, k| normalise(b, vt, k));
    if h.ty.is_real() {
        b.sequence("k", 1..n, |b, k| {
            let is_second = b.var("is_second", w.at(k, 0).im().lt(0.0));
            b.parallel("i", 0..n, |b, i| {
                b.store(vt, k, i, is_second.get().select(vt.at(k - 1, i).conj(), vt.at(k, i)))
            });
        });
    }
}

/// Turns the first eigenvector of the block at `k`, if there is one, into the first unit vector.
fn triangulate(b: &mut Builder, (t, q): (Array, Array), w: Array, k: Counter) {
    let is_block = b.var("is_block", !t.at(k + 1, k).equals(0.0));
    let vector = [w.at(k, 0) - t.at(k + 1, k + 1), t.at(k + 1, k)].map(|entry| b.var("entry", entry));
    let scale = scale_for(b, vector.map(|entry| entry.get()));
    let [first, second] = vector.map(|entry| b.var("entry", entry * scale));
    let inverse = b.var("inverse", (first.get().squared() + second.get().squared()).sqrt().recip());
    let rotation = Rotation {
        cos: b.var("c", is_block.get().select(first.get().conj() * inverse, 1.0)),
        sin: b.var("s", is_block.get().select(-second.get() * inverse, 0.0)),
    };
    b.parallel("j", (k, t.cols), |b, j| rotation.turn(b, t, [(k.into(), j.into()), (k + 1, j.into())]));
    let conjugate = rotation.conj(b);
    for (a, end) in [(t, k + 2), (q, q.rows.into())] {
        b.parallel("i", (0, end), |b, i| conjugate.turn(b, a, [(i.into(), k.into()), (i.into(), k + 1)]));
    }
}

/// Writes eigenvector `k` of the triangle `t`, whose diagonal is `w`, to the first k + 1 entries of row `k` of `y`.
///
/// Where two eigenvalues coincide, a tiny gap stands in for none. Entries then grow fast, so each step scales them back.
fn substitute(b: &mut Builder, t: Array, w: Array, y: Array, k: Counter) {
    let limits = t.ty.limits();
    let least = b.var("least", w.at(k, 0).abs() * limits.epsilon + limits.square_edge.recip());
    b.store(y, k, k, 1.0);
    b.sequence("step", (0, k), |b, step| {
        let i = &(k - 1 - step);
        let sum = b.reduce("sum", (Binary::Add, Expr::literal(t.ty, 0.0)), (i + 1, k + 1), |_, j| {
            t.at(i, j) * y.at(k, j)
        });
        let gap = b.var("gap", w.at(k, 0) - w.at(i, 0));
        let entry = Divisor::new(b, gap.get().abs().lt(least).select(least.get(), gap), 1).divide(sum.get());
        b.store(y, k, i, entry);
        let scale = b.var("scale", (y.at(k, i).abs() + 2.0).normaliser());
        b.parallel("j", (i, k + 1), |b, j| b.store(y, k, j, y.at(k, j) * scale));
    });
}

/// Gives row `k` the norm 1.
fn normalise(b: &mut Builder, vt: Array, k: Counter) {
    let zero = Expr::literal(vt.ty.real(), 0.0);
    let largest =
        b.reduce("largest", (Binary::Max, zero.clone()), 0..vt.cols, |_, i| vt.at(k, i).larger_part());
    let scale = b.var("scale", jacobi::scale_to(1.0, largest.get()));
    let squares = b.reduce("squares", (Binary::Add, zero), 0..vt.cols, |b, i| {
        b.var("entry", vt.at(k, i) * scale).get().squared()
    });
    let inverse = b.var("inverse", squares.get().sqrt().recip());
    b.parallel("i", 0..vt.cols, |b, i| b.store(vt, k, i, vt.at(k, i) * scale * inverse));
}
