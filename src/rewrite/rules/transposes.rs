//! Transposes. These rules change no bit, but where symmetry holds only to rounding.

use egg::Id;
use smallvec::SmallVec;

use super::guards::{HERMITIAN, SYMMETRIC, UNPIVOTED};
use super::{READING, Rule, procedure, rule};
use crate::graph::Op;
use crate::rewrite::analysis::{Build, Graph};
use crate::rewrite::language::Node;

pub fn rules() -> Vec<Rule> {
    vec![
        rule("transpose-twice", "(t (t ?A))", "?A"),
        rule("symmetric-transpose", "(t ?A)", "?A").when("?A", SYMMETRIC),
        // Every product gets its mirror image. So a transposed subexpression is found to be a common one, and a
        // rule about a left factor serves for a right one.
        rule("transpose-product", "(@ ?A ?B)", "(t (@ (t ?B) (t ?A)))"),
        rule("transpose-inverse", "(inv (t ?A))", "(t (inv ?A))").when("?A", UNPIVOTED),
        // An adjoint has one spelling, which the lemmas look for.
        rule(READING, "(conj (t ?A))", "(t (conj ?A))"),
        rule("conjugate-twice", "(conj (conj ?A))", "?A"),
        rule("hermitian-adjoint", "(t (conj ?A))", "?A").when("?A", HERMITIAN),
        procedure("transpose-determinant", "det(A') = det(A)", determinant),
        procedure("transpose-elementwise", "f(A, B)' = f(A', B')", elementwise),
    ]
}

/// The same for its sign and logarithm.
fn determinant(graph: &mut Graph, node: &Node) -> Option<Id> {
    let op @ (Op::Det(method) | Op::DetSign(method) | Op::LogAbsDet(method)) = node.op()? else {
        return None;
    };
    (!method.pivots()).then_some(())?;
    let a = graph.forms(node.operands[0], &Op::Factor(*method)).next()?[0];
    let mirror = graph.forms(a, &Op::Transpose).next()?[0];
    let factor = graph.op(Op::Factor(*method), &[mirror]);
    Some(graph.op(op.clone(), &[factor]))
}

/// Finds the other side only if it is there already, since a long sum would otherwise be mirrored term by term.
fn elementwise(graph: &mut Graph, node: &Node) -> Option<Id> {
    let transposed = |id: &Id| match graph[*id].data.is_symmetric() {
        true => Some(*id),
        false => graph.lookup(Node::new(Op::Transpose, &[*id])),
    };
    let op = node.op().filter(|op| op.is_elementwise())?;
    let operands: SmallVec<[Id; 3]> = node.operands.iter().map(transposed).collect::<Option<_>>()?;
    let mirrored =
        graph.lookup(Node::new(op.clone(), &operands)).filter(|_| operands[..] != node.operands[..])?;
    Some(graph.add(Node::new(Op::Transpose, &[mirrored])))
}
