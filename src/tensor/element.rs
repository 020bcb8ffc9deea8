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

/// What a tensor can hold: `f32`, `f64`, `i32`, or `bool` for masks.
pub trait Element: sealed::Sealed + Copy + Default + PartialEq + Debug + Send + Sync + 'static {}

/// `f32`, `f64` or `i32`. It is not exported, and so cannot be implemented or named.
pub trait Number: Element {}

/// `f32` or `f64`.
pub trait Real: Element + Number + NdFloat {}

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
elements!(f32: F32, f64: F64, i32: Int, bool: Bool);

impl Number for f32 {}
impl Number for f64 {}
impl Number for i32 {}

impl Real for f32 {}
impl Real for f64 {}
