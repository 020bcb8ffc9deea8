//! The part of an expression that one pass differentiates, and which of its nodes are *active*: those that change
//! with the variables.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::expr::Expr;
use crate::graph::{Linearity, LoopId, Node, Op, fold, unkeyed};

pub(super) struct Region {
    /// Each node once, after its operands.
    pub order: Vec<Arc<Node>>,
    /// The nodes that are not looked into.
    edge: FxHashSet<*const Node>,
    active: FxHashSet<*const Node>,
    loops: FxHashMap<LoopId, Arc<Node>>,
}

impl Region {
    /// All below the `roots`, down to the nodes of which `at_edge` says whether they are active.
    pub fn new(roots: &[Expr], at_edge: impl Fn(&Arc<Node>) -> Option<bool>) -> Region {
        let roots: Vec<Arc<Node>> = roots.iter().filter_map(|root| root.node().cloned()).collect();
        let (mut order, mut edge, mut active) = (Vec::new(), FxHashSet::default(), FxHashSet::default());
        let is_constant =
            |node: &Node| node.op == Op::Detach || !node.ty.core.ty.is_float() && node.op.as_loop().is_none();
        let needs =
            |node: &Arc<Node>, (): &()| match if is_constant(node) { Some(false) } else { at_edge(node) } {
                Some(is_active) => {
                    edge.insert(Arc::as_ptr(node));
                    active.extend(is_active.then_some(Arc::as_ptr(node)));
                    Vec::new()
                }
                None => unkeyed(&node.operands),
            };
        let visit = |node: &Arc<Node>, (): &(), _| {
            order.push(node.clone());
            Ok(())
        };
        fold(unkeyed(&roots), needs, visit).expect("no visit fails");
        let loops = order.iter().filter_map(|node| Some((node.op.as_loop()?.id, node.clone()))).collect();
        let mut region = Region { order, edge, active, loops };
        // A member is active at every step if it is at any, which takes a pass for each member that it spreads to.
        while region.spread() && !region.loops.is_empty() {}
        region
    }

    /// Whether a pass over the nodes has found more that are active.
    fn spread(&mut self) -> bool {
        let before = self.active.len();
        for node in &self.order {
            if !self.is_edge(node) && self.inputs(node).into_iter().any(|input| self.is_active(input)) {
                self.active.insert(Arc::as_ptr(node));
            }
        }
        self.active.len() > before
    }

    /// The nodes that a change of this one may come from.
    fn inputs<'a>(&'a self, node: &'a Node) -> Vec<&'a Arc<Node>> {
        let roles = |tuple: &'a Node| tuple.op.as_loop().expect("it is a loop").roles(&tuple.operands);
        let member = |tuple: &'a Node, k: usize| vec![&roles(tuple).initial[k], &roles(tuple).next[k]];
        match node.op {
            Op::Loop(_) => node.operands.iter().collect(),
            Op::State { id, index, .. } => {
                self.loops.get(&id).map_or(Vec::new(), |tuple| member(tuple, index))
            }
            Op::Final { index, .. } => member(&node.operands[0], index),
            Op::Stacked { index, .. } => vec![&roles(&node.operands[0]).emitted[index]],
            Op::DetSign(_) if node.ty.core.ty.is_complex() => node.operands.iter().collect(),
            Op::Gradient => vec![&node.operands[0]],
            _ if node.op.describe().linearity == Linearity::Constant => Vec::new(),
            _ => node.operands.iter().collect(),
        }
    }

    pub fn is_active(&self, node: &Arc<Node>) -> bool {
        self.active.contains(&Arc::as_ptr(node))
    }

    pub fn is_edge(&self, node: &Arc<Node>) -> bool {
        self.edge.contains(&Arc::as_ptr(node))
    }

    /// The node of loop `id`.
    pub fn loop_of(&self, id: LoopId) -> &Arc<Node> {
        &self.loops[&id]
    }

    /// The positions of the members of a loop that are active.
    pub fn active_members(&self, tuple: &Node) -> Vec<usize> {
        let roles = tuple.op.as_loop().expect("it is a loop").roles(&tuple.operands);
        let is_active = |k: &usize| self.is_active(&roles.initial[*k]) || self.is_active(&roles.next[*k]);
        (0..roles.next.len()).filter(is_active).collect()
    }
}
