//! Which values are long enough for several teams to share one system, and how each operation can be shared.

use fusemat_codegen::Target;

use crate::graph::{Access, BatchClass, Batching, Core, Id, Op, Program, Type};

/// Work on values this small is cheap enough for every team of a system to redo.
pub const SMALL: usize = 64;
/// Beyond this a system no longer stays on chip: in a GPU's shared memory, or a CPU's L1 and L2 caches.
const LONG_ENTRIES: usize = 1 << 15;
/// Solvers keep several vectors at once, so those count as long sooner.
const LONG_VECTOR: usize = 1 << 13;
/// In a batch of this class there is a team for every core already, and only far larger systems are worth sharing.
const PLENTY: BatchClass = BatchClass::Some;
/// The least that is worth a team.
const PART_ENTRIES: usize = 4096;
/// While a GPU has idle multiprocessors, a team is worth as little as an entry for each of its threads.
const IDLE_PART_ENTRIES: usize = 256;
/// About as many as a large GPU has: an A100 has 108, and an H100 132.
const MULTIPROCESSORS: u64 = 128;

/// How a kernel's rows are dealt out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Split {
    pub rows: usize,
    pub parts: usize,
}

/// How many teams share a value in a batch of so many `systems`. Every reader of a reduction folds this many numbers,
/// so it is no more than fills the machine, and a power of two so that few kernels differ by it.
pub fn parts(core: Core, systems: u64, target: Target) -> usize {
    let (most, idle) = match target {
        Target::Cpu { .. } => (64, 0),
        Target::Cuda { .. } => (512, (MULTIPROCESSORS / systems.max(1)) as usize),
    };
    let worth = (core.stored() / PART_ENTRIES).max(idle.min(core.stored() / IDLE_PART_ENTRIES));
    1 << worth.min(core.rows).clamp(1, most).ilog2()
}

impl Type {
    pub fn is_long(&self) -> bool {
        let scale = if BatchClass::of(self.typical_systems()) >= PLENTY { 32 } else { 1 };
        self.core.stored()
            > scale * if self.core.rows.min(self.core.cols) == 1 { LONG_VECTOR } else { LONG_ENTRIES }
    }
}

/// How a term's work can be dealt to several teams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Every team does all of it.
    Redone,
    /// Each team takes a run of these rows; `parts` is the number of teams, if the term depends on it.
    Rows { rows: usize, parts: Option<usize> },
    /// One team must do it.
    Whole,
    /// It needs a kernel to itself, or several.
    Alone,
    /// It is no kernel's, and the library deals it to threads.
    Library,
}

impl Program {
    pub fn sharing(&self, id: Id) -> Sharing {
        let term = &self[id];
        let small = |id: &Id| self[*id].ty.core.stored() <= SMALL;
        let description = term.op.describe();
        match description.access {
            _ if description.batching == Batching::Folds => Sharing::Alone,
            Access::Launches => Sharing::Alone,
            Access::Runs(parts) => {
                Sharing::Rows { rows: self[term.operands[0]].ty.core.rows, parts: Some(parts) }
            }
            Access::Library => Sharing::Library,
            Access::Loop => Sharing::Whole,
            Access::Combination | Access::Member if small(&id) => Sharing::Redone,
            _ if small(&id) && term.operands.iter().all(small) => Sharing::Redone,
            Access::Whole | Access::Member => Sharing::Whole,
            Access::Source
            | Access::Marker
            | Access::Elementwise
            | Access::View(_)
            | Access::Assembly
            | Access::Contraction
            | Access::Combination => Sharing::Rows { rows: term.ty.core.rows, parts: None },
        }
    }

    /// Whether a term or one of its operands is long.
    pub fn is_long(&self, id: Id) -> bool {
        let reads_long = || self[id].operands.iter().any(|operand| self[*operand].ty.is_long());
        self[id].ty.is_long() || !self[id].op.is_view() && reads_long()
    }

    /// Whether each row of a term needs only the same row of operand `position`, and each entry of it once.
    pub fn keeps_rows(&self, id: Id, position: usize) -> bool {
        let term = &self[id];
        match term.op {
            Op::Product | Op::SymmetricProduct => {
                position == 0 && (term.ty.core.cols == 1 || self[term.operands[0]].ty.core.cols == 1)
            }
            Op::Assume(structure) => !structure.mirrors(),

            Op::Block { across } => across == term.operands.len(),
            Op::Densify | Op::Broadcast(_) | Op::FromDiagonal(0) | Op::Diagonal(0) => {
                term.ty.core.rows == self[term.operands[0]].ty.core.rows
            }
            Op::PartialReduce { .. } | Op::PartialProduct { .. } => true,
            _ => term.op.is_elementwise(),
        }
    }
}
