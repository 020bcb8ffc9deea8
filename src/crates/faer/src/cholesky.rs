//! Cholesky, A = L·Lᴴ, by halves until faer takes a block. L lies by columns.

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::prelude::{Reborrow, ReborrowMut};
use faer::traits::num_traits::Float;
use faer::{ColMut, ColRef, MatMut, MatRef, Par};

use crate::product::How;
use crate::triangular::{Diagonal, Triangle, first_half, substitute};
use crate::{Failure, Field, Threads, matrix, product};

/// The largest block that one thread factors alone.
const BLOCK: usize = 64;

pub(crate) fn workspace<T: Field>() -> StackReq {
    cholesky_in_place_scratch::<T>(BLOCK, Par::Seq, Default::default())
}

/// Writes L and the reciprocals of its diagonal, given the lower triangle of `a`. Above L it leaves no meaning.
pub(crate) fn factor<T: Field>(
    a: MatRef<T>,
    mut l: MatMut<T>,
    inverses: ColMut<T::Part>,
    stack: &mut MemStack,
    threads: Threads,
) -> Result<(), Failure> {
    matrix::cover_lower(l.rb_mut(), a, threads);
    matrix::make_diagonal_real(l.rb_mut());
    let verdict = in_place(l.rb_mut(), stack, threads).map_err(|k| {
        (0..a.ncols()).for_each(|j| matrix::fill(l.rb_mut().get_mut(j.., j..j + 1), T::not_a_number()));
        // Pivot k is made of the rows up to k, and those before it have given good pivots.
        let finite =
            a.row(k).iter().take(k).all(|entry| entry.has_finite_parts()) && a[(k, k)].re().is_finite();
        if finite { Failure::NotPositiveDefinite } else { Failure::NotFinite }
    });
    // A square root is never subnormal, so its reciprocal cannot overflow.
    inverses.iter_mut().enumerate().for_each(|(k, inverse)| *inverse = l[(k, k)].re().recip());
    verdict
}

/// Overwrites `x` with A⁻¹·x, given the results of [`factor`].
pub(crate) fn solve<T: Field>(l: MatRef<T>, inverses: ColRef<T::Part>, mut x: MatMut<T>, threads: Threads) {
    substitute(l, (Triangle::Lower, Diagonal::Inverses(inverses)), x.rb_mut(), threads);
    matrix::conjugate(x.rb_mut());
    substitute(l.transpose(), (Triangle::Upper, Diagonal::Inverses(inverses)), x.rb_mut(), threads);
    matrix::conjugate(x);
}

/// Overwrites the lower triangle of `a` with L, or gives the position of the first bad pivot.
fn in_place<T: Field>(mut a: MatMut<T>, stack: &mut MemStack, threads: Threads) -> Result<(), usize> {
    if a.ncols() <= BLOCK {
        let outcome = cholesky_in_place(a.rb_mut(), Default::default(), Par::Seq, stack, Default::default());
        matrix::make_diagonal_real(a);
        return outcome.map(drop).map_err(|LltError::NonPositivePivot { index }| index);
    }
    let half = first_half(a.ncols());
    let (mut first, _, mut below, mut rest) = a.split_at_mut(half, half);
    in_place(first.rb_mut(), stack, threads)?;
    matrix::conjugate(below.rb_mut());
    substitute(first.rb(), (Triangle::Lower, Diagonal::Pivots), below.rb_mut().transpose_mut(), threads);
    matrix::conjugate(below.rb_mut());
    product::lower(
        rest.rb_mut(),
        How::subtract().conjugating(1),
        below.rb(),
        below.rb().transpose(),
        threads,
    );
    in_place(rest, stack, threads).map_err(|k| half + k)
}
