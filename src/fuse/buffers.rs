//! The buffers of a plan, and where in them each stored value lies.

use std::cell::LazyCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::loops::Loops;
use crate::graph::{Id, Input, LoopId, Op, Program, Roles, Size, Strided, Type};

/// A buffer's position in its plan.
pub type BufferId = usize;

/// A block of main memory.
pub struct Buffer {
    pub bytes: Size,
    /// The input slot that supplies it, unless a kernel writes it.
    pub input: Option<usize>,
}

/// One member of a launched loop's state. `current` starts as `initial`, and takes over `next` after each step.
#[derive(Clone, Copy)]
pub struct Carried {
    pub initial: BufferId,
    pub current: BufferId,
    pub next: BufferId,
}

/// A value's buffer, and its strides there.
pub(super) type Location = (BufferId, Strided);

#[derive(Default)]
pub(super) struct Storage {
    pub buffers: Vec<Buffer>,
    pub outputs: Vec<BufferId>,
    /// Where values are written: once, unless they are several outputs.
    written: FxHashMap<Id, SmallVec<[Location; 1]>>,
    inputs: FxHashMap<usize, BufferId>,
    /// The state of each launched loop, by its id.
    carried: FxHashMap<LoopId, Vec<Carried>>,
    /// The series that the steps of each launched loop fill.
    pub stacked: FxHashMap<Id, Vec<BufferId>>,
    /// The buffers of each blocked factorisation.
    pub in_place: FxHashMap<Id, Vec<BufferId>>,
    /// The further copies of values that those overwrite, and so that nothing else may read.
    seeds: FxHashMap<Id, Vec<Location>>,
    /// For each term, whether it is read only with its batch axes moved, so that row-major order has no merit.
    is_turned: Vec<bool>,
}

impl Storage {
    pub fn new(program: &Program, destinations: &[Strided], loops: &Loops) -> Storage {
        let mut storage = Storage::for_outputs(program, destinations);
        for at in (0..program.terms.len()).filter(|at| loops.is_launched(program, *at)) {
            let (own, Roles { initial, next, emitted }) = program.loop_at(at);
            let member = |(initial, next): (&Id, &Id)| {
                let current = storage.add(program, *next, None);
                Carried {
                    initial: storage.add_destination(program, *initial),
                    current,
                    next: storage.add_destination(program, *next),
                }
            };
            let members = initial.iter().zip(next).map(member).collect();
            storage.carried.insert(own.id, members);

            let depth = loops.scopes.around(at).count();
            let series = |value: &Id| {
                let mut ty = program[*value].ty.clone();
                ty.batch.push(own.steps);
                storage.buffers.push(Buffer { bytes: ty.bytes(), input: None });
                let location = (storage.buffers.len() - 1, Strided::packed(&ty).at_step(depth));
                storage.written.entry(*value).or_default().push(location);
                storage.buffers.len() - 1
            };
            let series = emitted.iter().map(series).collect();
            storage.stacked.insert(at, series);
        }
        storage.add_factorisations(program, loops);
        storage.is_turned = turned(program);
        storage
    }

    fn add_factorisations(&mut self, program: &Program, loops: &Loops) {
        let uses = LazyCell::new(|| program.uses());
        for (id, blocked) in (0..program.terms.len()).filter_map(|id| Some((id, program[id].op.blocked()?))) {
            let operand = program[id].operands[0];
            let (ty, first) = (&program[operand].ty, self.buffers.len());
            let buffer = |core| Buffer { bytes: Type { core, ..ty.clone() }.bytes(), input: None };
            self.buffers.extend(blocked.buffers(ty.core).into_iter().map(buffer));
            self.in_place.insert(id, (first..self.buffers.len()).collect());
            self.seeds.entry(operand).or_default().push((first, Strided::packed(ty)));
            if uses[operand] > 1 && !loops.is_source(program, operand) && !self.written.contains_key(&operand)
            {
                self.add_destination(program, operand);
            }
        }
    }

    /// Gives each output a buffer. An output that only rearranges systems is no work: the value under it is
    /// written straight to where it will be seen.
    fn for_outputs(program: &Program, destinations: &[Strided]) -> Storage {
        let mut storage = Storage::default();
        for (position, output) in program.outputs.iter().enumerate() {
            let asked = destinations.get(position).cloned();
            let mut location = (*output, asked.unwrap_or_else(|| Strided::packed(&program[*output].ty)));
            let (mut id, mut strided, mut crossed) = (location.0, location.1.clone(), false);
            while let [operand] = program[id].operands[..] {
                let (term, below) = (&program[id], &program[operand].ty);
                strided = match term.op {
                    Op::Regroup(_) if strided == Strided::packed(&term.ty) => Strided::packed(below),
                    _ if term.op.is_rearrangement(below.core) => strided.unview(&term.op, below),
                    _ => break,
                };
                if program[operand].op == Op::Packed && strided != Strided::packed(below) {
                    break;
                }
                (id, crossed) = (operand, crossed || term.op.crosses_systems());
                if crossed {
                    location = (id, strided.clone());
                }
            }
            let buffer = storage.add(program, *output, None);
            storage.outputs.push(buffer);
            storage.written.entry(location.0).or_default().push((buffer, location.1));
        }
        storage
    }

    /// For each term, whether an output, a loop's state or a blocked factorisation is made of it.
    pub fn roots(&self, program: &Program) -> Vec<bool> {
        (0..program.terms.len()).map(|id| self.is_placed(id)).collect()
    }

    fn is_placed(&self, id: Id) -> bool {
        self.written.contains_key(&id) || self.seeds.contains_key(&id)
    }

    pub fn carried(&self, program: &Program, at: Id) -> Vec<Carried> {
        self.carried[&program.loop_at(at).0.id].clone()
    }

    /// Stores a value as its kernel finds an input of its shape, if nothing else has a claim on its order. Sweeps along
    /// each axis of a grid then all leave it as it lies.
    pub fn follow<'a>(&mut self, program: &Program, id: Id, mut inputs: impl Iterator<Item = &'a Input>) {
        let ty = &program[id].ty;
        if self.is_turned[id]
            && !self.is_placed(id)
            && let Some(like) = inputs.find(|input| input.ty == *ty && input.strided.is_gapless(ty))
        {
            let buffer = self.add(program, id, None);
            self.written.entry(id).or_default().push((buffer, like.strided.clone()));
        }
    }

    /// Where a kernel must write a value.
    pub fn destinations(&mut self, program: &Program, id: Id) -> SmallVec<[Location; 1]> {
        if !self.is_placed(id) {
            self.add_destination(program, id);
        }
        let seeds = self.seeds.get(&id).into_iter().flatten();
        self.written.get(&id).into_iter().flatten().chain(seeds).cloned().collect()
    }

    fn add_destination(&mut self, program: &Program, id: Id) -> BufferId {
        let buffer = self.add(program, id, None);
        self.written.entry(id).or_default().push((buffer, Strided::packed(&program[id].ty)));
        buffer
    }

    /// Where a kernel finds an input, a loop's state, or a value that an earlier kernel wrote.
    pub fn source(&mut self, program: &Program, loops: &Loops, id: Id) -> Location {
        let packed = |buffer: BufferId| (buffer, Strided::packed(&program[id].ty));
        let tuple = || program[id].operands[0];
        let input = match program[id].op {
            _ if !loops.is_source(program, id) => return self.written[&id][0].clone(),
            Op::Input(ref input) => input,
            Op::State { id, index, .. } => return packed(self.carried[&id][index].current),
            Op::Final { index, .. } => return packed(self.carried(program, tuple())[index].current),
            Op::Stacked { index, .. } => return packed(self.stacked[&tuple()][index]),
            Op::Project { index, .. } => return packed(self.in_place[&tuple()][index]),
            _ => unreachable!("nothing else is a source"),
        };
        if !self.inputs.contains_key(&input.slot) {
            let buffer = self.add(program, id, Some(input.slot));
            self.inputs.insert(input.slot, buffer);
        }
        (self.inputs[&input.slot], input.strided.clone())
    }

    fn add(&mut self, program: &Program, id: Id, input: Option<usize>) -> BufferId {
        self.buffers.push(Buffer { bytes: program[id].ty.bytes(), input });
        self.buffers.len() - 1
    }
}

fn turned(program: &Program) -> Vec<bool> {
    let mut is_turned: Vec<bool> = program.terms.iter().map(|term| term.op != Op::Packed).collect();
    program.outputs.iter().for_each(|id| is_turned[*id] = false);
    for (id, term) in program.terms.iter().enumerate().rev() {
        for &operand in &term.operands {
            let passes_on = is_turned[id] && term.op.is_rearrangement(program[operand].ty.core);
            is_turned[operand] &= passes_on || matches!(term.op, Op::MoveBatchAxis { .. });
        }
    }
    is_turned
}
