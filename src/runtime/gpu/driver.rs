//! All that the host code asks of a GPU, real or simulated.

use std::mem::MaybeUninit;

use fusemat_codegen::Code;

use crate::Result;
use crate::runtime::Turn;

/// What the host code must know of a GPU.
#[derive(Clone, Debug)]
pub struct Properties {
    /// What it is, for people.
    pub name: String,
    /// Its maker's name for it, if it is real.
    pub model: Option<String>,
    /// The compute capability: 90 for `sm_90`.
    pub arch: u32,
    pub multiprocessors: usize,
    /// The most blocks that one launch may have.
    pub max_blocks: usize,
    pub memory_bytes: usize,
}

/// Where a transfer goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// In the queue, in its turn.
    Queue,
    /// Beside the queue, after the work before the last [`Driver::fence`]. It has finished when its call returns.
    Beside,
}

/// A GPU with one queue of work, which any thread may add to. Addresses are those that its kernels see.
pub trait Driver: Send + Sync + 'static {
    /// A kernel that is ready to launch. It may be dropped while launches of it are still queued.
    type Kernel: Send + Sync;

    fn properties(&self) -> Properties;

    /// The memory that nobody holds, in this process or another.
    fn free_bytes(&self) -> Result<usize>;

    /// At least one byte of fresh memory, aligned to 256 bytes, or `None` if there is no room.
    fn allocate(&self, bytes: usize) -> Result<Option<u64>>;

    /// Says that an allocation now holds a new buffer of exactly `len` bytes, none of them written.
    ///
    /// This comes before each use of an allocation, the first included. `len` may be zero.
    fn renew(&self, _address: u64, _len: usize) {}

    /// Frees an allocation once the queued work has run.
    ///
    /// # Safety
    /// `address` must come from `allocate`, and must not be used again.
    unsafe fn free(&self, address: u64);

    /// Makes later transfers [beside](Lane::Beside) the queue wait for the work that is in it now.
    fn fence(&self) -> Result<()> {
        Ok(())
    }

    /// The handle of the queue, if other code can use it.
    fn stream(&self) -> usize {
        0
    }

    /// Makes the queue or the caller's `stream` wait for the work that the other has now.
    ///
    /// # Safety
    /// As for [`Backend::order`](crate::runtime::Backend::order).
    unsafe fn order(&self, _stream: usize, _first: Turn) -> Result<()> {
        Ok(())
    }

    /// Queues a copy to the start of a buffer. `bytes` is not empty, and is not needed after the call.
    ///
    /// # Safety
    /// The buffer must be that long, and the caller's to write.
    unsafe fn upload(&self, lane: Lane, address: u64, bytes: &[MaybeUninit<u8>]) -> Result<()>;

    /// Waits for its turn, and fills `bytes`, which is not empty, from the start of a buffer.
    ///
    /// # Safety
    /// The buffer must be that long.
    unsafe fn download(&self, lane: Lane, address: u64, bytes: &mut [MaybeUninit<u8>]) -> Result<()>;

    /// Builds a kernel, or finds it on disk, and loads it.
    fn load(&self, code: &Code) -> Result<Self::Kernel>;

    /// Queues a one-dimensional grid of `blocks`, at least one, shaped as `code.launch` says.
    ///
    /// Each of the kernel's parameters is one word of `arguments`: the buffers' addresses, the sizes, the bits
    /// of the constants and, if it has any, the address of the scratch memory of all the blocks.
    ///
    /// # Safety
    /// `kernel` must be loaded from `code`, and the arguments must be those that it was generated for.
    unsafe fn launch(
        &self,
        kernel: &Self::Kernel,
        code: &Code,
        blocks: usize,
        arguments: &[u64],
    ) -> Result<()>;

    /// Waits for the queued work.
    fn synchronize(&self) -> Result<()>;
}
