//! Runs the loops whose steps are launched.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Buffers, Execution};
use crate::Result;
use crate::fuse::Loop;
use crate::graph::{self, Course, Data, Size};
use crate::plan::{Relay, Step};
use crate::runtime::host::nonzero_bytes;

/// Asking a GPU whether a loop is done drains its queue, so a loop that idles is asked only this often.
pub(in crate::runtime) const POLL_STEPS: i64 = 8;

/// Fewer systems than this are a tile or two, of which none could be passed over.
const THINNED_SYSTEMS: i64 = 32;

const MASK: usize = graph::Loop::MASK;

impl Execution<'_> {
    pub(super) fn repeat(&self, inner: &Loop<Step>, at: &[i64], buffers: &mut Buffers) -> Result<()> {
        inner.states.iter().for_each(|state| buffers[state.current] = buffers[state.initial].clone());
        self.provide(&inner.stacked, buffers)?;
        let count = Size::of(&[inner.steps]).eval(&self.bindings.extents);
        if inner.idles.is_some() {
            return self.run_ahead(inner, at, count, buffers);
        }
        if let Some(relay) = Relay::of_step(inner).filter(|relay| self.can_thin(relay)) {
            return self.run_thinning(inner, &relay, at, count, buffers);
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
        let (mut history, mut step) = (vec![current(inner, buffers)], 0);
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
                history.push(current(inner, buffers));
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

    fn can_thin(&self, relay: &Relay) -> bool {
        self.backend.relayer().is_some() && relay.systems().eval(&self.bindings.extents) >= THINNED_SYSTEMS
    }

    /// Runs each step only for the systems that still need it. The state takes turns in two buffers. A system's first
    /// step after it has stopped copies its state from one to the other, and it can be passed over from then on: that
    /// is, where the mask that a step is about to overwrite is already false.
    fn run_thinning(
        &self,
        inner: &Loop<Step>,
        relay: &Relay,
        at: &[i64],
        count: i64,
        buffers: &mut Buffers,
    ) -> Result<()> {
        let mut spare = Buffers::new();
        for step in 0..count {
            if has_ended(&buffers[inner.states[MASK].current])? {
                break;
            }
            let mask = spare.get(MASK).cloned().flatten();
            inner.states.iter().zip(spare.drain(..)).for_each(|(state, data)| buffers[state.next] = data);
            // The initial state is never overwritten, since an outer loop may start from it again.
            if step > 0 {
                spare = current(inner, buffers);
            }
            let at: SmallVec<[i64; 4]> = at.iter().copied().chain([step]).collect();
            self.run_relay(relay, &at, mask.as_deref(), buffers)?;
            inner.states.iter().for_each(|state| buffers[state.current] = buffers[state.next].take());
        }
        Ok(())
    }
}

fn current(inner: &Loop<Step>, buffers: &Buffers) -> Buffers {
    inner.states.iter().map(|state| buffers[state.current].clone()).collect()
}

/// Whether a loop's mask holds for no system.
fn has_ended(mask: &Option<Arc<dyn Data>>) -> Result<bool> {
    Ok(nonzero_bytes(mask.as_deref().expect("a loop has its state"))?.is_none())
}
