//! Forward mode against central differences, and reverse mode against forward.

use fusemat::FailureKind::NotFinite;
use fusemat::complex::*;
use fusemat::{Matrix, Scalar, Structure, Vector, grad, internals, jvp, krylov, repeat, vjp};

use crate::lapack::{failures, on_devices};
use crate::{C, matrix, random, size, systems};

type M = Matrix<C>;

fn lifted(x: Scalar<C>) -> M {
    Vector::from_scalars(&[&x]).as_column()
}

fn shifted(a: &M) -> M {
    a + M::eye(a.nrows()) * C::from(4.0)
}

/// Each column times its adjoint, with a weight of its own, which no choice of phases changes.
fn projectors(u: &M, vh: &M) -> M {
    u.dot(&M::from_diagonal(&Vector::new((1..=u.ncols()).map(|k| C::from(k as f64)).collect::<Vec<_>>()), 0))
        .dot(vh)
}

#[track_caller]
fn check(name: &str, (rows, cols): (usize, usize), f: &dyn Fn(&M) -> M) {
    let [x, dx] = [1, 2].map(|seed| matrix::<f64>(&random(seed, rows, cols)));
    let (y, forward) = jvp(&x, &dx, f);
    let dy = matrix::<f64>(&random(3, y.nrows(), y.ncols()));
    let (reverse, h) = (vjp(&x, &dy, f).1, C::from(1e-6));
    let paired =
        |c: &M, t: &M| lifted((c.conj() * t).sum().re().to_complex().sum_batch().insert_batch_axis(0));
    let outputs = vec![
        forward.clone(),
        (f(&(&x + &dx * h)) - f(&(&x - &dx * h))) / (h * 2.0),
        paired(&dy, &forward),
        paired(&reverse, &dx),
    ];
    let found = internals::interpreter().eval(&outputs).unwrap_or_else(|error| panic!("{name}: {error}"));
    for (pair, tolerance) in found.chunks(2).zip([1e-6, 1e-9]) {
        for (a, b) in systems(&pair[0]).iter().zip(systems(&pair[1])) {
            assert!(size(&(a - &b)) <= tolerance * (1.0 + size(a)), "{name}, to {tolerance}: {a} and {b}");
        }
    }
}

macro_rules! checks {
    ($shape:expr; $($f:expr),* $(,)?) => { $(check(stringify!($f), $shape, &$f);)* };
}

#[test]
fn elementwise_work() {
    checks! { (2, 3);
        |z| z.conj() * z * C::new(1.0, 2.0),
        |z| M::from_parts(&z.im(), &z.re().sin()),
        |z| (z.abs() * z.arg()).to_complex(),
        |z| z.sqrt() + z.exp() / z.ln(),
        |z| z * z.norm().to_complex(),
        |z| z.re().gt(0.0).select(z.powi(3), z.conj()).sum_batch().dot(&z.h()),
    }
}

#[test]
fn solves_and_determinants() {
    checks! { (3, 3);
        |a| shifted(a).solve(&a.h()) + shifted(a).t().solve(a) + shifted(a).inv(),
        |a| shifted(a).assume(Structure::PositiveDefinite).solve(a),
        |a| a.assume(Structure::Hermitian).dot(a) + a.assume(Structure::Symmetric).dot(a),
        |a| M::tridiagonal(&a.row(0), &(a.row(1) + C::from(6.0)), &a.row(2)).assume(Structure::PositiveDefinite).solve(a),
        |a| (a.h().dot(a) + M::eye(3)).solve(a),
        |a| lifted(a.det() + a.slogdet().0 * C::i() + a.slogdet().1.to_complex()),
        |a| a.expm(),
        |a| repeat(3, a.clone(), |_, z| z.dot(&a.h()) * C::new(0.2, 0.1) + z.conj()),
    }
    for shape in [(4, 2), (2, 4)] {
        checks! { shape; |a| a.lstsq(&(a.col(0).conj() * a.col(1)).as_column()) }
    }
}

#[test]
fn factors() {
    checks! { (3, 3);
        |a| shifted(a).cholesky(),
        |a| { let (w, v) = a.eigh(); projectors(&v, &v.h()) + M::from_diagonal(&w.to_complex(), 0) },
        |a| a.map_eigenvalues(|w| w.exp()),
        |a| a.eig().0.as_column(),
        |a| a.re().eig().0.as_column(),
        |a| jvp(a, &M::eye(3).dot(&a.detach().re().round().to_complex()), |a| a.eig().0).1.as_column(),
    }
    for shape in [(3, 3), (4, 2), (2, 3)] {
        checks! { shape;
            |a| a.lu().1,
            |a| a.lu().2,
            |a| a.qr().0,
            |a| a.qr().1,
            |a| { let (u, s, vh) = a.svd(); projectors(&u, &vh) * s.sum().to_complex() },
            |a| a.polar().0 + a.pinv(1e-12).t(),
        }
    }
}

#[test]
fn krylov_solvers_and_sparse_matrices() {
    let settings = &krylov::Settings::new().tolerance(1e-14);
    let sparse = |a: &M| {
        let diagonal = Vector::new([6.0, 0.0, 6.0, 0.0, 6.0, 0.0].map(C::from).to_vec());
        M::csr(3, 3, &[0, 2, 3, 6], &[0, 2, 1, 0, 2, 1], &(a.submatrix(0..2, 0..3).flatten() + diagonal))
    };
    checks! { (3, 3);
        |a| krylov::bicgstab(shifted(a), &a.col(0), settings).x.as_column(),
        |a| krylov::cg(|v: &Vector<C>| a.h().dot(&a.dot(v)) + v, &a.col(0), settings).x.as_column(),
        |a| krylov::cg(sparse(a).assume(Structure::Hermitian), &a.col(0), settings).x.as_column(),
        |a| sparse(a).h().dot(a),
    }
}

#[test]
fn a_gradient_is_the_direction_of_steepest_ascent() {
    let z = Vector::new(vec![C::new(3.0, -4.0), C::new(0.0, 0.0)]);
    let ((_, of_square), (_, of_modulus)) = (grad(&z, |z| z.conj().dot(z).re()), grad(&z, |z| z.abs().sum()));
    let repeated = Matrix::<f64>::eye(2).broadcast_batch(&[1]);
    let (_, moved) = jvp(&repeated, &Matrix::eye(2), |a| a.eig().0);
    on_devices(|device, name| {
        let ((of_square, of_modulus, _), status) =
            device.eval_partial((&of_square, &of_modulus, &moved)).unwrap();
        assert_eq!(of_square.as_slice().unwrap(), [C::new(6.0, -8.0), C::ZERO], "{name}");
        assert_eq!(of_modulus.as_slice().unwrap(), [C::new(0.6, -0.8), C::ZERO], "{name}");
        assert_eq!(failures(&status, 2), [(0, NotFinite)], "{name}");
    });
}
