//! Networks of shuffles, which turn vectors of one system's entries into vectors of one entry's systems, and back.

use super::Translator;
use crate::ir::loops::Expr;

/// Shuffles within a block of this size, and of whole such blocks, need no table of indices.
const BLOCK_BYTES: usize = 16;

impl Translator<'_> {
    /// Transposes each square block of `rows.len()` lanes.
    ///
    /// Each round deals the even units of a pair of rows to the first and the odd ones to the second. The units
    /// are first lanes within a block, and then blocks, so that every shuffle is one instruction.
    pub(super) fn transpose(&mut self, rows: Vec<Expr>) -> Vec<Expr> {
        let (lanes, side, ty) = (self.lanes, rows.len(), rows[0].ty.ty);
        let block = BLOCK_BYTES / if ty.is_real() { ty } else { self.out.precision }.bytes();
        let mut rows: Vec<Expr> = rows.into_iter().map(|row| self.out.var("row", row).get()).collect();
        for d in (0..side.ilog2()).map(|bit| 1 << bit) {
            let (unit, group) = if d < block { (1, block.min(side)) } else { (block, side) };
            for upper in (0..side).filter(|r| r & d == 0) {
                let (a, b) = (rows[upper].clone(), rows[upper + d].clone());
                for odd in [0, 1] {
                    let pick = |x: usize| {
                        let dealt = (x % group / unit * 2 + odd) * unit + x % unit;
                        dealt / group * lanes + x / group * group + dealt % group
                    };
                    let row = a.clone().permute(b.clone(), (0..lanes).map(pick));
                    rows[upper + odd * d] = self.out.var("row", row).get();
                }
            }
        }
        rows
    }

    /// Rearranges vectors laid end to end, so that position `x` holds what `source(x)` held. Each result takes a
    /// shuffle for every vector but one that it draws on.
    pub(super) fn regroup(&mut self, vectors: Vec<Expr>, source: impl Fn(usize) -> usize) -> Vec<Expr> {
        let lanes = self.lanes;
        let vectors: Vec<Expr> = vectors.into_iter().map(|row| self.out.var("row", row).get()).collect();
        let gather = |first: usize| {
            let sources: Vec<usize> = (first..first + lanes).map(&source).collect();
            let drawn = |v: &usize| sources.iter().any(|source| source / lanes == *v);
            let start = (0..vectors.len()).find(drawn).expect("every lane has a source");
            let mut places: Vec<usize> = sources.iter().map(|source| source % lanes).collect();
            let mut result = vectors[start].clone();
            let later: Vec<usize> = (start + 1..vectors.len()).filter(drawn).collect();
            for v in if later.is_empty() { vec![start] } else { later } {
                let pick =
                    |l: usize| if sources[l] / lanes == v { lanes + sources[l] % lanes } else { places[l] };
                result = result.permute(vectors[v].clone(), (0..lanes).map(pick));
                places = (0..lanes).collect();
            }
            result
        };
        (0..vectors.len() * lanes).step_by(lanes).map(gather).collect()
    }
}

/// One vector of all the pieces, end to end.
pub(super) fn join(mut pieces: Vec<Expr>) -> Expr {
    if pieces.len() == 1 || pieces[0].ty.lanes == 1 {
        return Expr::pack(pieces);
    }
    let right = join(pieces.split_off(pieces.len() / 2));
    let lanes = 2 * right.ty.lanes;
    join(pieces).permute(right, 0..lanes)
}
