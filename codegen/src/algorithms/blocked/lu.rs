//! Right-looking LU: factor a panel, swap the rows on both sides of it, finish its rows of U, and update the rest.
//!
//! A panel's swaps follow one another, so the panel also notes where each of its rows came from. The other columns
//! then move every row straight to its place.

use super::{
    Draft, Pass, ProductBlock, STRIP, Sums, WIDTH, Work, before, fill_or_zero, or_zero, past, substitute,
};
use crate::algorithms::dealt::Step;
use crate::algorithms::dealt::lu::Elimination;
use crate::algorithms::{Core, Routine};
use crate::ir::team::{Expr, PART, SYSTEM};
use crate::ir::{Binary, Builder, Index, Ty};

const LU: (usize, &str) = (0, "lu");
const PIVOTS: (usize, &str) = (1, "pivots");
const SOURCES: (usize, &str) = (2, "sources");

/// The most rows that get a worker each. A taller panel stays in memory.
const MOST_WORKERS: usize = 512;

/// The steps of a panel that share their code.
const SHARED_STEPS: usize = 4;

pub(super) fn passes(a: Core) -> Vec<Pass> {
    vec![factor_panel(a), swap_rows(a, Side::Left), swap_rows(a, Side::Right), update(a)]
}

/// The rows and columns of a panel, and its steps of elimination.
fn shape(a: Core, panel: usize) -> (usize, usize, usize) {
    let (rows, cols) = (a.rows - panel * WIDTH, (a.cols - panel * WIDTH).min(WIDTH));
    (rows, cols, rows.min(cols))
}

fn factor_panel(a: Core) -> Pass {
    let header = ["LU with partial pivoting of one panel, which a thread a row holds."];
    let workers = a.rows.next_power_of_two().clamp(STRIP, MOST_WORKERS);
    let mut draft = Draft::new("lu_panel", &header, a, workers);
    let lu = draft.window(LU, a, true);
    let [pivots, sources] =
        [PIVOTS, SOURCES].map(|which| draft.window(which, Core::dense(Ty::Int, a.rows, 1), true));
    let cols = draft.width("cols", a.cols);
    let steps = if a.rows < a.cols { draft.width("steps", a.rows) } else { cols.clone() };
    let (b, first) = (&mut draft.b, draft.first);
    let rows = b.name("rows", Index::from(a.rows) - first, a.rows);

    let height = a.rows.next_multiple_of(STRIP).max(workers);
    let (panel, transit) = (b.dealt("panel", a.ty, height, WIDTH), b.local("transit", a.ty, STRIP, WIDTH));
    let by_strips = |b: &mut Builder, body: &dyn Fn(&mut Builder, &Index)| {
        b.sequence("strip", 0..height / STRIP, |b, strip| {
            b.when([before(strip * STRIP, rows)], |b| body(b, &(strip * STRIP)))
        });
    };

    b.comment("Rows reach their threads through shared memory, so that a warp loads adjacent entries");
    by_strips(b, &|b, top| {
        let inside = |i: &Index, j: &Index| [before(top + i, rows), before(j, &cols)];
        fill_or_zero(b, transit, inside, &|_, i, j| lu.at(first + top + i, first + j));
        b.parallel("i", (top, top + STRIP), |b, i| {
            b.sequence("j", 0..WIDTH, |b, j| b.store(panel, i, j, transit.at(i - top, j)));
        });
    });

    b.comment("Rows stay with their threads, and only their ranks are swapped");
    let elimination = Elimination::new(b, panel, rows.into());
    // The last panel of a ragged matrix may stop at any step, which would leave its columns rotated.
    let shared_steps = if steps.as_constant().is_some() { SHARED_STEPS } else { 1 };
    Step::each(b, WIDTH, shared_steps, |b, step| {
        b.when([before(&step.k, &steps)], |b| {
            let (p, pivot) = elimination.choose(b, step);
            b.store(pivots, first + &step.k, 0, Expr::index(first) + p);
            elimination.eliminate(b, step, pivot, true);
        });
    });

    b.comment("Store each row at its rank, and note where it came from");
    elimination.each_row(b, |b, i, rank| b.store(sources, first + rank, 0, Expr::index(first + i)));
    by_strips(b, &|b, top| {
        elimination.each_row(b, |b, i, rank| {
            b.when([rank - top, before(rank, top + STRIP)], |b| {
                b.sequence("j", 0..WIDTH, |b, j| b.store(transit, rank - top, j, panel.at(i, j)));
            });
        });
        b.parallel("i", 0..STRIP, |b, i| {
            b.parallel("j", 0..WIDTH, |b, j| {
                let inside = [before(top + i, rows), before(j, &cols)];
                b.when(inside, |b| b.store(lu, first + top + i, first + j, transit.at(i, j)));
            });
        });
    });
    // The rows of a tall matrix that no step reaches stay where they are.
    b.when([first * -1], |b| {
        b.parallel("i", a.cols.min(a.rows)..a.rows, |b, i| b.store(pivots, i, 0, Expr::index(i)))
    });

    draft.finish(|a, panel| {
        let (rows, cols, steps) = shape(a, panel);
        let flops = Routine::Lu.flops(&[Core::dense(a.ty, rows, cols)]) as usize;
        Work { teams: 1, flops, bytes: 2 * rows * cols * a.ty.bytes() + (rows + steps) * Ty::Int.bytes() }
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Left,
    Right,
}

/// Applies a panel's swaps to the columns on one side of it. Those on the right become rows of U on the way.
fn swap_rows(a: Core, side: Side) -> Pass {
    let draft = match side {
        Side::Left => Draft::new("lu_swap", &["A panel's row swaps, in the columns on its left."], a, STRIP),
        Side::Right => {
            let header = ["A panel's row swaps, in the columns on its right; then U12 = inv(L11) * A12."];
            Draft::new("lu_swap_solve", &header, a, STRIP)
        }
    };
    let mut draft = draft.shared();
    let lu = draft.window(LU, a, true);
    let [pivots, sources] = [PIVOTS, SOURCES].map(|which| draft.buffer(which, Ty::Int, false));
    let steps = draft.width("steps", a.rows.min(a.cols));
    let (b, first) = (&mut draft.b, draft.first);
    let (start, end) =
        if side == Side::Left { (0.into(), first.into()) } else { (first + WIDTH, a.cols.into()) };
    let (left, end): (_, Index) = (b.name("left", PART * STRIP + start, a.cols), end);

    let l = (side == Side::Right).then(|| {
        let l = b.local("l", a.ty, WIDTH, WIDTH);
        fill_or_zero(b, l, |i, _| [before(i, &steps)], &|_, i, j| lu.at(first + i, first + j));
        l
    });
    let column = b.dealt("column", a.ty, STRIP, WIDTH);
    b.parallel("own", 0..STRIP, |b, own| {
        let j = left + own;
        let fetch =
            |b: &mut Builder, row: Index| lu.at(b.lookup("source", sources, SYSTEM * a.rows + row), &j);
        b.when([before(&j, &end)], |b| {
            b.comment(
                "A thread takes a column. It gathers the entries that belong beside the panel's diagonal",
            );
            b.sequence("r", 0..WIDTH, |b, r| {
                let entry = or_zero(b, a.ty, [before(r, &steps)], |b| fetch(b, first + r));
                b.store(column, own, r, entry);
            });
            b.comment("Those that they displace go down to the pivots' rows");
            b.sequence("r", (0, &steps), |b, r| {
                let p = b.lookup("p", pivots, SYSTEM * a.rows + first + r);
                b.when([p - first - &steps], |b| {
                    let entry = fetch(b, p.into());
                    b.store(lu, p, &j, entry);
                });
            });
            if let Some(l) = l {
                b.comment("Forward substitution");
                substitute(b, (column, own), l, None);
            }
            b.sequence("r", 0..WIDTH, |b, r| {
                b.when([before(r, &steps)], |b| b.store(lu, first + r, &j, column.at(own, r)))
            });
        });
    });

    fn moves(a: Core, panel: usize, cols: usize) -> Work {
        let ((rows, _, steps), teams) = (shape(a, panel), cols.div_ceil(STRIP));
        let moved = rows.min(2 * steps);
        // The source of a displaced row may have a sector to itself.
        let tables = (2 * steps + 8 * (moved - steps)).min(steps + rows) * Ty::Int.bytes();
        Work { teams, flops: 0, bytes: 2 * moved * cols * a.ty.bytes() + teams * tables }
    }
    draft.finish(match side {
        Side::Left => |a, panel| moves(a, panel, panel * WIDTH),
        Side::Right => |a, panel| {
            let (cols, steps) = (past(a.cols, panel), shape(a, panel).2);
            let Work { teams, bytes, .. } = moves(a, panel, cols);
            let bytes = bytes + teams * steps * WIDTH * a.ty.bytes();
            Work { teams, flops: steps * (steps - 1) * cols, bytes }
        },
    })
}

fn update(a: Core) -> Pass {
    let header = ["The update of all that is below a panel and on its right: A22 -= L21 * U12."];
    let mut draft = Draft::new("lu_update", &header, a, ProductBlock::WORKERS).shared();
    let lu = draft.window(LU, a, true);
    let (b, first) = (&mut draft.b, draft.first);
    let block = ProductBlock::of_team(b, first + WIDTH, a.rows, a.cols);
    let sums = Sums::new(b, a.ty, &|b, i, j| {
        let (i, j) = block.place(i, j);
        or_zero(b, a.ty, block.has(&i, &j), |_| lu.at(&i, &j))
    });
    sums.fold(
        b,
        &block,
        Binary::Sub,
        WIDTH,
        [&|_, i, k| lu.at(i, first + k), &|_, k, j| lu.at(first + k, j)],
    );
    sums.each(b, |b, i, j, sum| {
        let (i, j) = block.place(i, j);
        b.when(block.has(&i, &j), |b| b.store(lu, &i, &j, sum.clone()));
    });
    draft.finish(|a, panel| {
        let (rows, cols) = (past(a.rows, panel), past(a.cols, panel));
        let operands = WIDTH * (rows * ProductBlock::count(1, cols) + cols * ProductBlock::count(rows, 1));
        let bytes = (2 * rows * cols + operands) * a.ty.bytes();
        Work { teams: ProductBlock::count(rows, cols), flops: 2 * WIDTH * rows * cols, bytes }
    })
}
