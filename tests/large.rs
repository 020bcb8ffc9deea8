//! Large dense operands on the CPU, which go to the library. `dense.rs` and `spectral.rs` hold it to LAPACK's ratios.

mod common;
#[path = "common/lapack.rs"]
mod lapack;

use common::*;
use fusemat::FailureKind::{NotFinite, NotPositiveDefinite, Singular};
use fusemat::ndarray::{Array, Array3, ArrayD, Axis, ShapeBuilder, s};
use fusemat::{Algorithm, Device, Matrix, Plan, Real, Structure, Vector, repeat};
use lapack::*;

/// An order at which each routine recurses, and the references are quick.
const N: usize = 35;

/// A CPU that gives that order to the library.
fn cpu() -> Device {
    fusemat::internals::library_from(16)
}

/// For each kernel, whether it is a call of the library.
fn calls(plan: &Plan) -> Vec<bool> {
    plan.kernels().iter().map(|kernel| kernel.source().starts_with("// No code is generated")).collect()
}

fn solved(a: &[Dense], b: &[Dense]) -> Vec<Dense> {
    each(a.len().max(b.len()), |k| a[k % a.len()].clone().lu().solve(&b[k % b.len()]).unwrap())
}

#[test]
fn each_threshold_has_a_kernel_below_it_and_a_call_above() {
    let (cpu, gpu) = (Device::cpu(), Device::simulator());
    let any = |rows, cols| Matrix::<f64>::placeholder(&[1000, rows, cols]);
    type OfOrder<'a> = &'a dyn Fn(usize) -> Matrix<f64>;
    let sides: [(&str, usize, OfOrder); 11] = [
        ("solve", 385, &|n| any(n, n).solve(&any(n, 1))),
        ("Cholesky", 385, &|n| any(n, n).assume(Structure::PositiveDefinite).solve(&any(n, 1))),
        ("many columns", 128, &|n| any(n, n).solve(&any(n, n))),
        ("triangle", 128, &|n| any(n, n).assume(Structure::Lower).solve(&any(n, 8))),
        ("its columns", 8, &|k| any(128, 128).assume(Structure::Upper).t().solve(&any(128, k))),
        ("lstsq", 128, &|n| any(n, n).lstsq(&any(n, 1))),
        ("tall lstsq", 16, &|n| any(1200, n).lstsq(&any(1200, 1))),
        ("eigh", 49, &|n| any(n, n).eigh().0.as_column()),
        ("svd", 49, &|n| any(n, n).svd().1.as_column()),
        ("product", 128, &|n| any(n, n).dot(&any(n, n))),
        ("thin product", 32, &|n| any(300, n).dot(&any(n, 300))),
    ];
    for (what, least, program) in sides {
        assert_eq!(calls(&cpu.plan(&program(least - 1)).unwrap()), [false], "{what}");
        let (plan, elsewhere) = (cpu.plan(&program(least)).unwrap(), gpu.plan(&program(least)).unwrap());
        assert_eq!(calls(&plan), [true], "{plan}");
        assert!(!calls(&elsewhere).contains(&true), "{what}");
        assert_eq!((plan.flops(), plan.algorithms()), (elsewhere.flops(), elsewhere.algorithms()), "{what}");
    }
}

#[test]
fn a_call_is_explained_and_counted() {
    let (a, b) = (needing_pivots(1, 3, N), random(2, 3, N, 1));
    let (device, x) = (cpu(), tensor::<f64, 2>(&a).named("A").solve(&tensor::<f64, 1>(&b)));
    let plan = device.plan(&x).unwrap();
    assert_eq!((plan.algorithms(), plan.bytes()), (vec![Algorithm::Lu], 3 * (8 * N * (N + 2) + 1) as u64));
    for text in [plan.to_string(), plan.to_html()] {
        assert!(
            ["library_eliminate", "eliminate(A, in1)", "faer"].iter().all(|word| text.contains(word)),
            "{text}"
        );
    }
    assert_close(&device.eval(&x).unwrap(), &stack(&solved(&a, &b), 1), 50.0, "x");
    assert_eq!((device.stats().launches, device.stats().compilations), (1, 0));

    let none = Matrix::new(Array3::<f64>::zeros((0, N, N))).solve(&Vector::new(Array::ones(N)));
    assert_eq!(device.eval(&none).unwrap().shape(), [0, N]);
}

#[test]
fn operands_are_read_through_any_strides_and_broadcast() {
    let (a, b) = (needing_pivots(1, 2, N), random(2, 3, N, N));
    let plain: Array3<f64> = stack(&a, 2).into_dimensionality().unwrap();
    let mut interleaved = Array3::zeros(plain.dim().f());
    interleaved.assign(&plain);
    let backwards = plain
        .slice(s![..;-1, ..;-1, ..;-1])
        .as_standard_layout()
        .into_owned()
        .slice_move(s![..;-1, ..;-1, ..;-1]);
    let padded =
        tensor::<f64, 2>(&each(2, |k| a[k].clone().insert_row(0, f64::NAN).insert_column(0, f64::NAN)));
    let transposed = tensor::<f64, 2>(&each(2, |k| a[k].transpose()));
    let layouts = [
        Matrix::new(interleaved),
        Matrix::new(backwards),
        padded.submatrix(1..N + 1, 1..N + 1),
        transposed.t(),
    ];

    let pairs = |of: &dyn Fn(&Dense, &Dense) -> Dense| {
        stack(&each(6, |k| of(&a[k / 3], &b[k % 3])), 2).into_shape_with_order((2, 3, N, N)).unwrap()
    };
    let (solutions, products) = (pairs(&|a, b| a.clone().lu().solve(b).unwrap()), pairs(&|a, b| a * b));
    let (device, tb) = (cpu(), tensor::<f64, 2>(&b));
    for (k, a) in layouts.iter().map(|a| a.insert_batch_axis(1)).enumerate() {
        let outputs = (&a.solve(&tb), &a.dot(&tb));
        let (x, product) = device.eval(outputs).unwrap();
        assert_close(&x, &solutions, 50.0, &format!("layout {k}"));
        assert_close(&product, &products, 50.0, &format!("layout {k}"));
    }
}

#[test]
fn results_go_to_every_place_that_wants_them() {
    let (a, b) = (random(1, 2, N, 80), random(2, 2, 80, 90));
    let (device, ta) = (cpu(), tensor::<f32, 2>(&a));
    let (product, gram) = (ta.dot(&tensor::<f32, 2>(&b)), ta.t().dot(&ta));
    let outputs = (&product.t().to_rows(), &product, &product, &gram);
    assert_eq!(calls(&device.plan(outputs).unwrap()), [true, true]);
    let (turned, first, second, gram) = device.eval(outputs).unwrap();
    assert_close(&first, &stack(&each(2, |k| &a[k] * &b[k]), 2), 20.0, "the product");
    assert!(first == second && turned == first.permuted_axes(&[0, 2, 1][..]));
    assert_close(&gram, &stack(&each(2, |k| a[k].tr_mul(&a[k])), 2), 20.0, "the Gram matrix");
    assert_eq!(gram.view(), gram.view().permuted_axes(&[0, 2, 1][..]));

    let x = ta.lstsq(&Vector::ones(N));
    let (interleaved, plain) = device.eval((&Matrix::from_rows(&x).t().to_rows(), &x)).unwrap();
    assert_eq!(interleaved, plain.reversed_axes());
}

#[test]
fn calls_mix_with_kernels_and_loops_under_every_setting() {
    let (a, b) = (needing_pivots(1, 2, N), random(2, 2, N, 1));
    let (ta, tb) = (tensor::<f64, 2>(&a), tensor::<f64, 1>(&b));
    let hoisted = repeat(2, tb.clone(), |_, x| ta.t().solve(x) * 64.0);
    let inside = repeat(2, tb, |_, x| (&ta * (x.norm() + 1.0)).solve(x));
    let twice = |step: &dyn Fn(&Dense, Dense) -> Dense| {
        stack(&each(2, |k| step(&a[k], step(&a[k], b[k].clone()))), 1)
    };
    let expected = [
        twice(&|a, x| a.transpose().lu().solve(&x).unwrap() * 64.0),
        twice(&|a, x| (a * (x.norm() + 1.0)).lu().solve(&x).unwrap()),
    ];
    for (name, device) in settings("cpu", &cpu()) {
        let got: [ArrayD<f64>; 2] = device.eval((&hoisted, &inside)).unwrap().into();
        got.iter().zip(&expected).for_each(|(got, expected)| assert_close(got, expected, 100.0, &name));
    }
}

#[test]
fn kept_factors_serve_many_columns() {
    let (a, b) = (definite(1, 2, N), random(2, 2, N, 20));
    let (device, ta, tb) = (cpu(), tensor::<f64, 2>(&a), tensor::<f64, 2>(&b));
    let expected = stack(&solved(&a, &b), 2);
    let (p, l, u) = ta.lu();
    let (kept_p, kept_l, kept_u, c) = device.compute((&p, &l, &u, &ta.cholesky())).unwrap();
    let by_cholesky = c.t().solve(&c.solve(&tb));
    assert_eq!(device.plan(&by_cholesky).unwrap().flops(), (2 * 2 * N * N * 20) as u64);
    let (by_kept, by_parts) =
        (kept_u.solve(&kept_l.solve(&kept_p.solve(&tb))), u.solve(&l.solve(&p.solve(&tb))));
    let shared = (ta.solve(&tb) + ta.t().solve(&tb)) * 0.5;
    for x in [by_cholesky, by_kept, by_parts, shared] {
        assert!(calls(&device.plan(&x).unwrap()).contains(&true));
        assert_close(&device.eval(&x).unwrap(), &expected, 50.0, "x");
    }
}

#[test]
fn lu_takes_rectangles_and_zero_pivots() {
    for (m, n) in [(N, 50), (50, 33)] {
        let mut a = random(1, 2, m, n);
        a[1].columns_mut(20, 3).fill(0.0);
        let (p, l, u) = tensor::<f64, 2>(&a).lu();
        let [p, l, u] = <[_; 3]>::from(cpu().eval((&p, &l, &u)).unwrap()).map(|array| unstack(&array));
        for (k, a) in a.iter().enumerate() {
            assert!(l[k].amax() <= 1.0);
            accept(ratio::<f64>(&(&p[k] * &l[k] * &u[k] - a), a, n), "LU", &format!("system {k} of {m}x{n}"));
        }
    }
}

#[test]
fn each_system_fails_alone_and_for_its_own_cause() {
    let mut a = definite(1, 6, N);
    a[1].fill_row(N - 2, 0.0);
    a[2][(N - 1, 3)] = f64::NAN;
    a[3][(20, 20)] = f64::INFINITY;
    a[4][(N - 1, N - 1)] = -1.0;
    let b = random(2, 6, N, 8);
    let (ta, tb) = (tensor::<f64, 2>(&a), tensor::<f64, 2>(&b));
    let (singular, indefinite) = ([(1, Singular), (2, NotFinite), (3, NotFinite)], NotPositiveDefinite);
    let cases: [(Matrix<f64>, &[_]); 4] = [
        (ta.solve(&tb), &singular),
        (ta.t().lstsq(&tb), &singular),
        (
            ta.assume(Structure::PositiveDefinite).solve(&tb),
            &[(1, indefinite), (2, NotFinite), (3, NotFinite), (4, indefinite)],
        ),
        (ta.assume(Structure::Upper).solve(&tb), &[(1, Singular), (3, NotFinite)]),
    ];
    for (position, (x, expected)) in cases.into_iter().enumerate() {
        let (x, status) = cpu().eval_partial(&x).unwrap();
        assert_eq!(failures(&status, 0), expected, "case {position}");
        for (k, x) in x.axis_iter(Axis(0)).enumerate() {
            let failed = expected.iter().any(|(system, _)| *system == k);
            assert!(x.iter().all(|x| x.is_nan() == failed), "system {k} of case {position}");
        }
    }
}

/// The reciprocal of a subnormal pivot overflows, and a column may be tiny beside its neighbours, or nearly in
/// their span, and still be no zero.
#[test]
fn badly_scaled_is_not_singular() {
    fn at<T: Real>(tiny: f64) {
        let band = |i: usize, j: usize| [1.0, 0.5].get(i.wrapping_sub(j)).copied().unwrap_or(0.0);
        let (lower, x) = (Dense::from_fn(N, N, band) * tiny, Dense::from_element(N, 8, 1.0));
        let mut nearly = Dense::identity(N, N);
        nearly[(0, 1)] = 1.0;
        nearly.view_mut((1, 1), (2, 2)).copy_from_slice(&[0.0, 4.0 * epsilon::<T>(), 1.0, 0.0]);
        let system = |a: &Dense| (tensor::<T, 2>(std::slice::from_ref(a)), tensor::<T, 2>(&[a * &x]));
        let ((a, b), (c, d)) = (system(&lower), system(&nearly));
        for (k, got) in
            [a.solve(&b), a.assume(Structure::Lower).solve(&b), a.lstsq(&b), c.lstsq(&d)].iter().enumerate()
        {
            assert_close(
                &cpu().eval(got).unwrap(),
                &stack(std::slice::from_ref(&x), 2),
                200.0,
                &format!("case {k}"),
            );
        }
    }
    at::<f64>(f64::MIN_POSITIVE / 8.0);
    at::<f32>(f64::from(f32::MIN_POSITIVE) / 8.0);
}

/// Large enough for every routine to share one system among threads.
#[test]
fn bits_repeat_at_any_number_of_threads() {
    let n = 260;
    let (mut a, b) = (random(1, 1, n, n), random(2, 1, n, 120));
    a[0] = &a[0] + a[0].transpose();
    a[0].fill_diagonal(n as f64);
    let (ta, tb) = (tensor::<f64, 2>(&a), tensor::<f64, 2>(&b));
    let solves = [ta.solve(&tb), ta.assume(Structure::PositiveDefinite).solve(&tb), ta.lstsq(&tb)];
    let outputs = (&solves[0], &solves[1], &solves[2], &ta.dot(&tb), &ta.eigh().0);
    let device = cpu();
    let [alone, shared] = [1, 3].map(|threads| device.with_threads(threads).eval(outputs).unwrap());
    assert!(alone == shared);
    for x in [alone.0, alone.1, alone.2] {
        accept(solve_ratio::<f64>(&a[0], &unstack(&x)[0], &b[0]), "solve", "one large system");
    }
    assert_close(&alone.3, &stack(&[&a[0] * &b[0]], 2), 20.0, "the product");
    let squares = alone.4.mapv(|w| w * w).sum();
    assert!((squares / a[0].norm_squared() - 1.0).abs() < 1e-13);
}
