//! What the solvers share: scaling, the test on the true residual, restarts and failures.
//!
//! A method sees only A·d = r with ‖r‖ = 1 and ‖A·r‖ near 1, so that no inner product leaves the range of the type,
//! whatever the sizes of A and b. It stops on the residual that its recurrence carries, which drifts from the true one.
//! If the true one then falls short, or the method broke down after making progress, it starts again from there.

use std::f64::consts::LN_2;

use super::{Operator, Settings, Solution};
use crate::graph::{Krylov, KrylovMethod, Op};
use crate::tensor::{Call, Field};
use crate::{ErrorKind, FailureKind, Real, Scalar, State, Tensor, Vector, iterate};

const RESTARTS: usize = 10;

/// One run of a method: A·d = `r`, from d = 0.
pub(super) struct Run<'a, T: Field> {
    pub r: Vector<T>,
    /// The power of two that the user's operator is multiplied by to give A.
    scale: &'a Scalar<T>,
    preconditioner: &'a dyn Fn(&Vector<T>) -> Vector<T>,
    /// The squared residual that is small enough.
    goal: Scalar<T::Part>,
    steps_left: Scalar<T::Part>,
    max_steps: usize,
}

/// How a run ended: the correction d, whether it broke down, and its steps.
pub(super) type Outcome<T> = (Vector<T>, Scalar<bool>, Scalar<<T as Field>::Part>);

/// The state that every method has: the correction d, the residual r, and whether it has broken down.
pub(super) type Progress<T> = (Vector<T>, Vector<T>, Scalar<bool>);

impl<T: Field> Run<'_, T> {
    /// A product with A, given that with the user's operator.
    pub fn scaled(&self, product: Vector<T>) -> Vector<T> {
        product * self.scale
    }

    pub fn precondition(&self, v: &Vector<T>) -> Vector<T> {
        (self.preconditioner)(v)
    }

    /// Applies `step` until the residual is small, the steps run out or it reports a breakdown.
    pub fn iterate<S: State>(
        &self,
        initial: S,
        step: impl Fn(&Progress<T>, &S) -> (Progress<T>, S),
    ) -> Outcome<T> {
        let start = (Vector::zeros(self.r.len()), self.r.clone(), Scalar::from(false));
        let (((d, _, broken), ..), steps) = iterate(
            self.max_steps,
            (start, initial, self.steps_left.clone()),
            |((_, r, broken), _, left)| {
                r.conj().dot(r).real_part().le(&self.goal) | broken | left.le(T::Part::default())
            },
            |(progress, own, left)| {
                let ((d, r, broken), own) = step(progress, own);
                (
                    (d.named("d"), r.named("r"), broken.named("broken")),
                    own,
                    (left - Scalar::constant(1.0)).named("left"),
                )
            },
        );
        (d, broken, steps)
    }
}

/// `numerator / denominator`, or 0 where that is not finite, so that a breakdown leaves the last iterate alone.
pub(super) fn ratio<T: Field>(numerator: &Scalar<T>, denominator: &Scalar<T>) -> Scalar<T> {
    let ratio = numerator / denominator;
    ratio.is_finite().select(&ratio, T::default())
}

/// The power of two nearest to `1 / size`, or 1 if there is none.
fn normaliser<T: Real>(size: &Scalar<T>) -> Scalar<T> {
    let scale = Scalar::constant(0.5).powf((size.ln() / Scalar::constant(LN_2)).round());
    (scale.is_finite() & scale.gt(T::zero())).select(&scale, T::one())
}

#[track_caller]
pub(super) fn solve<T: Field>(
    kind: KrylovMethod,
    a: &impl Operator<T>,
    b: &Vector<T>,
    settings: &Settings<T>,
    method: impl Fn(&Run<T>) -> Outcome<T>,
) -> Solution<T> {
    let name = match kind {
        KrylovMethod::Cg => "cg",
        KrylovMethod::Bicg => "bicg",
        KrylovMethod::Bicgstab => "bicgstab",
    };
    let b = &checked(name, a, b, settings);
    if b.shape().is_err() {
        return Solution { x: b.clone(), iterations: b.length(), residual: b.length() };
    }
    let max_steps = settings.max_iterations.unwrap_or(b.len().saturating_mul(10));
    let (budget, size) = (Scalar::constant(max_steps as f64), b.length());
    let goal = &size * Scalar::constant(settings.tolerance);
    let (zero, widened) = (T::Part::default(), Scalar::<T>::from_real);
    let scale = &widened(&normaliser(&a.apply(&(b / widened(&size))).length()));
    let diagonal = a.matrix().filter(|_| settings.uses_diagonal()).map(|a| (a.diagonal(0) * scale).powi(-1));
    let diagonal = diagonal.map(|inverse| inverse.is_finite().select(&inverse, Scalar::constant(1.0)));
    let preconditioner = &|v: &Vector<T>| match (&settings.preconditioner, &diagonal) {
        (Some(own), _) => own.0(v) / scale,
        (_, Some(inverse)) => v * inverse,
        _ => v.clone(),
    };
    let residual_of = |x: &Vector<T>| b - a.apply(x);

    let (x, r) = match &settings.initial_guess {
        None => (Vector::zeros(b.len()), b.clone()),
        Some(guess) => {
            let x = size.eq(zero).select(T::default(), guess);
            (x.clone(), residual_of(&x))
        }
    };
    let ((x, _, residual, iterations, stuck), _) = iterate(
        RESTARTS,
        (x, r.clone(), r.length(), Scalar::constant(0.0), Scalar::from(false)),
        |(_, _, residual, iterations, stuck)| residual.le(&goal) | iterations.ge(&budget) | stuck,
        |(x, r, residual, iterations, _)| {
            let steps_left = &budget - iterations;
            let (d, broken, steps) = method(&Run {
                r: r / widened(residual),
                scale,
                preconditioner,
                goal: (&goal / residual).powi(2),
                steps_left,
                max_steps,
            });
            let x = x + d * (widened(residual) * scale);
            let r = residual_of(&x);
            let (residual, stuck) =
                (r.length().named("residual"), (broken & steps.le(Scalar::constant(1.0))).named("stuck"));
            (x.named("x"), r.named("r"), residual, (iterations + steps).named("iterations"), stuck)
        },
    );

    let unsolved = !(residual.le(&goal) & residual.is_finite());
    let broken = &unsolved & (stuck | !residual.is_finite());
    let x = x.fail_where(&broken, FailureKind::Breakdown).fail_where(&unsolved, FailureKind::NotConverged);
    let residual = size.eq(zero).select(zero, residual / &size);

    // A derivative sees only what was solved, and none of the steps.
    let (Settings { tolerance, max_iterations, .. }, jacobi) = (settings, settings.uses_diagonal());
    let solver =
        Krylov { method: kind, tolerance: tolerance.to_bits(), max_iterations: *max_iterations, jacobi };
    let (x, call) = (x.detach(), Call::new(name, &[]));
    let image = a.apply(&x);
    let system: Vec<_> =
        [x.value(), b.value(), image.value()].into_iter().chain(a.matrix().map(Tensor::value)).collect();
    let x = call.step(Op::Solved(Box::new(solver)), &system).typed();
    Solution { x, iterations: iterations.detach(), residual: residual.detach() }
}

/// `b`, or a mistake in its place that names the solver and the user's line.
#[track_caller]
fn checked<T: Field>(
    name: &'static str,
    a: &impl Operator<T>,
    b: &Vector<T>,
    settings: &Settings<T>,
) -> Vector<T> {
    let image = a.matrix().is_none().then(|| a.apply(b));
    let approximation = settings.preconditioner.as_ref().map(|own| own.0(b));
    let vectors = || {
        [Some(b), image.as_ref(), approximation.as_ref(), settings.initial_guess.as_ref()]
            .into_iter()
            .flatten()
    };
    let operands: Vec<_> =
        a.matrix().map(Tensor::value).into_iter().chain(vectors().map(Tensor::value)).collect();
    let call = Call::new(name, &operands);
    let fits = a.matrix().is_none_or(|a| (a.nrows(), a.ncols()) == (b.len(), b.len()))
        && vectors().all(|v| v.len() == b.len());
    let (kind, fault) = if !fits || call.batch().is_none() {
        (ErrorKind::Shape, "the operator must be square, and fit the vectors in size and batch")
    } else if settings.tolerance.is_nan() || settings.tolerance < 0.0 {
        (ErrorKind::Argument, "the tolerance must be zero or more")
    } else if settings.preconditioner.is_some() && name == "bicg" {
        (
            ErrorKind::Argument,
            "it needs the transpose of a preconditioner, which a closure does not give; use `bicgstab`",
        )
    } else if settings.uses_diagonal() && a.matrix().is_none() {
        (ErrorKind::Argument, "`jacobi(true)` needs the diagonal of a matrix, which a closure does not give")
    } else {
        return b.clone();
    };
    call.mistake(kind, fault).typed()
}
