//! Vector work: conjugate gradients on small systems, a BLAS-1 chain, and large products and norms.

use faer::linalg::matmul::matmul;
use faer::{Accum, ColRef, MatMut, MatRef, Par};
use nalgebra::{SMatrixView, SVector};
use rayon::prelude::*;

use crate::{Peer, batched};

/// A dot product in eight running sums, so that it vectorises.
fn dot(u: &[f64], v: &[f64]) -> f64 {
    let (mut sums, ((us, u_rest), (vs, v_rest))) = ([0.0; 8], (u.as_chunks::<8>(), v.as_chunks::<8>()));
    us.iter().zip(vs).for_each(|(u, v)| (0..8).for_each(|l| sums[l] = u[l].mul_add(v[l], sums[l])));
    sums.iter().sum::<f64>() + u_rest.iter().zip(v_rest).map(|(u, v)| u * v).sum::<f64>()
}

/// `steps` steps of CG at order 32, from inputs (A, b). A is symmetric, so its rows serve as its columns.
pub fn cg(steps: usize) -> Vec<Peer<f64>> {
    let shape = ([1024, 32], 32);
    let plain = batched(
        "plain",
        shape,
        || (),
        move |(), [a, b]: [&[f64]; 2], out| {
            let mut r: [f64; 32] = b.try_into().unwrap();
            let (mut x, mut p, mut rho) = ([0.0; 32], r, dot(&r, &r));
            for _ in 0..steps {
                let mut q = [0.0; 32];
                a.as_chunks::<32>()
                    .0
                    .iter()
                    .zip(p)
                    .for_each(|(column, p)| (0..32).for_each(|i| q[i] = p.mul_add(column[i], q[i])));
                let alpha = rho / dot(&p, &q);
                (0..32)
                    .for_each(|i| (x[i], r[i]) = (alpha.mul_add(p[i], x[i]), (-alpha).mul_add(q[i], r[i])));
                let last = std::mem::replace(&mut rho, dot(&r, &r));
                (0..32).for_each(|i| p[i] = (rho / last).mul_add(p[i], r[i]));
            }
            out.copy_from_slice(&x);
        },
    );
    let nalgebra = batched(
        "nalgebra",
        shape,
        || (),
        move |(), [a, b], out| {
            let (a, mut r) =
                (SMatrixView::<f64, 32, 32>::from_slice(a), SVector::<f64, 32>::from_column_slice(b));
            let (mut x, mut p, mut rho) = (SVector::<f64, 32>::zeros(), r, r.dot(&r));
            for _ in 0..steps {
                let q = a * p;
                let alpha = rho / p.dot(&q);
                (x, r) = (x + p * alpha, r - q * alpha);
                let last = std::mem::replace(&mut rho, r.dot(&r));
                p = r + p * (rho / last);
            }
            out.copy_from_slice(x.as_slice());
        },
    );
    vec![plain, nalgebra]
}

/// x + α·p and r − α·q in one pass and r·r in a second, from inputs (x, p, r, q) to outputs (x, r, r·r).
pub fn two_passes(alpha: f64) -> Vec<Peer<f64>> {
    const RUN: usize = 1 << 16;
    let run = move |inputs: &[&[f64]], out: &mut [f64]| {
        let (x, rest) = out.split_at_mut(inputs[0].len());
        let (r, total) = rest.split_at_mut(x.len());
        x.par_chunks_mut(RUN).zip(r.par_chunks_mut(RUN)).enumerate().for_each(|(task, (new_x, new_r))| {
            let [x, p, r, q] = [0, 1, 2, 3].map(|k| &inputs[k][task * RUN..][..new_x.len()]);
            (0..x.len()).for_each(|i| {
                (new_x[i], new_r[i]) = (alpha.mul_add(p[i], x[i]), (-alpha).mul_add(q[i], r[i]))
            });
        });
        total[0] = r.par_chunks(RUN).map(|r| dot(r, r)).sum();
    };
    vec![Peer { name: "two passes", run: Box::new(run) }]
}

/// A·x or Aᵀ·x for a row-major A, from inputs (A, x). A lone system gets all the threads.
pub fn gemv(systems: usize, (m, n): (usize, usize), transposed: bool) -> Vec<Peer<f64>> {
    let (par, (inner, outer)) =
        (if systems == 1 { Par::rayon(0) } else { Par::Seq }, if transposed { (m, n) } else { (n, m) });
    let product = move |(): &mut (), [a, x]: [&[f64]; 2], y: &mut [f64]| {
        let a = MatRef::from_row_major_slice(a, m, n);
        let (x, y) =
            (MatRef::from_column_major_slice(x, inner, 1), MatMut::from_column_major_slice_mut(y, outer, 1));
        matmul(y, Accum::Replace, if transposed { a.transpose() } else { a }, x, 1.0, par);
    };
    vec![batched("faer", ([m * n, inner], outer), || (), product)]
}

/// The Euclidean norm. faer's has one thread, so a long vector is dealt out in runs.
pub fn norm(n: usize) -> Vec<Peer<f64>> {
    const RUN: usize = 1 << 20;
    let of_run = |x: &[f64]| ColRef::from_slice(x).norm_l2();
    let norm = move |(): &mut (), [x]: [&[f64]; 1], out: &mut [f64]| {
        out[0] = if n <= RUN { of_run(x) } else { x.par_chunks(RUN).map(of_run).reduce(|| 0.0, f64::hypot) };
    };
    vec![batched("faer", ([n], 1), || (), norm)]
}
