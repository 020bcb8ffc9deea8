//! Products, cut into blocks for threads. The blocks depend on the shapes alone, and faer multiplies each.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::prelude::ReborrowMut;
use faer::{Accum, MatMut, MatRef, Par};

use crate::{Real, Threads, matrix};

/// A task of fewer multiplications than this takes less time than it does to wake a thread.
const TASK_WORK: usize = 1 << 21;
/// faer packs the right operand and reads the left in place, so to cut the result into columns repeats no work.
/// Its widest patch has this many bytes in a row.
const PATCH_BYTES: usize = 384;
/// A block of fewer rows than half this would spend too much of its time packing.
const BLOCK_ROWS: usize = 512;

/// Where to cut `cols` independent columns that each take `work` multiplications, if it is worth it.
pub(crate) fn column_cut<T>(cols: usize, work: usize) -> Option<usize> {
    let patch = PATCH_BYTES / size_of::<T>();
    (cols > 2 * patch && cols.saturating_mul(work) > 2 * TASK_WORK)
        .then(|| (cols / 2).next_multiple_of(patch))
}

/// `c = a·b`.
pub(crate) fn set<T: Real>(c: MatMut<T>, a: MatRef<T>, b: MatRef<T>, threads: Threads) {
    whole(c, (Accum::Replace, T::one()), a, b, threads);
}

/// `c += a·b`.
pub(crate) fn add<T: Real>(c: MatMut<T>, a: MatRef<T>, b: MatRef<T>, threads: Threads) {
    whole(c, (Accum::Add, T::one()), a, b, threads);
}

/// `c -= a·b`.
pub(crate) fn subtract<T: Real>(c: MatMut<T>, a: MatRef<T>, b: MatRef<T>, threads: Threads) {
    whole(c, (Accum::Add, -T::one()), a, b, threads);
}

/// `c = a·b`, which is known to be symmetric, and comes out exactly so.
pub(crate) fn set_symmetric<T: Real>(mut c: MatMut<T>, a: MatRef<T>, b: MatRef<T>, threads: Threads) {
    lower(c.rb_mut(), (Accum::Replace, T::one()), a, b, threads);
    matrix::mirror(c, threads);
}

/// `c = factor·a·b` or `c += factor·a·b`, in the lower triangle of `c` only.
pub(crate) fn lower<T: Real>(c: MatMut<T>, how: (Accum, T), a: MatRef<T>, b: MatRef<T>, threads: Threads) {
    let Some(cut) = column_cut::<T>(c.ncols(), c.nrows() * a.ncols() / 2) else {
        let (part, all) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
        return triangular::matmul(c, part, how.0, a, all, b, all, how.1, Par::Seq);
    };
    let ((first, _, below, second), a, b) =
        (c.split_at_mut(cut, cut), a.split_at_row(cut), b.split_at_col(cut));
    threads.join(
        || whole(below, how, a.1, b.0, threads),
        || threads.join(|| lower(first, how, a.0, b.0, threads), || lower(second, how, a.1, b.1, threads)),
    );
}

fn whole<T: Real>(c: MatMut<T>, how: (Accum, T), a: MatRef<T>, b: MatRef<T>, threads: Threads) {
    let (rows, cols) = c.shape();
    if c.col_stride() > c.row_stride() {
        whole(c.transpose_mut(), how, b.transpose(), a.transpose(), threads);
    } else if let Some(cut) = column_cut::<T>(cols, rows * a.ncols()) {
        let (c, b) = (c.split_at_col_mut(cut), b.split_at_col(cut));
        threads.join(|| whole(c.0, how, a, b.0, threads), || whole(c.1, how, a, b.1, threads));
    } else if rows > BLOCK_ROWS && (rows * a.ncols()).saturating_mul(cols.max(8)) > 2 * TASK_WORK {
        let cut = (rows / 2).next_multiple_of(8);
        let (c, a) = (c.split_at_row_mut(cut), a.split_at_row(cut));
        threads.join(|| whole(c.0, how, a.0, b, threads), || whole(c.1, how, a.1, b, threads));
    } else {
        matmul(c, how.0, a, b, how.1, Par::Seq);
    }
}
