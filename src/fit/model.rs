//! The linear model of the residuals about a point, r + J·p, reduced to as many rows as there are parameters.

use crate::{Matrix, Real, Scalar, State, Structure, Vector, jacobian};

/// With J = Q·R, ‖r + J·p‖² is ‖Qᵀr + R·p‖² and a constant.
#[derive(Clone, State)]
pub(super) struct Model<T: Real> {
    pub x: Vector<T>,
    /// ‖r‖. Its square may leave the range of the type.
    pub size: Scalar<T>,
    r: Matrix<T>,
    pub qtr: Vector<T>,
}

impl<T: Real> Model<T> {
    pub fn at(x: &Vector<T>, residuals: &impl Fn(&Vector<T>) -> Vector<T>) -> Model<T> {
        let (r, j) = jacobian(x, residuals);
        let (triangle, qtr) = reduced(&j, &r);
        Model { x: x.clone(), size: r.norm(), r: triangle, qtr }
    }

    pub fn r(&self) -> Matrix<T> {
        self.r.assume(Structure::Upper)
    }

    /// The norm of each column of J.
    pub fn column_norms(&self) -> Vector<T> {
        let norms: Vec<_> = (0..self.x.len()).map(|j| self.r.col(j).slice(0..j + 1).norm()).collect();
        Vector::from_scalars(&norms.iter().collect::<Vec<_>>())
    }

    /// Whether the residuals and the Jacobian are finite. It is false where they have failed.
    pub fn is_sound(&self) -> Scalar<bool> {
        let is_finite = self.size.is_finite() & self.r.is_finite().all() & self.x.is_finite().all();
        is_finite.failed().select(false, &is_finite)
    }

    /// This model where `mask` holds, and the `other` elsewhere.
    pub fn or(&self, mask: &Scalar<bool>, other: &Model<T>) -> Model<T> {
        Model {
            x: mask.select(&self.x, &other.x),
            size: mask.select(&self.size, &other.size),
            r: mask.select(&self.r, &other.r),
            qtr: mask.select(&self.qtr, &other.qtr),
        }
    }
}

/// The square R and the Qᵀb of A = Q·R. Both are parts of the triangular factor of [A b], so Q is never formed.
pub(super) fn reduced<T: Real>(a: &Matrix<T>, b: &Vector<T>) -> (Matrix<T>, Vector<T>) {
    let (m, n) = (a.nrows(), a.ncols());
    let mut both = Matrix::block(&[&[a, &b.as_column()]]);
    if m < n {
        both = Matrix::block(&[&[&both], &[&Matrix::zeros(n - m, n + 1)]]);
    }
    let (_, r) = both.qr();
    (r.submatrix(0..n, 0..n), r.col(n).slice(0..n))
}
