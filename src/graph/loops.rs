//! What a loop is made of: the roles of its operands, and the operations that belong to it.
//!
//! A loop has no list of its body. The body is whatever depends on its `State`s and `AtStep`s, so all else is
//! outside the loop, and thus hoisted. Its results are read by `Final` and `Stacked`.

use std::ops::RangeFrom;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Course, Id, Loop, LoopId, Op, Program, Type};

/// A loop's operands, by what they are for.
pub struct Roles<'a, T> {
    /// Each member before the first step.
    pub initial: &'a [T],
    /// Each member after a step, with the type that it had before.
    pub next: &'a [T],
    /// The values that each step leaves behind.
    pub emitted: &'a [T],
}

impl<T: Clone> Roles<'_, T> {
    /// The operands of a loop with these roles.
    pub fn operands(&self) -> Vec<T> {
        [self.initial, self.next, self.emitted].concat()
    }
}

impl Loop {
    /// The member that ends a loop whose course is [`Course::WhileActive`].
    pub const MASK: usize = 0;

    /// An id that is greater than any before it in this process.
    pub fn fresh_id() -> LoopId {
        static LOOPS: AtomicU64 = AtomicU64::new(1);
        LOOPS.fetch_add(1, Ordering::Relaxed)
    }

    /// Whether it may end before its last step.
    pub fn exits(self) -> bool {
        self.course == Course::WhileActive
    }

    /// Whether the planner has made it, and so knows that it fits on chip.
    pub fn is_inner(self) -> bool {
        matches!(self.course, Course::Across | Course::Turns)
    }

    pub fn roles<T>(self, operands: &[T]) -> Roles<'_, T> {
        let (initial, rest) = operands.split_at(self.members);
        let (next, emitted) = rest.split_at(self.members);
        Roles { initial, next, emitted }
    }

    /// Reads what the steps have emitted as value `index`, which has the type `each`.
    pub fn stacked(self, index: usize, each: &Type) -> Op {
        let mut ty = Box::new(each.clone());
        ty.batch.push(self.steps);
        Op::Stacked { index, ty }
    }
}

impl Op {
    /// The loop, if this is one.
    pub fn as_loop(&self) -> Option<Loop> {
        if let Op::Loop(own) = self { Some(*own) } else { None }
    }

    /// The loop at each of whose steps this operation has another value, whatever its operands are; or the
    /// closure whose variable it is.
    pub fn varies_with(&self) -> Option<LoopId> {
        match self {
            Op::State { id, .. } | Op::AtStep { id } | Op::Emit { id } | Op::Traced { id } => Some(*id),
            Op::RowAtStep { id } | Op::AtTurn { id, .. } | Op::HasTurn { id, .. } => Some(*id),
            _ => None,
        }
    }

    /// The id of the loop that this operation is, or varies with.
    pub fn loop_id_mut(&mut self) -> Option<&mut LoopId> {
        match self {
            Op::State { id, .. } | Op::AtStep { id } | Op::Emit { id } | Op::Loop(Loop { id, .. }) => {
                Some(id)
            }
            Op::RowAtStep { id } | Op::AtTurn { id, .. } | Op::HasTurn { id, .. } => Some(id),
            _ => None,
        }
    }
}

impl Program {
    /// The loop that the term `at` is, and its operands.
    pub fn loop_at(&self, at: Id) -> (Loop, Roles<'_, Id>) {
        let own = self[at].op.as_loop().expect("the term is a loop");
        (own, own.roles(&self[at].operands))
    }

    /// Ids that none of its loops has.
    pub fn fresh_loop_ids(&self) -> RangeFrom<LoopId> {
        self.loops().map(|(_, own)| own.id + 1).max().unwrap_or(0)..
    }

    /// Each loop, with its term. An inner loop comes before the one around it.
    pub fn loops(&self) -> impl Iterator<Item = (Id, Loop)> {
        self.terms.iter().enumerate().filter_map(|(at, term)| Some((at, term.op.as_loop()?)))
    }
}
