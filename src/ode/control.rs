//! What the solvers share: the choice of each step's length, the walk through the times, and failures.

use super::{Settings, Solution};
use crate::tensor::{Call, Value};
use crate::{ErrorKind, FailureKind, Real, Scalar, State, Vector, iterate, scan};

/// A step aims at this fraction of the length that would just be accepted.
const SAFETY: f64 = 0.9;
/// The least and the most that one step's length is multiplied by to give the next.
const CHANGE: (f64, f64) = (0.2, 6.0);

/// The right-hand side f(t, y).
pub(super) type Slope<'a, T> = &'a dyn Fn(&Scalar<T>, &Vector<T>) -> Vector<T>;

/// A point of a solution.
#[derive(Clone, State)]
pub(super) struct Point<T: Real> {
    pub t: Scalar<T>,
    pub y: Vector<T>,
    pub slope: Vector<T>,
}

/// A step of length h from a point: y and its slope at the end, and an estimate of the error of y.
type Step<T> = fn(Slope<T>, &Point<T>, &Scalar<T>) -> [Vector<T>; 3];

pub(super) struct Method<T: Real> {
    pub name: &'static str,
    pub step: Step<T>,
    /// The power of h that the estimate of the error goes with.
    pub order: f64,
}

#[derive(Clone, State)]
struct Progress<T: Real> {
    at: Point<T>,
    /// The length of the next step.
    h: Scalar<T>,
    was_rejected: Scalar<bool>,
    steps: Scalar<i32>,
}

/// Σ weightᵢ·vectorᵢ, for as many vectors as there are weights.
pub(super) fn combined<T: Real>(weights: &[f64], vectors: &[Vector<T>]) -> Vector<T> {
    let terms = weights.iter().zip(vectors).filter(|(weight, _)| **weight != 0.0);
    terms
        .map(|(weight, v)| v * Scalar::constant(*weight))
        .reduce(|sum, term| sum + term)
        .expect("a weight is not 0")
}

#[track_caller]
pub(super) fn solve<T: Real>(
    method: &Method<T>,
    f: Slope<T>,
    y0: &Vector<T>,
    times: &Scalar<T>,
    settings: &Settings<T>,
) -> Solution<T> {
    let start = match start(method.name, f, y0, times, settings) {
        Ok(start) => start,
        Err(mistake) => return Solution { y: mistake.clone().typed(), steps: mistake.typed() },
    };
    let (has_start, has_slope) = (y0.is_finite().all(), start.slope.is_finite().all());
    let max_steps = i32::try_from(settings.max_steps).unwrap_or(i32::MAX);
    let (h, no) = (first_length(&start, settings).detach(), Scalar::from(false));
    let progress = Progress { at: start, h, was_rejected: no.clone(), steps: Scalar::from(0) };

    let first = (progress, Scalar::from(T::neg_infinity()), no);
    let ((last, ..), y) = scan(first, times.clone(), |(progress, previous, is_disordered), target| {
        let is_disordered = is_disordered | !(target.gt(previous) & target.is_finite());
        let is_hopeless = &is_disordered | !(&has_start & &has_slope);
        let done = |Progress { at, h, steps, .. }: &Progress<T>| {
            at.t.ge(target) | steps.ge(max_steps) | !(&at.t + h).gt(&at.t) | &is_hopeless
        };
        let attempt = |progress: &Progress<T>| attempt(method, f, progress, target, settings);
        let (progress, _) = iterate(settings.max_steps, progress.clone(), done, attempt);
        let is_short = progress.at.t.lt(target);
        let y = (progress.at.y.fail_where(&is_disordered, FailureKind::OutOfRange))
            .fail_where(&(!&has_start | &is_short & !&has_slope), FailureKind::NotFinite)
            .fail_where(&is_short, FailureKind::NotConverged);
        ((progress, target.clone(), is_disordered), y)
    });
    Solution { y, steps: last.steps.cast() }
}

/// Tries one step towards the `target`.
fn attempt<T: Real>(
    method: &Method<T>,
    f: Slope<T>,
    Progress { at, h: wanted, was_rejected, steps }: &Progress<T>,
    target: &Scalar<T>,
    settings: &Settings<T>,
) -> Progress<T> {
    let c = Scalar::<T>::constant;
    // A step is stretched a little rather than leave a sliver.
    let is_last = (&at.t + wanted * c(1.01)).ge(target);
    let t = is_last.select(target, &at.t + wanted);
    let h = &t - &at.t;
    let [y, slope, error] = (method.step)(f, at, &h);

    let error = weighted(&error, &at.y.abs().maximum(y.abs()), settings);
    let is_sound = error.is_finite() & y.is_finite().all() & slope.is_finite().all();
    let error = is_sound.failed().select(T::infinity(), is_sound.select(error, T::infinity()));
    let is_accepted = error.le(T::one());

    let most = was_rejected.select(T::one(), c(CHANGE.1));
    let next = h.minimum(wanted) * (error.powf(c(-1.0 / method.order)) * c(SAFETY)).clamp(c(CHANGE.0), most);
    // A step that was cut short by a time says little about the next.
    let next = (&is_accepted & is_last).select(next.maximum(wanted), &next);
    let at = Point {
        t: is_accepted.select(t, &at.t),
        y: is_accepted.select(y, &at.y),
        slope: is_accepted.select(slope, &at.slope),
    };
    Progress { at, h: next.detach(), was_rejected: !is_accepted, steps: steps + 1 }
}

/// The root mean square of `v`, in units of the tolerance for entries of these `sizes`.
fn weighted<T: Real>(v: &Vector<T>, sizes: &Vector<T>, settings: &Settings<T>) -> Scalar<T> {
    let c = Scalar::<T>::constant;
    let unit = (sizes * c(settings.relative) + c(settings.absolute)).maximum(T::min_positive_value());
    (v / unit).norm() / c((v.len() as f64).sqrt())
}

/// A length over which the first slope changes y by 1%. It need only be near enough for a few steps to correct it.
fn first_length<T: Real>(Point { t, y, slope }: &Point<T>, settings: &Settings<T>) -> Scalar<T> {
    let c = Scalar::<T>::constant;
    let h = c(0.01) * weighted(y, &y.abs(), settings) / weighted(slope, &y.abs(), settings);
    (h.gt(T::zero()) & h.is_finite()).select(&h, c(1e-6)).maximum(t.abs() * (c(100.0) * T::epsilon()))
}

/// The first point, or a mistake that names the solver and the user's line.
#[track_caller]
fn start<T: Real>(
    name: &'static str,
    f: Slope<T>,
    y0: &Vector<T>,
    times: &Scalar<T>,
    Settings { relative, absolute, .. }: &Settings<T>,
) -> Result<Point<T>, Value> {
    let operands = [y0.value(), times.value()];
    let call = Call::new(name, &operands);
    if times.shape().ok().and_then(|shape| shape.last().copied()).unwrap_or(0) == 0 {
        return Err(call
            .mistake(ErrorKind::Shape, "time is the last batch axis of `times`, which needs a first entry"));
    }
    if !(*relative >= 0.0 && *absolute >= 0.0 && relative + absolute > 0.0) {
        return Err(
            call.mistake(ErrorKind::Argument, "the tolerances must be zero or more, and not both zero")
        );
    }
    let t = times.take(&Scalar::from(0));
    let slope = f(&t, y0);
    let operands = [y0.value(), t.value(), slope.value()];
    let call = Call::new(name, &operands);
    if call.batch().is_none() || slope.len() != y0.len() || y0.len() == 0 {
        let fault = "y needs an entry or more, its slope as many, and both a batch that broadcasts with that of a time";
        return Err(call.mistake(ErrorKind::Shape, fault));
    }
    Ok(Point { t, y: y0.clone(), slope })
}
