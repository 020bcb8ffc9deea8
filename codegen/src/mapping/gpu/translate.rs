//! Statements and expressions, one for one.

use std::slice;

use super::collective::shuffle;
use super::crew::Crew;
use super::guard::Guard;
use super::place::Storage;
use super::{Translator, iterate};
use crate::Mapping;
use crate::ir::loops::{Expr, GpuExpr, GpuStmt, Kind, Stmt, Var};
use crate::ir::team::{self, Array};
use crate::ir::{Binary, Index};

/// What a variable of the team IR stands for.
#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub var: Var,
    /// Whether each thread holds its own part of a fold, and not the whole.
    pub is_partial: bool,
}

impl Translator<'_> {
    pub(super) fn block(&mut self, block: &[team::Stmt]) {
        for (position, stmt) in block.iter().enumerate() {
            // A comment stays with the statement that it speaks of.
            let is_comment = matches!(stmt, team::Stmt::Comment(_));
            let touches =
                self.touches(&block[position..block.len().min(position + 1 + usize::from(is_comment))]);
            self.wait_for(&touches);
            if self.overflows && self.repeats > 0 && stmt.axis().is_some() && self.clashes(&touches) {
                self.out.push(Stmt::Gpu(GpuStmt::Reload));
            }
            if !is_comment
                && !matches!(stmt, team::Stmt::For { .. } | team::Stmt::Repeat { .. } | team::Stmt::If { .. })
            {
                self.pending.extend(touches);
            }
            self.depth += 1;
            self.stmt(stmt);
            self.depth -= 1;
        }
    }

    fn stmt(&mut self, stmt: &team::Stmt) {
        self.emitted += u64::from(stmt.value().is_some());
        match stmt {
            team::Stmt::Comment(text) => self.out.push(Stmt::Comment(text.clone())),
            team::Stmt::Let(var, value) => {
                let known = self.out.vars.len();
                let mut value = self.expr(value);
                if !self.touches(slice::from_ref(stmt)).is_empty() {
                    value = self.or_zero(value);
                }
                let name = &self.kernel.vars[var.id];
                let declared = match value.kind {
                    // The shuffle's own variable will do.
                    Kind::Var(shuffled) if shuffled.id >= known => {
                        self.out.vars[shuffled.id] = name.clone();
                        shuffled
                    }
                    _ => self.out.var(name, value),
                };
                self.bind(*var, declared, false);
            }
            team::Stmt::Assign(var, value) => {
                let (var, value) = (self.vars[&var.id].var, self.expr(value));
                self.branch(Vec::new(), |t| t.out.assign(var, value));
            }
            team::Stmt::Fold { var, op, value } => self.fold(*var, *op, value),
            team::Stmt::Store {
                array,
                row,
                col,
                value: team::Expr { kind: team::Kind::Load(from, i, j), .. },
            } if self.fetching => self.fetch_entry([(*array, row, col), (*from, i, j)]),
            team::Stmt::Store { array, row, col, value } => self.store(*array, row, col, value),
            team::Stmt::Copy { to, from } => self.move_tile(*to, *from),
            team::Stmt::Fetch { var, buffer, at, position, stride } => {
                let (position, counter) = (self.expr(position), self.out.counter("position"));
                self.out.push(Stmt::DefineFrom(counter, self.or_zero(position)));
                // Threads past the end of the batch read for its last system.
                let at =
                    at.with(team::SYSTEM, Index::from(team::SYSTEM).lesser(Index::size(team::SYSTEMS) - 1));
                let entry = self.or_zero(self.out.load(*buffer, self.index(&at) + counter * stride, 1));
                let declared = self.out.var(&self.kernel.vars[var.id], entry);
                self.bind(*var, declared, false);
            }
            team::Stmt::Lookup { counter, table, at } => {
                let entry = self.or_zero(self.out.load(*table, self.index(at), 1));
                self.out.push(Stmt::DefineFrom(*counter, entry));
                if self.varies(at) || !self.guards.is_empty() {
                    self.counters.insert(*counter, iterate::Binding::Varying);
                }
            }
            team::Stmt::If { tests, then, otherwise } => self.choose(stmt, tests, [then, otherwise]),
            team::Stmt::For { axis, body } => self.sequence(stmt, axis, None, body),
            team::Stmt::Repeat { axis, active, body } => {
                self.repeats += 1;
                self.sequence(stmt, axis, Some(*active), body);
                self.repeats -= 1;
            }
            team::Stmt::Parallel { axis, body } if self.is_fetch(stmt) => self.fetch(stmt, axis, body),
            team::Stmt::Parallel { axis, body } => self.parallel(stmt, axis, body),
            team::Stmt::AsIndex { counter, value, most } => {
                let mut value = self.expr(value);
                if !self.touches(slice::from_ref(stmt)).is_empty() {
                    value = self.or_zero(value);
                }
                self.out.push(Stmt::Gpu(GpuStmt::DefineSmall { counter: *counter, value, limit: *most }));
                self.counters.insert(*counter, iterate::Binding::Varying);
            }
            team::Stmt::PivotRank { var, axis, value, ranks, first } => {
                let found = self.pivot_rank(stmt, &self.kernel.vars[var.id], (axis, value), (*ranks, first));
                self.bind(*var, found, false);
            }
            team::Stmt::ArgMax { var, axis, value } => {
                let found = self.arg_max(stmt, &self.kernel.vars[var.id], axis, value);
                self.bind(*var, found, false);
            }
            team::Stmt::SwapRows { row, other, end, spans } => {
                self.swap_rows(&self.index(row), self.vars[&other.id].var, &self.index(end), spans);
            }
        }
    }

    pub(super) fn bind(&mut self, var: team::Var, to: Var, is_partial: bool) {
        self.vars.insert(var.id, Binding { var: to, is_partial });
    }

    /// `value` where the guards pass, and elsewhere a zero that reads no memory.
    fn or_zero(&self, value: Expr) -> Expr {
        let zero = Expr::literal(value.ty.ty, 0.0);
        match Guard::condition(&self.guards) {
            Some(working) => working.select(value, zero),
            None => value,
        }
    }

    fn fold(&mut self, var: team::Var, op: Binary, value: &team::Expr) {
        let (Binding { var, is_partial }, value) = (self.vars[&var.id], self.expr(value));
        let once = if is_partial { self.leader() } else { Vec::new() };
        self.branch(once, |t| t.out.assign(var, var.get().fold(op, value)));
    }

    fn choose(&mut self, stmt: &team::Stmt, tests: &[Index], sides: [&[team::Stmt]; 2]) {
        let mut tests: Vec<Index> = tests.iter().map(|test| self.index(test)).collect();
        tests.retain(|test| !matches!(test.as_constant(), Some(0..)));
        if tests.is_empty() || tests.iter().any(|test| test.as_constant().is_some()) {
            return self.block(sides[usize::from(!tests.is_empty())]);
        }
        let branches = |t: &mut Self| {
            let [then, otherwise] = sides.map(|side| t.apart(|t| t.nested(|t| t.block(side))));
            t.out.push(Stmt::If { condition: Expr::holds(tests.clone()), then, otherwise });
        };
        if !self.needs_everyone(stmt) {
            self.branch(Vec::new(), branches);
        } else if tests.iter().any(|test| self.varies(test)) {
            self.under(Guard::all(tests.clone()), |t| t.block(sides[0]));
            self.under(vec![Guard::Fails(tests)], |t| t.block(sides[1]));
        } else {
            branches(self);
        }
    }

    /// Emits the shuffles that an expression needs, which every thread must reach, and gives the rest.
    pub(super) fn expr(&mut self, expr: &team::Expr) -> Expr {
        self.expr_for(expr, &self.ids.lane.into())
    }

    /// An expression whose value matters only in the lane that holds row `own`.
    fn expr_for(&mut self, expr: &team::Expr, own: &Index) -> Expr {
        let mut operand = |k: usize| self.expr_for(&expr.operands()[k], own);
        match &expr.kind {
            team::Kind::Unary(op, _) => operand(0).unary(*op),
            team::Kind::Binary(op, _) => operand(0).binary(*op, operand(1)),
            team::Kind::MulAdd(_) => operand(0).mul_add(operand(1), operand(2)),
            team::Kind::Select(_) => operand(0).select(operand(1), operand(2)),
            team::Kind::Reciprocal(_) => {
                Expr::new(expr.ty, 1, Kind::Gpu(GpuExpr::Reciprocal(Box::new(operand(0)))))
            }
            team::Kind::Cast(_) => operand(0).cast(expr.ty),
            team::Kind::Literal(value) => Expr::literal(expr.ty, *value),
            team::Kind::Constant(position) => Expr::new(expr.ty, 1, Kind::Constant(*position)),
            team::Kind::Var(var) => self.vars[&var.id].var.get(),
            team::Kind::Index(index) => Expr::index(self.index(index)),
            team::Kind::Load(array, row, col) => {
                let [row, col] = [row, col].map(|index| self.index_to_read(*array, index));
                let (memory, at) = self.locate(*array, &row, &col);
                let entry = self.out.load(memory, at, 1);
                if !matches!(self.memory_map.placements[array.id].storage, Storage::Rows)
                    || self.same_holder(&row, own)
                {
                    return entry;
                }
                if self.schedule.mapping != Mapping::SubWarp {
                    self.reject(*array);
                }
                self.emitted += 1;
                let name = self.kernel.arrays[array.id].name.clone() + "_theirs";
                self.out.var(&name, shuffle(entry, Expr::index(row), self.schedule.lanes)).get()
            }
        }
    }

    fn store(&mut self, array: Array, row: &Index, col: &Index, value: &team::Expr) {
        let (row, col, lane) = (self.index(row), self.index(col), Index::from(self.ids.lane));
        let (writers, own, possible) = match self.memory_map.placements[array.id].storage {
            Storage::Replicated => (Vec::new(), &lane, self.is_whole()),
            Storage::Rows if self.crew == Crew::of(self.schedule.lanes) => {
                (Guard::zero(&lane - self.holder(array, &row)), &row, true)
            }
            Storage::Rows => (Vec::new(), &lane, self.same_holder(&row, &lane) && self.crew.count == 1),
            Storage::Window(_) => ([self.leader(), self.in_batch()].concat(), &lane, true),
            Storage::Tile(..) => (self.leader(), &lane, true),
        };
        if !possible {
            self.reject(array);
        }
        let (value, (memory, at)) = (self.expr_for(value, own), self.locate(array, &row, &col));
        self.branch(writers, |t| t.out.store(memory, at, value));
    }

    pub(super) fn in_registers(&self, array: Array) -> bool {
        matches!(self.memory_map.placements[array.id].storage, Storage::Replicated | Storage::Rows)
    }

    /// Notes that an array cannot stay in registers.
    pub(super) fn reject(&mut self, array: Array) {
        self.misfit.get_or_insert(array);
    }

    /// The offset of an entry in its memory.
    pub(super) fn offset(&self, array: Array, row: &Index, col: &Index) -> Index {
        match &self.memory_map.placements[array.id].storage {
            Storage::Replicated => row * array.cols + col,
            Storage::Rows => self.layer_of(array, row) * array.cols + col,
            Storage::Window(window) => window.offset(row, col),
            Storage::Tile(padded, _) => padded.offset(&self.ids.slot, row, col),
        }
    }

    /// The memory and offset of an entry that is about to be touched.
    pub(super) fn locate(&mut self, array: Array, row: &Index, col: &Index) -> (usize, Index) {
        let at = self.offset(array, row, col);
        if self.in_registers(array) {
            self.pin(&at, array);
            // Guards do not keep a thread from its registers, so the column must exist whatever they say.
            let below = |index: &Index, end: usize| {
                self.ranges.proves(index) && self.ranges.proves(&(Index::from(end - 1) - index))
            };
            let layers = array.rows.div_ceil(self.schedule.lanes);
            let is_dealt = matches!(self.memory_map.placements[array.id].storage, Storage::Rows);
            let exists = below(col, array.cols) && (!is_dealt || below(&self.layer_of(array, row), layers));
            if (!self.guards.is_empty() || !self.clamped.is_empty()) && !exists {
                self.reject(array);
            }
        } else if self.varies(row) {
            self.walked_down.push(array);
        }
        (self.memory_map.placements[array.id].memory, at)
    }
}
