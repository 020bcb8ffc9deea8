//! Recursions along series: a smoother, a regulator and a block-tridiagonal solve.

use bytemuck::{cast_slice, cast_slice_mut};
use fusemat::ndarray::{Array2, Axis};
use fusemat::{Matrix, Real, Scalar, Structure, Vector, scan, scan_back};
use nalgebra::{Matrix2, Matrix2x4, Matrix4, Matrix5, SMatrix, Vector2, Vector4, Vector5};
use rayon::prelude::*;

use super::{Contest, evaluating};
use crate::data::{Input, random};

pub const SERIES: usize = 10_000;
pub const STEPS: usize = 500;
const HORIZON: usize = 50;

/// The same matrix, row by row.
fn constant<const R: usize, const C: usize>(matrix: SMatrix<f64, R, C>) -> Matrix<f64> {
    Matrix::new(Array2::from_shape_fn((R, C), |at| matrix[at]))
}

/// A point that moves in the plane, and the two coordinates that are observed of it.
fn model() -> (Matrix4<f64>, Matrix2x4<f64>) {
    (Matrix4::from_fn(|i, j| f64::from(i == j) + 0.1 * f64::from(i + 2 == j)), Matrix2x4::identity())
}

/// Observations of that point, of which a tenth are NaN.
pub fn observations(series: usize) -> Input<f64> {
    let mut z = random::<f64>(1, &[series, STEPS, 2]);
    z.lanes_mut(Axis(2)).into_iter().filter(|z| z[0] > 0.8).for_each(|mut z| z.fill(f64::NAN));
    z
}

pub type Estimate<T> = (Vector<T>, Matrix<T>);

/// One step of a Kalman filter with the noises Q and R: the next estimate, and −2 times the log-likelihood of `z`.
pub fn filter_step(
    (x, p): &Estimate<f64>,
    z: &Vector<f64>,
    (q, r): (&Matrix<f64>, &Matrix<f64>),
) -> (Estimate<f64>, Scalar<f64>) {
    let (f, h) = (constant(model().0), constant(model().1));
    let (x, p) = predicted(&f, q, (x, p));
    let (s, v) = ((h.dot(&p).dot(&h.t()) + r).assume(Structure::PositiveDefinite), z - h.dot(&x));
    let (gain, seen) = (p.dot(&h.t()).dot(&s.inv()), z.is_finite().all());
    let next = (seen.select(&x + gain.dot(&v), &x), seen.select(&p - gain.dot(&h).dot(&p), &p));
    (next, seen.select(s.det().ln() + v.dot(&s.solve(&v)), 0.0))
}

fn predicted<T: Real>(f: &Matrix<T>, q: &Matrix<T>, (x, p): (&Vector<T>, &Matrix<T>)) -> Estimate<T> {
    (f.dot(x), (f.dot(p).dot(&f.t()) + q).assume(Structure::PositiveDefinite))
}

/// The smoother's Q and R.
fn noises() -> (Matrix4<f64>, Matrix2<f64>) {
    (Matrix4::identity() * 0.01, Matrix2::identity() * 0.25)
}

/// The means of a Rauch–Tung–Striebel smoother.
pub fn smoothed(data: &Input<f64>) -> Vector<f64> {
    let (f, q, r) = (constant(model().0), constant(noises().0), constant(noises().1));
    let ((x, _), filtered) =
        scan((Vector::zeros(4), Matrix::eye(4)), Vector::new(data.clone()), |before, z| {
            let after = filter_step(before, z, (&q, &r)).0;
            (after.clone(), after)
        });
    let (_, means) = scan_back(f.dot(&x), filtered, |later, (x, p)| {
        let (ahead, spread) = predicted(&f, &q, (x, p));
        let mean = x + p.dot(&f.t()).dot(&spread.inv()).dot(&(later - ahead));
        (mean.clone(), mean)
    });
    means
}

pub fn smoother() -> Contest {
    let (data, (q, r)) = (observations(SERIES), noises());
    let means = smoothed(&data);
    let (f, h) = model();
    let one = move |covariances: &mut Vec<Matrix4<f64>>,
                    (means, zs): (&mut [Vector4<f64>], &[Vector2<f64>])| {
        let (mut x, mut p) = (Vector4::zeros(), Matrix4::identity());
        covariances.clear();
        for (mean, z) in means.iter_mut().zip(zs) {
            (x, p) = (f * x, f * p * f.transpose() + q);
            if z.iter().all(|z| z.is_finite()) {
                let gain = p * h.transpose() * (h * p * h.transpose() + r).try_inverse().unwrap();
                (x, p) = (x + gain * (z - h * x), p - gain * (h * p));
            }
            *mean = x;
            covariances.push(p);
        }
        for t in (0..STEPS - 1).rev() {
            let (x, p) = (means[t], covariances[t]);
            let spread = (f * p * f.transpose() + q).cholesky().unwrap();
            means[t] = x + p * (f.transpose() * spread.solve(&(means[t + 1] - f * x)));
        }
    };
    let peer = move |results: &mut [f64]| {
        let series = cast_slice(data.as_slice().unwrap()).par_chunks(STEPS);
        cast_slice_mut(results).par_chunks_mut(STEPS).zip(series).for_each_init(Vec::new, one);
    };
    Contest {
        ours: evaluating(means),
        peers: vec![("nalgebra", Box::new(peer))],
        entries: [2, 4].map(|n| SERIES * STEPS * n),
    }
}

/// A and B for each step of each system.
pub fn dynamics() -> [Input<f64>; 2] {
    const SYSTEMS: usize = 2000;
    [
        (random::<f64>(1, &[SYSTEMS, HORIZON, 12, 12]) * 0.4).into_shared(),
        random(2, &[SYSTEMS, HORIZON, 12, 4]),
    ]
}

/// Every gain of a finite-horizon linear-quadratic regulator, with Q = I and R = I/2.
pub fn gains(dynamics: &[Input<f64>; 2]) -> Matrix<f64> {
    let (_, gains) = scan_back(Matrix::eye(12), dynamics.clone().map(Matrix::new), |p, [a, b]| {
        let p = p.assume(Structure::PositiveDefinite);
        let gain = (b.t().dot(&p).dot(b) + Matrix::eye(4) * 0.5).solve(&b.t().dot(&p).dot(a));
        (Matrix::eye(12) + a.t().dot(&p).dot(&(a - b.dot(&gain))), gain)
    });
    gains
}

pub fn regulator() -> Contest {
    let dynamics = dynamics();
    let (gains, [a, b]) = (gains(&dynamics), dynamics);

    // nalgebra's matrices lie column by column, so it sees the transposes.
    type M<const R: usize, const C: usize> = SMatrix<f64, R, C>;
    let one = |((gains, a), b): ((&mut [M<12, 4>], &[M<12, 12>]), &[M<4, 12>])| {
        let mut p = M::<12, 12>::identity();
        for ((kt, at), bt) in gains.iter_mut().zip(a).zip(b).rev() {
            let (a, b, btp) = (at.transpose(), bt.transpose(), bt * p);
            let gain = (btp * b + Matrix4::identity() * 0.5).cholesky().unwrap().solve(&(btp * a));
            p = M::<12, 12>::identity() + at * p * (a - b * gain);
            p.fill_upper_triangle_with_lower_triangle();
            *kt = gain.transpose();
        }
    };
    let entries = [a.len() + b.len(), b.len()];
    let peer = move |results: &mut [f64]| {
        let (a, b) = (cast_slice(a.as_slice().unwrap()), cast_slice(b.as_slice().unwrap()));
        cast_slice_mut(results)
            .par_chunks_mut(HORIZON)
            .zip(a.par_chunks(HORIZON))
            .zip(b.par_chunks(HORIZON))
            .for_each(one);
    };
    Contest { ours: evaluating(gains), peers: vec![("nalgebra", Box::new(peer))], entries }
}

/// The block Thomas algorithm, with pivoting inside each block.
pub fn block_tridiagonal() -> Contest {
    const SYSTEMS: usize = 5000;
    const BLOCKS: usize = 64;
    let [lower, mut diagonal, upper] = [1, 2, 3].map(|seed| random::<f64>(seed, &[SYSTEMS, BLOCKS, 5, 5]));
    diagonal += &(Array2::<f64>::eye(5) * 12.0);
    let (blocks, right) = ([lower, diagonal, upper], random::<f64>(4, &[SYSTEMS, BLOCKS, 5]));
    let inputs = (blocks.clone().map(Matrix::new), Vector::new(right.clone()));
    let (_, swept) =
        scan((Matrix::zeros(5, 5), Vector::zeros(5)), inputs, |(c, y), ([lower, diagonal, upper], b)| {
            let pivot = diagonal - lower.dot(c);
            let next = (pivot.solve(upper), pivot.solve(&(b - lower.dot(y))));
            (next.clone(), next)
        });
    let (_, x) = scan_back(Vector::zeros(5), swept, |x, (c, y)| (y - c.dot(x), y - c.dot(x)));

    let entries = [3 * blocks[0].len() + right.len(), right.len()];
    let peer = move |results: &mut [f64]| {
        let [lower, diagonal, upper] =
            blocks.each_ref().map(|blocks| cast_slice::<_, Matrix5<f64>>(blocks.as_slice().unwrap()));
        let right: &[Vector5<f64>] = cast_slice(right.as_slice().unwrap());
        cast_slice_mut::<_, Vector5<f64>>(results).par_chunks_mut(BLOCKS).enumerate().for_each(
            |(system, x)| {
                let (mut swept, mut y) = ([Matrix5::zeros(); BLOCKS + 1], Vector5::zeros());
                for (k, at) in (system * BLOCKS..).take(BLOCKS).enumerate() {
                    let lower = lower[at].transpose();
                    let pivot = (diagonal[at].transpose() - lower * swept[k]).lu();
                    swept[k + 1] = pivot.solve(&upper[at].transpose()).unwrap();
                    y = pivot.solve(&(right[at] - lower * y)).unwrap();
                    x[k] = y;
                }
                (1..BLOCKS).rev().for_each(|k| x[k - 1] -= swept[k] * x[k]);
            },
        );
    };
    Contest { ours: evaluating(x), peers: vec![("nalgebra", Box::new(peer))], entries }
}
