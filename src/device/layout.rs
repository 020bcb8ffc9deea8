//! A *layout* is as much of a region's strides as a plan depends on.
//!
//! Kernels move tiles fastest when strides are literals, but a stride that follows from a batch's length would then
//! need a kernel for each length. So strides are literals, products of extents, or arguments of the launch.

use smallvec::SmallVec;

use super::region::{Owner, Region};
use crate::graph::{BatchClass, Extent, Size, Strided, Type};

/// A gap that makes a stride longer than this is likely to come from the size of some larger array.
const LONGEST_LITERAL: usize = 4096;
/// GPU kernels may move this many bytes at once, from addresses that are multiples of it beyond their buffer's.
const GPU_ALIGNMENT: u64 = 16;

/// The magnitude of one stride.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Pitch {
    Literal(usize),
    /// That of another axis, times its length.
    Follows(usize),
    /// A position among the launch's further extents.
    Argument(usize),
}

/// The default is row-major.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    /// For each axis, marked if it runs backwards.
    pitches: SmallVec<[(Pitch, bool); 4]>,
    /// The argument that counts the entries between the buffer's start and the span's.
    shift: Option<usize>,
}

/// The values that layouts leave to the launch.
pub type Arguments = SmallVec<[usize; 4]>;

/// Where the buffer that a kernel is given for a region starts, and its length.
pub fn buffer(region: &Region) -> (u64, usize) {
    let (start, bytes) = region.span();
    let shift = if matches!(region.owner, Owner::Gpu { .. }) { start % GPU_ALIGNMENT } else { 0 };
    (start - shift, bytes + shift as usize)
}

impl Layout {
    pub fn of(region: &Region, batch_axes: usize, arguments: &mut Arguments) -> Layout {
        let mut argument = |value: usize| (arguments.len(), arguments.push(value)).0;
        let shift = match region.owner {
            Owner::Gpu { .. } => (region.span().0 % GPU_ALIGNMENT) as usize / region.ty.bytes(),
            Owner::Host | Owner::Tensor => 0,
        };
        let mut layout = Layout { pitches: SmallVec::new(), shift: (shift > 0).then(|| argument(shift)) };
        if region.is_row_major() {
            return layout;
        }
        layout.pitches.resize(region.axes.len(), (Pitch::Literal(0), false));
        let (mut inner, mut holds_batch) = (None, false);
        for k in region.axes_by_stride().into_iter().filter(|k| region.axes[*k].stride != 0) {
            let (len, stride) = (region.axes[k].len, region.axes[k].stride);
            let pitch = match (inner, stride.unsigned_abs()) {
                (Some((axis, end)), pitch) if pitch == end => Pitch::Follows(axis),
                (_, pitch) if pitch <= LONGEST_LITERAL && !holds_batch => Pitch::Literal(pitch),
                (_, pitch) => Pitch::Argument(argument(pitch)),
            };
            layout.pitches[k] = (pitch, stride < 0);
            (inner, holds_batch) = (Some((k, stride.unsigned_abs() * len)), holds_batch || k < batch_axes);
        }
        layout
    }

    pub fn is_default(&self) -> bool {
        self.pitches.is_empty() && self.shift.is_none()
    }

    pub fn most_arguments(&self) -> usize {
        self.pitches.len() + 1
    }

    /// The storage of a value, in a program whose extents from `first_argument` on are the layouts' arguments.
    pub fn strided(&self, ty: &Type, first_argument: usize) -> Strided {
        let argument = |position: usize| {
            Size::of(&[Extent::Symbol { id: (first_argument + position) as u32, class: BatchClass::Many }])
        };
        let core = [ty.core.rows, ty.core.cols].map(Extent::Fixed);
        let extents: Vec<Extent> = ty.batch.iter().copied().chain(core).collect();
        let mut strided = Strided::packed(ty);
        for (k, (pitch, backwards)) in self.pitches.iter().enumerate() {
            let (mut pitch, mut inner) = (*pitch, Vec::new());
            let innermost = loop {
                match pitch {
                    Pitch::Literal(entries) => break Size::new(entries as i64),
                    Pitch::Argument(position) => break argument(position),
                    Pitch::Follows(axis) => (pitch, ()) = (self.pitches[axis].0, inner.push(extents[axis])),
                }
            };
            let size = inner.into_iter().fold(innermost, |size, extent| size * extent);
            if *backwards {
                strided.offset.extend([size.clone() * extents[k], size.clone() * -1]);
            }
            strided.strides[k] = size * if *backwards { -1 } else { 1 };
        }
        strided.offset.extend(self.shift.map(argument));
        strided
    }
}
