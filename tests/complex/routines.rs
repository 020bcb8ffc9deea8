//! LAPACK's ratios for each complex routine, on both sides of each mapping's boundary.

use fusemat::FailureKind::{NotFinite, NotPositiveDefinite, Singular};
use fusemat::complex::*;
use fusemat::{Algorithm, Device, Matrix, Real, Structure, Vector};

use crate::lapack::{at_order, failures, on_devices, through_the_library};
use crate::{C, Dense, SYSTEMS, accept, matrix, random, size, systems};

/// Evaluates the `results` together, and gives each system's to `check`.
fn each_system<T: Real, const N: usize>(
    n: usize,
    results: [Matrix<Complex<T>>; N],
    check: impl Fn(usize, [&Dense; N], &str),
) {
    at_order(n, |device, name| {
        let found: Vec<_> = device.eval(&results.to_vec()).unwrap().iter().map(systems).collect();
        (0..SYSTEMS)
            .for_each(|s| check(s, std::array::from_fn(|k| &found[k][s]), &format!("order {n} on {name}")));
    });
}

/// Random matrices, of which the last two lie near underflow and overflow.
fn general<T: Real>(rows: usize, cols: usize) -> Vec<Dense> {
    let far = if size_of::<T>() == 4 { 2f64.powi(90) } else { 2f64.powi(900) };
    let scales = [1.0, 1.0, 1.0, far.recip(), far];
    random(1, rows, cols).iter().zip(scales).map(|(a, scale)| a.scale(scale)).collect()
}

/// Hermitian and definite, and then the same with NaN wherever it may not be read.
fn definite<T: Real>(n: usize) -> [Vec<Dense>; 2] {
    let made = |a: &Dense| a + a.adjoint() + Dense::identity(n, n).scale(size(a).log2().ceil().exp2() * 2.0);
    let whole: Vec<Dense> = general::<T>(n, n).iter().map(made).collect();
    let whole: Vec<Dense> = systems(&matrix::<T>(&whole).eval().unwrap());
    let spoil = |i: usize, j: usize, z: C| {
        if i > j { z } else { C::new(if i == j { z.re } else { f64::NAN }, f64::NAN) }
    };
    let spoilt = whole.iter().map(|a| a.map_with_location(spoil)).collect();
    [whole, spoilt]
}

#[track_caller]
fn solves<T: Real>(a: &Dense, x: &Dense, b: &Dense, what: &str) {
    accept::<T>(a * x - b, size(a) * size(x), a.nrows(), what);
}

#[track_caller]
fn is_unitary<T: Real>(q: &Dense, what: &str) {
    accept::<T>(q.adjoint() * q - Dense::identity(q.ncols(), q.ncols()), 1.0, q.nrows(), what);
}

fn lu<T: Real>(n: usize) {
    let (a, b) = (general::<T>(n, n), random(2, n, 2));
    let (m, rhs) = (matrix::<T>(&a), matrix::<T>(&b));
    each_system(n, [m.solve(&rhs)], |s, [x], at| solves::<T>(&a[s], x, &b[s], at));
    let (p, l, u) = m.lu();
    each_system(n, [p, l, u], |s, [p, l, u], at| accept::<T>(p * l * u - &a[s], size(&a[s]), n, at));
}

fn cholesky<T: Real>(n: usize) {
    let ([a, spoilt], b) = (definite::<T>(n), random(2, n, 1));
    let m = matrix::<T>(&spoilt).assume(Structure::PositiveDefinite);
    each_system(n, [m.cholesky(), m.solve(&matrix(&b))], |s, [l, x], at| {
        accept::<T>(l * l.adjoint() - &a[s], size(&a[s]), n, at);
        solves::<T>(&a[s], x, &b[s], at);
    });
}

fn qr<T: Real>(m: usize, n: usize) {
    let (a, b) = (general::<T>(m, n), random(2, m, 1));
    let ((q, r), x) = (matrix::<T>(&a).qr(), matrix::<T>(&a).lstsq(&matrix(&b)));
    each_system(m.max(n), [q, r, x], |s, [q, r, x], at| {
        accept::<T>(q * r - &a[s], size(&a[s]), m, at);
        is_unitary::<T>(q, at);
        let scale = size(&a[s]);
        let expected = a[s].unscale(scale).pseudo_inverse(1e-13).unwrap() * &b[s];
        accept::<T>(x.scale(scale) - &expected, size(&expected), 4 * m, at);
    });
}

fn eigh<T: Real>(n: usize) {
    let [a, spoilt] = definite::<T>(n);
    let (w, v) = matrix::<T>(&spoilt).eigh();
    each_system(n, [w.to_complex().as_column(), v], |s, [w, v], at| {
        accept::<T>(&a[s] * v - v * Dense::from_diagonal(&w.column(0)), size(&a[s]), n, at);
        is_unitary::<T>(v, at);
        assert!(w.iter().map(|w| w.re).is_sorted(), "{at}");
    });
}

fn svd<T: Real>(m: usize, n: usize) {
    let mut a = general::<T>(m, n);
    a[1] = a[1].column(0) * a[1].row(0).map(|z| C::new(z.re.signum(), z.im.signum()));
    let (u, values, vh) = matrix::<T>(&a).svd();
    each_system(m.max(n), [u, values.to_complex().as_column(), vh], |s, [u, values, vh], at| {
        accept::<T>(u * Dense::from_diagonal(&values.column(0)) * vh - &a[s], size(&a[s]), m.max(n), at);
        is_unitary::<T>(u, at);
        is_unitary::<T>(&vh.adjoint(), at);
    });
}

#[test]
fn lu_in_double_precision() {
    [1, 3, 12, 20, 40].into_iter().for_each(lu::<f64>);
}

#[test]
#[ignore = "slow on the simulator"]
fn lu_in_single_precision() {
    [4, 16, 33].into_iter().for_each(lu::<f32>);
}

#[test]
fn cholesky_reads_one_triangle_and_a_real_diagonal() {
    [1, 3, 14, 40].into_iter().for_each(cholesky::<f64>);
    [5, 33].into_iter().for_each(cholesky::<f32>);
}

#[test]
#[ignore = "on request: slow on the simulator"]
fn on_request_factors_beyond_a_tile() {
    lu::<f64>(130);
    cholesky::<f64>(130);
}

#[test]
#[ignore = "slow on the simulator"]
fn qr_and_least_squares() {
    [(3, 3), (7, 2), (2, 5), (40, 20)].into_iter().for_each(|(m, n)| qr::<f64>(m, n));
    qr::<f32>(12, 5);
}

#[test]
#[ignore = "slow on the simulator"]
fn eigenvalues_and_singular_values() {
    [1, 3, 8, 35].into_iter().for_each(eigh::<f64>);
    [(3, 3), (6, 4), (4, 6), (20, 34)].into_iter().for_each(|(m, n)| svd::<f64>(m, n));
    eigh::<f32>(6);
    svd::<f32>(5, 4);
}

#[test]
#[cfg_attr(not(feature = "faer"), ignore = "needs faer")]
fn the_library_meets_the_ratios() {
    fn all<T: Real>() {
        lu::<T>(37);
        cholesky::<T>(70);
        [(40, 20), (18, 30)].into_iter().for_each(|(m, n)| qr::<T>(m, n));
        eigh::<T>(20);
        [(20, 24), (45, 17)].into_iter().for_each(|(m, n)| svd::<T>(m, n));
    }
    through_the_library(|| {
        all::<f32>();
        all::<f64>();
        transposes(20);
        bad_systems(20);
    });
}

#[test]
#[cfg_attr(not(feature = "faer"), ignore = "needs faer")]
fn the_library_multiplies_and_keeps_graded_spectra() {
    let (n, a) = (20, random(1, 20, 20));
    let grade = |k: usize| 0.125f64.powi(k as i32);
    let graded: Vec<Dense> = definite::<f64>(n)[0][..1]
        .iter()
        .map(|a| a.map_with_location(|i, j, z| z * grade(i) * grade(j)))
        .collect();
    let (m, g) = (matrix::<f64>(&a), matrix::<f64>(&graded));
    let ((w, v), (u, s, vh)) = (g.eigh(), g.svd());
    let device = fusemat::internals::library_from(16);
    let results =
        vec![m.dot(&m.h()), m.t().dot(&m), w.to_complex().as_column(), v, u, s.to_complex().as_column(), vh];
    let plan = device.plan(&results).unwrap().to_string();
    assert!(
        ["library_product", "library_eigh", "library_svd"].iter().all(|name| plan.contains(name)),
        "{plan}"
    );
    let found: Vec<Dense> = device.eval(&results).unwrap().iter().map(|x| systems(x).remove(0)).collect();
    let [gram, square, w, v, u, s, vh] = &found[..] else { unreachable!() };
    let (a, g) = (&a[0], &graded[0]);
    let diagonal = |values: &Dense| Dense::from_diagonal(&values.column(0));
    assert_eq!(*gram, Dense::adjoint(gram));
    accept::<f64>(gram - a * a.adjoint(), size(a).powi(2), n, "gram");
    accept::<f64>(square - a.transpose() * a, size(a).powi(2), n, "square");
    accept::<f64>(g * v - v * diagonal(w), size(g), n, "eigh");
    accept::<f64>(u * diagonal(s) * vh - g, size(g), n, "svd");
    // The product of the values needs the smallest to their own precision.
    let pivots = g.clone().lu().u().diagonal();
    for values in [w, s] {
        let ratio = values.iter().zip(&pivots).map(|(x, pivot)| x.norm() / pivot.norm());
        assert!((ratio.product::<f64>() - 1.0).abs() < 1e-9, "{values}");
    }
}

#[test]
fn a_matrix_its_transpose_and_its_adjoint() {
    transposes(4);
}

fn transposes(n: usize) {
    let (a, b) = (general::<f64>(n, n), random(2, n, 1));
    let (m, rhs) = (matrix::<f64>(&a), matrix::<f64>(&b));
    each_system(
        n,
        [m.solve(&rhs), m.t().solve(&rhs), m.h().solve(&rhs), m.inv()],
        |s, [x, y, z, inverse], at| {
            solves::<f64>(&a[s], x, &b[s], at);
            solves::<f64>(&a[s].transpose(), y, &b[s], at);
            solves::<f64>(&a[s].adjoint(), z, &b[s], at);
            solves::<f64>(&a[s], inverse, &Dense::identity(n, n), at);
        },
    );
}

#[test]
fn bands() {
    let within = |a: &Dense, lower: usize, upper: usize| {
        a.map_with_location(|i, j, z| if i <= j + lower && j <= i + upper { z } else { C::ZERO })
    };
    for (n, lower, upper, promise) in [
        (9, 1, 1, None),
        (70, 1, 1, Some(Structure::DiagonallyDominant)),
        (9, 1, 1, Some(Structure::PositiveDefinite)),
        (12, 2, 1, None),
        (12, 2, 2, Some(Structure::PositiveDefinite)),
        (6, 5, 0, None),
    ] {
        let whole = if promise.is_some() { definite::<f64>(n)[0].clone() } else { general::<f64>(n, n) };
        let (a, b): (Vec<_>, _) = (whole.iter().map(|a| within(a, lower, upper)).collect(), random(2, n, 1));
        let m = matrix::<f64>(&whole).assume(Structure::Banded { lower, upper });
        let m = promise.map_or(m.clone(), |promise| m.assume(promise));
        each_system(n, [m.solve(&matrix(&b))], |s, [x], at| solves::<f64>(&a[s], x, &b[s], at));
    }
}

#[test]
fn determinants_and_exponentials() {
    let a = random(1, 4, 4);
    let (m, as_matrix) = (matrix::<f64>(&a), |x: fusemat::Scalar<C>| Vector::from_scalars(&[&x]).as_column());
    let (phase, log) = (&m * C::from(1e200)).slogdet();
    let results =
        [as_matrix(m.det()), as_matrix(phase), as_matrix(log.to_complex()), (&m * C::from(3.0)).expm()];
    each_system(4, results, |s, [det, phase, log, exponential], at| {
        let expected = a[s].determinant();
        let errors = [
            det[0] / expected - 1.0,
            phase[0] - expected / expected.norm(),
            log[0] / (expected.norm().ln() + 800.0 * 10f64.ln()) - 1.0,
        ];
        accept::<f64>(Dense::from_column_slice(3, 1, &errors), 1.0, 4, at);
        let expected = a[s].scale(3.0).exp();
        accept::<f64>(exponential - &expected, size(&expected), 4, at);
    });
}

#[test]
fn matrix_functions() {
    let a: Vec<Dense> = random(1, 4, 3);
    let m = matrix::<f64>(&a);
    let (u, p) = m.polar();
    each_system(
        4,
        [m.pinv(1e-12), u, p, m.h().dot(&m).map_eigenvalues(|w| w.sqrt())],
        |s, [inverse, u, p, root], at| {
            accept::<f64>(inverse * &a[s] - Dense::identity(3, 3), size(inverse) * size(&a[s]), 4, at);
            accept::<f64>(u * p - &a[s], size(&a[s]), 4, at);
            accept::<f64>(root - p, size(p), 16, at);
        },
    );
}

#[test]
fn only_the_adjoint_makes_a_gram_matrix() {
    let (a, b) = (Matrix::<C>::placeholder(&[100, 6, 4]), Vector::placeholder(&[100, 4]));
    let noise = fusemat::Scalar::<f64>::placeholder(&[100]);
    let solver = |m: Matrix<C>| Device::cpu().plan(&m.solve(&b)).unwrap().algorithms();
    for shift in [C::from(0.1).into(), noise.abs().to_complex()] {
        assert_eq!(solver(a.h().dot(&a) + Matrix::eye(4) * &shift), [Algorithm::Cholesky]);
        assert_eq!(solver(a.t().conj().dot(&a) + Matrix::eye(4) * &shift), [Algorithm::Cholesky]);
        assert_eq!(solver(a.t().dot(&a) + Matrix::eye(4) * &shift), [Algorithm::Lu]);
    }
    for shift in [C::new(0.1, 0.1), C::from(-0.1)] {
        assert_eq!(solver(a.h().dot(&a) + Matrix::eye(4) * shift), [Algorithm::Lu]);
        assert_eq!(solver(a.h().dot(&a) * shift), [Algorithm::Lu]);
    }
}

#[test]
fn a_bad_system_fails_alone() {
    bad_systems(2);
}

fn bad_systems(n: usize) {
    let mut a = vec![Dense::identity(n, n); 4];
    (a[1][(1, 1)], a[2][(1, 1)], a[3][(1, 0)]) = (C::ZERO, C::new(1.0, f64::NAN), C::new(0.0, 2.0));
    let m = matrix::<f64>(&a);
    on_devices(|device, name| {
        let ((x, _), status) = device.eval_partial((&m.solve(&Vector::ones(n)), &m.cholesky())).unwrap();
        assert_eq!(failures(&status, 0), [(1, Singular), (2, NotFinite)], "{name}");
        assert_eq!(failures(&status, 1), [(1, NotPositiveDefinite), (3, NotPositiveDefinite)], "{name}");
        assert!(
            x[[1, 0]].re.is_nan() && x[[1, 0]].im.is_nan() && x[[3, 1]] == C::new(1.0, -2.0),
            "{name}: {x}"
        );
    });
}
