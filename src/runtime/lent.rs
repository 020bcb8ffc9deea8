//! The caller's own memory, as a buffer that kernels read or write.

use std::mem::MaybeUninit;

use crate::graph::{Data, Home};
use crate::{Error, ErrorKind, Result};

/// The span of an array. What lies in its gaps is not the borrower's to touch.
pub struct Lent {
    home: Home,
    address: u64,
    len: usize,
}

impl Lent {
    /// # Safety
    /// The entries must stay valid in `home` until the result is dropped, and its kernels have run. If there are
    /// gaps between them, it may be given to compiled kernels only.
    pub unsafe fn new(home: Home, address: u64, len: usize) -> Lent {
        Lent { home, address, len }
    }
}

// SAFETY: by the contract of `Lent::new`.
unsafe impl Data for Lent {
    fn home(&self) -> Home {
        self.home
    }

    fn address(&self) -> u64 {
        self.address
    }

    fn len(&self) -> usize {
        self.len
    }

    fn read(&self, into: &mut [MaybeUninit<u8>]) -> Result<()> {
        let refusal = || Error::new(ErrorKind::Argument, "a `GpuArray` cannot be copied to the host");
        into.copy_from_slice((self as &dyn Data).on_host().ok_or_else(refusal)?);
        Ok(())
    }
}
