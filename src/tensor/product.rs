//! Matrix products.

use super::operand::sealed::FromValue;
use super::periodic::Periodic;
use super::{Call, Element, Field, Matrix, Scalar, Tensor, Vector};
use crate::ErrorKind;
use crate::graph::{Binary, Op};

/// A [`Vector`] or a [`Matrix`]: what can stand on the right of a product or a solve.
pub trait Columns: FromValue {
    /// What a vector times it gives: a [`Scalar`] or a [`Vector`].
    type Reduced: FromValue;
}

impl<T: Element> Columns for Vector<T> {
    type Reduced = Scalar<T>;
}

impl<T: Element> Columns for Matrix<T> {
    type Reduced = Vector<T>;
}

impl<T: Field> Matrix<T> {
    /// The product with a matrix or a vector. Write chains as on paper; the planner picks their order.
    ///
    /// ```
    /// use fusemat::{Matrix, Vector, ndarray::array};
    ///
    /// let (a, x) = (Matrix::new(array![[1.0, 2.0], [3.0, 4.0]]), Vector::new(array![1.0, 1.0]));
    /// assert_eq!(a.dot(&x).eval()?, array![3.0, 7.0].into_dyn());
    /// assert_eq!(x.dot(&a).dot(&x).eval()?[[]], 10.0);
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn dot<const R: usize>(&self, other: &Tensor<T, R>) -> Tensor<T, R>
    where
        Tensor<T, R>: Columns,
    {
        let operands = [&self.value, &other.value];
        let call = Call::new("dot", &operands);
        let dense = call.apply(Op::Product);
        // The rewriter would make a solve of this, but a dense one.
        let inverse =
            dense.node().and(self.value.node()).ok().filter(|node| matches!(node.op, Op::Inverse(_)));
        let periodic = inverse.and_then(|inverse| Periodic::of(call, &inverse.operands[0].operands[0]));
        let product = periodic.map_or(dense, |a| a.solve(&other.value));
        if R == 1 { product.densified(call) } else { product }.typed()
    }

    /// The sum of the main diagonal.
    #[track_caller]
    pub fn trace(&self) -> Scalar<T> {
        self.diagonal(0).sum()
    }
}

impl<T: Field> Vector<T> {
    /// The inner product with a vector, or the product of this vector as a row with a matrix.
    #[track_caller]
    pub fn dot<const R: usize>(&self, other: &Tensor<T, R>) -> <Tensor<T, R> as Columns>::Reduced
    where
        Tensor<T, R>: Columns,
    {
        let operands = [&self.value, &other.value];
        let call = Call::new("dot", &operands);
        let (left, right) = if R == 1 { (&self.value, &other.value) } else { (&other.value, &self.value) };
        FromValue::from_value(
            call.step(Op::Product, &[&call.step(Op::Transpose, &[left]), right]).densified(call),
        )
    }

    /// The cross product of vectors of length 3.
    #[track_caller]
    pub fn cross(&self, other: &Vector<T>) -> Vector<T> {
        let operands = [&self.value, &other.value];
        let call = Call::new("cross", &operands);
        if (self.len(), other.len()) != (3, 3) {
            return call.mistake(ErrorKind::Shape, "both vectors must have 3 entries").typed();
        }
        let [u, v] = operands
            .map(|x| [0, 1, 2].map(|row| call.step(Op::Slice { row, col: 0, rows: 1, cols: 1 }, &[x])));
        let times = |i: usize, j: usize| call.step(Op::Binary(Binary::Mul), &[&u[i], &v[j]]);
        let minor = |(i, j)| call.step(Op::Binary(Binary::Sub), &[&times(i, j), &times(j, i)]);
        call.step(Op::Block { across: 1 }, &[(1, 2), (2, 0), (0, 1)].map(minor).each_ref()).typed()
    }

    /// The matrix with entries `self[i] * other[j]`.
    #[track_caller]
    pub fn outer(&self, other: &Vector<T>) -> Matrix<T> {
        let operands = [&self.value, &other.value];
        let call = Call::new("outer", &operands);
        call.step(Op::Product, &[&self.value, &call.step(Op::Transpose, &[&other.value])]).typed()
    }
}
