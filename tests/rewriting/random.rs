//! Random well-conditioned expressions: the same values, true facts, and no more arithmetic.

use fastrand::Rng;
use fusemat::ndarray::{ArrayD, IxDyn};
use fusemat::{Matrix, Structure, Vector, internals};

use crate::common::{self, Dense};
use crate::harness::{Given, M, as_written, chain, eval, plan, section};

/// Sizes, in units of two. None is a vector's.
const SIZES: [usize; 4] = [0, 1, 2, 2];

struct Grower {
    rng: Rng,
    given: Given,
    /// What has been built, to be used again.
    pool: Vec<M>,
}

impl Grower {
    fn size(&mut self) -> usize {
        SIZES[self.rng.usize(..SIZES.len())]
    }

    fn coefficient(&mut self) -> f64 {
        [-1.5, -0.5, 0.5, 2.0][self.rng.usize(..4)]
    }

    fn keep(&mut self, x: M) -> M {
        self.pool.push(x.clone());
        x
    }

    /// Any matrix of this shape, whose entries are of moderate size.
    fn any(&mut self, rows: usize, cols: usize, depth: usize) -> M {
        let shape = (self.given.size(rows), self.given.size(cols));
        let fitting: Vec<M> = self.pool.iter().filter(|x| (x.nrows(), x.ncols()) == shape).cloned().collect();
        if !fitting.is_empty() && self.rng.u8(..4) < if depth == 0 { 3 } else { 1 } {
            return fitting[self.rng.usize(..fitting.len())].clone();
        }
        let Some(below) = depth.checked_sub(1) else { return self.keep(self.given.matrix("", rows, cols)) };
        let inner = self.size();
        let x = match self.rng.u8(..17) {
            0..=3 => self.any(rows, inner, below).dot(&self.any(inner, cols, below)),
            4 => self.any(cols, rows, below).t(),
            5 => self.any(rows, cols, below) + self.any(rows, cols, below),
            6 => self.any(rows, cols, below) - self.coefficient(),
            7 => self.coefficient() * self.any(rows, cols, below),
            8 => -self.any(rows, cols, below) * self.any(rows, cols, below).tanh(),
            9 => self.regular(rows, below).solve(&self.any(rows, cols, below)),
            10 => self.any(rows, cols, below).dot(&self.regular(cols, below).inv()),
            11 => {
                let update = self.any(rows, inner, below).dot(&self.any(inner, rows, below));
                (self.given.eye(rows) - update).dot(&self.any(rows, cols, below))
            }
            12 => {
                let (row, col) = (self.rng.usize(..=4 - shape.0), self.rng.usize(..=4 - shape.1));
                self.any(2, 2, below).submatrix(row..row + shape.0, col..col + shape.1)
            }
            13 => self.any(rows, cols, below) * self.any(inner, inner, below).trace(),
            14 => Matrix::from_diagonal(&self.any(rows, rows, below).diagonal(0), 0)
                .dot(&self.any(rows, cols, 0)),
            15 if shape == (2, 1) => self.any(2, 2, below).diagonal([-2, 2][self.rng.usize(..2)]).as_column(),
            _ if rows == cols => self.structured(rows, below),
            _ => self.structured(rows, below).dot(&self.any(rows, cols, below)),
        };
        self.keep(x)
    }

    /// A square matrix of which something may be known.
    fn structured(&mut self, n: usize, depth: usize) -> M {
        let (inner, below) = (self.size(), depth.saturating_sub(1));
        let x = self.any(n, inner, below);
        match self.rng.u8(..if depth == 0 { 4 } else { 13 }) {
            0 => x.dot(&x.t()),
            1 => self.definite(n, below),
            2 => Matrix::from_diagonal(&x.col(0).abs(), 0),
            3 => self.regular(n, below),
            4 => chain(&[&x, &self.structured(inner, below), &x.t()]),
            5 => self.structured(n, below) + self.structured(n, below) * self.coefficient(),
            6 => self.structured(n, below) * self.structured(n, below),
            7 => self.coefficient() - self.structured(n, below),
            8 => self.structured(n, below).dot(&self.structured(n, below)),
            9 => self.structured(n, below).abs(),
            10 => x.sum().gt(2.0).select(self.structured(n, below), self.structured(n, below)),
            11 => self.structured(2, below).submatrix(0..self.given.size(n), 0..self.given.size(n)),
            _ => {
                let a = self.any(n, n, below);
                &a + a.t()
            }
        }
    }

    fn definite(&mut self, n: usize, depth: usize) -> M {
        let inner = self.size();
        match self.rng.u8(..if depth == 0 { 1 } else { 5 }) {
            0 => self.given.definite("", n),
            1 => {
                let x = self.any(inner, n, depth - 1).tanh();
                x.t().dot(&x) + self.given.eye(n) * 2.0
            }
            2 => self.definite(n, depth - 1).inv(),
            3 => self.definite(n, depth - 1) / 2.0 + self.definite(n, depth - 1).t(),
            _ => {
                let x = self.any(n, inner, 0).tanh();
                chain(&[&x, &self.definite(inner, depth - 1).inv(), &x.t()]) + self.definite(n, 0)
            }
        }
    }

    /// A well-conditioned square matrix.
    fn regular(&mut self, n: usize, depth: usize) -> M {
        let (g, below) = (&self.given, depth.saturating_sub(1));
        let reach = isize::from(n > 0);
        let x = match self.rng.u8(..if depth == 0 { 6 } else { 14 }) {
            0 => g.matrix("", n, n),
            1 => g.lower("", n),
            2 => g.band("", n, -reach, reach).assume(Structure::DiagonallyDominant),
            3 => g.band("", n, 0, 0),
            4 => g.shared("", n) / 4.0,
            5 => g.eye(n),
            6 | 7 => self.definite(n, depth),
            8 => self.regular(n, below).dot(&self.regular(n, below)),
            9 => self.regular(n, below).t() * self.coefficient(),
            10 => self.regular(n, below).inv(),
            11 => self.regular(n, below).qr().0,
            12 => g.shared("", n).lu().0,
            _ if n == 2 => {
                let zero = Matrix::zeros(2, 2);
                Matrix::block(&[&[&self.regular(1, below), &zero], &[&zero, &self.regular(1, below)]])
            }
            _ => Matrix::from_diagonal(&Vector::ones(g.size(n)).exp(), 0),
        };
        self.keep(x)
    }
}

/// Whether a fact, in a plan's words, holds of a matrix to rounding.
fn holds(fact: &str, a: &Dense) -> bool {
    let slack = 1e-10 * a.amax().max(1.0);
    let symmetric = || (a - a.transpose()).amax() <= slack;
    let orthogonal = || (a.transpose() * a).is_identity(slack);
    let by_rows = |a: &Dense| (0..a.nrows()).all(|i| 2.0 * a[(i, i)].abs() >= a.row(i).abs().sum() - slack);
    match fact {
        "symmetric" => symmetric(),
        "positive definite" => symmetric() && a.symmetric_eigenvalues().min() > 0.0,
        "positive semidefinite" => symmetric() && a.symmetric_eigenvalues().min() >= -slack,
        "negative definite" | "negative semidefinite" => holds(&fact.replace("negative", "positive"), &-a),
        "diagonally dominant" => by_rows(a) || by_rows(&a.transpose()),
        "orthogonal" => orthogonal(),
        "a permutation" => orthogonal() && a.iter().all(|x| *x == 0.0 || *x == 1.0),
        "positive" => a.min() > 0.0,
        "nonnegative" => a.min() >= -slack,
        "negative" => a.max() < 0.0,
        "nonpositive" => a.max() <= slack,
        _ => panic!("`{fact}` has no check"),
    }
}

fn systems(array: &ArrayD<f64>) -> Vec<Dense> {
    let core = &array.shape()[array.ndim() - 2..];
    let shape = [array.len() / (core[0] * core[1]), core[0], core[1]];
    common::unstack(&array.to_shape(IxDyn(&shape)).unwrap().to_owned())
}

/// Checks one seed's program, and gives how many facts it had and whether it was rewritten.
fn check(seed: u64) -> (usize, bool) {
    let mut grower = Grower { rng: Rng::with_seed(seed), given: Given::new(2), pool: Vec::new() };
    let (rows, cols, n) = (grower.size(), grower.size(), grower.size().max(1));
    let outputs = [grower.structured(n, 2), grower.any(rows, cols, 3), grower.any(cols, 0, 2)];
    let outputs = [0, 1, 2].map(|k| outputs[k].named(format!("out{k}")));
    let device = internals::interpreter();
    let (planned, expected) = (plan(&device, &outputs), eval(&as_written(), &outputs));
    let context = format!("seed {seed}:\n{planned}");
    assert!(planned.flops() <= plan(&as_written(), &outputs).flops(), "{context}");

    // An output may be small by cancellation, so its errors are measured against 1 at least.
    for (got, expected) in eval(&device, &outputs).iter().zip(&expected) {
        assert_eq!(got.shape(), expected.shape(), "{context}");
        let scale = expected.fold(1.0f64, |most, x| most.max(x.abs()));
        assert!(
            (got - expected).iter().all(|error| error.abs() <= 1e-10 * scale),
            "{got}\n{expected}\n{context}"
        );
    }
    let known = section(&context, "Known of the outputs");
    for line in &known {
        let (output, facts) = line.split_once(" is ").unwrap();
        for a in systems(&expected[output["out".len()..].parse::<usize>().unwrap()]) {
            facts
                .split(" and ")
                .for_each(|fact| assert!(holds(fact, &a), "{output} is not {fact}: {a}{context}"));
        }
    }
    (known.len(), !planned.rules().is_empty())
}

#[test]
#[ignore = "slow"]
fn rewriting_keeps_values_and_facts_and_adds_no_work() {
    let results: Vec<(usize, bool)> = (0..120).map(check).collect();
    assert!(results.iter().map(|(facts, _)| facts).sum::<usize>() > 80);
    assert!(results.iter().filter(|(_, rewritten)| *rewritten).count() > 80);
}

#[test]
#[ignore = "on request: takes minutes"]
fn on_request_many_more_seeds() {
    (120..1000).for_each(|seed| _ = check(seed));
}
