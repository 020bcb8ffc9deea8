//! The type of each operation's result: the one home of the rules for shapes and bands.

use super::{Band, Batch, Batching, Binary, Core, Extent, MAX_SIDE, Method, Op, Ty, Type, Unary};
use crate::{Error, ErrorKind, Result};

/// What is wrong with the operands. The DSL adds their shapes and the user's line.
fn misfit(fault: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Shape, fault)
}

fn require(holds: bool, fault: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(misfit(fault)) }
}

fn dense(ty: Ty, rows: usize, cols: usize) -> Result<Core> {
    match rows.max(cols) {
        ..=MAX_SIDE => Ok(Core::dense(ty, rows, cols)),
        _ => Err(Error::new(ErrorKind::Limit, format!("a core axis may have at most {MAX_SIDE} entries"))),
    }
}

impl Op {
    /// The type of the result, given those of the operands.
    pub fn infer(&self, operands: &[&Type]) -> Result<Type> {
        if !self.takes_elements(operands) {
            let types: Vec<&str> = operands.iter().map(|operand| operand.core.ty.name()).collect();
            let fault = format!("it is not defined for entries of {}", types.join(" and "));
            return Err(Error::new(ErrorKind::Argument, fault));
        }
        if let (Op::Take, [table, index]) = (self, operands) {
            let outer = table
                .batch
                .split_last()
                .ok_or_else(|| misfit("the table has no batch axis to pick along"))?
                .1;
            let batch = Type::broadcast([&Type { batch: outer.into(), core: table.core }, *index]);
            return Ok(Type {
                batch: batch.ok_or_else(|| misfit("the batch axes do not broadcast"))?,
                core: table.core,
            });
        }
        let mut batch = Type::broadcast(operands.iter().copied())
            .or_else(|| self.as_loop().map(|_| Batch::new()))
            .ok_or_else(|| misfit("the batch axes do not broadcast"))?;
        let core = |k: usize| operands[k].core;
        let has_axis =
            |axis: usize, axes: usize| require(axis < axes, &format!("there is no batch axis {axis}"));
        match self {
            Op::Input(input) => return Ok(input.ty.clone()),
            Op::State { ty, .. } | Op::Final { ty, .. } | Op::Stacked { ty, .. } => return Ok((**ty).clone()),
            Op::AtStep { .. } => require(batch.pop().is_some(), "there is no batch axis for the steps")?,
            Op::Rows { ty, .. } => return Ok((**ty).clone()),
            Op::AtTurn { teams, .. } | Op::HasTurn { teams, .. } => {
                batch = [Extent::Fixed(*teams)][..].into()
            }
            Op::Iota(iota) => return Ok(iota.ty.clone()),
            Op::Broadcast(to) | Op::ReshapeBatch(to) | Op::Regroup(to) => batch = to.clone(),
            Op::MoveBatchAxis { from, to } => {
                has_axis(*from.max(to), batch.len())?;
                let extent = batch.remove(*from);
                batch.insert(*to, extent);
            }
            Op::Stack => batch.push(Extent::Fixed(operands.len())),
            Op::Scatter { len, parts, .. } => {
                require(batch.pop().is_some(), "there is no batch axis to sum along")?;
                batch.extend((*parts > 1).then_some(*parts).into_iter().chain([*len]).map(Extent::Fixed));
            }
            Op::InsertBatchAxis(axis) => {
                has_axis(*axis, batch.len() + 1)?;
                batch.insert(*axis, Extent::ONE);
            }
            Op::SliceBatch { axis, len, .. } => {
                has_axis(*axis, batch.len())?;
                batch[*axis] = *len;
            }
            Op::ReduceBatch { axis, .. } | Op::RemoveBatchAxis(axis) => {
                has_axis(*axis, batch.len())?;
                batch.remove(*axis);
            }
            Op::PartialBatch { axis, parts, .. } => batch[*axis] = Extent::Fixed(*parts),
            Op::RowsToBatch => batch.push(Extent::Fixed(core(0).rows)),
            Op::BatchToRows => {
                let rows = batch
                    .pop()
                    .ok_or_else(|| misfit("there is no batch axis to move into the core"))?
                    .typical();
                return Ok(Type { batch, core: dense(core(0).ty, rows, core(0).cols)? });
            }
            _ => {
                debug_assert_eq!(self.describe().batching, Batching::Own, "the batch of {self:?} has no rule")
            }
        }
        let core = match *operands {
            [x] => self.core(&[x.core]),
            [x, y] => self.core(&[x.core, y.core]),
            _ => self.core(&operands.iter().map(|ty| ty.core).collect::<Vec<_>>()),
        }?;
        Ok(Type { batch, core })
    }

    fn core(&self, operands: &[Core]) -> Result<Core> {
        match *self {
            Op::Constant { ty, .. } => return dense(ty, 1, 1),
            Op::HasTurn { .. } => return dense(Ty::Bool, 1, 1),
            Op::Fill { ty, rows, cols, .. } => return dense(ty, rows, cols),
            Op::Eye { ty, n } => return Ok(dense(ty, n, n)?.with_band(Band::diagonal(0))),
            _ => {}
        }
        let a = operands[0];
        let square = || require(a.rows == a.cols, "the matrix is not square");
        let shifted = |by: isize| Band { low: a.band.low + by, high: a.band.high + by };
        Ok(match *self {
            Op::Unary(Unary::Neg | Unary::Sqrt | Unary::Conj) => a,
            Op::Unary(Unary::Abs | Unary::Re | Unary::Im) => a.real(),
            Op::Unary(_) | Op::Densify => a.densified(),
            Op::Binary(op) => binary(op, a, operands[1]),
            Op::Select { .. } => {
                let shape = widest(operands);
                let band = |side: Core| if side.is_scalar() { Band::FULL } else { side.band };
                Core { ty: operands[1].ty, ..shape }.with_band(band(operands[1]).hull(band(operands[2])))
            }
            Op::Cast(ty) => Core { ty, ..a },
            Op::Assume(structure) => {
                structure.needs_square().then(square).transpose()?;
                a.with_band(structure.band(a.band))
            }
            Op::Transpose => a.t(),
            Op::Slice { row, col, rows, cols } => {
                let fits = |start: usize, len, side| start.checked_add(len).is_some_and(|end| end <= side);
                require(fits(row, rows, a.rows) && fits(col, cols, a.cols), "the index is out of range")?;
                dense(a.ty, rows, cols)?.with_band(shifted(row as isize - col as isize))
            }
            Op::Diagonal(k) => {
                let (down, across) = if k < 0 { (k.unsigned_abs(), 0) } else { (0, k.unsigned_abs()) };
                dense(a.ty, a.rows.saturating_sub(down).min(a.cols.saturating_sub(across)), 1)?
            }
            Op::FromDiagonal(k) => {
                let n = a.rows.saturating_add(k.unsigned_abs());
                dense(a.ty, n, n)?.with_band(Band::diagonal(k))
            }
            Op::Reshape { rows, cols } => {
                require(rows.checked_mul(cols) == Some(a.rows * a.cols), "the number of entries differs")?;
                dense(a.ty, rows, cols)?
            }
            Op::Stack => {
                require(operands.iter().all(|part| *part == a), "the core axes differ").map(|()| a)?
            }
            Op::Block { across } => block(operands, across)?,
            Op::RowsToBatch | Op::RowAtStep { .. } => dense(a.ty, 1, a.cols)?,
            Op::Reduce(op) => {
                require(
                    a.rows * a.cols > 0 || !matches!(op, Binary::Max | Binary::Min),
                    "the core is empty",
                )?;
                dense(a.ty, 1, 1)?
            }
            Op::Norm => dense(a.ty.real(), 1, 1)?,
            Op::Product | Op::SymmetricProduct => {
                let b = operands[1];
                require(a.cols == b.rows, "the inner sizes differ")?;
                dense(a.ty, a.rows, b.cols)?.with_band(if a.cols == 0 {
                    Band::FULL
                } else {
                    a.band.times(b.band)
                })
            }
            Op::ProductDiagonal => dense(a.ty, a.rows.min(operands[1].cols), 1)?,
            Op::Factor(method) => method.needs_square().then(square).transpose().map(|_| a)?,
            Op::Inverse(Method::Triangular) => {
                let low = if a.band.low < 0 { Band::FULL.low } else { 0 };
                a.with_band(Band { low, high: if a.band.high > 0 { Band::FULL.high } else { 0 } })
            }
            Op::Inverse(_) | Op::Expm => square().map(|()| a.densified())?,
            Op::Det(_) | Op::DetSign(_) => square().and(dense(a.ty, 1, 1))?,
            Op::LogAbsDet(_) => square().and(dense(a.ty.real(), 1, 1))?,
            Op::Part(method, index) => method.parts(a)[index],
            Op::LeastSquares { transposed } => {
                let a = if transposed { a.t() } else { a };
                require(a.rows == operands[1].rows, "the right-hand side has the wrong number of rows")?;
                dense(a.ty, a.cols, operands[1].cols)?
            }
            Op::Solve { method, .. } => {
                square()?;
                require(a.rows == operands[1].rows, "the right-hand side has the wrong number of rows")?;
                if method == Method::Triangular && a.is_diagonal() {
                    operands[1]
                } else {
                    operands[1].densified()
                }
            }
            Op::Sparse { rows, cols, band, .. } => dense(a.ty, rows, cols)?.with_band(band),
            Op::Combine { rows, cols, .. } => dense(a.ty, rows, cols)?,
            Op::Gather => dense(a.ty, operands[1].rows, operands[1].cols)?,
            Op::SparseProduct { band, .. } => {
                dense(a.ty, operands[1].cols, operands[3].cols)?.with_band(band)
            }
            Op::PartialReduce { parts, .. } => dense(a.ty, parts, 1)?,
            Op::PartialProduct { parts } => dense(a.ty, parts, a.cols * operands[1].cols)?,
            Op::Permutation(ty) => dense(ty, a.rows, a.rows)?,
            Op::Failed => dense(Ty::Bool, 1, 1)?,
            Op::Routine(routine) => routine.results(operands)[0].core,
            Op::Library(ref op) => op.core(operands)?,
            Op::Project { core, .. } => core,
            Op::Detach | Op::Traced { .. } | Op::Gradient | Op::Solved(_) | Op::Surrogate | Op::Ruled(_) => a,
            Op::Named
            | Op::Opaque
            | Op::Equilibrated
            | Op::Fail
            | Op::Loop(_)
            | Op::AtStep { .. }
            | Op::Emit { .. }
            | Op::PartialBatch { .. } => a,
            Op::Broadcast(_) | Op::InsertBatchAxis(_) | Op::SliceBatch { .. } | Op::ReduceBatch { .. } => a,
            Op::RemoveBatchAxis(_) | Op::MoveBatchAxis { .. } | Op::ReshapeBatch(_) | Op::Regroup(_) => a,
            Op::Packed | Op::Scatter { .. } | Op::AtTurn { .. } => a,
            Op::Leaf
            | Op::Iota(_)
            | Op::Rows { .. }
            | Op::HasTurn { .. }
            | Op::Take
            | Op::Input(_)
            | Op::State { .. }
            | Op::Final { .. }
            | Op::Stacked { .. }
            | Op::BatchToRows => {
                unreachable!("{self:?} is typed elsewhere")
            }
            Op::Constant { .. } | Op::Fill { .. } | Op::Eye { .. } => unreachable!("{self:?} has no operand"),
        })
    }
}

/// The shape of an elementwise result: that of any operand that is not a scalar.
fn widest(operands: &[Core]) -> Core {
    *operands.iter().find(|core| !core.is_scalar()).unwrap_or(&operands[0])
}

/// Known zeros stay exact under sums, products and scaling, even by infinity.
fn binary(op: Binary, a: Core, b: Core) -> Core {
    let [left, right] = [a, b].map(|side| if side.is_scalar() { Band::FULL } else { side.band });
    let band = match op {
        Binary::Add | Binary::Sub | Binary::Complex => left.hull(right),
        Binary::Mul => left.meet(right),
        Binary::Div if b.is_scalar() => left,
        _ => Band::FULL,
    };
    Core { ty: op.result(a.ty), ..widest(&[a, b]) }.with_band(band)
}

fn block(parts: &[Core], across: usize) -> Result<Core> {
    for row in parts.chunks(across) {
        require(row.iter().all(|part| part.rows == row[0].rows), "blocks side by side differ in height")?;
        require(
            row.iter().zip(parts).all(|(part, top)| part.cols == top.cols),
            "blocks above each other differ in width",
        )?;
    }
    let rows = parts.iter().step_by(across).map(|part| part.rows).sum();
    dense(parts[0].ty, rows, parts[..across].iter().map(|part| part.cols).sum())
}
