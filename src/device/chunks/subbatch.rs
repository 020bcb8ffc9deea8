//! Some systems of a batch: a range of each axis.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use ndarray::Dimension;
use smallvec::SmallVec;

use crate::Result;
use crate::graph::{Batch, Data, Extent, Home, Type};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Subbatch(pub SmallVec<[Range<usize>; 2]>);

impl Subbatch {
    pub fn whole(batch: &[Extent]) -> Subbatch {
        Subbatch(batch.iter().map(|extent| 0..extent.typical()).collect())
    }

    pub fn batch(&self) -> Batch {
        self.0.iter().map(|range| Extent::Fixed(range.len())).collect()
    }

    /// The row-major position in `batch` of its first system.
    pub fn first(&self, batch: &[Extent]) -> usize {
        self.0.iter().zip(batch).fold(0, |outer, (range, extent)| outer * extent.typical() + range.start)
    }
}

/// A subbatch of data in the host's memory, with its axes in the same order. It is copied only when it is read.
pub(super) struct Part {
    whole: Arc<dyn Data>,
    /// Where its first byte lies in the whole.
    offset: usize,
    /// It is made of runs of this many bytes.
    run: usize,
    /// The length and the stride of each axis along which the runs lie, outermost first.
    axes: Vec<(usize, usize)>,
}

impl Part {
    /// `order` is that of the whole's [`Leaf`](crate::graph::Leaf).
    pub fn new(whole: Arc<dyn Data>, ty: &Type, order: &[(usize, bool)], subbatch: &Subbatch) -> Part {
        assert_eq!(whole.home(), Home::HOST);
        let mut part = Part { whole, offset: 0, run: ty.core.ty.bytes(), axes: Vec::new() };
        let core = [ty.core.rows, ty.core.stored_cols()];
        let mut stride = part.run;
        for &(axis, backwards) in order.iter().rev() {
            let side = ty.batch.get(axis).map_or_else(|| core[axis - ty.batch.len()], |side| side.typical());
            let range = subbatch.0.get(axis).cloned().unwrap_or(0..side);
            part.offset += stride * if backwards { side - range.end } else { range.start };
            if stride == part.run || range.len() <= 1 {
                part.run *= range.len();
            } else {
                part.axes.insert(0, (range.len(), stride));
            }
            stride *= side;
        }
        if part.len() == 0 { Part { offset: 0, axes: Vec::new(), run: 0, ..part } } else { part }
    }
}

// SAFETY: a part keeps the whole alive, lies within it, and is at home on the host only if it is one run of bytes.
unsafe impl Data for Part {
    fn home(&self) -> Home {
        if self.axes.is_empty() { Home::HOST } else { Home::NOWHERE }
    }

    fn address(&self) -> u64 {
        self.whole.address() + self.offset as u64
    }

    fn len(&self) -> usize {
        self.axes.iter().fold(self.run, |len, (side, _)| len * side)
    }

    fn read(&self, into: &mut [MaybeUninit<u8>]) -> Result<()> {
        let whole = self.whole.on_host().expect("it was checked at the start");
        let sides: Vec<usize> = self.axes.iter().map(|(side, _)| *side).collect();
        for (index, run) in ndarray::indices(sides).into_iter().zip(into.chunks_mut(self.run.max(1))) {
            let steps = index.slice().iter().zip(&self.axes).map(|(position, (_, stride))| position * stride);
            run.copy_from_slice(&whole[self.offset + steps.sum::<usize>()..][..self.run]);
        }
        Ok(())
    }
}
