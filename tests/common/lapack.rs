//! LAPACK's kinds of test matrix, and its acceptance ratios.

#![allow(dead_code, reason = "each test binary uses its own share")]

use std::cell::Cell;

use fusemat::ndarray::ArrayD;
use fusemat::{Device, FailureKind, Real, Status};

use crate::common::{Dense, devices, epsilon, everywhere, one_norm, random};

/// Every ratio must be under this.
pub const THRESHOLD: f64 = 30.0;

/// Calls `test` for every device, under its default settings.
pub fn on_devices(test: impl FnMut(&Device, &str)) {
    at_order(4, test);
}

/// Calls `test` wherever it is worth the time for matrices of order `n`. Order 3 gets every setting. The
/// interpreter runs the same loops as the CPU, far more slowly, and gets the small orders.
pub fn at_order(n: usize, mut test: impl FnMut(&Device, &str)) {
    if LIBRARY_ALONE.get() {
        return test(&fusemat::internals::library_from(16), "the library");
    }
    if n == 3 {
        return everywhere(test);
    }
    let affordable = devices().iter().filter(|(name, _)| n <= 12 || *name != "interpreter");
    affordable.for_each(|(name, device)| test(device, name));
}

thread_local!(static LIBRARY_ALONE: Cell<bool> = const { Cell::new(false) });

/// Runs `tests` with [`at_order`] narrowed to a CPU that calls the library from order 16, where a test is quick.
pub fn through_the_library(tests: impl FnOnce()) {
    LIBRARY_ALONE.set(true);
    tests();
    LIBRARY_ALONE.set(false);
}

/// The matrix as `T` holds it.
pub fn rounded<T: Real>(a: Dense) -> Dense {
    a.map(|x| T::from(x).unwrap().to_f64().unwrap())
}

/// The norms of the matrices near underflow and near overflow.
pub fn extremes<T: Real>() -> [f64; 2] {
    if epsilon::<T>() > f64::EPSILON { [2.5e-32, 2.5e32] } else { [2.5e-293, 2.5e293] }
}

/// The three condition numbers.
pub fn conditions<T: Real>() -> [f64; 3] {
    [2.0, (0.1 / epsilon::<T>()).sqrt(), 0.1 / epsilon::<T>()]
}

/// `n` values that fall geometrically from 1 to `1 / condition`.
pub fn graded(n: usize, condition: f64) -> Vec<f64> {
    (0..n).map(|k| condition.powf(-(k as f64) / (n.max(2) - 1) as f64)).collect()
}

pub fn diagonal(values: &[f64]) -> Dense {
    Dense::from_fn(values.len(), values.len(), |i, j| if i == j { values[i] } else { 0.0 })
}

/// A seeded matrix with orthonormal columns.
pub fn orthonormal(seed: u64, rows: usize, cols: usize) -> Dense {
    random(seed, 1, rows, cols).remove(0).qr().q()
}

pub fn with_singular_values(rows: usize, cols: usize, values: &[f64]) -> Dense {
    orthonormal(1, rows, values.len()) * diagonal(values) * orthonormal(2, cols, values.len()).transpose()
}

/// Exactly symmetric.
pub fn with_eigenvalues(values: &[f64]) -> Dense {
    let q = orthonormal(3, values.len(), values.len());
    let mut a = &q * diagonal(values) * q.transpose();
    a.fill_upper_triangle_with_lower_triangle();
    a
}

/// Matrices of full rank: diagonal, upper, lower, dense at each condition, and near underflow and overflow.
pub fn general<T: Real>(rows: usize, cols: usize) -> Vec<Dense> {
    let dense = |condition| with_singular_values(rows, cols, &graded(rows.min(cols), condition));
    let triangle = |rows, cols| with_singular_values(rows, cols, &graded(rows.min(cols), 2.0)).qr().r();
    let mut kinds = vec![
        diagonal(&graded(rows.min(cols), 2.0)).resize(rows, cols, 0.0),
        triangle(rows, cols).resize(rows, cols, 0.0),
        triangle(cols, rows).resize(cols, rows, 0.0).transpose(),
    ];
    kinds.extend(conditions::<T>().map(dense));
    kinds.extend(extremes::<T>().map(|norm| dense(2.0) * norm));
    kinds.into_iter().map(rounded::<T>).collect()
}

/// Positive definite matrices: diagonal, dense at each condition, and near underflow and overflow.
pub fn positive<T: Real>(n: usize) -> Vec<Dense> {
    let dense = |condition| with_eigenvalues(&graded(n, condition));
    let mut kinds = vec![diagonal(&graded(n, 2.0))];
    kinds.extend(conditions::<T>().map(dense));
    kinds.extend(extremes::<T>().map(|norm| dense(2.0) * norm));
    kinds.into_iter().map(rounded::<T>).collect()
}

/// The matrix with its first, last or middle column zeroed.
pub fn with_zero_columns(a: &Dense) -> [Dense; 3] {
    [0, a.ncols() - 1, a.ncols() / 2].map(|j| {
        let mut a = a.clone();
        a.fill_column(j, 0.0);
        a
    })
}

/// For each matrix, a right-hand side whose solution is of ordinary size.
pub fn right_hand_sides<T: Real>(matrices: &[Dense], columns: usize) -> Vec<Dense> {
    let x = random(4, matrices.len(), matrices[0].ncols(), columns);
    matrices.iter().zip(x).map(|(a, x)| rounded::<T>(a * x)).collect()
}

/// The matrix with NaN wherever it must not be read.
pub fn poisoned(a: &Dense, unread: impl Fn(usize, usize) -> bool) -> Dense {
    Dense::from_fn(a.nrows(), a.ncols(), |i, j| if unread(i, j) { f64::NAN } else { a[(i, j)] })
}

/// ‖error‖ / (n ‖a‖ u).
pub fn ratio<T: Real>(error: &Dense, a: &Dense, n: usize) -> f64 {
    let error = one_norm(error);
    if error == 0.0 { 0.0 } else { error / one_norm(a) / n as f64 / (epsilon::<T>() / 2.0) }
}

/// ‖I − QᵀQ‖ / (m u).
pub fn orthogonality<T: Real>(q: &Dense) -> f64 {
    let identity = Dense::identity(q.ncols(), q.ncols());
    ratio::<T>(&(q.tr_mul(q) - &identity), &identity, q.nrows())
}

#[track_caller]
pub fn accept(ratio: f64, what: &str, context: &str) {
    assert!(ratio < THRESHOLD, "{what}: a ratio of {ratio} for {context}");
}

/// The failures of one output, by position in a batch of one axis.
pub fn failures(status: &Status, output: usize) -> Vec<(usize, FailureKind)> {
    status.failures().filter(|f| f.output() == output).map(|f| (f.index()[0], f.kind())).collect()
}

/// The one system of an output with no batch axes.
pub fn single<T: Real>(array: &ArrayD<T>) -> Dense {
    crate::common::unstack(&array.clone().insert_axis(fusemat::ndarray::Axis(0))).remove(0)
}
