//! Functions on the caller's memory, and outputs that are states.

mod allocation;
#[path = "../common/mod.rs"]
mod common;
mod indices;
mod layouts;
mod lengths;
mod mistakes;
#[path = "../../examples/own_cuda.rs"]
mod own_cuda;
mod states;
mod tensors;

use fusemat::ndarray::{ArrayD, IxDyn};
use fusemat::{Device, Function, Matrix, Vector};

/// Seeded entries in (−1, 1).
fn random(seed: u64, shape: &[usize]) -> ArrayD<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    ArrayD::from_shape_simple_fn(IxDyn(shape), || 2.0 * rng.f64() - 1.0)
}

/// Matrices that need pivoting, right-hand sides, and nalgebra's solutions.
fn systems(count: usize, n: usize) -> [ArrayD<f64>; 3] {
    let (a, b) = (common::needing_pivots(1, count + 1, n), common::random(2, count + 1, n, 1));
    let x = common::each(count + 1, |k| a[k].clone().lu().solve(&b[k]).unwrap());
    let first = |all: ArrayD<f64>| all.slice_axis(fusemat::ndarray::Axis(0), (..count).into()).to_owned();
    [common::stack(&a, 2), common::stack(&b, 1), common::stack(&x, 1)].map(first)
}

fn solver(device: &Device, count: usize, n: usize) -> Function {
    let (a, b) = (Matrix::<f64>::placeholder(&[count, n, n]).named("A"), Vector::placeholder(&[count, n]));
    device.compile((&a, &b), &a.solve(&b)).unwrap()
}
