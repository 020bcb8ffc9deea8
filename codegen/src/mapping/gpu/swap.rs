//! Row swaps: by selects in one thread's registers, by shuffles between lanes, by post between warps, and by copying in memory.

use super::collective::{MAILBOXES, shuffle};
use super::place::Storage;
use super::{Translator, define_small};
use crate::Mapping;
use crate::ir::loops::{Expr, Stmt, Var};
use crate::ir::team::{Array, Columns};
use crate::ir::{Binary, Index};

impl Translator<'_> {
    pub(super) fn swap_rows(&mut self, row: &Index, other: Var, end: &Index, spans: &[Columns]) {
        let (mut partner, mut other_row) = (None, None);
        let is_other = |row: Index| other.get().binary(Binary::Eq, Expr::index(row));
        let (posted, spans): (Vec<&Columns>, Vec<&Columns>) = spans.iter().partition(|span| {
            self.schedule.mapping == Mapping::Block
                && matches!(self.layout.places[span.array.id].storage, Storage::Rows)
        });
        posted.chunks(MAILBOXES).for_each(|spans| self.swap_by_post(row, other, spans));
        for span in spans {
            let (array, columns) = (span.array, [self.index(&span.start), self.index(&span.end)]);
            if self.in_registers(array) && !self.is_whole() {
                self.reject(array);
            }
            match self.layout.places[array.id].storage {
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
                    let (first, step) = (start + self.rank(self.crew), self.crew.count);
                    self.branch(Vec::new(), |t| {
                        t.count(j, [first, end], step, |t| {
                            t.exchange(array, [row, &other.into()], &j.into(), None)
                        });
                    });
                }
            }
        }
    }

    /// Two threads of a block each leave their row in a mailbox, and take the other's.
    fn swap_by_post(&mut self, row: &Index, other: Var, spans: &[&Columns]) {
        let thread = Index::from(self.ids.lane);
        for span in spans {
            if !self.is_whole() || 2 * span.array.cols > self.schedule.lanes {
                self.reject(span.array);
            }
        }
        self.out.push(Stmt::Comment("Two threads trade rows".into()));
        let is = |row: Expr| Expr::index(thread.clone()).binary(Binary::Eq, row);
        let (is_upper, is_lower) = (is(Expr::index(row.clone())), is(other.get()));
        let side = is_upper.clone().select(Expr::index(0.into()), Expr::index(1.into()));
        let side = define_small(&mut self.out, "side", side, 1);
        let trades = self.out.var("trades", is_upper.binary(Binary::Ne, is_lower));
        for sends in [true, false] {
            let then = self.nested(|t| {
                for (position, span) in spans.iter().enumerate() {
                    let (array, mailbox) = (span.array, t.mailbox(position, span.array.ty));
                    t.each_column([t.index(&span.start), t.index(&span.end)], |t, j| {
                        let own = t.locate(array, &thread, j);
                        let [from, to] = match sends {
                            true => [own, (mailbox, j * 2 + side)],
                            false => [(mailbox, j * 2 + 1 - side), own],
                        };
                        t.out.store(to.0, to.1, t.out.load(from.0, from.1, 1));
                        t.emitted += 1;
                    });
                }
            });
            self.out.push(Stmt::If { condition: trades.get(), then, otherwise: Vec::new() });
            self.barrier();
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
