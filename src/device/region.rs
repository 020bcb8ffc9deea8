//! A *region* is an array that is lent to one call: where its entries lie, with no Rust type and no lifetime.

use std::mem::MaybeUninit;
use std::ptr;

use smallvec::SmallVec;

use crate::graph::Ty;

#[derive(Clone, Copy)]
pub struct Axis {
    pub len: usize,
    /// In entries.
    pub stride: isize,
}

/// Whose memory a region is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Host,
    /// The caller's, on a GPU, where this stream orders its uses.
    Gpu {
        stream: usize,
    },
    /// A tensor's, which has no gaps and moves to whichever device needs it. The address means nothing.
    Tensor,
}

#[derive(Clone)]
pub struct Region {
    pub ty: Ty,
    pub owner: Owner,
    /// Of the entry whose indices are all zero.
    pub address: u64,
    /// The batch axes, and then as many core axes as the tensor's rank.
    pub axes: SmallVec<[Axis; 4]>,
}

pub fn row_major(shape: impl Iterator<Item = usize>) -> SmallVec<[Axis; 4]> {
    let mut axes: SmallVec<[Axis; 4]> = shape.map(|len| Axis { len, stride: 0 }).collect();
    axes.iter_mut().rev().fold(1isize, |stride, axis| {
        axis.stride = stride;
        stride.saturating_mul(axis.len as isize)
    });
    axes
}

impl Region {
    pub fn shape(&self) -> impl Iterator<Item = usize> {
        self.axes.iter().map(|axis| axis.len)
    }

    pub fn stream(&self) -> Option<usize> {
        if let Owner::Gpu { stream } = self.owner { Some(stream) } else { None }
    }

    /// The bytes of its entries.
    pub fn bytes(&self) -> usize {
        self.shape().fold(self.ty.bytes(), usize::saturating_mul)
    }

    pub fn is_row_major(&self) -> bool {
        follow_each_other(self.axes.iter().rev().copied()) || self.bytes() == 0
    }

    /// The axes that have several entries, innermost first.
    pub fn axes_by_stride(&self) -> SmallVec<[usize; 4]> {
        let mut order: SmallVec<[usize; 4]> =
            (0..self.axes.len()).filter(|k| self.axes[*k].len > 1).collect();
        order.sort_unstable_by_key(|k| self.axes[*k].stride.unsigned_abs());
        order
    }

    /// Whether its entries fill its span, each once.
    pub fn is_gapless(&self) -> bool {
        let forwards = |k: usize| Axis { stride: self.axes[k].stride.abs(), ..self.axes[k] };
        self.is_row_major() || follow_each_other(self.axes_by_stride().into_iter().map(forwards))
    }

    /// The lowest address of an entry, and the bytes from there to the end of the highest.
    pub fn span(&self) -> (u64, usize) {
        if self.bytes() == 0 {
            return (self.address, 0);
        }
        self.axes.iter().fold((self.address, self.ty.bytes()), |(start, bytes), axis| {
            let reach = (axis.len - 1) * axis.stride.unsigned_abs() * self.ty.bytes();
            (if axis.stride < 0 { start.wrapping_sub(reach as u64) } else { start }, bytes + reach)
        })
    }

    /// # Safety
    /// The region must be on the host, gapless, and the caller's to write for `'a`.
    pub unsafe fn span_mut<'a>(&self) -> &'a mut [MaybeUninit<u8>] {
        let (start, bytes) = self.span();
        // SAFETY: by this function's contract.
        unsafe { std::slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(start as usize), bytes) }
    }

    /// A row-major region of the same shape, at an address of the host.
    pub fn packed_at(&self, address: u64) -> Region {
        Region { ty: self.ty, owner: Owner::Host, address, axes: row_major(self.shape()) }
    }

    /// # Safety
    /// The regions must be on the host, apart, and of one type and shape, and this one the caller's to write.
    pub unsafe fn copy_from(&self, source: &Region) {
        if self.bytes() > 0 {
            let addresses = [self.address, source.address].map(|address| address as usize);
            // SAFETY: by this function's contract.
            unsafe { copy(self.ty.bytes(), addresses, [&self.axes, &source.axes]) }
        }
    }
}

/// Whether each axis, from the innermost on, starts where those before it end.
fn follow_each_other(axes: impl Iterator<Item = Axis>) -> bool {
    let next =
        |stride: isize, axis: Axis| (axis.stride == stride).then(|| stride.saturating_mul(axis.len as isize));
    axes.filter(|axis| axis.len != 1).try_fold(1, next).is_some()
}

/// # Safety
/// As for [`Region::copy_from`], with the destination first.
unsafe fn copy(entry_bytes: usize, [to, from]: [usize; 2], axes: [&[Axis]; 2]) {
    let move_entries = |count: usize| {
        let (to, from) = (ptr::with_exposed_provenance_mut(to), ptr::with_exposed_provenance::<u8>(from));
        // SAFETY: by this function's contract.
        unsafe { ptr::copy_nonoverlapping(from, to, count * entry_bytes) }
    };
    match axes {
        [[own], [other]] if own.stride == 1 && other.stride == 1 => move_entries(own.len),
        [[own, inner @ ..], [other, others @ ..]] => {
            for k in 0..own.len as isize {
                let at = |start: usize, axis: &Axis| {
                    start.wrapping_add_signed(k * axis.stride * entry_bytes as isize)
                };
                // SAFETY: these are the regions' parts at one index.
                unsafe { copy(entry_bytes, [at(to, own), at(from, other)], [inner, others]) };
            }
        }
        _ => move_entries(1),
    }
}
