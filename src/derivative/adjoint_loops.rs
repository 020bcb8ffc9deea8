//! Reverse mode through a loop is a loop: each of its steps recomputes the body from the state that it began with, and
//! carries the cotangents of the members back through it.
//!
//! A counted loop stores those states. One that ends by itself replays them, as `replay.rs` tells.

use std::sync::Arc;

use super::cotangent::{Term, gather};
use super::edits::Edits;
use super::expr::Expr;
use super::guards::{Cotangent, Guard};
use super::region::Region;
use super::replay::{Replay, count_steps};
use super::reverse::{Reached, Reverse};
use crate::graph::{Batch, Batching, Binary, Bodies, Core, Course, Extent, Loop, Node, Op, Roles, Ty, Type};
use crate::tensor::{at_step, patterns};

/// The largest shared value of which each system keeps a cotangent of its own through a loop.
const MOST_ENTRIES_APART: usize = 4096;

/// What a cotangent inside a loop belongs to.
#[derive(Clone)]
enum Target {
    Member(usize),
    /// A value from outside, whose cotangent is the sum over all the steps.
    Hoisted(Arc<Node>),
    /// One of the series that the body reads.
    Read(usize),
}

impl PartialEq for Target {
    fn eq(&self, other: &Target) -> bool {
        match (self, other) {
            (Target::Member(a), Target::Member(b)) | (Target::Read(a), Target::Read(b)) => a == b,
            (Target::Hoisted(a), Target::Hoisted(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

/// A cotangent that the adjoint loop carries or emits, as its value and, if it has guards, the mask of where it counts.
struct Slot {
    target: Target,
    ty: Type,
    mask: Option<Core>,
}

impl Slot {
    fn types(&self) -> impl Iterator<Item = Type> {
        [Some(self.ty.core), self.mask].into_iter().flatten().map(|core| Type { core, ..self.ty.clone() })
    }

    fn pack(&self, like: &Expr, cotangent: Option<&Cotangent>) -> Vec<Expr> {
        let counts = |holds: bool| like.filled(holds.into(), Core::dense(Ty::Bool, 1, 1));
        let value = cotangent.map_or_else(|| like.filled(0.0, self.ty.core), Cotangent::zeroed);
        let mask = cotangent.and_then(Cotangent::mask).unwrap_or_else(|| counts(cotangent.is_some()));
        [value, mask].iter().zip(self.types()).map(|(part, ty)| part.conformed(&ty)).collect()
    }

    fn unpack(&self, parts: &mut impl Iterator<Item = Expr>) -> Cotangent {
        let value = parts.next().expect("each slot has its value");
        Cotangent::masked(value, self.mask.and_then(|_| parts.next()), true)
    }

    /// Makes room for a mask of this core, and says whether that was needed.
    fn admit(&mut self, mask: Option<Core>) -> bool {
        let is_wider =
            mask.is_some_and(|new| self.mask.is_none_or(|old| old.is_scalar() && !new.is_scalar()));
        self.mask = if is_wider { mask.map(Core::densified) } else { self.mask };
        is_wider
    }
}

/// A loop, as its adjoint needs it.
struct Adjoint<'a> {
    edits: &'a Edits,
    outer: &'a Region,
    tuple: &'a Arc<Node>,
    own: Loop,
    /// The nodes that read its series.
    reads: Vec<Arc<Node>>,
    /// The cotangents of the series that it stacks.
    stacked: Vec<(usize, Cotangent)>,
    apart: Option<Batch>,
    slots: Vec<Slot>,
}

impl Reverse<'_> {
    pub(super) fn through_loop(&mut self, tuple: &Arc<Node>, results: Reached) {
        let own = tuple.op.as_loop().expect("it is a loop");
        let bodies = Bodies::since(own.id, &tuple.operands);
        let reads =
            bodies.order.iter().filter(|node| node.op == Op::AtStep { id: own.id }).cloned().collect();
        let apart = self
            .apart
            .clone()
            .or_else(|| keeps_apart(self.region, tuple, &bodies, &results).then(|| tuple.ty.batch.clone()));
        let (mut last, mut stacked) = (Vec::new(), Vec::new());
        for (result, terms) in results {
            match (&result.op, gather(terms, &result.ty, self.apart.is_none())) {
                (&Op::Final { index, .. }, Some(own)) => last.push((Target::Member(index), own)),
                (&Op::Stacked { index, .. }, Some(own)) => stacked.push((index, own)),
                _ => {}
            }
        }
        let (edits, outer) = (self.edits, self.region);
        let mut adjoint = Adjoint { edits, outer, tuple, own, reads, stacked, apart, slots: Vec::new() };
        adjoint.lay_out(&last);
        let found = if own.exits() { adjoint.replayed(&last) } else { adjoint.over_stored_states(&last) };
        for (slot, cotangent) in adjoint.slots.iter().zip(found) {
            let node = match &slot.target {
                Target::Member(k) => &own.roles(&tuple.operands).initial[*k],
                Target::Hoisted(node) => node,
                Target::Read(k) => &adjoint.reads[*k].operands[0],
            };
            self.add(node, [Term::Entries(cotangent)]);
        }
    }
}

/// Whether no system of a loop needs another, and each can afford its own cotangent of what they share.
fn keeps_apart(region: &Region, tuple: &Node, bodies: &Bodies, results: &Reached) -> bool {
    let own = tuple.op.as_loop().expect("it is a loop");
    let fits = |ty: &Type| Type::broadcast([ty, &tuple.ty]).is_some_and(|batch| batch == tuple.ty.batch);
    let is_apart = |node: &Arc<Node>| {
        let is_affordable = |x: &Arc<Node>| {
            x.ty.batch == tuple.ty.batch || x.ty.core.stored() <= MOST_ENTRIES_APART || !region.is_active(x)
        };
        let stays = matches!(node.op.describe().batching, Batching::Own | Batching::Repeats)
            && !matches!(node.op, Op::Solved(_));
        (stays || node.op == Op::AtStep { id: own.id })
            && fits(&node.ty)
            && node.operands.iter().all(is_affordable)
    };
    let each_step =
        |result: &Node| result.ty.batch.len() - usize::from(matches!(result.op, Op::Stacked { .. }));
    tuple.operands.iter().all(|operand| fits(&operand.ty))
        && bodies.order.iter().filter(|node| bodies.around(node).iter().any(|id| *id >= own.id)).all(is_apart)
        && results.iter().all(|(result, _)| result.ty.batch[..each_step(result)] == tuple.ty.batch[..])
}

impl Adjoint<'_> {
    fn roles(&self) -> Roles<'_, Arc<Node>> {
        self.own.roles(&self.tuple.operands)
    }

    fn like(&self) -> Expr {
        self.edits.expr(self.tuple.clone())
    }

    /// The slots that go from step to step. They come before those that are emitted.
    fn carried(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| !matches!(slot.target, Target::Read(_)))
    }

    fn stand_ins(&self, id: u64) -> Vec<Expr> {
        let types = self.carried().flat_map(Slot::types).enumerate();
        types.map(|(index, ty)| self.like().step(Op::State { id, index, ty: Box::new(ty) }, [])).collect()
    }

    /// Finds the slots, by trying steps until one needs no more of them. `last` holds the cotangents after the loop.
    fn lay_out(&mut self, last: &[(Target, Cotangent)]) {
        let states: Vec<Expr> =
            self.roles().initial.iter().map(|state| self.edits.expr(state.clone())).collect();
        let mut found = last.to_vec();
        for round in 0.. {
            let mut has_grown = round == 0;
            for (target, cotangent) in &found {
                let known = self.slots.iter().position(|slot| slot.target == *target);
                let position = known.unwrap_or_else(|| self.add_slot(target, last));
                has_grown |=
                    self.slots[position].admit(cotangent.mask().map(|mask| mask.core())) || known.is_none();
            }
            // A member that no step reads has a cotangent at the last step alone.
            for slot in
                self.slots.iter_mut().filter(|slot| found.iter().all(|(target, _)| *target != slot.target))
            {
                has_grown |= slot.admit(Some(Core::dense(Ty::Bool, 1, 1)));
            }
            if !has_grown {
                return;
            }
            self.slots.sort_by_key(|slot| matches!(slot.target, Target::Read(_)));
            let id = Loop::fresh_id();
            found = self.pull_back(id, &states, &self.stand_ins(id));
        }
    }

    fn add_slot(&mut self, target: &Target, last: &[(Target, Cotangent)]) -> usize {
        let node = match target {
            Target::Member(k) => &self.roles().next[*k],
            Target::Hoisted(node) => node,
            Target::Read(k) => &self.reads[*k],
        };
        let ty = Type { batch: self.apart.as_ref().unwrap_or(&node.ty.batch).clone(), core: node.ty.core };
        // A member that nothing reads after the loop must not count at the last step.
        let starts_absent = matches!(target, Target::Member(_)) && last.iter().all(|(own, _)| own != target);
        self.slots.push(Slot {
            target: target.clone(),
            ty,
            mask: starts_absent.then(|| Core::dense(Ty::Bool, 1, 1)),
        });
        self.slots.len() - 1
    }

    /// The cotangents that one step of the adjoint loop `id` finds, given the `states` that the loop's own step began
    /// with and what the slots have `carried` to it.
    fn pull_back(&self, id: u64, states: &[Expr], carried: &[Expr]) -> Vec<(Target, Cotangent)> {
        let (edits, roles, traced) = (self.edits, self.roles(), Loop::fresh_id());
        let now = |series: &Expr| edits.expr(at_step(edits.call, id, &series.value));
        let members = self.outer.active_members(self.tuple);
        let of_states = states
            .iter()
            .enumerate()
            .map(|(k, state)| (Target::Member(k), members.contains(&k), state.clone()));
        let of_reads = self.reads.iter().enumerate().map(|(k, read)| {
            (Target::Read(k), self.outer.is_active(read), now(&edits.expr(read.operands[0].clone())))
        });
        let variables: Vec<(Target, bool, Expr)> = of_states
            .chain(of_reads)
            .map(|(target, is_active, value)| (target, is_active, edits.traced(traced, &value)))
            .collect();
        let variable = |node: &Arc<Node>| {
            variables.iter().find(|(.., own)| own.node().is_some_and(|own| Arc::ptr_eq(own, node)))
        };

        let body = edits.copy(&[roles.next, roles.emitted].concat(), self.own.id, |node| match node.op {
            Op::State { id, index, .. } if id == self.own.id => Some(variables[index].2.clone()),
            Op::AtStep { .. } => Some(
                variables[states.len() + self.reads.iter().position(|read| Arc::ptr_eq(read, node))?]
                    .2
                    .clone(),
            ),
            _ => None,
        });
        let region = Region::new(&body, |node| match node.op {
            Op::Traced { id } if id == traced => variable(node).map(|(_, is_active, _)| *is_active),
            _ if node.newest >= traced => None,
            _ if !self.outer.is_active(node) => Some(false),
            // Neither factors nor a sparse matrix can be carried, so the cotangents go on to what they are made of.
            _ => (!matches!(node.op, Op::Factor(_)) && !patterns::is_sparse(node)).then_some(true),
        });

        let (mut seeds, mut parts) = (Vec::new(), carried.iter().cloned());
        for (slot, cotangent) in self.carried().map(|slot| (slot, slot.unpack(&mut parts))) {
            seeds.extend(if let Target::Member(k) = slot.target {
                Some((body[k].clone(), cotangent))
            } else {
                None
            });
        }
        for (index, Cotangent { value, guards, is_zeroed }) in &self.stacked {
            let guards =
                guards.iter().map(|guard| Guard { mask: now(&guard.mask), ..guard.clone() }).collect();
            seeds.push((
                body[states.len() + index].clone(),
                Cotangent { value: now(value), guards, is_zeroed: *is_zeroed },
            ));
        }
        let gathered = |(node, terms): (Arc<Node>, _)| {
            let cotangent = gather(terms, &node.ty, self.apart.is_none())?;
            Some((
                variable(&node).map_or(Target::Hoisted(node.clone()), |(target, ..)| target.clone()),
                cotangent,
            ))
        };
        Reverse::run(edits, &region, self.apart.clone(), seeds).into_iter().filter_map(gathered).collect()
    }

    /// The parts of all the slots after a step of the adjoint loop `id`.
    fn step(&self, id: u64, states: &[Expr], carried: &[Expr]) -> Vec<Expr> {
        let (mut parts, mut before) =
            (self.packed(self.slots.iter(), &self.pull_back(id, states, carried)), carried.iter());
        let targets = self.carried().flat_map(|slot| slot.types().map(|_| &slot.target));
        for ((part, target), before) in parts.iter_mut().zip(targets).zip(&mut before) {
            if let Target::Hoisted(_) = target {
                *part = before
                    .binary(if before.core().ty == Ty::Bool { Binary::Or } else { Binary::Add }, &*part)
                    .conformed(&before.ty());
            }
        }
        parts
    }

    fn packed<'s>(&self, slots: impl Iterator<Item = &'s Slot>, found: &[(Target, Cotangent)]) -> Vec<Expr> {
        let of = |slot: &Slot| {
            found.iter().filter(|(target, _)| *target == slot.target).map(|(_, own)| own.clone()).collect()
        };
        slots.flat_map(|slot| slot.pack(&self.like(), Cotangent::sum(of(slot)).as_ref())).collect()
    }

    fn unpacked(&self, parts: Vec<Expr>) -> Vec<Cotangent> {
        let mut parts = parts.into_iter();
        self.slots.iter().map(|slot| slot.unpack(&mut parts)).collect()
    }

    /// The loop emits its states, and the adjoint loop reads them in the opposite order.
    fn over_stored_states(&self, last: &[(Target, Cotangent)]) -> Vec<Cotangent> {
        let (like, Loop { id: forward, steps, course, .. }) = (self.like(), self.own);
        let state = |(index, next): (usize, &Arc<Node>)| {
            like.step(Op::State { id: forward, index, ty: Box::new(next.ty.clone()) }, [])
        };
        let states: Vec<Expr> = self.roles().next.iter().enumerate().map(state).collect();
        let latest = self.edits.latest(self.tuple);
        let first = latest.op.as_loop().map_or(0, |own| own.roles(&latest.operands).emitted.len());
        let taped = self.edits.extend(self.tuple, Roles { initial: &[], next: &[], emitted: &states });

        let id = Loop::fresh_id();
        let stored = |(index, state): (usize, &Expr)| {
            taped.apply(self.own.stacked(index, &state.ty())).apply(Op::AtStep { id })
        };
        let (states, carried) = ((first..).zip(&states).map(stored).collect::<Vec<_>>(), self.stand_ins(id));
        let (initial, parts) = (self.packed(self.carried(), last), self.step(id, &states, &carried));
        let (next, emitted) = parts.split_at(carried.len());
        let course = if course == Course::Backward { Course::Forward } else { Course::Backward };
        let own = Loop { id, steps, members: next.len(), course };
        if parts.is_empty() {
            return Vec::new();
        }
        let tuple = like.step(Op::Loop(own), &Roles { initial: &initial, next, emitted }.operands());
        let finals =
            next.iter().enumerate().map(|(index, part)| Op::Final { index, ty: Box::new(part.ty()) });
        let series = emitted.iter().enumerate().map(|(index, part)| own.stacked(index, &part.ty()));
        self.unpacked(finals.chain(series).map(|op| tuple.apply(op)).collect())
    }

    fn replayed(&self, last: &[(Target, Cotangent)]) -> Vec<Cotangent> {
        let (edits, roles) = (self.edits, self.roles());
        let advance = |states: &[Expr]| {
            edits.copy(roles.next, self.own.id, |node| match node.op {
                Op::State { id, index, .. } if id == self.own.id => Some(states[index].clone()),
                _ => None,
            })
        };
        let retreat = |states: &[Expr], carried: &[Expr]| self.step(Loop::fresh_id(), states, carried);
        let Extent::Fixed(most) = self.own.steps else { unreachable!("nodes have no symbols") };
        let real = self.slots.first().map_or(Ty::F64, |slot| slot.ty.core.ty.real());
        let taken = count_steps(edits, self.tuple, real, self.apart.is_some());
        let initial: Vec<Expr> = roles.initial.iter().map(|state| edits.expr(state.clone())).collect();
        let replay = Replay { most, advance: &advance, retreat: &retreat };
        self.unpacked(replay.run(&initial, &taken, self.packed(self.carried(), last)))
    }
}
