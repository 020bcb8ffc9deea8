//! One pass over a batch: splits it until the chunks fit, and sends them through the device.
//!
//! On a GPU three chunks are under way at once. While the kernels of one run, the results of the one before
//! come back and the inputs of the one after go out.

use std::sync::Arc;

use super::Chunked;
use super::cut::Cutter;
use super::sink::Sink;
use super::subbatch::Subbatch;
use crate::graph::{Bindings, Data};
use crate::plan::Blueprint;
use crate::runtime::host::staged;
use crate::runtime::{Backend, Footprint, Results};
use crate::{Error, ErrorKind, Result};

/// A subbatch, planned.
struct Chunk {
    subbatch: Subbatch,
    blueprint: Arc<Blueprint>,
    bindings: Bindings,
    footprint: Footprint,
    /// The bytes of its inputs that no other chunk shares.
    own_bytes: usize,
}

/// A chunk whose kernels have been started.
struct Launched {
    subbatch: Subbatch,
    blueprint: Arc<Blueprint>,
    results: Results,
    bytes: usize,
}

struct Pipeline<'a> {
    chunked: &'a Chunked<'a>,
    backend: &'a dyn Backend,
    sinks: Vec<Sink<'a>>,
    loaded: Option<Chunk>,
    launched: Option<Launched>,
}

/// Subbatches that are still to come: `subbatch`, in steps of `len` along `axis`.
struct Rest {
    subbatch: Subbatch,
    axis: usize,
    len: usize,
}

impl Rest {
    /// About so many parts, along the first axis that can be split. The systems of each then follow each other.
    fn split(subbatch: &Subbatch, parts: usize) -> Option<Rest> {
        let axis = subbatch.0.iter().position(|range| range.len() > 1)?;
        Some(Rest { subbatch: subbatch.clone(), axis, len: subbatch.0[axis].len().div_ceil(parts.max(2)) })
    }
}

impl Iterator for Rest {
    type Item = Subbatch;

    fn next(&mut self) -> Option<Subbatch> {
        let (mut next, rest) = (self.subbatch.clone(), &mut self.subbatch.0[self.axis]);
        rest.start = rest.end.min(rest.start + self.len);
        next.0[self.axis].end = rest.start;
        (!next.0[self.axis].is_empty()).then_some(next)
    }
}

impl Chunked<'_> {
    /// Fills the sinks, with one pass for each batch among them.
    pub(super) fn stream(&self, mut sinks: Vec<Sink>) -> Result<()> {
        while let Some(batch) = sinks.first().map(|sink| sink.sources[0].ty.batch.clone()) {
            let sinks = sinks.extract_if(.., |sink| sink.sources[0].ty.batch == batch).collect();
            let backend = &*self.device.shared.backend;
            Pipeline { chunked: self, backend, sinks, loaded: None, launched: None }
                .run(Subbatch::whole(&batch))?;
        }
        Ok(())
    }
}

impl Pipeline<'_> {
    fn run(mut self, whole: Subbatch) -> Result<()> {
        let (limit, overlaps) = (self.chunked.limit, self.backend.conveyor().is_some());
        let mut cutter = Cutter::new(self.backend.home(), staged);
        let mut pending: Vec<Rest> = Vec::new();
        let mut next = Some(whole);
        while let Some(subbatch) = next {
            let chunk = self.plan(&mut cutter, subbatch)?;
            let Footprint { peak, results, .. } = chunk.footprint;
            let neighbours =
                if overlaps && (peak > limit || !pending.is_empty()) { chunk.own_bytes + results } else { 0 };
            let wanted = peak.saturating_add(neighbours);
            // Some of the memory does not shrink with the chunk, so the parts are an eighth more than would do.
            match Rest::split(&chunk.subbatch, wanted.saturating_add(wanted / 8).div_ceil(limit.max(1))) {
                Some(parts) if wanted > limit => pending.push(parts),
                None if peak > limit => return Err(self.refusal(peak)),
                _ => self.admit(chunk)?,
            }
            next = pending.iter_mut().rev().find_map(Rest::next);
            pending.retain(|rest| !rest.subbatch.0[rest.axis].is_empty());
        }
        self.drain()
    }

    fn plan(&self, cutter: &mut Cutter, subbatch: Subbatch) -> Result<Chunk> {
        let device = self.chunked.device;
        let sources: Vec<_> = self.sinks.iter().flat_map(|sink| sink.sources.clone()).collect();
        let cut = cutter.cut(&sources, &subbatch)?;
        let mut roots = cut.roots.into_iter();
        let shares: Vec<_> = self
            .sinks
            .iter()
            .map(|sink| sink.share(roots.by_ref().take(sink.sources.len()).collect()))
            .collect::<Result<_>>()?;
        let (blueprint, bindings) = device.prepare(&shares)?;
        blueprint
            .check_sizes(&bindings.extents, shares.iter().map(|share| share.ty.bytes().eval(&[]) as usize))?;
        let footprint = device.execution(&blueprint, &bindings)?.footprint(true);
        Ok(Chunk { subbatch, blueprint, bindings, footprint, own_bytes: cut.own_bytes })
    }

    fn refusal(&self, needed: usize) -> Error {
        let (name, limit) = (self.backend.name(), self.chunked.limit);
        let source = if self.chunked.device.memory_limit == Some(limit) {
            "its memory limit is"
        } else {
            "it can spare"
        };
        let message = format!(
            "{name} is out of memory: one system, with all that it shares with the others, needs {needed} bytes, and {source} {limit}"
        );
        Error::new(ErrorKind::Limit, message)
    }

    /// Takes a chunk in, beside those under way if there is room.
    fn admit(&mut self, chunk: Chunk) -> Result<()> {
        let returning = self.launched.as_ref().map_or(0, |launched| launched.bytes);
        let has_room = self.loaded.as_ref().is_some_and(|Chunk { footprint, .. }| {
            let most =
                (returning + footprint.peak + chunk.own_bytes).max(footprint.results + chunk.footprint.peak);
            most <= self.chunked.limit
        });
        if !has_room || self.backend.conveyor().is_none() {
            self.drain()?;
        }
        self.turn(Some(chunk))
    }

    fn drain(&mut self) -> Result<()> {
        while self.loaded.is_some() || self.launched.is_some() {
            self.turn(None)?;
        }
        Ok(())
    }

    /// Moves each chunk under way one place on.
    fn turn(&mut self, next: Option<Chunk>) -> Result<()> {
        let conveyor = self.backend.conveyor();
        // The blocks are taken before the fence, which then covers all the work that used them before.
        let mut uploads = Vec::new();
        if let Some(conveyor) = conveyor {
            for leaf in
                next.iter().flat_map(|next| next.blueprint.inputs().map(|slot| &next.bindings.inputs[slot]))
            {
                leaf.data_in(self.backend.home(), |data| {
                    let block = self.backend.allocate(data.len())?;
                    uploads.push((data.clone(), block.clone()));
                    Ok(block)
                })?;
            }
            conveyor.fence()?;
        }

        let launched = self.loaded.take().map(|chunk| self.launch(chunk)).transpose()?;
        if let Some(Launched { subbatch, blueprint, results, .. }) =
            std::mem::replace(&mut self.launched, launched)
        {
            let read = |data: &dyn Data, into: &mut _| match conveyor {
                // SAFETY: the result is this backend's, and its kernels were queued before the fence.
                Some(conveyor) => unsafe { conveyor.download(data, into) },
                None => data.read(into),
            };
            for ((sink, share), status) in self.sinks.iter_mut().zip(&results).zip(&blueprint.statuses) {
                sink.take(&subbatch, &**share, status.map(|status| &*results[status]), &read)?;
            }
        }
        for ((data, block), conveyor) in uploads.iter().zip(conveyor.iter().cycle()) {
            // SAFETY: the block has the data's length, was taken before the fence, and belongs to no launched chunk.
            unsafe { conveyor.upload(&**block, &**data) }?;
        }
        self.loaded = next;
        Ok(())
    }

    fn launch(&self, Chunk { subbatch, blueprint, bindings, footprint, .. }: Chunk) -> Result<Launched> {
        // SAFETY: no buffer is supplied.
        let results = unsafe { self.chunked.device.execution(&blueprint, &bindings)?.run([]) }?;
        Ok(Launched { subbatch, blueprint, results, bytes: footprint.results })
    }
}
