//! What a solver is told, and what it gives back.

use std::marker::PhantomData;

use crate::{Real, Scalar, Vector};

/// How accurate the steps are, and how many a system may take.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings<T: Real = f64> {
    pub(super) relative: f64,
    pub(super) absolute: f64,
    pub(super) max_steps: usize,
    precision: PhantomData<T>,
}

impl<T: Real> Default for Settings<T> {
    fn default() -> Self {
        let relative = T::epsilon().sqrt().to_f64().unwrap_or_default();
        Settings { relative, absolute: relative / 1000.0, max_steps: 100_000, precision: PhantomData }
    }
}

impl<T: Real> Settings<T> {
    /// Tolerances of √ε and √ε / 1000, and at most 100,000 steps.
    pub fn new() -> Self {
        Self::default()
    }

    /// A step is accepted if the root mean square of errorᵢ / (`absolute` + `relative`·|yᵢ|) is at most 1.
    pub fn tolerances(self, relative: impl Real, absolute: impl Real) -> Self {
        let [relative, absolute] = [relative.to_f64(), absolute.to_f64()].map(|x| x.unwrap_or(f64::NAN));
        Settings { relative, absolute, ..self }
    }

    /// The most steps that a system may try, accepted or not, over all the times.
    pub fn max_steps(self, max_steps: usize) -> Self {
        Settings { max_steps, ..self }
    }
}

/// A solver's lazy results. Evaluate them together, so that it runs once.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<T: Real> {
    /// The solution at each time, which is its last batch axis.
    pub y: Vector<T>,
    /// The steps that each system tried.
    pub steps: Scalar<T>,
}
