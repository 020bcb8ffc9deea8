//! What a plan computed, and whether another schedule computed the same.

use std::sync::Arc;

use crate::Result;
use crate::graph::{Core, Data, Ty};
use crate::plan::Blueprint;
use crate::runtime::host::{Block, Pool};

/// A plan's values and statuses, on the host.
pub(super) struct Answer(Vec<(Core, Block)>);

impl Answer {
    pub fn read(blueprint: &Blueprint, results: &[Arc<dyn Data>], pool: &Pool) -> Result<Answer> {
        let copy = |(id, result): (&usize, &Arc<dyn Data>)| {
            let mut block = pool.allocate(result.len())?;
            result.read(block.bytes_mut())?;
            Ok((blueprint.expanded[*id].ty.core, block))
        };
        blueprint.expanded.outputs.iter().zip(results).map(copy).collect::<Result<_>>().map(Answer)
    }

    pub fn agrees_with(&self, expected: &Answer) -> bool {
        self.0.iter().zip(&expected.0).all(|((core, found), (_, expected))| {
            // SAFETY: `read` has filled both blocks from results, of which kernels write every byte.
            let [found, expected] =
                [found, expected].map(|b| unsafe { std::slice::from_raw_parts(b.start(), b.len()) });
            let single = |bytes| f64::from(f32::from_ne_bytes(bytes));
            let parts = core.stored() * core.ty.bytes() / core.ty.real().bytes();
            match core.ty.real() {
                _ if found == expected => true,
                Ty::F32 => agree([found, expected], parts, single, f32::EPSILON.into()),
                Ty::F64 => agree([found, expected], parts, f64::from_ne_bytes, f64::EPSILON),
                _ => false,
            }
        })
    }
}

/// Whether half the digits agree, as they do where sums run in another order and the problem is not ill-conditioned.
/// An entry is measured against the largest of its system, or the mean of the batch where all of a system cancels.
fn agree<const N: usize>(
    bytes: [&[u8]; 2],
    entries: usize,
    decode: impl Fn([u8; N]) -> f64,
    epsilon: f64,
) -> bool {
    let [found, expected] = bytes.map(|bytes| bytes.as_chunks::<N>().0);
    let size = |entry: &[u8; N]| Some(decode(*entry).abs()).filter(|size| size.is_finite()).unwrap_or(0.0);
    let mean: f64 = expected.iter().map(|entry| size(entry) / expected.len() as f64).sum();
    found.chunks(entries).zip(expected.chunks(entries)).all(|(found, expected)| {
        let tolerance = epsilon.sqrt() * expected.iter().map(size).fold(mean, f64::max);
        let mut pairs = found.iter().zip(expected).map(|(x, y)| (decode(*x), decode(*y)));
        pairs.all(|(x, y)| x == y || (x - y).abs() <= tolerance || x.is_nan() && y.is_nan())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rounding_is_forgiven() {
        let expected = [1e3, 1e-9, f64::NAN, f64::INFINITY, 1.0, -1.0];
        let with = |position: usize, value: f64| {
            let mut found = expected;
            found[position] = value;
            let [found, expected] = [found, expected].map(|values| values.map(f64::to_ne_bytes).concat());
            agree([&found, &expected], 2, f64::from_ne_bytes, f64::EPSILON)
        };
        assert!(with(0, 1e3 + 1e-10) && with(1, -1e-9) && with(2, -f64::NAN));
        assert!(
            !with(0, 1000.1)
                && !with(2, 0.0)
                && !with(3, f64::MAX)
                && !with(4, f64::NAN)
                && !with(5, -1.00001)
        );
    }
}
