//! Factorisations and their uses, as calls of routines.
//!
//! A factor stands for its matrix here, and each use calls the routine that it needs. Equal terms are one, so
//! the factors stay shared.

mod determinant;
mod equilibrated;
mod parallel;
mod parts;
mod permutation;
mod solve;
mod spectral;

use rustc_hash::FxHashSet;

use crate::graph::{
    Band, Binary, Id, Method, Op, Program, Results, Routine, Scopes, Structure, Term, Writer,
};

pub use parallel::share_recurrences;

/// Who reads each factorisation.
struct Uses {
    counts: Vec<usize>,
    scopes: Scopes,
    /// Each factorisation with each of its parts that an output needs.
    parts: FxHashSet<(Id, usize)>,
}

impl Uses {
    fn of(program: &Program) -> Uses {
        let counts = program.uses();
        let part = |(term, count): (&Term, &usize)| match term.op {
            Op::Part(_, index) if *count > 0 => Some((term.operands[0], index)),
            _ => None,
        };
        let parts = program.terms.iter().zip(&counts).filter_map(part).collect();
        Uses { counts, scopes: program.scopes(), parts }
    }

    /// Whether term `id` reads its factors just once, and nothing else reads them: no other term, system or step.
    fn is_sole(&self, program: &Program, id: Id) -> bool {
        let factor = program[id].operands[0];
        self.counts[factor] == 1
            && program[factor].ty.systems() == program[id].ty.systems()
            && self.scopes.of(factor) == self.scopes.of(id)
    }
}

pub(super) fn expand(program: &Program) -> Program {
    let uses = Uses::of(program);
    program.transform(|w, id, operands| {
        let sole_use = || uses.is_sole(program, id);
        let wanted = |index: usize| uses.parts.contains(&(program[id].operands[0], index));
        let is_equilibrated = |factor: &Id| {
            let matrix =
                program[*factor].operands.first().filter(|_| matches!(program[*factor].op, Op::Factor(_)));
            matrix.is_some_and(|a| program[*a].op == Op::Equilibrated)
        };
        match program[id].op {
            ref op if program[id].operands.first().is_some_and(is_equilibrated) => {
                equilibrated::apply(w, op, operands)
            }
            Op::Factor(_) | Op::Opaque | Op::Equilibrated => operands[0],
            Op::Solve { method, transposed } => {
                solve::solve(w, method, (operands[0], transposed), operands[1], sole_use())
            }
            Op::Inverse(method) => solve::inverse(w, method, operands[0], sole_use()),
            Op::LeastSquares { transposed } => {
                let qr = w.routine(Routine::Qr, &operands[..1]);
                w.routine(Routine::LeastSquares { transposed }, &[qr["qr"], qr["tau"], operands[1]])["x"]
            }
            Op::Det(method) => determinant::value(w, method, operands[0]),
            Op::DetSign(method) => determinant::sign_and_log(w, method, operands[0]).0,
            Op::LogAbsDet(method) => determinant::sign_and_log(w, method, operands[0]).1,
            Op::Part(Method::Eigh, index) => spectral::eigh(w, operands[0], wanted(1), index),
            Op::Part(Method::Eig, index) => spectral::eig(w, operands[0], wanted(1), index),
            Op::Part(Method::Svd, index) => spectral::svd(w, operands[0], [wanted(0), wanted(2)], index),
            Op::Expm => w.routine(Routine::Expm, operands)["exponential"],
            Op::Part(method, index) => parts::part(w, method, index, operands[0]),
            Op::Permutation(ty) => permutation::dense(w, ty, operands[0]),
            Op::Product => permutation::product(w, operands[0], operands[1])
                .unwrap_or_else(|| w.add(Op::Product, operands)),
            ref op => w.add(op.clone(), operands),
        }
    })
}

/// Its `verdict` is the status of each use that can fail.
fn cholesky(w: &mut Writer, a: Id) -> Results {
    let lower = lower_triangle(w, a);
    w.routine(Routine::Cholesky, &[lower])
}

fn lower_triangle(w: &mut Writer, mut a: Id) -> Id {
    // Nothing need mirror a triangle that is not read.
    while matches!(w[a].op, Op::Assume(structure) if structure.mirrors()) {
        a = w[a].operands[0];
    }
    w.add(Op::Assume(Structure::Lower), &[a])
}

/// The square matrix `a` with all of `band` in its own, for a routine that reads those diagonals even if they
/// are known to be zero.
fn covering(w: &mut Writer, a: Id, band: Band) -> Id {
    [band.low, band.high].into_iter().fold(a, |a, k| {
        let core = w[a].ty.core;
        if core.rows <= k.unsigned_abs() || (core.band.low..=core.band.high).contains(&k) {
            return a;
        }
        let zeros = w.add(Op::fill(0.0, core.ty, core.rows - k.unsigned_abs(), 1), &[]);
        let diagonal = w.add(Op::FromDiagonal(k), &[zeros]);
        w.binary(Binary::Add, a, diagonal)
    })
}

/// The result of [`Routine::Thomas`].
fn thomas(w: &mut Writer, a: Id) -> Id {
    let a = covering(w, a, Band::TRIDIAGONAL);
    w.routine(Routine::Thomas, &[a])["ldu"]
}
