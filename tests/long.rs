//! Operands too long for one team: maps, reductions, products of every aspect, and sums over the batch.

mod common;

use common::*;
use fusemat::ndarray::{Array, Axis, arr0, array};
use fusemat::{Device, FailureKind, Matrix, Scalar, Vector};

fn total(x: f64) -> Dense {
    Dense::from_element(1, 1, x)
}

#[test]
fn maps_and_reductions_share_one_pass() {
    let n = 9001;
    let [x, p, r, q] = [1, 2, 3, 4].map(|seed| random(seed, 2, n, 1));
    let (new_x, new_r) = (
        tensor::<f64, 1>(&x) + tensor::<f64, 1>(&p) * 0.5,
        tensor::<f64, 1>(&r) - tensor::<f64, 1>(&q) * 0.5,
    );
    let (squares, largest) = (new_r.dot(&new_r), new_x.max());
    let (x, r) = (each(2, |s| &x[s] + &p[s] * 0.5), each(2, |s| &r[s] - &q[s] * 0.5));
    everywhere(|device, name| {
        let got = device.eval((&new_x, &new_r, &squares, &largest)).unwrap();
        assert_close(&got.0, &stack(&x, 1), 1.0, name);
        assert_close(&got.1, &stack(&r, 1), 1.0, name);
        assert_close(&got.2, &stack(&each(2, |s| total(r[s].norm_squared())), 0), 64.0, name);
        assert_close(&got.3, &stack(&each(2, |s| total(x[s].max())), 0), 1.0, name);
    });
    for device in [Device::cpu(), Device::simulator()] {
        let plan = device.plan((&new_x, &new_r, &squares, &largest)).unwrap();
        assert!(plan.bytes() < (2 * 6 * 8 * n as u64) * 101 / 100, "{plan}");
        let plan = device.plan((&new_x, &new_r.abs(), &squares)).unwrap();
        // Each of the two systems has at most 16 partial sums, and their total.
        assert!(
            plan.kernels()[1].bytes() <= 2 * (16 + 1) * 8,
            "all the long work is in the first kernel:\n{plan}"
        );
    }
}

#[test]
fn a_stencil_of_a_long_formula() {
    let x = random(5, 1, 8400, 1);
    let y = tensor::<f64, 1>(&x).exp();
    let padded =
        Vector::concat(&[&Vector::zeros(1), &(y.slice(2..8400) - y.slice(0..8398)), &Vector::ones(1)])
            * y.at(7);
    let entry = |i: usize, _| match i {
        0 => 0.0,
        8399 => 1.0,
        _ => x[0][i + 1].exp() - x[0][i - 1].exp(),
    };
    check_systems(&padded, &[Dense::from_fn(8400, 1, entry) * x[0][7].exp()], 8.0);
}

#[test]
fn products_with_vectors_of_every_aspect() {
    for (m, n) in [(8300, 4), (190, 180), (43, 1101), (4, 8300)] {
        let (a, p, q) = (random(1, 1, m, n), random(2, 1, n, 1), random(3, 1, m, 1));
        let (ta, tp, tq) = (tensor::<f64, 2>(&a), tensor::<f64, 1>(&p), tensor::<f64, 1>(&q));
        let (plain, transposed) = (ta.dot(&(&tp * 2.0)) - &tq, ta.t().dot(&(&tq + 1.0)) + &tp);
        everywhere(|device, name| {
            let (plain, transposed) = device.eval((&plain, &transposed)).unwrap();
            assert_close(&plain, &stack(&[&a[0] * &p[0] * 2.0 - &q[0]], 1), 200.0, name);
            assert_close(
                &transposed,
                &stack(&[a[0].transpose() * q[0].add_scalar(1.0) + &p[0]], 1),
                200.0,
                name,
            );
        });
    }
}

#[test]
fn a_matrix_and_its_transpose_are_read_once() {
    for device in [Device::cpu(), Device::simulator()] {
        for (m, n) in [(1_000_000, 16), (4096, 4096)] {
            let a = Matrix::<f64>::placeholder(&[m, n]);
            let plan = device
                .plan((&a.dot(&Vector::placeholder(&[n])), &a.t().dot(&Vector::placeholder(&[m]))))
                .unwrap();
            assert!(plan.bytes() < (8 * m * n) as u64 * 5 / 4, "{plan}");
        }
    }
}

#[test]
fn products_and_sums_of_long_matrices() {
    let (a, b) = (random(1, 2, 7000, 5), random(2, 2, 5, 3));
    let (ta, tb) = (tensor::<f64, 2>(&a), tensor::<f64, 2>(&b));
    let c = ta.dot(&tb);
    let expected = each(2, |s| a[s].transpose() * &a[s] * &b[s] * a[s].norm());
    check_systems(&(ta.t().dot(&c) * ta.t().norm()), &expected, 200.0);
}

#[test]
fn layers_over_a_long_matrix_are_each_computed_once() {
    let (a, w) = (random(1, 1, 8300, 4), random(2, 1, 4, 4));
    let tw = tensor::<f64, 2>(&w);
    let layers = (0..24).fold(tensor::<f64, 2>(&a), |x, _| (x.dot(&tw) * 0.1).tanh() + x);
    let expected = (0..24).fold(a[0].clone(), |x, _| (&x * &w[0] * 0.1).map(f64::tanh) + x);
    assert_close(&Device::cpu().eval(&layers).unwrap(), &stack(&[expected], 2), 1000.0, "cpu");
}

#[test]
fn stencils_and_bands_are_planned_in_proportion() {
    let smooth = |u: Matrix<f64>, c| u.submatrix(0..1000, 0..c - 1) + u.submatrix(0..1000, 1..c);
    let smoothed = (61..=100).rev().fold(Matrix::placeholder(&[1000, 100]), smooth);
    assert!(Device::cpu().plan(&smoothed).unwrap().flops() < 40 * 100_000);
    let d = Vector::<f64>::placeholder(&[1_000_000]);
    assert!(Device::cpu().plan(&Matrix::tridiagonal(&d, &d, &d).norm()).unwrap().flops() < 20_000_000);
}

#[test]
#[ignore = "slow on the simulator"]
fn norms_neither_overflow_nor_underflow() {
    for n in [2, 300, 8200] {
        let scales = [1e200, 1e-200, 0.0, 1.0, 5e-324];
        let x = Array::from_shape_fn((5, n), |(s, i)| {
            scales[s] * if i == 0 { 3.0 } else { 4.0 * f64::from(i == n - 1) }
        });
        let unit = Scalar::new(Array::from_iter(scales.map(|scale| if scale > 0.0 { scale } else { 1.0 })));
        check(&(Vector::new(x).norm() / unit), &array![5.0, 5.0, 0.0, 5.0, 5.0], 8.0);

        let pairs = [
            (3e30, 4e30),
            (3e-30, 4e-30),
            (1e-12, 0.75e-12),
            (1.5e12, 1e12),
            (1.5e19, 1.2e19),
            (1e-20, 3e-23),
            (f32::INFINITY, 1.0),
            (1e30, f32::NAN),
        ];
        let x = Array::from_shape_fn((pairs.len(), n), |(s, i)| [pairs[s].0, pairs[s].1, 0.0][i.min(2)]);
        let unit = Scalar::new(Array::from_iter(pairs.map(|(first, _)| first.min(1e35))));
        let expected = pairs.map(|(a, b)| f64::from(a).hypot(b.into()) / f64::from(a.min(1e35)));
        check(&(Vector::new(x).norm() / unit), &Array::from_iter(expected), 8.0);
    }
}

#[test]
#[ignore = "slow on the simulator"]
fn single_precision_sums_do_not_stall() {
    const N: usize = 17_825_792;
    let ones = Vector::new(Array::<f32, _>::ones(N));
    for (name, device) in devices() {
        let (core, batch) = device.eval((&ones.sum(), &ones.to_elements().sum_batch())).unwrap();
        assert_eq!([core[[]], batch[[]]], [N as f32; 2], "{name}");
    }
}

#[test]
fn sums_over_batch_axes() {
    let a = Array::from_shape_fn((3, 4100, 2, 3), |(s, t, i, j)| ((s + 1) * (t % 7) + 10 * i + j) as f64);
    let m = Matrix::new(&a);
    check(&m.t().sum_batch_axis(1), &a.sum_axis(Axis(1)).permuted_axes([0, 2, 1]), 0.0);
    check(
        &(m.slice_batch(1, 5..9) * 2.0).sum_batch(),
        &(a.slice_axis(Axis(1), (5..9).into()).sum_axis(Axis(0)).sum_axis(Axis(0)) * 2.0),
        0.0,
    );
    let v = Array::from_shape_fn((3, 2500), |(s, i)| (s * i) as f64);
    check(&Vector::new(&v).sum_batch(), &v.sum_axis(Axis(0)), 0.0);
    check(&Vector::new(Array::<f64, _>::zeros((0, 2))).sum_batch(), &array![0.0, 0.0], 0.0);
}

#[test]
fn a_sum_over_a_batch_does_the_work_that_feeds_it() {
    let x = Array::from_shape_fn((5000, 3), |(s, i)| ((s * (i + 2)) % 7) as f64);
    let weights = Array::from_shape_fn(5000, |s| (s % 3) as f64);
    let (tx, centre) = (Vector::new(&x), Vector::new(array![1.0, 2.0, 3.0]));
    let sum = (tx.outer(&(&tx - centre)) * Scalar::new(&weights) + 0.5).sum_batch();
    let entry = |(i, j): (usize, usize)| {
        (0..5000).map(|s| x[[s, i]] * (x[[s, j]] - (j + 1) as f64) * weights[s] + 0.5).sum()
    };
    let expected = Array::from_shape_fn((3, 3), entry);
    devices()
        .iter()
        .for_each(|(name, device)| assert_close(&device.eval(&sum).unwrap(), &expected, 0.0, name));

    let squares = (&tx * &tx).sum_batch();
    for device in [Device::cpu(), Device::simulator()] {
        let (fused, apart) =
            (device.plan(&squares).unwrap(), device.with_fusion(false).plan(&squares).unwrap());
        assert_eq!((fused.kernels().len(), fused.flops()), (2, apart.flops()), "{fused}");
        assert_eq!(apart.bytes() - fused.bytes(), 2 * 5000 * 3 * 8, "{fused}");
        let plan = device.plan(&sum).unwrap();
        assert!(plan.kernels().len() == 2 && plan.bytes() < 5000 * 9 * 8, "{plan}");
    }
}

#[test]
fn a_failure_reaches_a_sum_over_it() {
    let x = Scalar::new(Array::from_shape_fn(5000, |k| k as f64));
    let x = x.fail_where(&x.eq(4321.0), FailureKind::Breakdown);
    check_partial(&x.sum_batch(), &arr0(12_497_500.0), 0.0, &[(&[], FailureKind::Breakdown)]);
    check(&x.slice_batch(0, 0..3).sum_batch(), &arr0(3.0), 0.0);
}

#[test]
fn bits_repeat_at_any_number_of_threads() {
    let x = tensor::<f32, 1>(&random(9, 1, 300_001, 1));
    let outputs = (&x.dot(&x), &x.norm(), &x.to_elements().sum_batch());
    let device = Device::cpu();
    let results = [1, 2, 7].map(|threads| device.with_threads(threads).eval(outputs).unwrap());
    assert!(results[0] == results[1] && results[0] == results[2], "{results:?}");
}

#[test]
fn a_new_length_compiles_nothing() {
    let device = Device::cpu();
    let compilations = [300_000, 300_017, 450_000].map(|n| {
        let x = Vector::new(Array::<f64, _>::ones(n));
        assert_eq!(device.eval(&(&x * 2.0).dot(&x)).unwrap()[[]], 2.0 * n as f64);
        device.stats().compilations
    });
    assert_eq!(compilations, [2; 3]);
}
