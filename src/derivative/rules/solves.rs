//! Solves, least squares, determinants and the exponential. Each reuses the factors that its result came from.

use crate::derivative::expr::{Expr, difference, total};
use crate::graph::{Binary, Method, Op, Unary};

/// A·x = b gives dx = A⁻¹·(db − dA·x).
pub(super) fn solve(transposed: bool, x: &Expr, da: Option<&Expr>, db: Option<&Expr>) -> Option<Expr> {
    let da = da.map(|da| if transposed { da.t() } else { da.clone() });
    let right = difference(db.cloned(), da.map(|da| da.dot(x)))?;
    Some(x.step(x.node()?.op.clone(), [&x.operand(0), &right]))
}

/// A⁺·b, or its transpose times b, by the factors of the solution `x`.
fn pseudo_solve(x: &Expr, transposed: bool, b: &Expr) -> Expr {
    x.step(Op::LeastSquares { transposed }, [&x.operand(0), b])
}

/// x = A⁺·b with the residual r gives dx = A⁺·(db − dA·x + A⁺ᴴ·dAᴴ·r).
pub(super) fn least_squares(x: &Expr, da: Option<&Expr>, db: Option<&Expr>) -> Option<Expr> {
    let r = x.operand(1) - x.operand(0).operand(0).dot(x);
    let turned = da.map(|da| pseudo_solve(x, true, &da.t().dot(&r.conj())).conj() - da.dot(x));
    Some(pseudo_solve(x, false, &total([db.cloned(), turned])?))
}

/// x = A⁺ᵀ·b = Ā·z gives dx = dĀ·z + A⁺ᵀ·(db − dAᵀ·x − Aᵀ·dĀ·z).
pub(super) fn least_norm(x: &Expr, da: Option<&Expr>, db: Option<&Expr>) -> Option<Expr> {
    let moved = da.map(|da| da.dot(&pseudo_solve(x, false, &x.conj())).conj());
    let undone =
        da.zip(moved.as_ref()).map(|(da, moved)| da.t().dot(x) + x.operand(0).operand(0).t().dot(moved));
    total([moved, Some(pseudo_solve(x, true, &difference(db.cloned(), undone)?))])
}

/// d ln det A = tr(A⁻¹·dA), of which a triangle needs only its diagonal.
pub(super) fn log_det(method: Method, factors: &Expr, da: &Expr) -> Expr {
    let (factors, da) = match method {
        Method::Triangular => {
            (factors.operand(0).diagonal_part().apply(Op::Factor(method)), da.diagonal_part())
        }
        _ => (factors.clone(), da.clone()),
    };
    (factors.apply(Op::Inverse(method)).t() * da).sum()
}

/// The derivative of exp at A along E is the top right block of exp [A E; 0 A] (Mathias, 1996).
///
/// E is first brought to the size of 1, so that it does not decide the number of squarings. The formula is linear in
/// E, though not as written, and its transpose is the same at Aᵀ.
pub(in crate::derivative) fn frechet(a: &Expr, e: &Expr) -> Expr {
    let (n, zeros) = (a.core().rows, a.filled(0.0, a.core().densified()));
    if n == 0 {
        return e.clone();
    }
    let size = e.apply(Op::Detach).unary(Unary::Abs).reduce(Binary::Max);
    let size = size.equals(0.0).select(&size.number(1.0), &size);
    let block = a.step(Op::Block { across: 2 }, [a, &(e / &size), &zeros, a]);
    block.apply(Op::Expm).slice((0, n), (n, n)) * size
}
