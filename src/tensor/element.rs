//! The types of entries.

use std::fmt::Debug;

use ndarray::NdFloat;
use num_complex::Complex;

use crate::graph::Ty;

mod sealed {
    pub trait Sealed {
        const TY: super::Ty;
        /// The real and the imaginary part.
        fn widened(self) -> [f64; 2];
    }
}

/// What a tensor can hold: `f32`, `f64`, a [`Complex`] of either, `i32`, or `bool` for masks.
pub trait Element: sealed::Sealed + Copy + Default + PartialEq + Debug + Send + Sync + 'static {}

/// Any element but `bool`. Like the next two, it is not exported, and so cannot be implemented or named.
pub trait Ring: Element {}

/// `f32`, `f64` or `i32`.
pub trait Number: Ring {}

/// `f32`, `f64`, or a [`Complex`] of either.
pub trait Field: Ring {
    /// The type of its parts.
    type Part: Real;

    #[doc(hidden)]
    fn as_complex(self) -> Complex<Self::Part>;

    /// A real type drops the imaginary part.
    #[doc(hidden)]
    fn from_complex(z: Complex<Self::Part>) -> Self;
}

/// `f32` or `f64`.
pub trait Real: Element + Number + NdFloat {}

macro_rules! elements {
    ($($element:ty: $ty:ident),*) => {$(
        impl sealed::Sealed for $element {
            const TY: Ty = Ty::$ty;
            fn widened(self) -> [f64; 2] {
                [self.into(), 0.0]
            }
        }
        impl Element for $element {}
    )*};
}
elements!(f32: F32, f64: F64, i32: Int, bool: Bool);

impl<T: Real> sealed::Sealed for Complex<T> {
    const TY: Ty = T::TY.complex();
    fn widened(self) -> [f64; 2] {
        [self.re, self.im].map(|part| part.widened()[0])
    }
}
impl<T: Real> Element for Complex<T> {}

impl Ring for f32 {}
impl Ring for f64 {}
impl Ring for i32 {}
impl<T: Real> Ring for Complex<T> {}

impl Number for f32 {}
impl Number for f64 {}
impl Number for i32 {}

impl Real for f32 {}
impl Real for f64 {}

// With one implementation for both reals, the compiler knows the `Part` of a literal whose precision is still open.
impl<T: Real> Field for T {
    type Part = T;

    fn as_complex(self) -> Complex<T> {
        self.into()
    }

    fn from_complex(z: Complex<T>) -> T {
        z.re
    }
}

impl<T: Real> Field for Complex<T> {
    type Part = T;

    fn as_complex(self) -> Self {
        self
    }

    fn from_complex(z: Self) -> Self {
        z
    }
}
