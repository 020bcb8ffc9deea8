//! Facts that follow from one value standing in two places, which only the e-graph can see.

use super::guards::{SCALAR, SYMMETRIC};
use super::{Rule, lemma};
use crate::Structure;
use crate::graph::Facts;
use crate::rewrite::analysis::Known;

pub fn rules() -> Vec<Rule> {
    let symmetric = |_: &[&Known]| Facts::promised(Structure::Symmetric);
    let mut rules = vec![
        // Only semidefinite, whatever the shapes: nothing is known of the rank of A or X.
        lemma("gram", "(@ (t ?A) ?A)", "positive semidefinite", |_| Facts::of_gram()),
        lemma("gram", "(@ ?A (t ?A))", "positive semidefinite", |_| Facts::of_gram()),
        lemma("congruence", "(@ (@ (t ?X) ?M) ?X)", SAME_SIGN, |x| x[1].facts.congruent())
            .when("?M", SYMMETRIC),
        lemma("congruence", "(@ (@ ?X ?M) (t ?X))", SAME_SIGN, |x| x[1].facts.congruent())
            .when("?M", SYMMETRIC),
        lemma("symmetric-part", "(+ ?A (t ?A))", "symmetric", symmetric),
        lemma("symmetric-part", "(+ (t ?A) ?A)", "symmetric", symmetric),
        lemma("symmetric-part", "(+ ?A (t! ?A))", "symmetric", symmetric),
        lemma("symmetric-part", "(+ (t! ?A) ?A)", "symmetric", symmetric),
        lemma("square", "(* ?x ?x)", "nonnegative", |x| x[0].facts.of_square()),
    ];
    // The scale of a Gram matrix is often written on one factor.
    for by in ["*", "/"] {
        for pattern in ["(@ (by (t ?A) ?s) ?A)", "(@ (by ?A ?s) (t ?A))"] {
            let facts = |x: &[&Known]| Facts::of_gram().times(x[1].facts);
            let scaled =
                lemma("gram", &pattern.replace("by", by), "symmetric, and semidefinite if s >= 0", facts);
            rules.push(scaled.when("?s", SCALAR));
        }
    }
    rules
}

const SAME_SIGN: &str = "symmetric, and semidefinite if M is";
