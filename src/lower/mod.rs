//! Lowers a group of operations to one kernel of the team IR.
//!
//! A value is either a *formula*, which gives an expression for any entry and costs no memory, or *stored*.
//! Elementwise work, views, assembly and even products are formulas; a value is stored when a routine writes it,
//! or when its entries would otherwise be computed more than once.

mod batch;
mod blocks;
mod elementwise;
mod entry;
mod indexed;
mod loops;
mod product;
mod reductions;
mod signature;
mod split;
mod store;
mod whole;

use fusemat_codegen::Schedule;
use fusemat_codegen::algorithms::Matrix;
use fusemat_codegen::ir::team::{BufferDecl, Expr, Idle, Kernel};
use fusemat_codegen::ir::{Counter, Index};
use rustc_hash::FxHashMap;

pub use blocks::Blocking;

use crate::graph::{Batch, BatchClass, Extent, Id, LoopId, Op, Program, Scopes, Size, Strided, Ty};
use crate::teams::Split;
use indexed::Picked;
use signature::{AlongAxis, Offsets, Signature};

/// One kernel's work. It mentions nothing outside itself, so equal groups share a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    /// Its inputs' slots are the kernel's first buffers, and its constants' slots the kernel's constants.
    pub program: Program,
    /// Where each output goes. These are the kernel's last buffers, in order.
    pub destinations: Vec<Strided>,
    /// The systems that the kernel runs over.
    pub batch: Batch,
    /// How teams share a system, if it is too long for one.
    pub split: Option<Split>,
}

impl Group {
    /// How often the work is done for each system: once, unless it feeds a fold over a further batch axis.
    pub fn repeats(&self) -> Extent {
        match self.program.terms.last().map(|last| (&last.op, &last.operands)) {
            Some((Op::ReduceBatch { axis, .. } | Op::PartialBatch { axis, .. }, operands)) => {
                self.program[operands[0]].ty.batch[*axis]
            }
            Some((Op::Scatter { .. }, operands)) => {
                self.program[operands[0]].ty.batch.last().copied().unwrap_or(Extent::ONE)
            }
            _ => Extent::ONE,
        }
    }

    pub fn class(&self) -> BatchClass {
        BatchClass::of(
            self.batch.iter().fold(1, |count, extent| count.saturating_mul(extent.typical() as u64)),
        )
    }
}

/// A kernel, and its integer arguments, each a sum of sizes.
pub struct Lowered {
    pub kernel: Kernel,
    pub sizes: Vec<Vec<Size>>,
}

/// What a kernel must know of a loop that it is a step of, to do nothing after that loop's end.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Idling {
    /// The length of the loop's mask.
    pub systems: Size,
    /// Which of the kernel's buffers is the next step's mask, if it writes that.
    pub next: Option<usize>,
}

impl Lowered {
    /// Adds the mask as a last buffer, and its length as a last integer.
    pub fn idle(&mut self, Idling { systems, next }: &Idling) {
        let signature = &mut self.kernel.signature;
        self.kernel.idle =
            Some(Idle { active: signature.buffers.len(), systems: self.sizes.len(), next: *next });
        signature.buffers.push(BufferDecl { name: "active".into(), ty: Ty::Bool, written: false });
        signature.sizes.push("loop_systems".into());
        self.sizes.push(vec![systems.clone()]);
    }
}

/// How a term's entries are had.
#[derive(Clone)]
enum Value {
    Formula,
    Scalar(Expr),
    Stored(Matrix),
    Tuple(Vec<Value>),
    /// The buffer of a table of indices.
    Table(usize),
    /// An iota.
    Offsets(Offsets),
    /// An input of a fold over a batch axis, at this position on that axis.
    Along(AlongAxis, Counter),
}

struct Lowering<'a> {
    program: &'a Program,
    schedule: &'a Schedule,
    signature: Signature<'a>,
    scopes: Scopes,
    /// How often each entry of each term is asked for.
    demand: Vec<usize>,
    values: Vec<Value>,
    /// The table of each `Take`.
    picked: FxHashMap<Id, Picked>,
    /// The present step of each loop that is being written.
    steps: FxHashMap<LoopId, Index>,
}

pub fn lower(group: &Group, blocking: Option<&Blocking>, schedule: &Schedule) -> Lowered {
    let (mut signature, mut b) = Signature::declare(group);
    let (program, picked) = (&group.program, indexed::tables(&mut signature, &mut b));
    let (scopes, values) = (program.scopes(), vec![Value::Formula; program.terms.len()]);
    let mut lowering = Lowering {
        program,
        schedule,
        signature,
        demand: whole::demand(program, &scopes),
        scopes,
        values,
        picked,
        steps: FxHashMap::default(),
    };
    let last = program.terms.len() - 1;
    match (&program[last].op, blocking, group.split) {
        (&Op::ReduceBatch { op, axis }, ..) => lowering.fold_batch(&mut b, last, (op, axis), None),
        (&Op::PartialBatch { op, axis, parts }, ..) => {
            lowering.fold_batch(&mut b, last, (op, axis), Some(parts))
        }
        (&Op::Scatter { op, len, parts }, ..) => lowering.scatter(&mut b, last, (op, len), parts),
        (_, Some(blocking), _) => lowering.block_products(&mut b, blocking),
        (.., Some(split)) => lowering.split_systems(&mut b, split),
        (.., None) => lowering.scope(&mut b, None),
    }
    Lowered { kernel: b.kernel, sizes: lowering.signature.sizes }
}
