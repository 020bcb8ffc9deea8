//! Loops and Krylov solvers.

use fusemat::ndarray::{ArrayD, Axis};
use fusemat::{Real, Scalar, Tensor, Vector, iterate, krylov, repeat, scan, scan_back};

use crate::common::{Dense, epsilon};
use crate::draw::{Draw, Term, real};
use crate::matrices::solve;
use crate::step;

/// The state before each step along an axis.
fn unrolled<A: Clone>(
    x: &ArrayD<A>,
    (time, backward): (Axis, bool),
    first: A,
    next: impl Fn(&A, &A) -> A,
) -> ArrayD<A> {
    let mut states = x.clone();
    for mut series in states.lanes_mut(time) {
        if backward {
            series.invert_axis(Axis(0));
        }
        series.iter_mut().fold(first.clone(), |state, x| next(&state, &std::mem::replace(x, state.clone())));
    }
    states
}

impl<T: Real> Draw<T> {
    pub fn looped<const R: usize>(&mut self, rows: usize, cols: usize) -> Option<Term<T, R>> {
        let (x, y, count) = (self.any::<R>(rows, cols), self.any::<R>(rows, cols), self.rng.usize(..5));
        if self.rng.usize(..3) == 0 {
            let series = step!(self, [x, y] => x - y, Some(x - y))?;
            return self.scanned(series);
        }
        if self.rng.bool() {
            let pair = |x: &Tensor<T, R>, y: &Tensor<T, R>| {
                let next =
                    |_: &Scalar<T>, (p, q): &(Tensor<T, R>, Tensor<T, R>)| (q.clone(), p.sin() + q * y.cos());
                repeat(count, (x.clone(), y.clone()), next).0
            };
            return step!(self, [x, y] => pair(x, y), {
                let next = |(p, q): (Dense, Dense), _| {
                    (q.clone(), p.map(f64::sin) + q.component_mul(&y.map(f64::cos)))
                };
                Some((0..count).fold((x.clone(), y.clone()), next).0)
            }, |failed| [failed[0], failed[1], failed[0] | failed[1]][count.min(2)]; count);
        }
        // A system stops once it has failed, which the reference for values cannot see.
        [&x, &y].iter().all(|term| term.plain.failures.iter().all(|kinds| *kinds == 0)).then_some(())?;
        let [limit, half, eighth] = [0.3, 0.5, 0.125].map(real::<T>);
        step!(self, [x, y] => iterate(count, x.clone(), |p| p.max().lt(limit), |p| p * half - y.abs() * eighth).0,
            Some((0..count).fold(x.clone(), |p, _| if p.max() < 0.3 { p } else { p * 0.5 - y.abs() * 0.125 })); count)
    }

    /// A scan along the last batch axis, against its unrolled steps. Each output is the state before a step.
    fn scanned<const R: usize>(&mut self, Term { tensor, plain }: Term<T, R>) -> Option<Term<T, R>> {
        let (time, backward) = (Axis(plain.systems.ndim().checked_sub(1)?), self.rng.bool());
        let (rows, cols) = plain.core;
        let first = Tensor::<T, R>::new(ArrayD::from_elem(&[rows, cols][..R], T::one()));
        let step = |p: &Tensor<T, R>, x: &Tensor<T, R>| (p.sin() * x + x.cos(), p.clone());
        let outputs = if backward { scan_back(first, tensor, step) } else { scan(first, tensor, step) }.1;
        let failures = unrolled(&plain.failures, (time, backward), 0, |failed, x| failed | x);
        self.term(format!("scan, backward: {backward}"), outputs, &[&plain], failures, &|x| {
            let next = |p: &Dense, x: &Dense| p.map(f64::sin).component_mul(x) + x.map(f64::cos);
            Some(unrolled(&x[0], (time, backward), Dense::repeat(rows, cols, 1.0), next))
        })
    }

    pub fn iterative_solution(&mut self, n: usize) -> Option<Term<T, 1>> {
        let (a, mut b) = (self.definite(n)?, self.input(n, 1));
        if self.rng.bool() {
            let steps = self.rng.usize(..4);
            let next = |a: &Tensor<T, 2>, k: &Scalar<T>, x: &Tensor<T, 1>| a.solve(x) + k;
            return step!(self, [a, b] => repeat(steps, b.clone(), |k, x| next(a, k, x)),
                (0..steps).try_fold(b.clone(), |x, k| Some(solve(a, &x)?.add_scalar(k as f64))),
                |failed| if steps > 0 { failed[0] } else { 0 }; steps);
        }
        // The tolerance is an error in the right-hand side.
        let tolerance = 8.0 * epsilon::<T>() * n as f64 * a.plain.scale();
        b.plain.error += tolerance * n as f64;
        let settings =
            krylov::Settings::new().tolerance(tolerance).max_iterations(500).jacobi(self.rng.bool());
        let plain = settings.clone().jacobi(false).initial_guess(&Vector::ones(n));
        match self.rng.usize(..4) {
            3 => step!(self, [a, b] => krylov::cg(|v: &Vector<T>| a.dot(v), b, &plain).x, solve(a, b)),
            0 => step!(self, [a, b] => krylov::cg(a, b, &settings).x, solve(a, b)),
            1 => step!(self, [a, b] => krylov::bicg(a, b, &settings).x, solve(a, b)),
            _ => step!(self, [a, b] => krylov::bicgstab(a, b, &settings).x, solve(a, b)),
        }
    }
}
