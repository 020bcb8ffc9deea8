//! Cuts a program into segments, and rewrites each in an e-graph of its own. Time and memory are thus linear.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use egg::Id as Class;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::analysis::{Graph, Known, analyse};
use super::cost::Scale;
use super::extract::{Choice, Extracted, extract};
use super::language::{Head, Node};
use super::rules::RuleSet;
use super::saturate::{History, canonical, saturate};
use crate::graph::{Facts, Id, Op, Program, Writer};

/// The most terms of a segment, where a product or a solve counts for [`HEAVY`]. It has at least half as many.
/// That is room for three steps of a Kalman filter, whose e-graph still saturates.
const SEGMENT: usize = 400;
const HEAVY: usize = 10;
/// The longest run of operations, as in the transpose of the inverse of the factors of A, that each segment repeats.
const REPEATED: u8 = 4;

/// Whether any rule starts from this operation.
pub fn invites_rules(op: &Op) -> bool {
    matches!(
        op,
        Op::Product | Op::Solve { .. } | Op::Inverse(_) | Op::Transpose | Op::Slice { .. } | Op::Diagonal(_)
    )
}

pub struct Outcome {
    pub program: Program,
    /// What has been proved of each output.
    pub facts: Vec<Facts>,
    /// The rules that shaped some terms, each known by its fingerprint.
    pub rules: Vec<(u64, RuleSet)>,
    /// How many segments ended their search at a limit.
    pub cut_short: usize,
}

pub fn rewrite(program: &Program, scale: &Scale) -> Outcome {
    let mut pass = Pass::new(program, analyse(program), scale);
    let mut start = 0;
    while start < program.terms.len() {
        let end = pass.end_of_segment(start);
        pass.segment(start..end);
        start = end;
    }
    let outputs = program.outputs.iter().map(|id| pass.copy(*id)).collect();
    let facts = program.outputs.iter().map(|id| pass.known[*id].facts).collect();
    let fingerprints = pass.writer.fingerprints();
    let rules = pass.rules.iter().map(|(id, rules)| (id.map_or(0, |id| fingerprints[id]), *rules)).collect();
    Outcome { program: pass.writer.finish(outputs), facts, rules, cut_short: pass.cut_short }
}

struct Pass<'a> {
    program: &'a Program,
    scale: &'a Scale,
    known: Vec<Known>,
    /// Each term's last user, or `usize::MAX` for an output.
    last_use: Vec<Id>,
    /// Whether each segment that uses a term has it for itself, so that an inverse need never be formed.
    repeated: Vec<bool>,
    /// Whether elementwise work reads a term.
    read_by_entry: Vec<bool>,
    writer: Writer,
    new: Vec<Option<Id>>,
    rules: Vec<(Option<Id>, RuleSet)>,
    cut_short: usize,
}

/// A segment's e-graph, with the class and the e-node of each term in it, operands first.
#[derive(Default)]
struct Imported {
    graph: Graph,
    classes: FxHashMap<Id, Class>,
    written: Vec<(Id, Node)>,
}

impl<'a> Pass<'a> {
    fn new(program: &'a Program, known: Vec<Known>, scale: &'a Scale) -> Pass<'a> {
        let count = program.terms.len();
        let (mut last_use, mut run) = (vec![0; count], vec![0; count]);
        program.outputs.iter().for_each(|id| last_use[*id] = usize::MAX);
        for (id, term) in program.terms.iter().enumerate() {
            if matches!(term.op, Op::Transpose | Op::Inverse(_) | Op::Factor(_)) && last_use[id] != usize::MAX
            {
                run[id] = (run[term.operands[0]] + 1) % (REPEATED + 1);
            }
        }
        for (id, term) in program.terms.iter().enumerate().rev() {
            let until = if run[id] > 0 { last_use[id] } else { id };
            term.operands.iter().for_each(|operand| last_use[*operand] = until.max(last_use[*operand]));
        }
        let mut read_by_entry = vec![false; count];
        let elementwise = program.terms.iter().filter(|term| term.op.is_elementwise());
        elementwise.flat_map(|term| &term.operands).for_each(|operand| read_by_entry[*operand] = true);
        let (repeated, new) = (run.iter().map(|run| *run > 0).collect(), vec![None; count]);
        Pass {
            program,
            scale,
            known,
            last_use,
            repeated,
            read_by_entry,
            writer: Writer::default(),
            new,
            rules: Vec::new(),
            cut_short: 0,
        }
    }

    /// Cuts where fewest values cross, and if it can not within a chain, as no rule sees across the cut.
    fn end_of_segment(&self, start: Id) -> Id {
        let terms = &self.program.terms;
        let (mut load, mut crossing, mut best) = (0, BinaryHeap::new(), (usize::MAX, start));
        for (id, term) in terms.iter().enumerate().skip(start) {
            if load >= SEGMENT {
                return best.1;
            }
            load += if matches!(term.op, Op::Product | Op::Solve { .. }) { HEAVY } else { 1 };
            if !term.operands.is_empty() && !self.repeated[id] {
                crossing.push(Reverse(self.last_use[id]));
            }
            while crossing.peek().is_some_and(|Reverse(until)| *until <= id) {
                crossing.pop();
            }
            let harm = 2 * crossing.len() + 3 * usize::from(!term.op.is_elementwise());
            if 2 * load >= SEGMENT && harm <= best.0 {
                best = (harm, id + 1);
            }
        }
        terms.len()
    }

    /// Writes a term as it stands, unless it is written. Its operands are written, or repeated.
    fn copy(&mut self, id: Id) -> Id {
        self.new[id].unwrap_or_else(|| {
            let term = &self.program[id];
            let operands: SmallVec<[Id; 3]> =
                term.operands.iter().map(|operand| self.copy(*operand)).collect();
            let new = self.writer.add(term.op.clone(), &operands);
            self.writer.label(new, &term.label);
            *self.new[id].insert(new)
        })
    }

    fn segment(&mut self, range: Range<Id>) {
        let program = self.program;
        let own: Vec<Id> = range.clone().filter(|id| !self.repeated[*id]).collect();
        let reaches = |id: &Id| self.repeated[*id];
        if !own.iter().any(|id| invites_rules(&program[*id].op) || program[*id].operands.iter().any(reaches))
        {
            return own.into_iter().for_each(|id| _ = self.copy(id));
        }
        let mut imported = Imported::default();
        own.iter().for_each(|id| _ = self.import(&mut imported, *id, range.start));
        let history = saturate(&mut imported.graph);
        let roots: Vec<Id> = own.into_iter().filter(|id| self.last_use[*id] >= range.end).collect();
        self.choose(&imported, &history, &roots);
    }

    fn is_sealed(&self, id: Id) -> bool {
        let term = &self.program[id];
        // An empty sum is an exact zero, which no other order of a chain need give.
        let is_empty = |id: &Id| self.program[*id].ty.core.stored() == 0;
        // X + Xᵀ and X − Xᵀ are written to remove or to measure the rounding that keeps X from being symmetric.
        let meets_its_mirror = |x: Id| {
            let is_exact = matches!(self.program[x].op, Op::Assume(_)) || self.program[x].operands.is_empty();
            self.read_by_entry[id] && self.read_by_entry[x] && !is_exact
        };
        is_empty(&id)
            || term.operands.iter().any(is_empty)
            || term.op == Op::Transpose && meets_its_mirror(term.operands[0])
    }

    /// The class of a term. Its operands are imported, repeated or from an earlier segment, so this recurses little.
    fn import(&mut self, into: &mut Imported, id: Id, start: Id) -> Class {
        if let Some(class) = into.classes.get(&id) {
            return *class;
        }
        let term = &self.program[id];
        let node = if term.operands.is_empty() || id < start && !self.repeated[id] {
            let new = self.copy(id);
            let known = self.known[id].as_factor();
            into.graph.analysis.given.entry(new).or_insert(known);
            Node { head: Head::Given(new), operands: SmallVec::new() }
        } else {
            let head = if self.is_sealed(id) { Head::Sealed } else { Head::Op };
            let operands = term.operands.iter().map(|operand| self.import(into, *operand, start)).collect();
            Node { head: head(term.op.clone()), operands }
        };
        let class = into.graph.add(node.clone());
        into.classes.insert(id, class);
        into.written.push((id, node));
        class
    }

    /// Extracts the roots from a saturated e-graph, and writes them.
    fn choose(&mut self, imported: &Imported, history: &History, roots: &[Id]) {
        let graph = &imported.graph;
        let index: FxHashMap<Class, usize> =
            graph.classes().enumerate().map(|(k, class)| (class.id, k)).collect();
        let position = |class: Class| index[&graph.find(class)];
        let of_term = |id: &Id| position(imported.classes[id]);
        let written: Vec<Node> = imported.written.iter().map(|(_, node)| canonical(graph, node)).collect();
        let is_written: FxHashSet<&Node> = written.iter().collect();

        let (mut nodes, mut choices): (Vec<Vec<&Node>>, Vec<Vec<Choice>>) = (Vec::new(), Vec::new());
        for class in graph.classes() {
            let offer = |node| {
                let cost = self.cost(graph, &class.data, node, is_written.contains(node))?;
                Some((
                    node,
                    Choice { cost, operands: node.operands.iter().map(|id| position(*id)).collect() },
                ))
            };
            let offers: (Vec<_>, Vec<_>) = class.iter().filter_map(offer).unzip();
            nodes.push(offers.0);
            choices.push(offers.1);
        }
        let mut picks = vec![None; nodes.len()];
        for ((id, _), node) in imported.written.iter().zip(&written).rev() {
            picks[of_term(id)] = nodes[of_term(id)].iter().position(|offered| *offered == node);
        }
        let (Extracted { picks, order, .. }, finished) =
            extract(&choices, &roots.iter().map(of_term).collect::<Vec<_>>(), picks);
        self.cut_short += usize::from(!(finished && history.saturated));

        let chosen = |class: usize| picks[class].map(|pick| nodes[class][pick]);
        let mut new = vec![None; nodes.len()];
        for (class, node) in order.into_iter().filter_map(|class| Some((class, chosen(class)?))) {
            let operands: SmallVec<[Id; 3]> =
                node.operands.iter().filter_map(|id| new[position(*id)]).collect();
            new[class] = match node.head {
                Head::Given(id) => Some(id),
                Head::Whole => Some(operands[0]),
                _ => node.executed().map(|op| self.writer.add(op.clone(), &operands)),
            };
            self.rules.push((new[class], history.origin(node)));
        }
        for (id, _) in &imported.written {
            new[of_term(id)].into_iter().for_each(|new| self.writer.label(new, &self.program[*id].label));
            self.known[*id].facts = graph[imported.classes[id]].data.facts;
        }
        roots.iter().for_each(|id| self.new[*id] = new[of_term(id)]);
        for finding in &history.findings {
            let Some(node) = chosen(position(finding.class)) else { continue };
            let replaced = finding.replaced.as_ref().map(|replaced| canonical(graph, replaced));
            if replaced.is_none_or(|replaced| replaced != *node && is_written.contains(&replaced)) {
                self.rules.push((new[position(finding.class)], finding.rules));
            }
        }
    }

    /// The cost of an e-node, if it may be executed.
    fn cost(&self, graph: &Graph, result: &Known, node: &Node, is_written: bool) -> Option<u128> {
        if matches!(node.head, Head::Given(_) | Head::Whole) {
            return Some(0);
        }
        let operands: SmallVec<[&Known; 3]> = node.operands.iter().map(|id| &graph[*id].data).collect();
        let op = node.executed().filter(|op| is_written || may_introduce(op, &operands))?;
        Some(self.scale.cost(op, result, &operands) + u128::from(!is_written))
    }
}

/// Whether the rewriter may write an operation that the user has not.
fn may_introduce(op: &Op, operands: &[&Known]) -> bool {
    let is_sparse = |k: usize| operands[k].is_sparse();
    match op {
        Op::Transpose => true,
        // What was a solve must not become a product with an inverse, which is less stable.
        Op::Product | Op::SymmetricProduct if operands.iter().any(|known| known.is_inverse()) => false,
        // A sparse matrix is cheap only when it is applied to a vector.
        Op::Product if is_sparse(0) => !is_sparse(1) && operands[1].ty.core.cols == 1,
        _ => !(0..operands.len()).any(is_sparse),
    }
}
