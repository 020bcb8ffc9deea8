//! Finds which batch axes of an expression are the placeholders' first ones, so that they can take other lengths.
//!
//! Equal numbers prove nothing, since a loop or an inner axis may be as long by chance. So each axis of each node is
//! a variable, and each operation unifies those that it needs to be equal. An operation with no rule here fixes all
//! its axes, which can cost an error at the call and never a wrong answer.

use std::sync::Arc;

use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::device::outputs::Nodes;
use crate::graph::{
    Batching, Binary, Extent, Loop, LoopId, Node, Op, Payload, SHORT_AXIS, Type, fold, unkeyed,
};
use crate::{Error, ErrorKind, Result};

/// The length of one axis.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Fixed(usize),
    /// A position among the lengths that vary.
    Varies(usize),
}

impl Side {
    pub fn length(self, lengths: &[usize]) -> usize {
        match self {
            Side::Fixed(length) => length,
            Side::Varies(which) => lengths[which],
        }
    }
}

/// An axis: its variable, and its length as the expression was built.
#[derive(Clone, Copy)]
struct Axis {
    variable: usize,
    len: usize,
}

type Axes = SmallVec<[Axis; 2]>;

/// The variable of every axis that cannot vary.
const FIXED: usize = 0;

/// A node, with `A` for each of its batch axes and for each extent that its operation holds.
struct Entry<A> {
    node: Arc<Node>,
    operands: Vec<usize>,
    batch: SmallVec<[A; 2]>,
    held: SmallVec<[A; 2]>,
}

/// An expression that can be built again at other lengths.
pub struct Lengths {
    /// The placeholders, and then the other nodes, each after its operands.
    entries: Vec<Entry<Side>>,
    outputs: Vec<usize>,
    /// The lengths that vary, as the placeholders have them.
    pub given: Vec<usize>,
    /// A number near each that occurs nowhere else in the expression, so that `capture` gives it a symbol of its own.
    pub marks: Vec<usize>,
    /// Whether each may be zero.
    pub may_vanish: Vec<bool>,
}

struct Unifier {
    variables: UnionFind<usize>,
    entries: Vec<Entry<Axis>>,
    /// The axes of each member of each loop's state, and of its steps if it reads a series.
    states: FxHashMap<(LoopId, usize), Axes>,
    steps: FxHashMap<LoopId, Axis>,
    /// First axes that only repeat a value. Derivatives make those, with nothing to say whose length they have.
    repeated: Vec<Axis>,
    /// Axes that a fold takes away.
    folded: Vec<Axis>,
    /// Axes that a plan may take to hold something: those of tables, and those of a maximum or a minimum.
    nonempty: Vec<Axis>,
    /// The lengths that scatters give. Each is a plain number, which may have been taken from a placeholder.
    targets: Vec<usize>,
}

fn fixed(extent: &Extent) -> Axis {
    Axis { variable: FIXED, len: extent.typical() }
}

impl Unifier {
    fn fresh(&mut self, extent: &Extent) -> Axis {
        Axis { variable: self.variables.new_set(), len: extent.typical() }
    }

    fn unify(&mut self, a: Axis, b: Axis) {
        self.variables.union(a.variable, b.variable);
    }

    fn fix(&mut self, axis: Axis) {
        self.variables.union(axis.variable, FIXED);
    }

    /// The axes of `batch`, to which these operands broadcast. It is `None` where they all repeat.
    fn broadcast(&mut self, batch: &[Extent], operands: &[Axes]) -> SmallVec<[Option<Axis>; 2]> {
        let mut result: SmallVec<[Option<Axis>; 2]> = batch.iter().map(|_| None).collect();
        for operand in operands {
            for ((own, extent), axis) in result.iter_mut().zip(batch).rev().zip(operand.iter().rev()) {
                if axis.len != extent.typical() {
                    self.fix(*axis);
                } else if axis.len != 1 || axis.variable != FIXED {
                    self.unify(*own.get_or_insert(*axis), *axis);
                }
            }
        }
        result
    }

    fn broadcast_or_fixed(&mut self, batch: &[Extent], operands: &[Axes]) -> Axes {
        let found = self.broadcast(batch, operands).into_iter();
        found.zip(batch).map(|(axis, extent)| axis.unwrap_or(fixed(extent))).collect()
    }

    fn state(&mut self, member: (LoopId, usize), batch: &[Extent]) -> Axes {
        let fresh: Axes = batch.iter().map(|extent| self.fresh(extent)).collect();
        self.states.entry(member).or_insert(fresh).clone()
    }

    /// The batch axes of a node, and the axes of the extents that its operation holds.
    fn rule(&mut self, node: &Node, operands: &[usize]) -> (Axes, Axes) {
        let batch = &node.ty.batch[..];
        let axes: Vec<Axes> = operands.iter().map(|id| self.entries[*id].batch.clone()).collect();
        let mut first = axes.first().cloned().unwrap_or_default();
        let both = |axes: Axes| (axes.clone(), axes);
        match node.op {
            Op::Broadcast(_) => {
                let found = self.broadcast(batch, &axes);
                let all: Axes = found
                    .iter()
                    .zip(batch)
                    .map(|(axis, len)| axis.unwrap_or_else(|| self.fresh(len)))
                    .collect();
                self.repeated.extend(all.first().filter(|_| found[0].is_none()));
                return both(all);
            }
            Op::InsertBatchAxis(axis) => first.insert(axis, fixed(&batch[axis])),
            Op::RowsToBatch => first.extend(batch.last().map(fixed)),
            Op::BatchToRows => first.pop().into_iter().for_each(|axis| self.fix(axis)),
            Op::SliceBatch { axis, .. } => {
                self.fix(first[axis]);
                first[axis] = fixed(&batch[axis]);
            }
            Op::ReduceBatch { op, axis } => {
                self.nonempty.extend(matches!(op, Binary::Max | Binary::Min).then_some(first[axis]));
                self.folded.push(first.remove(axis));
            }
            // It has the length of whatever it meets. With one entry it has no stride to count by.
            Op::Iota(_) if matches!(batch, [len] if *len != Extent::ONE) => {
                return both(Axes::from_slice(&[self.fresh(&batch[0])]));
            }
            Op::MoveBatchAxis { from, to } => {
                let axis = first.remove(from);
                first.insert(to, axis);
            }
            Op::Take => {
                self.nonempty.extend(first.pop());
                first = self.broadcast_or_fixed(batch, &[first, axes[1].clone()]);
            }
            Op::Stack | Op::Scatter { .. } => {
                let is_stack = node.op == Op::Stack;
                let (last, outer) = batch.split_last().expect("it makes an axis");
                first =
                    self.broadcast_or_fixed(if is_stack { outer } else { &node.operands[0].ty.batch }, &axes);
                if !is_stack {
                    self.folded.extend(first.pop());
                    self.targets.push(last.typical());
                }
                first.push(fixed(last));
            }
            Op::State { id, index, .. } => return both(self.state((id, index), batch)),
            Op::AtStep { id } => {
                let time = first.pop().expect("a series has an axis of time");
                let steps = *self.steps.entry(id).or_insert(time);
                self.unify(steps, time);
            }
            Op::Loop(own_loop @ Loop { id, steps, .. }) => {
                let roles = own_loop.roles(&axes);
                for (index, (initial, next)) in roles.initial.iter().zip(roles.next).enumerate() {
                    let state = self.state((id, index), &node.operands[index].ty.batch);
                    [initial, next]
                        .into_iter()
                        .flat_map(|axes| axes.iter().zip(&state))
                        .for_each(|(a, b)| self.unify(*a, *b));
                }
                let steps = match self.steps.get(&id) {
                    Some(time) => *time,
                    None if roles.emitted.is_empty() => fixed(&steps),
                    // A scan that ignores its series may still have taken its length from a placeholder.
                    None => {
                        let unknown = self.fresh(&steps);
                        self.repeated.push(unknown);
                        self.folded.push(unknown);
                        unknown
                    }
                };
                // Its members have batches of their own.
                return (Axes::new(), Axes::from_slice(&[steps]));
            }
            Op::Final { index, .. } | Op::Stacked { index, .. } => {
                let tuple = &self.entries[operands[0]];
                let roles = tuple.node.op.as_loop().expect("it reads a loop").roles(&tuple.operands);
                return both(match node.op {
                    Op::Final { .. } => self.entries[roles.next[index]].batch.clone(),
                    _ => {
                        self.entries[roles.emitted[index]].batch.iter().chain(&tuple.held).copied().collect()
                    }
                });
            }
            _ if node.op.describe().batching == Batching::Own => {
                first = self.broadcast_or_fixed(batch, &axes)
            }
            _ => {
                axes.iter().flatten().for_each(|axis| self.fix(*axis));
                first = batch.iter().map(fixed).collect();
            }
        }
        (first, node.op.clone().extents_mut().map(|extent| fixed(extent)).collect())
    }

    /// An axis that only repeats, and is as long as some placeholders' first, is taken to be that. But if it is
    /// folded, its length would change values and not only shapes, so they keep the length that they have.
    fn settle_repeats(&mut self, firsts: &[Axis]) {
        for axis in std::mem::take(&mut self.repeated) {
            let is = |other: &Axis| self.variables.equiv(axis.variable, other.variable);
            let is_free = !self.variables.equiv(axis.variable, FIXED) && !firsts.iter().any(is);
            if let Some(first) = firsts.iter().find(|first| is_free && first.len == axis.len) {
                if self.folded.iter().any(is) {
                    self.fix(axis);
                }
                self.unify(axis, *first);
            }
        }
    }
}

impl Lengths {
    /// `placeholders` are distinct leaves.
    pub fn new(placeholders: &[Arc<Node>], outputs: &[Arc<Node>]) -> Result<Lengths> {
        let mut unifier = Unifier {
            variables: UnionFind::new(FIXED + 1),
            entries: Vec::new(),
            states: FxHashMap::default(),
            steps: FxHashMap::default(),
            repeated: Vec::new(),
            folded: Vec::new(),
            nonempty: Vec::new(),
            targets: Vec::new(),
        };
        let mut firsts: Vec<Axis> = Vec::new();
        for node in placeholders {
            let mut batch: Axes = node.ty.batch.iter().map(fixed).collect();
            if let Some(first) = batch.first_mut() {
                if firsts.iter().all(|known| known.len != first.len) {
                    firsts.push(unifier.fresh(&node.ty.batch[0]));
                }
                *first = *firsts.iter().find(|known| known.len == first.len).expect("it was just added");
            }
            unifier.entries.push(Entry {
                node: node.clone(),
                operands: Vec::new(),
                batch,
                held: Axes::new(),
            });
        }
        let enter = |node: &Arc<Node>, (): &(), operands: Vec<usize>| {
            if matches!(&node.payload, Payload::Leaf(leaf) if leaf.original().is_none()) {
                let fault =
                    || format!("the outputs need a placeholder, {}, that `compile` was not given", node.ty);
                let position = placeholders.iter().position(|known| Arc::ptr_eq(known, node));
                return position.ok_or_else(|| Error::new(ErrorKind::Argument, fault()));
            }
            let (batch, held) = unifier.rule(node, &operands);
            unifier.entries.push(Entry { node: node.clone(), operands, batch, held });
            Ok(unifier.entries.len() - 1)
        };
        let outputs = fold(unkeyed(outputs), |node, ()| unkeyed(&node.operands), enter)?;
        unifier.settle_repeats(&firsts);

        let targets = std::mem::take(&mut unifier.targets);
        firsts.iter().filter(|first| targets.contains(&first.len)).for_each(|first| unifier.fix(*first));

        let Unifier { variables, entries, nonempty, .. } = unifier;
        firsts.retain(|first| !variables.equiv(first.variable, FIXED));
        let may_vanish =
            |first: &Axis| !nonempty.iter().any(|axis| variables.equiv(axis.variable, first.variable));
        let (may_vanish, mut taken) = (firsts.iter().map(may_vanish).collect(), FxHashSet::default());
        let mut side =
            |axis: Axis| match firsts.iter().position(|first| variables.equiv(first.variable, axis.variable))
            {
                Some(which) => Side::Varies(which),
                None => (Side::Fixed(axis.len), taken.insert(axis.len)).0,
            };
        let settled = |Entry { node, operands, batch, held }: Entry<Axis>| {
            let [batch, held] = [batch, held].map(|axes| axes.into_iter().map(&mut side).collect());
            Entry { node, operands, batch, held }
        };
        let entries: Vec<Entry<Side>> = entries.into_iter().map(settled).collect();
        let given: Vec<usize> = firsts.iter().map(|first| first.len).collect();
        let mark = |(which, len): (usize, &usize)| {
            // `capture` would fix a short length that comes last in a batch.
            let is_last =
                |entry: &Entry<Side>| matches!(entry.batch[..], [_, .., Side::Varies(own)] if own == which);
            let least = if entries.iter().any(is_last) { SHORT_AXIS + 1 } else { 2 };
            (least.max(*len)..).find(|mark| taken.insert(*mark)).expect("few numbers are taken")
        };
        let marks = given.iter().enumerate().map(mark).collect();
        Ok(Lengths { entries, outputs, marks, may_vanish, given })
    }

    pub fn of_argument(&self, position: usize) -> &[Side] {
        &self.entries[position].batch
    }

    pub fn of_output(&self, position: usize) -> &[Side] {
        &self.entries[self.outputs[position]].batch
    }

    pub fn argument_type(&self, position: usize, lengths: &[usize]) -> Type {
        let batch =
            self.of_argument(position).iter().map(|side| Extent::Fixed(side.length(lengths))).collect();
        Type { batch, core: self.entries[position].node.ty.core }
    }

    /// The outputs at these lengths, with `arguments` of those lengths in the placeholders' place.
    pub fn outputs_for(&self, lengths: &[usize], arguments: &[Arc<Node>]) -> Result<Nodes> {
        let mut nodes = arguments.to_vec();
        for Entry { node, operands, held, .. } in &self.entries[arguments.len()..] {
            let mut op = node.op.clone();
            op.extents_mut()
                .zip(held)
                .for_each(|(extent, side)| *extent = Extent::Fixed(side.length(lengths)));
            nodes.push(node.rebuilt(op, operands.iter().map(|id| nodes[*id].clone()).collect())?);
        }
        Ok(self.outputs.iter().map(|id| nodes[*id].clone()).collect())
    }
}
