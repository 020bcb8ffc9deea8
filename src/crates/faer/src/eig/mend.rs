//! Finds a vector again from its eigenvalue, by inverse iteration on the Hessenberg form, in n² steps.

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::evd::hessenberg::{hessenberg_in_place, hessenberg_in_place_scratch};
use faer::linalg::householder::apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect;
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::linalg::temp_mat_scratch;
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::traits::num_traits::{Float, NumCast, One};
use faer::{Conj, MatMut, MatRef, Par};

use super::check::norm;
use crate::field::normaliser;
use crate::{Field, matrix, vector};

pub(super) fn workspace<C: Field>(n: usize) -> StackReq {
    let block = recommended_block_size::<C>(n, n);
    let reduction = hessenberg_in_place_scratch::<C>(n, block, Par::Seq, Default::default());
    temp_mat_scratch::<C>(n, 2 * n).and(temp_mat_scratch::<C>(block, n).array(2)).and(reduction)
}

/// Overwrites the `spoilt` columns of `v`.
pub(super) fn vectors<T: Field, C: Field<Part = T::Part>>(
    a: MatRef<T>,
    (w, mut v): (&[C], MatMut<C>),
    spoilt: &[usize],
    stack: &mut MemStack,
) {
    let (n, least) = (w.len(), norm(a) * T::Part::epsilon());
    let (mut room, stack) = matrix::temporary::<C>(n, 2 * n, stack);
    let (mut h, u) = room.as_mat_mut().split_at_col_mut(n);
    let (mut blocks, stack) = matrix::temporary::<C>(recommended_block_size::<C>(n, n), n - 1, stack);
    let (mut blocks, mut u) = (blocks.as_mat_mut(), u.transpose_mut());
    matrix::widen(h.rb_mut(), a);
    hessenberg_in_place(h.rb_mut(), blocks.rb_mut(), Par::Seq, stack, Default::default());
    for &k in spoilt {
        eliminate(h.rb(), w[k], least, u.rb_mut());
        // Solving with Uᴴ and then U turns any start towards what U shrinks most, even if the matrix is defective.
        let x = vector::column_mut(v.rb_mut(), k);
        let start = |i: usize| NumCast::from((i as f64).cos()).expect("a cosine is a float");
        x.iter_mut().enumerate().for_each(|(i, entry)| *entry = C::real(start(i)));
        substitute(u.rb().transpose(), x, false);
        x.iter_mut().for_each(|entry| *entry = entry.conjugated());
        substitute(u.rb(), x, true);
        vector::make_unit(x);
        let below = v.rb_mut().get_mut(1.., k..k + 1);
        reflect(h.rb().get(1.., ..n - 1), blocks.rb(), Conj::No, below, Par::Seq, stack);
    }
}

/// Writes the U of H − `shift`·I, which lies by rows, with no pivot smaller than `least`.
fn eliminate<C: Field>(h: MatRef<C>, shift: C, least: C::Part, mut u: MatMut<C>) {
    let n = h.ncols();
    for i in 0..n {
        (i.saturating_sub(1)..n).for_each(|j| u[(i, j)] = h[(i, j)]);
        u[(i, i)] -= shift;
    }
    for k in 0..n {
        if k + 1 < n && u[(k + 1, k)].size() > u[(k, k)].size() {
            faer::perm::swap_rows_idx(u.rb_mut().get_mut(.., k..), k, k + 1);
        }
        if u[(k, k)].size() < least {
            u[(k, k)] = C::real(least);
        }
        if k + 1 < n {
            let factor = u[(k + 1, k)].over(u[(k, k)]);
            let (next, pivot) = vector::row_beside(u.rb_mut().get_mut(.., k..), k + 1, k..k + 1);
            vector::subtract(next, &[factor], pivot);
        }
    }
}

/// Overwrites `x` with a multiple of T⁻¹·x, scaling it back as it grows.
fn substitute<C: Field>(t: MatRef<C>, x: &mut [C], is_upper: bool) {
    let n = x.len();
    for step in 0..n {
        let (i, known) = if is_upper { (n - 1 - step, n - step..n) } else { (step, 0..step) };
        x[i] = known.fold(x[i], |rest, j| rest - t[(i, j)] * x[j]).over(t[(i, i)]);
        vector::scale(x, normaliser(x[i].size().max(C::Part::one())));
    }
}
