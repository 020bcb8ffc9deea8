//! The workloads, written as a user would write them.

use fusemat::ndarray::ArrayD;
use fusemat::{Device, Matrix, Real, Scalar, Structure, Tuning, Vector, internals, repeat};
use peers::{Peer, Precision};

use crate::data::{Input, needing_pivots, random, symmetric, systems};

type Eval<T> = Box<dyn Fn(&Device, &mut [ArrayD<T>])>;
type Impose = Box<dyn Fn(&Device, &str, &str)>;

/// Some outputs, whatever their number and ranks, and what a device can do with them.
pub struct Formula<T> {
    pub shapes: Vec<Vec<usize>>,
    pub flops: u64,
    pub eval: Eval<T>,
    pub tune: Box<dyn Fn(&Device) -> Tuning>,
    /// Sets one field of each kernel's schedule.
    pub impose: Impose,
}

macro_rules! formula {
    ($($output:ident),+) => {{
        let outputs = ($($output.clone(),)+);
        let [evaluated, tuned, imposed] = [(); 3].map(|()| outputs.clone());
        #[allow(unused_parens, reason = "one output is no tuple")]
        Formula {
            shapes: vec![$($output.shape().unwrap()),+],
            flops: Device::cpu().plan(($(&$output),+)).unwrap().flops(),
            eval: Box::new(move |device, arrays| {
                let (($($output,)+), mut arrays) = (&evaluated, arrays.iter_mut());
                device.eval_into(($($output),+), ($({ let $output = arrays.next().unwrap(); $output }),+)).unwrap();
            }),
            tune: Box::new(move |device| {
                let ($($output,)+) = &tuned;
                device.tune(($($output),+)).unwrap()
            }),
            impose: Box::new(move |device, field, value| {
                let ($($output,)+) = &imposed;
                internals::tuning::impose(device, ($($output),+), &vec![(field.into(), value.into())]).unwrap();
            }),
        }
    }};
}

pub struct Workload<T> {
    pub inputs: Vec<Input<T>>,
    pub formula: Formula<T>,
    pub peers: Vec<Peer<T>>,
    /// What times are divided by: systems, or elements.
    pub units: usize,
    /// How many of a system's output entries have one right value, and so can be compared.
    pub unique_entries: usize,
}

impl<T> Workload<T> {
    fn new(inputs: impl Into<Vec<Input<T>>>, formula: Formula<T>, peers: Vec<Peer<T>>) -> Workload<T> {
        Workload {
            inputs: inputs.into(),
            units: formula.shapes[0][0],
            formula,
            peers,
            unique_entries: usize::MAX,
        }
    }
}

impl Workload<f64> {
    /// A workload with no peer in Rust, whose outputs are a list.
    pub fn of_list(inputs: Vec<Input<f64>>, outputs: Vec<Matrix<f64>>) -> Workload<f64> {
        let [evaluated, tuned, imposed] = [(); 3].map(|()| outputs.clone());
        let formula = Formula {
            shapes: outputs.iter().map(|output| output.shape().unwrap()).collect(),
            flops: Device::cpu().plan(&outputs).unwrap().flops(),
            eval: Box::new(move |device, arrays| device.eval_into(&evaluated, arrays).unwrap()),
            tune: Box::new(move |device| device.tune(&tuned).unwrap()),
            impose: Box::new(move |device, field, value| {
                internals::tuning::impose(device, &imposed, &vec![(field.into(), value.into())]).unwrap();
            }),
        };
        Workload::new(inputs, formula, Vec::new())
    }
}

fn matrix<T: Real>(input: &Input<T>) -> Matrix<T> {
    Matrix::new(input.clone())
}

fn vector<T: Real>(input: &Input<T>) -> Vector<T> {
    Vector::new(input.clone())
}

fn solves<T: Real>(count: usize, n: usize, peers: Vec<Peer<T>>) -> Workload<T> {
    let (a, b) = (needing_pivots::<T>(1, count, n), random(2, &[count, n]));
    let x = matrix(&a).inv().dot(&vector(&b));
    Workload::new([a, b], formula!(x), peers)
}

pub fn solve<T: Real + Precision>(n: usize) -> Workload<T> {
    solves(systems::<T>(n * n + n), n, T::solve(n))
}

pub fn one_solve(n: usize) -> Workload<f64> {
    solves(1, n, peers::solve::large(n))
}

pub fn cholesky<T: Real + Precision>(n: usize) -> Workload<T> {
    let a = symmetric::<T>(1, systems::<T>(n * n), n, n + 1);
    let l = matrix(&a).cholesky();
    Workload::new([a], formula!(l), T::cholesky(n))
}

pub fn ridge() -> Workload<f64> {
    let count = systems::<f64>(288);
    let (designs, targets) = (random(1, &[count, 32, 8]), random(2, &[count, 32]));
    let a = matrix(&designs);
    let x = (a.t().dot(&a) + Matrix::eye(8) * 0.1).inv().dot(&a.t()).dot(&vector(&targets));
    Workload::new([designs, targets], formula!(x), peers::estimate::ridge(0.1))
}

/// The textbook's update of a state `x` with covariance `p` by a measurement `z`.
pub fn kalman_update(
    (x, p): (Vector<f64>, Matrix<f64>),
    h: Matrix<f64>,
    r: Matrix<f64>,
    z: Vector<f64>,
) -> (Vector<f64>, Matrix<f64>) {
    let (p, r) = (p.assume(Structure::PositiveDefinite), r.assume(Structure::PositiveDefinite));
    let k = p.dot(&h.t()).dot(&(h.dot(&p).dot(&h.t()) + r).inv());
    (&x + k.dot(&(z - h.dot(&x))), (Matrix::eye(x.len()) - k.dot(&h)).dot(&p))
}

/// The update of `n` states by half as many measurements, rounded up.
pub fn kalman(n: usize) -> Workload<f64> {
    let m = n.div_ceil(2);
    let count = systems::<f64>(n + n * n + m * n + m * m + m);
    let (x, h, z) = (random(1, &[count, n]), random(2, &[count, m, n]), random(3, &[count, m]));
    let (p, r) = (symmetric(4, count, n, n + 1), symmetric(5, count, m, m + 1));
    let (new_x, new_p) = kalman_update((vector(&x), matrix(&p)), matrix(&h), matrix(&r), vector(&z));
    Workload::new([x, p, h, r, z], formula!(new_x, new_p), peers::estimate::kalman(n))
}

pub fn cg() -> Workload<f64> {
    let count = systems::<f64>(1056);
    let (matrices, right) = (symmetric(1, count, 32, 10), random(2, &[count, 32]));
    let (a, b) = (matrix(&matrices), vector(&right));
    let (x, ..) = repeat(20, (Vector::zeros(32), b.clone(), b.clone(), b.dot(&b)), |_, (x, r, p, rho)| {
        let q = a.dot(p);
        let alpha = rho / p.dot(&q);
        let r = r - &alpha * q;
        let next = r.dot(&r);
        (x + alpha * p, r.clone(), r + &next / rho * p, next)
    });
    Workload::new([matrices, right], formula!(x), peers::vectors::cg(20))
}

pub fn chain() -> Workload<f64> {
    let (units, alpha) = (systems::<f64>(4), Scalar::from(0.3));
    let inputs = [1, 2, 3, 4].map(|seed| random::<f64>(seed, &[1, units]));
    let [x, p, r, q] = inputs.each_ref().map(vector);
    let (x, r) = (x + &alpha * p, r - &alpha * q);
    let squares = r.dot(&r);
    Workload { units, ..Workload::new(inputs, formula!(x, r, squares), peers::vectors::two_passes(0.3)) }
}

pub fn tridiagonal(n: usize, promised_dominant: bool) -> Workload<f64> {
    let mut inputs = [1, 2, 3, 4].map(|seed| random::<f64>(seed, &[systems::<f64>(4 * n), n]));
    inputs[1] += 4.0;
    let [lower, diagonal, upper, b] = inputs.each_ref().map(vector);
    let a = Matrix::tridiagonal(&lower, &diagonal, &upper);
    let x = if promised_dominant { a.assume(Structure::DiagonallyDominant) } else { a }.solve(&b);
    Workload::new(inputs, formula!(x), peers::solve::tridiagonal(n))
}

/// The peers take microseconds a system, so these have an eighth of the usual input, still far beyond the L2 cache.
fn spectral_systems(n: usize) -> usize {
    systems::<f64>(8 * n * n)
}

pub fn eigh(n: usize) -> Workload<f64> {
    let a = symmetric(1, spectral_systems(n), n, 0);
    let (w, v) = matrix(&a).eigh();
    Workload { unique_entries: n, ..Workload::new([a], formula!(w, v), peers::spectral::eigh(n)) }
}

pub fn svd(n: usize) -> Workload<f64> {
    let a = random(2, &[spectral_systems(n), n, n]);
    let (u, s, vt) = matrix(&a).svd();
    Workload { unique_entries: n, ..Workload::new([a], formula!(s, u, vt), peers::spectral::svd(n)) }
}

/// Times are for an entry of the matrix. The threads get equal shares of the systems, as faer's runs are whole ones.
pub fn gemv((m, n): (usize, usize), transposed: bool) -> Workload<f64> {
    let count = systems::<f64>(m * n).next_multiple_of(rayon::current_num_threads());
    let (a, x) = (random(1, &[count, m, n]), random(2, &[count, if transposed { m } else { n }]));
    let y = if transposed { matrix(&a).t() } else { matrix(&a) }.dot(&vector(&x));
    Workload {
        units: a.len(),
        ..Workload::new([a, x], formula!(y), peers::vectors::gemv(count, (m, n), transposed))
    }
}

/// Times are for an entry.
pub fn norm(n: usize) -> Workload<f64> {
    let x = random(1, &[systems::<f64>(n), n]);
    let norm = vector(&x).norm();
    Workload { units: x.len(), ..Workload::new([x], formula!(norm), peers::vectors::norm(n)) }
}

pub fn gemm(n: usize, peers: Vec<Peer<f64>>) -> Workload<f64> {
    let [a, b] = [1, 2].map(|seed| random(seed, &[systems::<f64>(2 * n * n), n, n]));
    let c = matrix(&a).dot(&matrix(&b));
    Workload::new([a, b], formula!(c), peers)
}

/// Cholesky of matrices that are given with zeros above the diagonal, for a peer that does not write there.
pub fn lower_cholesky(n: usize, peer: Peer<f64>) -> Workload<f64> {
    let mut a = symmetric::<f64>(1, systems::<f64>(n * n), n, n + 1);
    let entries = a.as_slice_mut().unwrap().iter_mut().enumerate();
    entries.filter(|(k, _)| k % n > k / n % n).for_each(|(_, entry)| *entry = 0.0);
    let l = matrix(&a).cholesky();
    Workload::new([a], formula!(l), vec![peer])
}

/// A few large dense systems, with no peer, and what `routine` makes of each matrix.
pub fn large(n: usize, routine: fn(&Matrix<f64>) -> Matrix<f64>) -> Workload<f64> {
    let a = symmetric::<f64>(1, ((1 << 20) / (n * n)).max(2), n, n + 1);
    let result = routine(&matrix(&a));
    Workload::new([a], formula!(result), Vec::new())
}
