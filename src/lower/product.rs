//! One entry of a product, dense, banded or sparse. Known zeros are skipped.

use fusemat_codegen::ir::team::Expr;
use fusemat_codegen::ir::{Builder, Index};

use super::entry::{NARROW, choose, in_band};
use super::{Lowering, Value};
use crate::graph::{Binary, Core, Id};

impl Lowering<'_> {
    fn table(&self, id: Id) -> usize {
        let Value::Table(buffer) = self.values[id] else { unreachable!("a pattern is an input") };
        buffer
    }

    /// Entry (i, j) of the entries of `x` that a table lists, where a negative number lists a zero.
    pub(super) fn gather(&self, b: &mut Builder, x: Id, table: Id, i: &Index, j: &Index) -> Option<Expr> {
        (self.program[x].ty.core.rows > 0).then_some(())?;
        let source =
            Index::from(b.lookup("source", self.table(table), i * self.program[table].ty.core.cols + j));
        choose(b, self.program[x].ty.core.ty, vec![source.clone()], |b, listed| {
            listed.then(|| self.entry(b, x, &source, &0.into()))?
        })
    }

    pub(super) fn sparse_product(
        &self,
        b: &mut Builder,
        operands: &[Id],
        height: usize,
        i: &Index,
        j: &Index,
    ) -> Option<Expr> {
        let &[values, rows, columns, x] = operands else {
            unreachable!("a sparse product has four operands")
        };
        let core = self.program[x].ty.core;
        (self.program[values].ty.core.rows > 0).then_some(())?;
        let start = b.lookup("start", self.table(rows), i);
        let length = b.lookup("length", self.table(rows), i + self.program[rows].ty.core.cols);
        let sum = b.var("sum", Expr::literal(core.ty, 0.0));
        b.sequence("k", (0, length), |b, k| {
            let slot = start + k * height;
            let column = Index::from(b.lookup("column", self.table(columns), &slot));
            b.branch(in_band(core, &column, j), |b, inside| {
                let mut term =
                    || Some(self.entry(b, values, &slot, &0.into())? * self.entry(b, x, &column, j)?);
                if let Some(term) = inside.then(&mut term).flatten() {
                    b.assign(sum, sum + term);
                }
            });
        });
        Some(sum.get())
    }

    pub(super) fn product(&self, b: &mut Builder, left: Id, right: Id, i: &Index, j: &Index) -> Option<Expr> {
        let (a, bt) = (self.program[left].ty.core, self.program[right].ty.core.t());
        if a.band.times(bt.band.t()).meet(Core::dense(a.ty, a.rows, bt.rows).band).width() == 0 || a.cols == 0
        {
            return None;
        }
        let term =
            |b: &mut Builder, k: &Index| Some(self.entry(b, left, i, k)? * self.entry(b, right, k, j)?);
        if a.cols == 1 && a.is_dense() && bt.is_dense() {
            return term(b, &0.into());
        }
        let sum = b.var("sum", Expr::literal(a.ty, 0.0));
        let (narrower, at) = if a.band.width() <= bt.band.width() { (a, i) } else { (bt, j) };
        if narrower.is_compact() && narrower.band.width() <= NARROW {
            self.along_row(b, narrower, at, |b, k| {
                let tests = in_band(a, i, k).into_iter().chain(in_band(bt, j, k));
                b.branch(tests, |b, both| {
                    both.then(|| term(b, k)).flatten().into_iter().for_each(|t| b.fold(sum, Binary::Add, t))
                });
            });
        } else {
            let ((a_start, a_end), (b_start, b_end)) = (a.columns(i), bt.columns(j));
            let start = if a.is_dense() {
                b_start
            } else if bt.is_dense() {
                a_start
            } else {
                a_start.greater(b_start)
            };
            let end = if a.is_dense() {
                b_end
            } else if bt.is_dense() {
                a_end
            } else {
                a_end.lesser(b_end)
            };
            b.parallel("k", (start, end), |b, k| {
                let k = &k.into();
                if let Some((x, y)) =
                    self.entry_in_band(b, left, i, k).zip(self.entry_in_band(b, right, k, j))
                {
                    b.fold(sum, Binary::Add, x * y);
                }
            });
        }
        Some(sum.get())
    }
}
