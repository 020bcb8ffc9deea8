//! Tridiagonal and banded systems, and finding their structure.

mod common;
#[path = "common/lapack.rs"]
mod lapack;

use common::*;
use fusemat::FailureKind::{NotPositiveDefinite, Singular};
use fusemat::ndarray::{Array1, Array2, ShapeBuilder, arr0, array};
use fusemat::{Algorithm, Device, ErrorKind, Matrix, Real, Scalar, Structure, Vector};
use lapack::*;

/// One system, by diagonals: entry (i, j) is at (i, j − i + lower), and the corners outside the matrix are zero.
#[derive(Clone)]
struct Banded {
    rows: Dense,
    lower: usize,
}

impl Banded {
    fn random(seed: u64, n: usize, (lower, upper): (usize, usize)) -> Banded {
        let entries = random(seed, 1, n, lower + upper + 1).remove(0);
        let inside =
            |i: usize, d: usize| if (lower..n + lower).contains(&(i + d)) { entries[(i, d)] } else { 0.0 };
        Banded { rows: Dense::from_fn(n, lower + upper + 1, inside), lower }
    }

    /// Each entry's row, column and value.
    fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        let (n, width) = self.rows.shape();
        let slots = (0..n).flat_map(move |i| (0..width).map(move |d| (i, d)));
        slots.filter_map(move |(i, d)| {
            Some((i, (i + d).checked_sub(self.lower).filter(|j| *j < n)?, self.rows[(i, d)]))
        })
    }

    fn changed(&self, entry: impl Fn(usize, usize, f64) -> f64) -> Banded {
        let mut changed = self.clone();
        self.entries().for_each(|(i, j, x)| changed.rows[(i, j + self.lower - i)] = entry(i, j, x));
        changed
    }

    fn at(&self, i: usize, j: usize) -> f64 {
        self.rows[(i, j + self.lower - i)]
    }

    fn t(&self) -> Banded {
        let (n, width) = self.rows.shape();
        Banded { rows: Dense::zeros(n, width), lower: width - 1 - self.lower }
            .changed(|i, j, _| self.at(j, i))
    }

    fn dense(&self) -> Dense {
        let mut dense = Dense::zeros(self.rows.nrows(), self.rows.nrows());
        self.entries().for_each(|(i, j, x)| dense[(i, j)] = x);
        dense
    }

    fn times(&self, x: &Dense) -> Dense {
        let mut product = x * 0.0;
        for c in 0..x.ncols() {
            self.entries().for_each(|(i, j, entry)| product[(i, c)] += entry * x[(j, c)]);
        }
        product
    }

    /// LAPACK's ratio, which for these solvers is never divided by the order.
    fn ratio<T: Real>(&self, x: &Dense, b: &Dense) -> f64 {
        let mut sums = vec![0.0; x.nrows()];
        self.entries().for_each(|(_, j, entry)| sums[j] += entry.abs());
        let norm = sums.into_iter().fold(0.0, f64::max);
        one_norm(&(b - self.times(x))) / norm / one_norm(x) / (epsilon::<T>() / 2.0)
    }
}

/// The batch from its three diagonals, or else as dense matrices with a promise and NaN outside the band.
fn matrix<T: Real>(systems: &[Banded]) -> Matrix<T> {
    let (lower, upper) = (systems[0].lower, systems[0].rows.ncols() - 1 - systems[0].lower);
    if (lower, upper) == (1, 1) {
        let diagonal = |d: usize| tensor(&each(systems.len(), |k| systems[k].rows.columns(d, 1).into()));
        return Matrix::tridiagonal(&diagonal(0), &diagonal(1), &diagonal(2));
    }
    let given = |k: usize| poisoned(&systems[k].dense(), |i, j| i > j + lower || j > i + upper);
    tensor::<T, 2>(&each(systems.len(), given)).assume(Structure::Banded { lower, upper })
}

/// Matrices that keep a promise, or that need pivoting if there is none, of ordinary and extreme sizes.
fn kinds<T: Real>(n: usize, widths: (usize, usize), promise: Option<Structure>) -> Vec<Banded> {
    let (a, other) = (Banded::random(1, n, widths), Banded::random(2, n, widths));
    let with_diagonal =
        |a: &Banded, value: &dyn Fn(usize) -> f64| a.changed(|i, j, x| if i == j { value(i) } else { x });
    let dominant = |a: &Banded, margin: f64| {
        with_diagonal(a, &|i| (a.rows.row(i).abs().sum() - a.at(i, i).abs()) * margin + 1e-3)
    };
    let mut kinds = match promise {
        None => vec![a.clone(), with_diagonal(&other, &|i| if i % 3 == 0 { 1e-20 } else { other.at(i, i) })],
        Some(Structure::DiagonallyDominant) => {
            vec![dominant(&a, 2.0), dominant(&other, 1.0), dominant(&a.t(), 1.0).t()]
        }
        _ => {
            // A congruence keeps a matrix definite and takes its dominance away.
            let symmetric = dominant(&a.changed(|i, j, _| a.at(i.max(j), i.min(j))), 1.0);
            let weight = |i: usize| f64::from(1 << (i % 4));
            vec![symmetric.changed(|i, j, x| x * weight(i) * weight(j) / 64.0), symmetric]
        }
    };
    kinds.extend(extremes::<T>().map(|norm| kinds[0].changed(|_, _, x| x * norm)));
    kinds.into_iter().map(|a| Banded { rows: rounded::<T>(a.rows), ..a }).collect()
}

/// One right-hand side by itself; then many, a transposed solve and a determinant on shared factors.
fn meets_the_ratios<T: Real>(
    n: usize,
    widths: (usize, usize),
    promise: Option<Structure>,
    algorithm: Algorithm,
) {
    let mut a = kinds::<T>(n, widths, promise);
    let regular = a.len();
    let zeroed =
        |k: usize| a[0].changed(|i, j, x| if j == k || promise.is_some() && i == k { 0.0 } else { x });
    a.extend([0, n - 1, n / 2].map(zeroed));
    let sizes = each(a.len(), |k| Dense::from_element(1, 1, a[k].rows.amax()));
    let b = each(a.len(), |k| rounded::<T>(&random(3, 1, n, 2)[0] * sizes[k][0]));
    let ta = promise.into_iter().fold(matrix::<T>(&a), |a, promise| a.assume(promise));
    let (tb, (sign, log_abs)) = (tensor::<T, 2>(&b), ta.slogdet());
    let (once, many, transposed) = (ta.solve(&tb.col(0)), ta.solve(&tb), ta.t().solve(&tb.col(0)));
    let shared = (&many, &transposed, &sign, &log_abs);
    if n > 2 {
        assert_eq!(Device::cpu().plan(&once).unwrap().algorithms(), [algorithm]);
        assert_eq!(Device::cpu().plan(shared).unwrap().algorithms(), [algorithm]);
    }

    at_order(n, |device, name| {
        let ((once, first), ((many, transposed, sign, log_abs), second)) =
            (device.eval_partial(&once).unwrap(), device.eval_partial(shared).unwrap());
        let kind = if algorithm == Algorithm::BandCholesky { NotPositiveDefinite } else { Singular };
        let failed: Vec<_> = (regular..a.len()).map(|k| (k, kind)).collect();
        assert_eq!(
            [failures(&first, 0), failures(&second, 0)],
            [failed.clone(), failed],
            "order {n} on {name}"
        );
        assert!(second.failures().all(|failure| failure.output() < 2), "only solves fail on {name}");

        let [once, many, transposed, sign, log_abs] =
            [once, many, transposed, sign, log_abs].map(|x| unstack(&x));
        assert!(once[regular..].iter().chain(&many[regular..]).flatten().all(|x| x.is_nan()), "{name}");
        for k in 0..regular {
            let (context, column) =
                (format!("{algorithm:?}, kind {k} of order {n} on {name}"), b[k].columns(0, 1).into());
            accept(a[k].ratio::<T>(&once[k], &column), "one solve", &context);
            accept(a[k].ratio::<T>(&many[k], &b[k]), "many solves", &context);
            accept(a[k].t().ratio::<T>(&transposed[k], &column), "a transposed solve", &context);
        }
        if n <= 100 {
            let det = a[0].dense().determinant();
            assert_eq!(sign[0][0], det.signum(), "order {n} on {name}");
            assert!((log_abs[0][0] - det.abs().ln()).abs() < epsilon::<T>().sqrt(), "order {n} on {name}");
        }
        if kind == Singular {
            assert!(sign[regular..].iter().all(|sign| sign[0] == 0.0), "order {n} on {name}");
        }
    });
}

#[test]
fn thomas_meets_the_ratios() {
    let [dominant, definite] = [Structure::DiagonallyDominant, Structure::PositiveDefinite].map(Some);
    [1, 4, 100].into_iter().for_each(|n| meets_the_ratios::<f64>(n, (1, 1), dominant, Algorithm::Thomas));
    meets_the_ratios::<f32>(1000, (1, 1), dominant, Algorithm::Thomas);
    meets_the_ratios::<f64>(300, (1, 1), definite, Algorithm::Thomas);
    meets_the_ratios::<f32>(5, (1, 1), definite, Algorithm::Thomas);
}

#[test]
fn tridiagonal_lu_meets_the_ratios() {
    [2, 3, 100].into_iter().for_each(|n| meets_the_ratios::<f64>(n, (1, 1), None, Algorithm::TridiagonalLu));
    meets_the_ratios::<f32>(1000, (1, 1), None, Algorithm::TridiagonalLu);
}

#[test]
#[ignore = "slow on the simulator"]
fn wider_bands_meet_the_ratios() {
    let definite = Some(Structure::PositiveDefinite);
    meets_the_ratios::<f64>(12, (2, 3), None, Algorithm::BandLu);
    meets_the_ratios::<f32>(90, (10, 9), None, Algorithm::BandLu);
    meets_the_ratios::<f32>(7, (2, 2), definite, Algorithm::BandCholesky);
    meets_the_ratios::<f64>(40, (9, 9), definite, Algorithm::BandCholesky);
}

#[test]
fn long_systems_meet_the_ratios() {
    fn at<T: Real>(n: usize, promise: Option<Structure>) {
        let a =
            Banded::random(1, n, (1, 1)).changed(|i, j, x| if i == j && promise.is_some() { 2.0 } else { x });
        let a = if promise == Some(Structure::PositiveDefinite) {
            a.changed(|i, j, _| a.at(i.max(j), i.min(j)))
        } else {
            a
        };
        let (b, ta) = (random(2, 1, n, 1), matrix::<T>(std::slice::from_ref(&a)));
        let x = promise.into_iter().fold(ta, |a, promise| a.assume(promise)).solve(&tensor::<T, 1>(&b));
        at_order(n, |device, name| {
            accept(a.ratio::<T>(&unstack(&device.eval(&x).unwrap())[0], &b[0]), "solve", name)
        });
    }
    at::<f64>(100_000, None);
    at::<f32>(100_000, Some(Structure::DiagonallyDominant));
    at::<f64>(100_000, Some(Structure::PositiveDefinite));
}

#[test]
fn one_system_may_have_millions_of_unknowns() {
    let n = 3_000_000;
    let (off, diagonal) = (Vector::<f64>::ones(n - 1), Vector::new(Array1::from_elem(n, 4.0)));
    let a = Matrix::tridiagonal(&off, &diagonal, &off);
    let errors =
        [a.clone(), a.assume(Structure::DiagonallyDominant)].map(|a| a.solve(&a.dot(&Vector::ones(n))) - 1.0);
    for error in errors {
        let plan = Device::cpu().plan(&error).unwrap();
        assert!(plan.flops() < 30 * n as u64 && plan.bytes() < 200 * n as u64, "{plan}");
        assert!(Device::cpu().eval(&error).unwrap().iter().all(|error| error.abs() < 1e-15));
    }
}

#[test]
fn a_gpu_shares_a_long_recurrence_unless_its_systems_are_interleaved() {
    let algorithms = |device: Device, n: usize, interleaved: bool| {
        let values = Array2::<f64>::ones((50, n).set_f(interleaved));
        let [off, b] = [values.clone(), values].map(Vector::new);
        let a = Matrix::tridiagonal(&off, &(&off * 4.0), &off).assume(Structure::DiagonallyDominant);
        device.plan(&a.solve(&b)).unwrap().algorithms()
    };
    assert_eq!(algorithms(Device::simulator(), 64, false), [Algorithm::CyclicReduction]);
    assert_eq!(algorithms(Device::simulator(), 63, false), [Algorithm::Thomas]);
    assert_eq!(algorithms(Device::simulator(), 64, true), [Algorithm::Thomas]);
    assert_eq!(algorithms(Device::cpu(), 64, false), [Algorithm::Thomas]);
}

#[test]
fn a_zero_on_the_diagonal_is_pivoted_away() {
    let dense = Matrix::new(array![[0.0, 1.0, 0.0], [2.0, 0.0, 3.0], [0.0, 4.0, 5.0]]);
    let banded = dense.assume(Structure::Banded { lower: 1, upper: 1 });
    let tridiagonal = Matrix::tridiagonal(&dense.diagonal(-1), &dense.diagonal(0), &dense.diagonal(1));
    for a in [dense, banded, tridiagonal] {
        check::<f64, 1, _>(&a.solve(&Vector::new(array![2.0, 11.0, 23.0])), &array![1.0, 2.0, 3.0], 8.0);
    }
}

#[test]
fn the_ends_of_the_off_diagonals_are_never_read() {
    let [lower, diagonal, upper] =
        [array![f64::NAN, 1.0, 2.0], array![4.0, 5.0, 6.0], array![3.0, 1.0, f64::NAN]].map(Vector::new);
    let general = Matrix::tridiagonal(&lower, &diagonal, &upper);
    for a in [general.assume(Structure::DiagonallyDominant), general] {
        let x = Vector::concat(&[
            &a.solve(&Vector::new(array![10.0, 14.0, 22.0])),
            &a.t().solve(&Vector::new(array![6.0, 19.0, 20.0])),
            &a.submatrix(0..2, 0..2).solve(&Vector::new(array![10.0, 11.0])),
            &a.submatrix(0..1, 0..1).solve(&Vector::new(array![4.0])),
        ]);
        let expected = array![1.0, 2.0, 3.0, 1.0, 2.0, 3.0, 1.0, 2.0, 1.0];
        on_devices(|device, name| assert_close(&device.eval(&x).unwrap(), &expected, 8.0, name));
    }
}

#[test]
fn a_shared_matrix_is_factored_once() {
    let (systems, n) = (40, 9);
    let off = Vector::<f64>::ones(n - 1);
    let a = Matrix::tridiagonal(&off, &Vector::new(Array1::from_elem(n, 3.0)), &-&off);
    let (b, dense) = (random(1, systems, n, 1), single(&a.eval().unwrap()).lu());
    let expected = stack(&each(systems, |k| dense.solve(&b[k]).unwrap()), 1);
    for a in [a.assume(Structure::DiagonallyDominant), a] {
        let x = a.solve(&tensor::<f64, 1>(&b));
        let flops: Vec<u64> = x.plan().unwrap().kernels().iter().map(|kernel| kernel.flops()).collect();
        assert!(flops.len() == 2 && flops[0] < 10 * n as u64, "{flops:?}");
        on_devices(|device, name| assert_close(&device.eval(&x).unwrap(), &expected, 10.0, name));
    }
}

#[test]
fn a_band_has_a_banded_cholesky_factor() {
    let a = kinds::<f64>(10, (2, 2), Some(Structure::PositiveDefinite)).remove(0).dense();
    let given = tensor::<f64, 2>(&[poisoned(&a, |i, j| j > i || i > j + 2)]);
    let l = given.assume(Structure::Banded { lower: 2, upper: 2 }).cholesky();
    assert_eq!(l.plan().unwrap().algorithms(), [Algorithm::BandCholesky]);
    let expected = stack(&[a.cholesky().unwrap().l()], 2);
    on_devices(|device, name| assert_close(&device.eval(&l).unwrap(), &expected, 20.0, name));
}

#[test]
fn diagonals_of_the_wrong_length_are_named() {
    let error =
        Matrix::<f64>::tridiagonal(&Vector::ones(2), &Vector::ones(5), &Vector::ones(4)).shape().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shape);
    assert!(
        ["tridiagonal", "[2]", "banded.rs"].iter().all(|word| error.to_string().contains(word)),
        "{error}"
    );
}

#[test]
fn detection_finds_what_holds_for_the_whole_batch() {
    let n = 12;
    let dominant = kinds::<f64>(n, (1, 1), Some(Structure::DiagonallyDominant));
    let [by_rows, by_columns] = [1, 2].map(|k| dominant[k].dense());
    let [general, wider] = [(1, 1), (1, 3)].map(|widths| Banded::random(1, n, widths).dense());
    let cases = [
        (vec![by_rows.clone(), by_columns], vec![Algorithm::Thomas]),
        (vec![by_rows.clone(), general.clone()], vec![Algorithm::TridiagonalLu]),
        (vec![general, wider], vec![Algorithm::BandLu]),
        (vec![by_rows.upper_triangle(); 2], vec![]),
    ];
    on_devices(|device, name| {
        for (a, algorithms) in &cases {
            let found = device.detect_structure(&tensor::<f64, 2>(a)).unwrap();
            let plan = device.plan(&found.solve(&Vector::ones(n))).unwrap();
            assert_eq!(plan.algorithms(), *algorithms, "{name}");
            assert!(plan.bytes() < (2 * 8 * n * 7) as u64, "a band is stored as one on {name}");
            assert_eq!(unstack(&device.eval(&found).unwrap()), *a, "{name}");
        }
    });
}

#[test]
fn detection_changes_no_value() {
    let nan = f64::NAN;
    let device = Device::cpu();
    let stored = [
        array![[2.0, 1.0], [1.0, 2.0]],
        array![[2.0, 1.0], [1.5, 2.0]],
        array![[2.0, nan], [0.0, 2.0]],
        array![[0.0, 0.0, 1.0], [0.0, 0.0, 0.0]],
        Array2::zeros((0, 0)),
    ];
    let derived =
        [Matrix::from_diagonal(&Vector::ones(3), -1), Matrix::new(array![[0.0, 1.0], [1.0, 0.0]]).lu().0];
    for a in stored.map(Matrix::new).into_iter().chain(derived) {
        let found = device.detect_structure(&a).unwrap();
        assert_close(&device.eval(&found).unwrap(), &device.eval(&a).unwrap(), 0.0, &format!("{a:?}"));
    }
    let failed = device.detect_structure(&Matrix::new(array![[1.0, 1.0], [1.0, 1.0]]).inv()).unwrap();
    assert_eq!(device.eval(&failed).unwrap_err().kind(), ErrorKind::Failed);
    assert_eq!(
        device.detect_structure(&Matrix::<f32>::placeholder(&[2, 2])).unwrap_err().kind(),
        ErrorKind::Argument
    );
}

#[test]
fn constants_prove_dominance() {
    let n = 7;
    let band = |[below, on, above]: [f64; 3]| {
        Matrix::tridiagonal(
            &(Vector::ones(n) * below),
            &(Vector::ones(n) * on),
            &(Vector::ones(n - 1) * above),
        )
    };
    let (eye, laplacian, upwind) = (Matrix::eye(n), band([1.0, -2.0, 1.0]), band([1.0, -1.0, 0.0]));
    let (device, from_data) = (Device::cpu(), Scalar::new(arr0(0.3)));
    let cases = [
        (&eye - &laplacian * 0.3, Algorithm::Thomas),
        ((&eye - (&laplacian / 0.01 + upwind.t()) * 0.3).t() * -2.0, Algorithm::Thomas),
        (&eye - &laplacian * from_data.abs(), Algorithm::Thomas),
        (device.compute(&(&eye - &upwind * 0.3)).unwrap(), Algorithm::Thomas),
        (&eye + &laplacian * 0.25, Algorithm::Thomas),
        // Just past the tie, with zeros on the diagonal, and with a step of unknown sign.
        (&eye + &laplacian * 0.26, Algorithm::TridiagonalLu),
        (
            &eye + &laplacian * 0.5 + Matrix::from_diagonal(&Vector::ones(n), 0) * 1e-20,
            Algorithm::TridiagonalLu,
        ),
        (&eye - &laplacian * from_data, Algorithm::TridiagonalLu),
    ];
    let b = random(1, 1, n, 1).remove(0);
    for (k, (a, algorithm)) in cases.iter().enumerate() {
        let x = a.solve(&Vector::new(Array1::from_iter(b.iter().copied())));
        assert_eq!(device.plan(&x).unwrap().algorithms(), [*algorithm], "case {k}");
        let (a, x) = fusemat::internals::interpreter().eval((a, &x)).unwrap();
        accept(solve_ratio::<f64>(&single(&a), &single(&x), &b), "solve", &format!("case {k}"));
    }

    // A new value needs a new plan only if it proves something else.
    let plans = |dt: f64| {
        device.plan(&(&eye - &laplacian * dt).solve(&Vector::ones(n))).map(|_| device.stats().plans)
    };
    assert_eq!(plans(0.1).unwrap(), plans(7.0).unwrap());
}

#[test]
fn failures_follow_a_grid_that_is_turned_with_no_further_kernel() {
    let n = 70;
    let sweep = |crossing: &Vector<f64>, diagonal: &Vector<f64>| {
        let lines = Matrix::from_rows(crossing).t().to_rows();
        let b = lines.slice_batch(0, 0..n) + lines.slice_batch(0, 1..n + 1);
        let off = Vector::zeros(n);
        Vector::concat(&[&Matrix::tridiagonal(&off, diagonal, &off).solve(&b), &Vector::ones(1)])
    };
    let diagonal =
        |bad| Vector::new(Array2::from_shape_fn((n, n), |at| if Some(at) == bad { 0.0 } else { 2.0 }));
    let (good, singular) = (diagonal(None), diagonal(Some((5, 9))));
    let start = Vector::new(Array2::ones((n, n + 1)));
    at_order(n, |device, name| {
        let first = device.compute(&sweep(&start, &good)).unwrap();
        let as_matrix = device.compute(&Matrix::from_rows(&first)).unwrap().to_rows();
        for crossing in [&first, &as_matrix] {
            let plan = device.plan(&sweep(crossing, &good)).unwrap();
            assert_eq!(plan.kernels().len(), 1, "{plan}");
        }
        assert_eq!(device.plan(&sweep(&sweep(&start, &good), &good)).unwrap().kernels().len(), 2, "{name}");
        assert!(device.eval(&sweep(&first, &good)).unwrap().iter().all(|x| *x == 1.0), "{name}");

        let failed = device.compute(&sweep(&start, &singular)).unwrap();
        let status = device.eval_partial(&sweep(&failed, &good)).unwrap().1;
        assert_eq!(failures(&status, 0), (0..n).map(|k| (k, Singular)).collect::<Vec<_>>(), "{name}");
    });
}
