//! Elementwise programs give the bits that plain Rust gives, on every device and at any batch size.

use fastrand::Rng;
use fusemat::ndarray::{Array2, Zip};
use fusemat::{Device, Real, Vector, internals};

use crate::common;
use crate::draw::real;

type Both<T> = (Vector<T>, Array2<T>);

/// Mostly near 1, so that sums cancel; otherwise of any size, or special.
fn number<T: Real>(rng: &mut Rng) -> T {
    let special = [T::zero(), -T::zero(), T::nan(), T::infinity(), T::max_value(), T::min_positive_value()];
    match rng.usize(..16) {
        0 => special[rng.usize(..special.len())],
        1..4 => real::<T>(2.0 * rng.f64() - 1.0) * T::max_value().powf(real(2.0 * rng.f64() - 1.0)),
        _ => real(4.0 * rng.f64() - 2.0),
    }
}

fn program<T: Real>(rng: &mut Rng) -> Both<T> {
    let shape = ([1, 3, 100][rng.usize(..3)], [1, 3, 40][rng.usize(..3)]);
    let input = |_| Array2::from_shape_simple_fn(shape, || number(rng));
    let mut terms: Vec<Both<T>> = (0..3).map(input).map(|x| (Vector::new(x.clone()), x)).collect();
    for _ in 0..rng.usize(3..12) {
        let ((x, a), (y, b)) = (&terms[terms.len() - 1 - rng.usize(..2)], &terms[rng.usize(..terms.len())]);
        let c = number::<T>(rng);
        terms.push(match rng.usize(..12) {
            0 | 1 => (x + y, a + b),
            2 | 3 => (x - y, a - b),
            4..7 => (x * y, a * b),
            7 => (x / y, a / b),
            8 => (x.abs().sqrt(), a.mapv(|a| a.abs().sqrt())),
            9 => (-x * c, a.mapv(|a| -a * c)),
            10 => (x / c + y, a.mapv(|a| a / c) + b),
            _ => (
                x.lt(y).select(x * x, y).opaque(),
                Zip::from(a).and(b).map_collect(|a, b| if a < b { *a * *a } else { *b }),
            ),
        });
    }
    terms.pop().unwrap()
}

fn check<T: Real>(seed: u64, device: &Device) {
    let (tensor, expected) = program::<T>(&mut Rng::with_seed(seed));
    for (got, expected) in device.eval(&tensor).unwrap().iter().zip(&expected) {
        let same = got.is_nan() && expected.is_nan() || got.integer_decode() == expected.integer_decode();
        assert!(same, "seed {seed}: {got:e}, not {expected:e}, in {}", device.plan(&tensor).unwrap());
    }
}

fn check_all(seeds: std::ops::Range<u64>, device: &Device) {
    for seed in crate::seeds_or(seeds) {
        let device = device.with_fusion(seed % 5 > 0);
        if seed % 2 == 0 { check::<f32>(seed, &device) } else { check::<f64>(seed, &device) }
    }
}

#[test]
fn elementwise_programs_agree_to_the_bit() {
    check_all(0..40, &internals::interpreter());
    common::compiled_devices().for_each(|device| check_all(1..9, device));
}

#[test]
#[ignore = "on request: takes minutes in a release build"]
fn on_request_ten_thousand_elementwise_programs() {
    check_all(0..10_000, &internals::interpreter());
    common::compiled_devices().for_each(|device| check_all(0..200, device));
}
