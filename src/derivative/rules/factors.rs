//! The factors of Cholesky, LU and QR.

use crate::derivative::expr::{Expr, LOWER, UPPER};
use crate::graph::{Method, Op};

/// The entries of a square matrix below its diagonal.
fn below(x: &Expr) -> Expr {
    x.within(LOWER) - x.diagonal_part()
}

/// dL = L·Φ(L⁻¹·dA·L⁻ᴴ), where Φ takes the lower triangle and halves its diagonal.
pub(super) fn cholesky(l: &Expr, da: &Expr) -> Expr {
    let inner = da.left_divided(l, false).h().left_divided(l, false);
    l.dot(&(inner.within(LOWER) - inner.diagonal_part() * 0.5))
}

/// With F = L⁻¹·Pᵀ·dA·U⁻¹, dL = L·F below the diagonal, and dU = F·U on and above it.
///
/// That is for the leading square. What a tall L or a wide U has beyond it follows from Pᵀ·dA = dL·U + L·dU.
pub(super) fn lu(index: usize, factors: &Expr, da: &Expr) -> Expr {
    let [pivots, l, u] = [0, 1, 2].map(|index| factors.apply(Op::Part(Method::Lu, index)));
    let (m, k, n) = (l.core().rows, l.core().cols, u.core().cols);
    let (da, l1, u1) =
        (pivots.apply(Op::Permutation(l.core().ty)).t().dot(da), l.corner(k, k), u.corner(k, k));
    let f = da.corner(k, k).left_divided(&l1, false).right_divided(&u1);
    let (dl1, du1) = (l1.dot(&below(&f)), f.within(UPPER).dot(&u1));
    match index {
        1 if m > k => (da - l.dot(&du1)).right_divided(&u1),
        1 => dl1,
        _ if n > k => (da - dl1.dot(&u)).left_divided(&l1, false),
        _ => du1,
    }
}

/// With C = dA·R⁻¹ and B = Qᴴ·C, Qᴴ·dQ is the skew-Hermitian Ω that equals B below the diagonal, and in its imaginary part on it. So
/// dR = Qᴴ·dA − Ω·R and dQ = C − Q·(B − Ω). Of a wide matrix, only the leading square decides Q.
pub(super) fn qr(index: usize, factors: &Expr, da: &Expr) -> Expr {
    let [q, r] = [0, 1].map(|index| factors.apply(Op::Part(Method::Qr, index)));
    let (m, k) = (q.core().rows, q.core().cols);
    let c = da.corner(m, k).right_divided(&r.corner(k, k));
    let b = q.h().dot(&c);
    let lower = if b.core().ty.is_complex() { below(&b) + b.diagonal_part() * 0.5 } else { below(&b) };
    let omega = &lower - lower.h();
    if index == 0 { c - q.dot(&(b - omega)) } else { q.h().dot(da) - omega.dot(&r) }
}
