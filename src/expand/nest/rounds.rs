//! Decides which wide terms go in which loop.
//!
//! A *round* is some terms outside any new loop, followed by the loops that need nothing later. A wide term goes in
//! the last loop that all its readers allow, so that few values pass from one loop to another.

use rustc_hash::FxHashMap;

use crate::graph::{Access, Batch, BatchClass, Batching, Binary, Extent, Id, Op, Program, SHORT_AXIS, Type};
use crate::teams::SMALL;

/// The most entries of a wide term, and of the matrix that holds one for all the steps.
const MOST_ENTRIES: usize = 1024;
const MOST_PACKED: usize = 2048;
/// More wide terms than this would make a kernel that takes too long to build.
const MOST_TERMS: usize = 600;

/// How a term ends wide work.
#[derive(Clone, Copy)]
pub(super) enum Sink {
    /// It folds the short axis.
    Fold(Binary),
    /// It moves that into the core.
    IntoCore,
    /// It folds a long axis, and keeps the short one.
    FoldOuter,
}

/// One loop.
pub(super) struct Nest {
    pub batch: Batch,
    scope: Option<Id>,
    pub members: Vec<Id>,
    pub sinks: Vec<(Id, Sink)>,
}

#[derive(Default)]
pub(super) struct Round {
    pub outside: Vec<Id>,
    pub nests: Vec<Nest>,
}

pub(super) struct Rounds {
    pub rounds: Vec<Round>,
    /// For each term of a loop, whether anything but that loop and its sinks reads it.
    pub is_exported: Vec<bool>,
}

/// Whether a wide value can stay on chip for all the steps.
pub(super) fn packs(ty: &Type) -> bool {
    ty.core.is_dense()
        && ty.batch.last().is_some_and(|len| (1..=MOST_PACKED).contains(&(len.typical() * ty.core.stored())))
}

/// Whether a value has a short last axis, and either many outer systems or too little work to share out.
fn is_wide(ty: &Type) -> bool {
    let [ref outer @ .., Extent::Fixed(2..=SHORT_AXIS)] = ty.batch[..] else { return false };
    let systems = outer.iter().fold(1u64, |count, extent| count.saturating_mul(extent.typical() as u64));
    let most = if BatchClass::of(systems) >= BatchClass::Some { MOST_ENTRIES } else { SMALL };
    systems > 1 && (1..=most).contains(&ty.core.stored())
}

fn sink(program: &Program, id: Id) -> Option<Sink> {
    let ty = &program[*program[id].operands.first()?].ty;
    (is_wide(ty) && ty.core.is_dense()).then_some(())?;
    match program[id].op {
        Op::ReduceBatch { op, axis } if axis + 1 == ty.batch.len() => Some(Sink::Fold(op)),
        Op::ReduceBatch { axis, .. }
            if BatchClass::of(ty.batch[axis].typical() as u64) >= BatchClass::Many =>
        {
            packs(ty).then_some(Sink::FoldOuter)
        }
        Op::BatchToRows => packs(ty).then_some(Sink::IntoCore),
        _ => None,
    }
}

/// Whether a wide term is work that a loop's body can do, given which earlier terms are.
fn can_nest(program: &Program, id: Id, is_member: &[bool]) -> bool {
    let (term, description) = (&program[id], program[id].op.describe());
    let is_small = |x: &Id| program[*x].ty.core.stored() <= MOST_ENTRIES;
    let fits = match (description.batching, description.access) {
        (Batching::Own, Access::Member | Access::View(_)) => is_member[term.operands[0]],
        (Batching::Own, Access::Elementwise | Access::Assembly | Access::Contraction | Access::Whole) => true,
        (Batching::Picks, _) => {
            !matches!(program[term.operands[0]].ty.batch[..], [.., steps, _] if steps != Extent::ONE)
        }
        _ => false,
    };
    let is_special = matches!(term.op, Op::Gather | Op::SparseProduct { .. } | Op::Packed | Op::Emit { .. });
    // A tuple has the type of its first result, and the others must follow it into the loop.
    fits && !is_special && (term.op.is_member() || is_wide(&term.ty) && term.operands.iter().all(is_small))
}

impl Rounds {
    /// `None` if nothing is worth nesting.
    pub fn of(program: &Program) -> Option<Rounds> {
        let count = program.terms.len();
        let mut sinks: Vec<Option<Sink>> = (0..count).map(|id| sink(program, id)).collect();
        sinks.iter().flatten().next()?;
        let scopes = program.scopes();
        let key = |id: Id| (&program[id].ty.batch, scopes.of(id));
        let mut is_member = Vec::with_capacity(count);
        (0..count).for_each(|id| is_member.push(can_nest(program, id, &is_member)));

        // Only work of a batch and a scope in which there is a sink is nested. A stored value is a view of its rows
        // already, and a fold of its own reads it well.
        let mut sizes: FxHashMap<_, usize> = FxHashMap::default();
        (0..count).filter(|id| is_member[*id]).for_each(|id| *sizes.entry(key(id)).or_default() += 1);
        let mut has_sink = FxHashMap::default();
        for (id, sink) in sinks.iter_mut().enumerate().filter(|(_, sink)| sink.is_some()) {
            let operand = program[id].operands[0];
            let pays = is_member[operand] || matches!(sink, Some(Sink::Fold(_)));
            *sink = sink.filter(|_| pays && sizes.get(&key(operand)).is_none_or(|size| *size <= MOST_TERMS));
            *has_sink.entry(key(operand)).or_default() |= sink.is_some();
        }
        sinks.iter().flatten().next()?;
        (0..count).for_each(|id| is_member[id] &= has_sink.get(&key(id)) == Some(&true));

        // Whether operand `position` of a term can be in the same loop as the term.
        let is_beside = |user: Id, position: usize| {
            let operand = program[user].operands[position];
            is_member[user] && key(operand) == key(user) && !(program[user].op == Op::Take && position == 0)
        };
        let mut earliest = vec![0; count];
        for (id, term) in program.terms.iter().enumerate() {
            let after = |(k, x): (usize, &Id)| {
                earliest[*x] + usize::from(sinks[id].is_some() || is_member[*x] && !is_beside(id, k))
            };
            earliest[id] = term.operands.iter().enumerate().map(after).max().unwrap_or(0);
        }
        let (mut home, mut is_exported) = (vec![usize::MAX; count], vec![false; count]);
        program.outputs.iter().for_each(|id| (home[*id], is_exported[*id]) = (earliest[*id], true));
        for (id, term) in program.terms.iter().enumerate().rev() {
            for (position, &x) in term.operands.iter().enumerate() {
                home[x] = home[x].min(if is_beside(id, position) { home[id] } else { earliest[x] });
            }
        }

        let mut rounds: Vec<Round> = Vec::new();
        rounds.resize_with(earliest.iter().max()? + 1, Round::default);
        for (id, term) in program.terms.iter().enumerate() {
            if is_member[id] && term.op.is_member() {
                home[id] = home[term.operands[0]];
            }
            for (position, &x) in term.operands.iter().enumerate().filter(|_| sinks[id].is_none()) {
                is_exported[x] |= !is_beside(id, position) || home[x] != home[id];
            }
            match sinks[id] {
                Some(sink) => rounds[earliest[id] - 1].nest(key(term.operands[0])).sinks.push((id, sink)),
                None if is_member[id] => rounds[home[id]].nest(key(id)).members.push(id),
                None => rounds[earliest[id]].outside.push(id),
            }
        }
        Some(Rounds { rounds, is_exported })
    }
}

impl Round {
    fn nest(&mut self, (batch, scope): (&Batch, Option<Id>)) -> &mut Nest {
        let at = self
            .nests
            .iter()
            .position(|nest| (&nest.batch, nest.scope) == (batch, scope))
            .unwrap_or_else(|| {
                self.nests.push(Nest { batch: batch.clone(), scope, members: Vec::new(), sinks: Vec::new() });
                self.nests.len() - 1
            });
        &mut self.nests[at]
    }
}
