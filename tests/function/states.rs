//! States as outputs, placeholders and arguments.

use fusemat::ndarray::{Array1, ArrayD, array};
use fusemat::{Device, FailureKind, Matrix, Scalar, State, Vector};

use crate::common;

#[derive(Clone, State)]
struct Belief {
    mean: Vector<f64>,
    spread: (Matrix<f64>, Scalar<bool>),
}

fn belief() -> Belief {
    let (mean, a) = (Vector::new(vec![1.0, 2.0]), Matrix::new(array![[2.0, 0.0], [0.0, 4.0]]));
    Belief { spread: (a.inv(), mean.sum().gt(0.0)), mean: -mean }
}

#[test]
fn a_struct_gives_a_tuple_of_arrays_or_itself() {
    for (name, device) in common::devices() {
        let kept: Belief = device.compute(&belief()).unwrap();
        let (mean, (inverse, positive)) = device.eval(&kept).unwrap();
        assert_eq!((mean[1], inverse[[1, 1]], positive[[]]), (-2.0, 0.25, true), "{name}");

        let mut arrays = (mean * 0.0, (vec![0.0; 4], [false]));
        device.eval_into(&kept, &mut arrays).unwrap();
        assert_eq!((arrays.0[0], arrays.1.0[0], arrays.1.1), (-1.0, 0.5, [true]), "{name}");
    }
}

#[test]
fn a_vec_of_any_length_counts_its_failures_in_order() {
    let device = Device::cpu();
    let inverses: Vec<Matrix<f64>> = (-20..4).map(|k| Matrix::new(array![[f64::from(k)]]).inv()).collect();
    let ((first, arrays), status) = device.eval_partial((&belief().mean, &inverses)).unwrap();
    let arrays: Vec<ArrayD<f64>> = arrays;
    assert_eq!((first[0], arrays.len(), arrays[22][[0, 0]]), (-1.0, 24, 0.5));
    assert_eq!(
        status.failures().map(|f| (f.output(), f.kind())).collect::<Vec<_>>(),
        [(21, FailureKind::Singular)]
    );

    let pair = [Vector::new(&[1f32, 2.0][..]), Vector::ones(2)];
    let mut arrays = vec![Array1::zeros(2); 2];
    device.eval_into(&pair, &mut arrays).unwrap();
    assert_eq!(arrays, [array![1.0, 2.0], array![1.0, 1.0]]);
    assert!(device.eval_into(&pair, &mut arrays[..1]).is_err());
}

#[test]
fn a_state_may_be_empty() {
    for (_, device) in common::devices() {
        let none: Vec<Vector<f64>> = Vec::new();
        assert!(device.eval(&none).unwrap().is_empty() && device.compute(&none).unwrap().is_empty());
        assert!(device.plan(&()).unwrap().to_string().contains("0 kernels"));
        device.compile(&(), &none).unwrap().call((), ()).unwrap();
    }
}

#[test]
fn a_function_takes_and_gives_states() {
    let device = Device::cpu();
    let given = Belief {
        mean: Vector::placeholder(&[2]),
        spread: (Matrix::placeholder(&[2, 2]), Scalar::placeholder(&[])),
    };
    let outputs = vec![given.spread.0.dot(&given.mean), given.spread.1.select(&given.mean, 0.0)];
    let function = device.compile(&given, &outputs).unwrap();
    let mut got = vec![vec![0.0; 2]; 2];
    let kept = device.compute(&belief()).unwrap();
    function.call(&kept, &mut got).unwrap();
    assert_eq!(got, [[-0.5, -0.5], [-1.0, -2.0]]);
    function.call(([3.0, 4.0], ([0.0, 1.0, 1.0, 0.0], false)), got.iter_mut().collect::<Vec<_>>()).unwrap();
    assert_eq!(got, [[4.0, 3.0], [0.0, 0.0]]);
    assert_eq!(format!("{function:?}"), "Function(f64[2], f64[2, 2], bool[] -> f64[2], f64[2])");
}
