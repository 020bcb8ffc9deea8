//! Eigenvalues, singular values and the matrix exponential.

use num_complex::Complex;

use super::{Call, Field, Matrix, Real, Vector};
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
        self.hermitian_spectrum()
    }

    /// The thin `(u, s, vt)` with `self = u·diag(s)·vt`, and `s` in falling order.
    ///
    /// For an m×n matrix and k = min(m, n), `u` has k orthonormal columns and `vt` has k orthonormal rows,
    /// whatever the rank.
    #[track_caller]
    pub fn svd(&self) -> (Self, Vector<T>, Self) {
        self.singular_spectrum()
    }
}

impl<T: Field> Matrix<T> {
    #[track_caller]
    pub(crate) fn hermitian_spectrum(&self) -> (Vector<T::Part>, Self) {
        let [w, v] = self.parts("eigh", Method::Eigh);
        (w.typed(), v.typed())
    }

    #[track_caller]
    pub(crate) fn singular_spectrum(&self) -> (Self, Vector<T::Part>, Self) {
        let [u, s, vh] = self.parts("svd", Method::Svd);
        (u.typed(), s.typed(), vh.typed())
    }

    /// `(w, v)`: the eigenvalues of any square matrix, by real and then imaginary part, and its eigenvectors in the
    /// columns of `v`, each of norm 1 and any phase. A real matrix gives exactly real values and exact conjugate pairs.
    ///
    /// Simple eigenvalues have a derivative, and `v` has none. Failures are as in `eigh`.
    ///
    /// ```
    /// use fusemat::{Matrix, complex::Complex, ndarray::array};
    ///
    /// let (w, _) = Matrix::new(array![[0.0, -2.0], [2.0, 0.0]]).eig();
    /// assert_eq!(w.eval()?, array![Complex::new(0.0, -2.0), Complex::new(0.0, 2.0)].into_dyn());
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    #[allow(clippy::type_complexity)]
    pub fn eig(&self) -> (Vector<Complex<T::Part>>, Matrix<Complex<T::Part>>) {
        let [w, v] = self.parts("eig", Method::Eig);
        (w.typed(), v.typed::<_, 2>().detach())
    }

    /// The matrix exponential, by scaling and squaring. Each system has its own scaling.
    #[track_caller]
    pub fn expm(&self) -> Self {
        Call::new("expm", &[&self.value]).apply(Op::Expm).typed()
    }
}
