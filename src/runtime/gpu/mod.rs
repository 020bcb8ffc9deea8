//! The host code that a real GPU and the simulator share. All that differs lies behind [`Driver`].

mod driver;
mod memory;

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fusemat_codegen::{Launch, Target};
use rayon::ThreadPool;
use smallvec::SmallVec;

pub use driver::{Driver, Lane, Properties};

use super::cache::Cache;
use super::{Backend, Call, Conveyor, Counters, Turn, host};
use crate::Result;
use crate::graph::{Data, Home};
use crate::plan::Generated;
use memory::Pool;

/// The most kernels that a device keeps loaded.
const LOADED_KERNELS: usize = 1024;
/// The most scratch memory that a launch takes, unless one block alone needs more.
const SCRATCH_BYTES: usize = 1 << 30;
/// The most threads, and blocks, that a multiprocessor of any architecture holds at once.
const RESIDENT_THREADS: usize = 2048;
const RESIDENT_BLOCKS: usize = 32;

pub struct Gpu<D: Driver> {
    driver: Arc<D>,
    properties: Properties,
    kernels: Cache<[u8; 32], Arc<D::Kernel>>,
    pool: Arc<Pool<D>>,
}

impl<D: Driver> Gpu<D> {
    pub fn new(driver: Arc<D>) -> Gpu<D> {
        let properties = driver.properties();
        let pool = Pool::new(driver.clone(), properties.memory_bytes);
        Gpu { driver, properties, kernels: Cache::new(LOADED_KERNELS), pool }
    }

    /// # Safety
    /// `block` must be ours, the caller's to write in this lane, and as long as `data`.
    unsafe fn write(&self, lane: Lane, block: &dyn Data, data: &dyn Data) -> Result<()> {
        // SAFETY: by this function's contract.
        unsafe {
            match data.on_host() {
                Some([]) => Ok(()),
                Some(bytes) => self.driver.upload(lane, block.address(), bytes),
                None => self.write(lane, block, &*host::staged(data)?),
            }
        }
    }

    fn kernel(&self, kernel: &Generated, counters: &Counters) -> Result<Arc<D::Kernel>> {
        self.kernels.get(&kernel.digest, 1, || {
            let loaded = self.driver.load(&kernel.code)?;
            counters.compilations.fetch_add(1, Relaxed);
            Ok(Arc::new(loaded))
        })
    }

    /// The largest grid for a kernel, whose blocks stride over the teams beyond it.
    ///
    /// Each block has its own scratch, so blocks that could not run at once would only take memory.
    fn most_blocks(&self, launch: &Launch) -> usize {
        let Properties { multiprocessors, max_blocks, memory_bytes, .. } = self.properties;
        let Some(affordable) = SCRATCH_BYTES.min(memory_bytes / 8).checked_div(launch.scratch_bytes) else {
            return max_blocks;
        };
        let resident = multiprocessors * (RESIDENT_THREADS / launch.threads).min(RESIDENT_BLOCKS);
        resident.min(affordable).clamp(1, max_blocks)
    }
}

impl<D: Driver> Backend for Gpu<D> {
    fn name(&self) -> String {
        self.properties.name.clone()
    }

    fn target(&self) -> Target {
        Target::Cuda { arch: self.properties.arch }
    }

    fn hardware(&self) -> Option<String> {
        let Properties { model, arch, multiprocessors, .. } = &self.properties;
        model.as_ref().map(|model| format!("{model}, sm_{arch}, {multiprocessors} multiprocessors"))
    }

    fn home(&self) -> Home {
        self.pool.home()
    }

    fn allocate(&self, bytes: usize) -> Result<Arc<dyn Data>> {
        Ok(Arc::new(self.pool.allocate(bytes)?))
    }

    fn free_bytes(&self, wanted: usize) -> Result<usize> {
        self.pool.free_bytes(wanted)
    }

    fn confine(&self, limit: Option<usize>) {
        self.pool.confine(limit);
    }

    fn most_at_once(&self, launch: &Launch, _: Option<&ThreadPool>) -> usize {
        self.most_blocks(launch)
    }

    fn conveyor(&self) -> Option<&dyn Conveyor> {
        Some(self)
    }

    fn fetch(&self, data: &dyn Data) -> Result<Arc<dyn Data>> {
        let block = self.pool.allocate(data.len())?;
        // SAFETY: the block is new, and of the data's length.
        unsafe { self.write(Lane::Queue, &block, data) }?;
        Ok(Arc::new(block))
    }

    fn stream(&self) -> usize {
        self.driver.stream()
    }

    unsafe fn order(&self, stream: usize, first: Turn) -> Result<()> {
        // SAFETY: it has this function's contract.
        unsafe { self.driver.order(stream, first) }
    }

    fn has_built(&self, kernel: &Generated) -> bool {
        self.kernels.has(&kernel.digest)
    }

    fn build(&self, kernel: &Generated, counters: &Counters) -> Result<()> {
        self.kernel(kernel, counters).map(drop)
    }

    unsafe fn launch(&self, call: &Call) -> Result<()> {
        let code = &call.kernel.code;
        let blocks = code.launch.teams(call.sizes).min(self.most_blocks(&code.launch));
        if blocks == 0 {
            return Ok(());
        }
        let kernel = self.kernel(call.kernel, call.counters)?;
        let scratch_bytes = blocks * code.launch.scratch_bytes;
        let scratch = (scratch_bytes > 0).then(|| self.pool.allocate(scratch_bytes)).transpose()?;
        let arguments: SmallVec<[u64; 32]> = (call.buffers.iter().map(|data| data.address()))
            .chain(call.sizes.iter().map(|size| size.cast_unsigned()))
            .chain(call.constants.iter().map(|constant| constant.to_bits()))
            .chain(scratch.as_ref().map(Data::address))
            .collect();
        // SAFETY: the kernel is that of this digest, the caller vouches for the arguments, and the scratch is ours.
        unsafe { self.driver.launch(&kernel, code, blocks, &arguments) }
    }

    fn synchronize(&self) -> Result<()> {
        self.driver.synchronize()
    }
}

impl<D: Driver> Conveyor for Gpu<D> {
    fn fence(&self) -> Result<()> {
        self.driver.fence()
    }

    unsafe fn upload(&self, block: &dyn Data, data: &dyn Data) -> Result<()> {
        // SAFETY: by this function's contract.
        unsafe { self.write(Lane::Beside, block, data) }
    }

    unsafe fn download(&self, block: &dyn Data, into: &mut [MaybeUninit<u8>]) -> Result<()> {
        if into.is_empty() {
            return Ok(());
        }
        // SAFETY: by this function's contract.
        unsafe { self.driver.download(Lane::Beside, block.address(), into) }
    }
}
