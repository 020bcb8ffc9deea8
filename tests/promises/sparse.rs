//! A sparse matrix turns dense only for a direct factorisation or a dense output.

use fusemat::krylov::{self, Settings};
use fusemat::ndarray::{Array1, array};
use fusemat::{Device, Matrix, Real, Structure, Vector, internals};

use crate::common::{self, check};
use crate::repeated::{BATCHES, matrix, rows, vector};

type M = Matrix<f64>;

/// Rows of up to four entries, in no order and with one position repeated.
fn scattered(n: usize) -> M {
    let row = |i: usize| [i, (i * 7 + 3) % n, (i + 1) % n, i].into_iter().take(2 + i % 3);
    let (mut indptr, indices) = (vec![0], (0..n).flat_map(row).collect::<Vec<_>>());
    (0..n).for_each(|i| indptr.push(indptr[i] + row(i).count()));
    let values = Array1::from_shape_fn(indices.len(), |k| (k * 37 % 17) as f64 / 8.0 - 1.0);
    Matrix::csr(n, n, &indptr, &indices, &Vector::new(values))
}

/// Every kind of use, as one vector.
fn uses(a: &M) -> Vector<f64> {
    let n = a.nrows();
    let x = Vector::new(Array1::linspace(-1.0, 2.0, n));
    let (normal, d) = (a.t().dot(a) + Matrix::eye(n), Matrix::from_diagonal(&x, 0));
    let border = x.as_column();
    let bordered = Matrix::block(&[&[a, &border], &[&border.t(), &Matrix::zeros(1, 1)]]);
    let by_row = [a.to_rows().sum(), a.to_rows().abs().sum(), a.to_rows().norm(), a.to_rows().max()];
    let parts = [
        Vector::from_scalars(&[
            &a.sum(),
            &a.norm(),
            &a.max(),
            &a.abs().min(),
            &normal.trace(),
            &normal.norm(),
        ]),
        Vector::concat(&by_row.each_ref().map(Vector::from_elements).each_ref()),
        a.submatrix(1..n - 2, 2..n).dot(&x.slice(2..n)),
        a.row(2) + a.col(3) + normal.row(1),
        normal.dot(&x) + normal.diagonal(0),
        (normal.assume(Structure::PositiveDefinite) * 0.5).t().dot(&x),
        a.dot(a).assume(Structure::Symmetric).dot(&x),
        x.dot(&d.dot(a).dot(&d)),
        a.dot(a).diagonal(-1),
        (a * a.t()).tanh().dot(&x),
        a.assume(Structure::Lower).dot(&x),
        (a - &d).opaque().cast::<f32>().cast::<f64>().round().dot(&x),
        bordered.dot(&Vector::ones(n + 1)),
    ];
    Vector::concat(&parts.each_ref())
}

#[test]
fn each_use_agrees_with_the_dense_matrix() {
    let (a, plain) = (scattered(9), internals::interpreter().with_rewriting(false));
    let expected = plain.eval(&uses(&Matrix::new(plain.eval(&a).unwrap()))).unwrap();
    for (name, device) in common::devices().iter().filter(|(name, _)| *name == "interpreter") {
        for (name, device) in common::settings(name, device) {
            common::assert_close(&device.eval(&uses(&a)).unwrap(), &expected, 16.0, &name);
        }
    }
    for device in common::compiled_devices() {
        common::assert_close(&device.eval(&uses(&a)).unwrap(), &expected, 16.0, "compiled");
    }
}

#[test]
fn each_use_costs_only_the_nonzeros() {
    let n = 20_000;
    let all = uses(&scattered(n));
    let kept =
        Device::cpu().with_memory_limit(1 << 26).compute(&(scattered(n) * 2.0 + Matrix::eye(n))).unwrap();
    assert!(kept.dot(&Vector::ones(n)).plan().unwrap().bytes() < 1000 * n as u64);
    for device in [Device::cpu(), Device::cpu().with_rewriting(false), internals::kernels::planner(90)] {
        let plan = device.plan(&all).unwrap();
        assert!(plan.bytes().max(plan.flops()) < 10_000 * n as u64, "{plan}");
        assert!(!plan.to_string().contains("turns dense"));
    }
}

#[test]
fn jacobi_preconditions_the_normal_equations() {
    let n = 100_000;
    let a = scattered(n);
    let normal = a.t().dot(&a) + Matrix::eye(n);
    let b = a.t().dot(&a.dot(&Vector::ones(n))) + 1.0;
    let x = krylov::cg(&normal, &b, &Settings::new().jacobi(true).tolerance(1e-12)).x;
    let error = Device::cpu().with_memory_limit(1 << 28).eval(&(x - 1.0).abs().max()).unwrap();
    assert!(error[[]] < 1e-9, "{error}");
}

#[test]
fn the_plan_says_when_a_matrix_turns_dense() {
    let a = scattered(100);
    for plan in [a.solve(&Vector::ones(100)).plan(), a.exp().sum().plan(), a.plan()] {
        assert!(plan.unwrap().to_string().contains("a sparse matrix turns dense, at 80.00 kB"));
    }
}

#[test]
fn a_scale_goes_to_the_nonzeros() {
    let large = Vector::new(array![1e20f32, 1e20]);
    let a = Matrix::csr(2, 2, &[0, 1, 2], &[1, 0], &large);
    check(&((&a * 1e-6) + a.t() / 1e6).dot(&large), &array![2e34, 2e34], 4.0);
}

fn scaled_krylov<T: Real>(systems: usize, scale: f64) {
    let a = matrix::<T>(systems, array![[4.0, -1.0, 0.0], [-2.0, 4.0, -1.0], [0.0, -2.0, 4.0]] * scale);
    let (b, expected) =
        (vector::<T>(systems, array![2.0, 3.0, 8.0] * scale), rows(systems, array![1.0, 2.0, 3.0]));
    let (symmetric, plain) = (&a + a.t(), Settings::new().tolerance(8.0 * common::epsilon::<T>()));
    let image = symmetric.dot(&vector::<T>(systems, array![1.0, 2.0, 3.0]));
    for settings in [plain.clone(), plain.jacobi(true)] {
        let all = [
            krylov::bicgstab(&a, &b, &settings),
            krylov::bicg(&a, &b, &settings),
            krylov::cg(&symmetric, &image, &settings),
        ];
        for (name, device) in common::devices() {
            all.iter().for_each(|s| common::assert_close(&device.eval(&s.x).unwrap(), &expected, 32.0, name));
        }
    }
}

#[test]
#[ignore = "on request: slow on the simulator"]
fn on_request_krylov_solvers_take_a_matrix_of_any_size() {
    for (systems, scale) in BATCHES.into_iter().flat_map(|systems| [(systems, 1e19), (systems, 1e-30)]) {
        scaled_krylov::<f32>(systems, scale);
    }
    scaled_krylov::<f64>(1, 1e200);
}
