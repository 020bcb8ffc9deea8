//! Derivatives through the steps of loops.

use fusemat::ndarray::{Array, arr0, array};
use fusemat::{Device, Matrix, Scalar, Vector, grad, iterate, jacobian, repeat, scan, scan_back};

use crate::harness::*;

#[test]
fn through_repeat_with_shared_and_hoisted_values() {
    let x = [entries(1, &[3, 2, 1]), entries(2, &[2, 2]), entries(3, &[3, 2, 2])];
    twice(&x, &|x| {
        let a = &x[2] + Matrix::eye(2) * 3.0;
        let start = (vector(&x[0]), Vector::ones(2), Scalar::from(0.0));
        let (p, q, last) = repeat(3, start, |k, (p, q, _)| (a.solve(q).sin() + k, x[1].dot(p) * q, p.sum()));
        vec![p.as_column(), q.as_column(), of_scalar(&last)]
    });
    once(&x[..1], &|x| vec![repeat(0, x[0].clone(), |_, x| x.sin())]);
}

#[test]
fn through_scans_in_both_directions() {
    let x = [entries(1, &[3, 4, 2, 1]), entries(2, &[4, 2, 2]), entries(3, &[2, 2])];
    let smooth = |x: &Vec<M>| {
        let start = (x[2].clone(), Vector::zeros(2));
        let ((p, _), history) = scan(start, (vector(&x[0]), x[1].clone()), |(p, v), (y, a)| {
            let (p, v) = (a.dot(p).tanh(), y.sum().gt(0.0).select(p.dot(v) + y, v * 0.5));
            ((p, v.clone()), v)
        });
        let (_, back) = scan_back(Scalar::from(1.0), history.clone(), |s, v| (s.cos() * v.sum(), s.clone()));
        vec![p, history.as_column(), of_scalar(&back)]
    };
    twice(&x, &smooth);
    compiled(&x, &smooth);
}

#[test]
fn through_a_smoother_on_slices_of_its_filter() {
    twice(&[entries(1, &[4, 2, 1, 1]), entries(2, &[1, 1])], &|x| {
        let (series, rate) = (scalar(&x[0]).move_batch_axis(0, 1), scalar(&x[1]));
        let step = |s: &Scalar<f64>, y: &Scalar<f64>| ((s * &rate + y).sin(), s * y);
        let (last, filtered) = scan(Scalar::from(1.0), series, step);
        vec![of_scalar(&scan_back(last, filtered.slice_batch(1, 0..3), step).1)]
    });
}

#[test]
fn through_scans_of_one_step_or_none() {
    for shape in [[3, 1, 1, 1], [3, 0, 1, 1], [0, 4, 1, 1]] {
        once(&[entries(1, &shape), entries(2, &[1, 1])], &|x| {
            let (last, all) = scan(x[1].exp(), x[0].clone(), |s, y| ((s * y + &x[1]).sin(), s * y));
            vec![last, all]
        });
    }
}

#[test]
fn through_iterate_whatever_its_most_steps() {
    let x = [array![0.3, 2.1, 9.7, 77.7].into_shape_with_order(vec![4, 1, 1]).unwrap(), entries(2, &[1, 1])];
    let shrink = |most: usize| {
        move |x: &Vec<M>| {
            vec![iterate(most, x[0].clone(), |y| scalar(y).lt(1.0), |y| y * 0.7 + (y * &x[1]).sin() * 0.01).0]
        }
    };
    twice(&x, &shrink(3));
    twice(&x, &shrink(20));
    once(&x, &shrink(usize::MAX));
    compiled(&x, &shrink(20));
}

#[test]
fn through_loops_whose_systems_meet_or_that_nest() {
    let x = [entries(1, &[3, 2, 1]), entries(2, &[3, 4, 1, 1])];
    once(&x, &|x| vec![repeat(2, x[0].clone(), |_, y| y.sin() + (y * &x[0]).sum_batch())]);
    once(&x, &|x| vec![iterate(9, &x[0] + 3.0, |y| y.sum().lt(2.0), |y| y * 0.6 + y.sum_batch() * 0.01).0]);
    twice(&x, &|x| {
        let inner = |y: &M| repeat(2, y.clone(), |_, z| (z * &x[0]).cos());
        vec![repeat(2, x[0].clone(), |_, y| {
            inner(y) + scan(y.sum(), scalar(&x[1]), |s, u| (s.sin() * u, ())).0
        })]
    });
    once(&x, &|x| {
        vec![repeat(2, x[0].clone(), |_, y| iterate(5, y * 9.0, |z| z.norm().lt(1.0), |z| z * &x[0]).0)]
    });
}

#[test]
fn with_bands_and_patterns_from_outside() {
    once(&[entries(1, &[5, 1]), entries(2, &[2, 5, 1])], &|x| {
        let d = vector(&x[0]);
        let band = Matrix::tridiagonal(&d, &(&d + 4.0), &-&d);
        let sparse = Matrix::csr(5, 5, &[0, 1, 2, 2, 4, 5], &[1, 4, 0, 3, 2], &d) * d.sum();
        vec![repeat(3, vector(&x[1]), |_, y| band.solve(y) + sparse.t().dot(y)).as_column()]
    });
}

#[test]
fn steps_that_do_not_count_may_be_nan() {
    // One more step would take the root of a negative number.
    let x = Scalar::new(array![81.0, 9.0, -4.0]);
    let (_, g) = grad(&x, |x| iterate(9, x.clone(), |x| x.lt(0.0), |x| x.sqrt() - 5.0).0);
    check(&g, &array![1.0 / 72.0, 1.0 / 6.0, 1.0], 2.0);
    // The second step discards the first, which was NaN.
    let (_, g) =
        grad(&x, |x| repeat(2, x.clone(), |k, y| k.eq(0.0).select(y.sqrt(), y.is_finite().select(y, x))));
    check(&g, &array![1.0 / 18.0, 1.0 / 6.0, 1.0], 2.0);
    let (_, g) = grad(&x, |x| x.gt(0.0).select(repeat(2, x.clone(), |_, y| y.sqrt()), 0.0));
    check(&g, &array![1.0 / 108.0, 0.25 / 27f64.sqrt(), 0.0], 2.0);
}

#[test]
fn a_gradient_inside_a_loop_is_that_of_its_unrolled_steps() {
    let data = Scalar::new(array![1.0, 2.0, 6.0]);
    let descend = |(w, _): &(Scalar<f64>, Scalar<f64>)| {
        let (loss, slope) = grad(w, |w| (w - &data).powi(2));
        (w - slope * 0.125, loss)
    };
    let start = (Scalar::from(0.0), Scalar::from(0.0));
    let unrolled = (0..3).fold(start.clone(), |state, _| descend(&state));
    check(&unrolled.0, &arr0(2.953125), 0.0);
    check(&repeat(3, start, |_, state| descend(state)).0, &Array::from_elem(3, 2.953125), 0.0);
}

#[test]
fn newton_needs_no_jacobian_by_hand_and_stays_on_chip() {
    let radius = Scalar::new(array![2.0, 3.0, 5.0]);
    let f = |x: &Vector<f64>| Vector::from_scalars(&[&(x.dot(x) - &radius * &radius), &(x.at(0) - x.at(1))]);
    let (root, _) = iterate(
        50,
        Vector::new(array![1.0, 2.0]) * &radius,
        |x| f(x).norm().lt(1e-13),
        |x| {
            let (r, j) = jacobian(x, f);
            x - j.solve(&r)
        },
    );
    check(&root, &(array![[2.0, 2.0], [3.0, 3.0], [5.0, 5.0]] / 2f64.sqrt()), 64.0);
    assert_eq!(Device::cpu().plan(&root).unwrap().kernels().len(), 1);
}
