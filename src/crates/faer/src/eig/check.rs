//! Whether values and vectors belong to a matrix whose largest entry is near 1.

use faer::MatRef;
use faer::dyn_stack::MemStack;
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::traits::num_traits::{Float, NumCast, Zero};

use crate::{Field, Threads, matrix, product, vector};

/// An error of this many times n·ε·‖A‖ is more than rounding leaves.
const RESIDUAL: usize = 10;

/// The largest column sum.
pub(super) fn norm<T: Field>(a: MatRef<T>) -> T::Part {
    (0..a.ncols()).map(|j| sum_of_sizes(vector::column(a, j))).fold(T::Part::zero(), Float::max)
}

fn sum_of_sizes<T: Field>(x: &[T]) -> T::Part {
    x.iter().fold(T::Part::zero(), |sum, entry| sum + entry.size())
}

fn rounding<R: Float>(n: usize) -> R {
    R::epsilon() * NumCast::from(RESIDUAL * n).expect("any length is a float")
}

/// Whether Σλ and Σλ² are the traces of A and A², as they are for any matrix within rounding of A, however
/// sensitive its eigenvalues. An iteration that gives up leaves NaN or stale shifts.
pub(super) fn has_moments<T: Field, C: Field<Part = T::Part>>(a: MatRef<T>, w: &[C]) -> bool {
    let (mut errors, mut squares) = ([C::zero(); 2], T::Part::zero());
    for (k, w) in w.iter().enumerate() {
        let column = vector::column(a, k);
        let twice = column.iter().zip(a.row(k).iter()).fold(T::zero(), |sum, (x, y)| sum + *x * *y);
        errors[0] += *w - C::new(column[k].re(), column[k].im());
        errors[1] += *w * *w - C::new(twice.re(), twice.im());
        squares += vector::dot(column, column).re();
    }
    let bounds = [squares.sqrt(), squares].map(|size| size * rounding::<T::Part>(w.len()));
    errors.into_iter().zip(bounds).all(|(error, bound)| error.size() <= bound)
}

/// The columns of `v`, each of norm 1, that A·v = λ·v does not hold for.
pub(super) fn large_residuals<T: Field, C: Field<Part = T::Part>>(
    a: MatRef<T>,
    (w, v): (&[C], MatRef<C>),
    stack: &mut MemStack,
    threads: Threads,
) -> Vec<usize> {
    let (n, bound) = (w.len(), norm(a) * rounding::<T::Part>(w.len()));
    let (mut room, _) = matrix::temporary::<C>(n, 2 * n, stack);
    let (mut widened, mut image) = room.as_mat_mut().split_at_col_mut(n);
    matrix::widen(widened.rb_mut(), a);
    product::set(image.rb_mut(), widened.rb(), v, threads);
    let is_small = |k: usize| {
        let residual = vector::column_mut(image.rb_mut(), k);
        vector::subtract(residual, &w[k..=k], v.get(.., k..k + 1).transpose());
        sum_of_sizes(residual) <= bound
    };
    (0..n).map(is_small).enumerate().filter_map(|(k, is_small)| (!is_small).then_some(k)).collect()
}
