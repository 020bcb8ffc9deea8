//! Plans large programs on a stack of their own, so that a caller needs no more than a thread's usual 2 MiB.
//!
//! Lowering recurses through the operations of one kernel. Fusion bounds those at about a thousand, and each takes
//! 5 KiB of stack in a debug build.

use std::sync::Arc;
use std::{panic, thread};

use crate::graph::{Program, Strided};
use crate::plan::{self, Blueprint, Options, Schedules};

/// A program of no more operations is planned on the caller's stack.
const SHALLOW: usize = 128;
const STACK_BYTES: usize = 32 << 20;

pub(super) fn plan(
    program: &Arc<Program>,
    destinations: &[Strided],
    options: Options,
    schedules: &Schedules,
) -> Arc<Blueprint> {
    let plan = || Arc::new(plan::plan(program, destinations, options, schedules));
    if program.terms.len() <= SHALLOW {
        return plan();
    }
    thread::scope(|scope| match thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, plan) {
        Ok(planner) => planner.join().unwrap_or_else(|fault| panic::resume_unwind(fault)),
        Err(_) => plan(),
    })
}
