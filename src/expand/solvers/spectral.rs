//! Eigenvalues and singular values, with only the vectors that the program uses.

use super::lower_triangle;
use crate::graph::{Id, Op, Routine, Writer};

/// Member `index` of `(w, v)`.
pub(super) fn eigh(w: &mut Writer, a: Id, vectors: bool, index: usize) -> Id {
    let lower = lower_triangle(w, a);
    let results = w.routine(Routine::Eigh { vectors }, &[lower]);
    if index == 0 { results["w"] } else { w.add(Op::Transpose, &[results["vt"]]) }
}

/// Member `index` of `(u, s, vt)`. A tall matrix is decomposed as its transpose, whose two sides trade places.
pub(super) fn svd(w: &mut Writer, a: Id, [u, vt]: [bool; 2], index: usize) -> Id {
    let tall = w[a].ty.core.rows > w[a].ty.core.cols;
    let (a, left, right) = if tall { (w.add(Op::Transpose, &[a]), vt, u) } else { (a, u, vt) };
    let results = w.routine(Routine::Svd { left, right }, &[a]);
    let rows = |on_the_right: bool| results[if on_the_right { "vt" } else { "ut" }];
    match index {
        0 => w.add(Op::Transpose, &[rows(tall)]),
        1 => results["s"],
        _ => rows(!tall),
    }
}
