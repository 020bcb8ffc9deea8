//! The heat equation on a square plate, by alternating directions, as one expression. Each half step is one kernel, in
//! which the coefficients, the stencil and a tridiagonal solve for every grid line are fused.
//!
//!     cargo run --release --example heat [POINTS [STEPS [PICTURE.png]]]
//!
//! The plate has a grain that turns across it: u_t = (1 + g)·u_xx + (1 − g)·u_yy with g = 0.8·(x − y), and u = 0 on
//! its edges. The two conductivities sum to 2, so each mode sin(kπx)·sin(kπy) decays as exp(−2k²π²t).

use std::error::Error;
use std::f64::consts::PI;
use std::fs::File;

use fusemat::ndarray::{Array, ArrayD};
use fusemat::{Device, Matrix, Scalar, Structure, Vector, repeat};

/// The wave number and first amplitude of each mode.
const MODES: [(f64, f64); 3] = [(1.0, 1.0), (2.0, 1.5), (3.0, 2.0)];
const GRAIN: f64 = 0.8;
const DURATION: f64 = 0.01;

fn exact(x: f64, y: f64, t: f64) -> f64 {
    let mode = |(k, amplitude): (f64, f64)| {
        amplitude * (k * PI * x).sin() * (k * PI * y).sin() * (-2.0 * (k * PI).powi(2) * t).exp()
    };
    MODES.map(mode).iter().sum()
}

// ANCHOR: half_step
/// Half a step: implicit along the grid lines that cross the given ones, and explicit along those. `crossing` and
/// the result each hold all n + 2 points of n inner lines. `ratio` is Δt / 2h².
fn half_step(crossing: &Vector<f64>, positions: &Vector<f64>, ratio: f64) -> Vector<f64> {
    // A view: the kernel reads the n inner points of these n + 2 lines through their strides.
    let lines = Vector::from_elements(&crossing.to_elements().move_batch_axis(1, 0));
    let n = lines.len();
    let grain = (positions - positions.to_elements()) * GRAIN;
    let (along, across) = ((1.0 + &grain) * ratio, (1.0 - &grain) * ratio);

    let [before, here, after] = [0, 1, 2].map(|first| lines.slice_batch(0, first..first + n));
    let explicit = &here + across * (before - &here * 2.0 + after);
    let implicit = Matrix::tridiagonal(&-&along, &(&along * 2.0 + 1.0), &-&along);
    let solved = implicit.assume(Structure::DiagonallyDominant).solve(&explicit);

    let edge = Vector::zeros(1);
    Vector::concat(&[&edge, &solved, &edge])
}
// ANCHOR_END: half_step

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let count = |position: usize, default: usize, most: usize| match arguments.get(position) {
        None => Ok(default),
        Some(text) => {
            let count = text.parse().ok().filter(|count| (8..=most).contains(count));
            count.ok_or(format!("`{text}` is not a number from 8 to {most}"))
        }
    };
    let (n, steps) = (count(0, 255, 16_383)?, count(1, 200, 1_000_000)?);
    let picture = arguments.get(2).map_or("heat.png", String::as_str);

    let (h, dt) = (1.0 / (n + 1) as f64, DURATION / steps as f64);
    let plate =
        |t| Array::from_shape_fn((n, n + 2), |(line, i)| exact(i as f64 * h, (line + 1) as f64 * h, t));
    let positions = Vector::from_elements(&((Scalar::<f64>::arange(n) + 1.0) * h));
    let half_step = |lines: &Vector<f64>| half_step(lines, &positions, dt / (2.0 * h * h));

    let device = Device::auto()?;
    let lines = repeat(steps, Vector::new(plate(0.0)), |_: &Scalar<f64>, lines| half_step(&half_step(lines)));
    let plan = device.plan(&lines)?;
    println!("{steps} steps by {:?}; kernels: {}", plan.algorithms(), plan.kernels().len());

    let u = device.eval(&lines)?;
    draw(&u, picture).map_err(|error| format!("{picture}: {error}"))?;
    // The scheme is of second order in space and in time.
    let (errors, bound) = ((u - plate(DURATION)).abs(), 20.0 * h * h + 2e4 * dt * dt);
    println!("largest error {:.1e}; wrote {picture}", errors.fold(0.0, |most, error| error.max(most)));
    match errors.iter().all(|error| *error < bound) {
        true => Ok(()),
        false => Err(format!("the error should be under {bound:.1e}").into()),
    }
}

/// Black through red and yellow to white.
fn draw(plate: &ArrayD<f64>, path: &str) -> Result<(), Box<dyn Error>> {
    let (low, high) =
        plate.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), u| (u.min(low), u.max(high)));
    let colour =
        |u: &f64| [0.0, 1.0, 2.0].map(|onset| (255.0 * (3.0 * (u - low) / (high - low) - onset)) as u8);
    let mut encoder =
        png::Encoder::new(File::create(path)?, plate.shape()[1] as u32, plate.shape()[0] as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&plate.iter().flat_map(colour).collect::<Vec<u8>>())?;
    Ok(writer.finish()?)
}
