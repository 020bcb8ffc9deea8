//! Programs that move between batch axes and cores, gather and scatter: splines and clusters.

use std::f64::consts::TAU;

use fusemat::ndarray::{ArcArray, ArrayD, IxDyn};
use fusemat::{Matrix, Scalar, Structure, Vector};
use nalgebra::{DMatrixView, DMatrixViewMut, Matrix3, Vector3};
use rayon::prelude::*;

use super::{Contest, evaluating};
use crate::data::random;

const POINTS: usize = 100_000;

pub fn shared(seed: u64, shape: &[usize]) -> ArcArray<f64, IxDyn> {
    random::<f64>(seed, shape).into_shared()
}

/// Piecewise cubics, each with its own knots.
pub fn splines() -> Contest {
    let [count, knots, points] = [10_000, 64, 128];
    let jitter = random::<f64>(1, &[count, knots]);
    let starts = ArrayD::from_shape_fn(jitter.raw_dim(), |at| at[1] as f64 + 0.4 * jitter[at]).into_shared();
    let (cubics, x) =
        (shared(2, &[count, knots, 4]), (random::<f64>(3, &[count, points]) * 31.0 + 32.0).into_shared());

    let (at, own) = (Scalar::new(x.clone()), Vector::new(starts.clone()).insert_batch_axis(1));
    let piece = (own.searchsorted(&at) - 1).maximum(0);
    let (t, c) =
        (at - own.to_elements().take(&piece), Vector::new(cubics.clone()).insert_batch_axis(1).take(&piece));
    let ours = evaluating(((c.at(3) * &t + c.at(2)) * &t + c.at(1)) * &t + c.at(0));

    let peer = move |results: &mut [f64]| {
        let [starts, cubics, x] = [&starts, &cubics, &x].map(|array| array.as_slice().unwrap());
        results.par_chunks_mut(points).enumerate().for_each(|(spline, results)| {
            let starts = &starts[spline * knots..][..knots];
            for (y, x) in results.iter_mut().zip(&x[spline * points..]) {
                let piece = starts.partition_point(|start| start < x).saturating_sub(1);
                let (t, c) = (x - starts[piece], &cubics[4 * (spline * knots + piece)..][..4]);
                *y = ((c[3] * t + c[2]) * t + c[1]) * t + c[0];
            }
        });
    };
    Contest {
        ours,
        peers: vec![("a loop under rayon", Box::new(peer))],
        entries: [count * (5 * knots + points), count * points],
    }
}

/// The sum of what `add` makes of each point, in `len` numbers.
fn totals(points: &[f64], len: usize, add: impl Fn(&mut [f64], Vector3<f64>) + Sync) -> Vec<f64> {
    let part = |points: &[f64]| {
        let mut totals = vec![0.0; len];
        points.chunks(3).for_each(|point| add(&mut totals, Vector3::from_column_slice(point)));
        totals
    };
    points
        .par_chunks(3 * 4096)
        .map(part)
        .reduce_with(|a, b| a.iter().zip(b).map(|(a, b)| a + b).collect())
        .unwrap()
}

pub fn kmeans(k: usize) -> Contest {
    let (points, centres) = (shared(1, &[POINTS, 3]), shared(2, &[k, 3]));
    let x = Vector::new(points.clone());
    let offsets = x.insert_batch_axis(1) - Vector::new(centres.clone());
    let labels = Vector::from_elements(&offsets.dot(&offsets)).argmin();
    let ours = evaluating(x.scatter_add(&labels, k) / Scalar::from(1.0).scatter_add(&labels, k));

    let peer = move |results: &mut [f64]| {
        let centres: Vec<_> = centres.as_slice().unwrap().chunks(3).map(Vector3::from_column_slice).collect();
        let sums = totals(points.as_slice().unwrap(), 4 * k, |sums, x| {
            let distances = centres.iter().map(|centre| (x - centre).norm_squared()).enumerate();
            let nearest =
                distances.fold((0, f64::INFINITY), |best, own| if own.1 < best.1 { own } else { best }).0;
            sums[4 * nearest..].iter_mut().zip([x.x, x.y, x.z, 1.0]).for_each(|(sum, term)| *sum += term);
        });
        results
            .iter_mut()
            .enumerate()
            .for_each(|(at, mean)| *mean = sums[at / 3 * 4 + at % 3] / sums[at / 3 * 4 + 3]);
    };
    Contest { ours, peers: vec![("nalgebra under rayon", Box::new(peer))], entries: [3 * POINTS, 3 * k] }
}

/// A step of expectation and maximisation. For each component it gives the new mean and covariance side by side.
pub fn mixture() -> Contest {
    const K: usize = 8;
    let (points, means) = (shared(1, &[POINTS, 3]), shared(2, &[K, 3]));
    let spreads =
        ArrayD::from_shape_fn(
            &[K, 3, 3][..],
            |at| if at[1] == at[2] { 0.2 + 0.05 * at[0] as f64 } else { 0.05 },
        );

    let (x, spread) = (
        Vector::new(points.clone()).insert_batch_axis(1),
        Matrix::new(&spreads).assume(Structure::PositiveDefinite),
    );
    let offsets = &x - Vector::new(means.clone());
    let logs =
        (offsets.dot(&spread.inv().opaque().dot(&offsets)) + spread.slogdet().1 + 3.0 * TAU.ln()) * -0.5;
    let odds = (&logs - logs.max_batch_axis(1).insert_batch_axis(1)).exp();
    let shares = &odds / odds.sum_batch_axis(1).insert_batch_axis(1);
    let total = shares.sum_batch_axis(0);
    let mean = (&x * &shares).sum_batch_axis(0) / &total;
    let covariance = (x.outer(&x) * &shares).sum_batch_axis(0) / &total - mean.outer(&mean);
    let ours = evaluating(Vector::concat(&[&mean, &covariance.flatten()]));

    let peer = move |results: &mut [f64]| {
        let components: [_; K] = std::array::from_fn(|k| {
            let spread = Matrix3::from_column_slice(&spreads.as_slice().unwrap()[9 * k..][..9]);
            let mean = Vector3::from_column_slice(&means.as_slice().unwrap()[3 * k..][..3]);
            (mean, spread.try_inverse().unwrap(), spread.determinant().ln() + 3.0 * TAU.ln())
        });
        let sums = totals(points.as_slice().unwrap(), 13 * K, |sums, x| {
            let logs =
                components.map(|(mean, inverse, log)| -0.5 * ((x - mean).dot(&(inverse * (x - mean))) + log));
            let most = logs.into_iter().fold(f64::MIN, f64::max);
            let (odds, square) = (logs.map(|log| (log - most).exp()), x * x.transpose());
            let all: f64 = odds.iter().sum();
            for (sums, odds) in sums.chunks_mut(13).zip(odds) {
                let share = odds / all;
                sums[0] += share;
                sums[1..4].iter_mut().zip(x.as_slice()).for_each(|(sum, term)| *sum += share * term);
                sums[4..].iter_mut().zip(square.as_slice()).for_each(|(sum, term)| *sum += share * term);
            }
        });
        for (results, sums) in results.chunks_mut(12).zip(sums.chunks(13)) {
            let mean = Vector3::from_column_slice(&sums[1..4]) / sums[0];
            results[..3].copy_from_slice(mean.as_slice());
            results[3..].copy_from_slice(
                (Matrix3::from_column_slice(&sums[4..]) / sums[0] - mean * mean.transpose()).as_slice(),
            );
        }
    };
    Contest { ours, peers: vec![("nalgebra under rayon", Box::new(peer))], entries: [3 * POINTS, 12 * K] }
}

/// One matrix times each of many vectors.
pub fn shared_matrix() -> Contest {
    let [n, count] = [256, 10_000];
    let (a, x) = (shared(1, &[n, n]), shared(2, &[count, n]));
    let ours = evaluating(Matrix::new(a.clone()).dot(&Vector::new(x.clone())));
    let peer = move |results: &mut [f64]| {
        let a = DMatrixView::from_slice(a.as_slice().unwrap(), n, n).transpose();
        results.par_chunks_mut(500 * n).zip(x.as_slice().unwrap().par_chunks(500 * n)).for_each(|(y, x)| {
            DMatrixViewMut::from_slice(y, n, 500).gemm(1.0, &a, &DMatrixView::from_slice(x, n, 500), 0.0)
        });
    };
    Contest {
        ours,
        peers: vec![("nalgebra's gemm under rayon", Box::new(peer))],
        entries: [n * (n + count), n * count],
    }
}
