//! Hooks for this repository's own tests. They are no part of the API, and change without notice.

pub mod cuda;
pub mod kernels;
pub mod rewriter;
pub mod simulator;
pub mod tuning;

use std::sync::Arc;

use crate::Device;
use crate::expand::Thresholds;
use crate::runtime::cpu::Cpu;

/// The CPU as it is with no C compiler.
pub fn interpreter() -> Device {
    Device::new(Arc::new(Cpu::new(true)))
}

/// A CPU that calls the library for every routine from this order on.
pub fn library_from(order: usize) -> Device {
    let mut device = Device::cpu();
    device.options.thresholds = Thresholds { factor: order, blocked: order, spectral: order };
    device
}
