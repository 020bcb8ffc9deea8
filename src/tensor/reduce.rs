//! Reductions, over one system's core and over the batch.

use super::{Call, Element, Field, Number, Real, Ring, Scalar, Tensor};
use crate::ErrorKind;
use crate::graph::{Binary, Extent, Op};

impl<T: Element, const R: usize> Tensor<T, R> {
    #[track_caller]
    pub(super) fn reduce(&self, name: &'static str, op: Binary) -> Scalar<T> {
        Call::new(name, &[&self.value]).apply_sparsely(Op::Reduce(op)).typed()
    }
}

/// Reductions. Their order is fixed by the plan, so bits repeat at any number of threads.
///
/// ```
/// use fusemat::{Vector, ndarray::array};
///
/// let x = Vector::new(array![[3.0, 4.0], [6.0, 8.0]]);
/// assert_eq!(x.norm().eval()?, array![5.0, 10.0].into_dyn());
/// assert_eq!(x.sum_batch().eval()?, array![9.0, 12.0].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
impl<T: Ring, const R: usize> Tensor<T, R> {
    /// The sum of each system's entries.
    #[track_caller]
    pub fn sum(&self) -> Scalar<T> {
        self.reduce("sum", Binary::Add)
    }

    /// The sum of all the systems. It fails if any of them has.
    #[track_caller]
    pub fn sum_batch(&self) -> Self {
        let mut sum = self.clone();
        for _ in self.value.batch() {
            sum = sum.sum_batch_axis(0);
        }
        sum
    }

    /// The sums along one batch axis.
    #[track_caller]
    pub fn sum_batch_axis(&self, axis: usize) -> Self {
        Call::new("sum_batch_axis", &[&self.value]).apply(Op::ReduceBatch { op: Binary::Add, axis }).typed()
    }
}

impl<T: Number, const R: usize> Tensor<T, R> {
    /// Each system's largest entry, or NaN if it has one. An empty core is a mistake.
    #[track_caller]
    pub fn max(&self) -> Scalar<T> {
        self.reduce("max", Binary::Max)
    }

    /// Each system's smallest entry, or NaN if it has one. An empty core is a mistake.
    #[track_caller]
    pub fn min(&self) -> Scalar<T> {
        self.reduce("min", Binary::Min)
    }

    /// The largest entries along one batch axis, or NaN where there is one. An empty axis is a mistake.
    #[track_caller]
    pub fn max_batch_axis(&self, axis: usize) -> Self {
        self.extreme_along("max_batch_axis", Binary::Max, axis)
    }

    /// The smallest entries along one batch axis, or NaN where there is one. An empty axis is a mistake.
    #[track_caller]
    pub fn min_batch_axis(&self, axis: usize) -> Self {
        self.extreme_along("min_batch_axis", Binary::Min, axis)
    }

    #[track_caller]
    fn extreme_along(&self, name: &'static str, op: Binary, axis: usize) -> Self {
        let operands = [&self.value];
        let call = Call::new(name, &operands);
        match self.value.batch().get(axis) {
            Some(Extent::Fixed(0)) => call.mistake(ErrorKind::Shape, "the axis is empty"),
            _ => call.apply(Op::ReduceBatch { op, axis }),
        }
        .typed()
    }
}

impl<T: Real, const R: usize> Tensor<T, R> {
    /// Each system's Euclidean or Frobenius norm. It overflows or underflows only if the result does.
    #[track_caller]
    pub fn norm(&self) -> Scalar<T> {
        self.length()
    }
}

impl<T: Field, const R: usize> Tensor<T, R> {
    /// The norm, for code that serves real and complex tensors alike.
    #[track_caller]
    pub(crate) fn length(&self) -> Scalar<T::Part> {
        Call::new("norm", &[&self.value]).apply_sparsely(Op::Norm).typed()
    }

    /// The mean of each system's entries, which is NaN if it has none.
    #[track_caller]
    pub fn mean(&self) -> Scalar<T> {
        let count = self.core().rows as f64 * self.core().cols as f64;
        self.reduce("mean", Binary::Add).with_number("mean", Binary::Div, count)
    }
}
