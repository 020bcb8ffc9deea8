//! LU and Cholesky with the rows dealt to the workers, where they stay: [`Formulation::DealtRows`].
//!
//! At each step one row, or one column, is published for all to read, and every worker updates its own rows with it.
//! Rows that are finished take the update too, with a multiplier of zero, which costs less than a test.
//!
//! Registers have no addresses, so a loop over them must be unrolled. To keep the code short, the steps of one panel
//! share theirs: each step rotates the panel's columns left by one, so the next pivot is always in its first column.
//! After as many steps as the panel has columns, all are back in place.
//!
//! [`Formulation::DealtRows`]: crate::schedule::Formulation::DealtRows

pub(super) mod cholesky;
pub(super) mod lu;

use crate::Schedule;
use crate::ir::team::{Array, Expr, Factored, Var};
use crate::ir::{Binary, Builder, Counter, Index, Ty};

/// More than the code of any status.
const STATUS_CODES: usize = 8;

/// Notes that the kernel factors `a` beside so many right-hand sides, with or without `pivots`, and says whether the
/// schedule deals its rows.
pub(super) fn applies(b: &mut Builder, schedule: &Schedule, a: Array, sides: usize, pivots: bool) -> bool {
    let matrix = Factored { ty: a.ty, rows: a.rows, cols: a.cols, sides, pivots };
    b.kernel.factored.push(matrix);
    b.has_whole_team() && schedule.deals(matrix)
}

/// One step, in a panel that has been rotated once for each step before it.
pub(super) struct Step {
    /// The panel's first column, which holds the pivot's column.
    first: Index,
    width: usize,
    /// The pivot's number.
    pub k: Index,
}

impl Step {
    /// Runs `body` for each of `count` steps, in panels of `width` columns.
    pub(super) fn each(b: &mut Builder, count: usize, width: usize, body: impl Fn(&mut Builder, &Step)) {
        if width <= 1 {
            return b
                .sequence("k", 0..count, |b, k| body(b, &Step { first: k.into(), width: 1, k: k.into() }));
        }
        let panel = |b: &mut Builder, first: Index, width: usize| {
            b.sequence("step", 0..width, |b, step| {
                body(b, &Step { k: &first + step, first: first.clone(), width })
            })
        };
        b.sequence("panel", 0..count / width, |b, done| panel(b, done * width, width));
        panel(b, (count - count % width).into(), count % width);
    }

    /// Subtracts from `a` the product of the column `l` with a published row, and rotates the panel.
    ///
    /// `rows(j)` are the rows that matter in column j, and `finished` is what the pivot's column becomes. `within`
    /// gives the published entry for a column of the rotated panel.
    fn update(
        &self,
        b: &mut Builder,
        [a, l, finished, published]: [Array; 4],
        rows: impl Fn(&Index) -> (Index, Index),
        within: impl Fn(Counter) -> Expr,
    ) {
        let Step { first, width, k } = self;
        let end = first + *width;
        b.sequence("j", (first + 1, &end), |b, j| {
            // A column that has wrapped around is finished.
            let open = Expr::index(j + k - first).lt(Expr::index(&end));
            let u = b.var("u", open.select(within(j), 0.0));
            b.parallel("i", rows(first), |b, i| b.store(a, i, j - 1, a.at(i, j) - l.at(i, 0) * u));
        });
        b.parallel("i", rows(first), |b, i| b.store(a, i, &end - 1, finished.at(i, 0)));
        b.parallel("j", (&end, a.cols), |b, j| {
            b.parallel("i", rows(&j.into()), |b, i| b.subtract(a, i, j, l.at(i, 0) * published.at(0, j)));
        });
    }
}

/// The first of `count` statuses that is a failure, if one is.
fn first_failure(b: &mut Builder, count: usize, status: impl FnOnce(&mut Builder, Counter) -> Expr) -> Var {
    let none = Expr::index(count * STATUS_CODES);
    let first = b.reduce("first_failure", (Binary::Min, none.clone()), 0..count, |b, k| {
        let code = status(b, k).cast(Ty::Int);
        let code = b.var("code", code);
        code.get().equals(0.0).select(none, Expr::index(k * STATUS_CODES) + code)
    });
    let first = b.as_index("failure", first.get(), count * STATUS_CODES);
    b.var("status", Expr::index(first % STATUS_CODES).cast(Ty::Status))
}
