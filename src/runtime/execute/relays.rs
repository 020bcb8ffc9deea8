//! Runs consecutive launches as a relay.

use std::sync::atomic::Ordering::Relaxed;

use super::{Buffers, Execution};
use crate::Result;
use crate::fuse::BufferId;
use crate::graph::Data;
use crate::plan::{Relay, Step};
use crate::runtime::{Call, Handed};

/// Less than this stays in a cache from one kernel to the next, with no relay.
const RELAYED_BYTES: usize = 1 << 20;

impl Execution<'_> {
    /// Runs the first of some steps as a relay, if they are one and it pays, and gives their number.
    pub(super) fn relay(&self, steps: &[Step], at: &[i64], buffers: &mut Buffers) -> Result<Option<usize>> {
        let is_large = |ids: &[BufferId]| {
            ids.iter().map(|id| self.bytes(*id)).fold(0, usize::saturating_add) >= RELAYED_BYTES
        };
        let relay = match steps {
            [Step::Launch(first), _, ..] if is_large(&first.buffers) => Relay::at(steps),
            _ => None,
        };
        match relay.filter(|relay| is_large(&relay.handed) && self.backend.relayer().is_some()) {
            Some(relay) => self.run_relay(&relay, at, None, buffers).map(|()| Some(relay.steps.len())),
            None => Ok(None),
        }
    }

    /// Systems for which `mask`, a buffer that the relay writes, is false may be passed over.
    pub(super) fn run_relay(
        &self,
        relay: &Relay,
        at: &[i64],
        mask: Option<&dyn Data>,
        buffers: &mut Buffers,
    ) -> Result<()> {
        let relayer = self.backend.relayer().expect("the caller has seen one");
        let systems = relay.systems().eval(&self.bindings.extents) as usize;
        let mut handed = Vec::new();
        for id in &relay.handed {
            buffers[*id] = Some(self.backend.allocate(0)?);
            let places = relay.launches.iter().enumerate().flat_map(|(call, launch)| {
                (0..launch.buffers.len())
                    .filter(|k| launch.buffers[*k] == *id)
                    .map(move |position| (call, position))
            });
            handed.push(Handed { bytes_a_system: self.bytes(*id) / systems, places: places.collect() });
        }
        relay.launches.iter().try_for_each(|launch| self.provide(&launch.buffers, buffers))?;
        let arguments: Vec<_> =
            relay.launches.iter().map(|launch| self.arguments(launch, at, buffers)).collect();
        let calls: Vec<Call> =
            relay.launches.iter().zip(&arguments).map(|(launch, own)| self.call_of(launch, own)).collect();
        self.counters.launches.fetch_add(calls.len() as u64, Relaxed);
        // SAFETY: the buffers and sizes are the plan's, and what is written is handed on, allocated above or supplied.
        unsafe { relayer.relay(&calls, &handed, mask) }?;
        drop(arguments);
        for step in relay.steps {
            if let Step::Release(id) = step {
                buffers[*id] = None;
            }
        }
        Ok(())
    }
}
