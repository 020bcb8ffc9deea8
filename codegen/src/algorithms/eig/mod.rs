//! Eigenvalues and eigenvectors of any square matrix: balancing, Hessenberg reduction, shifted QR and back substitution.
//!
//! All but the last work in the matrix's own type. So a real one is left with 2×2 blocks on its diagonal, whose
//! eigenvalues are exactly real or exact conjugates.

mod block;
mod francis;
mod vectors;

use super::balance::{HEADROOM, balance, norm};
use super::pivot::unless_failed;
use super::{Matrix, jacobi, qr};
use crate::ir::team::{Array, Expr, Stmt, Var};
use crate::ir::{Binary, Builder, Index, Ty};
use block::Block;

/// A residual of this many times n·ε·‖A‖ is more than rounding leaves.
const RESIDUAL: f64 = 10.0;

/// The usual counts, for two sweeps an eigenvalue.
pub(super) fn flops(n: usize, vectors: bool) -> u64 {
    ((n as f64).powi(3) * if vectors { 27.0 } else { 10.0 }) as u64
}

/// Writes the eigenvalues of `a`, which is overwritten, to `w`, by real and then imaginary part, and the eigenvectors to
/// the rows of `vt`. Gives the status.
pub(super) fn decompose(b: &mut Builder, a: Matrix, w: Array, vt: Option<Array>) -> Var {
    let (status, scale) = scale_to(b, a.array, a.core.ty.limits().sum_ceiling);
    let balances = b.var("balances", status.get().equals(0.0));
    match vt {
        None => attempt(b, a, (w, None), balances, status),
        // Balancing can spoil the residuals of the eigenvectors (Watkins, 2006). Such a system starts again without
        // it, and its neighbours only repeat themselves.
        Some(vt) => {
            let (h, again) = (Matrix::local(b, "work", a.core), b.var("again", Expr::literal(Ty::Bool, 1.0)));
            // A team that has no system takes no attempt, and still reads these.
            [w, vt].into_iter().for_each(|result| b.fill(result, |_, _, _| Expr::literal(w.ty, 0.0)));
            b.repeat("attempt", 0..2, again, |b, _| {
                b.push(Stmt::Copy { to: h.array, from: a.array });
                attempt(b, h, (w, Some(vt)), balances, status);
                let is_spoilt = has_large_residual(b, a.array, w, vt);
                b.assign(again, balances & is_spoilt);
                b.assign(balances, balances & !is_spoilt.get());
            });
            b.fill(vt, |_, i, j| unless_failed(status, vt.at(i, j)));
        }
    }
    b.fill(w, |_, i, _| unless_failed(status, w.at(i, 0) * scale.get().exact_recip()));
    let is_later = |x: Expr, y: Expr| {
        let (re, other) = (x.clone().re(), y.clone().re());
        re.clone().gt(other.clone()) | re.equals(other) & x.im().gt(y.im())
    };
    jacobi::sort(b, w, is_later, vt.as_slice());
    status
}

/// The same in no order, for a matrix whose sums are in range.
fn attempt(b: &mut Builder, a: Matrix, (w, vt): (Array, Option<Array>), balances: Var, status: Var) {
    let (h, real) = (a.array, a.core.ty.real());
    let d = balance(b, h, 0.0, balances.get());
    let (_, scale) = scale_to(b, h, 0.25);
    let z = vt.map(|_| Matrix::local(b, "z", a.core));
    z.inspect(|z| z.set_identity(b, Expr::literal(real, 1.0)));
    hessenberg(b, a, z);
    francis::converge(b, a, z, status);

    b.comment("The eigenvalues of the blocks on the diagonal");
    b.fill(w, |_, i, _| h.at(i, i));
    b.sequence("k", 0..h.rows - 1, |b, k| {
        let is_block = b.var("is_block", !h.at(k + 1, k).equals(0.0));
        for (i, root) in Block::at(b, h, &k.into()).roots(b).into_iter().enumerate() {
            b.store(w, k + i, 0, is_block.get().select(root.get(), w.at(k + i, 0)));
        }
    });
    if let Some((z, vt)) = z.zip(vt) {
        vectors::find(b, (h, z.array, d), w, vt);
    }
    b.fill(w, |_, i, _| w.at(i, 0) * scale.get().exact_recip());
}

/// Brings the largest entry near `target`. Gives the status of the entries, and the scale.
fn scale_to(b: &mut Builder, a: Array, target: f64) -> (Var, Var) {
    let largest = b.var("largest", Expr::literal(a.ty.real(), 0.0));
    b.parallel("i", 0..a.rows, |b, i| {
        b.parallel("j", 0..a.cols, |b, j| b.fold(largest, Binary::Max, a.at(i, j).larger_part()))
    });
    let scale = b.var(
        "scale",
        jacobi::scale_to(target, largest.get().binary(Binary::Max, a.ty.limits().min_positive)),
    );
    b.fill(a, |_, i, j| a.at(i, j) * scale);
    (jacobi::status_of(b, largest), scale)
}

fn has_large_residual(b: &mut Builder, a: Array, w: Array, vt: Array) -> Var {
    let (n, size) = (a.rows, norm(b, a));
    let bound = b.var("bound", size * (RESIDUAL * n as f64 * a.ty.limits().epsilon / HEADROOM));
    b.reduce("large", (Binary::Or, Expr::literal(Ty::Bool, 0.0)), 0..n, |b, k| {
        let residual = b.reduce("residual", (Binary::Add, Expr::literal(size.ty, 0.0)), 0..n, |b, i| {
            let start = (Binary::Add, -(w.at(k, 0) * vt.at(k, i)));
            b.reduce("entry", start, 0..n, |_, j| a.at(i, j) * vt.at(k, j)).get().abs()
        });
        residual.get().gt(bound)
    })
}

/// Overwrites `a` with Qᴴ·A·Q, which is zero below its subdiagonal, and `z` with Z·Q.
fn hessenberg(b: &mut Builder, a: Matrix, z: Option<Matrix>) {
    b.comment("Hessenberg reduction");
    b.sequence("k", 0..a.core.rows.saturating_sub(2), |b, k| {
        let corner: (&Index, &Index) = (&(k + 1), &k.into());
        let tau = qr::annihilate(b, a, corner, |_, _| ());
        qr::reflect_from(b, (a, corner, tau.get().conj()), a, k + 1);
        for x in [a].into_iter().chain(z) {
            qr::reflect_from(b, (a.conj(), corner, tau.get()), x.t(), 0.into());
        }
        b.parallel("i", (k + 2, a.core.rows), |b, i| a.set(b, i, k, 0.0));
    });
}
