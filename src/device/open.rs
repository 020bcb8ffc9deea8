//! The kinds of device, and how one is chosen.

use std::env;
use std::sync::Arc;

use super::Device;
use crate::runtime::cpu::Cpu;
use crate::runtime::cuda::Cuda;
use crate::runtime::gpu::Gpu;
use crate::{Error, ErrorKind, Result};

impl Device {
    /// The CPU. Kernels are built by the C compiler that `CC` names, or `cc`; with none, they are interpreted.
    pub fn cpu() -> Device {
        Device::new(Arc::new(Cpu::new(false)))
    }

    /// An NVIDIA GPU, counted from 0.
    ///
    /// It needs NVIDIA's driver and NVRTC, which are loaded now. NVRTC is looked for on the library path, in CUDA
    /// toolkits and among the packages of `python3`, and must build a kernel. If either cannot be used, the error
    /// says how to get one that can.
    pub fn cuda(ordinal: usize) -> Result<Device> {
        Ok(Device::new(Arc::new(Gpu::new(Arc::new(Cuda::open(ordinal)?)))))
    }

    /// The device that `FUSEMAT_DEVICE` names (`cpu`, `cuda`, `cuda:N` or `simulator`), if it is set.
    /// Otherwise the first GPU if it can be used, and the CPU if not.
    pub fn auto() -> Result<Device> {
        let name = env::var_os("FUSEMAT_DEVICE").unwrap_or_default();
        match name.to_string_lossy().trim() {
            "" => Ok(Device::cuda(0).unwrap_or_else(|fault| {
                log::info!("using the CPU, since {fault}");
                Device::cpu()
            })),
            "cpu" => Ok(Device::cpu()),
            "simulator" => Ok(Device::simulator()),
            "cuda" => Device::cuda(0),
            name => match name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()) {
                Some(ordinal) => Device::cuda(ordinal),
                None => Err(Error::new(
                    ErrorKind::Argument,
                    format!("FUSEMAT_DEVICE is {name:?}, and must be cpu, cuda, cuda:N or simulator"),
                )),
            },
        }
    }
}
