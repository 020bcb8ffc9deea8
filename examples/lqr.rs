//! Steers many carts to rest by a finite-horizon linear-quadratic regulator: one scan back for the gains, and one
//! forward for the path.
//!
//!     cargo run --release --example lqr [CARTS]

use fusemat::ndarray::{Array, array};
use fusemat::{Device, Matrix, Structure, Vector, scan, scan_back};

const HORIZON: usize = 50;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let carts = std::env::args().nth(1).map_or(Ok(100_000), |count| count.parse())?;
    let mut rng = fastrand::Rng::with_seed(1);
    // A state is a position and a speed. All carts share A, and each has a motor whose strength varies with time.
    let a = Matrix::new(array![[1.0, 0.1], [0.0, 1.0]]);
    let b = Matrix::new(Array::from_shape_fn((carts, HORIZON, 2, 1), |(.., i, _)| {
        i as f64 * (0.1 + 0.1 * rng.f64())
    }));
    let start = Vector::new(Array::from_shape_simple_fn((carts, 2), || 2.0 * rng.f64() - 1.0));
    let (q, r) = (Matrix::eye(2), Matrix::eye(1) * 0.1);

    // ANCHOR: lqr
    let (p, gains) = scan_back(q.clone(), b.clone(), |p, b| {
        let p = p.assume(Structure::PositiveDefinite);
        let gain = (&r + b.t().dot(&p).dot(b)).solve(&b.t().dot(&p).dot(&a));
        (&q + a.t().dot(&p).dot(&(&a - b.dot(&gain))), gain)
    });
    let (end, costs) = scan(start.clone(), (b, gains), |x, (b, gain)| {
        let push = -gain.dot(x);
        (a.dot(x) + b.dot(&push), x.dot(&q).dot(x) + push.dot(&r).dot(&push))
    });
    // ANCHOR_END: lqr

    // The cost of the path must be the one that the Riccati recursion foretold.
    let error = costs.sum_batch_axis(1) + end.dot(&q).dot(&end) - start.dot(&p).dot(&start);
    let (error, distance) = Device::auto()?.eval((&error.abs(), &end.norm()))?;
    let [error, distance] = [error, distance].map(|all| all.fold(0.0, |most: f64, x| most.max(*x)));
    println!(
        "{carts} carts end within {distance:.3} of rest, and their costs within {error:.1e} of those foretold"
    );
    if error < 1e-10 { Ok(()) } else { Err("a path does not have its cost".into()) }
}
