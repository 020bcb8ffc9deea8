//! Rewrites the team IR so that main memory is touched in ways that coalesce, and only tile moves stay copies.

use std::slice;

use super::place::Home;
use crate::ir::analyse::{accesses, statements};
use crate::ir::live::peak;
use crate::ir::range::Ranges;
use crate::ir::team::{Array, ArrayDecl, Axis, Kernel, Stmt};
use crate::ir::{Counter, Index};
use crate::mapping::stage::stage;
use crate::schedule::gpu::{SECTOR_BYTES, WARP, is_interleaved};
use crate::{Mapping, Schedule};

/// A block stages any window this small: its rows are too short to fill a warp's requests one by one.
const SMALL_BYTES: usize = 32 << 10;

/// Gives a local copy to each window that should not be touched where it lies.
pub(super) fn stage_windows(kernel: &mut Kernel, schedule: &Schedule) {
    let mut body = std::mem::take(&mut kernel.body);
    body.iter_mut().for_each(|stmt| expand_nested_copies(stmt, &mut kernel.counters));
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
        Mapping::Block if roomy => decl.array.bytes() <= SMALL_BYTES || reread.contains(&decl.array),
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

/// Turns copies between local arrays into loops, and sends those between a window and registers through a new
/// array in shared memory. Gives the kernel and the homes of all its arrays.
pub(super) fn route_copies(kernel: &Kernel, homes: &[Home], schedule: &Schedule) -> (Kernel, Vec<Home>) {
    let (mut kernel, mut homes) = (kernel.clone(), homes.to_vec());
    for stmt in std::mem::take(&mut kernel.body) {
        let Stmt::Copy { to, from } = stmt else {
            kernel.body.push(stmt);
            continue;
        };
        let (window, local) = if kernel.is_global(to) { (to, from) } else { (from, to) };
        let home = homes[local.id];
        let direct =
            is_direct(&kernel.arrays[window.id], schedule) || (home == Home::Rows && local.cols == 1);
        if direct || kernel.is_global(to) == kernel.is_global(from) {
            kernel.body.push(copy_by_loops(to, from, &mut kernel.counters));
        } else if home == Home::Memory {
            kernel.body.push(stmt);
        } else {
            let array = Array { id: kernel.arrays.len(), ..local };
            kernel.arrays.push(ArrayDecl {
                name: kernel.arrays[window.id].name.clone(),
                array,
                window: None,
            });
            homes.push(Home::Staging { rows_a_thread: if home == Home::Rows { 1 } else { local.rows } });
            kernel.body.extend(if window == from {
                [Stmt::Copy { to: array, from }, copy_by_loops(to, array, &mut kernel.counters)]
            } else {
                [copy_by_loops(array, from, &mut kernel.counters), Stmt::Copy { to, from: array }]
            });
        }
    }
    (kernel, homes)
}

fn expand_nested_copies(stmt: &mut Stmt, counters: &mut Vec<String>) {
    let nested: Vec<&mut Stmt> = match stmt {
        Stmt::If { then, otherwise, .. } => then.iter_mut().chain(otherwise).collect(),
        Stmt::For { body, .. } | Stmt::Parallel { body, .. } | Stmt::Repeat { body, .. } => {
            body.iter_mut().collect()
        }
        _ => return,
    };
    for stmt in nested {
        match *stmt {
            Stmt::Copy { to, from } => *stmt = copy_by_loops(to, from, counters),
            _ => expand_nested_copies(stmt, counters),
        }
    }
}

fn copy_by_loops(to: Array, from: Array, counters: &mut Vec<String>) -> Stmt {
    let (i, j) = (Counter(counters.len()), Counter(counters.len() + 1));
    counters.extend(["i".into(), "j".into()]);
    let each = |counter, end: usize, stmt| Stmt::Parallel {
        axis: Axis { counter, start: 0.into(), end: end.into() },
        body: vec![stmt],
    };
    let store = Stmt::Store { array: to, row: i.into(), col: j.into(), value: from.at(i, j) };
    each(i, to.rows, each(j, to.cols, store))
}
