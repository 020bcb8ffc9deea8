//! The facts of each operation's result. This runs for every node that a user builds, so it allocates nothing.

use super::{Facts, Signs, Structure};
use crate::graph::{Band, Binary, Core, Method, Op, Type, Unary};

/// An operand's shape and facts.
type Known = (Core, Facts);

impl Facts {
    /// The facts of an operation's result, of type `ty`, given the types and facts of its operands.
    pub fn infer(op: &Op, ty: &Type, operands: &[(&Type, Facts)]) -> Facts {
        let core = ty.core;
        if !core.ty.is_float() || core.stored() == 0 {
            return Facts::default();
        }
        let known = |k: usize| (operands[k].0.core, operands[k].1);
        let spread = |k: usize| spread(known(k), core);
        let first = operands.first().map_or(Facts::default(), |(_, facts)| *facts);
        let entries = |entries| Facts { entries, ..Facts::default() };
        let facts = match *op {
            Op::Input(ref input) => input.facts,
            Op::Constant { facts, .. } => facts,
            Op::Fill { bits, .. } => {
                let number = Facts::of_constant(f64::from_bits(bits));
                let filled = self::spread((Core::dense(core.ty, 1, 1), number), core);
                Facts { zero: number.zero, ..filled }
            }
            Op::Eye { .. } => Facts { spectrum: Signs::POSITIVE, dominant: true, ..permutation() },
            Op::Permutation(_) => permutation(),

            Op::Named
            | Op::Opaque
            | Op::Equilibrated
            | Op::Transpose
            | Op::Densify
            | Op::Fail
            | Op::Factor(_) => first,
            Op::Broadcast(_) | Op::InsertBatchAxis(_) | Op::SliceBatch { .. } => first,
            Op::AtStep { .. } | Op::Detach | Op::MoveBatchAxis { .. } | Op::ReshapeBatch(_) | Op::Take => {
                first
            }
            Op::Reshape { .. } => entries(first.entries),
            Op::Assume(Structure::Symmetric) if core.ty.is_complex() => entries(first.entries),
            Op::Assume(structure) => assumed(structure, known(0), core),
            // A principal submatrix.
            Op::Slice { row, col, rows, cols } if (row, rows) == (col, cols) => Facts {
                hermitian: first.hermitian,
                spectrum: first.spectrum + first.spectrum,
                dominant: first.dominant,
                ..entries(first.entries)
            },
            Op::Diagonal(0) => entries(first.entries.both(first.spectrum + first.spectrum)),
            Op::Slice { .. } | Op::Diagonal(_) | Op::RowsToBatch | Op::BatchToRows => entries(first.entries),
            Op::FromDiagonal(0) => Facts { spectrum: first.entries, ..entries(first.entries) },
            Op::FromDiagonal(_) => entries(first.entries.or_zero()),
            Op::Block { across } => block(operands, across),

            Op::Unary(Unary::Neg) => {
                Facts { orthogonal: first.orthogonal, zero: first.zero, ..scaled(first, -Signs::POSITIVE) }
            }
            Op::Unary(Unary::Conj) => first,
            Op::Unary(Unary::Re) => {
                Facts { hermitian: first.hermitian, spectrum: first.spectrum, ..entries(first.entries) }
            }
            Op::Unary(op) if op != Unary::Abs && known(0).0.ty.is_complex() => Facts::default(),
            Op::Unary(op) => Facts { hermitian: first.hermitian, ..entries(unary(op, first.entries)) },
            Op::Binary(Binary::Complex) => Facts::default(),
            Op::Binary(op) => binary(op, known(0), known(1), core),
            Op::Select { .. } if known(0).0.is_scalar() => either(spread(1), spread(2)),
            Op::Select { .. } => entries(spread(1).entries.either(spread(2).entries)),
            Op::Cast(ty) if ty.is_complex() && ty.real() == known(0).0.ty => first.completed(known(0).0),
            // What holds to the rounding of one precision need not hold to that of another.
            Op::Cast(_) => Facts { hermitian: first.hermitian, ..entries(first.entries.or_zero()) },

            Op::Norm => entries(Signs::NONNEGATIVE),
            Op::Reduce(Binary::Add) => entries(first.entries + first.entries),
            Op::Reduce(Binary::Max | Binary::Min) => entries(first.entries),
            Op::ReduceBatch { op: Binary::Add, .. } => {
                Facts { entries: (first.entries + first.entries).or_zero(), ..first.congruent() }
            }
            Op::Product | Op::SymmetricProduct => {
                let (terms, second) = (first.entries * known(1).1.entries, known(1).1);
                Facts {
                    hermitian: *op == Op::SymmetricProduct,
                    orthogonal: first.orthogonal && second.orthogonal,
                    permutation: first.permutation && second.permutation,
                    ..entries(terms + terms)
                }
            }
            Op::Inverse(_) => first.of_inverse(),
            Op::Part(Method::Qr, 0) | Op::Part(Method::Eigh, 1) | Op::Part(Method::Svd, 0 | 2) => {
                Facts { orthogonal: core.rows == core.cols, ..Facts::default() }
            }
            Op::Part(Method::Svd, 1) => entries(Signs::NONNEGATIVE),
            _ => Facts::default(),
        };
        facts.completed(core)
    }

    /// The facts of the inverse, where there is one.
    pub fn of_inverse(self) -> Facts {
        let Facts { hermitian, spectrum, orthogonal, permutation, .. } = self;
        Facts { hermitian, spectrum, orthogonal, permutation, ..Facts::default() }
    }

    /// The facts, with what follows from them for a matrix of this shape.
    pub fn completed(mut self, core: Core) -> Facts {
        if !core.is_dense() {
            self.entries = self.entries.or_zero();
        }
        let is_real = !core.ty.is_complex() || self.hermitian || self.entries != Signs::default();
        if is_diagonal(core) && is_real {
            self.hermitian = true;
            self.spectrum = self.spectrum.both(self.entries);
        }
        if core.is_scalar() {
            self.entries = self.spectrum;
        }
        self
    }
}

fn is_diagonal(core: Core) -> bool {
    core.rows == core.cols && core.band == Band::diagonal(0)
}

fn permutation() -> Facts {
    Facts { entries: Signs::NONNEGATIVE, orthogonal: true, permutation: true, ..Facts::default() }
}

/// An operand of elementwise work on `result`. A scalar stands for a matrix of rank one with it in every entry.
fn spread((core, facts): Known, result: Core) -> Facts {
    match (core.is_scalar() && !result.is_scalar(), result.rows == result.cols) {
        (false, _) => facts,
        (true, true) => Facts { entries: facts.entries, ..facts.congruent() },
        (true, false) => Facts { entries: facts.entries, ..Facts::default() },
    }
}

pub(super) fn scaled(facts: Facts, by: Signs) -> Facts {
    Facts {
        entries: facts.entries * by,
        spectrum: if facts.hermitian { facts.spectrum * by } else { Signs::default() },
        hermitian: facts.hermitian,
        dominant: facts.dominant,
        ..Facts::default()
    }
}

/// What holds whichever of the two a system is.
fn either(a: Facts, b: Facts) -> Facts {
    Facts {
        entries: a.entries.either(b.entries),
        spectrum: a.spectrum.either(b.spectrum),
        hermitian: a.hermitian && b.hermitian,
        orthogonal: a.orthogonal && b.orthogonal,
        permutation: a.permutation && b.permutation,
        dominant: a.dominant && b.dominant,
        ..Facts::default()
    }
}

fn assumed(structure: Structure, (before, facts): Known, after: Core) -> Facts {
    let kept = if before == after && (facts.hermitian || !structure.mirrors()) {
        facts
    } else if structure.mirrors() {
        Facts { entries: facts.entries, ..Facts::default() }
    } else {
        // Cutting a band out of a definite matrix may leave an indefinite one. Two promises, though, are about
        // one matrix, in whichever order they are made.
        let hermitian = facts.hermitian && after.band == after.band.t();
        let vouched = facts.vouched && hermitian;
        let spectrum = if vouched { facts.spectrum } else { Signs::default() };
        let dominant = facts.dominant;
        Facts { entries: facts.entries.or_zero(), hermitian, vouched, spectrum, dominant, ..Facts::default() }
    };
    kept.and(Facts::promised(structure))
}

/// Square blocks down the diagonal, with zeros beside them, hand on what they all share.
fn block(parts: &[(&Type, Facts)], across: usize) -> Facts {
    let entries = parts.iter().map(|(_, facts)| facts.entries).reduce(Signs::either).unwrap_or_default();
    let in_place = |(position, (ty, facts)): (usize, &(&Type, Facts))| match position % (across + 1) {
        0 => ty.core.rows == ty.core.cols,
        _ => facts.zero,
    };
    let is_diagonal = parts.len() == across * across && parts.iter().enumerate().all(in_place);
    let shared = parts.iter().step_by(across + 1).map(|(_, facts)| *facts).reduce(either);
    // One block may be dominant by rows, and another by columns.
    Facts { entries, dominant: false, ..shared.filter(|_| is_diagonal).unwrap_or_default() }
}

fn unary(op: Unary, x: Signs) -> Signs {
    match op {
        Unary::Abs => x.abs(),
        Unary::Sqrt if x.within(Signs::POSITIVE) => x,
        // An exponential may underflow.
        Unary::Sqrt | Unary::Exp | Unary::Acos | Unary::Erfc => Signs::NONNEGATIVE,
        Unary::Cosh => Signs::POSITIVE,
        Unary::Asin | Unary::Atan | Unary::Sinh | Unary::Tanh => x,
        Unary::Cbrt | Unary::Expm1 | Unary::Log1p | Unary::Erf => x,
        _ => Signs::default(),
    }
}

fn binary(op: Binary, left: Known, right: Known, result: Core) -> Facts {
    let (a, b) = (spread(left, result), spread(right, result));
    let hermitian = a.hermitian && b.hermitian;
    let entries = |entries| Facts { entries, hermitian, ..Facts::default() };
    match op {
        Binary::Add | Binary::Sub => {
            let b = if op == Binary::Sub { scaled(b, -Signs::POSITIVE) } else { b };
            let spectrum = if hermitian { a.spectrum + b.spectrum } else { Signs::default() };
            // Diagonals of one sign add up in magnitude, and symmetry makes rows and columns the same.
            let dominant = |(core, _): Known, facts: Facts| {
                facts.dominant || core == result.with_band(Band::diagonal(0))
            };
            let one_sign = spectrum.within(Signs::NONNEGATIVE) || spectrum.within(-Signs::NONNEGATIVE);
            let dominant = one_sign && dominant(left, a) && dominant(right, b);
            Facts { spectrum, dominant, ..entries(a.entries + b.entries) }
        }
        Binary::Mul if right.0.is_scalar() => left.1.times(right.1, result.ty),
        Binary::Mul if left.0.is_scalar() => right.1.times(left.1, result.ty),
        Binary::Div if right.0.is_scalar() => {
            left.1.times(Facts { entries: b.entries.recip(), ..right.1 }, result.ty)
        }
        // Schur's product theorem.
        Binary::Mul if hermitian => {
            let spectrum = a.spectrum * b.spectrum;
            Facts { spectrum: spectrum + spectrum, ..entries(a.entries * b.entries) }
        }
        Binary::Mul => entries(a.entries * b.entries),
        Binary::Div => entries(a.entries * b.entries.recip()),
        Binary::Max if a.entries.within(Signs::NONNEGATIVE) || b.entries.within(Signs::NONNEGATIVE) => {
            let positive = a.entries.within(Signs::POSITIVE) || b.entries.within(Signs::POSITIVE);
            entries(if positive { Signs::POSITIVE } else { Signs::NONNEGATIVE })
        }
        Binary::Hypot => entries(Signs::NONNEGATIVE),
        Binary::Max | Binary::Min => entries(a.entries.either(b.entries)),
        _ => entries(Signs::default()),
    }
}
