//! Functions of a whole matrix, by way of its eigenvalues or singular values.

use crate::graph::{MatrixFunction, Method, Op};
use crate::tensor::{Call, Field};
use crate::{ErrorKind, Matrix, Real, Scalar, Structure, Vector, jvp};

/// Each fails where [`svd`](Matrix::svd) or [`eigh`](Matrix::eigh) would.
impl<T: Field> Matrix<T> {
    /// The pseudoinverse, in which singular values up to `rcond` times the largest count as zero.
    ///
    /// ```
    /// use fusemat::{Matrix, ndarray::array};
    ///
    /// let a = Matrix::new(array![[2.0, 0.0], [0.0, 0.0], [0.0, 0.0]]);
    /// assert_eq!(a.pinv(1e-12).eval()?, array![[0.5, 0.0, 0.0], [0.0, 0.0, 0.0]].into_dyn());
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn pinv(&self, rcond: impl Real) -> Self {
        let (u, s, vt) = self.singular_spectrum();
        let counts = self.counted("pinv", &s, rcond);
        let reciprocals = counts.select(s.powi(-1), T::Part::default());
        vt.h().dot(&Matrix::from_diagonal(&Vector::from_real(&reciprocals), 0)).dot(&u.h())
    }

    /// The number of singular values above `rcond` times the largest.
    #[track_caller]
    pub fn rank(&self, rcond: impl Real) -> Scalar<i32> {
        let counts = self.counted("rank", &self.singular_spectrum().1, rcond);
        counts.cast::<T::Part>().sum().cast()
    }

    /// Which of its singular values `s` do not count as zero.
    #[track_caller]
    fn counted(&self, name: &'static str, s: &Vector<T::Part>, rcond: impl Real) -> Vector<bool> {
        match rcond.to_f64().filter(|rcond| *rcond >= 0.0) {
            Some(_) if s.len() == 0 => s.gt(T::Part::default()),
            Some(rcond) => s.gt(s.at(0) * Scalar::constant(rcond)),
            None => {
                let fault = format!("`rcond` is {rcond}, and must be 0 or more");
                Call::new(name, &[self.value()]).mistake(ErrorKind::Argument, fault).typed()
            }
        }
    }

    /// V·f(W)·Vᵀ, for a symmetric matrix V·W·Vᵀ and an elementwise `f`. Only the lower triangle is read.
    ///
    /// Unlike the eigenvectors, it has a derivative where eigenvalues coincide.
    ///
    /// ```
    /// use fusemat::{Matrix, ndarray::array};
    ///
    /// let root = Matrix::new(array![[5.0, 4.0], [4.0, 5.0]]).map_eigenvalues(|w| w.sqrt());
    /// assert_eq!(root.round().eval()?, array![[2.0, 1.0], [1.0, 2.0]].into_dyn());
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn map_eigenvalues(&self, f: impl FnOnce(&Vector<T::Part>) -> Vector<T::Part>) -> Self {
        let operands = [self.value()];
        let call = Call::new("map_eigenvalues", &operands);
        let factors = call.apply(Op::Factor(Method::Eigh));
        let [w, v] = [0, 1].map(|index| call.step(Op::Part(Method::Eigh, index), &[&factors]));
        let (w, v): (Vector<T::Part>, Matrix<T>) = (w.typed(), v.typed());
        let (mapped, slopes) = jvp(&w, &Vector::ones(w.len()), f);
        if mapped.shape().is_ok() && mapped.len() != w.len() {
            let fault = format!("the closure gives {} values for {} eigenvalues", mapped.len(), w.len());
            return call.mistake(ErrorKind::Shape, fault).typed();
        }
        let value = v.dot(&Matrix::from_diagonal(&Vector::from_real(&mapped), 0)).dot(&v.h()).detach();
        let parts = [value.value(), &factors, mapped.value(), slopes.value()];
        call.step(Op::Ruled(MatrixFunction::OfEigenvalues), &parts)
            .typed::<T, 2>()
            .assume(Structure::Hermitian)
    }

    /// `(u, p)` with `self = u·p`, where `p` is symmetric and semidefinite. `u` has the shape of `self`, and
    /// orthonormal columns or, if it is wide, rows: it is the nearest such matrix.
    ///
    /// Unlike the singular vectors, both have a derivative where singular values coincide, as those of a rotation do.
    ///
    /// ```
    /// use fusemat::{Matrix, ndarray::array};
    ///
    /// let (u, p) = Matrix::new(array![[0.0, -3.0], [2.0, 0.0]]).polar();
    /// assert_eq!(u.round().eval()?, array![[0.0, -1.0], [1.0, 0.0]].into_dyn());
    /// assert_eq!(p.round().eval()?, array![[2.0, 0.0], [0.0, 3.0]].into_dyn());
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn polar(&self) -> (Self, Self) {
        let (left, _, right) = self.singular_spectrum();
        let value = left.dot(&right).detach();
        let u: Self = Call::new("polar", &[self.value()])
            .step(Op::Ruled(MatrixFunction::Polar), &[value.value(), self.value()])
            .typed();
        let p = u.h().dot(self).assume(Structure::Hermitian);
        (u, p)
    }
}
