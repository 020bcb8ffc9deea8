//! What this machine has of CUDA, and what NVRTC says of a kernel.

use std::path::Path;
use std::sync::LazyLock;

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::CUresult;

use crate::runtime::cuda::context::driver_library;
use crate::runtime::cuda::nvrtc::Nvrtc;
pub use crate::runtime::cuda::search::{library_folders, toolkits};
use crate::{Error, ErrorKind, Result};

/// Whether there is a GPU, be it usable or not. One that `CUDA_VISIBLE_DEVICES` hides does not count.
pub fn has_gpu() -> bool {
    let Some(_driver) = driver_library() else { return Path::new("/dev/nvidiactl").exists() };
    !matches!(
        result::init(),
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE | CUresult::CUDA_ERROR_STUB_LIBRARY))
    )
}

/// The compiler's account of one kernel.
#[derive(Clone, Debug)]
pub struct Resources {
    /// All that it printed.
    pub log: String,
    /// The machine code.
    pub cubin: Vec<u8>,
    /// The lines of the log that warn of something.
    pub warnings: Vec<String>,
    /// The registers of a thread.
    pub registers: u64,
    /// Spill stores and loads together, over the kernel and the functions that it calls.
    pub spill_bytes: u64,
    /// The largest stack frame among them, or the kernel's whole stack if that is larger.
    pub stack_bytes: u64,
}

/// Builds a kernel for `sm_{arch}` as a device would. It needs NVRTC and no GPU.
pub fn resources(source: &str, arch: u32) -> Result<Resources> {
    let (log, cubin) = nvrtc()?.verbosely(source, arch)?;
    let figures = |unit: &str| -> Result<Vec<u64>> {
        let found: Vec<u64> = numbers_before(&log, unit).collect();
        if found.is_empty() {
            return Err(Error::new(ErrorKind::Device, format!("NVRTC reported no{unit}:\n{log}")));
        }
        Ok(found)
    };
    let cumulative = numbers_before(&log, " bytes cumulative stack size");
    // Not the remark on how to suppress "warnings", which follows the first of them.
    let warns = |line: &&str| line.split([' ', ':']).any(|word| word == "warning");
    Ok(Resources {
        warnings: log.lines().filter(warns).map(String::from).collect(),
        registers: figures(" registers")?.into_iter().fold(0, u64::max),
        spill_bytes: figures(" bytes spill")?.into_iter().sum(),
        stack_bytes: figures(" bytes stack frame")?.into_iter().chain(cumulative).fold(0, u64::max),
        log,
        cubin,
    })
}

fn nvrtc() -> Result<&'static Nvrtc> {
    static NVRTC: LazyLock<Result<(Nvrtc, u32)>> = LazyLock::new(|| Nvrtc::find(13, 90));
    NVRTC.as_ref().map(|(nvrtc, _)| nvrtc).map_err(Error::clone)
}

fn numbers_before<'a>(log: &'a str, unit: &'a str) -> impl Iterator<Item = u64> {
    log.match_indices(unit).filter_map(|(at, _)| log[..at].split_whitespace().next_back()?.parse().ok())
}
