//! What users may promise of a matrix.

use crate::graph::{Band, MAX_SIDE, Ty};

/// A promise about a matrix, for [`Matrix::assume`](crate::Matrix::assume).
///
/// Promises are not checked: a false one can give a wrong answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Structure {
    /// Symmetric or, if complex, Hermitian, with positive eigenvalues. Only the lower triangle is read.
    PositiveDefinite,
    /// Equal to its transpose. Only the lower triangle is read.
    Symmetric,
    /// Zero above the diagonal, where nothing is read.
    Lower,
    /// Zero below the diagonal, where nothing is read.
    Upper,
    /// Zero outside a band, where nothing is read.
    Banded {
        /// The number of diagonals below the main one.
        lower: usize,
        /// The number of diagonals above it.
        upper: usize,
    },
    /// Each diagonal entry is at least as large in magnitude as the rest of its row together, or the same
    /// by columns, so that elimination needs no pivoting.
    DiagonallyDominant,
    /// Equal to its adjoint. Only the lower triangle is read, and only the real part of the diagonal.
    Hermitian,
}

impl Structure {
    /// Whether the upper triangle is taken from the lower.
    pub(crate) fn mirrors(self) -> bool {
        matches!(self, Structure::PositiveDefinite | Structure::Symmetric | Structure::Hermitian)
    }

    /// Whether it is conjugated on the way, for entries of this type.
    pub(crate) fn conjugates(self, ty: Ty) -> bool {
        ty.is_complex() && self.mirrors() && self != Structure::Symmetric
    }

    /// The promise that a matrix of this type equals its adjoint.
    pub(crate) fn self_adjoint(ty: Ty) -> Structure {
        if ty.is_complex() { Structure::Hermitian } else { Structure::Symmetric }
    }

    pub(crate) fn needs_square(self) -> bool {
        self.mirrors() || self == Structure::DiagonallyDominant
    }

    /// The band of a matrix under this promise, given its band before.
    pub(crate) fn band(self, before: Band) -> Band {
        let (lower, upper) = match self {
            Structure::PositiveDefinite | Structure::Symmetric | Structure::Hermitian => {
                return Band { low: before.low, high: -before.low };
            }
            Structure::DiagonallyDominant => return before,
            Structure::Lower => (MAX_SIDE, 0),
            Structure::Upper => (0, MAX_SIDE),
            Structure::Banded { lower, upper } => (lower.min(MAX_SIDE), upper.min(MAX_SIDE)),
        };
        before.meet(Band { low: -(lower as isize), high: upper as isize })
    }
}
