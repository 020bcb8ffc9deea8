//! The tangent of each operation that is not linear, in terms of its result y, its operands and their tangents.
//!
//! A rule must be linear in the tangents *as written*, in operations that have a transpose, since reverse mode runs it
//! backwards. Whatever else it computes is differentiated in turn, for second derivatives.

mod elementwise;
mod factors;
mod solves;
mod spectral;

pub(super) use solves::frechet;
pub(super) use spectral::undefined_entries;

use super::expr::Expr;
use crate::graph::{MatrixFunction, Method, Op};

/// The tangent of `y`, given those of its operands, of which one at least is present.
pub(super) fn tangent(y: &Expr, d: &[Option<Expr>]) -> Option<Expr> {
    let (x, dx) = (y.operand(0), d[0].as_ref());
    let tangent = match y.node()?.op {
        Op::Unary(op) => elementwise::unary(op, y, &x, dx?),
        Op::Binary(op) => elementwise::binary(op, y, [&x, &y.operand(1)], [dx, d[1].as_ref()]),
        Op::Norm => Some(elementwise::norm(y, &x, dx?)),
        Op::Reduce(_) => Some(elementwise::extreme(y, &x, dx?)),
        Op::ReduceBatch { axis, .. } => Some(elementwise::extreme_along(axis, y, &x, dx?)),

        Op::Solve { transposed, .. } => solves::solve(transposed, y, dx, d[1].as_ref()),
        Op::LeastSquares { transposed: false } => solves::least_squares(y, dx, d[1].as_ref()),
        Op::LeastSquares { transposed: true } => solves::least_norm(y, dx, d[1].as_ref()),
        Op::Inverse(_) => Some(-y.dot(dx?).dot(y)),
        Op::LogAbsDet(method) => Some(solves::log_det(method, &x, dx?).re()),
        Op::DetSign(method) => dx.map(|dx| solves::log_det(method, &x, dx)).map(|d| y * (&d - d.re())),
        Op::Det(method) => Some(y * solves::log_det(method, &x, dx?)),
        Op::Expm => Some(frechet(&x, dx?)),

        Op::Part(Method::Cholesky | Method::BandCholesky, _) => Some(factors::cholesky(y, dx?)),
        Op::Part(Method::Lu, index) => Some(factors::lu(index, &x, dx?)),
        Op::Part(Method::Qr, index) => Some(factors::qr(index, &x, dx?)),
        Op::Part(Method::Eigh, index) => Some(spectral::eigh(index, &x, dx?)),
        Op::Part(Method::Eig, index) => Some(spectral::eig(index, &x, dx?)),
        Op::Part(Method::Svd, index) => Some(spectral::svd(index, &x, dx?)),
        Op::Ruled(MatrixFunction::Polar) => Some(spectral::polar(&y.operand(1), d[1].as_ref()?)),
        Op::Ruled(MatrixFunction::OfEigenvalues) => spectral::of_eigenvalues(y, d[1].as_ref(), d[2].as_ref()),
        ref op => Some(y.refusal(&format!("`{}` has no derivative", op.name()))),
    };
    Some(tangent?.spread(y.core()))
}
