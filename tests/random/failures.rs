//! Failures and NaN. Each operation makes some, and puts numbers back in their place so that the program can go on.

use fusemat::FailureKind::{Breakdown, NotConverged, NotFinite, NotPositiveDefinite, Singular};
use fusemat::{Matrix, Real, Scalar, Structure, Tensor, Vector};

use crate::common::Dense;
use crate::draw::{Draw, Term, chosen, number, real, scaled};
use crate::matrices::solve;
use crate::plain::{Kinds, Plain, bit};
use crate::step;

/// The earliest cause wins.
fn after(earlier: Kinds, fails: bool, own: Kinds) -> Kinds {
    if earlier == 0 && fails { own } else { earlier }
}

/// The sum of the entries, or 7 if that is not finite. The failures of `x` stay.
fn sum_or_seven<T: Real, const R: usize>(x: &Tensor<T, R>) -> Scalar<T> {
    x.sum().is_finite().select(x.sum(), real::<T>(7.0))
}

impl<T: Real> Draw<T> {
    pub fn failing<const R: usize>(&mut self, rows: usize, cols: usize) -> Option<Term<T, R>> {
        let x = self.any::<R>(rows, cols);
        match self.rng.usize(..7) {
            0 | 1 => {
                let (s, kind) = (self.input::<0>(1, 1), [Breakdown, NotConverged][self.rng.usize(..2)]);
                step!(self, [x, s] => x.fail_where(&s.gt(real::<T>(0.3)), kind), Some(x.clone()),
                    |failed| after(failed[0], s[0] > 0.3, bit(kind)))
            }
            2 => {
                let (s, y) = (self.breaking()?, self.any::<R>(rows, cols));
                let flags = s.plain.failures.map(|kinds| Dense::from_element(1, 1, f64::from(*kinds)));
                let plain = Plain { text: s.plain.text, ..Plain::exact(flags, (1, 1), 0) };
                let s = Term { tensor: s.tensor, plain };
                step!(self, [s, x, y] => chosen(&s.failed(), y, x), Some(if s[0] > 0.0 { y } else { x }.clone()),
                    |failed| failed[if s[0] > 0.0 { 2 } else { 1 }])
            }
            3 => {
                step!(self, [x] => { let y = x.sqrt().maximum(-x).minimum(x.abs()); y.eq(&y).select(y, -T::one()) },
                Some(x.map(|x| if x < 0.0 { -1.0 } else { x.sqrt().min(x) })))
            }
            4 => {
                step!(self, [x] => scaled(x, &x.ln().max().is_finite().select(Scalar::from(T::one()), -T::one())),
                Some(x * if x.min() >= 0.0 && x.max() > 0.0 { 1.0 } else { -1.0 }))
            }
            _ => {
                let s = self.breaking()?;
                step!(self, [x, s] => scaled(x, s), Some(x * s[0]))
            }
        }
    }

    /// A routine that is given a bad matrix in some systems.
    fn breaking(&mut self) -> Option<Term<T, 0>> {
        let (n, s, choice) = (self.size(), self.input::<0>(1, 1), self.rng.usize(..8));
        let (a, ones) = (self.input::<2>(n, n), Dense::from_element(n, 1, 1.0));
        let a = step!(self, [a] => a.dot(&a.t()) + Matrix::eye(n), Some(a * a.transpose() + Dense::identity(n, n)))?;
        let spoilt = |a: &Matrix<T>, s: &Scalar<T>, by: f64| {
            s.gt(T::zero()).select(Matrix::zeros(n, n) + real::<T>(by), a)
        };
        let mut outcome = |name: &str, x: Scalar<T>, kinds: Kinds, good: &dyn Fn(&Dense) -> Option<f64>| {
            step!(self, [a, s] => x.clone(), number(if s[0] > 0.0 { 7.0 } else { good(a)? }),
                |_| after(0, s[0] > 0.0, kinds); name)
        };
        let (b, solved) = (Vector::ones(n), |a: &Dense| Some(solve(a, &ones)?.sum()));
        let [singular, negative, nan] = [0.0, -1.0, f64::NAN].map(|by| spoilt(&a.tensor, &s.tensor, by));
        match choice {
            // The matrix is known to be semidefinite, so the rewriter may choose Cholesky.
            0 => outcome(
                "solve",
                sum_or_seven(&singular.solve(&b)),
                bit(Singular) | bit(NotPositiveDefinite),
                &solved,
            ),
            1 => outcome("inv", sum_or_seven(&nan.inv().dot(&b)), bit(NotFinite), &solved),
            2 => outcome("lstsq", sum_or_seven(&singular.lstsq(&b)), bit(Singular), &solved),
            // A matrix of order 1 is divided by, so that a false promise goes unseen.
            3 if n > 1 => {
                let x = negative.assume(Structure::PositiveDefinite).solve(&b);
                outcome("definite", sum_or_seven(&x), bit(NotPositiveDefinite), &solved)
            }
            4 => {
                let factor = |a: &Dense| Some(a.clone().cholesky()?.l().sum());
                outcome("cholesky", sum_or_seven(&negative.cholesky()), bit(NotPositiveDefinite), &factor)
            }
            5 => outcome("eigh", sum_or_seven(&nan.eigh().0), bit(NotFinite), &|a| Some(a.trace())),
            6 => outcome("det", sum_or_seven(&nan.det()), 0, &|a| Some(a.clone().lu().determinant())),
            _ => outcome(
                "a NaN to solve for",
                sum_or_seven(&a.tensor.solve(&(nan.col(0) * T::zero() + &b))),
                0,
                &solved,
            ),
        }
    }
}
