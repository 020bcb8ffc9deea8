//! Where arrays live on a GPU: in registers, in padded shared memory that is reused, or else in global scratch.

use std::cmp::Reverse;
use std::ops::Range;

use super::residence::Residence;
use crate::Schedule;
use crate::ir::live::lifetimes;
use crate::ir::loops::{Function, Memory, Space, Type};
use crate::ir::team::{Array, Kernel, Window};
use crate::ir::{Index, Ty};
use crate::schedule::gpu::{WARP, WIDEST_BYTES};

/// Shared memory serves this many consecutive bytes at once, from its 32 banks.
const BANK_BYTES: usize = 128;
/// The shared memory that is reserved for mailboxes, or for the *transit*, through which a tile is transposed on its
/// way to scratch. The transit is the larger: a padded square of `f64`.
const TRANSIT_BYTES: usize = WARP * (WARP + 1) * 8;

/// How the copies of an array, one for each system of a tile, lie in one memory. All is in entries.
#[derive(Clone, Copy)]
pub(super) struct Padded {
    array: Array,
    row_stride: usize,
    col_stride: usize,
    system_stride: usize,
    /// One entry is skipped after each run of this many rows of the tile.
    skew: Option<usize>,
}

impl Padded {
    fn dense(array: Array) -> Padded {
        Padded { array, row_stride: array.cols, col_stride: 1, system_stride: array.entries(), skew: None }
    }

    /// Threads that each work on a system of their own touch one entry of all the systems at once.
    fn for_scratch(array: Array, lanes: usize) -> Padded {
        match lanes {
            1 => Padded {
                array,
                row_stride: array.cols * WARP,
                col_stride: WARP,
                system_stride: 1,
                skew: None,
            },
            _ => Padded::dense(array),
        }
    }

    /// Threads that each work on rows of their own touch one column at once.
    fn by_columns(array: Array) -> Padded {
        Padded { row_stride: 1, col_stride: array.rows, ..Padded::dense(array) }
    }

    pub fn is_interleaved(self) -> bool {
        self.col_stride > 1 && self.system_stride == 1
    }

    /// With an odd stride, lanes meet different banks along a row and down a column alike. Systems an odd multiple
    /// of `lanes` apart then fill the banks that the others leave.
    fn for_any_access(array: Array, lanes: usize) -> Padded {
        // Such systems start in different banks as they are, and with no gaps a move needs no division.
        if array.entries() % 2 == 1 && array.cols > 1 && lanes * array.ty.bytes() >= BANK_BYTES {
            return Padded::dense(array);
        }
        Padded::with_rows(array, lanes, if lanes == 1 { array.cols } else { array.cols | 1 })
    }

    fn with_rows(array: Array, lanes: usize, row_stride: usize) -> Padded {
        let (entries, bytes) = (array.rows.saturating_mul(row_stride), array.ty.bytes());
        // Systems that each take all the banks still start in different ones, for the entries that they broadcast.
        let unit = if lanes * bytes < BANK_BYTES { lanes } else { WIDEST_BYTES / bytes };
        let system_stride =
            if lanes < WARP { (entries.div_ceil(unit) | 1).saturating_mul(unit) } else { entries };
        Padded { row_stride, system_stride, ..Padded::dense(array) }
    }

    /// Whether each run of `entries`, counted from a system's start, is contiguous and aligned to its size.
    pub fn keeps_runs(self, entries: usize, systems: usize) -> bool {
        let rows_fit = self.row_stride == self.array.cols;
        self.skew.is_none()
            && self.col_stride == 1
            && rows_fit
            && (systems == 1 || self.system_stride.is_multiple_of(entries))
    }

    /// Pads by one entry, and only where a thread's rows end on a multiple of the 32 banks. A warp's coalesced access
    /// then never spans a gap, and the threads' rows still start in different banks.
    fn for_staging(array: Array, rows_a_thread: usize) -> Padded {
        let banks = BANK_BYTES / array.ty.bytes().max(4);
        let common = banks.min(1 << (rows_a_thread * array.cols).trailing_zeros());
        let skew = (common > 1 && array.ty.bytes() >= 4).then_some(banks / common * rows_a_thread);
        Padded { skew, ..Padded::dense(array) }
    }

    fn bytes(self, systems: usize) -> usize {
        let skipped = self.skew.map_or(0, |rows| systems * self.array.rows / rows);
        let each = self.system_stride.max(self.array.entries());
        (systems.saturating_mul(each) + skipped).saturating_mul(self.array.ty.bytes())
    }

    pub fn offset(self, slot: &Index, row: &Index, col: &Index) -> Index {
        let skipped = match self.skew {
            None => 0.into(),
            Some(rows) if rows % self.array.rows == 0 => slot / (rows / self.array.rows),
            Some(rows) => (slot * self.array.rows + row) / rows,
        };
        slot * self.system_stride + row * self.row_stride + col * self.col_stride + skipped
    }

    /// The offset of the tile's entry `flat`, counting along rows and then from system to system. `over` divides it.
    pub fn flat_offset(self, flat: &Index, over: impl Fn(usize) -> Index, systems: usize) -> Index {
        let Array { rows, cols, .. } = self.array;
        let after_system = if systems > 1 { self.system_stride - rows * self.row_stride } else { 0 };
        let skipped = self.skew.map_or(0.into(), |rows| over(rows * cols));
        flat + over(cols) * (self.row_stride - cols) + over(rows * cols) * after_system + skipped
    }
}

/// How an array is reached.
#[derive(Clone)]
pub(super) enum Storage {
    Replicated,
    Rows,
    Window(Window),
    /// The bytes are of the tile's shared memory or scratch, as the memory's space says.
    Tile(Padded, Range<usize>),
}

/// The memory that holds an array, and how.
#[derive(Clone)]
pub(super) struct Placement {
    pub memory: usize,
    pub storage: Storage,
}

/// Where each of a kernel's arrays is, and the memory that they take for one tile.
pub(super) struct MemoryMap {
    pub placements: Vec<Placement>,
    /// The systems of a tile.
    pub systems: usize,
    arrays_bytes: usize,
    pub shared_bytes: usize,
    pub scratch_bytes: usize,
    /// What has been taken after `shared_bytes`, for values that pass between warps.
    pub mailbox_bytes: usize,
}

impl MemoryMap {
    /// Declares the function's memories.
    pub fn new(
        kernel: &Kernel,
        residences: &[Residence],
        schedule: &Schedule,
        out: &mut Function,
    ) -> MemoryMap {
        let mut declare = |name: String, ty, len, space| {
            out.memories.push(Memory { name, element: Type { ty, lanes: 1 }, len, space });
            out.memories.len() - 1
        };
        for buffer in &kernel.signature.buffers {
            declare(buffer.name.clone(), buffer.ty, 0, Space::Buffer);
        }

        let (systems, lives) = ((WARP / schedule.lanes).max(1), lifetimes(kernel));
        let locals = kernel.arrays.iter().filter(|decl| decl.window.is_none()).map(|decl| decl.array);
        let mut on_chip: Vec<Padded> = locals
            .filter_map(|array| match residences[array.id] {
                Residence::Dense => Some(Padded::with_rows(array, schedule.lanes, array.cols)),
                Residence::Padded => Some(Padded::for_any_access(array, schedule.lanes)),
                Residence::Staging { rows_a_thread } => Some(Padded::for_staging(array, rows_a_thread)),
                Residence::Replicated | Residence::Rows => None,
            })
            .collect();
        on_chip.sort_by_key(|padded| Reverse(padded.bytes(systems)));
        let mut off_chip = Vec::new();
        let (shared, arrays_bytes) = loop {
            match pack(&on_chip, systems, &lives, WIDEST_BYTES) {
                (_, bytes) if bytes > schedule.shared_bytes - TRANSIT_BYTES => {
                    let array = on_chip.remove(0).array;
                    off_chip.push(match kernel.dealt.contains(&array) && schedule.lanes > 1 {
                        true => Padded::by_columns(array),
                        false => Padded::for_scratch(array, schedule.lanes),
                    });
                }
                packed => break packed,
            }
        };
        let (scratch, scratch_bytes) = pack(&off_chip, systems, &lives, BANK_BYTES);

        let has_transit = off_chip.iter().any(|padded| padded.is_interleaved());
        let shared_bytes = arrays_bytes + if has_transit { TRANSIT_BYTES } else { 0 };

        let placements = kernel.arrays.iter().map(|decl| {
            let (array, residence) = (decl.array, residences[decl.array.id]);
            let find = |packed: &[Packed]| packed.iter().find(|(padded, _)| padded.array == array).cloned();
            let (suffix, space, storage) = match (&decl.window, find(&shared), find(&scratch)) {
                (Some(window), ..) => {
                    return Placement { memory: window.buffer, storage: Storage::Window(window.clone()) };
                }
                (_, Some((padded, bytes)), _) => {
                    ("tile", Space::Shared(bytes.start), Storage::Tile(padded, bytes))
                }
                (.., Some((padded, bytes))) => {
                    ("scratch", Space::Scratch(bytes.start), Storage::Tile(padded, bytes))
                }
                _ if residence == Residence::Rows => ("row", Space::Private, Storage::Rows),
                _ => ("reg", Space::Private, Storage::Replicated),
            };
            let len = residence.entries_in_registers(array, schedule.lanes);
            Placement { memory: declare(format!("{}_{suffix}", decl.name), array.ty, len, space), storage }
        });
        MemoryMap {
            placements: placements.collect(),
            systems,
            arrays_bytes,
            shared_bytes,
            scratch_bytes,
            mailbox_bytes: 0,
        }
    }

    /// A memory at a byte offset of the shared memory that follows the arrays, declared when first asked for.
    pub fn spare(&self, out: &mut Function, name: &str, ty: Ty, offset: usize) -> usize {
        let (element, space) = (Type { ty, lanes: 1 }, Space::Shared(self.arrays_bytes + offset));
        let same =
            |memory: &Memory| memory.name == name && (memory.element, memory.space) == (element, space);
        out.memories.iter().position(same).unwrap_or_else(|| {
            out.memories.push(Memory { name: name.into(), element, len: 0, space });
            out.memories.len() - 1
        })
    }
}

type Packed = (Padded, Range<usize>);

/// Puts each array at the lowest offset that is free for all its life. Gives the offsets and the total.
fn pack(arrays: &[Padded], systems: usize, lives: &[Range<usize>], align: usize) -> (Vec<Packed>, usize) {
    let mut packed: Vec<Packed> = Vec::new();
    for padded in arrays {
        let life = &lives[padded.array.id];
        let bytes =
            if life.is_empty() { 0 } else { padded.bytes(systems).div_ceil(align).saturating_mul(align) };
        let mut taken: Vec<&Range<usize>> = packed
            .iter()
            .filter(|(other, _)| overlap(&lives[other.array.id], life))
            .map(|(_, at)| at)
            .collect();
        taken.sort_by_key(|at| at.start);
        let from = |start: usize| start..start.saturating_add(bytes);
        let free =
            taken.iter().fold(from(0), |free, at| if overlap(&free, at) { from(at.end) } else { free });
        packed.push((*padded, free));
    }
    let total = packed.iter().map(|(_, at)| at.end).max().unwrap_or(0);
    (packed, total)
}

pub(super) fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
