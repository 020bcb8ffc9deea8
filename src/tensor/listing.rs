//! Lists the entries of an expression in sparse matrices and narrow bands.

use std::sync::Arc;

use super::{Call, Nonzeros, Value};
use crate::graph::{Band, Binary, Node, Op, Payload, Unary};

/// The most operations that are looked through, counting shared ones each time.
const REACH: usize = 256;
/// A matrix that is not sparse is listed by its diagonals, its rows or its columns, so it may have only this many.
const LINES: usize = 64;

/// What a matrix whose entries can be listed is made of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Makeup {
    /// Only narrow bands and zeros.
    Bands,
    /// Sums, scalings and transposes of those and of sparse matrices.
    Sparse,
    /// Products of such, too.
    Products,
}

impl Makeup {
    pub fn of(node: &Node) -> Option<Makeup> {
        makeup(node, &mut { REACH })
    }
}

impl Nonzeros {
    /// The entries of `node`, unless it is made of no sparse matrix, or of a dense one too.
    pub fn of(call: Call, node: &Arc<Node>) -> Option<Nonzeros> {
        (Makeup::of(node)? > Makeup::Bands).then(|| list(call, node, Band::FULL))
    }
}

/// The operands of a product or of a linear operation that are matrices, or `None` for any other operation.
fn matrices(node: &Node) -> Option<impl Iterator<Item = &Arc<Node>>> {
    // A list of values cannot be given a batch of its own.
    let is_linear = node.op.keeps_sparse(|k| node.operands[k].ty.core.is_scalar())
        && !matches!(node.op, Op::Broadcast(_));
    let matrices =
        node.operands.iter().filter(|operand| node.op == Op::Product || !operand.ty.core.is_scalar());
    ((is_linear || node.op == Op::Product) && !node.ty.core.is_scalar()).then_some(matrices)
}

fn is_zero(node: &Node) -> bool {
    matches!(node.op, Op::Fill { bits: 0, .. })
}

fn makeup(node: &Node, reach: &mut usize) -> Option<Makeup> {
    *reach = reach.checked_sub(1)?;
    // A row or a column is as cheap when it is dense.
    (node.ty.core.rows.min(node.ty.core.cols) > 1).then_some(())?;
    let is_narrow = node.ty.core.is_compact() && node.ty.core.band.width() <= LINES;
    let of_operands = matrices(node).and_then(|mut operands| {
        operands.try_fold(Makeup::Bands, |most, x| Some(most.max(makeup(x, reach)?)))
    });
    match (&node.op, of_operands) {
        (Op::Sparse { .. }, _) => Some(Makeup::Sparse),
        (_, None | Some(Makeup::Bands)) => (is_narrow || is_zero(node)).then_some(Makeup::Bands),
        (Op::Product, _) => Some(Makeup::Products),
        _ => of_operands,
    }
}

/// Whether [`list`] can take it. A border of a few dense rows or columns counts.
pub(super) fn can_list(node: &Node) -> bool {
    Makeup::of(node).is_some() || node.ty.core.rows.min(node.ty.core.cols) <= LINES
}

/// The entries that lie in a band.
pub(super) fn list(call: Call, node: &Arc<Node>, band: Band) -> Nonzeros {
    let band = band.meet(node.ty.core.band);
    let operands: Vec<_> = match matrices(node) {
        _ if matches!(node.op, Op::Sparse { .. }) => return pattern(node).within(call, band),
        Some(operands) if Makeup::of(node) > Some(Makeup::Bands) => operands.collect(),
        _ => return lines(call, node).within(call, band),
    };
    let operand = |k: usize, band: Band| list(call, operands[k], band);
    let apply = |op: Op, part: Nonzeros| Nonzeros { values: call.step(op, &[&part.values]), ..part };
    match node.op {
        Op::Transpose => operand(0, band.t()).transposed(),
        Op::Assume(structure) if structure.conjugates(node.ty.core.ty) => {
            let below = |band: Band| operand(0, band.meet(Band { high: -1, ..Band::FULL }));
            let diagonal = apply(Op::Unary(Unary::Re), operand(0, band.meet(Band::diagonal(0))));
            let above = apply(Op::Unary(Unary::Conj), below(band.t()).transposed());
            Nonzeros::concat(call, vec![below(band), apply(Op::Cast(node.ty.core.ty), diagonal), above])
        }
        Op::Assume(structure) if structure.mirrors() => {
            let lower = operand(0, band.meet(Band { high: 0, ..Band::FULL }));
            let upper = operand(0, band.t().meet(Band { high: -1, ..Band::FULL })).transposed();
            Nonzeros::concat(call, vec![lower, upper])
        }
        Op::Product => operand(0, Band::FULL).times(call, operand(1, Band::FULL), band),
        Op::Unary(_) | Op::Opaque => apply(node.op.clone(), operand(0, band)),
        Op::Binary(Binary::Add) => Nonzeros::concat(call, vec![operand(0, band), operand(1, band)]),
        Op::Binary(Binary::Sub) => {
            Nonzeros::concat(call, vec![operand(0, band), apply(Op::Unary(Unary::Neg), operand(1, band))])
        }
        Op::Binary(op) => {
            let scalar = node.operands[usize::from(node.operands[1].ty.core.is_scalar())].clone();
            let part = operand(0, band).merged(call);
            Nonzeros { values: call.step(Op::Binary(op), &[&part.values, &scalar.into()]), ..part }
        }
        _ => operand(0, band),
    }
}

/// The entries of a matrix that is stored: by diagonals if it is a band, and otherwise by rows or by columns.
fn lines(call: Call, node: &Arc<Node>) -> Nonzeros {
    let (core, matrix) = (node.ty.core, Value::from(node.clone()));
    let (rows, cols) = (0..core.rows as u32, 0..core.cols as u32);
    let diagonal = |k: isize| Nonzeros {
        positions: ((-k).max(0) as u32..rows.end).zip(k.max(0) as u32..cols.end).collect(),
        values: call.step(Op::Diagonal(k), &[&matrix]),
    };
    let column = |j: u32| Nonzeros {
        positions: rows.clone().map(|i| (i, j)).collect(),
        values: call
            .step(Op::Slice { row: 0, col: j as usize, rows: core.rows, cols: 1 }, &[&matrix])
            .densified(call),
    };
    let parts = match call.step(Op::Transpose, &[&matrix]).node() {
        _ if is_zero(node) || core.nonzeros() == 0 => {
            return Nonzeros { positions: Vec::new(), values: call.step(Op::fill(0.0, core.ty, 0, 1), &[]) };
        }
        _ if core.is_compact() => (core.band.low..=core.band.high).map(diagonal).collect(),
        Ok(transpose) if core.rows < core.cols => return lines(call, transpose).transposed(),
        _ => cols.clone().map(column).collect(),
    };
    Nonzeros::concat(call, parts)
}

/// Reads the positions back from the tables of [`Op::Sparse`].
pub(super) fn pattern(sparse: &Node) -> Nonzeros {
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
