//! `scan` and `scan_back`, on chip, as sequences of launches (which is what fusion off gives) and in chunks.

#[path = "../common/mod.rs"]
mod common;

mod filters;
mod meaning;
mod plans;
