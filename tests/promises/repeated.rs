//! One system, repeated along a batch. Batches of 1 and 100 take different mappings.

use fusemat::ndarray::{Array, Array1, Array2, ArrayD, Dimension};
use fusemat::{FailureKind, Matrix, Real, Vector};

pub const BATCHES: [usize; 2] = [1, 100];

pub fn rows<D: Dimension>(systems: usize, one: Array<f64, D>) -> ArrayD<f64> {
    one.broadcast([&[systems], one.shape()].concat()).unwrap().to_owned()
}

pub fn matrix<T: Real>(systems: usize, one: Array2<f64>) -> Matrix<T> {
    Matrix::new(rows(systems, one).mapv(|x| T::from(x).unwrap()))
}

pub fn vector<T: Real>(systems: usize, one: Array1<f64>) -> Vector<T> {
    Vector::new(rows(systems, one).mapv(|x| T::from(x).unwrap()))
}

/// Calls `check` with the list in which every system fails alike.
pub fn everyone(systems: usize, kind: FailureKind, check: impl FnOnce(&[(&[usize], FailureKind)])) {
    let indices: Vec<[usize; 1]> = (0..systems).map(|k| [k]).collect();
    check(&indices.iter().map(|index| (&index[..], kind)).collect::<Vec<_>>());
}
