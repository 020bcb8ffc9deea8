//! Complex numbers.

pub use crate::tensor::Field;
