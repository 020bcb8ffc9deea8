//! Arrays whose rows are dealt to a system's threads, in registers.
//!
//! Of `n` threads, thread `t` is the *holder* of rows `t`, `t + n`, and so on, which are in *layers* 0, 1, and so on.

use std::ops::Range;
use std::slice;

use super::Translator;
use super::crew::Crew;
use crate::ir::Index;
use crate::ir::analyse::{accesses, outer_folds, statements};
use crate::ir::range::counters;
use crate::ir::team::{Array, Axis, Stmt};

impl Translator<'_> {
    fn has_layers(&self, array: Array) -> bool {
        array.rows > self.schedule.lanes
    }

    pub(super) fn holder(&self, array: Array, row: &Index) -> Index {
        if self.has_layers(array) { row % self.schedule.lanes } else { row.clone() }
    }

    pub(super) fn same_holder(&self, row: &Index, other: &Index) -> bool {
        ((row - other) % self.schedule.lanes).as_constant() == Some(0)
    }

    pub(super) fn layer_of(&self, array: Array, row: &Index) -> Index {
        let lane = self.ids.lane.into();
        match self.has_layers(array) {
            true if self.same_holder(row, &lane) => (row - lane) / self.schedule.lanes,
            true => row / self.schedule.lanes,
            false => 0.into(),
        }
    }

    /// If a loop runs down an array with several layers: how far its row is ahead of its counter, and the layers that
    /// it may reach.
    pub(super) fn layers(&self, stmt: &Stmt, axis: &Axis, crew: Crew) -> Option<(Index, Range<usize>)> {
        let mut dealt = self.dealt(stmt);
        dealt.retain(|access| self.has_layers(access.array) && crew == Crew::of(self.schedule.lanes));
        dealt.sort_by_key(|access| !access.writes);
        dealt.iter().find_map(|access| {
            let shift = access.entry?.0 - axis.counter;
            // Only counters from outside the loop can shift it, and a loop's own come after its counter.
            counters(&shift).iter().all(|counter| *counter < axis.counter).then_some(())?;
            let (first, end) =
                (self.ranges.least(&(&axis.start + &shift))?, self.ranges.most(&(&axis.end + &shift))?);
            let (first, end) = (usize::try_from(first).ok()?, usize::try_from(end).ok()?);
            let layers = first / crew.count..end.div_ceil(crew.count);
            (!layers.is_empty() && end <= access.array.rows).then(|| (self.index(&shift), layers))
        })
    }

    /// Whether threads past a loop's end may run it all the same, and so need no guard: it runs down whole arrays, and
    /// they would write only to layers that hold no row.
    pub(super) fn is_harmless(&self, stmt: &Stmt, axis: &Axis) -> bool {
        let block = slice::from_ref(stmt);
        let plain = stmt.blocks().flat_map(statements).all(|inner| match inner {
            Stmt::Parallel { axis: inner, .. } | Stmt::For { axis: inner, .. } => {
                !inner.mentions(axis.counter)
            }
            _ => matches!(inner, Stmt::Let(..) | Stmt::Assign(..) | Stmt::Fold { .. } | Stmt::Store { .. }),
        });
        let own_rows = self.dealt(stmt).into_iter().filter(|access| {
            access.writes
                && access.entry.is_some_and(|(row, _)| *row == axis.counter.into())
                && axis.end == access.array.rows.into()
        });
        let writes = accesses(block).iter().filter(|access| access.writes).count();
        plain && writes > 0 && own_rows.count() == writes && outer_folds(block).is_empty()
    }

    /// A row or column of an array that is about to be read. A thread past the end of a harmless loop reads memory
    /// where the last iteration does.
    pub(super) fn index_to_read(&self, array: Array, index: &Index) -> Index {
        let clamps = self.clamped.iter().filter(|_| !self.in_registers(array));
        self.index(&clamps.fold(index.clone(), |index, (counter, last)| {
            index.with(*counter, Index::from(*counter).lesser(last))
        }))
    }
}
