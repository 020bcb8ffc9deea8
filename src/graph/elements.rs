//! Checks operands against the element types that an operation takes. Kernels and the library trust those, and
//! read memory accordingly.

use super::describe::Takes;
use super::{Op, Ty, Type};

impl Op {
    /// Whether the operands have element types that suit the operation, and each other.
    pub(super) fn takes_elements(&self, operands: &[&Type]) -> bool {
        let (takes, mut shared) = (self.describe().takes, None);
        let mut is_shared = |ty: Ty| *shared.get_or_insert(ty) == ty;
        operands.iter().enumerate().all(|(position, operand)| {
            let ty = operand.core.ty;
            match takes.get(position).or(takes.last()) {
                None => false,
                Some(Takes::Alike) => is_shared(ty),
                Some(Takes::Real) => ty.is_real() && is_shared(ty),
                Some(Takes::Float) => ty.is_float() && is_shared(ty),
                Some(Takes::Complex) => ty.is_complex() && is_shared(ty),
                Some(Takes::Number) => (ty.is_float() || ty == Ty::Int) && is_shared(ty),
                Some(Takes::Comparable) => ty != Ty::Bool && is_shared(ty),
                Some(Takes::Ordered) => ty != Ty::Bool && !ty.is_complex() && is_shared(ty),
                Some(Takes::Mask) => ty == Ty::Bool,
                Some(Takes::Int) => ty == Ty::Int,
                Some(Takes::Status) => ty == Ty::Status,
                Some(Takes::OnePrecision) => !ty.is_float() || is_shared(ty.real()),
                Some(Takes::Any) => true,
            }
        })
    }
}
