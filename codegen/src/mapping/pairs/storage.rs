//! Where the two parts of a complex array lie.
//!
//! A local array becomes two planes, so that no shuffle ever parts them. A window stays interleaved, as its buffer is,
//! and so is staged by the same contiguous moves as a real one.

use crate::ir::team::{Array, ArrayDecl, Expr, Kernel, Window};
use crate::ir::{Builder, Index};

#[derive(Clone, Copy)]
pub(super) enum Storage {
    Planes([Array; 2]),
    /// One array with twice the columns.
    Across(Array),
    /// One array with twice the rows.
    Down(Array),
}

impl Storage {
    /// Declares the parts in place of a complex array.
    pub fn declare(kernel: &mut Kernel, whole: Array) -> Storage {
        let ArrayDecl { name, window, .. } = kernel.arrays[whole.id].clone();
        let part = Array { ty: whole.ty.real(), ..whole };
        let window = window.map(|Window { buffer, origin, row_stride, col_stride }| Window {
            buffer,
            origin: origin * 2,
            row_stride: row_stride * 2,
            col_stride: col_stride * 2,
        });
        let is_dense = |stride: &Index| *stride == 2.into();
        let (storage, window) = match window {
            Some(w)
                if whole.cols > 1 && is_dense(&w.col_stride)
                    || whole.cols == 1 && !is_dense(&w.row_stride) && whole.rows > 1 =>
            {
                (
                    Storage::Across(Array { cols: 2 * whole.cols, ..part }),
                    Window { col_stride: 1.into(), ..w },
                )
            }
            Some(w) if whole.rows == 1 || is_dense(&w.row_stride) => {
                (Storage::Down(Array { rows: 2 * whole.rows, ..part }), Window { row_stride: 1.into(), ..w })
            }
            window => {
                let second = Array { id: kernel.arrays.len(), ..part };
                let later = window.clone().map(|w| Window { origin: &w.origin + 1, ..w });
                kernel.arrays.push(ArrayDecl { name: format!("{name}_im"), array: second, window: later });
                kernel.arrays[whole.id] = ArrayDecl { name: format!("{name}_re"), array: part, window };
                for list in [&mut kernel.dealt, &mut kernel.published] {
                    if let Some(position) = list.iter().position(|array| *array == whole) {
                        list.splice(position..=position, [part, second]);
                    }
                }
                return Storage::Planes([part, second]);
            }
        };
        kernel.arrays[whole.id] =
            ArrayDecl { name, array: storage.place(0, &0.into(), &0.into()).0, window: Some(window) };
        storage
    }

    /// The array, row and column of the real part of an entry, which is `part` 0, or of its imaginary part.
    fn place(self, part: usize, row: &Index, col: &Index) -> (Array, Index, Index) {
        match self {
            Storage::Planes(planes) => (planes[part], row.clone(), col.clone()),
            Storage::Across(array) => (array, row.clone(), col * 2 + part),
            Storage::Down(array) => (array, row * 2 + part, col.clone()),
        }
    }

    pub fn load(self, [row, col]: [&Index; 2]) -> [Expr; 2] {
        [0, 1].map(|part| self.place(part, row, col)).map(|(array, row, col)| array.at(row, col))
    }

    pub fn store(self, b: &mut Builder, [row, col]: [&Index; 2], parts: [Expr; 2]) {
        for (part, value) in parts.into_iter().enumerate() {
            let (array, row, col) = self.place(part, row, col);
            b.store(array, row, col, value);
        }
    }

    /// Copies another, entry by entry. Both hold an array of this `shape`.
    pub fn fill(self, b: &mut Builder, from: Storage, shape: Array) {
        b.parallel("i", 0..shape.rows, |b, i| {
            b.parallel("j", 0..shape.cols, |b, j| {
                let at = [&i.into(), &j.into()];
                self.store(b, at, from.load(at))
            })
        })
    }

    /// Declares a local array that is interleaved as this window is.
    pub fn local_copy(self, b: &mut Builder) -> (Storage, Array) {
        let Array { ty, rows, cols, .. } = self.place(0, &0.into(), &0.into()).0;
        let array = b.local("pairs", ty, rows, cols);
        (if matches!(self, Storage::Down(_)) { Storage::Down(array) } else { Storage::Across(array) }, array)
    }
}
