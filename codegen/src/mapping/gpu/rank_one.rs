//! Products in a sub-warp, as sums of rank-one updates.
//!
//! Lanes keep the running sums of their rows in registers, and the inner axis becomes the outermost loop. Each entry of
//! the right operand is then read once, as a broadcast from shared memory, and serves all of a lane's rows. Every sum
//! still takes its terms in the same order.

use crate::Schedule;
use crate::ir::analyse::accesses;
use crate::ir::range::Ranges;
use crate::ir::team::{Array, ArrayDecl, Axis, Expr, Kernel, Kind, Stmt, Var};
use crate::ir::{Binary, Counter, Index};
use crate::schedule::gpu::MOST_ROWS;

/// The most multiply-adds of a product that are unrolled. The time of a build grows faster than this does.
const MOST_UNROLLED: usize = 200;

/// Rewrites each product whose sums fit in the schedule's accumulators, and gives the operands that must be in
/// shared memory.
pub(super) fn sum_by_updates(kernel: &mut Kernel, schedule: &Schedule) -> Vec<Array> {
    let (ranges, body) = (Ranges::of(kernel), std::mem::take(&mut kernel.body));
    let mut rewriter = RankOne { kernel, schedule, ranges, in_memory: Vec::new() };
    rewriter.kernel.body = rewriter.block(body);
    rewriter.in_memory
}

struct RankOne<'a> {
    kernel: &'a mut Kernel,
    schedule: &'a Schedule,
    ranges: Ranges,
    in_memory: Vec<Array>,
}

/// A sum that each entry of a matrix takes.
struct Sum<'s> {
    var: Var,
    start: &'s Expr,
    axis: &'s Axis,
    term: &'s Expr,
}

impl<'s> Sum<'s> {
    /// The sum that two statements make, if its term needs no variable.
    fn of(pair: &'s [Stmt]) -> Option<Sum<'s>> {
        let [Stmt::Let(var, start), Stmt::Parallel { axis, body }] = pair else { return None };
        let [Stmt::Fold { var: into, op: Binary::Add, value: term }] = &body[..] else { return None };
        let mut closed = into == var && matches!(start.kind, Kind::Literal(_));
        term.visit(&mut |expr| closed &= !matches!(expr.kind, Kind::Var(_)));
        closed.then_some(Sum { var: *var, start, axis, term })
    }
}

impl RankOne<'_> {
    fn block(&mut self, block: Vec<Stmt>) -> Vec<Stmt> {
        let mut out = Vec::new();
        for mut stmt in block {
            match &mut stmt {
                Stmt::For { body, .. } | Stmt::Repeat { body, .. } => {
                    *body = self.block(std::mem::take(body))
                }
                Stmt::Parallel { axis: rows, body } => {
                    if let [Stmt::Parallel { axis: cols, body }] = &mut body[..] {
                        self.hoist_sum([rows, cols], body, &mut out);
                    }
                }
                _ => {}
            }
            out.push(stmt);
        }
        out
    }

    /// Moves the first sum of an entry's `body` to loops of its own.
    fn hoist_sum(&mut self, axes: [&Axis; 2], body: &mut Vec<Stmt>, out: &mut Vec<Stmt>) -> Option<()> {
        let (at, sum) = body.windows(2).enumerate().find_map(|(at, pair)| Some((at, Sum::of(pair)?)))?;
        let [rows, cols] = self.extents(axes, &sum, body)?;
        let sums = Array { id: self.kernel.arrays.len(), ty: sum.var.ty, rows, cols };
        self.kernel.arrays.push(ArrayDecl { name: "sums".into(), array: sums, window: None });
        self.kernel.dealt.push(sums);

        let each = |counter, end: usize, stmt| Stmt::Parallel {
            axis: Axis { counter, start: 0.into(), end: end.into() },
            body: vec![stmt],
        };
        let store =
            |i: Counter, j: Counter, value| Stmt::Store { array: sums, row: i.into(), col: j.into(), value };
        let [i, j] = self.counters(["i", "j"]);
        out.push(Stmt::Comment("A product, as rank-one updates of sums in registers".into()));
        out.push(each(i, rows, each(j, cols, store(i, j, sum.start.clone()))));

        let [k, j, i] = self.counters(["k", "j", "i"]);
        let renamed =
            |index: &Index| index.with(axes[0].counter, i).with(axes[1].counter, j).with(sum.axis.counter, k);
        // A left operand in registers would have the loop over the inner axis unrolled.
        let each_step = rows.div_ceil(self.schedule.lanes) * cols;
        let is_long = self.ranges.width(sum.axis).saturating_mul(each_step) > MOST_UNROLLED;
        let mut term = sum.term.clone();
        term.visit_mut(&mut |expr| match &mut expr.kind {
            Kind::Index(index) => *index = renamed(index),
            Kind::Load(array, row, col) => {
                self.in_memory.extend(
                    ((is_long || *row != axes[0].counter.into()) && array.cols > 1).then_some(*array),
                );
                (*row, *col) = (renamed(row), renamed(col));
            }
            _ => {}
        });
        let update = each(j, cols, each(i, rows, store(i, j, sums.at(i, j) + term)));
        out.push(Stmt::For { axis: Axis { counter: k, ..sum.axis.clone() }, body: vec![update] });

        let finished = Stmt::Let(sum.var, sums.at(axes[0].counter, axes[1].counter));
        body.splice(at..at + 2, [finished]);
        Some(())
    }

    /// The rectangle around the entries, if all of it can be summed before the first of them is stored.
    fn extents(&self, [rows, cols]: [&Axis; 2], sum: &Sum, body: &[Stmt]) -> Option<[usize; 2]> {
        let [height, width] = [rows, cols].map(|axis| usize::try_from(self.ranges.most(&axis.end)?).ok());
        let (height, width, layers) = (height?, width?, height?.div_ceil(self.schedule.lanes));
        let alike = !sum.axis.mentions(rows.counter) && !sum.axis.mentions(cols.counter);
        let from_corner = rows.start == 0.into() && cols.start == 0.into();
        let fits =
            width > 1 && height > 1 && layers <= MOST_ROWS && layers * width <= self.schedule.accumulators;

        let (mut safe, stores) = (true, accesses(body));
        sum.term.visit(&mut |expr| {
            let Kind::Load(array, row, col) = &expr.kind else { return };
            // Past a triangle's edge, the operands must still have the entries that are read.
            let inside = |index: &Index, end: usize| {
                let mut ranges = self.ranges.clone();
                ranges.set(rows.counter, 0.into(), (height as i64 - 1).into());
                ranges.set(cols.counter, 0.into(), (width as i64 - 1).into());
                ranges.proves(index) && ranges.proves(&(Index::from(end) - 1 - index))
            };
            safe &= inside(row, array.rows) && inside(col, array.cols);
            safe &= !stores.iter().any(|access| access.writes && access.array == *array);
        });
        (alike && from_corner && fits && safe).then_some([height, width])
    }

    fn counters<const N: usize>(&mut self, names: [&str; N]) -> [Counter; N] {
        names.map(|name| {
            self.kernel.counters.push(name.into());
            Counter(self.kernel.counters.len() - 1)
        })
    }
}
