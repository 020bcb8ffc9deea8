//! Filters and smooths the flow of the Nile with some years left out, and draws it with a band of two standard errors.
//!
//!     cargo run --release --example smoother NILE.csv [PICTURE.svg]
//!
//! The file has a header, and then a year and a volume on each line.

use std::error::Error;
use std::fmt::Write;

use fusemat::ndarray::{Array1, ArrayD};
use fusemat::{Device, Scalar, State, scan, scan_back};

/// The variances of an observation, and of the level's step from year to year.
const NOISE: f64 = 15099.0;
const DRIFT: f64 = 1469.1;
const MISSING: [std::ops::Range<usize>; 2] = [20..40, 60..80];

// ANCHOR: smoother
#[derive(Clone, State)]
struct Level {
    mean: Scalar<f64>,
    variance: Scalar<f64>,
}

/// The level in each year given the years up to it, and given all of them. A NaN is a year with no observation.
fn filter_and_smooth(flow: &Scalar<f64>) -> (Level, Level) {
    let unknown = Level { mean: Scalar::from(0.0), variance: Scalar::from(1e7) };
    let (beyond, filtered) = scan(unknown, flow.clone(), |prior, y| {
        let gain = &prior.variance / (&prior.variance + NOISE);
        let mean = y.is_finite().select(&prior.mean + &gain * (y - &prior.mean), &prior.mean);
        let variance = y.is_finite().select(gain * NOISE, &prior.variance);
        (Level { mean: mean.clone(), variance: &variance + DRIFT }, Level { mean, variance })
    });
    let (_, smoothed) = scan_back(beyond, filtered.clone(), |later, now| {
        let gain = &now.variance / (&now.variance + DRIFT);
        let mean = &now.mean + &gain * (&later.mean - &now.mean);
        let variance = &now.variance + gain.powi(2) * (&later.variance - &now.variance - DRIFT);
        let level = Level { mean, variance };
        (level.clone(), level)
    });
    (filtered, smoothed)
}
// ANCHOR_END: smoother

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().ok_or("usage: smoother NILE.csv [PICTURE.svg]")?;
    let text = std::fs::read_to_string(&path).map_err(|fault| format!("{path}: {fault}"))?;
    let volume = |line: &str| line.split(',').nth(1)?.trim().parse().ok();
    let flow: Option<Array1<f64>> = text.lines().skip(1).map(volume).collect();
    let mut flow =
        flow.filter(|flow| flow.len() > 1).ok_or(format!("{path} is no list of years and volumes"))?;
    let gaps = flow.indexed_iter_mut().filter(|(year, _)| MISSING.iter().any(|gap| gap.contains(year)));
    gaps.for_each(|(_, volume)| *volume = f64::NAN);

    let (levels, device) = (filter_and_smooth(&Scalar::new(flow.clone())), Device::auto()?);
    let kernels = device.plan(&levels)?.kernels().len();
    let ((filtered, _), (mean, variance)) = device.eval(&levels)?;
    let picture = arguments.next().unwrap_or("nile.svg".into());
    std::fs::write(&picture, draw(&flow, &filtered, &mean, &(variance.sqrt() * 2.0))?)?;
    println!("{} years in {kernels} kernels; the level began at {:.0}; wrote {picture}", flow.len(), mean[0]);
    Ok(())
}

/// Observations as dots, the filter as a thin line, and the smoother as a thick one inside its band.
fn draw(
    flow: &Array1<f64>,
    filtered: &ArrayD<f64>,
    mean: &ArrayD<f64>,
    error: &ArrayD<f64>,
) -> Result<String, std::fmt::Error> {
    let (low, high) = flow.fold((f64::MAX, f64::MIN), |(low, high), y| (y.min(low), y.max(high)));
    let at = |year: usize, y: f64| {
        (20.0 + 600.0 * year as f64 / (flow.len() - 1) as f64, 280.0 - 260.0 * (y - low) / (high - low))
    };
    let points = |line: &ArrayD<f64>| -> Vec<String> {
        line.iter().enumerate().map(|(year, y)| at(year, *y)).map(|(x, y)| format!("{x:.0},{y:.1}")).collect()
    };
    let band: Vec<String> =
        points(&(mean + error)).into_iter().chain(points(&(mean - error)).into_iter().rev()).collect();
    let mut svg =
        String::from("<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 640 300' fill='none'>\n");
    writeln!(
        svg,
        "<rect width='640' height='300' fill='white'/><polygon fill='#dbe8f6' points='{}'/>",
        band.join(" ")
    )?;
    writeln!(svg, "<polyline stroke='#d9730d' points='{}'/>", points(filtered).join(" "))?;
    writeln!(svg, "<polyline stroke='#1f5fa8' stroke-width='2.5' points='{}'/>", points(mean).join(" "))?;
    for (x, y) in flow.iter().enumerate().filter(|(_, y)| y.is_finite()).map(|(year, y)| at(year, *y)) {
        write!(svg, "<circle cx='{x:.0}' cy='{y:.1}' r='2' fill='#444'/>")?;
    }
    Ok(svg + "\n</svg>\n")
}
