//! Seeded random programs of smooth operations on 2×2 matrices, in which values are shared and loops nest.

use fastrand::Rng;
use fusemat::ndarray::ArrayD;
use fusemat::{Matrix, Structure, Vector, iterate, repeat, scan, scan_back};

use crate::harness::*;

/// The last of `len` operations, each on the values before it. A seed gives the same program at every call.
fn program(seed: u64, len: usize, values: &[M]) -> M {
    let (mut rng, mut values) = (Rng::with_seed(seed), values.to_vec());
    for _ in 0..len {
        let [a, b] = [values.len() - 1, rng.usize(..values.len())].map(|k| values[k].clone());
        let (inner, in_loop) = (rng.u64(..), len < 4);
        let body = |p: &M, x: &M| program(inner, 2, &[b.clone(), x.clone(), p.clone()]);
        let (dominant, gram) = (a.tanh() + Matrix::eye(2) * 3.0, a.dot(&a.t()) + Matrix::eye(2));
        let value = match rng.usize(..if in_loop { 15 } else { 20 }) {
            0 => &a * &b - a.t(),
            1 => a.dot(&b).sin(),
            2 => &b / (a.norm() + 1.0),
            3 => dominant.solve(&b),
            4 => b.dot(&dominant.inv()) * dominant.det().ln(),
            5 => gram.assume(Structure::PositiveDefinite).solve(&b),
            6 => gram.cholesky() + &b,
            7 => dominant.qr().1.dot(&b).tanh(),
            8 => a.gt(0.1).select((&a - 0.05).sqrt(), &b),
            9 => a.sum().gt(0.1).select(&b * a.sum().ln(), b.cos()),
            10 => Matrix::from_diagonal(&a.col(1), 0).dot(&b) + b.row(0).outer(&a.diagonal(0)),
            11 => a.maximum(&b * 0.9 + 0.01) * b.trace().cos(),
            12 => {
                Matrix::from_scalars(&[&[&a.row(0).at(1), &b.sum()], &[&a.trace(), &a.row(1).at(1)]]).atan()
            }
            13 => a.assume(Structure::Lower) * &b + dominant.assume(Structure::Upper).solve(&a),
            14 => (a.tanh() * 0.5).expm() - Matrix::from_diagonal(&gram.eigh().0.ln(), 0),
            15 => (&a * &b).sum_batch().sin() + a,
            16 => repeat(rng.usize(1..4), a.clone(), |_, p| body(p, &a).tanh()),
            17 => iterate(6, &a + 2.0, |p| p.sum().lt(2.0), |p| p * 0.6 + body(p, &a).sin() * 0.1).0,
            choice => {
                let step = |v: &Vector<f64>, row: &Vector<f64>| {
                    let next = body(&v.outer(row), &a).tanh().dot(row);
                    (next.clone(), next + v)
                };
                let rows = (&a + &b).to_rows();
                Matrix::from_rows(
                    &if choice == 18 { scan(a.col(0), rows, step) } else { scan_back(a.col(0), rows, step) }
                        .1,
                )
            }
        };
        values.push(value);
    }
    values.pop().unwrap()
}

/// Checks the program of each seed.
fn agree(seeds: std::ops::Range<u64>, check: fn(&[ArrayD<f64>], Function)) {
    for seed in seeds {
        println!("seed {seed}");
        check(&[entries(seed, &[2, 2]), entries(seed + 1, &[3, 2, 2])], &|x| vec![program(seed, 4, x)]);
    }
}

#[test]
fn random_programs() {
    agree(0..8, once);
}

#[test]
#[ignore = "on request: takes minutes"]
fn on_request_many_random_programs() {
    agree(0..100, twice);
    agree(100..120, compiled);
}
