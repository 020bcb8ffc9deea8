//! Eigenvalues and singular values, by faer, of a matrix that is first checked and scaled. All lie by columns.

use faer::diag::DiagMut;
use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::svd::{self, ComputeSvdVectors, SvdParams};
use faer::linalg::temp_mat_scratch;
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::traits::num_traits::Float;
use faer::{Auto, MatMut, Par, Spec};

use crate::{Failure, Field, Threads, graded, matrix, qr, vector};

/// From this order faer shares the work on one of few systems among threads.
const SHARED_ORDER: usize = 256;
/// Into this many parts, whatever the number of threads, since its rounding depends on them.
const PARTS: usize = 4;

/// Beyond any order, and small enough for faer to do arithmetic on.
const MAX_ORDER: usize = i32::MAX as usize;

pub(crate) fn parallelism(order: usize, threads: Threads) -> Par {
    if threads.few_systems && order >= SHARED_ORDER { Par::rayon(PARTS) } else { Par::Seq }
}

pub(crate) fn eigh_workspace<T: Field>(n: usize, vectors: bool, threads: Threads) -> StackReq {
    let vectors = if vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    temp_mat_scratch::<T>(n, 1).and(self_adjoint_evd_scratch::<T>(
        n,
        vectors,
        parallelism(n, threads),
        Default::default(),
    ))
}

/// Writes the eigenvalues, in rising order, and the eigenvectors, given a lower triangle that is overwritten.
pub(crate) fn eigh<T: Field>(
    a: MatMut<T>,
    w: MatMut<T::Part>,
    v: Option<MatMut<T>>,
    stack: &mut MemStack,
    threads: Threads,
) -> Result<(), Failure> {
    let par = parallelism(a.ncols(), threads);
    scaled(a, w, [v, None], |a, w, [v, _]| {
        if graded::is_graded(a.rb(), true) {
            return graded::eigh(a, vector::column_mut(w, 0), v, stack);
        }
        as_reals(w, stack, |w, stack| self_adjoint_evd(a.rb(), w, v, par, stack, Default::default()).is_ok())
    })
}

/// Whether it is less work to decompose the R of a QR.
fn is_tall(rows: usize, cols: usize) -> bool {
    rows >= 2 * cols
}

/// faer must not take that step itself, since its QR would drop columns. Nor may it divide and conquer, which loses
/// ten digits on some matrices of half rank.
fn careful<T: Field>() -> Spec<SvdParams, T> {
    SvdParams { qr_ratio_threshold: f64::INFINITY, recursion_threshold: MAX_ORDER, ..Auto::<T>::auto() }
        .into()
}

pub(crate) fn svd_workspace<T: Field>([rows, n]: [usize; 2], sides: [bool; 2], threads: Threads) -> StackReq {
    let [u, v] = sides.map(|wanted| if wanted { ComputeSvdVectors::Thin } else { ComputeSvdVectors::No });
    let direct = |rows| {
        temp_mat_scratch::<T>(n, 1).and(svd::svd_scratch::<T>(
            rows,
            n,
            u,
            v,
            parallelism(n, threads),
            careful(),
        ))
    };
    if is_tall(rows, n) {
        temp_mat_scratch::<T>(n, n + 1).and(direct(n).or(qr::workspace::<T>(n)))
    } else {
        direct(rows)
    }
}

/// Writes the singular values, in falling order, and U and V, for a matrix that is not wide and is overwritten.
pub(crate) fn svd<T: Field>(
    a: MatMut<T>,
    s: MatMut<T::Part>,
    sides: [Option<MatMut<T>>; 2],
    stack: &mut MemStack,
    threads: Threads,
) -> Result<(), Failure> {
    let (rows, n) = a.shape();
    let direct = |a: MatMut<T>, s: MatMut<T::Part>, [u, v]: [Option<MatMut<T>>; 2], stack: &mut MemStack| {
        if graded::is_graded(a.rb(), false) {
            return graded::svd(a, vector::column_mut(s, 0), [u, v], stack);
        }
        as_reals(s, stack, |s, stack| {
            svd::svd(a.rb(), s, u, v, parallelism(n, threads), stack, careful()).is_ok()
        })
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

/// faer gives real values in the type of the matrix.
fn as_reals<T: Field>(
    mut values: MatMut<T::Part>,
    stack: &mut MemStack,
    decompose: impl FnOnce(DiagMut<T>, &mut MemStack) -> bool,
) -> bool {
    let (mut found, stack) = stack.make_with(values.nrows(), |_| T::zero());
    let converged = decompose(DiagMut::from_slice_mut(&mut found), stack);
    found.iter().enumerate().for_each(|(k, value)| values[(k, 0)] = value.re());
    converged
}

/// Calls `decompose`, which tells whether it converged, on finite entries of a size that can be squared.
fn scaled<T: Field>(
    mut a: MatMut<T>,
    mut values: MatMut<T::Part>,
    mut vectors: [Option<MatMut<T>>; 2],
    decompose: impl FnOnce(MatMut<T>, MatMut<T::Part>, [Option<MatMut<T>>; 2]) -> bool,
) -> Result<(), Failure> {
    let scale = matrix::normalise(a.rb_mut());
    if let Some(scale) = scale
        && decompose(a, values.rb_mut(), vectors.each_mut().map(|side| side.rb_mut()))
    {
        vector::scale(vector::column_mut(values, 0), scale.recip());
        return Ok(());
    }
    matrix::fill(values, T::Part::nan());
    vectors.into_iter().flatten().for_each(|result| matrix::fill(result, T::not_a_number()));
    Err(if scale.is_some() { Failure::NotConverged } else { Failure::NotFinite })
}
