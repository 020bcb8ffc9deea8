//! Eigenvalues and eigenvectors of a Hermitian matrix, by Jacobi rotations of its lower triangle.

use super::Matrix;
use super::jacobi::{self, Block, Rotation, Round, TYPICAL_SWEEPS};
use super::pivot::unless_failed;
use crate::ir::team::{Array, Expr, Var};
use crate::ir::{Binary, Builder, Counter, Index, Ty};

pub(super) fn flops(n: usize, vectors: bool) -> u64 {
    let (n, rows) = (n as f64, if vectors { 2.0 } else { 1.0 });
    (TYPICAL_SWEEPS * n * (n - 1.0) / 2.0 * (6.0 * n * rows + 16.0)) as u64
}

/// Writes the eigenvalues of `a`, which is overwritten, to `w` in rising order, and the conjugate eigenvectors to
/// the rows of `vt`. Gives the status.
pub(super) fn decompose(b: &mut Builder, a: Array, w: Array, vt: Option<Matrix>) -> Var {
    b.comment("Symmetric eigenproblem, by Jacobi rotations");
    let n = a.rows;
    if a.ty.is_complex() {
        b.parallel("i", 0..n, |b, i| b.store(a, i, i, a.at(i, i).re()));
    }
    let largest = b.var("largest", Expr::literal(w.ty, 0.0));
    b.parallel("i", 0..n, |b, i| {
        b.parallel("j", (0, i + 1), |b, j| b.fold(largest, Binary::Max, a.at(i, j).larger_part()))
    });
    let status = jacobi::status_of(b, largest);
    // As high as leaves room for a sum of all the entries, so that small eigenvalues stay clear of underflow.
    let target = a.ty.limits().sum_ceiling;
    let scale = b.var("scale", unless_failed(status, jacobi::scale_to(target, largest.get())));
    b.parallel("i", 0..n, |b, i| b.parallel("j", (0, i + 1), |b, j| b.store(a, i, j, a.at(i, j) * scale)));
    vt.inspect(|vt| vt.set_identity(b, unless_failed(status, Expr::literal(w.ty, 1.0))));

    let (vt, rotations) = (vt.map(|vt| vt.array), b.local("rotations", a.ty, n / 2, 2));
    let active = off_diagonal(b, a);
    jacobi::converge(b, active, status, |b| {
        jacobi::rounds(b, n, |b, round| {
            turn_diagonal(b, a, round, active, rotations);
            turn_the_rest(b, a, round, rotations, vt);
        });
        let remains = off_diagonal(b, a);
        b.assign(active, active & remains);
    });

    let unscale = b.var("unscale", scale.get().recip());
    b.parallel("i", 0..n, |b, i| b.store(w, i, 0, a.at(i, i).re() * unscale));
    jacobi::sort(b, w, Expr::gt, vt.as_slice());
    status
}

fn block(b: &mut Builder, a: Array, p: &Index, q: &Index) -> Block {
    Block {
        alpha: b.var("alpha", a.at(p, p).re()),
        beta: b.var("beta", a.at(q, q).re()),
        gamma: b.var("gamma", a.at(q, p)),
    }
}

/// Whether any entry below the diagonal still matters.
fn off_diagonal(b: &mut Builder, a: Array) -> Var {
    let remains = b.var("remains", Expr::literal(Ty::Bool, 0.0));
    b.parallel("i", 0..a.rows, |b, i| {
        b.parallel("j", (0, i), |b, j| {
            let matters = block(b, a, &j.into(), &i.into()).normalised(b).exceeds(a.ty.limits().epsilon);
            b.fold(remains, Binary::Or, matters);
        });
    });
    remains
}

/// Finds each pair's rotation, and applies it to the pair's own 2×2 block.
fn turn_diagonal(b: &mut Builder, a: Array, round: Round, active: Var, rotations: Array) {
    b.parallel("k", 0..round.pairs, |b, k| {
        let (p, q) = (round.first(k), round.first(k) + 1);
        let block = block(b, a, &p, &q);
        let normalised = block.normalised(b);
        let needed = b.var("needed", normalised.exceeds(a.ty.limits().epsilon));
        let (rotation, tangent) = normalised.diagonalise(b, needed);
        let shift = b.var("shift", (tangent.conj() * block.gamma).re());
        let Rotation { cos, sin } = rotation.exchanging(b, active);
        b.store(rotations, k, 0, cos);
        b.store(rotations, k, 1, sin);
        b.store(a, &p, &p, active.get().select(block.beta + shift, block.alpha));
        b.store(a, &q, &q, active.get().select(block.alpha - shift, block.beta));
        b.store(a, &q, &p, 0.0);
    });
}

/// Turns each block below the diagonal from both sides, and the rows of `vt`.
fn turn_the_rest(b: &mut Builder, a: Array, round: Round, rotations: Array, vt: Option<Array>) {
    let rotation = |b: &mut Builder, k: Counter| Rotation {
        cos: b.var("c", rotations.at(k, 0)),
        sin: b.var("s", rotations.at(k, 1).re()),
    };
    b.parallel("k", 0..round.pairs, |b, k| {
        let (p, left) = (round.first(k), rotation(b, k));
        b.parallel("l", (0, k), |b, l| {
            let (j, right) = (round.first(l), rotation(b, l).conj(b));
            let [first, second] = [&j + 0, &j + 1].map(|j| left.apply(b, [a.at(&p, &j), a.at(&p + 1, &j)]));
            for (i, row) in first.into_iter().zip(second).enumerate() {
                let [x, y] = right.apply(b, row.into());
                b.store(a, &p + i, &j, x);
                b.store(a, &p + i, &j + 1, y);
            }
        });
        // The first and the last index may have no partner, and their entries are turned from one side only.
        if round.offset > 0 {
            left.turn(b, a, [(p.clone(), 0.into()), (&p + 1, 0.into())]);
        }
        if round.offset + 2 * round.pairs < a.rows {
            let last = Index::from(a.rows - 1);
            left.conj(b).turn(b, a, [(last.clone(), p.clone()), (last, &p + 1)]);
        }
        vt.inspect(|vt| left.turn_rows(b, *vt, &p));
    });
}
