//! Initial value problems, y′ = f(t, y), written in the public DSL like any user's program.
//!
//! The equations and the solver compile into one kernel, in which each system of a batch chooses its own steps.
//!
//! ```
//! use fusemat::{Scalar, Vector, ndarray::array, ode};
//!
//! let rate = Scalar::new(array![1.0f64, 1e6]); // two systems, of which one is stiff
//! let times = Scalar::new(array![0.0, 0.5, 1.0]);
//! let s = ode::rosenbrock(|_, y| -y * &rate, &Vector::ones(1), &times, &ode::Settings::new());
//! let y = s.y.eval()?;
//! assert_eq!(y.shape(), [2, 3, 1]);
//! assert!((y[[0, 2, 0]] - (-1f64).exp()).abs() < 1e-7 && y[[1, 2, 0]].abs() < 1e-10);
//! # Ok::<(), fusemat::Error>(())
//! ```
//!
//! Time is the last batch axis of `times`, and its first entry is the time of `y0`. The times that a system has
//! reached stand, and the later ones hold its last iterate. They fail as `NotConverged` if it runs out of steps or its
//! solution blows up, as `NotFinite` if its start or the slope there is not finite, and as `OutOfRange` if the times do
//! not rise. A step in which `f` fails or is not finite is only tried again, at a fifth of the length.
//!
//! Both solvers are differentiated through their steps, whose lengths count as constants.

mod control;
mod dormand_prince;
mod rosenbrock;
mod settings;

pub use dormand_prince::dormand_prince;
pub use rosenbrock::rosenbrock;
pub use settings::{Settings, Solution};
