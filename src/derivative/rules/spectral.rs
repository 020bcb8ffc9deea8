//! Eigenvalues and singular values, and their vectors.

use crate::derivative::expr::Expr;
use crate::graph::{Binary, Core, Method, Op, Ty, Unary};

/// Values that are within this many ε of each other, for each of them and relative to the largest, may differ by
/// rounding alone.
const ROUNDING: f64 = 4.0;

/// A column of values, side by side and one above the other.
struct Spectrum {
    /// Entry (i, j) is value j.
    across: Expr,
    /// The least gap that is more than rounding.
    resolution: Expr,
}

impl Spectrum {
    fn of(values: &Expr) -> Spectrum {
        let Core { ty, rows: n, .. } = values.core();
        let largest = if n == 0 { values.number(0.0) } else { values.unary(Unary::Abs).reduce(Binary::Max) };
        let epsilon = if ty == Ty::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        Spectrum { across: in_each_row(values, n), resolution: largest * (ROUNDING * n as f64 * epsilon) }
    }

    fn vanishes(&self, x: &Expr) -> Expr {
        x.unary(Unary::Abs).binary(Binary::Le, &self.resolution)
    }

    /// 1/x, or 0 where x is lost in rounding.
    fn reciprocal(&self, x: &Expr) -> Expr {
        self.vanishes(x).select(&x.number(0.0), x.number(1.0) / x)
    }

    /// Entry (i, j) is value j less value i.
    fn gaps(&self) -> Expr {
        &self.across - self.across.t()
    }
}

/// So many rows, each of which is this column.
fn in_each_row(column: &Expr, rows: usize) -> Expr {
    column.filled(1.0, Core::dense(column.core().ty, rows, 1)).dot(&column.t())
}

/// With P = Vᵀ·dA·V, dw is the diagonal of P, and dV = V·Ω, where Ωᵢⱼ = Pᵢⱼ / (wⱼ − wᵢ) off the diagonal.
pub(super) fn eigh(index: usize, factors: &Expr, da: &Expr) -> Expr {
    let [w, v] = [0, 1].map(|index| factors.apply(Op::Part(Method::Eigh, index)));
    let (p, spectrum) = (v.t().dot(&da.dot(&v)), Spectrum::of(&w));
    if index == 0 { p.apply(Op::Diagonal(0)) } else { v.dot(&(p * spectrum.reciprocal(&spectrum.gaps()))) }
}

/// With P = Uᵀ·dA·V, ds is the diagonal of P, and within their spans dU = U·(X + Y) and dV = V·(X − Y), where
/// Xᵢⱼ = (Pᵢⱼ + Pⱼᵢ) / 2(sⱼ − sᵢ) and Yᵢⱼ = (Pᵢⱼ − Pⱼᵢ) / 2(sⱼ + sᵢ). A tall U also gains (I − U·Uᵀ)·dA·V·S⁻¹.
pub(super) fn svd(index: usize, factors: &Expr, da: &Expr) -> Expr {
    let [u, s, vt] = [0, 1, 2].map(|index| factors.apply(Op::Part(Method::Svd, index)));
    let spectrum = Spectrum::of(&s);
    let left = |u: &Expr, da: &Expr, v: &Expr| {
        let image = da.dot(v);
        let p = u.t().dot(&image);
        let x = (&p + p.t()) * spectrum.reciprocal(&spectrum.gaps());
        let y = (&p - p.t()) * spectrum.reciprocal(&(&spectrum.across + spectrum.across.t()));
        let (within, Core { rows, cols, .. }) = (u.dot(&((x + y) * 0.5)), u.core());
        if rows == cols {
            within
        } else {
            within + (image - u.dot(&p)) * in_each_row(&spectrum.reciprocal(&s), rows)
        }
    };
    match index {
        0 => left(&u, da, &vt.t()),
        1 => u.t().dot(&da.dot(&vt.t())).apply(Op::Diagonal(0)),
        _ => left(&vt.t(), &da.t(), &u).t(),
    }
}

/// If `y` holds eigenvectors or singular vectors, the mask of those that have no derivative: each whose value
/// coincides with another, or with the zeros of a rectangular matrix.
pub(in crate::derivative) fn undefined_entries(y: &Expr) -> Option<Expr> {
    let (values, vectors, are_rows) = match y.node()?.op {
        Op::Part(Method::Eigh, 1) => (Op::Part(Method::Eigh, 0), y.core(), false),
        Op::Part(Method::Svd, 0) => (Op::Part(Method::Svd, 1), y.core(), false),
        Op::Part(Method::Svd, 2) => (Op::Part(Method::Svd, 1), y.core().t(), true),
        _ => return None,
    };
    let values = y.operand(0).apply(values);
    let (spectrum, ones) = (Spectrum::of(&values), values.filled(1.0, values.core()));
    let mut equals = spectrum.vanishes(&spectrum.gaps()).indicator(vectors.ty).dot(&ones);
    if vectors.rows > vectors.cols {
        equals = equals + spectrum.vanishes(&values).indicator(vectors.ty);
    }
    let counts = in_each_row(&equals, vectors.rows);
    Some(if are_rows { counts.t() } else { counts }.binary(Binary::Gt, 1.0))
}
