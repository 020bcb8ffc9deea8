//! The search for a pivot. Its comparisons form a dependency chain, so a long one is split into odd and even rows.

use super::Translator;
use super::translate::Iteration;
use crate::ir::loops::{Expr, Var};
use crate::ir::team::{self, Axis};
use crate::ir::{Binary, Index};

/// Up to this many rows, merging two chains costs more than their overlap saves.
const SHORT_SEARCH: i64 = 8;

/// The largest value so far, and where it is.
struct Leader {
    best: Var,
    found: Var,
}

impl Translator<'_> {
    /// The first place of the largest value.
    pub(super) fn arg_max(&mut self, axis: &Axis, value: &team::Expr, it: &Iteration) -> Var {
        let (first, end) = (it.index(&axis.start), it.index(&axis.end));
        let at = |t: &Self, i: &Index| t.expr(value, &it.with(axis.counter, i.clone())).widen(t.lanes);
        let rest = &end - &first - 1;
        let is_long = rest.as_constant().is_none_or(|rest| rest >= SHORT_SEARCH);
        // An odd row out is matched by the first, which cannot beat itself.
        let (chains, from) = match (&rest % 2).as_constant() {
            Some(odd) if is_long => (2, &first + 1 - odd),
            _ => (1, &first + 1),
        };
        let start = |_| Leader {
            best: self.out.var("best", at(self, &first)),
            found: self.out.var("p", Expr::index(first.clone()).widen(self.lanes)),
        };
        let leaders: Vec<Leader> = (0..chains).map(start).collect();
        self.each("i", (from, end), chains, Some(16), |t, i| {
            for (k, Leader { best, found }) in leaders.iter().enumerate() {
                let candidate = t.out.var("candidate", at(t, &(&i + k)));
                let better = t.out.var("better", candidate.get().binary(Binary::Gt, best.get()));
                t.out.assign(*best, better.get().select(candidate.get(), best.get()));
                t.out.assign(*found, better.get().select(Expr::index(&i + k), found.get()));
            }
        });
        let [one, other] = &leaders[..] else { return leaders[0].found };
        let compare = |op, a: Var, b: Var| a.get().binary(op, b.get());
        let earlier = compare(Binary::Eq, other.best, one.best)
            .binary(Binary::And, compare(Binary::Gt, one.found, other.found));
        let wins = compare(Binary::Gt, other.best, one.best).binary(Binary::Or, earlier);
        self.out.var("p", wins.select(other.found.get(), one.found.get()))
    }
}
