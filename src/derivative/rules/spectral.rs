//! Eigenvalues and singular values, their vectors, and the functions of a matrix that are made of those.

use crate::derivative::expr::{Expr, total};
use crate::graph::{Binary, Core, MatrixFunction, Method, Op, Unary};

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
        let (sizes, epsilon) = (values.unary(Unary::Abs), ty.limits().epsilon);
        let largest = if n == 0 { sizes.number(0.0) } else { sizes.reduce(Binary::Max) };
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

/// With P = Vᴴ·dA·V, dw is the diagonal of P, and dV = V·Ω, where Ωᵢⱼ = Pᵢⱼ / (wⱼ − wᵢ) off the diagonal.
pub(super) fn eigh(index: usize, factors: &Expr, da: &Expr) -> Expr {
    let [w, v] = [0, 1].map(|index| factors.apply(Op::Part(Method::Eigh, index)));
    let (p, spectrum) = (v.h().dot(&da.dot(&v)), Spectrum::of(&w));
    if index == 0 {
        p.apply(Op::Diagonal(0)).re()
    } else {
        v.dot(&(p * spectrum.reciprocal(&spectrum.gaps())))
    }
}

/// The same with P = V⁻¹·dA·V. This dV lets the columns' lengths drift, so it serves only higher derivatives of w.
pub(super) fn eig(index: usize, factors: &Expr, da: &Expr) -> Expr {
    let ([w, v], method) = ([0, 1].map(|index| factors.apply(Op::Part(Method::Eig, index))), Method::Lu);
    let p = v.step(Op::Solve { method, transposed: false }, [&v.apply(Op::Factor(method)), &da.dot(&v)]);
    let spectrum = Spectrum::of(&w);
    if index == 0 { p.apply(Op::Diagonal(0)) } else { v.dot(&(p * spectrum.reciprocal(&spectrum.gaps()))) }
}

/// With P = Uᴴ·dA·V, ds is the diagonal of P, and within their spans dU = U·(X + Y) and dV = V·(X − Y), where
/// Xᵢⱼ = (Pᵢⱼ + P̄ⱼᵢ) / 2(sⱼ − sᵢ) and Yᵢⱼ = (Pᵢⱼ − P̄ⱼᵢ) / 2(sⱼ + sᵢ). A tall U also gains (I − U·Uᴴ)·dA·V·S⁻¹.
pub(super) fn svd(index: usize, factors: &Expr, da: &Expr) -> Expr {
    let [u, s, vt] = [0, 1, 2].map(|index| factors.apply(Op::Part(Method::Svd, index)));
    let spectrum = Spectrum::of(&s);
    let left = |u: &Expr, da: &Expr, v: &Expr| {
        let image = da.dot(v);
        let p = u.h().dot(&image);
        let x = (&p + p.h()) * spectrum.reciprocal(&spectrum.gaps());
        let y = (&p - p.h()) * spectrum.reciprocal(&(&spectrum.across + spectrum.across.t()));
        let (within, Core { rows, cols, .. }) = (u.dot(&((x + y) * 0.5)), u.core());
        if rows == cols {
            within
        } else {
            within + (image - u.dot(&p)) * in_each_row(&spectrum.reciprocal(&s), rows)
        }
    };
    match index {
        0 => left(&u, da, &vt.h()),
        1 => u.h().dot(&da.dot(&vt.h())).apply(Op::Diagonal(0)).re(),
        _ => left(&vt.h(), &da.h(), &u).h(),
    }
}

/// With P = Uᴴ·dA·V, the polar factor U·Vᴴ moves by U·Ω·Vᴴ, where Ωᵢⱼ = (Pᵢⱼ − P̄ⱼᵢ) / (sᵢ + sⱼ). A tall one also gains
/// (I − U·Uᴴ)·dA·V·S⁻¹·Vᴴ.
pub(super) fn polar(a: &Expr, da: &Expr) -> Expr {
    let factors = a.apply(Op::Factor(Method::Svd));
    let [u, s, vt] = [0, 1, 2].map(|index| factors.apply(Op::Part(Method::Svd, index)));
    let spectrum = Spectrum::of(&s);
    let tall = |u: &Expr, da: &Expr, v: &Expr| {
        let (image, Core { rows, cols, .. }) = (da.dot(v), u.core());
        let p = u.h().dot(&image);
        let within = u.dot(&((&p - p.h()) * spectrum.reciprocal(&(&spectrum.across + spectrum.across.t()))));
        let beyond = (rows > cols).then(|| (image - u.dot(&p)) * in_each_row(&spectrum.reciprocal(&s), rows));
        beyond.into_iter().fold(within, |sum, term| sum + term).dot(&v.h())
    };
    if a.core().rows >= a.core().cols { tall(&u, da, &vt.h()) } else { tall(&vt.h(), &da.h(), &u).h() }
}

/// Daleckii and Krein: V·f(W)·Vᴴ moves by V·(F ∘ Vᴴ·dA·V + diag(df))·Vᴴ, where F holds the divided differences of f
/// off its diagonal. `df` has all that moves f(w), be it w or a parameter of f.
pub(super) fn of_eigenvalues(y: &Expr, da: Option<&Expr>, df: Option<&Expr>) -> Option<Expr> {
    let [w, v] = [0, 1].map(|index| y.operand(1).apply(Op::Part(Method::Eigh, index)));
    let turning = da.map(|da| v.h().dot(&da.dot(&v)) * divided_differences(&w, &y.operand(2), &y.operand(3)));
    let stretching = df.map(|df| df.apply(Op::FromDiagonal(0)));
    Some(v.dot(&total([turning, stretching])?).dot(&v.h()))
}

/// (fⱼ − fᵢ) / (wⱼ − wᵢ), and 0 on the diagonal. Where cancellation spoils that, the mean of the two slopes stands in.
fn divided_differences(w: &Expr, f: &Expr, slopes: &Expr) -> Expr {
    let Core { ty, rows: n, .. } = w.core();
    let (spectrum, f, slopes) = (Spectrum::of(w), in_each_row(f, n), in_each_row(slopes, n));
    let (run, rise, mean) = (spectrum.gaps(), &f - f.t(), (&slopes + slopes.t()) * 0.5);
    let is_within = |x: &Expr, share: f64, of: &Expr| {
        let size = of.unary(Unary::Abs);
        x.unary(Unary::Abs).binary(Binary::Le, (&size + size.t()) * share)
    };
    let epsilon = ty.limits().epsilon;
    let is_close =
        spectrum.vanishes(&run).binary(Binary::Or, is_within(&run, epsilon.sqrt(), &spectrum.across));
    // The mean is the better of the two for as long as they differ by no more than the quotient's rounding.
    let agrees = is_within(&(&rise - &mean * &run), ROUNDING * epsilon, &f);
    let differences = is_close.binary(Binary::Or, agrees).select(&mean, rise / &run);
    differences.only_where(&w.step(Op::Eye { ty, n }, []).equals(0.0))
}

/// A polar factor has no derivative if two singular values vanish, or one of a rectangular matrix.
fn undefined_polar(u: &Expr) -> Option<Expr> {
    let (s, core) = (u.operand(1).apply(Op::Factor(Method::Svd)).apply(Op::Part(Method::Svd, 1)), u.core());
    let deciding = s.core().rows.checked_sub(1 + usize::from(core.rows == core.cols))?;
    Some(Spectrum::of(&s).vanishes(&s.slice((deciding, 0), (1, 1))).spread(core))
}

/// If `y` holds eigenvectors, singular vectors or the values of `eig`, the mask of those that have no derivative: each whose value
/// coincides with another, or with the zeros of a rectangular matrix.
pub(in crate::derivative) fn undefined_entries(y: &Expr) -> Option<Expr> {
    let (values, vectors, are_rows) = match y.node()?.op {
        Op::Part(Method::Eigh, 1) => (Op::Part(Method::Eigh, 0), y.core(), false),
        Op::Part(Method::Eig, 0) => (Op::Part(Method::Eig, 0), y.core().t(), true),
        Op::Part(Method::Svd, 0) => (Op::Part(Method::Svd, 1), y.core(), false),
        Op::Part(Method::Svd, 2) => (Op::Part(Method::Svd, 1), y.core().t(), true),
        Op::Ruled(MatrixFunction::Polar) => return undefined_polar(y),
        _ => return None,
    };
    let values = y.operand(0).apply(values);
    let (spectrum, ones) = (Spectrum::of(&values), values.filled(1.0, values.core().real()));
    let mut equals = spectrum.vanishes(&spectrum.gaps()).indicator(vectors.ty.real()).dot(&ones);
    if vectors.rows > vectors.cols {
        equals = equals + spectrum.vanishes(&values).indicator(vectors.ty.real());
    }
    let counts = in_each_row(&equals, vectors.rows);
    Some(if are_rows { counts.t() } else { counts }.binary(Binary::Gt, 1.0))
}
