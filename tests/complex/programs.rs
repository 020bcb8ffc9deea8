//! Seeded random programs on complex matrices, drawn to meet each rule of the rewriter and its near misses.

use fusemat::complex::*;
use fusemat::{Matrix, Structure, internals};

use crate::common::{compiled_devices, settings};
use crate::{C, Dense, SYSTEMS, matrix, random, size, systems};

const N: usize = 3;

/// A program, its text, and its value in each system.
#[derive(Clone)]
struct Term(Matrix<C>, String, Vec<Dense>);

fn hermitian(a: &Dense) -> Dense {
    Dense::from_fn(N, N, |i, j| {
        if i == j {
            a[(i, j)].re.into()
        } else if i > j {
            a[(i, j)]
        } else {
            a[(j, i)].conj()
        }
    })
}

/// The inverse, if the matrix is so well conditioned that results can be compared.
fn inverse(a: &Dense) -> Option<Dense> {
    a.clone().try_inverse().filter(|inverse| size(inverse) * size(a) < 300.0)
}

fn step(rng: &mut fastrand::Rng, Term(x, first, xs): &Term, Term(y, second, ys): &Term) -> Option<Term> {
    let c = [C::from(1.5), C::from(-2.0), C::new(0.5, 1.0), C::i()][rng.usize(..4)];
    let eye = Dense::identity(N, N);
    macro_rules! steps {
        ($($program:expr, |$a:pat_param, $b:pat_param| $plain:expr;)*) => {{
            let all: &[&dyn Fn() -> Option<Term>] = &[$(&|| {
                let values = xs.iter().zip(ys).map(|($a, $b)| Some($plain)).collect::<Option<_>>()?;
                Some(Term($program, format!("[{} for x = {first}, y = {second}, c = {c}]", stringify!($program)), values))
            }),*];
            all[rng.usize(..all.len())]()
        }};
    }
    steps! {
        x.t(), |a, _| a.transpose();
        x.h(), |a, _| a.adjoint();
        x.conj(), |a, _| a.conjugate();
        -x, |a, _| -a;
        x + y, |a, b| a + b;
        x * y, |a, b| a.component_mul(b);
        x * x, |a, _| a.component_mul(a);
        x * x.conj(), |a, _| a.map(|z| z.norm_sqr().into());
        x * c, |a, _| a * c;
        x / c, |a, _| a / c;
        x * y.trace(), |a, b| a * b.trace();
        x + Matrix::eye(N) * c, |a, _| a + &eye * c;
        x.dot(y), |a, b| a * b;
        x.h().dot(x), |a, _| a.adjoint() * a;
        x.dot(&x.h()), |a, _| a * a.adjoint();
        x.t().dot(x), |a, _| a.transpose() * a;
        (x.h() * c).dot(x), |a, _| a.adjoint() * c * a;
        x.h().dot(y).dot(x), |a, b| a.adjoint() * b * a;
        x.dot(y).dot(&x.t()), |a, b| a * b * a.transpose();
        x + x.h(), |a, _| a + a.adjoint();
        x + x.t(), |a, _| a + a.transpose();
        x.re().to_complex(), |a, _| a.map(|z| z.re.into());
        x.im().to_complex(), |a, _| a.map(|z| z.im.into());
        x.abs().to_complex(), |a, _| a.map(|z| z.norm().into());
        Matrix::from_diagonal(&x.diagonal(0), 0), |a, _| Dense::from_diagonal(&a.diagonal());
        x.assume(Structure::Hermitian), |a, _| hermitian(a);
        x.assume(Structure::Symmetric), |a, _| Dense::from_fn(N, N, |i, j| a[(i.max(j), i.min(j))]);
        x.assume(Structure::Lower), |a, _| a.lower_triangle();
        x.solve(y), |a, b| inverse(a)? * b;
        x.t().solve(y), |a, b| inverse(a)?.transpose() * b;
        y.dot(&x.inv()), |a, b| b * inverse(a)?;
        y.h().dot(&x.inv()).dot(y), |a, b| b.adjoint() * inverse(a)? * b;
        y * x.t().det(), |a, b| inverse(a).map(|_| b * a.determinant())?;
        { let (q, r) = x.qr(); q.dot(&r).solve(y) }, |a, b| inverse(a)? * b;
        { let (p, l, u) = x.lu(); p.dot(&l).dot(&u).solve(y) }, |a, b| inverse(a)? * b;
        { let l = (x.h().dot(x) + Matrix::eye(N)).cholesky(); l.dot(&l.h()).solve(y) }, |a, b| inverse(&(a.adjoint() * a + &eye))? * b;
    }
}

fn draw(seed: u64) -> Term {
    let mut rng = fastrand::Rng::with_seed(seed);
    let input = |k: u64| random(2 * seed + k, N, N);
    let mut terms: Vec<Term> = [0, 1].map(|k| Term(matrix(&input(k)), format!("in{k}"), input(k))).into();
    while terms.len() < 7 {
        let (x, y) = (terms.len() - 1 - rng.usize(..4) / 3, rng.usize(..terms.len()));
        // A result that has cancelled away has no digits to compare.
        let has_digits = |term: &Term| term.2.iter().all(|a| (1e-3..1e4).contains(&size(a)));
        terms.extend(step(&mut rng, &terms[x], &terms[y]).filter(has_digits));
    }
    terms.remove(6)
}

fn run(seeds: std::ops::Range<u64>, devices: &[(String, fusemat::Device)]) {
    for seed in seeds {
        let Term(program, text, expected) = draw(seed);
        for (name, device) in devices {
            let found = systems(
                &device
                    .eval(&program)
                    .unwrap_or_else(|error| panic!("seed {seed} on {name}: {error}: {text}")),
            );
            let is_close = |s: usize| size(&(&found[s] - &expected[s])) <= 1e-9 * size(&expected[s]);
            assert!((0..SYSTEMS).all(is_close), "seed {seed} on {name}: {text}");
        }
    }
}

#[test]
#[ignore = "slow"]
fn random_programs_agree_with_nalgebra() {
    run(0..150, &settings("interpreter", &internals::interpreter())[..2]);
    run(
        150..156,
        &compiled_devices().map(|device| (format!("{device:?}"), device.clone())).collect::<Vec<_>>(),
    );
}

#[test]
#[ignore = "on request: takes minutes in a release build"]
fn on_request_five_thousand_complex_programs() {
    run(0..5000, &settings("interpreter", &internals::interpreter()));
}
