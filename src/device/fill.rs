//! Runs a plan into regions. Kernels use them in place wherever they can, and packed copies stand in for the rest.

use std::sync::Arc;

use smallvec::SmallVec;

use super::chunks::{Chunked, Fit};
use super::layout::{self, Arguments, Layout};
use super::outputs::Nodes;
use super::region::{Owner, Region};
use super::{Device, Status};
use crate::graph::{Bindings, Data, Home};
use crate::plan::Blueprint;
use crate::runtime::host::{Block, Pool, nonzero_bytes, staged};
use crate::runtime::{Lent, Results, Turn};
use crate::{Error, ErrorKind, Result};

/// A plan and its data, with the caller's memory among its inputs and results.
pub(super) struct Filling<'a> {
    pub blueprint: &'a Blueprint,
    pub bindings: &'a Bindings,
    /// The plan must have the [layouts](Device::layout) of these.
    pub destinations: &'a [Region],
    /// The streams of the inputs that are the caller's GPU memory.
    pub streams: SmallVec<[usize; 2]>,
}

/// A row-major copy of a region of the host.
///
/// # Safety
/// The region must be valid to read.
pub(super) unsafe fn packed(region: &Region) -> Result<Block> {
    let block = Pool::default().allocate(region.bytes())?;
    // SAFETY: by this function's contract, and the block is fresh.
    unsafe { region.packed_at(block.address()).copy_from(region) };
    Ok(block)
}

impl Device {
    /// Whether kernels get a region with its own strides. Transfers and the interpreter touch all of a buffer, so
    /// they cannot have one with gaps.
    pub(super) fn keeps_strides(&self, region: &Region) -> bool {
        let backend = &*self.shared.backend;
        region.owner != Owner::Host
            || backend.home() == Home::HOST && backend.compiles()
            || region.is_gapless()
    }

    /// The layout in which kernels see a region.
    pub(super) fn layout(&self, region: &Region, batch_axes: usize, arguments: &mut Arguments) -> Layout {
        if self.keeps_strides(region) { Layout::of(region, batch_axes, arguments) } else { Layout::default() }
    }

    /// A region of the caller's, as a buffer.
    ///
    /// # Safety
    /// The region must be valid until the result is dropped, and the kernels that were given it have run.
    pub(super) unsafe fn buffer(&self, region: &Region) -> Result<Arc<dyn Data>> {
        let home = if region.owner == Owner::Host { Home::HOST } else { self.shared.backend.home() };
        if region.owner != Owner::Host && home == Home::HOST {
            return Err(Error::new(ErrorKind::Argument, "a `GpuArray` cannot be used on the CPU"));
        }
        let (address, len) = layout::buffer(region);
        // SAFETY: by this function's contract.
        Ok(Arc::new(unsafe { Lent::new(home, address, len) }))
    }

    /// Leaves each output in its destination. `nodes` gives the outputs, if they must be cut into chunks.
    ///
    /// # Safety
    /// The destinations must have the outputs' types and shapes, and be the caller's to write.
    pub(super) unsafe fn fill(
        &self,
        mut filling: Filling,
        nodes: impl FnOnce() -> Result<Nodes>,
    ) -> Result<Status> {
        let Filling { blueprint, bindings, destinations, .. } = filling;
        blueprint.check_sizes(&bindings.extents, destinations.iter().map(Region::bytes))?;
        filling.streams.extend(destinations.iter().filter_map(Region::stream));
        let batch = |output: usize| {
            let axes = blueprint.written[blueprint.written.outputs[output]].ty.batch.len();
            destinations[output].shape().take(axes).collect()
        };
        // Chunks are put together on the host, which the caller's GPU memory is meant to avoid.
        let fit = if filling.streams.is_empty() { self.fit(blueprint, bindings)? } else { Fit::Whole(None) };
        match fit {
            Fit::Whole(_confined) => {
                // SAFETY: by this function's contract.
                let results = unsafe { self.fill_whole(filling) }?;
                let codes = |status: &Option<usize>| status.map_or(Ok(None), |k| nonzero_bytes(&*results[k]));
                Status::new(batch, blueprint.statuses.iter().map(codes))
            }
            Fit::InChunks(chunked) => {
                // SAFETY: by this function's contract, and with no streams all the regions are on the host.
                let codes = unsafe { fill_in_chunks(&chunked, &nodes()?, destinations) }?;
                Status::new(batch, codes.into_iter().map(Ok))
            }
        }
    }

    /// Gives the plan's results, of which only the statuses may be read.
    ///
    /// # Safety
    /// As for [`fill`](Self::fill).
    unsafe fn fill_whole(&self, filling: Filling) -> Result<Results> {
        let Filling { blueprint, bindings, destinations, mut streams } = filling;
        let backend = &*self.shared.backend;
        let mut supplied: SmallVec<[Option<Arc<dyn Data>>; 2]> = SmallVec::new();
        for region in destinations {
            let in_place =
                region.owner != Owner::Host || backend.home() == Home::HOST && self.keeps_strides(region);
            // SAFETY: the caller vouches for the region.
            supplied.push(in_place.then(|| unsafe { self.buffer(region) }).transpose()?);
        }
        streams.sort_unstable();
        streams.dedup();
        // SAFETY: the streams are those of live `GpuArray`s.
        let order =
            |turn: Turn| streams.iter().try_for_each(|stream| unsafe { backend.order(*stream, turn) });
        order(Turn::Theirs)?;
        // SAFETY: the buffers are in the backend's home, and hold their results in the layouts that were planned.
        let results = unsafe { self.execution(blueprint, bindings)?.run(supplied.iter().cloned()) };
        // Even after an error, the kernels that were queued may still use the caller's memory.
        let (ordered, results) = (order(Turn::Ours), results?);
        ordered?;

        for ((region, result), _) in
            destinations.iter().zip(&results).zip(&supplied).filter(|it| it.1.is_none())
        {
            // SAFETY: the region is on the host, and the caller's to write.
            unsafe {
                if self.keeps_strides(region) {
                    result.read(region.span_mut())?;
                } else {
                    let copy = staged(&**result)?;
                    region.copy_from(&region.packed_at(copy.address()));
                }
            }
        }
        Ok(results)
    }
}

/// # Safety
/// As for [`Device::fill`], and the destinations must be on the host.
unsafe fn fill_in_chunks(
    chunked: &Chunked,
    nodes: &Nodes,
    destinations: &[Region],
) -> Result<Vec<Option<Vec<u8>>>> {
    let stand_in =
        |region: &Region| (!region.is_row_major()).then(|| Pool::default().allocate(region.bytes()));
    let mut stand_ins: Vec<Option<Block>> =
        destinations.iter().map(|region| stand_in(region).transpose()).collect::<Result<_>>()?;
    let places = destinations.iter().zip(&mut stand_ins).map(|(region, stand_in)| match stand_in {
        Some(block) => block.bytes_mut(),
        // SAFETY: a row-major region is gapless, and the caller vouches for the rest.
        None => unsafe { region.span_mut() },
    });
    let codes = chunked.fill(nodes, &mut places.collect::<Vec<_>>())?;
    for (region, stand_in) in destinations.iter().zip(&stand_ins) {
        // SAFETY: the block has been filled, and the caller vouches for the region.
        stand_in.iter().for_each(|block| unsafe { region.copy_from(&region.packed_at(block.address())) });
    }
    Ok(codes)
}
