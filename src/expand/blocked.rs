//! On a GPU, a factorisation that one block cannot hold becomes a sequence of kernels.

use fusemat_codegen::Target;
use fusemat_codegen::algorithms::blocked::Blocked;

use crate::graph::{Binary, Id, Op, Program, Routine, Structure, Writer};

pub(super) fn expand(program: Program, target: Target) -> Program {
    let Target::Cuda { arch } = target else { return program };
    if !program.has(|op| matches!(op, Op::Routine(_))) {
        return program;
    }
    let factor = |w: &mut Writer, routine: Routine, a: Id| {
        let blocked = Blocked::replacing(routine, w[a].ty.core, arch)?;
        let is_stored_whole = blocked == Blocked::Cholesky || w[a].ty.core.is_dense();
        let a = if is_stored_whole { a } else { w.add(Op::Densify, &[a]) };
        Some((Routine::Blocked(blocked), a))
    };
    program.transform(|w, id, operands| {
        let replaced = match program[id].op {
            // The solution is the first result of both, and nothing reads the others yet.
            Op::Routine(Routine::Eliminate) => factor(w, Routine::Lu, operands[0]).map(|(lu, a)| {
                let factors = w.routine(lu, &[a]);
                let solve = Routine::LuSolve { transposed: false };
                w.add(Op::Routine(solve), &[factors["lu"], factors["pivots"], operands[1]])
            }),
            Op::Routine(routine) => {
                factor(w, routine, operands[0]).map(|(blocked, a)| w.add(Op::Routine(blocked), &[a]))
            }
            Op::Project { .. } if w[operands[0]].op == Op::Routine(Routine::UnitDiagonal) => {
                let l = w[operands[0]].operands[0];
                Blocked::replacing(Routine::Lu, w[l].ty.core, arch).map(|_| unit_diagonal(w, l))
            }
            _ => None,
        };
        replaced.unwrap_or_else(|| w.add(program[id].op.clone(), operands))
    })
}

/// [`Routine::UnitDiagonal`] as elementwise work, which needs no copy of the matrix and which teams can share.
fn unit_diagonal(w: &mut Writer, l: Id) -> Id {
    let core = w[l].ty.core;
    let eye = w.add(Op::Eye { ty: core.ty, n: core.rows }, &[]);
    let eye = w.add(Op::Slice { row: 0, col: 0, rows: core.rows, cols: core.cols }, &[eye]);
    let on_diagonal = w.with_number(Binary::Eq, eye, 1.0);
    let unit = w.select(on_diagonal, eye, l);
    w.add(Op::Assume(Structure::Lower), &[unit])
}
