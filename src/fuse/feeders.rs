//! Finds the cheap work that only a sum over a batch axis reads, so that the sum can do it as it goes.

use rustc_hash::FxHashMap;

use super::cluster::Sheet;
use super::weight::{CAPACITY, weight};
use crate::graph::{Id, Op, Program};

/// For each term that needs no storing, the fold that it feeds.
pub(super) fn find(Sheet { program, loops, is_root, fusion }: Sheet) -> FxHashMap<Id, Id> {
    let mut feeders = FxHashMap::default();
    if !fusion || !program.has(|op| op.fold().is_some()) {
        return feeders;
    }
    // For each term that has readers, the fold that all of them are or feed, if there is one.
    let mut read_by: Vec<Option<Option<Id>>> = vec![None; program.terms.len()];
    let mut loads = vec![0; program.terms.len()];
    for (id, term) in program.terms.iter().enumerate().rev() {
        let fed = read_by[id].flatten().filter(|fold| {
            let has_room = loads[*fold] < CAPACITY;
            has_room && !is_root[id] && is_cheap(program, id) && loops.scopes.of(id) == loops.scopes.of(*fold)
        });
        if let Some(fold) = fed {
            loads[fold] += weight(program, id);
            feeders.insert(id, fold);
        }
        let own = fed.or(term.op.fold().map(|_| id));
        for (position, operand) in term.operands.iter().enumerate() {
            // A scatter looks its index up in memory.
            let own = own.filter(|_| position == 0 || term.op.fold().is_none());
            read_by[*operand] = Some(own.filter(|_| read_by[*operand].is_none_or(|known| known == own)));
        }
    }
    feeders
}

/// Whether each entry takes one entry of each operand, found by its row and column.
fn is_cheap(program: &Program, id: Id) -> bool {
    let (term, operands) = (&program[id], program.operand_cores(id));
    let is_outer_product = matches!(term.op, Op::Product | Op::SymmetricProduct) && operands[0].cols == 1;
    (term.op.is_elementwise() || matches!(term.op, Op::Transpose | Op::Broadcast(_)) || is_outer_product)
        && operands.iter().chain([&term.ty.core]).all(|core| !core.is_compact())
}
