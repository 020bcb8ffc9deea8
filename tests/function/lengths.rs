//! First batch axes of any length.

use fusemat::ndarray::{ArrayD, IxDyn};
use fusemat::{Device, ErrorKind, Matrix, Scalar, Tensor, Vector, grad, iterate, krylov, repeat, scan};

use crate::common::{self, assert_close};
use crate::{random, solver, systems};

#[test]
fn no_length_waits_for_a_compiler_or_a_plan() {
    for (name, device) in common::own_devices() {
        for typical in [1, 5000] {
            let solve = solver(&device, typical, 3);
            let before = device.stats();
            for count in [0, 1, 2, 31, 100, if name == "cpu" { 50_000 } else { 300 }] {
                let [a, b, x] = systems(count, 3);
                let mut got = vec![f64::NAN; x.len()];
                solve.call((a.view(), b.as_slice().unwrap()), &mut got).unwrap();
                assert_close(&ArrayD::from_shape_vec(x.shape(), got).unwrap(), &x, 16.0, name);
            }
            assert_eq!(
                (device.stats().plans, device.stats().compilations),
                (before.plans, before.compilations)
            );
            assert_eq!(solve.plan().kernels().len(), 1);
            assert_eq!(solve.plan().bytes(), typical as u64 * (15 * 8 + 1));
        }
    }
}

/// Checks that a program compiled for one shape gives, at other lengths, what it gives when it is built for those.
#[track_caller]
fn varies<const A: usize, const X: usize>(
    shape: &[usize],
    program: impl Fn(&Tensor<f64, A>) -> Tensor<f64, X>,
) {
    let (x, reference) = (Tensor::placeholder(shape), fusemat::internals::interpreter());
    for (name, device) in common::devices() {
        let function = device.compile(&x, &program(&x)).unwrap();
        for count in [0, 1, 3, 70] {
            let data = random(3, &[&[count], &shape[1..]].concat());
            let expected = reference.eval(&program(&Tensor::new(&data))).unwrap();
            let mut got = expected.mapv(|_| f64::NAN);
            function.call(&data, &mut got).unwrap_or_else(|error| panic!("{count} on {name}: {error}"));
            assert_close(&got, &expected, 256.0, &format!("{count} on {name}"));
        }
    }
}

#[test]
fn equal_numbers_elsewhere_do_not_vary() {
    varies(&[4, 4, 4], |x: &Vector<f64>| repeat(4, Vector::ones(4), |step, y| y * x + step));
    varies(&[4, 4, 4], |a: &Matrix<f64>| a.to_rows().sum().slice_batch(1, 1..4));
    let shared = Scalar::new(random(5, &[4]));
    varies(&[4], |x: &Scalar<f64>| Vector::from_elements(&(x.insert_batch_axis(1) * &shared)));
}

#[test]
fn sums_and_loops_follow_the_length() {
    varies(&[10_000, 2], |x: &Vector<f64>| x - x.sum_batch());
    varies(&[6], |x: &Scalar<f64>| repeat(3, x.clone(), |_, y| y * 0.5 + y.sum_batch() * 0.01));
    varies(&[1], |x: &Scalar<f64>| iterate(50, x.abs() + 1.0, |y| y.gt(100.0), |y| y * 2.0).1);
    varies(&[6, 3], |b: &Vector<f64>| {
        krylov::cg(&(Matrix::eye(3) + b.outer(b)), b, &krylov::Settings::new().tolerance(1e-14)).x
    });
}

#[test]
fn a_scan_varies_in_its_series_or_in_its_steps() {
    let sums = |x: &Scalar<f64>| scan(Scalar::from(1.0), x.clone(), |sum, x| (sum * 0.5 + x, sum * x)).1;
    varies(&[5, 5], sums);
    varies(&[5], sums);
    is_fixed(|x| scan(Scalar::from(1.0), x.clone(), |power, _| (power * 2.0, power.clone())).1);
}

#[test]
fn indices_and_derivatives_follow_the_length() {
    varies(&[5], |x: &Scalar<f64>| x * Scalar::arange(x.shape().unwrap()[0]));
    varies(&[5, 2], |x: &Vector<f64>| grad(x, |x| x.sum()).1);
    varies(&[5, 2], |x: &Vector<f64>| grad(&Scalar::from(0.5), |c| (x * c).exp().sum()).1);
}

#[test]
fn a_table_or_a_maximum_needs_a_system() {
    let (device, x) = (Device::cpu(), Scalar::<f64>::placeholder(&[5]));
    for output in [x.max_batch_axis(0), x.take(&Scalar::from(1))] {
        let (function, mut got) = (device.compile(&x, &output).unwrap(), 0.0);
        function.call([3.0, 4.0], &mut got).unwrap();
        let error = function.call([0.0; 0], &mut got).unwrap_err();
        assert!(got == 4.0 && error.to_string().contains("argument 0 has no systems"), "{error}");
    }
}

#[test]
fn unequal_lengths_vary_apart() {
    let (x, y) = (Scalar::<f64>::placeholder(&[5]), Scalar::placeholder(&[6]));
    let outer = Device::cpu().compile((&x, &y), &(x.insert_batch_axis(1) * &y)).unwrap();
    let mut table = [0.0; 4];
    outer.call(([1.0, 2.0], [3.0, 5.0]), &mut table).unwrap();
    assert_eq!(table, [3.0, 5.0, 6.0, 10.0]);
    outer.call(([2.0], [1.0, 2.0, 3.0, 4.0]), &mut table).unwrap();
    assert_eq!(table, [2.0, 4.0, 6.0, 8.0]);
}

#[track_caller]
fn is_fixed<const X: usize>(program: impl Fn(&Scalar<f64>) -> Tensor<f64, X>) {
    let (x, device) = (Scalar::placeholder(&[6]), fusemat::internals::interpreter());
    let (function, data) = (device.compile(&x, &program(&x)).unwrap(), random(1, &[6]));
    let expected = device.eval(&program(&Scalar::new(&data))).unwrap();
    let mut got = ArrayD::<f64>::zeros(IxDyn(expected.shape()));
    function.call(&data, &mut got).unwrap();
    assert_eq!(got, expected);
    let error = function.call(random(1, &[7]), &mut got).unwrap_err();
    assert!(error.kind() == ErrorKind::Shape && error.to_string().contains("the program fixes"), "{error}");
}

#[test]
fn a_length_that_the_program_fixes_is_an_error() {
    is_fixed(|x| x + Scalar::new(random(2, &[6])));
    is_fixed(|x| Vector::from_elements(x).norm());
    is_fixed(|x| x.slice_batch(0, 1..6));
    is_fixed(|x| x * Vector::ones(6).to_elements());
}

#[test]
fn threads_share_a_function() {
    let solve = solver(&Device::cpu(), 100, 3);
    std::thread::scope(|scope| {
        for count in 1..5 {
            let solve = solve.clone();
            scope.spawn(move || {
                let [a, b, x] = systems(count * 11, 3);
                let mut got = x.mapv(|_| 0.0);
                (0..200).for_each(|_| solve.call((&a, &b), &mut got).unwrap());
                assert_close(&got, &x, 16.0, "on threads");
            });
        }
    });
}
