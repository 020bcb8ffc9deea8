//! What a fit is told.

use crate::tensor::{Call, Value};
use crate::{ErrorKind, Real, Scalar, Tensor, Vector};

/// When a fit stops, and where its parameters may lie.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings<T: Real = f64> {
    pub(super) tolerance: f64,
    pub(super) max_iterations: Option<usize>,
    bounds: Option<[Vector<T>; 2]>,
}

impl<T: Real> Default for Settings<T> {
    fn default() -> Self {
        Settings {
            tolerance: T::epsilon().sqrt().to_f64().unwrap_or_default(),
            max_iterations: None,
            bounds: None,
        }
    }
}

impl<T: Real> Settings<T> {
    /// A tolerance of √ε, at most 100·(n + 1) steps for n parameters, and no bounds.
    pub fn new() -> Self {
        Self::default()
    }

    /// A system has converged once a step can change its cost, or its scaled parameters, by no more than this
    /// fraction. These are MINPACK's `ftol` and `xtol`. A stall at the level of rounding is convergence too.
    pub fn tolerance(self, tolerance: impl Real) -> Self {
        Settings { tolerance: tolerance.to_f64().unwrap_or(f64::NAN), ..self }
    }

    /// The most steps that a system may try, accepted or not. Each evaluates the model once.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Settings { max_iterations: Some(max_iterations), ..self }
    }

    /// Keeps each parameter from `low` to `high`, which may be infinite. Equal bounds fix it.
    pub fn bounds(self, low: &Vector<T>, high: &Vector<T>) -> Self {
        Settings { bounds: Some([low.clone(), high.clone()]), ..self }
    }

    /// The lower and the upper bounds, if there are any.
    pub(super) fn limits(&self) -> impl Iterator<Item = &Vector<T>> {
        self.bounds.iter().flatten()
    }

    /// Whether `x` is within the bounds.
    pub(super) fn hold(&self, x: &Vector<T>) -> Scalar<bool> {
        let within = |[low, high]: &[Vector<T>; 2]| (x.ge(low) & x.le(high)).all();
        self.bounds.as_ref().map_or(Scalar::from(true), within)
    }

    /// The nearest point within the bounds.
    pub(super) fn clamp(&self, x: Vector<T>) -> Vector<T> {
        let Some([low, high]) = &self.bounds else { return x };
        x.le(low).select(low, x.ge(high).select(high, &x))
    }

    /// 0 for each parameter that lies on a bound and that the `gradient` of the cost presses against it, and else 1.
    pub(super) fn free(&self, x: &Vector<T>, gradient: &Vector<T>) -> Vector<T> {
        let Some([low, high]) = &self.bounds else { return Vector::ones(x.len()) };
        (!(x.le(low) & gradient.ge(T::zero()) | x.ge(high) & gradient.le(T::zero()))).cast()
    }

    /// What is wrong with a call, given its start and the residuals there.
    #[track_caller]
    pub(super) fn mistake(&self, x0: &Vector<T>, residuals: &Vector<T>) -> Option<Value> {
        let operands: Vec<_> = [x0, residuals].into_iter().chain(self.limits()).map(Tensor::value).collect();
        let call = Call::new("least_squares", &operands);
        let (kind, fault) = if call.batch().is_none() {
            (ErrorKind::Shape, "the batch axes of the start, its residuals and the bounds do not broadcast")
        } else if self.limits().any(|bound| bound.len() != x0.len()) {
            (ErrorKind::Shape, "each bound needs an entry for each parameter")
        } else if x0.len() == 0 || residuals.len() == 0 {
            (ErrorKind::Shape, "a fit needs a parameter and a residual")
        } else if self.tolerance.is_nan() || self.tolerance < 0.0 {
            (ErrorKind::Argument, "the tolerance must be zero or more")
        } else {
            return None;
        };
        Some(call.mistake(kind, fault))
    }
}
