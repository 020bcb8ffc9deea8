//! The types of entries.

use std::fmt::Debug;

use ndarray::NdFloat;

use crate::graph::Ty;

mod sealed {
    pub trait Sealed {
        const TY: super::Ty;
        fn widened(self) -> f64;
    }
}

/// What a tensor can hold: `f32`, `f64`, or `bool` for masks.
pub trait Element: sealed::Sealed + Copy + Default + PartialEq + Debug + Send + Sync + 'static {}

/// `f32` or `f64`.
pub trait Real: Element + NdFloat {}

/// The entries that linear algebra works on: the [`Real`] numbers, and the complex numbers over them.
pub trait Field: Element {
    /// The real type of its parts and of its magnitude.
    type Precision: Real;
}

// One impl for all the reals lets the compiler see that a float literal's precision is the literal's own type.
impl<T: Real> Field for T {
    type Precision = T;
}

macro_rules! elements {
    ($($element:ty: $ty:ident),*) => {$(
        impl sealed::Sealed for $element {
            const TY: Ty = Ty::$ty;
            fn widened(self) -> f64 {
                self.into()
            }
        }
        impl Element for $element {}
    )*};
}
elements!(f32: F32, f64: F64, bool: Bool);

impl Real for f32 {}
impl Real for f64 {}
