//! Eigenvalues and singular values, by faer, of a matrix that is first checked and scaled. All lie by columns.

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::svd::{self, ComputeSvdVectors, SvdParams};
use faer::linalg::temp_mat_scratch;
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Auto, MatMut, Par, Spec};

use crate::{Failure, Real, Threads, graded, matrix, qr, vector};

/// From this order faer shares the work on one of few systems among threads.
const SHARED_ORDER: usize = 256;
/// Into this many parts, whatever the number of threads, since its rounding depends on them.
const PARTS: usize = 4;

/// Beyond any order, and small enough for faer to do arithmetic on.
const MAX_ORDER: usize = i32::MAX as usize;

fn parallelism(order: usize, threads: Threads) -> Par {
    if threads.few_systems && order >= SHARED_ORDER { Par::rayon(PARTS) } else { Par::Seq }
}

pub(crate) fn eigh_workspace<T: Real>(n: usize, vectors: bool, threads: Threads) -> StackReq {
    let vectors = if vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    self_adjoint_evd_scratch::<T>(n, vectors, parallelism(n, threads), Default::default())
}

/// Writes the eigenvalues, in rising order, and the eigenvectors, given a lower triangle that is overwritten.
pub(crate) fn eigh<T: Real>(
    a: MatMut<T>,
    w: MatMut<T>,
    v: Option<MatMut<T>>,
    stack: &mut MemStack,
    threads: Threads,
) -> Result<(), Failure> {
    let par = parallelism(a.ncols(), threads);
    scaled(a, w, [v, None], |a, w, [v, _]| {
        if graded::is_graded(a.rb(), true) {
            return graded::eigh(a, vector::row_mut(w.transpose_mut(), 0), v, stack);
        }
        self_adjoint_evd(a.rb(), w.col_mut(0).as_diagonal_mut(), v, par, stack, Default::default()).is_ok()
    })
}

/// Whether it is less work to decompose the R of a QR.
fn is_tall(rows: usize, cols: usize) -> bool {
    rows >= 2 * cols
}

/// faer must not take that step itself, since its QR would drop columns. Nor may it divide and conquer, which loses
/// ten digits on some matrices of half rank.
fn careful<T: Real>() -> Spec<SvdParams, T> {
    SvdParams { qr_ratio_threshold: f64::INFINITY, recursion_threshold: MAX_ORDER, ..Auto::<T>::auto() }
        .into()
}

pub(crate) fn svd_workspace<T: Real>([rows, n]: [usize; 2], sides: [bool; 2], threads: Threads) -> StackReq {
    let [u, v] = sides.map(|wanted| if wanted { ComputeSvdVectors::Thin } else { ComputeSvdVectors::No });
    let direct = |rows| svd::svd_scratch::<T>(rows, n, u, v, parallelism(n, threads), careful());
    if is_tall(rows, n) {
        temp_mat_scratch::<T>(n, n + 1).and(direct(n).or(qr::workspace::<T>(n)))
    } else {
        direct(rows)
    }
}

/// Writes the singular values, in falling order, and U and V, for a matrix that is not wide and is overwritten.
pub(crate) fn svd<T: Real>(
    a: MatMut<T>,
    s: MatMut<T>,
    sides: [Option<MatMut<T>>; 2],
    stack: &mut MemStack,
    threads: Threads,
) -> Result<(), Failure> {
    let (rows, n) = a.shape();
    let direct = |a: MatMut<T>, s: MatMut<T>, [u, v]: [Option<MatMut<T>>; 2], stack: &mut MemStack| {
        if graded::is_graded(a.rb(), false) {
            return graded::svd(a, vector::row_mut(s.transpose_mut(), 0), [u, v], stack);
        }
        svd::svd(a.rb(), s.col_mut(0).as_diagonal_mut(), u, v, parallelism(n, threads), stack, careful())
            .is_ok()
    };
    scaled(a, s, sides, |mut a, s, [mut u, v]| {
        if !is_tall(rows, n) {
            return direct(a, s, [u, v], stack);
        }
        let (mut room, stack) = matrix::temporary(n, n + 1, stack);
        let (mut r, tau) = room.as_mat_mut().split_at_col_mut(n);
        let mut tau = tau.col_mut(0);
        qr::factor(a.rb_mut(), tau.rb_mut(), stack, threads);
        matrix::copy_lower(r.rb_mut().transpose_mut(), a.rb().get(..n, ..).transpose(), threads);
        let converged = direct(r, s, [u.rb_mut().map(|u| u.get_mut(..n, ..)), v], stack);
        if let Some(mut u) = u.filter(|_| converged) {
            matrix::fill(u.rb_mut().get_mut(n.., ..), T::zero());
            qr::apply((a.rb(), tau.rb()), false, u, stack, threads);
        }
        converged
    })
}

/// Calls `decompose`, which tells whether it converged, on finite entries of a size that can be squared.
fn scaled<T: Real>(
    mut a: MatMut<T>,
    mut values: MatMut<T>,
    mut vectors: [Option<MatMut<T>>; 2],
    decompose: impl FnOnce(MatMut<T>, MatMut<T>, [Option<MatMut<T>>; 2]) -> bool,
) -> Result<(), Failure> {
    let columns = || (0..a.ncols()).map(|j| vector::row(a.rb().transpose(), j));
    let finite = columns().all(|column| column.iter().all(|entry| entry.is_finite()));
    let scale = vector::normaliser(columns().map(vector::largest).fold(T::zero(), T::max));
    (0..a.ncols()).for_each(|j| vector::scale(vector::row_mut(a.rb_mut().transpose_mut(), j), scale));
    if finite && decompose(a, values.rb_mut(), vectors.each_mut().map(|side| side.rb_mut())) {
        vector::scale(vector::row_mut(values.transpose_mut(), 0), scale.recip());
        return Ok(());
    }
    vectors.into_iter().flatten().chain([values]).for_each(|result| matrix::fill(result, T::nan()));
    Err(if finite { Failure::NotConverged } else { Failure::NotFinite })
}
