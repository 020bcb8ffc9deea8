//! Rewrites the team IR so that main memory is touched in ways that coalesce, and only tile moves stay copies.

use std::slice;

use super::residence::Residence;
use crate::ir::analyse::{Access, accesses, statements};
use crate::ir::live::{lifetimes, peak};
use crate::ir::range::Ranges;
use crate::ir::team::{Array, ArrayDecl, Axis, Kernel, Stmt};
use crate::ir::{Counter, Index};
use crate::mapping::stage::stage;
use crate::schedule::gpu::{SECTOR_BYTES, WARP, is_interleaved};
use crate::schedule::{Loads, Mapping, Schedule};

/// A block stages any window this small: its rows are too short to fill a warp's requests one by one.
const SMALL_BYTES: usize = 32 << 10;

/// Gives a local copy to each window that should not be touched where it lies.
pub(super) fn stage_windows(kernel: &mut Kernel, schedule: &Schedule) {
    let mut body = std::mem::take(&mut kernel.body);
    body.iter_mut().for_each(|stmt| expand_nested_copies(stmt, kernel));
    kernel.body = body;
    if kernel.parts.is_some() || kernel.fixed.is_some() {
        return;
    }
    let roomy = peak(kernel, Array::bytes).0 <= schedule.room();
    let reread = reread(kernel);
    stage(kernel, |decl| match schedule.mapping {
        _ if is_direct(decl, schedule) => false,
        // A vector that whole warps pass over once is coalesced as it lies.
        _ if schedule.lanes >= WARP
            && decl.array.cols == 1
            && decl.array.rows > WARP
            && !reread.contains(&decl.array) =>
        {
            false
        }
        Mapping::Block if roomy => {
            schedule.deals_rows() || decl.array.bytes() <= SMALL_BYTES || reread.contains(&decl.array)
        }
        Mapping::Block => decl.array.bytes() <= schedule.shared_bytes / 8 && reread.contains(&decl.array),
        _ => true,
    });
}

/// Whether neighbouring threads meet neighbouring entries of a window, however their systems use it.
fn is_direct(decl: &ArrayDecl, schedule: &Schedule) -> bool {
    let entry = decl.array.ty.bytes();
    decl.array.bytes() <= entry || (is_interleaved(decl) && WARP / schedule.lanes * entry >= SECTOR_BYTES)
}

/// The arrays that a loop comes back to, or walks in order.
fn reread(kernel: &Kernel) -> Vec<Array> {
    let ranges = Ranges::of(kernel);
    let mut arrays = Vec::new();
    for stmt in statements(&kernel.body) {
        let Some(axis) = stmt.axis().filter(|axis| ranges.width(axis) > 1) else { continue };
        let moves_on =
            |(row, col): (&Index, &Index)| row.mentions(axis.counter) || col.mentions(axis.counter);
        let streams = |entry: Option<_>| matches!(stmt, Stmt::Parallel { .. }) && entry.is_some_and(moves_on);
        arrays.extend(accesses(slice::from_ref(stmt)).iter().filter(|a| !streams(a.entry)).map(|a| a.array));
    }
    arrays
}

/// A kernel whose only copies are moves of a tile between a window and shared memory.
pub(super) struct Routed {
    pub kernel: Kernel,
    pub residences: Vec<Residence>,
    /// The arrays of which only the lower triangle need be loaded.
    pub triangles: Vec<Array>,
}

/// Turns copies between local arrays into loops, and sends those between a window and registers through a new
/// array in shared memory.
pub(super) fn route_copies(original: &Kernel, residences: &[Residence], schedule: &Schedule) -> Routed {
    let (mut kernel, mut residences, mut triangles) = (original.clone(), residences.to_vec(), Vec::new());
    let ranges = Ranges::of(original);
    for stmt in std::mem::take(&mut kernel.body) {
        let Stmt::Copy { to, from } = stmt else {
            kernel.body.push(stmt);
            continue;
        };
        let (window, local) = if kernel.is_global(to) { (to, from) } else { (from, to) };
        let (residence, loads) = (residences[local.id], window == from);
        // A load into registers would have to be waited for on the spot.
        let by_rows =
            residence == Residence::Rows && local.cols == 1 && !(loads && schedule.loads == Loads::Async);
        if by_rows
            || is_direct(&kernel.arrays[window.id], schedule)
            || kernel.is_global(to) == kernel.is_global(from)
        {
            kernel.body.push(copy_by_loops(to, from, &mut kernel.counters));
            continue;
        }
        let lower = loads && saves_sectors(original, window) && is_lower_triangle(original, &ranges, local);
        if !residence.in_registers() {
            triangles.extend(lower.then_some(local));
            kernel.body.push(stmt);
            continue;
        }
        let array = Array { id: kernel.arrays.len(), ..local };
        kernel.arrays.push(ArrayDecl { name: kernel.arrays[window.id].name.clone(), array, window: None });
        residences.push(match residence {
            Residence::Rows if local.rows > schedule.lanes || local.cols == 1 => Residence::Padded,
            Residence::Rows => Residence::Staging { rows_a_thread: 1 },
            _ => Residence::Staging { rows_a_thread: local.rows },
        });
        triangles.extend(lower.then_some(array));
        kernel.body.extend(match loads {
            true => [Stmt::Copy { to: array, from }, copy_by_loops(to, array, &mut kernel.counters)],
            false => [copy_by_loops(array, from, &mut kernel.counters), Stmt::Copy { to, from: array }],
        });
    }
    if schedule.loads == Loads::Async {
        gather_loads(&mut kernel, peak(original, Array::bytes).0, schedule);
    }
    Routed { kernel, residences, triangles }
}

/// Whether the rows of a window are so long that its lower triangle is much less to load than all of it. Each of the
/// triangle's rows ends within a sector and may start within one, which must waste little of the kernel's traffic.
fn saves_sectors(kernel: &Kernel, window: Array) -> bool {
    let (row_bytes, (read, written)) = (window.cols * window.ty.bytes(), kernel.traffic());
    let ends = if row_bytes.is_multiple_of(SECTOR_BYTES) { 1 } else { 2 };
    let wasted = window.rows * ends * (SECTOR_BYTES - window.ty.bytes()) / 2;
    let along_rows = kernel.arrays[window.id].window.as_ref().is_some_and(|it| it.col_stride == 1.into());
    along_rows
        && row_bytes >= 4 * SECTOR_BYTES
        && wasted * 5 <= read.saturating_add(written) - window.bytes() / 2
}

/// Whether an array is copied once, and otherwise only read on and below its diagonal.
fn is_lower_triangle(kernel: &Kernel, ranges: &Ranges, array: Array) -> bool {
    let mut uses = accesses(&kernel.body);
    uses.retain(|access| access.array == array);
    let below =
        |access: &&Access| !access.writes && access.entry.is_some_and(|(i, j)| ranges.proves(&(i - j)));
    uses.iter().filter(below).count() + 1 == uses.len()
}

/// Moves loads up to the load before them, so that one wait for main memory serves all. An array that is loaded early
/// takes its shared memory early, so together they may at most double the `live` bytes of a system, and must fit on chip.
fn gather_loads(kernel: &mut Kernel, live: usize, schedule: &Schedule) {
    let systems = (WARP / schedule.lanes).max(1);
    let allowance = live.min((schedule.room() / systems).saturating_sub(live));
    let (lives, mut next, mut early) = (lifetimes(kernel), None, 0);
    for time in 0..kernel.body.len() {
        let Stmt::Copy { to, from } = kernel.body[time] else { continue };
        if !kernel.is_global(from) || kernel.is_written(from) || lives[to.id].start < time {
            continue;
        }
        early += to.bytes();
        let at = next.filter(|_| early <= allowance).unwrap_or_else(|| {
            early = 0;
            time
        });
        kernel.body[at..=time].rotate_right(1);
        next = Some(at + 1);
    }
}

/// Turns the copies inside a statement into loops, but for the tile moves of a series.
fn expand_nested_copies(stmt: &mut Stmt, kernel: &mut Kernel) {
    let nested: Vec<&mut Stmt> = match stmt {
        Stmt::If { then, otherwise, .. } => then.iter_mut().chain(otherwise).collect(),
        Stmt::For { body, .. } | Stmt::Parallel { body, .. } | Stmt::Repeat { body, .. } => {
            body.iter_mut().collect()
        }
        _ => return,
    };
    for stmt in nested {
        match *stmt {
            Stmt::Copy { to, from }
                if [to, from].iter().any(|array| kernel.published.contains(array))
                    && kernel.is_global(to) != kernel.is_global(from) => {}
            Stmt::Copy { to, from } => *stmt = copy_by_loops(to, from, &mut kernel.counters),
            _ => expand_nested_copies(stmt, kernel),
        }
    }
}

fn copy_by_loops(to: Array, from: Array, counters: &mut Vec<String>) -> Stmt {
    let (i, j) = (Counter(counters.len()), Counter(counters.len() + 1));
    counters.extend(["i".into(), "j".into()]);
    let each = |counter, end, stmt| Stmt::Parallel {
        axis: Axis { counter, start: 0.into(), end },
        body: vec![stmt],
    };
    let store = Stmt::Store { array: to, row: i.into(), col: j.into(), value: from.at(i, j) };
    each(i, to.rows.into(), each(j, to.cols.into(), store))
}
