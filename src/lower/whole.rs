//! Kernels in which one team does all of a system's work: decides what is stored, and writes it in order.

use std::collections::BTreeMap;

use fusemat_codegen::Mapping;
use fusemat_codegen::algorithms::Matrix;
use fusemat_codegen::ir::team::{Expr, Stmt};
use fusemat_codegen::ir::{Builder, Index};

use super::signature::stem;
use super::{Lowering, Value};
use crate::graph::{Id, Op, Program, Routine, Scopes, Term, Unary};

/// The largest input that is copied on chip for a loop to read at every step.
const LOOP_INPUT: usize = 8192;

/// The most operations in a row, of a loop's body, that make one expression.
const DEEPEST_FORMULA: usize = 256;

/// How often each entry of each term is asked for, given that a term asked for more than once is stored.
pub(super) fn demand(program: &Program, scopes: &Scopes) -> Vec<usize> {
    let mut demand = vec![0usize; program.terms.len()];
    program.outputs.iter().for_each(|id| demand[*id] += 1);
    for (id, term) in program.terms.iter().enumerate().rev() {
        let own = if term.op.is_view() { demand[id] } else { 1 };
        for (position, operand) in term.operands.iter().enumerate() {
            let times = match term.op {
                _ if scopes.of(id).is_some() && scopes.of(*operand) != scopes.of(id) => 2,
                Op::SparseProduct { .. } if position == 0 => term.ty.core.cols,
                Op::SparseProduct { .. } => 2,
                Op::Product | Op::SymmetricProduct => {
                    let other = program[term.operands[1 - position]].ty.core;
                    other.band.width().min(if position == 0 { other.cols } else { other.rows })
                }
                Op::Assume(structure) if structure.mirrors() => 2,
                _ if term.op.is_elementwise() && term.operands[..position].contains(operand) => 0,
                _ => 1,
            };
            demand[*operand] = own.saturating_mul(times).saturating_add(demand[*operand]);
        }
    }
    // A loop's body may be far longer than other kernels are, so its formulas are stored before they nest too deeply.
    let mut depth = vec![0; program.terms.len()];
    for (id, term) in program.terms.iter().enumerate().filter(|(id, _)| scopes.of(*id).is_some()) {
        let own = 1 + term.operands.iter().map(|operand| depth[*operand]).max().unwrap_or(0);
        if own > DEEPEST_FORMULA && !term.op.is_view() {
            demand[id] = demand[id].max(2);
        }
        depth[id] = if demand[id] > 1 && !term.op.is_view() { 0 } else { own };
    }
    demand
}

impl Lowering<'_> {
    /// Writes the terms that belong to one loop, or to none.
    pub(super) fn scope(&mut self, b: &mut Builder, scope: Option<Id>) {
        let mut reduced = BTreeMap::new();
        for id in 0..self.program.terms.len() {
            if self.scopes.of(id) != scope || self.is_left_to_a_loop(id) {
                continue;
            }
            if !reduced.contains_key(&id) {
                reduced.extend(self.reduce_together(b, id, |other| !reduced.contains_key(&other)));
            }
            self.values[id] = reduced.remove(&id).unwrap_or_else(|| self.define(b, id));
            // An output leaves as soon as it exists, which shortens the lives of its operands.
            for (position, _) in self.program.outputs.iter().enumerate().filter(|(_, output)| **output == id)
            {
                let destination = self.signature.destination(b, position);
                self.store(b, destination, id);
            }
        }
    }

    /// Whether a term is a loop's state or series, which the loop itself reads or writes.
    fn is_left_to_a_loop(&self, id: Id) -> bool {
        let mut users = self.program.terms.iter().filter(|user| user.operands.contains(&id));
        match self.program[id].op {
            Op::State { .. } | Op::AtStep { .. } | Op::Stacked { .. } => true,
            Op::AtTurn { .. } | Op::HasTurn { .. } => true,
            Op::Input(_) if self.program.outputs.contains(&id) => false,
            Op::Input(_) => users.all(|user| matches!(user.op, Op::AtStep { .. } | Op::AtTurn { .. })),
            _ => false,
        }
    }

    pub(super) fn define(&mut self, b: &mut Builder, id: Id) -> Value {
        let (term, core) = (&self.program[id], self.program[id].ty.core);
        let operand = |k: usize| &self.values[term.operands[k]];
        let value = match &term.op {
            Op::Input(input) if self.is_table(id) => return Value::Table(input.slot),
            Op::Iota(iota) => Value::Offsets(self.signature.offsets(b, &iota.strided)),
            Op::Input(input) => {
                let window = self.signature.window(b, input.slot, &input.strided, core);
                Value::Stored(self.near_for_loops(b, id, window))
            }
            Op::Routine(routine) => {
                return Value::Tuple(self.call(b, *routine, id).into_iter().map(Value::Stored).collect());
            }
            Op::Loop(_) => return Value::Tuple(self.on_chip(b, id)),
            Op::Project { index, .. } | Op::Final { index, .. } => match operand(0) {
                Value::Tuple(members) => members[*index].clone(),
                _ => unreachable!("only a tuple is projected"),
            },
            Op::Rows { index, .. } => match operand(0) {
                Value::Tuple(results) => {
                    results[self.program.loop_at(term.operands[0]).0.members + index].clone()
                }
                _ => unreachable!("only a loop has steps"),
            },
            Op::Transpose => match operand(0) {
                Value::Stored(matrix) => Value::Stored(matrix.t()),
                _ => Value::Formula,
            },
            Op::Broadcast(_) if matches!(operand(0), Value::Stored(_)) => operand(0).clone(),
            // A conjugate costs less than a load.
            Op::Unary(Unary::Conj) if matches!(operand(0), Value::Stored(_)) => Value::Formula,
            _ if core.is_scalar() || term.operands.is_empty() || term.op.is_view() => Value::Formula,
            _ if self.demand[id] > 1 || term.op == Op::SymmetricProduct => Value::Stored(self.stored(b, id)),
            _ => Value::Formula,
        };
        self.values[id] = value;
        if !core.is_scalar() {
            return self.values[id].clone();
        }
        let scalar = self.scalar(b, id);
        Value::Scalar(b.share(&self.name(id), scalar))
    }

    pub(super) fn scalar(&self, b: &mut Builder, id: Id) -> Expr {
        self.entry_or_zero(b, id, &0.into(), &0.into())
    }

    /// Whether an input is read only at positions that other data gives.
    fn is_table(&self, id: Id) -> bool {
        let looks_up = |user: &Term, position: usize| match user.op {
            Op::Take => position == 0,
            Op::Gather => position == 1,
            Op::SparseProduct { .. } => (1..3).contains(&position),
            _ => false,
        };
        let is_plain_use =
            |user: &Term| (0..user.operands.len()).any(|k| user.operands[k] == id && !looks_up(user, k));
        !self.program.outputs.contains(&id) && !self.program.terms.iter().any(is_plain_use)
    }

    /// A local copy of an input that a loop reads at every step, or else the input.
    fn near_for_loops(&self, b: &mut Builder, id: Id, window: Matrix) -> Matrix {
        let terms = self.program.terms.iter().enumerate();
        let mut in_loops =
            terms.filter(|(user, term)| self.scopes.of(*user).is_some() && term.operands.contains(&id));
        let own = !self.program[id].ty.systems().is_empty() && window.core.stored() <= LOOP_INPUT;
        if !own || window.core.is_scalar() || in_loops.clone().next().is_none() {
            return window;
        }
        // Lanes that share a system multiply by a vector fastest if they run down the columns.
        let times_vector = |(_, user): (Id, &Term)| {
            user.op == Op::Product && user.operands[0] == id && user.ty.core.cols == 1
        };
        if self.schedule.mapping == Mapping::Within
            && self.schedule.lanes > 1
            && window.core.is_dense()
            && window.core.cols > 1
            && in_loops.all(times_vector)
        {
            let turned = Matrix::local(b, &self.name(id), window.core.t());
            b.fill(turned.array, |_, j, i| window.at(i, j));
            return turned.t();
        }
        let near = Matrix::local(b, &self.name(id), window.core);
        b.push(Stmt::Copy { to: near.array, from: window.array });
        near
    }

    pub(super) fn name(&self, id: Id) -> String {
        stem(self.program, id).map_or(format!("t{id}"), |stem| stem + "_value")
    }

    /// The value in storage, where it is put if it is not there yet.
    fn stored(&self, b: &mut Builder, id: Id) -> Matrix {
        if let Value::Stored(matrix) = self.values[id] {
            return matrix;
        }
        let matrix = Matrix::local(b, &self.name(id), self.program[id].ty.core);
        self.store(b, matrix, id);
        matrix
    }

    fn call(&self, b: &mut Builder, routine: Routine, id: Id) -> Vec<Matrix> {
        let operands = &self.program[id].operands;
        let ports = routine.results(&self.program.operand_cores(id));
        let results: Vec<Matrix> = ports.iter().map(|port| Matrix::local(b, port.name, port.core)).collect();
        if routine.streams() {
            let [a, y] = [0, 1].map(|k| {
                move |b: &mut Builder, i: &Index, j: &Index| {
                    let entry = self.entry_or_zero(b, operands[k], i, j);
                    b.rounded("entry", entry)
                }
            });
            routine.stream(b, self.schedule, [&a, &y], &results);
            return results;
        }
        let operand = |(position, operand): (usize, &Id)| match ports
            .iter()
            .position(|port| port.seed == Some(position))
        {
            Some(seeded) => {
                self.store(b, results[seeded], *operand);
                results[seeded]
            }
            None => self.stored(b, *operand),
        };
        let operands: Vec<Matrix> = operands.iter().enumerate().map(operand).collect();
        routine.build(b, self.schedule, &operands, &results);
        results
    }
}
