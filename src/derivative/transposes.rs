//! The transpose of each linear operation: what the cotangent of its result adds to that of operand k.

use super::cotangent::{Term, of_scalar};
use super::expr::{Expr, LOWER};
use super::guards::{Cotangent, Guard};
use super::indexed;
use super::sampled::Outer;
use crate::graph::{Band, Batching, Binary, Core, Extent, Node, Op, Structure, Ty, Unary};
use crate::tensor::patterns;

/// What `cotangent`, which is that of `y`, adds to that of operand `k`. The others are held fixed.
pub(super) fn transpose(y: &Expr, node: &Node, k: usize, cotangent: &Cotangent) -> Term {
    if let Some(own) = elementwise(y, node, k, cotangent) {
        let stood_for_many = node.operands[k].ty.core.is_scalar() && !node.ty.core.is_scalar();
        return Term::Entries(if stood_for_many { of_scalar(&own) } else { own });
    }
    let mixed = || cotangent.by_systems();
    let solved = |op: Op| {
        let mixed = mixed();
        Term::Entries(Cotangent {
            value: y.step(op, [&y.operand(0), &mixed.value]),
            is_zeroed: false,
            ..mixed
        })
    };
    match node.op {
        Op::Product => {
            let Cotangent { value, guards, .. } = mixed();
            let [u, v] = if k == 0 { [value, y.operand(1)] } else { [y.operand(0).t(), value.t()] };
            match k == 1 && node.operands[1].ty.core.cols == 1 {
                true => Term::Entries(Cotangent { value: u.dot(&v.t()), guards, is_zeroed: false }),
                false => Term::Outer(Outer { u, v, band: Band::FULL, guards }),
            }
        }
        Op::Solve { method, transposed } => solved(Op::Solve {
            method,
            transposed: !transposed && (!method.mirrors() || node.ty.core.ty.is_complex()),
        }),
        Op::LeastSquares { transposed } => solved(Op::LeastSquares { transposed: !transposed }),
        Op::Slice { row, col, .. } => Term::Patch((row, col), cotangent.clone()),
        _ => Term::Entries(moved(y, node, k, cotangent)),
    }
}

/// For an operation that leaves each entry where it is.
fn elementwise(y: &Expr, node: &Node, k: usize, cotangent: &Cotangent) -> Option<Cotangent> {
    let value = &cotangent.value;
    let with = |value: Expr| Cotangent { value, ..cotangent.clone() };
    let scaled = |value: Expr| Cotangent { is_zeroed: false, ..with(value) };
    Some(match node.op {
        Op::Unary(Unary::Neg) => with(-value),
        Op::Binary(Binary::Sub) if k == 1 => with(-value),
        Op::Binary(Binary::Mul) => scaled(value * y.operand(1 - k)),
        // Known zeros stay, whatever they would be divided by.
        Op::Binary(Binary::Div) => scaled((value / y.operand(1)).within(value.core().band)),
        Op::Select { whole } => {
            let guard = Guard { mask: y.operand(0), holds: k == 1, is_whole: whole };
            // Such a select only hands on the failures of its mask.
            let chooses = !y.operand(1).is(&y.operand(2));
            let guards = cotangent.guards.iter().cloned().chain(chooses.then_some(guard)).collect();
            Cotangent { guards, is_zeroed: cotangent.is_zeroed && !chooses, value: value.clone() }
        }
        Op::Cast(_) => with(value.cast(node.operands[0].ty.core.ty)),
        Op::Unary(Unary::Conj) => with(value.conj()),
        Op::Unary(Unary::Re) => with(value.cast(value.core().ty.complex())),
        Op::Unary(Unary::Im) => with(value.filled(0.0, value.core()).binary(Binary::Complex, -value)),
        Op::Binary(Binary::Complex) => with(if k == 0 { value.re() } else { -value.unary(Unary::Im) }),
        Op::Opaque => with(value.apply(Op::Opaque)),
        _ if passes_on(&node.op) => cotangent.clone(),
        // The cotangent of `y` lies within its band already.
        Op::Assume(structure) if !structure.mirrors() => cotangent.clone(),
        Op::Binary(Binary::Add | Binary::Sub) => cotangent.clone(),
        _ => return None,
    })
}

/// Whether the result is the first operand, as far as a derivative goes.
pub(super) fn passes_on(op: &Op) -> bool {
    match op {
        Op::Factor(method) => !method.mirrors(),
        _ => matches!(
            op,
            Op::Named | Op::Fail | Op::Traced { .. } | Op::Gradient | Op::Densify | Op::Broadcast(_)
        ),
    }
}

/// For an operation that moves, repeats or adds up entries, and scales none.
fn moved(y: &Expr, node: &Node, k: usize, cotangent: &Cotangent) -> Cotangent {
    let (x, call) = (&node.operands[k], y.call);
    let back = |value: &Expr| match node.op {
        Op::Transpose => value.t(),
        // The upper triangle is never read.
        Op::Assume(Structure::Symmetric) => (value + value.t()).within(LOWER) - value.diagonal_part(),
        Op::Assume(_) | Op::Factor(_) => (value + value.h()).within(LOWER) - value.diagonal_part().re(),
        Op::Diagonal(d) => value.on_diagonal(d, x.ty.core),
        Op::FromDiagonal(d) => value.apply(Op::Diagonal(d)),
        Op::Block { across } => {
            let row =
                node.operands[..k - k % across].iter().step_by(across).map(|part| part.ty.core.rows).sum();
            let col = node.operands[..k % across].iter().map(|part| part.ty.core.cols).sum();
            value.slice((row, col), (x.ty.core.rows, x.ty.core.cols))
        }
        Op::Reduce(_) => value.spread(x.ty.core),
        Op::Sparse { .. } => y.of(patterns::sample(call, node, &value.value)),
        Op::Gather => y.of(patterns::scatter(call, node, &value.value)),

        Op::ReduceBatch { axis, .. } => value.apply(Op::InsertBatchAxis(axis)).broadcast(&x.ty.batch),
        Op::InsertBatchAxis(axis) => value.apply(Op::RemoveBatchAxis(axis)),
        Op::RemoveBatchAxis(axis) => value.apply(Op::InsertBatchAxis(axis)),
        Op::SliceBatch { axis, start, .. } => indexed::padded(&dense(value), axis, start, &x.ty.batch),
        Op::RowsToBatch => dense(value).apply(Op::BatchToRows),
        Op::BatchToRows => dense(value).apply(Op::RowsToBatch),
        Op::Reshape { .. } => dense(value).apply(Op::Reshape { rows: x.ty.core.rows, cols: x.ty.core.cols }),
        Op::MoveBatchAxis { from, to } => value.apply(Op::MoveBatchAxis { from: to, to: from }),
        Op::ReshapeBatch(_) => value.apply(Op::ReshapeBatch(x.ty.batch.clone())),
        Op::Stack => {
            let axis = node.ty.batch.len() - 1;
            let part = value.apply(Op::SliceBatch { axis, start: Extent::Fixed(k), len: Extent::ONE });
            part.apply(Op::RemoveBatchAxis(axis))
        }
        Op::Take => indexed::scattered(&dense(value), &y.operand(1), &x.ty.batch),
        Op::Scatter { .. } => indexed::taken(&dense(value), &y.operand(1)),
        ref op => y.refusal(&format!("`{}` has no derivative", op.name())),
    };
    let by_systems = cotangent.guards.iter().all(Guard::is_scalar);
    let keeps_core = Core::densified(node.ty.core) == x.ty.core.densified();
    match node.op.describe().batching {
        Batching::Own if by_systems => Cotangent { value: back(&cotangent.value), ..cotangent.clone() },
        Batching::Own => cotangent.rearranged(Some(node.ty.core.densified()), back),
        // The systems that it never reads do not count.
        _ if matches!(node.op, Op::SliceBatch { .. } | Op::Take) && cotangent.guards.is_empty() => {
            let always = y.filled(1.0, Core::dense(Ty::Bool, 1, 1));
            Cotangent::masked(cotangent.value.clone(), Some(always), true).rearranged(None, back)
        }
        _ => cotangent.rearranged((!keeps_core).then(|| node.ty.core.densified()), back),
    }
}

fn dense(value: &Expr) -> Expr {
    value.of(value.value.densified(value.call))
}

/// What a product that is not formed adds to the cotangents of the operands of `y`, if it need not be formed here.
pub(super) fn transpose_outer(y: &Expr, node: &Node, outer: &Outer) -> Option<Vec<(usize, Term)>> {
    let (core, own) = (node.ty.core, outer.clone());
    let to_first = |outer: Outer| Some(vec![(0, Term::Outer(outer))]);
    let entries = |k: usize, own: Option<Cotangent>| own.map(|own| (k, Term::Entries(own)));
    let is_matrix = |k: usize| !node.operands[k].ty.core.is_scalar();
    // The sum of the entries of U·Vᵀ, each times that of a matrix.
    let weighed = |matrix: Expr| outer.guarded((&outer.u * matrix.within(outer.band).dot(&outer.v)).sum());
    match node.op {
        Op::Transpose => to_first(own.t()),
        Op::Unary(Unary::Neg) => to_first(outer.with(-&outer.u)),
        _ if passes_on(&node.op) => to_first(own),
        _ if !core.is_compact() && !patterns::is_sparse(node) => None,

        Op::Sparse { .. } => Some(Vec::from_iter(entries(0, outer.at_pattern(y)))),
        Op::FromDiagonal(k) => {
            Some(Vec::from_iter(entries(0, outer.diagonal(k).map(|value| outer.guarded(value)))))
        }
        Op::Opaque | Op::Assume(Structure::DiagonallyDominant) => to_first(own),
        Op::Assume(structure) if !structure.mirrors() => to_first(own.within(structure.band(Band::FULL))),
        Op::Assume(_) | Op::Factor(_) => {
            let is_plain = node.op == Op::Assume(Structure::Symmetric);
            let once = |value: Expr| if is_plain { value } else { value.re().cast(core.ty) };
            let twice = outer.diagonal(0).map(|value| outer.guarded((-once(value)).on_diagonal(0, core)));
            let mirror = if is_plain {
                own.clone()
            } else {
                Outer { u: own.u.conj(), v: own.v.conj(), ..own.clone() }
            };
            let halves = [own, mirror.t()].map(|half| (0, Term::Outer(half.within(LOWER))));
            Some(halves.into_iter().chain(entries(0, twice)).collect())
        }
        Op::Binary(op @ (Binary::Add | Binary::Sub)) if is_matrix(0) && is_matrix(1) => {
            let second = if op == Binary::Sub { outer.with(-&outer.u) } else { own.clone() };
            Some(vec![(0, Term::Outer(own)), (1, Term::Outer(second))])
        }
        Op::Binary(Binary::Mul) if is_matrix(0) != is_matrix(1) => {
            let (matrix, scale) = if is_matrix(0) { (0, 1) } else { (1, 0) };
            let scaled = Term::Outer(outer.with(&outer.u * y.operand(scale)));
            Some(vec![(matrix, scaled), (scale, Term::Entries(weighed(y.operand(matrix))))])
        }
        Op::Binary(Binary::Div) if !is_matrix(1) => {
            let of_scale = Term::Entries(weighed(-y / y.operand(1)));
            Some(vec![(0, Term::Outer(outer.with(&outer.u / y.operand(1)))), (1, of_scale)])
        }
        Op::Product if outer.band.meet(core.band) == core.band => {
            let left = Outer { v: y.operand(1).dot(&outer.v), band: Band::FULL, ..own.clone() };
            let right = Outer { u: y.operand(0).t().dot(&outer.u), band: Band::FULL, ..own };
            Some(vec![(0, Term::Outer(left)), (1, Term::Outer(right))])
        }
        _ => None,
    }
}
