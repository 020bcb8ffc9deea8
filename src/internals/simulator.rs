//! The simulator's counts, and a simulator that runs edited kernels.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use fusemat_codegen::Code;

pub use crate::runtime::simulator::{Counts, KernelCounts, Shape, Traffic};

use crate::runtime::gpu::{Driver, Gpu, Lane, Properties};
use crate::runtime::simulator::Simulator;
use crate::{Device, Profile, Result};

/// The kernels of a profile, in the order of their first launches.
pub fn kernels(profile: &Profile) -> &[KernelCounts] {
    &profile.kernels
}

/// A simulator, and a function that gives the most memory that it has held, idle or in use.
pub fn metered() -> (Device, impl Fn() -> usize) {
    let edited = Arc::new(Edited { simulator: Simulator::new(false), ..Edited::new(str::to_string) });
    let device = Device::new(Arc::new(Gpu::new(edited.clone())));
    (device, move || edited.properties().memory_bytes.saturating_sub(edited.least_free.load(Relaxed)))
}

type EditSource = dyn Fn(&str) -> String + Send + Sync;
type EditShape = dyn Fn(&mut Shape) + Send + Sync;

/// A counting simulator that changes each kernel's source before it builds it, and each launch's shape.
pub struct Edited {
    simulator: Simulator,
    source: Box<EditSource>,
    shape: Box<EditShape>,
    /// The least memory that has been free.
    least_free: AtomicUsize,
}

impl Edited {
    /// One that changes only the source.
    pub fn new(source: impl Fn(&str) -> String + Send + Sync + 'static) -> Edited {
        let (source, shape, least_free) = (Box::new(source), Box::new(|_: &mut Shape| ()), usize::MAX.into());
        Edited { simulator: Simulator::new(true), source, shape, least_free }
    }

    /// The same, changing each launch too.
    pub fn with_shape(self, shape: impl Fn(&mut Shape) + Send + Sync + 'static) -> Edited {
        Edited { shape: Box::new(shape), ..self }
    }

    /// The same, taking a kernel to hang after this much CPU time without progress.
    pub fn with_patience(mut self, patience: Duration) -> Edited {
        self.simulator.patience = patience;
        self
    }

    /// The device, and a function that gives what it has counted since the last call.
    pub fn open(self) -> (Device, impl Fn() -> Vec<KernelCounts>) {
        let edited = Arc::new(self);
        (Device::new(Arc::new(Gpu::new(edited.clone()))), move || edited.simulator.take_profile())
    }
}

impl Driver for Edited {
    type Kernel = <Simulator as Driver>::Kernel;

    fn properties(&self) -> Properties {
        self.simulator.properties()
    }

    fn free_bytes(&self) -> Result<usize> {
        self.simulator.free_bytes()
    }

    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        let address = self.simulator.allocate(bytes)?;
        self.least_free.fetch_min(self.free_bytes()?, Relaxed);
        Ok(address)
    }

    fn renew(&self, address: u64, len: usize) {
        self.simulator.renew(address, len);
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: the contract is the same.
        unsafe { self.simulator.free(address) }
    }

    unsafe fn upload(&self, lane: Lane, address: u64, bytes: &[MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.simulator.upload(lane, address, bytes) }
    }

    unsafe fn download(&self, lane: Lane, address: u64, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.simulator.download(lane, address, bytes) }
    }

    fn load(&self, code: &Code) -> Result<Self::Kernel> {
        self.simulator.build(code, (self.source)(&code.source))
    }

    unsafe fn launch(&self, kernel: &Self::Kernel, code: &Code, blocks: usize, words: &[u64]) -> Result<()> {
        let mut shape = Shape::of(code, blocks);
        (self.shape)(&mut shape);
        self.simulator.run(kernel, code, shape, words)
    }

    fn synchronize(&self) -> Result<()> {
        self.simulator.synchronize()
    }
}
