//! Elementwise arithmetic.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use num_complex::Complex;

use super::operand::sealed::FromValue;
use super::{Call, Element, Field, Number, Operand, Real, Ring, Scalar, Tensor};
use crate::ErrorKind;
use crate::graph::{Binary, Op, Ty, Unary};

impl<T: Element, const R: usize> Tensor<T, R> {
    #[track_caller]
    pub(super) fn unary(&self, name: &'static str, op: Unary) -> Self {
        Call::new(name, &[&self.value]).apply_sparsely(Op::Unary(op)).typed()
    }

    #[track_caller]
    pub(super) fn binary<O: Operand<Self>, Out: FromValue>(
        &self,
        name: &'static str,
        op: Binary,
        other: O,
    ) -> Out {
        let operands = [&self.value, &other.into_value()];
        let call = Call::new(name, &operands);
        Out::from_value(call.stay_sparse(call.elementwise(Op::Binary(op))))
    }

    /// A number that is part of the program, where a constant is an argument to it.
    #[track_caller]
    pub(super) fn filled(name: &'static str, value: f64, rows: usize, cols: usize) -> Self {
        Call::new(name, &[]).apply(Op::fill(value, T::TY, rows, cols)).typed()
    }

    /// `op(self, number)`, with the number written into the kernel.
    #[track_caller]
    pub(super) fn with_number<U: Element>(
        &self,
        name: &'static str,
        op: Binary,
        number: f64,
    ) -> Tensor<U, R> {
        let number = Scalar::<T>::filled(name, number, 1, 1);
        Call::new(name, &[&self.value, &number.value]).apply(Op::Binary(op)).typed()
    }
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident => $op:ident,)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Self {
            self.unary(stringify!($name), Unary::$op)
        }
    )*};
}

macro_rules! binary_functions {
    ($result:ty: $($(#[$doc:meta])* $name:ident => $op:ident,)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<O: Operand<Self>>(&self, other: O) -> O::Output<$result> {
            self.binary(stringify!($name), Binary::$op, other)
        }
    )*};
}
pub(super) use binary_functions;

/// Elementwise functions, each within 4 ulp and with C's special values. NaN is no failure.
///
/// ```
/// use fusemat::{Vector, ndarray::array};
///
/// let x = Vector::<f64>::new(array![-3.0, 4.0]);
/// let y = (1.0 + &x * &x).maximum(16.0) - x.abs();
/// assert_eq!(y.eval()?, array![13.0, 13.0].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
impl<T: Real, const R: usize> Tensor<T, R> {
    functions! {
        /// The magnitude.
        abs => Abs,
        /// The largest whole number that is no larger.
        floor => Floor,
        /// The nearest whole number, with halves away from zero as in [`f64::round`].
        round => Round,
        /// The sine.
        sin => Sin,
        /// The cosine.
        cos => Cos,
        /// The tangent.
        tan => Tan,
        /// The inverse sine.
        asin => Asin,
        /// The inverse cosine.
        acos => Acos,
        /// The inverse tangent.
        atan => Atan,
        /// The hyperbolic sine.
        sinh => Sinh,
        /// The hyperbolic cosine.
        cosh => Cosh,
        /// The hyperbolic tangent.
        tanh => Tanh,
        /// The real cube root.
        cbrt => Cbrt,
        /// eˣ − 1, which stays accurate near 0.
        exp_m1 => Expm1,
        /// ln(1 + x), which stays accurate near 0.
        ln_1p => Log1p,
        /// The error function.
        erf => Erf,
        /// 1 − erf(x), which stays accurate for large x.
        erfc => Erfc,
    }

    binary_functions! { T:
        /// Each entry to a real power.
        powf => Pow,
        /// The angle of the point (`other`, `self`).
        atan2 => Atan2,
        /// √(x² + y²), with no overflow on the way. As in C, it is infinite if either is, even beside NaN.
        hypot => Hypot,
    }

    /// 1 or −1 with each entry's sign, as in [`f64::signum`]: a zero has one too, and NaN stays NaN.
    #[track_caller]
    pub fn signum(&self) -> Self {
        self.eq(self).select(self.after_one("signum", Binary::CopySign), self)
    }
}

/// For a complex number, these have the branch cuts and the signed zeros of C.
impl<T: Field, const R: usize> Tensor<T, R> {
    functions! {
        /// The square root.
        sqrt => Sqrt,
        /// The exponential of each entry.
        exp => Exp,
        /// The natural logarithm.
        ln => Ln,
    }

    /// `op(1, self)`.
    #[track_caller]
    fn after_one(&self, name: &'static str, op: Binary) -> Self {
        let one = Scalar::<T>::filled(name, 1.0, 1, 1);
        Call::new(name, &[&one.value, &self.value]).apply(Op::Binary(op)).typed()
    }

    /// Each entry to a whole power. A real one is within 4 ulp, and overflows or underflows only if the result does.
    #[track_caller]
    pub fn powi(&self, exponent: i32) -> Self {
        match exponent {
            0 if T::TY.is_complex() => Self::from_real(&self.part::<T::Part>("powi", Unary::Re).powi(0)),
            _ if T::TY.is_complex() => self.by_squaring(exponent),
            0 => self.with_number("powi", Binary::Pow, 0.0),
            // Each factor adds half an ulp, and so does the reciprocal in each.
            -4..=8 => self.by_squaring(exponent),
            _ if T::TY == Ty::F32 => self.cast::<f64>().by_squaring(exponent).cast(),
            ..-4 => self.with_number("powi", Binary::Pow, exponent.into()),
            // A product keeps known zeros.
            _ => self * self.with_number::<T>("powi", Binary::Pow, (exponent - 1).into()),
        }
    }

    /// A power other than 0.
    #[track_caller]
    fn by_squaring(&self, exponent: i32) -> Self {
        let base = if exponent < 0 { self.after_one("powi", Binary::Div) } else { self.clone() };
        let (bits, mut power) = (exponent.unsigned_abs(), base.clone());
        for bit in (0..bits.ilog2()).rev() {
            power = &power * &power;
            if bits >> bit & 1 == 1 {
                power *= &base;
            }
        }
        power
    }
}

impl<T: Number, const R: usize> Tensor<T, R> {
    binary_functions! { T:
        /// The larger of the two, or NaN if either is.
        maximum => Max,
        /// The smaller of the two, or NaN if either is.
        minimum => Min,
    }

    /// `self.maximum(low).minimum(high)`: NaN if any of the three is, and `high` where the bounds cross.
    #[track_caller]
    pub fn clamp<L: Operand<Self>, H: Operand<L::Output<T>>>(&self, low: L, high: H) -> H::Output<T> {
        let raised: L::Output<T> = self.binary("clamp", Binary::Max, low);
        let operands = [raised.as_value(), &high.into_value()];
        FromValue::from_value(Call::new("clamp", &operands).elementwise(Op::Binary(Binary::Min)))
    }
}

impl<T: Element, const R: usize> Tensor<T, R> {
    /// The same numbers as `f32`, `f64` or `i32`, converted as Rust's `as` does, or as complex numbers. A mask gives 0 and 1.
    #[track_caller]
    pub fn cast<U: Ring>(&self) -> Tensor<U, R> {
        let operands = [&self.value];
        let call = Call::new("cast", &operands);
        let [one, zero] = [1.0, 0.0].map(|number| move || call.number(U::TY, number));
        match T::TY {
            Ty::Bool => call.step(Op::Select { whole: false }, &[&self.value, &one(), &zero()]),
            from if from.is_complex() && !U::TY.is_complex() => {
                call.mistake(ErrorKind::Argument, "the imaginary parts would be lost; take `re()` or `abs()`")
            }
            _ if U::TY == Ty::Int => call.step(Op::Cast(Ty::Int), &[&self.value.densified(call)]),
            _ => call.apply_sparsely(Op::Cast(U::TY)),
        }
        .typed()
    }
}

macro_rules! operators {
    ($element:ty, $generics:tt $($trait:ident $method:ident $symbol:literal $op:ident),*) => {$(
        operators!(@one Tensor<$element, R>, $element, $generics $trait $method $symbol $op);
        operators!(@one &Tensor<$element, R>, $element, $generics $trait $method $symbol $op);
    )*};
    (@one $left:ty, $element:ty, [$($generics:tt)*] $trait:ident $method:ident $symbol:literal $op:ident) => {
        impl<$($generics)* const R: usize, O: Operand<Tensor<$element, R>>> $trait<O> for $left {
            type Output = O::Output<$element>;
            #[track_caller]
            fn $method(self, other: O) -> Self::Output {
                self.binary($symbol, Binary::$op, other)
            }
        }
    };
}
pub(super) use operators;
operators!(T, [T: Ring,] Add add "+" Add, Sub sub "-" Sub, Mul mul "*" Mul);
operators!(T, [T: Field,] Div div "/" Div);

/// `x += y` makes `x` the new expression `x + y`, wherever that has the type of `x`. Its clones do not change.
macro_rules! assignments {
    ($($trait:ident $method:ident $operator:ident $apply:ident),*) => {$(
        impl<T, const R: usize, O> $trait<O> for Tensor<T, R>
        where
            Self: $operator<O, Output = Self>,
        {
            #[track_caller]
            fn $method(&mut self, other: O) {
                *self = self.clone().$apply(other);
            }
        }
    )*};
}
assignments!(
    AddAssign add_assign Add add, SubAssign sub_assign Sub sub,
    MulAssign mul_assign Mul mul, DivAssign div_assign Div div
);

macro_rules! numbers_on_the_left {
    ($($real:ty),*) => {$(
        numbers_on_the_left!($real, Tensor<$real, R>: Add add "+", Sub sub "-", Mul mul "*", Div div "/");
        numbers_on_the_left!($real, &Tensor<$real, R>: Add add "+", Sub sub "-", Mul mul "*", Div div "/");
    )*};
    ($real:ty, $right:ty: $($op:ident $method:ident $symbol:literal),*) => {$(
        impl<const R: usize> $op<$right> for $real {
            type Output = Tensor<$real, R>;
            #[track_caller]
            fn $method(self, other: $right) -> Self::Output {
                Call::new($symbol, &[&Scalar::from(self).value, &other.value]).apply(Op::Binary(Binary::$op)).typed()
            }
        }
    )*};
}
numbers_on_the_left!(f32, f64, Complex<f32>, Complex<f64>);
numbers_on_the_left!(i32, Tensor<i32, R>: Add add "+", Sub sub "-", Mul mul "*");
numbers_on_the_left!(i32, &Tensor<i32, R>: Add add "+", Sub sub "-", Mul mul "*");

impl<T: Ring, const R: usize> Neg for &Tensor<T, R> {
    type Output = Tensor<T, R>;
    #[track_caller]
    fn neg(self) -> Tensor<T, R> {
        // The least integer has no negative, and a product wraps.
        if T::TY == Ty::Int { self.with_number("-", Binary::Mul, -1.0) } else { self.unary("-", Unary::Neg) }
    }
}

impl<T: Ring, const R: usize> Neg for Tensor<T, R> {
    type Output = Self;
    #[track_caller]
    fn neg(self) -> Self {
        -&self
    }
}
