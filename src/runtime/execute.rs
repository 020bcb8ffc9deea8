//! Walks a plan's steps, on any backend.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rayon::ThreadPool;
use smallvec::SmallVec;

use super::host::nonzero_bytes;
use super::{Backend, Call, Counters};
use crate::fuse::Loop;
use crate::graph::{Bindings, Data, Home, Size};
use crate::plan::{Blueprint, Launch, Step};
use crate::{Error, ErrorKind, Result};

/// Asking a GPU whether a loop is done drains its queue, so it is asked only this often.
const POLL_STEPS: i64 = 8;

/// A plan, its data and its device.
pub struct Execution<'a> {
    pub blueprint: &'a Blueprint,
    pub bindings: &'a Bindings,
    pub backend: &'a dyn Backend,
    pub threads: Option<&'a ThreadPool>,
    pub counters: &'a Counters,
}

type Buffers = Vec<Option<Arc<dyn Data>>>;

impl Execution<'_> {
    /// Starts all the steps, and gives the plan's results. The first of them are written to `supplied`.
    ///
    /// # Safety
    /// Each of `supplied` must be in the backend's home, of its result's size, and not otherwise in use.
    pub unsafe fn run(
        &self,
        supplied: impl IntoIterator<Item = Arc<dyn Data>>,
    ) -> Result<Vec<Arc<dyn Data>>> {
        let mut buffers: Buffers = self
            .blueprint
            .buffers
            .iter()
            .map(|buffer| buffer.input.map(|slot| self.input(slot)).transpose())
            .collect::<Result<_>>()?;
        for (result, data) in self.blueprint.results.iter().zip(supplied) {
            buffers[*result] = Some(data);
        }
        self.steps(&self.blueprint.steps, &mut buffers)?;
        Ok(self
            .blueprint
            .results
            .iter()
            .map(|result| buffers[*result].take().expect("a kernel wrote it"))
            .collect())
    }

    fn steps(&self, steps: &[Step], buffers: &mut Buffers) -> Result<()> {
        for step in steps {
            match step {
                Step::Launch(launch) => self.launch(launch, buffers)?,
                Step::Loop(inner) => self.repeat(inner, buffers)?,
                Step::Release(buffer) => buffers[*buffer] = None,
            }
        }
        Ok(())
    }

    fn repeat(&self, inner: &Loop<Step>, buffers: &mut Buffers) -> Result<()> {
        inner.states.iter().for_each(|state| buffers[state.current] = buffers[state.initial].clone());
        let poll = if self.backend.home() == Home::HOST { 1 } else { POLL_STEPS };
        for step in 0..Size::of(&[inner.steps]).eval(&self.bindings.extents) {
            let active =
                buffers[inner.states[0].current].as_deref().filter(|_| inner.exits && step % poll == 0);
            if active.map(nonzero_bytes).transpose()?.is_some_and(|active| active.is_none()) {
                break;
            }
            self.steps(&inner.body, buffers)?;
            inner.states.iter().for_each(|state| buffers[state.current] = buffers[state.next].take());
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

    fn launch(&self, launch: &Launch, buffers: &mut Buffers) -> Result<()> {
        let extents = &self.bindings.extents;
        for id in &launch.buffers {
            if buffers[*id].is_none() {
                buffers[*id] =
                    Some(self.backend.allocate(self.blueprint.buffers[*id].bytes.eval(extents) as usize)?);
            }
        }
        let kernel = &*launch.kernel;
        let buffers: SmallVec<[&dyn Data; 8]> =
            launch.buffers.iter().filter_map(|id| buffers[*id].as_deref()).collect();
        let written = &buffers[buffers.len() - kernel.group.destinations.len()..];
        if written.iter().all(|buffer| buffer.len() == 0) {
            return Ok(());
        }
        let sizes = kernel.arguments(extents);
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
