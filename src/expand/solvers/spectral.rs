//! Eigenvalues and singular values, with only the vectors that the program uses.

use super::lower_triangle;
use crate::graph::{Id, Op, Routine, Writer};

/// Member `index` of `(w, v)`.
pub(super) fn eigh(w: &mut Writer, a: Id, vectors: bool, index: usize) -> Id {
    let lower = lower_triangle(w, a);
    let results = w.routine(Routine::Eigh { vectors }, &[lower]);
    if index == 0 {
        return results["w"];
    }
    let vt = w.conj(results["vt"]);
    w.add(Op::Transpose, &[vt])
}

/// Member `index` of `(w, v)`.
pub(super) fn eig(w: &mut Writer, a: Id, vectors: bool, index: usize) -> Id {
    let results = w.routine(Routine::Eig { vectors }, &[a]);
    if index == 0 { results["w"] } else { w.add(Op::Transpose, &[results["vt"]]) }
}

/// Member `index` of `(u, s, vt)`. A tall matrix is decomposed as its transpose, whose two sides trade places.
pub(super) fn svd(w: &mut Writer, a: Id, [u, vt]: [bool; 2], index: usize) -> Id {
    let tall = w[a].ty.core.rows > w[a].ty.core.cols;
    let (a, left, right) = if tall { (w.add(Op::Transpose, &[a]), vt, u) } else { (a, u, vt) };
    let results = w.routine(Routine::Svd { left, right }, &[a]);
    if index == 1 {
        return results["s"];
    }
    let rows = if (index == 0) == tall { results["vt"] } else { w.conj(results["ut"]) };
    if index == 0 { w.add(Op::Transpose, &[rows]) } else { rows }
}
