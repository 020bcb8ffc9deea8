//! RODAS, the Rosenbrock pair of orders 4 and 3 of Hairer and Wanner (1996). Both of its members are stiffly accurate.
//!
//! With W = I/(γh) − ∂f/∂y, stage i solves W·kᵢ = f(t + αᵢh, y + Σ aᵢⱼkⱼ) + Σ cᵢⱼkⱼ/h + dᵢh·∂f/∂t.

use super::control::{Method, Point, Slope, combined, solve};
use super::{Settings, Solution};
use crate::{Matrix, Real, Scalar, Vector, jacobian, jvp};

const GAMMA: f64 = 0.25;

/// The α and the d of each stage after the first, whose own are 0 and γ.
const ALPHA_AND_D: [(f64, f64); 5] =
    [(0.386, -0.1043), (0.21, 0.1035), (0.63, -0.0362), (1.0, 0.0), (1.0, 0.0)];

const A: [&[f64]; 5] = [
    &[1.544],
    &[0.9466785280815826, 0.2557011698983284],
    &[3.314825187068521, 2.896124015972201, 0.9986419139977817],
    &[1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895],
    &[1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895, 1.0],
];

const C: [&[f64]; 5] = [
    &[-5.6688],
    &[-2.430093356833875, -0.2063599157091915],
    &[-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    &[7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616],
    &[8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054],
];

/// Solves y′ = `f`(t, y) from `y0`, for stiff problems. A step takes one Jacobian, one LU and six evaluations of `f`.
///
/// The [module](super) says what `times` holds, and how a system fails.
#[track_caller]
pub fn rosenbrock<T: Real>(
    f: impl Fn(&Scalar<T>, &Vector<T>) -> Vector<T>,
    y0: &Vector<T>,
    times: &Scalar<T>,
    settings: &Settings<T>,
) -> Solution<T> {
    solve(&Method { name: "rosenbrock", step, order: 4.0 }, &f, y0, times, settings)
}

fn step<T: Real>(f: Slope<T>, Point { t, y: y0, slope }: &Point<T>, h: &Scalar<T>) -> [Vector<T>; 3] {
    let constant = Scalar::<T>::constant;
    let (_, j) = jacobian(y0, |y| f(t, y));
    let (_, drift) = jvp(t, h, |t| f(t, y0));
    let rate = h.powi(-1);
    let w = Matrix::eye(y0.len()) * (&rate / constant(GAMMA)) - j;

    let (mut y, mut k) = (y0.clone(), vec![w.solve(&(slope + &drift * constant(GAMMA)))]);
    for (((alpha, d), a), c) in ALPHA_AND_D.into_iter().zip(A).zip(C) {
        y = y0 + combined(a, &k);
        let right = f(&(t + h * constant(alpha)), &y) + combined(c, &k) * &rate;
        k.push(w.solve(&if d == 0.0 { right } else { right + &drift * constant(d) }));
    }
    // The last stage lies at the solution of order 3, and corrects it.
    let (y, error) = (y + &k[A.len()], k[A.len()].clone());
    [y.clone(), f(&(t + h), &y), error]
}
