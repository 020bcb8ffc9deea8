//! The A of A·x = b: a matrix, or only its action.

use crate::tensor::Field;
use crate::{Matrix, Vector};

/// A [`Matrix`] of any storage, by value or reference, or a closure from `&Vector` to `Vector`.
///
/// A closure must spell out its argument's type: `|v: &Vector<f64>| a.dot(v) + v`.
pub trait Operator<T: Field>: sealed::Operator<T> {}

impl<T: Field, A: sealed::Operator<T>> Operator<T> for A {}

mod sealed {
    use super::*;

    pub trait Operator<T: Field> {
        fn apply(&self, x: &Vector<T>) -> Vector<T>;

        fn matrix(&self) -> Option<&Matrix<T>> {
            None
        }
    }
}

impl<T: Field, F: Fn(&Vector<T>) -> Vector<T>> sealed::Operator<T> for F {
    fn apply(&self, x: &Vector<T>) -> Vector<T> {
        self(x)
    }
}

impl<T: Field> sealed::Operator<T> for Matrix<T> {
    fn apply(&self, x: &Vector<T>) -> Vector<T> {
        self.dot(x)
    }

    fn matrix(&self) -> Option<&Matrix<T>> {
        Some(self)
    }
}

impl<T: Field> sealed::Operator<T> for &Matrix<T> {
    fn apply(&self, x: &Vector<T>) -> Vector<T> {
        self.dot(x)
    }

    fn matrix(&self) -> Option<&Matrix<T>> {
        Some(self)
    }
}
