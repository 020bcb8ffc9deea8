//! The conditions that rules are subject to.

use super::SHORT_CHAIN;
use crate::graph::{Facts, Method};
use crate::rewrite::analysis::{Known, Role};

#[derive(Clone, Copy)]
pub struct Guard {
    /// How a plan gives it as a reason, after the variables' names. None for one that only bounds the search.
    pub words: Option<&'static str>,
    pub holds: fn(&[&Known]) -> bool,
}

const fn fact(words: &'static str, holds: fn(&[&Known]) -> bool) -> Guard {
    Guard { words: Some(words), holds }
}

const fn bound(holds: fn(&[&Known]) -> bool) -> Guard {
    Guard { words: None, holds }
}

pub const SYMMETRIC: Guard = fact("is symmetric", |x| x[0].is_symmetric());
pub const HERMITIAN: Guard =
    fact("is Hermitian", |x| x[0].facts.is_hermitian() && x[0].ty.core.ty.is_complex());
/// Its transpose is its adjoint, and its square is not negative.
pub const REAL: Guard = bound(|x| x[0].ty.core.ty.is_real());
pub const SEMIDEFINITE: Guard =
    fact("is positive definite or semidefinite", |x| x[0].facts.is_semidefinite());
pub const DOMINANT: Guard = fact("is diagonally dominant", |x| x[0].facts.is_dominant());
pub const PERMUTATION: Guard = fact("is a permutation", |x| x[0].facts.is_permutation());
pub const ORTHOGONAL: Guard =
    fact("is orthogonal", |x| x[0].facts.is_orthogonal() && !x[0].facts.is_permutation());
pub const IDENTITY: Guard = fact("is the identity", |x| x[0].role == Role::Identity);

/// A scale may be there to keep a product in range, as in (X·D)ᵀ(X·D) where D holds the reciprocals of the columns'
/// sizes. So no rule moves one, be it a scalar or a diagonal matrix.
pub const NO_SCALE: Guard = bound(|x| x.iter().all(|x| !x.is_scale()));

/// To solve with each factor of any other product would pivot on matrices that were never written: those of D·A
/// on the unscaled A. A scale may part only from an orthogonal factor, which changes no size.
pub const FACTORED: Guard = fact("are triangular, orthogonal or products of such", |x| {
    let stays = |scale: &Known, other: &Known| !scale.is_scale() || other.facts.is_orthogonal();
    x[0].factored && x[1].factored && stays(x[0], x[1]) && stays(x[1], x[0])
});

/// Pivots that suit A may not suit Aᵀ. Where both are written, [`crate::rewrite::sharing`] finds pivots for both.
pub const UNPIVOTED: Guard = bound(|x| !Method::best(x[0].ty.core, for_solving(x[0].facts)).pivots());

pub const SCALAR: Guard = bound(|x| x[0].ty.core.is_scalar());
pub const MATRIX: Guard = bound(|x| x.iter().all(|x| !x.ty.core.is_scalar()));
/// Held entry by entry, where an inverse, row swaps or a sparse matrix is only applied.
pub const ENTRIES: Guard =
    bound(|x| x.iter().all(|x| !matches!(x.role, Role::Inverse | Role::Swaps | Role::Sparse(_))));
/// With no factor I ± X, and with one.
pub const PLAIN: Guard = bound(|x| !x[0].updates);
pub const UPDATING: Guard = bound(|x| x[0].updates);
pub const SHORT: Guard =
    bound(|x| x.iter().fold(0, |sum: u32, x| sum.saturating_add(x.factors)) <= SHORT_CHAIN);
/// The product of the last two has the shape of the first.
pub const CONFORMING: Guard =
    bound(|x| (x[0].ty.core.rows, x[0].ty.core.cols) == (x[1].ty.core.rows, x[2].ty.core.cols));
/// The product of the two is square.
pub const CLOSED: Guard = bound(|x| x[0].ty.core.rows == x[1].ty.core.cols);

/// The facts that choose a solver. Cholesky suits a semidefinite matrix too, as a breakdown is reported.
pub fn for_solving(facts: Facts) -> Facts {
    match facts.is_semidefinite() {
        true => facts.and(Facts::promised(crate::Structure::PositiveDefinite)),
        false => facts,
    }
}

/// Facts beyond its band give the matrix another solver.
pub const SPECIAL: Guard = bound(|x| {
    Method::best(x[0].ty.core, for_solving(x[0].facts)) != Method::best(x[0].ty.core, Facts::default())
});
