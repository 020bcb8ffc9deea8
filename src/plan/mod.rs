//! The pipeline, from a program to kernels and the steps that launch them.
//!
//! Planning is a pure function of plain data. It touches no device, clock or file, and a [`Blueprint`] holds
//! slots where the expression holds data.

mod call;
mod explain;
mod generate;
mod launched;
mod panels;
mod public;
mod relay;
mod schedules;
mod steps;
mod traffic;
mod view;

pub use call::LibraryCall;
pub use public::{Kernel, Plan};
pub use relay::Relay;
pub use schedules::Schedules;
pub use steps::{Generated, Launch, Step};

use std::sync::Arc;

use fusemat_codegen::Target;

use crate::expand::{Thresholds, expand, prune_loops, share_recurrences};
use crate::fuse::{Buffer, BufferId, fuse};
use crate::graph::{Program, Stage, Strided};
use crate::rewrite::{self, Rewritten};
use crate::{Error, ErrorKind, Result};

/// All that a plan depends on, beside its program and its schedules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    pub target: Target,
    pub rewriting: bool,
    pub fusion: bool,
    pub thresholds: Thresholds,
}

/// A plan for any data, constants and batch extents.
pub struct Blueprint {
    pub options: Options,
    /// The program at three stages: as the user wrote it, as rewritten, and as the kernels see it.
    pub written: Arc<Program>,
    pub rewritten: Rewritten,
    pub expanded: Program,
    pub steps: Vec<Step>,
    pub buffers: Vec<Buffer>,
    /// The buffers of the outputs' values, then of the statuses.
    pub results: Vec<BufferId>,
    /// For each output that can fail, the position of its status in `results`.
    pub statuses: Vec<Option<usize>>,
}

impl Blueprint {
    /// The input slots that its steps read.
    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        self.buffers.iter().filter_map(|buffer| buffer.input)
    }

    /// Checks that the first results take these many bytes.
    pub fn check_sizes(&self, extents: &[usize], bytes: impl Iterator<Item = usize>) -> Result<()> {
        let mut results = self.results.iter().map(|result| &self.buffers[*result].bytes).zip(bytes);
        match results.all(|(own, bytes)| own.eval(extents) as usize == bytes) {
            true => Ok(()),
            false => {
                Err(Error::new(ErrorKind::Shape, "the plan's results do not have the size of its outputs"))
            }
        }
    }
}

/// The first outputs are stored as `destinations` say, and the rest in row-major order.
pub fn plan(
    program: &Arc<Program>,
    destinations: &[Strided],
    options: Options,
    schedules: &Schedules,
) -> Blueprint {
    let pruned = prune_loops(program).map(|program| program.verified("unread", Stage::Captured));
    let needed = pruned.as_ref().unwrap_or(program);
    let mut rewritten = if options.rewriting { rewrite::rewrite(needed) } else { rewrite::unchanged(needed) };
    rewritten.program = rewritten.program.verified("rewrite", Stage::Rewritten);
    share_recurrences(&mut rewritten.program, options.target);
    rewritten.program = rewritten.program.verified("recurrences", Stage::Rewritten);
    let expanded = expand(&rewritten.program, options.target, options.thresholds, options.fusion);
    let fused = fuse(&expanded.program, destinations, options.target, options.fusion);
    let steps = generate::generate(fused.tasks, &fused.outputs, options.target, schedules);
    Blueprint {
        options,
        written: program.clone(),
        rewritten,
        expanded: expanded.program,
        steps,
        buffers: fused.buffers,
        results: fused.outputs,
        statuses: expanded.statuses,
    }
}
