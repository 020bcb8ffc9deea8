//! The simulated GPU's global memory, which knows of each byte whether it has been written.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::runtime::cache::lock;

/// All of it is the host's memory, twice over during a launch.
pub(super) const MEMORY_BYTES: usize = 4 << 30;

/// The contents of a buffer, and which of them have been written.
#[derive(Clone, Default)]
pub(super) struct TrackedBytes {
    pub bytes: Vec<u8>,
    /// A bit for each byte, in whole 16-bit words.
    pub written: Vec<u8>,
    /// The kernel that last had it to write.
    pub writer: Option<Arc<str>>,
}

impl TrackedBytes {
    pub fn unwritten(len: usize) -> TrackedBytes {
        TrackedBytes { bytes: vec![0; len], written: vec![0; len.div_ceil(16) * 2], writer: None }
    }

    /// Notes that the first `len` bytes are written.
    pub fn mark(&mut self, len: usize) {
        self.written[..len / 8].fill(u8::MAX);
        (len / 8 * 8..len).for_each(|byte| self.written[byte / 8] |= 1 << (byte % 8));
    }

    pub fn first_unwritten(&self, len: usize) -> Option<usize> {
        let group = self.written.iter().position(|bits| *bits != u8::MAX)?;
        Some(group * 8 + self.written[group].trailing_ones() as usize).filter(|byte| *byte < len)
    }
}

struct Allocation {
    capacity: usize,
    /// A launch works on a snapshot, so that launches that read one buffer need not wait for each other.
    buffer: Arc<TrackedBytes>,
}

#[derive(Default)]
struct Allocations {
    live: HashMap<u64, Allocation>,
    bytes: usize,
    last_address: u64,
}

/// Addresses are only names, and none is used twice. Each worker lays out the buffers of a launch for itself.
#[derive(Default)]
pub(super) struct Memory(Mutex<Allocations>);

impl Memory {
    pub fn allocate(&self, capacity: usize) -> Option<u64> {
        let all = &mut *lock(&self.0);
        all.bytes = all.bytes.checked_add(capacity).filter(|bytes| *bytes <= MEMORY_BYTES)?;
        all.last_address += 256;
        all.live.insert(all.last_address, Allocation { capacity, buffer: Arc::default() });
        Some(all.last_address)
    }

    pub fn free_bytes(&self) -> usize {
        MEMORY_BYTES - lock(&self.0).bytes
    }

    pub fn free(&self, address: u64) {
        let all = &mut *lock(&self.0);
        all.bytes -= all.live.remove(&address).map_or(0, |allocation| allocation.capacity);
    }

    /// An address that is not allocated has no bytes, so any access to it is out of bounds.
    pub fn get(&self, address: u64) -> Arc<TrackedBytes> {
        lock(&self.0).live.get(&address).map(|allocation| allocation.buffer.clone()).unwrap_or_default()
    }

    pub fn set(&self, address: u64, buffer: TrackedBytes) {
        if let Some(allocation) = lock(&self.0).live.get_mut(&address) {
            allocation.buffer = Arc::new(buffer);
        }
    }
}
