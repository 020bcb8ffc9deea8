//! Finds the centres of dim spots in a simulated microscope image, to a fraction of a pixel. Each spot is a bounded
//! fit of five parameters to 7×7 pixels, and all the fits are one kernel.
//!
//!     cargo run --release --example spots [PICTURE.png]

use std::error::Error;
use std::fs::File;

use fusemat::ndarray::{Array, Array2, ArrayD, array};
use fusemat::{Device, Vector, fit};

/// The side of a spot's window in pixels, and the windows across and down the image.
const SIDE: usize = 7;
const ACROSS: usize = 12;
const SPOTS: usize = ACROSS * 5;
/// The side of a pixel in the picture.
const ZOOM: usize = 8;

// ANCHOR: fit
/// Fits the centre (x, y), the width, the height and the background of a Gaussian to each window of `pixels`.
fn locate(pixels: &Vector<f64>) -> fit::Solution<f64> {
    let columns = Vector::new(Array::from_shape_fn(SIDE * SIDE, |k| (k % SIDE) as f64));
    let rows = Vector::new(Array::from_shape_fn(SIDE * SIDE, |k| (k / SIDE) as f64));
    let residuals = |p: &Vector<f64>| {
        let distance = (&columns - p.at(0)).powi(2) + (&rows - p.at(1)).powi(2);
        (distance * (-0.5 / p.at(2).powi(2))).exp() * p.at(3) + p.at(4) - pixels
    };
    let low = Vector::new(array![0.0, 0.0, 0.5, 0.0, 0.0]);
    let high = Vector::new(array![6.0, 6.0, 3.0, f64::INFINITY, f64::INFINITY]);
    let start = Vector::new(array![3.0, 3.0, 1.2, 50.0, 10.0]);
    fit::least_squares(&start, residuals, &fit::Settings::new().bounds(&low, &high))
}
// ANCHOR_END: fit

fn main() -> Result<(), Box<dyn Error>> {
    let picture = std::env::args().nth(1).unwrap_or("spots.png".into());
    let mut rng = fastrand::Rng::with_seed(1);
    let centres = Array2::from_shape_simple_fn((SPOTS, 2), || 2.0 + 2.0 * rng.f64());
    let image = Array2::from_shape_fn((SPOTS, SIDE * SIDE), |(spot, k)| {
        let distance = ((k % SIDE) as f64 - centres[[spot, 0]]).hypot((k / SIDE) as f64 - centres[[spot, 1]]);
        let photons = 10.0 + 80.0 * (-0.5 * distance * distance).exp();
        // The variance of a count of photons is its mean.
        photons + photons.sqrt() * ((0..12).map(|_| rng.f64()).sum::<f64>() - 6.0)
    });

    let (s, device) = (locate(&Vector::new(&image)), Device::auto()?);
    let (found, steps) = device.eval((&s.x, &s.iterations))?;
    draw(&image, &found, &picture).map_err(|error| format!("{picture}: {error}"))?;
    let squares = centres.indexed_iter().map(|((spot, k), x)| (found[[spot, k]] - x).powi(2));
    let error = (squares.sum::<f64>() / centres.len() as f64).sqrt();
    println!("{SPOTS} fits of {:.1} steps each; wrote {picture}", steps.sum() / SPOTS as f64);
    println!("the centres are off by {error:.3} pixels");
    if error < 0.1 { Ok(()) } else { Err("they should be within 0.1".into()) }
}

/// The image in grey, with a cross on each centre that was found.
fn draw(image: &Array2<f64>, found: &ArrayD<f64>, path: &str) -> Result<(), Box<dyn Error>> {
    let (width, height) = (ACROSS * SIDE * ZOOM, SPOTS / ACROSS * SIDE * ZOOM);
    let colour = |at: usize| {
        let (x, y) = (at % width, at / width);
        let spot = y / (SIDE * ZOOM) * ACROSS + x / (SIDE * ZOOM);
        let [x, y] = [x, y].map(|x| x % (SIDE * ZOOM));
        let [dx, dy] =
            [(x, 0), (y, 1)].map(|(x, k)| (x as f64 + 0.5 - (found[[spot, k]] + 0.5) * ZOOM as f64).abs());
        let grey = (image[[spot, y / ZOOM * SIDE + x / ZOOM]] * 2.5) as u8;
        if dx.min(dy) < 1.0 && dx.max(dy) < 6.0 { [213, 94, 0] } else { [grey; 3] }
    };
    let mut encoder = png::Encoder::new(File::create(path)?, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&(0..width * height).flat_map(colour).collect::<Vec<_>>())?;
    Ok(writer.finish()?)
}
