//! GPU memory that is shared with the caller's own CUDA code.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;
use std::{fmt, ptr};

use super::region::{Axis, Owner, Region};
use crate::graph::Data;
use crate::{Element, Error, ErrorKind, Result};

/// An array in a GPU's memory, which your own CUDA code uses too.
///
/// One [made from your memory](Self::from_raw_parts) is an argument or a destination, and kernels use it in place.
/// One that a device [lends](crate::Device::lend) shows you where a tensor's values lie.
pub struct GpuArray<T> {
    address: u64,
    shape: Vec<usize>,
    strides: Vec<isize>,
    stream: usize,
    /// The storage of the tensor that it was lent by.
    pub(super) lender: Option<Arc<dyn Data>>,
    element: PhantomData<fn() -> T>,
}

impl<T: Element> GpuArray<T> {
    /// The array whose entry with all indices zero is at the `CUdeviceptr` `address`. Strides count entries.
    ///
    /// `stream` is the `CUstream` on which you use it; null is the default stream. A call that is given the array
    /// waits for the work already on that stream, and makes later work there wait for its kernels. The host need
    /// not wait for either.
    ///
    /// # Safety
    /// Whenever it is given to a call, and until that call's kernels have run:
    /// - the memory and the stream must be alive, in the primary context of the GPU that runs the call;
    /// - an argument must hold valid values of `T`, which nothing changes;
    /// - a destination's entries must not overlap each other or any other argument or destination, and nothing
    ///   else may use them.
    pub unsafe fn from_raw_parts(
        address: u64,
        shape: &[usize],
        strides: &[isize],
        stream: *mut c_void,
    ) -> Self {
        let (shape, strides, stream) = (shape.into(), strides.into(), stream.expose_provenance());
        GpuArray { address, shape, strides, stream, lender: None, element: PhantomData }
    }

    /// The `CUdeviceptr` of the entry with all indices zero.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The batch axes, then the core axes.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// For each axis, in entries.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The `CUstream` that orders its uses.
    pub fn stream(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.stream)
    }

    pub(super) fn region(&self) -> Result<Region> {
        let refuse = |fault: &str| Err(Error::new(ErrorKind::Argument, format!("{self:?} {fault}")));
        if self.shape.len() != self.strides.len() {
            return refuse("needs one stride for each axis");
        }
        if !self.address.is_multiple_of(size_of::<T>() as u64) {
            return refuse("is not aligned for its entries");
        }
        let axes = self.shape.iter().zip(&self.strides).map(|(&len, &stride)| Axis { len, stride }).collect();
        Ok(Region { ty: T::TY, owner: Owner::Gpu { stream: self.stream }, address: self.address, axes })
    }
}

impl<T: Element> fmt::Debug for GpuArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let GpuArray { address, shape, strides, .. } = self;
        write!(f, "GpuArray<{}>({shape:?} with strides {strides:?} at {address:#x})", T::TY.name())
    }
}
