//! The explicit Runge–Kutta pair of Dormand and Prince (1980), of orders 5 and 4.

use super::control::{Method, Point, Slope, combined, solve};
use super::{Settings, Solution};
use crate::{Real, Scalar, Vector};

/// For each stage after the first, where in the step it lies, and the weights of the slopes before it. The last is the
/// end of the step, and so the first stage of the next.
const STAGES: [(f64, &[f64]); 6] = [
    (0.2, &[0.2]),
    (0.3, &[3.0 / 40.0, 9.0 / 40.0]),
    (0.8, &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0]),
    (8.0 / 9.0, &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0]),
    (1.0, &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0]),
    (1.0, &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0]),
];

/// The weights of order 5, less those of order 4.
const ERROR: [f64; 7] =
    [71.0 / 57600.0, 0.0, -71.0 / 16695.0, 71.0 / 1920.0, -17253.0 / 339200.0, 22.0 / 525.0, -1.0 / 40.0];

/// Solves y′ = `f`(t, y) from `y0`, for problems that are not stiff. A step evaluates `f` six times.
///
/// The [module](super) says what `times` holds, and how a system fails.
#[track_caller]
pub fn dormand_prince<T: Real>(
    f: impl Fn(&Scalar<T>, &Vector<T>) -> Vector<T>,
    y0: &Vector<T>,
    times: &Scalar<T>,
    settings: &Settings<T>,
) -> Solution<T> {
    solve(&Method { name: "dormand_prince", step, order: 5.0 }, &f, y0, times, settings)
}

fn step<T: Real>(f: Slope<T>, from: &Point<T>, h: &Scalar<T>) -> [Vector<T>; 3] {
    let (mut y, mut slopes) = (from.y.clone(), vec![from.slope.clone()]);
    for (c, a) in STAGES {
        y = &from.y + combined(a, &slopes) * h;
        slopes.push(f(&(&from.t + h * Scalar::constant(c)), &y));
    }
    [y, slopes[STAGES.len()].clone(), combined(&ERROR, &slopes) * h]
}
