//! Loops that only bring entries of windows into shared memory. They start asynchronous copies, so that all their
//! loads are in flight at once and none passes through a register. The next barrier waits for them.

use std::slice;

use super::Translator;
use super::barrier::Touch;
use crate::ir::Index;
use crate::ir::analyse::accesses;
use crate::ir::loops::{GpuStmt, Space, Stmt, Transfer};
use crate::ir::team::{self, Array, Axis, Kind};
use crate::schedule::Loads;

/// The arrays that a block stores to.
fn targets(block: &[team::Stmt]) -> Vec<usize> {
    let mut ids: Vec<usize> = accesses(block).iter().filter(|it| it.writes).map(|it| it.array.id).collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

impl Translator<'_> {
    /// Whether asynchronous copies can fill an array.
    pub(super) fn can_fetch(&self, array: Array) -> bool {
        let space = self.out.memories[self.memory_map.placements[array.id].memory].space;
        self.schedule.loads == Loads::Async && array.ty.bytes() >= 4 && matches!(space, Space::Shared(_))
    }

    /// Whether a parallel loop is such a loop, and a barrier will separate it from whatever uses its results.
    pub(super) fn is_fetch(&self, stmt: &team::Stmt) -> bool {
        let block = slice::from_ref(stmt);
        let loads = accesses(block).iter().any(|access| !access.writes);
        !self.fetching && self.is_whole() && self.crew.count > 1 && loads && self.only_fetches(block)
    }

    /// Nothing orders an asynchronous copy with another store of its thread, so no array may be stored to twice.
    fn only_fetches(&self, block: &[team::Stmt]) -> bool {
        let stores: usize = block.iter().map(|stmt| targets(slice::from_ref(stmt)).len()).sum();
        let plain = |stmt: &team::Stmt| match stmt {
            team::Stmt::Parallel { .. } | team::Stmt::If { .. } => {
                stmt.blocks().all(|it| self.only_fetches(it))
            }
            team::Stmt::Store { array, value, .. } if self.can_fetch(*array) => match value.kind {
                Kind::Load(from, ..) => self.kernel.is_global(from),
                _ => matches!(value.kind, Kind::Literal(_)),
            },
            _ => false,
        };
        stores == targets(block).len() && block.iter().all(plain)
    }

    pub(super) fn fetch(&mut self, stmt: &team::Stmt, axis: &Axis, body: &[team::Stmt]) {
        self.fetching = true;
        self.parallel(stmt, axis, body);
        self.fetching = false;
        self.pending.extend(targets(body).into_iter().map(|id| (id, Touch::Fetch)));
    }

    /// Starts the copy of one entry, to the first of `ends` from the second.
    pub(super) fn fetch_entry(&mut self, ends: [(Array, &Index, &Index); 2]) {
        let [to, from] = ends.map(|(array, row, col)| self.locate(array, &self.index(row), &self.index(col)));
        let copy = GpuStmt::CopyAsync { copy: Transfer { to, from, entries: 1 }, present: None };
        self.branch(self.leader(), |t| t.out.push(Stmt::Gpu(copy)));
    }
}
