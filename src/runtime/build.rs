//! Builds a plan's kernels side by side, before any of them is launched.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{iter, panic, thread};

use rayon::ThreadPool;
use rustc_hash::FxHashSet;

use super::Execution;
use crate::Result;
use crate::plan::{Generated, Launch, Step};

/// More would push each other out of a device's cache before they had run.
const MOST_AHEAD: usize = 512;

fn visit_launches<'a>(steps: &'a [Step], visit: &mut impl FnMut(&'a Launch)) {
    for step in steps {
        match step {
            Step::Launch(launch) => visit(launch),
            Step::Loop(inner) => visit_launches(&inner.body, visit),
            Step::Call(_) | Step::Release(_) => {}
        }
    }
}

impl Execution<'_> {
    /// Builds the kernels that are `wanted`, and that the device does not have yet.
    ///
    /// The threads are plain ones, since each only waits for a compiler, and would hold up a pool's other work.
    pub fn build(&self, wanted: impl Fn(&Launch) -> bool) -> Result<()> {
        let (mut missing, mut seen): (Vec<&Generated>, _) = (Vec::new(), FxHashSet::default());
        visit_launches(&self.blueprint.steps, &mut |launch| {
            let kernel = &*launch.kernel;
            if !self.backend.has_built(kernel) && wanted(launch) && seen.insert(kernel.digest) {
                missing.push(kernel);
            }
        });
        if missing.is_empty() {
            return Ok(());
        }
        missing.truncate(MOST_AHEAD);
        // The longest first, so that none is left to start when the others have finished.
        missing.sort_by_key(|kernel| std::cmp::Reverse(kernel.code.source.len()));
        let next = AtomicUsize::new(0);
        let work = || {
            let mut taken = iter::from_fn(|| missing.get(next.fetch_add(1, Relaxed)));
            let outcome = taken.try_for_each(|kernel| self.backend.build(kernel, self.counters));
            outcome.inspect_err(|_| next.store(missing.len(), Relaxed))
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads =
            self.threads.map_or(cores, ThreadPool::current_num_threads).min(cores).min(missing.len());
        thread::scope(|scope| {
            let helpers: Vec<_> =
                (1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, work)).collect();
            helpers.into_iter().fold(work(), |outcome, helper| {
                outcome.and(helper.join().unwrap_or_else(|fault| panic::resume_unwind(fault)))
            })
        })
    }
}
