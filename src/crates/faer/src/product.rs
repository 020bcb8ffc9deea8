//! Products, cut into blocks for threads. The blocks depend on the shapes alone, and faer multiplies each.

use faer::linalg::matmul::matmul_with_conj;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::prelude::ReborrowMut;
use faer::{Accum, Conj, MatMut, MatRef, Par};

use crate::{Field, Threads, matrix};

/// A task of fewer multiplications than this takes less time than it does to wake a thread.
const TASK_WORK: usize = 1 << 21;
/// faer packs the right operand and reads the left in place, so to cut the result into columns repeats no work.
/// Its widest patch has this many bytes in a row.
const PATCH_BYTES: usize = 384;
/// A block of fewer rows than half this would spend too much of its time packing.
const BLOCK_ROWS: usize = 512;

/// What becomes of a product, and which of its factors are conjugated first.
#[derive(Clone, Copy)]
pub(crate) struct How<T> {
    accum: Accum,
    sign: T,
    conj: [Conj; 2],
}

impl<T: Field> How<T> {
    pub(crate) fn set() -> Self {
        How { accum: Accum::Replace, sign: T::one(), conj: [Conj::No; 2] }
    }

    pub(crate) fn add() -> Self {
        How { accum: Accum::Add, ..How::set() }
    }

    pub(crate) fn subtract() -> Self {
        How { sign: -T::one(), ..How::add() }
    }

    pub(crate) fn conjugating(mut self, factor: usize) -> Self {
        self.conj[factor] = if T::IS_REAL { Conj::No } else { Conj::Yes };
        self
    }
}

/// Where to cut `cols` independent columns that each take `work` multiplications, if it is worth it.
pub(crate) fn column_cut<T>(cols: usize, work: usize) -> Option<usize> {
    let patch = PATCH_BYTES / size_of::<T>();
    (cols > 2 * patch && cols.saturating_mul(work) > 2 * TASK_WORK)
        .then(|| (cols / 2).next_multiple_of(patch))
}

/// `c = a·b`.
pub(crate) fn set<T: Field>(c: MatMut<T>, a: MatRef<T>, b: MatRef<T>, threads: Threads) {
    whole(c, How::set(), a, b, threads);
}

/// `c -= a·b`.
pub(crate) fn subtract<T: Field>(c: MatMut<T>, a: MatRef<T>, b: MatRef<T>, threads: Threads) {
    whole(c, How::subtract(), a, b, threads);
}

/// `c = a·b`, which is known to be Hermitian, and comes out exactly so.
pub(crate) fn set_symmetric<T: Field>(mut c: MatMut<T>, a: MatRef<T>, b: MatRef<T>, threads: Threads) {
    lower(c.rb_mut(), How::set(), a, b, threads);
    matrix::mirror(c, threads);
}

/// [`whole`], in the lower triangle of `c` only.
pub(crate) fn lower<T: Field>(c: MatMut<T>, how: How<T>, a: MatRef<T>, b: MatRef<T>, threads: Threads) {
    let Some(cut) = column_cut::<T>(c.ncols(), c.nrows() * a.ncols() / 2) else {
        let (part, all) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
        let How { accum, sign, conj } = how;
        return triangular::matmul_with_conj(
            c,
            part,
            accum,
            a,
            all,
            conj[0],
            b,
            all,
            conj[1],
            sign,
            Par::Seq,
        );
    };
    let ((first, _, below, second), a, b) =
        (c.split_at_mut(cut, cut), a.split_at_row(cut), b.split_at_col(cut));
    threads.join(
        || whole(below, how, a.1, b.0, threads),
        || threads.join(|| lower(first, how, a.0, b.0, threads), || lower(second, how, a.1, b.1, threads)),
    );
}

/// Writes a·b to `c`, or adds or subtracts it.
pub(crate) fn whole<T: Field>(c: MatMut<T>, how: How<T>, a: MatRef<T>, b: MatRef<T>, threads: Threads) {
    let (rows, cols) = c.shape();
    if c.col_stride() > c.row_stride() {
        let how = How { conj: [how.conj[1], how.conj[0]], ..how };
        whole(c.transpose_mut(), how, b.transpose(), a.transpose(), threads);
    } else if let Some(cut) = column_cut::<T>(cols, rows * a.ncols()) {
        let (c, b) = (c.split_at_col_mut(cut), b.split_at_col(cut));
        threads.join(|| whole(c.0, how, a, b.0, threads), || whole(c.1, how, a, b.1, threads));
    } else if rows > BLOCK_ROWS && (rows * a.ncols()).saturating_mul(cols.max(8)) > 2 * TASK_WORK {
        let cut = (rows / 2).next_multiple_of(8);
        let (c, a) = (c.split_at_row_mut(cut), a.split_at_row(cut));
        threads.join(|| whole(c.0, how, a.0, b, threads), || whole(c.1, how, a.1, b, threads));
    } else {
        matmul_with_conj(c, how.accum, a, how.conj[0], b, how.conj[1], how.sign, Par::Seq);
    }
}
