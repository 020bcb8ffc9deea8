//! Eigenvalues and eigenvectors of any square matrix, by faer. All matrices lie by columns.
//!
//! faer 0.24 does not balance, does not say when it fails to converge, and lets the vectors of a defective matrix
//! overflow. So the matrix is balanced first, and the answer is checked and mended.

mod check;
mod mend;

use faer::diag::DiagMut;
use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::evd::{ComputeEigenvectors, evd_scratch};
use faer::linalg::temp_mat_scratch;
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::traits::num_traits::{Float, One, Zero};
use faer::{MatMut, MatRef, Par};

use crate::field::{Complex, Real, normaliser};
use crate::spectral::parallelism;
use crate::{Failure, Field, Threads, matrix, vector};

/// The complex numbers of `T`'s precision.
type Pair<T> = <<T as Field>::Part as Real>::Pair;

/// To stop balancing early only leaves some of the imbalance.
const MOST_SWEEPS: usize = 24;

/// faer has one routine for real matrices and one for complex ones.
pub(crate) trait Spectrum: Field {
    /// Writes the values and the vectors, in no order and of any length, and leaves NaN where it found none.
    fn unordered(
        a: MatRef<Self>,
        w: &mut [Pair<Self>],
        v: Option<MatMut<Pair<Self>>>,
        par: Par,
        stack: &mut MemStack,
    );
}

macro_rules! spectra {
    ($($real:ty),*) => {$(
        impl Spectrum for $real {
            fn unordered(a: MatRef<Self>, w: &mut [Pair<Self>], v: Option<MatMut<Pair<Self>>>, par: Par, stack: &mut MemStack) {
                of_real(a, w, v, par, stack);
            }
        }

        impl Spectrum for Complex<$real> {
            fn unordered(a: MatRef<Self>, w: &mut [Self], v: Option<MatMut<Self>>, par: Par, stack: &mut MemStack) {
                w.fill(Self::not_a_number());
                let w = DiagMut::from_slice_mut(w);
                faer::linalg::evd::evd_cplx(a, w, None, v, par, stack, Default::default()).expect("it is finite");
            }
        }
    )*};
}

spectra!(f32, f64);

fn of_real<R: Real>(
    a: MatRef<R>,
    w: &mut [R::Pair],
    v: Option<MatMut<R::Pair>>,
    par: Par,
    stack: &mut MemStack,
) {
    let n = a.ncols();
    let (mut re, mut im) = (vec![R::nan(); n], vec![R::zero(); n]);
    let (mut packed, stack) = matrix::temporary(n, if v.is_some() { n } else { 0 }, stack);
    let mut packed = v.is_some().then(|| packed.as_mat_mut());
    let [to_re, to_im] = [&mut re, &mut im].map(|part| DiagMut::from_slice_mut(part));
    faer::linalg::evd::evd_real(a, to_re, to_im, None, packed.rb_mut(), par, stack, Default::default())
        .expect("it is finite");
    w.iter_mut().enumerate().for_each(|(k, w)| *w = Field::new(re[k], im[k]));

    // The two columns of a conjugate pair hold the real and the imaginary part of its first vector.
    let Some((mut v, packed)) = v.zip(packed) else { return };
    let mut k = 0;
    while k < n {
        let is_pair = !im[k].is_zero() && k + 1 < n;
        for i in 0..n {
            v[(i, k)] = Field::new(packed[(i, k)], if is_pair { packed[(i, k + 1)] } else { R::zero() });
            if is_pair {
                v[(i, k + 1)] = v[(i, k)].conjugated();
            }
        }
        k += 1 + usize::from(is_pair);
    }
}

pub(crate) fn workspace<T: Field>(n: usize, vectors: bool, threads: Threads) -> StackReq {
    let (no, square) = (ComputeEigenvectors::No, temp_mat_scratch::<T>(n, n));
    let right = if vectors { ComputeEigenvectors::Yes } else { no };
    let faer = square.and(evd_scratch::<T>(n, no, right, parallelism(n, threads), Default::default()));
    if vectors { square.and(faer).or(mend::workspace::<Pair<T>>(n)) } else { faer }
}

/// Writes the values, by real and then imaginary part, and vectors of norm 1. `a` is overwritten.
pub(crate) fn decompose<T: Spectrum>(
    mut a: MatMut<T>,
    w: MatMut<Pair<T>>,
    mut v: Option<MatMut<Pair<T>>>,
    stack: &mut MemStack,
    threads: Threads,
) -> Result<(), Failure> {
    let (w, scale) = (vector::column_mut(w, 0), matrix::normalise(a.rb_mut()));
    // Balancing can spoil the residuals of the vectors (Watkins, 2006), and the second attempt does without.
    let mut succeeds = |balances| attempt(a.rb(), balances, (w, v.rb_mut()), stack, threads);
    let Some(scale) = scale.filter(|_| succeeds(true) || succeeds(false)) else {
        w.fill(Field::not_a_number());
        v.into_iter().for_each(|v| matrix::fill(v, Field::not_a_number()));
        return Err(if scale.is_some() { Failure::NotConverged } else { Failure::NotFinite });
    };
    vector::scale(w, scale.recip());
    matrix::sort(w, [v, None], |x, y| (x.re(), x.im()) < (y.re(), y.im()));
    Ok(())
}

/// Tells whether its answer passed the checks.
fn attempt<T: Spectrum>(
    a: MatRef<T>,
    balances: bool,
    (w, mut v): (&mut [Pair<T>], Option<MatMut<Pair<T>>>),
    stack: &mut MemStack,
    threads: Threads,
) -> bool {
    let n = a.ncols();
    let mut d = vec![T::Part::one(); n];
    {
        let (mut h, stack) = matrix::temporary(n, n, stack);
        let mut h = h.as_mat_mut();
        matrix::copy(h.rb_mut(), a, threads);
        if balances {
            balance(h.rb_mut(), &mut d);
        }
        let scale = matrix::normalise(h.rb_mut()).expect("balancing shrinks a finite matrix");
        T::unordered(h.rb(), w, v.rb_mut(), parallelism(n, threads), stack);
        if !check::has_moments(h.rb(), w) {
            return false;
        }
        vector::scale(w, scale.recip());
    }
    let Some(mut v) = v else { return true };
    for k in 0..n {
        let column = vector::column_mut(v.rb_mut(), k);
        vector::make_unit(column);
        column.iter_mut().zip(&d).for_each(|(entry, d)| *entry = entry.times(*d));
        vector::make_unit(column);
    }
    let spoilt = check::large_residuals(a, (w, v.rb()), stack, threads);
    spoilt.is_empty() || {
        mend::vectors(a, (w, v.rb_mut()), &spoilt, stack);
        check::large_residuals(a, (w, v.rb()), stack, threads).is_empty()
    }
}

/// Overwrites `a` with D⁻¹·A·D, in which each row weighs about as much as its column, and `d` with the diagonal of D.
fn balance<T: Field>(mut a: MatMut<T>, d: &mut [T::Part]) {
    let (one, limit) = (T::Part::one(), T::Part::min_positive_value().sqrt().recip());
    let weight = |sum: T::Part, entry: &T| sum + entry.size();
    for _ in 0..MOST_SWEEPS {
        let mut moved = false;
        for (k, d) in d.iter_mut().enumerate() {
            let column = a.rb().col(k).iter().fold(T::Part::zero(), weight);
            let row = a.rb().row(k).iter().fold(T::Part::zero(), weight);
            let excess = column.sqrt() / row.sqrt();
            let factor = normaliser(excess);
            let next = *d * factor;
            if factor != one && excess.max(excess.recip()) > one + one && next.max(next.recip()) < limit {
                let diagonal = a[(k, k)];
                vector::scale(vector::column_mut(a.rb_mut(), k), factor);
                a.rb_mut().row_mut(k).iter_mut().for_each(|entry| *entry = entry.times(factor.recip()));
                (a[(k, k)], *d, moved) = (diagonal, next, true);
            }
        }
        if !moved {
            return;
        }
    }
}
