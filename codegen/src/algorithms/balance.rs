//! Balancing: a similarity by powers of two, after which entries in mixed units no longer inflate the norm.

use crate::ir::team::{Array, Expr, Var};
use crate::ir::{Binary, Builder, Ty};

/// Norms are summed at this scale, at which no row can overflow.
pub(super) const HEADROOM: f64 = 1.0 / (1u64 << 32) as f64;
/// A sweep takes about the square root of an imbalance. To stop early only leaves some of it.
const MOST_SWEEPS: usize = 24;

/// The largest row sum, times [`HEADROOM`].
pub(super) fn norm(b: &mut Builder, a: Array) -> Var {
    let zero = Expr::literal(a.ty.real(), 0.0);
    b.reduce("norm", (Binary::Max, zero.clone()), 0..a.rows, |b, i| {
        b.reduce("row", (Binary::Add, zero), 0..a.cols, |_, j| a.at(i, j).abs() * HEADROOM).get()
    })
}

/// Overwrites `a` with D⁻¹·A·D and gives the diagonal of D, in powers of two. Each row then weighs about as much as
/// its column, or as the `floor`. A system is left alone unless it is `wanted`.
pub(super) fn balance(b: &mut Builder, a: Array, floor: f64, wanted: Expr) -> Array {
    b.comment("Balancing");
    let (n, ty) = (a.rows, a.ty.real());
    // The ratio of any two entries of D must be finite.
    let limit = ty.limits().min_positive.sqrt().recip();
    let (d, factors) = (b.local("d", ty, n, 1), b.local("factors", ty, n, 1));
    b.fill(d, |_, _, _| Expr::literal(ty, 1.0));
    let active = b.var("active", wanted);
    b.repeat("sweep", 0..MOST_SWEEPS, active, |b, _| {
        let moved = b.var("moved", Expr::literal(Ty::Bool, 0.0));
        b.parallel("i", 0..n, |b, i| {
            let [row, column] =
                ["row", "column"].map(|name| b.var(name, Expr::literal(ty, floor * HEADROOM)));
            b.parallel("j", 0..n, |b, j| {
                b.fold(row, Binary::Add, a.at(i, j).abs() * HEADROOM);
                b.fold(column, Binary::Add, a.at(j, i).abs() * HEADROOM);
            });
            // All rows move at once, so each goes half of the way: the fourth root.
            let excess = b.var("excess", (column.get().sqrt() / row.get().sqrt()).sqrt());
            let factor = b.var("factor", (excess * 3.0).normaliser());
            let next = b.var("next", d.at(i, 0) * factor);
            let pays = excess.get().gt(2.0) | excess.get().lt(0.5);
            let moves = b.var("moves", active & pays & next.get().lt(limit) & next.get().gt(limit.recip()));
            b.fold(moved, Binary::Or, moves.get());
            b.store(factors, i, 0, moves.get().select(factor.get(), 1.0));
            b.store(d, i, 0, moves.get().select(next.get(), d.at(i, 0)));
        });
        b.fill(a, |_, i, j| a.at(i, j) * (factors.at(j, 0) * factors.at(i, 0).exact_recip()));
        b.assign(active, moved);
    });
    d
}
