//! What a Rust user could call instead: nalgebra at fixed sizes, faer and plain loops, each under rayon.
//!
//! Each is written as an expert would, with no allocation for a system and the cheapest algebra. Inputs and
//! outputs are row-major, with one system after another.

#![allow(clippy::needless_range_loop, reason = "the loops are the textbook's")]

/// Calls a macro with the orders of the sweep, each of which has a plain loop of that fixed size. They lie on both
/// sides of each place where fusemat's schedule or a vector's width changes.
macro_rules! with_orders {
    ($callback:ident!($($first:tt)*)) => {
        $callback!($($first)* 2, 3, 4, 5, 6, 8, 9, 10, 12, 13, 16, 17, 22, 32, 33, 48, 64, 65, 96, 128)
    };
}

/// The orders of the sweep of solves and Cholesky factorisations.
pub fn orders() -> Vec<usize> {
    with_orders!(vec!())
}

/// `make::<T, N>()` for the one of the listed orders that `n` is, if any.
macro_rules! fixed {
    ($make:ident, $n:expr, $($order:literal),*) => {
        match $n {
            $($order => Some($make::<T, $order>()),)*
            _ => None,
        }
    };
}

mod cholesky;
pub mod complex;
pub mod estimate;
pub mod gemm;
pub mod native;
pub mod solve;
pub mod spectral;
pub mod vectors;

use rayon::prelude::*;

/// Computes the outputs from the inputs. Each system's outputs lie end to end.
pub type Run<T> = Box<dyn Fn(&[&[T]], &mut [T]) + Sync>;

/// One way to do a workload.
pub struct Peer<T> {
    pub name: &'static str,
    pub run: Run<T>,
}

/// A peer that calls `system(workspace, inputs, output)` for each system, with inputs of the given lengths.
fn batched<T: Send + Sync, W, const K: usize>(
    name: &'static str,
    (lengths, output): ([usize; K], usize),
    workspace: impl Fn() -> W + Send + Sync + 'static,
    system: impl Fn(&mut W, [&[T]; K], &mut [T]) + Send + Sync + 'static,
) -> Peer<T> {
    let run = move |inputs: &[&[T]], outputs: &mut [T]| {
        spread(outputs, output, &|first, outputs| {
            let mut workspace = workspace();
            for (s, output) in (first..).zip(outputs.chunks_exact_mut(output)) {
                let inputs = std::array::from_fn(|k| &inputs[k][s * lengths[k]..][..lengths[k]]);
                system(&mut workspace, inputs, output);
            }
        });
    };
    Peer { name, run: Box::new(run) }
}

/// Calls `task(first system, outputs)` for runs of systems. It is not generic in the task, so rayon is built once.
fn spread<T: Send>(outputs: &mut [T], output: usize, task: &(dyn Fn(usize, &mut [T]) + Sync)) {
    let run = (outputs.len() / output).div_ceil(8 * rayon::current_num_threads());
    outputs.par_chunks_mut(run * output).enumerate().for_each(|(k, outputs)| task(k * run, outputs));
}

/// `f32` or `f64`, as both libraries need them.
trait Number: nalgebra::RealField + faer::traits::ComplexField + Copy {}

impl Number for f32 {}
impl Number for f64 {}

/// The peers that come in both precisions. As methods they are built here, and not in each crate that calls them.
pub trait Precision: Sized {
    fn solve(n: usize) -> Vec<Peer<Self>>;
    fn cholesky(n: usize) -> Vec<Peer<Self>>;
}

macro_rules! precision {
    ($($real:ty),*) => {$(
        impl Precision for $real {
            fn solve(n: usize) -> Vec<Peer<Self>> {
                solve::dense(n)
            }
            fn cholesky(n: usize) -> Vec<Peer<Self>> {
                cholesky::factor(n)
            }
        }
    )*};
}
precision!(f32, f64);

fn rows<T: Copy, const R: usize, const C: usize>(entries: &[T]) -> [[T; C]; R] {
    entries.as_chunks().0.try_into().expect("the lengths are the workload's")
}

/// Solves S·X = B in place by LDLᵀ, reading the upper triangle of S.
fn ldl_solve<const N: usize, const M: usize>(mut s: [[f64; N]; N], b: &mut [[f64; M]; N]) {
    for k in 0..N {
        s[k][k] = s[k][k].recip();
        for i in k + 1..N {
            let (l, pivot_row, pivot_b) = (-s[k][i] * s[k][k], s[k], b[k]);
            (i..N).for_each(|j| s[i][j] = l.mul_add(pivot_row[j], s[i][j]));
            (0..M).for_each(|j| b[i][j] = l.mul_add(pivot_b[j], b[i][j]));
        }
    }
    for k in (0..N).rev() {
        let mut x = b[k];
        (k + 1..N).for_each(|i| (0..M).for_each(|j| x[j] = (-s[k][i]).mul_add(b[i][j], x[j])));
        b[k] = x.map(|x| x * s[k][k]);
    }
}
