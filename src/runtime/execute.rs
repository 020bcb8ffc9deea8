//! Walks a plan's steps, on any backend.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rayon::ThreadPool;
use smallvec::SmallVec;

use super::host::nonzero_bytes;
use super::{Backend, Call, Counters, Handed, library};
use crate::fuse::{BufferId, Loop};
use crate::graph::{self, Bindings, Course, Data, Size};
use crate::plan::{Blueprint, Launch, LibraryCall, Relay, Step};
use crate::{Error, ErrorKind, Result};

/// Asking a GPU whether a loop is done drains its queue, so a loop that idles is asked only this often.
pub(super) const POLL_STEPS: i64 = 8;

/// Less than this stays in a cache from one kernel to the next, with no relay.
const RELAYED_BYTES: usize = 1 << 20;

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

    /// Runs the first of some steps as a relay, if they are one and it pays, and gives their number.
    fn relay(&self, steps: &[Step], at: &[i64], buffers: &mut Buffers) -> Result<Option<usize>> {
        let extents = &self.bindings.extents;
        let bytes = |id: &BufferId| self.blueprint.buffers[*id].bytes.eval(extents) as usize;
        let is_large =
            |ids: &[BufferId]| ids.iter().map(bytes).fold(0, usize::saturating_add) >= RELAYED_BYTES;
        let relay = match steps {
            [Step::Launch(first), _, ..] if is_large(&first.buffers) => Relay::at(steps),
            _ => None,
        };
        let Some((relay, relayer)) =
            relay.filter(|relay| is_large(&relay.handed)).zip(self.backend.relayer())
        else {
            return Ok(None);
        };

        let systems = Size::of(&relay.launches[0].kernel.group.batch).eval(extents) as usize;
        let mut handed = Vec::new();
        for id in &relay.handed {
            buffers[*id] = Some(self.backend.allocate(0)?);
            let places = relay.launches.iter().enumerate().flat_map(|(call, launch)| {
                (0..launch.buffers.len())
                    .filter(|k| launch.buffers[*k] == *id)
                    .map(move |position| (call, position))
            });
            handed.push(Handed { bytes_a_system: bytes(id) / systems, places: places.collect() });
        }
        relay.launches.iter().try_for_each(|launch| self.provide(&launch.buffers, buffers))?;
        let arguments: Vec<_> =
            relay.launches.iter().map(|launch| self.arguments(launch, at, buffers)).collect();
        let calls: Vec<Call> =
            relay.launches.iter().zip(&arguments).map(|(launch, own)| self.call_of(launch, own)).collect();
        self.counters.launches.fetch_add(calls.len() as u64, Relaxed);
        // SAFETY: the buffers and sizes are the plan's, and what is written is handed on, allocated above or supplied.
        unsafe { relayer.relay(&calls, &handed) }?;
        drop(arguments);
        for step in relay.steps {
            if let Step::Release(id) = step {
                buffers[*id] = None;
            }
        }
        Ok(Some(relay.steps.len()))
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

/// Whether a loop's mask holds for no system.
fn has_ended(mask: &Option<Arc<dyn Data>>) -> Result<bool> {
    Ok(nonzero_bytes(mask.as_deref().expect("a loop has its state"))?.is_none())
}
