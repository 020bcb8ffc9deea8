//! Derivatives: each operation against central differences, the conventions, and what they cost.

#[path = "../common/mod.rs"]
mod common;

mod conventions;
mod harness;
mod loops;
mod matrix_functions;
mod operations;
mod plans;
mod random;
