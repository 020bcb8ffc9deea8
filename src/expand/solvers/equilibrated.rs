//! The uses of an LU whose pivots are chosen under row scales: it is the plain LU of D·A, for a diagonal D of powers
//! of two.

use super::solve::solve;
use crate::graph::{Binary, Id, Method, Op, Results, Routine, Writer};

/// A solve, an inverse or a determinant of the matrix `operands[0]`.
pub(super) fn apply(w: &mut Writer, op: &Op, operands: &[Id]) -> Id {
    let (core, d) = (w[operands[0]].ty.core, w.routine(Routine::RowScales, &operands[..1])["scales"]);
    let scaled = |w: &mut Writer, x: Id| w.routine(Routine::ScaleRows, &[d, x])["scaled"];
    let a = scaled(w, operands[0]);
    match *op {
        Op::Solve { method, transposed: true } => {
            let y = solve(w, method, (a, true), operands[1], false);
            scaled(w, y)
        }
        Op::Solve { method, transposed: false } => {
            let b = scaled(w, operands[1]);
            solve(w, method, (a, false), b, false)
        }
        Op::Inverse(method) => {
            let identity = w.add(Op::Eye { ty: core.ty, n: core.rows }, &[]);
            let b = scaled(w, identity);
            solve(w, method, (a, false), b, false)
        }
        Op::Det(method) => determinant(w, method, (a, d), false)["det"],
        Op::DetSign(method) => determinant(w, method, (a, d), true)["sign"],
        Op::LogAbsDet(method) => determinant(w, method, (a, d), true)["log_abs"],
        _ => unreachable!("{op:?} reads no LU"),
    }
}

/// Each pivot is divided by the scale of the row that it came from.
fn determinant(w: &mut Writer, method: Method, (scaled, d): (Id, Id), logarithm: bool) -> Results {
    let factors = w.routine(if method == Method::Lu { Routine::Lu } else { Routine::BandLu }, &[scaled]);
    let diagonal = w.add(Op::Diagonal(0), &[factors["lu"]]);
    let moved = w.routine(Routine::Permute { transposed: true }, &[factors["pivots"], d])["x"];
    let moved = w.cast(moved, w[diagonal].ty.core.ty);
    let pivots = w.binary(Binary::Div, diagonal, moved);
    w.routine(Routine::Determinant { logarithm }, &[pivots, factors["pivots"]])
}
