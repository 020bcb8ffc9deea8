//! LU, Cholesky, QR and what follows from them, held to LAPACK's ratios on its kinds of matrix.

mod common;
#[path = "common/lapack.rs"]
mod lapack;

use common::*;
use fusemat::FailureKind::{NotFinite, NotPositiveDefinite, Singular};
use fusemat::ndarray::{Array, Array2, Array3, array, s};
use fusemat::{Algorithm, Device, ErrorKind, Matrix, Real, Structure, Vector};
use lapack::*;

/// LAPACK divides the ratio of a large dense solve by its order.
fn dense_solve_ratio<T: Real>(a: &Dense, x: &Dense, b: &Dense) -> f64 {
    solve_ratio::<T>(a, x, b) / if a.nrows() > 50 { a.nrows() as f64 } else { 1.0 }
}

fn inverse_ratio<T: Real>(a: &Dense, x: &Dense) -> f64 {
    let identity = Dense::identity(a.nrows(), a.nrows());
    [x * a, a * x]
        .map(|product| ratio::<T>(&(product - &identity), a, a.nrows()) / one_norm(x))
        .into_iter()
        .fold(f64::NAN, f64::min)
}

fn check_lu<T: Real>(a: &Dense, [p, l, u]: [&Dense; 3], context: &str) {
    assert!(p.iter().all(|x| *x == 0.0 || *x == 1.0) && orthogonality::<T>(p) == 0.0, "p of {context}");
    assert!(*l == l.lower_triangle() && *u == u.upper_triangle(), "the triangles of {context}");
    assert!(l.amax() <= 1.0 && (0..l.ncols()).all(|k| l[(k, k)] == 1.0), "l of {context}");
    accept(ratio::<T>(&(p * l * u - a), a, a.ncols()), "LU", context);
}

fn lu<T: Real>(n: usize) {
    let mut a = general::<T>(n, n);
    let regular = a.len();
    a.extend(with_zero_columns(&a[3]));
    let b = right_hand_sides::<T>(&a, 1);
    let (ta, tb) = (tensor::<T, 2>(&a), tensor::<T, 1>(&b));
    let ((p, l, u), (sign, log_abs)) = (ta.lu(), ta.slogdet());
    at_order(n, |device, name| {
        let outputs = (&ta.solve(&tb), &ta.inv(), &p, &l, &u, &sign, &log_abs);
        let ((x, inverse, p, l, u, sign, log_abs), status) = device.eval_partial(outputs).unwrap();
        let singular: Vec<_> = (regular..a.len()).map(|k| (k, Singular)).collect();
        assert_eq!([failures(&status, 0), failures(&status, 1)], [singular.clone(), singular], "{name}");
        assert!(status.failures().all(|failure| failure.output() < 2), "only solves fail on {name}");

        let [x, inverse, p, l, u, sign, log_abs] =
            [x, inverse, p, l, u, sign, log_abs].map(|array| unstack(&array));
        for (k, a) in a.iter().enumerate() {
            let context = format!("kind {k} of order {n} on {name}");
            check_lu::<T>(a, [&p[k], &l[k], &u[k]], &context);
            if k >= regular {
                assert_eq!([sign[k][0], log_abs[k][0]], [0.0, f64::NEG_INFINITY], "{context}");
                assert!(x[k].iter().all(|x| x.is_nan()), "{context}");
                continue;
            }
            accept(dense_solve_ratio::<T>(a, &x[k], &b[k]), "solve", &context);
            accept(inverse_ratio::<T>(a, &inverse[k]), "inverse", &context);
            let (pivots, parity) = (u[k].diagonal(), p[k].determinant());
            assert_eq!(sign[k][0], parity * pivots.map(f64::signum).product(), "{context}");
            let expected = pivots.map(|pivot| pivot.abs().ln()).sum();
            let tolerance = 4.0 * epsilon::<T>() * (n as f64 + expected.abs());
            assert!((log_abs[k][0] - expected).abs() <= tolerance, "log det of {context}");
        }
    });
}

fn cholesky<T: Real>(n: usize) {
    let mut a = positive::<T>(n);
    let definite = a.len();
    a.extend(with_zero_columns(&a[1]).map(|a| a.component_mul(&a.transpose().map(|x| f64::from(x != 0.0)))));
    let b = right_hand_sides::<T>(&a, 2);
    let given = tensor::<T, 2>(&each(a.len(), |k| poisoned(&a[k], |i, j| j > i)));
    let promised = given.assume(Structure::PositiveDefinite);
    let (x, one) = (promised.solve(&tensor::<T, 2>(&b)), promised.solve(&tensor::<T, 2>(&b).col(0)));
    at_order(n, |device, name| {
        let ((l, x, one, log_abs), status) =
            device.eval_partial((&given.cholesky(), &x, &one, &promised.slogdet().1)).unwrap();
        let failed: Vec<_> = (definite..a.len()).map(|k| (k, NotPositiveDefinite)).collect();
        (0..3).for_each(|output| assert_eq!(failures(&status, output), failed, "{name}"));
        assert_eq!(failures(&status, 3), [], "{name}");

        let [l, x, one, log_abs] = [l, x, one, log_abs].map(|array| unstack(&array));
        for (k, a) in a.iter().enumerate().take(definite) {
            let context = format!("kind {k} of order {n} on {name}");
            assert_eq!(l[k], l[k].lower_triangle(), "{context}");
            accept(ratio::<T>(&(&l[k] * l[k].transpose() - a), a, n), "Cholesky", &context);
            accept(dense_solve_ratio::<T>(a, &x[k], &b[k]), "solve", &context);
            accept(dense_solve_ratio::<T>(a, &one[k], &b[k].columns(0, 1).into()), "one solve", &context);
            let expected = 2.0 * l[k].diagonal().map(f64::ln).sum();
            let tolerance = 8.0 * epsilon::<T>() * (n as f64 + expected.abs());
            assert!((log_abs[k][0] - expected).abs() <= tolerance, "log det of {context}");
        }
        assert!(x[definite..].iter().flatten().all(|x| x.is_nan()), "order {n} on {name}");
    });
}

fn qr<T: Real>(m: usize, n: usize) {
    let mut a = general::<T>(m, n);
    let full_rank = a.len();
    a.extend(if m < n {
        with_zero_columns(&a[3].transpose()).map(|a| a.transpose())
    } else {
        with_zero_columns(&a[3])
    });
    let b = right_hand_sides::<T>(&a, 2);
    let ta = tensor::<T, 2>(&a);
    let (q, r) = ta.qr();
    at_order(m, |device, name| {
        let ((x, q, r), status) = device.eval_partial((&ta.lstsq(&tensor::<T, 2>(&b)), &q, &r)).unwrap();
        assert_eq!(status.failures().count(), 3, "{name}");
        assert_eq!(
            failures(&status, 0),
            (full_rank..a.len()).map(|k| (k, Singular)).collect::<Vec<_>>(),
            "{name}"
        );
        let [x, q, r] = [x, q, r].map(|array| unstack(&array));
        for (k, a) in a.iter().enumerate() {
            let context = format!("kind {k} of {m}x{n} on {name}");
            assert_eq!(r[k], r[k].upper_triangle(), "{context}");
            accept(ratio::<T>(&(&r[k] - q[k].tr_mul(a)), a, m), "QR", &context);
            accept(orthogonality::<T>(&q[k]), "Q", &context);
            if k < full_rank {
                accept(solve_ratio::<T>(a, &x[k], &b[k]) / m.max(n) as f64, "lstsq", &context);
            }
        }
    });
}

#[test]
fn lu_meets_the_ratios() {
    [1, 3, 9, 33, 50].into_iter().for_each(lu::<f64>);
    [2, 17].into_iter().for_each(lu::<f32>);
}

#[test]
fn cholesky_meets_the_ratios() {
    [3, 8, 17, 32, 67].into_iter().for_each(cholesky::<f64>);
    [2, 22, 49].into_iter().for_each(cholesky::<f32>);
}

#[test]
fn qr_meets_the_ratios() {
    [(1, 1), (3, 2), (5, 12), (33, 9), (52, 50)].into_iter().for_each(|(m, n)| qr::<f64>(m, n));
    [(2, 3), (17, 17)].into_iter().for_each(|(m, n)| qr::<f32>(m, n));
}

#[test]
fn large_orders_meet_the_ratios() {
    fn at<T: Real>(device: &Device, n: usize) {
        let (a, b) = (random(1, 1, n, n), random(2, 1, n, 1));
        let mut spd = &a[0] + a[0].transpose();
        spd.fill_diagonal(2.0 * n as f64);
        let spd = [rounded::<T>(spd)];
        let (ta, tb) = (tensor::<T, 2>(&a), tensor::<T, 1>(&b));
        let definite = tensor::<T, 2>(&spd).assume(Structure::PositiveDefinite);
        let (x, fit, y) = device.eval((&ta.solve(&tb), &ta.lstsq(&tb), &definite.solve(&tb))).unwrap();
        for (what, a, x) in [("LU", &a[0], x), ("QR", &a[0], fit), ("Cholesky", &spd[0], y)] {
            accept(
                dense_solve_ratio::<T>(a, &unstack(&x)[0], &b[0]),
                what,
                &format!("order {n} on {device:?}"),
            );
        }
    }
    at::<f64>(&Device::cpu(), 512);
    // One matrix of this order is past a block's shared memory.
    at_order(175, |device, _| at::<f64>(device, 175));
}

#[test]
#[cfg_attr(not(feature = "faer"), ignore = "needs faer")]
fn the_library_meets_the_ratios() {
    through_the_library(|| {
        lu::<f64>(33);
        lu::<f32>(17);
        cholesky::<f32>(67);
        qr::<f64>(40, 17);
        qr::<f32>(18, 25);
    });
}

#[test]
fn lu_takes_rectangles() {
    for (m, n) in [(5, 3), (3, 5), (14, 10), (10, 14)] {
        let a = general::<f64>(m, n);
        let (p, l, u) = tensor::<f64, 2>(&a).lu();
        on_devices(|device, name| {
            let [p, l, u] = <[_; 3]>::from(device.eval((&p, &l, &u)).unwrap()).map(|array| unstack(&array));
            (0..a.len())
                .for_each(|k| check_lu::<f64>(&a[k], [&p[k], &l[k], &u[k]], &format!("{m}x{n} on {name}")));
        });
    }
}

#[test]
fn lstsq_gives_the_pseudoinverse_solution() {
    for (m, n) in [(6, 3), (3, 6)] {
        let (a, b) = (random(1, 9, m, n), random(2, 9, m, 1));
        let expected = each(9, |k| a[k].clone().pseudo_inverse(0.0).unwrap() * &b[k]);
        let x = tensor::<f64, 2>(&a).lstsq(&tensor::<f64, 1>(&b));
        on_devices(|device, name| assert_close(&device.eval(&x).unwrap(), &stack(&expected, 1), 200.0, name));
        assert_eq!(x.plan().unwrap().algorithms(), [Algorithm::Qr]);
    }
}

#[test]
fn a_permutation_is_applied_as_swaps() {
    let (a, b) = (needing_pivots(1, 9, 4), random(2, 9, 4, 4));
    let (p, tb) = (tensor::<f64, 2>(&a).lu().0, tensor::<f64, 2>(&b));
    let dense = unstack(&p.eval().unwrap());
    let moved =
        Matrix::block(&[&[&p.dot(&tb), &tb.dot(&p), &p.solve(&tb), &p.t().solve(&tb), &tb.dot(&p.t())]]);
    let expected = each(9, |k| {
        let (p, b) = (&dense[k], &b[k]);
        let parts = [p * b, b * p, p.tr_mul(b), p * b, b * p.transpose()];
        Dense::from_fn(4, 20, |i, j| parts[j / 4][(i, j % 4)])
    });
    check_systems(&moved, &expected, 0.0);
    check_systems(&p.det(), &each(9, |k| Dense::from_element(1, 1, dense[k].determinant())), 0.0);
    assert_eq!(moved.plan().unwrap().flops(), p.plan().unwrap().flops(), "moving rows is no arithmetic");
}

#[test]
fn computed_factors_cost_only_their_triangular_solves() {
    let (systems, n) = (5, 6);
    let (a, b) = (definite(1, systems, n), random(2, systems, n, 1));
    let (ta, tb) = (tensor::<f64, 2>(&a), tensor::<f64, 1>(&b));
    let expected = stack(&each(systems, |k| a[k].clone().lu().solve(&b[k]).unwrap()), 1);
    let (p, l, u) = ta.lu();
    on_devices(|device, name| {
        let (p, l, u, c) = device.compute((&p, &l, &u, &ta.cholesky())).unwrap();
        for x in [u.solve(&l.solve(&p.solve(&tb))), c.t().solve(&c.solve(&tb))] {
            let plan = device.plan(&x).unwrap();
            assert_eq!((plan.algorithms(), plan.flops()), (vec![], (systems * 2 * n * n) as u64), "{name}");
            assert_close(&device.eval(&x).unwrap(), &expected, 30.0, name);
        }
    });
}

#[test]
fn a_cholesky_failure_is_never_silent() {
    let nan = f64::NAN;
    let a =
        Matrix::new(array![[[4.0, 2.0], [2.0, 10.0]], [[1.0, 2.0], [2.0, 1.0]], [[4.0, nan], [nan, 1.0]]]);
    let expected = array![[[2.0, 0.0], [1.0, 3.0]], [[nan, 0.0], [nan, nan]], [[nan, 0.0], [nan, nan]]];
    check_partial(&a.cholesky(), &expected, 8.0, &[(&[1], NotPositiveDefinite), (&[2], NotFinite)]);
}

#[test]
fn determinants_have_their_signs() {
    let a =
        Matrix::new(array![[[0.0, 2.0], [3.0, 0.0]], [[-2.0, 0.0], [0.0, 3.0]], [[1.0, 2.0], [2.0, 4.0]]]);
    let (sign, log_abs) = a.slogdet();
    let expected = array![[-6.0, -1.0, 6f64.ln()], [-6.0, -1.0, 6f64.ln()], [0.0, 0.0, f64::NEG_INFINITY]];
    check::<f64, 1, _>(&Vector::from_scalars(&[&a.det(), &sign, &log_abs]), &expected, 8.0);

    let upside_down = array![[1.0f64, 2.0], [3.0, 5.0]].slice_move(s![..;-1, ..]);
    check(&Matrix::new(upside_down).det(), &Array::from_elem((), 1.0), 8.0);
}

#[test]
fn a_determinant_overflows_only_if_it_must() {
    let diagonals = array![
        [1e300, 1e300, 1e-300, -1e-300],
        [1e-300, 1e-300, 1e300, 1e300],
        [1e300, 1e300, 1e300, 1.0],
        [1e-300, 1e-300, 1.0, 1.0],
        [1e308, 1e308, 1e-308, 1.0],
        [1e-300, 1e-300, 1e300, 1.0],
    ];
    let expected = [-1.0, 1.0, f64::INFINITY, 0.0, 1e308, 1e-300];
    let det = Matrix::from_diagonal(&Vector::new(diagonals), 0).det();
    on_devices(|device, name| {
        for (got, expected) in device.eval(&det).unwrap().into_iter().zip(expected) {
            assert!(
                got == expected || (got / expected - 1.0).abs() < 1e-14,
                "{got}, not {expected}, on {name}"
            );
        }
    });
}

#[test]
fn a_determinant_takes_cholesky_only_under_a_promise() {
    let (device, a) = (Device::cpu(), Matrix::new(array![[1.0, 1.0]]));
    let barely_definite = device.compute(&(a.t().dot(&a) + Matrix::eye(2) * 1e-30)).unwrap();
    assert_eq!(device.eval(&barely_definite.det()).unwrap()[[]], 0.0);
    let promised = barely_definite.assume(Structure::PositiveDefinite);
    assert_eq!(device.plan(&promised.det()).unwrap().algorithms(), [Algorithm::Cholesky]);
}

#[test]
fn empty_cores_give_what_numpy_gives() {
    let empty = |rows, cols| Matrix::new(Array3::<f64>::zeros((2, rows, cols)));
    on_devices(|device, name| {
        let (square, (sign, log_abs)) = (empty(0, 0), empty(0, 0).slogdet());
        let (det, sign, log_abs, l) =
            device.eval((&square.det(), &sign, &log_abs, &square.cholesky())).unwrap();
        assert_eq!([det, sign, log_abs], [1.0, 1.0, 0.0].map(|x| array![x, x].into_dyn()), "{name}");
        assert_eq!(l.shape(), [2, 0, 0]);

        let ((p, l, u), (q, r)) = (empty(3, 0).lu(), empty(0, 3).qr());
        let (none, free) = (empty(3, 0).lstsq(&Vector::ones(3)), empty(0, 3).lstsq(&Vector::ones(0)));
        let (p, l, u, q, r, none, free) = device.eval((&p, &l, &u, &q, &r, &none, &free)).unwrap();
        assert_eq!(unstack(&p), [Dense::identity(3, 3), Dense::identity(3, 3)], "{name}");
        assert_eq!(
            [l.shape(), u.shape(), q.shape(), r.shape()],
            [[2, 3, 0], [2, 0, 0], [2, 0, 0], [2, 0, 3]]
        );
        assert_eq!((none.shape(), free), (&[2, 0][..], Array2::zeros((2, 3)).into_dyn()), "{name}");
    });
}

#[test]
fn a_triangle_with_no_diagonal_is_singular() {
    let x = Matrix::from_diagonal(&Vector::<f64>::ones(3), 1).solve(&Vector::ones(4));
    check_partial(&x, &Array::from_elem(4, f64::NAN), 0.0, &[(&[], Singular)]);
}

#[test]
fn inverses_keep_their_known_zeros() {
    let a = definite(1, 3, 5);
    let lower = tensor::<f64, 2>(&a).assume(Structure::Lower);
    let expected = each(3, |k| {
        let inverse = a[k].lower_triangle().try_inverse().unwrap();
        &inverse + inverse.transpose()
    });
    on_devices(|device, name| {
        assert_close(
            &device.eval(&(lower.inv() + lower.t().inv())).unwrap(),
            &stack(&expected, 2),
            20.0,
            name,
        );
    });

    let n = 1 << 20;
    let d = Matrix::from_diagonal(&Vector::<f64>::placeholder(&[n]), 0);
    let plan = (d.inv() + d.solve(&Matrix::from_diagonal(&Vector::ones(n - 1), 1)))
        .dot(&Vector::ones(n))
        .plan()
        .unwrap();
    assert!(plan.flops() < 10 * n as u64, "{plan}");
}

#[test]
fn wrong_shapes_are_named() {
    let (tall, b) = (Matrix::<f64>::placeholder(&[4, 3]), Vector::placeholder(&[4]));
    let not_square = [
        ("solve", tall.solve(&b).shape()),
        ("inv", tall.inv().shape()),
        ("det", tall.det().shape()),
        ("slogdet", tall.slogdet().1.shape()),
        ("cholesky", tall.cholesky().shape()),
    ];
    let cases = not_square.map(|(name, shape)| (name, shape, "not square"));
    for (name, shape, cause) in
        cases.into_iter().chain([("lstsq", tall.t().lstsq(&b).shape(), "number of rows")])
    {
        let error = shape.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Shape);
        assert!([name, cause, "dense.rs"].iter().all(|word| error.to_string().contains(word)), "{error}");
    }
}

#[test]
#[ignore = "on request: needs 9 GiB of memory"]
fn on_request_offsets_pass_32_bits() {
    let entry = |k: usize| (1 + k % 7) as f32;
    let identities = |(k, i, j)| if i + j == 0 { entry(k) } else { f32::from(i == j) };
    let (systems, period) = ((1usize << 25) + 1, Array3::from_shape_fn((7, 8, 8), identities));
    let mut entries = period.as_slice().unwrap().repeat(systems.div_ceil(7));
    entries.truncate(systems * 64);
    let det = Matrix::new(Array3::from_shape_vec((systems, 8, 8), entries).unwrap()).det().eval().unwrap();
    assert!(det.len() == systems && det.iter().enumerate().all(|(k, det)| *det == entry(k)));
}

#[test]
#[ignore = "needs 9 GiB of address space, of which it touches a few pages"]
fn strides_pass_32_bits() {
    // The last system, and the last row of all the systems as one matrix, start past entry 2³¹.
    let (systems, side) = (34, 8192);
    let mut zeros = Array3::<f32>::zeros((systems, side, side));
    for (k, i) in (0..systems).flat_map(|k| (0..8).map(move |i| (k, i))) {
        zeros[[k, i, i]] = if i == 0 { (k + 1) as f32 } else { 1.0 };
    }
    let zeros = zeros.into_shared();
    let det = Matrix::new(zeros.clone()).submatrix(0..8, 0..8).det();
    let column = Matrix::new(zeros.into_shape_with_order((systems, side * side)).unwrap()).col(0) * 1.0;
    let expected = Array::from_shape_fn(systems, |k| (k + 1) as f64);
    // A GPU would be sent all of it.
    for (name, device) in devices().iter().filter(|(name, _)| ["cpu", "interpreter"].contains(name)) {
        assert_close(&device.eval(&det).unwrap(), &expected, 0.0, name);
        assert_close(&device.eval(&column).unwrap(), &expected, 0.0, name);
    }
}
