//! Inverses, solves and their factorisations.
//!
//! Solves and inverses as written all become products with one abstract A⁻¹, take part in chains as such, and come
//! back as solves. Equal terms are one, so these share each factorisation with determinants and with each other.

use egg::Id;

use super::guards::{DOMINANT, FACTORED, ORTHOGONAL, PERMUTATION, SEMIDEFINITE, SPECIAL, for_solving};
use super::parts::slice;
use super::{READING, Rule, built, procedure, rule};
use crate::FailureKind;
use crate::graph::{Binary, Facts, Method, Op, Ty, Unary};
use crate::rewrite::analysis::{Build, Graph, Role};
use crate::rewrite::language::{Head, Node};

pub fn rules() -> Vec<Rule> {
    const SOLVE: &str = "solve(A, B)";
    const TRANSPOSED: &str = "solve_transposed(A, B)";
    const BY_BLOCKS: &str = "a solve for each block on the diagonal of A";
    let (left, transposed) = ("(@ (inv ?A) ?B)", "(@ (t (inv ?A)) ?B)");
    vec![
        procedure(READING, "", as_inverse),
        // A solve is backward stable, where a product with a computed inverse is not.
        built("solve", left, SOLVE, |graph, x| general_solve(graph, x, false)),
        built("solve-transposed", transposed, TRANSPOSED, |graph, x| general_solve(graph, x, true)),
        // With either fact, elimination is stable with no pivoting.
        built("definite-solve", left, SOLVE, |graph, x| Some(special_solve(graph, x, false)))
            .when("?A", SEMIDEFINITE)
            .when("?A", SPECIAL),
        built("dominant-solve", left, SOLVE, |graph, x| Some(special_solve(graph, x, false)))
            .when("?A", DOMINANT)
            .when("?A", SPECIAL),
        built("dominant-solve", transposed, TRANSPOSED, |graph, x| Some(special_solve(graph, x, true)))
            .when("?A", DOMINANT)
            .when("?A", SPECIAL),
        // The two halves of a Cholesky solve. Apart, they make XᵀA⁻¹X a Gram matrix at half the price.
        built("cholesky-halves", "(inv ?A)", "inverse(L)' @ inverse(L) with L = cholesky(A)", halves)
            .when("?A", SEMIDEFINITE),
        procedure("explicit-inverse", "an inverse that is needed comes from the cheapest factors", explicit),
        // The product is singular exactly if a factor is, and is no longer rounded before it is solved with.
        built("inverse-of-product", "(inv (@ ?A ?B))", "inverse(B) @ inverse(A)", of_product)
            .when("?A ?B", FACTORED),
        rule("permutation-inverse", "(inv ?P)", "(t ?P)").when("?P", PERMUTATION),
        built("orthogonal-inverse", "(inv ?Q)", "Q'", orthogonal).when("?Q", ORTHOGONAL),
        built("block-diagonal", left, BY_BLOCKS, |graph, x| block_diagonal(graph, x, false)),
        built("block-diagonal", transposed, BY_BLOCKS, |graph, x| block_diagonal(graph, x, true)),
    ]
}

fn as_inverse(graph: &mut Graph, node: &Node) -> Option<Id> {
    let (Op::Solve { method, .. } | Op::Inverse(method)) = *node.op()? else { return None };
    let a = graph.forms(node.operands[0], &Op::Factor(method)).next()?[0];
    let mut inverse = graph.inv(a);
    let Op::Solve { transposed, .. } = *node.op()? else { return Some(inverse) };
    if transposed {
        inverse = graph.op(Op::Transpose, &[inverse]);
    }
    Some(graph.op(Op::Product, &[inverse, node.operands[1]]))
}

fn best_method(graph: &Graph, a: Id) -> Method {
    Method::best(graph[a].data.ty.core, for_solving(graph[a].data.facts))
}

fn solve(graph: &mut Graph, method: Method, x: &[Id], transposed: bool) -> Id {
    let factor = graph.op(Op::Factor(method), &[x[0]]);
    graph.op(Op::Solve { method, transposed }, &[factor, x[1]])
}

/// Where facts call for another solver, the general one is offered only if its factors are there to share.
fn general_solve(graph: &mut Graph, x: &[Id], transposed: bool) -> Option<Id> {
    let method = Method::best(graph[x[0]].data.ty.core, Facts::default());
    let is_there = graph.lookup(Node::new(Op::Factor(method), &x[..1])).is_some();
    (is_there || method == best_method(graph, x[0])).then(|| solve(graph, method, x, transposed))
}

fn special_solve(graph: &mut Graph, x: &[Id], transposed: bool) -> Id {
    solve(graph, best_method(graph, x[0]), x, transposed)
}

fn halves(graph: &mut Graph, x: &[Id]) -> Option<Id> {
    graph[x[0]].data.ty.core.ty.is_real().then_some(())?;
    let method = Some(best_method(graph, x[0])).filter(|method| *method == Method::Cholesky)?;
    let factor = graph.op(Op::Factor(method), &x[..1]);
    let l = graph.op(Op::Part(method, 0), &[factor]);
    let half = graph.inv(l);
    let mirrored = graph.op(Op::Transpose, &[half]);
    Some(graph.op(Op::Product, &[mirrored, half]))
}

/// Forms an inverse in every way that its class allows, if the program forms it at all.
fn explicit(graph: &mut Graph, node: &Node) -> Option<Id> {
    (node.head == Head::Inv).then_some(())?;
    let class = graph.lookup(node.clone())?;
    let is_formed = |class: Id| graph[class].iter().any(|node| matches!(node.op(), Some(Op::Inverse(_))));
    let mirror = graph.lookup(Node::new(Op::Transpose, &[class]));
    (is_formed(class) || mirror.is_some_and(is_formed)).then_some(())?;
    let method = best_method(graph, node.operands[0]);
    let factor = graph.op(Op::Factor(method), &node.operands);
    Some(graph.op(Op::Inverse(method), &[factor]))
}

/// Whether no entry is NaN or infinite.
fn is_finite(graph: &mut Graph, x: Id) -> Id {
    let magnitudes = graph.op(Op::Unary(Unary::Abs), &[x]);
    let largest = graph.op(Op::Reduce(Binary::Max), &[magnitudes]);
    let infinity = graph.op(Op::fill(f64::INFINITY, graph[x].data.ty.core.ty.real(), 1, 1), &[]);
    graph.op(Op::Binary(Binary::Lt), &[largest, infinity])
}

/// `x` where `fine` holds, and NaN elsewhere. Known zeros stay.
fn or_nan(graph: &mut Graph, fine: Id, x: Id) -> Id {
    let ty = graph[x].data.ty.core.ty;
    let [one, nan] = [1.0, f64::NAN].map(|value| graph.op(Op::fill(value, ty, 1, 1), &[]));
    let factor = graph.op(Op::Select { whole: false }, &[fine, one, nan]);
    graph.op(Op::Binary(Binary::Mul), &[x, factor])
}

/// The inverse of a part of a matrix that was to be factored. Elimination would have carried a NaN anywhere in the
/// part to a pivot, and failed. Substitution sees only the diagonal, so the NaN is put there.
fn checked_inverse(graph: &mut Graph, part: Id) -> Id {
    let is_cholesky = |id: Id| {
        graph[id]
            .iter()
            .any(|node| matches!(node.op(), Some(Op::Part(Method::Cholesky | Method::BandCholesky, _))))
    };
    let has_failed_already =
        is_cholesky(part) || graph.forms(part, &Op::Transpose).any(|x| is_cholesky(x[0]));
    let known = &graph[part].data;
    if !known.is_triangular() || known.ty.core.is_diagonal() || has_failed_already {
        return graph.inv(part);
    }
    let fine = is_finite(graph, part);
    let checked = or_nan(graph, fine, part);
    graph.inv(checked)
}

fn of_product(graph: &mut Graph, x: &[Id]) -> Option<Id> {
    let product = graph.op(Op::Product, x);
    let invert = if graph[product].data.is_triangular() { Graph::inv } else { checked_inverse };
    let inverses = [x[1], x[0]].map(|factor| invert(graph, factor));
    Some(graph.op(Op::Product, &inverses))
}

/// Qᴴ, which fails and is all NaN, as the inverse would be, if Q is not finite.
fn orthogonal(graph: &mut Graph, x: &[Id]) -> Option<Id> {
    let fine = is_finite(graph, x[0]);
    let [zero, failed] =
        [0, FailureKind::NotFinite.code()].map(|code| graph.op(Op::fill(code.into(), Ty::Status, 1, 1), &[]));
    let status = graph.op(Op::Select { whole: true }, &[fine, zero, failed]);
    let is_complex = graph[x[0]].data.ty.core.ty.is_complex();
    let conjugate = if is_complex { graph.op(Op::Unary(Unary::Conj), &x[..1]) } else { x[0] };
    let transposed = graph.op(Op::Transpose, &[conjugate]);
    let checked = or_nan(graph, fine, transposed);
    Some(graph.op(Op::Fail, &[checked, status]))
}

/// The blocks down the diagonal of a matrix, if they are square and all others are zero.
fn diagonal_blocks(graph: &Graph, node: &Node) -> Option<Vec<Id>> {
    let Op::Block { across } = *node.op()? else { return None };
    let in_place = |(position, id): (usize, &Id)| {
        let known = &graph[*id].data;
        match position % (across + 1) {
            0 => known.ty.core.rows == known.ty.core.cols && !known.is_sparse(),
            // Only a zero with no operands is sure not to have failed.
            _ => known.role == Role::Zero,
        }
    };
    let holds = across > 1
        && node.operands.len() == across * across
        && node.operands.iter().enumerate().all(in_place);
    holds.then(|| node.operands.iter().step_by(across + 1).copied().collect())
}

fn block_diagonal(graph: &mut Graph, x: &[Id], transposed: bool) -> Option<Id> {
    let blocks = graph[x[0]].iter().find_map(|node| diagonal_blocks(graph, node))?;
    let (cols, mut row) = (graph[x[1]].data.ty.core.cols, 0);
    let mut solve = |block: Id| {
        let rows = graph[block].data.ty.core.rows;
        let (inverse, part) = (checked_inverse(graph, block), slice(graph, x[1], [(row, rows), (0, cols)]));
        let inverse = if transposed { graph.op(Op::Transpose, &[inverse]) } else { inverse };
        row += rows;
        graph.op(Op::Product, &[inverse, part])
    };
    let parts: Vec<Id> = blocks.into_iter().map(&mut solve).collect();
    // A block that fails leaves NaN in its own rows, and the system must have it in all.
    let whole = graph.op(Op::Block { across: 1 }, &parts);
    let (finite, failed) = (is_finite(graph, whole), graph.op(Op::Failed, &[whole]));
    let sound = graph.op(Op::Unary(Unary::Not), &[failed]);
    let fine = graph.op(Op::Binary(Binary::Or), &[finite, sound]);
    Some(or_nan(graph, fine, whole))
}
