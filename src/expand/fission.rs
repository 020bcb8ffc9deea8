//! Loop fission: the part of a scan that the batch shares becomes a scan of its own.
//!
//! A Kalman filter's covariance, say, needs no observation. The first scan runs once and stacks the gains, and the
//! second reads them as a series. A little shared work stays where it is, and each system redoes it.

use crate::graph::{Id, Loop, Op, Program, Roles, Scopes, Type, Writer};

/// The shared arithmetic of a step that is worth a kernel and a series.
const WORTHWHILE_FLOPS: u64 = 48;

pub(super) fn split(mut program: Program) -> Program {
    while let Some(split) = split_one(&program) {
        program = split;
    }
    program
}

fn split_one(program: &Program) -> Option<Program> {
    let scopes = program.scopes();
    program.loops().filter(|(_, own)| !own.exits()).find_map(|(at, _)| {
        let body = (0..at).filter(|id| scopes.of(*id) == Some(at));
        let mut batches: Vec<&Type> =
            body.chain(program[at].operands.iter().copied()).map(|id| &program[id].ty).collect();
        batches.sort_by_key(|ty| (ty.typical_systems(), ty.systems()));
        batches.dedup_by_key(|ty| ty.systems());
        batches.pop();
        let cuts = batches.into_iter().map(|shared| Fission::new(program, &scopes, at, shared));
        cuts.into_iter().find(Fission::pays).map(|fission| fission.write())
    })
}

/// One loop, cut into the part that fits a smaller batch and the part that stays.
struct Fission<'a> {
    program: &'a Program,
    scopes: &'a Scopes,
    at: Id,
    /// For each term before the loop, whether it is in the body and has, or needs, more systems.
    stays: Vec<bool>,
    /// The positions of the members and of the emitted values that move.
    members: Vec<usize>,
    emitted: Vec<usize>,
}

impl<'a> Fission<'a> {
    fn new(program: &'a Program, scopes: &'a Scopes, at: Id, shared: &Type) -> Fission<'a> {
        let (own, roles) = program.loop_at(at);
        let fits = |id: Id| {
            let joined =
                Type::broadcast([&program[id].ty, shared]).map(|batch| Type { batch, core: shared.core });
            joined.is_some_and(|joined| joined.systems() == shared.systems())
        };
        let body: Vec<Id> = (0..at).filter(|id| scopes.around(*id).any(|around| around == at)).collect();
        let (mut stays, mut changed) = (vec![false; at], true);
        while std::mem::take(&mut changed) {
            for &id in &body {
                let term = &program[id];
                let needs = !fits(id)
                    || term.operands.iter().any(|operand| stays[*operand])
                    || matches!(term.op, Op::State { id, index, .. } if id == own.id && stays[roles.next[index]])
                    // An inner loop is not cut.
                    || scopes.of(id).is_some_and(|inner| inner != at && stays[inner]);
                changed |= needs && !std::mem::replace(&mut stays[id], true);
                if needs && term.op.is_member() && scopes.of(term.operands[0]).is_some() {
                    changed |= !std::mem::replace(&mut stays[term.operands[0]], true);
                }
            }
        }
        let moving =
            |values: &[Id]| (0..values.len()).filter(|k| fits(values[*k]) && !stays[values[*k]]).collect();
        Fission { program, scopes, at, members: moving(roles.next), emitted: moving(roles.emitted), stays }
    }

    /// Whether it saves arithmetic, or lets a result be written by as many systems as it has.
    fn pays(&self) -> bool {
        let Fission { program, scopes, at, .. } = *self;
        let (own, roles) = program.loop_at(at);
        let is_read = |index: &usize| {
            let reads = |op: &Op| matches!(op, Op::Final { index: read, .. } if read == index);
            program.terms[at..].iter().any(|term| reads(&term.op) && term.operands[0] == at)
        };
        let flops =
            (0..at).filter(|id| self.moves(*id)).map(|id| program.flops(id)).fold(0, u64::saturating_add);
        // A series inside another loop would keep that one from staying on chip.
        let saves = flops >= WORTHWHILE_FLOPS && scopes.of(at).is_none();
        let something_stays = self.members.len() < own.members || self.emitted.len() < roles.emitted.len();
        something_stays && (saves || !self.emitted.is_empty() || self.members.iter().any(is_read))
    }

    fn moves(&self, id: Id) -> bool {
        !self.stays[id] && self.scopes.around(id).any(|around| around == self.at)
    }

    fn write(&self) -> Program {
        let Fission { program, at, ref stays, .. } = *self;
        let (own, roles) = program.loop_at(at);
        let others =
            |moving: &[usize], all: usize| (0..all).filter(|k| !moving.contains(k)).collect::<Vec<_>>();
        let (staying, still_emitted) =
            (others(&self.members, own.members), others(&self.emitted, roles.emitted.len()));
        let id = program.loops().map(|(_, other)| other.id + 1).max().unwrap_or(0);
        let (first, second) =
            (Loop { id, members: self.members.len(), ..own }, Loop { members: staying.len(), ..own });
        let position = |list: &[usize], old: usize| list.iter().position(|own| *own == old);

        let (mut w, mut new) = (Writer::default(), vec![0; program.terms.len()]);
        let copy = |w: &mut Writer, new: &mut [Id], id: Id, (into, members): (Loop, &[usize])| {
            let mut op = program[id].op.clone();
            if op.varies_with() == Some(own.id) {
                op.loop_id_mut().into_iter().for_each(|id| *id = into.id);
                if let Op::State { index, .. } = &mut op {
                    *index = position(members, *index).expect("a member goes with its state");
                }
            }
            new[id] =
                w.add(op, &program[id].operands.iter().map(|operand| new[*operand]).collect::<Vec<_>>());
            w.label(new[id], &program[id].label);
        };
        let close = |w: &mut Writer, new: &[Id], into: Loop, members: &[usize], emitted: &[Id]| {
            let [initial, next] =
                [roles.initial, roles.next].map(|all| members.iter().map(|k| all[*k]).collect::<Vec<_>>());
            let operands = Roles { initial: &initial, next: &next, emitted }.operands();
            w.add(Op::Loop(into), &operands.iter().map(|operand| new[*operand]).collect::<Vec<_>>())
        };

        (0..at).filter(|id| !stays[*id]).for_each(|id| copy(&mut w, &mut new, id, (first, &self.members)));
        let mut handed: Vec<Id> =
            (0..at).filter(|id| stays[*id]).flat_map(|id| program[id].operands.iter().copied()).collect();
        handed.retain(|id| self.moves(*id));
        handed.sort_unstable();
        handed.dedup();
        // What was a series already is read again.
        let reread: Vec<Id> =
            handed.extract_if(.., |id| program[*id].op == Op::AtStep { id: own.id }).collect();
        let emitted: Vec<Id> =
            self.emitted.iter().map(|k| roles.emitted[*k]).chain(handed.iter().copied()).collect();
        let shared = close(&mut w, &new, first, &self.members, &emitted);

        for (index, value) in (self.emitted.len()..).zip(handed) {
            let series = w.add(first.stacked(index, &program[value].ty), &[shared]);
            new[value] = w.add(Op::AtStep { id: own.id }, &[series]);
        }
        let rest = reread.into_iter().chain((0..at).filter(|id| stays[*id]));
        rest.for_each(|id| copy(&mut w, &mut new, id, (second, &staying)));
        let emitted: Vec<Id> = still_emitted.iter().map(|k| roles.emitted[*k]).collect();
        let apart = close(&mut w, &new, second, &staying, &emitted);

        for (id, term) in program.terms.iter().enumerate().skip(at + 1) {
            let (mut op, mut operands) =
                (term.op.clone(), term.operands.iter().map(|x| new[*x]).collect::<Vec<_>>());
            let lists = if let Op::Final { .. } = op {
                [&self.members, &staying]
            } else {
                [&self.emitted, &still_emitted]
            };
            if let Op::Final { index, .. } | Op::Stacked { index, .. } = &mut op
                && term.operands[0] == at
            {
                let found = |(tuple, list): (Id, &Vec<usize>)| Some((tuple, position(list, *index)?));
                (operands[0], *index) =
                    [shared, apart].into_iter().zip(lists).find_map(found).expect("it moves or stays");
            }
            new[id] = w.add(op, &operands);
            w.label(new[id], &term.label);
        }
        w.finish(program.outputs.iter().map(|id| new[*id]).collect())
    }
}
