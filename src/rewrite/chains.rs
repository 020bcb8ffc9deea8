//! Orders the chains that are too long for the e-graph, by dynamic programming.
//!
//! A chain is a tree of products, solves and transposes whose inner results have no other use. Its factors are what
//! hangs from that tree, each perhaps transposed or inverted. A matrix and the diagonal one that scales it are one
//! factor.

use rustc_hash::FxHashMap;

use super::analysis::{Known, Role};
use super::cost::Scale;
use super::extract::Cost;
use super::rules::SHORT_CHAIN;
use crate::graph::{Id, Method, Op, Program, Writer};

/// Up to this many factors every order is weighed, in cubic time.
const EXHAUSTIVE: usize = 64;
/// A longer chain is grown from an anchor (an end, or its narrowest point) by at most this many factors at a time.
const REACH: usize = 6;

#[derive(Clone, Copy)]
struct Factor {
    /// The matrix, or its factorisation if it is inverted.
    term: Id,
    transposed: bool,
    inverted: Option<Method>,
}

/// A run of factors, from the first to before the second.
type Span = (usize, usize);

struct Best {
    known: Known,
    cost: Cost,
    split: usize,
}

struct Chain {
    factors: Vec<Factor>,
    spans: FxHashMap<Span, Best>,
}

/// The program with its long chains in their cheapest order, if any of them gains.
pub fn order(program: &Program, known: &[Known], scale: &Scale) -> Option<Program> {
    let uses = program.uses();
    let mut inner = vec![false; program.terms.len()];
    let mut chains: FxHashMap<Id, Chain> = FxHashMap::default();
    for id in (0..program.terms.len()).rev() {
        if inner[id] || known[id].factors <= SHORT_CHAIN || !is_link(&program[id].op) {
            continue;
        }
        let (factors, links) = flatten(program, known, &uses, id);
        let operands =
            |id: &Id| program[*id].operands.iter().map(|operand| &known[*operand]).collect::<Vec<_>>();
        let written: Cost =
            links.iter().map(|id| scale.cost(&program[*id].op, &known[*id], &operands(id))).sum();
        links.iter().for_each(|link| inner[*link] = true);
        let chain = Chain::solve(factors, known, scale);
        let whole = chain.spans.get(&(0, chain.factors.len()));
        if whole.is_some_and(|whole| whole.cost < written && whole.known.ty == known[id].ty) {
            chains.insert(id, chain);
        }
    }
    let mut new = vec![0; program.terms.len()];
    (!chains.is_empty()).then(|| {
        program.transform(|writer, id, operands| {
            new[id] = match chains.get(&id) {
                Some(chain) => chain.write(writer, &new),
                None => writer.add(program[id].op.clone(), operands),
            };
            new[id]
        })
    })
}

fn is_link(op: &Op) -> bool {
    matches!(op, Op::Product | Op::Solve { .. } | Op::Transpose)
}

/// The factors of the chain that ends in `root`, from the left, and the terms that join them.
fn flatten(program: &Program, known: &[Known], uses: &[usize], root: Id) -> (Vec<Factor>, Vec<Id>) {
    let (mut factors, mut links) = (Vec::new(), Vec::new());
    let mut pending = vec![Factor { term: root, transposed: false, inverted: None }];
    while let Some(factor) = pending.pop() {
        let term = &program[factor.term];
        let part = |k: usize| Factor { term: term.operands[k], ..factor };
        let is_own = factor.term == root || uses[factor.term] == 1;
        let mut parts = match term.op {
            _ if term.operands.iter().any(|operand| program[*operand].ty.core.stored() == 0) => vec![],
            Op::Product | Op::Solve { .. } if term.operands.iter().any(|x| known[*x].is_scale()) => vec![],
            Op::Inverse(method) => vec![Factor { inverted: Some(method), ..part(0) }],
            Op::Transpose if is_own || matches!(program[term.operands[0]].op, Op::Inverse(_)) => {
                vec![Factor { transposed: !factor.transposed, ..part(0) }]
            }
            Op::Product if is_own => vec![part(1), part(0)],
            Op::Solve { method, transposed } if is_own => {
                vec![
                    part(1),
                    Factor { transposed: transposed != factor.transposed, inverted: Some(method), ..part(0) },
                ]
            }
            _ => vec![],
        };
        if parts.is_empty() {
            factors.push(factor);
            continue;
        }
        links.push(factor.term);
        if factor.transposed {
            parts.reverse();
        }
        pending.extend(parts);
    }
    (factors, links)
}

impl Chain {
    fn solve(factors: Vec<Factor>, known: &[Known], scale: &Scale) -> Chain {
        let mut chain = Chain { factors, spans: FxHashMap::default() };
        let n = chain.factors.len();
        for (k, factor) in chain.factors.iter().enumerate() {
            let mut known = known[factor.term].clone();
            if factor.transposed && factor.inverted.is_none() {
                known.ty.core = known.ty.core.t();
            }
            chain.spans.insert((k, k + 1), Best { known, cost: 0, split: k });
        }
        let narrowest = (0..n).min_by_key(|k| chain.spans[&(*k, k + 1)].known.ty.core.rows).unwrap_or(0);
        let reach = if n <= EXHAUSTIVE { n } else { REACH };
        for len in 2..=n {
            let starts: Vec<usize> = match len <= reach {
                true => (0..=n - len).collect(),
                false => [0, n - len, narrowest, narrowest.wrapping_sub(len)].into(),
            };
            for (i, j) in starts.into_iter().filter(|i| *i <= n - len).map(|i| (i, i + len)) {
                let near = i + 1..j.min(i + reach + 1);
                let splits = near.clone().chain(near.end.max(j - reach.min(len))..j).chain([narrowest]);
                let joined = splits.filter_map(|split| chain.join((i, split, j), scale));
                if let Some(best) = joined.min_by_key(|best| best.cost) {
                    chain.spans.insert((i, j), best);
                }
            }
        }
        chain
    }

    /// The solve that a span stands for, if it is one inverted factor.
    fn solver(&self, (i, j): Span, flip: bool) -> Option<Op> {
        let factor = self.factors[i];
        let method = factor.inverted.filter(|_| j == i + 1)?;
        Some(Op::Solve { method, transposed: factor.transposed != flip })
    }

    /// The span from `i` to `j` as the product of its two sides of `split`, if that can be executed.
    fn join(&self, (i, split, j): (usize, usize, usize), scale: &Scale) -> Option<Best> {
        let (left, right) = (self.spans.get(&(i, split))?, self.spans.get(&(split, j))?);
        let apply = |op: Op, operands: &[&Known]| {
            let known = Known::of(&op, op.infer(&[&operands[0].ty, &operands[1].ty]).ok()?, operands);
            let cost = left.cost + right.cost + scale.cost(&op, &known, operands);
            Some(Best { known, cost, split })
        };
        let transposed = |mut known: Known| {
            known.ty.core = known.ty.core.t();
            known
        };
        let (a, b) = (&left.known, &right.known);
        match (self.solver((i, split), false), self.solver((split, j), true)) {
            _ if b.is_sparse() || matches!(a.role, Role::Sparse(_)) && b.ty.core.cols > 1 => None,
            (Some(_), Some(_)) => None,
            (Some(solve), None) => apply(solve, &[a, b]),
            (None, Some(solve)) => apply(solve, &[b, &transposed(a.clone())])
                .map(|best| Best { known: transposed(best.known), ..best }),
            (None, None) => apply(Op::Product, &[a, b]),
        }
    }

    /// Writes the cheapest order, given what each term of the old program has become.
    fn write(&self, writer: &mut Writer, new: &[Id]) -> Id {
        let mut spans = vec![(0, self.factors.len())];
        let mut next = 0;
        while let Some(&(i, j)) = spans.get(next) {
            let split = self.spans[&(i, j)].split;
            spans.extend([(i, split), (split, j)].into_iter().filter(|_| j - i > 1));
            next += 1;
        }
        let mut values: FxHashMap<Span, Id> = FxHashMap::default();
        for &(i, j) in spans.iter().rev() {
            let (split, factor) = (self.spans[&(i, j)].split, self.factors[i]);
            let value = if j - i == 1 {
                let is_flipped = factor.transposed && factor.inverted.is_none();
                if is_flipped { writer.add(Op::Transpose, &[new[factor.term]]) } else { new[factor.term] }
            } else if let Some(solve) = self.solver((split, j), true) {
                let b = writer.add(Op::Transpose, &[values[&(i, split)]]);
                let x = writer.add(solve, &[values[&(split, j)], b]);
                writer.add(Op::Transpose, &[x])
            } else {
                let op = self.solver((i, split), false).unwrap_or(Op::Product);
                writer.add(op, &[values[&(i, split)], values[&(split, j)]])
            };
            values.insert((i, j), value);
        }
        values[&spans[0]]
    }
}
