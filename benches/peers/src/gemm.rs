//! Products of square matrices, from inputs (A, B). Cᵀ = Bᵀ·Aᵀ is column-major as it lies.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use crate::{Peer, batched};

pub fn faer(n: usize) -> Peer<f64> {
    let product = move |(): &mut (), operands: [&[f64]; 2], c: &mut [f64]| {
        let [a, b] = operands.map(|entries| MatRef::from_column_major_slice(entries, n, n));
        matmul(MatMut::from_column_major_slice_mut(c, n, n), Accum::Replace, b, a, 1.0, Par::Seq);
    };
    batched("faer", ([n * n; 2], n * n), || (), product)
}
