//! Francis's double-shift QR, which leaves no two neighbouring entries of a Hessenberg matrix's subdiagonal nonzero.
//!
//! No index may depend on a system's data. So all systems work on the same last row, until each has split off a block
//! there, and every sweep starts from row 0: above a system's own first row its reflections are the identity.

use super::block::{Block, scale_for};
use crate::algorithms::Matrix;
use crate::ir::team::{Array, Expr, Var};
use crate::ir::{Binary, Builder, Counter, Failure, Index};

/// The sweeps for one row. It nearly always takes fewer than ten.
const MOST_SWEEPS: usize = 300;
/// Every so many sweeps, the shifts are exceptional.
const PATIENCE: usize = 10;

/// Overwrites `h`, whose largest entry is near 1, with Qᴴ·H·Q, and `z` with Z·Q. With no `z`, only the blocks on the
/// diagonal are right.
pub(super) fn converge(b: &mut Builder, h: Matrix, z: Option<Matrix>, status: Var) {
    b.comment("Shifted QR, from the last row up");
    let n = h.core.rows;
    b.sequence("done", 0..n.saturating_sub(2), |b, done| {
        let last = &(Index::from(n - 1) - done);
        let first = deflate(b, h.array, last, 0.into(), status.get().equals(0.0));
        let is_coupled = || first.get().lt(Expr::index(last - 1));
        let active = b.var("active", is_coupled() & status.get().equals(0.0));
        b.repeat("sweep", 0..MOST_SWEEPS, active, |b, sweep| {
            let shifts = Shifts::new(b, h.array, last, sweep);
            let chase = Chase { h, z, last, first, active, shifts };
            chase.step(b, &0.into(), 3);
            b.sequence("k", (1, last - 1), |b, k| chase.step(b, &k.into(), 3));
            chase.step(b, &(last - 1), 2);
            let found = deflate(b, h.array, last, sweep + 1, active.get());
            b.assign(first, found);
            b.assign(active, active & is_coupled());
        });
        b.assign(status, active.get().select(Failure::NotConverged.into(), status));
    });
}

/// In an `active` system, clears the negligible entries of the subdiagonal, and gives the first row of the block that ends in row `last`.
///
/// An entry is negligible beside its neighbours, which keeps small eigenvalues accurate. Once that has failed for many
/// `sweeps`, it is enough to be so beside the whole matrix.
fn deflate(b: &mut Builder, h: Array, last: &Index, sweeps: Index, active: Expr) -> Var {
    let limits = h.ty.limits();
    let floors =
        [limits.epsilon, limits.min_positive / limits.epsilon].map(|floor| Expr::literal(h.ty.real(), floor));
    let floor = Expr::index(sweeps).gt((3 * PATIENCE) as f64).select(floors[0].clone(), floors[1].clone());
    let floor = b.var("floor", floor);
    b.reduce("first", (Binary::Max, Expr::index(0)), (1, last + 1), |b, k| {
        let bound = (h.at(k - 1, k - 1).abs() + h.at(k, k).abs()) * limits.epsilon + floor;
        let is_negligible = b.var("negligible", active & h.at(k, k - 1).abs().lt(bound));
        b.store(h, k, k - 1, (!is_negligible.get()).select(h.at(k, k - 1), 0.0));
        is_negligible.get().select(Expr::index(k), 0.0)
    })
}

/// The shifts σ ± i·`height`. A complex matrix has no height, and takes σ twice.
#[derive(Clone, Copy)]
struct Shifts {
    sigma: Var,
    height: Var,
}

impl Shifts {
    /// From the last block's eigenvalue that is nearer to its last entry. The exceptional ones, which are LAPACK's,
    /// break the symmetry that stalls a permutation.
    fn new(b: &mut Builder, h: Array, last: &Index, sweep: Counter) -> Shifts {
        let [_, nearer] = Block::at(b, h, &(last - 1)).roots(b);
        let is_exceptional =
            b.var("exceptional", Expr::index(sweep % PATIENCE).equals((PATIENCE - 1) as f64));
        let size = b.var("size", h.at(last, last - 1).abs() + h.at(last - 1, last - 2).abs());
        let (sigma, height) = match h.ty.is_real() {
            true => (nearer.get().re(), nearer.get().im()),
            false => (nearer.get(), Expr::literal(size.ty, 0.0)),
        };
        let aside = size * 0.4375f64.sqrt();
        let [other_sigma, other_height] = match h.ty.is_real() {
            true => [h.at(last, last) + size * 0.75, aside],
            false => [h.at(last, last) + (size * 0.75).binary(Binary::Complex, aside), height.clone()],
        };
        Shifts {
            sigma: b.var("sigma", is_exceptional.get().select(other_sigma, sigma)),
            height: b.var("height", is_exceptional.get().select(other_height, height)),
        }
    }

    /// A multiple of the first column of (H − σ)² + height², for a block that starts in row `k`.
    fn column(self, b: &mut Builder, h: Array, k: &Index) -> [Expr; 3] {
        let [gap, next_gap] = [k.clone(), k + 1].map(|k| b.var("gap", h.at(&k, &k) - self.sigma));
        let scale = scale_for(b, [gap.get(), self.height.get(), h.at(k + 1, k)]);
        let below = b.var("below", h.at(k + 1, k) * scale);
        let first = gap * scale * gap + self.height * scale * self.height + below * h.at(k, k + 1);
        [first, below * (gap + next_gap), below * h.at(k + 2, k + 1)]
    }
}

/// One sweep, which chases a bulge from row `first` of an `active` system down to row `last`.
struct Chase<'a> {
    h: Matrix,
    z: Option<Matrix>,
    last: &'a Index,
    first: Var,
    active: Var,
    shifts: Shifts,
}

impl Chase<'_> {
    /// Reflects rows `k` to `k + size`, and then those columns.
    fn step(&self, b: &mut Builder, k: &Index, size: usize) {
        let Chase { h, z, last, first, active, shifts } = *self;
        let is_first = b.var("is_first", first.get().equals(Expr::index(k)));
        let is_on = b.var("is_on", active & !first.get().gt(Expr::index(k)));
        let has_bulge = *k != 0.into();
        let start = (size == 3).then(|| shifts.column(b, h.array, k));
        let entry = |i: usize| match (&start, has_bulge) {
            (Some(start), true) => is_first.get().select(start[i].clone(), h.at(k + i, k - 1)),
            (Some(start), false) => start[i].clone(),
            (None, _) => h.at(k + i, k - 1),
        };
        let x: Vec<Var> = (0..size).map(entry).map(|entry| b.var("x", entry)).collect();
        let reflection = Reflection::clearing(b, &x, is_on);
        if has_bulge {
            let clears = b.var("clears", reflection.is_needed & !is_first.get());
            for i in 0..size {
                let cleared = if i == 0 { reflection.beta.get() } else { Expr::literal(h.core.ty, 0.0) };
                h.set(b, k + i, k - 1, clears.get().select(cleared, h.at(k + i, k - 1)));
            }
        }
        let end = if z.is_some() { h.core.cols.into() } else { last + 1 };
        reflection.apply(b, h, k, (k.clone(), end));
        reflection.apply(b, h.t().conj(), k, (0.into(), (k + 4).lesser(last + 1)));
        z.inspect(|z| reflection.apply(b, z.t().conj(), k, (0.into(), z.core.rows.into())));
    }
}

/// I − τ·v·vᴴ, whose adjoint takes a few entries to (β, 0, …).
struct Reflection {
    /// If not, τ is 0.
    is_needed: Var,
    beta: Var,
    tau: Var,
    /// What follows the leading 1 of v.
    tail: Vec<Var>,
}

impl Reflection {
    fn clearing(b: &mut Builder, x: &[Var], is_on: Var) -> Reflection {
        let is_clear = x[1..].iter().map(|x| x.get().equals(0.0)).reduce(|all, one| all & one);
        let is_needed = b.var("needed", is_on & !is_clear.expect("there are two entries or more"));
        let scale = scale_for(b, x.iter().map(|x| x.get()));
        let x: Vec<Var> = x.iter().map(|x| b.var("x", *x * scale)).collect();
        let squares =
            x.iter().map(|x| x.get().squared()).reduce(|sum, term| sum + term).expect("there are entries");
        let beta = b.var("beta", -squares.sqrt().binary(Binary::CopySign, x[0].get().re()));
        let inverse = b.var("inverse", is_needed.get().select((x[0] - beta).reciprocal(), 0.0));
        Reflection {
            is_needed,
            tau: b.var("tau", is_needed.get().select((beta - x[0]) / beta, 0.0)),
            tail: x[1..].iter().map(|x| b.var("v", *x * inverse)).collect(),
            beta: b.var("beta", beta * scale.get().exact_recip()),
        }
    }

    /// Applies its adjoint to the rows of `a` from `k` on, in some columns.
    fn apply(&self, b: &mut Builder, a: Matrix, k: &Index, cols: (Index, Index)) {
        b.parallel("j", cols, |b, j| {
            let rows = || self.tail.iter().zip(1..).map(|(v, i): (_, usize)| (v.get(), k + i));
            let dot = rows().fold(a.at(k, j), |sum, (v, i)| sum + v.conj() * a.at(i, j));
            let w = b.var("w", self.tau.get().conj() * dot);
            a.set(b, k, j, a.at(k, j) - w);
            rows().for_each(|(v, i)| a.set(b, &i, j, a.at(&i, j) - v * w));
        });
    }
}
