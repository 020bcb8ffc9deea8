//! Each rule has a case where it fires, and a near miss where it must not.

use std::collections::BTreeSet;

use fusemat::ndarray::array;
use fusemat::{Algorithm, Device, FailureKind, Matrix, Scalar, Structure, Vector, internals};

use crate::common;
use crate::harness::{Given, M, assert_agrees, chain, plan};

fn boxed(x: Scalar<f64>) -> M {
    Matrix::from_scalars(&[&[&x]])
}

/// A rule, a program that it shapes, and a similar one that it must not.
fn cases() -> Vec<(&'static str, M, M)> {
    let g = Given::new(2);
    let [a, b, c] = ["A", "B", "C"].map(|name| g.matrix(name, 3, 3));
    let (tall, wide, x, i) = (g.matrix("X", 3, 1), g.matrix("Y", 1, 3), g.column("x", 3), g.eye(3));
    let (s, symmetric, t) = (g.definite("S", 3), a.assume(Structure::Symmetric), g.band("T", 3, -1, 1));
    let (p, q, thin) = (a.lu().0, a.qr().0, tall.qr().0);
    let (zero, l) = (Matrix::zeros(6, 6), g.lower("L", 3));
    let blocks = |corner: &M| Matrix::block(&[&[&a, corner], &[&zero, &b]]).solve(&g.column("b", 6));
    let long = |last: &M| chain(&[&a, &b, &c, &b, &a, &c, &c, &a, &b, last]);
    let weighted = |w: Vector<f64>| chain(&[&wide, &Matrix::from_diagonal(&w, 0), &wide.t()]).solve(&wide);
    let v = g.around(2.0, 6);
    let column = |m: M| m.col(1).as_column();
    let z = Matrix::from_parts(&a, &b);
    let hermitian = z.assume(Structure::Hermitian);
    vec![
        ("conjugate-twice", (z.conj().conj().dot(&z) + z.dot(&z)).re(), (z.conj().dot(&z) + z.dot(&z)).re()),
        ("hermitian-adjoint", (hermitian.h() * &z).re(), (z.h() * &z).re()),
        ("transpose-twice", a.t().t() + &b, a.t() + &b),
        ("symmetric-transpose", symmetric.t() + &b, a.t() + &b),
        ("transpose-product", a.dot(&b) + b.t().dot(&a.t()), a.dot(&b) + a.t().dot(&b.t())),
        ("transpose-inverse", l.inv() + l.t().inv(), a.inv() + a.t().inv()),
        ("shared-lu", a.solve(&x) + a.t().solve(&x), a.lu().2.dot(&a.t().solve(&x))),
        ("transpose-elementwise", (&a + &b) * (a.t() + b.t()), (&a - &b) * (b.t() - a.t())),
        ("transpose-determinant", boxed(l.det() + l.t().det()), boxed(a.det() + a.t().det())),
        ("gram", tall.t().dot(&tall), tall.t().dot(&wide.t())),
        ("congruence", chain(&[&wide, &symmetric, &wide.t()]), chain(&[&wide, &a, &wide.t()])),
        (
            "symmetric-part",
            chain(&[&wide, &(&a + a.t()), &wide.t()]),
            chain(&[&wide, &(&a - a.t()), &wide.t()]),
        ),
        ("square", weighted(&v * &v), weighted(&v * g.around(2.0, 6))),
        ("solve", a.inv().dot(&x), a.inv() * &b),
        ("solve-transposed", x.t().dot(&a.inv()), a.inv().dot(&x)),
        ("definite-solve", (&s + &i).solve(&x), (&s * 9.0 - &i).solve(&x)),
        ("dominant-solve", t.assume(Structure::DiagonallyDominant).dot(&i).solve(&x), t.dot(&i).solve(&x)),
        ("cholesky-halves", chain(&[&b.t(), &s.inv(), &b]), chain(&[&b.t(), &symmetric.inv(), &b])),
        ("explicit-inverse", (g.definite("S", 5) + g.eye(5)).inv(), (&s + &i).solve(&x)),
        ("inverse-of-product", l.dot(&q).solve(&x), l.dot(&b).solve(&x)),
        ("permutation-inverse", p.dot(&l).solve(&x), (&p * 2.0).solve(&x)),
        ("orthogonal-inverse", q.solve(&x), (thin.dot(&thin.t()) + &i).solve(&x)),
        ("block-diagonal", blocks(&zero), blocks(&c)),
        ("chain-order", chain(&[&a, &b, &x]), (&a * &b).dot(&x)),
        ("long-chain-order", long(&x), long(&c)),
        ("identity", a.dot(&i), a.dot(&(&i + &i))),
        ("one-triangle", a.dot(&a.t()), a.dot(&a)),
        ("sign", (-a.dot(&b)).dot(&x), (a.dot(&b) * -1.0).dot(&x)),
        ("low-rank-update", (&i - tall.dot(&wide)).dot(&c), (&b - tall.dot(&wide)).dot(&c)),
        ("trace-of-product", boxed(a.dot(&b).trace()), boxed(a.dot(&b).diagonal(0).max())),
        ("other-diagonal", a.dot(&tall).diagonal(-3).as_column(), (&a * &b).diagonal(2).as_column()),
        ("diagonal-of-product", a.dot(&b).diagonal(0).as_column(), a.solve(&b).diagonal(0).as_column()),
        ("part-of-product", column(a.dot(&b)), column(a.dot(&b)) * a.dot(&b).sum()),
        ("part-of-elementwise", column(&a + &b), column(&a + &b) * (&a + &b).sum()),
        ("part-of-transpose", column((&a + &b).t()), column(a.t())),
        ("part-of-inverse", column(a.inv()), a.inv().diagonal(0).as_column()),
    ]
}

#[test]
fn each_rule_fires_and_misses_nearly() {
    let (cases, device) = (cases(), internals::interpreter());
    assert_eq!(cases.iter().map(|case| case.0).collect::<BTreeSet<_>>(), internals::rewriter::rules());
    let mut faults = Vec::new();
    for (rule, hit, miss) in cases {
        for (program, fires) in [([hit], true), ([miss], false)] {
            let planned = plan(&device, &program);
            if planned.rules().contains(&rule) != fires {
                faults.push(format!("{rule} should {}fire in\n{planned}", if fires { "" } else { "not " }));
            }
            assert_agrees(&device, &program, &program, rule);
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn checks_of_results_are_not_cancelled() {
    let g = Given::new(2);
    let (a, x, device) = (g.matrix("A", 3, 3), g.column("x", 3), Device::cpu());
    let count = |program: M, algorithm| {
        plan(&device, &[program]).algorithms().iter().filter(|listed| **listed == algorithm).count()
    };
    let (p, l, u) = a.lu();
    assert_eq!(count(a.inv().inv(), Algorithm::Inverse), 2);
    assert_eq!(count(a.dot(&a.inv()), Algorithm::Lu), 1);
    assert_eq!(count(a.dot(&a.solve(&x)) - &x, Algorithm::Lu), 1);
    assert_eq!(count(chain(&[&p, &l, &u]) - &a, Algorithm::Lu), 1);
    assert_eq!(plan(&device, &[g.matrix("X", 3, 2).lstsq(&x)]).algorithms(), [Algorithm::Qr]);
    // Distribution would save a product here, and could lose every digit.
    assert!(plan(&device, &[(&a + g.matrix("B", 3, 3)).dot(&x)]).rules().is_empty());
}

#[test]
fn a_solve_stays_a_solve_beside_the_inverse() {
    let g = Given::new(2);
    let (a, b) = (g.matrix("A", 3, 3), g.matrix("B", 3, 3));
    let text = plan(&Device::cpu(), &[a.inv(), a.solve(&b), a.inv().dot(&b.t())]).to_string();
    let rewritten = crate::harness::section(&text, "Rewritten").join("\n");
    assert!(rewritten.matches("solve(").count() == 2 && !rewritten.contains('@'), "{text}");
}

#[test]
fn a_scale_that_keeps_a_product_in_range_stays() {
    let (a, x) = (Matrix::new(array![[3e200, 4e200], [0.0, 1e200]]), Vector::new(array![1e200, 1e200]));
    common::check(&(&a * 1e-200).dot(&x), &array![7e200, 1e200], 8.0);
    common::check(&(&a / a.max()).dot(&x), &array![1.75e200, 0.25e200], 8.0);
}

/// A precise measurement leaves a variance near its own, which is far below the rounding of P.
#[test]
fn josephs_form_keeps_its_accuracy() {
    let g = Given::new(4);
    let (p, r) = (g.definite("P", 2), 1e-14);
    let h = g.eye(2).submatrix(0..1, 0..8) + Matrix::zeros(1, 8);
    let k = chain(&[&p, &h.t(), &(chain(&[&h, &p, &h.t()]) + r).inv()]);
    let damping = g.eye(2) - k.dot(&h);
    let posterior = chain(&[&damping, &p, &damping.t()]) + k.dot(&k.t()) * r;
    assert!(Device::cpu().plan(&posterior).unwrap().rules().contains(&"low-rank-update"));
    for posterior in common::unstack(&internals::interpreter().eval(&posterior).unwrap()) {
        assert!((posterior[(0, 0)] / r - 1.0).abs() < 1e-9, "{:e}", posterior[(0, 0)]);
    }
}

#[test]
fn symmetrising_gives_exact_symmetry() {
    let x = Given::new(2).definite("S", 4).inv();
    let [plain, mean] = [x.clone(), &x * 0.5 + x.t() * 0.5]
        .map(|x| common::unstack(&internals::interpreter().eval(&x).unwrap()));
    assert!(plain.iter().any(|x| *x != x.transpose()), "the inverse has nothing to remove");
    assert!(mean.iter().all(|x| *x == x.transpose()));
}

#[test]
fn failures_survive_rewriting() {
    let a = Matrix::new(array![[[2.0, 0.0], [0.0, 4.0]], [[1.0, 2.0], [2.0, 4.0]]]);
    let (b, singular) = (Matrix::new(array![[0.0, 1.0], [1.0, 0.0]]), [(&[1][..], FailureKind::Singular)]);
    let (x, nan) = (Vector::new(array![2.0, 8.0]), f64::NAN);
    common::check_partial(&a.dot(&b).inv().dot(&x), &array![[2.0, 1.0], [nan, nan]], 8.0, &singular);
    common::check_partial(&a.inv().col(1), &array![[0.0, 0.25], [nan, nan]], 8.0, &singular);

    let q = Matrix::new(array![[[1.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [nan, 1.0]]]).qr().0;
    let not_finite = [(&[1][..], FailureKind::NotFinite)];
    common::check_partial(&q.solve(&x).norm(), &array![68f64.sqrt(), nan], 8.0, &not_finite);
}
