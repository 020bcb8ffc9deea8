//! Kinds of fault that users of other libraries report, and the rules by which results and failures travel.

mod common;

use common::{assert_close, check, check_partial, devices, everywhere};
use fusemat::FailureKind::{Breakdown, NotConverged, NotFinite, Singular};
use fusemat::ndarray::{ArcArray, Array, Array1, Array2, Array3, ShapeBuilder, arr0, array, s};
use fusemat::{ErrorKind, Matrix, Scalar, Structure, Vector};

const ULPS: f64 = 8.0;
const NAN: f64 = f64::NAN;

/// Three systems, of which the second is singular, and their solutions.
fn one_singular() -> (Vector<f64>, Array2<f64>) {
    let a = Matrix::new(array![[[2., 0.], [0., 4.]], [[1., 2.], [2., 4.]], [[0., 1.], [1., 0.]]]);
    (a.inv().dot(&Vector::new(array![2., 8.])), array![[1., 2.], [NAN, NAN], [8., 2.]])
}

#[test]
fn launch_limits() {
    for systems in [65_535, 65_537, 262_141] {
        let a = Matrix::new(array![[2., 1.], [1., 1.]]);
        let b = Vector::new(Array::from_shape_fn((systems, 2), |(k, i)| [2 * k + 1, k + 1][i] as f64));
        let expected = Array::from_shape_fn((systems, 2), |(k, i)| [k, 1][i] as f64).into_dyn();
        for (name, device) in devices() {
            assert!(device.eval(&a.solve(&b)).unwrap() == expected, "{systems} systems on {name}");
        }
    }
}

#[test]
fn empty_input() {
    let zeros = |shape: [usize; 3]| Matrix::new(Array3::<f64>::zeros(shape));
    check(&zeros([0, 3, 3]).solve(&Vector::new(Array2::zeros((0, 3)))), &Array2::zeros((0, 3)), 0.0);
    check(&zeros([2, 3, 0]).dot(&zeros([2, 0, 4])), &Array3::zeros((2, 3, 4)), 0.0);
    check(&zeros([2, 0, 0]).inv(), &Array3::zeros((2, 0, 0)), 0.0);
    check(&zeros([2, 0, 0]).det(), &array![1., 1.], 0.0);
    check(&zeros([0, 1, 2]).sum_batch(), &array![[0., 0.]], 0.0);
}

#[test]
fn one_singular_system() {
    let (x, expected) = one_singular();
    check_partial(&x, &expected, ULPS, &[(&[1], Singular)]);
    for (_, device) in devices() {
        let error = device.eval(&x).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failed);
        assert!(error.to_string().starts_with("1 failure: system [1] of output 0 is singular"), "{error}");
    }
}

#[test]
fn stability_does_not_depend_on_the_batch_size() {
    for systems in [1, 2, 33, 1025] {
        let a = Matrix::new(array![[1e-20, 1.], [1., 1.]].broadcast((systems, 2, 2)).unwrap().to_owned());
        check(&a.solve(&Vector::new(array![1., 2.])), &Array2::ones((systems, 2)), ULPS);
    }
}

#[test]
fn a_zero_on_the_diagonal_is_pivoted_away() {
    let dense = Matrix::new(array![[0., 1., 0.], [2., 0., 3.], [0., 4., 5.]]);
    let banded = dense.assume(Structure::Banded { lower: 1, upper: 1 });
    let tridiagonal = Matrix::tridiagonal(&dense.diagonal(-1), &dense.diagonal(0), &dense.diagonal(1));
    for a in [dense, banded, tridiagonal] {
        check(&a.solve(&Vector::new(array![2., 11., 23.])), &array![1., 2., 3.], ULPS);
    }
}

#[test]
fn odd_strides() {
    let reversed = array![[1., 2.], [3., 5.]].slice_move(s![..;-1, ..]);
    let column_major = Array::from_shape_vec((2, 2).f(), vec![3., 1., 5., 2.]).unwrap();
    let with_gaps = array![[3., NAN, 5.], [1., NAN, 2.]].slice_move(s![.., ..;2]);
    let b = Vector::new(array![13., 5.]);
    let repeated = Matrix::new(reversed.broadcast((3, 2, 2)).unwrap());
    check(&repeated.solve(&b), &array![[1., 2.], [1., 2.], [1., 2.]], ULPS);
    for a in [
        Matrix::new(reversed.view()),
        Matrix::new(reversed),
        Matrix::new(column_major),
        Matrix::new(with_gaps),
    ] {
        check(
            &Vector::concat(&[&a.solve(&b), &Vector::from_scalars(&[&a.det()])]),
            &array![1., 2., 1.],
            ULPS,
        );
    }
}

#[test]
fn a_transpose_inside_a_fused_kernel() {
    let y = Matrix::new(array![[1., 2., 3.], [5., 10., 15.]]).t();
    check(&((&y * 2.0).to_rows().sum() + 7.0), &array![19., 31., 43.], 0.0);
    check(&y.dot(&Matrix::new(array![[1., 0.], [1., 1.]])), &array![[6., 5.], [12., 10.], [18., 15.]], 0.0);
}

#[test]
fn identities_of_real_numbers_do_not_hold() {
    let x = Vector::new(array![3., f64::INFINITY, NAN]);
    for zero in [&x * 0.0, &x * Vector::zeros(3), &x - &x] {
        check(&zero, &array![0., NAN, NAN], 0.0);
    }
}

#[test]
fn constants_are_never_stale_and_new_ones_plan_nothing() {
    let program = |s: f64, systems: usize| {
        let b = Vector::new(Array::from_shape_fn((systems, 2), |(_, i)| [12., 24.][i]));
        (Matrix::eye(2) + Matrix::eye(2) * s).solve(&b)
    };
    for (name, device) in devices() {
        // Other tests share the device and its counters, so count the different kernels instead.
        let mut sources = std::collections::HashSet::new();
        for (s, systems) in
            [1., 2., 3., 0.].map(|s| (s, 1)).into_iter().chain((1..=100).map(|n| (n as f64, n)))
        {
            let expected = Array::from_shape_fn((systems, 2), |(_, i)| [12., 24.][i] / (1.0 + s));
            assert_close(&device.eval(&program(s, systems)).unwrap(), &expected, ULPS, name);
            let plan = device.plan(&program(s, systems)).unwrap();
            sources.extend(plan.kernels().iter().map(|kernel| kernel.source().to_owned()));
        }
        assert!(sources.len() <= 8, "{} kernels on {name}", sources.len());
    }
    let fresh = fusemat::Device::cpu();
    (1..=100).for_each(|systems| drop(fresh.eval(&program(systems as f64, systems)).unwrap()));
    let stats = fresh.stats();
    assert!(stats.plans <= 5 && stats.compilations <= 6 && stats.launches >= 100, "{stats:?}");
}

/// Adds 1 to 0 this many times, on a stack of 2 MiB.
fn with_a_deep_graph(depth: u32, then: impl FnOnce(Scalar<f64>) + Send + 'static) {
    let deep = move || then((0..depth).fold(Scalar::new(arr0(0.0)), |x, _| x + 1.0));
    std::thread::Builder::new().stack_size(2 << 20).spawn(deep).unwrap().join().unwrap();
}

#[test]
#[ignore = "slow"]
fn a_deep_graph_is_dropped() {
    with_a_deep_graph(1_000_000, |x| assert_eq!(x.shape().unwrap(), []));
}

/// Any recursion over this depth would overflow the stack.
#[test]
#[ignore = "slow"]
fn a_deep_graph_is_evaluated() {
    with_a_deep_graph(50_000, |x| assert_eq!(devices()[0].1.eval(&x).unwrap()[[]], 5e4));
}

#[test]
#[ignore = "on request: takes minutes in a debug build"]
fn on_request_a_graph_a_million_deep_is_evaluated() {
    with_a_deep_graph(1_000_000, |x| {
        devices().iter().for_each(|(name, device)| assert_eq!(device.eval(&x).unwrap()[[]], 1e6, "{name}"));
    });
}

#[test]
fn a_shared_graph_is_not_expanded_to_a_tree() {
    check(&(0..60).fold(Scalar::new(arr0(1.0)), |x, _| &x + &x), &arr0(2f64.powi(60)), 0.0);
}

#[test]
fn failures_broadcast_with_their_values() {
    let (x, _) = one_singular();
    let scaled = x.at(0) * Scalar::new(array![[1.], [10.]]);
    check_partial(
        &scaled,
        &array![[1., NAN, 8.], [10., NAN, 80.]],
        ULPS,
        &[(&[0, 1], Singular), (&[1, 1], Singular)],
    );
    check_partial(&x.slice_batch(0, 1..3), &array![[NAN, NAN], [8., 2.]], ULPS, &[(&[0], Singular)]);
    check(&x.slice_batch(0, 2..3), &array![[8., 2.]], ULPS);
}

#[test]
fn a_failure_reaches_any_sum_over_it() {
    let x = Scalar::new(array![[1., 2.], [3., -4.]]);
    let x = x.fail_where(&x.lt(0.0), Breakdown);
    check_partial(&x.sum_batch(), &arr0(2.), 0.0, &[(&[], Breakdown)]);
    check_partial(&x.sum_batch_axis(0), &array![4., -2.], 0.0, &[(&[1], Breakdown)]);
    check_partial(&Vector::from_elements(&x).sum(), &array![3., -1.], 0.0, &[(&[1], Breakdown)]);
}

#[test]
fn the_earliest_cause_wins() {
    let (x, expected) = one_singular();
    let x = x.fail_where(&Scalar::new(array![false, true, true]), NotConverged);
    check_partial(&x, &expected, ULPS, &[(&[1], Singular), (&[2], NotConverged)]);
}

#[test]
fn nan_fails_a_pivot_and_not_a_right_hand_side() {
    let a = Matrix::new(array![[[NAN]], [[2.]], [[f64::INFINITY]]]);
    let x = a.solve(&Vector::new(array![[1.], [NAN], [1.]]));
    check_partial(&x, &Array2::from_elem((3, 1), NAN), 0.0, &[(&[0], NotFinite), (&[2], NotFinite)]);
}

#[test]
fn select_takes_the_failures_of_the_mask_and_of_the_chosen_side() {
    let (x, expected) = one_singular();
    let fallback = Vector::ones(2);
    check(&x.failed().select(&fallback, &x), &array![[1., 2.], [1., 1.], [8., 2.]], ULPS);
    check_partial(&x.failed().select(&x, &x * 1.0), &expected, ULPS, &[(&[1], Singular)]);
    let by_a_failed_mask = x.at(0).gt(4.0).select(&fallback, 0.0);
    check_partial(&by_a_failed_mask, &array![[0., 0.], [0., 0.], [1., 1.]], 0.0, &[(&[1], Singular)]);
}

#[test]
fn each_output_has_its_own_failures() {
    let (x, _) = one_singular();
    everywhere(|device, name| {
        let ((failed, _), status) = device.eval_partial((&x.failed(), &x)).unwrap();
        assert_eq!(failed, array![false, true, false].into_dyn(), "{name}");
        let found: Vec<_> = status.failures().map(|f| (f.output(), f.index().to_vec())).collect();
        assert_eq!(found, [(1, vec![1])], "{name}");
    });
}

#[test]
fn eval_into_leaves_the_partial_answer_in_any_layout() {
    let (x, expected) = one_singular();
    for (name, device) in devices() {
        let (mut packed, mut wide) = (Array2::zeros((3, 2)), Array2::from_elem((4, 3), 7.0));
        assert_eq!(device.eval_into(&x, &mut packed).unwrap_err().kind(), ErrorKind::Failed);
        assert_close(&packed.into_dyn(), &expected, ULPS, name);

        let mut failed = Array1::from_elem(3, false);
        let mut strided = wide.slice_mut(s![..;2, ..]).reversed_axes();
        let status = device.eval_partial_into((&x, &x.failed()), (&mut strided, &mut failed)).unwrap();
        assert_eq!((status.failures().count(), failed), (1, array![false, true, false]), "{name}");
        let expected = array![[1., NAN, 8.], [7., 7., 7.], [2., NAN, 2.], [7., 7., 7.]];
        assert_close(&wide.into_dyn(), &expected, ULPS, name);
    }
}

#[test]
fn computed_tensors_keep_their_failures_and_move_between_devices() {
    let (x, expected) = one_singular();
    for (_, device) in devices() {
        let computed = device.compute(&x).unwrap();
        device.synchronize().unwrap();
        assert_eq!(device.plan(&(&computed * 2.0)).unwrap().algorithms(), []);
        check_partial(&(computed * 2.0), &(&expected * 2.0), ULPS, &[(&[1], Singular)]);
    }
}

#[test]
fn inputs_are_shared_and_then_released() {
    for (name, device) in devices() {
        let mut data = ArcArray::from_elem((100, 2), 1.0);
        let address = data.as_ptr();
        let x = Vector::new(data.clone());
        assert!(!data.is_unique(), "the input was copied");
        let (doubled, same) = device.compute((&(&x * 2.0), &x)).unwrap();
        let plan = device.plan(&x.sum()).unwrap();
        drop(x);

        data.fill(5.0);
        assert_eq!(data.as_ptr(), address, "{name} or {plan:?} still holds the input");
        let total = doubled + same + Vector::new(data.clone());
        assert_eq!(device.eval(&total).unwrap(), Array2::from_elem((100, 2), 8.0).into_dyn(), "{name}");
    }
}
