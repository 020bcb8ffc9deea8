//! A GPU's context and our stream on it, and the one place where the driver's codes become errors.
//!
//! This builds on cudarc's `result` layer, one function for each driver call. Its safe layer adds a dozen calls
//! to a launch to track events, and frees memory on threads that have no context.

use std::ptr;
use std::sync::Arc;

use cudarc::driver::result::{self, DriverError, stream::StreamKind};
use cudarc::driver::sys::{self, CUresult};
use libloading::Library;

use super::fault;
use crate::{Error, ErrorKind, Result};

const ADVICE: &str = "install a current one from your distribution or from nvidia.com/drivers, and in a container, \
    pass the GPU in (`docker run --gpus all`)";

/// All that we call. cudarc panics on a symbol that is missing, so each is looked for first.
const SYMBOLS: &str = "cuInit cuDriverGetVersion cuGetErrorString cuDeviceGetCount cuDeviceGet cuDeviceGetName \
    cuDeviceGetAttribute cuDeviceTotalMem_v2 cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2 \
    cuCtxPushCurrent_v2 cuCtxPopCurrent_v2 cuStreamCreate cuStreamSynchronize cuStreamDestroy_v2 cuEventCreate \
    cuEventRecord cuEventSynchronize cuEventDestroy_v2 cuMemAlloc_v2 cuMemFree_v2 cuMemHostAlloc cuMemFreeHost \
    cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuModuleLoadData cuModuleGetFunction cuModuleUnload \
    cuFuncSetAttribute cuLaunchKernel cuMemGetInfo_v2 cuStreamWaitEvent";

/// Says what the driver was asked to do, which follows "could not".
pub(super) fn failed(task: &str) -> impl Fn(DriverError) -> Error {
    move |error| {
        let text = error.error_string().map_or("no description".into(), |text| text.to_string_lossy());
        let kind =
            if error.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY { ErrorKind::Limit } else { ErrorKind::Device };
        Error::new(kind, format!("the CUDA driver could not {task}: {text} ({:?})", error.0))
    }
}

/// The driver, under the names and in the order that cudarc tries. cudarc gives its own handle only if it loads the
/// library itself, and a user's features may have it linked instead.
pub fn driver_library() -> Option<Library> {
    let names: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };
    // SAFETY: a library of this name is trusted to be NVIDIA's.
    names.iter().find_map(|name| unsafe { Library::new(name) }.ok())
}

/// Loads and starts the driver, and gives the major version of the newest CUDA that it can run.
pub(super) fn start_driver() -> Result<i32> {
    let library = driver_library()
        .ok_or_else(|| fault(format!("NVIDIA's driver (libcuda) was not found: {ADVICE}")))?;
    // SAFETY: the symbol is not used.
    let is_missing = |name: &&str| unsafe { library.get::<*const ()>(name.as_bytes()) }.is_err();
    if let Some(name) = SYMBOLS.split_whitespace().find(is_missing) {
        return Err(fault(format!("NVIDIA's driver is too old, as it has no {name}: {ADVICE}")));
    }
    result::init().map_err(failed("start"))?;
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().map_err(failed("give its version"))?;
    Ok(version / 1000)
}

/// The primary context, which is the one that other CUDA libraries in the process use too.
pub(super) struct Context {
    device: sys::CUdevice,
    handle: sys::CUcontext,
    stream: sys::CUstream,
}

// SAFETY: the driver lets any thread use a context and its streams.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    /// # Safety
    /// `device` must come from the driver.
    pub unsafe fn open(device: sys::CUdevice) -> Result<Arc<Context>> {
        // SAFETY: by this function's contract.
        let handle = unsafe { result::primary_ctx::retain(device) }.map_err(failed("open the GPU"))?;
        let mut context = Context { device, handle, stream: ptr::null_mut() };
        // A stream of this kind is ordered with the default stream, so events recorded there time our kernels.
        let create = |_| result::stream::create(StreamKind::Default);
        context.stream = context.enter(create).map_err(failed("create a stream"))?;
        Ok(Arc::new(context))
    }

    /// The same context, with another stream.
    pub fn sibling(&self) -> Result<Arc<Context>> {
        // SAFETY: the device came from the driver.
        unsafe { Context::open(self.device) }
    }

    pub fn stream(&self) -> sys::CUstream {
        self.stream
    }

    /// Makes driver calls on our stream, and leaves the thread with whichever context it had.
    pub fn enter<T>(
        &self,
        calls: impl FnOnce(sys::CUstream) -> Result<T, DriverError>,
    ) -> Result<T, DriverError> {
        // SAFETY: the context is retained.
        unsafe { sys::cuCtxPushCurrent_v2(self.handle) }.result()?;
        let outcome = calls(self.stream);
        // SAFETY: it writes one handle. It fails only with no context to pop, or one that fails every later call.
        unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
        outcome
    }

    pub fn synchronize(&self) -> Result<(), DriverError> {
        // SAFETY: the stream is alive.
        self.enter(|stream| unsafe { result::stream::synchronize(stream) })
    }

    /// Releases something that queued work may still use. An error here has no caller to go to: if it is a
    /// kernel's, the context is lost and gives it again to the next call.
    pub fn release(&self, calls: impl FnOnce() -> Result<(), DriverError>) {
        let waited = self.synchronize();
        if let Err(error) = self.enter(|_| calls()).and(waited) {
            log::warn!("{}", failed("release a resource")(error));
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.stream.is_null() {
            // SAFETY: the stream is ours, and is not used again.
            self.release(|| unsafe { result::stream::destroy(self.stream) });
        }
        // SAFETY: this balances the retain in `open`.
        if let Err(error) = unsafe { result::primary_ctx::release(self.device) } {
            log::warn!("{}", failed("close the GPU")(error));
        }
    }
}
