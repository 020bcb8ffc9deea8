//! Conjugate gradients (Hestenes and Stiefel).

use super::restart::{ratio, solve};
use super::{Operator, Settings, Solution};
use crate::Vector;
use crate::graph::KrylovMethod;
use crate::tensor::Field;

/// Solves A·x = b for a symmetric or Hermitian positive definite A, with one product a step.
#[track_caller]
pub fn cg<T: Field>(a: impl Operator<T>, b: &Vector<T>, settings: &Settings<T>) -> Solution<T> {
    solve(KrylovMethod::Cg, &a, b, settings, |run| {
        let z = run.precondition(&run.r);
        let rho = run.r.conj().dot(&z);
        run.iterate((z, rho), |(x, r, _), (p, rho)| {
            let q = run.scaled(a.apply(p));
            let alpha = ratio(rho, &p.conj().dot(&q));
            let x = x + &alpha * p;
            let r = r - &alpha * q;

            let z = run.precondition(&r);
            let next_rho = r.conj().dot(&z);
            let p = z + ratio(&next_rho, rho) * p;
            ((x, r, alpha.eq(T::default())), (p.named("p"), next_rho.named("rho")))
        })
    })
}
