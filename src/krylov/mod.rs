//! Krylov solvers, written in the public DSL like any user's program.
//!
//! Each system of a batch stops on its own. One that breaks down or runs out of steps fails, and keeps its last
//! iterate; success means that the *true* residual meets the tolerance.
//!
//! ```
//! use fusemat::{Matrix, Vector, krylov, ndarray::array};
//!
//! let a = Matrix::new(array![[4.0, 1.0], [1.0, 3.0]]);
//! let b = Vector::new(array![6.0, 7.0]);
//! let solution = krylov::cg(&a, &b, &krylov::Settings::new().tolerance(1e-12).jacobi(true));
//! assert!((solution.x - Vector::new(array![1.0, 2.0])).norm().eval()?[[]] < 1e-11);
//! assert_eq!(solution.iterations.eval()?[[]], 2.0);
//! # Ok::<(), fusemat::Error>(())
//! ```

mod again;
mod bicg;
mod bicgstab;
mod cg;
mod operator;
mod restart;
mod settings;

pub(crate) use again::{System, solve_again};
pub use bicg::bicg;
pub use bicgstab::bicgstab;
pub use cg::cg;
pub use operator::Operator;
pub use settings::{Settings, Solution};
