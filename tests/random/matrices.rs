//! The operations that give a matrix.

use fusemat::{Matrix, Real, Structure, Vector};

use crate::common::Dense;
use crate::draw::{Draw, Term, real, spread};
use crate::step;

pub fn solve(a: &Dense, b: &Dense) -> Option<Dense> {
    a.clone().lu().solve(b)
}

pub fn lstsq(a: &Dense, b: &Dense) -> Option<Dense> {
    if a.nrows() >= a.ncols() {
        let (q, r) = a.clone().qr().unpack();
        r.solve_upper_triangular(&(q.transpose() * b))
    } else {
        let (q, r) = a.transpose().qr().unpack();
        Some(q * r.transpose().solve_lower_triangular(b)?)
    }
}

fn inverse(a: &Dense) -> Option<Dense> {
    solve(a, &Dense::identity(a.nrows(), a.nrows()))
}

fn band(a: &Dense, lower: usize, upper: usize) -> Dense {
    a.map_with_location(|i, j, x| if i <= j + lower && j <= i + upper { x } else { 0.0 })
}

/// The symmetric matrix that has the same lower triangle.
pub fn mirrored(a: &Dense) -> Dense {
    a.map_with_location(|i, j, _| a[(i.max(j), i.min(j))])
}

impl<T: Real> Draw<T> {
    fn shifted(&mut self, a: Term<T, 2>) -> Option<Term<T, 2>> {
        let n = a.plain.core.0;
        let c = (n as f64 * a.plain.scale()).ceil() + 1.0;
        step!(self, [a] => a + Matrix::eye(n) * real::<T>(c), Some(a + Dense::identity(n, n) * c); c)
    }

    /// A positive definite matrix, which is known to be so by its form or by a promise.
    pub fn definite(&mut self, n: usize) -> Option<Term<T, 2>> {
        if self.rng.bool() {
            let m = self.size();
            let a = self.matrix(m, n);
            let gram = step!(self, [a] => a.t().dot(a), Some(a.transpose() * a))?;
            step!(self, [gram] => gram + Matrix::eye(n), Some(gram + Dense::identity(n, n)))
        } else {
            let a = self.structured(n)?;
            let a = self.shifted(a)?;
            step!(self, [a] => a.assume(Structure::PositiveDefinite), Some(mirrored(a)))
        }
    }

    /// A square matrix, often with a band or another promise.
    fn structured(&mut self, n: usize) -> Option<Term<T, 2>> {
        let (lower, upper) = (self.rng.usize(..3), self.rng.usize(..3));
        if self.rng.usize(..6) == 0 {
            let (l, d, u) = (self.vector(n), self.vector(n), self.vector(n));
            let short = self.rng.bool();
            let matrix = |l: &Vector<T>, d: &Vector<T>, u: &Vector<T>| match short {
                true => Matrix::tridiagonal(&l.slice(1..n), d, &u.slice(0..n - 1)),
                false => Matrix::tridiagonal(l, d, u),
            };
            return step!(self, [l, d, u] => matrix(l, d, u), Some(Dense::from_fn(n, n, |i, j| {
                (j + 1).checked_sub(i).and_then(|k| [l, d, u].get(k).map(|diagonal| diagonal[i])).unwrap_or(0.0)
            })));
        }
        let a = self.matrix(n, n);
        match self.rng.usize(..8) {
            0 => step!(self, [a] => a.assume(Structure::Lower), Some(band(a, n, 0))),
            1 => step!(self, [a] => a.assume(Structure::Upper), Some(band(a, 0, n))),
            2 => step!(self, [a] => a.assume(Structure::Symmetric), Some(mirrored(a))),
            3 => {
                step!(self, [a] => a.assume(Structure::Banded { lower, upper }),
                    Some(band(a, lower, upper)); lower, upper)
            }
            4 => {
                let device = self.device.clone();
                step!(self, [a] => device.detect_structure(a).unwrap(), Some(a.clone()))
            }
            _ => Some(a),
        }
    }

    pub fn sparse(&mut self, m: usize, n: usize) -> Option<Term<T, 2>> {
        let cells: Vec<_> = (0..m * n).filter(|cell| *cell == 0 || self.rng.usize(..3) == 0).collect();
        let starts: Vec<_> = (0..=m).map(|i| cells.partition_point(|cell| *cell < i * n)).collect();
        let columns: Vec<_> = cells.iter().map(|cell| cell % n).collect();
        let v = self.input::<1>(cells.len(), 1);
        let v = step!(self, [v] => v.sin(), Some(v.map(f64::sin)))?;
        step!(self, [v] => Matrix::csr(m, n, &starts, &columns, v),
            Some(Dense::from_fn(m, n, |i, j| cells.binary_search(&(i * n + j)).map_or(0.0, |k| v[k]))); m, n, cells)
    }

    /// A matrix to solve with, which is usually well conditioned.
    pub fn system(&mut self, n: usize) -> Option<Term<T, 2>> {
        match self.rng.usize(..4) {
            0 => self.definite(n),
            1 => self.structured(n),
            2 => self.structured(n).and_then(|a| self.shifted(a)),
            _ => {
                let a = self.structured(n).and_then(|a| self.shifted(a))?;
                step!(self, [a] => a.assume(Structure::DiagonallyDominant), Some(a.clone()))
            }
        }
    }

    pub fn matrix_operation(&mut self, m: usize, n: usize) -> Option<Term<T, 2>> {
        match self.rng.usize(..if m == n { 8 } else { 6 }) {
            0 | 1 => self.product(m, n),
            2 => self.solution(m, n),
            3 | 4 => self.view(m, n),
            5 => self.factors(m, n),
            _ => self.square(n),
        }
    }

    fn product(&mut self, m: usize, n: usize) -> Option<Term<T, 2>> {
        let k = self.size();
        match self.rng.usize(..7) {
            0 => {
                let (u, v) = (self.vector(m), self.vector(n));
                step!(self, [u, v] => u.outer(v), Some(u * v.transpose()))
            }
            1 => {
                let (s, a) = (self.scalar(), self.matrix(m, n));
                step!(self, [s, a] => s * a, Some(a * s[0]))
            }
            2 => {
                let (a, b) = (self.matrix(m, k), self.matrix(n, k));
                step!(self, [a, b] => Matrix::from_rows(&spread(b).dot(&a.to_rows())), Some(a * b.transpose()))
            }
            _ => {
                let (a, b) = (self.matrix(m, k), self.matrix(k, n));
                step!(self, [a, b] => a.dot(b), Some(a * b))
            }
        }
    }

    fn solution(&mut self, m: usize, n: usize) -> Option<Term<T, 2>> {
        let choice = self.rng.usize(..5);
        let k = if choice == 0 { self.size() } else { m };
        let a = if choice == 0 { self.matrix(k, m) } else { self.system(if choice == 1 { n } else { m })? };
        let b = self.matrix(k, n);
        match choice {
            0 => step!(self, [a, b] => a.lstsq(b), lstsq(a, b)),
            1 => step!(self, [a, b] => b.dot(&a.inv()), Some(b * inverse(a)?)),
            2 => step!(self, [a, b] => a.inv().dot(b), solve(a, b)),
            3 => {
                step!(self, [a, b] => a.solve(b) + a.t().solve(b), Some(solve(a, b)? + solve(&a.transpose(), b)?))
            }
            _ => step!(self, [a, b] => a.solve(b), solve(a, b)),
        }
    }

    fn view(&mut self, m: usize, n: usize) -> Option<Term<T, 2>> {
        let (i, j) = (self.rng.usize(..3), self.rng.usize(..3));
        match self.rng.usize(..7) {
            0 | 1 => {
                let a = self.matrix(n, m);
                step!(self, [a] => a.t(), Some(a.transpose()))
            }
            2 => {
                let a = self.matrix(m + 2, n + j);
                step!(self, [a] => a.submatrix(i..i + m, j..j + n), Some(a.view((i, j), (m, n)).into()); i, j)
            }
            3 if (1..m).contains(&i) && (1..n).contains(&j) => {
                let (a, b, d) = (self.matrix(i, j), self.matrix(i, n - j), self.matrix(m - i, n - j));
                step!(self, [a, b, d] => Matrix::block(&[&[a, b], &[&Matrix::zeros(m - i, j), d]]),
                Some(Dense::from_fn(m, n, |r, c| match (r < i, c < j) {
                    (true, true) => a[(r, c)],
                    (true, false) => b[(r, c - j)],
                    (false, true) => 0.0,
                    (false, false) => d[(r - i, c - j)],
                })))
            }
            4 if n == 1 => {
                let v = self.vector(m);
                step!(self, [v] => v.as_column(), Some(v.clone()))
            }
            4 if (m, n) == (2, 2) => {
                let (s, t) = (self.scalar(), self.scalar());
                step!(self, [s, t] => Matrix::from_scalars(&[&[s, t], &[&-t, s]]),
                    Some(Dense::from_row_slice(2, 2, &[s[0], t[0], -t[0], s[0]])))
            }
            5 => {
                let (s, a, b) = (self.scalar(), self.matrix(m, n), self.matrix(m, n));
                step!(self, [s, a, b] => s.gt(T::zero()).select(a, b), Some(if s[0] > 0.0 { a } else { b }.clone()),
                    |failed| failed[0] | if s[0] > 0.0 { failed[1] } else { failed[2] })
            }
            6 => self.sparse(m, n),
            _ => None,
        }
    }

    /// Factors, in combinations that their free signs do not change.
    fn factors(&mut self, m: usize, n: usize) -> Option<Term<T, 2>> {
        let a = self.matrix(m, n);
        match self.rng.usize(..6) {
            3 => {
                step!(self, [a] => { let (u, s, vt) = a.svd(); u.dot(&Matrix::from_diagonal(&s.powi(3), 0)).dot(&vt) },
                Some(a * a.transpose() * a))
            }
            4 if m == n => {
                step!(self, [a] => { let (w, v) = a.eigh(); v.dot(&Matrix::from_diagonal(&(&w * &w), 0)).dot(&v.t()) },
                Some(mirrored(a) * mirrored(a)))
            }
            5 if m == n && a.plain.scale() < 4.0 => step!(self, [a] => a.expm(), Some(a.exp())),
            0 => step!(self, [a] => { let (p, l, u) = a.lu(); p.dot(&l.dot(&u)) }, Some(a.clone())),
            1 => step!(self, [a] => { let (_, l, u) = a.lu(); l.abs().dot(&u) }, {
                let (_, l, u) = a.clone().lu().unpack();
                Some(l.abs() * u)
            }),
            _ => step!(self, [a] => { let (q, r) = a.qr(); q.abs().dot(&r.abs()) + q.dot(&r) }, {
                let (q, r) = a.clone().qr().unpack();
                Some(q.abs() * r.abs() + a)
            }),
        }
    }

    fn square(&mut self, n: usize) -> Option<Term<T, 2>> {
        match self.rng.usize(..6) {
            0 => {
                let a = self.system(n)?;
                step!(self, [a] => a.inv(), inverse(a))
            }
            1 => {
                let a = self.definite(n)?;
                step!(self, [a] => a.cholesky(), Some(a.clone().cholesky()?.l()))
            }
            2 => {
                let k = self.rng.isize(1 - n as isize..n as isize);
                let v = self.vector(n - k.unsigned_abs());
                step!(self, [v] => Matrix::from_diagonal(v, k),
                    Some(Dense::from_fn(n, n, |i, j| if j as isize - i as isize == k { v[i.min(j)] } else { 0.0 })); k)
            }
            3 => {
                step!(self, [] => Matrix::eye(n) + Vector::ones(n).outer(&Vector::zeros(n)),
                    Some(Dense::identity(n, n)); n)
            }
            _ => self.structured(n),
        }
    }
}
