//! Bands with corners, as periodic boundaries make them, solved in time and memory in proportion to their order.
//!
//! A type has one band, so the sum of a band and its corners is typed as dense. Its diagonals are therefore read from
//! the expression, and a solve is built from those. The tables that this needs are data, which the planner cannot make.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::sparse::{assemble, leaf};
use super::{Call, Value};
use crate::Structure;
use crate::graph::{Band, Binary, Core, Facts, Method, Node, Op, Ty, Unary};

/// The most operations that are looked through, counting shared ones each time.
const REACH: usize = 256;
/// The most diagonals on each side of the main one.
const WIDEST: usize = 8;

/// A column for each diagonal that is not known to be zero.
type Diagonals = BTreeMap<isize, Value>;

pub(crate) struct Periodic<'a> {
    call: Call<'a>,
    ty: Ty,
    n: usize,
    /// How far an entry may be from the main diagonal, counting round the edge.
    k: usize,
    diagonals: Diagonals,
    facts: Facts,
}

/// How far a diagonal is from the main one, counting round the edge.
pub(crate) fn distance(diagonal: isize, n: usize) -> usize {
    diagonal.unsigned_abs().min(n - diagonal.unsigned_abs())
}

/// Whether a matrix in this band, with nothing further than `k` from the main diagonal, has corners that are worth
/// keeping apart: the factors of its interleaved form must be a band too.
pub(crate) fn has_corners(core: Core, band: Band, k: usize) -> bool {
    let widest = band.low.unsigned_abs().max(band.high.unsigned_abs());
    core.rows == core.cols && k <= WIDEST && 6 * k + 1 < core.rows && widest > k
}

fn diagonals(call: Call, node: &Arc<Node>, reach: &mut usize) -> Option<Diagonals> {
    let core = node.ty.core;
    let stored = || {
        let diagonal = |d| (d, call.step(Op::Diagonal(d), &[&node.clone().into()]));
        let is_narrow = core.is_compact() && core.band.width() <= 2 * WIDEST + 1;
        is_narrow.then(|| (core.band.low..=core.band.high).map(diagonal).collect())
    };
    // The band of a sum also holds the zeros between its terms.
    of_operands(call, node, reach).or_else(stored)
}

fn of_operands(call: Call, node: &Arc<Node>, reach: &mut usize) -> Option<Diagonals> {
    *reach = reach.checked_sub(1)?;
    let value = |node: &Arc<Node>| Value::from(node.clone());
    let is_scalar = |k: usize| node.operands[k].ty.core.is_scalar();
    let mut of = |k: usize| diagonals(call, &node.operands[k], reach);
    let each = |all: Diagonals, f: &dyn Fn(&Value) -> Value| all.iter().map(|(d, x)| (*d, f(x))).collect();
    let negated = |all: Diagonals| each(all, &|x| call.step(Op::Unary(Unary::Neg), &[x]));
    Some(match node.op {
        Op::Named | Op::Assume(Structure::DiagonallyDominant) => of(0)?,
        Op::Assume(structure) if structure.conjugates(node.ty.core.ty) => {
            let unary = |op: Unary, x: &Value| call.step(Op::Unary(op), &[x]);
            let both = |(d, x): (&isize, &Value)| match d {
                0 => vec![(0, call.step(Op::Cast(node.ty.core.ty), &[&unary(Unary::Re, x)]))],
                _ => vec![(*d, x.clone()), (-d, unary(Unary::Conj, x))],
            };
            of(0)?.range(..=0).flat_map(both).collect()
        }
        Op::Assume(structure) if structure.mirrors() => {
            of(0)?.range(..=0).flat_map(|(d, x)| [(*d, x.clone()), (-d, x.clone())]).collect()
        }
        Op::Transpose => of(0)?.into_iter().map(|(d, x)| (-d, x)).collect(),
        Op::Unary(Unary::Neg) => negated(of(0)?),
        Op::Binary(op @ (Binary::Add | Binary::Sub)) if !is_scalar(0) && !is_scalar(1) => {
            let (mut sum, terms): (Diagonals, Diagonals) = (of(0)?, of(1)?);
            for (d, x) in if op == Binary::Sub { negated(terms) } else { terms } {
                sum.entry(d)
                    .and_modify(|sum| *sum = call.step(Op::Binary(Binary::Add), &[sum, &x]))
                    .or_insert(x);
            }
            sum
        }
        Op::Binary(Binary::Mul | Binary::Div) if is_scalar(1) => {
            each(of(0)?, &|x| call.step(node.op.clone(), &[x, &value(&node.operands[1])]))
        }
        Op::Binary(Binary::Mul) if is_scalar(0) => {
            each(of(1)?, &|x| call.step(node.op.clone(), &[&value(&node.operands[0]), x]))
        }
        _ => return None,
    })
}

impl<'a> Periodic<'a> {
    /// The matrix, if it is written as sums, scalings and transposes of a band and its corners.
    pub fn of(call: Call<'a>, node: &Arc<Node>) -> Option<Periodic<'a>> {
        let core @ Core { ty, rows: n, cols, band } = node.ty.core;
        (n == cols && band.width() >= n && has_corners(core, band, 1)).then_some(())?;
        let diagonals = diagonals(call, node, &mut { REACH })?;
        let k = diagonals.keys().map(|d| distance(*d, n)).max()?.max(1);
        has_corners(core, band, k).then(|| Periodic { call, ty, n, k, diagonals, facts: node.promised() })
    }

    pub fn solve(&self, b: &Value) -> Value {
        if self.facts.is_dominant() || self.facts.is_definite() {
            return self.solve_bordered(b);
        }
        let places: Vec<usize> = (0..self.n).map(|i| self.place(i)).collect();
        let mut rows = vec![0; self.n];
        places.iter().enumerate().for_each(|(i, place)| rows[*place] = i);
        self.permuted(
            &self.divide(&self.permuted(&b.densified(self.call), &rows), &self.interleaved()),
            &places,
        )
    }

    /// These rows of `x`.
    fn permuted(&self, x: &Value, rows: &[usize]) -> Value {
        if x.node().is_ok_and(|node| node.ty.core.cols == 1) {
            return self.gather(x, rows.iter().map(|row| *row as i32).collect());
        }
        let ones = self.call.step(Op::fill(1.0, self.ty, self.n, 1), &[]);
        let p = assemble(self.call, (self.n, self.n, Band::FULL), rows.iter().copied().enumerate(), &ones);
        self.call.step(Op::Product, &[&p, x])
    }

    /// Where row i goes when they are taken from the two ends in turn: 0, n − 1, 1, n − 2 and so on.
    fn place(&self, i: usize) -> usize {
        if 2 * i < self.n { 2 * i } else { 2 * (self.n - i) - 1 }
    }

    /// P·A·Pᵀ for that order, in which neighbours round the edge are at most two apart. It is a plain band of twice
    /// the width, whose LU may pivot, and it has the same determinant.
    pub fn interleaved(&self) -> Value {
        let width = 2 * self.k as isize;
        let mut tables: Vec<Vec<i32>> =
            (-width..=width).map(|d| vec![-1; self.n - d.unsigned_abs()]).collect();
        let entries = self
            .diagonals
            .keys()
            .flat_map(|d| ((-d).max(0) as usize..self.n).zip(*d.max(&0) as usize..self.n));
        for (source, (i, j)) in (0..).zip(entries) {
            let (i, j) = (self.place(i), self.place(j));
            tables[j + 2 * self.k - i][i.min(j)] = source;
        }
        let all = self.call.step(Op::Block { across: 1 }, &self.diagonals.values().collect::<Vec<_>>());
        self.band((-width..).zip(tables).map(|(d, table)| (d, self.gather(&all, table))))
    }

    /// With A = [B C; R D], where D is k×k and B a plain band: x₂ = (D − R·B⁻¹C)⁻¹·(b₂ − R·B⁻¹b₁), and
    /// x₁ = B⁻¹b₁ − B⁻¹C·x₂. That is elimination with no pivoting, and B is as dominant or definite as A.
    fn solve_bordered(&self, b: &Value) -> Value {
        let (call, k, m) = (self.call, self.k, self.n - self.k);
        let near = self.diagonals.range(-(k as isize)..=k as isize);
        let inner = self.band(near.map(|(d, x)| (*d, self.rows(x, 0, m - d.unsigned_abs()))));
        let promise = if self.facts.is_definite() {
            Structure::PositiveDefinite
        } else {
            Structure::DiagonallyDominant
        };
        let inner = call.step(Op::Assume(promise), &[&inner]);

        // Only the first k and the last k rows of C, and columns of R, are not zero.
        let stack = |parts: &[&Value]| call.step(Op::Block { across: 1 }, parts);
        let zeros = call.step(Op::fill(0.0, self.ty, m - 2 * k, k), &[]);
        let y = self.divide(&stack(&[&self.block(0, m), &zeros, &self.block(m - k, m)]), &inner);
        let less = |x: &Value, u: &Value, v: &Value| {
            call.step(Op::Binary(Binary::Sub), &[x, &call.step(Op::Product, &[u, v])])
        };
        let less_border = |x: &Value, v: &Value| {
            [0, m - k].into_iter().fold(x.clone(), |x, j| less(&x, &self.block(m, j), &self.rows(v, j, k)))
        };
        let b = b.densified(call);
        let z = self.divide(&self.rows(&b, 0, m), &inner);
        let last = self.divide(&less_border(&self.rows(&b, m, k), &z), &less_border(&self.block(m, m), &y));
        stack(&[&less(&z, &y, &last), &last])
    }

    /// The k×k block whose first entry is (`top`, `left`).
    fn block(&self, top: usize, left: usize) -> Value {
        let entry = |(i, j): (usize, usize)| match self.diagonals.get(&(j as isize - i as isize)) {
            Some(diagonal) => self.rows(diagonal, i.min(j), 1),
            None => self.call.number(self.ty, 0.0),
        };
        let positions = (top..top + self.k).flat_map(|i| (left..left + self.k).map(move |j| (i, j)));
        let entries: Vec<Value> = positions.map(entry).collect();
        self.call.step(Op::Block { across: self.k }, &entries.iter().collect::<Vec<_>>())
    }

    fn band(&self, diagonals: impl Iterator<Item = (isize, Value)>) -> Value {
        let terms = diagonals.map(|(d, x)| self.call.step(Op::FromDiagonal(d), &[&x]));
        let zero = || self.call.step(Op::fill(0.0, self.ty, self.n - self.k, self.n - self.k), &[]);
        terms.reduce(|sum, term| self.call.step(Op::Binary(Binary::Add), &[&sum, &term])).unwrap_or_else(zero)
    }

    fn rows(&self, x: &Value, row: usize, rows: usize) -> Value {
        let cols = x.node().map_or(0, |node| node.ty.core.cols);
        self.call.step(Op::Slice { row, col: 0, rows, cols }, &[x])
    }

    /// The entries of a column that a table lists, with zeros where that is negative.
    fn gather(&self, x: &Value, table: Vec<i32>) -> Value {
        let rows = table.len();
        self.call.step(Op::Gather, &[x, &leaf(table, rows, 1)])
    }

    /// A⁻¹·b.
    fn divide(&self, b: &Value, a: &Value) -> Value {
        let method = a.node().map_or(Method::Lu, |node| Method::best(node.ty.core, node.promised()));
        self.call
            .step(Op::Solve { method, transposed: false }, &[&self.call.step(Op::Factor(method), &[a]), b])
    }
}
