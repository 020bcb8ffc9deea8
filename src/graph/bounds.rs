//! The values that an integer can take, as far as the numbers written into the program show.

use std::ops::Index;

use rustc_hash::FxHashMap;

use super::{Binary, Extent, Id, Iota, Op, Term, Ty};

/// The least and the greatest.
type Bounds = [i64; 2];

const ANY: Bounds = [i32::MIN as i64, i32::MAX as i64];
/// A binary search of the longest vector is this deep, with two terms for each step.
const DEEPEST: usize = 64;

/// Whether an index is sure to lie within an axis, and so needs no check.
pub fn is_within(terms: &impl Index<Id, Output = Term>, index: Id, axis: Extent) -> bool {
    let [least, most] = bounds(terms, index, DEEPEST, &mut FxHashMap::default());
    matches!(axis, Extent::Fixed(len) if 0 <= least && most < len as i64)
}

fn bounds(
    terms: &impl Index<Id, Output = Term>,
    id: Id,
    depth: usize,
    known: &mut FxHashMap<Id, Bounds>,
) -> Bounds {
    let term = &terms[id];
    if let Some(bounds) = known.get(&id) {
        return *bounds;
    }
    let mut of = |k: usize| bounds(terms, term.operands[k], depth - 1, known);
    let mut both = |k: usize, f: [fn(i64, i64) -> i64; 2]| {
        let (a, b) = (of(k), of(k + 1));
        [f[0](a[0], b[0]), f[1](a[1], b[1])]
    };
    let [least, most] = match term.op {
        _ if depth == 0 || term.ty.core.ty != Ty::Int || !term.ty.core.is_dense() => ANY,
        Op::Fill { bits, .. } => [f64::from_bits(bits) as i64; 2],
        Op::Select { .. } => both(1, [i64::min, i64::max]),
        Op::Binary(Binary::Add) => both(0, [i64::saturating_add; 2]),
        Op::Broadcast(_) | Op::InsertBatchAxis(_) => bounds(terms, term.operands[0], depth - 1, known),
        Op::Reduce(Binary::Min | Binary::Max) if terms[term.operands[0]].ty.core.stored() > 0 => {
            bounds(terms, term.operands[0], depth - 1, known)
        }
        Op::Iota(ref iota) if **iota == Iota::rows(iota.ty.core.rows) => [0, iota.ty.core.rows as i64 - 1],
        _ => ANY,
    };
    // Beyond the type's range, a sum wraps.
    let found = if ANY[0] <= least && most <= ANY[1] { [least, most] } else { ANY };
    known.insert(id, found);
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Writer;

    #[test]
    fn only_an_index_that_cannot_leave_its_axis_goes_unchecked() {
        let mut w = Writer::default();
        let mask = w.number(Ty::Bool, 1.0);
        let [below, zero, three, most] = [-1, 0, 3, i32::MAX].map(|n| w.number(Ty::Int, n.into()));
        let [either, negative] = [zero, below].map(|other| w.select(mask, three, other));
        let [sum, wrapped] = [three, most].map(|other| w.binary(Binary::Add, either, other));
        let product = w.binary(Binary::Mul, either, three);
        let cases = [(sum, 7), (sum, 6), (negative, 7), (wrapped, 1 << 32), (product, 7)];
        assert_eq!(
            cases.map(|(index, len)| is_within(&w, index, Extent::Fixed(len))),
            [true, false, false, false, false]
        );
    }
}
