//! Drops the work that only an empty batch needs.
//!
//! What a batch shares is computed once, even if no system reads it: the identity that an inverse is solved for, or
//! the factors of a shared matrix. A value with no systems needs no operands, so it is written as zeros.

use crate::graph::{Extent, Op, Program, Structure, Term};

pub(super) fn prune(program: &Program) -> Option<Program> {
    let is_empty = |term: &Term| term.ty.batch.contains(&Extent::Fixed(0));
    program.terms.iter().any(is_empty).then(|| {
        program.transform(|w, id, operands| {
            let (term, core) = (&program[id], program[id].ty.core);
            let band = Structure::Banded {
                lower: core.band.low.unsigned_abs(),
                upper: core.band.high.unsigned_abs(),
            };
            let has_entries = !matches!(term.op, Op::Factor(_) | Op::Loop { .. });
            let keeps_type = core.densified().with_band(band.band(core.densified().band)) == core;
            if !is_empty(term) || operands.is_empty() || !has_entries || !keeps_type {
                return w.add(term.op.clone(), operands);
            }
            let zeros = w.add(Op::fill(0.0, core.ty, core.rows, core.cols), &[]);
            let zeros = w.add(Op::Broadcast(term.ty.batch.clone()), &[zeros]);
            if core.is_dense() { zeros } else { w.add(Op::Assume(band), &[zeros]) }
        })
    })
}
