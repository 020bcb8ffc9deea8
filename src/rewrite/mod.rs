//! Chooses *what* to compute: the order of products, the solver, and what is shared.
//!
//! A program is cut into [`segment`]s. Each becomes an e-graph over the [`language`], to which the [`rules`] add
//! every equal form that they know, guarded by the facts of the [`analysis`]. From those, [`extract`] picks the
//! forms of least [`cost`]. Only long [`chains`] are ordered beforehand, and only the [`sharing`] of an LU between a
//! matrix and its transpose comes afterwards.
//!
//! Each output keeps its type, and fails in the same systems. Nothing here knows of kernels or devices, or reads a
//! clock, so a program is always rewritten alike.

mod analysis;
mod chains;
mod cost;
mod extract;
mod language;
mod rules;
mod saturate;
mod segment;
mod sharing;

use smallvec::SmallVec;

use crate::Structure;
use crate::graph::{Facts, Method, Op, Program};
use analysis::{Known, analyse};
use cost::Scale;
use extract::Cost;
use rules::{READING, RULES, for_solving};

const LONG_CHAIN: &str = "long-chain-order";
const SHARED_LU: &str = "shared-lu";
/// The most promises that a plan suggests.
const SUGGESTIONS: usize = 4;

/// A rule that shaped the result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applied {
    /// The rule's name.
    pub rule: &'static str,
    /// The identity, and the fact that allowed it.
    pub because: String,
    /// The fingerprints of the terms that it made, where those are known.
    pub sites: Vec<u64>,
}

/// A program with the same outputs, in the same order, at no greater cost.
pub struct Rewritten {
    pub program: Program,
    pub applied: Vec<Applied>,
    /// Remarks for the plan's reader.
    pub notes: Vec<String>,
    /// What has been proved of each output.
    pub facts: Vec<Facts>,
}

/// The program as written, with equal terms merged.
pub fn unchanged(program: &Program) -> Rewritten {
    let program = program.transform(|writer, id, operands| writer.add(program[id].op.clone(), operands));
    let facts = vec![Facts::default(); program.outputs.len()];
    Rewritten { program, applied: Vec::new(), notes: Vec::new(), facts }
}

pub fn rewrite(program: &Program) -> Rewritten {
    let mut result = unchanged(program);
    let written = &result.program;
    let (scale, known) = (Scale::of(written), analyse(written));
    if !written.terms.iter().any(|term| segment::invites_rules(&term.op)) {
        return Rewritten { facts: written.outputs.iter().map(|id| known[*id].facts).collect(), ..result };
    }
    let before = totals(written, &known, &scale);
    let ordered = chains::order(written, &known, &scale);
    let search = |weights: &Scale| {
        let outcome = segment::rewrite(ordered.as_ref().unwrap_or(written), weights);
        (totals(&outcome.program, &analyse(&outcome.program), &scale), outcome)
    };
    let (mut after, mut outcome) = search(&scale);
    // A solver that saves pivoting takes a few more flops at small orders, which the rest has to pay for.
    if after.0 > before.0 {
        (after, outcome) = search(&scale.without_pivoting());
    }

    // No segment comes out dearer, but two may decide differently about what they could share.
    if after < before {
        let because = "the cheapest order of a long chain, by dynamic programming".into();
        result.applied.extend(ordered.map(|_| Applied { rule: LONG_CHAIN, because, sites: Vec::new() }));
        for (bit, rule) in RULES.iter().enumerate().filter(|(_, rule)| rule.name != READING) {
            let sites =
                outcome.rules.iter().filter(|(_, rules)| rules >> bit & 1 == 1).map(|(site, _)| *site);
            match (
                sites.collect::<Vec<_>>(),
                result.applied.iter_mut().find(|applied| applied.rule == rule.name),
            ) {
                (sites, _) if sites.is_empty() => {}
                (sites, Some(applied)) => applied.sites.extend(sites),
                (sites, None) => {
                    result.applied.push(Applied { rule: rule.name, because: rule.statement(), sites })
                }
            }
        }
        result.program = outcome.program;
    }
    if let Some(shared) = sharing::share_with_transposes(&result.program) {
        let because = "one LU serves A and A', with pivots that do not depend on how either is scaled".into();
        result.applied.push(Applied { rule: SHARED_LU, because, sites: Vec::new() });
        result.program = shared;
    }
    if outcome.cut_short > 0 {
        result.notes.push("The search reached its limit. This is the best plan that it had found.".into());
    }
    result.notes.extend(suggestions(&result.program));
    Rewritten { facts: outcome.facts, ..result }
}

/// The name of every rule.
#[cfg(feature = "__internals")]
pub fn rule_names() -> impl Iterator<Item = &'static str> {
    RULES.iter().map(|rule| rule.name).filter(|name| *name != READING).chain([LONG_CHAIN, SHARED_LU])
}

/// A program's arithmetic, and its whole cost.
fn totals(program: &Program, known: &[Known], scale: &Scale) -> (Cost, Cost) {
    program.terms.iter().zip(known).fold((0, 0), |(arithmetic, cost), (term, result)| {
        let operands: SmallVec<[&Known; 3]> = term.operands.iter().map(|id| &known[*id]).collect();
        (
            arithmetic + scale.arithmetic(&term.op, result, &operands),
            cost + scale.cost(&term.op, result, &operands),
        )
    })
}

/// For each matrix that is solved with, the promises that would give it a cheaper solver.
fn suggestions(program: &Program) -> Vec<String> {
    let mut factors: Vec<_> = (program.terms.iter())
        .filter(|term| matches!(term.op, Op::Solve { .. } | Op::Inverse(_)))
        .map(|term| term.operands[0])
        .collect();
    factors.sort_unstable();
    factors.dedup();
    let suggest = |factor: usize| {
        let (Op::Factor(method), &[a]) = (&program[factor].op, &program[factor].operands[..]) else {
            return None;
        };
        let core = program[a].ty.core;
        let cheaper = |promise: Structure| {
            let other = Method::best(core, for_solving(Facts::promised(promise)));
            let name = other.algorithm().filter(|_| other.factor_flops(core) < method.factor_flops(core))?;
            Some(format!("`assume(Structure::{promise:?})` would give {name:?}"))
        };
        let promises = [Structure::PositiveDefinite, Structure::DiagonallyDominant];
        let offers: Vec<String> = promises.into_iter().filter_map(cheaper).collect();
        let matrix = if program[a].operands.is_empty() || program[a].label.is_some() {
            program.name(a)
        } else {
            format!("a {}x{} matrix", core.rows, core.cols)
        };
        let now = method.algorithm().filter(|_| !offers.is_empty())?;
        Some(format!("The solver for {matrix} is {now:?}. If it is true, {}.", offers.join(", and ")))
    };
    factors.into_iter().filter_map(suggest).take(SUGGESTIONS).collect()
}
