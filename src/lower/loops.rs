//! Loops that stay on chip: the state lives in local arrays and variables for all the steps, and each
//! step reads and writes its own part of the series.

use fusemat_codegen::Mapping;
use fusemat_codegen::algorithms::Matrix;
use fusemat_codegen::ir::team::{Expr, SYSTEM, Stmt, Var};
use fusemat_codegen::ir::{Builder, Counter, Index};

use super::{Lowering, Value};
use crate::graph::{Course, Id, Loop, Op, Roles, Size};

/// Where one member of the state is kept.
#[derive(Clone, Copy)]
enum Member {
    Scalar(Var),
    Stored(Matrix),
}

impl Lowering<'_> {
    /// Writes the loop `at`, and gives its final state.
    pub(super) fn on_chip(&mut self, b: &mut Builder, at: Id) -> Vec<Value> {
        let program = self.program;
        let (own, Roles { initial, next, .. }) = program.loop_at(at);
        let start = |(index, initial): (usize, &Id)| {
            let (core, name) = (program[*initial].ty.core, format!("state{index}"));
            if core.is_scalar() {
                let value = self.scalar(b, *initial);
                return Member::Scalar(
                    b.var(if own.exits() && index == Loop::MASK { "active" } else { &name }, value),
                );
            }
            let matrix = Matrix::local(b, &name, core);
            self.store(b, matrix, *initial);
            Member::Stored(matrix)
        };
        let members: Vec<Member> = initial.iter().enumerate().map(start).collect();
        let value = |member: &Member| match *member {
            Member::Scalar(var) => Value::Scalar(var.get()),
            Member::Stored(matrix) => Value::Stored(matrix),
        };
        for (state, term) in program.terms.iter().enumerate() {
            if let Op::State { id, index, .. } = term.op
                && id == own.id
            {
                self.values[state] = value(&members[index]);
            }
        }

        let length = self.signature.size(b, "steps", &[Size::of(&[own.steps])]);
        let teams = if own.course == Course::Turns { program[at].ty.typical_systems() as usize } else { 1 };
        let (count, packed) = ((&length + (teams - 1)) / teams, self.declare_rows(b, at));
        let step = |b: &mut Builder, counter: Counter| {
            let step = if own.course == Course::Backward { &count - 1 - counter } else { counter.into() };
            self.steps.insert(own.id, step.clone());
            self.read_series(b, own, &step);
            if own.course == Course::Turns {
                // A CPU's prefetcher follows runs, and a GPU coalesces the loads of neighbours.
                let on_cpu = matches!(self.schedule.mapping, Mapping::Lanes | Mapping::Within);
                self.take_turn(
                    b,
                    own,
                    if on_cpu { SYSTEM * &count + &step } else { &step * teams + SYSTEM },
                    &length,
                );
            }
            self.scope(b, Some(at));
            self.emit(b, at, &step);
            self.pack(b, at, &packed, &step);
            self.advance(b, &members, next);
        };
        match members.get(Loop::MASK) {
            Some(&Member::Scalar(active)) if own.exits() => {
                b.repeat("step", (0, count.clone()), active, step)
            }
            _ => b.sequence("step", (0, count.clone()), step),
        }
        let rows = packed.into_iter().map(|rows| rows.map_or(Value::Formula, Value::Stored));
        members.iter().map(value).chain(rows).collect()
    }

    /// For each emitted value of the loop `at`, the matrix that holds it for all the steps, if one is read.
    fn declare_rows(&self, b: &mut Builder, at: Id) -> Vec<Option<Matrix>> {
        let mut packed = vec![None; self.program.loop_at(at).1.emitted.len()];
        for (id, term) in self.program.terms.iter().enumerate().filter(|(_, term)| term.operands[..] == [at])
        {
            if let Op::Rows { index, .. } = term.op {
                packed[index] = Some(Matrix::local(b, &self.name(id), term.ty.core));
            }
        }
        packed
    }

    fn pack(&self, b: &mut Builder, at: Id, packed: &[Option<Matrix>], step: &Index) {
        for (value, rows) in self.program.loop_at(at).1.emitted.iter().zip(packed) {
            let (Some(rows), core) = (rows, self.program[*value].ty.core) else { continue };
            b.parallel("i", 0..core.rows, |b, i| {
                b.parallel("j", 0..core.cols, |b, j| {
                    let entry = self.entry_or_zero(b, *value, &i.into(), &j.into());
                    rows.set(b, step, i * core.cols + j, entry);
                })
            });
        }
    }

    /// Copies on chip the system of a batch of this `length` whose turn it is, or else the last.
    fn take_turn(&mut self, b: &mut Builder, own: Loop, system: Index, length: &Index) {
        let program = self.program;
        for (id, term) in program.terms.iter().enumerate() {
            match term.op {
                Op::AtTurn { id: of, .. } if of == own.id => {
                    self.read(b, id, &system.clone().lesser(length - 1))
                }
                Op::HasTurn { id: of, .. } if of == own.id => {
                    let left = Expr::index((length - &system).lesser(1));
                    self.values[id] = Value::Scalar(b.share("has_turn", left.gt(0.0)));
                }
                _ => {}
            }
        }
    }

    /// Copies this step's part of each series on chip. A window that moves with the step is only ever copied.
    fn read_series(&mut self, b: &mut Builder, own: Loop, step: &Index) {
        let program = self.program;
        (0..program.terms.len())
            .filter(|id| program[*id].op == Op::AtStep { id: own.id })
            .for_each(|id| self.read(b, id, step));
    }

    /// Gives the term `id` the value of its operand at one position of that one's last batch axis.
    fn read(&mut self, b: &mut Builder, id: Id, position: &Index) {
        let term = &self.program[id];
        let Op::Input(series) = &self.program[term.operands[0]].op else {
            unreachable!("a series is in memory")
        };
        let window = self.signature.window_at(b, series.slot, &series.strided, term.ty.core, position);
        let near = Matrix::local(b, &self.name(id), term.ty.core);
        b.push(Stmt::Copy { to: near.array, from: window.array });
        self.values[id] = match term.ty.core.is_scalar() {
            true => Value::Scalar(b.share(&self.name(id), near.at(0, 0))),
            false => Value::Stored(near),
        };
    }

    /// Writes this step's part of each output that the loop `at` stacks.
    fn emit(&mut self, b: &mut Builder, at: Id, step: &Index) {
        let (program, group) = (self.program, self.signature.group);
        let first = b.kernel.signature.buffers.len() - group.destinations.len();
        for (position, term) in program.outputs.iter().map(|id| &program[*id]).enumerate() {
            let (Op::Stacked { index, .. }, true) = (&term.op, term.operands[..] == [at]) else { continue };
            let (value, core) = (program.loop_at(at).1.emitted[*index], term.ty.core);
            let near = match self.values[value] {
                Value::Stored(matrix) if !matrix.transposed && !b.kernel.is_global(matrix.array) => matrix,
                _ => {
                    let near = Matrix::local(b, "emitted", core);
                    self.store(b, near, value);
                    near
                }
            };
            let window =
                self.signature.window_at(b, first + position, &group.destinations[position], core, step);
            b.push(Stmt::Copy { to: window.array, from: near.array });
        }
    }

    /// Replaces every member by its next value, in place where nothing still needs the old one.
    fn advance(&self, b: &mut Builder, members: &[Member], next: &[Id]) {
        let (mut updates, mut in_place) = (Vec::new(), Vec::new());
        for (member, value) in members.iter().zip(next) {
            match *member {
                Member::Scalar(var) => {
                    let value = self.scalar(b, *value);
                    updates.push(Stmt::Assign(var, b.var("next", value).get()));
                }
                Member::Stored(matrix) => in_place.push((matrix, *value)),
            }
        }
        while !in_place.is_empty() {
            let is_free = |k: &usize| {
                let mut readers = in_place.iter().enumerate();
                !readers.any(|(reader, (_, value))| self.reads(*value, in_place[*k].0, reader == *k))
            };
            let free = (0..in_place.len()).find(is_free);
            let (matrix, value) = in_place.remove(free.unwrap_or(0));
            let target = if free.is_some() { matrix } else { Matrix::local(b, "next", matrix.core) };
            if !matches!(self.values[value], Value::Stored(same) if same.array == target.array) {
                self.store(b, target, value);
            }
            updates.extend(free.is_none().then_some(Stmt::Copy { to: matrix.array, from: target.array }));
        }
        updates.into_iter().for_each(|update| b.push(update));
    }

    /// Whether computing `id` reads `matrix`; if `but_in_place`, other than at the entry being computed.
    fn reads(&self, id: Id, matrix: Matrix, but_in_place: bool) -> bool {
        let term = &self.program[id];
        match &self.values[id] {
            Value::Stored(stored) => stored.array == matrix.array && (stored.transposed || !but_in_place),
            Value::Formula => {
                let entrywise = but_in_place && term.op.is_elementwise() && term.ty.core.is_dense();
                let distinct =
                    term.operands.iter().enumerate().filter(|(k, x)| !term.operands[..*k].contains(x));
                distinct.into_iter().any(|(_, operand)| self.reads(*operand, matrix, entrywise))
            }
            Value::Scalar(_) | Value::Tuple(_) | Value::Table(_) | Value::Offsets(_) | Value::Along(..) => {
                false
            }
        }
    }
}
