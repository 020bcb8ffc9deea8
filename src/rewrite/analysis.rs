//! What is known of each e-class. All its members have one type, band and batch included, and share their facts.

use egg::{DidMerge, EGraph, Id};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::language::{Head, Node};
use crate::graph::{self, Binary, Facts, Op, Program, Type, Unary};

pub type Graph = EGraph<Node, Analysis>;

/// What a value is to the rules, beyond its facts. In a merge the later variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Computed,
    /// An inverse or its transpose, which is solved with rather than multiplied by.
    Inverse,
    /// The permutation of an LU, or its transpose, which is applied as row swaps.
    Swaps,
    Zero,
    Identity,
    /// A sparse matrix, or a sum, scaling, view or product of such, whose product with a vector reads this many entries.
    Sparse(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Known {
    pub ty: Type,
    pub facts: Facts,
    pub role: Role,
    /// The loops whose states it depends on, one bit each. They only weigh costs, so two may share a bit.
    pub loops: u64,
    /// Whether it is I ± X, or a chain with such a factor.
    pub updates: bool,
    /// Whether it is triangular or orthogonal, or a product of such, so that to solve with it needs no factoring.
    pub factored: bool,
    /// The length of the chain of products that it stands for.
    pub factors: u32,
    /// The e-node that the length comes from.
    pub born: Id,
}

pub fn loop_bit(id: u64) -> u64 {
    1 << (id % 64)
}

impl Known {
    /// Whether it equals its plain transpose.
    pub fn is_symmetric(&self) -> bool {
        self.facts.is_hermitian() && !self.ty.core.ty.is_complex()
    }

    /// What is known of an operation's result, of type `ty`.
    pub fn of(op: &Op, ty: Type, operands: &[&Known]) -> Known {
        let pairs: SmallVec<[_; 3]> = operands.iter().map(|known| (&known.ty, known.facts)).collect();
        let role = match op {
            Op::Eye { .. } => Role::Identity,
            Op::Fill { bits: 0, .. } => Role::Zero,
            Op::Inverse(_) => Role::Inverse,
            Op::Permutation(_) => Role::Swaps,
            Op::Sparse { .. } => Role::Sparse(operands[0].ty.core.stored() as u64),
            Op::Transpose => operands[0].role,
            _ if operands.iter().any(|known| known.is_sparse())
                && (op.keeps_sparse(|k| operands[k].ty.core.is_scalar())
                    || *op == Op::Product
                        && operands.iter().all(|known| known.is_sparse() || known.ty.core.is_compact())) =>
            {
                Role::Sparse(operands.iter().map(|known| known.entries()).fold(0, u64::saturating_add))
            }
            _ => Role::Computed,
        };
        let inherited = operands.iter().fold(0, |loops, known| loops | known.loops);
        let loops = match *op {
            Op::Loop(own) => inherited & !loop_bit(own.id),
            _ => inherited | op.varies_with().map_or(0, loop_bit),
        };
        let factors = match op {
            Op::Product | Op::SymmetricProduct | Op::Solve { .. }
                if !operands.iter().any(|x| x.is_scale()) =>
            {
                operands[0].factors.saturating_add(operands[1].factors)
            }
            Op::Transpose | Op::Unary(Unary::Neg) => operands[0].factors,
            _ => 1,
        };
        let updates = match op {
            Op::Binary(Binary::Add | Binary::Sub) => {
                operands.iter().any(|known| known.role == Role::Identity)
            }
            Op::Product | Op::SymmetricProduct | Op::Transpose | Op::Unary(Unary::Neg) => {
                operands.iter().any(|known| known.updates)
            }
            Op::Solve { .. } => operands[1].updates,
            _ => false,
        };
        let facts = Facts::infer(op, &ty, &pairs);
        let factored = facts.is_orthogonal()
            || is_triangular(ty.core)
            || matches!(op, Op::Product | Op::Transpose) && operands.iter().all(|known| known.factored);
        Known { facts, ty, role, loops, updates, factored, factors, born: Id::default() }
    }

    /// The same value, with nothing to be seen of how it is computed.
    pub fn as_factor(&self) -> Known {
        Known { updates: false, factors: 1, ..self.clone() }
    }

    /// Whether this is an inverse that is less stable to multiply by than to solve with.
    pub fn is_inverse(&self) -> bool {
        self.role == Role::Inverse && !self.facts.is_orthogonal()
    }

    /// Whether a product with this matrix only scales the rows or columns of the other.
    pub fn is_scale(&self) -> bool {
        self.ty.core.band.width() == 1 && self.role != Role::Identity
    }

    pub fn is_triangular(&self) -> bool {
        is_triangular(self.ty.core)
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self.role, Role::Sparse(_))
    }

    fn entries(&self) -> u64 {
        if let Role::Sparse(entries) = self.role { entries } else { self.ty.core.nonzeros() }
    }
}

fn is_triangular(core: graph::Core) -> bool {
    core.rows == core.cols && (core.band.low >= 0 || core.band.high <= 0)
}

/// What is known of each term, without the lemmas.
pub fn analyse(program: &Program) -> Vec<Known> {
    let mut known: Vec<Known> = Vec::with_capacity(program.terms.len());
    for term in &program.terms {
        let operands: SmallVec<[&Known; 3]> = term.operands.iter().map(|id| &known[*id]).collect();
        let result = Known::of(&term.op, term.ty.clone(), &operands);
        drop(operands);
        known.push(result);
    }
    known
}

#[derive(Default)]
pub struct Analysis {
    pub given: FxHashMap<graph::Id, Known>,
}

impl egg::Analysis<Node> for Analysis {
    type Data = Known;

    fn make(graph: &mut Graph, node: &Node, born: Id) -> Known {
        let operands: SmallVec<[&Known; 3]> = node.operands.iter().map(|id| &graph[*id].data).collect();
        let known = match &node.head {
            Head::Given(id) => graph.analysis.given[id].clone(),
            Head::Whole => operands[0].as_factor(),
            Head::Inv => {
                let Known { ty, facts, loops, .. } = operands[0];
                let ty = Type { core: inverse_core(ty), batch: ty.batch.clone() };
                Known {
                    ty,
                    facts: facts.of_inverse(),
                    role: Role::Inverse,
                    loops: *loops,
                    updates: false,
                    factored: false,
                    factors: 1,
                    born,
                }
            }
            Head::Op(op) | Head::Sealed(op) => {
                let types: SmallVec<[&Type; 3]> = operands.iter().map(|known| &known.ty).collect();
                Known::of(op, op.infer(&types).expect("rules write well-typed terms"), &operands)
            }
        };
        Known { born, ..known }
    }

    fn remake(graph: &mut Graph, node: &Node, class: Id) -> Known {
        let Known { born, factors, .. } = graph[class].data;
        Known { factors, ..Self::make(graph, node, born) }
    }

    fn merge(&mut self, a: &mut Known, b: Known) -> DidMerge {
        debug_assert_eq!(a.ty, b.ty);
        let merged = |x: &Known| (x.facts, x.role, x.updates, x.factored);
        let joined =
            (a.facts.and(b.facts), a.role.max(b.role), a.updates || b.updates, a.factored || b.factored);
        let changed = DidMerge(joined != merged(a), joined != merged(&b));
        (a.facts, a.role, a.updates, a.factored) = joined;
        // A class keeps the length that it was born with. As it may hold I·X beside X, no other is well defined.
        if b.born < a.born {
            (a.born, a.factors) = (b.born, b.factors);
        }
        changed
    }
}

/// The shape of an inverse, which does not depend on how it is formed.
fn inverse_core(a: &Type) -> graph::Core {
    let method = graph::Method::best(a.core, Facts::default());
    let factor = Op::Factor(method).infer(&[a]).expect("only square matrices are inverted");
    Op::Inverse(method).infer(&[&factor]).expect("a factor can be inverted").core
}

/// The terms that rules write.
pub trait Build {
    fn op(&mut self, op: Op, operands: &[Id]) -> Id;

    fn inv(&mut self, a: Id) -> Id;

    /// The operands of each node of a class with this operation.
    fn forms(&self, class: Id, op: &Op) -> impl Iterator<Item = &[Id]>;

    /// `x` with exactly the type of `like`, whose value it has: one form may show more zeros than another.
    fn retyped(&mut self, x: Id, like: Id) -> Option<Id>;
}

impl Build for Graph {
    fn op(&mut self, op: Op, operands: &[Id]) -> Id {
        self.add(Node::new(op, operands))
    }

    fn inv(&mut self, a: Id) -> Id {
        self.add(Node { head: Head::Inv, operands: [a][..].into() })
    }

    fn forms(&self, class: Id, op: &Op) -> impl Iterator<Item = &[Id]> {
        self[class].iter().filter(move |node| node.op() == Some(op)).map(|node| &node.operands[..])
    }

    fn retyped(&mut self, mut x: Id, like: Id) -> Option<Id> {
        let core = self[like].data.ty.core;
        if self[x].data.ty.core != core {
            if !self[x].data.ty.core.is_dense() {
                x = self.op(Op::Densify, &[x]);
            }
            if !core.is_dense() {
                let (lower, upper) = ((-core.band.low).try_into().ok()?, core.band.high.try_into().ok()?);
                x = self.op(Op::Assume(graph::Structure::Banded { lower, upper }), &[x]);
            }
        }
        (self[x].data.ty == self[like].data.ty).then_some(x)
    }
}
