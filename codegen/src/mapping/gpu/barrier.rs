//! Barriers: one goes between any two statements that touch the same memory, unless both only read it.

use std::collections::BTreeSet;
use std::mem::{discriminant, take};

use super::Translator;
use super::place::{Storage, overlap};
use crate::ir::analyse::accesses;
use crate::ir::loops::{GpuStmt, Stmt};
use crate::ir::team;

/// What a statement does to an array in memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Touch {
    Read,
    Write,
    /// A write by asynchronous copies, which each thread must wait for before the barrier.
    Fetch,
}

/// Arrays in memory by their number, each with what is done to it.
pub(super) type Touches = BTreeSet<(usize, Touch)>;

impl Translator<'_> {
    pub(super) fn touches(&self, block: &[team::Stmt]) -> Touches {
        let in_memory = accesses(block).into_iter().filter(|access| !self.in_registers(access.array));
        in_memory
            .map(|access| (access.array.id, if access.writes { Touch::Write } else { Touch::Read }))
            .collect()
    }

    /// Different arrays collide too, where one reuses the memory of another.
    fn collide(&self, a: usize, b: usize) -> bool {
        let (a, b) = (&self.memory_map.placements[a], &self.memory_map.placements[b]);
        let space = |memory: usize| discriminant(&self.out.memories[memory].space);
        match (&a.storage, &b.storage) {
            (Storage::Tile(_, here), Storage::Tile(_, there)) => {
                space(a.memory) == space(b.memory) && overlap(here, there)
            }
            _ => a.memory == b.memory,
        }
    }

    /// Whether these accesses and those since the last barrier meet in memory that either writes.
    pub(super) fn clashes(&self, touches: &Touches) -> bool {
        touches.iter().any(|(a, now)| {
            self.pending.iter().any(|(b, before)| [now, before] != [&Touch::Read; 2] && self.collide(*a, *b))
        })
    }

    /// Emits a barrier if these accesses need one. A lone thread needs none, except between the outermost
    /// statements, where the warp moves a tile or one array reuses the memory of another, and at the strips of a series.
    pub(super) fn wait_for(&mut self, touches: &Touches) {
        let is_published =
            |(id, _): &(usize, Touch)| self.kernel.published.iter().any(|array| array.id == *id);
        let shares_a_strip = self.schedule.lanes == 1 && touches.iter().any(is_published);
        if (self.crew.count > 1 || self.depth == 0 || shares_a_strip) && self.clashes(touches) {
            self.barrier();
        }
    }

    /// The next team uses the same local arrays.
    pub(super) fn wait_for_next_team(&mut self) {
        let mut touches = self.touches(&self.kernel.body);
        touches.retain(|(array, _)| self.kernel.arrays[*array].window.is_none());
        self.wait_for(&touches);
    }

    /// The next iteration of a loop starts with the same statements, up to the first that is itself a barrier.
    pub(super) fn wait_for_next_iteration(&mut self, body: &[team::Stmt]) {
        let first = body.iter().position(|stmt| self.is_barrier(stmt));
        // That barrier covers all later statements, but it does not wait for asynchronous copies.
        match first.filter(|_| self.pending.iter().all(|(_, touch)| *touch != Touch::Fetch)) {
            Some(position) => self.wait_for(&self.touches(&body[..=position])),
            None => self.wait_for(&self.touches(body)),
        }
    }

    /// A search across warps waits for the whole block.
    fn is_barrier(&self, stmt: &team::Stmt) -> bool {
        matches!(stmt, team::Stmt::PivotRank { .. }) && self.crew.spans_warps()
    }

    pub(super) fn barrier(&mut self) {
        if self.pending.iter().any(|(_, touch)| *touch == Touch::Fetch) {
            self.out.push(Stmt::Gpu(GpuStmt::WaitForCopies));
        }
        self.out.push(Stmt::Gpu(if self.crew.spans_warps() {
            GpuStmt::SyncBlock
        } else {
            GpuStmt::SyncWarp
        }));
        self.pending.clear();
    }

    /// Translates a nested block, whose hazards with earlier statements have been dealt with. It may not run at all,
    /// so its barriers do not count for the accesses before it.
    pub(super) fn apart<R>(&mut self, fill: impl FnOnce(&mut Self) -> R) -> R {
        let before = take(&mut self.pending);
        let result = fill(self);
        self.pending.extend(before);
        result
    }
}
