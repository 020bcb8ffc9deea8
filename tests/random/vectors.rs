//! The operations that give a vector or a scalar.

use fusemat::{Real, Scalar, Vector};

use crate::common::Dense;
use crate::draw::{Draw, Term, number, spread};
use crate::matrices::{lstsq, mirrored, solve};
use crate::step;

fn determinant(a: &Dense) -> f64 {
    a.clone().lu().determinant()
}

impl<T: Real> Draw<T> {
    pub fn vector_operation(&mut self, n: usize) -> Option<Term<T, 1>> {
        let k = self.size();
        let i = self.rng.usize(..k);
        match self.rng.usize(..17) {
            0 | 1 => {
                let (a, v) = (self.matrix(n, k), self.vector(k));
                step!(self, [a, v] => a.dot(v), Some(a * v))
            }
            2 => {
                let (v, a) = (self.vector(k), self.matrix(k, n));
                step!(self, [v, a] => v.dot(a), Some(a.transpose() * v))
            }
            3 => {
                let (a, b) = (self.system(n)?, self.vector(n));
                step!(self, [a, b] => a.solve(b), solve(a, b))
            }
            4 => {
                let (a, b) = (self.system(n)?, self.vector(n));
                step!(self, [a, b] => a.inv().dot(b), solve(a, b))
            }
            5 => {
                let (a, b) = (self.matrix(k, n), self.vector(k));
                step!(self, [a, b] => a.lstsq(b), lstsq(a, b))
            }
            6 => {
                let (a, b) = (self.matrix(k, n), self.matrix(n, k));
                step!(self, [a, b] => a.row(i) - b.col(i), Some(a.rows(i, 1).transpose() - b.columns(i, 1)); i)
            }
            7 => {
                let above = self.rng.usize(..2);
                let a = self.matrix(n + above, n + above);
                step!(self, [a] => a.diagonal(above as isize), Some(Dense::from_fn(n, 1, |i, _| a[(i, i + above)])))
            }
            8 => {
                let v = self.vector(n + k);
                step!(self, [v] => v.slice(i..i + n), Some(v.rows(i, n).into()); i)
            }
            9 if k < n => {
                let (u, v) = (self.vector(k), self.vector(n - k));
                step!(self, [u, v] => Vector::concat(&[u, v]),
                    Some(Dense::from_iterator(n, 1, u.iter().chain(v).copied())))
            }
            10 if n > 1 => {
                let (s, t) = (self.scalar(), self.scalar());
                step!(self, [s, t] => Vector::from_scalars(&[s, t].repeat(n)[..n]),
                    Some(Dense::from_fn(n, 1, |i, _| [s, t][i % 2][0])))
            }
            11 => {
                let (v, s) = (self.vector(n), self.scalar());
                step!(self, [v, s] => Vector::from_elements(&(v.to_elements() * spread(s))), Some(v * s[0]))
            }
            12 => {
                let a = self.matrix(n, k);
                step!(self, [a] => Vector::from_elements(&a.to_rows().norm()),
                    Some(Dense::from_fn(n, 1, |i, _| a.row(i).norm())))
            }
            13 => {
                let (v, s) = (self.vector(n), self.scalar());
                step!(self, [v, s] => v / s, Some(v / s[0]))
            }
            14 => self.iterative_solution(n),
            15 => self.spectrum(n, n + i),
            16 => {
                let (a, v) = (self.sparse(n, k)?, self.vector(k));
                step!(self, [a, v] => a.dot(v), Some(a * v))
            }
            _ => None,
        }
    }

    /// The eigenvalues of order `n`, or the singular values of an `n` by `wider` matrix.
    fn spectrum(&mut self, n: usize, wider: usize) -> Option<Term<T, 1>> {
        let sorted = |values: &[f64], way: f64| {
            let mut values = values.to_vec();
            values.sort_by(|x, y| (way * x).total_cmp(&(way * y)));
            Some(Dense::from_vec(n, 1, values))
        };
        let a = self.matrix(n, wider);
        if wider == n && self.rng.bool() {
            step!(self, [a] => a.eigh().0, sorted(mirrored(a).symmetric_eigenvalues().as_slice(), 1.0))
        } else {
            step!(self, [a] => a.svd().1, sorted(a.singular_values().as_slice(), -1.0))
        }
    }

    pub fn scalar_operation(&mut self) -> Option<Term<T, 0>> {
        let (m, n, c) = (self.size(), self.size(), self.constant());
        let i = self.rng.usize(..n);
        match self.rng.usize(..13) {
            choice @ 0..=4 => {
                let a = self.matrix(m, n);
                match choice {
                    0 => step!(self, [a] => a.sum(), number(a.sum())),
                    1 => step!(self, [a] => a.max(), number(a.max())),
                    2 => step!(self, [a] => a.min(), number(a.min())),
                    3 => step!(self, [a] => a.norm(), number(a.norm())),
                    _ => {
                        step!(self, [a] => (a.gt(T::zero()).any() & !a.gt(T::zero()).all()).select(a.max(), T::one()),
                        number(if a.max() > 0.0 && a.min() <= 0.0 { a.max() } else { 1.0 }))
                    }
                }
            }
            choice @ 5..=8 => {
                let a = self.system(n)?;
                match choice {
                    5 => step!(self, [a] => a.trace(), number(a.trace())),
                    6 => step!(self, [a] => a.det(), number(determinant(a))),
                    7 => step!(self, [a] => { let (sign, log) = a.slogdet(); sign + log },
                        number(determinant(a).signum() + determinant(a).abs().ln())),
                    // A failure of `a` itself would choose the other side.
                    _ if a.plain.failures.iter().any(|kinds| *kinds != 0) => None,
                    _ => step!(self, [a] => a.inv().failed().select(a.sum(), a.inv().trace()),
                        number(solve(a, &Dense::identity(n, n))?.trace())),
                }
            }
            9 | 10 => {
                let (u, v) = (self.vector(n), self.vector(n));
                step!(self, [u, v] => u.dot(v), number(u.dot(v)))
            }
            11 => {
                let v = self.vector(n);
                step!(self, [v] => v.at(i), number(v[i]); i)
            }
            _ => step!(self, [] => Scalar::constant(c), number(c); c),
        }
    }
}
