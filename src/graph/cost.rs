//! The arithmetic of each operation. The rewriter minimises what a plan then reports.

use super::{Binary, Core, Method, Op, Routine, Unary};

/// The floating-point operations for one system of the result. Comparisons and moves are free.
pub fn flops(op: &Op, result: Core, operands: &[Core]) -> u64 {
    let each = match op {
        _ if !result.ty.is_float() => return 0,
        _ if !operands.first().is_some_and(|operand| operand.ty.is_complex()) => 1,
        Op::Binary(Binary::Add | Binary::Sub) | Op::Reduce(_) | Op::PartialReduce { .. } | Op::Norm => 2,
        // A complex multiply-add is four real ones.
        _ => 4,
    };
    operations(op, result, operands).saturating_mul(each)
}

/// The operations on entries, be they real or complex.
fn operations(op: &Op, result: Core, operands: &[Core]) -> u64 {
    match *op {
        Op::Unary(Unary::Neg | Unary::Abs | Unary::Conj | Unary::Re | Unary::Im)
        | Op::Binary(Binary::Complex) => 0,
        Op::Binary(Binary::Add | Binary::Sub) if operands.iter().all(|side| !side.is_scalar()) => {
            let overlap = operands[0].band.meet(operands[1].band);
            if overlap.width() == 0 { 0 } else { result.with_band(overlap).nonzeros() }
        }
        Op::Unary(_) | Op::Binary(_) => result.nonzeros(),
        Op::Reduce(_) | Op::PartialReduce { .. } => operands[0].nonzeros(),
        Op::PartialProduct { .. } => product(operands[0].t(), operands[1]),
        Op::SparseProduct { .. } => {
            product(operands[0].t(), Core::dense(result.ty, operands[0].rows, result.stored_cols()))
        }
        Op::Norm => 2 * operands[0].nonzeros(),
        Op::Product => product(operands[0], operands[1]),
        Op::SymmetricProduct => {
            let whole = product(operands[0], operands[1]);
            (whole + whole / result.band.width().div_ceil(2).max(1) as u64) / 2
        }
        Op::ProductDiagonal => 2 * operands[0].nonzeros().min(operands[1].nonzeros()),
        Op::Factor(method) => method.factor_flops(operands[0]),
        Op::Solve { method, .. } => method.solve_flops(operands[0], operands[1]),
        Op::Inverse(method) => method.solve_flops(operands[0], result),
        Op::Det(_) | Op::DetSign(_) | Op::LogAbsDet(_) => operands[0].rows as u64,
        Op::Part(Method::Qr, 0) => Routine::FormQ.flops(operands),
        Op::LeastSquares { .. } => Method::Qr.solve_flops(operands[0], operands[1]),
        Op::Expm => Routine::Expm.flops(operands),
        Op::Routine(routine) => routine.flops(operands),
        Op::Library(ref op) => operations(op, result, operands),
        // One addition for each entry loaded, so memory is what these cost.
        Op::ReduceBatch { .. } | Op::PartialBatch { .. } | Op::Combine { .. } => 0,
        Op::Scatter { .. } => 0,
        // The other factors are there once the factorisation is.
        Op::Part(..) | Op::Permutation(_) | Op::Project { .. } => 0,
        // A loop's arithmetic is that of the terms in its body.
        Op::Loop(_) | Op::State { .. } | Op::AtStep { .. } | Op::Emit { .. } => 0,
        Op::Final { .. } | Op::Stacked { .. } => 0,
        Op::Leaf | Op::Input(_) | Op::Constant { .. } | Op::Fill { .. } | Op::Eye { .. } => 0,
        Op::Detach | Op::Traced { .. } | Op::Gradient | Op::Solved(_) | Op::Surrogate | Op::Ruled(_) => 0,
        Op::Named | Op::Opaque | Op::Equilibrated | Op::Fail | Op::Failed => 0,
        Op::Select { .. } | Op::Cast(_) | Op::Block { .. } | Op::Sparse { .. } | Op::Gather => 0,
        Op::Densify | Op::Assume(_) | Op::Transpose | Op::Slice { .. } => 0,
        Op::Diagonal(_) | Op::FromDiagonal(_) | Op::Broadcast(_) | Op::InsertBatchAxis(_) => 0,
        Op::RowAtStep { .. } | Op::Rows { .. } | Op::AtTurn { .. } | Op::HasTurn { .. } => 0,
        Op::Iota(_) | Op::Reshape { .. } | Op::Stack | Op::Take | Op::Packed => 0,
        Op::RemoveBatchAxis(_) | Op::MoveBatchAxis { .. } | Op::ReshapeBatch(_) | Op::Regroup(_) => 0,
        Op::SliceBatch { .. } | Op::RowsToBatch | Op::BatchToRows => 0,
    }
}

/// Two for each pair of nonzeros that meet, taking them as evenly spread along the inner axis.
fn product(a: Core, b: Core) -> u64 {
    let pairs = u128::from(a.nonzeros()) * u128::from(b.nonzeros()) / a.cols.max(1) as u128;
    (2 * pairs).min((u64::MAX / 4).into()) as u64
}
