//! Operands that are empty, or long enough for several teams to share. Each gives a scalar that scales another term.

use fusemat::ndarray::ArrayD;
use fusemat::{Matrix, Real, Scalar, Vector};

use crate::common::Dense;
use crate::draw::{Draw, Term, number, real, scaled};
use crate::plain::Plain;
use crate::step;

/// Past the length at which a vector is shared among teams, and a batch axis is summed in stages.
const LONG: usize = 8200;

impl<T: Real> Draw<T> {
    pub fn extreme<const R: usize>(&mut self, rows: usize, cols: usize) -> Option<Term<T, R>> {
        let x = self.any::<R>(rows, cols);
        let s = if self.rng.usize(..8) == 0 { self.long()? } else { self.empty()? };
        step!(self, [x, s] => scaled(x, s), Some(x * s[0]))
    }

    fn empty(&mut self) -> Option<Term<T, 0>> {
        let (n, one) = (self.size(), T::one());
        let (a, v) = (self.input::<2>(n, 0), self.input::<1>(0, 1));
        match self.rng.usize(..6) {
            0 => step!(self, [a, v] => (a.dot(v) + one).sum(), number(n as f64)),
            1 => step!(self, [a] => a.t().dot(a).det() + a.norm(), number(1.0)),
            2 => step!(self, [a, v] => a.t().dot(a).solve(v).sum() + one, number(1.0)),
            3 => step!(self, [v] => Vector::concat(&[v, &Vector::ones(n), v]).sum(), number(n as f64)),
            4 => {
                step!(self, [v] => (v.gt(one).all() & !v.gt(one).any()).select(v.dot(v) + one, -one), number(1.0))
            }
            _ => step!(self, [a] => (a.dot(&a.t()) + Matrix::eye(n)).inv().trace(), number(n as f64)),
        }
    }

    /// The entries are sixteenths, so that their sums are exact in any order.
    fn long(&mut self) -> Option<Term<T, 0>> {
        let len = LONG + self.rng.usize(..40);
        let entries: Vec<f64> = (0..len).map(|_| f64::from(self.rng.i8(-8..=8)) / 16.0).collect();
        let v = Vector::new(entries.iter().map(|x| real::<T>(*x)).collect::<fusemat::ndarray::Array1<T>>());
        let sum = |f: fn(f64) -> f64| entries.iter().copied().map(f).sum::<f64>();
        let choice = self.rng.usize(..5);
        self.has_long_batch |= choice == 4;
        let (tensor, value): (Scalar<T>, f64) = match choice {
            0 => (v.dot(&v.abs()), sum(|x| x * x.abs())),
            1 => (v.norm(), sum(|x| x * x).sqrt()),
            2 => ((&v - v.max()).sum() / real::<T>(64.0), sum(|x| x - 0.5) / 64.0),
            3 => (v.as_column().t().dot(&v.signum()).at(0), sum(f64::abs)),
            _ => (v.to_elements().abs().sum_batch(), sum(f64::abs)),
        };
        let plain = Plain::exact(ArrayD::from_elem(vec![], Dense::from_element(1, 1, value)), (1, 1), 0);
        self.term(format!("long {choice} of {len}"), tensor, &[], plain.failures, &|_| {
            Some(plain.systems.clone())
        })
    }
}
