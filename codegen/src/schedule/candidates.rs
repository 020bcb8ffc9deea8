//! The schedules that a kernel may have beside its default: those that a tuner tries, and a store may ask for.
//!
//! A *team* is a schedule's mapping, lanes and threads, which only make sense together. The other fields are free
//! within their bounds. A schedule outside this space is never generated, whoever asks for it.

use super::gpu::{
    ARRAY_REGISTERS, FIXED_HEADROOM, HEADROOM, ITERATING_REGISTERS, MOST_REGISTERS, MOST_ROWS, WARP,
    WARP_BYTES, lanes_to_fit, suits_one_thread,
};
use super::{BatchClass, Formulation, Loads, Mapping, Schedule, Stores, Target};
use crate::ir::live::peak;
use crate::ir::team::{Array, Kernel};

/// The most that a tile of systems, one to a lane, may take of a CPU thread's scratch memory.
const MOST_TILE_BYTES: usize = 16 << 20;
/// Bounds on the free fields, which keep a build to seconds.
const MOST_UNROLL: u64 = 8192;
const MOST_ACCUMULATORS: usize = 32;
const MOST_TILES: usize = 2;
const MOST_PANEL: usize = 32;
const MOST_PREFETCH: usize = 1 << 20;

/// The threads of a block, where each warp has systems of its own.
const BLOCK_SIZES: [usize; 4] = [32, 64, 128, 256];

type Team = (Mapping, usize, usize);

/// One choice, which a tuner settles before it turns to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Knob {
    /// The mapping, with its lanes and threads.
    Team,
    Prefetch,
    Stores,
    Loads,
    Registers,
    Tiles,
    Panel,
    Unroll,
    Accumulators,
    Formulation,
}

impl Knob {
    /// Those that matter most come first, since a budget may run out.
    pub const ALL: &[Knob] = &[
        Knob::Team,
        Knob::Prefetch,
        Knob::Stores,
        Knob::Loads,
        Knob::Registers,
        Knob::Tiles,
        Knob::Panel,
        Knob::Unroll,
        Knob::Accumulators,
        Knob::Formulation,
    ];
}

/// The schedules that fit one kernel on one target.
#[derive(Clone, Debug)]
pub struct Space {
    /// What the model chooses.
    pub default: Schedule,
    on_cpu: bool,
    /// Whether the kernel is written for its default, and has no other schedule.
    fixed: bool,
    /// Whether it has more than scalars to keep in registers.
    has_arrays: bool,
    teams: Vec<Team>,
}

impl Space {
    /// The space of a kernel written to the plain schedule, for a batch of this class.
    pub fn of(kernel: &Kernel, target: Target, systems: BatchClass) -> Space {
        let default = Schedule::choose(kernel, target, systems);
        let (on_cpu, teams) = match target {
            Target::Cpu(processor) => (true, cpu_teams(kernel, processor.vector_bytes, systems)),
            Target::Cuda { .. } => (false, gpu_teams(kernel, &default)),
        };
        let has_arrays = kernel.arrays.iter().any(|decl| decl.array.entries() > 1);
        Space { default, on_cpu, fixed: kernel.fixed.is_some(), has_arrays, teams }
    }

    /// Whether a kernel with this schedule fits the machine, and can be built in a bounded time.
    pub fn admits(&self, schedule: &Schedule) -> bool {
        let default = &self.default;
        // Warps that work alone can be put in blocks of any size.
        let any_block = matches!(schedule.mapping, Mapping::Thread | Mapping::SubWarp)
            && BLOCK_SIZES.contains(&schedule.threads);
        let is_team = |(mapping, lanes, threads): Team| {
            (mapping, lanes) == (schedule.mapping, schedule.lanes)
                && (any_block || threads == schedule.threads)
        };
        (!self.fixed || schedule == default)
            && (is_team((default.mapping, default.lanes, default.threads))
                || self.teams.iter().copied().any(is_team))
            && schedule.unroll <= MOST_UNROLL.max(default.unroll)
            && (1..=MOST_ACCUMULATORS.max(default.accumulators)).contains(&schedule.accumulators)
            && (1..=MOST_TILES).contains(&schedule.tiles)
            && schedule.panel <= MOST_PANEL.max(default.panel)
            && (schedule.loads == Loads::Plain || default.loads == Loads::Async)
            && !(self.on_cpu && schedule.formulation == Formulation::DealtRows)
            && schedule.registers <= ITERATING_REGISTERS
            && (self.on_cpu || (FIXED_HEADROOM..=MOST_REGISTERS).contains(&schedule.headroom))
            && schedule.prefetch <= MOST_PREFETCH.max(default.prefetch)
    }

    /// The schedules that differ from `base` in one choice. Some may give the same code as `base`.
    pub fn candidates(&self, base: &Schedule, knob: Knob) -> Vec<Schedule> {
        let (cpu, base) = (self.on_cpu, *base);
        let mut all: Vec<Schedule> = match knob {
            Knob::Team => {
                let teams = self.teams.iter();
                teams.map(|&(mapping, lanes, threads)| base.with_team(mapping, lanes, threads)).collect()
            }
            Knob::Prefetch if cpu => {
                [0, 2048, 8192, 16384, 32768].map(|prefetch| Schedule { prefetch, ..base }).into()
            }
            Knob::Stores if cpu => {
                // A long system's size is an argument, and a threshold would tie its kernel to one length.
                let past = if base.mapping == Mapping::Lanes { Stores::BySize } else { Stores::Streaming };
                [Stores::Cached, past].map(|stores| Schedule { stores, ..base }).into()
            }
            Knob::Tiles if base.mapping == Mapping::Lanes => {
                (1..=MOST_TILES).map(|tiles| Schedule { tiles, ..base }).collect()
            }
            Knob::Loads => [Loads::Plain, Loads::Async].map(|loads| Schedule { loads, ..base }).into(),
            Knob::Registers if !cpu && self.has_arrays => {
                let budgets = [64, ARRAY_REGISTERS, ITERATING_REGISTERS]
                    .map(|registers| Schedule { registers, ..base });
                let margins =
                    [FIXED_HEADROOM, HEADROOM, MOST_REGISTERS].map(|headroom| Schedule { headroom, ..base });
                [budgets, margins].concat()
            }
            Knob::Prefetch | Knob::Stores | Knob::Registers | Knob::Tiles => Vec::new(),
            Knob::Panel => [0, 2, 4, 8, 16].map(|panel| Schedule { panel, ..base }).into(),
            Knob::Unroll => {
                let limits = if cpu { [16, 72, 256, 1024] } else { [500, 1500, 3500, 7000] };
                limits.map(|unroll| Schedule { unroll, ..base }).into()
            }
            Knob::Accumulators => {
                let counts: &[usize] = if cpu { &[1, 4, 8, 16] } else { &[1, 4, 8, 16, 32] };
                counts.iter().map(|&accumulators| Schedule { accumulators, ..base }).collect()
            }
            Knob::Formulation => [
                Formulation::RightLooking,
                Formulation::LeftLooking,
                Formulation::Crout,
                Formulation::DealtRows,
            ]
            .map(|formulation| Schedule { formulation, ..base })
            .into(),
        };
        all.retain(|schedule| *schedule != base && self.admits(schedule));
        all
    }
}

/// Vectors of half, once and twice a register: the first wastes less on short rows, and the last hides latency.
fn cpu_teams(kernel: &Kernel, vector_bytes: usize, systems: BatchClass) -> Vec<Team> {
    let native = vector_bytes / kernel.precision().bytes();
    let system_bytes = kernel.arrays.iter().fold(0usize, |sum, decl| sum.saturating_add(decl.array.bytes()));
    let mut teams = Vec::new();
    for lanes in [native, native / 2, native * 2].into_iter().filter(|lanes| (2..=16).contains(lanes)) {
        if systems > BatchClass::One
            && kernel.parts.is_none()
            && system_bytes.saturating_mul(lanes) <= MOST_TILE_BYTES
        {
            teams.push((Mapping::Lanes, lanes, 1));
        }
        teams.push((Mapping::Within, lanes, 1));
    }
    teams
}

/// Threads and sub-warps are offered only where registers and a warp's shared memory hold the system.
fn gpu_teams(kernel: &Kernel, default: &Schedule) -> Vec<Team> {
    let arrays = || kernel.arrays.iter().map(|decl| decl.array);
    let order = arrays().map(|array| array.rows.min(array.cols)).max().unwrap_or(0);
    let largest = arrays().map(|array| array.rows.saturating_mul(array.cols)).max().unwrap_or(0);
    let (bytes, _) = peak(kernel, Array::bytes);

    let mut teams = Vec::new();
    if default.mapping != Mapping::Block {
        teams.extend(BLOCK_SIZES.map(|threads| (default.mapping, default.lanes, threads)));
    }
    let threads = default.threads.min(2 * WARP);
    if kernel.parts.is_none() && (bytes <= 4 * ARRAY_REGISTERS || suits_one_thread(order, largest, bytes)) {
        teams.push((Mapping::Thread, 1, threads));
    }
    if kernel.parts.is_none() && bytes <= WARP_BYTES {
        let fewest = order.div_ceil(MOST_ROWS).max(lanes_to_fit(bytes));
        let fitting = fewest..=largest.next_power_of_two().max(fewest).min(WARP);
        let widths = [2, 4, 8, 16, 32].into_iter().filter(|lanes| fitting.contains(lanes));
        teams.extend(widths.map(|lanes| (Mapping::SubWarp, lanes, threads)));
    }
    let busy = |threads: &usize| kernel.parts.is_some() || *threads <= largest;
    teams.extend([64, 128, 256, 512].into_iter().filter(busy).map(|n| (Mapping::Block, n, n)));
    teams
}
