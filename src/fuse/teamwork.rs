//! Whether a kernel gives each system to one team or shares its rows among several, as operations join it.

use fusemat_codegen::Target;

use crate::graph::{Core, Id, Op, Program, Routine};
use crate::teams::{SMALL, Sharing, Split, parts};

/// What the operations of a kernel allow so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Teamwork {
    /// The rows that its operations run over, and the number of teams that a reduction has fixed.
    rows: Option<usize>,
    parts: Option<usize>,
    /// Whether some operation needs rows other than its own, or the whole system.
    entangled: bool,
    /// The largest long value, which would be slow on one team.
    long: Option<Core>,
    /// Whether something long is heavy enough to be worth a kernel boundary in any case.
    insists: bool,
    /// Whether one team has long work that cannot be shared, such as a solve. Cheap work then may as well join it.
    anchored: bool,
    closed: bool,
    /// Whether this is a call of the library, and no kernel.
    pub library: bool,
}

impl Teamwork {
    /// The teamwork of a step that no operation can join.
    pub fn closed() -> Teamwork {
        Teamwork { closed: true, ..Teamwork::default() }
    }

    /// The teamwork with one more term, whose readers here need `other_rows` of it or not, if it can have it.
    pub fn with(
        mut self,
        program: &Program,
        id: Id,
        (heavy, other_rows): (bool, bool),
        first: bool,
    ) -> Option<Teamwork> {
        let is_long = program.is_long(id);
        match program.sharing(id) {
            Sharing::Library => {
                // Factors can stay in the cache for the routine that uses them.
                let factors = matches!(
                    program[id].op.bare(),
                    Op::Routine(Routine::Lu | Routine::Cholesky | Routine::Qr)
                );
                return (first || self.library && factors)
                    .then(|| Teamwork { library: true, ..Teamwork::closed() });
            }
            _ if self.closed => return None,
            Sharing::Alone => return first.then(Teamwork::closed),
            Sharing::Redone => {}
            Sharing::Whole => (self.entangled, self.anchored) = (true, self.anchored || is_long),
            Sharing::Rows { rows, parts } => {
                let agrees =
                    |known: Option<usize>, own: Option<usize>| known.zip(own).is_none_or(|(a, b)| a == b);
                self.entangled |= other_rows || !agrees(self.rows, Some(rows)) || !agrees(self.parts, parts);
                (self.rows, self.parts) = (Some(rows), parts.or(self.parts));
                self.insists |= parts.is_some() || is_long && heavy;
                let cores = program[id].operands.iter().chain([&id]).map(|id| program[*id].ty.core);
                let largest = cores.filter(|_| is_long).chain(self.long).max_by_key(|core| core.stored());
                self.long = largest;
            }
        }
        let wants_teams = self.insists || self.long.is_some() && !self.anchored;
        (!(self.entangled && wants_teams)).then_some(self)
    }

    pub fn split(self, systems: u64, target: Target) -> Option<Split> {
        let rows = self.rows.filter(|_| !self.entangled)?;
        // Each team of a product reads all of the other operand, which must stay small beside its own rows.
        let most = if self.insists && rows > SMALL { rows / 16 } else { rows };
        Some(Split {
            rows,
            parts: self.parts.or(self.long.map(|long| parts(long, systems, target).min(most).max(1)))?,
        })
    }
}
