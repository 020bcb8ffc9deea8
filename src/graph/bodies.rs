//! Which loops the nodes of an expression lie in. It is to nodes what [`Scopes`](super::Scopes) is to terms.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{LoopId, Node, Payload, fold, unkeyed};
use crate::{Error, ErrorKind};

type Open = SmallVec<[LoopId; 2]>;

/// For each node below some roots, the loops at each of whose steps it is computed anew.
pub struct Bodies {
    /// Each node once, after its operands.
    pub order: Vec<Arc<Node>>,
    open: FxHashMap<*const Node, Open>,
}

impl Bodies {
    pub fn of(roots: &[Arc<Node>]) -> Bodies {
        Bodies::since(0, roots)
    }

    /// As [`of`](Self::of), without looking into nodes that are made from no closure as new as `id`.
    pub fn since(id: LoopId, roots: &[Arc<Node>]) -> Bodies {
        let mut bodies = Bodies { order: Vec::new(), open: FxHashMap::default() };
        let visit = |node: &Arc<Node>, (): &(), operands: Vec<Open>| {
            let mut open: Open = operands.into_iter().flatten().chain(node.op.varies_with()).collect();
            open.retain(|id| node.op.as_loop().is_none_or(|own| own.id != *id));
            open.sort_unstable();
            open.dedup();
            bodies.order.push(node.clone());
            bodies.open.extend((!open.is_empty()).then(|| (Arc::as_ptr(node), open.clone())));
            Ok(open)
        };
        let needs = |node: &Arc<Node>, (): &()| unkeyed(if node.newest < id { &[] } else { &node.operands });
        fold(unkeyed(roots), needs, visit).expect("no visit fails");
        bodies
    }

    /// The error for an expression in which what a closure was given is used outside it.
    pub fn escape(roots: &[Arc<Node>]) -> Error {
        let bodies = Bodies::of(roots);
        let is_open = |id: LoopId| roots.iter().any(|root| bodies.around(root).contains(&id));
        let origin = bodies.order.iter().find_map(|node| match node.payload {
            Payload::Origin(name, caller) if node.op.varies_with().is_some_and(is_open) => {
                Some((name, caller))
            }
            _ => None,
        });
        let call = origin.map_or(String::new(), |(name, caller)| format!(", that of `{name}` at {caller}"));
        Error::new(
            ErrorKind::Argument,
            format!("a traced value is used outside the closure that it was passed to{call}"),
        )
    }

    /// The loops that a node varies with, by itself or through its operands.
    pub fn around(&self, node: &Arc<Node>) -> &[LoopId] {
        self.open.get(&Arc::as_ptr(node)).map_or(&[], |open| open)
    }
}
