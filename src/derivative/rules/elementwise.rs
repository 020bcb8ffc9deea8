//! Functions of one entry, norms, maxima and minima.

use std::f64::consts::FRAC_2_SQRT_PI;

use crate::derivative::expr::{Expr, difference, total};
use crate::graph::{Binary, Op, Unary};

pub(super) fn unary(op: Unary, y: &Expr, x: &Expr, dx: &Expr) -> Option<Expr> {
    let one = || x.number(1.0);
    // √(1 − x²), in a form that stays accurate near ±1.
    let cosine = || ((one() - x) * (one() + x)).unary(Unary::Sqrt);
    let gaussian = || (-(x * x)).unary(Unary::Exp) * FRAC_2_SQRT_PI;
    Some(match op {
        Unary::Floor | Unary::Round | Unary::Normaliser | Unary::Not => return None,
        Unary::Neg => -dx,
        Unary::Conj | Unary::Re | Unary::Im => dx.unary(op),
        Unary::Abs if x.core().ty.is_complex() => (dx * (x.conj() / or_one(y))).re(),
        Unary::Abs => dx * x.equals(0.0).select(x, sign(x)),
        Unary::Sqrt => dx / (y + y),
        Unary::Cbrt => dx / (y * y * 3.0),
        Unary::Exp => dx * y,
        Unary::Expm1 => dx * x.unary(Unary::Exp),
        Unary::Ln => dx / x,
        Unary::Log1p => dx / (x + 1.0),
        Unary::Sin => dx * x.unary(Unary::Cos),
        Unary::Cos => -(dx * x.unary(Unary::Sin)),
        Unary::Tan => dx * (y * y + 1.0),
        Unary::Asin => dx / cosine(),
        Unary::Acos => -(dx / cosine()),
        Unary::Atan => dx / (x * x + 1.0),
        Unary::Sinh => dx * x.unary(Unary::Cosh),
        Unary::Cosh => dx * x.unary(Unary::Sinh),
        Unary::Tanh => dx * ((one() - y) * (one() + y)),
        Unary::Erf => dx * gaussian(),
        Unary::Erfc => -(dx * gaussian()),
    })
}

fn sign(x: &Expr) -> Expr {
    x.number(1.0).binary(Binary::CopySign, x)
}

/// `x`, or 1 where it is zero: the divisor of a quotient that is to be 0 there.
fn or_one(x: &Expr) -> Expr {
    x.equals(0.0).select(&x.number(1.0), x)
}

pub(super) fn binary(op: Binary, y: &Expr, [a, b]: [&Expr; 2], [da, db]: [Option<&Expr>; 2]) -> Option<Expr> {
    let times = |d: Option<&Expr>, factor: &dyn Fn() -> Expr| d.map(|d| d * factor());
    match op {
        Binary::Div => Some(difference(da.map(|da| da.spread(y.core())), times(db, &|| y.clone()))? / b),
        // a⁰ is 1 even at a = 0, and 0ᵇ does not change with b.
        Binary::Pow => {
            let exponent = || (a.equals(0.0).binary(Binary::And, b.equals(0.0))).select(b, b - 1.0);
            total([
                times(da, &|| b * a.binary(Binary::Pow, exponent())),
                times(db, &|| y * or_one(a).unary(Unary::Ln)),
            ])
        }
        Binary::Atan2 => {
            let radius = a.binary(Binary::Hypot, b);
            Some(difference(times(da, &|| b / &radius), times(db, &|| a / &radius))? / radius)
        }
        Binary::Hypot => total([times(da, &|| a / or_one(y)), times(db, &|| b / or_one(y))]),
        Binary::CopySign => times(da, &|| sign(a) * sign(b)),
        Binary::Max | Binary::Min => {
            let share = a.equals(b).select(&y.number(0.5), 1.0);
            let side = |x: &Expr, dx: Option<&Expr>| Some((dx? * &share).only_where(&x.equals(y)));
            total([side(a, da), side(b, db)])
        }
        _ => Some(y.refusal(&format!("`{}` has no derivative", op.name()))),
    }
}

pub(super) fn norm(y: &Expr, x: &Expr, dx: &Expr) -> Expr {
    (dx * (x.conj() / or_one(y))).sum().re()
}

/// The mean of the tangents of the entries that equal their maximum or minimum `y`.
pub(super) fn extreme(y: &Expr, x: &Expr, dx: &Expr) -> Expr {
    let wins = x.equals(y);
    dx.only_where(&wins).sum() / wins.indicator(y.core().ty).sum()
}

/// The same, along a batch axis.
pub(super) fn extreme_along(axis: usize, y: &Expr, x: &Expr, dx: &Expr) -> Expr {
    let (wins, sum) =
        (x.equals(y.apply(Op::InsertBatchAxis(axis))), Op::ReduceBatch { op: Binary::Add, axis });
    dx.only_where(&wins).apply(sum.clone()) / wins.indicator(y.core().ty).apply(sum)
}
