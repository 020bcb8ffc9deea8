//! The default schedule on a GPU: the fewest threads a system whose share of the chip holds its live data.
//!
//! The limits on registers and unrolling are held to NVRTC's reports by `tests/gates.rs`. None has been timed.

use super::{BatchClass, Mapping, Schedule};
use crate::ir::analyse::statements;
use crate::ir::live::peak;
use crate::ir::range::Ranges;
use crate::ir::team::{Array, ArrayDecl, Kernel, SYSTEM, Stmt};

/// The threads of a warp.
pub(crate) const WARP: usize = 32;
/// The least that main memory moves at once.
pub(crate) const SECTOR_BYTES: usize = 32;
/// The 32-bit registers that a thread gives to arrays, of 255: a pivoted f64 solve of order 8 just fits.
pub(crate) const ARRAY_REGISTERS: usize = 148;
/// A parallel loop this short, inside a recurrence, does not repay the barriers that sharing it would take.
pub(crate) const NARROW: usize = 4;
/// The live data of one warp's systems, which leaves room for several warps on a multiprocessor.
pub(super) const WARP_BYTES: usize = 32 << 10;
/// The statements that a kernel may unroll to, which keeps a build to a few seconds.
const UNROLL: u64 = 3500;
/// From this class of batch on, recurrences too long for the chip take a thread each and not a block.
const MANY_SYSTEMS: BatchClass = BatchClass::Some;
/// The fewest lanes that share the rows of a system.
const FEWEST_LANES: usize = 4;
/// The entries of its largest array that each thread of a block takes.
const ENTRIES_A_THREAD: usize = 16;

/// The shared memory that a block may ask for.
fn shared_bytes(arch: u32) -> usize {
    let kilobytes = match arch {
        90..=110 => 227,
        80 | 87 => 163,
        86.. => 99,
        70 | 72 => 96,
        75 => 64,
        _ => 48,
    };
    kilobytes << 10
}

pub(super) fn choose(kernel: &Kernel, arch: u32, systems: BatchClass) -> Schedule {
    let arrays = || kernel.arrays.iter().map(|decl| decl.array);
    let order = arrays().map(|array| array.rows.min(array.cols)).max().unwrap_or(0);
    let largest = arrays().map(|array| array.rows.saturating_mul(array.cols)).max().unwrap_or(0);
    let (bytes, _) = peak(kernel, Array::bytes);
    let (registers, _) = peak(kernel, |array| array.bytes() / array.ty.bytes().min(4));

    let base =
        Schedule { threads: 128, unroll: UNROLL, shared_bytes: shared_bytes(arch), ..Schedule::plain() };

    let block = |threads| Schedule { mapping: Mapping::Block, lanes: threads, threads, panel: 8, ..base };
    if let Some(team) = &kernel.fixed {
        block(team.workers)
    } else if kernel.parts.is_some() {
        block(256)
    } else if registers <= ARRAY_REGISTERS {
        Schedule { mapping: Mapping::Thread, ..base }
    } else if let Some(lanes) = lanes_for_recurrence(kernel, base.room(), systems) {
        Schedule { mapping: Mapping::Thread, lanes, ..base }
    } else if order <= WARP && bytes <= WARP_BYTES {
        let lanes = order.next_power_of_two().max(FEWEST_LANES).max(lanes_to_fit(bytes));
        Schedule { mapping: Mapping::SubWarp, lanes, ..base }
    } else {
        Schedule { accumulators: 8, ..block((largest / ENTRIES_A_THREAD).clamp(64, 256).next_power_of_two()) }
    }
}

/// Whether a block's shared memory holds so much live data.
pub(crate) fn holds_on_chip(bytes: usize, arch: u32) -> bool {
    bytes <= Schedule { shared_bytes: shared_bytes(arch), ..Schedule::plain() }.room()
}

impl Schedule {
    /// The live data that shared memory holds, with some left for padding and for values that pass between threads.
    pub(crate) fn room(&self) -> usize {
        self.shared_bytes / 8 * 7
    }
}

/// The lanes that a system must have, so that a warp takes few enough systems to hold their data.
pub(super) fn lanes_to_fit(bytes: usize) -> usize {
    bytes.div_ceil(WARP_BYTES / WARP).min(WARP).next_power_of_two()
}

/// Whether an array is a window in which the same entries of consecutive systems are adjacent.
pub(crate) fn is_interleaved(decl: &ArrayDecl) -> bool {
    decl.array.entries() > 1
        && decl.window.as_ref().is_some_and(|window| window.origin.stride(SYSTEM) == Some(1))
}

/// The lanes for each system, if one thread should run its recurrences while the others only help to move its data.
fn lanes_for_recurrence(kernel: &Kernel, room: usize, systems: BatchClass) -> Option<usize> {
    if !is_one_recurrence(kernel) {
        return None;
    }
    // Interleaved windows are read in place, which takes enough systems in a warp to fill a sector.
    let in_place = kernel.arrays.iter().filter(|decl| is_interleaved(decl));
    let most_lanes = in_place.map(|decl| WARP * decl.array.ty.bytes() / SECTOR_BYTES).min().unwrap_or(WARP);
    let (bytes, _) =
        peak(kernel, |array| if is_interleaved(&kernel.arrays[array.id]) { 0 } else { array.bytes() });
    let lanes = lanes_to_fit(bytes).min(most_lanes);
    match bytes.saturating_mul(WARP / lanes) <= room {
        true => Some(lanes),
        false => (systems >= MANY_SYSTEMS).then_some(1),
    }
}

/// Whether the kernel has sequential loops, and none of them has work for more than one thread.
fn is_one_recurrence(kernel: &Kernel) -> bool {
    let ranges = Ranges::of(kernel);
    let all = statements(&kernel.body);
    let mut sequences =
        all.iter().filter(|stmt| matches!(stmt, Stmt::For { .. } | Stmt::Repeat { .. })).peekable();
    sequences.peek().is_some() && sequences.all(|stmt| stmt.blocks().all(|body| is_narrow(body, &ranges)))
}

/// Whether all the parallel loops, searches and row swaps in a block are short.
pub(crate) fn is_narrow(block: &[Stmt], ranges: &Ranges) -> bool {
    statements(block).iter().all(|stmt| match stmt {
        Stmt::Parallel { axis, .. } | Stmt::ArgMax { axis, .. } => ranges.width(axis) <= NARROW,
        Stmt::SwapRows { spans, .. } => spans
            .iter()
            .all(|span| ranges.most(&(&span.end - &span.start)).is_some_and(|most| most <= WARP as i64)),
        _ => true,
    })
}
