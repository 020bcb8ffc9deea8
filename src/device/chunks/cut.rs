//! Cuts from an expression the smaller one that gives only a subbatch of its systems.
//!
//! The subbatch is pushed down through each operation to the leaves, so the result is planned like any other
//! expression. It must hold no sum over the batch, and no loop in whose body systems meet.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::subbatch::{Part, Subbatch};
use crate::graph::{Bodies, Data, Extent, Home, Leaf, LoopId, Node, Op, Payload, Type, fold};
use crate::{Error, ErrorKind, Result};

/// Slices of slices can ask for exponentially many subbatches. Beyond this many for each node, the cut is refused.
const SUBBATCHES: usize = 64;

/// A subbatch of a node, and that of each loop around it, outermost first.
type Key = (Subbatch, Vec<(LoopId, Subbatch)>);

/// Copies data from a device to the host.
type Download = fn(&dyn Data) -> Result<Arc<dyn Data>>;

pub struct Cutter {
    /// The memory in which the cuts will run.
    home: Home,
    download: Download,
    /// Stand-ins for the leaves that are needed whole. They move to the device once, and leave it with the cutter.
    shared: FxHashMap<*const Node, Arc<Node>>,
}

pub struct Cut {
    pub roots: Vec<Arc<Node>>,
    /// The bytes of its inputs that no other subbatch shares.
    pub own_bytes: usize,
}

impl Cutter {
    pub fn new(home: Home, download: Download) -> Cutter {
        Cutter { home, download, shared: FxHashMap::default() }
    }

    /// The same subbatch of each root.
    pub fn cut(&mut self, roots: &[Arc<Node>], subbatch: &Subbatch) -> Result<Cut> {
        let bodies = Bodies::of(roots);
        let (mut loops, mut nodes) = (FxHashMap::default(), FxHashSet::default());
        let (mut subbatches, mut own_bytes) = (0, 0);
        let build = |node: &Arc<Node>, (subbatch, around): &Key, operands: Vec<Arc<Node>>| {
            nodes.insert(Arc::as_ptr(node));
            subbatches += 1;
            if subbatches > SUBBATCHES * nodes.len() {
                let fault =
                    "it cannot run in chunks, as `slice_batch` makes each system depend on too many others";
                return Err(Error::new(ErrorKind::Limit, fault));
            }
            let mut op = node.op.clone();
            // Each subbatch of a loop is a loop of its own.
            if let Some(id) = op.loop_id_mut() {
                let of_loop = around.iter().find(|(own, _)| own == id).map_or(subbatch, |(_, part)| part);
                let outer: Vec<_> = around.iter().take_while(|(own, _)| own != id).cloned().collect();
                let next = loops.len() as u64;
                *id = *loops.entry((*id, of_loop.clone(), outer)).or_insert(next);
            }
            match &mut op {
                Op::Leaf => return self.leaf(node, subbatch, &mut own_bytes),
                Op::SliceBatch { .. } => return Ok(operands[0].clone()),
                Op::Broadcast(batch) => *batch = subbatch.batch(),
                Op::State { ty, .. } | Op::Final { ty, .. } => ty.batch = subbatch.batch(),
                // Time is never cut, since each step needs the one before.
                Op::Stacked { ty, .. } => {
                    let steps = ty.batch.len() - 1;
                    ty.batch[..steps].copy_from_slice(&subbatch.batch()[..steps]);
                }
                _ => {}
            }
            sliced(node.rebuilt(op, operands)?, subbatch)
        };
        let keyed = roots.iter().map(|root| (root.clone(), (subbatch.clone(), Vec::new()))).collect();
        let roots = fold(keyed, |node, key| keys(&bodies, node, key), build)?;
        Ok(Cut { roots, own_bytes })
    }

    fn leaf(&mut self, node: &Arc<Node>, subbatch: &Subbatch, own_bytes: &mut usize) -> Result<Arc<Node>> {
        let Payload::Leaf(leaf) = &node.payload else { unreachable!("a leaf has its payload") };
        let like = |data, ty| Arc::new(Node::leaf(Leaf::new(data, leaf.order.clone()), ty, node.facts));
        let ty = Type { batch: subbatch.batch(), core: node.ty.core };
        if self.home != Home::HOST && leaf.original().is_some_and(|data| data.home() == self.home) {
            return sliced(node.clone(), subbatch);
        }
        let data = leaf.data_in(Home::HOST, |data| (self.download)(&**data))?;
        if ty == node.ty {
            return Ok(self.shared.entry(Arc::as_ptr(node)).or_insert_with(|| like(data, ty)).clone());
        }
        let part =
            data.map(|data| Arc::new(Part::new(data, &node.ty, &leaf.order, subbatch)) as Arc<dyn Data>);
        *own_bytes += part.as_ref().map_or(0, |part| part.len());
        Ok(like(part, ty))
    }
}

/// What is wanted of each operand of a node.
fn keys(bodies: &Bodies, node: &Arc<Node>, (subbatch, around): &Key) -> Vec<(Arc<Node>, Key)> {
    let mut around = around.clone();
    around.extend(node.op.as_loop().map(|own| (own.id, subbatch.clone())));
    let key = |(operand, part): (Arc<Node>, Subbatch)| {
        // What a loop hoists is the same for all its subbatches.
        let depth = around.iter().rposition(|(id, _)| bodies.around(&operand).contains(id));
        (operand, (part, around[..depth.map_or(0, |depth| depth + 1)].to_vec()))
    };
    needs(node, subbatch).into_iter().map(key).collect()
}

/// The subbatch of a loop that holds these `ranges` of one of its results, whose batch may be smaller.
fn of_loop(tuple: &Node, result: &[Extent], ranges: &[Range<usize>]) -> Subbatch {
    let mut whole = Subbatch::whole(&tuple.ty.batch);
    let axes = whole.0.iter_mut().zip(&tuple.ty.batch).rev().zip(ranges.iter().zip(result).rev());
    axes.filter(|((_, own), (_, extent))| own == extent)
        .for_each(|((own, _), (range, _))| *own = range.clone());
    whole
}

/// The subbatch of each operand that a subbatch of the node is made from.
fn needs(node: &Arc<Node>, subbatch: &Subbatch) -> Vec<(Arc<Node>, Subbatch)> {
    let of = |(position, operand): (usize, &Arc<Node>)| {
        let mut ranges = subbatch.0.clone();
        match node.op {
            Op::InsertBatchAxis(axis) => drop(ranges.remove(axis)),
            Op::RowsToBatch => drop(ranges.pop()),
            Op::MoveBatchAxis { from, to } => {
                let range = ranges.remove(to);
                ranges.insert(from, range);
            }
            Op::Stack => ranges = broadcast_from(&operand.ty.batch, node, &ranges[..ranges.len() - 1]),
            // An index may pick any system of its table.
            Op::Take if position == 0 => {
                let (len, outer) = operand.ty.batch.split_last().expect("a table has an axis");
                ranges = broadcast_from(outer, node, &ranges);
                ranges.push(0..len.typical());
            }
            Op::AtStep { .. } => ranges.extend(operand.ty.batch.last().map(|steps| 0..steps.typical())),
            Op::Final { .. } => ranges = of_loop(operand, &node.ty.batch, &ranges).0,
            Op::Stacked { .. } => {
                let steps = ranges.len() - 1;
                ranges = of_loop(operand, &node.ty.batch[..steps], &ranges[..steps]).0;
            }
            Op::BatchToRows => ranges.push(0..node.ty.core.rows),
            Op::SliceBatch { axis, start, .. } => {
                ranges[axis] = ranges[axis].start + start.typical()..ranges[axis].end + start.typical();
            }
            Op::ReduceBatch { .. } | Op::Scatter { .. } | Op::ReshapeBatch(_) => {
                unreachable!("{:?} is taken before any cut", node.op)
            }
            _ => ranges = broadcast_from(&operand.ty.batch, node, &ranges),
        }
        (operand.clone(), Subbatch(ranges))
    };
    node.operands.iter().enumerate().map(of).collect()
}

/// The ranges of a batch that broadcasts to these `ranges` of a node's first axes.
fn broadcast_from(batch: &[Extent], node: &Node, ranges: &[Range<usize>]) -> SmallVec<[Range<usize>; 2]> {
    let axes = ranges.iter().zip(&node.ty.batch).skip(ranges.len() - batch.len());
    axes.zip(batch).map(|((range, extent), own)| if extent == own { range.clone() } else { 0..1 }).collect()
}

/// The subbatch of a node, each of whose axes is either cut already or whole.
fn sliced(node: Arc<Node>, subbatch: &Subbatch) -> Result<Arc<Node>> {
    subbatch.0.iter().enumerate().try_fold(node, |node, (axis, range)| {
        let (start, len) = (Extent::Fixed(range.start), Extent::Fixed(range.len()));
        match node.ty.batch[axis] == len {
            true => Ok(node),
            false => Node::new(Op::SliceBatch { axis, start, len }, smallvec![node]).map(Arc::new),
        }
    })
}
