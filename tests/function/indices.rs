//! A host loop over the rows, columns or entries of a stored value plans and compiles once.

use fusemat::ndarray::{ArrayD, Axis, s};
use fusemat::{Device, FailureKind, Matrix, Tensor, Vector};

use crate::common::{self, assert_close};
use crate::random;

#[track_caller]
fn once<const R: usize>(program: impl Fn(usize) -> Tensor<f64, R>, expected: impl Fn(usize) -> ArrayD<f64>) {
    for (name, device) in common::own_devices() {
        for t in 0..6 {
            assert_close(&device.eval(&program(t)).unwrap(), &expected(t), 8.0, name);
        }
        assert!(
            device.stats().plans == 1 && device.stats().compilations <= 1,
            "{name}: {:?}",
            device.stats()
        );
    }
}

#[test]
fn an_index_into_a_stored_value_is_an_argument() {
    let data = random(1, &[40, 7, 6]);
    for a in [Matrix::new(&data), Matrix::new(data.t().as_standard_layout().into_owned().reversed_axes())] {
        let product = |t| (&data.slice(s![.., t + 1, ..]) * &data.slice(s![.., t, ..])).into_dyn();
        once(|t| a.row(t + 1) * a.row(t), product);
        once(
            |t| a.col(t).slice(t..t + 2) + a.row(t).at(5 - t),
            |t| (&data.slice(s![.., t..t + 2, t]) + &data.slice(s![.., t, 5 - t..6 - t])).into_dyn(),
        );
    }
}

#[test]
fn a_computed_value_keeps_its_failures_under_an_index() {
    let (device, data) = (Device::cpu(), random(2, &[5, 6]));
    let x = Vector::new(&data);
    let kept = device.compute(&x.fail_where(&x.at(0).eq(data[[3, 0]]), FailureKind::Breakdown)).unwrap();
    let before = device.stats().plans;
    for t in 0..6 {
        let (got, status) = device.eval_partial(&kept.at(t)).unwrap();
        assert_eq!(got, data.index_axis(Axis(1), t));
        assert_eq!(status.failures().map(|failure| failure.index()[0]).collect::<Vec<_>>(), [3]);
    }
    assert_eq!(device.stats().plans, before + 1);
}
