//! Holds forward mode to central differences, reverse mode to forward mode, and second derivatives to both.

use std::panic::Location;

use fusemat::ndarray::{Array, ArrayD, Dimension};
use fusemat::{Device, Matrix, Real, Scalar, Tensor, Vector, grad, internals, jvp, vjp};

use crate::common::{assert_close, compiled_devices, everywhere};

pub type M = Matrix<f64>;
/// Functions take and give lists of matrices, which any tensors can be put into.
pub type Function<'a> = &'a dyn Fn(&Vec<M>) -> Vec<M>;

const STEP: f64 = 1e-5;

/// Seeded entries in (−1, 1).
pub fn entries(seed: u64, shape: &[usize]) -> ArrayD<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    Array::from_shape_simple_fn(shape, || 2.0 * rng.f64() - 1.0)
}

pub fn of_scalar(x: &Scalar<f64>) -> M {
    Matrix::from_scalars(&[&[x]])
}

pub fn scalar(x: &M) -> Scalar<f64> {
    x.col(0).at(0)
}

pub fn vector(x: &M) -> Vector<f64> {
    x.col(0)
}

fn directions(seed: u64, like: &[M]) -> Vec<ArrayD<f64>> {
    (seed..).zip(like).map(|(seed, x)| entries(seed, &x.shape().unwrap())).collect()
}

fn tensors(arrays: &[ArrayD<f64>]) -> Vec<M> {
    arrays.iter().map(|array| Matrix::new(array.clone())).collect()
}

fn inner(a: &[ArrayD<f64>], b: &[ArrayD<f64>]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a * b).sum()).sum()
}

/// A function at a point, with directions for its arguments and its results.
struct Case {
    dx: Vec<ArrayD<f64>>,
    dy: Vec<ArrayD<f64>>,
    differences: Vec<ArrayD<f64>>,
    /// The tangents, then the cotangents.
    derivatives: (Vec<M>, Vec<M>),
}

impl Case {
    #[track_caller]
    fn new(x: &[ArrayD<f64>], f: Function) -> Case {
        let at = tensors(x);
        let (dx, dy) = (directions(100, &at), directions(200, &f(&at)));
        let moved = |by: f64| {
            let x: Vec<_> = x.iter().zip(&dx).map(|(x, dx)| x + dx * by).collect();
            internals::interpreter().with_rewriting(false).eval(&f(&tensors(&x))).unwrap()
        };
        let differences = moved(STEP).iter().zip(moved(-STEP)).map(|(a, b)| (a - b) / (2.0 * STEP)).collect();
        let derivatives = (jvp(&at, &tensors(&dx), f).1, vjp(&at, &tensors(&dy), f).1);
        Case { dx, dy, differences, derivatives }
    }

    fn check(&self, device: &Device, context: &str) {
        let (tangents, cotangents) =
            device.eval(&self.derivatives).unwrap_or_else(|error| panic!("{context}: {error}"));
        for (k, (got, expected)) in tangents.iter().zip(&self.differences).enumerate() {
            assert_eq!(got.shape(), expected.shape(), "{context}");
            let scale = expected.iter().fold(1.0f64, |scale, x| scale.max(x.abs()));
            assert!(
                (got - expected).iter().all(|error| error.abs() <= 1e-6 * scale),
                "{context}, result {k}:\n{got}\n{expected}"
            );
        }
        let (forward, reverse) = (inner(&self.dy, &tangents), inner(&cotangents, &self.dx));
        let scale = 1.0 + inner(&tangents, &tangents).sqrt();
        assert!(
            (forward - reverse).abs() <= 1e-11 * scale,
            "{context}: {forward} forward and {reverse} in reverse"
        );
    }
}

/// Calls `test` under every setting on the devices that `FUSEMAT_TEST_DEVICES` names. That takes thousands of kernels,
/// so by default it is only on the interpreter, with rewriting and fusion both on and both off.
pub fn widely(mut test: impl FnMut(&Device, &str)) {
    if std::env::var_os("FUSEMAT_TEST_DEVICES").is_some() {
        return everywhere(test);
    }
    for on in [true, false] {
        test(
            &internals::interpreter().with_rewriting(on).with_fusion(on),
            &format!("the interpreter, optimising: {on}"),
        );
    }
}

/// As [`crate::common::check`], [`widely`].
#[track_caller]
pub fn check<T: Real, const R: usize, D: Dimension>(
    program: &Tensor<T, R>,
    expected: &Array<f64, D>,
    ulps: f64,
) {
    let caller = Location::caller();
    widely(|device, name| {
        let context = format!("on {name}, at {caller}");
        assert_close(
            &device.eval(program).unwrap_or_else(|error| panic!("{context}: {error}")),
            expected,
            ulps,
            &context,
        );
    });
}

/// Checks first derivatives.
#[track_caller]
pub fn once(x: &[ArrayD<f64>], f: Function) {
    let (case, caller) = (Case::new(x, f), Location::caller());
    widely(|device, name| case.check(device, &format!("on {name}, at {caller}")));
}

/// Checks first derivatives on each device that compiles them, with the default settings.
#[track_caller]
pub fn compiled(x: &[ArrayD<f64>], f: Function) {
    let (case, caller) = (Case::new(x, f), Location::caller());
    compiled_devices().for_each(|device| case.check(device, &format!("on {device:?}, at {caller}")));
}

/// Checks second derivatives too, on the interpreter: both modes over each mode.
#[track_caller]
pub fn twice(x: &[ArrayD<f64>], f: Function) {
    once(x, f);
    let (at, caller) = (tensors(x), Location::caller());
    let device = internals::interpreter().with_rewriting(false);
    let (dx, dy) = (tensors(&directions(300, &at)), tensors(&directions(400, &f(&at))));
    let weighed = |x: &Vec<M>| {
        f(x).iter().zip(&dy).map(|(y, dy)| (y * dy).sum().sum_batch()).reduce(|a, b| a + b).unwrap()
    };
    Case::new(x, &|x| grad(x, weighed).1).check(&device, &format!("over reverse mode at {caller}"));
    Case::new(x, &|x| jvp(x, &dx, f).1).check(&device, &format!("over forward mode at {caller}"));
}
