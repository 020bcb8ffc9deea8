//! Spells stacks, reshapes that reach the batch, and scatters to a few positions in operations that fuse.

use crate::graph::{Batch, Binary, Core, Extent, Id, Op, Program, Strided, Type, Writer};

/// Up to this many positions, comparing each index with all of them in SIMD lanes beats adding at one.
const FEW_POSITIONS: usize = 16;

pub(super) fn expand(program: Program) -> Program {
    if !program.has(|op| {
        matches!(op, Op::Stack | Op::ReshapeBatch(_) | Op::Scatter { .. } | Op::Take | Op::Reshape { .. })
    }) {
        return program;
    }
    program.transform(|w, id, operands| {
        let Core { ty, rows, cols, .. } = program[id].ty.core;
        match program[id].op {
            Op::Stack => {
                let parts: Vec<Id> = operands.iter().map(|part| w.flatten(*part)).collect();
                let all = w.add(Op::Block { across: 1 }, &parts);
                let each = w.add(Op::RowsToBatch, &[all]);
                w.reshape(each, rows, cols)
            }
            Op::ReshapeBatch(ref batch) => regroup(w, operands[0], batch.clone()),
            // The entries of one stored vector are evenly spaced, so its pieces need only other strides.
            Op::RowsToBatch if is_cut_vector(w, operands[0]) => {
                let (vector, pieces) = (w[operands[0]].operands[0], w[operands[0]].ty.core.rows);
                let column = w.reshape(vector, pieces * cols, 1);
                let entries = w.add(Op::RowsToBatch, &[column]);
                let grid = w.add(Op::Regroup([pieces, cols].map(Extent::Fixed).into()), &[entries]);
                let each = w.add(Op::BatchToRows, &[grid]);
                w.transpose(each)
            }
            Op::Take if w[operands[0]].ty.batch.last() == Some(&Extent::Fixed(0)) => {
                let nothing = w.add(Op::fill(ty.failed(), ty, rows, cols), &[]);
                w.add(Op::Broadcast(program[id].ty.batch.clone()), &[nothing])
            }
            Op::Scatter { op, len, .. } if len <= FEW_POSITIONS => {
                let axes = w[operands[0]].ty.batch.len();
                let [values, index] = [0, 1].map(|k| w.add(Op::InsertBatchAxis(axes), &[operands[k]]));
                let (positions, nothing) =
                    (w.add(Op::arange(Extent::Fixed(len)), &[]), w.number(ty, op.identity(ty)));
                let is_here = w.binary(Binary::Eq, index, positions);
                let terms = w.select(is_here, values, nothing);
                w.add(Op::ReduceBatch { op, axis: axes - 1 }, &[terms])
            }
            ref op => w.add(op.clone(), operands),
        }
    })
}

fn is_cut_vector(w: &Writer, x: Id) -> bool {
    let is_vector = |ty: &Type| ty.batch.is_empty() && ty.core.rows.min(ty.core.cols) == 1;
    matches!(w[x].op, Op::Reshape { .. }) && is_vector(&w[w[x].operands[0]].ty) && w[x].ty.is_long()
}

/// The systems of `x` in another batch. They must be evenly spaced, which may take a copy.
fn regroup(w: &mut Writer, x: Id, batch: Batch) -> Id {
    let (mut base, mut views) = (x, Vec::new());
    while let Some(&below) = w[base].operands.first().filter(|below| w[base].op.restrides(w[**below].ty.core))
    {
        views.insert(0, base);
        base = below;
    }
    let is_even = |strided: Strided| {
        views
            .iter()
            .fold(strided, |strided, view| strided.view(&w[*view].op, &w[*view].ty))
            .is_even(&w[x].ty.batch)
    };
    let packed = Strided::packed(&w[base].ty);
    let even = match w[base].op.clone() {
        Op::Input(input) => is_even(input.strided).then_some(x),
        Op::Iota(iota) => is_even(iota.strided).then_some(x),
        Op::State { .. } | Op::Packed => is_even(packed).then_some(x),
        // What is read by other systems is stored in any case, and its kernel can pack it.
        _ if views.iter().any(|view| w[*view].op.crosses_systems()) && is_even(packed) => {
            let stored = w.add(Op::Packed, &[base]);
            Some(views.iter().fold(stored, |below, view| w.add(w[*view].op.clone(), &[below])))
        }
        _ => None,
    };
    let even = even.unwrap_or_else(|| w.add(Op::Packed, &[x]));
    w.add(Op::Regroup(batch), &[even])
}
