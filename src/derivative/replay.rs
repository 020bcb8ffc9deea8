//! Goes back through a loop that ends by itself, with no store of its states.
//!
//! How many steps it takes is known only once it has run, and `max_steps` may be far more. So the steps are cut into
//! runs, those into shorter runs, and so on down to single steps, and each run's first state is replayed from that of
//! the run around it. With L levels, n steps take L states and about L·n^(1 + 1/L) / 2 steps of replay.

use std::sync::Arc;

use super::edits::Edits;
use super::expr::Expr;
use crate::graph::{Binary, Core, Course, Extent, Loop, Node, Op, Roles, Ty, Type, Unary};

/// The most steps for one level, for two and so on. Each level is another copy of the body.
const LEVELS: [usize; 3] = [4, 64, 4096];

/// The steps that a loop takes: for each system if they are `apart`, and otherwise for the slowest of them.
pub(super) fn count_steps(edits: &Edits, tuple: &Arc<Node>, real: Ty, apart: bool) -> Expr {
    let (own, like) = (edits.latest(tuple).op.as_loop().expect("it is a loop"), edits.expr(tuple.clone()));
    let real = if own.steps.typical() > 1 << f32::MANTISSA_DIGITS { Ty::F64 } else { real };
    let state = |index: usize, ty: Type| like.step(Op::State { id: own.id, index, ty: Box::new(ty) }, []);
    let active = state(Loop::MASK, tuple.operands[Loop::MASK].ty.clone()).indicator(real);
    let step = if apart { active } else { active.summed_to(&[]).binary(Binary::Min, 1.0) };
    let (initial, next) = ([like.zeros(&step.ty())], [state(own.members, step.ty()) + &step]);
    let counting = edits.extend(tuple, Roles { initial: &initial, next: &next, emitted: &[] });
    counting.apply(Op::Final { index: own.members, ty: Box::new(step.ty()) })
}

/// What a step does to some values.
type Step<'a> = &'a dyn Fn(&[Expr]) -> Vec<Expr>;
type StepBack<'a> = &'a dyn Fn(&[Expr], &[Expr]) -> Vec<Expr>;

pub(super) struct Replay<'a> {
    /// The most steps of the loop.
    pub most: usize,
    /// From the state before a step to the state after it.
    pub advance: Step<'a>,
    /// From the state before a step, and the cotangents after it, to the cotangents before it.
    pub retreat: StepBack<'a>,
}

impl Replay<'_> {
    /// The cotangents before the `taken` steps from the `initial` state, given those after them.
    pub fn run(&self, initial: &[Expr], taken: &Expr, cotangents: Vec<Expr>) -> Vec<Expr> {
        let levels = 1 + LEVELS.iter().filter(|most| self.most > **most).count();
        let radix = taken.binary(Binary::Pow, 1.0 / levels as f64).unary(Unary::Round);
        let lengths = std::iter::successors(Some(taken.number(1.0)), |length| Some(length * &radix));
        self.back(&lengths.take(levels).collect::<Vec<_>>(), initial, taken, &cotangents)
    }

    /// Goes back over `count` steps from the state `first`, in runs of the last of the `lengths`.
    fn back(&self, lengths: &[Expr], first: &[Expr], count: &Expr, cotangents: &[Expr]) -> Vec<Expr> {
        let Some((length, shorter)) = lengths.split_last() else { return (self.retreat)(first, cotangents) };
        self.counting_down(count, cotangents, |left, cotangents| {
            let before = (left - length).binary(Binary::Max, 0.0);
            let start = self.counting_down(&before, first, |left, state| (left - 1.0, (self.advance)(state)));
            (before.clone(), self.back(shorter, &start, &(left - before), cotangents))
        })
    }

    /// Applies `step` to what is left of a count, and to some values, for as long as anything is left.
    fn counting_down(
        &self,
        count: &Expr,
        initial: &[Expr],
        step: impl FnOnce(&Expr, &[Expr]) -> (Expr, Vec<Expr>),
    ) -> Vec<Expr> {
        let id = Loop::fresh_id();
        let initial = [&[count.binary(Binary::Gt, 0.0), count.clone()], initial].concat();
        let stand_in = |(index, x): (usize, &Expr)| x.step(Op::State { id, index, ty: Box::new(x.ty()) }, []);
        let members: Vec<Expr> = initial.iter().enumerate().map(stand_in).collect();
        let (active, (left, values)) = (&members[Loop::MASK], step(&members[1], &members[2..]));
        let stopped = count.filled(0.0, Core::dense(Ty::Bool, 1, 1));
        let mut next = vec![active.select(&left.binary(Binary::Gt, 0.0), stopped)];
        next.extend(
            [left]
                .iter()
                .chain(&values)
                .zip(&members[1..])
                .map(|(after, before)| active.select(after, before)),
        );
        let own =
            Loop { id, steps: Extent::Fixed(self.most), members: next.len(), course: Course::WhileActive };
        let tuple =
            count.step(Op::Loop(own), &Roles { initial: &initial, next: &next, emitted: &[] }.operands());
        (2..next.len())
            .map(|index| tuple.apply(Op::Final { index, ty: Box::new(initial[index].ty()) }))
            .collect()
    }
}
