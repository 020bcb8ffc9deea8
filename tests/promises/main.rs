//! The promises of the book: for each, inputs that once broke it, and others of their kind.

#[path = "../common/mod.rs"]
mod common;

mod arithmetic;
mod elements;
mod empty;
mod files;
mod loops;
mod repeated;
mod rewriting;
mod sparse;
mod threads;
