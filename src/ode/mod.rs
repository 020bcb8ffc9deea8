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
//! # Times
//!
//! Time is the last batch axis of `times`, and its first entry is the time of `y0`. Steps end on each time, so nothing
//! is interpolated.
//!
//! # Failures
//!
//! The times that a system has reached stand. The later ones hold its last iterate, and fail:
//!
//! | As | If |
//! |---|---|
//! | `NotConverged` | it has run out of steps, or they have become too short to change t, as where the solution blows up |
//! | `NotFinite` | its start, or the slope there, is not finite |
//! | `OutOfRange` | a time is not finite, or not later than the one before |
//!
//! A step in which `f` fails or is not finite is tried again at a fifth of the length.
//!
//! # Derivatives
//!
//! Both solvers are differentiated through their steps, whose lengths count as constants. Only the error of y chooses
//! those lengths, so a derivative is poor where y stands still and its neighbours do not.

mod control;
mod dormand_prince;
mod rosenbrock;
mod settings;

pub use dormand_prince::dormand_prince;
pub use rosenbrock::rosenbrock;
pub use settings::{Settings, Solution};
