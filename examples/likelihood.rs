//! Finds the two variances of a local level model for many series at once, by maximum likelihood.
//!
//!     cargo run --release --example likelihood [SERIES]

use fusemat::ndarray::{Array2, Axis};
use fusemat::{Device, Scalar, Vector, grad, scan};

const STEPS: usize = 400;
/// The variances that the series are drawn with: of an observation, and of the level's step.
const TRUTH: [f64; 2] = [1.0, 0.25];

// ANCHOR: likelihood
/// −2 times the log-likelihood for each step, but for a constant, given the logarithms of the variances.
fn deviance(logs: &Vector<f64>, series: &Scalar<f64>) -> Scalar<f64> {
    let (noise, drift) = (logs.at(0).exp(), logs.at(1).exp());
    let start = [0.0, 100.0, 0.0].map(Scalar::from);
    let ([.., sum], ()) = scan(start, series.clone(), |[level, variance, sum], y| {
        let (surprise, spread) = (y - level, variance + &noise);
        let gain = variance / &spread;
        (
            [
                level + &gain * &surprise,
                gain * &noise + &drift,
                sum + spread.ln() + surprise.powi(2) / spread,
            ],
            (),
        )
    });
    sum / STEPS as f64
}

/// Gradient descent, in which each series has its own parameters and so its own gradient.
fn estimate(device: &Device, series: &Scalar<f64>, mut logs: Vector<f64>) -> fusemat::Result<Vector<f64>> {
    for _ in 0..60 {
        let (_, slope) = grad(&logs, |logs| deviance(logs, series));
        logs = device.compute(&(logs - slope * 2.0))?;
    }
    Ok(logs.exp())
}
// ANCHOR_END: likelihood

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let count = std::env::args().nth(1).map_or(Ok(10_000), |count| count.parse())?;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut normal = |variance: f64| {
        let draw =
            || (-2.0 * variance * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
        Array2::from_shape_simple_fn((count, STEPS), draw)
    };
    let mut levels = normal(TRUTH[1]);
    levels.accumulate_axis_inplace(Axis(1), |before, level| *level += *before);
    let (series, device) = (Scalar::new(levels + normal(TRUTH[0])), Device::auto()?);

    let variances = device.eval(&estimate(&device, &series, Vector::new(Array2::zeros((count, 2))))?)?;
    let mean = variances.mean_axis(Axis(0)).ok_or("there are no series")?;
    println!("the estimates of {count} series have the mean {mean:.3}, and the truth is {TRUTH:?}");
    let is_near = mean
        .iter()
        .zip(TRUTH)
        .all(|(mean, truth)| (mean / truth - 1.0).abs() < 0.03 + 0.5 / (count as f64).sqrt());
    if is_near { Ok(()) } else { Err("they are too far apart".into()) }
}
