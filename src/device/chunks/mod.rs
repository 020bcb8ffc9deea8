//! Evaluates what does not fit in a device's memory, a chunk of the batch at a time.
//!
//! A sum over the batch needs all of its systems before anything can use it, and so does each step of a loop in
//! which systems meet. So the work goes in rounds. Each takes the sums and loops that wait for no other, and
//! leaves their values on the host, where they are inputs of the next.

mod cut;
mod round;
mod sink;
mod steps;
mod stream;
mod subbatch;

use std::mem::MaybeUninit;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Device;
use crate::Result;
use crate::graph::{Bindings, Home, Node, Op, substitute};
use crate::plan::Blueprint;
use crate::runtime::Confined;
use round::Round;
use sink::{Codes, Kept, Sink, Total};

/// Of a GPU's free memory, one part in this many is left for kernels and the driver's own rounding.
const SPARE_SHARE: usize = 16;

/// How a call must run.
pub(super) enum Fit<'a> {
    Whole(Option<Confined<'a>>),
    InChunks(Chunked<'a>),
}

pub(super) struct Chunked<'a> {
    device: &'a Device,
    limit: usize,
    _confined: Confined<'a>,
}

impl Device {
    /// On a CPU with no limit this costs two tests.
    pub(super) fn fit(&self, blueprint: &Blueprint, bindings: &Bindings) -> Result<Fit<'_>> {
        let backend = &*self.shared.backend;
        let apart = backend.home() != Home::HOST;
        if !apart && self.memory_limit.is_none() {
            return Ok(Fit::Whole(None));
        }
        let footprint = self.execution(blueprint, bindings)?.footprint(apart);
        let (wanted, limit) = (footprint.peak - footprint.resident, self.memory_limit.unwrap_or(usize::MAX));
        let free = backend.free_bytes(wanted)?;
        if footprint.peak <= limit && wanted <= free {
            return Ok(Fit::Whole(self.memory_limit.map(|limit| Confined::new(backend, limit))));
        }
        let limit = limit.min(free - free / SPARE_SHARE);
        Ok(Fit::InChunks(Chunked { device: self, limit, _confined: Confined::new(backend, limit) }))
    }
}

impl Chunked<'_> {
    /// Leaves each output in its region, which has its size, and gives its failures.
    pub fn fill(&self, outputs: &[Arc<Node>], regions: &mut [&mut [MaybeUninit<u8>]]) -> Result<Vec<Codes>> {
        let mut codes = vec![None; outputs.len()];
        let mut outputs = outputs.to_vec();
        let mut places: Vec<_> = regions.iter_mut().zip(&mut codes).collect();
        while !outputs.is_empty() {
            let Round { ready, sums, reshapes, loops } = Round::of(&outputs)?;
            let (now, later): (Vec<_>, Vec<_>) =
                outputs.into_iter().zip(places).zip(ready).partition(|(_, ready)| *ready);
            let mut totals: Vec<_> = sums.iter().map(|sum| Total::zero(sum)).collect::<Result<_>>()?;
            let copies = now.into_iter().map(|((node, (region, codes)), _)| Sink::copy(node, region, codes));
            let added = sums.iter().zip(&mut totals).map(|(sum, total)| Sink::sum(sum, total));
            self.stream(copies.chain(added).collect())?;

            let mut known = FxHashMap::default();
            for (sum, total) in sums.iter().zip(totals) {
                known.insert(Arc::as_ptr(sum), vec![total.rounded(sum)?.into_node(sum)?]);
            }
            for reshape in &reshapes {
                let kept = self.keep(&reshape.operands)?.remove(0);
                known.insert(Arc::as_ptr(reshape), vec![kept.into_node(reshape)?]);
            }
            for tuple in &loops {
                known.insert(Arc::as_ptr(tuple), steps::step_through(tuple, |nodes| self.keep(nodes))?);
            }
            (outputs, places) = later.into_iter().map(|(output, _)| output).unzip();
            outputs = substitute(&outputs, |node| match node.op {
                Op::Final { index, .. } => Some(known.get(&Arc::as_ptr(&node.operands[0]))?[index].clone()),
                Op::Stacked { index, .. } => {
                    let tuple = &node.operands[0];
                    Some(known.get(&Arc::as_ptr(tuple))?[tuple.op.as_loop()?.members + index].clone())
                }
                _ => Some(known.get(&Arc::as_ptr(node))?[0].clone()),
            })?;
        }
        Ok(codes)
    }

    /// The outputs' storage, on the host.
    pub fn keep(&self, outputs: &[Arc<Node>]) -> Result<Vec<Kept>> {
        let mut kept: Vec<_> = outputs.iter().map(|node| Kept::unwritten(node)).collect::<Result<_>>()?;
        let codes =
            self.fill(outputs, &mut kept.iter_mut().map(|kept| kept.block.bytes_mut()).collect::<Vec<_>>())?;
        kept.iter_mut().zip(codes).for_each(|(kept, codes)| kept.codes = codes);
        Ok(kept)
    }
}
