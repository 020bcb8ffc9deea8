//! The stiff HIRES problem from many starts. The peer takes the same method, with its Jacobian written by hand.

use std::ops::{Add, Mul, Sub};

use bytemuck::{cast_slice, cast_slice_mut};
use fusemat::ndarray::{Array, array};
use fusemat::{Scalar, Vector, ode};
use nalgebra::{SMatrix, SVector};
use rayon::prelude::*;

use super::{Contest, evaluating};
use crate::data::random;

const SYSTEMS: usize = 2000;
const END: f64 = 321.8122;
const RELATIVE: f64 = 1e-6;
const ABSOLUTE: f64 = 1e-10;

type Y = SVector<f64, 8>;

/// The slope, of numbers or of tensors.
fn slope<N>(y: impl Fn(usize) -> N) -> [N; 8]
where
    N: Add<Output = N> + Sub<Output = N> + Mul<Output = N> + Add<f64, Output = N> + Mul<f64, Output = N>,
{
    let bound = || y(5) * y(7) * 280.0;
    [
        y(0) * -1.71 + y(1) * 0.43 + y(2) * 8.32 + 0.0007,
        y(0) * 1.71 - y(1) * 8.75,
        y(2) * -10.03 + y(3) * 0.43 + y(4) * 0.035,
        y(1) * 8.32 + y(2) * 1.71 - y(3) * 1.12,
        y(4) * -1.745 + y(5) * 0.43 + y(6) * 0.43,
        y(3) * 0.69 + y(4) * 1.71 - y(5) * 0.43 + y(6) * 0.69 - bound(),
        bound() - y(6) * 1.81,
        y(6) * 1.81 - bound(),
    ]
}

fn jacobian(y: &Y) -> SMatrix<f64, 8, 8> {
    let (f, h) = (280.0 * y[5], 280.0 * y[7]);
    let rows = [
        [-1.71, 0.43, 8.32, 0.0, 0.0, 0.0, 0.0, 0.0],
        [1.71, -8.75, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, -10.03, 0.43, 0.035, 0.0, 0.0, 0.0],
        [0.0, 8.32, 1.71, -1.12, 0.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, 0.0, 0.0, -1.745, 0.43, 0.43, 0.0],
        [0.0, 0.0, 0.0, 0.69, 1.71, -0.43 - h, 0.69, -f],
        [0.0, 0.0, 0.0, 0.0, 0.0, h, -1.81, f],
        [0.0, 0.0, 0.0, 0.0, 0.0, -h, 1.81, -f],
    ];
    SMatrix::from_fn(|i, j| rows[i][j])
}

/// RODAS, of Hairer and Wanner.
fn rodas(mut y: Y) -> Y {
    let f = |y: Y| Y::from(slope(|k| y[k]));
    let (mut t, mut h) = (0.0, 1e-4f64);
    while t < END {
        h = h.min(END - t);
        let lu = (SMatrix::identity() * (4.0 / h) - jacobian(&y)).lu();
        let stage = |at: Y, sum: Y| lu.solve(&(f(at) + sum / h)).expect("no pivot is zero");
        let k1 = stage(y, Y::zeros());
        let k2 = stage(y + k1 * 1.544, k1 * -5.6688);
        let k3 = stage(
            y + k1 * 0.9466785280815826 + k2 * 0.2557011698983284,
            k1 * -2.430093356833875 - k2 * 0.2063599157091915,
        );
        let k4 = stage(
            y + k1 * 3.314825187068521 + k2 * 2.896124015972201 + k3 * 0.9986419139977817,
            k1 * -0.1073529058151375 - k2 * 9.594562251023355 - k3 * 20.47028614809616,
        );
        let at = y + k1 * 1.221224509226641 + k2 * 6.019134481288629 + k3 * 12.53708332932087
            - k4 * 0.687886036105895;
        let k5 = stage(
            at,
            k1 * 7.496443313967647 - k2 * 10.24680431464352 - k3 * 33.99990352819905 + k4 * 11.7089089320616,
        );
        let k6 = stage(
            at + k5,
            k1 * 8.083246795921522 - k2 * 7.981132988064893 - k3 * 31.52159432874371 + k4 * 16.31930543123136
                - k5 * 6.058818238834054,
        );
        let next = at + k5 + k6;
        let error = k6.component_div(&(y.abs().sup(&next.abs()) * RELATIVE).add_scalar(ABSOLUTE)).norm()
            / 8f64.sqrt();
        if error <= 1.0 {
            (t, y) = (t + h, next);
        }
        h *= (0.9 / error.sqrt().sqrt()).clamp(0.2, 6.0);
    }
    y
}

pub fn contest() -> Contest {
    let spread = random::<f64>(1, &[SYSTEMS, 8]) * 0.1 + 1.0;
    let starts = Array::from_shape_fn((SYSTEMS, 8), |(s, k)| {
        [1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0057][k] * spread[[s, k]]
    });
    let s = ode::rosenbrock(
        |_, y| Vector::from_scalars(&slope(|k| y.at(k)).each_ref()),
        &Vector::new(&starts),
        &Scalar::new(array![0.0, END]),
        &ode::Settings::new().tolerances(RELATIVE, ABSOLUTE),
    );
    let peer = move |ends: &mut [f64]| {
        let (starts, ends): (&[Y], &mut [Y]) = (cast_slice(starts.as_slice().unwrap()), cast_slice_mut(ends));
        ends.par_iter_mut().zip(starts).for_each(|(end, start)| *end = rodas(*start));
    };
    let peers = vec![("nalgebra under rayon", Box::new(peer) as _)];
    Contest { ours: evaluating(s.y.slice_batch(1, 1..2)), peers, entries: [8 * SYSTEMS; 2] }
}
