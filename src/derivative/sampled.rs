//! The cotangent of a matrix in a product or a solve is a product U·Vᵀ. Of a band or a sparse matrix, only the entries
//! that it stores are computed.

use super::expr::{Expr, total};
use super::guards::{Cotangent, Guard};
use crate::graph::{Band, Core, Op};
use crate::tensor::patterns;

/// A band up to this wide is sampled diagonal by diagonal.
const MOST_DIAGONALS: usize = 64;
/// Rows up to this long are gathered column by column, for a sparse matrix.
const MOST_COLUMNS: usize = 32;

/// U·Vᵀ within a band, and zero outside it.
#[derive(Clone)]
pub(super) struct Outer {
    pub u: Expr,
    pub v: Expr,
    pub band: Band,
    /// Scalars all.
    pub guards: Vec<Guard>,
}

impl Outer {
    pub fn t(self) -> Outer {
        Outer { u: self.v, v: self.u, band: self.band.t(), ..self }
    }

    pub fn within(self, band: Band) -> Outer {
        Outer { band: self.band.meet(band), ..self }
    }

    /// The same, with another U.
    pub fn with(&self, u: Expr) -> Outer {
        Outer { u, ..self.clone() }
    }

    pub fn guarded(&self, value: Expr) -> Cotangent {
        Cotangent { value, guards: self.guards.clone(), is_zeroed: false }
    }

    /// Diagonal `k`, unless it lies outside the band.
    pub fn diagonal(&self, k: isize) -> Option<Expr> {
        let (row, col, rank) = (k.min(0).unsigned_abs(), k.max(0).unsigned_abs(), self.u.core().cols);
        let len = self.u.core().rows.checked_sub(row)?.min(self.v.core().rows.checked_sub(col)?);
        let terms = self.u.slice((row, 0), (len, rank)) * self.v.slice((col, 0), (len, rank));
        let ones = terms.filled(1.0, Core::dense(terms.core().ty, rank, 1));
        let sums = if rank == 1 { terms } else { terms.dot(&ones) };
        (self.band.low..=self.band.high).contains(&k).then(|| sums.of(sums.value.densified(sums.call)))
    }

    /// The entries that a matrix of this core stores.
    pub fn formed(&self, core: Core) -> Option<Cotangent> {
        let band = Some(self.band.meet(core.band)).filter(|band| band.width() > 0)?;
        let is_narrow = core.with_band(band).is_compact() && band.width() <= MOST_DIAGONALS;
        let value = match is_narrow && self.u.core().is_dense() && self.v.core().is_dense() {
            true => total((band.low..=band.high).map(|k| Some(self.diagonal(k)?.on_diagonal(k, core))))?,
            false => self.u.dot(&self.v.t()).within(band),
        };
        Some(self.guarded(value))
    }

    /// The entry for each value of a sparse matrix.
    pub fn at_pattern(&self, sparse: &Expr) -> Option<Cotangent> {
        let (call, node, Core { rows, cols: rank, .. }) = (sparse.call, sparse.node()?, self.u.core());
        if rank > MOST_COLUMNS || !self.u.core().is_dense() || !self.v.core().is_dense() {
            let whole = self.formed(node.ty.core)?.value;
            return Some(self.guarded(sparse.of(patterns::sample(call, node, &whole.value))));
        }
        let [in_rows, in_cols] = patterns::coordinates(node, self.band).map(|table| sparse.of(table));
        let picked = |x: &Expr, rows: usize, k: usize, table: &Expr| {
            x.step(Op::Gather, [&x.slice((0, k), (rows, 1)), table])
        };
        let term = |k: usize| {
            Some(picked(&self.u, rows, k, &in_rows) * picked(&self.v, self.v.core().rows, k, &in_cols))
        };
        Some(self.guarded(total((0..rank).map(term))?))
    }
}
