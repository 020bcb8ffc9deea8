//! The programs that are held to the gates: each GPU benchmark in both precisions, and sizes between theirs.

use fusemat::ndarray::{Array1, ArrayD};
use fusemat::{
    Device, Matrix, Plan, Profile, Real, Result, Scalar, Structure, Tensor, Vector, krylov, scan, scan_back,
};

use crate::common::{definite, needing_pivots, random, stack, tensor};

type OnDevice<R> = Box<dyn Fn(&Device) -> Result<R>>;

pub struct Case {
    pub name: String,
    pub plan: OnDevice<Plan>,
    pub profile: OnDevice<Profile>,
    pub evaluate: OnDevice<()>,
    /// Its inputs and outputs, where the plan should move no more.
    pub compulsory_bytes: Option<u64>,
    /// Whether it reads or writes through indices, whose traffic is reported and not gated.
    pub gathers: bool,
}

/// A case from a name and a tuple of outputs.
macro_rules! case {
    ($name:expr, $($output:ident),+) => {
        Case {
            name: format!("{}, {}", $name, std::any::type_name::<T>()),
            plan: { $(let $output = $output.clone();)+ Box::new(move |device| device.plan(($(&$output),+))) },
            profile: { $(let $output = $output.clone();)+ Box::new(move |device| device.profile(($(&$output),+))) },
            evaluate: Box::new(move |device| device.eval(($(&$output),+)).map(drop)),
            compulsory_bytes: None,
            gathers: false,
        }
    };
}

impl Case {
    fn moving<T>(self, entries: usize) -> Case {
        Case { compulsory_bytes: Some((entries * size_of::<T>()) as u64), ..self }
    }
}

/// Enough systems of so many entries to fill a block, whatever the mapping.
fn batch(entries: usize) -> usize {
    match entries {
        ..=150 => 128,
        151..=1100 => 16,
        _ => 2,
    }
}

fn data<T: Real, const R: usize>(seed: u64, systems: usize, rows: usize, cols: usize) -> Tensor<T, R> {
    tensor(&random(seed, systems, rows, cols))
}

fn promised<T: Real>(seed: u64, systems: usize, n: usize) -> Matrix<T> {
    tensor::<T, 2>(&definite(seed, systems, n)).assume(Structure::PositiveDefinite)
}

fn family<S: Copy>(double: fn(S) -> Case, doubles: &[S], single: fn(S) -> Case, singles: &[S]) -> Vec<Case> {
    doubles.iter().map(|size| double(*size)).chain(singles.iter().map(|size| single(*size))).collect()
}

pub fn solve<T: Real>(n: usize) -> Case {
    let systems = batch(n * n);
    let a = tensor::<T, 2>(&needing_pivots(1, systems, n)).named("A");
    let x = a.inv().dot(&data::<T, 1>(2, systems, n, 1));
    case!(format!("solve, n = {n}"), x).moving::<T>(systems * (n * n + 2 * n))
}

pub fn solves() -> Vec<Case> {
    family(
        solve::<f64>,
        &[3, 4, 8, 9, 16, 17, 20, 32, 33, 47, 54, 64],
        solve::<f32>,
        &[4, 8, 11, 16, 32, 47, 64],
    )
}

fn cholesky<T: Real>(n: usize) -> Case {
    let l = tensor::<T, 2>(&definite(3, batch(n * n), n)).cholesky();
    case!(format!("Cholesky, n = {n}"), l)
}

pub fn choleskys() -> Vec<Case> {
    family(cholesky::<f64>, &[10, 16, 17, 32, 45, 64], cholesky::<f32>, &[16, 23, 32, 64])
}

/// The solve and Cholesky at each order that a sub-warp or a small block takes.
pub fn every_order() -> Vec<Case> {
    let orders: Vec<usize> = (9..=64).collect();
    let families =
        [(solve::<f64> as fn(_) -> _, solve::<f32> as fn(_) -> _), (cholesky::<f64>, cholesky::<f32>)];
    families.into_iter().flat_map(|(double, single)| family(double, &orders, single, &orders)).collect()
}

fn factors<T: Real>(n: usize) -> Case {
    let (p, l, u) = data::<T, 2>(4, 1, n, n).lu();
    case!(format!("LU, n = {n}"), p, l, u)
}

pub fn large_factors() -> Vec<Case> {
    family(factors::<f64>, &[512], factors::<f32>, &[256])
}

/// The blocked kernels that take too long to count in every run.
pub fn more_large_factors() -> Vec<Case> {
    vec![factors::<f64>(256), factors::<f32>(512), cholesky::<f64>(200)]
}

fn gemm<T: Real>((m, k, n): (usize, usize, usize)) -> Case {
    let (a, b, c) = (long::<T, 2>(28, [k, m]), long::<T, 2>(29, [k, n]), long::<T, 2>(30, [m, n]));
    let sum = a.t().dot(&b) + c * T::from(0.5).unwrap();
    case!(format!("gemm, {m}x{k} by {k}x{n}"), sum)
}

pub fn gemms() -> Vec<Case> {
    vec![gemm::<f32>((200, 40, 200))]
}

fn ridge<T: Real>((rows, cols): (usize, usize)) -> Case {
    let systems = batch(rows * cols);
    let (a, b): (Matrix<T>, Vector<T>) = (data(5, systems, rows, cols), data(6, systems, rows, 1));
    let gram = a.t().dot(&a) + Matrix::eye(cols) * T::from(0.1).unwrap();
    let x = gram.inv().dot(&a.t()).dot(&b);
    case!(format!("ridge, {rows}x{cols}"), x).moving::<T>(systems * (rows * cols + rows + cols))
}

pub fn ridges() -> Vec<Case> {
    family(ridge::<f64>, &[(32, 8), (10, 3), (50, 13)], ridge::<f32>, &[(32, 8), (21, 5)])
}

fn kalman<T: Real>((n, m): (usize, usize)) -> Case {
    let systems = batch(n * n);
    let (p, r, h) =
        (promised::<T>(7, systems, n), promised::<T>(8, systems, m), data::<T, 2>(9, systems, m, n));
    let (x, z): (Vector<T>, Vector<T>) = (data(10, systems, n, 1), data(11, systems, m, 1));
    let gain = p.dot(&h.t()).dot(&(h.dot(&p).dot(&h.t()) + r).inv());
    let mean = &x + gain.dot(&(z - h.dot(&x)));
    let covariance = (Matrix::eye(n) - gain.dot(&h)).dot(&p);
    let entries = 2 * (n * n + n) + m * (n + m + 1);
    case!(format!("Kalman update, {n} states, {m} measurements"), mean, covariance)
        .moving::<T>(systems * entries)
}

pub fn kalman_updates() -> Vec<Case> {
    family(kalman::<f64>, &[(8, 4), (4, 2), (15, 6)], kalman::<f32>, &[(8, 4), (6, 3)])
}

/// All of A, B, C and two products are live during the solve.
fn crowded<T: Real>(n: usize) -> Case {
    let systems = batch(n * n);
    let a = tensor::<T, 2>(&needing_pivots(12, systems, n));
    let (b, c): (Matrix<T>, Matrix<T>) = (data(13, systems, n, n), data(14, systems, n, n));
    let product = b.dot(&c);
    let x = a.solve(&(&product + &c)).dot(&b) - product.dot(&a) + c.t();
    case!(format!("several live matrices, n = {n}"), x)
}

pub fn several_live_matrices() -> Vec<Case> {
    family(crowded::<f64>, &[3, 7, 15, 31, 63], crowded::<f32>, &[5, 21, 47])
}

/// Routines with long bodies, at orders near the most that one thread holds.
pub fn spectral() -> Vec<Case> {
    type T = f64;
    let square = |n: usize| data::<T, 2>(27, batch(n * n), n, n);
    let ((w, v), (u, s, vt), (q, r)) = (square(5).eigh(), square(5).svd(), square(9).qr());
    let (exponential, (w8, v8), (u8, s8, vt8)) = (square(3).expm(), square(8).eigh(), square(8).svd());
    vec![
        case!("eigh, n = 5", w, v),
        case!("svd, n = 5", u, s, vt),
        case!("eigh, n = 8", w8, v8),
        case!("svd, n = 8", u8, s8, vt8),
        case!("QR, n = 9", q, r),
        case!("expm, n = 3", exponential),
    ]
}

/// `interleaved` systems lie side by side, entry by entry.
fn tridiagonal<T: Real>((n, interleaved): (usize, bool)) -> Case {
    let systems = if n <= 128 { 128 } else { 16 };
    let diagonal = |seed: u64, shift: f64| {
        let values = stack(&random(seed, systems, n, 1), 1).mapv(|x| T::from(x + shift).unwrap());
        Vector::new(if interleaved {
            values.t().as_standard_layout().into_owned().reversed_axes()
        } else {
            values
        })
    };
    let a = Matrix::tridiagonal(&diagonal(15, 0.0), &diagonal(16, 4.0), &diagonal(17, 0.0));
    let x = a.assume(Structure::DiagonallyDominant).solve(&diagonal(18, 0.0));
    let layout = if interleaved { "interleaved" } else { "contiguous" };
    case!(format!("tridiagonal, n = {n}, {layout}"), x).moving::<T>(systems * 5 * n)
}

pub fn tridiagonals() -> Vec<Case> {
    let doubles = [(64, false), (150, false), (1024, false), (64, true), (1024, true)];
    family(tridiagonal::<f64>, &doubles, tridiagonal::<f32>, &[(64, false), (1024, false), (512, true)])
}

/// One system, with no batch axis.
fn long<T: Real, const R: usize>(seed: u64, shape: [usize; R]) -> Tensor<T, R> {
    let mut rng = fastrand::Rng::with_seed(seed);
    Tensor::new(ArrayD::from_shape_simple_fn(&shape[..], || T::from(2.0 * rng.f32() - 1.0).unwrap()))
}

fn blas_1_chain<T: Real>(n: usize) -> Case {
    let ([x, p, r, q], step) = ([19, 20, 21, 22].map(|seed| long::<T, 1>(seed, [n])), T::from(0.5).unwrap());
    let (x, r) = (x + p * step, r - q * step);
    let squares = r.dot(&r);
    case!(format!("BLAS-1 chain, n = {n}"), x, r, squares)
}

fn norm<T: Real>(n: usize) -> Case {
    let length = long::<T, 1>(23, [n]).norm();
    case!(format!("nrm2, n = {n}"), length)
}

pub fn long_vectors() -> Vec<Case> {
    let chains = family(blas_1_chain::<f64>, &[100_003], blas_1_chain::<f32>, &[100_003]);
    chains.into_iter().chain(family(norm::<f64>, &[100_003], norm::<f32>, &[100_003])).collect()
}

fn gemv<T: Real>((rows, cols, transposed): (usize, usize, bool)) -> Case {
    let a = long::<T, 2>(24, [rows, cols]);
    let y = if transposed { a.t().dot(&long::<T, 1>(25, [rows])) } else { a.dot(&long::<T, 1>(25, [cols])) };
    case!(format!("gemv, {rows}x{cols}{}", if transposed { ", transposed" } else { "" }), y)
}

pub fn gemvs() -> Vec<Case> {
    let shapes = [(65_536, 4), (4096, 64), (1000, 1000), (64, 4096), (4, 65_536)];
    let shapes: Vec<_> =
        shapes.iter().flat_map(|&(rows, cols)| [(rows, cols, false), (rows, cols, true)]).collect();
    family(gemv::<f64>, &shapes, gemv::<f32>, &[shapes[0], shapes[1], shapes[8]])
}

fn bicg<T: Real>(n: usize) -> Case {
    let columns = |i: usize| [i.checked_sub(100), i.checked_sub(1), Some(i), Some(i + 1).filter(|j| *j < n)];
    let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for (i, row) in (0..n).map(columns).enumerate() {
        indices.extend(row.iter().flatten());
        values.extend(row.iter().flatten().map(|j| T::from(if *j == i { 1000.0 } else { -1.0 }).unwrap()));
        indptr.push(indices.len());
    }
    let a = Matrix::csr(n, n, &indptr, &indices, &Vector::new(Array1::from(values)));
    let x = krylov::bicg(&a, &long::<T, 1>(26, [n]), &krylov::Settings::new().max_iterations(4)).x;
    Case { gathers: true, ..case!(format!("BiCG, n = {n}"), x) }
}

pub fn sparse() -> Vec<Case> {
    family(bicg::<f64>, &[20_000], bicg::<f32>, &[20_000])
}

/// A running sum, whose steps are single entries.
fn running_sum<T: Real>(steps: usize) -> Case {
    let x = Scalar::new(stack(&random(31, 64, steps, 1), 1).mapv(|x| T::from(x).unwrap()));
    let (_, sums) = scan(Scalar::from(T::zero()), x, |sum, x| (sum + x, sum + x));
    case!(format!("running sum, {steps} steps"), sums).moving::<T>(2 * 64 * steps)
}

/// A Kalman filter with half as many measurements as states, some of them missing, and its smoother.
fn smoother<T: Real>(n: usize) -> Case {
    let (systems, steps, m) = (32, 27, n / 2);
    let z = stack(&random(32, systems * steps, m, 1), 1)
        .mapv(|z| if z > 0.9 { T::nan() } else { T::from(z).unwrap() });
    let z = Vector::new(z.into_shape_with_order((systems, steps, m)).unwrap());
    let (f, h) = (data::<T, 2>(33, systems, n, n) * T::from(0.5).unwrap(), data::<T, 2>(34, systems, m, n));
    let ahead = |p: &Matrix<T>| (f.dot(p).dot(&f.t()) + Matrix::eye(n)).assume(Structure::PositiveDefinite);
    let ((x, _), filtered) = scan((Vector::zeros(n), Matrix::eye(n)), z, |(x, p), z| {
        let (x, p, seen) = (f.dot(x), ahead(p), z.is_finite().all());
        let gain = p.dot(&h.t()).dot(&(h.dot(&p).dot(&h.t()) + Matrix::eye(m)).inv());
        let next =
            (seen.select(&x + gain.dot(&(z - h.dot(&x))), &x), seen.select(&p - gain.dot(&h).dot(&p), &p));
        (next.clone(), next)
    });
    let (_, means) = scan_back(f.dot(&x), filtered, |later, (x, p)| {
        let mean = x + p.dot(&f.t()).dot(&ahead(p).solve(&(later - f.dot(x))));
        (mean.clone(), mean)
    });
    case!(format!("smoother, {n} states"), means)
}

pub fn series() -> Vec<Case> {
    vec![running_sum::<f64>(67), running_sum::<f32>(100), smoother::<f64>(4), smoother::<f32>(4)]
}

/// Kernels that gather, scatter, or loop over a short batch axis.
pub fn indexed() -> Vec<Case> {
    type T = f64;
    let (x, centres) = (data::<T, 1>(35, 4096, 3, 1), data::<T, 1>(36, 8, 3, 1));
    let offsets = x.insert_batch_axis(1) - &centres;
    let labels = Vector::from_elements(&offsets.dot(&offsets)).argmin();
    let (nearest, sums) = (&x - centres.take(&labels), x.scatter_add(&labels, 8));
    let points = data::<T, 2>(37, 128 * 4, 3, 4).reshape_batch(&[128, 4]);
    let quadrature = points.t().dot(&points).sum_batch_axis(1);
    vec![
        Case { gathers: true, ..case!("offset from the nearest centre", nearest) },
        Case { gathers: true, ..case!("sums of clusters", sums) },
        case!("quadrature", quadrature),
    ]
}

pub fn complex() -> Vec<Case> {
    fn solve<T: Real>(n: usize) -> Case {
        let systems = batch(2 * n * n);
        let a =
            Matrix::from_parts(&tensor::<T, 2>(&needing_pivots(38, systems, n)), &data(39, systems, n, n));
        let x = a.solve(&Vector::from_parts(&data::<T, 1>(40, systems, n, 1), &data(41, systems, n, 1)));
        case!(format!("complex solve, n = {n}"), x).moving::<T>(2 * systems * (n * n + 2 * n))
    }
    family(solve::<f64>, &[4, 16], solve::<f32>, &[8])
}
