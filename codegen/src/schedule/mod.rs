//! All that changes a kernel's speed and not its meaning, and the model that gives the defaults.

mod batch;
mod candidates;
mod cpu;
mod fields;
pub(crate) mod gpu;

use std::fmt;

pub use batch::BatchClass;
pub use candidates::{Knob, Space};
pub use fields::Fields;

use crate::ir::team::Kernel;

/// The machine that a kernel is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// A CPU with SIMD registers.
    Cpu(Processor),
    /// An NVIDIA GPU.
    Cuda {
        /// The compute capability: 90 for `sm_90`.
        arch: u32,
    },
}

/// What the default schedules ask of a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Processor {
    /// The width of a register.
    pub vector_bytes: usize,
    /// How many there are.
    pub registers: usize,
    /// Whether it works on a register in two halves, so that vectors of half the width are as fast.
    pub halves: bool,
    /// How many bytes of a batch to have on their way from memory.
    pub lookahead: usize,
    /// Whether its own prefetcher outruns a program's on straight runs.
    pub runs_ahead: bool,
    /// If its streaming stores are faster than others, the most bytes of a tile that it pays to put in order for them.
    pub outbox: Option<usize>,
}

/// What a worker of the team is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mapping {
    /// CPU: each SIMD lane does all of one system's work.
    Lanes,
    /// CPU: the lanes share one system's parallel loops.
    Within,
    /// GPU: each thread does all of one system's work.
    Thread,
    /// GPU: some lanes of a warp share a system, and each holds rows of it in registers.
    SubWarp,
    /// GPU: the threads of a block share one system's parallel loops.
    Block,
}

impl Mapping {
    /// Whether one instruction stream does a system's whole work, so that summing into a register beats
    /// updating many rows at once.
    pub fn is_serial(self) -> bool {
        matches!(self, Mapping::Lanes | Mapping::Within | Mapping::Thread)
    }
}

impl fmt::Display for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Mapping::Lanes => "a SIMD lane per system",
            Mapping::Within => "SIMD within each system",
            Mapping::Thread => "a thread per system",
            Mapping::SubWarp => "a sub-warp per system",
            Mapping::Block => "a block per system",
        })
    }
}

/// When an LU factorisation brings a panel's eliminations to the rest of the matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Formulation {
    /// At once, to all that lies on its right.
    RightLooking,
    /// To each later panel, just before that one is factored.
    LeftLooking,
    /// To each later panel and to the rows of U beside it, so that every entry is updated once.
    Crout,
    /// At once, with each row staying in one worker's registers, and the pivot's row broadcast at every step. It is for
    /// teams of GPU threads, and covers Cholesky too. A matrix that is too large for their registers is right-looking.
    DealtRows,
}

/// How a GPU brings its inputs into shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loads {
    /// Through registers, each just before it is needed.
    Plain,
    /// By asynchronous copies, as many inputs at once as there is room for. It takes sm_80.
    Async,
}

/// The order of the loops in a triangular solve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Substitution {
    /// Each unknown is one inner product with a row.
    Rows,
    /// Each new unknown is subtracted from all the other rows at once.
    Columns,
    /// By rows, but by columns for one right-hand side where those are contiguous.
    AlongStorage,
    /// By rows, with several long sums side by side and the newest unknown last, to hide the latency of each.
    Overlapped,
}

/// How a CPU writes its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stores {
    /// Through the caches, which read each line first and keep it for the next kernel.
    Cached,
    /// Past the caches, where the processor can. It saves a read of each line, but on some processors is slower.
    Streaming,
    /// Past the caches in a launch whose outputs would overflow them, and through them in any other.
    BySize,
}

impl Stores {
    /// Outputs of this size have left the last cache by the time that anything reads them.
    const OVERFLOWING_BYTES: usize = 32 << 20;

    /// The fewest systems that the kernel writes past the caches, if it ever does.
    pub(crate) fn streams_from(self, kernel: &Kernel) -> Option<usize> {
        match self {
            Stores::Cached => None,
            Stores::Streaming => Some(0),
            Stores::BySize => Some(Self::OVERFLOWING_BYTES.div_ceil(kernel.traffic().1.max(1))),
        }
    }
}

/// One kernel's choices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    /// What a worker is.
    pub mapping: Mapping,
    /// The lanes of a SIMD vector; on a GPU, the threads that share a system.
    pub lanes: usize,
    /// With a lane per system, the tiles of systems whose instructions alternate, so that each fills the other's
    /// waits; elsewhere 1.
    pub tiles: usize,
    /// With a lane per system and one tile, the tiles that take turns in a loop of the user's; or else 1.
    pub queue: usize,
    /// The threads of a block; 1 on a CPU.
    pub threads: usize,
    /// The most statements that a loop is unrolled to.
    pub unroll: u64,
    /// The most running sums that one worker holds in registers for a product.
    pub accumulators: usize,
    /// The columns of a factorisation's panel; 0 for no panels.
    pub panel: usize,
    /// The order of an LU factorisation's updates.
    pub formulation: Formulation,
    /// How many bytes of all buffers together are prefetched ahead, and at least one team's; 0 for no prefetching.
    pub prefetch: usize,
    /// How outputs are written on a CPU.
    pub stores: Stores,
    /// How inputs are read on a GPU.
    pub loads: Loads,
    /// The 32-bit registers that a GPU thread may give to arrays.
    pub registers: usize,
    /// The registers that a GPU thread is sure to have beside its arrays. With fewer, more blocks run at once.
    pub headroom: usize,
    /// Whether a warp finds its largest integer in one instruction. It takes sm_80.
    pub warp_reductions: bool,
    /// The most shared memory that a block may take; 0 on a CPU.
    pub shared_bytes: usize,

    // The rest follow from the team: see `with_team`.
    /// The order of a triangular solve's loops.
    pub substitution: Substitution,
    /// How many of an elimination's last rows are pivoted by pairwise exchanges, and not by a search and a swap.
    pub traded_rows: usize,
    /// Whether Cholesky finishes the rows below a panel one by one, and not a column at a time.
    pub panel_by_rows: bool,
    /// The runs of rows that cyclic reduction cuts a tridiagonal system into: a power of two.
    pub runs: usize,
}

/// With a lane per system, an exchange costs a pass for each row, where a swap costs a dearer one for each lane.
/// These are the fewest and the most rows for which exchanges win.
const TRADED_ROWS: (usize, usize) = (8, 16);
/// The runs of a tridiagonal system that has one worker.
const SERIAL_RUNS: usize = 32;

impl Schedule {
    /// The textbook's loops, with nothing blocked or unrolled.
    pub fn plain() -> Schedule {
        Schedule {
            mapping: Mapping::Within,
            lanes: 1,
            tiles: 1,
            queue: 1,
            threads: 1,
            unroll: 0,
            accumulators: 1,
            panel: 0,
            formulation: Formulation::RightLooking,
            prefetch: 0,
            stores: Stores::Cached,
            loads: Loads::Plain,
            registers: 0,
            headroom: 0,
            warp_reductions: false,
            shared_bytes: 0,
            substitution: Substitution::AlongStorage,
            traded_rows: 0,
            panel_by_rows: false,
            runs: SERIAL_RUNS,
        }
    }

    /// This schedule with another team, and the loop orders that suit it. Algorithms read those, and never the mapping.
    pub fn with_team(self, mapping: Mapping, lanes: usize, threads: usize) -> Schedule {
        let per_lane = mapping == Mapping::Lanes;
        Schedule {
            mapping,
            lanes,
            threads,
            substitution: match mapping {
                Mapping::Lanes => Substitution::Overlapped,
                Mapping::Within => Substitution::AlongStorage,
                Mapping::Thread => Substitution::Rows,
                Mapping::SubWarp | Mapping::Block => Substitution::Columns,
            },
            traded_rows: if per_lane {
                (lanes.saturating_mul(3) / 2).clamp(TRADED_ROWS.0, TRADED_ROWS.1)
            } else {
                0
            },
            panel_by_rows: per_lane,
            runs: if mapping.is_serial() { SERIAL_RUNS } else { lanes },
            ..self
        }
    }

    /// This schedule with the loop orders that suit its own team.
    fn settled(self) -> Schedule {
        self.with_team(self.mapping, self.lanes, self.threads)
    }

    /// The default for a kernel written to the plain schedule and a batch of this class.
    pub fn choose(kernel: &Kernel, target: Target, systems: BatchClass) -> Schedule {
        let chosen = match target {
            Target::Cpu(processor) => cpu::choose(kernel, processor, systems),
            Target::Cuda { arch } => gpu::choose(kernel, arch, systems),
        };
        chosen.settled()
    }
}
