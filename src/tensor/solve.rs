//! Solves, inverses and determinants, and the promises that choose their algorithms.

use std::convert::identity;

use super::periodic::Periodic;
use super::{Call, Columns, Field, Matrix, Real, Scalar, Tensor, Value};
use crate::Structure;
use crate::graph::{Band, Facts, Method, Node, Op};

impl<T: Field> Matrix<T> {
    /// The same matrix, with a promise that picks cheaper algorithms under every setting.
    ///
    /// The promise is not checked, and a false one can give a wrong answer.
    #[track_caller]
    pub fn assume(&self, structure: Structure) -> Self {
        let structure =
            if structure == Structure::Hermitian { Structure::self_adjoint(T::TY) } else { structure };
        Call::new("assume", &[&self.value]).apply_sparsely(Op::Assume(structure)).typed()
    }

    /// The `x` of `self · x = b`, for a vector or a matrix `b`.
    ///
    /// The algorithm follows from what is known of the matrix, and with nothing known it is LU with partial
    /// pivoting. A system with a pivot that is zero or not finite fails, and the others are unaffected.
    ///
    /// ```
    /// use fusemat::{Device, FailureKind, Matrix, Vector, ndarray::array};
    ///
    /// let a = Matrix::new(array![[[2.0, 0.0], [0.0, 4.0]], [[1.0, 2.0], [2.0, 4.0]]]);
    /// let (x, status) = Device::cpu().eval_partial(&a.solve(&Vector::new(array![2.0, 8.0])))?;
    /// assert_eq!([x[[0, 0]], x[[0, 1]]], [1.0, 2.0]);
    /// let failure = status.failures().next().unwrap();
    /// assert_eq!((failure.index(), failure.kind()), (&[1][..], FailureKind::Singular));
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn solve<const R: usize>(&self, b: &Tensor<T, R>) -> Tensor<T, R>
    where
        Tensor<T, R>: Columns,
    {
        let operands = [&self.value, &b.value];
        let call = Call::new("solve", &operands);
        let (method, factor) = self.factor(call, identity);
        let dense = call.step(Op::Solve { method, transposed: false }, &[&factor, &b.value]);
        let periodic = dense.node().and(self.value.node()).ok().and_then(|a| Periodic::of(call, a));
        periodic.map_or(dense, |a| a.solve(&b.value)).typed()
    }

    /// The inverse. In a product it is planned as a solve, and it fails where [`solve`](Self::solve) would.
    #[track_caller]
    pub fn inv(&self) -> Self {
        let operands = [&self.value];
        let call = Call::new("inv", &operands);
        let (method, factor) = self.factor(call, identity);
        call.step(Op::Inverse(method), &[&factor]).typed()
    }

    /// The `x` that minimises ‖`self` · x − b‖, or the shortest exact solution if the matrix is wide.
    ///
    /// It is found by QR, and the matrix must have full rank: an exactly zero pivot fails its system.
    ///
    /// ```
    /// use fusemat::{Matrix, Vector, ndarray::array};
    ///
    /// let design = Matrix::new(array![[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]]);
    /// let line = design.lstsq(&Vector::new(array![1.0f64, 3.0, 5.0])).eval()?;
    /// assert!((line[0] - 1.0).abs() < 1e-14 && (line[1] - 2.0).abs() < 1e-14);
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn lstsq<const R: usize>(&self, b: &Tensor<T, R>) -> Tensor<T, R>
    where
        Tensor<T, R>: Columns,
    {
        let operands = [&self.value, &b.value];
        let call = Call::new("lstsq", &operands);
        let transposed = self.nrows() < self.ncols();
        let tall = if transposed { call.step(Op::Transpose, &[&self.value]) } else { self.value.clone() };
        let factor = call.step(Op::Factor(Method::Qr), &[&tall]);
        call.step(Op::LeastSquares { transposed }, &[&factor, &b.value]).typed()
    }

    /// The determinant. It never fails, and it overflows or underflows only if the result does.
    #[track_caller]
    pub fn det(&self) -> Scalar<T> {
        let operands = [&self.value];
        let call = Call::new("det", &operands);
        let (method, factor) = self.without_corners(call).factor(call, Facts::vouched);
        call.step(Op::Det(method), &[&factor]).typed()
    }

    #[track_caller]
    pub(super) fn sign_and_log(&self) -> (Scalar<T>, Scalar<T::Part>) {
        let operands = [&self.value];
        let call = Call::new("slogdet", &operands);
        let (method, factor) = self.without_corners(call).factor(call, Facts::vouched);
        (
            call.step(Op::DetSign(method), &[&factor]).typed(),
            call.step(Op::LogAbsDet(method), &[&factor]).typed(),
        )
    }

    /// A matrix with the same determinant.
    fn without_corners(&self, call: Call) -> Self {
        let periodic = self.value.node().ok().and_then(|a| Periodic::of(call, a));
        periodic.map_or_else(|| self.clone(), |a| a.interleaved().typed())
    }

    /// The factorisation that storage and promises call for. What inference adds is the rewriter's to use.
    ///
    /// A computed matrix also carries what was proved of it, which rounding can undo. A use that cannot report a
    /// failure narrows the `usable` facts.
    fn factor(&self, call: Call, usable: fn(Facts) -> Facts) -> (Method, Value) {
        // The values of constants may have proved dominance, and the rewriter will not see them.
        let is_news = |node: &Node| node.facts.is_dominant() && !node.promised().is_dominant();
        let a = match self.value.node() {
            Ok(node) if node.ty.core.band == Band::TRIDIAGONAL && is_news(node) => {
                &call.step(Op::Assume(Structure::DiagonallyDominant), &[&self.value])
            }
            _ => &self.with_band_of_blocks(call),
        };
        let method = match a.node() {
            Ok(node) if is_permutation(node) => Method::Permutation,
            Ok(node) => Method::best(node.ty.core, usable(node.promised())),
            Err(_) => Method::Lu,
        };
        (method, call.step(Op::Factor(method), &[a]))
    }
}

impl<T: Real> Matrix<T> {
    /// The sign of the determinant and the logarithm of its magnitude: 0 and −∞ for a singular matrix.
    ///
    /// ```
    /// use fusemat::{Matrix, ndarray::array};
    ///
    /// let (sign, log_abs) = Matrix::new(array![[0.0, 2.0], [3.0, 0.0]]).slogdet();
    /// assert_eq!((sign * log_abs.exp()).round().eval()?[[]], -6.0);
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn slogdet(&self) -> (Scalar<T>, Scalar<T>) {
        self.sign_and_log()
    }
}

/// Whether the matrix is stored as row swaps.
fn is_permutation(mut node: &Node) -> bool {
    while matches!(node.op, Op::Named | Op::Transpose) {
        node = &node.operands[0];
    }
    matches!(node.op, Op::Permutation(_))
}
