//! The search for a pivot among rows that never move. Each thread lists its candidates, and a device function compares
//! those of all the threads as integers.

use super::Translator;
use super::barrier::Touch;
use crate::ir::loops::{Expr, GpuExpr, Kind, Memory, PivotSearch, Space, Type, Var};
use crate::ir::team::{self, Array, Axis};
use crate::ir::{Binary, Index, Ty, Unary};

impl Translator<'_> {
    /// Translates a [`team::Stmt::PivotRank`], whose variable has this name.
    pub(super) fn pivot_rank(
        &mut self,
        stmt: &team::Stmt,
        name: &str,
        (axis, value): (&Axis, &team::Expr),
        (ranks, first): (Array, &Index),
    ) -> Var {
        assert!(self.is_whole(), "all of a system's threads search for its pivot");
        let (lanes, first) = (self.schedule.lanes, Expr::index(self.index(first)));
        // With its rows in memory, a thread may have any number of them, and lists only the best.
        let lists_all = self.in_registers(ranks);
        let len = if lists_all { ranks.rows.div_ceil(lanes) } else { 1 };
        let lists = [("candidates", value.ty), ("candidate_ranks", Ty::Int)].map(|(name, ty)| {
            let element = Type { ty, lanes: 1 };
            self.out.memories.push(Memory { name: name.into(), element, len, space: Space::Private });
            self.out.memories.len() - 1
        });
        for layer in 0..len {
            if !lists_all || !self.ranges.proves(&(&axis.end - (layer + 1) * lanes)) {
                self.out.store(lists[1], layer.into(), Expr::literal(Ty::Int, -1.0));
            }
        }
        self.deal(stmt, axis, self.crew.across(lanes), |t| {
            let mut entries = [t.expr(value), t.expr(&ranks.at(axis.counter, 0))];
            let layer = if lists_all { t.layer_of(ranks, &t.index(&axis.counter.into())) } else { 0.into() };
            t.emitted += 4;
            t.branch(Vec::new(), |t| {
                if !lists_all {
                    entries = t.better(entries, lists.map(|list| t.out.load(list, 0.into(), 1)), &first);
                }
                lists
                    .into_iter()
                    .zip(entries)
                    .for_each(|(list, entry)| t.out.store(list, layer.clone(), entry));
            });
        });

        let mailbox = self.crew.spans_warps().then(|| self.mailbox(0, Ty::Int));
        if mailbox.is_some() && self.pending.iter().all(|(_, touch)| *touch != Touch::Fetch) {
            // The search across warps is itself a barrier.
            self.pending.clear();
        }
        let bits = ranks.rows.next_power_of_two().ilog2().max(1);
        let search =
            PivotSearch { lists, bits, threads: lanes, reduces: self.schedule.warp_reductions, mailbox };
        self.emitted += 8;
        self.out.var(name, Expr::new(Ty::Int, 1, Kind::Gpu(GpuExpr::PivotRank(search, Box::new(first)))))
    }

    /// The better of two candidates, each a value and a rank. One whose rank is below `first` loses.
    fn better(&mut self, [value, rank]: [Expr; 2], [best, best_rank]: [Expr; 2], first: &Expr) -> [Expr; 2] {
        let (value, rank) = (self.out.var("candidate", value).get(), self.out.var("rank", rank).get());
        let compare = |op| value.clone().unary(Unary::Abs).binary(op, best.clone().unary(Unary::Abs));
        let tie = compare(Binary::Eq).binary(Binary::And, rank.clone().binary(Binary::Lt, best_rank.clone()));
        let is_alone = best_rank.clone().binary(Binary::Lt, first.clone());
        let beats = is_alone.binary(Binary::Or, compare(Binary::Gt)).binary(Binary::Or, tie);
        let is_open = rank.clone().binary(Binary::Ge, first.clone());
        let wins = self.out.var("wins", is_open.binary(Binary::And, beats)).get();
        [wins.clone().select(value, best), wins.select(rank, best_rank)]
    }
}
