//! Where arrays live on a CPU: small ones on the stack, large ones in the thread's scratch memory.

use crate::ir::Index;
use crate::ir::loops::{Function, Memory, Space, Type};
use crate::ir::team::{Array, ArrayDecl, Kernel};
use crate::{Mapping, Schedule};

/// The most that a kernel's arrays take of a stack that may be a small one of the user's.
const STACK_BYTES: usize = 48 << 10;
pub(super) const LINE_BYTES: usize = 64;
/// Rows a multiple of this apart fall into a few sets of the L1 cache, so walking a column would thrash it.
const ALIASING_BYTES: usize = 512;

/// An array's memory and its layout there, in elements.
#[derive(Clone)]
pub(super) struct Place {
    pub memory: usize,
    pub origin: Index,
    pub row_stride: Index,
    pub col_stride: Index,
}

impl Place {
    pub fn offset(&self, row: &Index, col: &Index) -> Index {
        &self.origin + row * &self.row_stride + col * &self.col_stride
    }
}

/// Where all of a kernel's data lies.
pub(super) struct Places {
    /// For each tile, the place of each array.
    pub tiles: Vec<Vec<Place>>,
    /// With non-temporal stores, the memory in which a tile's outputs are put in order. The processor combines such
    /// stores into whole lines only if they follow each other.
    pub outbox: Option<usize>,
    pub scratch_bytes: usize,
}

/// Declares the function's memories.
pub(super) fn arrays(kernel: &Kernel, schedule: &Schedule, tiles: usize, out: &mut Function) -> Places {
    for buffer in &kernel.signature.buffers {
        let element = Type { ty: buffer.ty, lanes: 1 };
        out.memories.push(Memory { name: buffer.name.clone(), element, len: 0, space: Space::Buffer });
    }
    let (mut stack, mut scratch) = (0, 0usize);
    let precision = out.precision;
    let mut local = |name: &str, array: Array, (lanes, stride, origin): (usize, usize, usize)| {
        let len = (array.rows * stride).max(1);
        let bytes = if lanes > 1 { lanes * precision.bytes() } else { array.ty.bytes() };
        let bytes = len.saturating_mul(bytes);
        let space = if bytes <= STACK_BYTES - stack {
            stack += bytes;
            Space::Private
        } else {
            let offset = scratch;
            scratch = scratch.saturating_add(bytes.div_ceil(LINE_BYTES).saturating_mul(LINE_BYTES));
            Space::Scratch(offset)
        };
        out.memories.push(Memory {
            name: format!("{name}_tile"),
            element: Type { ty: array.ty, lanes },
            len,
            space,
        });
        let memory = out.memories.len() - 1;
        Place { memory, origin: origin.into(), row_stride: stride.into(), col_stride: 1.into() }
    };
    let mut place = |decl: &ArrayDecl| match decl.window.clone() {
        Some(w) => {
            Place { memory: w.buffer, origin: w.origin, row_stride: w.row_stride, col_stride: w.col_stride }
        }
        None => local(&decl.name, decl.array, layout(decl.array, schedule)),
    };
    let tiles = (0..tiles).map(|_| kernel.arrays.iter().map(&mut place).collect()).collect();

    let outputs = kernel.arrays.iter().map(|decl| decl.array).filter(|array| kernel.is_written(*array));
    let streamed = outputs.filter(|array| out.streams_from.is_some() && array.ty == precision);
    let outbox = match streamed.max_by_key(|array| array.entries()) {
        Some(largest) if schedule.mapping == Mapping::Lanes => {
            Some(local("outbox", largest, (1, largest.cols * schedule.lanes, 0)).memory)
        }
        // With no outbox, the stores of two outputs would take turns in the middle of their lines.
        Some(largest) => {
            let kept = kernel.arrays[largest.id].window.as_ref().map(|window| window.buffer);
            out.scattered.extend((0..kernel.signature.buffers.len()).filter(|&buffer| Some(buffer) != kept));
            None
        }
        None => None,
    };
    Places { tiles, outbox, scratch_bytes: scratch }
}

/// The lanes of an element, the row stride and the offset of the first entry.
fn layout(array: Array, schedule: &Schedule) -> (usize, usize, usize) {
    let lanes = schedule.lanes;
    let aliases =
        |elements: usize| array.rows > 8 && (elements * array.ty.bytes()).is_multiple_of(ALIASING_BYTES);
    if schedule.mapping == Mapping::Lanes {
        (lanes, array.cols + usize::from(aliases(array.cols * lanes)), 0)
    } else if array.cols < lanes {
        (1, array.cols, 0)
    } else {
        // Rows end on a vector's boundary, since loops peel their remainder at the start.
        let stride = array.cols.next_multiple_of(lanes);
        let stride = if aliases(stride) { stride + lanes } else { stride };
        (1, stride, stride - array.cols)
    }
}
