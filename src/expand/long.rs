//! Reductions over long operands, in two stages: each team folds its own run of rows, and whoever needs the
//! result folds those partial results in order. The runs depend on the plan alone, so bits repeat at any number
//! of threads, and no running sum grows long enough to stall.

use fusemat_codegen::Target;

use crate::graph::{Binary, Core, Id, Op, Program, Type, Writer};
use crate::teams::{SMALL, parts};

/// A batch axis shorter than this is folded in one stage.
const LONG_AXIS: usize = 4096;
/// The fewest values that are worth a team of a scatter.
const LEAST_RUN: usize = 1024;
/// Partial results are kept to this fraction of what they are made from.
const THINNING: usize = 32;

pub(super) fn expand(program: Program, target: Target) -> Program {
    if !program.has(|op| {
        matches!(
            op,
            Op::Reduce(_) | Op::Product | Op::SymmetricProduct | Op::ReduceBatch { .. } | Op::Scatter { .. }
        )
    }) {
        return program;
    }
    let teams = if matches!(target, Target::Cpu { .. }) { 64 } else { 512 };
    program.transform(|w, id, operands| {
        let term = &program[id];
        match term.op {
            Op::Reduce(op) if program.is_long(id) => {
                let core = w[operands[0]].ty.core;
                let x = if core.rows < SMALL && core.cols > core.rows {
                    w.transpose(operands[0])
                } else {
                    operands[0]
                };
                let parts = parts(w[x].ty.core, term.ty.typical_systems(), target);
                let partial = w.add(Op::PartialReduce { op, parts }, &[x]);
                w.add(Op::Combine { op, rows: 1, cols: 1 }, &[partial])
            }
            Op::Product | Op::SymmetricProduct
                if program.is_long(id) && splits_inner_axis(w, operands, &term.ty) =>
            {
                let (x, y, result) = (w.transpose(operands[0]), operands[1], term.ty.core);
                let widest = if w[x].ty.core.cols < w[y].ty.core.cols { w[y].ty.core } else { w[x].ty.core };
                let parts = parts(widest, term.ty.typical_systems(), target);
                let parts = parts.min(widest.stored() / result.stored() / THINNING).max(1);
                let partial = w.add(Op::PartialProduct { parts }, &[x, y]);
                w.add(Op::Combine { op: Binary::Add, rows: result.rows, cols: result.cols }, &[partial])
            }
            Op::ReduceBatch { op, axis }
                if w[operands[0]].ty.batch[axis].typical() >= LONG_AXIS && !term.ty.is_long() =>
            {
                let parts = teams / term.ty.typical_systems().clamp(1, teams as u64 / 8) as usize;
                let partial = w.add(Op::PartialBatch { op, axis, parts }, operands);
                w.add(term.op.clone(), &[partial])
            }
            Op::Scatter { op, len, .. } => {
                // Each part has a target of its own, and all those together are no larger than the values.
                let values = w[operands[0]].ty.batch.last().map_or(0, |extent| extent.typical());
                let idle = teams
                    / w[operands[0]].ty.typical_systems().div_ceil(values.max(1) as u64).max(1) as usize;
                let parts = idle.min(values / len.max(LEAST_RUN)).max(1);
                let partial = w.add(Op::Scatter { op, len, parts }, operands);
                if parts > 1 { fold_parts(w, op, partial) } else { partial }
            }
            ref op => w.add(op.clone(), operands),
        }
    })
}

/// Folds the last batch axis but one. For vectors, a kernel that reads the result can do that as it goes.
fn fold_parts(w: &mut Writer, op: Binary, partial: Id) -> Id {
    let (Core { rows, cols, .. }, axis) = (w[partial].ty.core, w[partial].ty.batch.len() - 2);
    if rows.min(cols) > 1 || rows * cols > SMALL {
        return w.add(Op::ReduceBatch { op, axis }, &[partial]);
    }
    let row = w.flatten(partial);
    let moved = w.add(Op::MoveBatchAxis { from: axis, to: axis + 1 }, &[row]);
    let all = w.add(Op::BatchToRows, &[moved]);
    w.add(Op::Combine { op, rows, cols }, &[all])
}

/// Whether teams should share a product's inner axis: if the result has too few rows to share, or if the matrix
/// is a transpose, whose stored rows run along that axis.
fn splits_inner_axis(w: &Writer, operands: &[Id], result: &Type) -> bool {
    let (a, b) = (w[operands[0]].ty.core, w[operands[1]].ty.core);
    let by_stored_rows = w[operands[0]].op == Op::Transpose && (b.cols <= 8 || !result.is_long());
    a.is_dense()
        && b.is_dense()
        && result.core.stored() > 0
        && a.cols > SMALL
        && (a.rows <= SMALL && !result.is_long() || by_stored_rows)
}
