//! Stabilised biconjugate gradients (van der Vorst).

use super::restart::{ratio, solve};
use super::{Operator, Settings, Solution};
use crate::Vector;
use crate::graph::KrylovMethod;
use crate::tensor::Field;

/// Solves A·x = b for any A, with two products a step and no transpose.
#[track_caller]
pub fn bicgstab<T: Field>(a: impl Operator<T>, b: &Vector<T>, settings: &Settings<T>) -> Solution<T> {
    solve(KrylovMethod::Bicgstab, &a, b, settings, |run| {
        let shadow = &run.r.conj();
        run.iterate((run.r.clone(), shadow.dot(&run.r)), |(x, r, _), (p, rho)| {
            let y = run.precondition(p);
            let v = run.scaled(a.apply(&y));
            let alpha = ratio(rho, &shadow.dot(&v));
            let s = r - &alpha * &v;

            // If the half step has solved the system, this is 0/0, and `ratio` makes it the harmless 0.
            let z = run.precondition(&s);
            let t = run.scaled(a.apply(&z));
            let omega = ratio(&t.conj().dot(&s), &t.conj().dot(&t));
            let x = x + &alpha * y + &omega * z;
            let r = s - &omega * t;

            let next_rho = shadow.dot(&r);
            let beta = ratio(&next_rho, rho) * ratio(&alpha, &omega);
            let p = &r + beta * (p - &omega * v);
            ((x, r, alpha.eq(T::default()) | omega.eq(T::default())), (p.named("p"), next_rho.named("rho")))
        })
    })
}
