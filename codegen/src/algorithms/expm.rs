//! The matrix exponential, by scaling and squaring with a Padé approximant.
//!
//! All systems share one degree, since no algorithm branches on data, and each has its own scaling.
//!
//! One large entry forces many halvings, after which 1 + aᵢᵢ would round the others away. So the identity is kept
//! apart, as `expm1` keeps it: the exponential is F + diag(σ), where σᵢ is 1 until entry i has decayed, and then 0.

use super::balance::{HEADROOM, balance, norm};
use super::pivot::unless_failed;
use super::{Core, Matrix, lu, triangular};
use crate::Schedule;
use crate::ir::team::{Array, Expr, Var};
use crate::ir::{Binary, Builder, Counter, Failure};

/// More than any finite matrix needs.
const MOST_SQUARINGS: usize = 1100;
/// What flop counts assume.
const TYPICAL_SQUARINGS: usize = 2;
/// Below this norm, balancing could save few squarings.
const BALANCED_NORM: f64 = 256.0;

pub(super) fn flops(a: Core) -> u64 {
    let products = a.ty.limits().pade.0.div_ceil(2) + TYPICAL_SQUARINGS;
    let solve = lu::factor_flops(a).saturating_add(triangular::flops(a, a.cols as u64));
    solve.saturating_add((2.0 * products as f64 * (a.rows as f64).powi(3)) as u64)
}

/// Overwrites `a` with its exponential, and gives the status.
pub(super) fn exponentiate(b: &mut Builder, schedule: &Schedule, a: Matrix) -> Var {
    let f = a.array;
    let written = norm(b, f);
    let status = b.var("status", (!written.get().is_finite()).select(Failure::NotFinite.into(), 0.0));
    // To shrink what is smaller than 1 saves no squaring.
    let d = balance(b, f, 1.0, written.get().gt(BALANCED_NORM * HEADROOM) & written.get().is_finite());
    // Undoing the balance magnifies entries that only high powers reach. A margin of n keeps those accurate.
    let balanced = norm(b, f);
    let padded = ((balanced + HEADROOM) * (4 * f.rows) as f64).binary(Binary::Min, written);
    let size = b.var("size", padded.binary(Binary::Max, balanced));
    let halvings = halve(b, f, size, status);

    let spare = pade(b, schedule, a);
    let sigma = square(b, (f, spare), halvings);
    b.fill(f, |_, i, j| {
        let identity = Expr::index(i).equals(Expr::index(j)).select(sigma.at(i, 0), 0.0);
        f.at(i, j) * (d.at(i, 0) * d.at(j, 0).exact_recip()) + identity
    });
    status
}

/// Halves `a` until the approximant is accurate for a norm of `size`, and gives the number of halvings.
fn halve(b: &mut Builder, a: Array, size: Var, status: Var) -> Var {
    b.comment("Scaling");
    let (number, bound) = (|value| Expr::literal(size.ty, value), a.ty.limits().pade.1 * HEADROOM);
    let (scale, halvings) =
        (b.var("scale", unless_failed(status, number(1.0))), b.var("halvings", number(0.0)));
    let large = b.var("large", (size * scale).gt(bound));
    b.repeat("halving", 0..MOST_SQUARINGS, large, |b, _| {
        b.assign(scale, large.get().select(scale * 0.5, scale));
        b.assign(halvings, large.get().select(halvings + 1.0, halvings));
        b.assign(large, (size * scale).gt(bound));
    });
    b.fill(a, |_, i, j| a.at(i, j) * scale);
    halvings
}

/// Overwrites `a` with exp(A) − I, and gives an array of its shape that is no longer needed.
fn pade(b: &mut Builder, schedule: &Schedule, a: Matrix) -> Array {
    b.comment("Pade approximant less I: (V - U)^-1 2U, with the even terms in V and the odd ones in U = A W");
    let (x, ty) = (a.array, a.core.ty);
    let [square, v, w] = ["square", "v", "w"].map(|name| b.local(name, ty, x.rows, x.cols));
    let multiply = |b: &mut Builder, to: Array, sides: [Array; 2]| {
        b.fill(to, |b, i, j| plus_product(b, Expr::literal(ty, 0.0), sides, (i, j)));
    };
    let c = coefficients(ty.limits().pade.0);
    multiply(b, square, [x, x]);
    let mut powers = vec![square];
    while 2 * powers.len() + 2 < c.len() {
        let next = b.local("power", ty, x.rows, x.cols);
        multiply(b, next, [powers[powers.len() - 1], square]);
        powers.push(next);
    }
    for (sum, parity) in [(v, 0), (w, 1)] {
        b.fill(sum, |_, i, j| {
            let constant = Expr::index(i).equals(Expr::index(j)).select(Expr::literal(ty, c[parity]), 0.0);
            let terms = powers.iter().zip(c[parity + 2..].iter().step_by(2));
            terms.fold(constant, |sum, (power, c)| sum + power.at(i, j) * *c)
        });
    }
    let u = square;
    multiply(b, u, [x, w]);
    b.fill(x, |_, i, j| u.at(i, j) * 2.0);
    b.fill(v, |_, i, j| v.at(i, j) - u.at(i, j));
    // The denominator is well conditioned, and NaN only in a system that has failed already.
    lu::eliminate(b, schedule, Matrix::new(v, a.core), x);
    u
}

/// Squares F + I so many times, and gives the σ for which the result is F + diag(σ).
fn square(b: &mut Builder, (f, next): (Array, Array), times: Var) -> Array {
    b.comment("Squaring: (F + S)^2 = F F + S F + F S + S, where S = diag(sigma) holds ones and zeros");
    let sigma = b.local("sigma", times.ty, f.rows, 1);
    b.fill(sigma, |_, _, _| Expr::literal(times.ty, 1.0));
    let active = b.var("active", times.get().gt(0.0));
    b.repeat("squaring", 0..MOST_SQUARINGS, active, |b, _| {
        b.parallel("i", 0..f.rows, |b, i| {
            let taken = b.var("taken", f.at(i, i).re().lt(-0.5).select(sigma.at(i, 0), 0.0));
            b.store(f, i, i, f.at(i, i) + taken);
            b.subtract(sigma, i, 0, taken.get());
        });
        b.fill(next, |b, i, j| {
            let weight = b.var("weight", sigma.at(i, 0) + sigma.at(j, 0));
            // An entry that has overflowed must not meet a zero.
            plus_product(b, weight.get().gt(0.0).select(weight * f.at(i, j), 0.0), [f, f], (i, j))
        });
        b.fill(f, |_, i, j| active.get().select(next.at(i, j), f.at(i, j)));
        b.assign(times, times - 1.0);
        b.assign(active, times.get().gt(0.0));
    });
    sigma
}

/// The numerator's coefficients, from the constant term up.
fn coefficients(degree: usize) -> Vec<f64> {
    let next = |c: &mut f64, k: usize| {
        let ratio = (degree - k) as f64 / ((2 * degree - k) * (k + 1)) as f64;
        Some(std::mem::replace(c, *c * ratio))
    };
    (0..=degree).scan(1.0, next).collect()
}

/// `start` plus entry (i, j) of `left`·`right`.
fn plus_product(b: &mut Builder, start: Expr, [left, right]: [Array; 2], (i, j): (Counter, Counter)) -> Expr {
    b.reduce("sum", (Binary::Add, start), 0..left.cols, |_, k| left.at(i, k) * right.at(k, j)).get()
}
