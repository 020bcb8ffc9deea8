//! The element types that each operation takes. Kernels and the library trust them, and read memory accordingly.

use super::{Binary, Op, Ty, Type, Unary};

impl Op {
    /// Whether the operands have element types that suit the operation, and each other.
    pub(super) fn takes_elements(&self, operands: &[&Type]) -> bool {
        let ty = |k: usize| operands[k].core.ty;
        let all = |some: &[&Type], wanted: Ty| some.iter().all(|operand| operand.core.ty == wanted);
        match self {
            Op::Unary(Unary::Not) => ty(0) == Ty::Bool,
            Op::Binary(op)
            | Op::Reduce(op)
            | Op::ReduceBatch { op, .. }
            | Op::PartialReduce { op, .. }
            | Op::PartialBatch { op, .. }
            | Op::Combine { op, .. } => all(operands, ty(0)) && combines(*op, ty(0)),
            Op::Select { .. } => ty(0) == Ty::Bool && ty(1) == ty(2),
            Op::Block { .. } => all(operands, ty(0)),
            Op::Fail => ty(1) == Ty::Status,
            Op::Permutation(_) => ty(0) == Ty::Int,
            Op::Gather => ty(1) == Ty::Int,
            Op::Sparse { .. } => ty(0).is_real() && all(&operands[1..], Ty::Int),
            Op::SparseProduct { .. } => ty(0).is_real() && ty(3) == ty(0) && all(&operands[1..3], Ty::Int),
            Op::Unary(_)
            | Op::Norm
            | Op::Product
            | Op::SymmetricProduct
            | Op::ProductDiagonal
            | Op::PartialProduct { .. }
            | Op::Factor(_)
            | Op::Solve { .. }
            | Op::Inverse(_)
            | Op::Det(_)
            | Op::DetSign(_)
            | Op::LogAbsDet(_)
            | Op::Part(..)
            | Op::LeastSquares { .. }
            | Op::Expm => ty(0).is_real() && all(operands, ty(0)),
            // Beside pivots and statuses, a routine works in one precision.
            Op::Routine(_) => {
                let mut reals = operands.iter().map(|operand| operand.core.ty).filter(|ty| ty.is_real());
                reals.next().is_none_or(|first| reals.all(|ty| ty == first))
            }
            Op::Library(op) => op.takes_elements(operands),
            Op::Loop { .. } => {
                let (initial, next) = operands.split_at(operands.len() / 2);
                initial.iter().zip(next).all(|(initial, next)| initial.core.ty == next.core.ty)
            }
            // These have no operand, or one of any type.
            Op::Leaf
            | Op::Input(_)
            | Op::Constant { .. }
            | Op::Fill { .. }
            | Op::Eye { .. }
            | Op::State { .. }
            | Op::Cast(_)
            | Op::Named
            | Op::Opaque
            | Op::Equilibrated
            | Op::Densify
            | Op::Assume(_)
            | Op::Transpose
            | Op::Slice { .. }
            | Op::Diagonal(_)
            | Op::FromDiagonal(_)
            | Op::Broadcast(_)
            | Op::InsertBatchAxis(_)
            | Op::SliceBatch { .. }
            | Op::RowsToBatch
            | Op::BatchToRows
            | Op::Failed
            | Op::Project { .. } => true,
        }
    }
}

/// Whether `op` is defined on two values of this type.
fn combines(op: Binary, ty: Ty) -> bool {
    use Binary::*;
    match op {
        And | Or => ty == Ty::Bool,
        OrElse => ty == Ty::Status,
        Div | Pow | Atan2 | CopySign => ty.is_real(),
        Add | Sub | Mul => ty.is_real() || ty == Ty::Int,
        Max | Min | Lt | Le | Gt | Ge | Eq | Ne => ty != Ty::Bool,
    }
}
