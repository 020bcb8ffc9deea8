//! Mappings decide what a worker is and where each array lives, and lower the team IR to the loop IR.

pub(crate) mod cpu;
pub(crate) mod gpu;
pub(crate) mod pairs;
mod stage;
pub(crate) mod sums;

/// How a batch is dealt to teams. On a GPU, a launch has one block for each team.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The systems that one team takes.
    pub systems: usize,
    /// The launch argument that counts the teams of one system, if it is shared among several.
    pub parts: Option<usize>,
    /// The threads of a block; 1 on a CPU.
    pub threads: usize,
    /// The blocks that the compiler must leave registers for on one multiprocessor; 0 on a CPU.
    pub resident: usize,
    /// The dynamic shared memory of a block.
    pub shared_bytes: usize,
    /// The scratch memory that one running team needs, aligned to 64 bytes.
    pub scratch_bytes: usize,
    /// The bytes of scratch that one team moves to and from main memory: each byte is written, then read.
    pub scratch_traffic: usize,
}

impl Launch {
    /// The number of teams, given the launch's integer arguments.
    pub fn teams(&self, sizes: &[i64]) -> usize {
        let parts = self.parts.map_or(1, |position| sizes[position] as usize);
        (sizes[crate::ir::team::SYSTEMS] as usize).div_ceil(self.systems) * parts
    }
}
