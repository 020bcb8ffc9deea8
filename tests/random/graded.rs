//! Rewriting on graded and badly scaled data: as accurate as the formula as written, and with the same failures.
//!
//! Each program is built twice from one seed, in `f32` and, as the reference, in `f64`. Its systems are one problem,
//! shaken in the last bits, so that their largest error does not depend on luck. One more holds a NaN or an infinity.

use fastrand::Rng;
use fusemat::ndarray::{Array3, ArrayD, Axis, Slice};
use fusemat::{Device, Matrix, Real, Structure, internals};

use crate::draw::real;

const SHAKEN: usize = 8;
/// How many times the error as written the error after rewriting may be.
const FACTOR: f64 = 32.0;

struct Grower<T> {
    rng: Rng,
    n: usize,
    /// The matrices that have been solved with, to be solved with again.
    systems: Vec<Matrix<T>>,
    /// Those of them that are proved semidefinite, and so take Cholesky once they are rewritten.
    grams: Vec<Matrix<T>>,
}

impl<T: Real> Grower<T> {
    fn power(&mut self, most: f64) -> f64 {
        10f64.powf(most * (2.0 * self.rng.f64() - 1.0))
    }

    /// A well-conditioned matrix, whose rows, columns or both are then scaled over several decades.
    fn input(&mut self, rows: usize, cols: usize) -> Matrix<T> {
        let [down, across] = [(); 2].map(|()| [0.0, 0.0, 1.0, 3.0][self.rng.usize(..4)]);
        let [down, across] = [(rows, down), (cols, across)]
            .map(|(len, most)| (0..len).map(|_| self.power(most)).collect::<Vec<_>>());
        let (whole, shift) = (self.power(2.0), self.rng.usize(..2));
        let one = Array3::from_shape_fn((1, rows, cols), |(_, i, j)| {
            let lift = if (i + shift) % rows == j { 2.0 } else { 0.0 };
            (2.0 * self.rng.f64() - 1.0 + lift) * down[i] * across[j] * whole
        });
        let mut all = Array3::from_shape_fn((SHAKEN + 1, rows, cols), |(_, i, j)| {
            real::<T>(f64::from((one[[0, i, j]] * (1.0 + 1e-6 * self.rng.f64())) as f32))
        });
        if self.rng.usize(..4) == 0 {
            let bad = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][self.rng.usize(..3)];
            all[[SHAKEN, self.rng.usize(..rows), self.rng.usize(..cols)]] = real(bad);
        }
        Matrix::new(all)
    }

    fn diagonal(&mut self) -> Matrix<T> {
        Matrix::from_diagonal(&self.input(self.n, 1).col(0), 0)
    }

    /// A square matrix to solve with.
    fn system(&mut self) -> Matrix<T> {
        if let Some(earlier) = self.rng.choice(&self.systems).filter(|_| self.rng.bool()) {
            return if self.rng.bool() { earlier.t() } else { earlier.clone() };
        }
        let a = self.input(self.n, self.n);
        let a = match self.rng.usize(..11) {
            0 => self.diagonal().dot(&a),
            1 => a.dot(&self.diagonal()),
            2 => {
                let gram = a.t().dot(&a) + self.diagonal().abs();
                self.grams.push(gram.clone());
                gram
            }
            3 => a.dot(&self.input(self.n, self.n)),
            4 => {
                let l = a.assume(Structure::Lower);
                l.dot(&l.t())
            }
            5 => a.qr().0,
            6 => a * real::<T>(self.power(4.0) as f32 as f64),
            7 => a.assume(Structure::Upper),
            _ => a,
        };
        self.systems.push(a.clone());
        a
    }

    /// A matrix of n rows.
    fn any(&mut self, cols: usize, depth: usize) -> Matrix<T> {
        let (n, Some(below)) = (self.n, depth.checked_sub(1)) else { return self.input(self.n, cols) };
        let x = self.any(cols, below);
        match self.rng.usize(..13) {
            0 | 1 => self.any(n, below).dot(&x),
            2 => self.any(n, below).t().dot(&x),
            3 => self.any(n, below).dot(&self.any(n, 0)).opaque().dot(&x),
            4 => x - self.any(cols, below),
            5 => x * real::<T>(self.power(4.0) as f32 as f64),
            6 => x / self.input(1, 1).sum(),
            7 => self.diagonal().dot(&x),
            8 => (Matrix::eye(n) - self.any(n, 0).dot(&self.any(n, 0))).dot(&x),
            9 => x * self.any(cols, 0),
            10 => self.system().inv().dot(&x),
            _ => self.system().solve(&x),
        }
    }
}

/// The two outputs of a program, and its Gram matrices.
fn grow<T: Real>(seed: u64) -> ([Matrix<T>; 2], Vec<Matrix<T>>) {
    let mut rng = Rng::with_seed(seed);
    let n = [2, 3, 4, 6][rng.usize(..4)];
    let columns = [(); 2].map(|()| [1, 1, 2, n][rng.usize(..4)]);
    let mut grower = Grower::<T> { rng, n, systems: Vec::new(), grams: Vec::new() };
    (columns.map(|cols| grower.any(cols, 2)), grower.grams)
}

/// Whether LU, in `f32`, gets not one digit of the inverse of some Gram matrix. Cholesky may report that.
fn has_singular_gram(seed: u64) -> bool {
    let device = internals::interpreter().with_rewriting(false);
    grow::<f32>(seed).1.iter().zip(grow::<f64>(seed).1).any(|(single, double)| {
        let ((found, exact), _) = device.eval_partial((&single.inv().cast::<f64>(), &double.inv())).unwrap();
        largest_shaken(&(found - &exact)) > 0.5 * largest_shaken(&exact)
    })
}

/// Each output's values, and the systems in which it failed.
fn run<T: Real>(seed: u64, device: &Device) -> [(ArrayD<f64>, Vec<usize>); 2] {
    let ([a, b], _) = grow::<T>(seed);
    let (values, status) = device.eval_partial((&a, &b)).unwrap();
    let failed = |output| status.failures().filter(|f| f.output() == output).map(|f| f.index()[0]).collect();
    [(values.0, 0), (values.1, 1)].map(|(x, output)| (x.mapv(|x| x.to_f64().unwrap()), failed(output)))
}

fn largest_shaken(x: &ArrayD<f64>) -> f64 {
    let sizes = x.slice_axis(Axis(0), Slice::from(..SHAKEN));
    sizes.fold(0.0, |most, x| if x.is_nan() { f64::INFINITY } else { most.max(x.abs()) })
}

/// How many outputs were compared, and how many of those have a failure.
fn check(seed: u64, device: &Device) -> Result<[usize; 2], String> {
    let exact = run::<f64>(seed, &internals::interpreter().with_rewriting(false));
    let (on, off) = (run::<f32>(seed, device), run::<f32>(seed, &device.with_rewriting(false)));
    let mut counts = [0, 0];
    for (output, ((exact, _), ((on, failed_on), (off, failed_off)))) in
        exact.iter().zip(on.iter().zip(&off)).enumerate()
    {
        let (size, [error_on, error_off]) =
            (largest_shaken(exact), [on, off].map(|x| largest_shaken(&(x - exact))));
        // Nothing is promised of a problem that is singular to working precision, or near the ends of the range.
        if error_off > 1e-3 * size || !(1e-20..1e20).contains(&size) {
            continue;
        }
        if failed_on != failed_off {
            // A larger term of a sum can hide such a problem from the test above.
            if failed_off.iter().all(|system| failed_on.contains(system)) && has_singular_gram(seed) {
                continue;
            }
            return Err(format!("seed {seed}, output {output}: {failed_on:?} fail, not {failed_off:?}"));
        }
        if error_on > FACTOR * error_off.max(f64::from(f32::EPSILON) * size) {
            return Err(format!(
                "seed {seed}, output {output}: errors {:e} and {:e}",
                error_on / size,
                error_off / size
            ));
        }
        counts = [counts[0] + 1, counts[1] + failed_on.len()];
    }
    Ok(counts)
}

fn check_all(seeds: std::ops::Range<u64>, device: &Device) -> [usize; 2] {
    let outcomes: Vec<_> = crate::seeds_or(seeds).map(|seed| check(seed, device)).collect();
    let faults: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.clone().err()).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    outcomes.iter().flatten().fold([0, 0], |sum, counts| [sum[0] + counts[0], sum[1] + counts[1]])
}

#[test]
fn rewriting_keeps_accuracy_and_failures() {
    let [compared, failed] = check_all(0..60, &internals::interpreter());
    assert!(compared > 90 && failed > 10, "{compared} outputs were compared, and {failed} had a failure");
    check_all(0..3, &Device::cpu());
}

#[test]
fn a_gram_matrix_that_is_singular_to_working_precision_may_fail() {
    assert!(has_singular_gram(8914) && check(8914, &internals::interpreter()).is_ok());
    assert!((0..60).filter(|seed| has_singular_gram(*seed)).count() < 6);
}

#[test]
#[ignore = "on request: takes minutes in a release build"]
fn on_request_ten_thousand_graded_programs() {
    println!("outputs compared, and with failures: {:?}", check_all(0..10_000, &internals::interpreter()));
}
