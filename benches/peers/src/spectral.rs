//! Eigenvalues and singular values. All the vectors are computed and stored; the values come first, in order.

use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::svd::{self, ComputeSvdVectors::Thin};
use faer::{MatMut, MatRef, Par};
use nalgebra::SMatrix;

use crate::{Peer, batched};

macro_rules! small {
    ($n:expr, $shape:expr, |$a:ident, $out:ident| $body:block) => {
        match $n {
            3 => Some(small!(@ 3, $shape, $a, $out, $body)),
            8 => Some(small!(@ 8, $shape, $a, $out, $body)),
            _ => None,
        }
    };
    (@ $n:literal, $shape:expr, $a:ident, $out:ident, $body:block) => {
        batched("nalgebra", $shape, || (), |(), [a], $out| {
            let $a = SMatrix::<f64, $n, $n>::from_column_slice(a);
            $body
        })
    };
}

pub fn eigh(n: usize) -> Vec<Peer<f64>> {
    let shape = ([n * n], n + n * n);
    let scratch = move || {
        MemBuffer::new(self_adjoint_evd_scratch::<f64>(
            n,
            ComputeEigenvectors::Yes,
            Par::Seq,
            Default::default(),
        ))
    };
    let faer = batched("faer", shape, scratch, move |scratch, [a], out| {
        let (w, v) = out.split_at_mut(n);
        let (a, v) = (MatRef::from_column_major_slice(a, n, n), MatMut::from_column_major_slice_mut(v, n, n));
        self_adjoint_evd(
            a,
            DiagMut::from_slice_mut(w),
            Some(v),
            Par::Seq,
            MemStack::new(scratch),
            Default::default(),
        )
        .unwrap();
    });
    // nalgebra does not sort; only its values are sorted here, which spares it a little.
    let nalgebra = small!(n, shape, |a, out| {
        let (found, (w, v)) = (a.symmetric_eigen(), out.split_at_mut(a.nrows()));
        w.copy_from_slice(found.eigenvalues.as_slice());
        w.sort_unstable_by(f64::total_cmp);
        v.copy_from_slice(found.eigenvectors.as_slice());
    });
    [faer].into_iter().chain(nalgebra).collect()
}

pub fn svd(n: usize) -> Vec<Peer<f64>> {
    let shape = ([n * n], n + 2 * n * n);
    let scratch =
        move || MemBuffer::new(svd::svd_scratch::<f64>(n, n, Thin, Thin, Par::Seq, Default::default()));
    let faer = batched("faer", shape, scratch, move |scratch, [a], out| {
        let (s, vectors) = out.split_at_mut(n);
        let (u, v) = vectors.split_at_mut(n * n);
        let [u, v] = [u, v].map(|vectors| Some(MatMut::from_column_major_slice_mut(vectors, n, n)));
        let a = MatRef::from_column_major_slice(a, n, n);
        svd::svd(a, DiagMut::from_slice_mut(s), u, v, Par::Seq, MemStack::new(scratch), Default::default())
            .unwrap();
    });
    let nalgebra = small!(n, shape, |a, out| {
        let (found, (s, vectors)) = (a.svd(true, true), out.split_at_mut(a.nrows()));
        s.copy_from_slice(found.singular_values.as_slice());
        vectors[..a.len()].copy_from_slice(found.u.unwrap().as_slice());
        vectors[a.len()..].copy_from_slice(found.v_t.unwrap().as_slice());
    });
    [faer].into_iter().chain(nalgebra).collect()
}
