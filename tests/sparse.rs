//! Sparse matrices against their dense equivalents.

mod common;

use common::*;
use fusemat::ndarray::{Array, array};
use fusemat::{Algorithm, Device, ErrorKind, Matrix, Structure, Vector};

/// Unsorted rows of uneven length, some empty and some with a column twice.
fn ragged(systems: usize, rows: usize, cols: usize) -> (Matrix<f64>, Vec<Dense>) {
    let mut rng = fastrand::Rng::with_seed(1);
    let entries: Vec<(usize, usize)> =
        (0..rows).flat_map(|i| (0..i % 5).map(move |_| i)).map(|i| (i, rng.usize(..cols))).collect();
    let indptr: Vec<usize> = (0..=rows).map(|i| entries.partition_point(|entry| entry.0 < i)).collect();
    let indices: Vec<usize> = entries.iter().map(|entry| entry.1).collect();
    let values = random(2, systems, entries.len(), 1);
    let dense = each(systems, |s| {
        let mut dense = Dense::zeros(rows, cols);
        entries.iter().zip(&values[s]).for_each(|(entry, value)| dense[*entry] += value);
        dense
    });
    (Matrix::csr(rows, cols, &indptr, &indices, &tensor(&values)), dense)
}

#[test]
fn products_plain_and_transposed() {
    for (systems, m, n) in [(11, 5, 4), (2, 70, 45)] {
        let ((a, dense), x) = (ragged(systems, m, n), random(3, systems, n, 2));
        let tx = tensor::<f64, 2>(&x);
        let program = (-a.t() * 2.0).dot(&a.dot(&tx)) + tx.t().dot(&a.t()).dot(&a).t() * 3.0;
        check_systems(&program, &each(systems, |s| dense[s].transpose() * &dense[s] * &x[s]), 64.0);
    }
}

#[test]
fn a_sparse_matrix_works_wherever_a_dense_one_does() {
    let ((a, dense), b) = (ragged(3, 9, 9), random(3, 3, 9, 1));
    let tb = tensor::<f64, 1>(&b);
    let shifted = &a + Matrix::eye(9) * 5.0;
    let program = shifted.solve(&tb)
        + shifted.diagonal(0)
        + a.row(3)
        + a.assume(Structure::Symmetric).dot(&tb)
        + a.t().diagonal(2).sum();
    let expected = each(3, |s| {
        let (a, shifted) = (&dense[s], &dense[s] + Dense::identity(9, 9) * 5.0);
        let mirrored = Dense::from_fn(9, 9, |i, j| a[(i.max(j), i.min(j))]);
        let picked = Dense::from_fn(9, 1, |i, _| {
            shifted[(i, i)] + a[(3, i)] + (0..7).map(|k| a[(k + 2, k)]).sum::<f64>()
        });
        shifted.lu().solve(&b[s]).unwrap() + picked + mirrored * &b[s]
    });
    check_systems(&program, &expected, 32.0);
}

#[test]
fn a_promise_of_symmetry_reads_the_lower_triangle_of_a_derived_matrix() {
    let (l, full) = (
        Matrix::csr(2, 2, &[0, 1, 3], &[0, 0, 1], &Vector::new(array![2.0, 1.0, 2.0])),
        Matrix::new(array![[1.0, 9.0], [5.0, 1.0]]),
    );
    let product = |a: Matrix<f64>| a.assume(Structure::Symmetric).dot(&Vector::new(array![1.0, 10.0]));
    let all = Vector::concat(&[&product(&l * 2.0 + full), &product(l.t())]);
    check(&all, &array![75.0, 57.0, 2.0, 20.0], 0.0);
}

#[test]
fn absent_entries_are_never_multiplied() {
    let inf = f64::INFINITY;
    let a = Matrix::csr(3, 2, &[0, 1, 1, 3], &[1, 0, 1], &Vector::new(array![2.0, inf, 1.0]));
    check(&a, &array![[0.0, 2.0], [0.0, 0.0], [inf, 1.0]], 0.0);
    check(&a.dot(&Vector::new(array![inf, 1.0])), &array![2.0, 0.0, inf], 0.0);
    check(
        &Matrix::<f64>::csr(2, 2, &[0, 0, 0], &[], &Vector::zeros(0)).dot(&Vector::ones(2)),
        &array![0.0, 0.0],
        0.0,
    );
}

#[test]
fn a_large_matrix_stays_sparse_through_compute() {
    let n = 200_000;
    let (indptr, indices): (Vec<usize>, Vec<usize>) =
        ((0..=n).collect(), (0..n).map(|i| (i + 1) % n).collect());
    let device = Device::cpu();
    let a = device
        .compute(
            &Matrix::csr(n, n, &indptr, &indices, &(Vector::ones(n) * 2.0))
                .named("A")
                .t()
                .assume(Structure::DiagonallyDominant),
        )
        .unwrap()
        .t();
    let a = (1..16).fold(a.clone(), |sum, _| sum + &a) / 16.0;
    let x = Vector::new(Array::from_shape_fn(n, |i| i as f64));
    let y = (&a / 2.0 - Matrix::eye(n)).dot(&x) + a.diagonal(0);
    assert!(device.plan(&y).unwrap().bytes() < 400 * n as u64);
    assert_eq!(
        device.eval(&y).unwrap(),
        Array::from_shape_fn(n, |i| if i + 1 < n { 1.0 } else { 1.0 - n as f64 }).into_dyn()
    );
}

#[test]
fn a_bad_pattern_is_named() {
    let cases: [(&[usize], &[usize], &str); 6] = [
        (&[0, 2], &[0, 1], "`indptr` has 2 entries"),
        (&[0, 3, 2], &[0, 1], "falls from 3 to 2 at row 1"),
        (&[1, 1, 2], &[0, 1], "runs from 1 to 2"),
        (&[0, 1, 3], &[0, 1], "runs from 0 to 3"),
        (&[0, 1, 2], &[0, 2], "`indices[1]` is 2"),
        (&[0, 1, 1], &[0], "2 values for the 1 entries"),
    ];
    for (indptr, indices, cause) in cases {
        let error = Matrix::<f64>::csr(2, 2, indptr, indices, &Vector::ones(2)).shape().unwrap_err();
        assert!(error.kind() == ErrorKind::Shape && error.to_string().contains(cause), "{error}");
    }
    let error = Matrix::<f64>::csr(1, usize::MAX, &[0, 0], &[], &Vector::ones(0)).shape().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}

#[test]
fn detection_keeps_the_values_of_whatever_is_made_of_sparse_matrices() {
    let ((a, _), device) = (ragged(2, 9, 9), fusemat::internals::interpreter());
    let made = [
        ragged(1, 4, 7).0.t(),
        (2.0 * &a - a.t()) / 4.0 + Matrix::eye(9),
        -a.assume(Structure::Symmetric),
        a.assume(Structure::Banded { lower: 1, upper: 2 }),
        a.assume(Structure::Lower) + a.dot(&a),
        Matrix::csr(2, 2, &[0, 0, 0], &[], &Vector::zeros(0)),
    ];
    for (k, a) in made.iter().enumerate() {
        let (found, given) = device.eval((&device.detect_structure(a).unwrap(), a)).unwrap();
        assert_close(&found, &given, 2.0, &format!("case {k}"));
    }
}

/// As a dense matrix this would take 320 GB.
#[test]
fn a_solve_in_a_found_or_promised_band_is_linear_in_the_nonzeros() {
    let n = 200_000;
    // The diagonal comes in two parts, and the last column holds an explicit zero.
    let row = |i: usize| {
        let beside = [(i.wrapping_sub(1), -1.0), (i + 2, 0.5), (i, 3.0), (i, -1.0), (n - 1, 0.0)];
        beside.into_iter().filter(move |(j, _)| *j < n)
    };
    let (indices, values): (Vec<usize>, Vec<f64>) = (0..n).flat_map(row).unzip();
    let ends = (0..n).scan(0, |end, i| Some((*end += row(i).count(), *end).1));
    let indptr: Vec<usize> = [0].into_iter().chain(ends).collect();
    let a = Matrix::csr(n, n, &indptr, &indices, &Vector::new(Array::from_vec(values)));

    let device = Device::cpu();
    let shifted = &a * 2.0 + Matrix::eye(n);
    for (a, band) in [
        (&a, device.detect_structure(&a).unwrap()),
        (&a, a.assume(Structure::Banded { lower: 1, upper: 2 })),
        (&shifted, shifted.assume(Structure::Banded { lower: 1, upper: 2 })),
    ] {
        let x = band.solve(&a.dot(&Vector::ones(n)));
        for device in [&device, &device.with_fusion(false), &Device::simulator()] {
            let plan = device.plan(&x).unwrap();
            assert_eq!(plan.algorithms(), [Algorithm::BandLu]);
            assert!(plan.bytes() < 1000 * n as u64 && plan.flops() < 100 * n as u64, "{plan}");
        }
        assert_close(&device.eval(&x).unwrap(), &Array::ones(n), 8.0, "x");
    }
}

#[test]
fn a_promised_band_of_a_sparse_matrix_has_its_entries_there_and_no_others() {
    let ((wide, wide_dense), (a, dense)) = (ragged(2, 11, 14), ragged(2, 12, 12));
    let (lower, upper) = (2, 1);
    let mirrored =
        |a: &Dense| a.lower_triangle() + a.lower_triangle().transpose() - Dense::from_diagonal(&a.diagonal());
    let cases = [
        (wide.t(), each(2, |s| wide_dense[s].transpose())),
        (wide, wide_dense.clone()),
        (
            &a - a.t() + Matrix::eye(12),
            each(2, |s| &dense[s] - dense[s].transpose() + Dense::identity(12, 12)),
        ),
        (a.assume(Structure::Symmetric), each(2, |s| mirrored(&dense[s]))),
    ];
    for (sparse, dense) in cases {
        let inside =
            |a: &Dense| a.map_with_location(|i, j, x| if i <= j + lower && j <= i + upper { x } else { 0.0 });
        check(
            &sparse.assume(Structure::Banded { lower, upper }),
            &stack(&each(2, |s| inside(&dense[s])), 2),
            4.0,
        );
    }
}

#[test]
fn detection_finds_the_symmetry_and_dominance_of_a_sparse_matrix() {
    let lower = |values| Matrix::csr(4, 4, &[0, 1, 3, 5, 7], &[0, 1, 0, 1, 2, 3, 2], &Vector::new(values));
    let l = lower(array![[2.0, 2.0, -1.0, -1.0, 2.0, 2.0, -1.0], [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]]);
    let cases =
        [(&l + l.t(), Algorithm::Thomas), (&l + l.t() - Matrix::eye(4) * 1.5, Algorithm::TridiagonalLu)];
    let device = fusemat::internals::interpreter();
    for (a, algorithm) in cases {
        let found = device.detect_structure(&a).unwrap();
        assert!(device.plan(&found).unwrap().to_string().contains("is symmetric"));
        let x = found.solve(&a.dot(&Vector::ones(4)));
        assert_eq!(device.plan(&x).unwrap().algorithms(), [algorithm]);
        assert_close(&device.eval(&x).unwrap(), &Array::ones((2, 4)), 16.0, "x");
    }
}
