//! `eig`, on the matrices that are known to trouble the QR algorithm.

use fusemat::FailureKind::NotFinite;
use fusemat::complex::Complex;
use fusemat::ndarray::ArrayD;
use fusemat::{Algorithm, Device, Matrix, Real, Status};

use crate::lapack::{at_order, failures, on_devices, through_the_library};
use crate::{C, Dense, accept, matrix, narrowed, random, size, systems, widened};

/// Matrices of order `n`, each with its name. All are real, and `far` is the range of the graded ones.
fn troubles(n: usize, far: f64) -> Vec<(&'static str, Dense)> {
    let of = |entry: &dyn Fn(usize, usize) -> f64| Dense::from_fn(n, n, |i, j| entry(i, j).into());
    let [r, other] = [0, 1].map(|k| random(n as u64, n, n)[k].map(|z| C::from(z.re)));
    let (q, grade) = (other.qr().q(), |k: usize| far.powf(k as f64 / n as f64).log2().round().exp2());
    let jordan = of(&|i, j| f64::from(i == j) * 2.0 + f64::from(i + 1 == j));
    let mut roots = vec![1.0];
    for root in 1..=n.min(12) {
        roots = (0..=roots.len())
            .map(|k| {
                roots.get(k).unwrap_or(&0.0) - root as f64 * roots.get(k.wrapping_sub(1)).unwrap_or(&0.0)
            })
            .collect();
    }
    vec![
        ("random", r.clone()),
        ("tiny", r.unscale(far * far)),
        ("huge", r.scale(far * far)),
        ("zero", of(&|_, _| 0.0)),
        ("identity", of(&|i, j| f64::from(i == j))),
        ("ones", of(&|_, _| 1.0)),
        ("cyclic permutation", of(&|i, j| f64::from((j + 1) % n == i))),
        ("reversal", of(&|i, j| f64::from(i + j + 1 == n))),
        ("rotation", q.clone()),
        ("skew", &r - r.transpose()),
        ("skew tridiagonal", of(&|i, j| f64::from(i + 1 == j) - f64::from(j + 1 == i))),
        (
            "nearly two swaps",
            of(&|i, j| {
                if i.abs_diff(j) != 1 {
                    0.0
                } else if i / 2 == j / 2 {
                    1.0
                } else {
                    1e-5 * (j as f64 - i as f64)
                }
            }),
        ),
        ("Jordan block", jordan.clone()),
        ("transposed Jordan block", jordan.transpose()),
        ("hidden Jordan block", &q * &jordan * q.adjoint()),
        ("nilpotent", of(&|i, j| if i > j { r[(i, j)].re } else { 0.0 })),
        (
            "companion",
            of(&|i, j| if i == 0 { -roots.get(j + 1).unwrap_or(&0.0) } else { f64::from(j + 1 == i) }),
        ),
        ("graded rows", of(&|i, j| r[(i, j)].re * grade(i))),
        ("graded columns", of(&|i, j| r[(i, j)].re / grade(j))),
        ("graded both ways", of(&|i, j| r[(i, j)].re * grade(i) * grade(j))),
        ("badly scaled", of(&|i, j| r[(i, j)].re * grade(i) / grade(j))),
        ("a zero row", of(&|i, j| if i == n / 2 { 0.0 } else { r[(i, j)].re })),
    ]
}

type Found<T> = ((ArrayD<Complex<T>>, ArrayD<Complex<T>>), Status);

fn test<T: Real>(n: usize, is_real: bool) {
    let phase = |k: usize| if is_real { C::ONE } else { C::from_polar(1.0, k as f64) };
    let turned = |(name, a): (_, Dense)| {
        (name, a.map_with_location(|i, j, z| widened(narrowed::<T>(z * phase(i + 1) / phase(j)))))
    };
    let far = if size_of::<T>() == 4 { 2f64.powi(40) } else { 2f64.powi(200) };
    let (mut names, mut a): (Vec<_>, Vec<_>) = troubles(n, far).into_iter().map(turned).unzip();
    if !is_real {
        names.push("complex");
        a.push(random(9, n, n).remove(0));
    }
    let (w, v) = if is_real { matrix::<T>(&a).re().eig() } else { matrix::<T>(&a).eig() };
    at_order(n, |device, on| {
        let ((values, vectors), status): Found<T> = device.eval_partial((&w, &v)).unwrap();
        assert_eq!(failures(&status, 0), [], "order {n} on {on}");
        for (((name, a), w), v) in names.iter().zip(&a).zip(systems(&values)).zip(systems(&vectors)) {
            let what = &format!("{name} of order {n} on {on}");
            accept::<T>(a * &v - &v * Dense::from_diagonal(&w.column(0)), size(a), n, what);
            accept::<T>(Dense::from_fn(1, n, |_, k| (v.column(k).norm() - 1.0).into()), 1.0, n, what);
            accept::<T>(Dense::from_element(1, 1, w.sum() - a.trace()), size(a), n, what);
            assert!(w.iter().map(|w| (w.re, w.im)).is_sorted(), "{what}: {w}");
            let count = |z: C| w.iter().filter(|w| **w == z).count();
            assert!(!is_real || w.iter().all(|w| count(*w) == count(w.conj())), "{what}: {w}");
        }
    });
}

#[test]
fn real_matrices_have_small_residuals_and_exact_pairs() {
    [1, 2, 3, 4, 12].into_iter().for_each(|n| test::<f64>(n, true));
    test::<f32>(8, true);
}

#[test]
#[ignore = "on request: slow on the simulator"]
fn on_request_a_real_matrix_beyond_a_warp() {
    test::<f64>(37, true);
}

#[test]
#[ignore = "slow on the simulator"]
fn complex_matrices_have_small_residuals() {
    [2, 4, 17].into_iter().for_each(|n| test::<f64>(n, false));
    test::<f32>(6, false);
}

#[test]
#[cfg_attr(not(feature = "faer"), ignore = "needs faer")]
fn the_library_balances_checks_and_mends() {
    through_the_library(|| {
        test::<f64>(24, true);
        test::<f32>(16, false);
        badly_scaled(20);
        not_finite(16);
    });
}

#[test]
#[ignore = "on request: slow without --release"]
fn on_request_the_library_at_orders_with_many_shifts() {
    through_the_library(|| {
        for (n, is_real) in
            [(16, true), (40, false), (80, true), (80, false), (130, true), (130, false), (300, true)]
        {
            test::<f64>(n, is_real);
            test::<f32>(n, is_real);
        }
    });
}

#[test]
fn balancing_keeps_the_values_of_a_badly_scaled_matrix() {
    badly_scaled(6);
}

fn badly_scaled(n: usize) {
    let all = troubles(n, 2f64.powi(200));
    let a: Vec<Dense> =
        ["random", "badly scaled"].map(|name| all.iter().find(|a| a.0 == name).unwrap().1.clone()).into();
    let w = matrix::<f64>(&a).re().eig().0;
    on_devices(|device, name| {
        let w = systems(&device.eval(&w).unwrap());
        accept::<f64>(&w[0] - &w[1], size(&w[0]), 10 * n, name);
    });
}

#[test]
fn only_a_system_that_is_not_finite_fails() {
    not_finite(4);
    assert_eq!(Matrix::<f64>::zeros(0, 0).eig().0.eval().unwrap().len(), 0);
}

fn not_finite(n: usize) {
    let mut a = random(1, n, n);
    (a[1][(3, 0)].re, a[3][(0, 2)].re) = (f64::NAN, f64::INFINITY);
    let (w, v) = matrix::<f64>(&a).re().eig();
    on_devices(|device, name| {
        let ((w, v), status) = device.eval_partial((&w, &v)).unwrap();
        assert_eq!(
            [0, 1].map(|output| failures(&status, output)),
            [[(1, NotFinite), (3, NotFinite)]; 2],
            "{name}"
        );
        assert!(w[[1, 0]].is_nan() && v[[3, 1, 1]].is_nan() && w[[2, 0]].is_finite(), "{name}");
    });
}

#[test]
fn vectors_that_nothing_reads_are_not_computed() {
    let (w, v) = Matrix::<f64>::placeholder(&[100, 8, 8]).eig();
    let [values, both] = [Device::cpu().plan(&w), Device::cpu().plan((&w, &v))].map(Result::unwrap);
    assert_eq!(values.algorithms(), [Algorithm::Eig]);
    assert!(2 * values.flops() < both.flops());
}
