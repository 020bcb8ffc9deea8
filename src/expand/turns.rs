//! Fuses sums over a long batch with the work that only they read.
//!
//! A few systems take turns at the batch, each in a loop that does that work and keeps its own totals on chip. Whoever
//! needs a sum folds those totals in order, so bits repeat at any number of threads.

use fusemat_codegen::Target;
use rustc_hash::FxHashMap;

use super::nest::identity;
use crate::graph::{
    Access, BatchClass, Batching, Binary, Course, Extent, Id, Loop, LoopId, Op, Program, Roles, Ty, Type,
    Writer,
};

/// The most entries of any value in such a loop.
const MOST_ENTRIES: usize = 2048;
/// More terms than this would make a kernel that takes too long to build.
const MOST_TERMS: usize = 800;

/// The sums that share a loop: their batch, the loop around them, and how many sums lie before them in a row.
type Key = (Extent, Option<Id>, usize);

pub(super) fn expand(program: Program, target: Target) -> Program {
    if !(0..program.terms.len()).any(|id| summed(&program, id).is_some()) {
        return program;
    }
    let (depths, owners) = find(&program);
    let teams = if matches!(target, Target::Cpu { .. }) { 64 } else { 8192 };
    let (mut w, mut new, mut ids) =
        (Writer::default(), vec![0; program.terms.len()], program.fresh_loop_ids());
    // All that a loop reads is written before it, and so are the terms of inner loops that its systems share.
    let mut order: Vec<Id> = (0..program.terms.len()).collect();
    order.sort_by_key(|id| owners[*id].map_or((depths[*id], None), |key| (key.2, Some(key))));
    for run in order.chunk_by(|a, b| owners[*a].is_some() && owners[*a] == owners[*b]) {
        let term = &program[run[0]];
        if let Some(((len, ..), id)) = owners[run[0]].and_then(|key| Some((key, ids.next()?))) {
            write(&program, &mut w, &mut new, run, (id, len, teams));
        } else {
            let operands: Vec<Id> = term.operands.iter().map(|operand| new[*operand]).collect();
            new[run[0]] = w.add(term.op.clone(), &operands);
            w.label(new[run[0]], &term.label);
        }
    }
    w.finish(program.outputs.iter().map(|id| new[*id]).collect())
}

/// The operation and the length of a fold over all of a long batch.
fn summed(program: &Program, id: Id) -> Option<(Binary, Extent)> {
    let Op::ReduceBatch { op, .. } = program[id].op else { return None };
    let (core, &[len]) = (program[id].ty.core, &program[program[id].operands[0]].ty.batch[..]) else {
        return None;
    };
    let is_long = BatchClass::of(len.typical() as u64) >= BatchClass::Many;
    (is_long && core.is_dense() && (1..=MOST_ENTRIES).contains(&core.stored())).then_some((op, len))
}

/// Whether a term can be computed for any system of its batch, wherever that is.
fn is_movable(program: &Program, id: Id) -> bool {
    let (term, description) = (&program[id], program[id].op.describe());
    let is_small = |x: &Id| program[*x].ty.core.stored() <= MOST_ENTRIES;
    let fits = match (description.batching, description.access) {
        (Batching::Picks, _) => program[term.operands[0]].ty.batch.len() == 1,
        (Batching::Own, Access::Loop) => term.op.as_loop().is_some_and(|own| own.course == Course::Across),
        (Batching::Own, Access::Source) => matches!(term.op, Op::State { .. }),
        (Batching::Own | Batching::Repeats, access) => !matches!(access, Access::Launches | Access::Library),
        _ => false,
    };
    let is_special = matches!(term.op, Op::Gather | Op::SparseProduct { .. } | Op::Packed);
    fits && !is_special && is_small(&id) && term.operands.iter().all(is_small)
}

/// How many sums lie before each term in a row, and the loop that it goes into, if any.
fn find(program: &Program) -> (Vec<usize>, Vec<Option<Key>>) {
    let (count, scopes) = (program.terms.len(), program.scopes());
    let mut depths = vec![0; count];
    let mut is_stuck = vec![false; count];
    for (id, term) in program.terms.iter().enumerate() {
        depths[id] = term
            .operands
            .iter()
            .map(|x| depths[*x] + usize::from(summed(program, *x).is_some()))
            .max()
            .unwrap_or(0);
        // An inner loop moves whole or not at all.
        if !term.ty.batch.is_empty() && !is_movable(program, id) {
            scopes.of(id).into_iter().chain([id]).for_each(|at| is_stuck[at] = true);
        }
    }

    // For each term that has readers, the loop that all of them are in, if there is one.
    let mut read_by: Vec<Option<Option<Key>>> = vec![None; count];
    program.outputs.iter().for_each(|id| read_by[*id] = Some(None));
    let mut owners: Vec<Option<Key>> = vec![None; count];
    for (id, term) in program.terms.iter().enumerate().rev() {
        let is_inside = |key: &Key| match scopes.of(id) {
            scope if scope == key.1 => term.op.varies_with().is_none(),
            scope => scope.is_some_and(|inner| owners[inner] == Some(*key)),
        };
        owners[id] = match summed(program, id) {
            Some((_, len)) => Some((len, scopes.of(id), depths[id])),
            None => read_by[id]
                .flatten()
                .filter(|key| !is_stuck[id] && term.ty.batch[..] == [key.0] && is_inside(key)),
        };
        for (position, operand) in term.operands.iter().enumerate() {
            let own = owners[id].filter(|_| !(term.op == Op::Take && position == 0));
            read_by[*operand] = Some(own.filter(|_| read_by[*operand].is_none_or(|known| known == own)));
        }
    }

    // A fold of its own does cheap work faster, since it reads memory in order.
    let mut loads: FxHashMap<Key, (usize, bool)> = FxHashMap::default();
    for (id, term) in program.terms.iter().enumerate() {
        if term.op.is_member() && owners[term.operands[0]].is_none() {
            owners[id] = None;
        }
        let Some(key) = owners[id] else { continue };
        let is_outer_product =
            term.op.describe().access == Access::Contraction && program[term.operands[0]].ty.core.cols == 1;
        let is_cheap =
            term.op.is_elementwise() || term.op.is_view() || is_outer_product || term.op.fold().is_some();
        let (terms, pays) = loads.entry(key).or_default();
        (*terms, *pays) = (*terms + 1, *pays || !is_cheap);
    }
    owners
        .iter_mut()
        .for_each(|owner| *owner = owner.filter(|key| matches!(loads[key], (..=MOST_TERMS, true))));
    (depths, owners)
}

/// Writes the loop that holds these terms, and the sums among them.
fn write(
    program: &Program,
    w: &mut Writer,
    new: &mut [Id],
    terms: &[Id],
    (id, len, teams): (LoopId, Extent, usize),
) {
    let (mut initial, mut next, mut sums) = (Vec::new(), Vec::new(), Vec::new());
    let has_turn = w.add(Op::HasTurn { id, teams }, &[]);
    let batch = w[has_turn].ty.batch.clone();
    for &at in terms {
        let term = &program[at];
        let operand = |(position, x): (usize, &Id)| {
            let is_table = term.op == Op::Take && position == 0;
            let is_read = !is_table && terms.binary_search(x).is_err() && program[*x].ty.batch[..] == [len];
            if is_read { w.add(Op::AtTurn { id, teams }, &[new[*x]]) } else { new[*x] }
        };
        let operands: Vec<Id> = term.operands.iter().enumerate().map(operand).collect();
        let mut op = term.op.clone();
        match &mut op {
            Op::ReduceBatch { op, .. } => {
                // A running `f32` sum would lose a digit for every tenfold length.
                let value = match (*op, term.ty.core.ty) {
                    (Binary::Add, Ty::F32) => w.cast(operands[0], Ty::F64),
                    (Binary::Add, Ty::C32) => w.cast(operands[0], Ty::C64),
                    _ => operands[0],
                };
                let ty = Box::new(Type { batch: batch.clone(), core: w[value].ty.core });
                let nothing = w.number(ty.core.ty, op.identity(ty.core.ty));
                let (value, state) =
                    (w.select(has_turn, value, nothing), w.add(Op::State { id, index: sums.len(), ty }, &[]));
                initial.push(identity(w, *op, state));
                next.push(w.binary(*op, state, value));
                sums.push((at, *op));
                continue;
            }
            Op::Broadcast(own) => *own = batch.clone(),
            Op::State { ty, .. } | Op::Final { ty, .. } | Op::Rows { ty, .. } => ty.batch = batch.clone(),
            _ => {}
        }
        new[at] = w.add(op, &operands);
        w.label(new[at], &term.label);
    }
    let own = Loop { id, steps: len, members: sums.len(), course: Course::Turns };
    let tuple = w.add(Op::Loop(own), &Roles { initial: &initial, next: &next, emitted: &[] }.operands());
    for (index, (at, op)) in sums.into_iter().enumerate() {
        let core = program[at].ty.core;
        let totals = w.add(Op::Final { index, ty: Box::new(w[next[index]].ty.clone()) }, &[tuple]);
        let row = w.flatten(totals);
        let rows = w.add(Op::BatchToRows, &[row]);
        let sum = w.add(Op::Combine { op, rows: core.rows, cols: core.cols }, &[rows]);
        new[at] = if w[sum].ty.core == core { sum } else { w.add(Op::Cast(core.ty), &[sum]) };
        w.label(new[at], &program[at].label);
    }
}
