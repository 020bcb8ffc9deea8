//! Masks: comparisons, logic and selection, and the failures that masks raise and read.

use std::ops::{BitAnd, BitOr, Not};

use super::arithmetic::{binary_functions, operators};
use super::operand::sealed::FromValue;
use super::{Call, Element, Field, Number, Operand, Ring, Scalar, Tensor};
use crate::FailureKind;
use crate::graph::{Binary, Op, Ty, Unary};

/// Comparisons, entry by entry. All but `ne` are false where either side is NaN.
impl<T: Number, const R: usize> Tensor<T, R> {
    binary_functions! { bool:
        /// Where `self < other`.
        lt => Lt,
        /// Where `self <= other`.
        le => Le,
        /// Where `self > other`.
        gt => Gt,
        /// Where `self >= other`.
        ge => Ge,
    }
}

impl<T: Ring, const R: usize> Tensor<T, R> {
    binary_functions! { bool:
        /// Where `self == other`.
        eq => Eq,
        /// Where `self != other`.
        ne => Ne,
    }
}

impl<T: Field, const R: usize> Tensor<T, R> {
    /// Where entries are neither infinite nor NaN.
    #[track_caller]
    pub fn is_finite(&self) -> Tensor<bool, R> {
        let is_finite =
            |part: Tensor<T::Part, R>| part.abs().with_number("is_finite", Binary::Lt, f64::INFINITY);
        match T::TY.is_complex() {
            true => {
                is_finite(self.part("is_finite", Unary::Re)) & is_finite(self.part("is_finite", Unary::Im))
            }
            false => is_finite(self.value.clone().typed()),
        }
    }
}

impl<const R: usize> Tensor<bool, R> {
    /// Whether all entries of each system hold.
    #[track_caller]
    pub fn all(&self) -> Scalar<bool> {
        self.reduce("all", Binary::And)
    }

    /// Whether any entry of each system holds.
    #[track_caller]
    pub fn any(&self) -> Scalar<bool> {
        self.reduce("any", Binary::Or)
    }

    /// `then` where the mask holds, and `otherwise` elsewhere.
    ///
    /// A `Scalar<bool>` selects whole systems, of any rank, and only the chosen side's failures count.
    ///
    /// ```
    /// use fusemat::{Vector, ndarray::array};
    ///
    /// let x = Vector::new(array![-3.0, 4.0]);
    /// assert_eq!(x.gt(0.0).select(&x, 0.0).eval()?, array![0.0, 4.0].into_dyn());
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn select<T, X, Y>(&self, then: X, otherwise: Y) -> Y::Output<T>
    where
        T: Element,
        X: Operand<Tensor<T, R>>,
        Y: Operand<X::Output<T>>,
    {
        let operands = [&self.value, &then.into_value(), &otherwise.into_value()];
        FromValue::from_value(Call::new("select", &operands).elementwise(Op::Select { whole: R == 0 }))
    }
}

operators!(bool, [] BitAnd bitand "&" And, BitOr bitor "|" Or);

impl<const R: usize> Not for &Tensor<bool, R> {
    type Output = Tensor<bool, R>;
    #[track_caller]
    fn not(self) -> Tensor<bool, R> {
        self.unary("!", Unary::Not)
    }
}

impl<const R: usize> Not for Tensor<bool, R> {
    type Output = Self;
    #[track_caller]
    fn not(self) -> Self {
        !&self
    }
}

/// Failures as data.
///
/// ```
/// use fusemat::{Matrix, Vector, ndarray::array};
///
/// let a = Matrix::new(array![[[2.0, 0.0], [0.0, 2.0]], [[0.0, 0.0], [0.0, 1.0]]]);
/// let b = Vector::new(array![2.0, 4.0]);
/// let first_try = a.solve(&b); // the second system is singular
/// let x = first_try.failed().select((&a + Matrix::eye(2)).solve(&b), &first_try);
/// assert_eq!(x.eval()?, array![[1.0, 2.0], [2.0, 2.0]].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
impl<T: Element, const R: usize> Tensor<T, R> {
    /// The same values, with each system failed where `mask` holds, unless it has failed before.
    #[track_caller]
    pub fn fail_where(&self, mask: &Scalar<bool>, kind: FailureKind) -> Self {
        let operands = [&self.value, &mask.value];
        let call = Call::new("fail_where", &operands);
        let [failed, fine] =
            [kind.code(), 0].map(|code| call.step(Op::fill(code.into(), Ty::Status, 1, 1), &[]));
        let status = call.step(Op::Select { whole: true }, &[&mask.value, &failed, &fine]);
        call.step(Op::Fail, &[&self.value, &status]).typed()
    }

    /// Which systems have failed. The answer does not fail with them.
    #[track_caller]
    pub fn failed(&self) -> Scalar<bool> {
        Call::new("failed", &[&self.value]).apply(Op::Failed).typed()
    }
}
