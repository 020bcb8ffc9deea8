//! Failure follows the data: gives each value that can fail a status, computed beside it like any other value.

use rustc_hash::FxHashMap;

use super::{Expanded, moved};
use crate::FailureKind;
use crate::graph::{
    Binary, Core, Extent, Id, Loop, LoopId, Op, Program, Roles, Routine, Size, Ty, Type, Writer, is_within,
};

pub(super) fn track(program: Program) -> Expanded {
    if !program.has(|op| {
        matches!(op, Op::Routine(_) | Op::Fail | Op::Failed | Op::Loop(_) | Op::Take | Op::Scatter { .. })
    }) {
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

/// For each member and each emitted value of a loop that can fail, the further one that carries its status.
#[derive(PartialEq)]
struct Further {
    members: Vec<Option<usize>>,
    emitted: Vec<Option<usize>>,
}

type Carried = FxHashMap<LoopId, Further>;

/// A member can fail if its initial or next value can, and that may depend on other members.
fn carried_statuses(program: &Program) -> Carried {
    let (mut carried, mut can_fail) = (Carried::default(), vec![false; program.terms.len()]);
    let mut changed = program.loops().next().is_some();
    while std::mem::take(&mut changed) {
        for (at, term) in program.terms.iter().enumerate() {
            let of_operand = || &carried[&program.loop_at(term.operands[0]).0.id];
            can_fail[at] = match term.op {
                Op::State { id, index, .. } => {
                    carried.get(&id).is_some_and(|own| own.members[index].is_some())
                }
                Op::Final { index, .. } => of_operand().members[index].is_some(),
                Op::Stacked { index, .. } => of_operand().emitted[index].is_some(),
                Op::Failed => false,
                _ => raises(program, at) || term.operands.iter().any(|operand| can_fail[*operand]),
            };
            if let Op::Loop(own) = term.op {
                let Roles { initial, next, emitted } = own.roles(&term.operands);
                let members = initial.iter().zip(next).map(|(a, b)| can_fail[*a] || can_fail[*b]).collect();
                let emitted = emitted.iter().map(|value| can_fail[*value]).collect();
                let further = Further { members: numbered(members), emitted: numbered(emitted) };
                changed |= carried.get(&own.id) != Some(&further);
                carried.insert(own.id, further);
            }
        }
    }
    carried
}

/// Whether a term can fail though its operands have not.
fn raises(program: &Program, at: Id) -> bool {
    match program[at].op {
        Op::Fail | Op::Take | Op::Scatter { .. } => true,
        Op::Routine(routine) => {
            routine.results(&program.operand_cores(at)).iter().any(|port| port.core.ty == Ty::Status)
        }
        _ => false,
    }
}

/// A position after all the values, for each one that can fail.
fn numbered(can_fail: Vec<bool>) -> Vec<Option<usize>> {
    let mut further = can_fail.len()..;
    can_fail.into_iter().map(|can_fail| can_fail.then(|| further.next())?).collect()
}

/// Tracks the terms that make up a loop, and no others.
fn in_loop(w: &mut Writer, carried: &Carried, op: &Op, operands: &[Tracked]) -> Option<Tracked> {
    let values: Vec<Id> = operands.iter().map(|operand| operand.value).collect();
    let of_status = |ty: &Type| Box::new(Type { core: Core::dense(Ty::Status, 1, 1), ..ty.clone() });
    let of_operand = || &carried[&w[values[0]].op.as_loop().expect("its operand is a loop").id];
    let status = match *op {
        Op::State { id, index, ref ty } => {
            carried[&id].members[index].map(|index| Op::State { id, index, ty: of_status(ty) })
        }
        Op::Final { index, ref ty } => {
            of_operand().members[index].map(|index| Op::Final { index, ty: of_status(ty) })
        }
        Op::Stacked { index, ref ty } => {
            of_operand().emitted[index].map(|index| Op::Stacked { index, ty: of_status(ty) })
        }
        Op::Loop(own) => {
            return Some(Tracked { value: carrying(w, own, &carried[&own.id], operands), status: None });
        }
        _ => return None,
    };
    Some(Tracked { value: w.add(op.clone(), &values), status: status.map(|op| w.add(op, &values)) })
}

/// The loop with its statuses as further members and emitted values. A system whose mask has failed stops.
fn carrying(w: &mut Writer, own: Loop, further: &Further, operands: &[Tracked]) -> Id {
    let mut widened = |tracked: &[Tracked], further: &[Option<usize>]| {
        let mut values: Vec<Id> = tracked.iter().map(|member| member.value).collect();
        for (member, _) in tracked.iter().zip(further).filter(|(_, further)| further.is_some()) {
            let status = or_fine(w, member.status);
            values.push(w.broadcast(status, member.value));
        }
        if let Some(&Tracked { value, status: Some(status) }) =
            tracked.get(Loop::MASK).filter(|_| own.exits())
        {
            let fine = w.with_number(Binary::Eq, status, 0.0);
            values[Loop::MASK] = w.binary(Binary::And, value, fine);
        }
        values
    };
    let roles = own.roles(operands);
    let (initial, next) = (widened(roles.initial, &further.members), widened(roles.next, &further.members));
    let emitted = widened(roles.emitted, &further.emitted);
    let operands = Roles { initial: &initial, next: &next, emitted: &emitted }.operands();
    w.add(Op::Loop(Loop { members: initial.len(), ..own }), &operands)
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
        // An unbatched status is that of every step.
        Op::AtStep { .. } => operands[0]
            .status
            .map(|status| if w[status].ty.batch.is_empty() { status } else { w.add(op.clone(), &[status]) }),
        Op::Stack => operands.iter().any(|part| part.status.is_some()).then(|| {
            let statuses: Vec<Id> = operands.iter().map(|part| or_fine(w, part.status)).collect();
            w.add(Op::Stack, &statuses)
        }),
        Op::Take => {
            let len = *w[values[0]].ty.batch.last().expect("a table has an axis");
            let index = of_index(w, operands[1], len);
            let picked = operands[0].status.map(|status| moved::taken(w, status, values[1]));
            earlier(w, index, picked)
        }
        Op::Scatter { len, .. } => {
            let axis = w[values[0]].ty.batch.len() - 1;
            let any = of_index(w, operands[1], Extent::Fixed(len)).map(|index| {
                let any =
                    moved::across_systems(w, &Op::ReduceBatch { op: Binary::Max, axis }, index, values[0]);
                w.add(Op::InsertBatchAxis(w[any].ty.batch.len()), &[any])
            });
            let reached =
                operands[0].status.map(|status| moved::scattered(w, status, [values[0], values[1]], len));
            earlier(w, reached, any)
        }
        _ if op.crosses_systems() || matches!(op, Op::ReduceBatch { .. }) => {
            operands[0].status.map(|status| moved::across_systems(w, op, status, values[0]))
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
    let mut operands = w[tuple].operands.clone();
    // These judge their factors alone. If the batch shares those, one more solve gives a status that it shares too,
    // and that costs nothing to move from one axis of a grid to the next.
    if matches!(routine, Routine::ThomasSolve | Routine::BandLuSolve { .. })
        && w[operands[0]].ty.batch.is_empty()
        && w[tuple].ty.batch.len() > 1
    {
        let Core { ty, rows, .. } = w[tuple].ty.core;
        operands.pop();
        operands.push(w.add(Op::fill(0.0, ty, rows, 1), &[]));
    }
    w.routine(routine, &operands).all().pop().filter(|last| w[*last].ty.core.ty == Ty::Status)
}

/// The status of an index into an axis of this length.
fn of_index(w: &mut Writer, index: Tracked, len: Extent) -> Option<Id> {
    if is_within(w, index.value, len) {
        return index.status;
    }
    let len = w.add(Op::iota(&[], [1, 1], Size::of(&[len]), &[0, 0].map(Size::new)), &[]);
    let (is_natural, is_below) =
        (w.with_number(Binary::Ge, index.value, 0.0), w.binary(Binary::Lt, index.value, len));
    let in_range = w.binary(Binary::And, is_natural, is_below);
    let [fine, out] = [0, FailureKind::OutOfRange.code()].map(|code| w.number(Ty::Status, code.into()));
    let own = w.select(in_range, fine, out);
    earlier(w, index.status, Some(own))
}
