//! Each layout and index operation is linear, so its `jvp` is itself, and its `vjp` its transpose.

use fusemat::{Matrix, Scalar, Tensor, Vector, internals, jvp, vjp};

use crate::{numbers, positions};

#[track_caller]
fn check(shape: &[usize], f: impl Fn(&Vector<f64>) -> Vector<f64>) {
    let (x, dx) = (Vector::new(numbers(1, shape)), Vector::new(numbers(2, shape)));
    let dy = Vector::new(numbers(3, &f(&x).shape().unwrap()));
    let (forward, reverse) = (jvp(&x, &dx, &f).1, vjp(&x, &dy, &f).1);
    let outputs = (&forward, &f(&dx), &forward.dot(&dy).sum_batch(), &reverse.dot(&dx).sum_batch());
    let (forward, direct, left, right) = internals::interpreter().eval(outputs).unwrap();
    assert_eq!((forward, left), (direct, right));
    assert_eq!(reverse.shape().unwrap(), shape);
}

#[test]
fn layout() {
    check(&[2, 3, 4, 6], |x| x.move_batch_axis(0, 2).reshape_batch(&[4, 6]));
    check(&[3, 6], |x| Matrix::t(&x.reshape(2, 3)).flatten().broadcast_batch(&[2, 3]));
    for range in [1..3, 0..4, 3..4, 2..2] {
        check(&[4, 4, 2], |x| x.slice_batch(0, range.clone()).slice_batch(1, 1..4));
    }
    check(&[3, 2], |x| Tensor::stack(&[x, &x.sum_batch(), &(x * 2.0)]));
}

#[test]
fn indices() {
    let index = |shape: &[usize]| Scalar::new(positions(4, shape, 5));
    check(&[5, 2], |x| x.take(&index(&[7])));
    check(&[5, 2], |x| x.take(&index(&[3, 4])));
    check(&[3, 5, 2], |x| x.take(&index(&[3])));
    check(&[3, 5, 2], |x| x.take(&index(&[4, 3])));
    check(&[3, 5, 2], |x| x.insert_batch_axis(1).take(&index(&[3, 4])));
    check(&[7, 2], |x| x.scatter_add(&index(&[7]), 20));
    check(&[7, 2], |x| x.scatter_add(&index(&[3, 7]), 5));
    check(&[5, 2], |x| {
        let index = index(&[9]) - 1;
        index.ge(0).select(x.take(&index), x.sum_batch())
    });
}
