//! On the CPU, large dense operands go to precompiled routines, which are blocked for the caches and can share one
//! system among threads. Nothing fuses with those, so each threshold is where they win by more than that costs.
//! The measurements are in the manual's page on large matrices.

use fusemat_codegen::Target;

use crate::graph::{BatchClass, Core, Id, Op, Program, Routine, Writer};

/// The least sizes that go to the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thresholds {
    /// The order for LU and Cholesky. A kernel keeps up for as long as the matrix fits the L2 cache.
    pub factor: usize,
    /// The order for what is rich in products: a product, QR, `eig`, or substitution with several columns. A rectangle
    /// needs the size of this square, and for a product a quarter of its side, or for QR an eighth.
    pub blocked: usize,
    /// The order for `eigh`, and the shorter side for `svd`.
    pub spectral: usize,
}

impl Thresholds {
    pub const MEASURED: Thresholds = Thresholds { factor: 385, blocked: 128, spectral: 49 };
    /// For a build without the library.
    pub const NEVER: Thresholds =
        Thresholds { factor: usize::MAX, blocked: usize::MAX, spectral: usize::MAX };
}

/// Substitution with fewer columns than this is bound by reading the factors, which any kernel can do.
const SOLVE_COLUMNS: usize = 8;

pub(super) fn expand(program: Program, target: Target, least: Thresholds) -> Program {
    let is_large = |core: Core| core.rows.min(core.cols) >= least.blocked / 8;
    if !matches!(target, Target::Cpu { .. }) || !program.terms.iter().any(|term| is_large(term.ty.core)) {
        return program;
    }
    let scopes = program.scopes();
    program.transform(|w, id, operands| {
        let term = &program[id];
        // Factors that the library has just made for this same system are still in its cache.
        let follows = |factor: &Id| {
            let made_there = matches!(w[*factor].op, Op::Project { .. })
                && matches!(w[w[*factor].operands[0]].op, Op::Library(_));
            made_there
                && w[*factor].ty.systems() == term.ty.systems()
                && scopes.of(term.operands[0]) == scopes.of(id)
        };
        let follows = operands.first().is_some_and(follows);
        if !suits(&term.op, &program.operand_cores(id), least, follows) && !is_one_gemm(&program, id, least) {
            return w.add(term.op.clone(), operands);
        }
        let whole = |(position, operand): (usize, &Id)| {
            let is_read_whole =
                position > 0 || !reads_a_triangle(&term.op) || !w[*operand].ty.core.is_triangle();
            if is_read_whole { densified(w, *operand) } else { *operand }
        };
        let operands: Vec<Id> = operands.iter().enumerate().map(whole).collect();
        w.add(Op::Library(Box::new(term.op.clone())), &operands)
    })
}

/// Whether a term is a large matrix that a batch shares, times its many vectors. The library takes those together.
fn is_one_gemm(program: &Program, id: Id, least: Thresholds) -> bool {
    let (Op::Product, &[a, x]) = (&program[id].op, &program[id].operands[..]) else { return false };
    let (a, x) = (&program[a].ty, &program[x].ty);
    let are_many = x.batch.last().is_some_and(|len| BatchClass::of(len.typical() as u64) >= BatchClass::Some);
    let is_large = a.core.is_dense() && a.core.rows.min(a.core.cols) >= least.blocked;
    is_large && a.systems().is_empty() && x.core.is_dense() && x.core.cols == 1 && are_many
}

/// Whether the library has this operation, and is the faster at it.
fn suits(op: &Op, operands: &[Core], least: Thresholds, follows_factoring: bool) -> bool {
    let Some((a, b)) = operands.first().copied().zip(operands.last().copied()) else { return false };
    let side = a.rows.min(a.cols);
    let is_large = match op {
        Op::Product | Op::SymmetricProduct => {
            let work = (a.rows * a.cols).saturating_mul(b.cols);
            // Known zeros must stay exact even beside infinity, so a band is never multiplied out.
            a.is_dense()
                && b.is_dense()
                && side.min(b.cols) >= least.blocked / 4
                && work >= least.blocked.pow(3)
        }
        Op::Routine(routine) => {
            let for_qr = side >= least.blocked / 8 && a.stored() >= least.blocked.pow(2);
            let pays_to_solve = follows_factoring || b.cols >= SOLVE_COLUMNS;
            match routine {
                Routine::Lu | Routine::Cholesky => side >= least.factor,
                Routine::Eliminate => side >= least.factor || side >= least.blocked && b.cols >= side,
                Routine::LuSolve { .. } | Routine::CholeskySolve | Routine::TriangularSolve => {
                    side >= least.blocked && pays_to_solve
                }
                Routine::Qr | Routine::FormQ => for_qr,
                Routine::LeastSquares { .. } => for_qr && pays_to_solve,
                Routine::Eigh { .. } | Routine::Svd { .. } => side >= least.spectral,
                Routine::Eig { .. } => side >= least.blocked,
                _ => false,
            }
        }
        _ => false,
    };
    // Only `eigh` has no cheaper way with a band.
    let fills_in = matches!(op, Op::Routine(Routine::Eigh { .. }));
    is_large && b.cols > 0 && (a.is_triangle() || !reads_a_triangle(op) || fills_in)
}

fn reads_a_triangle(op: &Op) -> bool {
    use Routine::*;
    matches!(op, Op::Routine(Cholesky | CholeskySolve | TriangularSolve | Eigh { .. }))
}

fn densified(w: &mut Writer, x: Id) -> Id {
    if w[x].ty.core.is_dense() { x } else { w.add(Op::Densify, &[x]) }
}
