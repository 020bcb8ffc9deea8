//! Determinants, from the factors that solves use.

use super::permutation::Swaps;
use super::{cholesky, thomas};
use crate::graph::{Binary, Id, Method, Op, Results, Routine, Writer};

pub(super) fn value(w: &mut Writer, method: Method, a: Id) -> Id {
    let (results, is_root) = of_factor(w, method, a, false);
    if is_root { w.binary(Binary::Mul, results["det"], results["det"]) } else { results["det"] }
}

pub(super) fn sign_and_log(w: &mut Writer, method: Method, a: Id) -> (Id, Id) {
    let (results, is_root) = of_factor(w, method, a, true);
    (
        results["sign"],
        if is_root { w.with_number(Binary::Mul, results["log_abs"], 2.0) } else { results["log_abs"] },
    )
}

/// The results of [`Routine::Determinant`], and whether they are those of the determinant's square root.
fn of_factor(w: &mut Writer, method: Method, a: Id, logarithm: bool) -> (Results, bool) {
    let (routine, core) = (Routine::Determinant { logarithm }, w[a].ty.core);
    if let Some(Swaps { pivots, .. }) = Swaps::find(w, a) {
        let ones = w.add(Op::fill(1.0, core.ty, core.rows, 1), &[]);
        return (w.routine(routine, &[ones, pivots]), false);
    }
    let pivoted = |factors: Results| (factors["lu"], Some(factors["pivots"]));
    let (factor, pivots) = match method {
        Method::Lu | Method::Permutation => pivoted(w.routine(Routine::Lu, &[a])),
        Method::Cholesky | Method::BandCholesky => (cholesky(w, a)["l"], None),
        Method::Thomas => (thomas(w, a), None),
        Method::TridiagonalLu | Method::BandLu => pivoted(w.routine(Routine::BandLu, &[a])),
        Method::Triangular => (a, None),
        Method::CyclicReduction | Method::Qr | Method::Eigh | Method::Svd | Method::Eig => {
            unreachable!("{method:?} serves no determinant")
        }
    };
    let operands: Vec<Id> = [w.add(Op::Diagonal(0), &[factor])].into_iter().chain(pivots).collect();
    (w.routine(routine, &operands), matches!(method, Method::Cholesky | Method::BandCholesky))
}
