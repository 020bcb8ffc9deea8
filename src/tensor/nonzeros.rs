//! A sparse matrix as a list of entries, and the arithmetic on such lists.
//!
//! Positions are data on the host, and are worked out at once. Values stay a lazy column.

use super::sparse::{assemble, leaf};
use super::{Call, Value};
use crate::ErrorKind;
use crate::graph::{Band, Binary, Core, MAX_SIDE, Node, Op};

/// A row and a column.
pub(crate) type Position = (u32, u32);

/// Entries that add up to a matrix. Several may have one position.
#[derive(Clone)]
pub(crate) struct Nonzeros {
    pub positions: Vec<Position>,
    /// A column with one value for each position.
    pub values: Value,
}

impl Nonzeros {
    /// Those of the entries that lie in a band.
    pub fn within(self, call: Call, band: Band) -> Nonzeros {
        self.moved(call, |(i, j)| {
            (band.low..=band.high).contains(&(j as isize - i as isize)).then_some((i, j))
        })
    }

    /// The entries that `to` gives a new position.
    pub(super) fn moved(self, call: Call, to: impl Fn(Position) -> Option<Position>) -> Nonzeros {
        let (kept, positions): (Vec<i32>, Vec<_>) =
            (0..).zip(&self.positions).filter_map(|(k, position)| Some((k, to(*position)?))).unzip();
        let all = positions.len() == self.positions.len();
        Nonzeros { values: if all { self.values } else { self.picked(call, kept, 1) }, positions }
    }

    /// The values that a table of so many columns lists, with zeros for its negative entries.
    pub(super) fn picked(&self, call: Call, table: Vec<i32>, cols: usize) -> Value {
        let rows = table.len() / cols;
        call.step(Op::Gather, &[&self.values, &leaf(table, rows, cols)])
    }

    /// The sparse matrix of this shape, whose band must hold all the entries.
    pub fn into_matrix(self, call: Call, core: Core) -> Value {
        let entries = self.positions.iter().map(|(i, j)| (*i as usize, *j as usize));
        assemble(call, (core.rows, core.cols, core.band), entries, &self.values)
    }

    /// The sparse matrix that stands for `node`, of whose entries these are the list. It has the same batch and facts.
    pub fn into_form_of(self, call: Call, node: &Node) -> Value {
        let sparse = self.into_matrix(call, node.ty.core);
        let rebuilt = sparse.node().and_then(|built| Node::new(built.op.clone(), built.operands.clone()));
        let Ok(mut proved) = rebuilt else { return sparse };
        proved.facts = node.facts;
        Value::from(proved).conformed(call, &node.ty)
    }

    pub(super) fn transposed(self) -> Nonzeros {
        Nonzeros { positions: self.positions.into_iter().map(|(i, j)| (j, i)).collect(), ..self }
    }

    pub(super) fn concat(call: Call, parts: Vec<Nonzeros>) -> Nonzeros {
        let values =
            call.step(Op::Block { across: 1 }, &parts.iter().map(|part| &part.values).collect::<Vec<_>>());
        Nonzeros { positions: parts.into_iter().flat_map(|part| part.positions).collect(), values }
    }

    /// Each entry's position and its place in the list, row by row.
    pub(super) fn sorted(&self) -> Vec<(Position, i32)> {
        let mut sorted: Vec<_> = self.positions.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        sorted
    }

    /// The same matrix with one entry at each position.
    pub(super) fn merged(self, call: Call) -> Nonzeros {
        let sorted = self.sorted();
        let runs = sorted.chunk_by(|a, b| a.0 == b.0);
        let positions: Vec<Position> = runs.clone().map(|run| run[0].0).collect();
        let (Ok(node), true) = (self.values.node(), positions.len() < sorted.len()) else { return self };
        // The sums are a product with a matrix of ones, which has a row for each position.
        let entries =
            runs.enumerate().flat_map(|(row, run)| run.iter().map(move |(_, k)| (row, *k as usize)));
        let ones = call.step(Op::fill(1.0, node.ty.core.ty, sorted.len(), 1), &[]);
        let adder = assemble(call, (positions.len(), sorted.len(), Band::FULL), entries, &ones);
        Nonzeros { positions, values: call.step(Op::Product, &[&adder, &self.values]) }
    }

    /// The entries of the matrix product that lie in a band.
    pub(super) fn times(self, call: Call, right: Nonzeros, band: Band) -> Nonzeros {
        let columns = |i: u32| [band.low, band.high].map(|d| i as isize + d);
        self.paired(call, right, |(i, j)| (j, columns(i)))
    }

    /// The elementwise product.
    pub(super) fn meet(self, call: Call, right: Nonzeros) -> Nonzeros {
        self.paired(call, right, |(i, j)| (i, [j as isize; 2]))
    }

    /// Multiplies each entry by those of `right` in the row, and from the first to the last column, that `partners`
    /// gives for it. A product has the row of the one and the column of the other.
    fn paired(
        self,
        call: Call,
        right: Nonzeros,
        partners: impl Fn(Position) -> (u32, [isize; 2]),
    ) -> Nonzeros {
        let (left, right) = (self.merged(call), right.merged(call));
        let sorted = right.sorted();
        let run = |position: &Position| {
            let (row, [first, last]) = partners(*position);
            let before =
                |column: isize| sorted.partition_point(|((i, j), _)| (*i, *j as isize) < (row, column));
            &sorted[before(first)..before(first.max(last + 1))]
        };
        let count: usize = left.positions.iter().map(|position| run(position).len()).sum();
        let (mut positions, mut tables) = (Vec::new(), [Vec::new(), Vec::new()]);
        let has_room = |table: &mut Vec<i32>| table.try_reserve_exact(count).is_ok();
        if count > MAX_SIDE || positions.try_reserve_exact(count).is_err() || !tables.iter_mut().all(has_room)
        {
            let fault =
                format!("the product of sparse matrices has {count} terms, which are too many to list");
            return Nonzeros { positions, values: call.mistake(ErrorKind::Limit, fault) };
        }
        for (k, position) in (0..).zip(&left.positions) {
            for ((_, j), partner) in run(position) {
                positions.push((position.0, *j));
                tables[0].push(k);
                tables[1].push(*partner);
            }
        }
        let [own, others] = tables;
        let factors = [&left.picked(call, own, 1), &right.picked(call, others, 1)];
        Nonzeros { positions, values: call.step(Op::Binary(Binary::Mul), &factors) }
    }
}
