//! The expression for one entry of a value. `None` is a known zero, which is never read or multiplied.

use std::collections::BTreeSet;

use fusemat_codegen::ir::team::{Expr, Kind, Var};
use fusemat_codegen::ir::{Builder, Index};

use super::{Lowering, Value};
use crate::graph::{Band, Binary, Core, Id, Op, Ty};

/// A band this narrow is walked diagonal by diagonal, so that each operand's diagonal is known statically.
pub(super) const NARROW: usize = 8;

/// The tests, each `>= 0`, that entry (i, j) lies in the band.
pub(super) fn in_band(core: Core, i: &Index, j: &Index) -> Vec<Index> {
    let (full, Band { low, high }) = (core.densified().band, core.band);
    let tests = [(low > full.low).then(|| j - i - low), (high < full.high).then(|| i - j + high)];
    tests.into_iter().flatten().collect()
}

/// `then` where no test is negative, and `otherwise` elsewhere. Only the chosen side is evaluated.
pub(super) fn choose(
    b: &mut Builder,
    ty: Ty,
    tests: Vec<Index>,
    mut side: impl FnMut(&mut Builder, bool) -> Option<Expr>,
) -> Option<Expr> {
    match b.decide(tests) {
        Ok(holds) => side(b, holds),
        Err(tests) => {
            let entry = b.var("entry", Expr::literal(ty, 0.0));
            b.branch(tests, |b, holds| side(b, holds).into_iter().for_each(|value| b.assign(entry, value)));
            Some(entry.get())
        }
    }
}

/// Entry (i, j) of a Hermitian matrix, given the one of it and its mirror image that is not above the diagonal.
pub(super) fn hermitian(b: &mut Builder, below: Expr, i: &Index, j: &Index) -> Expr {
    let (below, [i, j]) = (b.share("entry", below), [i, j].map(Expr::index));
    let unless_below = i.clone().lt(j.clone()).select(below.clone().conj(), below.clone().re());
    i.gt(j).select(below, unless_below)
}

impl Lowering<'_> {
    /// Entry (i, j), with a known zero spelled out.
    pub(super) fn entry_or_zero(&self, b: &mut Builder, id: Id, i: &Index, j: &Index) -> Expr {
        self.entry(b, id, i, j).unwrap_or(Expr::literal(self.program[id].ty.core.ty, 0.0))
    }

    /// Entry (i, j), anywhere in the matrix. A scalar stands in every entry.
    pub(super) fn entry(&self, b: &mut Builder, id: Id, i: &Index, j: &Index) -> Option<Expr> {
        let core = self.program[id].ty.core;
        if core.is_scalar() {
            return self.entry_in_band(b, id, &0.into(), &0.into());
        }
        match b.decide(in_band(core, i, j)) {
            Ok(inside) => inside.then(|| self.entry_in_band(b, id, i, j))?,
            // Nothing is loaded, so a select is safe, and unlike a branch it lets the loop vectorise.
            Err(tests) if self.is_uniform(id) => {
                let inside = tests.into_iter().map(|test| Expr::index(test).binary(Binary::Ge, 0.0));
                Some(inside.reduce(|all, test| all & test)?.select(self.entry_in_band(b, id, i, j)?, 0.0))
            }
            Err(tests) => {
                choose(b, core.ty, tests, |b, inside| inside.then(|| self.entry_in_band(b, id, i, j))?)
            }
        }
    }

    /// Whether the entries in the band are all the same, and come from no array.
    fn is_uniform(&self, id: Id) -> bool {
        // Highest first, so that a term shared by many is seen once.
        let mut pending = BTreeSet::from([id]);
        while let Some(id) = pending.pop_last() {
            let term = &self.program[id];
            match self.values[id] {
                Value::Scalar(_) => {}
                Value::Formula if term.op.is_elementwise() || matches!(term.op, Op::Eye { .. }) => {
                    pending.extend(&term.operands)
                }
                _ => return false,
            }
        }
        true
    }

    /// Entry (i, j), which the caller knows to lie in the band.
    pub(super) fn entry_in_band(&self, b: &mut Builder, id: Id, i: &Index, j: &Index) -> Option<Expr> {
        match &self.values[id] {
            Value::Scalar(value) => Some(value.clone()),
            Value::Stored(matrix) => Some(matrix.at(i, j)),
            Value::Along(source, k) => Some(source.array.at(*k, source.offset(i, j))),
            Value::Offsets(offsets) => Some(Expr::index(offsets.at(i, j))),
            Value::Formula => self.formula(b, id, i, j),
            Value::Tuple(_) | Value::Table(_) => unreachable!("{:?} has no entries", self.program[id].op),
        }
    }

    fn formula(&self, b: &mut Builder, id: Id, i: &Index, j: &Index) -> Option<Expr> {
        let (term, ty) = (&self.program[id], self.program[id].ty.core.ty);
        let mut operand = |i: &Index, j: &Index| self.entry(b, term.operands[0], i, j);
        match term.op {
            Op::Constant { slot, .. } => Some(Expr { ty, kind: Kind::Constant(slot) }),
            Op::Fill { bits, .. } => Some(Expr::literal(ty, f64::from_bits(bits))),
            Op::Eye { .. } => Some(Expr::literal(ty, 1.0)),
            Op::Unary(_) | Op::Binary(_) | Op::Select { .. } | Op::Cast(_) => self.elementwise(b, id, i, j),
            Op::Assume(structure) if structure.mirrors() => {
                let below = match b.decide([i - j]) {
                    Ok(true) => self.entry(b, term.operands[0], i, j),
                    Ok(false) => self.entry(b, term.operands[0], j, i),
                    Err(_) => self.entry(b, term.operands[0], &i.clone().greater(j), &i.clone().lesser(j)),
                }?;
                Some(if structure.conjugates(ty) { hermitian(b, below, i, j) } else { below })
            }
            Op::Assume(_) | Op::Densify | Op::Broadcast(_) | Op::Packed => operand(i, j),
            Op::Reshape { cols, .. } => {
                let (at, width) = (i * cols + j, self.program[term.operands[0]].ty.core.cols);
                match width {
                    1 => operand(&at, &0.into()),
                    _ if self.program[term.operands[0]].ty.core.rows == 1 => operand(&0.into(), &at),
                    _ => operand(&(&at / width), &(&at % width)),
                }
            }
            Op::RowAtStep { id } => operand(&self.steps[&id], j),
            Op::Take => Some(self.take(b, id, i, j)),
            Op::Transpose => operand(j, i),
            Op::Slice { row, col, .. } => operand(&(i + row), &(j + col)),
            Op::Diagonal(k) => operand(&(i - k.min(0)), &(i + k.max(0))),
            Op::FromDiagonal(k) => {
                let vector = self.program[term.operands[0]].ty.core;
                (vector.rows > 0).then(|| operand(if k < 0 { j } else { i }, &0.into()))?
            }
            Op::Block { across } => self.block_entry(b, &term.operands, across, i, j),
            Op::Reduce(op) => {
                let (x, total) = (term.operands[0], b.var("total", Expr::literal(ty, op.identity(ty))));
                b.parallel("i", 0..self.program[x].ty.core.rows, |b, i| {
                    self.fold_row(b, (total, op), x, &i.into())
                });
                Some(total.get())
            }
            Op::Combine { op, cols, .. } => {
                let (partials, identity) = (term.operands[0], Expr::literal(ty, op.identity(ty)));
                let part = |b: &mut Builder, k: Index| self.entry_or_zero(b, partials, &k, &(i * cols + j));
                Some(
                    b.reduce("total", (op, identity), 0..self.program[partials].ty.core.rows, |b, k| {
                        part(b, k.into())
                    })
                    .get(),
                )
            }
            Op::Gather => self.gather(b, term.operands[0], term.operands[1], i, j),
            Op::SparseProduct { height, .. } => self.sparse_product(b, &term.operands, height, i, j),
            Op::ProductDiagonal => self.product(b, term.operands[0], term.operands[1], i, i),
            Op::Product | Op::SymmetricProduct => self.product(b, term.operands[0], term.operands[1], i, j),
            _ => unreachable!("{:?} is never a formula", term.op),
        }
    }

    /// Finds the block by halving the grid, first its rows and then its columns.
    fn block_entry(
        &self,
        b: &mut Builder,
        parts: &[Id],
        across: usize,
        i: &Index,
        j: &Index,
    ) -> Option<Expr> {
        let core = |id: &Id| self.program[*id].ty.core;
        if let [part] = parts {
            return (core(part).stored() > 0).then(|| self.entry(b, *part, i, j))?;
        }
        let by_rows = parts.len() > across;
        let (first, second) =
            parts.split_at(if by_rows { parts.len() / across / 2 * across } else { across / 2 });
        let (down, right): (usize, usize) = match by_rows {
            true => (first.iter().step_by(across).map(|id| core(id).rows).sum(), 0),
            false => (0, first.iter().map(|id| core(id).cols).sum()),
        };
        let beyond = if by_rows { i - down } else { j - right };
        choose(b, core(&parts[0]).ty, vec![beyond], |b, beyond| match beyond {
            true => self.block_entry(b, second, across.min(second.len()), &(i - down), &(j - right)),
            false => self.block_entry(b, first, across.min(first.len()), i, j),
        })
    }

    /// Folds row `i` of `x` into `total`.
    pub(super) fn fold_row(&self, b: &mut Builder, (total, op): (Var, Binary), x: Id, i: &Index) {
        let core = self.program[x].ty.core;
        if !core.is_dense() && op != Binary::Add {
            b.fold(total, op, Expr::literal(core.ty, 0.0));
        }
        self.along_row(b, core, i, |b, j| {
            self.entry_in_band(b, x, i, j).into_iter().for_each(|entry| b.fold(total, op, entry));
        });
    }

    /// Calls `body` for the columns of row `i` that lie in the band, as independent iterations.
    pub(super) fn along_row(
        &self,
        b: &mut Builder,
        core: Core,
        i: &Index,
        mut body: impl FnMut(&mut Builder, &Index),
    ) {
        if core.cols == 1 && core.is_dense() {
            body(b, &0.into());
        } else if core.is_compact() && core.band.width() <= NARROW {
            for j in (core.band.low..=core.band.high).map(|d| i + d) {
                b.branch([j.clone(), Index::from(core.cols) - 1 - &j], |b, inside| {
                    if inside {
                        body(b, &j);
                    }
                });
            }
        } else {
            b.parallel("j", core.columns(i), |b, j| body(b, &j.into()));
        }
    }
}
