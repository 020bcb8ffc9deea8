//! Small programs that the sections on overhead and on memory both measure.

use fusemat::krylov::{Settings, bicg};
use fusemat::ndarray::{Array, ArrayD};
use fusemat::{Device, Matrix, Vector};

use crate::data::random;
use crate::page::{Part, digits};

/// Adds a row whose target is an upper limit.
pub fn limited(part: &mut Part, name: &str, value: f64, unit: &str, limit: Option<f64>) {
    let verdict = limit.map(|limit| part.verdict(format!("{limit} {unit}"), value <= limit));
    part.row([name.into(), format!("{} {unit}", digits(value)), verdict.unwrap_or_default()]);
}

/// Twenty operations, with constants that change.
pub fn tiny(device: &Device, a: &Matrix<f64>, b: &Vector<f64>, c: f64) -> ArrayD<f64> {
    let m = (a + a.t()) * c + a.dot(a) - a.abs() / 7.0;
    let x = m.dot(b) + b * c - b.exp();
    device.eval(&(a.solve(&x) * x.sum() + (&x * &x).sqrt() - b).tanh()).unwrap()
}

/// The iterate after `steps` steps of BiCG, for convection and diffusion on a square grid.
pub fn convection(side: usize, steps: usize) -> Vector<f64> {
    let n = side * side;
    let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for i in 0..n {
        let stencil = [
            (i >= side, -1.2),
            (i % side > 0, -1.3),
            (true, 4.5),
            ((i + 1) % side > 0, -1.0),
            (i + side < n, -1.0),
        ];
        let columns = [i.wrapping_sub(side), i.wrapping_sub(1), i, i + 1, i + side];
        for ((_, value), column) in stencil.into_iter().zip(columns).filter(|((inside, _), _)| *inside) {
            indices.push(column);
            values.push(value);
        }
        indptr.push(indices.len());
    }
    let a = Matrix::csr(n, n, &indptr, &indices, &Vector::new(Array::from(values)));
    bicg(&a, &Vector::new(random(1, &[n])), &Settings::new().tolerance(0.0).max_iterations(steps)).x
}
