//! Row swaps: by selects in one thread's registers, by shuffles between lanes, and by copying in memory.

use super::collective::shuffle;
use super::place::Storage;
use super::{Translator, define_small};
use crate::Mapping;
use crate::ir::loops::{Expr, Var};
use crate::ir::team::{Array, Columns};
use crate::ir::{Binary, Index};

impl Translator<'_> {
    pub(super) fn swap_rows(&mut self, row: &Index, other: Var, end: &Index, spans: &[Columns]) {
        let (mut partner, mut other_row) = (None, None);
        let is_other = |row: Index| other.get().binary(Binary::Eq, Expr::index(row));
        for span in spans {
            let (array, columns) = (span.array, [self.index(&span.start), self.index(&span.end)]);
            let is_dealt = matches!(self.memory_map.placements[array.id].storage, Storage::Rows);
            // Only rows in one layer can trade places by a shuffle, and only within a warp.
            let is_spread = array.rows > self.schedule.lanes || self.schedule.mapping == Mapping::Block;
            if self.in_registers(array) && (!self.is_whole() || is_dealt && is_spread) {
                self.reject(array);
            }
            match self.memory_map.placements[array.id].storage {
                Storage::Replicated => {
                    let i = self.out.counter("i");
                    self.count(i, [row + 1, end.clone()], 1, |t| {
                        t.each_column(columns, |t, j| {
                            t.exchange(array, [row, &i.into()], j, Some(is_other(i.into())))
                        });
                    });
                }
                Storage::Rows => {
                    let (lane, row) = (Index::from(self.ids.lane), Expr::index(row.clone()));
                    let partner = *partner.get_or_insert_with(|| {
                        let unless_first =
                            is_other(lane.clone()).select(row.clone(), Expr::index(lane.clone()));
                        let is_first = Expr::index(lane.clone()).binary(Binary::Eq, row);
                        self.out.var("partner", is_first.select(other.get(), unless_first))
                    });
                    self.each_column(columns, |t, j| {
                        let (memory, at) = t.locate(array, &lane, j);
                        let theirs =
                            shuffle(t.out.load(memory, at.clone(), 1), partner.get(), t.schedule.lanes);
                        t.out.store(memory, at, theirs);
                        t.emitted += 1;
                    });
                }
                Storage::Window(_) | Storage::Tile(..) => {
                    let other = *other_row.get_or_insert_with(|| {
                        define_small(&mut self.out, "other_row", other.get(), array.rows)
                    });
                    let ([start, end], j) = (columns, self.out.counter("j"));
                    let (first, step) = (start + self.position(self.crew), self.crew.count);
                    self.branch(Vec::new(), |t| {
                        t.count(j, [first, end], step, |t| {
                            t.exchange(array, [row, &other.into()], &j.into(), None)
                        });
                    });
                }
            }
        }
    }

    fn each_column(&mut self, [start, end]: [Index; 2], body: impl FnOnce(&mut Self, &Index)) {
        if (&end - &start).as_constant() == Some(1) {
            return body(self, &start);
        }
        let j = self.out.counter("j");
        self.count(j, [start, end], 1, |t| body(t, &j.into()));
    }

    /// Exchanges two entries of a column, if `condition` holds or there is none.
    fn exchange(&mut self, array: Array, rows: [&Index; 2], col: &Index, condition: Option<Expr>) {
        let [(memory, here), (_, there)] = rows.map(|row| self.locate(array, row, col));
        let upper = self.out.var("upper", self.out.load(memory, here.clone(), 1)).get();
        let lower = self.out.var("lower", self.out.load(memory, there.clone(), 1)).get();
        for (at, new, old) in [(here, &lower, &upper), (there, &upper, &lower)] {
            let value = condition.clone().map_or(new.clone(), |swap| swap.select(new.clone(), old.clone()));
            self.out.store(memory, at, value);
        }
        self.emitted += 2;
    }
}
