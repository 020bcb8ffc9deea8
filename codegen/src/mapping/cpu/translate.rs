//! Statements and expressions, one for one.

use std::slice;

use super::Translator;
use super::place::Place;
use crate::Mapping;
use crate::ir::loops::{Expr, Kind, Stmt, Var};
use crate::ir::team::{self, Array, Axis, SYSTEM, SYSTEMS};
use crate::ir::{Binary, Counter, Index, Unary};

/// What the team IR's names stand for in one of the iterations that are translated together.
#[derive(Clone, Default)]
pub(super) struct Iteration {
    pub tile: usize,
    counters: Vec<(Counter, Index)>,
    vars: Vec<(team::Var, Var)>,
}

impl Iteration {
    pub fn of_tile(tile: usize) -> Iteration {
        Iteration { tile, ..Iteration::default() }
    }

    pub fn counter(&self, counter: Counter) -> Option<Index> {
        self.counters.iter().rev().find(|(c, _)| *c == counter).map(|(_, index)| index.clone())
    }

    pub fn index(&self, index: &Index) -> Index {
        index.substitute(|counter| self.counter(counter))
    }

    pub fn with(&self, counter: Counter, value: Index) -> Iteration {
        let mut inner = self.clone();
        inner.counters.push((counter, value));
        inner
    }

    pub fn var(&self, var: team::Var) -> Var {
        self.vars.iter().rev().find(|(v, _)| *v == var).expect("the checker has seen it declared").1
    }

    pub fn bind(&mut self, var: team::Var, to: Var) {
        self.vars.push((var, to));
    }
}

impl Translator<'_> {
    pub(super) fn block(&mut self, block: &[team::Stmt], iterations: &mut [Iteration]) {
        for stmt in block {
            // Iterations share a loop or a test if they agree on it.
            let control: Vec<&Index> = match stmt {
                team::Stmt::If { tests, .. } => tests.iter().collect(),
                _ => stmt.axis().into_iter().flat_map(|axis| [&axis.start, &axis.end]).collect(),
            };
            let agree =
                |it: &Iteration| control.iter().all(|index| it.index(index) == iterations[0].index(index));
            if iterations[1..].iter().all(agree) {
                self.together(stmt, iterations);
            } else if !self.ragged_tile(stmt, iterations) {
                iterations.iter_mut().for_each(|it| self.together(stmt, slice::from_mut(it)));
            }
        }
    }

    /// The statements that `fill` emits, as a block of their own.
    pub(super) fn nested(&mut self, fill: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.out.body);
        fill(self);
        std::mem::replace(&mut self.out.body, outer)
    }

    fn together(&mut self, stmt: &team::Stmt, iterations: &mut [Iteration]) {
        match stmt {
            team::Stmt::Comment(text) => self.out.push(Stmt::Comment(text.clone())),
            team::Stmt::For { axis, body } => self.sequence(axis, body, iterations),
            team::Stmt::Parallel { axis, body } => self.parallel(axis, body, iterations),
            team::Stmt::Repeat { axis, active, body } => self.repeat(axis, *active, body, iterations),
            team::Stmt::If { tests, then, otherwise } => {
                let mut tests: Vec<Index> = tests.iter().map(|test| iterations[0].index(test)).collect();
                tests.retain(|test| !matches!(test.as_constant(), Some(0..)));
                if tests.is_empty() || tests.iter().any(|test| test.as_constant().is_some()) {
                    return self.block(if tests.is_empty() { then } else { otherwise }, iterations);
                }
                let [then, otherwise] =
                    [then, otherwise].map(|block| self.nested(|t| t.block(block, iterations)));
                self.out.push(Stmt::If { condition: Expr::holds(tests), then, otherwise });
            }
            team::Stmt::Copy { to, from } if self.move_interleaved(*to, *from, iterations) => {}
            _ => iterations.iter_mut().for_each(|it| self.alone(stmt, it)),
        }
    }

    fn alone(&mut self, stmt: &team::Stmt, it: &mut Iteration) {
        self.emitted += 1;
        self.tile = it.tile;
        match stmt {
            team::Stmt::Let(var, value) => {
                let value = self.expr(value, it).widen(self.lanes);
                it.bind(*var, self.out.var(&self.kernel.vars[var.id], value));
            }
            team::Stmt::Assign(var, value) => self.out.assign(it.var(*var), self.expr(value, it)),
            team::Stmt::Fold { var, op, value } => {
                let var = it.var(*var);
                self.out.assign(var, var.get().fold(*op, self.expr(value, it)));
            }
            team::Stmt::Store { array, row, col, value } => {
                self.store(*array, &it.index(row), &it.index(col), self.expr(value, it));
            }
            team::Stmt::Copy { to, from } => self.copy(*to, *from, it),
            team::Stmt::Lookup { counter, table, at } => {
                let found = self.out.counter(&self.kernel.counters[counter.0]);
                self.out.push(Stmt::DefineFrom(found, self.out.load(*table, it.index(at), 1)));
                *it = it.with(*counter, found.into());
            }

            team::Stmt::AsIndex { .. } | team::Stmt::PivotRank { .. } => {
                unreachable!("no CPU schedule asks for it")
            }
            team::Stmt::Fetch { var, buffer, at, position, stride } => {
                let entries =
                    self.fetch(*buffer, it.index(at), self.expr(position, it), stride).widen(self.lanes);
                it.bind(*var, self.out.var(&self.kernel.vars[var.id], entries));
            }
            team::Stmt::ArgMax { var, axis, value } => {
                let found = self.arg_max(axis, value, it);
                it.bind(*var, found);
            }
            team::Stmt::SwapRows { row, other, end, spans } => {
                let spans: Vec<_> =
                    spans.iter().map(|s| (s.array, it.index(&s.start), it.index(&s.end))).collect();
                self.swap_rows(it.index(row), it.var(*other), it.index(end), &spans);
            }
            team::Stmt::Comment(_)
            | team::Stmt::If { .. }
            | team::Stmt::For { .. }
            | team::Stmt::Repeat { .. }
            | team::Stmt::Parallel { .. } => {
                self.together(stmt, slice::from_mut(it));
            }
        }
    }

    fn repeat(&mut self, axis: &Axis, active: team::Var, body: &[team::Stmt], iterations: &[Iteration]) {
        let it = &iterations[0];
        let any = iterations[1..]
            .iter()
            .fold(it.var(active).get(), |any, it| any.binary(Binary::Or, it.var(active).get()));
        let counter = self.out.counter(&self.kernel.counters[axis.counter.0]);
        let body = self.nested(|t| {
            let condition = t.across_lanes(Binary::Or, any).unary(Unary::Not);
            t.out.push(Stmt::If { condition, then: vec![Stmt::Break], otherwise: Vec::new() });
            t.block(
                body,
                &mut iterations.iter().map(|it| it.with(axis.counter, counter.into())).collect::<Vec<_>>(),
            );
        });
        self.out.push(Stmt::For {
            counter,
            start: it.index(&axis.start),
            end: it.index(&axis.end),
            step: 1,
            body,
        });
    }

    /// Folds the lanes of a vector into a scalar, by halves.
    pub(super) fn across_lanes(&mut self, op: Binary, mut value: Expr) -> Expr {
        while value.ty.lanes > 1 {
            let (whole, half) = (self.out.var("half", value.clone()), value.ty.lanes / 2);
            value = whole.get().lanes(0, half).binary(op, whole.get().lanes(half, half));
        }
        value
    }

    pub(super) fn expr(&self, expr: &team::Expr, it: &Iteration) -> Expr {
        let operand = |k: usize| self.expr(&expr.operands()[k], it);
        match &expr.kind {
            team::Kind::Literal(value) => Expr::literal(expr.ty, *value),
            team::Kind::Constant(position) => Expr::new(expr.ty, 1, Kind::Constant(*position)),
            team::Kind::Var(var) => it.var(*var).get(),
            team::Kind::Index(index) => self.per_lane(self.of_lane(it.index(index)), Expr::index),
            team::Kind::Load(array, row, col) => self.load(*array, &it.index(row), &it.index(col)),
            team::Kind::Unary(op, _) => operand(0).unary(*op),
            team::Kind::Binary(op, _) => operand(0).binary(*op, operand(1)),
            team::Kind::MulAdd(_) => operand(0).mul_add(operand(1), operand(2)),
            team::Kind::Select(_) => operand(0).select(operand(1), operand(2)),
            team::Kind::Reciprocal(_) => {
                Expr::literal(expr.ty, 1.0).binary(crate::ir::Binary::Div, operand(0))
            }
            team::Kind::Cast(_) => operand(0).cast(expr.ty),
        }
    }

    /// With a lane per system, [`SYSTEM`] stands for the first of all the tiles. This is an index for each lane's
    /// own. Lanes past the end of the batch repeat its last system.
    fn of_lane(&self, index: Index) -> Index {
        match self.schedule.mapping {
            Mapping::Lanes => index
                .with(SYSTEM, (SYSTEM + self.tile * self.lanes + self.lane).lesser(Index::size(SYSTEMS) - 1)),
            _ => index,
        }
    }

    /// A gather, by one load for each lane unless they all read one run.
    fn fetch(&mut self, buffer: usize, at: Index, position: Expr, stride: &Index) -> Expr {
        let (at, positions) = (self.of_lane(at), self.out.var("positions", position));
        let mut offset = |lane: usize| {
            let counter = self.out.counter("position");
            self.out.push(Stmt::DefineFrom(counter, positions.get().lane(lane)));
            &at + counter * stride
        };
        let offsets: Vec<Index> = (0..positions.ty.lanes).map(&mut offset).collect();
        match &offsets[..] {
            [at] if at.stride(self.lane) == Some(1) => {
                self.out.load(buffer, at.with(self.lane, 0), self.lanes)
            }
            [at] => self.per_lane(at.clone(), |at| self.out.load(buffer, at, 1)),
            _ => Expr::pack(
                offsets
                    .iter()
                    .enumerate()
                    .map(|(l, at)| self.out.load(buffer, at.with(self.lane, l), 1))
                    .collect(),
            ),
        }
    }

    fn per_lane(&self, index: Index, scalar: impl Fn(Index) -> Expr) -> Expr {
        let lanes = if index.mentions(self.lane) { self.lanes } else { 1 };
        Expr::pack((0..lanes).map(|l| scalar(index.with(self.lane, l))).collect())
    }

    pub(super) fn place(&self, array: Array) -> &Place {
        &self.places.tiles[self.tile][array.id]
    }

    /// The memory and offset of an entry, and whether all lanes can reach theirs in one access.
    fn locate(&self, array: Array, row: &Index, col: &Index) -> (usize, Index, bool) {
        let place = self.place(array);
        let at = place.offset(row, col);
        let whole =
            self.out.memories[place.memory].element.lanes == self.lanes || at.stride(self.lane) == Some(1);
        (place.memory, if whole { at.with(self.lane, 0) } else { at }, whole)
    }

    pub(super) fn load(&self, array: Array, row: &Index, col: &Index) -> Expr {
        match self.locate(array, row, col) {
            (memory, at, true) => self.out.load(memory, at, self.lanes),
            (memory, at, false) => self.per_lane(at, |at| self.out.load(memory, at, 1)),
        }
    }

    pub(super) fn store(&mut self, array: Array, row: &Index, col: &Index, value: Expr) {
        let value = value.widen(self.lanes);
        match self.locate(array, row, col) {
            (memory, at, true) => self.out.store(memory, at, value),
            (memory, at, false) => {
                let value = self.out.var("value", value);
                let lanes = if at.mentions(self.lane) { self.lanes } else { 1 };
                (0..lanes).for_each(|l| self.out.store(memory, at.with(self.lane, l), value.get().lane(l)));
            }
        }
    }
}
