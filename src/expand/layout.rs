//! Spells stacks, reshapes of the batch and scatters to a few positions in operations that fuse.

use crate::graph::{Binary, Core, Extent, Id, Op, Program, Strided, Writer};

/// Up to this many positions, comparing each index with all of them in SIMD lanes beats adding at one.
const FEW_POSITIONS: usize = 16;

pub(super) fn expand(program: Program) -> Program {
    if !program.has(|op| matches!(op, Op::Stack | Op::ReshapeBatch(_) | Op::Scatter { .. } | Op::Take)) {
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
            Op::ReshapeBatch(ref batch) => {
                let x = operands[0];
                let is_even = strides_of(w, x).is_some_and(|strided| strided.is_even(&w[x].ty.batch));
                let x = if is_even { x } else { w.add(Op::Packed, &[x]) };
                w.add(Op::Regroup(batch.clone()), &[x])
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

/// How a term lies, if it is stored whatever kernels are drawn.
fn strides_of(w: &Writer, mut x: Id) -> Option<Strided> {
    let mut views = Vec::new();
    let stored = loop {
        match &w[x].op {
            Op::Input(input) => break input.strided.clone(),
            Op::Iota(iota) => break iota.strided.clone(),
            Op::State { .. } | Op::Packed => break Strided::packed(&w[x].ty),
            op => {
                views.push(x);
                x = *w[x].operands.first().filter(|operand| op.restrides(w[**operand].ty.core))?;
            }
        }
    };
    Some(views.iter().rev().fold(stored, |strided, view| strided.view(&w[*view].op, &w[*view].ty)))
}
