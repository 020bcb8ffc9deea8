//! One row for each operation: when it may occur, what it takes, how it reads its operands, what it does to the
//! batch, and where it is linear. Passes ask these questions, so that none needs a list of operations of its own.
//!
//! The match below has no wildcard. Nor have those for types, in `infer.rs`, and for costs, in `cost.rs`.

use std::ops::RangeInclusive;

use super::{Binary, Core, Op, Routine, Unary};

/// How far a program has come. Each stage is named for the pass that reaches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Nodes, as the DSL builds them.
    Built,
    Captured,
    Rewritten,
    /// Factorisations and their readers have become routines.
    Solvers,
    /// Sparse matrices have become products with tables.
    Sparse,
    /// Norms have become scaled sums.
    Norms,
    /// Statuses are values like any other.
    Failures,
    /// Only what kernels and library calls hold.
    Expanded,
}

/// The element type of one operand. The first seven stand for one type, the same wherever they occur in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Alike,
    Real,
    /// Real or complex.
    Float,
    Complex,
    /// One that can be added and multiplied.
    Number,
    /// One that can be compared. A complex number is only equal to another, or not.
    Comparable,
    /// One that has an order.
    Ordered,
    Mask,
    Int,
    Status,
    /// Pivots, statuses, and values of one precision.
    OnePrecision,
    Any,
}

/// How the entries of a result come from those of the operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// There are no operands.
    Source,
    /// It says something of its operand, and is gone before any kernel is drawn.
    Marker,
    /// Each entry needs the same entry of each operand.
    Elementwise,
    /// Each entry is an entry of the one operand, or a known zero.
    View(View),
    /// Each entry is an entry of some operand, chosen by its position or by a table.
    Assembly,
    /// Each entry folds a row, a column or a run of systems, apart from the other entries.
    Contraction,
    /// The rows are cut into this many runs, and each run gives one row of the result.
    Runs(usize),
    /// Each entry folds a column of partial results.
    Combination,
    /// Any entry may need every entry, so one team does all of it.
    Whole,
    /// As `Whole`, in several launches.
    Launches,
    /// As `Whole`, in precompiled code.
    Library,
    /// One member of a tuple.
    Member,
    /// It runs a body many times.
    Loop,
}

/// What a view of a stored value needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// Other strides, which show each entry exactly once.
    Bijection,
    /// Other strides, which leave out or repeat entries.
    Strides,
    /// A formula for the position of each entry.
    Formula,
}

/// Which systems of the operands a system of the result reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batching {
    /// Its own, after broadcasting.
    Own,
    /// Its own, in a batch that the operation widens.
    Repeats,
    /// Others, which a view moves to it.
    Moves,
    /// Of its first operand, one that an index chooses.
    Picks,
    /// All those along an axis.
    Folds,
    /// Its own, at one step of a loop. Time is the last batch axis of the operand or of the result.
    Steps,
}

/// The floating-point operands in which an operation is linear.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linearity {
    /// A small change of the operands changes nothing, almost everywhere.
    Constant,
    /// In all of them together, as a sum is.
    Jointly,
    /// In each one while the others are held, as a product is.
    InEach,
    /// In this one, while the others are held.
    In(usize),
    Nowhere,
}

/// What passes may assume of an operation.
pub struct Description {
    pub stages: RangeInclusive<Stage>,
    /// For each operand; the last stands for any further ones.
    pub takes: &'static [Takes],
    pub access: Access,
    pub batching: Batching,
    pub linearity: Linearity,
}

impl Op {
    #[inline]
    #[rustfmt::skip]
    pub fn describe(&self) -> Description {
        use self::View::{Bijection, Formula, Strides};
        use {Access::*, Batching::*, Linearity::*, Stage::*, Takes::*};
        let row = |stages, takes, access, batching, linearity| Description { stages, takes, access, batching, linearity };
        let (always, until, from) = (Built..=Expanded, |last| Built..=last, |first| first..=Expanded);
        let folding = |op| if op == Binary::Add { Jointly } else { Nowhere };
        match *self {
            Op::Leaf => row(until(Built), &[], Source, Own, Constant),
            Op::Input(_) => row(from(Captured), &[], Source, Own, Constant),
            Op::Constant { .. } | Op::Fill { .. } | Op::Eye { .. } => row(always, &[], Source, Own, Constant),
            Op::Iota(_) => row(always, &[], Source, Own, Constant),

            Op::Unary(Unary::Neg) => row(always, &[Number], Elementwise, Own, Jointly),
            Op::Unary(Unary::Not) => row(always, &[Mask], Elementwise, Own, Constant),
            Op::Unary(Unary::Conj | Unary::Re | Unary::Im) => row(always, &[Complex], Elementwise, Own, Jointly),
            Op::Unary(Unary::Abs | Unary::Sqrt | Unary::Exp | Unary::Ln) => row(always, &[Float], Elementwise, Own, Nowhere),
            Op::Unary(_) => row(always, &[Real], Elementwise, Own, Nowhere),
            Op::Binary(op) => row(always, takes(op), Elementwise, Own, linearity(op)),
            Op::Select { .. } => row(always, &[Mask, Alike], Elementwise, Own, Jointly),
            Op::Cast(_) => row(always, &[Any], Elementwise, Own, Jointly),

            Op::Named => row(until(Built), &[Any], Marker, Own, Jointly),
            Op::Traced { .. } | Op::Gradient => row(until(Built), &[Any], Marker, Own, Jointly),
            Op::Detach => row(until(Built), &[Any], Marker, Own, Constant),
            Op::Solved(_) | Op::Ruled(_) => row(until(Built), &[OnePrecision], Marker, Own, Nowhere),
            Op::Surrogate => row(until(Built), &[Float], Marker, Own, Jointly),
            Op::Opaque => row(until(Rewritten), &[Any], Marker, Own, Jointly),
            Op::Equilibrated => row(Rewritten..=Rewritten, &[Any], Marker, Own, Jointly),
            Op::Fail => row(until(Norms), &[Any, Status], Marker, Own, Jointly),
            Op::Failed => row(until(Norms), &[Any], Marker, Own, Constant),

            Op::Densify | Op::Assume(_) => row(always, &[Any], View(Formula), Own, Jointly),
            Op::Diagonal(_) | Op::FromDiagonal(_) => row(always, &[Any], View(Formula), Own, Jointly),
            Op::Transpose => row(always, &[Any], View(Bijection), Own, Jointly),
            Op::Slice { .. } => row(always, &[Any], View(Strides), Own, Jointly),
            Op::Reshape { .. } => row(always, &[Any], View(Formula), Own, Jointly),
            Op::Packed => row(from(Failures), &[Any], View(Formula), Own, Jointly),
            Op::Block { .. } => row(always, &[Alike], Assembly, Own, Jointly),

            Op::Broadcast(_) => row(always, &[Any], View(Strides), Repeats, Jointly),
            Op::SliceBatch { .. } => row(always, &[Any], View(Strides), Moves, Jointly),
            Op::InsertBatchAxis(_) | Op::RemoveBatchAxis(_) => row(always, &[Any], View(Bijection), Moves, Jointly),
            Op::MoveBatchAxis { .. } => row(always, &[Any], View(Bijection), Moves, Jointly),
            Op::ReshapeBatch(_) => row(until(Failures), &[Any], View(Formula), Moves, Jointly),
            Op::Regroup(_) => row(from(Failures), &[Any], View(Strides), Moves, Jointly),
            Op::RowsToBatch | Op::BatchToRows => row(always, &[Any], View(Bijection), Moves, Jointly),
            Op::Stack => row(until(Failures), &[Alike], Assembly, Moves, Jointly),
            Op::Take => row(always, &[Any, Int], Assembly, Picks, Jointly),
            Op::Scatter { op, .. } => row(always, &[Comparable, Int], Contraction, Folds, folding(op)),

            Op::Reduce(op) => row(always, takes(op), Whole, Own, folding(op)),
            Op::Norm => row(until(Sparse), &[Float], Whole, Own, Nowhere),
            Op::ReduceBatch { op, .. } => row(always, takes(op), Contraction, Folds, folding(op)),
            Op::Product | Op::SymmetricProduct => row(always, &[Float], Contraction, Own, InEach),
            Op::ProductDiagonal => row(always, &[Float], Contraction, Own, InEach),

            Op::Sparse { .. } => row(until(Solvers), &[Float, Int], Assembly, Own, Jointly),
            Op::Gather => row(always, &[Any, Int], Assembly, Own, Jointly),
            Op::SparseProduct { .. } => row(from(Sparse), &[Float, Int, Int, Float], Contraction, Own, InEach),

            Op::PartialReduce { op, parts } => row(from(Expanded), takes(op), Runs(parts), Own, folding(op)),
            Op::PartialProduct { parts } => row(from(Expanded), &[Float], Runs(parts), Own, InEach),
            Op::Combine { op, .. } => row(from(Expanded), takes(op), Combination, Own, folding(op)),
            Op::PartialBatch { op, .. } => row(from(Expanded), takes(op), Contraction, Folds, folding(op)),

            Op::Permutation(_) => row(until(Rewritten), &[Int], Whole, Own, Constant),
            Op::Solve { .. } | Op::LeastSquares { .. } => row(until(Rewritten), &[Float], Whole, Own, In(1)),
            // The phase of a complex determinant does change, which derivatives must allow for.
            Op::DetSign(_) => row(until(Rewritten), &[Float], Whole, Own, Constant),
            Op::Factor(_) | Op::Inverse(_) | Op::Det(_) | Op::LogAbsDet(_) | Op::Part(..) | Op::Expm => {
                row(until(Rewritten), &[Float], Whole, Own, Nowhere)
            }

            Op::Routine(Routine::Blocked(_)) => row(from(Solvers), &[OnePrecision], Launches, Own, Nowhere),
            Op::Routine(_) => row(from(Solvers), &[OnePrecision], Whole, Own, Nowhere),
            Op::Library(ref op) => Description { stages: from(Expanded), access: Library, ..op.describe() },
            Op::Project { .. } => row(always, &[Any], Member, Own, Jointly),

            Op::State { .. } => row(always, &[], Source, Own, Constant),
            Op::AtStep { .. } => row(always, &[Any], Assembly, Steps, Jointly),
            Op::RowAtStep { .. } => row(from(Expanded), &[Any], View(Formula), Own, Jointly),
            Op::AtTurn { .. } => row(from(Expanded), &[Any], Assembly, Steps, Jointly),
            Op::HasTurn { .. } => row(from(Expanded), &[], Source, Own, Constant),
            Op::Rows { .. } => row(from(Expanded), &[Any], Member, Own, Jointly),
            Op::Emit { .. } => row(from(Expanded), &[Any], Elementwise, Own, Jointly),
            Op::Loop(_) => row(always, &[Any], Loop, Own, Nowhere),
            Op::Final { .. } => row(always, &[Any], Member, Own, Jointly),
            Op::Stacked { .. } => row(always, &[Any], Member, Steps, Jointly),
        }
    }

    pub fn is_elementwise(&self) -> bool {
        self.describe().access == Access::Elementwise
    }

    /// Whether it reads one result of a routine or a loop.
    pub fn is_member(&self) -> bool {
        self.describe().access == Access::Member
    }

    pub fn is_view(&self) -> bool {
        matches!(self.describe().access, Access::View(_))
    }

    /// Whether this is a view in which a system may see the entries of others.
    pub fn crosses_systems(&self) -> bool {
        self.describe().batching == Batching::Moves
    }

    /// Whether this view of a stored operand needs only other strides. Strides cannot turn or cut a band.
    pub fn restrides(&self, operand: Core) -> bool {
        let Description { access, batching, .. } = self.describe();
        matches!(access, Access::View(View::Bijection | View::Strides))
            && (batching != Batching::Own || operand.is_dense())
    }

    /// Whether it [restrides](Self::restrides), and shows each entry of its operand exactly once.
    pub fn is_rearrangement(&self, operand: Core) -> bool {
        self.restrides(operand) && self.describe().access == Access::View(View::Bijection)
    }

    /// Whether the result is a linear combination of the operands that are matrices, entry by entry, so that it is
    /// sparse where they all are. `is_scalar` tells which operands are not matrices.
    pub fn keeps_sparse(&self, is_scalar: impl Fn(usize) -> bool) -> bool {
        let Description { access, batching, linearity, .. } = self.describe();
        match (self, access, linearity) {
            (Op::Binary(Binary::Complex), ..) => false,
            (Op::Binary(_), _, Linearity::Jointly) => !is_scalar(0) && !is_scalar(1),
            (Op::Binary(_), _, Linearity::InEach) => is_scalar(0) != is_scalar(1),
            (Op::Binary(_), _, Linearity::In(k)) => !is_scalar(k) && is_scalar(1 - k),
            (Op::Unary(Unary::Neg) | Op::Transpose | Op::Assume(_), ..) => !is_scalar(0),
            (Op::Named | Op::Opaque, ..) => !is_scalar(0),
            _ => batching == Batching::Repeats && !is_scalar(0),
        }
    }
}

fn takes(op: Binary) -> &'static [Takes] {
    use Binary::*;
    match op {
        And | Or => &[Takes::Mask],
        OrElse => &[Takes::Status],
        Div => &[Takes::Float],
        Pow | Atan2 | Hypot | CopySign | Complex => &[Takes::Real],
        Add | Sub | Mul => &[Takes::Number],
        Eq | Ne => &[Takes::Comparable],
        Max | Min | Lt | Le | Gt | Ge => &[Takes::Ordered],
    }
}

fn linearity(op: Binary) -> Linearity {
    use Binary::*;
    match op {
        Add | Sub | Complex => Linearity::Jointly,
        Mul => Linearity::InEach,
        Div => Linearity::In(0),
        Pow | Atan2 | Hypot | CopySign | Max | Min => Linearity::Nowhere,
        And | Or | OrElse | Lt | Le | Gt | Ge | Eq | Ne => Linearity::Constant,
    }
}
