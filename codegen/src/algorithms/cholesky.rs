//! Cholesky, A = L·Lᴴ, left-looking and within the band.
//!
//! A square root is never subnormal, so its reciprocal cannot overflow. The factorisation keeps those
//! reciprocals, and a solve divides by nothing.

use super::triangular::{Diagonal, Triangle, substitute};
use super::{Core, Matrix, dealt, walk};

use crate::Schedule;
use crate::ir::team::{Array, Expr, Var};
use crate::ir::{Binary, Builder, Failure, Index, Ty};

/// A column with w entries below its diagonal costs (w + 1)², all told.
pub(super) fn flops(l: Core) -> u64 {
    let (n, w) = (l.rows as f64, walk::widths(l).0 as f64);
    ((n - w) * (w + 1.0).powi(2) + w * (w + 1.0) * (2.0 * w + 1.0) / 6.0) as u64
}

/// Overwrites the lower triangle `l` of A with L, and gives the verdict on its pivots. From the first bad
/// pivot on, all is NaN.
pub(super) fn factor(b: &mut Builder, schedule: &Schedule, l: Matrix, inverses: Array) -> Var {
    b.comment("Cholesky");
    if !l.core.is_compact() && dealt::applies(b, schedule, l.array, 0, false) {
        return dealt::cholesky::factor(b, schedule, l.array, inverses);
    }
    let (n, width, below) = (l.core.rows, schedule.panel, walk::widths(l.core).0);
    let verdict = b.var("verdict", Expr::literal(Ty::Status, 0.0));
    let by_rows = schedule.panel_by_rows;
    if width == 0 || n <= if by_rows { 3 } else { 4 } * width || l.core.is_compact() {
        walk::steps(b, "k", l.core, (below, below), |b, k| {
            let end = walk::rows(b, l.core, k).1;
            column(b, (l, inverses, verdict), (k.into(), end), |b, i| walk::columns(b, l.core, i).0);
        });
        return verdict;
    }
    let panel = |b: &mut Builder, first: Index, width: usize| {
        // By rows, the columns stop at the panel's triangle, and each row below it is then finished in one visit.
        let (cols, end) = ((&first, &first + width), if by_rows { &first + width } else { n.into() });
        b.sequence("k", cols.clone(), |b, k| {
            column(b, (l, inverses, verdict), (k.into(), end.clone()), |_, _| first.clone());
        });
        b.parallel("i", (end, n), |b, i| {
            b.sequence("k", cols, |b, k| {
                subtract_known(b, l, (i.into(), k.into()), (first.clone(), k.into()));
                l.set(b, i, k, l.at(i, k) * inverses.at(k, 0));
            });
        });
    };
    // The odd columns form the first panel, so that the rows below every panel make whole patches.
    panel(b, 0.into(), n % width);
    b.sequence("panel", 0..n / width, |b, count| {
        let first = count * width + n % width;
        let end = &first + width;
        let update =
            |b: &mut Builder, i: Index, j: Index| subtract_known(b, l, (i, j), (0.into(), first.clone()));
        b.parallel("i", (&first, &end), |b, i| {
            b.parallel("j", (&first, i + 1), |b, j| update(b, i.into(), j.into()))
        });
        b.parallel("i", (&end, n), |b, i| {
            b.parallel("j", (&first, &end), |b, j| update(b, i.into(), j.into()))
        });
        panel(b, first.clone(), width);
    });
    verdict
}

/// Overwrites `x` with A⁻¹·x, given the results of [`factor`].
pub(super) fn solve(b: &mut Builder, schedule: &Schedule, l: Matrix, inverses: Matrix, x: Array) {
    substitute(b, schedule, l, (Triangle::Lower, Diagonal::Inverses(inverses)), x);
    substitute(b, schedule, l.t().conj(), (Triangle::Upper, Diagonal::Inverses(inverses)), x);
}

/// Finishes column `k` down to row `end`. In row i, the columns before `pending(i)` have been subtracted already.
fn column(
    b: &mut Builder,
    (l, inverses, verdict): (Matrix, Array, Var),
    (k, end): (Index, Index),
    pending: impl Fn(&Builder, Index) -> Index,
) {
    b.parallel("i", (&k, &end), |b, i| {
        subtract_known(b, l, (i.into(), k.clone()), (pending(b, i.into()), k.clone()));
    });

    let pivot = b.var("pivot", l.at(&k, &k).re());
    let finite = b.var("finite", pivot.get().is_finite());
    let good = b.var("good", finite & pivot.get().gt(0.0));
    let fault = finite.get().select(Failure::NotPositiveDefinite.into(), Expr::from(Failure::NotFinite));
    b.assign(verdict, verdict.get().binary(Binary::OrElse, (!good.get()).select(fault, 0.0)));

    let root = b.var("root", good.get().select(pivot.get(), f64::NAN).sqrt());
    let inverse = b.var("inverse", root.get().recip());
    l.set(b, &k, &k, root);
    b.store(inverses, &k, 0, inverse);
    b.parallel("i", (&k + 1, end), |b, i| l.set(b, i, &k, l.at(i, &k) * inverse));
}

/// `l[i, j] -= Σ l[i, k]·conj(l[j, k])` over the finished columns `known`.
fn subtract_known(b: &mut Builder, l: Matrix, (i, j): (Index, Index), known: (Index, Index)) {
    let rest =
        b.reduce("rest", (Binary::Add, l.at(&i, &j)), known, |_, k| -(l.at(&i, k) * l.at(&j, k).conj()));
    l.set(b, i, j, rest);
}
