//! Wrong calls, and failed systems.

use fusemat::ndarray::{Array2, Array3, s};
use fusemat::{Device, ErrorKind, FailureKind, GpuArray, Matrix, Result, Scalar, Vector, repeat};

use crate::{common, solver, systems};

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, text: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}

#[test]
fn a_wrong_call_names_its_cause_and_writes_nothing() {
    use ErrorKind::{Argument, Shape};
    let (solve, [a, b, _]) = (solver(&Device::cpu(), 100, 3), systems(4, 3));
    let mut x = vec![7.0; 12];
    let narrow = Array3::<f64>::ones((4, 3, 2));
    refused(
        solve.call((&narrow, &b), &mut x),
        Shape,
        "argument 0 (\"A\") has the shape [4, 3, 2], and must have [4, 3, 3]",
    );
    refused(solve.call((&a, &a), &mut x), Shape, "argument 1 has the shape [4, 3, 3], and must have [4, 3]");
    refused(
        solve.call((&a, [0.0; 13]), &mut x),
        Shape,
        "argument 1 is a slice of 13 entries, which is no multiple of 3",
    );
    refused(
        solve.call((&a, [0.0; 15]), &mut x),
        Shape,
        "argument 1 has a first axis of 5, and must have 4, as argument 0",
    );
    refused(solve.call((&a, [0f32; 12]), &mut x), Argument, "argument 1 holds f32, and must hold f64");
    refused(solve.call(&a, &mut x), Argument, "the number of arguments is 1, and must be 2");
    refused(solve.call((&a, &b, &b), &mut x), Argument, "the number of arguments is 3");
    refused(solve.call((&a, &b), (&mut x, &mut [0.0; 12])), Argument, "the number of destinations is 2");
    refused(
        solve.call((&a, &b), &mut x[..9]),
        Shape,
        "output 0 cannot be written to its destination, which is a slice of 9",
    );
    refused(
        solve.call((&a, &b), &mut Array2::<f64>::zeros((3, 4))),
        Shape,
        "has the shape [3, 4], and must have [4, 3]",
    );
    refused(solve.call((&a, &b), &mut [0f32; 12]), Argument, "holds f32");
    refused(solve.call((&a, &Vector::<f64>::placeholder(&[4, 3])), &mut x), Argument, "placeholder");
    refused(solve.call((&a, &Vector::<f64>::ones(3).slice(2..9)), &mut x), Shape, "out of range");
    // SAFETY: the CPU refuses it unread.
    let on_a_gpu =
        |strides| unsafe { GpuArray::<f64>::from_raw_parts(256, &[4, 3], strides, std::ptr::null_mut()) };
    refused(solve.call((&a, on_a_gpu(&[3, 1])), &mut x), Argument, "cannot be used on the CPU");
    refused(solve.call((&a, on_a_gpu(&[1])), &mut x), Argument, "one stride for each axis");
    assert_eq!(x, [7.0; 12]);
}

#[test]
fn compile_takes_each_placeholder_once() {
    let (device, x, y) = (Device::cpu(), Vector::<f64>::placeholder(&[9, 3]), Vector::placeholder(&[9, 3]));
    refused(device.compile(&x, &(&x + &y)), ErrorKind::Argument, "that `compile` was not given");
    refused(device.compile((&x, &x), &x), ErrorKind::Argument, "the same placeholder as argument 0");
    refused(
        device.compile((&x, &-&y), &x),
        ErrorKind::Argument,
        "argument 1 of `compile` is not a placeholder",
    );
    refused(device.compile(&x, &x.at(3)), ErrorKind::Shape, "out of range");
    let escaped = std::cell::RefCell::new(None);
    repeat(2, x.clone(), |_, state| escaped.borrow_mut().insert(state.clone()).clone());
    refused(device.compile(&x, &escaped.take().unwrap()), ErrorKind::Argument, "outside the closure");

    let mut copy = [0.0; 3];
    device.compile((&x, &y), &x).unwrap().call(([1.0, 2.0, 3.0], [0.0; 3]), &mut copy).unwrap();
    assert_eq!(copy, [1.0, 2.0, 3.0]);
}

#[test]
fn failed_systems_are_reported_at_the_length_of_the_call() {
    for (name, device) in common::devices() {
        let (a, b) = (Matrix::<f64>::placeholder(&[50, 2, 3, 3]), Vector::placeholder(&[3]));
        let function = device.compile((&a, &b), (&(a.sum() + Scalar::from(1.0)), &a.solve(&b))).unwrap();
        let mut a = systems(8, 3)[0].clone().into_shape_with_order((4, 2, 3, 3)).unwrap();
        a.slice_mut(s![3, 1, .., ..]).fill(0.0);
        let (mut sums, mut x) = ([0.0; 8], [0.0f64; 24]);
        let status = function.call_partial((&a, [1.0; 3]), (&mut sums, &mut x)).unwrap();
        let failures: Vec<_> =
            status.failures().map(|f| (f.output(), f.index().to_vec(), f.kind())).collect();
        assert_eq!(failures, [(1, vec![3, 1], FailureKind::Singular)], "{name}");
        assert!(x[..21].iter().all(|x| x.is_finite()) && x[21].is_nan() && sums[7] == 1.0, "{name}");
        refused(
            function.call((&a, [1.0; 3]), (&mut sums, &mut x)),
            ErrorKind::Failed,
            "system [3, 1] of output 1",
        );
    }
}
