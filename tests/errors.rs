//! Mistakes name the operation, the shapes and the user's line; limits refuse at once; nothing panics.

mod common;

use std::ops::Range;
use std::panic::Location;

use fusemat::ErrorKind::{self, Argument, Limit, Shape};
use fusemat::ndarray::{Array, Array2, arr0, array};
use fusemat::{
    Device, Element, Error, FailureKind, Matrix, Scalar, Structure, Tensor, Vector, internals, iterate,
    krylov, repeat,
};

fn matrix(shape: &[usize]) -> Matrix<f64> {
    Matrix::new(Array::ones(shape))
}

fn vector(shape: &[usize]) -> Vector<f64> {
    Vector::new(Array::ones(shape))
}

/// Asserts that a tensor carries a mistake that was made on the caller's line, and that every call reports it.
#[track_caller]
fn refused<T: Element, const R: usize>(x: Tensor<T, R>, kind: ErrorKind, mentions: &[&str]) {
    let (error, device) = (x.shape().unwrap_err(), Device::cpu());
    let (message, caller) = (error.to_string(), Location::caller());
    assert_eq!(error.kind(), kind, "{message}");
    assert!(message.contains(&format!("{}:{}:", caller.file(), caller.line())), "{message}");
    assert!(mentions.iter().all(|text| message.contains(text)), "{message}");
    for error in [device.plan(&x).unwrap_err(), device.eval(&x).unwrap_err(), device.compute(&x).unwrap_err()]
    {
        assert_eq!(error.to_string(), message);
    }
}

#[test]
fn shapes_that_do_not_fit() {
    let (a, v, w) = (matrix(&[5, 2, 3]), vector(&[5, 2]), vector(&[4, 3]));
    refused(a.dot(&a), Shape, &["`dot`", "[5, 2, 3] and [5, 2, 3]"]);
    refused(a.named("A").dot(&w), Shape, &["`dot`", "\"A\" [5, 2, 3] and [4, 3]", "batch"]);
    refused(v.dot(&w), Shape, &["`dot`", "[5, 2] and [4, 3]"]);
    refused(&a + a.t(), Shape, &["[5, 2, 3] and [5, 3, 2]"]);
    refused(&v * vector(&[5, 1]), Shape, &["[5, 2] and [5, 1]"]);
    refused(w.sum() / &v, Shape, &["[4] and [5, 2]"]);
    refused(v.maximum(&w), Shape, &["`maximum`"]);
    refused(v.gt(0.0).select(&v, &w), Shape, &["`select`", "[4, 3]"]);
    refused(v.fail_where(&w.sum().gt(0.0), FailureKind::Singular), Shape, &["`fail_where`"]);
    refused(a.inv(), Shape, &["`inv`", "[5, 2, 3]", "square"]);
    refused(a.solve(&v), Shape, &["`solve`", "[5, 2, 3] and [5, 2]", "square"]);
    refused(Matrix::eye(3).solve(&v), Shape, &["`solve`", "[3, 3] and [5, 2]"]);
    refused(a.assume(Structure::Symmetric), Shape, &["`assume`", "square"]);
    refused(Matrix::block(&[&[&a, &a.t()]]), Shape, &["`block`", "[5, 3, 2]"]);
    refused(Matrix::block(&[&[&a, &a], &[&a]]), Shape, &["`block`"]);
    refused(Matrix::tridiagonal(&v, &vector(&[5, 9]), &v), Shape, &["`tridiagonal`", "[5, 9]"]);
    refused(Matrix::new(array![1.0, 2.0]), Shape, &["`new`", "[2]"]);
    refused(vector(&[0]).max(), Shape, &["`max`", "[0]"]);
}

#[test]
fn indices_out_of_range() {
    let (a, v) = (matrix(&[5, 2, 3]), vector(&[2]));
    refused(a.row(2), Shape, &["`row`", "[5, 2, 3]"]);
    refused(a.col(usize::MAX), Shape, &["`col`"]);
    refused(v.at(2), Shape, &["`at`", "[2]"]);
    refused(v.slice(Range { start: 2, end: 1 }), Shape, &["`slice`", "2..1"]);
    refused(a.submatrix(0..2, 1..4), Shape, &["`submatrix`", "1..4"]);
    refused(a.slice_batch(0, 3..6), Shape, &["`slice_batch`", "3..6"]);
    refused(a.slice_batch(1, 0..1), Shape, &["`slice_batch`"]);
    refused(a.insert_batch_axis(2), Shape, &["`insert_batch_axis`"]);
    refused(a.sum_batch_axis(1), Shape, &["`sum_batch_axis`"]);
    refused(Matrix::from_rows(&v), Shape, &["`from_rows`", "[2]"]);
}

#[test]
fn the_first_mistake_travels_with_the_expression() {
    let wrong = matrix(&[2, 3]).inv();
    let later = (wrong.t().dot(&vector(&[7])) + 1.0).at(99).named("later").sum_batch();
    assert_eq!(later.shape().unwrap_err().to_string(), wrong.shape().unwrap_err().to_string());
    assert_eq!((wrong.nrows(), wrong.ncols(), wrong.row(0).len()), (0, 0, 0));
    assert!(format!("{later:?}").contains("`inv`"));
}

#[test]
fn sizes_past_the_limits() {
    let long = Vector::<f64>::placeholder(&[1 << 30, 1 << 20]);
    refused(Matrix::<f64>::eye(usize::MAX), Limit, &["`eye`"]);
    refused(Vector::<f64>::ones(1 << 40), Limit, &["`ones`"]);
    refused(Vector::<f64>::placeholder(&[1 << 31]), Limit, &["`placeholder`", "2147483647"]);
    refused(Scalar::<f64>::placeholder(&[usize::MAX, 2]), Limit, &["2^56"]);
    refused(Scalar::<f64>::placeholder(&[1; 33]), Limit, &["32 batch axes"]);
    refused(long.outer(&long), Limit, &["`outer`", "2^56"]);
    refused(Matrix::from_diagonal(&long, isize::MIN), Limit, &["`from_diagonal`"]);
}

#[test]
fn results_that_no_memory_holds() {
    let one = arr0(1.0);
    let huge = Scalar::new(one.broadcast(1 << 50).unwrap()) + 1.0;
    for (name, device) in common::devices() {
        for error in [device.eval(&huge).unwrap_err(), device.compute(&huge).unwrap_err()] {
            assert_eq!(error.kind(), Limit, "{name}: {error}");
            assert!(error.to_string().contains("no room for 9007199254740992"), "{name}: {error}");
        }
    }
}

#[test]
fn calls_that_cannot_be_carried_out() {
    let device = internals::interpreter();
    let expect = |error: Error, kind: ErrorKind, mentions: &[&str]| {
        assert_eq!(error.kind(), kind, "{error}");
        assert!(mentions.iter().all(|text| error.to_string().contains(text)), "{error}");
    };
    let placeholder = Vector::<f64>::placeholder(&[4, 2]).named("p") + 1.0;
    expect(device.eval(&placeholder).unwrap_err(), Argument, &["placeholder"]);
    expect(device.compute(&placeholder).unwrap_err(), Argument, &["placeholder"]);
    expect(
        device.eval_into(&vector(&[4, 2]), &mut Array2::zeros((2, 4))).unwrap_err(),
        Shape,
        &["[4, 2]", "[2, 4]"],
    );
    expect(device.with_threads(usize::MAX).eval(&vector(&[2])).unwrap_err(), Limit, &["threads"]);
}

/// Seeded chains of calls with any arguments, on shapes that are mostly empty, 1 or unequal.
#[test]
#[ignore = "slow"]
fn no_chain_of_calls_panics() {
    let (mut rng, device, mut evaluated) = (fastrand::Rng::with_seed(2), internals::interpreter(), 0);
    let (gpu, mut panicked) = (Device::simulator(), Vec::new());
    for _ in 0..1500 {
        let shape = |rng: &mut fastrand::Rng| {
            (0..rng.usize(2..5)).map(|_| [0, 1, 2, 2, 2, 3][rng.usize(..6)]).collect::<Vec<_>>()
        };
        let shapes = [shape(&mut rng), shape(&mut rng)];
        let number = |rng: &mut fastrand::Rng| [0, 0, 1, 1, 2, 3, usize::MAX, 1 << 63][rng.usize(..8)];
        let calls: Vec<_> = (0..rng.usize(1..4))
            .map(|_| (rng.usize(..CALLS.len()), number(&mut rng), number(&mut rng)))
            .collect();
        let attempt = std::panic::AssertUnwindSafe(|| {
            let (x, other) = (matrix(&shapes[0]), matrix(&shapes[1]));
            let x = calls.iter().fold(x, |x, (call, i, j)| CALLS[*call](&x, &other, *i, *j));
            let Ok(shape) = x.shape() else { return 0 };
            let plan = gpu.plan(&x).unwrap();
            assert!(plan.to_html().contains(plan.to_string().lines().next().unwrap()));
            assert_eq!(device.eval_partial(&x).unwrap().0.shape(), shape);
            if calls.len() == 2 {
                match device.with_fusion(false).with_memory_limit(1024).eval_partial(&x) {
                    Ok((chunked, _)) => assert_eq!(chunked.shape(), shape),
                    Err(error) => assert_eq!(error.kind(), Limit, "{error}"),
                }
            }
            1
        });
        match std::panic::catch_unwind(attempt) {
            Ok(count) => evaluated += count,
            Err(_) => panicked.push(format!("{shapes:?} {calls:?}")),
        }
    }
    assert!(panicked.is_empty(), "{}", panicked.join("\n"));
    assert!(evaluated > 300, "only {evaluated} chains were free of mistakes");
}

type Call = fn(&Matrix<f64>, &Matrix<f64>, usize, usize) -> Matrix<f64>;

const CALLS: &[Call] = &[
    |x, y, _, _| x.dot(y),
    |x, y, _, _| x.t() - y,
    |x, y, _, _| x.solve(y),
    |x, _, _, _| x.inv(),
    |x, y, _, _| x.norm() * y + y.trace(),
    |x, y, _, _| x.lt(y.max()).any().select(x, y.sum()),
    |x, y, i, j| x.row(i).outer(&y.col(j)),
    |x, _, i, j| x.submatrix(i..x.nrows(), 0..j),
    |x, _, i, j| Matrix::from_diagonal(&x.diagonal(i as isize), j as isize),
    |x, _, i, _| Matrix::tridiagonal(&x.diagonal(-1), &x.diagonal(0), &x.diagonal(i as isize)),
    |x, _, lower, upper| x.assume(Structure::Banded { lower, upper }),
    |x, _, _, _| x.assume(Structure::PositiveDefinite),
    |x, y, _, _| Matrix::block(&[&[x, y], &[y, x]]),
    |x, _, i, _| x.insert_batch_axis(i),
    |x, _, i, j| x.slice_batch(i, 0..j),
    |x, _, i, _| x.sum_batch_axis(i),
    |x, _, _, _| x.sum_batch(),
    |x, _, _, _| x.to_rows().as_column(),
    |x, _, i, _| Matrix::from_rows(&x.diagonal(i as isize)),
    |x, _, i, _| x.powi(i as i32),
    |x, _, i, j| x + Matrix::zeros(i, j),
    |x, y, _, _| x.lstsq(y),
    |x, _, _, _| x * x.det() + x.slogdet().1,
    |x, _, i, _| <[_; 3]>::from(x.lu())[i % 3].clone(),
    |x, _, i, _| <[_; 2]>::from(x.qr())[i % 2].clone(),
    |x, _, _, _| x.cholesky(),
    |x, _, i, _| [x.eigh().0.as_column(), x.eigh().1][i % 2].clone(),
    |x, _, i, _| [x.svd().0, x.svd().1.as_column(), x.svd().2][i % 3].clone(),
    |x, _, _, _| x.expm(),
    |x, _, i, j| Matrix::csr(2, 2, &[0, i, 2], &[j, 1], &x.diagonal(0)),
    |x, y, i, _| repeat(i % 4, x.clone(), |step: &Scalar<f64>, x: &Matrix<f64>| x.dot(y) + step),
    |x, y, i, _| iterate(i % 4, x.clone(), |x: &Matrix<f64>| x.sum().gt(9.0), |x: &Matrix<f64>| x + y).0,
    |x, y, i, _| krylov::cg(x, &y.diagonal(0), &krylov::Settings::new().max_iterations(i % 4)).x.as_column(),
];
