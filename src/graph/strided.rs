//! Where a value lies in a buffer.

use smallvec::SmallVec;

use super::{Extent, Size, Type};

/// The offset and strides of a value's storage, in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Strided {
    /// Terms whose sum is the offset of the first entry.
    pub offset: SmallVec<[Size; 1]>,
    /// One for each batch axis, then one for rows and one for columns. An axis of length 1 has stride 0.
    pub strides: SmallVec<[Size; 4]>,
}

impl Strided {
    /// Row-major storage.
    pub fn packed(ty: &Type) -> Strided {
        Strided::ordered(ty, (0..ty.batch.len() + 2).map(|axis| (axis, false)))
    }

    /// Gapless storage with the axes in `order`, outermost first, each marked if it runs backwards.
    pub fn ordered(ty: &Type, order: impl DoubleEndedIterator<Item = (usize, bool)>) -> Strided {
        let core = [ty.core.rows, ty.core.stored_cols()].map(Extent::Fixed);
        let mut strided =
            Strided { offset: SmallVec::new(), strides: vec![Size::new(0); ty.batch.len() + 2].into() };
        let mut inner = Size::new(1);
        for (axis, backwards) in order.rev() {
            let extent = *ty.batch.get(axis).unwrap_or_else(|| &core[axis - ty.batch.len()]);
            if extent != Extent::ONE {
                let outer = inner.clone() * extent;
                if backwards {
                    strided.offset.extend([outer.clone(), inner.clone() * -1]);
                }
                strided.strides[axis] = std::mem::replace(&mut inner, outer) * if backwards { -1 } else { 1 };
            }
        }
        strided
    }

    /// Whether it is [`ordered`](Self::ordered) storage for this type, with no axis backwards.
    pub fn is_gapless(&self, ty: &Type) -> bool {
        let core = [ty.core.rows, ty.core.stored_cols()].map(Extent::Fixed);
        let axes = ty.batch.iter().chain(&core).zip(&self.strides);
        let (mut axes, mut inner): (Vec<_>, _) =
            (axes.filter(|(extent, _)| **extent != Extent::ONE).collect(), Size::new(1));
        while let Some(next) = axes.iter().position(|(_, stride)| **stride == inner) {
            inner = inner * *axes.swap_remove(next).0;
        }
        axes.is_empty() && self.offset.is_empty()
    }

    /// The storage of a series at its first step, and the stride from step to step.
    pub fn by_steps(mut self) -> (Strided, Size) {
        let stride = self.strides.remove(self.strides.len() - 3);
        (self, stride)
    }

    /// The storage of a series at the present step of the launched loop that lies inside `depth` others.
    pub fn at_step(self, depth: usize) -> Strided {
        let (mut first, stride) = self.by_steps();
        first.offset.extend((stride != Size::new(0)).then(|| stride.times_step(depth)));
        first
    }
}
