//! Expressions as users build them: immutable nodes that share their operands.

use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Core, Data, Facts, Leaf, LoopId, Op, Ty, Type};
use crate::Result;

/// An operation applied to operands.
pub struct Node {
    pub op: Op,
    pub operands: SmallVec<[Arc<Node>; 2]>,
    pub ty: Type,
    pub facts: Facts,
    pub payload: Payload,
    /// The greatest id of a closure whose stand-ins it is made from. Ids rise with time, so a walk of one closure's
    /// work can stop at whatever is older.
    pub newest: LoopId,
}

/// What a node holds that no plan depends on, but for its names.
pub enum Payload {
    None,
    Leaf(Arc<Leaf>),
    Constant(f64),
    Label(Arc<str>),
    /// The call whose closure was given this node.
    Origin(&'static str, &'static Location<'static>),
}

impl Node {
    /// Applies an operation, or says what is wrong with its operands.
    pub fn new(op: Op, operands: SmallVec<[Arc<Node>; 2]>) -> Result<Node> {
        // The usual numbers of operands need no list, which would cost as much as the inference.
        let (ty, facts) = match &operands[..] {
            [x] => Node::infer(&op, &[&x.ty], &[(&x.ty, x.facts)]),
            [x, y] => Node::infer(&op, &[&x.ty, &y.ty], &[(&x.ty, x.facts), (&y.ty, y.facts)]),
            _ => {
                let (types, known): (Vec<_>, Vec<_>) =
                    operands.iter().map(|x| (&x.ty, (&x.ty, x.facts))).unzip();
                Node::infer(&op, &types, &known)
            }
        }?;
        let newest = operands.iter().map(|operand| operand.newest).chain(op.varies_with()).max().unwrap_or(0);
        let mut node = Node { op, operands, ty, facts, payload: Payload::None, newest };
        node.facts = Facts::of_constant_diagonals(&node).map_or(facts, |proved| facts.and(proved));
        Ok(node)
    }

    fn infer(op: &Op, types: &[&Type], known: &[(&Type, Facts)]) -> Result<(Type, Facts)> {
        let ty = op.infer(types)?;
        let facts = Facts::infer(op, &ty, known);
        Ok((ty, facts))
    }

    pub fn leaf(leaf: Leaf, ty: Type, facts: Facts) -> Node {
        Node {
            op: Op::Leaf,
            operands: SmallVec::new(),
            ty,
            facts,
            payload: Payload::Leaf(Arc::new(leaf)),
            newest: 0,
        }
    }

    /// A result in row-major storage, which has failed where its status says so.
    pub fn stored(value: Arc<dyn Data>, status: Option<Arc<dyn Data>>, ty: Type, facts: Facts) -> Node {
        let leaf = |data, ty: Type, facts| Node::leaf(Leaf::packed(Some(data), ty.batch.len()), ty, facts);
        let Some(status) = status else { return leaf(value, ty, facts) };
        let status =
            leaf(status, Type { core: Core::dense(Ty::Status, 1, 1), ..ty.clone() }, Facts::default());
        Node::new(Op::Fail, [leaf(value, ty, facts), status].map(Arc::new).into())
            .expect("their batches are equal")
    }

    pub fn constant(ty: Ty, value: f64) -> Node {
        let value = ty.round(value);
        let facts = Facts::of_constant(value);
        let (op, ty) = (Op::Constant { slot: 0, ty, facts }, Type::unbatched(Core::dense(ty, 1, 1)));
        Node { op, operands: SmallVec::new(), ty, facts, payload: Payload::Constant(value), newest: 0 }
    }

    /// The operands that its value is computed from.
    pub fn computed_from(&self) -> &[Arc<Node>] {
        if matches!(self.op, Op::Gradient | Op::Solved(_) | Op::Surrogate | Op::Ruled(_)) {
            &self.operands[..1]
        } else {
            &self.operands
        }
    }

    /// The facts that hold under every setting: those promised, and those that came with the data.
    pub fn promised(&self) -> Facts {
        let mut node = self;
        while matches!(
            node.op,
            Op::Named
                | Op::Detach
                | Op::Opaque
                | Op::Transpose
                | Op::Broadcast(_)
                | Op::Fail
                | Op::AtStep { .. }
        ) {
            node = &node.operands[0];
        }
        if matches!(node.op, Op::Assume(_) | Op::Leaf) { self.facts } else { Facts::default() }
    }
}

/// Takes a long chain apart link by link, where the default would recurse to its depth.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.operands);
        while let Some(mut operand) = orphans.pop() {
            if let Some(node) = Arc::get_mut(&mut operand) {
                while let Some(orphan) = node.operands.pop() {
                    orphans.push(orphan);
                }
            }
        }
    }
}
