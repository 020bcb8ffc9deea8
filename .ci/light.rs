//! Sizes that the library would take, in a build without faer.

use fusemat::ndarray::Array2;
use fusemat::{Device, Matrix, Vector};

fn main() -> fusemat::Result<()> {
    let (device, n) = (Device::cpu(), 400);
    let a = Matrix::new(Array2::from_shape_fn((n, n), |(i, j)| 1.0 / (1 + i.abs_diff(j)) as f64));
    let residual = (a.dot(&a.solve(&Vector::ones(n)).opaque()) - 1.0).norm();
    let corner = a.submatrix(0..130, 0..130);
    let (w, v) = corner.eigh();
    let drift = (v.dot(&Matrix::from_diagonal(&w, 0)).dot(&v.t()) - corner).norm();
    assert!(!device.plan((&residual, &drift))?.to_string().contains("library_"));
    let (residual, drift) = device.eval((&residual, &drift))?;
    assert!(residual[[]] < 1e-11 && drift[[]] < 1e-11, "{residual}, {drift}");
    Ok(())
}
