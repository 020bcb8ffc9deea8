//! Products. Scales, transposes and sums need no rule to join one gemm or gemv: lowering fuses them.

use super::guards::{
    CONFORMING, ENTRIES, HERMITIAN, IDENTITY, MATRIX, NO_SCALE, PLAIN, SCALAR, SHORT, SYMMETRIC, UPDATING,
};
use super::{READING, Rule, rule};

pub fn rules() -> Vec<Rule> {
    let mut rules = vec![
        // Either order has the error bound |A||B||C|. The mirror images of products give the other direction.
        rule("chain-order", "(@ (@ ?A ?B) ?C)", "(@ ?A (@ ?B ?C))")
            .when("?A ?B ?C", SHORT)
            .when("?A ?B ?C", NO_SCALE),
        // Exact: the zeros of I are never read.
        rule("identity", "(@ ?I ?A)", "?A").when("?I", IDENTITY),
        rule("identity", "(@ ?A ?I)", "?A").when("?I", IDENTITY),
        rule("one-triangle", "(@ ?A ?B)", "(sym@ ?A ?B)").when("?_", SYMMETRIC).when("?_", MATRIX),
        rule("one-triangle", "(@ ?A ?B)", "(sym@ ?A ?B)").when("?_", HERMITIAN).when("?_", MATRIX),
        // All exact. A sign may leave a chain, and a scale may turn with its matrix, where the lemmas look for it.
        rule("sign", "(@ (neg ?A) ?B)", "(neg (@ ?A ?B))"),
        rule("sign", "(@ ?A (neg ?B))", "(neg (@ ?A ?B))"),
        rule(READING, "(* ?s ?A)", "(* ?A ?s)").when("?s", SCALAR).when("?A", MATRIX),
        rule(READING, "(t (* ?A ?s))", "(* (t ?A) ?s)").when("?s", SCALAR),
        rule(READING, "(t (/ ?A ?s))", "(/ (t ?A) ?s)").when("?s", SCALAR),
    ];
    // The one distribution that keeps the error bound: A·B was rounded before it met I.
    let updates = [
        ("(@ (+ ?I (@ ?A ?B)) ?C)", "(+ ?C (@ ?A (@ ?B ?C)))"),
        ("(@ (- ?I (@ ?A ?B)) ?C)", "(- ?C (@ ?A (@ ?B ?C)))"),
        ("(@ (+ (@ ?A ?B) ?I) ?C)", "(+ (@ ?A (@ ?B ?C)) ?C)"),
        ("(@ (- (@ ?A ?B) ?I) ?C)", "(- (@ ?A (@ ?B ?C)) ?C)"),
        ("(@ ?C (+ ?I (@ ?A ?B)))", "(+ ?C (@ (@ ?C ?A) ?B))"),
        ("(@ ?C (- ?I (@ ?A ?B)))", "(- ?C (@ (@ ?C ?A) ?B))"),
        ("(@ ?C (+ (@ ?A ?B) ?I))", "(+ (@ (@ ?C ?A) ?B) ?C)"),
        ("(@ ?C (- (@ ?A ?B) ?I))", "(- (@ (@ ?C ?A) ?B) ?C)"),
    ];
    for (from, to) in updates {
        let update = |to: &str| {
            rule("low-rank-update", from, to)
                .when("?I", IDENTITY)
                .when("?I ?A ?B", CONFORMING)
                .when("?A ?B ?C", NO_SCALE)
                .when("?C", ENTRIES)
        };
        // If C holds such a factor too, as in Joseph's (I − KH)·P·(I − KH)ᵀ, each damps the other's error. That
        // needs one and the same C in both terms, so no rule may reorder it.
        let whole = to.replace("(@ ?B ?C)", "(@ ?B (whole ?C))").replace("(@ ?C ?A)", "(@ (whole ?C) ?A)");
        rules.extend([update(to).when("?C", PLAIN), update(&whole).when("?C", UPDATING)]);
    }
    rules
}
