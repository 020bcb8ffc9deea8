//! The CPU: generated C, built by the system's compiler and run on rayon; or, with no compiler, interpreted.

mod libmvec;
mod model;
mod native;
mod relay;

use std::slice;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fusemat_codegen::{Launch, Target, interpret};
use rayon::ThreadPool;
use rayon::prelude::*;

use super::cache::Cache;
use super::host::Pool;
use super::threads::with_workers;
use super::{Backend, Call, Counters, Relayer};
use crate::Result;
use crate::graph::{Data, Home};
use crate::plan::Generated;
use native::{Native, Toolchain};

/// The most kernels that a device keeps loaded.
const LOADED_KERNELS: usize = 1024;
/// Waking rayon's threads and waiting for them takes 10 to 20 µs, as does about half this many flops or bytes. A smaller
/// launch stays on the calling thread.
const SHARED_WORK: u64 = 1_000_000;
/// No task is smaller.
const TASK_WORK: u64 = 200_000;
/// Tasks for each thread, so that a thread that is held up does not hold up the launch.
const TASKS_PER_THREAD: usize = 8;

pub struct Cpu {
    interprets: bool,
    kernels: Cache<[u8; 32], Arc<Native>>,
    pool: Pool,
}

impl Cpu {
    /// A CPU that uses the C compiler, if there is one and it is not told to interpret.
    pub fn new(interprets: bool) -> Cpu {
        Cpu { interprets, kernels: Cache::new(LOADED_KERNELS), pool: Pool::default() }
    }

    fn toolchain(&self) -> Option<&'static Toolchain> {
        (!self.interprets).then(Toolchain::get).flatten()
    }

    fn native(&self, toolchain: &Toolchain, kernel: &Generated, counters: &Counters) -> Result<Arc<Native>> {
        self.kernels.get(&kernel.digest, 1, || {
            let native = toolchain.build(&kernel.code.source)?;
            counters.compilations.fetch_add(1, Relaxed);
            Ok(Arc::new(native))
        })
    }

    /// # Safety
    /// As for [`Backend::launch`].
    unsafe fn run_native(&self, toolchain: &Toolchain, call: &Call, teams: usize) -> Result<()> {
        let code = &call.kernel.code;
        let native = self.native(toolchain, call.kernel, call.counters)?;
        let addresses: smallvec::SmallVec<[usize; 8]> =
            call.buffers.iter().map(|data| data.address() as usize).collect();
        let task = |task: usize, tasks: usize| {
            let scratch = (code.launch.scratch_bytes > 0)
                .then(|| self.pool.allocate(code.launch.scratch_bytes))
                .transpose()?;
            let scratch = scratch.as_ref().map_or(std::ptr::null_mut(), |block| block.start());
            let range = teams / tasks * task + task.min(teams % tasks)
                ..teams / tasks * (task + 1) + (task + 1).min(teams % tasks);
            // SAFETY: the caller vouches for the arguments, the scratch is this task's, and teams write apart.
            unsafe { native.run(&addresses, call.sizes, call.constants, scratch, range) };
            Ok(())
        };

        let bytes: u64 = call.buffers.iter().map(|data| data.len() as u64).sum();
        let work = call.flops.saturating_add(bytes);
        let most = teams.min((work / TASK_WORK) as usize);
        if work < SHARED_WORK || most <= 1 || call.threads.is_some_and(|pool| pool.current_num_threads() == 1)
        {
            return task(0, 1);
        }
        with_workers(call.threads, |workers| {
            let tasks = if workers == 1 { 1 } else { most.min(workers * TASKS_PER_THREAD) };
            (0..tasks).into_par_iter().try_for_each(|k| task(k, tasks))
        })
    }
}

/// # Safety
/// As for [`Backend::launch`].
unsafe fn run_interpreted(call: &Call, teams: usize) {
    let function = &call.kernel.code.function;
    let buffers = call.buffers.iter().zip(&function.signature.buffers).map(|(data, declared)| {
        let start = std::ptr::with_exposed_provenance_mut::<u8>(data.address() as usize);
        // SAFETY: the data is on the host. What is read has been written, and what is written is ours alone.
        unsafe {
            if declared.written {
                interpret::Bytes::Written(slice::from_raw_parts_mut(start.cast(), data.len()))
            } else {
                interpret::Bytes::Read(slice::from_raw_parts(start, data.len()))
            }
        }
    });
    interpret::run(function, &mut buffers.collect::<Vec<_>>(), call.sizes, call.constants, 0..teams);
}

impl Backend for Cpu {
    fn name(&self) -> String {
        "cpu".into()
    }

    fn target(&self) -> Target {
        Target::Cpu(model::processor())
    }

    fn hardware(&self) -> Option<String> {
        (!self.interprets).then(model::describe)
    }

    fn compiles(&self) -> bool {
        self.toolchain().is_some()
    }

    fn relayer(&self) -> Option<&dyn Relayer> {
        self.compiles().then_some(self)
    }

    fn home(&self) -> Home {
        Home::HOST
    }

    fn allocate(&self, bytes: usize) -> Result<Arc<dyn Data>> {
        Ok(Arc::new(self.pool.allocate(bytes)?))
    }

    fn confine(&self, limit: Option<usize>) {
        self.pool.confine(limit);
    }

    fn most_at_once(&self, _: &Launch, threads: Option<&ThreadPool>) -> usize {
        threads.map_or_else(rayon::current_num_threads, ThreadPool::current_num_threads)
    }

    fn fetch(&self, data: &dyn Data) -> Result<Arc<dyn Data>> {
        let mut block = self.pool.allocate(data.len())?;
        data.read(block.bytes_mut())?;
        Ok(Arc::new(block))
    }

    fn has_built(&self, kernel: &Generated) -> bool {
        !self.compiles() || self.kernels.has(&kernel.digest)
    }

    fn build(&self, kernel: &Generated, counters: &Counters) -> Result<()> {
        self.toolchain().map_or(Ok(()), |toolchain| self.native(toolchain, kernel, counters).map(drop))
    }

    unsafe fn launch(&self, call: &Call) -> Result<()> {
        let teams = call.kernel.code.launch.teams(call.sizes);
        // SAFETY: both have this function's contract.
        unsafe {
            match self.toolchain() {
                Some(toolchain) => self.run_native(toolchain, call, teams)?,
                None => run_interpreted(call, teams),
            }
        }
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
