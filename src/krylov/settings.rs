//! What a solver is told, and what it gives back.

use std::fmt;
use std::sync::Arc;

use crate::tensor::Field;
use crate::{Real, Scalar, Vector};

/// When a solver stops, where it starts, and how it is preconditioned.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings<T: Field> {
    pub(super) tolerance: f64,
    pub(super) max_iterations: Option<usize>,
    pub(super) jacobi: bool,
    pub(super) preconditioner: Option<Preconditioner<T>>,
    pub(super) initial_guess: Option<Vector<T>>,
}

type Approximation<T> = dyn Fn(&Vector<T>) -> Vector<T> + Send + Sync;

/// A user's approximation of A⁻¹.
#[derive(Clone)]
pub(super) struct Preconditioner<T>(pub Arc<Approximation<T>>);

impl<T> fmt::Debug for Preconditioner<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a closure")
    }
}

impl<T: Field> Default for Settings<T> {
    fn default() -> Self {
        let tolerance = T::TY.round(T::TY.limits().epsilon.sqrt());
        Settings { tolerance, max_iterations: None, jacobi: false, preconditioner: None, initial_guess: None }
    }
}

impl<T: Field> Settings<T> {
    /// A tolerance of √ε, at most 10 steps for each unknown, no preconditioner and a start from zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// A system is solved once ‖b − A·x‖ ≤ `tolerance` · ‖b‖.
    pub fn tolerance(self, tolerance: impl Real) -> Self {
        Settings { tolerance: tolerance.to_f64().unwrap_or(f64::NAN), ..self }
    }

    /// The most steps that a system may take.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Settings { max_iterations: Some(max_iterations), ..self }
    }

    /// Whether to precondition by the diagonal, which needs a matrix and not a closure. A zero there counts as 1.
    pub fn jacobi(self, jacobi: bool) -> Self {
        Settings { jacobi, ..self }
    }

    /// Preconditions by a closure that gives about A⁻¹·r, in place of [`jacobi`](Self::jacobi). For `cg` it must be
    /// symmetric and positive definite. `bicg` would need its transpose, so there it is a mistake.
    pub fn preconditioner(self, apply: impl Fn(&Vector<T>) -> Vector<T> + Send + Sync + 'static) -> Self {
        Settings { preconditioner: Some(Preconditioner(Arc::new(apply))), ..self }
    }

    /// Whether the diagonal preconditions.
    pub(super) fn uses_diagonal(&self) -> bool {
        self.jacobi && self.preconditioner.is_none()
    }

    /// Where to start.
    pub fn initial_guess(self, x: &Vector<T>) -> Self {
        Settings { initial_guess: Some(x.clone()), ..self }
    }
}

/// A solver's lazy results. Evaluate them together, so that it runs once.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<T: Field> {
    /// The solution, failed for each system that broke down or did not converge.
    pub x: Vector<T>,
    /// The steps that each system took.
    pub iterations: Scalar<T::Part>,
    /// The true residual as the tolerance measures it, ‖b − A·x‖ / ‖b‖, or 0 if `b` is zero.
    pub residual: Scalar<T::Part>,
}
