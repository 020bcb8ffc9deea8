//! Cholesky, A = L·Lᵀ, by halves until faer takes a block. L lies by columns.

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, ColMut, ColRef, MatMut, MatRef, Par};

use crate::triangular::{Diagonal, Triangle, first_half, substitute};
use crate::{Failure, Real, Threads, matrix, product};

/// The largest block that one thread factors alone.
const BLOCK: usize = 64;

pub(crate) fn workspace<T: Real>() -> StackReq {
    cholesky_in_place_scratch::<T>(BLOCK, Par::Seq, Default::default())
}

/// Writes L and the reciprocals of its diagonal, given the lower triangle of `a`. Above L it leaves no meaning.
pub(crate) fn factor<T: Real>(
    a: MatRef<T>,
    mut l: MatMut<T>,
    inverses: ColMut<T>,
    stack: &mut MemStack,
    threads: Threads,
) -> Result<(), Failure> {
    matrix::cover_lower(l.rb_mut(), a, threads);
    let verdict = in_place(l.rb_mut(), stack, threads).map_err(|k| {
        (0..a.ncols()).for_each(|j| matrix::fill(l.rb_mut().get_mut(j.., j..j + 1), T::nan()));
        // Pivot k is made of the rows up to k, and those before it have given good pivots.
        let finite = a.row(k).iter().take(k + 1).all(|entry| entry.is_finite());
        if finite { Failure::NotPositiveDefinite } else { Failure::NotFinite }
    });
    // A square root is never subnormal, so its reciprocal cannot overflow.
    inverses.iter_mut().enumerate().for_each(|(k, inverse)| *inverse = l[(k, k)].recip());
    verdict
}

/// Overwrites `x` with A⁻¹·x, given the results of [`factor`].
pub(crate) fn solve<T: Real>(l: MatRef<T>, inverses: ColRef<T>, mut x: MatMut<T>, threads: Threads) {
    substitute(l, (Triangle::Lower, Diagonal::Inverses(inverses)), x.rb_mut(), threads);
    substitute(l.transpose(), (Triangle::Upper, Diagonal::Inverses(inverses)), x, threads);
}

/// Overwrites the lower triangle of `a` with L, or gives the position of the first bad pivot.
fn in_place<T: Real>(a: MatMut<T>, stack: &mut MemStack, threads: Threads) -> Result<(), usize> {
    if a.ncols() <= BLOCK {
        let outcome = cholesky_in_place(a, Default::default(), Par::Seq, stack, Default::default());
        return outcome.map(drop).map_err(|LltError::NonPositivePivot { index }| index);
    }
    let half = first_half(a.ncols());
    let (mut first, _, mut below, mut rest) = a.split_at_mut(half, half);
    in_place(first.rb_mut(), stack, threads)?;
    substitute(first.rb(), (Triangle::Lower, Diagonal::Pivots), below.rb_mut().transpose_mut(), threads);
    product::lower(rest.rb_mut(), (Accum::Add, -T::one()), below.rb(), below.rb().transpose(), threads);
    in_place(rest, stack, threads).map_err(|k| half + k)
}
