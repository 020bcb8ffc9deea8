//! Lifts a cluster out of its program, as a group that stands alone.

use fusemat_codegen::Target;
use rustc_hash::FxHashMap;

use super::Launch;
use super::buffers::{BufferId, Storage};
use super::cluster::Cluster;
use super::loops::Loops;
use crate::graph::{Facts, Id, Input, Op, Program, Writer};
use crate::lower::Group;
use crate::teams::Sharing;

pub(super) fn extract(
    program: &Program,
    loops: &Loops,
    target: Target,
    mut cluster: Cluster,
    storage: &mut Storage,
) -> Launch {
    cluster.members.sort_unstable();
    cluster.stored.sort_unstable();
    let mut w = Writer::default();
    let mut local: FxHashMap<Id, Id> = FxHashMap::default();
    // Terms that are in memory, or are views of such. Until the end, a slot is the plan's buffer.
    let mut in_memory: FxHashMap<Id, Input> = FxHashMap::default();
    let mut constants = Vec::new();
    let mut loop_ids: FxHashMap<u64, u64> = FxHashMap::default();

    for &id in &cluster.members {
        let term = &program[id];
        let is_source = loops.is_source(program, id);
        for &outside in if is_source { std::slice::from_ref(&id) } else { &term.operands } {
            local.entry(outside).or_insert_with(|| {
                let (slot, strided) = storage.source(program, loops, outside);
                let input = Input { slot, ty: program[outside].ty.clone(), strided, facts: Facts::default() };
                let read = w.add(Op::Input(Box::new(input.clone())), &[]);
                w.label(read, &program[outside].label);
                in_memory.insert(outside, input);
                read
            });
        }
        if is_source {
            continue;
        }
        let viewed = term.operands.first().and_then(|operand| in_memory.get(operand));
        let restrided = viewed.and_then(|input| {
            let strided = match loops.launched_step(program, id) {
                Some(depth) => input.strided.clone().at_step(depth),
                None if term.op.restrides(input.ty.core) => input.strided.clone().view(&term.op, &term.ty),
                None => return None,
            };
            Some(Input { ty: term.ty.clone(), strided, ..*input })
        });
        let mut operands: Vec<Id> = term.operands.iter().map(|operand| local[operand]).collect();
        let new = match (&term.op, &restrided) {
            (op, _) if program.sharing(id) == Sharing::Alone => {
                for (operand, own) in term.operands.iter().zip(&mut operands) {
                    *own = in_memory
                        .get(operand)
                        .map_or(*own, |input| w.add(Op::Input(Box::new(input.clone())), &[]));
                }
                w.add(op.clone(), &operands)
            }
            (Op::Emit { .. }, _) => operands[0],
            (Op::Constant { slot, ty, .. }, _) => {
                constants.push(*slot);
                w.add(Op::Constant { slot: constants.len() - 1, ty: *ty, facts: Facts::default() }, &[])
            }
            // A transpose stays one, so that a matrix and its transpose are loaded once.
            (op, Some(restrided)) if *op != Op::Transpose => {
                w.add(Op::Input(Box::new(restrided.clone())), &[])
            }
            (op, _) => {
                let mut op = op.clone();
                if let Op::AtStep { .. } | Op::AtTurn { .. } | Op::Take = op {
                    operands[0] = w.add(Op::Input(Box::new(in_memory[&term.operands[0]].clone())), &[]);
                }
                if let Some(id) = op.loop_id_mut() {
                    let next = loop_ids.len() as u64;
                    *id = *loop_ids.entry(*id).or_insert(next);
                }
                w.add(op, &operands)
            }
        };
        w.label(new, &term.label);
        local.insert(id, new);
        in_memory.extend(restrided.map(|restrided| (id, restrided)));
    }

    for id in &cluster.stored {
        storage.follow(program, *id, cluster.members.iter().filter_map(|member| in_memory.get(member)));
    }
    let locations = cluster
        .stored
        .iter()
        .flat_map(|id| storage.destinations(program, *id).into_iter().map(|location| (local[id], location)));
    let (outputs, (written, destinations)): (Vec<Id>, (Vec<BufferId>, _)) = locations.unzip();
    let systems = cluster.batch.iter().fold(1, |count, extent| extent.typical().saturating_mul(count));
    let mut group = Group {
        program: w.finish(outputs),
        destinations,
        batch: cluster.batch,
        split: cluster.teamwork.split(systems as u64, target),
    };
    let mut buffers = number_inputs(&mut group.program);
    buffers.extend(written);
    Launch { group, members: cluster.members, buffers, constants, boundary: cluster.boundary }
}

/// Renumbers the slots from 0, in order of appearance, and gives the buffer that each stood for.
fn number_inputs(program: &mut Program) -> Vec<BufferId> {
    let (mut buffers, mut slots) = (Vec::new(), FxHashMap::default());
    for term in &mut program.terms {
        if let Op::Input(input) = &mut term.op {
            input.slot = *slots.entry(input.slot).or_insert_with(|| {
                buffers.push(input.slot);
                buffers.len() - 1
            });
        }
    }
    buffers
}
