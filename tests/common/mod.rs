//! The one door that tests go through: [`check`] runs a program on every device, under several settings, and
//! compares it with an independent reference.

#![allow(dead_code, reason = "each test binary uses its own share")]

mod devices;

#[allow(unused_imports, reason = "each test binary uses its own share")]
pub use devices::{devices, own_devices, settings};
use fusemat::ndarray::{Array, ArrayD, Dimension, IxDyn};
use fusemat::{Device, FailureKind, Real, Tensor};
use nalgebra::DMatrix;

/// A reference matrix.
pub type Dense = DMatrix<f64>;

/// The gap between 1 and the next number of `T`.
pub fn epsilon<T: Real>() -> f64 {
    T::epsilon().to_f64().unwrap()
}

/// Seeded matrices with entries in (−1, 1), which `f32` holds exactly.
pub fn random(seed: u64, systems: usize, rows: usize, cols: usize) -> Vec<Dense> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..systems).map(|_| Dense::from_fn(rows, cols, |_, _| f64::from(2.0 * rng.f32() - 1.0))).collect()
}

/// Seeded, well-conditioned matrices that cannot be solved without pivoting: each is dominant, with its rows shuffled.
pub fn needing_pivots(seed: u64, systems: usize, n: usize) -> Vec<Dense> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let shuffled = |mut a: Dense| {
        a.fill_diagonal(n as f64 + 1.0);
        (1..n).for_each(|i| a.swap_rows(i, rng.usize(..=i)));
        a
    };
    random(seed, systems, n, n).into_iter().map(shuffled).collect()
}

/// Seeded, well-conditioned, positive definite matrices.
pub fn definite(seed: u64, systems: usize, n: usize) -> Vec<Dense> {
    let gram = |a: Dense| (a.transpose() * a / n as f64 + Dense::identity(n, n)).map(|x| f64::from(x as f32));
    random(seed, systems, n, n).into_iter().map(gram).collect()
}

/// The systems along one batch axis, with `rank` core axes.
pub fn stack(systems: &[Dense], rank: usize) -> ArrayD<f64> {
    let shape = &[systems.len(), systems[0].nrows(), systems[0].ncols()][..=rank];
    let entries = systems.iter().flat_map(|system| system.transpose().as_slice().to_vec());
    ArrayD::from_shape_vec(IxDyn(shape), entries.collect()).unwrap()
}

/// The inverse of [`stack`].
pub fn unstack<T: Real>(array: &ArrayD<T>) -> Vec<Dense> {
    let side = |axis: usize| array.shape().get(axis).copied().unwrap_or(1);
    let dense = |system: fusemat::ndarray::ArrayViewD<T>| {
        Dense::from_row_iterator(side(1), side(2), system.iter().map(|x| x.to_f64().unwrap()))
    };
    array.outer_iter().map(dense).collect()
}

/// A tensor of the systems.
#[track_caller]
pub fn tensor<T: Real, const R: usize>(systems: &[Dense]) -> Tensor<T, R> {
    Tensor::new(stack(systems, R).mapv(|x| T::from(x).unwrap()))
}

/// The reference's answer for each of `systems` systems.
pub fn each(systems: usize, answer: impl FnMut(usize) -> Dense) -> Vec<Dense> {
    (0..systems).map(answer).collect()
}

/// Asserts equal shapes, and entries within `ulps` times ε times the largest finite one expected.
/// Infinities and NaNs must stand where they are expected.
#[track_caller]
pub fn assert_close<T: Real, D: Dimension>(
    got: &ArrayD<T>,
    expected: &Array<f64, D>,
    ulps: f64,
    context: &str,
) {
    assert_eq!(got.shape(), expected.shape(), "{context}");
    let scale = expected.iter().filter(|x| x.is_finite()).fold(0.0f64, |scale, x| scale.max(x.abs()));
    for ((index, got), expected) in got.indexed_iter().zip(expected) {
        let got = got.to_f64().unwrap();
        let close = got == *expected || (got - expected).abs() <= ulps * epsilon::<T>() * scale;
        assert!(
            close || got.is_nan() && expected.is_nan(),
            "{context}: {got:e} at {:?}, not {expected:e}",
            index.slice()
        );
    }
}

/// Every device but the interpreter, for work too large for it.
pub fn compiled_devices() -> impl Iterator<Item = &'static Device> {
    devices().iter().filter(|(name, _)| *name != "interpreter").map(|(_, device)| device)
}

/// Calls `test` for every device, with rewriting and fusion on and off.
///
/// Compiling takes most of the tests' time. So the CPU has only both on and both off, and the simulator both on, unless
/// `FUSEMAT_TEST_SETTINGS` is `all`.
pub fn everywhere(mut test: impl FnMut(&Device, &str)) {
    let wants_all = std::env::var("FUSEMAT_TEST_SETTINGS").is_ok_and(|wanted| wanted == "all");
    for (name, device) in devices() {
        let [both, fusion, rewriting, neither] = settings(name, device);
        let chosen = match *name {
            "cpu" if !wants_all => vec![both, neither],
            "simulator" if !wants_all => vec![both],
            _ => vec![both, fusion, rewriting, neither],
        };
        chosen.iter().for_each(|(name, device)| test(device, name));
    }
}

/// Checks a program's values everywhere, and that no system fails.
#[track_caller]
pub fn check<T: Real, const R: usize, D: Dimension>(
    program: &Tensor<T, R>,
    expected: &Array<f64, D>,
    ulps: f64,
) {
    check_partial(program, expected, ulps, &[]);
}

/// [`check`], with the reference's answers system by system.
#[track_caller]
pub fn check_systems<T: Real, const R: usize>(program: &Tensor<T, R>, expected: &[Dense], ulps: f64) {
    check(program, &stack(expected, R), ulps);
}

/// Checks a program's values and its failures everywhere.
#[track_caller]
pub fn check_partial<T: Real, const R: usize, D: Dimension>(
    program: &Tensor<T, R>,
    expected: &Array<f64, D>,
    ulps: f64,
    failures: &[(&[usize], FailureKind)],
) {
    let caller = std::panic::Location::caller();
    everywhere(|device, name| {
        let context = format!("{program:?} on {name}, at {caller}");
        let (got, status) = device.eval_partial(program).unwrap_or_else(|error| panic!("{context}: {error}"));
        let found: Vec<_> = status.failures().collect();
        assert_eq!(found.iter().map(|f| (f.index(), f.kind())).collect::<Vec<_>>(), failures, "{context}");
        assert_close(&got, expected, ulps, &context);
    });
}

/// The largest column sum.
pub fn one_norm(a: &Dense) -> f64 {
    a.column_iter()
        .map(|column| column.abs().sum())
        .fold(0.0, |most, sum| if sum > most || sum.is_nan() { sum } else { most })
}

/// LAPACK's acceptance ratio for a solve, ‖b − Ax‖ / (‖A‖ ‖x‖ u), which must be under 30.
pub fn solve_ratio<T: Real>(a: &Dense, x: &Dense, b: &Dense) -> f64 {
    let residual = one_norm(&(b - a * x));
    if residual == 0.0 { 0.0 } else { residual / one_norm(a) / one_norm(x) / (epsilon::<T>() / 2.0) }
}

/// The folder of real data, which is not part of the repository.
pub fn data_dir() -> std::path::PathBuf {
    std::env::var_os("FUSEMAT_TEST_DATA").expect("FUSEMAT_TEST_DATA must name the folder of real data").into()
}
