//! Real and complex entries behind one trait, so that each routine is written once.

use std::ops::Neg;
use std::slice;

use faer::traits::num_traits::{Float, NumAssign, One, Zero};
use faer::traits::{ComplexField, RealField};
pub(crate) use num_complex::Complex;

use crate::entry::Tagged;

pub(crate) trait Real: Field<Part = Self> + RealField + Float {
    /// `Complex<Self>`, with the bounds that generic code needs.
    type Pair: Field<Part = Self>;
}

pub(crate) trait Field:
    Tagged + ComplexField + NumAssign + Neg<Output = Self> + Copy + Send + Sync + 'static
{
    type Part: Real;

    fn re(self) -> Self::Part;
    fn im(self) -> Self::Part;
    /// A real number drops `im`.
    fn new(re: Self::Part, im: Self::Part) -> Self;
    /// A quotient that overflows or underflows only if it must.
    fn over(self, divisor: Self) -> Self;
    /// A real factor, and one of modulus 1. That of a real number is 1.
    fn polar(self) -> (Self::Part, Self);

    #[inline(always)]
    fn real(re: Self::Part) -> Self {
        Self::new(re, Self::Part::zero())
    }

    #[inline(always)]
    fn not_a_number() -> Self {
        Self::new(Self::Part::nan(), Self::Part::nan())
    }

    #[inline(always)]
    fn conjugated(self) -> Self {
        Self::new(self.re(), -self.im())
    }

    #[inline(always)]
    fn times(self, factor: Self::Part) -> Self {
        Self::new(self.re() * factor, self.im() * factor)
    }

    /// |re| + |im|.
    #[inline(always)]
    fn size(self) -> Self::Part {
        if Self::IS_REAL { self.re().abs() } else { self.re().abs() + self.im().abs() }
    }

    #[inline(always)]
    fn has_finite_parts(self) -> bool {
        self.re().is_finite() && self.im().is_finite()
    }
}

macro_rules! precision {
    ($real:ty) => {
        impl Real for $real {
            type Pair = Complex<$real>;
        }

        impl Field for $real {
            type Part = $real;

            #[inline(always)]
            fn re(self) -> $real {
                self
            }

            #[inline(always)]
            fn im(self) -> $real {
                0.0
            }

            #[inline(always)]
            fn new(re: $real, _: $real) -> Self {
                re
            }

            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                self / divisor
            }

            fn polar(self) -> ($real, Self) {
                (self, 1.0)
            }
        }

        impl Field for Complex<$real> {
            type Part = $real;

            #[inline(always)]
            fn re(self) -> $real {
                self.re
            }

            #[inline(always)]
            fn im(self) -> $real {
                self.im
            }

            #[inline(always)]
            fn new(re: $real, im: $real) -> Self {
                Complex { re, im }
            }

            fn over(self, divisor: Self) -> Self {
                let scale = normaliser(divisor.re.abs().max(divisor.im.abs()));
                self * scale * (divisor * scale).inv()
            }

            fn polar(self) -> ($real, Self) {
                let scaled = self * normaliser(self.size());
                (self.norm(), if self.is_zero() { Self::one() } else { scaled / scaled.norm() })
            }
        }
    };
}

precision!(f32);
precision!(f64);

/// The real and imaginary parts of some entries, in turn.
#[inline(always)]
pub(crate) fn parts<T: Field>(x: &[T]) -> &[T::Part] {
    // SAFETY: an entry is one part, or two with C's layout.
    unsafe { slice::from_raw_parts(x.as_ptr().cast(), size_of_val(x) / size_of::<T::Part>()) }
}

#[inline(always)]
pub(crate) fn parts_mut<T: Field>(x: &mut [T]) -> &mut [T::Part] {
    // SAFETY: as for `parts`.
    unsafe { slice::from_raw_parts_mut(x.as_mut_ptr().cast(), size_of_val(x) / size_of::<T::Part>()) }
}

/// A power of two that brings `largest` near 1, and whose reciprocal is normal too.
pub(crate) fn normaliser<T: Real>(largest: T) -> T {
    if !largest.is_finite() || largest.is_zero() {
        return T::one();
    }
    let exponent = |x: T| i32::from(x.integer_decode().1) - i32::from(T::one().integer_decode().1);
    let limit = -exponent(T::min_positive_value());
    (T::one() + T::one()).powi(-exponent(largest).clamp(-limit, limit))
}
