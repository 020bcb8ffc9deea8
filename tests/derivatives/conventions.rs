//! What a derivative is where the mathematics leaves a choice, and the mistakes that are named.

use fusemat::ndarray::{Array, Array2, arr0, array};
use fusemat::{FailureKind, Matrix, Scalar, Structure, Vector, grad, hessian, jacobian, jvp, repeat, vjp};

use crate::harness::{M, check, widely};

const NAN: f64 = f64::NAN;

#[test]
fn a_shared_argument_gets_the_total_and_a_batched_one_its_own() {
    let x = (
        Scalar::new(array![1.0f32, 2.0, 3.0]),
        Scalar::from(2f32),
        Scalar::from(true),
        Vector::<f64>::ones(2),
    );
    let (_, g) = grad(&x, |(x, w, mask, _)| mask.select(x * w, 0.0).cast::<f64>() * 2.0);
    check(&g.0, &array![4.0, 4.0, 4.0], 0.0);
    check(&g.1, &arr0(12.0), 0.0);
    check(&g.2.select(1.0, 0.0), &arr0(0.0), 0.0);
    check(&g.3, &array![0.0, 0.0], 0.0);
    check(&grad(&x.0, |x| x * x.detach()).1, &array![1.0, 2.0, 3.0], 0.0);
}

#[test]
fn jacobians_and_hessians_are_each_systems_own() {
    let (c, x) = (Scalar::new(array![1.0, 2.0]), Vector::new(array![2.0, 3.0]));
    let (_, j) = jacobian(&x, |x| Vector::concat(&[&(x * x * &c), &Vector::ones(1)]));
    check(&j, &array![[[4.0, 0.0], [0.0, 6.0], [0.0, 0.0]], [[8.0, 0.0], [0.0, 12.0], [0.0, 0.0]]], 0.0);
    let (f, g, h) = hessian(&x, |x| repeat(2, x.at(0), |_, p| p * x.at(1)) * &c);
    check(&f, &array![18.0, 36.0], 0.0);
    check(&g, &array![[9.0, 12.0], [18.0, 24.0]], 0.0);
    check(&h, &array![[[0.0, 6.0], [6.0, 4.0]], [[0.0, 12.0], [12.0, 8.0]]], 0.0);

    // Many columns are a scan.
    let x = Array::from_shape_fn(300, |i| i as f64);
    let (_, j) = jacobian(&Vector::new(x.clone()), |x| repeat(1, x.slice(0..2), |_, y| y * x.dot(x)));
    let expected =
        Array2::from_shape_fn((2, 300), |(i, k)| 2.0 * x[i] * x[k] + f64::from(i == k) * x.dot(&x));
    check(&j, &expected, 0.0);
}

#[test]
fn entries_that_are_never_read_have_no_derivative() {
    let a = Matrix::new(array![[4.0, NAN], [2.0, 10.0]]);
    let uses: [fn(&M) -> Scalar<f64>; 4] = [
        |a| a.cholesky().sum(),
        |a| a.eigh().0.at(0),
        |a| a.sqrt().assume(Structure::Symmetric).sum(),
        |a| a.ln().assume(Structure::Lower).norm(),
    ];
    for f in uses {
        check(&grad(&a, f).1.row(0).at(1), &arr0(0.0), 0.0);
        check(&jvp(&a, &Matrix::new(array![[0.0, 1.0], [0.0, 0.0]]), f).1, &arr0(0.0), 0.0);
    }
    check(&grad(&Vector::new(array![-1.0, 4.0]), |x| x.sqrt().at(1)).1, &array![0.0, 0.25], 0.0);
    let x = Scalar::new(array![-1.0, 4.0, 16.0]);
    check(&grad(&x, |x| x.sqrt().slice_batch(0, 1..3)).1, &array![0.0, 0.25, 0.125], 0.0);
    check(&grad(&x, |x| x.sqrt().take(&Scalar::new(array![1, 1]))).1, &array![0.0, 0.5, 0.0], 0.0);
    // The argument is dense, whatever it was.
    check(&grad(&Matrix::<f64>::eye(2), |a| a.sum()).1, &Array2::ones((2, 2)), 0.0);
}

#[test]
fn only_the_chosen_side_of_a_select_counts() {
    let x = Vector::new(array![[-1.0, 4.0], [0.0, 16.0]]);
    let entrywise = |x: &Vector<f64>| x.gt(0.0).select(x.sqrt().as_column().t().row(0) * 2.0, x).sum();
    check(&grad(&x, entrywise).1, &array![[1.0, 0.5], [1.0, 0.25]], 0.0);
    check(&jvp(&x, &Vector::ones(2), entrywise).1, &array![1.5, 1.25], 0.0);
    check(
        &grad(&x, |x| x.sqrt().to_elements().gt(1.0).select(x.sqrt().to_elements(), 0.0)).1,
        &array![[0.0, 0.25], [0.0, 0.125]],
        0.0,
    );

    let a = Matrix::new(array![[[2.0, 0.0], [0.0, 4.0]], [[1.0, 1.0], [1.0, 1.0]]]);
    let (_, (da, db)) = grad(&(a, Vector::ones(2)), |(a, b)| {
        let x = a.solve(&b.sqrt());
        x.failed().select(a.trace(), x.sum().gt(0.0).select(x.sum(), 0.0))
    });
    check(&da, &array![[[-0.25, -0.125], [-0.125, -0.0625]], [[1.0, 0.0], [0.0, 1.0]]], 0.0);
    check(&db, &array![0.25, 0.125], 0.0);
    // No system chooses what they share.
    check(&grad(&Scalar::from(-1.0), |w| x.sum().lt(0.0).select(w.ln(), w)).1, &arr0(2.0), 0.0);
}

#[test]
fn kinks_have_the_mean_of_their_slopes() {
    let x = Vector::new(array![[0.0, 0.0, 0.0], [2.0, -1.0, 2.0]]);
    check(&grad(&x, |x| x.abs().sum()).1, &array![[0.0, 0.0, 0.0], [1.0, -1.0, 1.0]], 0.0);
    check(&grad(&x, |x| x.norm() * 3.0).1, &array![[0.0, 0.0, 0.0], [2.0, -1.0, 2.0]], 1.0);
    check(&grad(&x, |x| x.max() * 6.0).1, &array![[2.0, 2.0, 2.0], [3.0, 0.0, 3.0]], 0.0);
    check(&grad(&x, |x| x.minimum(0.0).sum()).1, &array![[0.5, 0.5, 0.5], [0.0, 1.0, 0.0]], 0.0);
    check(&grad(&x, |x| (x.powf(2.0) + x.powi(0)).sum()).1, &array![[0.0, 0.0, 0.0], [4.0, -2.0, 4.0]], 0.0);
}

/// Which systems of a derivative fail, and why.
#[track_caller]
fn fails<const R: usize>(derivative: &fusemat::Tensor<f64, R>, expected: &[(usize, FailureKind)]) {
    widely(|device, name| {
        let status = device.eval_partial(derivative).unwrap().1;
        let found: Vec<_> = status.failures().map(|failure| (failure.index()[0], failure.kind())).collect();
        assert_eq!(found, expected, "{name}");
    });
}

#[test]
fn a_derivative_fails_with_its_function_or_where_it_does_not_exist() {
    let a = Matrix::new(array![[[2.0, 1.0], [1.0, 3.0]], [[1.0, 1.0], [1.0, 1.0]]]);
    fails(&grad(&a, |a| a.det()).1, &[(1, FailureKind::Singular)]);
    let refusing = |a: &Matrix<f64>| a.sum().fail_where(&a.trace().lt(3.0), FailureKind::Breakdown);
    fails(&grad(&a, refusing).1, &[(1, FailureKind::Breakdown)]);
    fails(&jvp(&a, &a, refusing).1, &[(1, FailureKind::Breakdown)]);
    fails(&grad(&a, |a| refusing(&a.detach())).1, &[(1, FailureKind::Breakdown)]);

    // The second has the eigenvalues 1, 1 and 4.
    let a = Matrix::new(array![
        [[1.0, 0.0, 0.0], [1.0, 3.0, 0.0], [1.0, 2.0, 7.0]],
        [[2.0, 1.0, 1.0], [1.0, 2.0, 1.0], [1.0, 1.0, 2.0]]
    ]);
    let vectors: [fn(&M, usize) -> Vector<f64>; 2] = [|a, k| a.eigh().1.col(k), |a, k| a.svd().2.row(2 - k)];
    for (vector, (k, failures)) in
        vectors.into_iter().flat_map(|f| [(f, (0, &[(1, FailureKind::NotFinite)][..])), (f, (2, &[]))])
    {
        fails(&grad(&a, |a| vector(a, k).at(0)).1, failures);
        fails(&jvp(&a, &a.sin(), |a| vector(a, k)).1, failures);
    }
    fails(&grad(&a, |a| a.eigh().0.norm() + a.svd().1.sum()).1, &[]);
}

#[test]
fn mistakes_name_the_line() {
    let (x, f) = (Vector::new(Array2::<f64>::ones((2, 3))), |x: &Vector<f64>| x * 2.0);
    let mut smuggled = x.clone();
    let mut smuggling = |x: &Vector<f64>| {
        smuggled = x.sin();
        x.sum()
    };
    let wider = Vector::new(Array::ones((5, 2, 3)));
    let cases = [
        (jvp(&x, &Vector::ones(4), f).1, line!(), "tangent of shape [4]"),
        (jvp(&x, &wider, f).1, line!(), "value of shape [2, 3]"),
        (vjp(&x, &Vector::ones(2), f).1, line!(), "cotangent of shape [2]"),
        (jvp(&vec![x.clone()], &vec![], |x| x[0].clone()).1, line!(), "wrong length"),
        (grad(&x, |x| x.at(7)).1, line!(), "out of range"),
        (grad(&x, &mut smuggling).1 + &smuggled, line!(), "outside the closure"),
    ];
    for (derivative, line, cause) in cases {
        let text = derivative.eval().unwrap_err().to_string();
        assert!(text.contains(cause) && text.contains(&format!("conventions.rs:{line}")), "{text}");
    }
}
