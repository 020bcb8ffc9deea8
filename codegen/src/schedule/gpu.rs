//! The default schedule on a GPU: the fewest threads a system whose share of the chip holds its live data.
//!
//! The limits on registers and unrolling are held to NVRTC's reports by `tests/gates`. None has been timed.

use super::{BatchClass, Formulation, Loads, Mapping, Schedule};
use crate::ir::analyse::statements;
use crate::ir::live::peak;
use crate::ir::range::Ranges;
use crate::ir::team::{Array, ArrayDecl, Factored, Kernel, SYSTEM, Stmt};

/// The threads of a warp.
pub(crate) const WARP: usize = 32;
/// The least that main memory moves at once.
pub(crate) const SECTOR_BYTES: usize = 32;
/// The most that a thread moves in one access.
pub(crate) const WIDEST_BYTES: usize = 16;
/// The most rows of an array that one thread holds in registers.
pub(crate) const MOST_ROWS: usize = 4;
/// The 32-bit registers of a multiprocessor, which one block must fit in.
const REGISTER_FILE: usize = 64 << 10;
/// The registers that a thread can have.
pub(super) const MOST_REGISTERS: usize = 255;
/// The registers beside its arrays with which no dealt factorisation spills. Products and other work on shared
/// memory take as many as they can get, so kernels with those have no cap.
pub(super) const HEADROOM: usize = 80;
/// The same for the kernels of blocked matrices, whose loops are simpler.
pub(super) const FIXED_HEADROOM: usize = 56;
/// The registers of each thread when a multiprocessor holds 16 warps, and 12. With 8 it has all 255.
const REGISTER_STEPS: [(usize, usize); 2] = [(128, 16), (168, 12)];
/// The registers that a thread needs beside its arrays.
const OTHER_REGISTERS: usize = 48;
/// The numbers that a factorisation keeps beside each row and its rank: a multiplier, and a finished entry.
const ROW_STATE: usize = 2;
/// The most registers that a thread gives to the rows of a factorisation.
const DEALT_REGISTERS: usize = 206;
/// The 32-bit registers that a thread gives to arrays, of 255: a pivoted f64 solve of order 8 just fits.
pub(crate) const ARRAY_REGISTERS: usize = 148;
/// A parallel loop this short, inside a recurrence, does not repay the barriers that sharing it would take.
pub(crate) const NARROW: usize = 4;
/// The live data of one warp's systems, which leaves room for several warps on a multiprocessor.
pub(super) const WARP_BYTES: usize = 32 << 10;
/// The statements that a kernel may unroll to, which keeps a build to a few seconds.
const UNROLL: u64 = 3500;
/// The same where lanes share a system. Their shuffles and guards take more instructions for each statement.
const SHARED_UNROLL: u64 = 2600;
/// From this class of batch on, recurrences too long for the chip take a thread each and not a block.
const MANY_SYSTEMS: BatchClass = BatchClass::Some;
/// The most that a system may have for one thread to iterate on it: the entries of its largest array, which is an
/// `f64` matrix of order 8, and its live bytes. That thread gives more registers to arrays than others do.
const ITERATING_ENTRIES: usize = 64;
const ITERATING_BYTES: usize = 1792;
pub(super) const ITERATING_REGISTERS: usize = 160;
/// The running sums of a product that each lane of a sub-warp holds.
const SUMS_A_LANE: usize = 32;
/// Dealt factorisations are unrolled whole up to this many instructions. Beyond, steps share code to stay near the second.
const UNROLLED_INSTRUCTIONS: usize = 3200;
const ROLLED_INSTRUCTIONS: usize = 2000;
/// A wider panel would spend more on rotating its columns than it saves.
const WIDEST_PANEL: usize = 16;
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

    let base = Schedule {
        // Small blocks spread a small batch over more multiprocessors.
        threads: if systems == BatchClass::Many { 2 * WARP } else { WARP },
        unroll: UNROLL,
        shared_bytes: shared_bytes(arch),
        loads: if arch >= 80 { Loads::Async } else { Loads::Plain },
        registers: ARRAY_REGISTERS,
        headroom: MOST_REGISTERS,
        warp_reductions: arch >= 80,
        ..Schedule::plain()
    };
    // Light kernels fill a multiprocessor with threads, and some cards hold only 16 blocks.
    let threads = if systems == BatchClass::Many { 4 * WARP } else { WARP };
    let thread = Schedule { mapping: Mapping::Thread, threads, ..base };
    let sub_warp = |lanes| Schedule {
        mapping: Mapping::SubWarp,
        lanes,
        unroll: SHARED_UNROLL,
        accumulators: SUMS_A_LANE,
        ..base
    };
    let block = |threads| Schedule { mapping: Mapping::Block, lanes: threads, threads, panel: 8, ..base };
    // Work on vectors alone has little to do while it waits, so its warps take half as much, and twice as many run.
    let weight = if order <= 1 { bytes.saturating_mul(2) } else { bytes };

    if let Some(team) = &kernel.fixed {
        Schedule { headroom: FIXED_HEADROOM, ..block(team.workers) }
    } else if kernel.parts.is_some() {
        block(256)
    } else if registers <= ARRAY_REGISTERS {
        thread
    } else if let Some(lanes) = lanes_for_recurrence(kernel, base.room(), systems) {
        Schedule { lanes, ..thread }
    } else if iterates(kernel) && kernel.factored.is_empty() && suits_one_thread(order, largest, bytes) {
        Schedule { threads: WARP, registers: ITERATING_REGISTERS, ..thread }
    } else if let Some(schedule) = deal_rows(kernel, sub_warp(WARP), order, bytes) {
        schedule
    } else if order <= WARP && weight <= WARP_BYTES {
        sub_warp(order.next_power_of_two().max(FEWEST_LANES).max(lanes_to_fit(weight)))
    } else {
        Schedule {
            accumulators: 16,
            ..block((largest / ENTRIES_A_THREAD).clamp(64, 256).next_power_of_two())
        }
    }
}

/// Whether a loop reads or writes a series.
fn has_series(kernel: &Kernel) -> bool {
    kernel.arrays.iter().any(|decl| kernel.moves_with_a_loop(decl))
}

/// Whether the kernel repeats some work until it has converged.
pub(crate) fn iterates(kernel: &Kernel) -> bool {
    statements(&kernel.body).iter().any(|stmt| matches!(stmt, Stmt::Repeat { .. }))
}

/// Whether one thread can iterate on a system, with its largest array in registers and the rest in shared memory. No
/// lane then repeats another's scalar work, which is half of a Jacobi sweep.
pub(super) fn suits_one_thread(order: usize, largest: usize, bytes: usize) -> bool {
    order > 1 && largest <= ITERATING_ENTRIES && bytes <= ITERATING_BYTES
}

/// The schedule that keeps the rows of all the kernel's factorisations in the registers of the fewest threads, if any does.
fn deal_rows(kernel: &Kernel, base: Schedule, order: usize, bytes: usize) -> Option<Schedule> {
    let largest = kernel.factored.iter().max_by_key(|matrix| matrix.rows * matrix.cols)?;
    let (matrix_bytes, multiplies) = (largest.rows * largest.cols * largest.ty.bytes(), multiplies(kernel));
    // The matrix needs shared memory only on its way in and out.
    let shared = matrix_bytes.max(bytes.saturating_sub(matrix_bytes));
    let suits = |lanes: &usize| {
        let holds = |matrix: &Factored| {
            matrix.rows <= MOST_ROWS * lanes && dealt_registers(*matrix, *lanes) <= ARRAY_REGISTERS
        };
        kernel.factored.iter().all(holds)
            && *lanes >= lanes_to_fit(shared)
            && !(multiplies && order.div_ceil(*lanes) * order > SUMS_A_LANE)
    };
    let headroom = if multiplies { MOST_REGISTERS } else { HEADROOM };
    let dealt = Schedule { formulation: Formulation::DealtRows, headroom, ..base };
    let in_warp = Schedule { lanes: [4, 8, 16].into_iter().find(suits).unwrap_or(WARP), ..dealt };
    let threads = largest.rows.next_power_of_two();
    let in_block = Schedule { mapping: Mapping::Block, lanes: threads, threads, accumulators: 16, ..dealt };

    let fits_warp = shared <= WARP_BYTES && (order <= WARP || !multiplies);
    let fits_block = (2 * WARP..=4 * WARP).contains(&threads) && order <= threads && bytes <= base.room();
    let teams = [fits_warp.then_some(in_warp), fits_block.then_some(in_block)];
    let schedule =
        teams.into_iter().flatten().find(|team| kernel.factored.iter().all(|matrix| team.deals(*matrix)))?;

    // Products need as much code again, and so does a loop around more of them.
    let share = if multiplies { 2 } else { 1 } * if iterates(kernel) { 2 } else { 1 };
    let length: usize =
        kernel.factored.iter().map(|matrix| dealt_instructions(*matrix, schedule.lanes)).sum();
    let panel = if length <= UNROLLED_INSTRUCTIONS {
        1
    } else {
        length.div_ceil(ROLLED_INSTRUCTIONS / share).next_power_of_two().min(WIDEST_PANEL)
    };
    // With no search between its steps, the compiler would put off the updates of a Cholesky, and hold all their operands.
    let fewest = if kernel.factored.iter().any(|matrix| !matrix.pivots && matrix.rows > 8) { 2 } else { 1 };
    Some(Schedule { panel: panel.max(fewest), ..schedule })
}

/// Whether the kernel multiplies matrices, outside its sequential loops.
fn multiplies(kernel: &Kernel) -> bool {
    fn depth(stmt: &Stmt) -> usize {
        match stmt {
            Stmt::Parallel { axis, body } => {
                usize::from(axis.trips() != 1.into()) + body.iter().map(depth).max().unwrap_or(0)
            }
            _ => 0,
        }
    }
    kernel.body.iter().any(|stmt| depth(stmt) >= 3)
}

/// Roughly the machine instructions of a dealt factorisation, if each step has its own.
fn dealt_instructions(Factored { ty, rows, cols, sides, pivots }: Factored, lanes: usize) -> usize {
    let (each, wide) = (rows.div_ceil(lanes), WIDEST_BYTES / ty.bytes());
    // A column takes a multiply-add for each row, and a share of the accesses that publish and read it.
    let columns = cols / 2 + 2 * sides;
    let step = match pivots {
        true => 70 + 20 * each + columns * each + columns * (each + 1) / wide,
        false => 40 + 10 * each + columns * each + columns / wide,
    };
    rows.min(cols) * step
}

/// The registers that each of `lanes` threads needs for its rows of a factorisation.
fn dealt_registers(Factored { ty, rows, cols, sides, .. }: Factored, lanes: usize) -> usize {
    // The substitution for many right-hand sides keeps some of their unknowns at hand.
    let row = (cols + sides + sides.saturating_sub(1) / 4 + ROW_STATE).saturating_mul(ty.bytes() / 4) + 1;
    rows.div_ceil(lanes).saturating_mul(row)
}

/// Whether a block's shared memory holds so much live data.
pub(crate) fn holds_on_chip(bytes: usize, arch: u32) -> bool {
    bytes <= Schedule { shared_bytes: shared_bytes(arch), ..Schedule::plain() }.room()
}

impl Schedule {
    /// The registers that each thread gives to arrays.
    pub(crate) fn array_registers(&self) -> usize {
        self.registers.min(REGISTER_FILE / self.threads - OTHER_REGISTERS)
    }

    /// The blocks that the compiler should leave registers for on one multiprocessor, given the threads and shared
    /// memory of one, and the registers of a thread's arrays. It takes all that this allows, and spills if it needs more.
    pub(crate) fn resident_blocks(&self, threads: usize, shared_bytes: usize, in_use: usize) -> usize {
        let step = REGISTER_STEPS.into_iter().find(|(registers, _)| in_use + self.headroom <= *registers);
        let by_registers = step.map_or(1, |(_, warps)| warps * WARP / threads);
        by_registers.min(self.shared_bytes / shared_bytes.max(1)).max(1)
    }

    /// Whether factorisations deal their rows to the workers, where those can hold them.
    pub(crate) fn deals_rows(&self) -> bool {
        self.formulation == Formulation::DealtRows && !self.mapping.is_serial()
    }

    /// Whether they do so for this matrix.
    pub(crate) fn deals(&self, matrix: Factored) -> bool {
        let fits = matrix.rows.div_ceil(self.lanes) <= MOST_ROWS
            && dealt_registers(matrix, self.lanes) <= self.dealt_registers();
        self.deals_rows() && matrix.rows > 1 && matrix.cols > 1 && fits
    }

    /// The registers that each thread may give to the rows of a factorisation, which needs few others.
    pub(crate) fn dealt_registers(&self) -> usize {
        DEALT_REGISTERS.min(REGISTER_FILE / self.threads - OTHER_REGISTERS)
    }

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
    // All the threads of a warp move the steps of a series, so all must be in its loop.
    if !is_one_recurrence(kernel) || has_series(kernel) {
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
        Stmt::PivotRank { .. } => false,
        Stmt::SwapRows { spans, .. } => spans
            .iter()
            .all(|span| ranges.most(&(&span.end - &span.start)).is_some_and(|most| most <= WARP as i64)),
        _ => true,
    })
}
