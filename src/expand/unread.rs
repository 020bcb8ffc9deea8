//! Drops the members and the emitted values of loops that no output needs, and emits equal values once.

use rustc_hash::FxHashMap;

use crate::graph::{Id, Loop, LoopId, Op, Program, Roles, Writer};

/// What is kept of one loop.
#[derive(Default)]
struct Kept {
    /// The members, by their old positions.
    members: Vec<usize>,
    /// The terms that are emitted.
    emitted: Vec<Id>,
}

/// The program without them, if it reads or stacks a series.
///
/// Other programs keep even a counter that nothing reads, since stored schedules know a kernel by its terms.
pub fn prune(program: &Program) -> Option<Program> {
    if !program.has(|op| matches!(op, Op::AtStep { .. } | Op::Stacked { .. })) {
        return None;
    }
    let (needed, kept) = find_needed(program);
    let position =
        |list: &[usize], old: usize| list.iter().position(|own| *own == old).expect("it is needed");
    let (mut w, mut new) = (Writer::default(), vec![0; program.terms.len()]);
    for (at, term) in program.terms.iter().enumerate().filter(|(at, _)| needed[*at]) {
        let (mut op, mut operands) = (term.op.clone(), term.operands.to_vec());
        match &mut op {
            Op::State { id, index, .. } => *index = position(&kept[id].members, *index),
            Op::Final { index, .. } => {
                *index = position(&kept[&program.loop_at(operands[0]).0.id].members, *index)
            }
            Op::Stacked { index, .. } => {
                let (own, roles) = program.loop_at(operands[0]);
                *index = position(&kept[&own.id].emitted, roles.emitted[*index]);
            }
            Op::Loop(own) => {
                let (Kept { members, emitted }, roles) = (&kept[&own.id], own.roles(&term.operands));
                let [initial, next] = [roles.initial, roles.next]
                    .map(|all| members.iter().map(|k| all[*k]).collect::<Vec<_>>());
                operands = Roles { initial: &initial, next: &next, emitted }.operands();
                own.members = members.len();
            }
            _ => {}
        }
        operands.iter_mut().for_each(|operand| *operand = new[*operand]);
        new[at] = w.add(op, &operands);
        w.label(new[at], &term.label);
    }
    Some(w.finish(program.outputs.iter().map(|id| new[*id]).collect()))
}

fn find_needed(program: &Program) -> (Vec<bool>, FxHashMap<LoopId, Kept>) {
    let loops: FxHashMap<LoopId, Id> = program.loops().map(|(at, own)| (own.id, at)).collect();
    let mut kept: FxHashMap<LoopId, Kept> = loops.keys().map(|id| (*id, Kept::default())).collect();
    let (mut needed, mut pending) = (vec![false; program.terms.len()], program.outputs.clone());
    while let Some(at) = pending.pop() {
        if std::mem::replace(&mut needed[at], true) {
            continue;
        }
        let term = &program[at];
        let member = match term.op {
            Op::State { id, index, .. } => Some((loops[&id], index)),
            Op::Final { index, .. } => Some((term.operands[0], index)),
            Op::Loop(own) => own.exits().then_some((at, Loop::MASK)),
            _ => None,
        };
        if let Some((tuple, index)) = member {
            let (own, roles) = program.loop_at(tuple);
            kept.entry(own.id).or_default().members.push(index);
            pending.extend([roles.initial[index], roles.next[index]]);
        }
        if let Op::Stacked { index, .. } = term.op {
            let (own, roles) = program.loop_at(term.operands[0]);
            kept.entry(own.id).or_default().emitted.push(roles.emitted[index]);
            pending.push(roles.emitted[index]);
        }
        if term.op.as_loop().is_none() {
            pending.extend(&term.operands);
        }
    }
    for list in kept.values_mut().flat_map(|kept| [&mut kept.members, &mut kept.emitted]) {
        list.sort_unstable();
        list.dedup();
    }
    (needed, kept)
}
