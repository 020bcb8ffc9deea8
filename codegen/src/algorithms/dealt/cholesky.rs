//! Right-looking Cholesky, by way of A = L·D·Lᴴ.
//!
//! Each step waits for one reciprocal and no square root. The workers take all the roots at once at the end, and scale
//! the columns by them.

use super::{Step, first_failure};
use crate::Schedule;
use crate::algorithms::pivot::{Divisor, judge_definite};
use crate::ir::team::{Array, Expr, Stmt, Var};
use crate::ir::{Builder, Counter, Index};

/// Overwrites `l`, which holds the lower triangle of A, with L, and gives the verdict on its pivots.
pub(in crate::algorithms) fn factor(b: &mut Builder, schedule: &Schedule, l: Array, inverses: Array) -> Var {
    let (n, ty, from) = (l.rows, l.ty, b.vacate(l));
    let work = b.dealt("work", ty, n, n);
    let [multipliers, finished, roots] =
        [("l", ty), ("finished", ty), ("root", ty.real())].map(|(name, ty)| b.dealt(name, ty, n, 1));
    let [column, diagonal, scales] = [("column", ty), ("diagonal", ty.real()), ("scales", ty.real())]
        .map(|(name, ty)| b.published(name, ty, 1, n));
    // Each layer of rows has one for each worker. A layer that lies wholly above the diagonal is left out, and the rest compute entries
    // there that nothing reads.
    let rows = |j: &Index| (j / schedule.lanes * schedule.lanes, n.into());

    b.push(Stmt::Copy { to: work, from });
    Step::each(b, n, schedule.panel, |b, step| {
        let Step { first, width, k } = step;
        b.parallel("i", rows(first), |b, i| b.store(column, 0, i, work.at(i, first).conj()));
        let pivot = b.var("pivot", column.at(0, k).re());
        b.store(diagonal, 0, k, pivot);
        let divisor = Divisor::normalised(b, pivot.get());
        b.parallel("i", rows(first), |b, i| {
            b.store(finished, i, 0, work.at(i, first));
            // What lies above the diagonal could overflow, and must not reach the panel's finished columns.
            let entry = Expr::index(i).gt(Expr::index(k)).select(work.at(i, first), 0.0);
            b.store(multipliers, i, 0, divisor.divide(entry));
        });
        let within = |j: Counter| column.at(0, (j + k - first).lesser(first + (*width - 1)));
        step.update(b, [work, multipliers, finished, column], rows, within);
    });

    b.comment("Scale each column by the root of its pivot");
    let verdict = first_failure(b, n, |b, k| judge_definite(b, diagonal.at(0, k)));
    b.parallel("i", 0..n, |b, i| {
        let root = b.var("root", verdict.get().equals(0.0).select(diagonal.at(0, i), f64::NAN).sqrt());
        b.store(roots, i, 0, root);
        b.store(inverses, i, 0, root.get().reciprocal());
    });
    b.parallel("i", 0..n, |b, i| b.store(scales, 0, i, inverses.at(i, 0)));
    b.fill(l, |b, i, j| {
        let (below, on) = (Expr::index(i).gt(Expr::index(j)), Expr::index(i).equals(Expr::index(j)));
        let scaled = b.var("scaled", work.at(i, j) * scales.at(0, j));
        below.select(scaled.get(), on.select(roots.at(i, 0), 0.0))
    });
    verdict
}
