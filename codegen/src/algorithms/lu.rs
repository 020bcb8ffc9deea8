//! LU with partial pivoting, A = P·L·U, by panels.

use std::ops::Range;

use super::pivot::{Divisor, judge_diagonal, unless_zero};
use super::triangular::{Diagonal, Triangle, substitute};
use super::{Core, Matrix, dealt};
use crate::ir::team::{Array, Expr, Var};
use crate::ir::{Binary, Builder, Counter, Index};
use crate::schedule::{Formulation, Schedule};

/// Fewer steps than this do not repay the loops of a panel.
const FEWEST_PANEL_STEPS: usize = 5;

/// What the row swaps and multipliers are for.
#[derive(Clone, Copy)]
enum Purpose {
    /// To be kept, with the pivots in this array.
    Keep(Array),
    /// To be applied at once to these right-hand sides. L then dies as it is used, and its dead columns need no swapping.
    Apply(Array),
}

/// Step k divides m − k − 1 entries, and updates n − k − 1 beside each.
pub(super) fn factor_flops(a: Core) -> u64 {
    let (m, n) = (a.rows as u128, a.cols as u128);
    let steps = m.min(n);
    let (sum, squares) = (steps * (steps + 1) / 2, steps * (steps + 1) * (2 * steps + 1) / 6);
    let flops = steps * m * (2 * n + 1) + 2 * squares - sum * (2 * m + 2 * n + 1);
    flops.try_into().unwrap_or(u64::MAX)
}

/// Overwrites `a` with U and, below the diagonal, L. Step k exchanged rows k and `pivots[k]`.
pub(super) fn factor(b: &mut Builder, schedule: &Schedule, a: Array, pivots: Array) {
    b.comment("LU with partial pivoting");
    if dealt::applies(b, schedule, a, 0, true) {
        dealt::lu::factor(b, schedule, a, pivots);
    } else {
        panels(b, schedule, (a, a.rows.min(a.cols)), Purpose::Keep(pivots));
    }
    b.parallel("i", a.cols.min(a.rows)..a.rows, |b, i| b.store(pivots, i, 0, Expr::index(i)));
}

/// Overwrites `x` with A⁻¹·x, and `a` with U, and gives the status.
pub(super) fn eliminate(b: &mut Builder, schedule: &Schedule, a: Matrix, x: Array) -> Var {
    b.comment("LU with partial pivoting, applied to the right-hand side as it goes");
    if dealt::applies(b, schedule, a.array, x.cols, true) {
        return dealt::lu::solve(b, schedule, a.array, x);
    }
    if schedule.traded_rows > 0 {
        // The first steps go by panels, until what remains is small.
        let (n, traded) = (a.core.rows, schedule.traded_rows);
        let first = if n < traded + FEWEST_PANEL_STEPS { 0 } else { n - traded };
        panels(b, schedule, (a.array, first), Purpose::Apply(x));
        (first + 1..n).for_each(|next| eliminate_by_trades(b, a.array, x, next - 1));
    } else {
        panels(b, schedule, (a.array, a.core.rows), Purpose::Apply(x));
    }
    let status = judge_diagonal(b, a);
    substitute(b, schedule, a, (Triangle::Upper, Diagonal::Pivots(status)), x);
    status
}

/// Overwrites `x` with A⁻¹·x or A⁻ᵀ·x, given the results of [`factor`], and gives the status.
pub(super) fn solve(
    b: &mut Builder,
    schedule: &Schedule,
    factors: (Matrix, Matrix),
    transposed: bool,
    x: Array,
) -> Var {
    let (lu, pivots) = factors;
    let status = judge_diagonal(b, lu);
    if transposed {
        substitute(b, schedule, lu.t(), (Triangle::Lower, Diagonal::Pivots(status)), x);
        substitute(b, schedule, lu.t(), (Triangle::Upper, Diagonal::Unit), x);
        permute(b, pivots, false, x);
    } else {
        permute(b, pivots, true, x);
        substitute(b, schedule, lu, (Triangle::Lower, Diagonal::Unit), x);
        substitute(b, schedule, lu, (Triangle::Upper, Diagonal::Pivots(status)), x);
    }
    status
}

/// Overwrites `x` with P·x or Pᵀ·x, where A = P·L·U.
pub(super) fn permute(b: &mut Builder, pivots: Matrix, transposed: bool, x: Array) {
    b.sequence(if transposed { "k" } else { "step" }, 0..x.rows, |b, step| {
        let k = if transposed { step.into() } else { Index::from(x.rows) - 1 - step };
        let p = b.var("p", pivots.at(&k, 0));
        b.swap_rows(k, p, &[(x, 0.into())]);
    });
}

/// Takes the first `steps` steps, and leaves the rest of the matrix up to date.
///
/// The formulations do the same arithmetic, and differ in when each block is brought up to date. The odd columns
/// form the first panel, so that what remains is made of whole patches.
fn panels(b: &mut Builder, schedule: &Schedule, (a, steps): (Array, usize), purpose: Purpose) {
    if steps == 0 {
        return;
    }
    let (order, formulation) = (a.rows.min(a.cols), schedule.formulation);
    let right_looking = matches!(formulation, Formulation::RightLooking | Formulation::DealtRows);
    let step = |b: &mut Builder, first: Index, width: usize| {
        let end = &first + width;
        let (done, here) = (&(Index::from(0)..first.clone()), &(first.clone()..end.clone()));
        let (rest, below, right) =
            (&(first.clone()..a.rows.into()), &(end.clone()..a.rows.into()), &(end..a.cols.into()));
        match formulation {
            Formulation::RightLooking | Formulation::DealtRows => {
                panel(b, a, purpose, here, |k| if width == order { k.into() } else { first.clone() });
                finish_u(b, a, here, right);
                update(b, a, (below, right), here);
            }
            Formulation::LeftLooking => {
                finish_u(b, a, done, here);
                update(b, a, (rest, here), done);
                panel(b, a, purpose, here, |_| 0.into());
            }
            Formulation::Crout => {
                update(b, a, (rest, here), done);
                panel(b, a, purpose, here, |_| 0.into());
                update(b, a, (here, right), done);
                finish_u(b, a, here, right);
            }
        }
    };
    if right_looking && (schedule.panel == 0 || order <= 2 * schedule.panel) {
        return step(b, 0.into(), steps);
    }
    let width = schedule.panel.max(1);
    if steps % width > 0 {
        step(b, 0.into(), steps % width);
    }
    b.sequence("panel", 0..steps / width, |b, count| step(b, count * width + steps % width, width));
    if formulation == Formulation::LeftLooking {
        finish_u(b, a, &(0.into()..steps.into()), &(steps.into()..a.cols.into()));
    }
    if !right_looking {
        let rest = [a.rows, a.cols].map(|end| steps.into()..end.into());
        update(b, a, (&rest[0], &rest[1]), &(0.into()..steps.into()));
    }
}

/// Eliminates below the diagonal in some columns, updating only those. At step k, no later update reads the
/// columns of L before `live(k)`.
fn panel(b: &mut Builder, a: Array, purpose: Purpose, cols: &Range<Index>, live: impl Fn(Counter) -> Index) {
    let (n, end) = (a.rows, &cols.end);
    b.sequence("k", cols.clone(), |b, k| {
        let search = |b: &mut Builder| b.arg_max("p", (k, n), |i| a.at(i, k).abs());
        match purpose {
            Purpose::Keep(pivots) => {
                let p = search(b);
                b.store(pivots, k, 0, p);
                b.swap_rows(k, p, &[(a, 0.into())]);
            }
            Purpose::Apply(x) => {
                let p = search(b);
                b.swap_rows(k, p, &[(a, live(k)), (x, 0.into())]);
            }
        }
        let pivot = if matches!(purpose, Purpose::Keep(_)) { unless_zero(a.at(k, k)) } else { a.at(k, k) };
        let divisor = Divisor::new(b, pivot, n - 1);
        b.parallel("i", (k + 1, n), |b, i| {
            let l = b.var("l", divisor.divide(a.at(i, k)));
            b.store(a, i, k, l);
            b.parallel("j", (k + 1, end), |b, j| b.subtract(a, i, j, l * a.at(k, j)));
            if let Purpose::Apply(x) = purpose {
                b.parallel("c", 0..x.cols, |b, c| b.subtract(x, i, c, l * x.at(k, c)));
            }
        });
    });
}

/// Step `k`, where a swap is a blend. Row k trades with each row below that beats it, so no swap waits for the end
/// of a search. The other rows end up in another order than one swap would leave, which nothing sees.
///
/// The trades and multipliers are settled in the pivot's column. Every other column then passes through the
/// registers once, in a loop that is short enough for the processor to keep decoded.
fn eliminate_by_trades(b: &mut Builder, a: Array, x: Array, k: usize) {
    let below = k + 1..a.rows;
    let mut wins: Vec<Var> = Vec::new();
    // Gives the entries that end up below row k.
    let mut trade = |b: &mut Builder, array: Array, j: &Index| -> (Var, Vec<Var>) {
        let top = b.var("top", array.at(k, j));
        let one = |i: usize| {
            let entry = b.var("entry", array.at(i, j));
            if wins.len() < below.len() {
                wins.push(b.var("wins", entry.get().abs().gt(top.get().abs())));
            }
            let loser = b.var("loser", wins[i - k - 1].get().select(top.get(), entry));
            b.assign(top, wins[i - k - 1].get().select(entry.get(), top));
            loser
        };
        let losers = below.clone().map(one).collect();
        b.store(array, k, j, top);
        (top, losers)
    };
    let (pivot, losers) = trade(b, a, &k.into());
    let divisor = Divisor::new(b, pivot.get(), losers.len());
    let multipliers: Vec<Var> = losers.iter().map(|entry| b.var("l", divisor.divide(entry.get()))).collect();
    for (array, first) in [(a, k + 1), (x, 0)] {
        b.parallel("j", first..array.cols, |b, j| {
            let (u, losers) = trade(b, array, &j.into());
            for ((i, entry), l) in below.clone().zip(losers).zip(&multipliers) {
                b.store(array, i, j, entry - *l * u);
            }
        });
    }
}

/// Finishes a block of U by substitution with the unit triangle of L in the same `rows`.
fn finish_u(b: &mut Builder, a: Array, rows: &Range<Index>, cols: &Range<Index>) {
    b.parallel("j", cols.clone(), |b, j| {
        let later = (&rows.start + 1).lesser(&rows.end)..rows.end.clone();
        b.sequence("i", later, |b, i| subtract_known(b, a, (i, j), rows.start.clone()..i.into()));
    });
}

/// Subtracts from a block the product of the `known` columns of L and rows of U.
fn update(b: &mut Builder, a: Array, (rows, cols): (&Range<Index>, &Range<Index>), known: &Range<Index>) {
    if known.start != known.end {
        b.parallel("i", rows.clone(), |b, i| {
            b.parallel("j", cols.clone(), |b, j| subtract_known(b, a, (i, j), known.clone()))
        });
    }
}

fn subtract_known(b: &mut Builder, a: Array, (i, j): (Counter, Counter), known: Range<Index>) {
    let rest = b.reduce("rest", (Binary::Add, a.at(i, j)), known, |_, k| -(a.at(i, k) * a.at(k, j)));
    b.store(a, i, j, rest);
}
