//! The memory that a plan takes while it runs, found by walking its steps and running none.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::execute::POLL_STEPS;
use super::{Execution, library};
use crate::fuse::BufferId;
use crate::plan::Step;

/// No pool rounds an allocation up to more than a multiple of this.
const GRAIN: usize = 256;

/// In bytes. What came from the backend's own memory is no part of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    /// The most that is in use at once.
    pub peak: usize,
    /// The copies of inputs, which are held throughout.
    pub inputs: usize,
    /// Those of them that an earlier call has left on the device.
    pub resident: usize,
    pub results: usize,
}

fn rounded(bytes: usize) -> usize {
    bytes.max(1).div_ceil(GRAIN).saturating_mul(GRAIN)
}

struct Tally<'a> {
    execution: &'a Execution<'a>,
    /// The bytes of each buffer that is allocated, or `Some(0)` if that is not the plan's concern.
    held: Vec<Option<usize>>,
    now: u128,
    peak: u128,
}

impl Execution<'_> {
    /// With `results` false, they are taken to be the caller's.
    pub fn footprint(&self, results: bool) -> Footprint {
        let mut tally =
            Tally { execution: self, held: vec![None; self.blueprint.buffers.len()], now: 0, peak: 0 };
        let (mut footprint, mut copied) = (Footprint::default(), FxHashSet::default());
        let (home, add) = (self.backend.home(), |sum: &mut usize, bytes| *sum = sum.saturating_add(bytes));
        for (id, buffer) in self.blueprint.buffers.iter().enumerate() {
            let Some(leaf) = buffer.input.map(|slot| &self.bindings.inputs[slot]) else { continue };
            tally.held[id] = Some(0);
            // Several buffers may be parts of one leaf, which is copied whole, and once.
            if let Some(data) = leaf.original().filter(|data| data.home() != home)
                && copied.insert(Arc::as_ptr(leaf))
            {
                add(&mut footprint.inputs, rounded(data.len()));
                add(&mut footprint.resident, if leaf.is_in(home) { rounded(data.len()) } else { 0 });
            }
        }
        for id in &self.blueprint.results {
            match results {
                true => add(&mut footprint.results, tally.bytes(*id)),
                false => tally.held[*id] = Some(0),
            }
        }
        tally.steps(&self.blueprint.steps);
        let peak = usize::try_from(tally.peak).unwrap_or(usize::MAX).max(footprint.results);
        Footprint { peak: peak.saturating_add(footprint.inputs), ..footprint }
    }
}

impl Tally<'_> {
    fn bytes(&self, id: BufferId) -> usize {
        let Execution { blueprint, bindings, .. } = self.execution;
        rounded(blueprint.buffers[id].bytes.eval(&bindings.extents) as usize)
    }

    fn allocate(&mut self, id: BufferId) {
        if self.held[id].is_none() {
            self.held[id] = Some(self.bytes(id));
            self.now += self.bytes(id) as u128;
        }
    }

    fn release(&mut self, id: BufferId) {
        self.now -= self.held[id].replace(0).unwrap_or(0) as u128;
    }

    fn steps(&mut self, steps: &[Step]) {
        let Execution { backend, bindings, threads, .. } = *self.execution;
        for step in steps {
            match step {
                Step::Launch(launch) => {
                    launch.buffers.iter().for_each(|id| self.allocate(*id));
                    let shape = &launch.kernel.code.launch;
                    let teams = || shape.teams(&launch.kernel.arguments(&bindings.extents, &[]));
                    let scratch = match shape.scratch_bytes {
                        0 => 0,
                        each => {
                            rounded(each).saturating_mul(backend.most_at_once(shape, threads).min(teams()))
                        }
                    };
                    self.peak = self.peak.max(self.now + scratch as u128);
                }
                Step::Call(call) => {
                    call.buffers.iter().for_each(|id| self.allocate(*id));
                    let (each, at_once) = library::scratch(call, &bindings.extents, threads);
                    self.peak = self.peak.max(self.now + rounded(each) as u128 * at_once as u128);
                }
                // From its second step on, a loop holds its initial, its current and its next state.
                Step::Loop(inner) => {
                    inner.states.iter().for_each(|state| self.allocate(state.current));
                    // One that idles keeps the next state's buffers from step to step, and each mask until it polls.
                    let mut masks = 0;
                    if inner.idles.is_some() {
                        inner.states.iter().for_each(|state| self.allocate(state.next));
                        masks = self.bytes(inner.states[0].next) as u128 * POLL_STEPS as u128;
                    }
                    self.now += masks;
                    self.steps(&inner.body);
                    self.now -= masks;
                    inner.states.iter().for_each(|state| self.release(state.next));
                }
                Step::Release(id) => self.release(*id),
            }
        }
    }
}
