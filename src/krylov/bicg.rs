//! Biconjugate gradients (Fletcher).

use super::restart::{ratio, solve};
use super::{Settings, Solution};
use crate::graph::KrylovMethod;
use crate::tensor::Field;
use crate::{Matrix, Vector};

/// Solves A·x = b for any A, with a product by A and one by Aᵀ a step.
#[track_caller]
pub fn bicg<T: Field>(a: &Matrix<T>, b: &Vector<T>, settings: &Settings<T>) -> Solution<T> {
    solve(KrylovMethod::Bicg, a, b, settings, |run| {
        let (z, shadow) = (run.precondition(&run.r), run.r.conj());
        let rho = shadow.dot(&z);
        run.iterate(
            (z, shadow.clone(), run.precondition(&shadow), rho),
            |(x, r, _), (p, shadow_r, shadow_p, rho)| {
                let q = run.scaled(a.dot(p));
                let alpha = ratio(rho, &shadow_p.dot(&q));
                let x = x + &alpha * p;
                let r = r - &alpha * q;
                let shadow_r = shadow_r - &alpha * run.scaled(a.t().dot(shadow_p));

                let z = run.precondition(&r);
                let next_rho = shadow_r.dot(&z);
                let beta = ratio(&next_rho, rho);
                let p = z + &beta * p;
                let shadow_p = run.precondition(&shadow_r) + beta * shadow_p;
                (
                    (x, r, alpha.eq(T::default())),
                    (
                        p.named("p"),
                        shadow_r.named("shadow r"),
                        shadow_p.named("shadow p"),
                        next_rho.named("rho"),
                    ),
                )
            },
        )
    })
}
