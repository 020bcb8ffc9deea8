//! Sparse patterns, as the tables of integers that kernels read.
//!
//! Products use sliced ELLPACK: rows go in slices of [`height`], and within a slice the k-th entries of all rows
//! are adjacent, so that neighbouring threads read neighbouring words. Each row keeps its own length, so padding
//! takes room and is never multiplied. The transpose has a layout of its own, which spares products with it
//! any scattered writes.
//!
//! The operands of [`Op::Sparse`](super::Op) are the values, the diagonal that each lies on, and then the three
//! tables of a [`Ellpack`] for the matrix and three for its transpose.

use super::MAX_SIDE;

/// The rows of a slice: a warp, or all of a smaller matrix.
pub fn height(rows: usize) -> usize {
    rows.clamp(1, 32)
}

/// A pattern in sliced ELLPACK form.
pub struct Ellpack {
    /// For each slot, the position of its value in the user's order, or −1 for padding.
    pub sources: Vec<i32>,
    /// The first slot of each row, then the length of each row.
    pub rows: Vec<i32>,
    /// For each slot, its column.
    pub columns: Vec<i32>,
}

/// `len` copies of `value`, if there is room.
pub fn table(len: usize, value: i32) -> Option<Vec<i32>> {
    let mut table = Vec::new();
    table.try_reserve_exact(len).ok()?;
    table.resize(len, value);
    Some(table)
}

impl Ellpack {
    /// Lays out the entries (row, column), or gives `None` if the tables would be too large.
    pub fn new(rows: usize, entries: impl Iterator<Item = (usize, usize)> + Clone) -> Option<Ellpack> {
        let height = height(rows);
        let mut layout = table(2 * rows, 0)?;
        let (starts, lengths) = layout.split_at_mut(rows);
        entries.clone().for_each(|(row, _)| lengths[row] += 1);
        let mut slots = 0;
        for (starts, lengths) in starts.chunks_mut(height).zip(lengths.chunks_mut(height)) {
            starts.iter_mut().enumerate().for_each(|(k, start)| *start = (slots + k) as i32);
            slots += height * lengths.iter().max().map_or(0, |longest| *longest as usize);
            lengths.fill(0);
            (slots + height <= MAX_SIDE).then_some(())?;
        }
        let (mut sources, mut columns) = (table(slots, -1)?, table(slots, 0)?);
        for (source, (row, column)) in entries.enumerate() {
            let slot = starts[row] as usize + height * lengths[row] as usize;
            (sources[slot], columns[slot]) = (source as i32, column as i32);
            lengths[row] += 1;
        }
        Some(Ellpack { sources, rows: layout, columns })
    }
}
