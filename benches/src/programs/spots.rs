//! Bounded fits of a Gaussian spot to 7×7 pixels. One window in twenty is empty.

use bytemuck::cast_slice;
use fusemat::ndarray::Array;
use fusemat::{Vector, fit};
use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
use nalgebra::{Const, Matrix5, Owned, SMatrix, SVector, Vector5};
use rayon::prelude::*;

use super::{Contest, Run, evaluating};
use crate::data::random;

const FITS: usize = 20_000;
const SIDE: usize = 7;
const PIXELS: usize = SIDE * SIDE;
const TOLERANCE: f64 = 1e-10;
/// The centre's x and y, the width, the height and the background.
const START: [f64; 5] = [3.0, 3.0, 1.2, 50.0, 10.0];
const LOW: [f64; 5] = [0.0, 0.0, 0.5, 0.0, 0.0];
const HIGH: [f64; 5] = [6.0, 6.0, 3.0, f64::INFINITY, f64::INFINITY];

type Pixels = SVector<f64, PIXELS>;

/// A window and some parameters, with their residuals and Jacobian.
struct Spot<'a> {
    pixels: &'a Pixels,
    p: Vector5<f64>,
    r: Pixels,
    j: SMatrix<f64, PIXELS, 5>,
}

impl Spot<'_> {
    fn at(pixels: &Pixels, p: Vector5<f64>) -> Spot<'_> {
        let (mut r, mut j, sharpness) = (Pixels::zeros(), SMatrix::<f64, PIXELS, 5>::zeros(), p[2].powi(-2));
        for k in 0..PIXELS {
            let (dx, dy) = ((k % SIDE) as f64 - p[0], (k / SIDE) as f64 - p[1]);
            let square = dx * dx + dy * dy;
            let bell = (-0.5 * sharpness * square).exp();
            let slope = p[3] * bell * sharpness;
            r[k] = p[3] * bell + p[4] - pixels[k];
            j.row_mut(k).copy_from_slice(&[slope * dx, slope * dy, slope * square / p[2], bell, 1.0]);
        }
        Spot { pixels, p, r, j }
    }
}

impl LeastSquaresProblem<f64, Const<PIXELS>, Const<5>> for Spot<'_> {
    type ResidualStorage = Owned<f64, Const<PIXELS>>;
    type JacobianStorage = Owned<f64, Const<PIXELS>, Const<5>>;
    type ParameterStorage = Owned<f64, Const<5>>;

    fn set_params(&mut self, p: &Vector5<f64>) {
        *self = Spot::at(self.pixels, *p);
    }
    fn params(&self) -> Vector5<f64> {
        self.p
    }
    fn residuals(&self) -> Option<Pixels> {
        Some(self.r)
    }
    fn jacobian(&self) -> Option<SMatrix<f64, PIXELS, 5>> {
        Some(self.j)
    }
}

/// The crate has no bounds. They matter only to the empty windows, whose least cost is 0 either way.
fn by_the_crate(pixels: &Pixels) -> f64 {
    let solver = LevenbergMarquardt::new().with_ftol(TOLERANCE).with_xtol(TOLERANCE);
    solver.minimize(Spot::at(pixels, START.into())).0.r.norm_squared()
}

/// Marquardt's own method, on the normal equations, with each trial clamped to the bounds.
fn by_a_loop(pixels: &Pixels) -> f64 {
    let (mut spot, mut lambda) = (Spot::at(pixels, START.into()), 1e-3);
    for _ in 0..200 {
        let (normal, cost) = (spot.j.tr_mul(&spot.j), spot.r.norm_squared());
        let damped = normal + Matrix5::from_diagonal(&normal.diagonal().add_scalar(1e-12)) * lambda;
        let step = damped.cholesky().expect("it is damped").solve(&spot.j.tr_mul(&spot.r));
        let trial = Spot::at(pixels, (spot.p - step).sup(&LOW.into()).inf(&HIGH.into()));
        let gain = cost - trial.r.norm_squared();
        (spot, lambda) = if gain > 0.0 { (trial, lambda / 10.0) } else { (spot, lambda * 10.0) };
        if gain.abs() <= TOLERANCE * cost {
            break;
        }
    }
    spot.r.norm_squared()
}

/// Each contender gives the least cost of each window.
pub fn contest() -> Contest {
    let (centres, noise) = (random::<f64>(1, &[FITS, 2]) + 3.0, random::<f64>(2, &[FITS, PIXELS]));
    let image = Array::from_shape_fn((FITS, PIXELS), |(s, k)| {
        let distance = ((k % SIDE) as f64 - centres[[s, 0]]).hypot((k / SIDE) as f64 - centres[[s, 1]]);
        let photons = 10.0 + 80.0 * (-0.5 * distance * distance).exp();
        if s % 20 == 7 { 0.0 } else { photons + (3.0 * photons).sqrt() * noise[[s, k]] }
    });
    let image = image.into_shared();

    let pixels = Vector::new(image.clone());
    let columns = Vector::new(Array::from_shape_fn(PIXELS, |k| (k % SIDE) as f64));
    let rows = Vector::new(Array::from_shape_fn(PIXELS, |k| (k / SIDE) as f64));
    let residuals = |p: &Vector<f64>| {
        let square = (&columns - p.at(0)).powi(2) + (&rows - p.at(1)).powi(2);
        (square * (-0.5 / p.at(2).powi(2))).exp() * p.at(3) + p.at(4) - &pixels
    };
    let [start, low, high] = [START, LOW, HIGH].map(|p| Vector::new(p.to_vec()));
    let settings = fit::Settings::new().tolerance(TOLERANCE).bounds(&low, &high);
    let ours = evaluating(fit::least_squares(&start, residuals, &settings).cost);

    let peer = |fit: fn(&Pixels) -> f64| {
        let image = image.clone();
        Box::new(move |costs: &mut [f64]| {
            let windows: &[Pixels] = cast_slice(image.as_slice().unwrap());
            costs.par_iter_mut().zip(windows).for_each(|(cost, pixels)| *cost = fit(pixels));
        }) as Run
    };
    let peers = vec![("nalgebra under rayon", peer(by_a_loop)), ("levenberg-marquardt", peer(by_the_crate))];
    Contest { ours, peers, entries: [FITS * PIXELS, FITS] }
}
