//! A view of a stored value is the same buffer with other strides.

use super::{Extent, Op, Size, Strided, Type};

impl Strided {
    /// The storage of `op`'s result, where `self` is its operand's and [`Op::restrides`] holds.
    pub fn view(mut self, op: &Op, result: &Type) -> Strided {
        let (row, zero) = (self.strides.len() - 2, Size::new(0));
        match *op {
            Op::Transpose => self.strides.swap(row, row + 1),
            Op::Slice { row: i, col: j, .. } => {
                self.skip([(row, Extent::Fixed(i)), (row + 1, Extent::Fixed(j))])
            }
            Op::SliceBatch { axis, start, .. } => self.skip([(axis, start)]),
            Op::InsertBatchAxis(axis) => self.strides.insert(axis, zero.clone()),
            Op::RowsToBatch => self.strides.insert(row + 1, zero.clone()),
            Op::BatchToRows => drop(self.strides.remove(row)),
            Op::Broadcast(ref batch) => self.strides.insert_many(0, vec![zero.clone(); batch.len() - row]),
            _ => unreachable!("{op:?} is no view"),
        }
        let core = [result.core.rows, result.core.stored_cols()].map(Extent::Fixed);
        let extents = result.batch.iter().chain(&core);
        self.strides
            .iter_mut()
            .zip(extents)
            .filter(|(_, e)| **e == Extent::ONE)
            .for_each(|(s, _)| *s = zero.clone());
        self
    }

    /// The storage of `op`'s operand, where `self` is its result's and [`Op::is_rearrangement`] holds.
    pub fn unview(mut self, op: &Op, operand: &Type) -> Strided {
        match *op {
            Op::RowsToBatch => self.view(&Op::BatchToRows, operand),
            Op::BatchToRows => self.view(&Op::RowsToBatch, operand),
            Op::InsertBatchAxis(axis) => {
                self.strides.remove(axis);
                self
            }
            _ => self.view(op, operand),
        }
    }

    fn skip(&mut self, starts: impl IntoIterator<Item = (usize, Extent)>) {
        let terms = starts.into_iter().map(|(axis, start)| self.strides[axis].clone() * start);
        self.offset.extend(terms.filter(|term| *term != Size::new(0)));
    }
}
