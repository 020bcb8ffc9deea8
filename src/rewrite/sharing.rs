//! One LU for a matrix and its transpose.
//!
//! Partial pivoting of A is blind to the scaling of its columns, and that of Aᵀ to the scaling of its rows. Factors
//! that stand in for both must be blind to both, so they are those of the [`Op::Equilibrated`] matrix. The factors
//! that `lu()` shows are plain ones, and are never shared this way.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{Id, Method, Op, Program};

/// The program with one factorisation for each such pair, if it has any.
pub fn share_with_transposes(program: &Program) -> Option<Program> {
    let parts = program.terms.iter().filter(|term| matches!(term.op, Op::Part(..)));
    let shown: FxHashSet<Id> = parts.map(|term| term.operands[0]).collect();
    let orientations: FxHashMap<Id, (Id, bool)> = (0..program.terms.len())
        .filter(|id| matches!(program[*id].op, Op::Factor(method) if method.pivots()) && !shown.contains(id))
        .map(|id| (id, untransposed(program, program[id].operands[0])))
        .collect();
    let factored: FxHashSet<(Id, bool)> = orientations.values().copied().collect();
    let paired =
        |factor: &Id| orientations.get(factor).filter(|(a, flipped)| factored.contains(&(*a, !flipped)));
    orientations.keys().find_map(paired)?;

    let mut new = vec![0; program.terms.len()];
    Some(program.transform(|w, id, operands| {
        let term = &program[id];
        new[id] = match term.operands.first().and_then(paired) {
            None => w.add(term.op.clone(), operands),
            Some(&(a, flipped)) => {
                let method = Method::best(program[a].ty.core, Default::default());
                let equilibrated = w.add(Op::Equilibrated, &[new[a]]);
                let factor = w.add(Op::Factor(method), &[equilibrated]);
                match term.op {
                    Op::Solve { transposed, .. } => {
                        w.add(Op::Solve { method, transposed: transposed != flipped }, &[factor, operands[1]])
                    }
                    Op::Inverse(_) => {
                        let inverse = w.add(Op::Inverse(method), &[factor]);
                        if flipped { w.add(Op::Transpose, &[inverse]) } else { inverse }
                    }
                    Op::Det(_) => w.add(Op::Det(method), &[factor]),
                    Op::DetSign(_) => w.add(Op::DetSign(method), &[factor]),
                    Op::LogAbsDet(_) => w.add(Op::LogAbsDet(method), &[factor]),
                    ref op => unreachable!("{op:?} reads no LU"),
                }
            }
        };
        new[id]
    }))
}

/// The matrix under any transposes, and whether their number is odd.
fn untransposed(program: &Program, mut a: Id) -> (Id, bool) {
    let mut flipped = false;
    while program[a].op == Op::Transpose {
        (a, flipped) = (program[a].operands[0], !flipped);
    }
    (a, flipped)
}
