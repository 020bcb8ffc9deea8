//! Inputs that once gave a silent wrong answer.

#[path = "../common/mod.rs"]
mod common;

mod arithmetic;
mod repeated;
mod rewriting;
