//! Levenberg–Marquardt as a trust-region method, with the scaling and the constants of MINPACK (Moré, 1978).
//!
//! Each step p minimises the linear model within ‖D·p‖ ≤ Δ. D holds the largest norm that each column of the Jacobian
//! has had, so the units of the parameters do not matter. Δ shrinks where the model has predicted badly, and grows
//! where it has predicted well.

use super::Settings;
use super::model::{Model, reduced};
use crate::{Matrix, Real, Scalar, State, Structure, Vector, iterate};

/// The first radius, as a multiple of ‖D·x‖.
const FIRST_RADIUS: f64 = 100.0;
/// A step is accepted if it gains this fraction of what was predicted.
const ENOUGH_GAIN: f64 = 1e-4;
/// The roundings that a model's value is taken to have been through.
const ROUNDINGS: f64 = 8.0;
/// The search for λ converges from below, and nearly always in two or three steps.
const MOST_DAMPINGS: usize = 30;

#[derive(Clone, State)]
pub(super) struct Search<T: Real> {
    pub model: Model<T>,
    d: Vector<T>,
    radius: Scalar<T>,
    pub has_converged: Scalar<bool>,
    /// It has converged, or no step can help.
    has_stopped: Scalar<bool>,
}

/// Where each system has stopped, and how many steps it has tried.
pub(super) fn minimise<T: Real>(
    x0: &Vector<T>,
    residuals: &impl Fn(&Vector<T>) -> Vector<T>,
    settings: &Settings<T>,
) -> (Search<T>, Scalar<T>) {
    let c = Scalar::<T>::constant;
    let model = Model::at(x0, residuals);
    let norms = model.column_norms();
    let d = norms.gt(T::zero()).select(&norms, T::one());
    // A start at or next to zero says nothing of how far to go.
    let length = (&d * x0).norm();
    let length = length.gt(&model.size * T::epsilon().sqrt()).select(&length, &model.size);
    let has_converged = model.size.eq(T::zero());
    let has_stopped = &has_converged | !(model.is_sound() & settings.hold(x0));
    let start = Search { radius: length * c(FIRST_RADIUS), model, d, has_converged, has_stopped };

    let max_steps = settings.max_iterations.unwrap_or((x0.len() + 1).saturating_mul(100));
    iterate(max_steps, start, |s| s.has_stopped.clone(), |s| step(s, residuals, settings))
}

fn step<T: Real>(
    Search { model, d, radius, .. }: &Search<T>,
    residuals: &impl Fn(&Vector<T>) -> Vector<T>,
    settings: &Settings<T>,
) -> Search<T> {
    let (c, one) = (Scalar::<T>::constant, T::one());
    let tolerance = c(settings.tolerance);

    // In the unknown z = D·p / ‖r‖ the model is ‖q + A·z‖², and no column of A or q is longer than 1.
    let (q, unit) = (&model.qtr / &model.size, &model.size / d);
    // A parameter that presses against a bound gets a column of zeros, and so stays.
    let free = settings.free(&model.x, &q.dot(&model.r()));
    let a = model.r() / Vector::ones(d.len()).outer(&(d / free));
    let (z, is_damped) = within(&a, &q, &(radius / &model.size));
    let x = settings.clamp(&model.x + &z * &unit);
    let trial = Model::at(&x, residuals);

    // Gains are fractions of the cost. A bound may have cut the step short of what was possible.
    let gain = |z: &Vector<T>| -(&q * c(2.0) + a.dot(z)).dot(&a.dot(z));
    let (possible, predicted) = (gain(&z), gain(&((&x - &model.x) / &unit)));
    let is_sound = trial.is_sound();
    let actual = is_sound.select(c(1.0) - (&trial.size / &model.size).powi(2), c(f64::NEG_INFINITY));
    let ratio = predicted.gt(T::zero()).select(&actual / &predicted, T::zero());
    // Near the minimum, gains drown in the rounding of the residuals long before the steps do. A full step is then
    // good if it leaves less to be gained.
    let reach = (d * &model.x).norm();
    let noise = ((&reach / &model.size + one) * (c(ROUNDINGS) * T::epsilon())).minimum(T::epsilon().sqrt());
    let is_noise = !&is_damped & possible.le(&noise) & actual.abs().le(&noise);
    let is_nearer = is_sound.select(trial.qtr.norm().lt(model.qtr.norm() * c(0.95)), false);
    let ratio = (&is_noise & &is_nearer).select(one, ratio);

    // After a bad step, go back to the minimum of the parabola along it.
    let (slope, length) = (q.dot(&a.dot(&z)), z.norm() * &model.size);
    let back = actual.ge(T::zero()).select(c(0.5), (&slope / (&slope * c(2.0) + &actual)).maximum(c(0.1)));
    let is_good = ratio.ge(c(0.75));
    let kept = (&is_good | !&is_damped).select(&length * c(2.0), radius);
    let radius = ratio.le(c(0.25)).select(back * radius.minimum(&length), kept);

    let model = trial.or(&ratio.ge(c(ENOUGH_GAIN)), model);
    // A gain that is small only because the region is small, and about to grow, is no sign of a minimum.
    let is_held_back = is_damped & is_good;
    let is_flat = possible.le(&tolerance) & (actual.abs().le(&tolerance) & ratio.le(one + one) | is_noise);
    let is_narrow = radius.le(tolerance.maximum(T::epsilon()) * reach);
    let has_stalled = possible.le(T::epsilon()) & !is_nearer;
    let has_stopped = (is_flat | is_narrow | has_stalled) & !is_held_back | model.size.eq(T::zero());
    // A region that has closed on the edge of the model's domain need hold no minimum.
    let has_converged = &has_stopped & is_sound;
    Search { d: d.maximum(model.column_norms()), model, radius, has_converged, has_stopped }
}

/// The z that minimises ‖q + A·z‖ within about the `radius`, and whether the radius has held it back.
///
/// It minimises ‖q + A·z‖² + λ‖z‖² for some λ, which Newton's method finds from 1/‖z‖ = 1/radius. The first λ is too
/// small to matter unless A is singular.
fn within<T: Real>(a: &Matrix<T>, q: &Vector<T>, radius: &Scalar<T>) -> (Vector<T>, Scalar<bool>) {
    let (c, n) = (Scalar::<T>::constant, q.len());
    let ((_, z, _), steps) = iterate(
        MOST_DAMPINGS,
        (Scalar::from(T::epsilon().powi(4)), Vector::zeros(n), Scalar::from(false)),
        |(_, _, fits)| fits.clone(),
        |(lambda, ..)| {
            let damped = Matrix::block(&[&[a], &[&(Matrix::eye(n) * lambda.sqrt())]]);
            let (s, q) = reduced(&damped, &Vector::concat(&[q, &Vector::zeros(n)]));
            let s = s.assume(Structure::Upper);
            let z = -s.solve(&q);
            let (length, excess) = (z.norm(), z.norm() / radius - T::one());
            (lambda + &excess / s.t().solve(&(&z / length)).norm().powi(2), z, !excess.gt(c(0.1)))
        },
    );
    (z, steps.gt(T::one()))
}
