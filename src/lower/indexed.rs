//! Reads at a position that the data gives. An index that is out of range touches no memory.

use fusemat_codegen::ir::team::Expr;
use fusemat_codegen::ir::{Builder, Index};
use rustc_hash::FxHashMap;

use super::Lowering;
use super::signature::{Offsets, Signature};
use crate::graph::{Binary, Id, Op, Size, Term, is_within};

/// The table of a `Take`, which is read where it lies.
pub(super) struct Picked {
    buffer: usize,
    /// Those of position 0.
    offsets: Offsets,
    stride: Index,
    /// The length of its axis, unless the index is sure to be in range.
    len: Option<Index>,
}

pub(super) fn tables(signature: &mut Signature, b: &mut Builder) -> FxHashMap<Id, Picked> {
    let program = &signature.group.program;
    let picked = |(id, take): (Id, &Term)| {
        let Op::Input(table) = &program[take.operands[0]].op else { unreachable!("a table is in memory") };
        let axis = table.ty.batch.len() - 1;
        let (offsets, stride) = signature.offsets_along(b, table.strided.clone(), axis);
        let is_checked = !is_within(program, take.operands[1], table.ty.batch[axis]);
        let len = is_checked.then(|| signature.size(b, "length", &[Size::of(&table.ty.batch[axis..])]));
        (id, Picked { buffer: table.slot, offsets, stride, len })
    };
    program.terms.iter().enumerate().filter(|(_, term)| term.op == Op::Take).map(picked).collect()
}

impl Lowering<'_> {
    pub(super) fn take(&self, b: &mut Builder, id: Id, i: &Index, j: &Index) -> Expr {
        let (Picked { buffer, offsets, stride, len }, term) = (&self.picked[&id], &self.program[id]);
        let index = self.scalar(b, term.operands[1]);
        let index = b.share("index", index);
        let Some(len) = len else { return b.fetch("taken", *buffer, offsets.at(i, j), index, stride).get() };
        let in_range = index.clone().binary(Binary::Ge, 0.0) & index.clone().lt(Expr::index(len));
        let in_range = b.share("in_range", in_range);
        let entry = b.fetch("taken", *buffer, offsets.at(i, j), in_range.clone().select(index, 0.0), stride);
        in_range.select(entry.get(), term.ty.core.ty.failed())
    }
}
