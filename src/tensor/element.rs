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
