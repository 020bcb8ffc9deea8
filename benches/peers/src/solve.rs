//! Dense and tridiagonal solves.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::{factor, solve};
use faer::{Mat, MatMut, MatRef, Par};
use nalgebra::{Const, DimMin, RealField, SMatrix, SVector};

use crate::{Number, Peer, batched, rows};

fn eliminate<T: RealField + Copy, const N: usize>(a: &[T], b: &[T], x: &mut [T]) {
    let (mut a, [mut b]) = (rows::<T, N, N>(a), rows::<T, 1, N>(b));
    for k in 0..N {
        let p = (k..N).fold(k, |p, i| if a[i][k].abs() > a[p][k].abs() { i } else { p });
        a.swap(k, p);
        b.swap(k, p);
        a[k][k] = a[k][k].recip();
        let ((above, below), first) = (a.split_at_mut(k + 1), (k + 1) / 8 * 8);
        for (i, row) in (k + 1..).zip(below) {
            // Updating from a multiple of 8 wastes a little, and lets the loop run in whole vectors.
            let l = -row[k] * above[k][k];
            (first..N).for_each(|j| row[j] = l.mul_add(above[k][j], row[j]));
            b[i] = l.mul_add(b[k], b[i]);
        }
    }
    for k in (0..N).rev() {
        x[k] = b[k] * a[k][k];
        (0..k).for_each(|i| b[i] = (-a[i][k]).mul_add(x[k], b[i]));
    }
}

/// faer on the transpose, which is column-major as it lies.
pub(crate) fn faer<T: faer::traits::ComplexField + Copy + 'static>(n: usize, par: Par) -> Peer<T> {
    let workspace = move || {
        let scratch = factor::lu_in_place_scratch::<usize, T>(n, n, par, Default::default());
        let scratch = scratch.or(solve::solve_transpose_in_place_scratch::<usize, T>(n, 1, par));
        (Mat::<T>::zeros(n, n), vec![0usize; n], vec![0usize; n], MemBuffer::new(scratch))
    };
    batched("faer", ([n * n, n], n), workspace, move |(lu, forward, backward, scratch), [a, b], x| {
        lu.copy_from(MatRef::from_column_major_slice(a, n, n));
        x.copy_from_slice(b);
        let stack = MemStack::new(scratch);
        let (_, p) = factor::lu_in_place(lu.as_mut(), forward, backward, par, stack, Default::default());
        solve::solve_transpose_in_place(
            lu.as_ref(),
            lu.as_ref(),
            p,
            MatMut::from_column_major_slice_mut(x, n, 1),
            par,
            stack,
        );
    })
}

fn plain<T: Number, const N: usize>() -> Peer<T> {
    batched("plain", ([N * N, N], N), || (), |(), [a, b], x| eliminate::<T, N>(a, b, x))
}

fn nalgebra<T: Number, const N: usize>() -> Peer<T>
where
    Const<N>: DimMin<Const<N>, Output = Const<N>>,
{
    batched(
        "nalgebra",
        ([N * N, N], N),
        || (),
        |(), [a, b], x| {
            let mut b = SVector::<T, N>::from_column_slice(b);
            SMatrix::<T, N, N>::from_row_slice(a).lu().solve_mut(&mut b);
            x.copy_from_slice(b.as_slice());
        },
    )
}

/// Pivoted solves of order `n`, from inputs (A, b). nalgebra is slow to build, so it has only some orders.
pub(crate) fn dense<T: Number>(n: usize) -> Vec<Peer<T>> {
    let fixed = [with_orders!(fixed!(plain, n,)), fixed!(nalgebra, n, 2, 3, 4, 8, 16, 32, 64)];
    fixed.into_iter().flatten().chain([faer(n, Par::Seq)]).collect()
}

/// One large solve, with all threads.
pub fn large(n: usize) -> Vec<Peer<f64>> {
    vec![faer(n, Par::rayon(0))]
}

/// The Thomas algorithm, from inputs (lower, diagonal, upper, b) of length `n`. Neither library has one.
pub fn tridiagonal(n: usize) -> Vec<Peer<f64>> {
    let thomas = move |c: &mut Vec<f64>, [lower, diagonal, upper, b]: [&[f64]; 4], x: &mut [f64]| {
        let (mut last_c, mut last_x) = (0.0, 0.0);
        for i in 0..n {
            let w = (-lower[i]).mul_add(last_c, diagonal[i]).recip();
            (last_c, last_x) = (upper[i] * w, (-lower[i]).mul_add(last_x, b[i]) * w);
            (c[i], x[i]) = (last_c, last_x);
        }
        for i in (0..n - 1).rev() {
            last_x = (-c[i]).mul_add(last_x, x[i]);
            x[i] = last_x;
        }
    };
    vec![batched("plain", ([n; 4], n), move || vec![0.0; n], thomas)]
}
