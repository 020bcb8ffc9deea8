//! Nonlinear least squares, written in the public DSL like any user's program.
//!
//! The model is a closure, and its Jacobian comes from [`jacobian`](crate::jacobian). Model and solver compile into
//! one kernel, in which each system of a batch takes its own steps.
//!
//! ```
//! use fusemat::{Vector, fit, ndarray::array};
//!
//! let t = Vector::new(array![0.0f64, 1.0, 2.0, 3.0]);
//! let y = Vector::new(array![[8.0, 4.0, 2.0, 1.0], [27.0, 9.0, 3.0, 1.0]]); // two decays
//! let residuals = |p: &Vector<f64>| (-&t * p.at(1)).exp() * p.at(0) - &y;
//! let s = fit::least_squares(&Vector::ones(2), residuals, &fit::Settings::new());
//! let x = s.x.eval()?;
//! assert!((x[[0, 1]] - 2f64.ln()).abs() < 1e-9 && (x[[1, 0]] - 27.0).abs() < 1e-9);
//! # Ok::<(), fusemat::Error>(())
//! ```

mod marquardt;
mod model;
mod settings;
mod solution;

use crate::tensor::Call;
use crate::{Real, Vector};

pub use settings::Settings;
pub use solution::Solution;

/// The `x` near `x0` that minimises the sum of the squares of `residuals(x)`, by Levenberg–Marquardt.
///
/// A trial step whose residuals or Jacobian fail, or are not finite, is rejected. A system fails as `NotFinite` if
/// its start is like that, as `OutOfRange` if it starts outside its bounds, and as `NotConverged` if it runs out of
/// steps. It then keeps its last iterate.
///
/// The results are differentiated at the solution, in the bounds and in whatever `residuals` captures.
#[track_caller]
pub fn least_squares<T: Real>(
    x0: &Vector<T>,
    residuals: impl Fn(&Vector<T>) -> Vector<T>,
    settings: &Settings<T>,
) -> Solution<T> {
    let (call, first) = (Call::new("least_squares", &[]), residuals(x0));
    if let Some(mistake) = settings.mistake(x0, &first) {
        return Solution::of_mistake(mistake);
    }
    let (search, iterations) = marquardt::minimise(x0, &residuals, settings);
    let solution = Solution::new(&search, iterations, first.len(), settings.hold(x0));
    // Only what is made from a closure's argument can be differentiated.
    let mut inputs = settings.limits().chain([&first]).filter_map(|input| input.value().node().ok());
    if inputs.any(|input| input.newest > 0) {
        solution.differentiable(call, &residuals, settings)
    } else {
        solution
    }
}
