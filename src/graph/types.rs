//! The type of a value: its batch axes and its core. Sizes that follow from batch extents are symbolic.

use std::fmt;
use std::ops::Mul;

use smallvec::SmallVec;

use super::{BatchClass, Core};

/// The most batch axes of a tensor.
pub const MAX_AXES: usize = 32;
/// The most rows or columns of a core. Row numbers are 32-bit, and rows times columns cannot overflow.
pub const MAX_SIDE: usize = i32::MAX as usize;

/// A last batch axis up to this long can become a loop inside a kernel.
pub const SHORT_AXIS: usize = 64;

/// The length of a batch axis, or another count that is passed at launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Extent {
    /// A number that the plan depends on.
    Fixed(usize),
    /// A number above 1 that the plan does not depend on.
    Symbol {
        /// Its position in [`Bindings::extents`](super::Bindings).
        id: u32,
        /// All that the plan knows of it.
        class: BatchClass,
    },
}

impl Extent {
    pub const ONE: Extent = Extent::Fixed(1);

    /// The value, or a typical one.
    pub fn typical(self) -> usize {
        match self {
            Extent::Fixed(value) => value,
            Extent::Symbol { class, .. } => class.typical(),
        }
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Extent::Fixed(value) => write!(f, "{value}"),
            Extent::Symbol { id, .. } => write!(f, "N{id}"),
        }
    }
}

/// Batch axes, outermost first.
pub type Batch = SmallVec<[Extent; 2]>;

/// From this id on, a symbol in a [`Size`] stands for the step of a launched loop, and for no extent.
const FIRST_STEP: u32 = 1 << 31;

/// A number times a product of symbolic extents.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Size {
    factor: i64,
    symbols: SmallVec<[u32; 4]>,
}

impl Size {
    pub fn new(factor: i64) -> Size {
        Size { factor, symbols: SmallVec::new() }
    }

    /// The product of some extents.
    pub fn of(extents: &[Extent]) -> Size {
        extents.iter().fold(Size::new(1), |size, extent| size * *extent)
    }

    /// The terms of a sum, with like ones gathered.
    pub fn sum(terms: impl Iterator<Item = Size>) -> Vec<Size> {
        let mut sum: Vec<Size> = Vec::new();
        for term in terms {
            match sum.iter_mut().find(|like| like.symbols == term.symbols) {
                Some(like) => like.factor = like.factor.saturating_add(term.factor),
                None => sum.push(term),
            }
        }
        sum
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.symbols.is_empty().then_some(self.factor)
    }

    /// This size, times the step of the launched loop that lies inside `depth` others.
    pub fn times_step(self, depth: usize) -> Size {
        self * Extent::Symbol { id: FIRST_STEP + depth as u32, class: BatchClass::One }
    }

    /// The value at the first step of any loop, given those of the symbols. It saturates.
    pub fn eval(&self, extents: &[usize]) -> i64 {
        self.eval_at(extents, &[])
    }

    /// The value at these steps of the launched loops around it, outermost first.
    pub fn eval_at(&self, extents: &[usize], steps: &[i64]) -> i64 {
        let value = |id: u32| match id.checked_sub(FIRST_STEP) {
            Some(depth) => steps.get(depth as usize).copied().unwrap_or(0),
            None => extents[id as usize] as i64,
        };
        self.symbols.iter().fold(self.factor, |size, id| size.saturating_mul(value(*id)))
    }
}

impl Mul<i64> for Size {
    type Output = Size;
    fn mul(self, factor: i64) -> Size {
        if factor == 0 { Size::new(0) } else { Size { factor: self.factor.saturating_mul(factor), ..self } }
    }
}

impl Mul<Extent> for Size {
    type Output = Size;
    fn mul(mut self, extent: Extent) -> Size {
        match extent {
            Extent::Fixed(value) => return self * value.min(i64::MAX as usize) as i64,
            Extent::Symbol { .. } if self.factor == 0 => {}
            Extent::Symbol { id, .. } => self.symbols.insert(self.symbols.partition_point(|&s| s < id), id),
        }
        self
    }
}

/// A batch of matrices.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Type {
    pub batch: Batch,
    pub core: Core,
}

/// Every evaluation clones each node's type, and a `SmallVec`'s own `clone` pushes entry by entry.
impl Clone for Type {
    fn clone(&self) -> Type {
        Type { batch: Batch::from_slice(&self.batch), core: self.core }
    }
}

impl Type {
    pub fn unbatched(core: Core) -> Type {
        Type { batch: Batch::new(), core }
    }

    /// The batch axes without leading ones, which change neither the systems nor their order.
    pub fn systems(&self) -> &[Extent] {
        &self.batch[self.batch.iter().take_while(|extent| **extent == Extent::ONE).count()..]
    }

    /// The number of systems, or a typical one.
    pub fn typical_systems(&self) -> u64 {
        self.batch.iter().fold(1, |count, extent| count.saturating_mul(extent.typical() as u64))
    }

    /// The bytes that the whole batch takes in memory.
    pub fn bytes(&self) -> Size {
        Size::of(&self.batch) * self.core.stored() as i64 * self.core.ty.bytes() as i64
    }

    /// The batch that all of `types` broadcast to, as in NumPy.
    pub fn broadcast<'a>(types: impl IntoIterator<Item = &'a Type>) -> Option<Batch> {
        let mut batch = Batch::new();
        for ty in types {
            let missing = ty.batch.len().saturating_sub(batch.len());
            if missing > 0 {
                batch.insert_from_slice(0, &ty.batch[..missing]);
            }
            for (joined, extent) in batch.iter_mut().rev().zip(ty.batch.iter().rev()) {
                if *joined == Extent::ONE {
                    *joined = *extent;
                } else if extent != joined && *extent != Extent::ONE {
                    return None;
                }
            }
        }
        Some(batch)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Core { ty, rows, cols, band } = self.core;
        write!(f, "{}[", ty.name())?;
        self.batch.iter().try_for_each(|extent| write!(f, "{extent}, "))?;
        write!(f, "{rows}x{cols}]")?;
        if !self.core.is_dense() {
            write!(f, " on diagonals {}..={}", band.low, band.high)?;
        }
        Ok(())
    }
}
