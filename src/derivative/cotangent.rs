//! The terms that the users of a node add to its cotangent, and their sum.

use std::collections::BTreeSet;

use super::expr::Expr;
use super::guards::Cotangent;
use super::sampled::Outer;
use crate::graph::{Binary, Core, Op, Ty, Type};

/// The most blocks that patches are put together from at once.
const MOST_BLOCKS: usize = 256;

/// What one user adds. Its batch is at least that of the node.
#[derive(Clone)]
pub(super) enum Term {
    Entries(Cotangent),
    /// A product that is not formed, since only a band or a pattern of it may be needed.
    Outer(Outer),
    /// Some entries, with their corner at this row and column.
    Patch((usize, usize), Cotangent),
}

/// The cotangent of a value of type `ty`. With `own_batch` it has that type's batch, and otherwise the terms'.
pub(super) fn gather(terms: Vec<Term>, ty: &Type, own_batch: bool) -> Option<Cotangent> {
    let (mut entries, mut patches) = (Vec::new(), Vec::new());
    for term in terms {
        match term {
            Term::Entries(own) => entries.push(own),
            Term::Outer(outer) => entries.extend(outer.formed(ty.core)),
            Term::Patch(corner, own) => patches.push((corner, own)),
        }
    }
    while let Some(batch) = patches.first().map(|(_, patch)| patch.value.ty().batch) {
        let alike: Vec<_> = patches.extract_if(.., |(_, patch)| patch.value.ty().batch == batch).collect();
        match assemble(&alike, ty.core) {
            Some(whole) => entries.push(whole),
            None => entries.extend(alike.chunks(1).filter_map(|patch| assemble(patch, ty.core))),
        }
    }
    // Terms of one batch are added up first, so that one sum over the batch serves them all.
    let mut sums = Vec::new();
    while let Some(batch) = entries.first().map(|term| term.value.ty().batch) {
        let alike = entries.extract_if(.., |term| term.value.ty().batch == batch);
        let sum = Cotangent::sum(
            alike.map(|term| Cotangent { value: term.value.spread(ty.core), ..term }).collect(),
        )?;
        sums.push(if own_batch { sum.summed_to(&ty.batch) } else { sum });
    }
    Cotangent::sum(sums)
}

/// The patches as blocks of one matrix, unless they overlap. The blocks between them do not count.
fn assemble(patches: &[((usize, usize), Cotangent)], core: Core) -> Option<Cotangent> {
    let (mut rows, mut cols) = (BTreeSet::from([0, core.rows]), BTreeSet::from([0, core.cols]));
    for ((row, col), patch) in patches {
        rows.extend([*row, row + patch.value.core().rows]);
        cols.extend([*col, col + patch.value.core().cols]);
    }
    let [rows, cols] = [rows, cols].map(Vec::from_iter);
    let (first, across) = (&patches.first()?.1, cols.len() - 1);
    let mut blocks = vec![Vec::new(); Some((rows.len() - 1) * across).filter(|count| *count <= MOST_BLOCKS)?];
    // Guards that they all share stay outside.
    let is_shared = |k: &usize| {
        patches.iter().all(|(_, own)| {
            own.guards.get(*k).is_some_and(|guard| guard.is_scalar() && guard.is(&first.guards[*k]))
        })
    };
    let shared = (0..first.guards.len()).take_while(is_shared).count();
    for ((row, col), patch) in patches {
        let (i, j, own) = (rows.binary_search(row).ok()?, cols.binary_search(col).ok()?, patch.value.core());
        (*rows.get(i + 1)? == row + own.rows && *cols.get(j + 1)? == col + own.cols).then_some(())?;
        blocks[i * across + j].push(Cotangent { guards: patch.guards[shared..].to_vec(), ..patch.clone() });
    }

    let blocks: Vec<Option<Cotangent>> = blocks.into_iter().map(Cotangent::sum).collect();
    let shape = |ty: Ty, k: usize| {
        Core::dense(ty, rows[k / across + 1] - rows[k / across], cols[k % across + 1] - cols[k % across])
    };
    let joined = |ty: Ty, part: &dyn Fn(&Cotangent) -> Expr| {
        let block = |(k, own): (usize, &Option<Cotangent>)| {
            own.as_ref()
                .map_or_else(|| first.value.filled(0.0, shape(ty, k)), |own| part(own).spread(shape(ty, k)))
        };
        first.value.step(Op::Block { across }, &blocks.iter().enumerate().map(block).collect::<Vec<_>>())
    };
    let everywhere = || first.value.filled(1.0, Core::dense(Ty::Bool, 1, 1));
    let has_gaps = blocks.iter().any(|block| block.as_ref().is_none_or(|block| !block.guards.is_empty()));
    let mask = has_gaps.then(|| joined(Ty::Bool, &|block| block.mask().unwrap_or_else(everywhere)));
    let is_whole = blocks.iter().flatten().any(Cotangent::is_whole);
    let mut whole = Cotangent::masked(joined(core.ty, &Cotangent::zeroed), mask, is_whole);
    whole.guards.splice(0..0, first.guards[..shared].iter().cloned());
    whole.is_zeroed = shared == 0 || patches.iter().all(|(_, patch)| patch.is_zeroed);
    Some(whole)
}

/// The cotangent of a scalar that stood in every entry.
pub(super) fn of_scalar(cotangent: &Cotangent) -> Cotangent {
    let by_entries = cotangent.guards.iter().any(|guard| !guard.is_scalar());
    match cotangent.mask().filter(|_| by_entries) {
        Some(mask) => {
            Cotangent::masked(cotangent.zeroed().sum(), Some(mask.reduce(Binary::Or)), cotangent.is_whole())
        }
        None => Cotangent { value: cotangent.value.sum(), ..cotangent.clone() },
    }
}
