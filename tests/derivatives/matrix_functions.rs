//! The pseudoinverse, the polar decomposition and functions of eigenvalues: their values and their derivatives.

use fusemat::ndarray::{ArrayD, array};
use fusemat::{ErrorKind, FailureKind, Matrix, Real, Scalar, Vector, grad, internals, jvp};

use crate::common::{Dense, devices, each, epsilon, random, stack, tensor, unstack};
use crate::harness::{M, check, compiled, entries, once, scalar, twice};

fn penrose<T: Real>(rows: usize, cols: usize) {
    let ranks = rows.min(cols) + 1;
    let a = each(ranks, |rank| &random(1, 1, rows, rank)[0] * &random(2, 1, rank, cols)[0]);
    let (given, tolerance) = (tensor::<T, 2>(&a), 100.0 * epsilon::<T>());
    for (name, device) in devices() {
        let (x, rank) = device.eval((&given.pinv(tolerance), &given.rank(tolerance))).unwrap();
        assert!(rank.iter().copied().eq(0..ranks as i32), "{name}: {rank}");
        for (a, x) in a.iter().zip(unstack(&x)) {
            let (ax, xa, bound) = (a * &x, &x * a, tolerance * (1.0 + a.norm() * x.norm()));
            assert!(
                (&ax * a - a).norm() <= bound * a.norm() && (&xa * &x - &x).norm() <= bound * x.norm(),
                "{name}"
            );
            assert!((&ax - ax.transpose()).norm().max((&xa - xa.transpose()).norm()) <= bound, "{name}");
        }
    }
}

#[test]
fn the_pseudoinverse_meets_penroses_conditions_at_every_rank() {
    penrose::<f64>(5, 3);
    penrose::<f32>(3, 4);
    let empty = Matrix::<f64>::zeros(0, 3);
    let (x, rank) = internals::interpreter().eval((&empty.pinv(0.0), &empty.rank(0.0))).unwrap();
    assert_eq!((x.shape(), rank[[]]), (&[3, 0][..], 0));
}

#[test]
fn mistakes_name_their_cause() {
    let a = Matrix::<f64>::eye(3);
    for rcond in [-1.0, f64::NAN] {
        assert!(a.pinv(rcond).shape().unwrap_err().to_string().contains("`rcond`"));
    }
    assert_eq!(a.map_eigenvalues(|w| w.slice(0..2)).shape().unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(
        Matrix::<f64>::zeros(2, 3).map_eigenvalues(|w| w.exp()).shape().unwrap_err().kind(),
        ErrorKind::Shape
    );
}

#[test]
fn polar_factors_are_orthogonal_and_semidefinite() {
    for (rows, cols) in [(3, 3), (4, 2), (2, 4)] {
        let mut a = random(3, 3, rows, cols);
        a[1].row_mut(0).fill(0.0);
        let (u, p) = internals::interpreter().eval(&tensor::<f64, 2>(&a).polar()).unwrap();
        for ((a, u), p) in a.iter().zip(unstack(&u)).zip(unstack(&p)) {
            let gram = if rows >= cols { u.tr_mul(&u) } else { &u * u.transpose() };
            assert!((&u * &p - a).norm() < 1e-14 && gram.is_identity(1e-14));
            assert!(p == p.transpose() && p.symmetric_eigenvalues().min() > -1e-14);
        }
    }
}

fn polar(x: &[M]) -> Vec<M> {
    <[M; 2]>::from(x[0].polar()).into()
}

/// Q·diag(`values`)·Qᵀ, for a rotation Q.
fn with_eigenvalues(values: [f64; 3]) -> ArrayD<f64> {
    let q = random(5, 1, 3, 3).remove(0).qr().q();
    stack(&[&q * Dense::from_diagonal(&Vec::from(values).into()) * q.transpose()], 2)
}

#[test]
fn polar_has_a_derivative_at_a_rotation() {
    let rotation = stack(&[random(4, 1, 3, 3).remove(0).qr().q()], 2);
    compiled(std::slice::from_ref(&rotation), &|x| polar(x));
    // Kabsch's rotation of a regular tetrahedron onto its turned copy: all three singular values are equal.
    let corners =
        Matrix::new(array![[1.0, 1.0, 1.0], [1.0, -1.0, -1.0], [-1.0, 1.0, -1.0], [-1.0, -1.0, 1.0]]);
    let turned = internals::interpreter().eval(&corners.dot(&Matrix::new(rotation))).unwrap();
    once(&[turned], &|x| vec![corners.t().dot(&x[0]).polar().0]);
    [[2, 3, 3], [1, 4, 2], [1, 2, 3]].iter().for_each(|shape| twice(&[entries(1, shape)], &|x| polar(x)));

    let flat = Matrix::new(array![[1.0, 0.0, 0.0], [0.0, 0.0, 0.0], [0.0, 0.0, 0.0]]);
    let (_, status) = internals::interpreter().eval_partial(&grad(&flat, |a| a.polar().0.sum()).1).unwrap();
    assert_eq!(status.failures().next().map(|failure| failure.kind()), Some(FailureKind::NotFinite));
}

#[test]
fn a_function_of_eigenvalues_has_a_derivative_where_they_coincide() {
    let scaled = |x: &Vec<M>| vec![x[0].map_eigenvalues(|w| (w * scalar(&x[1])).exp() + w.sqrt())];
    let rate = || array![[0.7]].into_dyn();
    for values in [[2.0; 3], [1.0, 1.0, 3.0], [1.0, 1.0 + 1e-11, 1.0 + 1e-6]] {
        once(&[with_eigenvalues(values), rate()], &scaled);
    }
    compiled(&[with_eigenvalues([2.0; 3]), rate()], &scaled);
    twice(&[with_eigenvalues([1.0, 2.0, 4.0]), rate()], &scaled);
    let (a, ones) = (Matrix::new(with_eigenvalues([2.0; 3])), Matrix::new(entries(1, &[3, 3])));
    let second = jvp(&a, &ones, |a| jvp(a, &ones, |a| a.map_eigenvalues(|w| w.exp())).1).1;
    assert_eq!(internals::interpreter().eval(&second).unwrap_err().kind(), ErrorKind::Failed);
    // Equal slopes far apart, and a gap that is tiny beside f but not beside the eigenvalues.
    once(&[with_eigenvalues([-1.0, 0.5, 1.0])], &|x| vec![x[0].map_eigenvalues(|w| w.powi(3))]);
    once(&[with_eigenvalues([0.0, 1e-13, 1.0])], &|x| vec![x[0].map_eigenvalues(|w| w.exp())]);
}

#[test]
fn the_exponential_of_eigenvalues_is_the_matrix_exponential() {
    let (a, da) =
        (Matrix::new(with_eigenvalues([-1.0, 0.5, 0.5])), Matrix::new(with_eigenvalues([1.0, 2.0, 3.0])));
    let da = da + Vector::ones(3).outer(&Vector::ones(3)) * Scalar::from(0.3);
    let (mapped, reference) = (jvp(&a, &da, |a| a.map_eigenvalues(|w| w.exp())), jvp(&a, &da, |a| a.expm()));
    let (y, dy) = internals::interpreter().eval(&reference).unwrap();
    check(&mapped.0, &y, 32.0);
    check(&mapped.1, &dy, 32.0);
}
