//! Krylov solvers are differentiated at their solution, by one more solve with the same operator.

use std::sync::Arc;

use super::edits::Edits;
use super::expr::Expr;
use super::region::Region;
use crate::graph::{KrylovMethod, Loop, Op};
use crate::krylov::{self, System};

/// The transpose of a linear function, as a function.
pub(super) type Transpose<'a> = &'a dyn Fn(&dyn Fn(&Expr) -> Expr, &Expr) -> Expr;

/// A·v, for the operator that `solution` was found for and a `v` of its type.
fn apply(edits: &Edits, solution: &Expr, v: &Expr) -> Expr {
    let Some([unknown, _, image]) = solution.node().and_then(|node| node.operands.first_chunk()) else {
        return solution.clone();
    };
    let replacement = |node: &_| Arc::ptr_eq(node, unknown).then(|| v.clone());
    edits.copy(std::slice::from_ref(image), unknown.newest, replacement).remove(0)
}

/// A·x with the solution x held fixed, and its region, at whose edge lies what A is made of.
pub(super) fn image(edits: &Edits, outer: &Region, solution: &Expr) -> (Expr, Region) {
    let id = Loop::fresh_id();
    let image = apply(edits, solution, &edits.traced(id, solution));
    let region = Region::new(std::slice::from_ref(&image), |node| match node.op {
        Op::Traced { id: own } if own == id => Some(false),
        _ => (node.newest < id).then(|| outer.is_active(node)),
    });
    (image, region)
}

/// A⁻¹·b, or A⁻ᵀ·b if there is a way to `transpose` A, with the method and the settings of `solution`.
pub(super) fn solve(edits: &Edits, solution: &Expr, b: &Expr, transpose: Option<Transpose>) -> Expr {
    let Some(Op::Solved(solver)) = solution.node().map(|node| &node.op) else { return solution.clone() };
    let (ty, transpose) =
        (solution.ty(), transpose.filter(|_| solver.method != KrylovMethod::Cg || b.core().ty.is_complex()));
    let forward = |v: &Expr| apply(edits, solution, v);
    let operator = |v: &_| {
        let v = edits.expr(Clone::clone(v)).conformed(&ty);
        transpose.map_or_else(|| forward(&v), |transpose| transpose(&forward, &v)).value
    };
    let system = match solution.node().and_then(|node| node.operands.get(3)).map(|a| edits.expr(a.clone())) {
        Some(a) => System::Matrix(if transpose.is_some() { a.t() } else { a }.value),
        None => System::Closure(&operator),
    };
    edits.expr(krylov::solve_again(**solver, system, b.conformed(&ty).value))
}
