//! Right-looking Cholesky: factor a panel's diagonal block, solve for the rows below it, and update the rest.
//!
//! Nothing above the diagonal is read or written. A bad pivot fills all later columns with NaN, and keeps its verdict.

use super::{
    Draft, Pass, ProductBlock, SIDE, STRIP, Sums, WIDTH, Work, before, fill_or_zero, or_zero, past,
    substitute,
};
use crate::Schedule;
use crate::algorithms::{Core, Matrix, Routine, cholesky};
use crate::ir::team::{Expr, PART};
use crate::ir::{Binary, Builder, Index, Ty};

const L: (usize, &str) = (0, "l");
const VERDICT: (usize, &str) = (1, "verdict");
const INVERSES: (usize, &str) = (2, "inverses");

pub(super) fn passes(a: Core) -> Vec<Pass> {
    vec![factor_diagonal(a), solve_below(a), update(a)]
}

fn factor_diagonal(a: Core) -> Pass {
    let mut draft = Draft::new("cholesky_diagonal", &["Cholesky of one panel's diagonal block."], a, WIDTH);
    let l = draft.window(L, a, true);
    let verdict = draft.window(VERDICT, Core::dense(Ty::Status, 1, 1), true);
    let inverses = draft.window(INVERSES, Core::dense(a.ty.real(), a.rows, 1), true);
    let order = draft.width("order", a.rows);
    let (b, first) = (&mut draft.b, draft.first);

    let block = Matrix::local(b, "block", Core::dense(a.ty, WIDTH, WIDTH).cholesky_factor());
    b.comment("Past the matrix's edge, the block is the identity");
    b.fill(block.array, |b, i, j| {
        let entry =
            b.var("entry", Expr::index(i).equals(Expr::index(j)).select(Expr::literal(a.ty, 1.0), 0.0));
        b.when([before(i, &order), i - j], |b| b.assign(entry, l.at(first + i, first + j)));
        entry.get()
    });
    let own_inverses = b.local("inverses", a.ty.real(), WIDTH, 1);
    let own = cholesky::factor(b, &Schedule::plain(), block, own_inverses);

    b.comment("Store the block. The first bad pivot of all the panels gives the verdict");
    b.parallel("i", 0..WIDTH, |b, i| {
        b.parallel("j", 0..WIDTH, |b, j| {
            b.when([before(i, &order), i - j], |b| b.store(l, first + i, first + j, block.at(i, j)));
        });
    });
    b.parallel("i", (0, &order), |b, i| b.store(inverses, first + i, 0, own_inverses.at(i, 0)));
    let earlier = or_zero(b, Ty::Status, [first - 1], |_| verdict.at(0, 0));
    b.store(verdict, 0, 0, earlier.binary(Binary::OrElse, own));

    draft.finish(|a, panel| {
        let order = (a.rows - panel * WIDTH).min(WIDTH);
        let flops = Routine::Cholesky.flops(&[Core::dense(a.ty, order, order)]) as usize;
        Work { teams: 1, flops, bytes: order * (order + 2) * a.ty.bytes() + 2 * Ty::Status.bytes() }
    })
}

fn solve_below(a: Core) -> Pass {
    let header = ["The rows below a panel's diagonal block: L21 = A21 * inv(L11)'."];
    let mut draft = Draft::new("cholesky_solve_below", &header, a, STRIP).shared();
    let l = draft.window(L, a, true);
    let inverses = draft.window(INVERSES, Core::dense(a.ty.real(), a.rows, 1), false);
    let (b, first) = (&mut draft.b, draft.first);
    let top = b.name("top", PART * STRIP + first + WIDTH, a.rows);

    let (block, own_inverses) =
        (b.local("block", a.ty, WIDTH, WIDTH), b.local("inverses", a.ty.real(), WIDTH, 1));
    fill_or_zero(b, block, |i, j| [before(j, i)], &|_, i, j| l.at(first + i, first + j).conj());
    b.parallel("i", 0..WIDTH, |b, i| b.store(own_inverses, i, 0, inverses.at(first + i, 0)));
    b.comment("Rows reach their threads through shared memory, so that a warp loads adjacent entries");
    let (transit, x) = (b.local("transit", a.ty, STRIP, WIDTH), b.dealt("x", a.ty, STRIP, WIDTH));
    fill_or_zero(b, transit, |i, _| [before(top + i, a.rows)], &|_, i, j| l.at(top + i, first + j));
    b.comment("Forward substitution, with a thread a row");
    b.parallel("i", 0..STRIP, |b, i| {
        b.sequence("j", 0..WIDTH, |b, j| b.store(x, i, j, transit.at(i, j)));
        substitute(b, (x, i), block, Some(own_inverses));
        b.sequence("j", 0..WIDTH, |b, j| b.store(transit, i, j, x.at(i, j)));
    });
    b.parallel("i", 0..STRIP, |b, i| {
        b.parallel("j", 0..WIDTH, |b, j| {
            b.when([before(top + i, a.rows)], |b| b.store(l, top + i, first + j, transit.at(i, j)))
        });
    });

    draft.finish(|a, panel| {
        let rows = past(a.rows, panel);
        let teams = rows.div_ceil(STRIP);
        let entries = 2 * rows * WIDTH + teams * WIDTH * (WIDTH + 1) / 2;
        Work { teams, flops: rows * WIDTH * WIDTH, bytes: entries * a.ty.bytes() }
    })
}

fn update(a: Core) -> Pass {
    let header = ["The update of the lower triangle that is left after a panel: A22 -= L21 * L21'."];
    let mut draft = Draft::new("cholesky_update", &header, a, ProductBlock::WORKERS).shared();
    let l = draft.window(L, a, true);
    let (b, first) = (&mut draft.b, draft.first);
    let block = ProductBlock::of_team(b, first + WIDTH, a.rows, a.rows);
    let in_triangle = |i: &Index, j: &Index| [before(i, a.rows), i - j];
    b.when([block.reaches_diagonal()], |b| {
        let sums = Sums::new(b, a.ty, &|b, i, j| {
            let (i, j) = block.place(i, j);
            or_zero(b, a.ty, in_triangle(&i, &j), |_| l.at(&i, &j))
        });
        let below = |_: &mut Builder, i: &Index, k: &Index| l.at(i, first + k);
        sums.fold(b, &block, Binary::Sub, WIDTH, [&below, &|b, k, j| below(b, j, k).conj()]);
        sums.each(b, |b, i, j, sum| {
            let (i, j) = block.place(i, j);
            b.when(in_triangle(&i, &j), |b| b.store(l, &i, &j, sum.clone()));
        });
    });
    draft.finish(|a, panel| {
        let rows = past(a.rows, panel);
        // Each row of the panel serves one row and one column of blocks, which meet on the diagonal.
        let entries = rows * (rows + 1) + WIDTH * rows * rows.div_ceil(SIDE);
        Work {
            teams: ProductBlock::count(rows, rows),
            flops: WIDTH * rows * (rows + 1),
            bytes: entries * a.ty.bytes(),
        }
    })
}
