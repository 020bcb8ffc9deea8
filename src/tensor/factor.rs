//! Factorisations whose factors the user sees.

use super::{Call, Field, Matrix, Value};
use crate::graph::{Method, Op};

impl<T: Field> Matrix<T> {
    /// `(p, l, u)` with `self = p·l·u`, by partial pivoting. It never fails: a singular matrix has a zero on
    /// the diagonal of `u`.
    ///
    /// For an m×n matrix and k = min(m, n), `l` is m×k with a unit diagonal and `u` is k×n. `p` is stored as
    /// m row swaps, and its products and solves only move rows.
    ///
    /// ```
    /// use fusemat::{Device, Matrix, Vector, ndarray::array};
    ///
    /// let (p, l, u) = Matrix::new(array![[0.0, 1.0], [2.0, 2.0]]).lu();
    /// let (p, l, u) = Device::cpu().compute((&p, &l, &u))?; // factored once
    /// let x = u.solve(&l.solve(&p.solve(&Vector::new(array![2.0, 6.0]))));
    /// assert_eq!(x.eval()?, array![1.0, 2.0].into_dyn());
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn lu(&self) -> (Self, Self, Self) {
        let [pivots, l, u] = self.parts("lu", Method::Lu);
        (Call::new("lu", &[&pivots]).apply(Op::Permutation(T::TY)).typed(), l.typed(), u.typed())
    }

    /// The lower triangular `l` with `self = l·lᵀ`. Only the lower triangle is read, and a band stays a band.
    ///
    /// A system with a pivot that is not positive, or not finite, fails.
    ///
    /// ```
    /// use fusemat::{Matrix, ndarray::array};
    ///
    /// let l = Matrix::new(array![[4.0, 2.0], [2.0, 10.0]]).cholesky();
    /// assert_eq!(l.eval()?, array![[2.0, 0.0], [1.0, 3.0]].into_dyn());
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn cholesky(&self) -> Self {
        let a: Self = self.with_band_of_blocks(Call::new("cholesky", &[&self.value])).typed();
        let [l] = a.parts("cholesky", Method::cholesky(a.core()));
        l.typed()
    }

    /// The thin `(q, r)` with `self = q·r`, by Householder reflections. It never fails.
    ///
    /// For an m×n matrix and k = min(m, n), `q` has k orthonormal columns and `r` is k×n and upper triangular.
    /// The diagonal of `r` has LAPACK's signs.
    #[track_caller]
    pub fn qr(&self) -> (Self, Self) {
        let [q, r] = self.parts("qr", Method::Qr);
        (q.typed(), r.typed())
    }

    /// The factors that [`Method::parts`] lists.
    #[track_caller]
    pub(super) fn parts<const N: usize>(&self, name: &'static str, method: Method) -> [Value; N] {
        let operands = [&self.value];
        let call = Call::new(name, &operands);
        let factor = call.apply(Op::Factor(method));
        std::array::from_fn(|index| call.step(Op::Part(method, index), &[&factor]))
    }
}
