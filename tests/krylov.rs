//! The Krylov solvers: their answers, their failures, their kernels and their step counts on real matrices.

mod common;

use common::*;
use fusemat::io::read_matrix_market;
use fusemat::krylov::{Settings, bicg, bicgstab, cg};
use fusemat::ndarray::{Array, array};
use fusemat::{Device, ErrorKind, FailureKind, Matrix, Scalar, Vector};

/// Upwind convection and diffusion on a line, with a diagonal large enough for a few steps to do.
fn convection(n: usize, wind: f64) -> Matrix<f64> {
    let entries = || (0..n).flat_map(|i| (i.saturating_sub(1)..n.min(i + 2)).map(move |j| (i, j)));
    let indptr: Vec<usize> = (0..=n).map(|i| (3 * i).saturating_sub(1).min(3 * n - 2)).collect();
    let values =
        Array::from_iter(entries().map(|(i, j)| [-1.0 - wind, 40.0 + (i % 3) as f64, -1.0][j + 1 - i]));
    Matrix::csr(n, n, &indptr, &entries().map(|(_, j)| j).collect::<Vec<_>>(), &Vector::new(values))
}

#[test]
#[ignore = "slow on the simulator"]
fn batches_agree_with_a_direct_solve() {
    let (systems, n) = (11, 7);
    let (a, b, skew) = (definite(1, systems, n), random(2, systems, n, 1), random(3, systems, n, n));
    let general = each(systems, |s| &a[s] + &skew[s] * 0.2);
    let solved = |a: &[Dense]| each(systems, |s| a[s].clone().lu().solve(&b[s]).unwrap());
    let (ta, tg, tb) = (tensor::<f64, 2>(&a), tensor::<f64, 2>(&general), tensor::<f64, 1>(&b));
    let settings = Settings::new().tolerance(1e-14).jacobi(true);
    check_systems(&cg(&ta, &tb, &settings).x, &solved(&a), 1000.0);
    check_systems(&bicg(&tg, &tb, &settings).x, &solved(&general), 1000.0);
    let from_guess = settings.jacobi(false).initial_guess(&Vector::ones(n));
    check_systems(&bicgstab(|x: &Vector<f64>| tg.dot(x), &tb, &from_guess).x, &solved(&general), 1000.0);
}

#[test]
fn zero_over_zero_is_no_failure() {
    let scales = Scalar::new(array![1.0f32, 1e-25, 0.0]);
    let (a, b) = (Matrix::new(array![[4.0f32, 1.0], [1.0, 3.0]]), Vector::new(array![6.0f32, 7.0]) * &scales);
    let (settings, unit) = (Settings::new().tolerance(1e-6), scales.maximum(1e-25));
    for solution in [cg(&a, &b, &settings), bicg(&a, &b, &settings), bicgstab(&a, &b, &settings)] {
        check(&(solution.x / &unit), &array![[1.0, 2.0], [1.0, 2.0], [0.0, 0.0]], 16.0);
    }
    let twice = Matrix::new(array![[2.0f32, 0.0], [0.0, 2.0]]);
    check(&(bicgstab(&twice, &b, &settings).x / &unit), &array![[3.0, 3.5], [3.0, 3.5], [0.0, 0.0]], 8.0);
}

#[test]
fn failed_systems_are_reported_and_their_neighbours_are_right() {
    let swap = [[0.0, 1.0], [1.0, 0.0]];
    let a = Matrix::new(Array::from(vec![
        [[2.0, 0.0], [0.0, 2.0]],
        swap,
        [[1.0, 1.0], [1.0, 3.0]],
        [[4.0, 0.0], [0.0, 9.0]],
    ]));
    let solution = bicg(&a, &Vector::new(array![1.0, 0.0]), &Settings::new().max_iterations(1));
    let failures: [(&[usize], _); 2] = [(&[1], FailureKind::Breakdown), (&[2], FailureKind::NotConverged)];
    check_partial(&solution.x, &array![[0.5, 0.0], [0.0, 0.0], [1.0, 0.0], [0.25, 0.0]], 8.0, &failures);
    let (steps, residual) = Device::cpu().eval((&solution.iterations, &solution.residual)).unwrap();
    assert_eq!((steps, residual), (Array::ones(4).into_dyn(), array![0.0, 1.0, 1.0, 0.0].into_dyn()));
}

#[test]
fn a_large_sparse_system_takes_few_kernels_a_step() {
    let n = 8300;
    let (symmetric, general, ones) = (convection(n, 0.0), convection(n, 0.5), Vector::ones(n));
    let solutions = |settings: &Settings<f64>| {
        [
            (cg(&symmetric, &symmetric.dot(&ones), settings), 3),
            (bicg(&general, &general.dot(&ones), settings), 4),
        ]
    };
    for (_, device) in own_devices().into_iter().filter(|(name, _)| *name != "interpreter") {
        for (solution, _) in solutions(&Settings::new().tolerance(1e-10).jacobi(true)) {
            assert_close(
                &device.eval(&solution.x).unwrap(),
                &Array::ones(n),
                1e-8 / f64::EPSILON,
                "the solution",
            );
        }
        let launches = |steps| {
            solutions(&Settings::new().tolerance(0.0).max_iterations(steps).jacobi(true)).map(
                |(solution, limit)| {
                    let before = device.stats().launches;
                    assert_eq!(
                        device.eval_partial((&solution.x, &solution.iterations)).unwrap().0.1[[]],
                        steps as f64
                    );
                    (device.stats().launches - before, limit)
                },
            )
        };
        for ((three, limit), (four, _)) in launches(3).into_iter().zip(launches(4)) {
            assert!((1..=limit).contains(&(four - three)), "{} kernels a step on {device:?}", four - three);
        }
    }
}

#[test]
fn misuse_is_named() {
    let (a, b) = (Matrix::<f64>::eye(3), Vector::ones(3));
    let (solution, line) = (cg(|x: &Vector<f64>| x * 2.0, &b, &Settings::new().jacobi(true)), line!());
    let error = solution.x.eval().unwrap_err().to_string();
    assert!(error.contains("`jacobi(true)`") && error.contains(&format!("krylov.rs:{line}")), "{error}");
    assert_eq!(
        cg(&a, &b, &Settings::new().tolerance(f64::NAN)).residual.eval().unwrap_err().kind(),
        ErrorKind::Argument
    );
    let error = bicg(&Matrix::zeros(3, 2), &b, &Settings::new()).iterations.shape().unwrap_err().to_string();
    assert!(error.contains("`bicg` of [3, 2] and [3]"), "{error}");
}

#[test]
#[ignore = "needs the real data"]
fn cg_takes_as_many_steps_as_scipy() {
    let cases = [
        ("LFAT5", 20, 7),
        ("bcsstk02_converted", 48, 40),
        ("lund_a", 306, 90),
        ("494_bus", 1145, 393),
        ("gr_30_30", 41, 41),
    ];
    for (name, plain, jacobi) in cases {
        let a = read_matrix_market::<f64>(data_dir().join(format!("matrices/{name}.mtx"))).unwrap();
        let b = a.dot(&Vector::ones(a.ncols()));
        for (preconditioned, expected) in [(false, f64::from(plain)), (true, jacobi.into())] {
            let solution = cg(&a, &b, &Settings::new().tolerance(1e-8).jacobi(preconditioned));
            let residual = (&b - a.dot(&solution.x)).norm() / b.norm();
            let (residual, steps) = Device::cpu().eval((&residual, &solution.iterations)).unwrap();
            println!("{name}, jacobi {preconditioned}: {steps} steps against {expected}");
            assert!(
                residual[[]] <= 1e-8 && (steps[[]] - expected).abs() <= (expected / 10.0).max(3.0),
                "{name}: {steps}, {residual}"
            );
        }
    }
}

#[test]
#[ignore = "needs the real data"]
fn bicgstab_solves_the_scaled_chemistry() {
    for mechanism in ["lidryer", "drm19", "gri30", "isooctane"] {
        let folders: Vec<_> = std::fs::read_dir(data_dir().join("chemistry").join(mechanism))
            .unwrap()
            .map(|e| e.unwrap().path())
            .collect();
        let read = |file: &str| -> Vec<Dense> {
            let one = |folder: &std::path::PathBuf| {
                read_matrix_market::<f64>(folder.join(file)).unwrap().insert_batch_axis(0).eval().unwrap()
            };
            folders.iter().flat_map(|folder| unstack(&one(folder))).collect()
        };
        let (a, s, b) = (read("A.mtx"), read("S.mtx"), read("b.mtx"));
        let (systems, n) = (a.len(), a[0].nrows());
        let a = tensor::<f64, 2>(&each(systems, |k| {
            Dense::from_fn(n, n, |i, j| s[k][i] * a[k][(i, j)] / s[k][j])
        }));
        let b = tensor::<f64, 1>(&each(systems, |k| b[k].component_mul(&s[k])));
        let solution = bicgstab(&a, &b, &Settings::new().tolerance(1e-10).jacobi(true));
        let direct = unstack(&Device::cpu().eval(&a.solve(&b)).unwrap());
        for device in compiled_devices() {
            let (x, residual) = device.eval((&solution.x, &solution.residual)).unwrap();
            assert!(residual.iter().all(|residual| *residual <= 1e-10), "{mechanism}: {residual}");
            for (x, direct) in unstack(&x).iter().zip(&direct) {
                assert!((x - direct).norm() <= 1e-8 * direct.norm(), "{mechanism} on {device:?}");
            }
            assert!(
                n > 54 || device.plan(&solution.x).unwrap().kernels().len() == 1,
                "{mechanism} on {device:?}"
            );
        }
    }
}
