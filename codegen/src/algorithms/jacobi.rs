//! What `eigh` and `svd` share: scaling, the plane rotation, the order of pairs, and the final sort.
//!
//! Pairs come in odd-even order. A round turns neighbours, (0, 1), (2, 3), … or (1, 2), (3, 4), …, and also
//! exchanges them, so that in n rounds every index meets every other. The rotations of one round are
//! independent, and no index depends on the round, which lets a small matrix stay in registers.

use crate::ir::team::{Array, Expr, Var};
use crate::ir::{Builder, Counter, Failure, Index, Ty};

/// Convergence is quadratic in the end, so this bounds only the time that a fault could take.
const MOST_SWEEPS: usize = 60;
/// What flop counts assume.
pub(super) const TYPICAL_SWEEPS: f64 = 6.0;
/// The size that a block is brought near. Its squares are then finite, and those of far smaller entries are normal.
const BLOCK_SIZE: f64 = (1 << 30) as f64;

/// The status of a matrix whose `largest` magnitude is this.
pub(super) fn status_of(b: &mut Builder, largest: Var) -> Var {
    b.var("status", (!largest.get().is_finite()).select(Failure::NotFinite.into(), 0.0))
}

/// The power of two that brings `magnitude` to between 2 and 4 times `target`, or as near as one can that is normal.
pub(super) fn scale_to(target: f64, magnitude: Expr) -> Expr {
    let least = 4.0 * target * magnitude.ty.limits().min_positive;
    (magnitude + least).normaliser() * target
}

/// The Hermitian matrix [α γ̄; γ β].
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub alpha: Var,
    pub beta: Var,
    pub gamma: Var,
}

impl Block {
    /// A multiple of the block whose entries can be squared, unless they are all near underflow.
    pub(super) fn normalised(self, b: &mut Builder) -> Normalised {
        let Block { alpha, beta, gamma } = self;
        let least = 2.0 * BLOCK_SIZE * underflow_floor(gamma.ty).sqrt();
        let size = (alpha.get().abs() + least) + (beta.get().abs() + gamma.get().abs());
        let scale = b.var("scale", size.normaliser() * BLOCK_SIZE);
        let [alpha, beta, gamma] =
            [("alpha", alpha), ("beta", beta), ("gamma", gamma)].map(|(name, x)| b.var(name, x * scale));
        Normalised(Block { alpha, beta, gamma })
    }
}

/// Below this, a square may have lost digits to underflow.
fn underflow_floor(ty: Ty) -> f64 {
    ty.limits().min_positive / ty.limits().epsilon
}

/// The result of [`Block::normalised`].
#[derive(Clone, Copy)]
pub(super) struct Normalised(Block);

impl Normalised {
    /// Whether |γ| > `tolerance`·√|α·β|, and γ² is clear of underflow. It is false for NaN.
    pub(super) fn exceeds(self, tolerance: f64) -> Expr {
        let Block { alpha, beta, gamma } = self.0;
        gamma.get().squared().gt((alpha * beta).abs() * tolerance.powi(2) + underflow_floor(gamma.ty))
    }

    /// The rotation through at most 45° that makes the block diagonal, if it is `needed`, and its tangent.
    pub(super) fn diagonalise(self, b: &mut Builder, needed: Var) -> (Rotation, Expr) {
        let Block { alpha, beta, gamma } = self.0;
        let delta = b.var("delta", (beta - alpha) * 0.5);
        let radius = b.var("radius", (gamma.get().squared() + delta * delta).sqrt());
        let run = b.var("run", delta.get().abs() + radius);
        let rise = b.var("rise", delta.get().lt(0.0).select(-gamma.get(), gamma));
        let inverse = b.var("inverse", (gamma.get().squared() + run * run).sqrt().reciprocal());
        let cos = b.var("cos", needed.get().select(run * inverse, 1.0));
        let sin = b.var("sin", needed.get().select(rise * inverse, 0.0));
        // 1 / cos θ = 2·radius·inverse.
        (Rotation { cos, sin }, needed.get().select(sin * (radius * inverse * 2.0), 0.0))
    }
}

/// The map (x, y) ↦ (c·x − s̄·y, s·x + c̄·y). One of the two is real.
#[derive(Clone, Copy)]
pub(super) struct Rotation {
    pub cos: Var,
    pub sin: Var,
}

impl Rotation {
    /// A quarter turn more, which exchanges the pair; or no turn at all in a system that is no longer `active`.
    pub(super) fn exchanging(self, b: &mut Builder, active: Var) -> Rotation {
        let cos = b.var("c", active.get().select(self.sin.get(), 1.0));
        Rotation { cos, sin: b.var("s", active.get().select(-self.cos.get(), 0.0)) }
    }

    pub(super) fn apply(self, b: &mut Builder, pair: [Expr; 2]) -> [Expr; 2] {
        let [x, y] = pair.map(|entry| b.var("entry", entry));
        [self.cos * x - self.sin.get().conj() * y, self.sin * x + self.cos.get().conj() * y]
    }

    /// What turns columns, where this turns rows.
    pub(super) fn conj(self, b: &mut Builder) -> Rotation {
        let [cos, sin] =
            [self.cos, self.sin].map(|x| if x.ty.is_complex() { b.var("conj", x.get().conj()) } else { x });
        Rotation { cos, sin }
    }

    /// Turns two entries of `a`.
    pub(super) fn turn(self, b: &mut Builder, a: Array, pair: [(Index, Index); 2]) {
        let turned = self.apply(b, pair.clone().map(|(i, j)| a.at(i, j)));
        pair.into_iter().zip(turned).for_each(|((i, j), entry)| b.store(a, i, j, entry));
    }

    /// Turns rows `p` and `p + 1` of `a`.
    pub(super) fn turn_rows(self, b: &mut Builder, a: Array, p: &Index) {
        b.parallel("j", 0..a.cols, |b, j| self.turn(b, a, [(p.clone(), j.into()), (p + 1, j.into())]));
    }
}

/// The neighbours that one round turns: pair k is `offset + 2k` and the next.
#[derive(Clone, Copy)]
pub(super) struct Round {
    pub offset: usize,
    pub pairs: usize,
}

impl Round {
    pub(super) fn first(self, pair: Counter) -> Index {
        pair * 2 + self.offset
    }
}

/// Runs `sweep` while the system is `active`, which it must update, and fails the system if it stays so.
pub(super) fn converge(b: &mut Builder, active: Var, status: Var, sweep: impl FnOnce(&mut Builder)) {
    b.repeat("sweep", 0..MOST_SWEEPS, active, |b, _| sweep(b));
    b.assign(status, active.get().select(Failure::NotConverged.into(), status));
}

/// The rounds in which every two of `n` indices meet.
pub(super) fn rounds(b: &mut Builder, n: usize, round: impl Fn(&mut Builder, Round)) {
    b.sequence("round", 0..if n > 2 { n.div_ceil(2) } else { 1 }, |b, _| {
        (0..2).for_each(|offset| round(b, Round { offset, pairs: n.saturating_sub(offset) / 2 }));
    });
}

/// Sorts the column `values`, and the rows of `vectors` with it. A value that is `misplaced` against the next one
/// trades places with it, and the rounds of one sweep are enough for any order.
pub(super) fn sort(b: &mut Builder, values: Array, misplaced: fn(Expr, Expr) -> Expr, vectors: &[Array]) {
    b.comment("Odd-even sort");
    rounds(b, values.rows, |b, round| {
        b.parallel("k", 0..round.pairs, |b, k| {
            let (p, q) = (round.first(k), round.first(k) + 1);
            let trade = b.var("trade", misplaced(values.at(&p, 0), values.at(&q, 0)));
            for array in [&[values], vectors].concat() {
                b.parallel("j", 0..array.cols, |b, j| {
                    let (x, y) = (b.var("x", array.at(&p, j)), b.var("y", array.at(&q, j)));
                    b.store(array, &p, j, trade.get().select(y.get(), x));
                    b.store(array, &q, j, trade.get().select(x.get(), y));
                });
            }
        });
    });
}
