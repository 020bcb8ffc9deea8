//! Only the needed part of a product or a sum. Each entry that is kept is computed as it was.

use egg::Id;
use smallvec::SmallVec;

use super::guards::{CLOSED, ENTRIES};
use super::{Rule, built, procedure, rule};
use crate::graph::{Binary, Op};
use crate::rewrite::analysis::{Build, Graph, Role};
use crate::rewrite::language::Node;

pub fn rules() -> Vec<Rule> {
    vec![
        rule("trace-of-product", "(sum (diag (@ ?A ?B)))", "(sum (* ?A (t ?B)))")
            .when("?A ?B", CLOSED)
            .when("?A ?B", ENTRIES),
        built(
            "diagonal-of-product",
            "(diag (@ ?A ?B))",
            "each row of A times its own column of B",
            diagonal_of_product,
        )
        .when("?A ?B", CLOSED)
        .when("?A ?B", ENTRIES),
        procedure(
            "other-diagonal",
            "a diagonal of a product is the main one of a square part",
            other_diagonal,
        ),
        procedure("part-of-product", "(A @ B)[i, j] = A[i, :] @ B[:, j]", of_product),
        procedure("part-of-elementwise", "f(A, B)[i, j] = f(A[i, j], B[i, j])", of_elementwise),
        procedure("part-of-transpose", "A'[i, j] = A[j, i]'", of_transpose),
        procedure("part-of-inverse", "inverse(A)[:, j] = inverse(A) @ I[:, j]", of_inverse),
    ]
}

/// The longest side for [`Op::ProductDiagonal`], which one team computes. Row sums can be split among many.
const SHORT_SIDE: usize = 1024;

fn diagonal_of_product(graph: &mut Graph, x: &[Id]) -> Option<Id> {
    let [core, other] = [x[0], x[1]].map(|id| graph[id].data.ty.core);
    if core.is_dense() && other.is_dense() && core.rows.max(core.cols) <= SHORT_SIDE {
        return Some(graph.op(Op::ProductDiagonal, x));
    }
    let (transposed, ones) =
        (graph.op(Op::Transpose, &[x[1]]), graph.op(Op::fill(1.0, core.ty, core.cols, 1), &[]));
    let terms = graph.op(Op::Binary(Binary::Mul), &[x[0], transposed]);
    Some(graph.op(Op::Product, &[terms, ones]))
}

fn other_diagonal(graph: &mut Graph, node: &Node) -> Option<Id> {
    let (&Op::Diagonal(k), x) = (node.op()?, *node.operands.first()?) else { return None };
    graph.forms(x, &Op::Product).next()?;
    let len = graph[graph.lookup(node.clone())?].data.ty.core.rows;
    let square = slice(graph, x, [(k.min(0).unsigned_abs(), len), (k.max(0).unsigned_abs(), len)]);
    Some(graph.op(Op::Diagonal(0), &[square]))
}

/// Rows and columns, each as a start and a length.
type Patch = [(usize, usize); 2];

/// The operand and the patch of a slice.
fn as_slice(node: &Node) -> Option<(Id, Patch)> {
    let Op::Slice { row, col, rows, cols } = *node.op()? else { return None };
    Some((node.operands[0], [(row, rows), (col, cols)]))
}

pub fn slice(graph: &mut Graph, x: Id, [(row, rows), (col, cols)]: Patch) -> Id {
    let core = graph[x].data.ty.core;
    if (rows, cols) == (core.rows, core.cols) {
        x
    } else {
        graph.op(Op::Slice { row, col, rows, cols }, &[x])
    }
}

/// Applies `part` to every form of a class, so that all the results are one, and gives that.
fn through(
    graph: &mut Graph,
    node: &Node,
    mut part: impl FnMut(&mut Graph, &Op, &[Id]) -> Option<Id>,
) -> Option<Id> {
    let (whole, class) = (node.operands[0], graph.lookup(node.clone())?);
    let mut found = None;
    for form in graph[whole].nodes.clone() {
        let equal = form.op().and_then(|op| part(graph, op, &form.operands));
        if let Some(equal) = equal.and_then(|equal| graph.retyped(equal, class)) {
            graph.union(*found.get_or_insert(equal), equal);
        }
    }
    found
}

fn of_product(graph: &mut Graph, node: &Node) -> Option<Id> {
    let (_, [rows, cols]) = as_slice(node)?;
    through(graph, node, |graph, op, x| {
        let (Op::Product, &[a, b]) = (op, x) else { return None };
        let inner = (0, graph[a].data.ty.core.cols);
        let (a, b) = (factor_part(graph, a, [rows, inner])?, factor_part(graph, b, [inner, cols])?);
        Some(graph.op(Op::Product, &[a, b]))
    })
}

/// A slice of a factor. One of a band might lose sight of zeros, which infinities would then turn into NaN.
fn factor_part(graph: &mut Graph, x: Id, patch: Patch) -> Option<Id> {
    let known = &graph[x].data;
    let is_whole = (patch[0].1, patch[1].1) == (known.ty.core.rows, known.ty.core.cols);
    (is_whole || known.ty.core.is_dense() && !known.is_sparse()).then(|| slice(graph, x, patch))
}

fn of_elementwise(graph: &mut Graph, node: &Node) -> Option<Id> {
    let view = node.op().filter(|op| matches!(op, Op::Slice { .. } | Op::Diagonal(_)))?;
    let [part, whole] = [graph.lookup(node.clone())?, node.operands[0]].map(|id| graph[id].data.ty.core);
    if whole.is_scalar() || 2 * part.nonzeros() > whole.nonzeros() {
        return None;
    }
    through(graph, node, |graph, op, x| {
        let keeps_zeros = matches!(op, Op::Binary(Binary::Add | Binary::Sub));
        let fits =
            |id: &Id| !graph[*id].data.is_sparse() && (keeps_zeros || graph[*id].data.ty.core.is_dense());
        if !op.is_elementwise() || !x.iter().all(fits) {
            return None;
        }
        let part =
            |id: &Id| if graph[*id].data.ty.core.is_scalar() { *id } else { graph.op(view.clone(), &[*id]) };
        let parts: SmallVec<[Id; 3]> = x.iter().map(part).collect();
        Some(graph.op(op.clone(), &parts))
    })
}

fn of_transpose(graph: &mut Graph, node: &Node) -> Option<Id> {
    let (x, [rows, cols]) = as_slice(node)?;
    let transposed = graph.forms(x, &Op::Transpose).next()?[0];
    let part = slice(graph, transposed, [cols, rows]);
    Some(graph.op(Op::Transpose, &[part]))
}

fn of_inverse(graph: &mut Graph, node: &Node) -> Option<Id> {
    let (x, [rows, cols]) = as_slice(node)?;
    let core = graph[x].data.ty.core;
    if graph[x].data.role != Role::Inverse || cols.1 == core.cols {
        return None;
    }
    let identity = graph.op(Op::Eye { ty: core.ty, n: core.rows }, &[]);
    let units = slice(graph, identity, [(0, core.rows), cols]);
    let units = graph.op(Op::Densify, &[units]);
    let columns = graph.op(Op::Product, &[x, units]);
    Some(slice(graph, columns, [rows, (0, cols.1)]))
}
