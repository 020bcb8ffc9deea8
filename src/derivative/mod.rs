//! Derivatives, as lazy expressions like any other.
//!
//! A closure is traced once, and a pass from nodes to nodes adds the derivative beside its work, before any rewriting.
//! An adjoint solve therefore finds the factors of the forward solve, and fuses with it.
//!
//! Each nonlinear operation has one rule, in [`rules`]: its *tangent*, as an expression that is linear in the tangents
//! of its operands. [`forward`] applies the rules. [`reverse`] carries *cotangents* from results to operands, through
//! the [`transposes`] of linear operations, and so through the same rules. A tangent or a cotangent that is known to be
//! zero is absent, since nothing folds `0·x`, which may be NaN.

mod adjoint_loops;
mod cotangent;
mod edits;
mod expr;
mod forward;
mod guards;
mod implicit;
mod indexed;
mod public;
mod region;
mod replay;
mod reverse;
mod rules;
mod sampled;
mod transposes;

pub use public::{grad, hessian, jacobian, jvp, vjp};
