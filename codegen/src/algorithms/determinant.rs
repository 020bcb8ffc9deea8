//! Determinants, from the diagonal of a factor and its row swaps.
//!
//! The product is kept as `mantissa · radix^exponent`, where the radix is a large power of two. It then
//! overflows or underflows only if the result does, and its logarithm takes one call of `ln`.

use super::Matrix;
use crate::ir::team::{Expr, Var};
use crate::ir::{Builder, Unary};

/// A product whose mantissa lies within a factor √radix of 1, unless it is zero or not finite.
#[derive(Clone, Copy)]
pub(super) struct Product {
    mantissa: Var,
    exponent: Var,
}

impl Product {
    /// The product of the column `diagonal`, negated once for each of `pivots` that exchanged two rows.
    pub(super) fn of(b: &mut Builder, diagonal: Matrix, pivots: Option<Matrix>) -> Product {
        b.comment("Determinant");
        let ty = diagonal.core.ty;
        let product = Product {
            mantissa: b.var("mantissa", Expr::literal(ty, 1.0)),
            exponent: b.var("exponent", Expr::literal(ty.real(), 0.0)),
        };
        b.sequence("k", 0..diagonal.core.rows, |b, k| {
            let entry = b.var("entry", diagonal.at(k, 0));
            if let Some(pivots) = pivots {
                b.assign(entry, pivots.at(k, 0).equals(Expr::index(k)).select(entry.get(), -entry.get()));
            }
            product.normalise(b, entry);
            b.assign(product.mantissa, product.mantissa * entry);
            product.normalise(b, product.mantissa);
        });
        product
    }

    /// Moves a factor of the radix between `x` and the exponent, if that brings `x` nearer to 1.
    fn normalise(self, b: &mut Builder, x: Var) {
        let (ty, radix) = (x.ty.real(), x.ty.limits().radix);
        let large = b.var("large", x.get().abs().gt(radix.sqrt()));
        let small = b.var("small", x.get().abs().lt(radix.sqrt().recip()));
        let pick = |if_large, if_small, otherwise| {
            large.get().select(
                Expr::literal(ty, if_large),
                small.get().select(Expr::literal(ty, if_small), otherwise),
            )
        };
        b.assign(x, x * pick(radix.recip(), radix, 1.0));
        b.assign(self.exponent, self.exponent + pick(1.0, -1.0, 0.0));
    }

    /// The product as one number. Three steps take any mantissa out of range, so no more are needed.
    pub(super) fn value(self) -> Expr {
        let (ty, exponent) = (self.exponent.ty, self.exponent.get());
        let [up, down] =
            [ty.limits().radix, ty.limits().radix.recip()].map(|factor| Expr::literal(ty, factor));
        [0.0, 1.0, 2.0].into_iter().fold(self.mantissa.get(), |value, done: f64| {
            let unless_up = exponent.clone().lt(-done).select(down.clone(), 1.0);
            value * exponent.clone().gt(done).select(up.clone(), unless_up)
        })
    }

    /// The sign or the phase, or the zero or NaN that the product is.
    pub(super) fn sign(self) -> Expr {
        let (mantissa, magnitude) = (self.mantissa.get(), self.mantissa.get().unary(Unary::Abs));
        let unit = if mantissa.ty.is_real() { mantissa.sign() } else { mantissa / magnitude.clone() };
        magnitude.clone().gt(0.0).select(unit, magnitude)
    }

    pub(super) fn log_abs(self) -> Expr {
        self.mantissa.get().unary(Unary::Abs).unary(Unary::Ln)
            + self.exponent * self.mantissa.ty.limits().radix.ln()
    }
}
