//! What a fit gives back, and its derivatives.

use super::Settings;
use super::marquardt::Search;
use super::model::Model;
use crate::graph::Op;
use crate::tensor::{Call, Value};
use crate::{FailureKind, Matrix, Real, Scalar, Tensor, Vector, hessian};

/// A fit's lazy results. Evaluate them together, so that it runs once.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<T: Real> {
    /// The parameters, failed for each system that has not converged.
    pub x: Vector<T>,
    /// The sum of the squares of the residuals at `x`.
    pub cost: Scalar<T>,
    /// The steps that each system tried.
    pub iterations: Scalar<T>,
    /// (JᵀJ)⁻¹·cost / (m − n), for m residuals and n parameters. It takes no account of bounds.
    ///
    /// It fails with `x`, and by itself as `Singular` if m ≤ n or the columns of J are dependent to within rounding.
    pub covariance: Matrix<T>,
}

impl<T: Real> Solution<T> {
    pub(super) fn of_mistake(mistake: Value) -> Solution<T> {
        let (x, cost, iterations) =
            (mistake.clone().typed(), mistake.clone().typed(), mistake.clone().typed());
        Solution { x, cost, iterations, covariance: mistake.typed() }
    }

    pub(super) fn new(
        search: &Search<T>,
        iterations: Scalar<T>,
        m: usize,
        was_within: Scalar<bool>,
    ) -> Solution<T> {
        let model = &search.model;
        let faults = [
            (!was_within, FailureKind::OutOfRange),
            (!model.is_sound(), FailureKind::NotFinite),
            (!&search.has_converged, FailureKind::NotConverged),
        ];
        Solution {
            x: failing(&model.x, &faults),
            // The cost of a last iterate is still its cost.
            cost: failing(&model.size.powi(2), &faults[..2]),
            iterations: iterations.detach(),
            covariance: failing(&covariance(model, m), &faults),
        }
    }

    /// The same values, with the derivatives of a minimum and none from the steps that found it.
    ///
    /// A Newton step from the minimum goes nowhere, but its derivative is the one that the implicit function theorem
    /// gives. A second step makes the second and third derivatives right too.
    pub(super) fn differentiable(
        self,
        call: Call,
        residuals: &impl Fn(&Vector<T>) -> Vector<T>,
        settings: &Settings<T>,
    ) -> Solution<T> {
        fn with<T: Real, const R: usize>(
            call: Call,
            x: &Tensor<T, R>,
            surrogate: &Tensor<T, R>,
        ) -> Tensor<T, R> {
            call.step(Op::Surrogate, &[x.value(), surrogate.value()]).typed()
        }
        let cost = |x: &Vector<T>| residuals(x).powi(2).sum();
        let free = settings.free(&self.x, &hessian(&self.x, cost).1).detach();
        let newton = |x: &Vector<T>| {
            let (_, g, h) = hessian(x, cost);
            let h = free.outer(&free).eq(T::one()).select(h, Matrix::eye(x.len()));
            x - h.solve(&free.eq(T::one()).select(g, T::zero()))
        };
        // A parameter that presses against a bound moves with it.
        let held = free.eq(T::one()).select(&self.x, settings.clamp(self.x.clone()));
        let x = with(call, &self.x, &newton(&newton(&held)));
        let covariance = covariance(&Model::at(&x, residuals), residuals(&x).len());
        Solution {
            cost: with(call, &self.cost, &cost(&x)),
            covariance: with(call, &self.covariance, &covariance),
            iterations: self.iterations,
            x,
        }
    }
}

/// A result, failed by the first fault that holds, and with no derivative.
fn failing<T: Real, const R: usize>(
    x: &Tensor<T, R>,
    faults: &[(Scalar<bool>, FailureKind)],
) -> Tensor<T, R> {
    faults.iter().fold(x.clone(), |x, (mask, kind)| x.fail_where(mask, *kind)).detach()
}

fn covariance<T: Real>(model: &Model<T>, m: usize) -> Matrix<T> {
    let (c, r, n) = (Scalar::<T>::constant, model.r(), model.x.len());
    // Entry j of the diagonal of R is how far column j of J lies from the span of those before it.
    let rounding = model.column_norms() * (c((m * n) as f64).sqrt() * T::epsilon());
    let is_singular = r.diagonal(0).abs().le(rounding).any() | Scalar::from(m <= n);
    let root = r.solve(&(Matrix::eye(n) * (&model.size / c(m.saturating_sub(n) as f64).sqrt()))).opaque();
    root.dot(&root.t()).fail_where(&is_singular, FailureKind::Singular)
}
