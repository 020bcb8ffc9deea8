//! The ways to factor a matrix, what each costs, and which one suits what is known.

use super::{Band, Core, Facts, Routine, Ty};

/// A factorisation or explicit inverse that a [`Plan`](crate::Plan) holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Algorithm {
    /// LU with partial pivoting.
    Lu,
    /// Cholesky, for a positive definite matrix.
    Cholesky,
    /// Householder QR.
    Qr,
    /// An inverse, formed from a factorisation.
    Inverse,
    /// Tridiagonal elimination with no pivoting, for a dominant or definite matrix.
    Thomas,
    /// Tridiagonal LU with partial pivoting.
    TridiagonalLu,
    /// Thomas within runs of rows and cyclic reduction across them, for a long system on a GPU.
    CyclicReduction,
    /// LU with partial pivoting, within a band.
    BandLu,
    /// Cholesky within a band.
    BandCholesky,
    /// The eigenvalues of a symmetric or Hermitian matrix, and its eigenvectors if they are used.
    Eigh,
    /// Singular values, and the singular vectors that are used.
    Svd,
    /// The eigenvalues of any square matrix, by shifted QR, and its eigenvectors if they are used.
    Eig,
}

/// How a matrix is factored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Method {
    Lu,
    /// It reads the lower triangle only, as does its banded form.
    Cholesky,
    BandCholesky,
    Thomas,
    TridiagonalLu,
    BandLu,
    /// It stands in for Thomas after rewriting, and serves one solve with one column.
    CyclicReduction,
    /// The matrix is triangular or diagonal, and is its own factor.
    Triangular,
    /// The matrix is stored as row swaps, and is its own factor.
    Permutation,
    /// It serves its parts and least squares, and no solve or determinant.
    Qr,
    /// It reads the lower triangle only, and serves its parts only.
    Eigh,
    /// It serves its parts only, as does the next.
    Svd,
    Eig,
}

impl Method {
    /// The cheapest method that is stable for every matrix with this band and these facts.
    pub fn best(a: Core, facts: Facts) -> Method {
        let tridiagonal = a.band == Band::TRIDIAGONAL && !a.is_dense();
        match () {
            _ if a.band.low >= 0 || a.band.high <= 0 => Method::Triangular,
            _ if tridiagonal && (facts.is_dominant() || facts.is_definite()) => Method::Thomas,
            _ if tridiagonal => Method::TridiagonalLu,
            _ if facts.is_definite() => Method::cholesky(a),
            _ if a.band_lu_factors().is_compact() => Method::BandLu,
            _ => Method::Lu,
        }
    }

    /// The Cholesky factorisation that suits this band.
    pub fn cholesky(a: Core) -> Method {
        if a.cholesky_factor().is_compact() { Method::BandCholesky } else { Method::Cholesky }
    }

    /// What a plan lists for a factorisation by this method.
    pub fn algorithm(self) -> Option<Algorithm> {
        Some(match self {
            Method::Lu => Algorithm::Lu,
            Method::Cholesky => Algorithm::Cholesky,
            Method::BandCholesky => Algorithm::BandCholesky,
            Method::Thomas => Algorithm::Thomas,
            Method::TridiagonalLu => Algorithm::TridiagonalLu,
            Method::CyclicReduction => Algorithm::CyclicReduction,
            Method::BandLu => Algorithm::BandLu,
            Method::Qr => Algorithm::Qr,
            Method::Eigh => Algorithm::Eigh,
            Method::Svd => Algorithm::Svd,
            Method::Eig => Algorithm::Eig,
            Method::Triangular | Method::Permutation => return None,
        })
    }

    /// The word for the factors in a formula.
    pub fn name(self) -> &'static str {
        match self {
            Method::Lu => "lu",
            Method::Cholesky => "cholesky",
            Method::BandCholesky => "band_cholesky",
            Method::Thomas => "thomas",
            Method::TridiagonalLu => "tridiagonal_lu",
            Method::CyclicReduction => "cyclic_reduction",
            Method::BandLu => "band_lu",
            Method::Triangular => "triangular",
            Method::Permutation => "swaps",
            Method::Qr => "qr",
            Method::Eigh => "eigh",
            Method::Svd => "svd",
            Method::Eig => "eig",
        }
    }

    /// Whether it searches for pivots, so that the scaling of the rows matters to it.
    pub fn pivots(self) -> bool {
        matches!(self, Method::Lu | Method::BandLu | Method::TridiagonalLu)
    }

    /// Whether it reads the lower triangle alone, and takes the matrix to be Hermitian.
    pub fn mirrors(self) -> bool {
        matches!(self, Method::Cholesky | Method::BandCholesky | Method::Eigh)
    }

    pub fn needs_square(self) -> bool {
        !matches!(self, Method::Lu | Method::Qr | Method::Svd)
    }

    /// The factors of `a` that users can ask for.
    pub fn parts(self, a: Core) -> Vec<Core> {
        let (m, n, k) = (a.rows, a.cols, a.rows.min(a.cols));
        let dense = |rows, cols| Core::dense(a.ty, rows, cols);
        let upper = dense(k, n).with_band(Band { low: 0, ..Band::FULL });
        match self {
            Method::Lu => {
                vec![Core::dense(Ty::Int, m, 1), dense(m, k).with_band(Band { high: 0, ..Band::FULL }), upper]
            }
            Method::Cholesky | Method::BandCholesky => vec![a.cholesky_factor()],
            Method::Qr => vec![dense(m, k), upper],
            Method::Eigh => vec![dense(n, 1).real(), dense(n, n)],
            Method::Eig => [1, n].map(|cols| Core::dense(a.ty.complex(), n, cols)).into(),
            Method::Svd => vec![dense(m, k), dense(k, 1).real(), dense(k, n)],
            _ => Vec::new(),
        }
    }

    /// The usual letters for [`parts`](Self::parts).
    pub fn part_names(self) -> &'static [&'static str] {
        match self {
            Method::Lu => &["pivots", "l", "u"],
            Method::Cholesky | Method::BandCholesky => &["l"],
            Method::Qr => &["q", "r"],
            Method::Eigh | Method::Eig => &["w", "v"],
            Method::Svd => &["u", "s", "vt"],
            _ => &[],
        }
    }

    /// The arithmetic of factoring one system.
    pub fn factor_flops(self, a: Core) -> u64 {
        let routine = match self {
            Method::Lu => Routine::Lu,
            Method::Cholesky | Method::BandCholesky => Routine::Cholesky,
            Method::Thomas => Routine::Thomas,
            Method::TridiagonalLu | Method::BandLu => Routine::BandLu,
            Method::Qr => Routine::Qr,
            Method::Eigh => Routine::Eigh { vectors: false },
            Method::Eig => Routine::Eig { vectors: false },
            Method::Svd => Routine::Svd { left: false, right: false },
            Method::Triangular | Method::Permutation | Method::CyclicReduction => return 0,
        };
        routine.flops(&[if self == Method::Svd && a.rows > a.cols { a.t() } else { a }])
    }

    /// The arithmetic of solving one system, given its factors.
    pub fn solve_flops(self, a: Core, b: Core) -> u64 {
        let routine = match self {
            Method::Lu => Routine::LuSolve { transposed: false },
            Method::Cholesky | Method::BandCholesky => Routine::CholeskySolve,
            Method::Triangular if a.is_diagonal() => Routine::DiagonalSolve,
            Method::Triangular => Routine::TriangularSolve,
            Method::Qr => Routine::LeastSquares { transposed: false },
            Method::Thomas => Routine::ThomasSolve,
            Method::CyclicReduction => Routine::CyclicReduction,
            Method::TridiagonalLu | Method::BandLu => {
                return Routine::BandLuSolve { transposed: false }.flops(&[a.band_lu_factors(), b]);
            }
            Method::Permutation | Method::Eigh | Method::Svd | Method::Eig => return 0,
        };
        routine.flops(&[a, b])
    }
}
