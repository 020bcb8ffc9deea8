//! Which loops fit in one kernel. The others become sequences of launches.

use rustc_hash::FxHashMap;

use super::weight::{LOOP_CAPACITY, weight};
use crate::graph::{Id, Op, Program, Scopes};
use crate::teams::Sharing;

/// What reading an argument adds to the weight of a body, since a GPU kernel takes only so many.
const ARGUMENT: usize = 5;

pub(super) struct Loops {
    pub scopes: Scopes,
    /// For each loop that stays on chip, the weight of its body.
    on_chip: FxHashMap<Id, usize>,
}

impl Loops {
    pub fn new(program: &Program, fusion: bool) -> Loops {
        let scopes = program.scopes();
        let loops = program.loops().map(|(at, _)| at).filter(|at| fusion && !program.is_long(*at));
        let mut on_chip: FxHashMap<Id, usize> = loops.map(|at| (at, 0)).collect();
        for (id, term) in program.terms.iter().enumerate() {
            if !has_batch_of_its_loop(program, id) {
                on_chip.remove(&term.operands[0]);
            }
            // A series lies in memory, so a loop that makes one at each step is a sequence of launches.
            if let Some(series) = series_of(program, id) {
                scopes.around(series).for_each(|around| _ = on_chip.remove(&around));
            }
            let launches = term.op.is_member()
                && program[term.operands[0]].op.as_loop().is_some_and(|own| !own.is_inner())
                && !on_chip.contains_key(&term.operands[0]);
            for around in scopes.around(id) {
                let Some(load) = on_chip.get_mut(&around) else { continue };
                let is_argument = |x: &&Id| matches!(program[**x].op, Op::Input(_) | Op::Constant { .. });
                *load += weight(program, id) + ARGUMENT * term.operands.iter().filter(is_argument).count();
                let own_system = !term.op.crosses_systems()
                    && !matches!(program.sharing(id), Sharing::Alone | Sharing::Library);
                if launches || !own_system || program.is_long(id) || *load > LOOP_CAPACITY {
                    on_chip.remove(&around);
                }
            }
        }
        on_chip.extend(program.loops().filter(|(_, own)| own.is_inner()).map(|(at, _)| (at, 0)));
        Loops { scopes, on_chip }
    }

    /// Whether a term is a loop that runs as a sequence of launches.
    pub fn is_launched(&self, program: &Program, id: Id) -> bool {
        program[id].op.as_loop().is_some() && !self.on_chip.contains_key(&id)
    }

    /// The outermost loop on chip whose body holds a term.
    pub fn chip_around(&self, id: Id) -> Option<Id> {
        self.scopes.around(id).take_while(|around| self.on_chip.contains_key(around)).last()
    }

    /// Whether a term is in memory without any kernel of its scope having put it there.
    pub fn is_source(&self, program: &Program, id: Id) -> bool {
        match program[id].op {
            Op::Input(_) => true,
            Op::State { .. } => self.chip_around(id).is_none(),
            Op::Final { .. } | Op::Stacked { .. } => self.is_launched(program, program[id].operands[0]),
            Op::Project { .. } => program[program[id].operands[0]].op.blocked().is_some(),
            _ => false,
        }
    }

    /// If a term reads a series in a launched loop, the number of loops around that one.
    pub fn launched_step(&self, program: &Program, id: Id) -> Option<usize> {
        let is_launched = matches!(program[id].op, Op::AtStep { .. }) && self.chip_of(program, id).is_none();
        is_launched.then(|| self.scopes.around(self.owner(program, id)).count())
    }

    fn chip_of(&self, program: &Program, id: Id) -> Option<Id> {
        Some(self.owner(program, id)).filter(|at| self.on_chip.contains_key(at))
    }

    /// The loop that a term varies with by itself.
    fn owner(&self, program: &Program, id: Id) -> Id {
        let is_own = |at: &Id| Some(program.loop_at(*at).0.id) == program[id].op.varies_with();
        self.scopes.around(id).find(is_own).expect("a step is read inside its loop")
    }
}

/// The series that a term reads or is. A table counts as one.
fn series_of(program: &Program, id: Id) -> Option<Id> {
    match program[id].op {
        Op::AtStep { .. } | Op::AtTurn { .. } | Op::Take => Some(program[id].operands[0]),
        Op::Stacked { .. } => Some(id),
        _ => None,
    }
}

/// False for a loop's result that several of its systems share, and that they would all write.
fn has_batch_of_its_loop(program: &Program, id: Id) -> bool {
    let term = &program[id];
    let each = match term.op {
        Op::Final { .. } => id,
        Op::Stacked { index, .. } => program.loop_at(term.operands[0]).1.emitted[index],
        _ => return true,
    };
    program[each].ty.systems() == program[term.operands[0]].ty.systems()
}
