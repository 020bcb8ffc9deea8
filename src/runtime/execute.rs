//! Walks a plan's steps, on any backend.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rayon::ThreadPool;
use smallvec::SmallVec;

use super::host::nonzero_bytes;
use super::{Backend, Call, Counters, library};
use crate::fuse::{BufferId, Loop};
use crate::graph::{self, Bindings, Course, Data, Size};
use crate::plan::{Blueprint, Launch, LibraryCall, Step};
use crate::{Error, ErrorKind, Result};

/// Asking a GPU whether a loop is done drains its queue, so a loop that idles is asked only this often.
pub(super) const POLL_STEPS: i64 = 8;

const MASK: usize = graph::Loop::MASK;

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
    fn steps(&self, steps: &[Step], at: &[i64], buffers: &mut Buffers) -> Result<()> {
        for step in steps {
            match step {
                Step::Launch(launch) => self.launch(launch, at, buffers)?,
                Step::Call(call) => self.call(call, buffers)?,
                Step::Loop(inner) => self.repeat(inner, at, buffers)?,
                Step::Release(buffer) => buffers[*buffer] = None,
            }
        }
        Ok(())
    }

    fn repeat(&self, inner: &Loop<Step>, at: &[i64], buffers: &mut Buffers) -> Result<()> {
        inner.states.iter().for_each(|state| buffers[state.current] = buffers[state.initial].clone());
        self.provide(&inner.stacked, buffers)?;
        let count = Size::of(&[inner.steps]).eval(&self.bindings.extents);
        if inner.idles.is_some() {
            return self.run_ahead(inner, at, count, buffers);
        }
        for step in 0..count {
            if inner.course == Course::WhileActive && has_ended(&buffers[inner.states[MASK].current])? {
                break;
            }
            self.step(
                inner,
                at,
                if inner.course == Course::Backward { count - 1 - step } else { step },
                buffers,
            )?;
        }
        Ok(())
    }

    fn step(&self, inner: &Loop<Step>, at: &[i64], step: i64, buffers: &mut Buffers) -> Result<()> {
        let at: SmallVec<[i64; 4]> = at.iter().copied().chain([step]).collect();
        self.steps(&inner.body, &at, buffers)?;
        inner.states.iter().for_each(|state| buffers[state.current] = buffers[state.next].take());
        Ok(())
    }

    /// Launches several steps between polls. Those past the end write nothing but an empty mask, so the result is
    /// the first state with such a mask. Each step has a mask of its own, and the other members take turns in two
    /// buffers each.
    fn run_ahead(&self, inner: &Loop<Step>, at: &[i64], count: i64, buffers: &mut Buffers) -> Result<()> {
        let current = |buffers: &Buffers| -> Buffers {
            inner.states.iter().map(|state| buffers[state.current].clone()).collect()
        };
        let (mut history, mut step) = (vec![current(buffers)], 0);
        while !has_ended(&buffers[inner.states[MASK].current])? {
            if step == count {
                return Ok(());
            }
            history.drain(..history.len().saturating_sub(2));
            for _ in 0..POLL_STEPS.min(count - step) {
                // The initial state is never overwritten, since an outer loop may start from it again.
                if step >= 2 {
                    let spare = inner.states.iter().zip(&history[history.len() - 2]).skip(1);
                    spare.for_each(|(state, data)| buffers[state.next] = data.clone());
                }
                self.step(inner, at, step, buffers)?;
                history.push(current(buffers));
                step += 1;
            }
        }
        while history.len() > 1 && has_ended(&history[history.len() - 2][MASK])? {
            history.pop();
        }
        let last = history.pop().into_iter().flatten();
        inner.states.iter().zip(last).for_each(|(state, data)| buffers[state.current] = data);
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
        let extents = &self.bindings.extents;
        for id in ids {
            if buffers[*id].is_none() {
                buffers[*id] =
                    Some(self.backend.allocate(self.blueprint.buffers[*id].bytes.eval(extents) as usize)?);
            }
        }
        Ok(())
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
        let (extents, kernel) = (&self.bindings.extents, &*launch.kernel);
        let buffers: SmallVec<[&dyn Data; 8]> =
            launch.buffers.iter().chain(&launch.mask).filter_map(|id| buffers[*id].as_deref()).collect();
        let sizes = kernel.arguments(extents, at);
        let mut declared = kernel.code.function.signature.buffers.iter().zip(&buffers);
        if declared.all(|(buffer, data)| !buffer.written || data.len() == 0)
            || kernel.code.launch.teams(&sizes) == 0
        {
            return Ok(());
        }
        let constants: SmallVec<[f64; 16]> =
            launch.constants.iter().map(|slot| self.bindings.constants[*slot]).collect();
        self.counters.launches.fetch_add(1, Relaxed);
        let call = Call {
            kernel,
            buffers: &buffers,
            sizes: &sizes,
            constants: &constants,
            flops: kernel.total_flops(extents),
            threads: self.threads,
            counters: self.counters,
        };
        // SAFETY: the buffers and sizes are the plan's, and what is written was allocated above or supplied.
        unsafe { self.backend.launch(&call) }
    }
}

/// Whether a loop's mask holds for no system.
fn has_ended(mask: &Option<Arc<dyn Data>>) -> Result<bool> {
    Ok(nonzero_bytes(mask.as_deref().expect("a loop has its state"))?.is_none())
}
