//! Eigenvalues, singular values and the matrix exponential.

use super::{Call, Matrix, Real, Vector};
use crate::graph::{Method, Op};

/// A system fails in these if it holds NaN or infinity, or in the rare case that its sweeps run out.
/// Vectors that no output needs are not computed.
impl<T: Real> Matrix<T> {
    /// `(w, v)`: the eigenvalues of a symmetric matrix in rising order, and its orthonormal eigenvectors in
    /// the columns of `v`. Only the lower triangle is read.
    ///
    /// ```
    /// use fusemat::{Matrix, ndarray::array};
    ///
    /// let (w, _) = Matrix::new(array![[2.0, 1.0], [1.0, 2.0]]).eigh();
    /// assert_eq!(w.round().eval()?, array![1.0, 3.0].into_dyn());
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn eigh(&self) -> (Vector<T>, Self) {
        let [w, v] = self.parts("eigh", Method::Eigh);
        (w.typed(), v.typed())
    }

    /// The thin `(u, s, vt)` with `self = u·diag(s)·vt`, and `s` in falling order.
    ///
    /// For an m×n matrix and k = min(m, n), `u` has k orthonormal columns and `vt` has k orthonormal rows,
    /// whatever the rank.
    #[track_caller]
    pub fn svd(&self) -> (Self, Vector<T>, Self) {
        let [u, s, vt] = self.parts("svd", Method::Svd);
        (u.typed(), s.typed(), vt.typed())
    }

    /// The matrix exponential, by scaling and squaring. Each system has its own scaling.
    #[track_caller]
    pub fn expm(&self) -> Self {
        Call::new("expm", &[&self.value]).apply(Op::Expm).typed()
    }
}
