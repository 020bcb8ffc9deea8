//! What a crew does together: folds, searches and broadcasts. All go in a fixed order, so results repeat exactly.
//!
//! Within a warp, values travel by shuffles. Between warps, each warp's first thread stores them in a *mailbox* in shared
//! memory, and all read them after a barrier.

use super::Translator;
use super::crew::Crew;
use super::guard::Guard;
use crate::ir::loops::{Expr, GpuExpr, GpuStmt, Kind, Stmt, Var};
use crate::ir::team::{self, Axis};
use crate::ir::{Binary, Index, Ty};
use crate::schedule::gpu::WARP;

/// The values that one exchange between warps can carry.
const MAILBOXES: usize = 2;

/// `value` as lane `from` of each `width` lanes has it.
pub(super) fn shuffle(value: Expr, from: Expr, width: usize) -> Expr {
    Expr::new(value.ty.ty, 1, Kind::Gpu(GpuExpr::Shuffle { value_and_lane: Box::new([value, from]), width }))
}

impl Translator<'_> {
    /// Leaves the fold of all the crew's values in each of its threads.
    pub(super) fn fold_across(&mut self, partials: &[(Var, Binary)]) {
        for group in partials.chunks(MAILBOXES) {
            let vars: Vec<Var> = group.iter().map(|(var, _)| *var).collect();
            self.combine(&vars, |t, others| {
                for ((var, op), other) in group.iter().zip(others) {
                    t.out.assign(*var, var.get().binary(*op, other));
                }
            });
            // The two threads of a butterfly step take their operands in opposite orders. These operations do not
            // commute exactly (on two failures, or on zeros of both signs), so all take the leader's result.
            let ordered =
                group.iter().filter(|(_, op)| matches!(op, Binary::OrElse | Binary::Max | Binary::Min));
            if !self.crew.spans_warps() {
                self.broadcast(&ordered.map(|(var, _)| *var).collect::<Vec<_>>());
            }
        }
    }

    /// A NaN is never the best, so the comparisons are a total order and all threads agree.
    pub(super) fn arg_max(&mut self, stmt: &team::Stmt, name: &str, axis: &Axis, value: &team::Expr) -> Var {
        let best = self.out.var("best", Expr::literal(value.ty, f64::NEG_INFINITY));
        let found = self.out.var(name, Expr::index(self.index(&axis.start)));
        let take_if = move |t: &mut Self, condition, value, position| {
            let then = vec![Stmt::Assign(best, value), Stmt::Assign(found, position)];
            t.out.push(Stmt::If { condition, then, otherwise: Vec::new() });
        };
        let split = self.split(stmt, axis);
        self.deal(stmt, axis, split, |t| {
            let value = t.expr(value);
            t.emitted += 2;
            t.branch(Vec::new(), |t| {
                let candidate = t.out.var("candidate", value).get();
                let position = Expr::index(t.index(&axis.counter.into()));
                take_if(t, candidate.clone().binary(Binary::Gt, best.get()), candidate, position);
            });
        });
        if split.outer.count > 1 {
            self.combine(&[best, found], |t, others| {
                let (value, position) = (others[0].clone(), others[1].clone());
                let earlier = position.clone().binary(Binary::Lt, found.get());
                let tie = value.clone().binary(Binary::Eq, best.get()).binary(Binary::And, earlier);
                let better = value.clone().binary(Binary::Gt, best.get()).binary(Binary::Or, tie);
                take_if(t, better, value, position);
            });
        }
        found
    }

    /// Gives all the crew its leader's values.
    pub(super) fn broadcast(&mut self, vars: &[Var]) {
        let crew = self.crew;
        if crew.spans_warps() {
            for group in vars.chunks(MAILBOXES) {
                self.exchange_through_memory(group, crew, |_, _| {});
            }
        } else if crew.count > 1 {
            let leader = Expr::index(self.ids.lane % crew.stride);
            for var in vars {
                self.out.assign(*var, shuffle(var.get(), leader.clone(), crew.stride * crew.count));
            }
        }
    }

    /// Calls `merge` to take other threads' values of `vars` into a thread's own, until it has all the crew's.
    fn combine(&mut self, vars: &[Var], merge: impl Fn(&mut Self, Vec<Expr>)) {
        let (near, far) = self.crew.cut(WARP / self.crew.stride);
        if near.count > 1 {
            let distance = self.out.counter("distance");
            // A shuffle is a statement of its own, since no operator may be allowed to skip it.
            let partner = |t: &mut Self, var: &Var| {
                let theirs = Kind::Gpu(GpuExpr::ShuffleXor(Box::new(var.get()), distance));
                t.out.var(&format!("other_{}", t.out.vars[var.id]), Expr::new(var.ty.ty, 1, theirs)).get()
            };
            let body = self.nested(|t| {
                let others = vars.iter().map(|var| partner(t, var)).collect();
                merge(t, others);
            });
            let (most, least) = (near.stride * near.count / 2, near.stride);
            self.out.push(Stmt::Gpu(GpuStmt::Halving { counter: distance, most, least, body }));
            self.emitted += 2 * u64::from(near.count.ilog2());
        }
        if far.count > 1 {
            self.exchange_through_memory(vars, near, |t, values_at| {
                let warp = t.out.counter("w");
                let others = values_at(t, warp * far.stride);
                t.count(warp, [1.into(), far.count.into()], 1, |t| merge(t, others));
            });
        }
    }

    /// The leader of each `senders` stores its values in the mailboxes. Every thread then loads those of the crew's
    /// leader. `read` is given a function that loads those of the thread at some distance from that leader.
    fn exchange_through_memory(
        &mut self,
        vars: &[Var],
        senders: Crew,
        read: impl FnOnce(&mut Self, &dyn Fn(&Self, Index) -> Vec<Expr>),
    ) {
        let boxes: Vec<usize> = vars.iter().enumerate().map(|(k, var)| self.mailbox(k, var.ty.ty)).collect();
        let thread = Index::from(self.ids.lane);
        let leader = match self.crew.count == self.schedule.lanes {
            true => 0.into(),
            false => &thread - self.position(self.crew) * self.crew.stride,
        };
        // Threads that a guard has switched off store too, since their entries will be loaded.
        let guards = std::mem::take(&mut self.guards);
        self.branch(Guard::zero(self.position(senders)), |t| {
            boxes
                .iter()
                .zip(vars)
                .for_each(|(mailbox, var)| t.out.store(*mailbox, thread.clone(), var.get()));
        });
        self.guards = guards;
        self.barrier();
        let values_at = |t: &Self, distance: Index| -> Vec<Expr> {
            boxes.iter().map(|mailbox| t.out.load(*mailbox, &leader + &distance, 1)).collect()
        };
        vars.iter().zip(values_at(self, 0.into())).for_each(|(var, value)| self.out.assign(*var, value));
        read(self, &values_at);
        self.barrier();
    }

    /// The memory of one mailbox, which has an entry for each thread.
    pub(super) fn mailbox(&mut self, position: usize, ty: Ty) -> usize {
        let bytes = self.schedule.lanes * Ty::F64.bytes();
        self.memory_map.mailbox_bytes = self.memory_map.mailbox_bytes.max((position + 1) * bytes);
        self.memory_map.spare(&mut self.out, "mailbox", ty, position * bytes)
    }
}
