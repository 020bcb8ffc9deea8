//! The rules, in a table for each topic.
//!
//! A rule may change rounding, never stability or meaning. So none distributes a product over a sum (but one, in
//! [`products`]), none cancels (0·x, x − x, A·A⁻¹, P·L·U), none moves a scale, none pivots on another matrix than the one
//! written, and none loses a failure.
//!
//! In a pattern `@` is the matrix product, `t` the transpose (`t!` one that must stay), and `+ - * /` are
//! elementwise.

mod guards;
mod inverses;
mod lemmas;
mod parts;
mod products;
mod transposes;

use std::sync::LazyLock;

use egg::{ENodeOrVar, Id, Pattern, PatternAst, Subst, Var};

use super::analysis::{Graph, Known};
use super::language::Node;
use crate::graph::Facts;
use guards::Guard;
pub use guards::for_solving;

/// The name of a rule that only reads what is written in other terms. It changes nothing, so no plan lists it.
pub const READING: &str = "";

/// The longest chain whose every order is tried in the e-graph, which grows with the cube of it.
pub const SHORT_CHAIN: u32 = 8;

pub static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let topics = [transposes::rules, lemmas::rules, inverses::rules, products::rules, parts::rules];
    let rules: Vec<Rule> = topics.iter().flat_map(|table| table()).collect();
    assert!(rules.len() <= RuleSet::BITS as usize);
    rules
});

/// Rules, each as the bit of its position in [`RULES`].
pub type RuleSet = u128;

pub struct Rule {
    /// Mirror images share a name.
    pub name: &'static str,
    pub from: From,
    pub to: To,
    guards: Vec<(Vec<Var>, Guard)>,
}

/// What a rule applies to.
pub enum From {
    Pattern(Pattern<Node>),
    /// Patterns cannot hold an operation's parameters. The function gives what a node is equal to, and the text
    /// says so for a plan's reader.
    Node(&'static str, fn(&mut Graph, &Node) -> Option<Id>),
}

/// What a rule concludes from a pattern. Functions take its variables, in order of first appearance.
pub enum To {
    Pattern(PatternAst<Node>),
    Built(&'static str, fn(&mut Graph, &[Id]) -> Option<Id>),
    Fact(&'static str, fn(&[&Known]) -> Facts),
    /// The left side has said it all.
    Same,
}

fn pattern(text: &str) -> Pattern<Node> {
    text.parse().unwrap_or_else(|fault| panic!("`{text}` is no pattern: {fault:?}"))
}

fn rule(name: &'static str, from: &str, to: &str) -> Rule {
    Rule { name, from: From::Pattern(pattern(from)), to: To::Pattern(pattern(to).ast), guards: Vec::new() }
}

fn built(
    name: &'static str,
    from: &str,
    to: &'static str,
    build: fn(&mut Graph, &[Id]) -> Option<Id>,
) -> Rule {
    Rule { name, from: From::Pattern(pattern(from)), to: To::Built(to, build), guards: Vec::new() }
}

fn lemma(name: &'static str, from: &str, is: &'static str, facts: fn(&[&Known]) -> Facts) -> Rule {
    Rule { name, from: From::Pattern(pattern(from)), to: To::Fact(is, facts), guards: Vec::new() }
}

fn procedure(name: &'static str, says: &'static str, apply: fn(&mut Graph, &Node) -> Option<Id>) -> Rule {
    Rule { name, from: From::Node(says, apply), to: To::Same, guards: Vec::new() }
}

impl Rule {
    /// Adds a condition on some variables. `?_` is the whole left side.
    fn when(mut self, variables: &str, guard: Guard) -> Rule {
        self.guards
            .push((variables.split(' ').map(|name| name.parse().expect("a variable")).collect(), guard));
        self
    }

    pub fn allows(&self, graph: &Graph, class: Id, subst: &Subst) -> bool {
        self.guards.iter().all(|(variables, guard)| {
            let known = variables.iter().map(|var| &graph[*subst.get(*var).unwrap_or(&class)].data);
            (guard.holds)(&known.collect::<smallvec::SmallVec<[_; 3]>>())
        })
    }

    /// The identity, and the facts that allow it.
    pub fn statement(&self) -> String {
        let from = match &self.from {
            From::Pattern(pattern) => formula(&pattern.ast, pattern.ast.root()),
            From::Node(says, _) => says.to_string(),
        };
        let identity = match &self.to {
            To::Pattern(to) => format!("{from} = {}", formula(to, to.root())),
            To::Built(to, _) => format!("{from} = {to}"),
            To::Fact(is, _) => format!("{from} is {is}"),
            To::Same => from,
        };
        let reason = |(variables, guard): &(Vec<Var>, Guard)| {
            let names: Vec<String> =
                variables.iter().map(|var| var.to_string().replace("?_", "it")).collect();
            Some(format!("{} {}", names.join(" and ").replace('?', ""), guard.words?))
        };
        let reasons: Vec<String> = self.guards.iter().filter_map(reason).collect();
        if reasons.is_empty() { identity } else { format!("{identity}, as {}", reasons.join(" and ")) }
    }
}

/// A pattern in the notation of a plan's formulas.
fn formula(pattern: &PatternAst<Node>, id: Id) -> String {
    let node = match &pattern[id] {
        ENodeOrVar::Var(var) => return var.to_string().replace('?', ""),
        ENodeOrVar::ENode(node) => node,
    };
    let is_call = |notation: &str| notation.ends_with(')');
    let operand = |id: &Id| match &pattern[*id] {
        ENodeOrVar::ENode(inner)
            if inner.head.notation().contains("_ ") && !is_call(node.head.notation()) =>
        {
            format!("({})", formula(pattern, *id))
        }
        _ => formula(pattern, *id),
    };
    let notation = node.head.notation();
    let gaps = notation.rsplitn(node.operands.len() + 1, '_').collect::<Vec<_>>().into_iter().rev();
    let operands = node.operands.iter().map(operand).chain([String::new()]);
    gaps.zip(operands).map(|(gap, operand)| format!("{gap}{operand}")).collect()
}
