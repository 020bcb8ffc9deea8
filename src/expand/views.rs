//! Moves views that cross systems below elementwise work on stored values.
//!
//! A kernel can read any stored value through any strides, but sees only its own system's results. So
//! `to_rows(a + b)` would need a kernel for the sum, where `to_rows(a) + to_rows(b)` fuses with what follows.

use crate::graph::{Id, Op, Program, Ty, Writer};

/// The most operations that one view is moved across, counting shared ones each time.
const REACH: usize = 48;

pub(super) fn sink(program: Program) -> Program {
    if !program.has(Op::crosses_systems) {
        return program;
    }
    program.transform(|w, id, operands| {
        let op = &program[id].op;
        let sunk = op
            .crosses_systems()
            .then(|| through(w, std::slice::from_ref(op), operands[0], &mut { REACH }))
            .flatten();
        sunk.unwrap_or_else(|| w.add(op.clone(), operands))
    })
}

/// `x` under `views`, first to last, with the views applied only to stored values.
fn through(w: &mut Writer, views: &[Op], x: Id, reach: &mut usize) -> Option<Id> {
    *reach = reach.checked_sub(1)?;
    let (op, operands, core) = (w[x].op.clone(), w[x].operands.clone(), w[x].ty.core);
    match op {
        Op::Input(_) | Op::State { .. } | Op::AtStep { .. } | Op::Stacked { .. } => {
            Some(views.iter().fold(x, |x, view| w.add(view.clone(), &[x])))
        }
        _ if operands.first().is_some_and(|operand| op.restrides(w[*operand].ty.core)) => {
            through(w, &[&[op], views].concat(), operands[0], reach)
        }
        // Statuses that came from other systems are stored already. A wider batch would fold them over and over.
        Op::Reduce(_) if core.ty == Ty::Status => views
            .iter()
            .all(|view| matches!(view, Op::InsertBatchAxis(_) | Op::SliceBatch { .. }))
            .then(|| {
                let column = views.iter().fold(operands[0], |x, view| w.add(view.clone(), &[x]));
                w.add(op, &[column])
            }),
        _ if op.is_elementwise() && core.is_dense() => {
            let mut moved = Vec::new();
            for operand in operands {
                let own = w[operand].ty.clone();
                moved.push(if own.batch.is_empty() && own.core.is_scalar() {
                    operand
                } else {
                    (own.core.is_dense() && (own.core.rows, own.core.cols) == (core.rows, core.cols))
                        .then_some(())?;
                    let operand = w.broadcast(operand, x);
                    through(w, views, operand, reach)?
                });
            }
            let (sunk, plain) =
                (w.add(op, &moved), views.iter().fold(x, |x, view| w.add(view.clone(), &[x])));
            (w[sunk].ty == w[plain].ty).then_some(sunk)
        }
        _ => None,
    }
}
