//! What the values of constants prove of a tridiagonal matrix that is made of nothing else, such as I − Δt·L.
//!
//! No plan sees those values, so this is worked out on nodes, as they are built.

use super::{Facts, Signs};
use crate::graph::{Band, Binary, Node, Op, Payload};

/// The most operations that are looked through for one diagonal, counting shared ones each time.
const REACH: usize = 64;

impl Facts {
    /// What holds of a sum whose three diagonals each have one known number all along them.
    pub fn of_constant_diagonals(node: &Node) -> Option<Facts> {
        let core = node.ty.core;
        let is_sum = matches!(node.op, Op::Binary(Binary::Add | Binary::Sub));
        (is_sum && core.band == Band::TRIDIAGONAL && core.rows == core.cols && core.ty.is_real())
            .then_some(())?;
        let on = |k| number(node, Some(k), &mut { REACH }).filter(|number| number.is_finite());
        let (below, diagonal, above) = (on(-1)?, on(0)?, on(1)?);
        let (dominant, hermitian) = (diagonal.abs() >= below.abs() + above.abs(), below == above);
        // By Gershgorin's theorem no eigenvalue then lies across zero from the diagonal.
        let spectrum = if dominant && hermitian { Signs::of(diagonal).or_zero() } else { Signs::default() };
        Some(Facts { dominant, hermitian, spectrum, ..Facts::default() })
    }
}

/// The one number that stands all along a diagonal, or else in every entry, if constants tell.
fn number(node: &Node, diagonal: Option<isize>, reach: &mut usize) -> Option<f64> {
    *reach = reach.checked_sub(1)?;
    let core = node.ty.core;
    let diagonal = diagonal.filter(|_| !core.is_scalar());
    match diagonal {
        Some(k) if k < core.band.low || k > core.band.high => return Some(0.0),
        None if !core.is_dense() => return None,
        _ => {}
    }
    let mut operand = |position: usize, diagonal| number(&node.operands[position], diagonal, reach);
    let exact = match (&node.op, &node.payload) {
        (_, Payload::Constant(value)) => *value,
        (Op::Fill { bits, .. }, _) => f64::from_bits(*bits),
        (Op::Eye { .. }, _) => 1.0,
        (Op::Assume(structure), _) if structure.mirrors() => operand(0, diagonal.map(|k| -k.abs()))?,
        (Op::Named | Op::Broadcast(_) | Op::Assume(_) | Op::Densify | Op::Cast(_), _) => {
            operand(0, diagonal)?
        }
        (Op::Transpose, _) => operand(0, diagonal.map(|k| -k))?,
        (Op::Slice { row, col, .. }, _) => operand(0, diagonal.map(|k| k + *col as isize - *row as isize))?,
        (Op::FromDiagonal(_), _) => operand(0, None)?,
        (Op::Unary(op), _) => op.apply(node.ty.core.ty, operand(0, diagonal)?),
        (Op::Binary(op), _) => op.apply(node.ty.core.ty, operand(0, diagonal)?, operand(1, diagonal)?),
        _ => return None,
    };
    core.ty.is_real().then(|| core.ty.round(exact))
}
