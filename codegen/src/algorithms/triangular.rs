//! Forward and back substitution, over the band only.

use super::pivot::{Divisor, judge_diagonal, unless_failed};
use super::{Core, Matrix, walk};
use crate::ir::team::{Array, Expr, Var};
use crate::ir::{Binary, Builder, Index};
use crate::schedule::{Schedule, Substitution};

/// Sums of no more terms than this are unrolled, and overlap.
const LONG_SUM: usize = 12;
/// So many longer sums go side by side.
const BLOCK_ROWS: usize = 4;

/// The triangle of a matrix that a substitution reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Triangle {
    Lower,
    Upper,
}

/// What stands on the diagonal.
#[derive(Clone, Copy)]
pub(super) enum Diagonal {
    /// Ones, which are not stored.
    Unit,
    /// Stored pivots. If the status says that the system has failed, all of x becomes NaN.
    Pivots(Var),
    /// Pivots whose reciprocals are in this column.
    Inverses(Matrix),
}

impl Diagonal {
    /// Prepares to divide some `dividends` by entry `k`.
    fn divisor(self, b: &mut Builder, t: Matrix, k: &Index, dividends: usize) -> Option<Divisor> {
        match self {
            Diagonal::Unit => None,
            Diagonal::Pivots(status) => Some(Divisor::new(b, unless_failed(status, t.at(k, k)), dividends)),
            Diagonal::Inverses(inverses) => Some(Divisor::Inverse(b.var("inverse", inverses.at(k, 0)))),
        }
    }
}

pub(super) fn flops(t: Core, columns: u64) -> u64 {
    (2 * t.nonzeros()).saturating_sub(t.rows as u64).saturating_mul(columns)
}

/// Overwrites `x` with T⁻¹·x and gives the status.
pub(super) fn solve(b: &mut Builder, schedule: &Schedule, t: Matrix, x: Array) -> Var {
    let triangle = if t.core.band.high <= 0 { Triangle::Lower } else { Triangle::Upper };
    let status = judge_diagonal(b, t);
    substitute(b, schedule, t, (triangle, Diagonal::Pivots(status)), x);
    status
}

/// Overwrites `x` with D⁻¹·x, within the band of `x`, and gives the status.
pub(super) fn solve_diagonal(b: &mut Builder, d: Matrix, x: Matrix) -> Var {
    let status = judge_diagonal(b, d);
    b.parallel("i", 0..x.core.rows, |b, i| {
        let divisor = Divisor::new(b, unless_failed(status, d.at(i, i)), x.core.stored_cols());
        b.parallel("j", x.core.columns(i), |b, j| x.set(b, i, j, divisor.divide(x.at(i, j))));
    });
    status
}

/// Overwrites `x` with T⁻¹·x, where T is one triangle of `t`.
pub(super) fn substitute(
    b: &mut Builder,
    schedule: &Schedule,
    t: Matrix,
    part: (Triangle, Diagonal),
    x: Array,
) {
    let (n, (triangle, diagonal)) = (x.rows, part);
    let lower = triangle == Triangle::Lower;
    b.comment(if lower { "Forward substitution" } else { "Back substitution" });
    let (below, above) = walk::widths(t.core);
    let reach = if lower { below } else { above };
    let overlaps = schedule.substitution == Substitution::Overlapped;
    // One long sum at a time would wait for each of its terms.
    let waits = overlaps && x.cols == 1 && reach > LONG_SUM;
    if waits && reach == n - 1 {
        return by_blocks(b, t, part, x);
    }
    let by_rows = match schedule.substitution {
        Substitution::Rows => true,
        Substitution::Columns => false,
        Substitution::AlongStorage => !t.transposed || x.cols != 1 || t.core.t().is_compact(),
        Substitution::Overlapped => !waits,
    };
    let edges = if by_rows { (reach, 0) } else { (0, reach) };
    walk::steps(b, if lower { "k" } else { "step" }, t.core, edges, |b, step| {
        let k = if lower { step.into() } else { Index::from(n) - 1 - step };
        let divisor = diagonal.divisor(b, t, &k, x.cols);
        let divide = |value: Expr| divisor.map_or(value.clone(), |divisor| divisor.divide(value));
        let beside = |(start, end), before: bool| if before { (start, k.clone()) } else { (&k + 1, end) };

        if by_rows {
            // By rows: each unknown is one inner product, summed in a register.
            let known = beside(walk::columns(b, t.core, &k), lower);
            // The newest unknown comes last, so that the sum need not wait for it.
            let (backwards, mirror) = (!lower && overlaps, &known.0 + &known.1 - 1);
            b.parallel("c", 0..x.cols, |b, c| {
                let rest = b.reduce("rest", (Binary::Add, x.at(&k, c)), known, |_, j| {
                    let j = if backwards { mirror - j } else { j.into() };
                    -(t.at(&k, &j) * x.at(&j, c))
                });
                b.store(x, &k, c, divide(rest.get()));
            });
        } else {
            // By columns: each new unknown leaves all the other rows at once.
            if divisor.is_some() {
                b.parallel("c", 0..x.cols, |b, c| b.store(x, &k, c, divide(x.at(&k, c))));
            }
            b.parallel("i", beside(walk::rows(b, t.core, &k), !lower), |b, i| {
                b.parallel("c", 0..x.cols, |b, c| b.subtract(x, i, c, t.at(i, &k) * x.at(&k, c)));
            });
        }
    });
}

/// Substitution in one column, with a whole triangle. The sums of a few rows take in the earlier unknowns together,
/// and then each other's.
fn by_blocks(b: &mut Builder, t: Matrix, (triangle, diagonal): (Triangle, Diagonal), x: Array) {
    let n = x.rows;
    let row = |step: Index| if triangle == Triangle::Lower { step } else { Index::from(n) - 1 - step };
    let block = |b: &mut Builder, first: Index, height: usize| {
        let rows: Vec<Index> = (0..height).map(|k| row(&first + k)).collect();
        let sums: Vec<Var> = rows.iter().map(|k| b.var("rest", x.at(k, 0))).collect();
        let subtract = |b: &mut Builder, from: usize, j: &Index, known: Var| {
            rows.iter().zip(&sums).skip(from).for_each(|(k, sum)| b.assign(*sum, *sum - t.at(k, j) * known));
        };
        b.sequence("step", (0, &first), |b, step| {
            let known = b.var("known", x.at(row(step.into()), 0));
            subtract(b, 0, &row(step.into()), known);
        });
        for (done, (k, sum)) in rows.iter().zip(&sums).enumerate() {
            let divisor = diagonal.divisor(b, t, k, 1);
            let known = b.var("known", divisor.map_or(sum.get(), |divisor| divisor.divide(sum.get())));
            b.store(x, k, 0, known);
            subtract(b, done + 1, k, known);
        }
    };
    let odd = (n - 1) % BLOCK_ROWS + 1;
    block(b, 0.into(), odd);
    b.sequence("block", 0..(n - odd) / BLOCK_ROWS, |b, count| block(b, count * BLOCK_ROWS + odd, BLOCK_ROWS));
}
