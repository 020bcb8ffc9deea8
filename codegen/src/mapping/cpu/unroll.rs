//! The shape of each loop: rolled or unrolled, spread over the lanes, or cut into patches that stay in registers.

use super::Translator;
use super::translate::Iteration;
use crate::Mapping;
use crate::ir::Index;
use crate::ir::analyse::{accesses, outer_folds, statements, work};
use crate::ir::loops::{Expr, Stmt};
use crate::ir::range::Ranges;
use crate::ir::team::{self, Axis};
use crate::mapping::sums::BLOCK;

/// Past this many statements in a kernel nothing more is unrolled, which keeps a build to a second or two.
const KERNEL_STATEMENTS: u64 = 3000;
/// The longest side of a patch.
const TILE_SIDE: usize = 4;
/// A loop this short is unrolled if that gives the loops inside it constant bounds.
const TRIANGLE_SIDE: i64 = 8;

/// The least that a loop must have to stay rolled by choice. Sums gain more from unrolling, which shares their loads.
const ROLLED_STATEMENTS: u64 = 8;
const ROLLED_TRIPS: i64 = 5;
const ROLLED_SUM_TRIPS: i64 = 9;

/// The most iterations of a recurrence that are unrolled.
const RECURRENCE_TRIPS: i64 = 8;

/// How many iterations of a parallel loop go at once: `copies` vectors of `lanes`.
#[derive(Clone, Copy)]
struct Stride {
    lanes: usize,
    copies: usize,
}

const ONE_AT_A_TIME: Stride = Stride { lanes: 1, copies: 1 };

impl Translator<'_> {
    /// Calls `body` for a loop: once an iteration if their number is constant and they cost little at
    /// `cost` statements each, and otherwise once inside a `for`.
    pub(super) fn each(
        &mut self,
        name: &str,
        (start, end): (Index, Index),
        step: usize,
        cost: Option<u64>,
        mut body: impl FnMut(&mut Self, Index),
    ) {
        let trips = (&end - &start).as_constant().map(|length| length.max(0) as u64 / step as u64);
        let budget = self.schedule.unroll.min(KERNEL_STATEMENTS.saturating_sub(self.emitted));
        match trips {
            Some(trips) if trips <= 1 || cost.is_some_and(|cost| trips.saturating_mul(cost) < budget) => {
                (0..trips as usize).for_each(|trip| body(self, &start + trip * step));
            }
            _ => {
                let counter = self.out.counter(name);
                let body = self.nested(|t| body(t, counter.into()));
                self.out.push(Stmt::For { counter, start, end, step, body });
            }
        }
    }

    pub(super) fn sequence(&mut self, axis: &Axis, body: &[team::Stmt], iterations: &[Iteration]) {
        let range = (iterations[0].index(&axis.start), iterations[0].index(&axis.end));
        self.stretch(axis, range, ONE_AT_A_TIME, body, iterations);
    }

    /// The remainder is peeled at the start, in narrower vectors, so that the widest ones end with the row.
    pub(super) fn parallel(&mut self, axis: &Axis, body: &[team::Stmt], iterations: &[Iteration]) {
        let (start, end) = (iterations[0].index(&axis.start), iterations[0].index(&axis.end));
        let trips = &end - &start;
        let spread =
            self.schedule.mapping == Mapping::Within && self.lanes == 1 && self.vectorises(axis, body);
        let lanes = if spread { self.schedule.lanes } else { 1 };
        let copies = self.tile_side(axis, body, iterations.len(), &trips);

        let odd = &trips % (lanes * copies);
        let mut stretches: Vec<(Index, Stride)> = match odd.as_constant() {
            Some(odd) => {
                let odd = odd as usize;
                let halves =
                    (0..lanes.ilog2()).map(|bit| (odd % (2 << bit), Stride { lanes: 1 << bit, copies: 1 }));
                let vectors = (odd, Stride { lanes, copies: odd / lanes });
                halves.chain([vectors]).map(|(done, stride)| (&start + done, stride)).collect()
            }
            None => {
                vec![(&start + &trips % lanes, ONE_AT_A_TIME), (&start + odd, Stride { lanes, copies: 1 })]
            }
        };
        stretches.push((end, Stride { lanes, copies }));
        stretches.into_iter().fold(start, |from, (to, stride)| {
            if from != to {
                self.stretch(axis, (from, to.clone()), stride, body, iterations);
            }
            to
        });
    }

    /// Runs all iterations of a short parallel loop at once, though the outer `iterations` differ on how many
    /// there are, as on a triangle's diagonal. Says whether it could.
    pub(super) fn ragged_tile(&mut self, stmt: &team::Stmt, iterations: &[Iteration]) -> bool {
        let team::Stmt::Parallel { axis, body } = stmt else { return false };
        let mut inner = Vec::new();
        for it in iterations {
            let (start, trips) = (it.index(&axis.start), it.index(&axis.trips()).as_constant());
            let Some(trips) = trips.filter(|trips| *trips <= TILE_SIDE as i64) else { return false };
            inner.extend((0..trips).map(|trip| it.with(axis.counter, &start + trip)));
        }
        let fits = !inner.is_empty() && outer_folds(body).is_empty();
        if fits {
            self.block(body, &mut inner);
        }
        fits
    }

    /// Emits a run of iterations at one stride. Iterations that go at once fold into sums of their own.
    fn stretch(
        &mut self,
        axis: &Axis,
        range: (Index, Index),
        stride: Stride,
        body: &[team::Stmt],
        outer: &[Iteration],
    ) {
        let step = stride.lanes * stride.copies;
        let folds = if step > 1 { outer_folds(body) } else { Vec::new() };
        let outer_lanes = self.lanes;
        self.lanes *= stride.lanes;

        let mut copies: Vec<Iteration> =
            outer.iter().flat_map(|it| vec![it.clone(); stride.copies]).collect();
        for it in &mut copies {
            for (var, op) in &folds {
                let identity = Expr::literal(var.ty, op.identity(var.ty)).widen(self.lanes);
                it.bind(*var, self.out.var("partial", identity));
            }
        }
        let cost =
            self.cost(axis, &range, body, &outer[0]).map(|cost| cost.saturating_mul(copies.len() as u64));
        let cost = cost.filter(|cost| !runs_well_rolled(body, (&range.1 - &range.0) / step, *cost));
        let lane = if stride.lanes > 1 { self.lane.into() } else { Index::default() };
        self.each(&self.kernel.counters[axis.counter.0], range, step, cost, |t, first| {
            let at = |copy: usize| &first + copy % stride.copies * stride.lanes + &lane;
            let mut inner: Vec<_> =
                copies.iter().enumerate().map(|(c, it)| it.with(axis.counter, at(c))).collect();
            t.block(body, &mut inner);
        });
        self.lanes = outer_lanes;

        for (it, copies) in outer.iter().zip(copies.chunks(stride.copies)) {
            for (var, op) in &folds {
                let partials = copies.iter().map(|copy| copy.var(*var).get());
                let sum = partials.reduce(|sum, next| sum.binary(*op, next)).expect("a stride has a copy");
                let sum = if stride.lanes > 1 { self.across_lanes(*op, sum) } else { sum };
                self.out.assign(it.var(*var), it.var(*var).get().binary(*op, sum));
            }
        }
    }

    /// What unrolling costs for each iteration, in statements.
    fn cost(
        &self,
        axis: &Axis,
        (start, end): &(Index, Index),
        body: &[team::Stmt],
        it: &Iteration,
    ) -> Option<u64> {
        let trips = (end - start).as_constant()?;
        let triangular =
            statements(body).iter().any(|stmt| stmt.axis().is_some_and(|a| a.mentions(axis.counter)));
        let innermost = !statements(body).iter().any(|stmt| matches!(stmt, team::Stmt::For { .. }));
        if triangular && innermost && trips <= TRIANGLE_SIDE {
            return Some(1);
        }
        // A long recurrence is bound by latency, which no unrolling helps.
        if trips > RECURRENCE_TRIPS
            && !triangular
            && statements(body).iter().any(|stmt| matches!(stmt, team::Stmt::Assign(..)))
        {
            return None;
        }
        let middle = it.with(axis.counter, start + trips / 2);
        work(body, &|counter| middle.counter(counter))
    }

    /// How many iterations to interleave: enough to hide the latency of their sums and to share their loads.
    fn tile_side(&self, axis: &Axis, body: &[team::Stmt], outer: usize, trips: &Index) -> usize {
        let loops = || statements(body).into_iter().filter(|stmt| stmt.axis().is_some());
        let rectangular = !loops().any(|stmt| stmt.axis().is_some_and(|inner| inner.mentions(axis.counter)));
        let sums_inside = loops().any(|stmt| stmt.blocks().any(|block| !outer_folds(block).is_empty()));
        let recurs = loops().any(|stmt| matches!(stmt, team::Stmt::For { .. }));
        let is_block = || Ranges::default().most(trips) == Some(BLOCK as i64);
        let long = trips
            .as_constant()
            .map_or_else(|| self.kernel.parts.is_some() || is_block(), |trips| trips >= 32);
        let sums = outer_folds(body).len();
        let across = self.schedule.mapping == Mapping::Lanes;
        let short = trips.as_constant().filter(|trips| (1..=TILE_SIDE as i64).contains(trips));
        if recurs {
            1
        } else if !rectangular {
            short.filter(|_| across && sums_inside && outer == 1).unwrap_or(1) as usize
        } else if sums_inside {
            (self.schedule.accumulators / outer).clamp(1, TILE_SIDE)
        } else if sums > 0 && long {
            (TILE_SIDE / (outer * sums)).max(1)
        } else {
            1
        }
    }

    /// Whether the lanes should take consecutive iterations of this loop.
    fn vectorises(&self, axis: &Axis, body: &[team::Stmt]) -> bool {
        let inner_is_better = || {
            statements(body).iter().any(|stmt| match stmt {
                team::Stmt::Parallel { axis, body } => matches!(self.strides(axis, body), Some((_, 0))),
                _ => false,
            })
        };
        match self.strides(axis, body) {
            Some((_, 0)) => true,
            Some((adjacent, scattered)) => adjacent > scattered && !inner_is_better(),
            None => false,
        }
    }

    /// How many accesses of a loop are to adjacent and to scattered entries, if all its iterations take one path.
    fn strides(&self, axis: &Axis, body: &[team::Stmt]) -> Option<(usize, usize)> {
        let counter = axis.counter;
        let uniform = |stmt: &&team::Stmt| match stmt {
            team::Stmt::If { tests, .. } => !tests.iter().any(|test| test.mentions(counter)),
            team::Stmt::Lookup { at, .. } => !at.mentions(counter),
            team::Stmt::For { axis, .. } | team::Stmt::Parallel { axis, .. } => !axis.mentions(counter),
            team::Stmt::Copy { .. } | team::Stmt::Repeat { .. } => false,
            team::Stmt::ArgMax { .. } | team::Stmt::SwapRows { .. } => false,
            _ => true,
        };
        if matches!(axis.trips().as_constant(), Some(..=1)) || !statements(body).iter().all(uniform) {
            return None;
        }
        let (mut adjacent, mut scattered) = (0, 0);
        for access in accesses(body) {
            let (row, col) = access.entry?;
            match self.place(access.array).offset(row, col).stride(counter) {
                Some(0) => {}
                Some(1) => adjacent += 1,
                _ => scattered += 1,
            }
        }
        Some((adjacent, scattered))
    }
}

/// Whether an innermost loop has enough `trips` and statements to hide its own overhead. Rolled, it runs from the
/// processor's cache of decoded instructions, where a long kernel does not fit.
fn runs_well_rolled(body: &[team::Stmt], trips: Index, cost: u64) -> bool {
    let fewest = if outer_folds(body).is_empty() { ROLLED_TRIPS } else { ROLLED_SUM_TRIPS };
    let innermost = !statements(body).iter().any(|stmt| stmt.axis().is_some());
    innermost && cost >= ROLLED_STATEMENTS && trips.as_constant().is_some_and(|trips| trips >= fewest)
}
