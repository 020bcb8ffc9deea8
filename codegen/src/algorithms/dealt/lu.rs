//! LU whose rows never move. The *rank* of a row is where the swaps so far would have put it.

use super::{Step, first_failure};
use crate::Schedule;
use crate::algorithms::pivot::{Divisor, judge, unless_failed, unless_zero};
use crate::ir::team::{Array, Expr, Stmt, Var};
use crate::ir::{Builder, Counter, Index, Ty};

/// A back substitution for no more unknowns than this is short enough for each step to have its own code.
const SHORT_SUBSTITUTION: usize = 64;

/// An elimination in progress.
pub(in crate::algorithms) struct Elimination {
    a: Array,
    ranks: Array,
    /// How many of the rows exist.
    rows: Index,
    pivot_row: Array,
    multipliers: Array,
    finished: Array,
}

impl Elimination {
    /// Starts on the first `rows` of a dealt array.
    pub fn new(b: &mut Builder, a: Array, rows: Index) -> Elimination {
        let ranks = b.dealt("rank", Ty::Int, a.rows, 1);
        b.parallel("i", 0..a.rows, |b, i| b.store(ranks, i, 0, Expr::index(i)));
        let [multipliers, finished] = ["l", "finished"].map(|name| b.dealt(name, a.ty, a.rows, 1));
        let pivot_row = b.published("pivot_row", a.ty, 1, a.cols);
        Elimination { a, ranks, rows, pivot_row, multipliers, finished }
    }

    /// Runs `body` for each row, with its place in the array and its rank.
    pub fn each_row(&self, b: &mut Builder, body: impl FnOnce(&mut Builder, Counter, Counter)) {
        b.parallel("i", (0, &self.rows), |b, i| {
            let rank = b.as_index("rank", self.ranks.at(i, 0), self.a.rows - 1);
            body(b, i, rank);
        });
    }

    /// Runs `body` for the row of rank `k`, with its place in the array.
    fn row_of_rank(&self, b: &mut Builder, k: &Index, body: impl Fn(&mut Builder, Counter)) {
        self.each_row(b, |b, i, rank| b.when([rank - k, k - rank], |b| body(b, i)));
    }

    /// Finds the pivot's row and publishes it. Gives the rank that it had, and the pivot.
    pub fn choose(&self, b: &mut Builder, Step { first, k, .. }: &Step) -> (Var, Var) {
        let Elimination { a, ranks, pivot_row, .. } = *self;
        let p = b.pivot_rank((ranks, &self.rows), k.clone(), |i| {
            if a.ty.is_real() { a.at(i, first) } else { a.at(i, first).abs() }
        });
        b.parallel("i", (0, &self.rows), |b, i| {
            let unless_chosen = ranks.at(i, 0).equals(Expr::index(k)).select(p.get(), ranks.at(i, 0));
            b.store(ranks, i, 0, ranks.at(i, 0).equals(p).select(Expr::index(k), unless_chosen));
        });
        self.row_of_rank(b, k, |b, i| {
            b.sequence("j", (first, a.cols), |b, j| b.store(pivot_row, 0, j, a.at(i, j)));
        });
        (p, b.var("pivot", pivot_row.at(0, first)))
    }

    /// Eliminates below the published row. If the multipliers are `kept`, they replace the entries that they remove.
    pub fn eliminate(&self, b: &mut Builder, step: &Step, pivot: Var, kept: bool) {
        let Elimination { a, ranks, pivot_row, multipliers, finished, .. } = *self;
        let divisor = Divisor::normalised(b, if kept { unless_zero(pivot.get()) } else { pivot.get() });
        b.parallel("i", (0, &self.rows), |b, i| {
            let (below, entry) =
                (b.var("below", ranks.at(i, 0).gt(Expr::index(&step.k))), a.at(i, &step.first));
            let l = b.var("l", divisor.divide(below.get().select(entry.clone(), 0.0)));
            b.store(multipliers, i, 0, l);
            b.store(finished, i, 0, if kept { below.get().select(l.get(), entry) } else { entry });
        });
        let all = |_: &Index| (0.into(), self.rows.clone());
        step.update(b, [a, multipliers, finished, pivot_row], all, |j| pivot_row.at(0, j));
    }
}

/// Overwrites `a` with its factors, and sets a pivot for each step.
pub(in crate::algorithms) fn factor(b: &mut Builder, schedule: &Schedule, a: Array, pivots: Array) {
    let (from, work) = (b.vacate(a), b.dealt("work", a.ty, a.rows, a.cols));
    b.kernel.published.extend([a, pivots]);
    b.push(Stmt::Copy { to: work, from });
    let lu = Elimination::new(b, work, a.rows.into());
    Step::each(b, a.rows.min(a.cols), schedule.panel, |b, step| {
        let (p, pivot) = lu.choose(b, step);
        b.store(pivots, &step.k, 0, p);
        lu.eliminate(b, step, pivot, true);
    });
    b.comment("Each row goes to its rank");
    lu.each_row(b, |b, i, rank| b.sequence("j", 0..a.cols, |b, j| b.store(a, rank, j, work.at(i, j))));
}

/// Overwrites `x` with A⁻¹·x, and gives the status.
pub(in crate::algorithms) fn solve(b: &mut Builder, schedule: &Schedule, a: Array, x: Array) -> Var {
    let (n, right) = (a.rows, b.vacate(x));
    let work = b.dealt("work", a.ty, n, n + x.cols);
    b.parallel("i", 0..n, |b, i| {
        b.parallel("j", 0..n, |b, j| b.store(work, i, j, a.at(i, j)));
        b.parallel("c", 0..x.cols, |b, c| b.store(work, i, c + n, right.at(i, c)));
    });
    let (lu, diagonal) = (Elimination::new(b, work, n.into()), b.published("diagonal", a.ty, n, 1));
    Step::each(b, n, schedule.panel, |b, step| {
        let (_, pivot) = lu.choose(b, step);
        b.store(diagonal, &step.k, 0, pivot);
        lu.eliminate(b, step, pivot, false);
    });

    b.comment("The workers share the pivots, to judge and invert them");
    let status = first_failure(b, n, |_, k| judge(diagonal.at(k, 0), Expr::literal(Ty::Status, 0.0)));
    let divisors = b.published("divisors", a.ty, 1, 2 * n);
    b.parallel("k", 0..n, |b, k| {
        let parts = Divisor::scale_and_inverse(b, unless_failed(status, diagonal.at(k, 0)));
        parts.into_iter().enumerate().for_each(|(part, value)| b.store(divisors, 0, k * 2 + part, value));
    });

    // Rows go on taking updates once they are solved, since nothing reads them again.
    b.comment("Back substitution");
    let rests = b.published("rests", a.ty, n, x.cols);
    let unknown =
        |k: &Index, c: Counter| rests.at(k, c) * divisors.at(0, k * 2).re() * divisors.at(0, k * 2 + 1);
    let width = if n * x.cols <= SHORT_SUBSTITUTION { 1 } else { schedule.panel };
    Step::each(b, n, width, |b, Step { first, width, k }| {
        let from_end = |index: &Index| Index::from(n) - 1 - index;
        let (k, column) = (&from_end(k), &from_end(first));
        lu.row_of_rank(b, k, |b, i| {
            b.sequence("c", 0..x.cols, |b, c| b.store(rests, k, c, work.at(i, c + n)))
        });
        b.parallel("c", 0..x.cols, |b, c| {
            let known = b.var("known", unknown(k, c));
            b.parallel("i", 0..n, |b, i| b.subtract(work, i, c + n, work.at(i, column) * known));
        });
        b.sequence("j", 1..*width, |b, j| {
            b.parallel("i", 0..n, |b, i| b.store(work, i, column - j + 1, work.at(i, column - j)));
        });
    });
    b.fill(x, |_, i, c| unknown(&i.into(), c));
    status
}
