//! Walks and rebuilds expressions of any depth, without recursion.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Node, Op, Payload};
use crate::Result;

/// Gives each root's value. `value` is called once for each node and key that is reached, with the values of the
/// nodes and keys that `needs` lists for it.
pub fn fold<K: Clone + Eq + Hash, V: Clone>(
    roots: Vec<(Arc<Node>, K)>,
    mut needs: impl FnMut(&Arc<Node>, &K) -> Vec<(Arc<Node>, K)>,
    mut value: impl FnMut(&Arc<Node>, &K, Vec<V>) -> Result<V>,
) -> Result<Vec<V>> {
    let mut known: FxHashMap<(*const Node, K), V> = FxHashMap::default();
    let mut values: Vec<V> = Vec::new();
    // A node that has been opened holds the number of values that it waits for.
    let mut pending: Vec<_> = roots.iter().rev().cloned().map(|root| (root, None)).collect();
    while let Some(((node, key), awaited)) = pending.pop() {
        if let Some(count) = awaited {
            let own = value(&node, &key, values.split_off(values.len() - count))?;
            known.insert((Arc::as_ptr(&node), key), own.clone());
            values.push(own);
        } else if let Some(own) = known.get(&(Arc::as_ptr(&node), key.clone())) {
            values.push(own.clone());
        } else {
            let needed = needs(&node, &key);
            pending.push(((node, key), Some(needed.len())));
            pending.extend(needed.into_iter().rev().map(|need| (need, None)));
        }
    }
    Ok(values)
}

/// The nodes, for a [`fold`] that has no keys.
pub fn unkeyed(nodes: &[Arc<Node>]) -> Vec<(Arc<Node>, ())> {
    nodes.iter().map(|node| (node.clone(), ())).collect()
}

/// The roots, with other values in the place of some nodes.
pub fn substitute(
    roots: &[Arc<Node>],
    replacement: impl Fn(&Arc<Node>) -> Option<Arc<Node>>,
) -> Result<Vec<Arc<Node>>> {
    fold(
        unkeyed(roots),
        |node, ()| if replacement(node).is_some() { Vec::new() } else { unkeyed(&node.operands) },
        |node, (), operands| replacement(node).map_or_else(|| node.rebuilt(node.op.clone(), operands), Ok),
    )
}

impl Node {
    /// The node with another operation or other operands, and its label.
    pub fn rebuilt(self: &Arc<Node>, op: Op, operands: Vec<Arc<Node>>) -> Result<Arc<Node>> {
        if op == self.op && operands.iter().zip(&self.operands).all(|(new, old)| Arc::ptr_eq(new, old)) {
            return Ok(self.clone());
        }
        let mut node = Node::new(op, operands.into())?;
        node.payload = match self.payload {
            Payload::Label(ref label) => Payload::Label(label.clone()),
            Payload::Origin(name, caller) => Payload::Origin(name, caller),
            _ => Payload::None,
        };
        Ok(Arc::new(node))
    }
}
