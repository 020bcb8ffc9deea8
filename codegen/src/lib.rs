//! The kernel generator behind `fusemat`. **Internal**: it changes without notice, so use `fusemat`.
//!
//! Each of the [`algorithms`] is written once, in the team [`ir`], for one system solved by a team of workers.
//! A mapping decides what a worker is (a SIMD lane, a thread, part of a warp, a block) and lowers the
//! kernel to the loop IR, which a printer spells as C or CUDA. This crate knows no graph, array or device.

pub mod ir;

pub mod schedule;

pub mod algorithms;

mod mapping;

mod emit;
pub mod interpret;

pub use emit::c::math::{VECTOR_FUNCTIONS, vector_symbol};
pub use mapping::Launch;
pub use schedule::{BatchClass, Mapping, Processor, Schedule, Target};

use ir::{loops, team};
use schedule::{Fields, Space};

/// A kernel that is ready to build.
#[derive(Debug)]
pub struct Code {
    /// The kernel in the loop IR.
    pub function: loops::Function,
    /// The kernel in C or CUDA.
    pub source: String,
    /// The choices that shaped it.
    pub schedule: Schedule,
    /// The schedules that it could have had.
    pub space: Space,
    /// Whether a schedule was asked for that is not among those, so that it has the default.
    pub refused: bool,
    /// How to launch it.
    pub launch: Launch,
}

/// Generates the kernel that `write` writes, for a batch of this class, with the `asked`
/// fields in place of the default schedule's.
///
/// `write` is called more than once, since the schedule follows from what the kernel holds and algorithms
/// follow the schedule. Every call must give the same signature.
pub fn generate(
    target: Target,
    systems: BatchClass,
    asked: &Fields,
    mut write: impl FnMut(&Schedule) -> team::Kernel,
) -> Code {
    let mut write = |schedule: &Schedule| mapping::pairs::of(write(schedule));
    let space = Space::of(&write(&Schedule::plain()), target, systems);
    let admitted = space.default.with(asked).filter(|schedule| space.admits(schedule));
    let schedule = admitted.unwrap_or(space.default);
    let mut kernel = write(&schedule);
    mapping::sums::block_long_sums(&mut kernel, target);
    debug_assert_eq!(kernel.check(), Ok(()), "in\n{kernel}");
    let (function, launch) = match target {
        Target::Cpu { .. } => mapping::cpu::map(kernel, &schedule),
        Target::Cuda { .. } => mapping::gpu::map(kernel, &schedule),
    };
    let source = match target {
        Target::Cpu(processor) => emit::c::print(&function, processor.vector_bytes),
        Target::Cuda { .. } => emit::cuda::print(&function, &launch),
    };
    Code { function, source, schedule, space, refused: admitted.is_none(), launch }
}
