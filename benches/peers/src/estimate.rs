//! Ridge regression and the Kalman update, each with one Cholesky factorisation and no inverse.

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt;
use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use nalgebra::{SMatrix, SMatrixView, SVector, SVectorView};

use crate::{Peer, batched, ldl_solve, rows};

fn faer_cholesky_solve(mut s: MatMut<f64>, b: MatMut<f64>) {
    let mut bytes = [std::mem::MaybeUninit::uninit(); 1024];
    let stack = MemStack::new(&mut bytes);
    llt::factor::cholesky_in_place(s.as_mut(), Default::default(), Par::Seq, stack, Default::default())
        .unwrap();
    llt::solve::solve_in_place(s.as_ref(), b, Par::Seq, stack);
}

/// (AᵀA + `shift`·I)⁻¹·Aᵀb for A of 32×8, from inputs (A, b).
pub fn ridge(shift: f64) -> Vec<Peer<f64>> {
    let shape = ([256, 32], 8);
    let plain = batched(
        "plain",
        shape,
        || (),
        move |(), [a, b]: [&[f64]; 2], x| {
            let (mut gram, mut right) = ([[0.0; 8]; 8], [0.0; 8]);
            for (row, b) in a.as_chunks::<8>().0.iter().zip(b) {
                (0..8).for_each(|i| (0..8).for_each(|j| gram[i][j] = row[i].mul_add(row[j], gram[i][j])));
                (0..8).for_each(|j| right[j] = b.mul_add(row[j], right[j]));
            }
            (0..8).for_each(|i| gram[i][i] += shift);
            let mut right = right.map(|entry| [entry]);
            ldl_solve(gram, &mut right);
            x.copy_from_slice(right.as_flattened());
        },
    );
    let nalgebra = batched(
        "nalgebra",
        shape,
        || (),
        move |(), [a, b], x| {
            let at = SMatrixView::<f64, 8, 32>::from_slice(a);
            let gram = at * at.transpose() + SMatrix::<f64, 8, 8>::identity() * shift;
            x.copy_from_slice(
                gram.cholesky().unwrap().solve(&(at * SVectorView::<f64, 32>::from_slice(b))).as_slice(),
            );
        },
    );
    let faer = batched(
        "faer",
        shape,
        || Mat::zeros(8, 8),
        move |gram, [a, b], x| {
            let (at, mut x) =
                (MatRef::from_column_major_slice(a, 8, 32), MatMut::from_column_major_slice_mut(x, 8, 1));
            matmul(&mut *gram, Accum::Replace, at, at.transpose(), 1.0, Par::Seq);
            (0..8).for_each(|i| gram[(i, i)] += shift);
            matmul(x.as_mut(), Accum::Replace, at, MatRef::from_column_major_slice(b, 32, 1), 1.0, Par::Seq);
            faer_cholesky_solve(gram.as_mut(), x);
        },
    );
    vec![plain, nalgebra, faer]
}

/// The update of `n` states by half as many measurements, rounded up, from inputs (x, P, H, R, z) to outputs (x, P).
pub fn kalman(n: usize) -> Vec<Peer<f64>> {
    match n {
        2 => kalman_of::<2, 1>(),
        3 => kalman_of::<3, 2>(),
        4 => kalman_of::<4, 2>(),
        5 => kalman_of::<5, 3>(),
        6 => kalman_of::<6, 3>(),
        7 => kalman_of::<7, 4>(),
        8 => kalman_of::<8, 4>(),
        10 => kalman_of::<10, 5>(),
        12 => kalman_of::<12, 6>(),
        _ => Vec::new(),
    }
}

fn kalman_of<const N: usize, const M: usize>() -> Vec<Peer<f64>> {
    let shape = ([N, N * N, M * N, M * M, M], N + N * N);
    let plain = batched(
        "plain",
        shape,
        || (),
        |(), [x, p, h, r, z]: [&[f64]; 5], out| {
            let ([mut x], mut p, h, mut s) =
                (rows::<f64, 1, N>(x), rows::<f64, N, N>(p), rows::<f64, M, N>(h), rows::<f64, M, M>(r));
            let dot = |u: &[f64; N], v: &[f64; N]| (0..N).fold(0.0, |sum, k| u[k].mul_add(v[k], sum));
            let mut hp = [[0.0; N]; M];
            (0..M).for_each(|i| {
                (0..N).for_each(|k| (0..N).for_each(|j| hp[i][j] = h[i][k].mul_add(p[k][j], hp[i][j])))
            });
            (0..M).for_each(|i| (i..M).for_each(|j| s[i][j] += dot(&hp[i], &h[j])));
            let innovation: [f64; M] = std::array::from_fn(|i| z[i] - dot(&h[i], &x));
            let mut gain = hp;
            ldl_solve(s, &mut gain);
            for k in 0..M {
                (0..N).for_each(|j| x[j] = innovation[k].mul_add(gain[k][j], x[j]));
                (0..N).for_each(|i| (0..N).for_each(|j| p[i][j] = (-gain[k][i]).mul_add(hp[k][j], p[i][j])));
            }
            out[..N].copy_from_slice(&x);
            out[N..].copy_from_slice(p.as_flattened());
        },
    );
    // P and R are symmetric, and a row-major H is a column-major Hᵀ, so neither library transposes an input.
    let nalgebra = batched(
        "nalgebra",
        shape,
        || (),
        |(), [x, p, h, r, z], out| {
            let (x, p) =
                (SVector::<f64, N>::from_column_slice(x), SMatrix::<f64, N, N>::from_column_slice(p));
            let ht = SMatrix::<f64, N, M>::from_column_slice(h);
            let pht = p * ht;
            let s = ht.tr_mul(&pht) + SMatrix::<f64, M, M>::from_column_slice(r);
            let gain = s.cholesky().unwrap().solve(&pht.transpose());
            out[..N].copy_from_slice(
                (x + gain.tr_mul(&(SVector::<f64, M>::from_column_slice(z) - ht.tr_mul(&x)))).as_slice(),
            );
            out[N..].copy_from_slice((p - pht * gain).as_slice());
        },
    );
    let workspace = || [(N, M), (M, M), (M, N), (M, 1)].map(|(rows, cols)| Mat::<f64>::zeros(rows, cols));
    let faer = batched("faer", shape, workspace, |[pht, s, gain, innovation], [x, p, h, r, z], out| {
        let view = MatRef::from_column_major_slice;
        let (new_x, new_p) = out.split_at_mut(N);
        new_x.copy_from_slice(x);
        new_p.copy_from_slice(p);
        s.copy_from(view(r, M, M));
        innovation.copy_from(view(z, M, 1));
        matmul(&mut *pht, Accum::Replace, view(p, N, N), view(h, N, M), 1.0, Par::Seq);
        matmul(&mut *s, Accum::Add, view(h, N, M).transpose(), &*pht, 1.0, Par::Seq);
        matmul(&mut *innovation, Accum::Add, view(h, N, M).transpose(), view(x, N, 1), -1.0, Par::Seq);
        gain.copy_from(pht.transpose());
        faer_cholesky_solve(s.as_mut(), gain.as_mut());
        matmul(
            MatMut::from_column_major_slice_mut(new_x, N, 1),
            Accum::Add,
            gain.transpose(),
            &*innovation,
            1.0,
            Par::Seq,
        );
        matmul(MatMut::from_column_major_slice_mut(new_p, N, N), Accum::Add, &*pht, &*gain, -1.0, Par::Seq);
    });
    vec![plain, nalgebra, faer]
}
