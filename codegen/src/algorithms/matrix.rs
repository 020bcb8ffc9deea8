//! Matrices as algorithms see them: a shape, a band outside which all is zero, and storage to suit.

use crate::ir::team::{Array, Expr};
use crate::ir::{Builder, Index, Operand, Ty};

/// The diagonals `low..=high` that may hold nonzeros; entry (i, j) is on diagonal j − i.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Band {
    pub low: isize,
    pub high: isize,
}

impl Band {
    /// Every diagonal of any matrix. Sums of its ends do not overflow.
    pub const FULL: Band = Band { low: isize::MIN / 4, high: isize::MAX / 4 };

    /// The main diagonal and its two neighbours.
    pub const TRIDIAGONAL: Band = Band { low: -1, high: 1 };

    /// The one diagonal `k`.
    pub fn diagonal(k: isize) -> Band {
        Band { low: k, high: k }
    }

    /// The number of diagonals.
    pub fn width(self) -> usize {
        (self.high - self.low + 1).max(0) as usize
    }

    /// The narrowest band that holds both.
    pub fn hull(self, other: Band) -> Band {
        Band { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// The diagonals in both.
    pub fn meet(self, other: Band) -> Band {
        Band { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    /// The band of a product.
    pub fn times(self, other: Band) -> Band {
        Band { low: self.low + other.low, high: self.high + other.high }
    }

    /// The band of the transpose.
    pub fn t(self) -> Band {
        Band { low: -self.high, high: -self.low }
    }
}

/// One system's value. A vector is a column, and a scalar is 1×1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Core {
    pub ty: Ty,
    pub rows: usize,
    pub cols: usize,
    /// Never wider than the matrix.
    pub band: Band,
}

impl Core {
    /// A matrix with no known zeros.
    pub fn dense(ty: Ty, rows: usize, cols: usize) -> Core {
        Core { ty, rows, cols, band: Band { low: 1 - rows as isize, high: cols as isize - 1 } }
    }

    /// The same shape with another band. If that misses the matrix, one diagonal stands in for it.
    pub fn with_band(self, band: Band) -> Core {
        let full = self.densified();
        let band = band.meet(full.band);
        match self.rows * self.cols {
            0 => full,
            _ => Core { band: if band.width() == 0 { Band::diagonal(0) } else { band }, ..self },
        }
    }

    /// The same shape with no known zeros.
    pub fn densified(self) -> Core {
        Core::dense(self.ty, self.rows, self.cols)
    }

    /// The shape of L in A = L·Lᵀ: the main diagonal, and the part of the band below it.
    pub fn cholesky_factor(self) -> Core {
        self.with_band(Band { low: self.band.low.min(0), high: 0 })
    }

    /// The shape of the factors of a band LU, in which row swaps have widened the upper band by the lower.
    pub fn band_lu_factors(self) -> Core {
        let Band { low, high } = self.band.hull(Band::diagonal(0));
        self.with_band(Band { low, high: high - low })
    }

    /// The same shape, with the type of the parts of its entries.
    pub fn real(self) -> Core {
        Core { ty: self.ty.real(), ..self }
    }

    /// The shape of the transpose.
    pub fn t(self) -> Core {
        Core { rows: self.cols, cols: self.rows, band: self.band.t(), ..self }
    }

    /// Whether there are no known zeros.
    pub fn is_dense(self) -> bool {
        self == self.densified()
    }

    /// Whether all is zero off the main diagonal.
    pub fn is_diagonal(self) -> bool {
        self.band == Band::diagonal(0)
    }

    /// Whether this is square, and its band is all of one triangle.
    pub fn is_triangle(self) -> bool {
        let lower = self.densified().cholesky_factor();
        self.rows == self.cols && (self == lower || self == lower.t())
    }

    /// Whether this is 1×1.
    pub fn is_scalar(self) -> bool {
        (self.rows, self.cols) == (1, 1)
    }

    /// Whether only the band is stored, with entry (i, j) at (i, j − i − low). Either way, every stored entry
    /// is written, and those outside the band or the matrix are zero.
    pub fn is_compact(self) -> bool {
        self.rows > 0 && self.band.width() < self.cols
    }

    /// The columns of the storage.
    pub fn stored_cols(self) -> usize {
        if self.is_compact() { self.band.width() } else { self.cols }
    }

    /// The entries of the storage.
    pub fn stored(self) -> usize {
        self.rows * self.stored_cols()
    }

    /// The entries in the band.
    pub fn nonzeros(self) -> u64 {
        let triangle = |side: isize| side as u128 * (side + 1) as u128 / 2;
        // A corner cut off by a diagonal is a triangle, less what overhangs the rows and the columns.
        let corner = |side: isize| {
            let overhang = |length: usize| triangle((side - length as isize).max(0));
            triangle(side) - overhang(self.rows) - overhang(self.cols)
        };
        let full = self.densified().band;
        let cut = corner(full.high - self.band.high) + corner(self.band.low - full.low);
        (self.rows * self.cols) as u64 - cut as u64
    }

    /// The columns of row `i` that lie in the band, as `(start, end)` with `start <= end`.
    pub fn columns(self, i: impl Into<Index>) -> (Index, Index) {
        let (i, last, cols) = (i.into(), self.rows as isize - 1, self.cols as isize);
        let clamp = |k: isize| match (k >= 0, last + k <= cols) {
            _ if last + k <= 0 => 0.into(),
            _ if k >= cols => cols.into(),
            (true, true) => &i + k,
            (true, false) => (&i + k).lesser(cols),
            (false, true) => (&i + k).greater(0),
            (false, false) => (&i + k).greater(0).lesser(cols),
        };
        (clamp(self.band.low), clamp(self.band.high + 1))
    }
}

/// A stored matrix, or the transpose of one. Only entries in the band may be touched.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    /// The storage.
    pub array: Array,
    /// The shape, as seen through this handle.
    pub core: Core,
    /// Whether rows of this handle are columns of the storage.
    pub transposed: bool,
    /// Whether its entries are the conjugates of those stored.
    conjugated: bool,
}

impl Matrix {
    /// A handle on storage of `core.rows` by `core.stored_cols()`.
    pub fn new(array: Array, core: Core) -> Matrix {
        Matrix { array, core, transposed: false, conjugated: false }
    }

    /// Declares a local matrix.
    pub fn local(b: &mut Builder, name: &str, core: Core) -> Matrix {
        Matrix::new(b.local(name, core.ty, core.rows, core.stored_cols()), core)
    }

    /// The transpose, on the same storage.
    pub fn t(self) -> Matrix {
        Matrix { core: self.core.t(), transposed: !self.transposed, ..self }
    }

    /// The conjugate, on the same storage.
    pub(super) fn conj(self) -> Matrix {
        Matrix { conjugated: !self.conjugated, ..self }
    }

    fn slot(self, i: Index, j: Index) -> (Index, Index) {
        match self.transposed {
            true => self.t().slot(j, i),
            false if self.core.is_compact() => (i.clone(), j - i - self.core.band.low),
            false => (i, j),
        }
    }

    /// The entry (i, j).
    pub fn at(self, i: impl Into<Index>, j: impl Into<Index>) -> Expr {
        let (row, col) = self.slot(i.into(), j.into());
        if self.conjugated { self.array.at(row, col).conj() } else { self.array.at(row, col) }
    }

    /// `self[i, j] = value`.
    pub fn set(self, b: &mut Builder, i: impl Into<Index>, j: impl Into<Index>, value: impl Operand) {
        let (row, col) = self.slot(i.into(), j.into());
        let value = value.into_expr(self.core.ty);
        b.store(self.array, row, col, if self.conjugated { value.conj() } else { value });
    }

    /// Overwrites a dense matrix with `one` times the first rows and columns of the identity.
    pub(super) fn set_identity(self, b: &mut Builder, one: Expr) {
        let zero = b.var("zero", one.clone() * 0.0);
        b.fill(self.array, |_, i, j| Expr::index(i).equals(Expr::index(j)).select(one, zero));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_and_counts_agree_with_the_definition() {
        for (rows, cols, low, high) in (0..2025).map(|n| (1 + n % 5, 1 + n / 5 % 5, n / 25 % 9, n / 225)) {
            let band = Band { low: low as isize - 4, high: high as isize - 4 };
            let core = Core::dense(Ty::F64, rows, cols).with_band(band);
            let mut count = 0;
            for i in 0..rows as isize {
                let inside = |j: &isize| (core.band.low..=core.band.high).contains(&(j - i));
                let expected: Vec<isize> = (0..cols as isize).filter(inside).collect();
                let (start, end) = core.columns(i);
                let (start, end) = (start.offset() as isize, end.offset() as isize);
                assert!(start <= end && (start..end).eq(expected.iter().copied()), "row {i} of {core:?}");
                count += expected.len() as u64;
            }
            assert_eq!(core.nonzeros(), count, "{core:?}");
        }
    }
}
