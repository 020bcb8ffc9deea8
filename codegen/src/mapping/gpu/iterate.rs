//! Loops. Their iterations are distributed over a crew, run in lockstep by all of it, or run by its first thread alone.
//! A loop whose counter indexes registers is unrolled.

use std::mem::{replace, take};
use std::slice;

use super::Translator;
use super::crew::{Crew, Split};
use super::guard::{Guard, lift_invariant_test};
use crate::Mapping;
use crate::ir::analyse::{accesses, outer_folds, statements};
use crate::ir::loops::{Expr, GpuExpr, GpuStmt, Kind, Stmt, Var};
use crate::ir::range::{Side, any_leaf, counters};
use crate::ir::team::{self, Array, Axis};
use crate::ir::{Atom, Binary, Counter, Index, Ty, Unary};
use crate::schedule::gpu::{WARP, is_narrow};

/// A loop around this many unrolled statements is kept rolled, where the compiler might multiply them.
const LONG_BODY: u64 = 24;

/// What is known of a counter. One with no binding has one value in all the threads of a tile.
#[derive(Clone)]
pub(super) enum Binding {
    /// It differs from thread to thread.
    Varying,
    /// It is another name for this index.
    Alias(Index),
    /// It counts an open loop, which would have constant bounds if those around it were unrolled.
    Unrollable {
        bounds: [Index; 2],
        /// The largest array in registers that needs the loop unrolled.
        for_array: Option<Array>,
    },
}

impl Translator<'_> {
    /// An index of the team IR, as the thread computes it.
    pub(super) fn index(&self, index: &Index) -> Index {
        index.substitute(|counter| match self.counters.get(&counter) {
            Some(Binding::Alias(index)) => Some(index.clone()),
            _ => None,
        })
    }

    pub(super) fn varies(&self, index: &Index) -> bool {
        counters(&self.index(index)).iter().any(|c| matches!(self.counters.get(c), Some(Binding::Varying)))
    }

    /// Whether a loop's range differs from thread to thread.
    pub(super) fn is_uneven(&self, axis: &Axis) -> bool {
        self.varies(&axis.start) || self.varies(&axis.end)
    }

    fn is_unrollable(&self, index: &Index) -> bool {
        !any_leaf(
            index,
            &mut |atom| !matches!(atom, Atom::Counter(c) if matches!(self.counters.get(c), Some(Binding::Unrollable { .. }))),
        )
    }

    /// Unrolls what it takes to make an index into `array` constant, since registers have no addresses.
    pub(super) fn pin(&mut self, index: &Index, array: Array) {
        if !self.is_unrollable(index) {
            return self.reject(array);
        }
        for counter in counters(index) {
            if let Some(Binding::Unrollable { bounds, for_array }) = self.counters.get_mut(&counter)
                && for_array.is_none_or(|other| other.cols < array.cols)
            {
                *for_array = Some(array);
                bounds.clone().iter().for_each(|bound| self.pin(bound, array));
            }
        }
    }

    /// Whether the statement may hold a shuffle or a barrier, so that no thread can branch around it.
    pub(super) fn needs_everyone(&self, stmt: &team::Stmt) -> bool {
        self.crew.count > 1 || (self.schedule.mapping == Mapping::SubWarp && !self.dealt(stmt).is_empty())
    }

    /// Calls `fill` under more guards, which become a branch if they can.
    fn only(&mut self, guards: Vec<Guard>, stmt: &team::Stmt, fill: impl FnOnce(&mut Self)) {
        if self.needs_everyone(stmt) { self.under(guards, fill) } else { self.branch(guards, fill) }
    }

    fn reject_dealt(&mut self, stmt: &team::Stmt) {
        self.dealt(stmt).iter().for_each(|access| self.reject(access.array));
    }

    /// Emits a `for`, and the pragma that its body turns out to need.
    pub(super) fn count(
        &mut self,
        counter: Counter,
        [mut start, mut end]: [Index; 2],
        step: usize,
        fill: impl FnOnce(&mut Self),
    ) {
        if self.varies(&start) || self.varies(&end) {
            self.counters.insert(counter, Binding::Varying);
        } else if step == 1 && self.is_unrollable(&start) && self.is_unrollable(&end) {
            self.counters.insert(
                counter,
                Binding::Unrollable { bounds: [start.clone(), end.clone()], for_array: None },
            );
        }
        let (before, unrolled) = (self.emitted, self.unrolled_for.len());
        let mut body = self.nested(fill);

        let invariant = lift_invariant_test(&mut body, counter);
        let mut stmts = Vec::new();
        if let Some(Binding::Unrollable { for_array: Some(array), .. }) = self.counters.remove(&counter) {
            let trips = [self.ranges.least(&(&end - &start)), self.ranges.most(&(&end - &start))];
            let twice_mean: u64 = trips.iter().map(|trips| trips.unwrap_or(0).max(0) as u64).sum();
            let size = (self.emitted - before).saturating_mul(twice_mean.max(2)) / 2;
            self.emitted = before.saturating_add(size);
            self.unrolled_for.push(array);
            stmts.push(Stmt::Gpu(GpuStmt::Unroll(None)));
            // Compilers unroll from the inside out, and give up on bounds that are not yet constant then.
            let Some((low, high)) = self.ranges.least(&start).zip(self.ranges.most(&end)) else {
                return self.reject(array);
            };
            let tests = [
                (start != low.into()).then(|| counter - &start),
                (end != high.into()).then(|| &end - 1 - counter),
            ];
            if tests.iter().any(Option::is_some) {
                body.insert(0, Stmt::Gpu(GpuStmt::SkipUnless(tests.into_iter().flatten().collect())));
            }
            (start, end) = (low.into(), high.into());
        } else if (self.overflows && self.repeats == 0)
            || (self.unrolled_for.len() > unrolled && self.emitted - before > LONG_BODY)
        {
            stmts.push(Stmt::Gpu(GpuStmt::Unroll(Some(1))));
        }
        stmts.push(Stmt::For { counter, start, end, step, body });
        self.push_if(invariant, stmts);
    }

    /// Runs each iteration on the whole crew.
    fn in_step(&mut self, stmt: &team::Stmt, axis: &Axis, fill: impl FnOnce(&mut Self)) {
        let (counter, start, end) = (axis.counter, self.index(&axis.start), self.index(&axis.end));
        match (&end - &start).as_constant() {
            Some(..=0) => {}
            Some(1) => {
                self.counters.insert(counter, Binding::Alias(start));
                fill(self);
            }
            _ if !self.needs_everyone(stmt) && (self.dealt(stmt).is_empty() || !self.is_uneven(axis)) => {
                self.branch(Vec::new(), |t| t.count(counter, [start, end], 1, fill))
            }
            _ => {
                // Threads whose ranges differ all go through the hull of the ranges.
                let unwanted = |atom: &Atom| self.varies(&atom.clone().into());
                let hull = [(&axis.start, Side::Lower), (&axis.end, Side::Upper)].map(|(bound, side)| {
                    self.ranges.bound(bound, side, &unwanted).map(|bound| self.index(&bound))
                });
                let [Some(low), Some(high)] = hull else { return self.reject_dealt(stmt) };
                let tests =
                    [(low != start).then(|| counter - start), (high != end).then(|| end - 1 - counter)];
                self.count(counter, [low, high], 1, |t| {
                    t.under(Guard::all(tests.into_iter().flatten()), fill)
                });
            }
        }
    }

    /// Runs independent iterations on a split crew.
    pub(super) fn deal(
        &mut self,
        stmt: &team::Stmt,
        axis: &Axis,
        split: Split,
        fill: impl FnOnce(&mut Self),
    ) {
        let (crew, pending) = (replace(&mut self.crew, split.inner), take(&mut self.pending));
        let (counter, start, end) = (axis.counter, self.index(&axis.start), self.index(&axis.end));
        let (position, step) = (self.position(split.outer), split.outer.count);
        if step == 1 {
            self.in_step(stmt, axis, fill);
        } else if let Some((shift, layers)) = self.layers(stmt, axis, split.outer) {
            let (layer, lanes) = (self.out.counter("r"), self.schedule.lanes);
            self.ranges.set(layer, layers.start.into(), (layers.end - 1).into());
            self.count(layer, [layers.start.into(), layers.end.into()], 1, |t| {
                t.iteration(stmt, axis, layer * lanes + position - shift, fill)
            });
        } else if let Some(own) = self.only_iteration(stmt, axis, split.outer) {
            self.iteration(stmt, axis, own, fill);
        } else if !self.needs_everyone(stmt) {
            self.branch(Vec::new(), |t| t.count(counter, [start + position, end], step, fill));
        } else if self.varies(&start) || self.varies(&end) {
            self.reject_dealt(stmt);
        } else {
            let base = self.out.counter(&format!("{}_base", self.kernel.counters[counter.0]));
            let ragged = (&end - &start).as_constant().is_none_or(|trips| trips % step as i64 != 0);
            let guards = Guard::all(ragged.then(|| &end - 1 - counter));
            self.count(base, [start, end], step, |t| {
                t.out.push(Stmt::Define(counter, base + position));
                t.counters.insert(counter, Binding::Varying);
                t.under(guards, fill);
            });
        }
        (self.crew, self.pending) = (crew, pending);
    }

    /// Runs the iteration `own` of a parallel loop, if the loop has it.
    fn iteration(&mut self, stmt: &team::Stmt, axis: &Axis, own: Index, fill: impl FnOnce(&mut Self)) {
        let last = self.index(&axis.end) - 1;
        let mut after_start = &own - self.index(&axis.start);
        // If the loop starts with a whole layer of rows, the test is the same in every thread.
        let lane = self.ids.lane;
        if after_start.stride(lane) == Some(1) && self.same_holder(&after_start, &lane.into()) {
            after_start = after_start - lane;
        }
        let [start, end] =
            [after_start, &last - &own].map(|test| Guard::all((!self.ranges.proves(&test)).then_some(test)));
        self.counters.insert(axis.counter, Binding::Alias(own));
        if end.is_empty() || !self.is_harmless(stmt, axis) {
            return self.only([start, end].concat(), stmt, fill);
        }
        self.clamped.push((axis.counter, last));
        self.only(start, stmt, fill);
        self.clamped.pop();
    }

    /// The one iteration that a thread takes, if no thread need take two. Where rows are dealt, it is the thread's own.
    fn only_iteration(&self, stmt: &team::Stmt, axis: &Axis, crew: Crew) -> Option<Index> {
        let position = self.position(crew);
        let shift = self.dealt(stmt).iter().filter(|access| access.writes).find_map(|access| {
            let shift = self.index(access.entry?.0) - axis.counter;
            // Only counters from outside the loop can shift it, and a loop's own come after its counter.
            counters(&shift).iter().all(|counter| *counter < axis.counter).then_some(shift)
        });
        let inside = |index: Index| self.ranges.proves(&index);
        let in_crew = |shift: &Index| {
            inside(&axis.start + shift) && inside(Index::from(crew.count) - &axis.end - shift)
        };
        match shift.unwrap_or_default() {
            shift if in_crew(&shift) => Some(position - shift),
            _ => (self.ranges.width(axis) <= crew.count).then(|| self.index(&axis.start) + position),
        }
    }

    /// Each thread folds into a partial result of its own, and the crew combines them once, after the outermost loop.
    pub(super) fn parallel(&mut self, stmt: &team::Stmt, axis: &Axis, body: &[team::Stmt]) {
        let split = self.split(stmt, axis);
        let mut folds = outer_folds(body);
        let shared = split.outer.count > 1 || (self.crew.count > 1 && self.has_inner_loops(stmt));
        folds.retain(|(var, _)| shared && !self.vars[&var.id].is_partial);

        let (mut totals, mut partials) = (Vec::new(), Vec::new());
        for (var, op) in folds {
            let partial = self.out.var("partial", Expr::literal(var.ty, op.identity(var.ty)));
            totals.push((var, self.vars[&var.id]));
            self.bind(var, partial, true);
            partials.push((partial, op));
        }
        self.deal(stmt, axis, split, |t| t.block(body));
        self.fold_across(&partials);
        for ((var, total), (partial, op)) in totals.into_iter().zip(partials) {
            self.vars.insert(var.id, total);
            self.out.assign(total.var, total.var.get().binary(op, partial.get()));
        }
    }

    /// A loop whose iterations run in order, while `active` holds if there is one.
    pub(super) fn sequence(
        &mut self,
        stmt: &team::Stmt,
        axis: &Axis,
        active: Option<team::Var>,
        body: &[team::Stmt],
    ) {
        let uneven = self.is_uneven(axis);
        if self.crew.count > 1 && (uneven || self.is_recurrence(stmt)) {
            self.reject_dealt(stmt);
            return self.by_leader(body, |t| t.sequence(stmt, axis, active, body));
        }
        let iteration = |t: &mut Self| {
            t.apart(|t| {
                t.block(body);
                if t.overflows && t.repeats > 0 && t.clashes(&t.touches(body)) {
                    t.out.push(Stmt::Gpu(GpuStmt::Reload));
                }
                t.wait_for_next_iteration(body);
            });
        };
        let Some(active) = active else { return self.in_step(stmt, axis, iteration) };
        if uneven {
            self.reject_dealt(stmt);
        }
        self.only(Vec::new(), stmt, |t| {
            let body = t.nested(|t| {
                let condition = t.anyone(t.vars[&active.id].var, stmt).unary(Unary::Not);
                t.out.push(Stmt::If { condition, then: vec![Stmt::Break], otherwise: Vec::new() });
                t.counters.extend(uneven.then_some((axis.counter, Binding::Varying)));
                iteration(t);
            });
            let (start, end) = (t.index(&axis.start), t.index(&axis.end));
            t.out.push(Stmt::For { counter: axis.counter, start, end, step: 1, body });
        });
    }

    /// Whether `active` holds for any of the threads that must stay together.
    fn anyone(&self, active: Var, stmt: &team::Stmt) -> Expr {
        let working = Guard::condition(&[self.guards.clone(), self.in_batch()].concat());
        let own = working.into_iter().fold(active.get(), |own, working| own.binary(Binary::And, working));
        if !self.needs_everyone(stmt) || (self.is_whole() && self.memory_map.systems == 1) {
            return own;
        }
        let vote = if self.schedule.lanes > WARP { GpuExpr::AnyInBlock } else { GpuExpr::AnyInWarp };
        Expr::new(Ty::Bool, 1, Kind::Gpu(vote(Box::new(own))))
    }

    /// Whether a sequential loop has too little parallel work in each iteration to repay a barrier.
    fn is_recurrence(&self, stmt: &team::Stmt) -> bool {
        let block = slice::from_ref(stmt);
        let mut written = accesses(block).into_iter().filter(|access| access.writes).peekable();
        written.peek().is_some()
            && written.all(|access| !self.in_registers(access.array))
            && self.dealt(stmt).is_empty()
            && is_narrow(block, &self.ranges)
    }

    /// Runs `fill` on one thread, which then broadcasts the variables that `body` changes.
    fn by_leader(&mut self, body: &[team::Stmt], fill: impl FnOnce(&mut Self)) {
        let mut changed: Vec<Var> = Vec::new();
        for stmt in statements(body) {
            if let team::Stmt::Assign(var, _) | team::Stmt::Fold { var, .. } = stmt
                && let Some(outer) = self.vars.get(&var.id)
                && !outer.is_partial
                && changed.iter().all(|known| known.id != outer.var.id)
            {
                changed.push(outer.var);
            }
        }
        let (leader, crew) = (self.leader(), replace(&mut self.crew, Crew::of(1)));
        self.branch(leader, fill);
        self.crew = crew;
        self.broadcast(&changed);
    }
}
