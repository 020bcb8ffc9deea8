//! Clusters points in the plane by k-means. A step finds each point's nearest centre and sums the clusters in one pass
//! over the points, and stores neither distances nor labels.
//!
//!     cargo run --release --example kmeans [PICTURE.png]

use std::error::Error;
use std::f64::consts::TAU;
use std::fs::File;

use fusemat::ndarray::{Array2, ArrayD};
use fusemat::{Device, Scalar, Vector, iterate};

const POINTS: usize = 20_000;
const COLOURS: [[u8; 3]; 5] = [[0, 114, 178], [230, 159, 0], [0, 158, 115], [204, 121, 167], [213, 94, 0]];
const K: usize = COLOURS.len();
const SIDE: usize = 480;

// ANCHOR: step
/// For points `[N; 2]` and centres `[K; 2]`, the number of each point's nearest centre.
fn nearest(points: &Vector<f64>, centres: &Vector<f64>) -> Scalar<i32> {
    let offsets = points.insert_batch_axis(1) - centres; // [N, K; 2]
    Vector::from_elements(&offsets.dot(&offsets)).argmin()
}

/// Moves each centre to the mean of its points, if it has any.
fn step(points: &Vector<f64>, centres: &Vector<f64>) -> Vector<f64> {
    let labels = nearest(points, centres);
    let counts = Scalar::from(1.0).scatter_add(&labels, K);
    counts.gt(0.0).select(points.scatter_add(&labels, K) / &counts, centres)
}
// ANCHOR_END: step

/// Where the points of cloud `k` gather.
fn cloud(k: usize) -> [f64; 2] {
    let angle = TAU * (k % K) as f64 / K as f64;
    [0.6 * angle.cos(), 0.6 * angle.sin()]
}

fn main() -> Result<(), Box<dyn Error>> {
    let picture = std::env::args().nth(1).unwrap_or("kmeans.png".into());
    let mut rng = fastrand::Rng::with_seed(1);
    let mut noise = || (0..6).map(|_| rng.f64() - 0.5).sum::<f64>() * 0.16;
    let data = Array2::from_shape_fn((POINTS, 2), |(n, axis)| cloud(n)[axis] + noise());
    let points = Vector::new(&data);

    let start = points.slice_batch(0, 0..K);
    let moved = |(centres, before): &(Vector<f64>, Vector<f64>)| (centres - before).norm().sum_batch();
    let ((centres, _), steps) = iterate(
        100,
        (start.clone(), -start),
        |state| moved(state).le(1e-12),
        |(centres, _)| (step(&points, centres), centres.clone()),
    );

    let device = Device::auto()?;
    let plan = device.plan(&step(&points, &points.slice_batch(0, 0..K)))?;
    let (labels, centres, steps) = device.eval((&nearest(&points, &centres), &centres, &steps))?;
    draw(&data, &labels, &picture).map_err(|error| format!("{picture}: {error}"))?;
    println!("{} steps of {} kernels each; wrote {picture}", steps[[0]], plan.kernels().len());

    let error = centres.indexed_iter().map(|(at, x)| (x - cloud(at[0])[at[1]]).abs()).fold(0.0, f64::max);
    println!("the centres lie within {error:.4} of the clouds'");
    if error < 0.01 { Ok(()) } else { Err("they should lie within 0.01".into()) }
}

fn draw(points: &Array2<f64>, labels: &ArrayD<i32>, path: &str) -> Result<(), Box<dyn Error>> {
    let mut pixels = vec![[255; 3]; SIDE * SIDE];
    for (point, label) in points.rows().into_iter().zip(labels) {
        let [x, y] = [point[0], -point[1]].map(|x| (((x + 1.0) / 2.0 * SIDE as f64) as usize).min(SIDE - 1));
        pixels[y * SIDE + x] = COLOURS[*label as usize];
    }
    let mut encoder = png::Encoder::new(File::create(path)?, SIDE as u32, SIDE as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.as_flattened())?;
    Ok(writer.finish()?)
}
