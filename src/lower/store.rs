//! Writes a value into storage, with the loops that suit its band and its form.

use std::ops::Range;

use fusemat_codegen::Mapping;
use fusemat_codegen::algorithms::Matrix;
use fusemat_codegen::ir::team::{Array, Expr, Stmt};
use fusemat_codegen::ir::{Builder, Counter, Index};

use super::entry::{NARROW, choose, hermitian};
use super::{Lowering, Value};
use crate::graph::{Id, Op, Structure};

/// With a lane per system, a triangle is cut into bands of this many rows, which make patches.
const PATCH_ROWS: usize = 4;

impl Lowering<'_> {
    /// Fills all of `target`, whose band holds that of the value.
    pub(super) fn store(&self, b: &mut Builder, target: Matrix, id: Id) {
        let (term, array) = (&self.program[id], target.array);
        match (&self.values[id], &term.op) {
            (Value::Stored(source), _) if !source.transposed && source.core == target.core => {
                b.push(Stmt::Copy { to: array, from: source.array });
            }
            _ if target.core.is_scalar() => {
                let value = self.entry_or_zero(b, id, &0.into(), &0.into());
                target.set(b, 0, 0, value);
            }
            _ if target.core.is_compact() => {
                b.parallel("i", 0..array.rows, |b, i| self.store_band_row(b, target, id, &i.into()))
            }
            (Value::Formula, Op::Assume(Structure::Lower)) if self.moves_whole(term.operands[0], target) => {
                self.store(b, Matrix::new(array, target.core.densified()), term.operands[0]);
                b.parallel("i", 0..array.rows, |b, i| {
                    b.parallel("j", (term.ty.core.columns(i).1, array.cols), |b, j| b.store(array, i, j, 0.0))
                });
            }
            // Walking the matrix, and not the vector, needs no division.
            (Value::Formula, Op::Reshape { rows, cols })
                if *rows.min(cols) == 1 && target.core.is_dense() =>
            {
                let from = self.program[term.operands[0]].ty.core;
                b.parallel("i", 0..from.rows, |b, i| {
                    b.parallel("j", 0..from.cols, |b, j| {
                        let (at, value) = (
                            i * from.cols + j,
                            self.entry_or_zero(b, term.operands[0], &i.into(), &j.into()),
                        );
                        if *rows == 1 { target.set(b, 0, at, value) } else { target.set(b, at, 0, value) }
                    })
                });
            }
            (Value::Formula, Op::Densify | Op::Packed) => self.store(b, target, term.operands[0]),
            (Value::Formula, Op::SymmetricProduct) if term.ty.core.is_dense() => {
                self.store_mirrored(b, array, id)
            }
            _ => self.store_at(b, target, id, (0, 0)),
        }
    }

    /// Whether a value is best moved whole into `target`, and trimmed there: lanes would stage all of it anyway.
    fn moves_whole(&self, id: Id, target: Matrix) -> bool {
        let fits = |source: &Matrix| !source.transposed && source.core == target.core.densified();
        self.schedule.mapping == Mapping::Lanes
            && matches!(&self.values[id], Value::Stored(source) if fits(source))
    }

    /// Computes the lower triangle of a Hermitian value, and stores each entry on both sides.
    fn store_mirrored(&self, b: &mut Builder, array: Array, id: Id) {
        let block = |b: &mut Builder, rows: Range<Index>, cols: &dyn Fn(Counter) -> Range<Index>| {
            b.parallel("i", rows, |b, i| {
                b.parallel("j", cols(i), |b, j| {
                    let value = self.entry_or_zero(b, id, &i.into(), &j.into());
                    let value =
                        if array.ty.is_complex() { hermitian(b, value, &i.into(), &j.into()) } else { value };
                    let value = b.share("entry", value);
                    b.store(array, i, j, value.clone());
                    b.store(array, j, i, value.conj());
                });
            })
        };
        let triangle =
            |b: &mut Builder, rows: Range<Index>| block(b, rows.clone(), &|i| rows.start.clone()..i + 1);
        if self.schedule.mapping != Mapping::Lanes {
            return triangle(b, 0.into()..array.rows.into());
        }
        let odd = array.rows % PATCH_ROWS;
        triangle(b, 0.into()..odd.into());
        b.sequence("band", 0..array.rows / PATCH_ROWS, |b, band| {
            let first = band * PATCH_ROWS + odd;
            let rows = first.clone()..&first + PATCH_ROWS;
            block(b, rows.clone(), &|_| 0.into()..first.clone());
            triangle(b, rows);
        });
    }

    /// Fills row `i` of `target`, which has the band of the value.
    pub(super) fn store_row(&self, b: &mut Builder, target: Matrix, id: Id, i: &Index) {
        if target.core.is_compact() {
            return self.store_band_row(b, target, id, i);
        }
        self.along_row(b, target.core.densified(), i, |b, j| {
            let value = self.entry_or_zero(b, id, i, j);
            target.set(b, i, j, value);
        });
    }

    fn store_band_row(&self, b: &mut Builder, target: Matrix, id: Id, i: &Index) {
        let core = target.core;
        let slot = |b: &mut Builder, d: Index| {
            let j = i + &d + core.band.low;
            let inside = vec![j.clone(), Index::from(core.cols) - 1 - &j];
            let value = choose(b, core.ty, inside, |b, inside| inside.then(|| self.entry(b, id, i, &j))?);
            b.store(target.array, i, d, value.unwrap_or(Expr::literal(core.ty, 0.0)));
        };
        match core.band.width() {
            width @ ..=NARROW => (0..width).for_each(|d| slot(b, d.into())),
            width => b.parallel("d", 0..width, |b, d| slot(b, d.into())),
        }
    }

    /// Writes the value as the block of dense storage whose corner is at (`top`, `left`).
    fn store_at(&self, b: &mut Builder, target: Matrix, id: Id, (top, left): (usize, usize)) {
        let (term, core) = (&self.program[id], self.program[id].ty.core);
        if let (Value::Formula, Op::Block { across }) = (&self.values[id], &term.op) {
            let core_of = |part: &Id| self.program[*part].ty.core;
            term.operands.chunks(*across).fold(top, |top, row| {
                row.iter().fold(left, |left, part| {
                    self.store_at(b, target, *part, (top, left));
                    left + core_of(part).cols
                });
                top + core_of(&row[0]).rows
            });
            return;
        }
        let put = |b: &mut Builder, i: &Index, j: &Index, value: Option<Expr>| {
            b.store(target.array, i + top, j + left, value.unwrap_or(Expr::literal(core.ty, 0.0)));
        };
        if !core.is_dense() {
            b.parallel("i", 0..core.rows, |b, i| {
                b.parallel("j", 0..core.cols, |b, j| put(b, &i.into(), &j.into(), None))
            });
        }
        let row = |b: &mut Builder, i: &Index| {
            self.along_row(b, core, i, |b, j| {
                let value = self.entry_in_band(b, id, i, j);
                put(b, i, j, value);
            });
        };
        if core.rows == 1 {
            row(b, &0.into())
        } else {
            b.parallel("i", 0..core.rows, |b, i| row(b, &i.into()))
        }
    }
}
