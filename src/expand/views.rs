//! Moves views that cross systems below elementwise work on stored values.
//!
//! A kernel can read any stored value through any strides, but sees only its own system's results. So
//! `to_rows(a + b)` would need a kernel for the sum, where `to_rows(a) + to_rows(b)` fuses with what follows.

use crate::graph::{Id, Iota, Op, Program, SHORT_AXIS, Ty, Writer};

/// The most operations that one view is moved across, counting shared ones each time.
const REACH: usize = 48;

pub(super) fn sink(program: Program) -> Program {
    if !program.has(Op::crosses_systems) {
        return program;
    }
    program.transform(|w, id, operands| {
        let op = &program[id].op;
        if let Some(iota) = operands.first().and_then(|x| restrided(w, op, *x)) {
            return iota;
        }
        let sunk = op
            .crosses_systems()
            .then(|| through(w, std::slice::from_ref(op), operands[0], &mut { REACH }))
            .flatten();
        sunk.unwrap_or_else(|| w.add(op.clone(), operands))
    })
}

/// A view of an iota is another iota.
fn restrided(w: &mut Writer, view: &Op, x: Id) -> Option<Id> {
    let Op::Iota(iota) = &w[x].op else { return None };
    let ty = view.restrides(iota.ty.core).then(|| view.infer(&[&iota.ty]))?.ok()?;
    let strided = iota.strided.clone().view(view, &ty);
    Some(w.add(Op::Iota(Box::new(Iota { ty, strided })), &[]))
}

/// `x` under `views`, first to last, with the views applied only to stored values.
fn through(w: &mut Writer, views: &[Op], x: Id, reach: &mut usize) -> Option<Id> {
    *reach = reach.checked_sub(1)?;
    let (op, operands, core) = (w[x].op.clone(), w[x].operands.clone(), w[x].ty.core);
    match op {
        Op::Input(_) | Op::State { .. } | Op::AtStep { .. } | Op::Stacked { .. } => {
            Some(views.iter().fold(x, |x, view| w.add(view.clone(), &[x])))
        }
        // A few statuses cost less to store than a kernel that only joins them.
        Op::Project { .. } if core.ty == Ty::Status && w[x].ty.typical_systems() <= SHORT_AXIS as u64 => {
            Some(views.iter().fold(x, |x, view| w.add(view.clone(), &[x])))
        }
        Op::Iota(_) => views.iter().try_fold(x, |x, view| restrided(w, view, x)),
        // One number is the same under any view.
        Op::Broadcast(_) if w[operands[0]].ty.batch.is_empty() && core.is_scalar() => {
            let viewed = views.iter().fold(x, |x, view| w.add(view.clone(), &[x]));
            w[viewed].ty.core.is_scalar().then(|| w.broadcast(operands[0], viewed))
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
