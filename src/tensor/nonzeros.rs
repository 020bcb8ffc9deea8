//! A sparse matrix, or a sum, scaling or transpose of one, as a list of entries.

use std::sync::Arc;

use super::sparse::{assemble, leaf};
use super::{Call, Value};
use crate::graph::{Band, Binary, Core, Node, Op, Payload, Unary};

/// The most operations that are looked through, counting shared ones each time.
const REACH: usize = 256;
/// A band that is added to a sparse matrix is listed diagonal by diagonal, so it may have only this many.
const DIAGONALS: usize = 64;

/// Entries that add up to a matrix. Several may have one position.
pub(crate) struct Nonzeros {
    /// The row and column of each.
    pub positions: Vec<(u32, u32)>,
    /// A column with one value for each position.
    pub values: Value,
}

impl Nonzeros {
    /// The entries of `node`, unless it is made of no sparse matrix, or of a dense one too.
    pub fn of(call: Call, node: &Arc<Node>) -> Option<Nonzeros> {
        is_sparse(node, &mut { REACH })?.then(|| list(call, node))
    }

    /// Those of the entries that lie in a band.
    pub fn within(self, call: Call, band: Band) -> Nonzeros {
        let inside =
            |(_, (i, j)): &(i32, (u32, u32))| (band.low..=band.high).contains(&(*j as isize - *i as isize));
        let (kept, positions): (Vec<i32>, Vec<_>) =
            (0..).zip(self.positions.iter().copied()).filter(inside).unzip();
        if positions.len() == self.positions.len() {
            return self;
        }
        Nonzeros {
            values: call.step(Op::Gather, &[&self.values, &leaf(kept, positions.len(), 1)]),
            positions,
        }
    }

    /// The sparse matrix of this shape, whose band must hold all the entries.
    pub fn into_matrix(self, call: Call, core: Core) -> Value {
        let entries = self.positions.iter().map(|(i, j)| (*i as usize, *j as usize));
        assemble(call, (core.rows, core.cols, core.band), entries, &self.values)
    }

    fn transposed(self) -> Nonzeros {
        Nonzeros { positions: self.positions.into_iter().map(|(i, j)| (j, i)).collect(), ..self }
    }

    fn concat(call: Call, parts: Vec<Nonzeros>) -> Nonzeros {
        let values =
            call.step(Op::Block { across: 1 }, &parts.iter().map(|part| &part.values).collect::<Vec<_>>());
        Nonzeros { positions: parts.into_iter().flat_map(|part| part.positions).collect(), values }
    }
}

/// The operands of a linear operation that are matrices, or `None` for any other operation.
fn matrices(node: &Node) -> Option<Vec<&Arc<Node>>> {
    // A list of values can be neither hidden from the rules nor given a batch of its own.
    let is_linear = node.op.keeps_sparse(|k| node.operands[k].ty.core.is_scalar())
        && !matches!(node.op, Op::Opaque | Op::Broadcast(_));
    let matrices = node.operands.iter().filter(|operand| !operand.ty.core.is_scalar());
    (is_linear && !node.ty.core.is_scalar()).then(|| matrices.collect())
}

/// Whether a sparse matrix is among what [`list`] would list, or `None` if it cannot list all.
fn is_sparse(node: &Node, reach: &mut usize) -> Option<bool> {
    *reach = reach.checked_sub(1)?;
    match matrices(node) {
        _ if matches!(node.op, Op::Sparse { .. }) => Some(true),
        Some(operands) => {
            operands.into_iter().try_fold(false, |any, operand| Some(any | is_sparse(operand, reach)?))
        }
        None => (node.ty.core.is_compact() && node.ty.core.band.width() <= DIAGONALS).then_some(false),
    }
}

fn list(call: Call, node: &Arc<Node>) -> Nonzeros {
    let Some(operands) = matrices(node) else {
        return if let Op::Sparse { .. } = node.op { pattern(node) } else { diagonals(call, node) };
    };
    let first = list(call, operands[0]);
    let negated =
        |part: Nonzeros| Nonzeros { values: call.step(Op::Unary(Unary::Neg), &[&part.values]), ..part };
    match node.op {
        Op::Transpose => first.transposed(),
        Op::Unary(_) => negated(first),
        Op::Assume(structure) if structure.mirrors() => {
            let lower = first.within(call, Band { high: 0, ..Band::FULL });
            let copy = Nonzeros { positions: lower.positions.clone(), values: lower.values.clone() };
            Nonzeros::concat(
                call,
                vec![lower, copy.within(call, Band { high: -1, ..Band::FULL }).transposed()],
            )
        }
        Op::Assume(_) => first.within(call, node.ty.core.band),
        Op::Binary(Binary::Add) => Nonzeros::concat(call, vec![first, list(call, operands[1])]),
        Op::Binary(Binary::Sub) => Nonzeros::concat(call, vec![first, negated(list(call, operands[1]))]),
        Op::Binary(op) => {
            let scalar =
                Value::from(node.operands[usize::from(node.operands[1].ty.core.is_scalar())].clone());
            Nonzeros { values: call.step(Op::Binary(op), &[&first.values, &scalar]), ..first }
        }
        _ => first,
    }
}

fn diagonals(call: Call, band: &Arc<Node>) -> Nonzeros {
    let (core, matrix) = (band.ty.core, Value::from(band.clone()));
    let diagonal = |k: isize| {
        let positions =
            ((-k).max(0) as u32..core.rows as u32).zip(k.max(0) as u32..core.cols as u32).collect();
        Nonzeros { positions, values: call.step(Op::Diagonal(k), &[&matrix]) }
    };
    Nonzeros::concat(call, (core.band.low..=core.band.high).map(diagonal).collect())
}

/// Reads the positions back from the tables of [`Op::Sparse`].
fn pattern(sparse: &Node) -> Nonzeros {
    let [diagonals, sources, rows] = [1, 2, 3].map(|k| match &sparse.operands[k].payload {
        Payload::Leaf(leaf) => leaf.original().expect("a table has data"),
        _ => unreachable!("a table is stored"),
    });
    let [diagonals, sources, rows] =
        [&diagonals, &sources, &rows].map(|data| super::sparse::entries(&**data));
    let (starts, lengths) = rows.split_at(rows.len() / 2);
    let height = crate::graph::sparse::height(starts.len());
    let mut positions = vec![(0, 0); diagonals.len()];
    for (i, (start, length)) in (0u32..).zip(starts.iter().zip(lengths)) {
        for source in (0..*length as usize).map(|k| sources[*start as usize + k * height] as usize) {
            positions[source] = (i, i.wrapping_add_signed(diagonals[source]));
        }
    }
    Nonzeros { positions, values: Value::from(sparse.operands[0].clone()) }
}
