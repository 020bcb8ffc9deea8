//! The data at the leaves of an expression, wherever it lives.

use std::any::Any;
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use crate::Result;

/// A memory: the host's, or that of one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Home(pub u64);

impl Home {
    pub const HOST: Home = Home(0);
    /// Of data that lies in pieces, which no kernel can reach until it has been read.
    pub const NOWHERE: Home = Home(u64::MAX);
}

/// A block of bytes in some memory. Once written, it does not change.
///
/// # Safety
/// Kernels read `len` bytes from `address` unchecked, so unless the home is [`Home::NOWHERE`] those must be valid
/// there for as long as `self` lives. `read` must write every byte, or fail.
pub unsafe trait Data: Any + Send + Sync {
    fn home(&self) -> Home;

    /// The address of the first byte, as kernels of its home see it.
    fn address(&self) -> u64;

    /// The length in bytes.
    fn len(&self) -> usize;

    /// Copies all of it to the host, waiting for the kernels that write it.
    fn read(&self, into: &mut [MaybeUninit<u8>]) -> Result<()>;
}

impl dyn Data {
    /// Its bytes, if they are on the host.
    pub fn on_host(&self) -> Option<&[MaybeUninit<u8>]> {
        let start = || std::ptr::with_exposed_provenance(self.address() as usize);
        // SAFETY: the data is on the host, has this length, and does not change once it is handed on.
        (self.home() == Home::HOST).then(|| unsafe { std::slice::from_raw_parts(start(), self.len()) })
    }
}

/// A block in the host's memory.
///
/// # Safety
/// The block must stay valid and in place for as long as `self` lives.
pub unsafe trait HostData: Any + Send + Sync {
    fn block(&self) -> *const [u8];
}

// SAFETY: `HostData` promises that the block stays valid.
unsafe impl<H: HostData> Data for H {
    fn home(&self) -> Home {
        Home::HOST
    }

    fn address(&self) -> u64 {
        self.block().cast::<u8>().expose_provenance() as u64
    }

    fn len(&self) -> usize {
        self.block().len()
    }

    fn read(&self, into: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the block is valid by the trait's contract, and any byte is a valid `MaybeUninit`.
        into.copy_from_slice(unsafe { &*(self.block() as *const [MaybeUninit<u8>]) });
        Ok(())
    }
}

/// Gapless storage of a value, or none for a placeholder.
pub struct Leaf {
    /// The axes (batch, rows, columns), outermost first, each marked if it runs backwards.
    pub order: SmallVec<[(usize, bool); 4]>,
    /// The data where it came from, then in each other memory that has needed it.
    copies: Mutex<SmallVec<[Arc<dyn Data>; 1]>>,
}

impl Leaf {
    pub fn new(data: Option<Arc<dyn Data>>, order: impl IntoIterator<Item = (usize, bool)>) -> Leaf {
        Leaf { order: order.into_iter().collect(), copies: Mutex::new(data.into_iter().collect()) }
    }

    /// Row-major storage with this many batch axes.
    pub fn packed(data: Option<Arc<dyn Data>>, batch_axes: usize) -> Leaf {
        Leaf::new(data, (0..batch_axes + 2).map(|axis| (axis, false)))
    }

    fn copies(&self) -> MutexGuard<'_, SmallVec<[Arc<dyn Data>; 1]>> {
        self.copies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The data where it came from. `None` for a placeholder.
    pub fn original(&self) -> Option<Arc<dyn Data>> {
        self.copies().first().cloned()
    }

    pub fn is_in(&self, home: Home) -> bool {
        self.copies().iter().any(|copy| copy.home() == home)
    }

    /// The data in `home`, made by `transfer` the first time it is needed there. `None` for a placeholder.
    pub fn data_in(
        &self,
        home: Home,
        transfer: impl FnOnce(&Arc<dyn Data>) -> Result<Arc<dyn Data>>,
    ) -> Result<Option<Arc<dyn Data>>> {
        let mut copies = self.copies();
        if let Some(original) = copies.first().filter(|_| copies.iter().all(|copy| copy.home() != home)) {
            let copy = transfer(original)?;
            copies.push(copy);
        }
        Ok(copies.iter().find(|copy| copy.home() == home).cloned())
    }
}
