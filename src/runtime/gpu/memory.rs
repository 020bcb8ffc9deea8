//! A GPU's memory: a bounded pool, so that a loop in its steady state never asks the driver for any.
//!
//! A block may return to the pool while kernels that use it are still queued. There is only one queue, so
//! whatever the next owner does with it comes after them.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::{Driver, Lane};
use crate::graph::{Data, Home};
use crate::runtime::allowance::Allowance;
use crate::runtime::cache::lock;
use crate::{Error, ErrorKind, Result};

const ALIGNMENT: usize = 256;
/// A pool keeps at most one part in this many of the GPU's memory idle, in at most [`IDLE_BLOCKS`] pieces.
const IDLE_SHARE: usize = 2;
const IDLE_BLOCKS: usize = 1024;

#[derive(Clone, Copy)]
struct Allocation {
    address: u64,
    capacity: usize,
}

#[derive(Default)]
struct Idle {
    /// Oldest first.
    allocations: VecDeque<Allocation>,
    bytes: usize,
    allowance: Allowance,
}

impl Idle {
    /// The tightest fit that wastes no more than a fifth of itself.
    fn take(&mut self, capacity: usize) -> Option<Allocation> {
        let fitting = capacity..=self.allowance.loosest_fit(capacity, capacity / 4);
        let candidates = self.allocations.iter().enumerate().rev();
        let (position, _) = candidates
            .filter(|(_, allocation)| fitting.contains(&allocation.capacity))
            .min_by_key(|(_, allocation)| allocation.capacity)?;
        self.remove(position)
    }

    fn remove(&mut self, position: usize) -> Option<Allocation> {
        self.allocations.remove(position).inspect(|allocation| self.bytes -= allocation.capacity)
    }
}

pub(super) struct Pool<D: Driver> {
    driver: Arc<D>,
    home: Home,
    memory_bytes: usize,
    idle: Mutex<Idle>,
}

/// A buffer on the GPU, which returns to its pool.
pub(super) struct Block<D: Driver> {
    allocation: Allocation,
    len: usize,
    pool: Arc<Pool<D>>,
}

impl<D: Driver> Pool<D> {
    /// Each pool is a home of its own, since two queues are not ordered even on one GPU.
    pub fn new(driver: Arc<D>, memory_bytes: usize) -> Arc<Pool<D>> {
        static HOMES: AtomicU64 = AtomicU64::new(Home::HOST.0 + 1);
        Arc::new(Pool {
            driver,
            home: Home(HOMES.fetch_add(1, Relaxed)),
            memory_bytes,
            idle: Mutex::default(),
        })
    }

    pub fn home(&self) -> Home {
        self.home
    }

    pub fn allocate(self: &Arc<Self>, len: usize) -> Result<Block<D>> {
        let no_room = || {
            let (name, all) = (self.driver.properties().name, self.memory_bytes);
            let advice = "drop tensors that are kept on it, or set a memory limit";
            let message =
                format!("{name} is out of memory: no room for {len} more bytes of its {all}; {advice}");
            Error::new(ErrorKind::Limit, message)
        };
        let capacity = len.max(1).checked_next_multiple_of(ALIGNMENT).ok_or_else(no_room)?;
        let reused = lock(&self.idle).take(capacity);
        let allocation = match reused {
            Some(allocation) => allocation,
            None => Allocation { address: self.fresh(capacity)?.ok_or_else(no_room)?, capacity },
        };
        self.driver.renew(allocation.address, len);
        Ok(Block { allocation, len, pool: self.clone() })
    }

    /// As [`Backend::free_bytes`](crate::runtime::Backend::free_bytes).
    pub fn free_bytes(&self, wanted: usize) -> Result<usize> {
        let idle = lock(&self.idle).bytes;
        Ok(if wanted <= idle { idle } else { idle + self.driver.free_bytes()? })
    }

    /// As [`Backend::confine`](crate::runtime::Backend::confine).
    pub fn confine(&self, limit: Option<usize>) {
        {
            let mut idle = lock(&self.idle);
            idle.allowance = Allowance::new(limit, idle.bytes);
        }
        self.trim(usize::MAX);
    }

    fn fresh(&self, capacity: usize) -> Result<Option<u64>> {
        lock(&self.idle).allowance.take(capacity);
        self.trim(usize::MAX);
        if let Some(address) = self.driver.allocate(capacity)? {
            return Ok(Some(address));
        }
        self.trim(0);
        self.driver.allocate(capacity)
    }

    /// Frees the oldest idle allocations until the rest fit in `bytes`, and within all other bounds.
    fn trim(&self, bytes: usize) {
        let mut idle = lock(&self.idle);
        while (idle.bytes > bytes || idle.allocations.len() > IDLE_BLOCKS || idle.allowance.is_overdrawn())
            && let Some(oldest) = idle.remove(0)
        {
            idle.allowance.give_back(oldest.capacity);
            // SAFETY: no block holds an idle allocation, and the pool has just forgotten this one.
            unsafe { self.driver.free(oldest.address) };
        }
    }
}

impl<D: Driver> Drop for Pool<D> {
    fn drop(&mut self) {
        self.trim(0);
    }
}

// SAFETY: the block owns an allocation of at least its length until it is dropped.
unsafe impl<D: Driver> Data for Block<D> {
    fn home(&self) -> Home {
        self.pool.home
    }

    fn address(&self) -> u64 {
        self.allocation.address
    }

    fn len(&self) -> usize {
        self.len
    }

    fn read(&self, into: &mut [MaybeUninit<u8>]) -> Result<()> {
        assert_eq!(into.len(), self.len);
        if into.is_empty() {
            return Ok(());
        }
        // SAFETY: the block is of this length.
        unsafe { self.pool.driver.download(Lane::Queue, self.address(), into) }
    }
}

impl<D: Driver> Drop for Block<D> {
    fn drop(&mut self) {
        let most = self.pool.memory_bytes / IDLE_SHARE;
        {
            let mut idle = lock(&self.pool.idle);
            idle.bytes += self.allocation.capacity;
            // One that is too large to keep goes first, so that it does not push out the others.
            let position = if self.allocation.capacity > most { 0 } else { idle.allocations.len() };
            idle.allocations.insert(position, self.allocation);
        }
        self.pool.trim(most);
    }
}
