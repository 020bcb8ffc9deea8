//! Locates many receivers from their distances to three beacons, by Newton's method in one kernel.
//!
//!     cargo run --release --example newton [RECEIVERS]

use std::time::Instant;

use fusemat::ndarray::{Array2, array};
use fusemat::{Device, FailureKind, Matrix, Vector};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let receivers = std::env::args().nth(1).map_or(Ok(1_000_000), |count| count.parse())?;
    let mut rng = fastrand::Rng::with_seed(1);
    let truth = Vector::new(Array2::from_shape_simple_fn((receivers, 3), || 10.0 * rng.f64()));
    let beacons =
        Matrix::new(array![[-20.0, 0.0, 40.0], [30.0, -10.0, 45.0], [5.0, 35.0, 50.0]]).named("beacons");

    // Row i of `offsets(x)` is x less beacon i, and the squared lengths of the rows are what is measured.
    let ones = Vector::ones(3);
    let offsets = |x: &Vector<f64>| ones.outer(x) - &beacons;
    let squared_ranges = |x: &Vector<f64>| offsets(x).powi(2).dot(&ones);
    let device = Device::auto()?;
    let measured = device.compute(&squared_ranges(&truth))?.named("measured");

    // ANCHOR: newton
    let residual = |x: &Vector<f64>| squared_ranges(x) - &measured;
    let solved = |x: &Vector<f64>| residual(x).norm().lt(1e-9);
    let (x, steps) = fusemat::iterate(20, Vector::zeros(3), solved, |x| {
        let (r, jacobian) = fusemat::jacobian(x, residual);
        x - jacobian.inv().dot(&r)
    });
    let x = x.fail_where(&!solved(&x), FailureKind::NotConverged);
    // ANCHOR_END: newton

    let error = (x - truth).norm();
    println!("{}", device.plan((&error, &steps))?);
    let start = Instant::now();
    let (error, steps) = device.eval((&error, &steps))?;
    let (worst, most) = (error.fold(0.0, |a: f64, b| a.max(*b)), steps.fold(0.0, |a: f64, b| a.max(*b)));
    println!("{receivers} receivers in {:.2?}, building the kernel included", start.elapsed());
    println!("each took at most {most} steps, and the largest error is {worst:.1e}");
    if worst < 1e-8 { Ok(()) } else { Err("a receiver was put in the wrong place".into()) }
}
