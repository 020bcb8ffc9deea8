//! Memory on the host: a bounded pool of aligned blocks.

use std::alloc::{self, Layout};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::{Arc, Mutex};

use super::allowance::Allowance;
use super::cache::lock;
use crate::graph::{Data, HostData};
use crate::{Error, ErrorKind, Result};

/// The most that a pool keeps idle. Fresh pages cost several times the work of a kernel that fills them.
const IDLE_BYTES: usize = 512 << 20;
const IDLE_BLOCKS: usize = 64;
const ALIGNMENT: usize = 64;
const HUGE_PAGE_BYTES: usize = 2 << 20;

pub fn out_of_memory(bytes: usize) -> Error {
    Error::new(ErrorKind::Limit, format!("the host is out of memory: it has no room for {bytes} more bytes"))
}

/// A copy of a mask or a status, unless all of it is zero. On the host, the usual case costs no copy.
pub fn nonzero_bytes(data: &dyn Data) -> Result<Option<Vec<u8>>> {
    // An `or` vectorises where a search would not.
    let any = |bytes: &[u8]| bytes.iter().fold(0, |any, byte| any | byte) != 0;
    // SAFETY: on the host, its kernel has finished writing it.
    if data.on_host().is_some_and(|bytes| !any(unsafe { bytes.assume_init_ref() })) {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(data.len()).map_err(|_| out_of_memory(data.len()))?;
    data.read(&mut bytes.spare_capacity_mut()[..data.len()])?;
    // SAFETY: `read` has written these bytes.
    unsafe { bytes.set_len(data.len()) };
    Ok(any(&bytes).then_some(bytes))
}

/// A copy on the host, which belongs to no device's pool.
pub fn staged(data: &dyn Data) -> Result<Arc<dyn Data>> {
    let mut block = Pool::default().allocate(data.len())?;
    data.read(block.bytes_mut())?;
    Ok(Arc::new(block))
}

/// Asks for huge pages under a large fresh block, which cuts its page faults by a factor of 512.
pub fn prefer_huge_pages(block: &mut [MaybeUninit<u8>]) {
    let skipped = block.as_ptr().align_offset(HUGE_PAGE_BYTES);
    #[cfg(target_os = "linux")]
    if let Some(pages) = block.get_mut(skipped..).filter(|pages| pages.len() >= HUGE_PAGE_BYTES) {
        // SAFETY: the range is ours, and the advice changes none of its contents.
        unsafe {
            libc::madvise(
                pages.as_mut_ptr().cast(),
                pages.len() - pages.len() % HUGE_PAGE_BYTES,
                libc::MADV_HUGEPAGE,
            )
        };
    }
}

struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: an allocation owns plain bytes.
unsafe impl Send for Allocation {}
// SAFETY: as above; it gives out only a raw pointer.
unsafe impl Sync for Allocation {}

impl Allocation {
    fn new(bytes: usize) -> Option<Allocation> {
        let layout = Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })?;
        // SAFETY: the block is fresh and of this length.
        prefer_huge_pages(unsafe { std::slice::from_raw_parts_mut(start.as_ptr().cast(), bytes) });
        Some(Allocation { start, layout })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

#[derive(Default)]
struct Idle {
    /// Oldest first.
    blocks: Vec<Allocation>,
    allowance: Allowance,
}

impl Idle {
    fn bytes(&self) -> usize {
        self.blocks.iter().map(|allocation| allocation.layout.size()).sum()
    }

    /// Frees the oldest blocks until the rest are within `bytes` and all other bounds.
    fn trim(&mut self, bytes: usize) {
        while !self.blocks.is_empty()
            && (self.blocks.len() > IDLE_BLOCKS || self.bytes() > bytes || self.allowance.is_overdrawn())
        {
            self.allowance.give_back(self.blocks.remove(0).layout.size());
        }
    }
}

#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Idle>>);

/// A block that returns to its pool.
pub struct Block {
    allocation: Option<Allocation>,
    len: usize,
    pool: Pool,
}

impl Pool {
    pub fn allocate(&self, len: usize) -> Result<Block> {
        let mut idle = lock(&self.0);
        let fitting = len..=idle.allowance.loosest_fit(len.max(1), len / 4 + ALIGNMENT);
        let reused = idle.blocks.iter().rposition(|allocation| fitting.contains(&allocation.layout.size()));
        let allocation = reused.map(|position| idle.blocks.remove(position)).or_else(|| {
            idle.allowance.take(len);
            [IDLE_BYTES, 0].into_iter().find_map(|kept| {
                idle.trim(kept);
                Allocation::new(len)
            })
        });
        Ok(Block { allocation: Some(allocation.ok_or_else(|| out_of_memory(len))?), len, pool: self.clone() })
    }

    /// As [`Backend::confine`](super::Backend::confine).
    pub fn confine(&self, limit: Option<usize>) {
        let mut idle = lock(&self.0);
        idle.allowance = Allowance::new(limit, idle.bytes());
        idle.trim(IDLE_BYTES);
    }
}

impl Block {
    pub fn start(&self) -> *mut u8 {
        self.allocation.as_ref().map_or(ptr::null_mut(), |allocation| allocation.start.as_ptr())
    }

    pub fn bytes_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the block owns this many bytes, and is borrowed mutably.
        unsafe { std::slice::from_raw_parts_mut(self.start().cast(), self.len) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut idle = lock(&self.pool.0);
        // One that is too large to keep goes first, so that it does not push out the others.
        let position = if self.len > IDLE_BYTES { 0 } else { idle.blocks.len() };
        if let Some(allocation) = self.allocation.take() {
            idle.blocks.insert(position, allocation);
        }
        idle.trim(IDLE_BYTES);
    }
}

// SAFETY: the block owns its allocation until it is dropped.
unsafe impl HostData for Block {
    fn block(&self) -> *const [u8] {
        ptr::slice_from_raw_parts(self.start(), self.len)
    }
}
