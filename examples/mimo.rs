//! MMSE detection of QPSK symbols sent over many random channels, from 4 antennas to 8, with a plot of the rate of
//! errors against the noise. The rewriter proves HᴴH + σ²I Hermitian and semidefinite, and solves by Cholesky.
//!
//!     cargo run --release --example mimo [PICTURE.svg]

use std::error::Error;
use std::f32::consts::{FRAC_1_SQRT_2, TAU};
use std::fmt::Write;

use fusemat::complex::*;
use fusemat::ndarray::{Array, ArrayD};
use fusemat::{Algorithm, Device, Matrix, Scalar, Vector};

type C = Complex<f32>;

const CHANNELS: usize = 20_000;
const SENDERS: usize = 4;
const RECEIVERS: usize = 8;
/// The ratios of a symbol's power to the noise's, in decibels.
const DECIBELS: [f32; 8] = [-8.0, -6.0, -4.0, -2.0, 0.0, 2.0, 4.0, 6.0];

// ANCHOR: detect
/// The estimate of what was sent that has the least mean square error, for noise of deviation `sigma`.
fn detect(h: &Matrix<C>, received: &Vector<C>, sigma: &Scalar<f32>) -> Vector<C> {
    let gram = h.h().dot(h) + Matrix::eye(h.ncols()) * (sigma * sigma).to_complex();
    gram.inv().dot(&h.h().dot(received))
}
// ANCHOR_END: detect

fn main() -> Result<(), Box<dyn Error>> {
    let picture = std::env::args().nth(1).unwrap_or("mimo.svg".into());
    let mut rng = fastrand::Rng::with_seed(1);
    let mut gaussian = || C::from_polar((-(1.0 - rng.f32()).ln()).sqrt(), TAU * rng.f32());
    let h = Matrix::new(Array::from_shape_simple_fn((CHANNELS, RECEIVERS, SENDERS), &mut gaussian));
    let noise = Vector::new(Array::from_shape_simple_fn((CHANNELS, RECEIVERS), &mut gaussian));
    let symbol = |z: C| C::new(z.re.signum(), z.im.signum()) * FRAC_1_SQRT_2;
    let sent = Vector::new(Array::from_shape_simple_fn((CHANNELS, SENDERS), || symbol(gaussian())));

    // Each level of noise is a row of the batch.
    let sigma = Scalar::new(Array::from_iter(DECIBELS.map(|db| 10f32.powf(-db / 20.0)))).insert_batch_axis(1);
    let received = h.dot(&sent) + noise * sigma.to_complex();
    let rate = |found: Vector<C>| {
        let wrong = |found: Vector<f32>, sent: Vector<f32>| (found * sent).lt(0.0).cast::<f32>().mean();
        (wrong(found.re(), sent.re()) + wrong(found.im(), sent.im())).sum_batch_axis(1)
            / (2 * CHANNELS) as f32
    };
    let rates = [detect(&h, &received, &sigma), h.h().dot(&received)].map(rate);

    let device = Device::auto()?;
    let algorithms = device.plan(&rates)?.algorithms();
    let [mmse, matched] = device.eval(&rates)?;
    std::fs::write(&picture, draw([("MMSE", &mmse), ("matched filter", &matched)])?)
        .map_err(|error| format!("{picture}: {error}"))?;
    println!("solved by {algorithms:?}; wrote {picture}\nwrong bits from {DECIBELS:?} dB: {mmse:.5}");
    let is_better = mmse.iter().zip(&matched).all(|(mmse, matched)| mmse < matched);
    if is_better && algorithms == [Algorithm::Cholesky] {
        Ok(())
    } else {
        Err("Cholesky should beat a matched filter".into())
    }
}

/// The rates on a logarithmic scale, with a line at each power of ten.
fn draw(curves: [(&str, &ArrayD<f32>); 2]) -> Result<String, std::fmt::Error> {
    let (x, y) = (|k: usize| 70 + 75 * k, |rate: f32| 20.0 - 60.0 * rate.max(1e-4).log10());
    let mut svg =
        String::from("<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 640 300' font-size='14'>\n");
    writeln!(
        svg,
        "<rect width='640' height='300' fill='white'/><text x='70' y='14'>Share of wrong bits</text>"
    )?;
    for rate in [1.0, 0.1, 0.01, 0.001, 0.0001] {
        writeln!(
            svg,
            "<path d='M70 {0:.0}h525' stroke='#ddd'/><text x='10' y='{0:.0}' dy='5'>{rate}</text>",
            y(rate)
        )?;
    }
    for (k, decibels) in DECIBELS.iter().enumerate() {
        writeln!(svg, "<text x='{}' y='285' text-anchor='middle'>{decibels} dB</text>", x(k))?;
    }
    for ((name, rates), colour) in curves.into_iter().zip(["#0072b2", "#d55e00"]) {
        let line: Vec<String> =
            rates.iter().enumerate().map(|(k, rate)| format!("{} {:.0}", x(k), y(*rate))).collect();
        writeln!(svg, "<path d='M{}' fill='none' stroke='{colour}' stroke-width='2.5'/>", line.join(" "))?;
        writeln!(svg, "<text x='{}' y='{:.0}' fill='{colour}'>{name}</text>", x(6), y(rates[6]) - 12.0)?;
    }
    Ok(svg + "</svg>\n")
}
