//! Puts loops in the form that kernels and launch sequences expect.

use fusemat_codegen::Target;
use rustc_hash::FxHashSet;

use super::{fission, unread};
use crate::graph::{Loop, LoopId, Op, Program, Roles, Term, Ty};

pub(super) fn expand(program: Program, target: Target) -> Program {
    if program.loops().next().is_none() {
        return program;
    }
    let program = unread::prune(&program).map_or(program, fission::split);
    anchor(&if matches!(target, Target::Cpu { .. }) { unfreeze(&program) } else { program })
}

/// A CPU sees at once when a lone system is done, so no step runs whose results would have to be discarded.
fn unfreeze(program: &Program) -> Program {
    let alone = program.loops().filter(|(at, own)| own.exits() && program[*at].ty.systems().is_empty());
    let exact: FxHashSet<LoopId> = alone.map(|(_, own)| own.id).collect();
    program.transform(|w, at, operands| {
        let is_active =
            |mask: &Term| matches!(mask.op, Op::State { id, index: Loop::MASK, .. } if exact.contains(&id));
        match &program[at].op {
            Op::Select { .. } if is_active(&w[operands[0]]) && w[operands[1]].ty == program[at].ty => {
                operands[1]
            }
            op => w.add(op.clone(), operands),
        }
    })
}

/// A next or emitted value that ignores the step must still be stored inside the loop, so it is made to depend on it.
fn anchor(program: &Program) -> Program {
    let scopes = program.scopes();
    program.transform(|w, at, operands| {
        let Op::Loop(own @ Loop { id, .. }) = program[at].op else {
            return w.add(program[at].op.clone(), operands);
        };
        let (before, roles) = (own.roles(&program[at].operands), own.roles(operands));
        let mut next = roles.next.to_vec();
        for index in (0..own.members).filter(|index| scopes.of(before.next[*index]) != Some(at)) {
            let state = w.add(Op::State { id, index, ty: Box::new(w[next[index]].ty.clone()) }, &[]);
            let always = w.number(Ty::Bool, 1.0);
            next[index] = w.select(always, next[index], state);
        }
        let emitted: Vec<_> = roles.emitted.iter().map(|value| w.add(Op::Emit { id }, &[*value])).collect();
        w.add(Op::Loop(own), &Roles { next: &next, emitted: &emitted, ..roles }.operands())
    })
}
