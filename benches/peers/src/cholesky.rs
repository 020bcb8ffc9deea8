//! Cholesky factors. The input is symmetric, so its rows serve as its columns; the output is L, with its zeros.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::{Mat, MatRef, Par};
use nalgebra::{RealField, SMatrix};

use crate::{Number, Peer, batched, rows};

fn store<T: RealField>(l: &mut [T], n: usize, entry: impl Fn(usize, usize) -> T) {
    for (i, row) in l.chunks_exact_mut(n).enumerate() {
        (0..n).for_each(|j| row[j] = if j <= i { entry(i, j) } else { T::zero() });
    }
}

/// Finds Lᵀ, a row at a time: each is a sum of the rows above it, which stays in registers.
fn transposed_factor<T: RealField + Copy, const N: usize>(a: &[T]) -> [[T; N]; N] {
    let mut u = rows::<T, N, N>(a);
    for i in 0..N {
        // Short rows are updated whole, and long ones from a multiple of 8, so that loops run in whole vectors.
        let (mut row, first) = (u[i], if N <= 32 { 0 } else { i / 8 * 8 });
        (0..i).for_each(|k| (first..N).for_each(|j| row[j] = (-u[k][i]).mul_add(u[k][j], row[j])));
        let scale = row[i].sqrt().recip();
        (first..N).for_each(|j| u[i][j] = row[j] * scale);
    }
    u
}

fn plain<T: Number, const N: usize>() -> Peer<T> {
    batched(
        "plain",
        ([N * N], N * N),
        || (),
        |(), [a], l| {
            let u = transposed_factor::<T, N>(a);
            store(l, N, |i, j| u[j][i]);
        },
    )
}

fn nalgebra<T: Number, const N: usize>() -> Peer<T> {
    batched(
        "nalgebra",
        ([N * N], N * N),
        || (),
        |(), [a], l| {
            let factor = SMatrix::<T, N, N>::from_column_slice(a).cholesky().unwrap().unpack_dirty();
            store(l, N, |i, j| factor[(i, j)]);
        },
    )
}

fn faer<T: Number>(n: usize) -> Peer<T> {
    let scratch = cholesky_in_place_scratch::<T>(n, Par::Seq, Default::default());
    let workspace = move || (Mat::<T>::zeros(n, n), MemBuffer::new(scratch));
    batched("faer", ([n * n], n * n), workspace, move |(factor, scratch), [a], l| {
        factor.copy_from_triangular_lower(MatRef::from_column_major_slice(a, n, n));
        let stack = MemStack::new(scratch);
        cholesky_in_place(factor.as_mut(), Default::default(), Par::Seq, stack, Default::default()).unwrap();
        store(l, n, |i, j| factor[(i, j)]);
    })
}

pub(crate) fn factor<T: Number>(n: usize) -> Vec<Peer<T>> {
    let fixed = [with_orders!(fixed!(plain, n,)), fixed!(nalgebra, n, 2, 3, 4, 8)];
    fixed.into_iter().flatten().chain([faer(n)]).collect()
}
