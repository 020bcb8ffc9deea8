//! Failure follows the data: gives each value that can fail a status, computed beside it like any other value.

use rustc_hash::FxHashMap;

use super::Expanded;
use crate::graph::{Binary, Core, Extent, Id, Op, Program, Ty, Type, Writer};

pub(super) fn track(program: Program) -> Expanded {
    if !program.has(|op| matches!(op, Op::Routine(_) | Op::Fail | Op::Failed | Op::Loop { .. })) {
        return Expanded { statuses: vec![None; program.outputs.len()], program };
    }
    let carried = carried_statuses(&program);
    let mut w = Writer::default();
    let mut tracked: Vec<Tracked> = Vec::with_capacity(program.terms.len());
    for term in &program.terms {
        let operands: Vec<Tracked> = term.operands.iter().map(|id| tracked[*id]).collect();
        let result = in_loop(&mut w, &carried, &term.op, &operands)
            .unwrap_or_else(|| step(&mut w, &term.op, &operands));
        w.label(result.value, &term.label);
        tracked.push(result);
    }

    let mut outputs: Vec<Id> = program.outputs.iter().map(|id| tracked[*id].value).collect();
    let mut status_of = |id: &Id| {
        let status = w.broadcast(tracked[*id].status?, tracked[*id].value);
        w.label(status, &Some("status".into()));
        let known = outputs.iter().position(|output| *output == status);
        outputs.extend(known.is_none().then_some(status));
        known.or(Some(outputs.len() - 1))
    };
    let statuses = program.outputs.iter().map(&mut status_of).collect();
    Expanded { program: w.finish(outputs), statuses }
}

/// A value and, unless it cannot fail, its status, whose batch broadcasts to the value's.
#[derive(Clone, Copy)]
struct Tracked {
    value: Id,
    status: Option<Id>,
}

/// For each loop and each member of its state that can fail, the further member that carries its status.
type Carried = FxHashMap<u64, Vec<Option<usize>>>;

/// A member can fail if its initial or next value can, and that may depend on other members.
fn carried_statuses(program: &Program) -> Carried {
    let (mut carried, mut can_fail) = (Carried::default(), vec![false; program.terms.len()]);
    let mut changed = program.has(|op| matches!(op, Op::Loop { .. }));
    while std::mem::take(&mut changed) {
        for (at, term) in program.terms.iter().enumerate() {
            let member =
                |id: &u64, index: usize| carried.get(id).is_some_and(|members| members[index].is_some());
            can_fail[at] = match (&term.op, term.operands.first().map(|tuple| &program[*tuple].op)) {
                (Op::State { id, index, .. }, _) | (Op::Project { index, .. }, Some(Op::Loop { id, .. })) => {
                    member(id, *index)
                }
                (Op::Fail, _) => true,
                (Op::Failed, _) => false,
                (Op::Routine(routine), _)
                    if routine
                        .results(&program.operand_cores(at))
                        .iter()
                        .any(|port| port.core.ty == Ty::Status) =>
                {
                    true
                }
                _ => term.operands.iter().any(|operand| can_fail[*operand]),
            };
            if let Op::Loop { id, .. } = term.op {
                let (initial, next) = program.loop_states(at);
                let mut further = initial.len()..;
                let members = initial
                    .iter()
                    .zip(next)
                    .map(|(a, b)| (can_fail[*a] || can_fail[*b]).then(|| further.next())?);
                let members: Vec<Option<usize>> = members.collect();
                changed |= carried.insert(id, members.clone()) != Some(members);
            }
        }
    }
    carried
}

/// Tracks the terms that make up a loop, and no others.
fn in_loop(w: &mut Writer, carried: &Carried, op: &Op, operands: &[Tracked]) -> Option<Tracked> {
    let (core, values): (_, Vec<Id>) =
        (Core::dense(Ty::Status, 1, 1), operands.iter().map(|operand| operand.value).collect());
    let status = match (op, values.first().map(|tuple| &w[*tuple].op)) {
        (&Op::State { id, index, ref ty }, _) => {
            let ty = Box::new(Type { core, ..(**ty).clone() });
            carried[&id][index].map(|index| Op::State { id, index, ty })
        }
        (&Op::Project { index, .. }, Some(Op::Loop { id, .. })) => {
            carried[id][index].map(|index| Op::Project { index, core })
        }
        (Op::Loop { id, .. }, _) => {
            let mut widened = Vec::new();
            for half in operands.chunks(operands.len() / 2) {
                widened.extend(half.iter().map(|member| member.value));
                for (member, _) in half.iter().zip(&carried[id]).filter(|(_, further)| further.is_some()) {
                    let status = or_fine(w, member.status);
                    widened.push(w.broadcast(status, member.value));
                }
            }
            return Some(Tracked { value: w.add(op.clone(), &widened), status: None });
        }
        _ => return None,
    };
    Some(Tracked { value: w.add(op.clone(), &values), status: status.map(|op| w.add(op, &values)) })
}

fn step(w: &mut Writer, op: &Op, operands: &[Tracked]) -> Tracked {
    let values: Vec<Id> = operands.iter().map(|operand| operand.value).collect();
    let inherited =
        |w: &mut Writer| operands.iter().fold(None, |first, operand| earlier(w, first, operand.status));
    match *op {
        Op::Fail => {
            let inherited = inherited(w);
            return Tracked {
                value: w.broadcast_with(values[0], values[1]),
                status: earlier(w, inherited, Some(values[1])),
            };
        }
        Op::Failed => {
            let status = or_fine(w, operands[0].status);
            let failed = w.with_number(Binary::Ne, status, 0.0);
            return Tracked { value: w.broadcast(failed, values[0]), status: None };
        }
        _ => {}
    }
    let value = match (op, &values[..]) {
        (Op::Select { whole: true }, &[mask, then, otherwise]) if then == otherwise => {
            w.broadcast_with(then, mask)
        }
        _ => w.add(op.clone(), &values),
    };
    let status = match *op {
        Op::Select { whole: true } if operands[1].status != operands[2].status => {
            let [then, otherwise] = [1, 2].map(|side| or_fine(w, operands[side].status));
            let chosen = w.select(values[0], then, otherwise);
            earlier(w, operands[0].status, Some(chosen))
        }
        Op::Project { .. } => {
            let own = own_status(w, values[0]);
            earlier(w, operands[0].status, own)
        }
        _ if op.crosses_systems() || matches!(op, Op::ReduceBatch { .. }) => {
            operands[0].status.map(|status| across_systems(w, op, status, values[0]))
        }
        _ => inherited(w),
    };
    Tracked { value, status }
}

/// Of two statuses, the first that reports a failure.
fn earlier(w: &mut Writer, first: Option<Id>, second: Option<Id>) -> Option<Id> {
    let Some((first, second)) = first.zip(second) else { return first.or(second) };
    let holds_already = w[first].op == Op::Binary(Binary::OrElse) && w[first].operands.contains(&second);
    Some(if first == second || holds_already { first } else { w.binary(Binary::OrElse, first, second) })
}

fn or_fine(w: &mut Writer, status: Option<Id>) -> Id {
    status.unwrap_or_else(|| w.number(Ty::Status, 0.0))
}

/// The status that a routine itself reports.
fn own_status(w: &mut Writer, tuple: Id) -> Option<Id> {
    let Op::Routine(routine) = w[tuple].op else { return None };
    let operands = w[tuple].operands.clone();
    w.routine(routine, &operands).all().pop().filter(|last| w[*last].ty.core.ty == Ty::Status)
}

/// Moves statuses as `op` moves the systems of `operand`. Where several meet, any failure among them stands.
fn across_systems(w: &mut Writer, op: &Op, status: Id, operand: Id) -> Id {
    if let Op::SliceBatch { axis, .. } = *op {
        // A status that is the same all along the axis is the same in any slice of it.
        let from_end = w[operand].ty.batch.len() - axis;
        if w[status].ty.batch.iter().nth_back(from_end - 1).is_none_or(|extent| *extent == Extent::ONE) {
            return status;
        }
    }
    let is_from_rows = |axis: usize| axis + 1 == w[status].ty.batch.len();
    if *op == Op::BatchToRows && matches!(w[status].op, Op::InsertBatchAxis(axis) if is_from_rows(axis)) {
        // Rows that all have their matrix's status give it back.
        return w[status].operands[0];
    }
    let status = w.broadcast(status, operand);
    match *op {
        Op::RowsToBatch => w.add(Op::InsertBatchAxis(w[operand].ty.batch.len()), &[status]),
        Op::BatchToRows => {
            // The statuses move into a core as the values do, where a kernel that reads those can fold them too.
            let column = w.add(Op::BatchToRows, &[status]);
            if w[column].ty.core.rows > 0 && !w[column].ty.is_long() {
                return w.add(Op::Reduce(Binary::Max), &[column]);
            }
            w.add(Op::ReduceBatch { op: Binary::Max, axis: w[operand].ty.batch.len() - 1 }, &[status])
        }
        Op::ReduceBatch { axis, .. } => w.add(Op::ReduceBatch { op: Binary::Max, axis }, &[status]),
        _ => w.add(op.clone(), &[status]),
    }
}
