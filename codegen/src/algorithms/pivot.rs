//! What every solver does with a pivot: judge it, and divide by it.

use super::Matrix;
use crate::ir::team::{Expr, Var};
use crate::ir::{Binary, Builder, Failure, Index, Ty};

/// The status that a pivot gives. No test is relative to a norm: badly scaled is not singular.
pub(super) fn judge(pivot: Expr, otherwise: Expr) -> Expr {
    let if_nonzero = pivot.clone().is_finite().select(otherwise, Expr::from(Failure::NotFinite));
    pivot.equals(0.0).select(Failure::Singular.into(), if_nonzero)
}

/// Updates the `status` of an elimination with its next pivot.
pub(super) fn judge_next(b: &mut Builder, status: Var, pivot: Var) {
    let own = judge(pivot.get(), Expr::literal(Ty::Status, 0.0));
    b.assign(status, status.get().binary(Binary::OrElse, own));
}

/// The status of the first bad pivot on the diagonal of `u`.
pub(super) fn judge_diagonal(b: &mut Builder, u: Matrix) -> Var {
    let n = u.core.rows.min(u.core.cols);
    let status = b.var("status", Expr::literal(Ty::Status, 0.0));
    b.sequence("step", 0..n, |b, step| {
        let k = Index::from(n) - 1 - step;
        let pivot = b.var("pivot", u.at(&k, &k));
        b.assign(status, judge(pivot.get(), status.get()));
    });
    status
}

/// The status that a pivot of Cholesky gives.
pub(super) fn judge_definite(b: &mut Builder, pivot: Expr) -> Expr {
    let pivot = b.share("pivot", pivot);
    let if_finite = pivot
        .clone()
        .gt(0.0)
        .select(Expr::literal(Ty::Status, 0.0), Expr::from(Failure::NotPositiveDefinite));
    pivot.is_finite().select(if_finite, Expr::from(Failure::NotFinite))
}

/// The pivot, or 1 in place of zero. Below a zero pivot all is zero already, and must stay so for `det` and `lu`.
pub(super) fn unless_zero(pivot: Expr) -> Expr {
    pivot.clone().equals(0.0).select(Expr::literal(pivot.ty, 1.0), pivot)
}

/// `value`, or NaN if the system has failed.
pub(super) fn unless_failed(status: Var, value: Expr) -> Expr {
    status.get().equals(0.0).select(value, f64::NAN)
}

/// Division by a pivot.
#[derive(Clone, Copy)]
pub(super) enum Divisor {
    /// A correctly rounded division.
    Exact(Var),
    /// One division for many dividends. The reciprocal of a subnormal pivot would overflow, so such a pivot
    /// and its dividends are first scaled by a power of two, which is exact.
    Reciprocal { scale: Var, inverse: Var },
    /// A reciprocal that is known to be finite.
    Inverse(Var),
}

impl Divisor {
    /// Prepares to divide about `dividends` numbers by `pivot`.
    pub(super) fn new(b: &mut Builder, pivot: Expr, dividends: usize) -> Divisor {
        if dividends <= 1 && pivot.ty.is_real() {
            Divisor::Exact(b.var("pivot", pivot))
        } else {
            Divisor::reciprocal(b, pivot)
        }
    }

    pub(super) fn reciprocal(b: &mut Builder, pivot: Expr) -> Divisor {
        let [scale, inverse] = Divisor::scale_and_inverse(b, pivot);
        Divisor::Reciprocal { scale, inverse }
    }

    /// The same with no division, which on a GPU has a branch. The scale brings any pivot to between 2 and 4, so the
    /// quotients must stay that far clear of overflow. A pivot that is zero or not finite gives NaN.
    pub(super) fn normalised(b: &mut Builder, pivot: Expr) -> Divisor {
        Divisor::scaled(b, pivot, |scale| scale)
    }

    /// The same for any quotients, at the cost of one more multiplication: the scale brings the pivot just under 1.
    pub(super) fn under_one(b: &mut Builder, pivot: Expr) -> Divisor {
        Divisor::scaled(b, pivot, |scale| scale * 0.25)
    }

    fn scaled(b: &mut Builder, pivot: Expr, adjust: fn(Expr) -> Expr) -> Divisor {
        let [scale, inverse] = Divisor::near_one(b, pivot, adjust);
        Divisor::Reciprocal { scale, inverse }
    }

    fn near_one(b: &mut Builder, pivot: Expr, adjust: fn(Expr) -> Expr) -> [Var; 2] {
        let pivot = b.share("pivot", pivot);
        let scale = b.var(
            "scale",
            adjust((pivot.clone().larger_part() + pivot.ty.limits().min_positive).normaliser()),
        );
        [scale, b.var("inverse", (pivot * scale).reciprocal())]
    }

    /// The two factors of [`Divisor::reciprocal`].
    pub(super) fn scale_and_inverse(b: &mut Builder, pivot: Expr) -> [Var; 2] {
        let pivot = b.var("pivot", pivot);
        if pivot.ty.is_complex() {
            // Its reciprocal needs the square of its modulus.
            return Divisor::near_one(b, pivot.get(), |scale| scale * 0.125);
        }
        let subnormal = pivot.get().abs().lt(pivot.ty.limits().min_positive);
        let scale =
            b.var("scale", subnormal.select(Expr::literal(pivot.ty, pivot.ty.limits().epsilon.recip()), 1.0));
        [scale, b.var("inverse", (pivot * scale).recip())]
    }

    pub(super) fn divide(self, dividend: Expr) -> Expr {
        match self {
            Divisor::Exact(pivot) => dividend / pivot,
            Divisor::Reciprocal { scale, inverse } => dividend * scale * inverse,
            Divisor::Inverse(inverse) => dividend * inverse,
        }
    }
}
