//! Matrices and vectors put together from parts.

use super::{Call, Element, Field, Matrix, Scalar, Tensor, Value, Vector};
use crate::ErrorKind;
use crate::graph::{Band, Binary, Core, Node, Op, Structure};

#[track_caller]
fn grid<'a, T: Element, const R: usize>(
    name: &'static str,
    rows: impl Iterator<Item = &'a [&'a Tensor<T, R>]> + Clone,
) -> Value {
    let parts: Vec<&Value> = rows.clone().flatten().map(|part| &part.value).collect();
    let call = Call::new(name, &parts);
    let mut lengths = rows.map(<[_]>::len);
    match lengths.next() {
        _ if parts.is_empty() => call.mistake(ErrorKind::Shape, "there are no parts"),
        Some(across) if lengths.all(|len| len == across) => call.apply_sparsely(Op::Block { across }),
        _ => call.mistake(ErrorKind::Shape, "the rows have different numbers of parts"),
    }
}

/// The band that holds those of a node's blocks that are not `zeros`, if it is a block matrix.
fn band_of_blocks(mut node: &Node) -> Option<Band> {
    while matches!(node.op, Op::Named | Op::Assume(_)) {
        node = &node.operands[0];
    }
    let Op::Block { across } = node.op else { return None };
    let (mut band, mut top, mut couples) = (Band::diagonal(0), 0, false);
    for (i, row) in node.operands.chunks(across).enumerate() {
        let mut left = 0;
        for (j, part) in row.iter().enumerate() {
            let Core { band: own, cols, .. } = part.ty.core;
            if !matches!(part.op, Op::Fill { bits: 0, .. }) && part.ty.core.stored() > 0 {
                band = band.hull(Band { low: own.low + left - top, high: own.high + left - top });
                couples |= i != j;
            }
            left += cols as isize;
        }
        top += row[0].ty.core.rows as isize;
    }
    // The rewriter solves a block diagonal matrix block by block.
    couples.then_some(band)
}

impl<T: Field> Matrix<T> {
    /// The matrix as a band, if its far blocks are `zeros` and its factors would then be a band too.
    pub(super) fn with_band_of_blocks(&self, call: Call) -> Value {
        let Ok(node) = self.value.node() else { return self.value.clone() };
        let band = band_of_blocks(node).map(|band| band.meet(node.ty.core.band));
        let is_square = node.ty.core.rows == node.ty.core.cols;
        match band.filter(|band| is_square && node.ty.core.with_band(*band).band_lu_factors().is_compact()) {
            Some(Band { low, high }) => {
                // A promise of symmetry reads the lower triangle alone.
                let upper = if node.facts.is_hermitian() { low } else { high }.unsigned_abs();
                call.step(Op::Assume(Structure::Banded { lower: low.unsigned_abs(), upper }), &[&self.value])
            }
            None => self.value.clone(),
        }
    }
}

impl<T: Element> Vector<T> {
    /// The vectors end to end.
    #[track_caller]
    pub fn concat(parts: &[&Vector<T>]) -> Self {
        grid("concat", parts.chunks(1)).typed()
    }

    /// The vector with these entries.
    #[track_caller]
    pub fn from_scalars(entries: &[&Scalar<T>]) -> Self {
        grid("from_scalars", entries.chunks(1)).typed()
    }
}

impl<T: Element> Matrix<T> {
    /// The matrix with these blocks, given row by row.
    ///
    /// ```
    /// use fusemat::{Matrix, ndarray::array};
    ///
    /// let (a, zero) = (Matrix::new(array![[2.0]]), Matrix::zeros(1, 1));
    /// let m = Matrix::block(&[&[&a, &zero], &[&Matrix::eye(1), &-&a]]);
    /// assert_eq!(m.eval()?, array![[2.0, 0.0], [1.0, -2.0]].into_dyn());
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn block(rows: &[&[&Matrix<T>]]) -> Self {
        grid("block", rows.iter().copied()).typed()
    }

    /// The matrix with these entries, given row by row.
    #[track_caller]
    pub fn from_scalars(rows: &[&[&Scalar<T>]]) -> Self {
        grid("from_scalars", rows.iter().copied()).typed()
    }
}

/// Band matrices, which take memory and time in proportion to their bands.
impl<T: Field> Matrix<T> {
    /// The square matrix with `v` on diagonal `k`, where positive is above the main one, and zero elsewhere.
    #[track_caller]
    pub fn from_diagonal(v: &Vector<T>, k: isize) -> Self {
        Call::new("from_diagonal", &[&v.value]).apply(Op::FromDiagonal(k)).typed()
    }

    /// The matrix with these three diagonals. `lower` and `upper` have length n − 1, or length n with
    /// `lower[0]` and `upper[n − 1]` ignored.
    ///
    /// ```
    /// use fusemat::{Matrix, Vector, ndarray::array};
    ///
    /// let off = -Vector::ones(2);
    /// let a = Matrix::tridiagonal(&off, &(Vector::ones(3) * 2.0), &off);
    /// assert_eq!(a.dot(&Vector::ones(3)).eval()?, array![1.0, 0.0, 1.0].into_dyn());
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn tridiagonal(lower: &Vector<T>, diag: &Vector<T>, upper: &Vector<T>) -> Self {
        let operands = [&lower.value, &diag.value, &upper.value];
        let (call, n) = (Call::new("tridiagonal", &operands), diag.len());
        if [lower, upper].iter().any(|off| off.len() != n && off.len() + 1 != n) {
            return call
                .mistake(
                    ErrorKind::Shape,
                    format!("beside a diagonal of {n}, the others need {n} entries or one fewer"),
                )
                .typed();
        }
        let part = |v: &Vector<T>, k: isize, skip: usize| {
            let rows = n.saturating_sub(k.unsigned_abs());
            let v = call.step(Op::Slice { row: skip, col: 0, rows, cols: 1 }, &[&v.value]);
            call.step(Op::FromDiagonal(if n == 0 { 0 } else { k }), &[&v])
        };
        let below = part(lower, -1, lower.len() - n.saturating_sub(1));
        let sum = call.step(Op::Binary(Binary::Add), &[&below, &part(diag, 0, 0)]);
        call.step(Op::Binary(Binary::Add), &[&sum, &part(upper, 1, 0)]).typed()
    }
}
