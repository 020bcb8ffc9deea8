//! Solves, by each method.

use super::permutation::Swaps;
use super::{cholesky, covering, thomas};
use crate::graph::{Band, Id, Method, Op, Routine, Structure, Writer};

/// A⁻¹·b or A⁻ᵀ·b. If this is the `sole_use` of the factors, they need not be kept. Pivots are those of A either way.
pub(super) fn solve(
    w: &mut Writer,
    method: Method,
    (a, transposed): (Id, bool),
    b: Id,
    sole_use: bool,
) -> Id {
    let oriented = |w: &mut Writer, transposed| if transposed { w.add(Op::Transpose, &[a]) } else { a };
    if let Some(p) = Swaps::find(w, a) {
        return if transposed { p } else { p.t() }.times(w, b);
    }
    let sole_use = sole_use && !(transposed && method.pivots());
    let at_once = sole_use && w[b].ty.core.cols == 1;
    let in_one_pass = |w: &mut Writer, routine| {
        let a = oriented(w, transposed);
        let a = covering(w, a, Band::TRIDIAGONAL);
        w.routine(routine, &[a, b])["x"]
    };
    match method {
        Method::Lu if sole_use => w.routine(Routine::Eliminate, &[a, b])["x"],
        Method::Lu => {
            let factors = w.routine(Routine::Lu, &[a]);
            w.routine(Routine::LuSolve { transposed }, &[factors["lu"], factors["pivots"], b])["x"]
        }
        Method::Cholesky | Method::BandCholesky => {
            let factors = cholesky(w, a);
            // The transpose of a Hermitian matrix is its conjugate.
            let turned = |w: &mut Writer, x: Id| if transposed { w.conj(x) } else { x };
            let b = turned(w, b);
            let x = w.routine(Routine::CholeskySolve, &[factors["l"], factors["inverses"], b])["x"];
            let x = turned(w, x);
            w.add(Op::Fail, &[x, factors["verdict"]])
        }
        Method::Thomas if at_once => in_one_pass(w, Routine::ThomasEliminate),
        Method::TridiagonalLu if at_once => in_one_pass(w, Routine::TridiagonalEliminate),
        Method::CyclicReduction => in_one_pass(w, Routine::CyclicReduction),
        Method::Thomas => {
            let factors = thomas(w, a);
            let factors = if transposed { w.add(Op::Transpose, &[factors]) } else { factors };
            w.routine(Routine::ThomasSolve, &[factors, b])["x"]
        }
        Method::TridiagonalLu | Method::BandLu => {
            let factors = w.routine(Routine::BandLu, &[a]);
            w.routine(Routine::BandLuSolve { transposed }, &[factors["lu"], factors["pivots"], b])["x"]
        }
        Method::Triangular if w[a].ty.core.is_diagonal() => w.routine(Routine::DiagonalSolve, &[a, b])["x"],
        Method::Triangular => {
            let t = oriented(w, transposed);
            let t = covering(w, t, Band::diagonal(0));
            w.routine(Routine::TriangularSolve, &[t, b])["x"]
        }
        Method::Permutation => {
            let inverse = oriented(w, !transposed);
            w.add(Op::Product, &[inverse, b])
        }
        Method::Qr | Method::Eigh | Method::Svd | Method::Eig => unreachable!("{method:?} serves no solve"),
    }
}

/// A⁻¹, whose known zeros are those that [`Op::Inverse`] infers.
pub(super) fn inverse(w: &mut Writer, method: Method, a: Id, sole_use: bool) -> Id {
    let core = w[a].ty.core;
    let identity = w.add(Op::Eye { ty: core.ty, n: core.rows }, &[]);
    let x = solve(w, method, (a, false), identity, sole_use);
    if method != Method::Triangular || core.is_diagonal() {
        return x;
    }
    w.add(Op::Assume(if core.band.low < 0 { Structure::Lower } else { Structure::Upper }), &[x])
}
