//! The same entries in another shape or order. Each is a view where strides allow, and fuses.

use super::{Call, Element, Matrix, Tensor, Value, Vector};
use crate::ErrorKind;
use crate::graph::{Batch, Extent, Op, Type};

fn batch_of(extents: &[usize]) -> Batch {
    extents.iter().copied().map(Extent::Fixed).collect()
}

/// The number of systems, unless it overflows.
fn count(batch: &[Extent]) -> Option<usize> {
    let mut extents = batch.iter().map(|extent| extent.typical());
    if extents.clone().any(|extent| extent == 0) { Some(0) } else { extents.try_fold(1, usize::checked_mul) }
}

/// Layout of the batch.
///
/// ```
/// use fusemat::{Scalar, Tensor, ndarray::array};
///
/// let x = Scalar::new(array![1.0, 2.0, 3.0]);
/// let pairs = Tensor::stack(&[&x, &-&x]);
/// assert_eq!(pairs.move_batch_axis(1, 0).reshape_batch(&[6]).eval()?, array![1.0, 2.0, 3.0, -1.0, -2.0, -3.0].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
impl<T: Element, const R: usize> Tensor<T, R> {
    /// The tensor with batch axis `from` at position `to`, and the others in their order, as by NumPy's `moveaxis`.
    #[track_caller]
    pub fn move_batch_axis(&self, from: usize, to: usize) -> Self {
        let moved = Call::new("move_batch_axis", &[&self.value]).apply(Op::MoveBatchAxis { from, to });
        if from == to && moved.node().is_ok() { self.clone() } else { moved.typed() }
    }

    /// The same systems in row-major order, with these batch axes.
    #[track_caller]
    pub fn reshape_batch(&self, extents: &[usize]) -> Self {
        let (operands, batch) = ([&self.value], batch_of(extents));
        let call = Call::new("reshape_batch", &operands);
        match self.value.batch() {
            own if own == &batch[..] => self.value.clone(),
            own if count(own) == count(&batch) => call.apply(Op::ReshapeBatch(batch)),
            _ => call.mistake(ErrorKind::Shape, format!("{extents:?} has another number of systems")),
        }
        .typed()
    }

    /// The systems, repeated to fill these batch axes, as by NumPy's `broadcast_to`.
    #[track_caller]
    pub fn broadcast_batch(&self, extents: &[usize]) -> Self {
        let (operands, wanted) = ([&self.value], Type { batch: batch_of(extents), core: self.core() });
        let call = Call::new("broadcast_batch", &operands);
        match self.value.node().ok().and_then(|node| Type::broadcast([&node.ty, &wanted])) {
            Some(batch) if batch == wanted.batch => self.value.conformed(call, &wanted),
            _ => call.mistake(ErrorKind::Shape, format!("its batch axes do not broadcast to {extents:?}")),
        }
        .typed()
    }

    /// The parts along a new last batch axis. Their own batch axes broadcast, and each keeps its own failures.
    #[track_caller]
    pub fn stack(parts: &[&Self]) -> Self {
        let parts: Vec<&Value> = parts.iter().map(|part| &part.value).collect();
        let call = Call::new("stack", &parts);
        let dense: Vec<Value> = parts.iter().map(|part| part.densified(call)).collect();
        match &dense[..] {
            [] => call.mistake(ErrorKind::Shape, "there are no parts"),
            dense => call.step(Op::Stack, &dense.iter().collect::<Vec<_>>()),
        }
        .typed()
    }
}

impl<T: Element> Matrix<T> {
    /// The rows, end to end.
    #[track_caller]
    pub fn flatten(&self) -> Vector<T> {
        self.rearranged("flatten", [Op::Reshape { rows: self.nrows() * self.ncols(), cols: 1 }])
    }
}

impl<T: Element> Vector<T> {
    /// The matrix whose rows, end to end, are this vector.
    #[track_caller]
    pub fn reshape(&self, rows: usize, cols: usize) -> Matrix<T> {
        self.rearranged("reshape", [Op::Reshape { rows, cols }])
    }
}
