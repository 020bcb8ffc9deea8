//! Which arrays live in registers. Each starts in the best place that it might have, and moves down if that fails.

use std::collections::BTreeSet;
use std::slice;

use crate::ir::analyse::{accesses, statements};
use crate::ir::team::{Array, Kernel, Kind, Stmt};
use crate::schedule::gpu::MOST_ROWS;
use crate::{Mapping, Schedule};

/// Where an array lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Residence {
    /// Every thread of the system has all of it in registers.
    Replicated,
    /// The system's threads have its rows in registers. Of `n` threads, thread `t` has rows `t`, `t + n`, and so on.
    Rows,
    /// A window; or shared memory with no gaps between rows, which suits wide accesses; or else scratch.
    Dense,
    /// Shared memory with an odd row stride, so that threads may walk down a column; or else scratch.
    Padded,
    /// Shared memory, on the way between a window and registers.
    Staging { rows_a_thread: usize },
}

impl Residence {
    /// The best that an array might have.
    pub fn best(kernel: &Kernel, schedule: &Schedule, array: Array) -> Residence {
        let (lanes, by_rows) = (schedule.lanes, array.rows <= MOST_ROWS * schedule.lanes);
        let beside_factors = schedule.deals_rows() && kernel.factored.iter().any(|it| it.rows == array.rows);
        match schedule.mapping {
            // With a thread per system, only the steps of a series are published.
            Mapping::Thread if lanes == 1 && kernel.published.contains(&array) => {
                Residence::Staging { rows_a_thread: array.rows }
            }
            _ if kernel.is_global(array) || array.bytes() == 0 || kernel.published.contains(&array) => {
                Residence::Dense
            }
            _ if array.entries() == 1 => Residence::Replicated,
            Mapping::Thread if lanes == 1 => Residence::Replicated,
            Mapping::SubWarp if by_rows => Residence::Rows,
            Mapping::Block if by_rows && (kernel.dealt.contains(&array) || beside_factors) => Residence::Rows,
            _ => Residence::Dense,
        }
    }

    /// The next best.
    pub fn demoted(self) -> Residence {
        match self {
            Residence::Replicated | Residence::Rows => Residence::Dense,
            Residence::Dense | Residence::Padded | Residence::Staging { .. } => Residence::Padded,
        }
    }

    pub fn in_registers(self) -> bool {
        matches!(self, Residence::Replicated | Residence::Rows)
    }

    /// The 32-bit registers that an array takes in each of a system's threads.
    pub fn registers(self, array: Array, threads: usize) -> usize {
        self.entries_in_registers(array, threads) * array.ty.bytes().div_ceil(4)
    }

    pub fn entries_in_registers(self, array: Array, threads: usize) -> usize {
        match self {
            Residence::Replicated => array.entries(),
            Residence::Rows => array.rows.div_ceil(threads) * array.cols,
            Residence::Dense | Residence::Padded | Residence::Staging { .. } => 0,
        }
    }
}

/// The most `registers` that arrays take at once, and those arrays.
///
/// The compiler allocates registers entry by entry, and not an array at a time. So in a statement that maps entries to entries, an
/// array that dies makes way for one that is born. An array holds nothing while it is all one constant, or before a copy
/// overwrites it.
pub(super) fn pressure(kernel: &Kernel, registers: impl Fn(Array) -> usize) -> (usize, Vec<Array>) {
    let mut born = vec![usize::MAX; kernel.arrays.len()];
    for (time, stmt) in kernel.body.iter().enumerate().rev().filter(|(_, stmt)| !fills_with_constant(stmt)) {
        accesses(slice::from_ref(stmt)).iter().for_each(|access| born[access.array.id] = time);
    }
    let weigh = |ids: &BTreeSet<usize>| {
        let arrays: Vec<Array> = ids.iter().map(|id| kernel.arrays[*id].array).collect();
        (arrays.iter().map(|array| registers(*array)).sum(), arrays)
    };
    let (mut after, mut most) = (BTreeSet::new(), (0, Vec::new()));
    for (time, stmt) in kernel.body.iter().enumerate().rev() {
        let block = slice::from_ref(stmt);
        let mut during = after.clone();
        during.extend(accesses(block).iter().map(|access| access.array.id));
        let mut before = during.clone();
        before.retain(|id| born[*id] < time && !matches!(stmt, Stmt::Copy { to, .. } if to.id == *id));
        let is_map = !statements(block)
            .iter()
            .any(|stmt| matches!(stmt, Stmt::Fold { .. } | Stmt::For { .. } | Stmt::Repeat { .. }));
        let here = weigh(if is_map { &after } else { &during });
        if here.0 >= most.0 {
            most = here;
        }
        after = before;
    }
    most
}

fn fills_with_constant(stmt: &Stmt) -> bool {
    match stmt {
        Stmt::Parallel { body, .. } => body.iter().all(fills_with_constant),
        Stmt::Store { value, .. } => matches!(value.kind, Kind::Literal(_)),
        _ => false,
    }
}
