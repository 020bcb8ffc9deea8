//! Expressions as the planner sees them: a list of terms, each after its operands.

use std::hash::BuildHasher;
use std::ops::Index;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::{Binary, Core, Op, Routine, Ty, Type, Unary, cost};

/// A term's position in its program.
pub type Id = usize;

/// One operation of a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub op: Op,
    pub operands: SmallVec<[Id; 2]>,
    pub ty: Type,
    /// The user's name for it, which may be any text.
    pub label: Option<Arc<str>>,
}

/// A DAG of operations, with no data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    pub terms: Vec<Term>,
    pub outputs: Vec<Id>,
}

impl Index<Id> for Program {
    type Output = Term;
    fn index(&self, id: Id) -> &Term {
        &self.terms[id]
    }
}

impl Program {
    /// The cores of a term's operands.
    pub fn operand_cores(&self, id: Id) -> SmallVec<[Core; 3]> {
        self[id].operands.iter().map(|operand| self[*operand].ty.core).collect()
    }

    /// A term's arithmetic for one of its systems.
    pub fn flops(&self, id: Id) -> u64 {
        cost::flops(&self[id].op, self[id].ty.core, &self.operand_cores(id))
    }

    /// How often each term is an output, or an operand of a term that an output needs.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.terms.len()];
        self.outputs.iter().for_each(|id| uses[*id] += 1);
        for (id, term) in self.terms.iter().enumerate().rev() {
            if uses[id] > 0 {
                term.operands.iter().for_each(|operand| uses[*operand] += 1);
            }
        }
        uses
    }

    /// For each term, a hash of all that it is made of, which is the same in any program.
    pub fn fingerprints(&self) -> Vec<u64> {
        let mut all: Vec<u64> = Vec::with_capacity(self.terms.len());
        for term in &self.terms {
            let operands: SmallVec<[u64; 3]> = term.operands.iter().map(|operand| all[*operand]).collect();
            all.push(FxBuildHasher.hash_one((&term.op, operands)));
        }
        all
    }

    /// Whether any operation passes a test, which lets a pass skip a program that it would not change.
    pub fn has(&self, test: impl Fn(&Op) -> bool) -> bool {
        self.terms.iter().any(|term| test(&term.op))
    }

    /// A new program, in which `translate(writer, id, operands)` stands for each term that an output needs.
    pub fn transform(&self, mut translate: impl FnMut(&mut Writer, Id, &[Id]) -> Id) -> Program {
        let mut writer = Writer::default();
        writer.program.terms.reserve(self.terms.len());
        writer.known.reserve(self.terms.len());
        let mut new = vec![0; self.terms.len()];
        for (id, _) in self.uses().into_iter().enumerate().filter(|(_, uses)| *uses > 0) {
            let operands: SmallVec<[Id; 3]> = self[id].operands.iter().map(|operand| new[*operand]).collect();
            new[id] = translate(&mut writer, id, &operands);
            writer.label(new[id], &self[id].label);
        }
        writer.finish(self.outputs.iter().map(|id| new[*id]).collect())
    }
}

/// A routine's results, under the names that [`Routine::results`] gives them.
pub struct Results(Vec<(&'static str, Id)>);

impl Index<&str> for Results {
    type Output = Id;
    fn index(&self, name: &str) -> &Id {
        let found = self.0.iter().find(|(own, _)| *own == name);
        &found.unwrap_or_else(|| panic!("no result is named `{name}` in {:?}", self.0)).1
    }
}

impl Results {
    /// All of them, in order.
    pub fn all(self) -> Vec<Id> {
        self.0.into_iter().map(|(_, id)| id).collect()
    }
}

/// Writes a program, in which equal terms are one.
#[derive(Default)]
pub struct Writer {
    program: Program,
    known: FxHashMap<(Op, SmallVec<[Id; 2]>), Id>,
}

impl Index<Id> for Writer {
    type Output = Term;
    fn index(&self, id: Id) -> &Term {
        &self.program[id]
    }
}

impl Writer {
    /// Applies an operation to operands that suit it.
    pub fn add(&mut self, op: Op, operands: &[Id]) -> Id {
        let terms = &mut self.program.terms;
        *self.known.entry((op, operands.into())).or_insert_with_key(|(op, operands)| {
            let types: SmallVec<[&Type; 3]> = operands.iter().map(|id| &terms[*id].ty).collect();
            let ty = op
                .infer(&types)
                .unwrap_or_else(|fault| panic!("the planner wrote {op:?} of {types:?}: {fault}"));
            drop(types);
            terms.push(Term { op: op.clone(), operands: operands.clone(), ty, label: None });
            terms.len() - 1
        })
    }

    /// The [fingerprints](Program::fingerprints) of all that has been written.
    pub fn fingerprints(&self) -> Vec<u64> {
        self.program.fingerprints()
    }

    /// Gives a term a label, unless it has one.
    pub fn label(&mut self, id: Id, label: &Option<Arc<str>>) {
        let own = &mut self.program.terms[id].label;
        *own = own.take().or_else(|| label.clone());
    }

    /// A scalar that is written into the kernel.
    pub fn number(&mut self, ty: Ty, value: f64) -> Id {
        self.add(Op::fill(value, ty, 1, 1), &[])
    }

    /// The conjugate, which a real is of itself.
    pub fn conj(&mut self, x: Id) -> Id {
        if self[x].ty.core.ty.is_complex() { self.unary(Unary::Conj, x) } else { x }
    }

    /// The same numbers, as entries of this type.
    pub fn cast(&mut self, x: Id, ty: Ty) -> Id {
        if self[x].ty.core.ty == ty { x } else { self.add(Op::Cast(ty), &[x]) }
    }

    pub fn unary(&mut self, op: Unary, x: Id) -> Id {
        self.add(Op::Unary(op), &[x])
    }

    pub fn binary(&mut self, op: Binary, x: Id, y: Id) -> Id {
        self.add(Op::Binary(op), &[x, y])
    }

    /// `op(x, number)`.
    pub fn with_number(&mut self, op: Binary, x: Id, number: f64) -> Id {
        let number = self.number(self[x].ty.core.ty, number);
        self.binary(op, x, number)
    }

    pub fn select(&mut self, mask: Id, then: Id, otherwise: Id) -> Id {
        self.add(Op::Select { whole: false }, &[mask, then, otherwise])
    }

    /// `x`, with exactly the batch axes of `like`.
    pub fn broadcast(&mut self, x: Id, like: Id) -> Id {
        let batch = self[like].ty.batch.clone();
        if self[x].ty.batch == batch { x } else { self.add(Op::Broadcast(batch), &[x]) }
    }

    /// `x` without a batch axis of length 1.
    pub fn without_axis(&mut self, x: Id, axis: usize) -> Id {
        if self[x].op == Op::InsertBatchAxis(axis) {
            self[x].operands[0]
        } else {
            self.add(Op::RemoveBatchAxis(axis), &[x])
        }
    }

    /// `x`, with the batch that it and `other` broadcast to.
    pub fn broadcast_with(&mut self, x: Id, other: Id) -> Id {
        match Type::broadcast([&self[x].ty, &self[other].ty]) {
            Some(batch) if batch != self[x].ty.batch => self.add(Op::Broadcast(batch), &[x]),
            _ => x,
        }
    }

    /// `x`, with leading axes of length 1 up to this many batch axes.
    pub fn with_batch_axes(&mut self, x: Id, axes: usize) -> Id {
        (self[x].ty.batch.len()..axes).fold(x, |x, _| self.add(Op::InsertBatchAxis(0), &[x]))
    }

    /// The entries of a dense `x` in another shape, by a view that needs only other strides if there is one.
    pub fn reshape(&mut self, x: Id, rows: usize, cols: usize) -> Id {
        let core = self[x].ty.core;
        match self[x].op {
            _ if (core.rows, core.cols) == (rows, cols) => x,
            Op::Reshape { .. } => self.reshape(self[x].operands[0], rows, cols),
            _ if (core.cols, core.rows) == (rows, cols) && rows.min(cols) == 1 => self.transpose(x),
            _ => self.add(Op::Reshape { rows, cols }, &[x]),
        }
    }

    pub fn transpose(&mut self, x: Id) -> Id {
        if self[x].op == Op::Transpose { self[x].operands[0] } else { self.add(Op::Transpose, &[x]) }
    }

    /// The entries of a dense `x` as one row.
    pub fn flatten(&mut self, x: Id) -> Id {
        self.reshape(x, 1, self[x].ty.core.stored())
    }

    /// Applies a routine, and gives its results.
    pub fn routine(&mut self, routine: Routine, operands: &[Id]) -> Results {
        let tuple = self.add(Op::Routine(routine), operands);
        let ports = routine.results(&self.program.operand_cores(tuple)).into_iter().enumerate();
        Results(
            ports
                .map(|(index, port)| (port.name, self.add(Op::Project { index, core: port.core }, &[tuple])))
                .collect(),
        )
    }

    /// The program with these outputs, and no term that they do not need.
    pub fn finish(self, outputs: Vec<Id>) -> Program {
        let mut program = Program { outputs, ..self.program };
        let uses = program.uses();
        let new: Vec<Id> =
            uses.iter().scan(0, |next, uses| Some(std::mem::replace(next, *next + uses.min(&1)))).collect();
        let mut needed = uses.iter();
        program.terms.retain(|_| needed.next() > Some(&0));
        let mentions =
            program.terms.iter_mut().flat_map(|term| &mut term.operands).chain(&mut program.outputs);
        mentions.for_each(|id| *id = new[*id]);
        program
    }
}
