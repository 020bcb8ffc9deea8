//! The arithmetic of each operation. The rewriter minimises what a plan then reports.

use super::{Binary, Core, Method, Op, Routine, Ty, Unary};

/// The floating-point operations for one system of the result. Comparisons and moves are free.
pub fn flops(op: &Op, result: Core, operands: &[Core]) -> u64 {
    if !matches!(result.ty, Ty::F32 | Ty::F64) {
        return 0;
    }
    match *op {
        Op::Unary(Unary::Neg | Unary::Abs) => 0,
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
        Op::Library(ref op) => flops(op, result, operands),
        _ => 0,
    }
}

/// Two for each pair of nonzeros that meet, taking them as evenly spread along the inner axis.
fn product(a: Core, b: Core) -> u64 {
    let pairs = u128::from(a.nonzeros()) * u128::from(b.nonzeros()) / a.cols.max(1) as u128;
    (2 * pairs).min((u64::MAX / 4).into()) as u64
}
