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
            Op::RemoveBatchAxis(axis) => drop(self.strides.remove(axis)),
            Op::MoveBatchAxis { from, to } => {
                let stride = self.strides.remove(from);
                self.strides.insert(to, stride);
            }
            Op::Regroup(ref batch) => {
                let step = self.strides.drain(..row).rfind(|stride| *stride != zero).unwrap_or(zero.clone());
                let inner =
                    |axis: usize| batch[axis + 1..].iter().fold(step.clone(), |size, extent| size * *extent);
                self.strides.insert_many(0, (0..batch.len()).map(inner));
            }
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
    pub fn unview(self, op: &Op, operand: &Type) -> Strided {
        match *op {
            Op::RowsToBatch => self.view(&Op::BatchToRows, operand),
            Op::BatchToRows => self.view(&Op::RowsToBatch, operand),
            Op::InsertBatchAxis(axis) => self.view(&Op::RemoveBatchAxis(axis), operand),
            Op::RemoveBatchAxis(axis) => self.view(&Op::InsertBatchAxis(axis), operand),
            Op::MoveBatchAxis { from, to } => self.view(&Op::MoveBatchAxis { from: to, to: from }, operand),
            _ => self.view(op, operand),
        }
    }

    /// Whether the systems, in row-major order, are evenly spaced.
    pub fn is_even(&self, batch: &[Extent]) -> bool {
        let axes: Vec<_> =
            batch.iter().zip(&self.strides).filter(|(extent, _)| **extent != Extent::ONE).collect();
        axes.array_windows().all(|[(_, outer), (extent, inner)]| **outer == (*inner).clone() * **extent)
    }

    fn skip(&mut self, starts: impl IntoIterator<Item = (usize, Extent)>) {
        let terms = starts.into_iter().map(|(axis, start)| self.strides[axis].clone() * start);
        self.offset.extend(terms.filter(|term| *term != Size::new(0)));
    }
}
