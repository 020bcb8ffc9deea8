//! The eigenvalues of a 2×2 block.

use crate::algorithms::pivot::{Divisor, unless_zero};
use crate::ir::team::{Array, Expr, Var};
use crate::ir::{Binary, Builder, Index};

/// The matrix [a b; c d].
#[derive(Clone, Copy)]
pub(super) struct Block(pub [Var; 4]);

/// The power of two that brings the sum of some magnitudes near 1.
pub(super) fn scale_for(b: &mut Builder, values: impl IntoIterator<Item = Expr>) -> Var {
    let sum = values.into_iter().map(Expr::abs).reduce(|sum, term| sum + term).expect("there are values");
    let least = sum.ty.limits().min_positive;
    b.var("scale", (sum + least).normaliser())
}

impl Block {
    /// The block whose first entry is (k, k).
    pub fn at(b: &mut Builder, h: Array, k: &Index) -> Block {
        Block(
            [("a", 0, 0), ("b", 0, 1), ("c", 1, 0), ("d", 1, 1)]
                .map(|(name, i, j)| b.var(name, h.at(k + i, k + j))),
        )
    }

    /// Both eigenvalues, as complex numbers. The second is the nearer to d.
    ///
    /// With p = (a − d)/2 they are a + q and d − q, for q = bc / (p ± √(p² + bc)), with the sign that cancels nothing.
    pub fn roots(self, builder: &mut Builder) -> [Var; 2] {
        let [a, b, c, d] = self.0;
        let half = builder.var("half", (a - d) * 0.5);
        let scale = scale_for(builder, [half.get(), b.get(), c.get()]);
        let [p, above, below] =
            [("p", half), ("b", b), ("c", c)].map(|(name, x)| builder.var(name, x * scale));
        let square = builder.var("square", p * p + above * below);
        let root = if p.ty.is_real() { square.get().abs() } else { square.get() };
        let root = builder.var("root", root.sqrt());
        let sum = (p.get().conj() * root).re().lt(0.0).select(p - root, p + root);
        let sum = builder.var("sum", sum);
        let ratio = Divisor::new(builder, unless_zero(sum.get()), 1).divide(above.get());
        let q = builder.var("q", ratio * c);
        if p.ty.is_complex() {
            return [builder.var("first", a + q), builder.var("second", d - q)];
        }
        let is_pair = builder.var("is_pair", square.get().lt(0.0));
        let height = builder.var("height", root * scale.get().exact_recip());
        [("first", a + q, height.get()), ("second", d - q, -height.get())].map(|(name, re, im)| {
            let [re, im] = [is_pair.get().select(d + half, re), is_pair.get().select(im, 0.0)];
            builder.var(name, re.binary(Binary::Complex, im))
        })
    }
}
