//! What fusemat and its peers are both given: operands, constants and a sparse pattern.

use fusemat::ndarray::{ArcArray, Ix3};

/// One system's operand.
pub type Dense = nalgebra::DMatrix<f64>;
/// One operand of every system. A vector is a column.
pub type Batch = ArcArray<f64, Ix3>;

pub const RIDGE_SHIFT: f64 = 0.1;
pub const STEP_LENGTH: f64 = 0.3;
pub const BICG_TOLERANCE: f64 = 1e-10;
pub const BICG_STEPS: usize = 200;

/// Where the entries of a CSR matrix lie.
pub struct Pattern {
    pub starts: Vec<usize>,
    pub columns: Vec<usize>,
}

impl Pattern {
    /// The five-point stencil on a square grid.
    pub fn grid(side: usize) -> Pattern {
        let (mut starts, mut columns) = (vec![0], Vec::new());
        for (i, j) in (0..side).flat_map(|i| (0..side).map(move |j| (i, j))) {
            let around = [(i.wrapping_sub(1), j), (i, j.wrapping_sub(1)), (i, j), (i, j + 1), (i + 1, j)];
            columns.extend(around.iter().filter(|(i, j)| *i < side && *j < side).map(|(i, j)| i * side + j));
            starts.push(columns.len());
        }
        Pattern { starts, columns }
    }
}

/// The sign and the logarithm of a determinant, from U's diagonal and the sign of the row swaps.
pub fn signed_logarithm(swaps: f64, u: &Dense) -> (f64, f64) {
    u.diagonal()
        .iter()
        .fold((swaps, 0.0), |(sign, log), pivot| (sign * pivot.signum(), log + pivot.abs().ln()))
}
