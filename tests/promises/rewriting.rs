//! Rewriting keeps the pivots, the scales and the failures that were written.

use fusemat::FailureKind::{NotFinite, Singular};
use fusemat::ndarray::{Array1, array};
use fusemat::{Algorithm, Device, Matrix, Structure, Vector};

use crate::common::{self, Dense, check, check_partial, check_systems, tensor};
use crate::repeated::{BATCHES, everyone, matrix, rows, vector};

const NAN: f64 = f64::NAN;

#[test]
fn a_scaled_system_is_pivoted_as_scaled() {
    for systems in BATCHES {
        let a = matrix::<f64>(systems, array![[2.0, 2e20], [1.0, 1.0]]);
        let (b, d) = (vector(systems, array![2e20, 2.0]), vector(systems, array![0.5e-20, 1.0]));
        let d = Matrix::from_diagonal(&d, 0);
        check(&d.dot(&a).solve(&d.dot(&b)), &rows(systems, array![1.0, 1.0]), 8.0);
        check(&d.dot(&a).inv().dot(&d).dot(&b), &rows(systems, array![1.0, 1.0]), 8.0);
    }
}

#[test]
fn a_product_is_factored_and_not_its_factors() {
    let n = 64;
    let w = Dense::from_fn(n, n, |i, j| if i == j || j == n - 1 { 1.0 } else { -f64::from(i > j) });
    let x = common::random(1, 1, n, 1);
    let b = tensor::<f64, 1>(&[w.transpose() * (&w * &x[0])]);
    let w = tensor::<f64, 2>(&[w]);
    for device in common::compiled_devices() {
        common::assert_close(&device.eval(&w.t().dot(&w).solve(&b)).unwrap(), &common::stack(&x, 1), 1e4, "");
    }
}

/// Dominant, sparse and graded, with the columns shuffled.
fn graded(rng: &mut fastrand::Rng, n: usize) -> Dense {
    let mut entry =
        |_, _| if rng.f64() < 0.4 { (2.0 * rng.f64() - 1.0) * 1e-6f64.powf(rng.f64()) } else { 0.0 };
    let mut a = Dense::from_fn(n, n, &mut entry).map(|x| f64::from(x as f32));
    a.fill_diagonal(4.0);
    (1..n).for_each(|j| a.swap_columns(j, rng.usize(..=j)));
    a
}

#[test]
fn one_lu_serves_a_matrix_and_its_transpose_however_they_are_scaled() {
    let (n, mut rng) = (8, fastrand::Rng::with_seed(1));
    for (systems, reach) in [(1, [20, 0]), (100, [20, 0]), (100, [0, 20]), (100, [20, 20])] {
        let mut scales = |reach: i32| {
            common::each(systems, |_| Dense::from_fn(n, 1, |_, _| 2f64.powi(rng.i32(-reach..=reach))))
        };
        let [r, c] = reach.map(&mut scales);
        let plain = common::each(systems, |_| graded(&mut rng, n));
        let a = common::each(systems, |k| plain[k].component_mul(&(&r[k] * c[k].transpose())));
        // In the units of each unknown, both solutions are all ones.
        let ones = Dense::from_element(n, 1, 1.0);
        let b = common::each(systems, |k| (&plain[k] * &ones).component_mul(&r[k]));
        let d = common::each(systems, |k| (plain[k].transpose() * &ones).component_mul(&c[k]));
        let (ta, [b, d, r, c]) = (tensor::<f32, 2>(&a), [b, d, r, c].map(|v| tensor::<f32, 1>(&v)));
        let outputs = (&(ta.solve(&b) * c), &(ta.t().solve(&d) * r), &ta.t().slogdet().1);
        for (name, device) in common::devices() {
            assert_eq!(device.plan(outputs).unwrap().algorithms(), [Algorithm::Lu]);
            let (x, y, logs) = device.eval(outputs).unwrap();
            assert!(x.iter().chain(&y).all(|x| (x - 1.0).abs() < 2e-6), "{name}, {reach:?}: {x} {y}");
            let expected = a.iter().map(|a| a.determinant().abs().ln());
            assert!(
                logs.iter().zip(expected).all(|(got, log)| (f64::from(*got) - log).abs() < 1e-4),
                "{name}"
            );
        }
    }
}

#[test]
fn a_shared_lu_fails_where_each_would() {
    let a = Matrix::new(array![
        [[0.0, 1e-300], [1e300, 0.0]],
        [[0.0, 1.0], [0.0, 2.0]],
        [[0.0, 0.0], [1.0, 2.0]],
        [[1.0, NAN], [0.0, 1.0]]
    ]);
    let (b, c) = (Vector::new(array![1e-300, 1e300]), Vector::new(array![1e300, 1e-300]));
    let expected = array![[2.0, 2.0], [NAN, NAN], [NAN, NAN], [NAN, NAN]];
    check_partial(
        &(a.solve(&b) + a.t().solve(&c)),
        &expected,
        8.0,
        &[(&[1], Singular), (&[2], Singular), (&[3], NotFinite)],
    );
}

#[test]
fn an_inverse_on_the_right_is_pivoted_as_written() {
    // Partial pivoting is blind to the scaling of these columns, and that of the transpose is not.
    let (a, b) = (Matrix::new(array![[2.0, 1.0], [2e20, 1.0]]), Vector::new(array![2e20, 2.0]));
    check(&b.dot(&a.inv()), &array![1.0, 1.0], 8.0);
}

#[test]
fn a_scale_stays_where_it_is_written() {
    for systems in BATCHES {
        let u = vector::<f32>(systems, Array1::from_elem(4, 1e20));
        check(&(&u * 1e-6).dot(&u), &Array1::from_elem(systems, 4e34), 8.0);

        let x = matrix::<f32>(systems, array![[1.0, 2.0], [3.0, 4.0], [1.0, 0.0]] * 1e20);
        let (m, expected) =
            (Device::cpu().compute(&x.abs().max()).unwrap(), rows(systems, array![0.6875, 1.25]));
        let d = Matrix::from_diagonal(&(Vector::ones(2) / &m), 0);
        let by_inverse = x.dot(&Matrix::from_diagonal(&(Vector::ones(2) * &m), 0).inv());
        for scaled in [&x / &m, x.dot(&d), by_inverse] {
            check(&scaled.t().dot(&scaled).diagonal(0), &expected, 8.0);
        }
        let v = vector::<f32>(systems, array![1e20, 0.0]);
        let left = Matrix::eye(3) * 1e-20;
        check(&left.dot(&x).dot(&v), &rows(systems, array![1e20, 3e20, 1e20]), 8.0);
        // Beyond the e-graph's longest chain.
        let turn = Matrix::new(array![[0.0, 1.0], [1.0, 0.0]]);
        let long = (0..10).fold(left.dot(&x), |product, _| product.dot(&turn));
        check(&long.dot(&v), &rows(systems, array![1e20, 3e20, 1e20]), 8.0);
    }
}

#[test]
fn opaque_keeps_a_product_in_its_order() {
    let small = Matrix::<f32>::new(array![[1e-30, 1e-30], [0.0, 1e-30]]);
    let (large, x) = (Matrix::new(array![[1e30, 0.0], [0.0, 1e30]]), Vector::new(array![1e30, 1e30]));
    check(&small.dot(&large).opaque().dot(&x), &array![2e30, 1e30], 8.0);
    let plan = small.inv().opaque().dot(&x).plan().unwrap();
    assert_eq!(plan.algorithms(), [Algorithm::Lu, Algorithm::Inverse]);
}

/// Order 6 with NaN below the diagonal, where it pays to solve with each factor.
fn spoilt(systems: usize) -> Matrix<f64> {
    let mut l = Dense::identity(6, 6);
    l[(5, 4)] = NAN;
    tensor(&vec![l; systems])
}

#[test]
#[ignore = "slow on the simulator"]
fn no_failure_is_lost_and_a_failed_system_is_all_nan() {
    for systems in BATCHES {
        let (l, b) = (spoilt(systems).assume(Structure::Lower), Vector::ones(6));
        let (zero, good) = (Matrix::zeros(6, 6), tensor::<f64, 2>(&common::needing_pivots(1, systems, 6)));
        let beside =
            |bad: &Matrix<f64>| Matrix::block(&[&[&good, &zero], &[&zero, bad]]).solve(&Vector::ones(12));
        let (q, upper) = (spoilt(systems).qr().0, good.assume(Structure::Upper) + Matrix::eye(6));
        let solutions = [
            l.dot(&l.t()).solve(&b),
            upper.dot(&l).solve(&b),
            q.solve(&b),
            beside(&l),
            beside(&spoilt(systems)),
        ];
        for x in solutions {
            let nans = rows(systems, Array1::from_elem(x.len(), NAN));
            everyone(systems, NotFinite, |failures| check_partial(&x, &nans, 0.0, failures));
        }
    }
}

#[test]
fn factors_are_still_solved_with_one_by_one() {
    let a = common::needing_pivots(1, 3, 6);
    let (p, l, u) = tensor::<f64, 2>(&a).lu();
    let (p, l, u) = Device::cpu().compute((&p, &l, &u)).unwrap();
    let x = p.dot(&l).dot(&u).solve(&Vector::ones(6));
    assert_eq!(x.plan().unwrap().algorithms(), []);
    let expected = common::each(3, |k| a[k].clone().lu().solve(&Dense::from_element(6, 1, 1.0)).unwrap());
    check_systems(&x, &expected, 16.0);
}
