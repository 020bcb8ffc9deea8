//! Factorisations that are a sequence of kernels, and work in place.

use fusemat_codegen::algorithms::blocked::Blocked;

use super::buffers::BufferId;
use crate::graph::{Id, Op, Program, Routine, Type};

/// A blocked factorisation, and how it connects to the rest of the program.
pub struct Panels {
    pub blocked: Blocked,
    /// The type of its operand.
    pub ty: Type,
    /// Those of [`Blocked::buffers`]. An earlier kernel leaves a copy of the operand in the first.
    pub buffers: Vec<BufferId>,
    /// Its term in the whole program.
    pub id: Id,
}

/// The factorisation that a term is, if it is a blocked one.
pub(super) fn blocked(program: &Program, id: Id) -> Option<Blocked> {
    if let Op::Routine(Routine::Blocked(blocked)) = program[id].op { Some(blocked) } else { None }
}
