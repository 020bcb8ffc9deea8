//! Views of the batch and of the core.

use fusemat::FailureKind::Breakdown;
use fusemat::ndarray::{ArrayD, Axis, array, s, stack};
use fusemat::{Device, ErrorKind, Matrix, Scalar, Tensor, Vector};

use crate::{check, check_failing, numbers};

fn reshaped(x: &ArrayD<f64>, shape: &[usize]) -> ArrayD<f64> {
    x.to_shape(shape).unwrap().to_owned()
}

#[test]
fn batch_axes_move_and_reshape_as_in_numpy() {
    let data = numbers(1, &[4, 5, 6, 2]);
    let (x, moved) = (Vector::new(&data), data.clone().permuted_axes(vec![1, 2, 0, 3]));
    check(&x.move_batch_axis(0, 2), &moved);
    check(&(x.reshape_batch(&[10, 12]) + 1.0), &(reshaped(&data, &[10, 12, 2]) + 1.0));
    // Neither of these has evenly spaced systems.
    let sum = x.move_batch_axis(0, 2).reshape_batch(&[120])
        + x.sum().broadcast_batch(&[1, 4, 5, 6]).reshape_batch(&[120]);
    check(&sum, &(reshaped(&moved, &[120, 2]) + reshaped(&data.sum_axis(Axis(3)), &[120, 1])));
    let part = data.slice(s![.., 1..3, .., ..]).into_dyn().to_owned();
    check(&x.slice_batch(1, 1..3).reshape_batch(&[8, 6]), &reshaped(&part, &[8, 6, 2]));
    check(&Scalar::from(2.0).broadcast_batch(&[2, 2]).reshape_batch(&[4]), &array![2.0, 2.0, 2.0, 2.0]);
    check(&Scalar::new(numbers(1, &[0, 3])).reshape_batch(&[7, 0]), &numbers(1, &[7, 0]));
}

#[test]
fn views_take_no_kernel() {
    let x = Matrix::<f64>::placeholder(&[40, 50, 60, 2, 3]);
    let y = x.reshape_batch(&[2000, 60]).move_batch_axis(1, 0).flatten().exp().reshape(3, 2);
    for output in [y.clone(), y.dot(&y.t()).move_batch_axis(0, 1), y.dot(&y.t()).reshape_batch(&[120_000])] {
        assert_eq!(Device::cpu().plan(&output).unwrap().kernels().len(), 1);
    }
}

#[test]
fn cores_flatten_and_reshape_by_rows() {
    let data = numbers(2, &[9, 3, 4]);
    let turned = data.clone().permuted_axes(vec![0, 2, 1]);
    check(&Matrix::new(&data).t().flatten(), &reshaped(&turned, &[9, 12]));
    check(&(Matrix::new(&data).flatten().reshape(6, 2) * 2.0), &(reshaped(&data, &[9, 6, 2]) * 2.0));
    check(&Matrix::<f64>::eye(2).flatten(), &array![1.0, 0.0, 0.0, 1.0]);
    check(&Matrix::new(&data).flatten().mean(), &(reshaped(&data, &[9, 12]).sum_axis(Axis(1)) / 12.0));
}

#[test]
fn stacked_parts_keep_their_own_failures() {
    let (a, b) = (numbers(3, &[40, 2, 2]), numbers(4, &[2, 2]));
    let x = Matrix::new(&a).fail_where(&Scalar::<i32>::arange(40).eq(7), Breakdown);
    let expected = stack![Axis(1), b.broadcast(a.shape()).unwrap(), a, -&a];
    let failures = [(&[7, 1][..], Breakdown), (&[7, 2], Breakdown)];
    check_failing(&Tensor::stack(&[&Matrix::new(b), &x, &-&x]), &expected, &failures);
}

#[test]
fn extremes_along_an_axis() {
    let data = numbers(5, &[70, 5, 2]) - 20.0;
    for axis in 0..2 {
        let most = data.fold_axis(Axis(axis), f64::MIN, |a, b| a.max(*b));
        check(&Vector::new(&data).max_batch_axis(axis), &most);
        check(&(-Vector::new(&data).cast::<i32>()).min_batch_axis(axis), &most.mapv(|x| -x as i32));
    }
}

#[test]
fn mistakes_name_their_cause() {
    let x = Vector::new(numbers(1, &[4, 0, 6]));
    let mistakes = [
        (x.move_batch_axis(0, 2), "there is no batch axis 2"),
        (x.reshape_batch(&[3]), "another number of systems"),
        (x.broadcast_batch(&[0]), "do not broadcast to [0]"),
        (x.reshape(4, 2).flatten(), "the number of entries differs"),
        (x.max_batch_axis(1), "the axis is empty"),
        (Tensor::stack(&[]), "there are no parts"),
        (Tensor::stack(&[&x, &x.slice(0..2)]), "the core axes differ"),
        (Vector::ones(2).take(&Scalar::from(0)), "no batch axis to pick along"),
        (Vector::ones(2).scatter_add(&Scalar::from(0), 3), "no batch axis to sum along"),
    ];
    for (tensor, cause) in mistakes {
        let error = tensor.shape().unwrap_err();
        assert!(error.kind() == ErrorKind::Shape && error.to_string().contains(cause), "{error}");
        assert!(error.to_string().contains(file!()), "{error}");
    }
}
