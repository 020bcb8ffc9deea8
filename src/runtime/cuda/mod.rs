//! A real GPU: [`Driver`] over NVIDIA's driver and NVRTC, both loaded at run time.

mod beside;
pub mod context;
pub mod nvrtc;
pub mod search;
mod staging;

use std::ffi::{CString, c_void};
use std::fmt;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::{Arc, Mutex};

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute::*, CUfunction_attribute::*, CUresult};
use fusemat_codegen::Code;
use smallvec::SmallVec;

use super::Turn;
use super::cache::lock;
use super::gpu::{Driver, Lane, Properties};
use crate::{Error, ErrorKind, Result};
use beside::Beside;
use context::{Context, failed};
use nvrtc::Nvrtc;
use staging::Staging;

/// A kernel must ask before it can be launched with more shared memory than this.
const DEFAULT_SHARED_BYTES: usize = 48 << 10;

fn fault(message: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Device, message)
}

pub struct Cuda {
    context: Arc<Context>,
    staging: Mutex<Staging>,
    /// Opened when a batch first runs in chunks.
    beside: Mutex<Option<Beside>>,
    properties: Properties,
    nvrtc: Nvrtc,
    /// What NVRTC builds for, which may be older than the GPU.
    build_arch: u32,
}

impl Cuda {
    pub fn open(ordinal: usize) -> Result<Cuda> {
        let newest_cuda = context::start_driver()?;
        let count = result::device::get_count().map_err(failed("count the GPUs"))?;
        if ordinal >= count as usize {
            return Err(fault(format!(
                "there is no GPU {ordinal}: the driver sees {count}, numbered from 0"
            )));
        }
        let device = result::device::get(ordinal as i32).map_err(failed("find the GPU"))?;
        // SAFETY: the device comes from the driver.
        let properties = unsafe { describe(device, ordinal) }.map_err(failed("describe the GPU"))?;
        let (nvrtc, build_arch) = Nvrtc::find(newest_cuda, properties.arch)?;
        // SAFETY: as above.
        let context = unsafe { Context::open(device) }?;
        let staging = Mutex::new(Staging::new(&context).map_err(failed("set up pinned memory"))?);
        Ok(Cuda { context, staging, beside: Mutex::default(), properties, nvrtc, build_arch })
    }

    /// Runs `calls`, whose errors say that the driver could not do `task`.
    fn beside(&self, task: &str, calls: impl FnOnce(&mut Beside) -> Result<(), DriverError>) -> Result<()> {
        let outcome = match &mut *lock(&self.beside) {
            Some(beside) => calls(beside),
            none => calls(none.insert(Beside::new(&self.context)?)),
        };
        outcome.map_err(failed(task))
    }

    fn transfer(
        &self,
        lane: Lane,
        task: &str,
        copy: impl FnOnce(&mut Staging) -> Result<(), DriverError>,
    ) -> Result<()> {
        match lane {
            Lane::Queue => copy(&mut lock(&self.staging)).map_err(failed(task)),
            Lane::Beside => self.beside(task, |beside| beside.transfer(copy)),
        }
    }
}

/// # Safety
/// `device` must come from the driver.
unsafe fn describe(device: sys::CUdevice, ordinal: usize) -> Result<Properties, DriverError> {
    // SAFETY: by this function's contract.
    let attribute = |which| unsafe { result::device::get_attribute(device, which) }.map(i32::cast_unsigned);
    let model = result::device::get_name(device)?;
    Ok(Properties {
        name: format!("cuda:{ordinal} ({model})"),
        model: Some(model),
        arch: 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
        max_blocks: attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)? as usize,
        // SAFETY: by this function's contract.
        memory_bytes: unsafe { result::device::total_mem(device) }?,
    })
}

/// A loaded module and its one function.
pub struct Kernel {
    context: Arc<Context>,
    module: sys::CUmodule,
    function: sys::CUfunction,
}

// SAFETY: the driver lets any thread use a module.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

impl Drop for Kernel {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and is not used again.
        self.context.release(|| unsafe { result::module::unload(self.module) });
    }
}

impl Driver for Cuda {
    type Kernel = Kernel;

    fn properties(&self) -> Properties {
        self.properties.clone()
    }

    fn free_bytes(&self) -> Result<usize> {
        Ok(self.context.enter(|_| result::mem_get_info()).map_err(failed("count its free memory"))?.0)
    }

    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        // SAFETY: the memory is only ever named by its address.
        match self.context.enter(|_| unsafe { result::malloc_sync(bytes) }) {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
            outcome => outcome.map(Some).map_err(failed("allocate memory")),
        }
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: by this function's contract.
        self.context.release(|| unsafe { result::free_sync(address) });
    }

    fn fence(&self) -> Result<()> {
        self.beside("order its transfers", |beside| beside.follow(&self.context))
    }

    fn stream(&self) -> usize {
        self.context.stream().expose_provenance()
    }

    unsafe fn order(&self, stream: usize, first: Turn) -> Result<()> {
        // The driver itself orders our stream with the default one.
        if stream == 0 || stream == self.stream() {
            return Ok(());
        }
        let (ours, theirs) = (self.context.stream(), ptr::with_exposed_provenance_mut(stream));
        let (first, second) = match first {
            Turn::Theirs => (theirs, ours),
            Turn::Ours => (ours, theirs),
        };
        // SAFETY: both streams are alive. The driver keeps an event that is destroyed for as long as it is awaited.
        let order = |_| unsafe {
            let event = result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
            let wait = |()| {
                result::stream::wait_event(second, event, sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT)
            };
            result::event::record(event, first).and_then(wait).and(result::event::destroy(event))
        };
        self.context.enter(order).map_err(failed("order its work with the caller's stream"))
    }

    unsafe fn upload(&self, lane: Lane, address: u64, bytes: &[MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: it has this function's contract.
        self.transfer(lane, "copy an input to the GPU", |staging| unsafe { staging.upload(address, bytes) })
    }

    unsafe fn download(&self, lane: Lane, address: u64, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: it has this function's contract.
        self.transfer(lane, "finish and fetch a result", |staging| unsafe {
            staging.download(address, bytes)
        })
    }

    fn load(&self, code: &Code) -> Result<Kernel> {
        let cubin = self.nvrtc.cubin(&code.source, self.build_arch)?;
        let name = CString::new(code.function.signature.name.as_str()).map_err(fault)?;
        // SAFETY: the image is NVRTC's, whole, and says its own length.
        let module = self.context.enter(|_| unsafe { result::module::load_data(cubin.as_ptr().cast()) });
        let module = module.map_err(failed("load a kernel"))?;
        let mut kernel = Kernel { context: self.context.clone(), module, function: ptr::null_mut() };
        // SAFETY: the module is loaded.
        let function = self.context.enter(|_| unsafe { result::module::get_function(module, name) });
        kernel.function = function.map_err(failed("find a kernel in its module"))?;
        let shared = code.launch.shared_bytes;
        if shared > DEFAULT_SHARED_BYTES {
            let limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is loaded.
            let raise = |_| unsafe {
                result::function::set_function_attribute(kernel.function, limit, shared as i32)
            };
            self.context
                .enter(raise)
                .map_err(failed(&format!("give a kernel {shared} bytes of shared memory")))?;
        }
        Ok(kernel)
    }

    unsafe fn launch(&self, kernel: &Kernel, code: &Code, blocks: usize, arguments: &[u64]) -> Result<()> {
        let (grid, block) = ((blocks as u32, 1, 1), (code.launch.threads as u32, 1, 1));
        let shared = code.launch.shared_bytes as u32;
        let mut pointers: SmallVec<[*mut c_void; 32]> =
            arguments.iter().map(|word| ptr::from_ref(word).cast_mut().cast()).collect();
        // SAFETY: the caller vouches for the arguments, which the driver only reads, and before it returns.
        let launch = |stream| unsafe {
            result::launch_kernel(kernel.function, grid, block, shared, stream, &mut pointers)
        };
        self.context.enter(launch).map_err(failed("launch a kernel"))
    }

    fn synchronize(&self) -> Result<()> {
        self.context.synchronize().map_err(failed("finish its work"))
    }
}
