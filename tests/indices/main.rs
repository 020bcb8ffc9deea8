//! Layout, integers and indices, and the kernels that they fuse into.

#[path = "../common/mod.rs"]
mod common;

mod derivatives;
mod fusion;
mod indexing;
mod integers;
mod layout;

use fusemat::ndarray::{Array, ArrayD, Dimension};
use fusemat::{Device, Element, FailureKind, Tensor};

/// Small whole numbers, so that sums are exact in any order.
fn numbers(seed: u64, shape: &[usize]) -> ArrayD<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    ArrayD::from_shape_simple_fn(shape, || rng.i8(-9..=9).into())
}

fn positions(seed: u64, shape: &[usize], len: usize) -> ArrayD<i32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    ArrayD::from_shape_simple_fn(shape, || rng.i32(0..len as i32))
}

/// Every device, and the interpreter also with fusion off and in chunks.
fn all_ways() -> Vec<(String, Device)> {
    let ways = |(name, device): &(&str, Device)| {
        let more = [
            (" unfused", device.with_fusion(false).with_rewriting(false)),
            (" in chunks", device.with_memory_limit(1 << 11)),
        ];
        let more = more.into_iter().filter(|_| *name == "interpreter");
        [("", device.clone())]
            .into_iter()
            .chain(more)
            .map(|(way, device)| (format!("{name}{way}"), device))
            .collect::<Vec<_>>()
    };
    common::devices().iter().flat_map(ways).collect()
}

/// Checks the values exactly, but for those of the systems that must fail.
#[track_caller]
fn check_failing<T: Element, const R: usize, D: Dimension>(
    program: &Tensor<T, R>,
    expected: &Array<T, D>,
    failures: &[(&[usize], FailureKind)],
) {
    for (name, device) in all_ways() {
        let (mut got, status) =
            device.eval_partial(program).unwrap_or_else(|error| panic!("{name}: {error}"));
        let found: Vec<_> = status.failures().collect();
        assert_eq!(found.iter().map(|f| (f.index(), f.kind())).collect::<Vec<_>>(), failures, "{name}");
        let expected = expected.view().into_dyn();
        assert_eq!(got.shape(), expected.shape(), "{name}");
        for (index, entry) in got.indexed_iter_mut() {
            if failures.iter().any(|(system, _)| index.slice().starts_with(system)) {
                *entry = expected[&index];
            }
        }
        assert_eq!(got, expected, "{name}");
    }
}

#[track_caller]
fn check<T: Element, const R: usize, D: Dimension>(program: &Tensor<T, R>, expected: &Array<T, D>) {
    check_failing(program, expected, &[]);
}
