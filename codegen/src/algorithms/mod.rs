//! Factorisations and solvers, each written once for one system and run under every mapping.
//!
//! An algorithm says which iterations are independent and never names a thread, lane or barrier. It branches
//! on no data: a system that fails runs to the end like its neighbours, and reports a status.

mod balance;
mod band_lu;
pub mod blocked;
mod cholesky;
mod cyclic_reduction;
mod dealt;
mod determinant;
mod eig;
mod eigh;
mod equilibrate;
mod expm;
mod jacobi;
mod lu;
mod matrix;
mod pivot;
mod qr;
mod svd;
#[cfg(test)]
mod tests;
mod thomas;
mod triangular;
mod tridiagonal;
mod walk;

pub use matrix::{Band, Core, Matrix};

use blocked::Blocked;

use crate::Schedule;
use crate::ir::team::{Expr, Var};
use crate::ir::{Builder, Index, Ty};

/// An algorithm that a kernel can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Routine {
    /// `a → (factors, pivots)`, as LAPACK's `getrf` stores them, with pivots counted from 0. It never fails.
    Lu,
    /// `(factors, pivots, b) → (x, status)`.
    LuSolve {
        /// Whether to solve with the transpose.
        transposed: bool,
    },
    /// `(a, b) → (x, work, status)`: [`Routine::Lu`] and [`Routine::LuSolve`] in one, for factors that are used once.
    Eliminate,
    /// `(t, b) → (x, status)`, where the band of `t` lies on one side of its diagonal.
    TriangularSolve,
    /// `(d, b) → (x, status)`, where `d` is diagonal and `x` has the band of `b`.
    DiagonalSolve,
    /// `(pivots, b) → (x)`: a product with the P of A = P·L·U.
    Permute {
        /// Whether to multiply by the transpose.
        transposed: bool,
    },
    /// `a → (scales)`: powers of two for the rows of a square matrix, under which pivots depend neither on the
    /// scaling of its rows nor on that of its columns.
    RowScales,
    /// `(scales, b) → (x)`: each row times its scale.
    ScaleRows,
    /// `t → (t)`, with ones on its diagonal.
    UnitDiagonal,
    /// `lower triangle → (l, verdict, inverses)`. It never fails; the verdict is the status of whatever uses it.
    Cholesky,
    /// `(l, inverses, b) → (x)`, which is NaN if the verdict was a failure.
    CholeskySolve,
    /// `(diagonal, pivots if there are any) → (det)` or `(sign, log_abs)`.
    Determinant {
        /// Whether to give the sign and the logarithm.
        logarithm: bool,
    },
    /// `a → (factors, tau)`, as LAPACK's `geqrf` stores them. It never fails.
    Qr,
    /// `(factors, tau) → (q)`, with as many columns as there are reflections.
    FormQ,
    /// `(factors, tau, b) → (x, work, status)`, for a matrix that is not wide.
    LeastSquares {
        /// Whether to find the shortest solution of the transposed system.
        transposed: bool,
    },
    /// `tridiagonal → (factors)`, of order 2 or more, with no pivoting. It never fails.
    Thomas,
    /// `(factors, b) → (x, status)`. The transposed factors solve with the transpose.
    ThomasSolve,
    /// `(tridiagonal, column) → (x, status)`: the two above in one, for factors that are used once.
    ThomasEliminate,
    /// `(tridiagonal, column) → (x, status)`: the same with partial pivoting.
    TridiagonalEliminate,
    /// `(tridiagonal, column) → (x, status)`: with no pivoting, in an order that many workers can share.
    CyclicReduction,
    /// `a → (factors, pivots)`, within the band. It never fails.
    BandLu,
    /// `(factors, pivots, b) → (x, status)`.
    BandLuSolve {
        /// Whether to solve with the transpose.
        transposed: bool,
    },
    /// `lower triangle → (w, work, vᴴ if wanted, status)`.
    Eigh {
        /// Whether to find the eigenvectors.
        vectors: bool,
    },
    /// `a → (s, work, uᴴ if wanted, vᴴ if wanted, status)`, for a matrix that is not tall.
    Svd {
        /// Whether to find the left singular vectors.
        left: bool,
        /// Whether to find the right ones.
        right: bool,
    },
    /// `a → (exponential, status)`.
    Expm,
    /// A factorisation that no kernel holds, since it is a sequence of kernels.
    Blocked(Blocked),
    /// `a → (w, work, vᵀ if wanted, status)`, where `w` and `v` are complex.
    Eig {
        /// Whether to find the eigenvectors.
        vectors: bool,
    },
}

/// An operand that is not stored: it writes the expression for any entry (i, j) in its band.
pub type Entries<'a> = &'a dyn Fn(&mut Builder, &Index, &Index) -> Expr;

/// One result of a routine.
#[derive(Clone, Copy, Debug)]
pub struct Port {
    /// Its name in generated code.
    pub name: &'static str,
    /// Its shape.
    pub core: Core,
    /// The operand that it starts as a copy of. That operand need not be stored anywhere else.
    pub seed: Option<usize>,
}

impl Port {
    fn fresh(name: &'static str, core: Core) -> Port {
        Port { name, core, seed: None }
    }

    fn seeded(name: &'static str, core: Core, operand: usize) -> Port {
        Port { name, core, seed: Some(operand) }
    }

    fn status() -> Port {
        Port::fresh("status", Core::dense(Ty::Status, 1, 1))
    }
}

impl Routine {
    /// What plans and generated code call it.
    pub fn name(self) -> &'static str {
        match self {
            Routine::Lu => "lu",
            Routine::LuSolve { transposed: false } => "lu_solve",
            Routine::LuSolve { transposed: true } => "lu_solve_transposed",
            Routine::Eliminate => "eliminate",
            Routine::TriangularSolve => "triangular_solve",
            Routine::DiagonalSolve => "diagonal_solve",
            Routine::Permute { transposed: false } => "permute",
            Routine::Permute { transposed: true } => "permute_transposed",
            Routine::RowScales => "row_scales",
            Routine::ScaleRows => "scale_rows",
            Routine::UnitDiagonal => "unit_diagonal",
            Routine::Cholesky => "cholesky",
            Routine::CholeskySolve => "cholesky_solve",
            Routine::Determinant { logarithm: false } => "det",
            Routine::Determinant { logarithm: true } => "slogdet",
            Routine::Qr => "qr",
            Routine::FormQ => "form_q",
            Routine::LeastSquares { transposed: false } => "least_squares",
            Routine::LeastSquares { transposed: true } => "least_norm",
            Routine::Thomas => "thomas",
            Routine::ThomasSolve => "thomas_solve",
            Routine::ThomasEliminate => "thomas_eliminate",
            Routine::TridiagonalEliminate => "tridiagonal_eliminate",
            Routine::CyclicReduction => "cyclic_reduction",
            Routine::BandLu => "band_lu",
            Routine::BandLuSolve { transposed: false } => "band_lu_solve",
            Routine::BandLuSolve { transposed: true } => "band_lu_solve_transposed",
            Routine::Eig { .. } => "eig",
            Routine::Eigh { .. } => "eigh",
            Routine::Svd { .. } => "svd",
            Routine::Expm => "expm",
            Routine::Blocked(Blocked::Lu) => "blocked_lu",
            Routine::Blocked(Blocked::Cholesky) => "blocked_cholesky",
        }
    }

    /// The results, given the operands. If the routine can fail, the last is its status.
    pub fn results(self, operands: &[Core]) -> Vec<Port> {
        let a = operands[0];
        let over = |name, operand: usize| Port::seeded(name, operands[operand].densified(), operand);
        let fresh = |name, rows, cols| Port::fresh(name, Core::dense(a.ty, rows, cols));
        let reals = |name, rows| Port::fresh(name, Core::dense(a.ty.real(), rows, 1));
        let pivots = Port::fresh("pivots", Core::dense(Ty::Int, a.rows, 1));
        let shorter = a.rows.min(a.cols);
        match self {
            Routine::Lu => vec![over("lu", 0), pivots],
            Routine::LuSolve { .. } => vec![over("x", 2), Port::status()],
            Routine::Eliminate => vec![over("x", 1), over("lu", 0), Port::status()],
            Routine::TriangularSolve => vec![over("x", 1), Port::status()],
            Routine::DiagonalSolve => vec![Port::seeded("x", operands[1], 1), Port::status()],
            Routine::Permute { .. } => vec![over("x", 1)],
            Routine::RowScales => vec![reals("scales", a.rows)],
            Routine::ScaleRows => vec![Port::seeded("scaled", operands[1], 1)],
            Routine::UnitDiagonal => vec![Port::seeded("l", a, 0)],
            Routine::Cholesky => {
                let verdict = Port { name: "verdict", ..Port::status() };
                vec![Port::seeded("l", a.cholesky_factor(), 0), verdict, reals("inverses", a.rows)]
            }
            Routine::CholeskySolve => vec![over("x", 2)],
            Routine::Determinant { logarithm: false } => vec![fresh("det", 1, 1)],
            Routine::Determinant { logarithm: true } => vec![fresh("sign", 1, 1), reals("log_abs", 1)],
            Routine::Qr => vec![over("qr", 0), fresh("tau", shorter, 1)],
            Routine::FormQ => vec![fresh("q", a.rows, shorter)],
            Routine::LeastSquares { transposed } => {
                let unknowns = if transposed { a.rows } else { a.cols };
                vec![fresh("x", unknowns, operands[2].cols), over("y", 2), Port::status()]
            }
            Routine::Thomas => vec![Port::seeded("ldu", a, 0)],
            Routine::ThomasSolve => vec![over("x", 1), Port::status()],
            Routine::ThomasEliminate | Routine::TridiagonalEliminate | Routine::CyclicReduction => {
                vec![fresh("x", a.rows, 1), Port::status()]
            }
            Routine::BandLu => vec![Port::seeded("lu", a.band_lu_factors(), 0), pivots],
            Routine::BandLuSolve { .. } => vec![over("x", 2), Port::status()],
            Routine::Eigh { vectors } => {
                let vt = vectors.then(|| fresh("vt", a.rows, a.rows));
                [reals("w", a.rows), over("a", 0)].into_iter().chain(vt).chain([Port::status()]).collect()
            }
            Routine::Eig { vectors } => {
                let complex = |name, cols| Port::fresh(name, Core::dense(a.ty.complex(), a.rows, cols));
                let vt = vectors.then(|| complex("vt", a.rows));
                [complex("w", 1), over("h", 0)].into_iter().chain(vt).chain([Port::status()]).collect()
            }
            Routine::Svd { left, right } => {
                let ut = left.then(|| fresh("ut", a.rows, a.rows));
                let vt = right.then(|| fresh("vt", a.rows, a.cols));
                [reals("s", a.rows), over("w", 0)]
                    .into_iter()
                    .chain(ut)
                    .chain(vt)
                    .chain([Port::status()])
                    .collect()
            }
            Routine::Expm => vec![over("exponential", 0), Port::status()],
            Routine::Blocked(blocked) => blocked.plain().results(operands),
        }
    }

    /// The arithmetic for one system, whatever the mapping, counting an operation on complex numbers as one.
    pub fn flops(self, operands: &[Core]) -> u64 {
        let (a, columns) = (operands[0], operands[operands.len() - 1].cols);
        let substitution = |t: Core| triangular::flops(t, columns as u64);
        match self {
            Routine::Lu => lu::factor_flops(a),
            Routine::LuSolve { .. } => substitution(a.densified()),
            Routine::Eliminate => lu::factor_flops(a).saturating_add(substitution(a.densified())),
            Routine::TriangularSolve => substitution(a),
            Routine::DiagonalSolve => operands[1].nonzeros(),
            // Scaling is part of the search for pivots, which is never counted.
            Routine::Permute { .. } | Routine::UnitDiagonal | Routine::RowScales | Routine::ScaleRows => 0,
            Routine::Cholesky => cholesky::flops(a.cholesky_factor()),
            Routine::CholeskySolve => substitution(a.cholesky_factor()).saturating_mul(2),
            Routine::Determinant { .. } => a.rows as u64,
            Routine::Qr => qr::flops(a),
            Routine::FormQ => qr::flops(self.results(operands)[0].core),
            Routine::LeastSquares { .. } => qr::solve_flops(a, columns),
            Routine::Thomas => thomas::factor_flops(a.rows),
            Routine::ThomasSolve => thomas::solve_flops(a.rows, columns),
            Routine::ThomasEliminate => thomas::eliminate_flops(a.rows),
            Routine::TridiagonalEliminate => tridiagonal::flops(a.rows),
            Routine::CyclicReduction => cyclic_reduction::flops(a.rows),
            Routine::BandLu => band_lu::flops(a.band_lu_factors()),
            Routine::BandLuSolve { .. } => substitution(a),
            Routine::Eig { vectors } => eig::flops(a.rows, vectors),
            Routine::Eigh { vectors } => eigh::flops(a.rows, vectors),
            Routine::Svd { left, right } => svd::flops(a, left, right),
            Routine::Expm => expm::flops(a.densified()),
            Routine::Blocked(blocked) => blocked.plain().flops(operands),
        }
    }

    /// Whether it reads each entry of its two operands once, so that [`stream`](Self::stream) can take them
    /// as formulas.
    pub fn streams(self) -> bool {
        matches!(self, Routine::ThomasEliminate | Routine::TridiagonalEliminate | Routine::CyclicReduction)
    }

    /// Writes an algorithm that [`streams`](Self::streams).
    pub fn stream(self, b: &mut Builder, schedule: &Schedule, operands: [Entries; 2], results: &[Matrix]) {
        let status = match self {
            Routine::ThomasEliminate => thomas::eliminate(b, operands, results[0].array),
            Routine::TridiagonalEliminate => tridiagonal::eliminate(b, operands, results[0].array),
            _ => cyclic_reduction::solve(b, schedule, operands, results[0].array),
        };
        results[1].set(b, 0, 0, status);
    }

    /// Writes the algorithm. A seeded operand is the same matrix as its result.
    pub fn build(self, b: &mut Builder, schedule: &Schedule, operands: &[Matrix], results: &[Matrix]) {
        let (a, first) = (operands[0], results[0]);
        let factors = || (a, operands[1]);
        let report = |b: &mut Builder, status: Var| results[results.len() - 1].set(b, 0, 0, status);
        match self {
            Routine::Lu => lu::factor(b, schedule, first.array, results[1].array),
            Routine::LuSolve { transposed } => {
                let status = lu::solve(b, schedule, factors(), transposed, first.array);
                report(b, status);
            }
            Routine::Eliminate => {
                let status = lu::eliminate(b, schedule, results[1], first.array);
                report(b, status);
            }
            Routine::TriangularSolve => {
                let status = triangular::solve(b, schedule, a, first.array);
                report(b, status);
            }
            Routine::DiagonalSolve => {
                let status = triangular::solve_diagonal(b, a, first);
                report(b, status);
            }
            Routine::Permute { transposed } => lu::permute(b, a, transposed, first.array),
            Routine::RowScales => equilibrate::row_scales(b, a, first.array),
            Routine::ScaleRows => equilibrate::scale_rows(b, a, first),
            Routine::UnitDiagonal => {
                b.parallel("k", 0..a.core.rows.min(a.core.cols), |b, k| a.set(b, k, k, 1.0))
            }
            Routine::Cholesky => {
                let verdict = cholesky::factor(b, schedule, first, results[2].array);
                results[1].set(b, 0, 0, verdict);
            }
            Routine::CholeskySolve => cholesky::solve(b, schedule, a, operands[1], first.array),
            Routine::Determinant { logarithm } => {
                let product = determinant::Product::of(b, a, operands.get(1).copied());
                let values =
                    if logarithm { vec![product.sign(), product.log_abs()] } else { vec![product.value()] };
                results.iter().zip(values).for_each(|(result, value)| result.set(b, 0, 0, value));
            }
            Routine::Qr => qr::factor(b, first, results[1].array),
            Routine::FormQ => qr::form_q(b, factors(), first),
            Routine::LeastSquares { transposed } => {
                let status = match transposed {
                    false => qr::least_squares(b, schedule, factors(), results[1], first.array),
                    true => qr::least_norm(b, schedule, factors(), results[1].array, first),
                };
                report(b, status);
            }
            Routine::Thomas => thomas::factor(b, first),
            Routine::ThomasSolve => {
                let status = thomas::solve(b, a, first.array);
                report(b, status);
            }
            Routine::ThomasEliminate | Routine::TridiagonalEliminate | Routine::CyclicReduction => {
                self.stream(b, schedule, [&|_, i, j| a.at(i, j), &|_, i, j| operands[1].at(i, j)], results);
            }
            Routine::BandLu => band_lu::factor(b, first, results[1].array),
            Routine::BandLuSolve { transposed } => {
                let status = band_lu::solve(b, schedule, factors(), transposed, first);
                report(b, status);
            }
            Routine::Eig { vectors } => {
                let status = match a.core.rows {
                    0 => b.var("status", Expr::literal(Ty::Status, 0.0)),
                    _ => eig::decompose(b, a, first.array, vectors.then(|| results[2].array)),
                };
                report(b, status);
            }
            Routine::Eigh { vectors } => {
                let status = eigh::decompose(b, a.array, first.array, vectors.then(|| results[2]));
                report(b, status);
            }
            Routine::Svd { left, right } => {
                let (ut, vt) = (left.then(|| results[2]), right.then(|| results[2 + usize::from(left)]));
                let status = svd::decompose(b, a, first.array, ut, vt);
                report(b, status);
            }
            Routine::Expm => {
                let status = expm::exponentiate(b, schedule, first);
                report(b, status);
            }
            Routine::Blocked(_) => unreachable!("it has kernels of its own"),
        }
    }
}
