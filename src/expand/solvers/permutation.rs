//! Permutation matrices, which are stored as row swaps.
//!
//! A permutation expands to its swaps applied to the identity. Products, solves and determinants see through
//! that, so the dense matrix is formed only if something else reads it.

use crate::graph::{Id, Op, Routine, Ty, Writer};

/// The P of A = P·L·U, or its transpose.
#[derive(Clone, Copy)]
pub(super) struct Swaps {
    pub pivots: Id,
    transposed: bool,
}

impl Swaps {
    /// The swaps that a matrix stands for, if it is a permutation.
    pub fn find(w: &Writer, mut matrix: Id) -> Option<Swaps> {
        let mut flipped = false;
        while w[matrix].op == Op::Transpose {
            (matrix, flipped) = (w[matrix].operands[0], !flipped);
        }
        let source = &w[*w[matrix].operands.first()?];
        match (&source.op, &source.operands[..]) {
            (&Op::Routine(Routine::Permute { transposed }), &[pivots, permuted]) => {
                matches!(w[permuted].op, Op::Eye { .. })
                    .then_some(Swaps { pivots, transposed: transposed != flipped })
            }
            _ => None,
        }
    }

    pub fn t(self) -> Swaps {
        Swaps { transposed: !self.transposed, ..self }
    }

    pub fn times(self, w: &mut Writer, x: Id) -> Id {
        w.routine(Routine::Permute { transposed: self.transposed }, &[self.pivots, x])["x"]
    }
}

pub(super) fn dense(w: &mut Writer, ty: Ty, pivots: Id) -> Id {
    let identity = w.add(Op::Eye { ty, n: w[pivots].ty.core.rows }, &[]);
    Swaps { pivots, transposed: false }.times(w, identity)
}

/// The product as swaps, if either side is a permutation.
pub(super) fn product(w: &mut Writer, left: Id, right: Id) -> Option<Id> {
    if let Some(p) = Swaps::find(w, left) {
        return Some(p.times(w, right));
    }
    let p = Swaps::find(w, right)?;
    let rows = w.add(Op::Transpose, &[left]);
    let swapped = p.t().times(w, rows);
    Some(w.add(Op::Transpose, &[swapped]))
}
