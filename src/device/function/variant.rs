//! A function's plan for one set of layouts.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::signature::Signature;
use crate::Result;
use crate::device::Device;
use crate::device::layout::Layout;
use crate::graph::{Bindings, Core, Extent, Facts, Leaf, Node, Op, Payload, Ty, Type, capture};
use crate::plan::Blueprint;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    /// Of the arguments, then of the destinations.
    pub layouts: SmallVec<[Layout; 4]>,
    /// The arguments that bring failures with them.
    pub failed: SmallVec<[usize; 1]>,
}

impl Key {
    pub fn usual(signature: &Signature) -> Key {
        let count = signature.arguments.len() + signature.outputs.len();
        Key { layouts: smallvec![Layout::default(); count], failed: SmallVec::new() }
    }
}

pub struct Variant {
    pub blueprint: Arc<Blueprint>,
    /// With empty leaves for the arguments.
    pub bindings: Bindings,
    /// For each input, its position among the arguments' values and then their statuses, unless it was captured.
    pub sources: Vec<Option<usize>>,
    /// For each extent, the length that it is, if one that varies.
    lengths: Vec<Option<usize>>,
}

/// What stands for each argument at these lengths, given the leaves of their values and then of their statuses.
pub fn arguments(
    signature: &Signature,
    lengths: &[usize],
    failed: &[usize],
    leaves: &[Arc<Leaf>],
) -> Result<Vec<Arc<Node>>> {
    let stored = |leaf: &Arc<Leaf>, ty: Type| {
        let mut node = Node::leaf(Leaf::packed(None, 0), ty, Facts::default());
        node.payload = Payload::Leaf(leaf.clone());
        Arc::new(node)
    };
    let argument = |k: usize| {
        let ty = signature.lengths.argument_type(k, lengths);
        let Some(position) = failed.iter().position(|own| *own == k) else {
            return Ok(stored(&leaves[k], ty));
        };
        let status = Type { core: Core::dense(Ty::Status, 1, 1), ..ty.clone() };
        let status = stored(&leaves[signature.arguments.len() + position], status);
        Node::new(Op::Fail, smallvec![stored(&leaves[k], ty), status]).map(Arc::new)
    };
    (0..signature.arguments.len()).map(argument).collect()
}

impl Variant {
    pub fn new(device: &Device, signature: &Signature, key: &Key) -> Result<Variant> {
        let (marks, count) = (&signature.lengths.marks, signature.arguments.len());
        let empty = |k: usize| Arc::new(Leaf::packed(None, signature.arguments[k].batch_axes));
        let leaves: Vec<Arc<Leaf>> = (0..count).chain(key.failed.iter().copied()).map(empty).collect();
        let nodes =
            signature.lengths.outputs_for(marks, &arguments(signature, marks, &key.failed, &leaves)?)?;
        let (mut program, bindings) = capture(&nodes);

        let source = |input: &Arc<Leaf>| leaves.iter().position(|leaf| Arc::ptr_eq(leaf, input));
        let sources: Vec<Option<usize>> = bindings.inputs.iter().map(source).collect();
        let first_argument = bindings.extents.len();
        for term in &mut program.terms {
            debug_assert!(!marks.iter().any(|mark| term.ty.batch.contains(&Extent::Fixed(*mark))));
            if let Op::Input(input) = &mut term.op
                && let Some(k) = sources[input.slot].filter(|k| *k < count)
            {
                input.strided = key.layouts[k].strided(&input.ty, first_argument);
            }
        }
        // Any numbers will do for the layouts' arguments, since planning sees no extent.
        let most = key.layouts.iter().map(Layout::most_arguments).sum();
        let extents = [&bindings.extents[..], &vec![1; most]].concat();
        let blueprint =
            device.blueprint((&nodes, program), (&key.layouts[count..], first_argument), &extents)?;
        let lengths =
            bindings.extents.iter().map(|extent| marks.iter().position(|mark| mark == extent)).collect();
        Ok(Variant { blueprint, bindings, sources, lengths })
    }

    /// The extents at these lengths, with the layouts' arguments.
    pub fn extents(&self, lengths: &[usize], arguments: &[usize]) -> Vec<usize> {
        let own = self.bindings.extents.iter().zip(&self.lengths);
        own.map(|(extent, which)| which.map_or(*extent, |which| lengths[which]))
            .chain(arguments.iter().copied())
            .collect()
    }
}
