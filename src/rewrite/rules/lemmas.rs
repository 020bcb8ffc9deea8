//! Facts that follow from one value standing in two places, which only the e-graph can see.

use super::guards::{Guard, HERMITIAN, REAL, SCALAR, SYMMETRIC};
use super::{Rule, lemma};
use crate::Structure;
use crate::graph::Facts;
use crate::rewrite::analysis::Known;

pub fn rules() -> Vec<Rule> {
    let words = ["symmetric", "symmetric, and semidefinite if M is", "symmetric, and semidefinite if s >= 0"];
    let real = of_adjoints("?A", SYMMETRIC, words).into_iter().map(|rule| rule.when("?_", REAL));
    let words = [
        "Hermitian",
        "Hermitian, and semidefinite if M is",
        "Hermitian if s is real, and semidefinite if s >= 0",
    ];
    real.chain(of_adjoints("(conj ?A)", HERMITIAN, words)).collect()
}

/// The lemmas, given how the conjugate of A is written. Nothing follows from the plain transpose of a complex matrix.
fn of_adjoints(
    conjugate: &str,
    self_adjoint: Guard,
    [hermitian, congruent, scaled]: [&'static str; 3],
) -> Vec<Rule> {
    let lemma = |name, from: &str, is, facts: fn(&[&Known]) -> Facts| {
        lemma(name, &from.replace("Ā", conjugate), is, facts)
    };
    let promised = |_: &[&Known]| Facts::promised(Structure::Hermitian);
    let mut rules = vec![
        // Only semidefinite, whatever the shapes: nothing is known of the rank of A.
        lemma("gram", "(@ (t Ā) ?A)", "positive semidefinite", |_| Facts::of_gram()),
        lemma("gram", "(@ ?A (t Ā))", "positive semidefinite", |_| Facts::of_gram()),
        lemma("congruence", "(@ (@ (t Ā) ?M) ?A)", congruent, |x| x[1].facts.congruent())
            .when("?M", self_adjoint),
        lemma("congruence", "(@ (@ ?A ?M) (t Ā))", congruent, |x| x[1].facts.congruent())
            .when("?M", self_adjoint),
        lemma("symmetric-part", "(+ ?A (t Ā))", hermitian, promised),
        lemma("symmetric-part", "(+ (t Ā) ?A)", hermitian, promised),
        lemma("symmetric-part", "(+ ?A (t! Ā))", hermitian, promised),
        lemma("symmetric-part", "(+ (t! Ā) ?A)", hermitian, promised),
        lemma("square", "(* ?A Ā)", "nonnegative", |x| x[0].facts.of_square()),
    ];
    // The scale of a Gram matrix is often written on one factor.
    for by in ["*", "/"] {
        for pattern in ["(@ (by (t Ā) ?s) ?A)", "(@ (by ?A ?s) (t Ā))"] {
            let facts = |x: &[&Known]| Facts::of_gram().times(x[1].facts, x[1].ty.core.ty);
            rules.push(lemma("gram", &pattern.replace("by", by), scaled, facts).when("?s", SCALAR));
        }
    }
    rules
}
