//! Runs one program, on its own data, with one set of schedules after another.
//!
//! Whole plans are run and not single kernels, so a kernel is timed with the caches as its neighbours leave them,
//! and its answer is checked by what becomes of it.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Instant;

use super::answer::Answer;
use crate::device::stack;
use crate::graph::{Bindings, Data, Home, HostData};
use crate::plan::{Blueprint, Schedules};
use crate::runtime::host::{Pool, out_of_memory};
use crate::{Device, Plan, Result};

/// A time is the mean of as many runs as fill this many seconds, which hides the clock's own cost.
const SAMPLE_SECONDS: f64 = 0.002;

pub(super) struct Trial<'a> {
    device: &'a Device,
    bindings: &'a Bindings,
    /// The plan with default schedules, and what it computes.
    pub default: Arc<Blueprint>,
    expected: Option<Answer>,
    pool: Pool,
    /// Where timed runs leave their values, on the host. A pool's blocks start on cache lines, as users' arrays do
    /// not, and so would flatter some kinds of store.
    arrays: Vec<Arc<dyn Data>>,
}

/// Unwritten bytes in the capacity of an ordinary vector.
struct Array {
    words: Vec<u64>,
    len: usize,
}

impl Array {
    fn allocate(len: usize) -> Result<Arc<dyn Data>> {
        let mut words = Vec::new();
        words.try_reserve_exact(len.div_ceil(size_of::<u64>())).map_err(|_| out_of_memory(len))?;
        Ok(Arc::new(Array { words, len }))
    }
}

// SAFETY: the capacity holds the block and never changes, and no reference to it is ever made.
unsafe impl HostData for Array {
    fn block(&self) -> *const [u8] {
        std::ptr::slice_from_raw_parts(self.words.as_ptr().cast(), self.len)
    }
}

impl<'a> Trial<'a> {
    pub fn start(device: &'a Device, current: &Blueprint, bindings: &'a Bindings) -> Result<Trial<'a>> {
        let default = stack::plan(&current.written, &[], current.options, &Schedules::new());
        let on_host = if device.shared.backend.home() == Home::HOST { default.statuses.len() } else { 0 };
        let array = |id: &usize| Array::allocate(default.buffers[*id].bytes.eval(&bindings.extents) as usize);
        let arrays = default.results[..on_host].iter().map(array).collect::<Result<_>>()?;
        let mut trial = Trial { device, bindings, default, expected: None, pool: Pool::default(), arrays };
        trial.expected = Some(trial.answer(&trial.default)?);
        Ok(trial)
    }

    pub fn plan(&self, schedules: &Schedules) -> Arc<Blueprint> {
        stack::plan(&self.default.written, &[], self.default.options, schedules)
    }

    /// A plan with the batch extents of the data.
    pub fn sized(&self, blueprint: &Arc<Blueprint>) -> Plan {
        Plan::new(blueprint.clone(), self.bindings.extents.clone())
    }

    /// Builds and runs a plan, and says whether its values and statuses are those of the default.
    pub fn is_right(&self, blueprint: &Blueprint) -> Result<bool> {
        let found = self.answer(blueprint)?;
        Ok(self.expected.as_ref().is_some_and(|expected| found.agrees_with(expected)))
    }

    /// The results start out spoiled, or a kernel that wrote nothing would pass with the last one's answer.
    fn answer(&self, blueprint: &Blueprint) -> Result<Answer> {
        let spoiled = |result: &usize| {
            let bytes = blueprint.buffers[*result].bytes.eval(&self.bindings.extents);
            let mut block = self.pool.allocate(bytes as usize)?;
            block.bytes_mut().fill(MaybeUninit::new(0x7e));
            self.device.shared.backend.fetch(&block)
        };
        let supplied: Vec<Arc<dyn Data>> = blueprint.results.iter().map(spoiled).collect::<Result<_>>()?;
        // SAFETY: each buffer is a fresh one in the backend's home, of its result's size.
        let results =
            unsafe { self.device.execution(blueprint, self.bindings)?.run(supplied.into_iter().map(Some)) }?;
        Answer::read(blueprint, &results, &self.pool)
    }

    /// The seconds that a plan takes, once it has been built.
    pub fn time(&self, blueprint: &Blueprint) -> Result<f64> {
        let execution = self.device.execution(blueprint, self.bindings)?;
        let (start, mut runs) = (Instant::now(), 0);
        loop {
            // Runs are queued in growing bursts, so that waiting for a GPU is a small part of their time.
            for _ in 0..=runs {
                // SAFETY: the arrays have the results' sizes, and a run on the host is over when it returns.
                unsafe { execution.run(self.arrays.iter().cloned().map(Some)) }?;
            }
            self.device.synchronize()?;
            runs = 2 * runs + 1;
            if start.elapsed().as_secs_f64() >= SAMPLE_SECONDS {
                return Ok(start.elapsed().as_secs_f64() / f64::from(runs));
            }
        }
    }
}
