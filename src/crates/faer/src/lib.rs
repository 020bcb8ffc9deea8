//! The routines that fusemat runs on large matrices on the CPU. **Internal**: it may change in any release.
//!
//! faer is generic throughout, so its code is compiled where it is used. No public function here is generic,
//! which compiles it once, in this crate.
//!
//! faer does every product, the Cholesky of a block, and the eigenvalue and singular value problems. LU, QR and
//! substitution are short recursions around its products, because its own would change what fusemat promises:
//! they multiply by the reciprocal of a pivot that may be zero or subnormal, and its QR drops a column that is
//! small beside its norm. Work is cut up by shape alone, so bits repeat at any number of threads.

mod cholesky;
mod eig;
mod entry;
mod field;
mod graded;
mod lu;
mod matrix;
mod product;
mod qr;
mod spectral;
mod threads;
mod triangular;
mod vector;

use std::mem::MaybeUninit;
use std::slice;

use faer::dyn_stack::{MemStack, StackReq};
use faer::prelude::{Reborrow, ReborrowMut};

pub use entry::Entry;
use field::{Complex, Field};
pub use matrix::Matrix;
pub use threads::Threads;
use triangular::{Diagonal, Triangle};

/// Why a system failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Failure {
    Singular,
    NotPositiveDefinite,
    NotFinite,
    NotConverged,
}

/// What to do with one system: `operands → results`. If it fails, its results are NaN.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Routine {
    /// `(a, b) → (a·b)`. A product that is known to be `symmetric`, or Hermitian, takes half the work.
    Product { symmetric: bool },
    /// `a → (factors, pivots)`, as LAPACK's `getrf` stores them, with 32-bit pivots counted from 0.
    Lu,
    /// `(factors, pivots, b) → (x)`.
    LuSolve { transposed: bool },
    /// `(a, b) → (x, work)`: the two above in one.
    Eliminate,
    /// `(t, b) → (x)`, where only the `lower` or the upper triangle of `t` is read.
    TriangularSolve { lower: bool },
    /// `lower triangle → (l, reciprocals of its diagonal)`, with `zeros` above L if they are wanted.
    Cholesky { zeros: bool },
    /// `(l, reciprocals, b) → (x)`.
    CholeskySolve,
    /// `a → (factors, tau)`, as LAPACK's `geqrf` stores them.
    Qr,
    /// `(factors, tau) → (q)`.
    FormQ,
    /// `(factors, tau, b) → (x, work)`: the least-squares solution, or the shortest of the `transposed` system.
    LeastSquares { transposed: bool },
    /// `lower triangle → (w, work, vᴴ if wanted)`.
    Eigh { vectors: bool },
    /// `a → (w, work, vᵀ if wanted)`, where `w` and `v` are complex.
    Eig { vectors: bool },
    /// `a → (s, work, uᴴ if wanted, vᴴ if wanted)`, for a matrix that is not tall.
    Svd { left: bool, right: bool },
}

impl Routine {
    /// Whether the entries of a result must be adjacent down its columns, and not along its rows.
    pub fn writes_by_columns(self, result: usize) -> bool {
        matches!(
            (self, result),
            (Routine::Cholesky { .. } | Routine::Qr, 0) | (Routine::Eigh { .. } | Routine::Eig { .. }, 1)
        )
    }

    /// The bytes of workspace that it needs, given the shape of its first operand and the columns of its last.
    pub fn workspace(self, entry: Entry, a: [usize; 2], columns: usize, threads: Threads) -> usize {
        let needed = match entry {
            Entry::F32 => Routine::needs::<f32>,
            Entry::F64 => Routine::needs::<f64>,
            Entry::C32 => Routine::needs::<Complex<f32>>,
            Entry::C64 => Routine::needs::<Complex<f64>>,
            Entry::U32 | Entry::U8 => unreachable!("no routine works on {entry:?}"),
        };
        needed(self, a, columns, threads).unaligned_bytes_required()
    }

    fn needs<T: Field>(self, [rows, cols]: [usize; 2], columns: usize, threads: Threads) -> StackReq {
        match self {
            Routine::Lu => lu::workspace::<T>(rows),
            Routine::Eliminate => StackReq::new::<u32>(rows).and(lu::workspace::<T>(rows)),
            Routine::Cholesky { .. } => cholesky::workspace::<T>(),
            Routine::Qr | Routine::FormQ => qr::workspace::<T>(cols),
            Routine::LeastSquares { .. } => qr::workspace::<T>(columns),
            Routine::Eigh { vectors } => spectral::eigh_workspace::<T>(rows, vectors, threads),
            Routine::Eig { vectors } => eig::workspace::<T>(rows, vectors, threads),
            Routine::Svd { left, right } => {
                spectral::svd_workspace::<T>([cols, rows], [right, left], threads)
            }
            _ => StackReq::EMPTY,
        }
    }

    /// Runs it on one system, in the precision of the first operand.
    ///
    /// # Safety
    /// The matrices must have the shapes that the routine names, and none may be empty. Operands must
    /// be readable. Results must be writable, apart from all else, and laid out as
    /// [`writes_by_columns`](Self::writes_by_columns) says; one with a single column must have no gaps.
    pub unsafe fn run(
        self,
        operands: &[Matrix],
        results: &[Matrix],
        workspace: &mut [MaybeUninit<u8>],
        threads: Threads,
    ) -> Result<(), Failure> {
        let run = match operands[0].entry {
            Entry::F32 => Routine::run_as::<f32>,
            Entry::F64 => Routine::run_as::<f64>,
            Entry::C32 => Routine::run_as::<Complex<f32>>,
            Entry::C64 => Routine::run_as::<Complex<f64>>,
            entry @ (Entry::U32 | Entry::U8) => unreachable!("no routine works on {entry:?}"),
        };
        // SAFETY: it has this function's contract.
        unsafe { run(self, operands, results, MemStack::new(workspace), threads) }
    }

    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn run_as<T: eig::Spectrum>(
        self,
        operands: &[Matrix],
        results: &[Matrix],
        stack: &mut MemStack,
        threads: Threads,
    ) -> Result<(), Failure> {
        // SAFETY: the caller vouches for the operands.
        let operand = |k: usize| unsafe { operands[k].view::<T>() };
        // SAFETY: the caller vouches for the results, and each is taken once below.
        let result = |k: usize| unsafe { results[k].view_mut::<T>() };
        // SAFETY: as for `result`.
        let reals = |k: usize| unsafe { results[k].view_mut::<T::Part>() };
        let seeded = |k: usize, from: usize| {
            let mut copy = result(k);
            matrix::copy(copy.rb_mut(), operand(from), threads);
            copy
        };
        let a = operand(0);
        match self {
            Routine::Product { symmetric: false } => product::set(result(0), a, operand(1), threads),
            Routine::Product { symmetric: true } => product::set_symmetric(result(0), a, operand(1), threads),
            Routine::Lu => {
                assert_eq!(results[1].entry, Entry::U32);
                // SAFETY: the pivots are a writable column with no gaps, which is zeroed before it is seen.
                let pivots = unsafe {
                    results[1].start.cast::<u32>().write_bytes(0, a.nrows());
                    slice::from_raw_parts_mut(results[1].start.cast(), a.nrows())
                };
                lu::factor(seeded(0, 0), pivots, stack, threads);
            }
            Routine::LuSolve { transposed } => {
                // SAFETY: the pivots are a readable column of 32-bit integers.
                let pivots = unsafe { operands[1].view::<u32>() };
                lu::solve((a, pivots.col(0)), transposed, seeded(0, 2), threads)?;
            }
            Routine::Eliminate => {
                let ((mut pivots, stack), mut lu) = (stack.make_with(a.nrows(), |_| 0), seeded(1, 0));
                lu::factor(lu.rb_mut(), &mut pivots, stack, threads);
                lu::solve((lu.rb(), faer::ColRef::from_slice(&pivots)), false, seeded(0, 1), threads)?;
            }
            Routine::TriangularSolve { lower } => {
                let (triangle, mut x) = (if lower { Triangle::Lower } else { Triangle::Upper }, seeded(0, 1));
                triangular::judge(a, x.rb_mut())?;
                triangular::substitute(a, (triangle, Diagonal::Pivots), x, threads);
            }
            Routine::Cholesky { zeros } => {
                let mut l = result(0);
                let verdict = cholesky::factor(a, l.rb_mut(), reals(1).col_mut(0), stack, threads);
                if zeros {
                    matrix::zero_upper(l);
                }
                verdict?;
            }
            Routine::CholeskySolve => {
                // SAFETY: the reciprocals are a readable column of reals.
                let inverses = unsafe { operands[1].view::<T::Part>() };
                cholesky::solve(a, inverses.col(0), seeded(0, 2), threads);
            }
            Routine::Qr => qr::factor(seeded(0, 0), result(1).col_mut(0), stack, threads),
            Routine::FormQ => qr::form_q((a, operand(1).col(0)), result(0), stack, threads),
            Routine::LeastSquares { transposed } => {
                let solve = if transposed { qr::least_norm } else { qr::least_squares };
                solve((a, operand(1).col(0)), seeded(1, 2), result(0), stack, threads)?;
            }
            Routine::Eigh { vectors } => {
                let mut lower = result(1);
                matrix::copy_lower(lower.rb_mut(), a, threads);
                matrix::make_diagonal_real(lower.rb_mut());
                // The conjugate matrix has the conjugate vectors.
                matrix::conjugate(lower.rb_mut());
                let v = vectors.then(|| result(2).transpose_mut());
                spectral::eigh(lower, reals(0), v, stack, threads)?;
            }
            Routine::Eig { vectors } => {
                // SAFETY: as for `result`.
                let complex = |k: usize| unsafe { results[k].view_mut() };
                let v = vectors.then(|| complex(2).transpose_mut());
                eig::decompose(seeded(1, 0), complex(0), v, stack, threads)?;
            }
            Routine::Svd { left, right } => {
                // The transpose is tall and lies by columns, and its two sides trade places.
                let sides = [(right, 2 + usize::from(left)), (left, 2)];
                let sides = sides.map(|(wanted, k)| wanted.then(|| result(k).transpose_mut()));
                spectral::svd(seeded(1, 0).transpose_mut(), reals(0), sides, stack, threads)?;
            }
        }
        Ok(())
    }
}
