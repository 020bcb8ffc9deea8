//! Tunes a batch of solves for this machine. Later runs of any program with the same kernel use what it finds.
//!
//! `cargo run --release --example tune -- [SYSTEMS] [ORDER]`

use fusemat::ndarray::Array;
use fusemat::{Device, Matrix, Vector};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let argument =
        |position, default| std::env::args().nth(position).map_or(Ok(default), |word| word.parse());
    let (systems, n): (usize, usize) = (argument(1, 100_000)?, argument(2, 12)?);
    let mut rng = fastrand::Rng::with_seed(1);
    let a = Matrix::new(Array::from_shape_simple_fn((systems, n, n), || rng.f64()));
    let b = Vector::new(Array::from_shape_simple_fn((systems, n), || rng.f64()));

    // ANCHOR: tune
    let device = Device::auto()?;
    let x = (a + Matrix::eye(n) * n as f64).solve(&b);
    println!("{}", device.tune(&x)?);
    // ANCHOR_END: tune
    Ok(())
}
