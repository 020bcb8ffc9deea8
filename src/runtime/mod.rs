//! Carries out plans. Only this part of the library touches devices, clocks, threads and files.

mod allowance;
mod build;
pub mod cache;
pub mod compiler;
pub mod cpu;
pub mod cuda;
pub mod disk;
mod execute;
mod footprint;
pub mod gpu;
pub mod host;
mod lent;
#[cfg_attr(not(feature = "faer"), path = "no_library.rs")]
mod library;
pub mod simulator;
pub mod store;
mod threads;

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use fusemat_codegen::{Launch, Target};
use rayon::ThreadPool;

pub use allowance::Confined;
pub use execute::{Execution, Results};
pub use footprint::Footprint;
pub use lent::Lent;

use crate::Result;
use crate::graph::{Data, Home};
use crate::plan::Generated;

/// What a device has done so far.
#[derive(Debug, Default)]
pub struct Counters {
    pub plans: AtomicU64,
    pub compilations: AtomicU64,
    pub launches: AtomicU64,
}

/// One launch of a kernel.
pub struct Call<'a> {
    pub kernel: &'a Generated,
    /// In the order of the kernel's signature, all in the backend's home. Some may be empty.
    pub buffers: &'a [&'a dyn Data],
    pub sizes: &'a [i64],
    pub constants: &'a [f64],
    /// The arithmetic of the whole launch.
    pub flops: u64,
    /// The CPU threads to use, if not rayon's current ones.
    pub threads: Option<&'a ThreadPool>,
    /// Where to count a compilation.
    pub counters: &'a Counters,
}

/// A buffer that the calls of a [`Relay`](crate::plan::Relay) hand to each other, and that is never allocated whole.
pub struct Handed {
    pub bytes_a_system: usize,
    /// Each call that is passed it, and its position among that one's buffers.
    pub places: Vec<(usize, usize)>,
}

/// Runs several kernels on a few systems at a time.
pub trait Relayer {
    /// Systems for which a given `mask` is false may be passed over. The calls may write it.
    ///
    /// # Safety
    /// As for [`Backend::launch`] of each call in turn, but for the buffers that are `handed`. The calls must be those
    /// of a relay, and the mask the backend's, with the systems of their batch one after another.
    unsafe fn relay(&self, calls: &[Call], handed: &[Handed], mask: Option<&dyn Data>) -> Result<()>;
}

/// Transfers that go on while a backend's kernels run. They wait only for the work before the last fence, and
/// have finished when they return.
pub trait Conveyor {
    fn fence(&self) -> Result<()>;

    /// # Safety
    /// `block` must be the backend's, the caller's to write, as long as `data`, and unused since the fence.
    unsafe fn upload(&self, block: &dyn Data, data: &dyn Data) -> Result<()>;

    /// # Safety
    /// `block` must be the backend's, as long as `into`, and not written since the fence.
    unsafe fn download(&self, block: &dyn Data, into: &mut [MaybeUninit<u8>]) -> Result<()>;
}

/// Whose queued work goes first, of a stream of the caller's and a backend's own.
#[derive(Clone, Copy)]
pub enum Turn {
    Theirs,
    Ours,
}

/// A place where kernels run. Its work happens in the order in which it was asked for.
pub trait Backend: Send + Sync {
    /// What it is, for people.
    fn name(&self) -> String;

    fn target(&self) -> Target;

    /// The kind of hardware that tuned schedules are stored under, if its timings mean anything.
    fn hardware(&self) -> Option<String> {
        None
    }

    /// Whether kernels are compiled, and not interpreted. Finding out may run a compiler.
    fn compiles(&self) -> bool {
        true
    }

    /// The memory that its kernels can reach.
    fn home(&self) -> Home;

    /// Unwritten memory, aligned to at least 64 bytes.
    fn allocate(&self, bytes: usize) -> Result<Arc<dyn Data>>;

    /// How many more bytes it can allocate. An answer of at least `wanted` may be too low, if that is quicker.
    fn free_bytes(&self, _wanted: usize) -> Result<usize> {
        Ok(usize::MAX)
    }

    /// Keeps idle memory and what is allocated from now on within `limit` together, or ends that.
    fn confine(&self, limit: Option<usize>);

    /// The most teams of a launch that hold scratch memory at once.
    fn most_at_once(&self, launch: &Launch, threads: Option<&ThreadPool>) -> usize;

    fn relayer(&self) -> Option<&dyn Relayer> {
        None
    }

    fn conveyor(&self) -> Option<&dyn Conveyor> {
        None
    }

    /// A copy of data that lives in another memory.
    fn fetch(&self, data: &dyn Data) -> Result<Arc<dyn Data>>;

    /// The handle of the stream that its work is queued on, if it has one.
    fn stream(&self) -> usize {
        0
    }

    /// Makes one side's later work wait for what the other has queued so far.
    ///
    /// # Safety
    /// `stream` must be a live stream of this GPU's primary context, or 0.
    unsafe fn order(&self, _stream: usize, _first: Turn) -> Result<()> {
        Ok(())
    }

    /// Whether the kernel can be launched at once.
    fn has_built(&self, _kernel: &Generated) -> bool {
        true
    }

    /// Builds a kernel, or loads it from disk, unless it has.
    fn build(&self, _kernel: &Generated, _counters: &Counters) -> Result<()> {
        Ok(())
    }

    /// Builds the kernel if it has not yet, and starts it.
    ///
    /// # Safety
    /// The buffers and sizes must be those that the plan gives for the kernel, and nothing else may use the
    /// buffers that it writes until it has run.
    unsafe fn launch(&self, call: &Call) -> Result<()>;

    /// Waits for all work.
    fn synchronize(&self) -> Result<()>;
}
