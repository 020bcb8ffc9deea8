//! What the search minimises: arithmetic over the whole batch and all steps of a loop, then simplicity.

use smallvec::SmallVec;

use super::analysis::{Known, Role, loop_bit};
use super::extract::Cost;
use crate::graph::{Core, Method, Op, Program, cost};

/// The steps that a loop is taken to run if it may stop early.
const EARLY_EXIT: usize = 16;
/// One flop outweighs this much of [`clutter`].
const FLOP: Cost = 1 << 16;
/// Far above any feasible cost, and far enough below overflow for sums.
const CEILING: Cost = 1 << 80;

/// Weighs operations by how often they run.
pub struct Scale {
    /// Each loop's bit, and its steps.
    loops: Vec<(u64, Cost)>,
    counts_pivoting: bool,
}

impl Scale {
    pub fn of(program: &Program) -> Scale {
        let mut loops: Vec<(u64, Cost)> = Vec::new();
        for (_, own) in program.loops() {
            if loops.iter().all(|(bit, _)| *bit != loop_bit(own.id)) {
                let steps = own.steps.typical().min(if own.exits() { EARLY_EXIT } else { usize::MAX });
                loops.push((loop_bit(own.id), steps.max(1) as Cost));
            }
        }
        Scale { loops, counts_pivoting: true }
    }

    pub fn without_pivoting(&self) -> Scale {
        Scale { loops: self.loops.clone(), counts_pivoting: false }
    }

    /// The cost of some operations for each system of a value.
    fn weigh(&self, operations: u64, result: &Known) -> Cost {
        let steps = self.loops.iter().filter(|(bit, _)| result.loops & bit != 0).map(|(_, steps)| *steps);
        let once = Cost::from(operations) * Cost::from(result.ty.typical_systems().max(1));
        steps.fold(once, Cost::saturating_mul).min(CEILING) * FLOP
    }

    /// The part of the cost that a plan reports.
    pub fn arithmetic(&self, op: &Op, result: &Known, operands: &[&Known]) -> Cost {
        self.weigh(flops(op, result.ty.core, operands), result)
    }

    pub fn cost(&self, op: &Op, result: &Known, operands: &[&Known]) -> Cost {
        let core = result.ty.core;
        let extra = if self.counts_pivoting { pivoting(op, core) } else { 0 };
        self.weigh(flops(op, core, operands).saturating_add(extra), result) + clutter(op, operands)
    }
}

fn flops(op: &Op, result: Core, operands: &[&Known]) -> u64 {
    match (op, operands.first().map(|known| known.role)) {
        (Op::Product, Some(Role::Sparse(entries))) => entries.saturating_mul(2 * result.cols as u64),
        (Op::Product, _) if operands.iter().any(|known| known.role == Role::Swaps) => 0,
        // One pass turns the factor to NaN where it has failed.
        (Op::Part(Method::Cholesky, _), _) => result.nonzeros(),
        _ => {
            cost::flops(op, result, &operands.iter().map(|known| known.ty.core).collect::<SmallVec<[_; 3]>>())
        }
    }
}

/// The entries that searches and row swaps touch. They are no flops, but at small orders they take as long.
fn pivoting(op: &Op, result: Core) -> u64 {
    match *op {
        Op::Factor(method) | Op::Solve { method, .. } | Op::Inverse(method) if method.pivots() => {
            result.nonzeros()
        }
        _ => 0,
    }
}

/// Decides between equal amounts of arithmetic.
fn clutter(op: &Op, operands: &[&Known]) -> Cost {
    match op {
        // A solve is the more accurate, even where the inverse is needed anyway.
        Op::Product if operands.iter().any(|known| known.is_inverse()) => 64,
        // A transposed solve beats the factors of a transpose, which a later use may not be able to share.
        Op::Solve { transposed: true, .. } => 9,
        Op::Transpose => 2,
        _ => 8,
    }
}
