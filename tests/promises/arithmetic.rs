//! Elementwise work rounds as written, and algorithms keep small numbers beside large ones.

use fusemat::ndarray::{Array, Array1, Array2, ArrayD, Dimension, array};
use fusemat::{Matrix, Real, Tensor, Vector};

use crate::common::{self, Dense, check, epsilon};
use crate::repeated::{BATCHES, matrix, rows, vector};

/// Checks each entry against its own size, on every device.
#[track_caller]
fn check_each<T: Real, const R: usize, D: Dimension>(program: &Tensor<T, R>, one: Array<f64, D>, ulps: f64) {
    let expected = rows(program.shape().unwrap()[0], one);
    for (name, device) in common::devices() {
        assert_each(&device.eval(program).unwrap(), &expected, ulps, name);
    }
}

#[track_caller]
fn assert_each<T: Real>(got: &ArrayD<T>, expected: &ArrayD<f64>, ulps: f64, name: &str) {
    assert_eq!(got.shape(), expected.shape());
    for (got, expected) in got.iter().zip(expected) {
        let (got, floor) = (got.to_f64().unwrap(), T::min_positive_value().to_f64().unwrap());
        let close =
            got == *expected || (got - expected).abs() <= ulps * epsilon::<T>() * expected.abs().max(floor);
        assert!(close, "{name}: {got:e}, not {expected:e}");
    }
}

#[test]
fn fusion_changes_no_bit() {
    for systems in BATCHES {
        let [x, y] = [(); 2].map(|()| vector::<f64>(systems, array![0.1, 0.7]));
        check(&(&x * &x - &y * &y).sqrt(), &rows(systems, array![0.0, 0.0]), 0.0);
        let z = matrix::<f64>(systems, array![[0.1, 0.7], [0.7, 0.3]]) * 0.3;
        check(&(&z - z.t()), &rows(systems, Array2::zeros((2, 2))), 0.0);
    }
}

fn exponentials<T: Real>(systems: usize, k: f64) {
    let (one, two) = ((-1f64).exp(), (-2f64).exp());
    let expm = |a: Array2<f64>| matrix::<T>(systems, a).expm();
    check_each(&expm(array![[-1.0, k], [0.0, -2.0]]), array![[one, k * (one - two)], [0.0, two]], 16.0);
    check_each(&expm(array![[-1.0, 0.0], [0.0, -k]]), array![[one, 0.0], [0.0, 0.0]], 16.0);
    // A damped oscillator, in mixed units.
    let (damping, omega) = ((-0.25f64).exp(), 0.9375f64.sqrt());
    let (cos, sin) = (damping * omega.cos(), damping * omega.sin() / omega);
    let expected = array![[cos - sin / 4.0, -k * sin], [sin / k, cos + sin / 4.0]];
    check_each(&expm(array![[-0.5, -k], [1.0 / k, 0.0]]), expected, 16.0);
}

#[test]
fn the_exponential_keeps_slow_modes_beside_large_entries() {
    for systems in BATCHES {
        [1e17, 1e200].into_iter().for_each(|k| exponentials::<f64>(systems, k));
        [1e8, 1e30].into_iter().for_each(|k| exponentials::<f32>(systems, k));
    }
    let decayed = matrix::<f64>(1, array![[-50.0, 0.0], [0.0, -600.0]]).expm();
    check_each(&decayed, array![[(-50f64).exp(), 0.0], [0.0, (-600f64).exp()]], 2400.0);
}

/// Its far corner comes from the 15th power alone, which an approximant gets right only after enough halvings.
#[test]
fn the_exponential_of_a_large_shift_is_its_series() {
    let shift = Array2::from_shape_fn((16, 16), |(i, j)| if j == i + 1 { 300.0 } else { 0.0 });
    let term =
        |(i, j): (usize, usize)| (1..=j.checked_sub(i)?).map(|k| 300.0 / k as f64).product::<f64>().into();
    let series = Array2::from_shape_fn((16, 16), |at| Option::unwrap_or(term(at), 0.0));
    check_each(&matrix::<f32>(1, shift).expm(), series, 64.0);
}

fn tall_line(m: usize, device: &fusemat::Device) {
    let design =
        Matrix::new(Array2::from_shape_fn((m, 2), |(i, j)| if j == 0 { 1.0 } else { (i % 10) as f32 }));
    let y = Vector::new(Array1::from_shape_fn(m, |i| 2.0 + 3.0 * (i % 10) as f32));
    let (line, s) = device.eval((&design.lstsq(&y), &design.svd().1)).unwrap();
    assert!((line[0] - 2.0).abs() < 1e-4 && (line[1] - 3.0).abs() < 1e-4, "{line}");
    // The Gram matrix is m·[1 4.5; 4.5 28.5], of determinant 8.25·m².
    assert!((f64::from(s[0] * s[1]) / m as f64 / 8.25f64.sqrt() - 1.0).abs() < 1e-4, "{s}");
}

#[test]
fn very_tall_problems_keep_their_digits() {
    for (name, device) in common::devices() {
        tall_line(if matches!(*name, "simulator" | "interpreter") { 20_000 } else { 10_000_000 }, device);
    }
}

#[test]
fn long_sums_over_a_batch_keep_their_digits() {
    let tenths = Vector::<f32>::new(Array2::from_elem((10_000_000, 2), 0.1));
    common::assert_close(
        &fusemat::Device::cpu().eval(&tenths.sum_batch()).unwrap(),
        &array![1e6, 1e6],
        400.0,
        "",
    );
}

fn small_beside_large<T: Real>(systems: usize, d: f64, wide: f64) {
    let a = matrix::<T>(systems, array![[1.0, 1.0], [d, 0.0]]);
    check_each(&a.lstsq(&vector(systems, array![3.0, d])), array![1.0, 2.0], 8.0);
    for large in [1e12, wide] {
        let a = matrix::<T>(systems, array![[large, 0.0, 0.0], [0.0, 2.0, 1.0], [0.0, 1.0, 2.0]]);
        check_each(&a.svd().1, array![large, 3.0, 1.0], 8.0);
        check_each(&a.eigh().0, array![1.0, 3.0, large], 8.0);
    }
    for (large, small) in [(1.0, 1.0 / wide), (wide, 1.0 / wide)] {
        let a = matrix::<T>(systems, array![[small, 0.0], [0.0, large]]);
        check_each(&a.svd().1, array![large, small], 8.0);
        // Rows that are not orthogonal, and a determinant of `large` times `small`.
        let a = matrix::<T>(systems, array![[small, small], [large, 0.0]]);
        check_each(&a.svd().1, array![large, small], 8.0);
    }
}

#[test]
fn small_values_survive_beside_large_ones() {
    for systems in BATCHES {
        small_beside_large::<f64>(systems, 1e-170, 1e250);
        small_beside_large::<f32>(systems, 1e-25, 1e30);
    }
}

/// Past the orders at which the CPU calls its library.
#[test]
fn small_values_survive_in_large_matrices() {
    let (n, device) = (130, fusemat::Device::cpu());
    let mut a = Array2::eye(n);
    (a[[1, 0]], a[[0, 1]], a[[1, 1]]) = (1e-25, 1.0, 0.0);
    let b = vector::<f32>(1, a.dot(&Array1::ones(n)));
    assert_each(
        &device.eval(&matrix::<f32>(1, a).lstsq(&b)).unwrap(),
        &rows(1, Array1::ones(n)),
        8.0,
        "lstsq",
    );

    let (n, mut expected) = (50, Array1::from_elem(50, 2.0));
    let mut a = Array2::eye(n) * 2.0;
    (a[[0, 0]], a[[1, 2]], a[[2, 1]]) = (1e30, 1.0, 1.0);
    (expected[0], expected[1], expected[n - 1]) = (1e30, 3.0, 1.0);
    let (s, w) = device.eval((&matrix::<f32>(1, a.clone()).svd().1, &matrix::<f32>(1, a).eigh().0)).unwrap();
    assert_each(&s, &rows(1, expected.clone()), 8.0, "svd");
    assert_each(&w, &rows(1, expected.iter().rev().copied().collect()), 8.0, "eigh");
}

#[test]
fn large_graded_matrices_are_decomposed() {
    let (n, device) = (50, fusemat::Device::cpu());
    for (rows, way) in [(n, 1.0), (n, -1.0), (n + 9, 1.0), (3 * n, -1.0)] {
        let size = |k: usize| 2f64.powf(way * k as f64);
        let plain = common::random(rows as u64, 1, rows, n).remove(0) + Dense::identity(rows, n) * 8.0;
        let a = plain.map_with_location(|_, j, x| x * size(j));
        let (u, s, vt) = common::tensor::<f64, 2>(std::slice::from_ref(&a)).svd();
        let [u, s, vt] =
            <[_; 3]>::from(device.eval((&u, &s, &vt)).unwrap()).map(|x| common::unstack(&x).remove(0));
        assert!((&u * Dense::from_diagonal(&s.column(0)) * &vt - &a).amax() < 1e-14 * a.amax());
        assert!(u.tr_mul(&u).is_identity(1e-13) && vt.tr_mul(&vt).is_identity(1e-13));
        assert!(s.as_slice().is_sorted_by(|x, y| x >= y) && s.min() >= 0.0);

        let a =
            plain.tr_mul(&plain).map_with_location(|i, j, x| x * size(i) * size(j) * [1.0, -1.0][i * j % 2]);
        let (w, v) = common::tensor::<f64, 2>(std::slice::from_ref(&a)).eigh();
        let [w, v] = <[_; 2]>::from(device.eval((&w, &v)).unwrap()).map(|x| common::unstack(&x).remove(0));
        assert!((&v * Dense::from_diagonal(&w.column(0)) * v.transpose() - &a).amax() < 1e-14 * a.amax());
        assert!(v.tr_mul(&v).is_identity(1e-13) && w.as_slice().is_sorted());
    }
}

#[test]
fn whole_powers_are_accurate_over_the_whole_range() {
    let powers = |x: f32, k: i32| (x, k, f64::from(x).powf(k.into()));
    for (x, k, expected) in
        [(2.0, -130), (1.0001, 10_000), (-1.0, i32::MAX), (1e20, -2), (-1.1, 7)].map(|(x, k)| powers(x, k))
    {
        check_each(&vector::<f32>(100, array![x.into()]).powi(k), array![expected], 4.0);
    }
    for (x, k) in [(2.0f64, -1070), (1.0001, 10_000), (-1.0001, -10_001), (1e155, -2), (-1.0, i32::MIN)] {
        check_each(&vector::<f64>(1, array![x]).powi(k), array![x.powf(k.into())], 4.0);
    }
}
