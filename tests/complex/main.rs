//! Complex numbers and `eig`, against nalgebra and num-complex.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/lapack.rs"]
mod lapack;

mod arithmetic;
mod derivatives;
mod eig;
mod programs;
mod routines;
mod sparse;

use fusemat::complex::Complex;
use fusemat::ndarray::{Array3, ArrayD};
use fusemat::{Matrix, Real};
use nalgebra::DMatrix;

type C = Complex<f64>;
type Dense = DMatrix<C>;

const SYSTEMS: usize = 5;

/// Entries that both precisions hold exactly.
fn random(seed: u64, rows: usize, cols: usize) -> Vec<Dense> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut part = || f64::from(rng.i32(-4096..=4096)) / 4096.0;
    (0..SYSTEMS).map(|_| Dense::from_fn(rows, cols, |_, _| C::new(part(), part()))).collect()
}

fn narrowed<T: Real>(z: C) -> Complex<T> {
    Complex::new(T::from(z.re).unwrap(), T::from(z.im).unwrap())
}

fn widened<T: Real>(z: Complex<T>) -> C {
    C::new(z.re.to_f64().unwrap(), z.im.to_f64().unwrap())
}

fn matrix<T: Real>(systems: &[Dense]) -> Matrix<Complex<T>> {
    let (rows, cols) = systems[0].shape();
    Matrix::new(Array3::from_shape_fn((systems.len(), rows, cols), |(s, i, j)| narrowed(systems[s][(i, j)])))
}

/// The systems of a result with one batch axis.
fn systems<T: Real>(array: &ArrayD<Complex<T>>) -> Vec<Dense> {
    let side = |axis: usize| array.shape().get(axis).copied().unwrap_or(1);
    array
        .outer_iter()
        .map(|x| Dense::from_row_iterator(side(1), side(2), x.iter().map(|z| widened(*z))))
        .collect()
}

/// The largest column sum, or NaN if there is one.
fn size(a: &Dense) -> f64 {
    common::one_norm(&a.map(|z| z.norm()))
}

/// Holds ‖error‖ / (n·`scale`·ε) to LAPACK's threshold.
#[track_caller]
fn accept<T: Real>(error: Dense, scale: f64, n: usize, what: &str) {
    let ratio =
        if size(&error) == 0.0 { 0.0 } else { size(&error) / scale / n as f64 / common::epsilon::<T>() };
    lapack::accept(ratio, what, std::any::type_name::<T>());
}
