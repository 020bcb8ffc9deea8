//! Complex solves, MMSE detection, and the eigenvalues of real matrices.

use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{ComputeEigenvectors::No, evd_real, evd_scratch};
use faer::{MatRef, Par};
use nalgebra::{Complex, Const, DimMin, SMatrix, SVector};

use crate::{Peer, batched, rows, spread};

type C = Complex<f64>;

fn eliminate<const N: usize>(a: &[C], b: &[C], x: &mut [C]) {
    let (mut a, [mut b]) = (rows::<C, N, N>(a), rows::<C, 1, N>(b));
    for k in 0..N {
        let p = (k..N).fold(k, |p, i| if a[i][k].l1_norm() > a[p][k].l1_norm() { i } else { p });
        a.swap(k, p);
        b.swap(k, p);
        a[k][k] = a[k][k].inv();
        let (above, below) = a.split_at_mut(k + 1);
        for (i, row) in (k + 1..).zip(below) {
            let l = row[k] * above[k][k];
            (k + 1..N).for_each(|j| row[j] -= l * above[k][j]);
            let product = l * b[k];
            b[i] -= product;
        }
    }
    for k in (0..N).rev() {
        x[k] = b[k] * a[k][k];
        (0..k).for_each(|i| b[i] -= a[i][k] * x[k]);
    }
}

/// Pivoted solves, from inputs (A, b).
pub fn solve<const N: usize>() -> Vec<Peer<C>>
where
    Const<N>: DimMin<Const<N>, Output = Const<N>>,
{
    let by_nalgebra = |(): &mut (), [a, b]: [&[C]; 2], x: &mut [C]| {
        let mut b = SVector::<C, N>::from_column_slice(b);
        SMatrix::<C, N, N>::from_row_slice(a).lu().solve_mut(&mut b);
        x.copy_from_slice(b.as_slice());
    };
    vec![
        batched("plain", ([N * N, N], N), || (), |(), [a, b], x| eliminate::<N>(a, b, x)),
        batched("nalgebra", ([N * N, N], N), || (), by_nalgebra),
        crate::solve::faer(N, Par::Seq),
    ]
}

/// (HᴴH + noise·I)⁻¹·Hᴴy by Cholesky, from inputs (H, y).
pub fn detect<const M: usize, const N: usize>(noise: f64) -> Vec<Peer<C>> {
    let by_nalgebra = move |(): &mut (), [h, y]: [&[C]; 2], x: &mut [C]| {
        let (h, y) = (SMatrix::<C, M, N>::from_row_slice(h), SVector::<C, M>::from_column_slice(y));
        let entry = |i: usize, j: usize| match i < j {
            true => C::ZERO,
            false => h.column(i).dotc(&h.column(j)) + if i == j { noise } else { 0.0 },
        };
        let factors = SMatrix::<C, N, N>::from_fn(entry).cholesky().expect("it is definite");
        x.copy_from_slice(factors.solve(&h.ad_mul(&y)).as_slice());
    };
    vec![batched("nalgebra", ([M * N, M], N), || (), by_nalgebra)]
}

/// Writes the sorted eigenvalues of each real matrix.
pub type Eigenvalues = Box<dyn Fn(&[f64], &mut [C])>;

fn each<W>(n: usize, workspace: fn(usize) -> W, system: fn(&mut W, &[f64], &mut [C])) -> Eigenvalues
where
    W: 'static,
{
    Box::new(move |all, values| {
        spread(values, n, &|first, values| {
            let mut workspace = workspace(n);
            for (a, w) in all[first * n * n..].chunks(n * n).zip(values.chunks_mut(n)) {
                system(&mut workspace, a, w);
                w.sort_unstable_by(|x, y| x.re.total_cmp(&y.re).then(x.im.total_cmp(&y.im)));
            }
        })
    })
}

/// Each takes the transpose, which is column-major as it lies.
pub fn eigenvalues(n: usize) -> Vec<(&'static str, Eigenvalues)> {
    let by_nalgebra: fn(&mut (), &[f64], &mut [C]) = match n {
        4 => |(), a, w| {
            w.copy_from_slice(SMatrix::<f64, 4, 4>::from_column_slice(a).complex_eigenvalues().as_slice())
        },
        _ => |(), a, w| {
            w.copy_from_slice(SMatrix::<f64, 12, 12>::from_column_slice(a).complex_eigenvalues().as_slice())
        },
    };
    let workspace =
        |n| (MemBuffer::new(evd_scratch::<f64>(n, No, No, Par::Seq, Default::default())), vec![0.0; 2 * n]);
    let by_faer = each(n, workspace, |(scratch, parts), a, w| {
        let (re, im) = parts.split_at_mut(w.len());
        let (a, stack) = (MatRef::from_column_major_slice(a, w.len(), w.len()), MemStack::new(scratch));
        evd_real(
            a,
            DiagMut::from_slice_mut(re),
            DiagMut::from_slice_mut(im),
            None,
            None,
            Par::Seq,
            stack,
            Default::default(),
        )
        .expect("it converges");
        w.iter_mut().zip(re.iter().zip(&*im)).for_each(|(w, (re, im))| *w = C::new(*re, *im));
    });
    vec![("nalgebra", each(n, |_| (), by_nalgebra)), ("faer", by_faer)]
}
