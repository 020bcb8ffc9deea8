//! An implicit step of diffusion along each axis of a cube in turn.

use fusemat::{Matrix, Scalar, Structure, Vector};
use rayon::prelude::*;

use super::{Contest, evaluating};
use crate::data::random;

const N: usize = 160;
const RATIO: f64 = 0.4;
const DIAGONAL: f64 = 1.0 + 2.0 * RATIO;

/// Solves along the first axis of a block whose rows have `width` entries, given the reciprocals of the pivots.
fn thomas(inverses: &[f64; N], u: &mut [f64], width: usize) {
    u[..width].iter_mut().for_each(|u| *u *= inverses[0]);
    for i in 1..N {
        let (before, row) = u[(i - 1) * width..][..2 * width].split_at_mut(width);
        row.iter_mut().zip(before).for_each(|(u, before)| *u = (*u + RATIO * *before) * inverses[i]);
    }
    for i in (0..N - 1).rev() {
        let (row, after) = u[i * width..][..2 * width].split_at_mut(width);
        row.iter_mut().zip(after).for_each(|(u, after)| *u += RATIO * inverses[i] * *after);
    }
}

pub fn adi(is_periodic: bool) -> Contest {
    let grid = random::<f64>(1, &[N; 3]).into_shared();
    let (off, corner) = (Vector::ones(N) * -RATIO, |k| Matrix::from_diagonal(&(Vector::ones(1) * -RATIO), k));
    let mut a = Matrix::tridiagonal(&off, &(Vector::ones(N) * DIAGONAL), &off);
    if is_periodic {
        a = (a + corner(N as isize - 1) + corner(1 - N as isize)).assume(Structure::DiagonallyDominant);
    }
    let sweep = |u: Scalar<f64>, axis: usize| {
        a.solve(&Vector::from_elements(&u.move_batch_axis(axis, 2))).to_elements().move_batch_axis(2, axis)
    };
    let ours = evaluating((0..3).fold(Scalar::new(grid.clone()), sweep));

    // The periodic matrix is a tridiagonal one less RATIO·v·vᵀ, where v has a 1 at each end.
    let is_end = |i: usize| f64::from(is_periodic && (i == 0 || i == N - 1));
    let mut inverses = [1.0 / (DIAGONAL + RATIO * is_end(0)); N];
    (1..N).for_each(|i| inverses[i] = 1.0 / (DIAGONAL + RATIO * is_end(i) - RATIO * RATIO * inverses[i - 1]));
    let mut z: [f64; N] = std::array::from_fn(is_end);
    thomas(&inverses, &mut z, 1);
    let z = z.map(|own| own * RATIO / (1.0 - RATIO * (z[0] + z[N - 1])));
    let solve = move |u: &mut [f64], width: usize| {
        thomas(&inverses, u, width);
        if is_periodic {
            let (first, rest) = u.split_at_mut(width);
            let (inner, last) = rest.split_at_mut((N - 2) * width);
            for (row, z) in inner.chunks_mut(width).zip(&z[1..]) {
                row.iter_mut()
                    .zip(first.iter().zip(&*last))
                    .for_each(|(u, (first, last))| *u += z * (first + last));
            }
            for (first, last) in first.iter_mut().zip(last) {
                (*first, *last) = (*first + z[0] * (*first + *last), *last + z[N - 1] * (*first + *last));
            }
        }
    };
    let peer = move |u: &mut [f64]| {
        u.copy_from_slice(grid.as_slice().unwrap());
        solve(u, N * N);
        u.par_chunks_mut(N * N).for_each(|plane| solve(plane, N));
        u.par_chunks_mut(N).for_each(|line| solve(line, 1));
    };
    Contest { ours, peers: vec![("loops under rayon", Box::new(peer))], entries: [N * N * N; 2] }
}
