//! Loops that stay on chip: the state lives in local arrays and variables for all the steps.

use fusemat_codegen::algorithms::Matrix;
use fusemat_codegen::ir::Builder;
use fusemat_codegen::ir::team::{Stmt, Var};

use super::{Lowering, Value};
use crate::graph::{Extent, Id, Op, Size};

/// Where one member of the state is kept.
#[derive(Clone, Copy)]
enum Member {
    Scalar(Var),
    Stored(Matrix),
}

impl Lowering<'_> {
    /// Writes the loop `at`, and gives its final state.
    pub(super) fn on_chip(
        &mut self,
        b: &mut Builder,
        at: Id,
        (id, steps, exits): (u64, Extent, bool),
    ) -> Vec<Value> {
        let program = self.program;
        let (initial, next) = program.loop_states(at);
        let start = |(index, initial): (usize, &Id)| {
            let (core, name) = (program[*initial].ty.core, format!("state{index}"));
            if core.is_scalar() {
                let value = self.scalar(b, *initial);
                return Member::Scalar(b.var(if exits && index == 0 { "active" } else { &name }, value));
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
            if let Op::State { id: own, index, .. } = term.op
                && own == id
            {
                self.values[state] = value(&members[index]);
            }
        }

        let range = (0, self.signature.size(b, "steps", &[Size::of(&[steps])]));
        let step = |b: &mut Builder, _| {
            self.scope(b, Some(at));
            self.advance(b, &members, next);
        };
        match members[0] {
            Member::Scalar(active) if exits => b.repeat("step", range, active, step),
            _ => b.sequence("step", range, step),
        }
        members.iter().map(value).collect()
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
            Value::Scalar(_) | Value::Tuple(_) | Value::Table(_) | Value::Along(..) => false,
        }
    }
}
