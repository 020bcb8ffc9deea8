//! Each operation, in both modes and twice over.

use fusemat::ndarray::{ArrayD, array};
use fusemat::{Matrix, Scalar, Structure, Vector, krylov};

use crate::common::{definite, needing_pivots, stack};
use crate::harness::*;

fn shaped(shapes: &[&[usize]]) -> Vec<ArrayD<f64>> {
    (1..).zip(shapes).map(|(seed, shape)| entries(seed, shape)).collect()
}

#[test]
fn functions_of_one_entry() {
    twice(&shaped(&[&[3, 2, 2]]), &|x| {
        let (x, positive) = (&x[0] * 0.9, &x[0] + 1.5);
        let anywhere =
            [M::abs, M::floor, M::round, M::exp, M::exp_m1, M::sin, M::cos, M::tan, M::asin, M::acos];
        let more = [M::atan, M::sinh, M::cosh, M::tanh, M::erf, M::erfc, M::cbrt, M::ln_1p, M::signum];
        let rest = [
            -&x,
            positive.sqrt(),
            positive.ln(),
            x.powi(3),
            positive.powi(-7),
            x.powi(0),
            x.opaque().named("x"),
        ];
        anywhere.iter().chain(&more).map(|f| f(&x)).chain(rest).collect()
    });
}

#[test]
fn functions_of_two_entries_with_either_one_shared_or_a_scalar() {
    twice(&shaped(&[&[3, 2, 2], &[2, 2], &[3, 1, 1]]), &|x| {
        let (a, b, s) = (&x[0], &x[1], &scalar(&x[2]));
        let with_b =
            [a + b, a - b, a * b, a / (b + 2.0), (a + 2.0).powf(b), a.atan2(b), a.hypot(b), a.maximum(b)];
        let with_s =
            [s + b, b - s, s * a, s / (a + 2.0), a / (s + 2.0), (s + 2.0).powf(a), a.minimum(s), a * a];
        let chosen = [
            a.gt(b).select(a * b, b),
            s.gt(0.0).select(a, b.exp()),
            a.gt(0.0).select(s, 2.0),
            a.clamp(-0.5, b),
        ];
        with_b.into_iter().chain(with_s).chain(chosen).chain([s + Matrix::eye(2)]).collect()
    });
}

#[test]
fn reductions_and_products() {
    twice(&shaped(&[&[2, 3, 3, 2], &[3, 2, 4], &[2, 1, 3, 1]]), &|x| {
        let (a, b, v) = (&x[0], &x[1], vector(&x[2]));
        let scalars = [a.sum(), a.max(), a.min(), a.norm(), v.dot(&v), a.dot(&a.t()).trace()];
        let others = [a.dot(b), v.outer(&v), v.dot(a).as_column(), v.cross(&a.col(1)).as_column()];
        scalars
            .iter()
            .map(of_scalar)
            .chain(others)
            .chain([(a * a).sum_batch(), a.sin().sum_batch_axis(1)])
            .collect()
    });
}

#[test]
fn views_and_blocks() {
    twice(&shaped(&[&[2, 3, 4], &[3, 1]]), &|x| {
        let (a, v) = (&x[0].sin(), vector(&x[1]).exp());
        let columns =
            [a.diagonal(1), a.diagonal(-1), a.t().diagonal(-2), a.row(1), v.slice(0..2) * v.slice(1..3)];
        let entries = Vector::from_scalars(&[&v.at(2), &(v.at(0) * v.at(1)), &a.sum()]);
        let block = Matrix::block(&[&[a, &v.as_column()], &[&a.submatrix(1..2, 0..4), &Matrix::eye(1)]]);
        let square = a.submatrix(0..3, 1..4);
        let promised = [
            Structure::Lower,
            Structure::Upper,
            Structure::Symmetric,
            Structure::Banded { lower: 1, upper: 0 },
        ];
        let views = columns
            .iter()
            .chain([&entries])
            .map(Vector::as_column)
            .chain([block, Matrix::from_diagonal(&v, -1)]);
        views.chain(promised.map(|structure| square.assume(structure).dot(&square))).collect()
    });
}

#[test]
fn moves_between_the_batch_and_the_core() {
    twice(&shaped(&[&[2, 3, 4], &[2, 1]]), &|x| {
        let (a, v) = (&x[0], vector(&x[1]));
        let rows = a.to_rows().sin() * v.to_elements().insert_batch_axis(1);
        vec![
            Matrix::from_rows(&rows),
            Vector::from_elements(&rows.norm()).as_column(),
            a.insert_batch_axis(1) * a,
        ]
    });
}

#[test]
fn layouts_of_the_batch() {
    twice(&shaped(&[&[2, 3, 2, 2], &[3, 2, 2]]), &|x| {
        let (a, b) = (&x[0].sin(), &x[1]);
        let slices =
            [a.slice_batch(0, 1..2), a.slice_batch(1, 1..3) * b.slice_batch(0, 0..2), a.slice_batch(1, 2..2)];
        let moves = [
            a.move_batch_axis(0, 1),
            a.reshape_batch(&[3, 2]),
            b.broadcast_batch(&[2, 3]),
            Matrix::stack(&[a, b]),
        ];
        let others =
            [a.flatten().reshape(1, 4), a.max_batch_axis(1), a.min_batch_axis(0), of_scalar(&a.mean())];
        slices.into_iter().chain(moves).chain(others).map(|y| y.exp()).collect()
    });
}

#[test]
fn indices() {
    let (list, lists) = (Scalar::new(array![2, 0, 2, 1]), Scalar::new(array![[1, 1, 0], [2, 0, 0]]));
    twice(&shaped(&[&[3, 2, 1], &[2, 3, 2, 1]]), &|x| {
        let (shared, own) = (&x[0].exp(), &x[1].exp());
        let largest = vector(shared).to_elements().take(&vector(shared).argmax());
        let taken = [
            shared.take(&list),
            shared.take(&lists),
            own.insert_batch_axis(1).take(&lists),
            of_scalar(&largest),
        ];
        taken
            .into_iter()
            .chain([own.scatter_add(&lists, 4), shared.scatter_add(&lists, 3)])
            .map(|y| y.sin())
            .collect()
    });
}

#[test]
fn dense_solves_and_determinants() {
    let x = [stack(&needing_pivots(1, 2, 4), 2), entries(2, &[4, 2])];
    twice(&x, &|x| {
        let (a, b) = (&x[0], &x[1]);
        let spd = (a.dot(&a.t()) * 0.1).assume(Structure::PositiveDefinite);
        let triangle = (a + Matrix::eye(4) * 9.0).assume(Structure::Upper);
        let of = |a: &M| {
            [
                a.solve(b),
                a.t().solve(&b.col(0)).as_column(),
                a.inv(),
                of_scalar(&(a.det() * 1e-3 + a.slogdet().1)),
            ]
        };
        [a, &spd, &triangle].into_iter().flat_map(of).collect()
    });
}

#[test]
fn banded_matrices() {
    twice(&shaped(&[&[2, 7, 1], &[7, 1], &[2, 7, 7], &[1, 1]]), &|x| {
        let (u, v, s) = (vector(&x[0]), vector(&x[1]), scalar(&x[3]));
        let general = Matrix::tridiagonal(&u, &(&v + 4.0), &(&u * &v));
        let dominant = general.assume(Structure::DiagonallyDominant);
        let wide = (&x[2] + Matrix::eye(7) * 6.0).assume(Structure::Banded { lower: 2, upper: 1 });
        let definite = wide.assume(Structure::PositiveDefinite);
        let scaled = (&general * &s - wide.t()) / (&s + 3.0);
        let of = |a: &M| [a.solve(&u).as_column(), a.dot(&v).as_column(), of_scalar(&a.slogdet().1)];
        let off_diagonal = Matrix::from_diagonal(&(v.slice(0..5) + 2.0), 2).sqrt();
        let others = [general.dot(&wide), general.abs() * &wide, definite.cholesky(), off_diagonal];
        [&general, &dominant, &wide, &definite, &scaled].into_iter().flat_map(of).chain(others).collect()
    });
}

fn sparse(values: &M) -> M {
    Matrix::csr(4, 4, &[0, 2, 5, 7, 9], &[0, 2, 1, 0, 1, 2, 3, 3, 1], &vector(values))
}

#[test]
fn sparse_matrices() {
    twice(&shaped(&[&[2, 9, 1], &[4, 2], &[1, 1]]), &|x| {
        let (a, b, s) = (sparse(&x[0]), &x[1], scalar(&x[2]));
        let shifted = &a * &s + Matrix::eye(4) * 4.0;
        let products =
            [a.dot(b), a.t().dot(&a).dot(b), shifted.assume(Structure::Symmetric).dot(b), a.tanh().dot(b)];
        let others = [
            shifted.solve(b),
            a.diagonal(0).as_column(),
            of_scalar(&a.norm()),
            a.submatrix(1..4, 0..3),
            &a * b.dot(&b.t()),
        ];
        products.into_iter().chain(others).chain([of_scalar(&a.to_rows().norm().sum_batch_axis(1))]).collect()
    });
}

#[test]
fn factorisations_of_every_shape() {
    for shape in [[2, 3, 3], [2, 4, 2], [2, 2, 4]] {
        twice(&shaped(&[&shape, &[shape[1], 2]]), &|x| {
            let ((_, l, u), (q, r)) = (x[0].lu(), x[0].qr());
            vec![l, u, q, r, x[0].lstsq(&x[1])]
        });
    }
    twice(&[stack(&definite(1, 2, 3), 2)], &|x| vec![x[0].cholesky()]);
}

#[test]
fn spectra_and_the_exponential() {
    twice(&shaped(&[&[2, 3, 3]]), &|x| {
        let (w, v) = x[0].eigh();
        // The signs of vectors are arbitrary, and cancel here.
        vec![w.as_column(), v.col(0).outer(&v.col(0)), &v * &v, x[0].expm()]
    });
    for shape in [[3, 3], [4, 2], [2, 4]] {
        twice(&shaped(&[&shape]), &|x| {
            let (u, s, vt) = x[0].svd();
            vec![s.as_column(), u.dot(&vt), &u * &u, &vt * &vt]
        });
    }
}

#[test]
fn matrices_of_order_one_and_empty_ones() {
    for shape in [[2, 1, 1], [2, 0, 0], [0, 2, 2]] {
        once(&[entries(1, &shape) + 3.0], &|x| {
            let (a, spd) = (&x[0], x[0].assume(Structure::PositiveDefinite));
            let ((_, l, u), (q, r), (w, v), (left, s, vt)) = (a.lu(), a.qr(), a.eigh(), a.svd());
            let scalars = [a.det(), a.norm(), a.trace(), w.sum(), s.sum()].map(|y| of_scalar(&y));
            let solved = [a.solve(&a.sin()), spd.inv(), a.lstsq(&a.exp()), a.cholesky(), a.expm(), a.dot(a)];
            [l, u, q, r, v, left.dot(&vt)].into_iter().chain(scalars).chain(solved).collect()
        });
    }
}

#[test]
fn krylov_solvers_at_their_solution() {
    let settings = krylov::Settings::new().tolerance(1e-14);
    let x = shaped(&[&[2, 9, 1], &[4, 1]]);
    let system = |x: &Vec<M>| (sparse(&x[0]) + Matrix::eye(4) * 4.0, vector(&x[1]));
    twice(&x, &|x| {
        vec![krylov::bicgstab(|v: &Vector<f64>| system(x).0.dot(v), &system(x).1, &settings).x.as_column()]
    });
    once(&x, &|x| {
        let (a, b) = system(x);
        let symmetric = krylov::cg(a.assume(Structure::PositiveDefinite), &b, &settings.clone().jacobi(true));
        vec![krylov::bicg(&a, &symmetric.x, &settings).x.as_column()]
    });
}
