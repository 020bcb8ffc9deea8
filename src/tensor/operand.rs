//! What may stand on the right of an elementwise operation, and the rank that results.

use super::{Element, Matrix, Scalar, Tensor, Value, Vector};

/// Whatever combines elementwise with the tensor type `Left`: a tensor of the same rank, a [`Scalar`] (applied
/// to each system) or a plain number. Beside a `Scalar`, a tensor of any rank. Tensors go by value or reference.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not combine elementwise with `{Left}`",
    label = "expected a tensor of the same rank, a `Scalar` or a number, of the same element type",
    note = "`*` works entry by entry, as in ndarray; the matrix product is `a.dot(&x)`",
    note = "a number must have the tensor's element type: write `2.0` and not `2`",
    note = "`x.cast::<f64>()` changes the element type of a tensor"
)]
pub trait Operand<Left>: sealed::IntoValue<Left> {
    /// The tensor type of the result, with entries `U`: the higher of the two ranks.
    type Output<U: Element>: sealed::FromValue;
}

pub(super) mod sealed {
    use super::Value;

    pub trait IntoValue<Left> {
        fn into_value(self) -> Value;
    }

    pub trait FromValue {
        fn from_value(value: Value) -> Self;
        fn as_value(&self) -> &Value;
    }
}

impl<T: Element, const R: usize> sealed::FromValue for Tensor<T, R> {
    fn from_value(value: Value) -> Self {
        value.typed()
    }

    fn as_value(&self) -> &Value {
        &self.value
    }
}

impl<T: Element, const R: usize> sealed::IntoValue<Tensor<T, R>> for T {
    fn into_value(self) -> Value {
        Value::constant(self)
    }
}

impl<T: Element, const R: usize> Operand<Tensor<T, R>> for T {
    type Output<U: Element> = Tensor<U, R>;
}

macro_rules! operands {
    ($([$($generics:tt)*] $left:ty, $right:ty => $rank:tt;)*) => {$(
        operands!(@one [$($generics)*] $left, $right => $rank);
        operands!(@one [$($generics)*] $left, &$right => $rank);
    )*};
    (@one [$($generics:tt)*] $left:ty, $right:ty => $rank:tt) => {
        impl<T: Element, $($generics)*> sealed::IntoValue<$left> for $right {
            fn into_value(self) -> Value {
                self.value.clone()
            }
        }
        impl<T: Element, $($generics)*> Operand<$left> for $right {
            type Output<U: Element> = Tensor<U, $rank>;
        }
    };
}
operands! {
    [const R: usize] Tensor<T, R>, Tensor<T, R> => R;
    [] Vector<T>, Scalar<T> => 1;
    [] Matrix<T>, Scalar<T> => 2;
    [] Scalar<T>, Vector<T> => 1;
    [] Scalar<T>, Matrix<T> => 2;
}
