//! The solvers that are written in the DSL: nonlinear fits and initial value problems.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/lapack.rs"]
mod lapack;

mod fits;
mod nist;
mod odes;
