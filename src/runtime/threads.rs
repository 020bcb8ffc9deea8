//! Deals the tasks of one launch to rayon's threads, without letting launches pile up on a stack.
//!
//! A rayon thread that waits runs other jobs meanwhile, on top of its stack. If a caller evaluates in a parallel
//! loop, each of those jobs launches and waits in turn, and the stack grows with the length of the loop.

use std::cell::Cell;
use std::{panic, thread};

use rayon::ThreadPool;

use crate::{Error, ErrorKind, Result};

thread_local! {
    /// Whether this thread is in the middle of a launch that it shares with others.
    static SHARING: Cell<bool> = const { Cell::new(false) };
}

/// Restores that flag, even after a panic.
struct Restore(bool);

impl Drop for Restore {
    fn drop(&mut self) {
        SHARING.set(self.0);
    }
}

/// Calls `launch` in the pool, or in rayon's current one, with the number of threads that it may use. Given 1, it
/// must wait for no other thread.
pub(super) fn with_workers(
    pool: Option<&ThreadPool>,
    launch: impl FnOnce(usize) -> Result<()> + Send,
) -> Result<()> {
    let launch = || {
        let before = Restore(SHARING.replace(true));
        launch(if before.0 { 1 } else { rayon::current_num_threads() })
    };
    match pool {
        None => launch(),
        Some(pool) if rayon::current_thread_index().is_none() => pool.install(launch),
        // `install` would keep a thread of another pool running jobs. A plain thread only waits.
        Some(pool) => thread::scope(|scope| {
            let waiter = thread::Builder::new()
                .spawn_scoped(scope, || pool.install(launch))
                .map_err(|fault| Error::new(ErrorKind::Limit, format!("cannot start a thread: {fault}")))?;
            waiter.join().unwrap_or_else(|fault| panic::resume_unwind(fault))
        }),
    }
}
