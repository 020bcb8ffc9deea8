//! Which loops fit in one kernel. The others become sequences of launches.

use rustc_hash::FxHashMap;

use super::weight::{CAPACITY, weight};
use crate::graph::{Id, Op, Program, Scopes};
use crate::teams::Sharing;

pub(super) struct Loops {
    pub scopes: Scopes,
    /// For each loop that stays on chip, the weight of its body.
    on_chip: FxHashMap<Id, usize>,
}

impl Loops {
    pub fn new(program: &Program, fusion: bool) -> Loops {
        let scopes = program.scopes();
        let loops =
            (0..program.terms.len()).filter(|id| fusion && matches!(program[*id].op, Op::Loop { .. }));
        let mut on_chip: FxHashMap<Id, usize> =
            loops.filter(|id| !program.is_long(*id)).map(|id| (id, 0)).collect();
        for (id, term) in program.terms.iter().enumerate() {
            for around in scopes.around(id) {
                let Some(load) = on_chip.get_mut(&around) else { continue };
                *load += weight(program, id);
                let own_system = !term.op.crosses_systems()
                    && !matches!(program.sharing(id), Sharing::Alone | Sharing::Library)
                    && term.ty.systems() == program[around].ty.systems();
                if !own_system || program.is_long(id) || *load > 2 * CAPACITY {
                    on_chip.remove(&around);
                }
            }
        }
        Loops { scopes, on_chip }
    }

    /// Whether a term is a loop that runs as a sequence of launches.
    pub fn is_launched(&self, program: &Program, id: Id) -> bool {
        matches!(program[id].op, Op::Loop { .. }) && !self.on_chip.contains_key(&id)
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
            Op::Project { .. } => {
                let tuple = program[id].operands[0];
                self.is_launched(program, tuple) || program[tuple].op.blocked().is_some()
            }
            _ => false,
        }
    }
}
