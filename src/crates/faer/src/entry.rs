//! The types of entries, as the caller names them.

use num_complex::Complex;

/// The type of a matrix's entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Entry {
    F32,
    F64,
    C32,
    C64,
    /// A pivot.
    U32,
    /// A status, which only the caller writes.
    U8,
}

impl Entry {
    /// The size of one entry.
    pub fn bytes(self) -> usize {
        match self {
            Entry::C64 => 16,
            Entry::F64 | Entry::C32 => 8,
            Entry::F32 | Entry::U32 => 4,
            Entry::U8 => 1,
        }
    }
}

/// The Rust type that an [`Entry`] stands for.
pub(crate) trait Tagged {
    const ENTRY: Entry;
}

impl Tagged for f32 {
    const ENTRY: Entry = Entry::F32;
}

impl Tagged for f64 {
    const ENTRY: Entry = Entry::F64;
}

impl Tagged for Complex<f32> {
    const ENTRY: Entry = Entry::C32;
}

impl Tagged for Complex<f64> {
    const ENTRY: Entry = Entry::C64;
}

impl Tagged for u32 {
    const ENTRY: Entry = Entry::U32;
}
