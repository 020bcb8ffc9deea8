//! Applies operations so that a sparse operand is never spelled out.
//!
//! The planner sees no data, so it can only multiply by the patterns that it is given. Whatever needs another pattern
//! is therefore rewritten here, as it is built, into work on the list of nonzeros.

use std::sync::Arc;

use super::listing::{Makeup, can_list, list};
use super::{Call, Nonzeros, Value};
use crate::graph::sparse::table;
use crate::graph::{Band, Binary, Core, Node, Op, Structure, Ty, Type, Unary};

impl Call<'_> {
    /// As [`apply`](Self::apply), at the cost of the nonzeros if the operands are sparse.
    pub(super) fn apply_sparsely(self, op: Op) -> Value {
        self.stay_sparse(self.apply(op))
    }

    /// As `dense`, which the call has given, but at the cost of the nonzeros if its operands are sparse.
    pub(crate) fn stay_sparse(self, dense: Value) -> Value {
        let rewritten = dense.node().ok().and_then(|node| self.by_nonzeros(node));
        rewritten.unwrap_or(dense)
    }

    fn by_nonzeros(self, node: &Arc<Node>) -> Option<Value> {
        let (first, core) = (node.operands.first()?, node.ty.core);
        if let Some(matrix) = under_rows(first) {
            return self.by_rows(node, matrix);
        }
        let makeup = node.operands.iter().filter_map(|operand| Makeup::of(operand)).max();
        let has_products = makeup.filter(|makeup| *makeup > Makeup::Bands)? == Makeup::Products;
        node.operands.iter().all(|operand| can_list(operand)).then_some(())?;
        let entries = |k: usize| list(self, &node.operands[k], Band::FULL);
        let kept = match node.op {
            Op::Reduce(Binary::Add) => return Some(self.step(node.op.clone(), &[&entries(0).values])),
            Op::Reduce(_) | Op::Norm => {
                let (all, Core { ty, rows, cols, .. }) = (entries(0).merged(self), first.ty.core);
                let zeros =
                    self.step(Op::fill(0.0, ty, usize::from(all.positions.len() < rows * cols), 1), &[]);
                let values = self.step(Op::Block { across: 1 }, &[&all.values, &zeros]);
                return Some(self.step(node.op.clone(), &[&values]));
            }
            Op::Diagonal(k) if has_products => {
                let diagonal = list(self, first, Band::diagonal(k));
                diagonal.moved(self, |(i, j)| Some((i.min(j), 0)))
            }
            Op::Slice { row, col, rows, cols } => {
                let corner = row as isize - col as isize;
                let band = Band { low: 1 - rows as isize - corner, high: cols as isize - 1 - corner };
                let inside = |at: u32, start: usize, len: usize| {
                    at.checked_sub(start as u32).filter(|k| *k < len as u32)
                };
                list(self, first, band).moved(self, |(i, j)| inside(i, row, rows).zip(inside(j, col, cols)))
            }
            Op::Block { across } => self.blocks(node, across),
            Op::Binary(Binary::Mul) if node.operands.iter().all(|operand| Makeup::of(operand).is_some()) => {
                entries(0).meet(self, entries(1))
            }
            ref op if matches!(op, Op::Opaque | Op::Detach) || keeps_zero(op) => {
                let all = entries(0).merged(self);
                Nonzeros { values: self.step(op.clone(), &[&all.values]), ..all }
            }
            // The planner reads one triangle of a sparse matrix, but neither cuts one off nor finds one in a product.
            Op::Assume(structure)
                if matches!(structure, Structure::Lower | Structure::Upper)
                    || structure.mirrors()
                        && has_products
                        && !(first.facts.is_hermitian()
                            && (core.ty.is_real() || structure.conjugates(core.ty))) =>
            {
                let listed = list(self, node, Band::FULL).into_matrix(self, core);
                return Some(self.step(node.op.clone(), &[&listed]));
            }
            _ => return None,
        };
        Some(kept.into_form_of(self, node))
    }

    fn blocks(self, node: &Node, across: usize) -> Nonzeros {
        let (mut parts, mut top) = (Vec::new(), 0);
        for row in node.operands.chunks(across) {
            let mut left = 0;
            for part in row {
                parts.push(list(self, part, Band::FULL).moved(self, |(i, j)| Some((i + top, j + left))));
                left += part.ty.core.cols as u32;
            }
            top += row[0].ty.core.rows as u32;
        }
        Nonzeros::concat(self, parts)
    }

    /// An operation on each row of a sparse matrix.
    fn by_rows(self, node: &Node, matrix: &Arc<Node>) -> Option<Value> {
        let (Type { core, .. }, whole) = (&matrix.ty, Value::from(matrix.clone()));
        let to_rows = |matrix: Value| self.step(Op::Transpose, &[&self.step(Op::RowsToBatch, &[&matrix])]);
        let rows = match node.op {
            Op::Reduce(Binary::Add) => {
                self.step(Op::Product, &[&whole, &self.step(Op::fill(1.0, core.ty, core.cols, 1), &[])])
            }
            Op::Reduce(_) | Op::Norm => {
                // The nonzeros of each row, moved to its left end, and at least one of its zeros.
                let all = list(self, matrix, Band::FULL).merged(self);
                let sorted = all.sorted();
                let rows = sorted.chunk_by(|a, b| a.0.0 == b.0.0);
                let width = core.cols.min(rows.clone().map(<[_]>::len).max().unwrap_or(0) + 1).max(1);
                let mut table = table(core.rows * width, -1)?;
                for (k, ((i, _), source)) in rows.flat_map(|row| row.iter().enumerate()) {
                    table[*i as usize * width + k] = *source;
                }
                all.picked(self, table, width)
            }
            ref op if keeps_zero(op) => {
                return Some(to_rows(self.stay_sparse(self.step(op.clone(), &[&whole]))));
            }
            _ => return None,
        };
        Some(self.step(node.op.clone(), &[&to_rows(rows)]))
    }
}

/// The sparse matrix of which a node is the rows.
fn under_rows(node: &Node) -> Option<&Arc<Node>> {
    let rows = node.operands.first().filter(|rows| node.op == Op::Transpose && rows.op == Op::RowsToBatch)?;
    Some(&rows.operands[0]).filter(|matrix| Makeup::of(matrix) > Some(Makeup::Bands))
}

/// Whether an operation is a function of one entry that gives zero for zero. The planner itself can negate.
fn keeps_zero(op: &Op) -> bool {
    match *op {
        Op::Unary(op) => op != Unary::Neg && op.apply(Ty::F64, 0.0) == 0.0,
        Op::Cast(ty) => ty.is_float(),
        _ => false,
    }
}
