//! The simulator itself: its primitives and counters on small kernels worked out on paper, and its checks on faults
//! planted in generated kernels. Also the forms of algorithms that only GPUs run.

#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;

mod dealt;
mod on_paper;
mod planted;
mod profile;
