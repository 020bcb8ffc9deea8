//! Crews, and the choice of which loop of a nest gets which threads.

use std::slice;

use super::Translator;
use super::place::Storage;
use crate::ir::analyse::{Access, accesses, outer_folds, statements};
use crate::ir::loops::Space;
use crate::ir::team::{Axis, Stmt};
use crate::ir::{Counter, Index};
use crate::schedule::gpu::{NARROW, WARP};

/// A row this long keeps a whole block busy.
const LONG_ROW: usize = 2048;
/// The lanes that share a row of a sparse matrix, whose length is not known here.
const SPARSE_LANES: usize = 4;

/// `count` threads, `stride` apart. Both are powers of two, so a crew is a run of bits in a thread's number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Crew {
    pub stride: usize,
    pub count: usize,
}

/// A crew's split: threads that differ in `outer` take different iterations, and `inner` is the crew of each.
#[derive(Clone, Copy)]
pub(super) struct Split {
    pub outer: Crew,
    pub inner: Crew,
}

impl Crew {
    pub fn of(count: usize) -> Crew {
        Crew { stride: 1, count }
    }

    pub fn spans_warps(self) -> bool {
        self.count > 1 && self.stride * self.count > WARP
    }

    /// The `count` nearest neighbours, and what is left.
    pub fn cut(self, count: usize) -> (Crew, Crew) {
        let count = count.clamp(1, self.count).next_power_of_two();
        (Crew { count, ..self }, Crew { stride: self.stride * count, count: self.count / count })
    }

    /// Neighbours take different iterations, `count` at a time.
    pub fn across(self, count: usize) -> Split {
        let (outer, inner) = self.cut(count);
        Split { outer, inner }
    }

    /// `count` neighbours share each iteration.
    fn within(self, count: usize) -> Split {
        let (inner, outer) = self.cut(count);
        Split { outer, inner }
    }
}

/// A parallel loop inside the one that is being split.
struct Inner<'a> {
    axis: &'a Axis,
    width: usize,
    folds: bool,
}

impl Translator<'_> {
    /// A thread's position in a crew, from 0.
    pub(super) fn position(&self, crew: Crew) -> Index {
        let above = self.ids.lane / crew.stride;
        match crew.count {
            1 => 0.into(),
            count if crew.stride * count == self.schedule.lanes => above,
            count => above % count,
        }
    }

    /// Whether the crew is all the threads of a system, with none idle.
    pub(super) fn is_whole(&self) -> bool {
        self.crew.count == self.schedule.lanes && self.guards.is_empty()
    }

    /// The statement's accesses to arrays that are dealt by rows.
    pub(super) fn dealt<'s>(&self, stmt: &'s Stmt) -> Vec<Access<'s>> {
        let mut all = accesses(slice::from_ref(stmt));
        all.retain(|access| matches!(self.memory_map.placements[access.array.id].storage, Storage::Rows));
        all
    }

    /// Splits the crew for a parallel loop or a search.
    pub(super) fn split(&self, stmt: &Stmt, axis: &Axis) -> Split {
        let (crew, width) = (self.crew, self.ranges.width(axis));
        let (all, none) = (crew.across(crew.count), crew.across(1));
        if crew.count == 1 || axis.trips().as_constant().is_some_and(|trips| trips <= 1) {
            return none;
        }
        if self.is_uneven(axis) {
            return all;
        }
        let dealt = self.dealt(stmt);
        let indexes = |access: &Access, side: usize| {
            access.entry.is_some_and(|(row, col)| [row, col][side].mentions(axis.counter))
        };
        if dealt.iter().any(|access| access.writes && indexes(access, 0)) {
            return all;
        }
        if dealt.iter().any(|access| access.writes || indexes(access, 1)) {
            return none;
        }
        let inner = self.inner_loops(stmt);
        if inner.is_empty() || !dealt.is_empty() {
            return all;
        }
        if let Some(split) = self.split_to_coalesce(stmt, axis, &inner) {
            return split;
        }
        // In shared memory a warp is free of conflicts along any one loop, so it takes one that fills it.
        let shareable = inner.iter().filter(|inner| !inner.folds || width <= NARROW);
        let widest = shareable.map(|inner| inner.width).max().unwrap_or(0);
        match crew.count {
            ..=WARP if width < widest.min(crew.count / 2) => none,
            ..=WARP => all,
            _ if widest > width.min(WARP / 2) => crew.within(WARP.max(self.spare(width))),
            _ => all,
        }
    }

    /// The threads that each iteration can have, if all of a loop's run at once.
    fn spare(&self, width: usize) -> usize {
        self.crew.across(width).inner.count
    }

    /// The loops inside a statement that have work for several threads, outermost first.
    fn inner_loops<'s>(&self, stmt: &'s Stmt) -> Vec<Inner<'s>> {
        let inner = stmt.blocks().flat_map(statements).filter_map(|stmt| match stmt {
            Stmt::Parallel { axis, body } => Some((axis, !outer_folds(body).is_empty())),
            Stmt::ArgMax { axis, .. } | Stmt::PivotRank { axis, .. } => Some((axis, true)),
            _ => None,
        });
        let inner = inner.map(|(axis, folds)| Inner { axis, width: self.ranges.width(axis), folds });
        inner.filter(|inner| inner.width > 1).collect()
    }

    pub(super) fn has_inner_loops(&self, stmt: &Stmt) -> bool {
        !self.inner_loops(stmt).is_empty()
    }

    /// The split that puts neighbouring threads on neighbouring entries of main memory, if the loop runs over any.
    fn split_to_coalesce(&self, stmt: &Stmt, axis: &Axis, inner: &[Inner]) -> Option<Split> {
        let (crew, width) = (self.crew, self.ranges.width(axis));
        let looked_up = |inner: &Inner| {
            let bounds =
                |stmt: &&Stmt| matches!(stmt, Stmt::Lookup { counter, .. } if inner.axis.mentions(*counter));
            statements(slice::from_ref(stmt)).iter().any(bounds)
        };
        if inner.iter().any(looked_up) {
            return Some(crew.within(if crew.spans_warps() { SPARSE_LANES } else { 1 }));
        }

        let off_chip = accesses(slice::from_ref(stmt)).into_iter().filter_map(|access| {
            let (row, col) = access.entry?;
            let space = self.out.memories[self.memory_map.placements[access.array.id].memory].space;
            matches!(space, Space::Buffer | Space::Scratch(_)).then(|| self.offset(access.array, row, col))
        });
        let offsets: Vec<Index> = off_chip.collect();
        let step = |offset: &Index, counter: Counter| {
            offset.stride(counter).map_or(usize::MAX, |k| k.unsigned_abs() as usize)
        };
        // A few short rows are as good as one: the warp covers them in whatever order.
        let scatters = |offset: &&Index| {
            let step = step(offset, axis.counter);
            step > 1 && step.saturating_mul(width) > WARP
        };
        let adjacent =
            |inner: &&Inner| offsets.iter().filter(scatters).any(|at| step(at, inner.axis.counter) == 1);
        match inner.iter().find(adjacent) {
            Some(row) if row.width >= LONG_ROW => Some(crew.within(crew.count)),
            Some(row) => Some(crew.within(row.width.min(WARP).max(self.spare(width)))),
            None => offsets.iter().any(|offset| offset.mentions(axis.counter)).then(|| crew.across(width)),
        }
    }
}
