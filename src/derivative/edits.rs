//! What one derivative does to the expression that it is taken of: it copies parts, and gives loops more to carry.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::expr::Expr;
use crate::graph::{Bodies, Loop, LoopId, Node, Op, Roles, fold, unkeyed};
use crate::tensor::{Call, Value};

/// One call of `jvp`, `vjp` or the like.
pub(super) struct Edits {
    pub call: Call<'static>,
    /// The id of its closure. Whatever is older does not depend on its variables.
    pub first: LoopId,
    /// For a loop, the node itself and the one that is to take its place.
    extended: RefCell<FxHashMap<*const Node, [Arc<Node>; 2]>>,
}

impl Edits {
    pub fn new(call: Call<'static>) -> Edits {
        Edits { call, first: Loop::fresh_id(), extended: RefCell::default() }
    }

    pub fn expr(&self, value: impl Into<Value>) -> Expr {
        Expr { call: self.call, value: value.into() }
    }

    /// The same values, as a variable that is told from all others until [`finish`](Self::finish).
    pub fn traced(&self, id: LoopId, x: &Expr) -> Expr {
        self.expr(self.call.stand_in(Op::Traced { id }, &[&x.value]))
    }

    /// The loop with all that it has been given so far.
    pub fn latest(&self, tuple: &Arc<Node>) -> Arc<Node> {
        let extended = self.extended.borrow();
        let mut latest = tuple;
        while let Some([_, later]) = extended.get(&Arc::as_ptr(latest)) {
            latest = later;
        }
        latest.clone()
    }

    /// The loop with further members and emitted values, after those of its [`latest`](Self::latest) form. It will
    /// take that one's place, so that the body runs once for the function and its derivative.
    pub fn extend(&self, tuple: &Arc<Node>, further: Roles<Expr>) -> Expr {
        let before = self.latest(tuple);
        let own = before.op.as_loop().expect("it is a loop");
        let joined = |old: &[Arc<Node>], new: &[Expr]| -> Vec<Expr> {
            old.iter().map(|node| self.expr(node.clone())).chain(new.iter().cloned()).collect()
        };
        let roles = own.roles(&before.operands);
        let (initial, next) = (joined(roles.initial, further.initial), joined(roles.next, further.next));
        let operands =
            Roles { initial: &initial, next: &next, emitted: &joined(roles.emitted, further.emitted) };
        let after = self
            .expr(before.clone())
            .step(Op::Loop(Loop { members: next.len(), ..own }), &operands.operands());
        if let Some(node) = after.node() {
            self.extended.borrow_mut().insert(Arc::as_ptr(&before), [before, node.clone()]);
        }
        after
    }

    /// A copy of the `roots` in which other values stand for some nodes, none of them older than `since`. The loops
    /// that depend on those become loops of their own.
    pub fn copy(
        &self,
        roots: &[Arc<Node>],
        since: LoopId,
        replacement: impl Fn(&Arc<Node>) -> Option<Expr>,
    ) -> Vec<Expr> {
        let order = Bodies::since(since, roots).order;
        let mut new: FxHashMap<*const Node, Expr> =
            order.iter().filter_map(|node| Some((Arc::as_ptr(node), replacement(node)?))).collect();
        let mut changed: FxHashSet<*const Node> = new.keys().copied().collect();
        let (mut renamed, mut loops) = (BTreeSet::new(), None);
        // A loop comes after its members, which must follow it, and so must the loops that read those.
        while loops.replace(renamed.len()) != Some(renamed.len()) {
            for node in &order {
                if node.operands.iter().any(|operand| changed.contains(&Arc::as_ptr(operand)))
                    || node.op.varies_with().is_some_and(|id| renamed.contains(&id))
                {
                    changed.insert(Arc::as_ptr(node));
                    renamed.extend(node.op.as_loop().map(|own| own.id));
                }
            }
        }
        // An inner loop stays newer than the one around it.
        let renamed: FxHashMap<LoopId, LoopId> =
            renamed.into_iter().map(|id| (id, Loop::fresh_id())).collect();
        let of = |new: &FxHashMap<_, Expr>, node: &Arc<Node>| {
            new.get(&Arc::as_ptr(node)).cloned().unwrap_or_else(|| self.expr(node.clone()))
        };
        for node in order.iter().filter(|node| changed.contains(&Arc::as_ptr(node))) {
            if !new.contains_key(&Arc::as_ptr(node)) {
                let (mut op, operands) = (node.op.clone(), node.operands.iter().map(|x| of(&new, x).value));
                op.loop_id_mut().into_iter().for_each(|id| *id = renamed.get(id).copied().unwrap_or(*id));
                let copy = self.call.like(node, op, &operands.collect::<Vec<_>>());
                new.insert(Arc::as_ptr(node), self.expr(copy));
            }
        }
        roots.iter().map(|root| of(&new, root)).collect()
    }

    /// The results as the user gets them: with each loop in its last form, and no variable traced any longer.
    pub fn finish(&self, results: &[Expr]) -> Vec<Value> {
        let is_extended = |node: &Arc<Node>| self.extended.borrow().contains_key(&Arc::as_ptr(node));
        let needs = |node: &Arc<Node>, (): &()| match () {
            _ if node.newest < self.first => Vec::new(),
            _ if is_extended(node) => unkeyed(&[self.latest(node)]),
            _ => unkeyed(&node.operands),
        };
        let rebuilt = |node: &Arc<Node>, (): &(), mut operands: Vec<Arc<Node>>| match node.op {
            _ if operands.is_empty() => Ok(node.clone()),
            Op::Traced { id } if id >= self.first => Ok(operands.remove(0)),
            _ if is_extended(node) => Ok(operands.remove(0)),
            ref op => node.rebuilt(op.clone(), operands),
        };
        let roots: Vec<Arc<Node>> = results.iter().filter_map(|result| result.node().cloned()).collect();
        let mut finished = match fold(unkeyed(&roots), needs, rebuilt) {
            Ok(nodes) => nodes.into_iter(),
            Err(fault) => return vec![self.call.mistake(fault.kind(), fault); results.len()],
        };
        let value = |result: &Expr| {
            result.node().and_then(|_| finished.next()).map_or(result.value.clone(), Value::from)
        };
        results.iter().map(value).collect()
    }
}
