//! Walks a plan's steps, on any backend.

mod loops;
mod relays;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rayon::ThreadPool;
use smallvec::SmallVec;

use super::{Backend, Call, Counters, library};
use crate::fuse::BufferId;
use crate::graph::{Bindings, Data};
use crate::plan::{Blueprint, Launch, LibraryCall, Step};
use crate::{Error, ErrorKind, Result};
pub(super) use loops::POLL_STEPS;

/// A plan, its data and its device.
pub struct Execution<'a> {
    pub blueprint: &'a Blueprint,
    pub bindings: &'a Bindings,
    pub backend: &'a dyn Backend,
    pub threads: Option<&'a ThreadPool>,
    pub counters: &'a Counters,
}

type Buffers = SmallVec<[Option<Arc<dyn Data>>; 8]>;

/// The outputs' values, then their statuses.
pub type Results = SmallVec<[Arc<dyn Data>; 4]>;

impl Execution<'_> {
    /// Starts all the steps, and gives the plan's results. The first of them are written to `supplied`.
    ///
    /// # Safety
    /// Each of `supplied` must be in the backend's home, hold its result as it was planned, and not otherwise in use.
    pub unsafe fn run(&self, supplied: impl IntoIterator<Item = Option<Arc<dyn Data>>>) -> Result<Results> {
        let mut buffers = Buffers::with_capacity(self.blueprint.buffers.len());
        for buffer in &self.blueprint.buffers {
            buffers.push(buffer.input.map(|slot| self.input(slot)).transpose()?);
        }
        for (result, data) in self.blueprint.results.iter().zip(supplied) {
            buffers[*result] = data;
        }
        // A lone kernel is built as it is launched, which spares small calls a look into the cache.
        let mut work = self.blueprint.steps.iter().filter(|step| !matches!(step, Step::Release(_)));
        if !matches!((work.next(), work.next()), (Some(Step::Launch(_)), None)) {
            let extents = &self.bindings.extents;
            self.build(|Launch { kernel, .. }| {
                kernel.code.launch.teams(&kernel.arguments(extents, &[])) > 0
            })?;
        }
        self.steps(&self.blueprint.steps, &[], &mut buffers)?;
        Ok(self
            .blueprint
            .results
            .iter()
            .map(|result| buffers[*result].take().expect("a kernel wrote it"))
            .collect())
    }

    /// `at` holds the present step of each loop around them, outermost first.
    fn steps(&self, mut steps: &[Step], at: &[i64], buffers: &mut Buffers) -> Result<()> {
        while let Some((step, rest)) = steps.split_first() {
            if let Some(relayed) = self.relay(steps, at, buffers)? {
                steps = &steps[relayed..];
                continue;
            }
            steps = rest;
            match step {
                Step::Launch(launch) => self.launch(launch, at, buffers)?,
                Step::Call(call) => self.call(call, buffers)?,
                Step::Loop(inner) => self.repeat(inner, at, buffers)?,
                Step::Release(buffer) => buffers[*buffer] = None,
            }
        }
        Ok(())
    }

    fn input(&self, slot: usize) -> Result<Arc<dyn Data>> {
        let data =
            self.bindings.inputs[slot].data_in(self.backend.home(), |data| self.backend.fetch(&**data))?;
        data.ok_or_else(|| {
            Error::new(
                ErrorKind::Argument,
                "the expression holds a placeholder, so it can be planned and not evaluated",
            )
        })
    }

    /// Allocates those of a step's buffers that are not there yet.
    fn provide(&self, ids: &[BufferId], buffers: &mut Buffers) -> Result<()> {
        for id in ids {
            if buffers[*id].is_none() {
                buffers[*id] = Some(self.backend.allocate(self.bytes(*id))?);
            }
        }
        Ok(())
    }

    fn bytes(&self, id: BufferId) -> usize {
        self.blueprint.buffers[id].bytes.eval(&self.bindings.extents) as usize
    }

    fn call(&self, call: &LibraryCall, buffers: &mut Buffers) -> Result<()> {
        self.provide(&call.buffers, buffers)?;
        let extents = &self.bindings.extents;
        if call.systems(extents) == 0 {
            return Ok(());
        }
        let buffers: SmallVec<[&dyn Data; 8]> =
            call.buffers.iter().filter_map(|id| buffers[*id].as_deref()).collect();
        self.counters.launches.fetch_add(1, Relaxed);
        // SAFETY: only a plan for the CPU holds a call, and the buffers are the plan's.
        unsafe { library::run(call, (&buffers, extents), self.backend, self.threads) }
    }

    fn launch(&self, launch: &Launch, at: &[i64], buffers: &mut Buffers) -> Result<()> {
        self.provide(&launch.buffers, buffers)?;
        let (code, arguments) = (&launch.kernel.code, self.arguments(launch, at, buffers));
        let mut declared = code.function.signature.buffers.iter().zip(&arguments.buffers);
        if declared.all(|(buffer, data)| !buffer.written || data.len() == 0)
            || code.launch.teams(&arguments.sizes) == 0
        {
            return Ok(());
        }
        self.counters.launches.fetch_add(1, Relaxed);
        // SAFETY: the buffers and sizes are the plan's, and what is written was allocated above or supplied.
        unsafe { self.backend.launch(&self.call_of(launch, &arguments)) }
    }

    #[inline]
    fn arguments<'b>(&self, launch: &Launch, at: &[i64], buffers: &'b Buffers) -> Arguments<'b> {
        Arguments {
            buffers: launch
                .buffers
                .iter()
                .chain(&launch.mask)
                .filter_map(|id| buffers[*id].as_deref())
                .collect(),
            sizes: launch.kernel.arguments(&self.bindings.extents, at),
            constants: launch.constants.iter().map(|slot| self.bindings.constants[*slot]).collect(),
        }
    }

    fn call_of<'b>(
        &'b self,
        launch: &'b Launch,
        Arguments { buffers, sizes, constants }: &'b Arguments,
    ) -> Call<'b> {
        let (kernel, threads, counters) = (&*launch.kernel, self.threads, self.counters);
        Call {
            kernel,
            buffers,
            sizes,
            constants,
            flops: kernel.total_flops(&self.bindings.extents),
            threads,
            counters,
        }
    }
}

/// What one launch is passed.
struct Arguments<'a> {
    buffers: SmallVec<[&'a dyn Data; 8]>,
    sizes: SmallVec<[i64; 8]>,
    constants: SmallVec<[f64; 16]>,
}
