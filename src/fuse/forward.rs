//! Brings long work forward into the pass of a reduction.
//!
//! Work goes as late as it can, and a reduction's pass must leave room for its second stage. So `y = 2·x` beside
//! `sum(x)`, or `A·p` beside `Aᵀ·q`, would wait for a kernel of its own and read its operand a second time.
//! A status would likewise wait for a kernel of its own, where the kernel that made its operands could have given it.

use std::ptr;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cluster::Cluster;
use crate::graph::{Id, Op, Program, Ty};
use crate::teams::Sharing;

/// The least depth for each term that can join a deeper pass over the same rows.
pub(super) fn floors(program: &Program, clusters: &[Cluster]) -> FxHashMap<Id, usize> {
    let rows_of =
        |id: Id| if let Sharing::Rows { rows, .. } = program.sharing(id) { Some(rows) } else { None };
    let mut passes: FxHashMap<(Option<Id>, Option<usize>), Vec<usize>> = FxHashMap::default();
    // For each term, the depth of the latest pass whose results it needs.
    let mut needs = vec![usize::MAX; program.terms.len()];
    for cluster in clusters {
        let is_partial =
            |id: &&Id| matches!(program[**id].op, Op::PartialReduce { .. } | Op::PartialProduct { .. });
        for &id in cluster.members.iter().filter(is_partial) {
            passes.entry((cluster.scope, rows_of(id))).or_default().push(cluster.depth);
            needs[id] = cluster.depth;
        }
    }
    let mut floors = of_statuses(program, clusters);
    if passes.is_empty() {
        return floors;
    }
    for (id, term) in program.terms.iter().enumerate() {
        needs[id] = term.operands.iter().fold(needs[id], |latest, operand| latest.min(needs[*operand]));
    }

    for cluster in clusters {
        let mut members = cluster.members.clone();
        members.retain(|id| program.is_long(*id));
        members.sort_unstable();
        let pass_for = |id: Id| {
            let depths = passes.get(&(cluster.scope, rows_of(id)))?.iter().copied();
            depths.filter(|depth| *depth > cluster.depth).min().filter(|depth| needs[id] > *depth)
        };
        // What shares a long operand with work that has to stay reads it for free by staying too.
        let long_operands =
            |id: &Id| program[*id].operands.iter().copied().filter(|operand| program[*operand].ty.is_long());
        let mut staying: FxHashSet<Id> =
            members.iter().filter(|id| pass_for(**id).is_none()).flat_map(long_operands).collect();
        for id in members {
            match pass_for(id) {
                Some(depth)
                    if !staying.contains(&id)
                        && !long_operands(&id).any(|operand| staying.contains(&operand)) =>
                {
                    floors.insert(id, depth);
                }
                _ => drop(staying.insert(id)),
            }
        }
    }
    floors
}

/// For each term of a kernel that stores only statuses, the depth of the one kernel of its batch that it reads.
fn of_statuses(program: &Program, clusters: &[Cluster]) -> FxHashMap<Id, usize> {
    let is_status = |id: &Id| program[*id].ty.core.ty == Ty::Status;
    let makers: FxHashMap<Id, &Cluster> =
        clusters.iter().flat_map(|cluster| cluster.stored.iter().map(move |id| (*id, cluster))).collect();
    let mut floors = FxHashMap::default();
    for cluster in
        clusters.iter().filter(|cluster| !cluster.stored.is_empty() && cluster.stored.iter().all(is_status))
    {
        let operands = cluster.members.iter().flat_map(|id| &program[*id].operands);
        let mut read = operands.filter_map(|id| makers.get(id)).filter(|maker| !ptr::eq(**maker, cluster));
        let Some(maker) = read.next() else { continue };
        let is_beside = (&maker.batch, maker.scope) == (&cluster.batch, cluster.scope);
        if is_beside && read.all(|other| ptr::eq(*other, *maker)) {
            floors.extend(cluster.members.iter().map(|id| (*id, maker.depth)));
        }
    }
    floors
}
