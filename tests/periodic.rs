//! Bands with corners, and block matrices whose far blocks are zeros.

mod common;

use common::{Dense, each, random, stack, tensor};
use fusemat::{Algorithm, Device, FailureKind, Matrix, Scalar, Structure, Vector, grad, internals};

const SYSTEMS: usize = 3;

/// Random matrices with `shift` on the diagonal and nothing further than `k` from it, counting round the edge.
fn periodic(n: usize, k: usize, shift: f64) -> Vec<Dense> {
    let keep = |i: usize, j: usize, x: f64| match i.abs_diff(j).min(n - i.abs_diff(j)) {
        0 => shift,
        distance if distance <= k => x + x.signum(),
        _ => 0.0,
    };
    random(n as u64, SYSTEMS, n, n).into_iter().map(|a| a.map_with_location(keep)).collect()
}

/// The same, as a sum of diagonals.
fn as_sum(a: &[Dense], k: isize) -> Matrix<f64> {
    let (dense, n) = (stack(a, 2), a[0].nrows() as isize);
    let diagonal = |d: isize| {
        let (row, col) = ((-d).max(0) as usize, d.max(0) as usize);
        let shape = (SYSTEMS, (n - d.abs()) as usize);
        let entries = fusemat::ndarray::Array::from_shape_fn(shape, |(s, i)| dense[[s, row + i, col + i]]);
        Matrix::from_diagonal(&Vector::new(entries), d)
    };
    (-k..=k).chain(n - k..n).chain(1 - n..=k - n).map(diagonal).reduce(|sum, term| sum + term).unwrap()
}

fn algorithms<const R: usize>(x: &fusemat::Tensor<f64, R>) -> Vec<Algorithm> {
    Device::cpu().plan(x).unwrap().algorithms()
}

/// Under every setting on the interpreter, and with the default ones elsewhere, as unfused there are many kernels.
#[track_caller]
fn check_systems<const R: usize>(x: &fusemat::Tensor<f64, R>, expected: &[Dense], ulps: f64) {
    let interpreted = common::settings("interpreter", &internals::interpreter());
    let compiled = common::compiled_devices().map(|device| (format!("{device:?}"), device.clone()));
    for (name, device) in interpreted.into_iter().chain(compiled) {
        common::assert_close(&device.eval(x).unwrap(), &stack(expected, R), ulps, &name);
    }
}

fn solutions(a: &[Dense], b: &[Dense]) -> Vec<Dense> {
    each(SYSTEMS, |s| a[s].clone().lu().solve(&b[s]).unwrap())
}

#[test]
fn a_zero_diagonal_is_pivoted_within_a_band() {
    for (n, k) in [(9, 1), (14, 2)] {
        let (a, b) = (periodic(n, k, 0.0), random(2, SYSTEMS, n, 2));
        let sum = as_sum(&a, k as isize);
        let x = sum.inv().dot(&tensor::<f64, 2>(&b));
        assert_eq!(
            (algorithms(&x), algorithms(&sum.det())),
            (vec![Algorithm::BandLu], vec![Algorithm::BandLu])
        );
        check_systems(&x, &solutions(&a, &b), 1e4);
        let determinants = internals::interpreter().eval(&sum.det()).unwrap();
        assert!(determinants.iter().zip(&a).all(|(got, a)| (got / a.determinant() - 1.0).abs() < 1e-11));
    }
}

#[test]
fn a_dominant_or_definite_one_is_not_pivoted() {
    let (a, b) = (periodic(10, 1, 5.0), random(2, SYSTEMS, 10, 1));
    let written = (Scalar::from(4.0) * -as_sum(&a, 1).t().named("L") / 2.0 + Matrix::eye(10)).t();
    let x = written.assume(Structure::DiagonallyDominant).solve(&tensor::<f64, 1>(&b));
    assert_eq!(algorithms(&x), [Algorithm::Thomas]);
    check_systems(&x, &solutions(&each(SYSTEMS, |s| Dense::identity(10, 10) - &a[s] * 2.0), &b), 64.0);

    let (a, b) = (periodic(15, 2, 9.0), random(3, SYSTEMS, 15, 2));
    let x = as_sum(&a, 2).assume(Structure::PositiveDefinite).solve(&tensor::<f64, 2>(&b));
    assert!(algorithms(&x).contains(&Algorithm::BandCholesky));
    let mirrored = each(SYSTEMS, |s| a[s].map_with_location(|i, j, _| a[s][(i.max(j), i.min(j))]));
    check_systems(&x, &solutions(&mirrored, &b), 64.0);
}

#[test]
fn the_cost_follows_the_order() {
    let n = 100_000;
    let (v, corner) = (Vector::<f64>::placeholder(&[4, n]), Vector::placeholder(&[4, 1]));
    let a = Matrix::tridiagonal(&v, &v.exp(), &v) + Matrix::from_diagonal(&corner, n as isize - 1);
    for a in [a.assume(Structure::DiagonallyDominant), a] {
        let plan = Device::cpu().plan(&a.solve(&v)).unwrap();
        assert!(plan.flops().max(plan.bytes() / 8) < 4 * 100 * n as u64, "{plan}");
    }
}

#[test]
fn a_singular_system_fails_alone() {
    let (mut a, b) = (periodic(9, 1, 0.5), random(2, SYSTEMS, 9, 1));
    let mut expected = solutions(&a, &b);
    a[1].row_mut(4).fill(0.0);
    expected[1].fill(f64::NAN);
    let x = as_sum(&a, 1).solve(&tensor::<f64, 1>(&b));
    let (got, status) = internals::interpreter().eval_partial(&x).unwrap();
    common::assert_close(&got, &stack(&expected, 1), 1e4, "");
    assert_eq!(
        Vec::from_iter(status.failures().map(|f| (f.index()[0], f.kind()))),
        [(1, FailureKind::Singular)]
    );
}

#[test]
fn derivatives_are_those_of_the_dense_solve() {
    let (a, b) = (as_sum(&periodic(9, 1, 5.0), 1), tensor::<f64, 1>(&random(2, SYSTEMS, 9, 1)));
    let slopes = |form: &dyn Fn(Matrix<f64>) -> Matrix<f64>| {
        let loss = |(c, b): &(Scalar<f64>, Vector<f64>)| form(&a * c + Matrix::eye(9)).solve(b).norm();
        internals::interpreter().eval(&grad(&(Scalar::from(1.5), b.clone()), loss).1).unwrap()
    };
    let dense = slopes(&|a| a.opaque());
    for (dc, db) in [slopes(&|a| a), slopes(&|a| a.assume(Structure::DiagonallyDominant))] {
        assert!((dc - &dense.0).iter().chain(&(db - &dense.1)).all(|error| error.abs() < 1e-13));
    }
}

#[test]
fn detect_structure_finds_the_corners() {
    let (device, a, b) = (internals::interpreter(), periodic(12, 1, 5.0), random(2, SYSTEMS, 12, 1));
    let columns: Vec<usize> = (0..12).flat_map(|i| [(i + 11) % 12, i, (i + 1) % 12]).collect();
    let values = each(SYSTEMS, |s| Dense::from_fn(36, 1, |k, _| a[s][(k / 3, columns[k])]));
    let sparse = Matrix::csr(12, 12, &Vec::from_iter((0..=36).step_by(3)), &columns, &tensor(&values));
    for given in [tensor::<f64, 2>(&a), sparse] {
        let found = device.detect_structure(&given).unwrap();
        assert_eq!(device.eval(&found).unwrap(), stack(&a, 2));
        let x = found.solve(&tensor::<f64, 1>(&b));
        assert_eq!(algorithms(&x), [Algorithm::Thomas]);
        common::assert_close(&device.eval(&x).unwrap(), &stack(&solutions(&a, &b), 1), 64.0, "");
    }
}

#[test]
fn far_blocks_of_zeros_make_a_band() {
    let (blocks, zero) = (6, Matrix::zeros(2, 2));
    let near = |i: usize, j: usize| (i / 2).abs_diff(j / 2) <= 1;
    let fill = |a: Dense| a.map_with_location(|i, j, x| if i == j { 7.0 } else { x * f64::from(near(i, j)) });
    let (a, b) =
        (random(1, SYSTEMS, 12, 12).into_iter().map(fill).collect::<Vec<_>>(), random(2, SYSTEMS, 12, 1));
    let part = |i: usize, j: usize| match near(2 * i, 2 * j) {
        true => tensor(&each(SYSTEMS, |s| a[s].view((2 * i, 2 * j), (2, 2)).into())),
        false => zero.clone(),
    };
    let parts: Vec<Matrix<f64>> = (0..blocks * blocks).map(|k| part(k / blocks, k % blocks)).collect();
    let parts: Vec<&Matrix<f64>> = parts.iter().collect();
    let (whole, right) = (Matrix::block(&parts.chunks(blocks).collect::<Vec<_>>()), tensor::<f64, 1>(&b));
    assert_eq!(algorithms(&whole.inv().dot(&right)), [Algorithm::BandLu]);
    assert_eq!(
        algorithms(&whole.assume(Structure::PositiveDefinite).solve(&right)),
        [Algorithm::BandCholesky]
    );
    assert_eq!(algorithms(&whole.cholesky()), [Algorithm::BandCholesky]);
    check_systems(&whole.solve(&right), &solutions(&a, &b), 64.0);
}
