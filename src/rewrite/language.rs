//! The e-graph's language: the program's own operations, and an inverse that is only an idea.

use egg::{FromOp, Id, Language};
use smallvec::SmallVec;

use crate::graph::{self, Binary, Op, Unary};

/// An e-node without its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Head {
    /// A term that is already written: an input, or a result of an earlier segment.
    Given(graph::Id),
    /// A⁻¹, which cannot be executed. A product with it is a factor in a chain until a rule makes it a solve.
    Inv,
    /// The operand, as a factor that is computed whole. The two are never merged.
    Whole,
    Op(Op),
    /// An operation that no rule may look into.
    Sealed(Op),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node {
    pub head: Head,
    pub operands: SmallVec<[Id; 2]>,
}

impl Node {
    pub fn new(op: Op, operands: &[Id]) -> Node {
        Node { head: Head::Op(op), operands: operands.into() }
    }

    /// The operation, if rules may look into it.
    pub fn op(&self) -> Option<&Op> {
        if let Head::Op(op) = &self.head { Some(op) } else { None }
    }

    /// The operation that executes this node.
    pub fn executed(&self) -> Option<&Op> {
        if let Head::Op(op) | Head::Sealed(op) = &self.head { Some(op) } else { None }
    }
}

impl Language for Node {
    type Discriminant = Head;

    fn discriminant(&self) -> Head {
        self.head.clone()
    }

    fn matches(&self, other: &Node) -> bool {
        self.head == other.head && self.operands.len() == other.operands.len()
    }

    fn children(&self) -> &[Id] {
        &self.operands
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.operands
    }
}

/// The words of patterns, each with its form in a plan's formulas.
static WORDS: [(&str, Head, &str); 14] = [
    ("@", Head::Op(Op::Product), "_ @ _"),
    ("sym@", Head::Op(Op::SymmetricProduct), "symmetric_product(_, _)"),
    ("t", Head::Op(Op::Transpose), "_'"),
    ("t!", Head::Sealed(Op::Transpose), "_'"),
    ("inv", Head::Inv, "inverse(_)"),
    ("whole", Head::Whole, "_"),
    ("+", Head::Op(Op::Binary(Binary::Add)), "_ + _"),
    ("-", Head::Op(Op::Binary(Binary::Sub)), "_ - _"),
    ("*", Head::Op(Op::Binary(Binary::Mul)), "_ * _"),
    ("/", Head::Op(Op::Binary(Binary::Div)), "_ / _"),
    ("neg", Head::Op(Op::Unary(Unary::Neg)), "-_"),
    ("conj", Head::Op(Op::Unary(Unary::Conj)), "conj(_)"),
    ("sum", Head::Op(Op::Reduce(Binary::Add)), "sum(_)"),
    ("diag", Head::Op(Op::Diagonal(0)), "diagonal(_)"),
];

impl Head {
    /// How a head of a pattern is written in a formula, with `_` for each operand.
    pub fn notation(&self) -> &'static str {
        WORDS.iter().find(|(_, head, _)| head == self).expect("patterns are made of words").2
    }
}

impl FromOp for Node {
    type Error = String;

    fn from_op(word: &str, operands: Vec<Id>) -> Result<Node, String> {
        let (_, head, _) = WORDS.iter().find(|known| known.0 == word).ok_or(word)?;
        Ok(Node { head: head.clone(), operands: operands.into() })
    }
}
