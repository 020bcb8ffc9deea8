//! Spells out what the rewriter chose, in the few operations that kernels are made of.

mod blocked;
mod blocks;
mod empty;
mod failures;
mod library;
mod long;
mod loops;
mod norm;
mod solvers;
mod sparse;
mod views;

use fusemat_codegen::Target;

use crate::graph::{Id, Program};
pub use library::Thresholds;
pub use solvers::share_recurrences;

/// A program whose outputs are the values, followed by the statuses of those that can fail.
pub struct Expanded {
    pub program: Program,
    /// For each value, the position of its status among the outputs.
    pub statuses: Vec<Option<Id>>,
}

pub fn expand(program: &Program, target: Target, thresholds: Thresholds) -> Expanded {
    let program = solvers::expand(empty::prune(program).as_ref().unwrap_or(program));
    let program = blocked::expand(program, target);
    let program = sparse::expand(program);
    let program = blocks::expand(program);
    let program = norm::expand(program);
    let Expanded { program, statuses } = failures::track(program);
    let program = views::sink(program);
    let program = library::expand(program, target, thresholds);
    let program = long::expand(program, target);
    Expanded { program: loops::expand(program, target), statuses }
}
