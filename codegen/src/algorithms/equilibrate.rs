//! Row scales under which partial pivoting suits a matrix and its transpose alike.
//!
//! Partial pivoting is blind to the scaling of the columns, and misled by that of the rows. Dividing each row by its
//! sum would let a large column mislead it instead. So the rows and the columns of |A| are normalised in turn, which
//! is Sinkhorn's iteration: its limit depends on neither scaling. The scales are powers of two, and change no digit.

use super::{Core, Matrix};
use crate::ir::team::{Array, Expr};
use crate::ir::{Binary, Builder, Ty};

/// With rows that sum to 1, a column that sums to this is large enough. At 0.7, sparse matrices of order 8 with
/// columns scaled over 10^±6 still lost four digits.
const ENOUGH: f64 = 0.92;
/// Such matrices take 20 sweeps on average. One that is well scaled takes one or two.
const MOST_SWEEPS: usize = 256;

/// Writes the scale of each row of the square matrix `a`. Scaled, no entry is above 4.
pub(super) fn row_scales(b: &mut Builder, a: Matrix, scales: Array) {
    b.comment("Equilibration: raise the columns that are small beside their rows' sums");
    let Core { ty, rows: n, .. } = a.core.real();
    let (sum, tiny) = (|| (Binary::Add, Expr::literal(ty, 0.0)), ty.limits().min_positive);
    // No scaled entry then underflows unless it is below the rounding of its row.
    let most = ty.limits().epsilon / tiny;
    let (weights, inverses) = (b.local("weights", ty, n, 1), b.local("inverses", ty, n, 1));
    [weights, inverses].into_iter().for_each(|array| b.fill(array, |_, _, _| Expr::literal(ty, 1.0)));
    // The first scales keep the weighted sums in range.
    b.parallel("i", 0..n, |b, i| {
        let start = (Binary::Max, Expr::literal(ty, tiny));
        let largest = b.reduce("largest", start, a.core.columns(i), |_, j| a.at(i, j).abs());
        b.store(scales, i, 0, largest.get().is_finite().select(largest.get().normaliser(), 1.0));
    });

    let active = b.var("active", Expr::literal(Ty::Bool, 1.0));
    b.repeat("sweep", 0..MOST_SWEEPS, active, |b, _| {
        b.parallel("i", 0..n, |b, i| {
            let scale = b.var("scale", scales.at(i, 0));
            let row =
                b.reduce("row", sum(), a.core.columns(i), |_, j| a.at(i, j).abs() * scale * weights.at(j, 0));
            let inverse = (active & row.get().gt(0.0)).select(row.get().recip(), inverses.at(i, 0));
            b.store(inverses, i, 0, inverse);
        });
        let raised = b.var("raised", Expr::literal(Ty::Bool, 0.0));
        b.parallel("j", 0..n, |b, j| {
            let term = |_: &mut Builder, i| a.at(i, j).abs() * scales.at(i, 0) * inverses.at(i, 0);
            let column = b.reduce("column", sum(), a.core.t().columns(j), term);
            let (weight, wanted) = (b.var("weight", weights.at(j, 0)), b.var("wanted", column.get().recip()));
            let usable = b.var("usable", active & wanted.get().lt(most));
            b.fold(raised, Binary::Or, usable & weight.get().lt(wanted * ENOUGH));
            b.store(weights, j, 0, (usable & weight.get().lt(wanted)).select(wanted.get(), weight));
        });
        b.assign(active, raised);
    });

    b.parallel("i", 0..n, |b, i| {
        let inverse = b.var("inverse", inverses.at(i, 0));
        let scale = scales.at(i, 0) * (inverse.get().recip() * 4.0).normaliser();
        b.store(scales, i, 0, inverse.get().gt(0.0).select(scale.binary(Binary::Max, tiny), 1.0));
    });
}

/// Multiplies each row of `x` by its scale.
pub(super) fn scale_rows(b: &mut Builder, scales: Matrix, x: Matrix) {
    b.parallel("i", 0..x.core.rows, |b, i| {
        let scale = b.var("scale", scales.at(i, 0));
        b.parallel("j", x.core.columns(i), |b, j| x.set(b, i, j, x.at(i, j) * scale));
    });
}
