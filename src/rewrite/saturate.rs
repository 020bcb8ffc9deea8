//! Applies the rules until nothing is new or a limit is reached, and remembers which rules made each e-node.
//!
//! egg's own runner reads the clock, and its explanations cost more than the search.

use egg::{ENodeOrVar, Id, Language, PatternAst, Searcher, Subst};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::analysis::{Build, Graph};
use super::language::Node;
use super::rules::{From, RULES, Rule, RuleSet, To};

/// The most e-nodes of one segment, and the most passes over the rules.
const NODES: usize = 4000;
const PASSES: usize = 24;

/// A step that made no new e-node at the top: it proved a fact, or found two classes equal.
pub struct Finding {
    pub class: Id,
    /// The e-node that was matched, unless a fact was proved.
    pub replaced: Option<Node>,
    pub rules: RuleSet,
}

#[derive(Default)]
pub struct History {
    /// The rules that led to each e-node. Those as written have no entry.
    origins: FxHashMap<Node, RuleSet>,
    pub findings: Vec<Finding>,
    pub saturated: bool,
}

impl History {
    /// Adds to the rules that led to an e-node, unless it is as written.
    fn credit(&mut self, node: Node, rules: RuleSet) {
        self.origins.entry(node).and_modify(|origin| *origin |= if *origin == 0 { 0 } else { rules });
    }

    pub fn origin(&self, node: &Node) -> RuleSet {
        self.origins.get(node).copied().unwrap_or(0)
    }
}

pub fn canonical(graph: &Graph, node: &Node) -> Node {
    node.clone().map_children(|id| graph.find(id))
}

pub fn saturate(graph: &mut Graph) -> History {
    let mut search = Search {
        causes: vec![0; graph.nodes().len()],
        reached: Vec::new(),
        graph,
        history: History::default(),
    };
    search.rebuild();
    for _ in 0..PASSES {
        let mut changed = false;
        for (position, rule) in RULES.iter().enumerate() {
            let before = search.progress();
            search.run(rule, 1 << position);
            changed |= search.progress() != before;
            if !search.graph.clean || search.progress() != before {
                search.graph.rebuild();
            }
        }
        search.rebuild();
        search.history.saturated = !changed && !search.is_full();
        if !changed || search.is_full() {
            break;
        }
    }
    search.history
}

struct Search<'a> {
    graph: &'a mut Graph,
    /// The rules that led to each of [`Graph::nodes`].
    causes: Vec<RuleSet>,
    /// Derived e-nodes that a later rule found to be its own right side.
    reached: Vec<(Node, RuleSet)>,
    history: History,
}

impl Search<'_> {
    fn is_full(&self) -> bool {
        self.graph.nodes().len() >= NODES
    }

    /// Counts that change with every new e-node, merge or fact.
    fn progress(&self) -> [usize; 3] {
        [self.graph.nodes().len(), self.graph.number_of_classes(), self.history.findings.len()]
    }

    /// Merges make e-nodes equal. Of those, the oldest says where they came from.
    fn rebuild(&mut self) {
        self.graph.rebuild();
        let nodes = self.graph.nodes().iter().map(|node| canonical(self.graph, node));
        self.history.origins = nodes.zip(self.causes.iter().copied()).rev().collect();
        for (node, rules) in &self.reached {
            self.history.credit(canonical(self.graph, node), *rules);
        }
    }

    /// Applies one rule wherever it matches.
    fn run(&mut self, rule: &Rule, bit: RuleSet) {
        match &rule.from {
            From::Node(_, apply) => {
                let classes = self.graph.classes();
                let nodes: Vec<(Id, Node)> =
                    classes.flat_map(|class| class.iter().map(|node| (class.id, node.clone()))).collect();
                for (class, node) in nodes {
                    if self.is_full() {
                        break;
                    }
                    let equal = apply(self.graph, &node);
                    self.conclude(class, equal, bit, |_| vec![node]);
                }
            }
            From::Pattern(pattern) => {
                let variables = pattern.vars();
                for matches in pattern.search_with_limit(self.graph, 8 * NODES) {
                    for subst in &matches.substs {
                        if !self.is_full() && rule.allows(self.graph, matches.eclass, subst) {
                            let values = variables.iter().map(|var| subst[*var]);
                            let values: SmallVec<[Id; 4]> = values.collect();
                            let equal = self.right_side(rule, bit, matches.eclass, subst, &values);
                            self.conclude(matches.eclass, equal, bit, |graph| {
                                matched(graph, &pattern.ast, subst)
                            });
                        }
                    }
                }
            }
        }
    }

    /// What a match is equal to. A lemma adds to its facts instead.
    fn right_side(
        &mut self,
        rule: &Rule,
        bit: RuleSet,
        class: Id,
        subst: &Subst,
        values: &[Id],
    ) -> Option<Id> {
        match &rule.to {
            To::Pattern(to) => {
                let known = self.graph.nodes().len();
                let equal = self.graph.add_instantiation(to, subst);
                if known == self.graph.nodes().len()
                    && equal != self.graph.find(class)
                    && let Some(top) = matched(self.graph, to, subst).pop()
                {
                    self.history.credit(top.clone(), bit);
                    self.reached.push((top, bit));
                }
                return Some(equal);
            }
            To::Built(_, build) => return build(self.graph, values),
            To::Fact(_, prove) => {
                let proved = prove(&values.iter().map(|id| &self.graph[*id].data).collect::<Vec<_>>());
                let mut known = self.graph[class].data.clone();
                known.facts = known.facts.and(proved).completed(known.ty.core);
                if known.facts != self.graph[class].data.facts {
                    self.graph.set_analysis_data(class, known);
                    self.history.findings.push(Finding { class, replaced: None, rules: bit });
                }
            }
            To::Same => {}
        }
        None
    }

    /// Merges `equal` into `class`. What is new owes itself to this rule, and to those behind the matched e-nodes.
    fn conclude(
        &mut self,
        class: Id,
        equal: Option<Id>,
        bit: RuleSet,
        matched: impl FnOnce(&Graph) -> Vec<Node>,
    ) {
        let equal = equal.and_then(|equal| self.graph.retyped(equal, class));
        let equal = equal.filter(|equal| self.graph.find(*equal) != self.graph.find(class));
        let known = self.causes.len();
        if equal.is_none() && self.graph.nodes().len() == known {
            return;
        }
        let mut matched = matched(self.graph);
        let rules = matched.iter().fold(bit, |rules, node| rules | self.history.origin(node));
        self.causes.resize(self.graph.nodes().len(), rules);
        for node in &self.graph.nodes()[known..] {
            self.history.origins.entry(canonical(self.graph, node)).or_insert(rules);
        }
        let Some(equal) = equal else { return };
        if usize::from(equal) < known {
            self.history.findings.push(Finding { class, replaced: matched.pop(), rules });
        }
        self.graph.union(class, equal);
    }
}

/// The e-nodes that a match is made of, with its top one last.
fn matched(graph: &Graph, pattern: &PatternAst<Node>, subst: &Subst) -> Vec<Node> {
    let (mut classes, mut nodes): (Vec<Id>, _) = (Vec::new(), Vec::new());
    for part in pattern.iter() {
        classes.push(match part {
            ENodeOrVar::Var(var) => graph.find(subst[*var]),
            ENodeOrVar::ENode(node) => {
                let node = node.clone().map_children(|id| classes[usize::from(id)]);
                nodes.push(node.clone());
                // Until the next rebuild, a merge may hide an e-node.
                let Some(class) = graph.lookup(node) else { break };
                class
            }
        });
    }
    nodes
}
