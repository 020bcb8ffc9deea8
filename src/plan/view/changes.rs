//! What rewriting has changed: which terms went, which came, by which rules and at what saving.

use std::collections::BTreeMap;

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use crate::graph::{Id, Op, Program, Size};
use crate::plan::Plan;

/// One connected piece of the program that was replaced.
#[derive(Default)]
pub(super) struct Change {
    /// Positions in the plan's rules.
    pub rules: Vec<usize>,
    /// The arithmetic as written, and as rewritten. A loop counts for one step.
    pub flops: [u64; 2],
}

pub(super) struct Changes {
    pub all: Vec<Change>,
    /// For each term as written, and as rewritten, the change that it belongs to.
    pub of_term: [Vec<Option<usize>>; 2],
    /// For each rewritten term, the written one that has its value.
    pub was: Vec<Option<Id>>,
}

impl Changes {
    pub fn new(plan: &Plan) -> Changes {
        let programs: [&Program; 2] = [&plan.blueprint.written, &plan.blueprint.rewritten.program];
        let [old, new] = programs;
        let prints = programs.map(Program::fingerprints);
        let places =
            prints.each_ref().map(|prints| prints.iter().copied().zip(0..).collect::<FxHashMap<u64, Id>>());
        let mut kept = [0, 1].map(|side| {
            prints[side].iter().map(|print| places[1 - side].contains_key(print)).collect::<Vec<_>>()
        });
        let mut was: Vec<Option<Id>> = prints[1].iter().map(|print| places[0].get(print).copied()).collect();

        // From the outputs down, an operation is also kept if it only reads what has changed.
        let (offset, mut pieces) = (old.terms.len(), UnionFind::new(old.terms.len() + new.terms.len()));
        let mut pending = lookalikes(programs, &kept);
        pending.extend(old.outputs.iter().copied().zip(new.outputs.iter().copied()));
        while let Some((before, after)) = pending.pop() {
            let operands = old[before].operands.iter().copied().zip(new[after].operands.iter().copied());
            let is_alike =
                old[before].op == new[after].op && operands.clone().all(|(x, y)| old[x].ty == new[y].ty);
            if was[after].replace(before).is_none() && is_alike {
                (kept[0][before], kept[1][after]) = (true, true);
                pending.extend(operands);
            } else if !kept[0][before] && !kept[1][after] {
                pieces.union(before, offset + after);
            }
        }
        for (side, program) in programs.into_iter().enumerate() {
            for (id, term) in program.terms.iter().enumerate().filter(|(id, _)| !kept[side][*id]) {
                for operand in term.operands.iter().filter(|operand| !kept[side][**operand]) {
                    pieces.union(side * offset + id, side * offset + operand);
                }
            }
        }

        let (mut all, mut numbers) = (Vec::<Change>::new(), FxHashMap::default());
        let of_term = [0, 1].map(|side| {
            let change = |id: Id| {
                (!kept[side][id]).then_some(())?;
                let number = *numbers.entry(pieces.find(side * offset + id)).or_insert(all.len());
                all.resize_with(all.len().max(number + 1), Change::default);
                let systems = Size::of(&programs[side][id].ty.batch).eval(&plan.extents) as u64;
                let flops = &mut all[number].flops[side];
                *flops = flops.saturating_add(programs[side].flops(id).saturating_mul(systems));
                Some(number)
            };
            (0..programs[side].terms.len()).map(change).collect::<Vec<_>>()
        });
        for (position, applied) in plan.blueprint.rewritten.applied.iter().enumerate() {
            let sites = applied.sites.iter().filter_map(|site| of_term[1][*places[1].get(site)?]);
            let mut sites: Vec<usize> = sites.collect();
            // A rule whose terms are not known, or were changed again, may be behind any change.
            if sites.is_empty() {
                sites.extend(0..all.len());
            }
            all.iter_mut()
                .enumerate()
                .filter(|(number, _)| sites.contains(number))
                .for_each(|(_, own)| own.rules.push(position));
        }
        Changes { all, of_term, was }
    }
}

/// The pairs of changed terms that alone have their operation and type. Products may be alike by chance.
fn lookalikes(programs: [&Program; 2], kept: &[Vec<bool>; 2]) -> Vec<(Id, Id)> {
    let mut kinds: BTreeMap<_, [Vec<Id>; 2]> = BTreeMap::new();
    for (side, program) in programs.into_iter().enumerate() {
        for (id, term) in
            program.terms.iter().enumerate().filter(|(id, term)| !kept[side][*id] && term.op != Op::Product)
        {
            kinds.entry((&term.op, &term.ty)).or_default()[side].push(id);
        }
    }
    kinds
        .into_values()
        .filter(|sides| sides.iter().all(|ids| ids.len() == 1))
        .map(|[old, new]| (old[0], new[0]))
        .collect()
}
