//! Spells out what the rewriter chose, in the few operations that kernels are made of.

mod blocked;
mod blocks;
mod empty;
mod failures;
mod fission;
mod layout;
mod library;
mod long;
mod loops;
mod moved;
mod nest;
mod norm;
mod solvers;
mod sparse;
mod turns;
mod unread;
mod views;

use fusemat_codegen::Target;

use crate::graph::{Id, Program, Stage};
pub use library::Thresholds;
pub use solvers::share_recurrences;
pub use unread::prune as prune_loops;

/// A program whose outputs are the values, followed by the statuses of those that can fail.
pub struct Expanded {
    pub program: Program,
    /// For each value, the position of its status among the outputs.
    pub statuses: Vec<Option<Id>>,
}

pub fn expand(program: &Program, target: Target, thresholds: Thresholds, fusion: bool) -> Expanded {
    let pruned = empty::prune(program).map(|program| program.verified("empty", Stage::Rewritten));
    let program = solvers::expand(pruned.as_ref().unwrap_or(program)).verified("solvers", Stage::Solvers);
    let program = blocked::expand(program, target).verified("blocked", Stage::Solvers);
    let program = sparse::expand(program).verified("sparse", Stage::Sparse);
    let program = blocks::expand(program).verified("blocks", Stage::Sparse);
    let program = norm::expand(program).verified("norm", Stage::Norms);
    let Expanded { program, statuses } = failures::track(program);
    let program = program.verified("failures", Stage::Failures);
    let program = blocks::expand(layout::expand(program)).verified("layout", Stage::Failures);
    let program = views::sink(program).verified("views", Stage::Failures);
    let program = library::expand(program, target, thresholds).verified("library", Stage::Expanded);
    let mut program = loops::expand(program, target).verified("loops", Stage::Expanded);
    if fusion {
        program = nest::expand(program).verified("nest", Stage::Expanded);
        program = turns::expand(program, target).verified("turns", Stage::Expanded);
    }
    Expanded { program: long::expand(program, target).verified("long", Stage::Expanded), statuses }
}
