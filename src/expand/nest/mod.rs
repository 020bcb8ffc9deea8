//! Turns a short last batch axis into loops inside the kernel of the outer systems.
//!
//! A term is *wide* if its batch ends in such an axis: clusters, Gauss points, neighbours. Where wide work is folded
//! along that axis or moved into a core, each of its terms becomes a term of a loop's body. What is done with the
//! result and then widened again, as in a softmax, goes in a later loop, and the wide values that it needs of the
//! earlier one stay on chip, as the rows of a matrix.

mod rounds;
mod slices;

use rustc_hash::FxHashMap;

use crate::graph::{Batch, Binary, Core, Course, Extent, Id, Loop, LoopId, Op, Program, Roles, Type, Writer};
use rounds::{Rounds, Sink, packs};
use slices::Slicer;

pub(super) fn expand(program: Program) -> Program {
    let Some(rounds) = Rounds::of(&program) else { return program };
    let mut nester = Nester { program: &program, w: Writer::default(), new: vec![0; program.terms.len()] };
    let mut ids = program.fresh_loop_ids();
    for round in &rounds.rounds {
        for &id in &round.outside {
            let operands: Vec<Id> = program[id].operands.iter().map(|operand| nester.new[*operand]).collect();
            nester.new[id] = nester.w.add(program[id].op.clone(), &operands);
            nester.w.label(nester.new[id], &program[id].label);
        }
        for (nest, id) in round.nests.iter().zip(&mut ids) {
            nester.write(id, nest, &rounds.is_exported);
        }
    }
    nester.w.finish(program.outputs.iter().map(|id| nester.new[*id]).collect())
}

struct Nester<'a> {
    program: &'a Program,
    w: Writer,
    /// What each term has become, with the batch that it had.
    new: Vec<Id>,
}

impl Nester<'_> {
    /// Writes one loop, and all that reads its results.
    fn write(&mut self, id: LoopId, nest: &rounds::Nest, is_exported: &[bool]) {
        let Nester { program, w, new } = self;
        let (steps, outer) = nest.batch.split_last().expect("a wide batch has an axis");
        let (mut slicer, mut body) = (Slicer::new(id), FxHashMap::<Id, Id>::default());
        let mut at_step = |w: &mut Writer, body: &FxHashMap<Id, Id>, x: Id, is_table: bool| match body.get(&x)
        {
            _ if is_table => slices::table(w, new[x]),
            Some(own) => *own,
            None => slicer.at_step(w, new[x]),
        };
        for &member in &nest.members {
            let term = &program[member];
            let operands = term.operands.iter().enumerate();
            let operands: Vec<Id> =
                operands.map(|(k, x)| at_step(w, &body, *x, term.op == Op::Take && k == 0)).collect();
            let own = w.add(term.op.clone(), &operands);
            w.label(own, &term.label);
            body.insert(member, own);
        }

        let (mut initial, mut next, mut emitted, mut folds) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut leaving: Vec<Id> =
            nest.members.iter().copied().filter(|member| is_exported[*member]).collect();
        for &(at, sink) in &nest.sinks {
            let operand = program[at].operands[0];
            let Sink::Fold(op) = sink else {
                leaving.push(operand);
                continue;
            };
            let (ty, value) = (Box::new(program[at].ty.clone()), at_step(w, &body, operand, false));
            let state = w.add(Op::State { id, index: folds.len(), ty }, &[]);
            initial.push(identity(w, op, state));
            next.push(w.binary(op, state, value));
            folds.push(at);
        }
        leaving.sort_unstable();
        leaving.dedup();
        emitted.extend(leaving.iter().map(|member| body[member]));
        let own = Loop { id, steps: *steps, members: folds.len(), course: Course::Across };
        let tuple =
            w.add(Op::Loop(own), &Roles { initial: &initial, next: &next, emitted: &emitted }.operands());

        for (index, at) in folds.into_iter().enumerate() {
            new[at] = w.add(Op::Final { index, ty: Box::new(program[at].ty.clone()) }, &[tuple]);
        }
        let rows = |w: &mut Writer, member: Id| {
            let (index, core) = (leaving.binary_search(&member).expect("it leaves"), program[member].ty.core);
            let core = Core::dense(core.ty, steps.typical(), core.stored());
            w.add(Op::Rows { index, ty: Box::new(Type { batch: Batch::from_slice(outer), core }) }, &[tuple])
        };
        for (index, &member) in leaving.iter().enumerate() {
            new[member] = if packs(&program[member].ty) {
                let packed = rows(w, member);
                unpacked(w, packed, &program[member].ty)
            } else {
                w.add(own.stacked(index, &w[emitted[index]].ty.clone()), &[tuple])
            };
        }
        for &(at, sink) in &nest.sinks {
            match sink {
                Sink::Fold(_) => {}
                Sink::IntoCore => new[at] = rows(w, program[at].operands[0]),
                Sink::FoldOuter => {
                    let packed = rows(w, program[at].operands[0]);
                    let total = w.add(program[at].op.clone(), &[packed]);
                    new[at] = unpacked(w, total, &program[at].ty);
                }
            }
            w.label(new[at], &program[at].label);
        }
    }
}

/// What a fold starts from, with the type of `like`.
pub(super) fn identity(w: &mut Writer, op: Binary, like: Id) -> Id {
    let core = w[like].ty.core;
    let fill = w.add(Op::fill(op.identity(core.ty), core.ty, core.rows, core.cols), &[]);
    w.broadcast(fill, like)
}

/// The wide value whose systems are the rows of `packed`.
fn unpacked(w: &mut Writer, packed: Id, wide: &Type) -> Id {
    debug_assert_eq!(wide.batch.last(), Some(&Extent::Fixed(w[packed].ty.core.rows)));
    let rows = w.add(Op::RowsToBatch, &[packed]);
    w.reshape(rows, wide.core.rows, wide.core.cols)
}
