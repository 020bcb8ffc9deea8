//! The operations. One language serves from the DSL to the kernels, and `describe.rs` says which stage uses which.

use fusemat_codegen::algorithms::blocked::Blocked;

use super::{
    Band, Batch, Binary, Core, Extent, Facts, Method, Routine, Size, Strided, Structure, Ty, Type, Unary,
};

/// A stored value that a program reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Input {
    /// Which buffer holds it.
    pub slot: usize,
    pub ty: Type,
    pub strided: Strided,
    pub facts: Facts,
}

/// Integers that are never stored: each is the offset that it would have under these strides.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Iota {
    pub ty: Type,
    pub strided: Strided,
}

impl Iota {
    /// The column 0, 1, … of this length.
    pub fn rows(len: usize) -> Iota {
        let ty = Type::unbatched(Core::dense(Ty::Int, len, 1));
        Iota { strided: Strided::packed(&ty), ty }
    }
}

/// What tells a loop, or another closure that is traced, from all the others of an expression.
pub type LoopId = u64;

/// How a loop runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Loop {
    pub id: LoopId,
    pub steps: Extent,
    /// The number of members of its state. Each has a batch of its own.
    pub members: usize,
    pub course: Course,
}

/// Which steps a loop takes, and in which order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Course {
    Forward,
    /// From the last step to the first.
    Backward,
    /// Member [`Loop::MASK`] marks the systems that are still active. Steps change nothing once none is, and may
    /// be skipped. Such a loop reads no series and emits nothing.
    WhileActive,
    /// Over a short batch axis. Like the next, it is made by the planner, and always stays on chip.
    Across,
    /// The loop's few systems take turns at a long batch, whose length is `steps`.
    Turns,
}

/// How a Krylov solver was called, so that a derivative can call it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Krylov {
    pub method: KrylovMethod,
    /// The bits of an `f64`.
    pub tolerance: u64,
    pub max_iterations: Option<usize>,
    pub jacobi: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum KrylovMethod {
    Cg,
    Bicg,
    Bicgstab,
}

/// A function that is smooth where the vectors that it is computed from are not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum MatrixFunction {
    /// `(u, a)`: the orthogonal factor of A = U·P.
    Polar,
    /// `(y, factors, f(w), f′(w))`: V·f(W)·Vᵀ.
    OfEigenvalues,
}

/// An operation, without its operands. Batch axes broadcast unless a variant says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Op {
    /// A node's data, which [`capture`](super::capture) turns into an `Input`.
    Leaf,
    Input(Box<Input>),
    /// A scalar passed at launch. Constants are never merged by value; what a value proves is in `facts`.
    Constant {
        slot: usize,
        ty: Ty,
        facts: Facts,
    },
    /// The `f64` with these bits in every entry, written into the kernel.
    Fill {
        bits: u64,
        ty: Ty,
        rows: usize,
        cols: usize,
    },
    Eye {
        ty: Ty,
        n: usize,
    },
    Iota(Box<Iota>),

    /// Elementwise, like the three below. A 1×1 operand stands in every entry.
    Unary(Unary),
    Binary(Binary),
    /// `(mask, then, otherwise)`. If `whole`, the mask is a `Scalar` and failures follow the chosen side alone.
    Select {
        whole: bool,
    },
    Cast(Ty),

    /// The operand, under the label of this node. [`capture`](super::capture) moves the label to the operand.
    Named,
    /// The operand, as a value that no rule may look into.
    Opaque,
    /// The operand, for an LU whose pivots must not depend on the scaling of its rows. Only a `Factor` reads it.
    Equilibrated,
    /// The operand, with no derivative. Like the four below, it is for derivatives alone, and no program holds it.
    Detach,
    /// The operand, as a variable of the closure `id`, which is being differentiated.
    Traced {
        id: LoopId,
    },
    /// `(g, x)`: `g`, which is a gradient in `x`.
    Gradient,
    /// `(x, b, A·x)`, and then A if it is a matrix: `x`, which a Krylov solver has found, and which is detached.
    Solved(Box<Krylov>),
    /// `(x, surrogate)`: `x`, which is detached, with the derivatives of another expression for the same value.
    Surrogate,
    /// `(y, …)`: `y`, which is detached, and whose derivative follows from the other operands by a rule of its own.
    Ruled(MatrixFunction),
    /// The operand with its known zeros stored.
    Densify,
    /// The entries that the promise allows to be read, mirrored if it is of symmetry. Never merged with its operand.
    Assume(Structure),
    Transpose,
    Slice {
        row: usize,
        col: usize,
        rows: usize,
        cols: usize,
    },
    /// One diagonal, as a column.
    Diagonal(isize),
    /// A square matrix with a column on this diagonal.
    FromDiagonal(isize),
    /// The entries of a dense core in row-major order, in another shape.
    Reshape {
        rows: usize,
        cols: usize,
    },
    /// Operands row by row, `across` to a row.
    Block {
        across: usize,
    },

    /// The operand, repeated to fill this batch.
    Broadcast(Batch),
    InsertBatchAxis(usize),
    /// Drops an axis of length 1.
    RemoveBatchAxis(usize),
    MoveBatchAxis {
        from: usize,
        to: usize,
    },
    /// The systems in row-major order, in another shape.
    ReshapeBatch(Batch),
    /// The same, for a stored operand whose systems are evenly spaced.
    Regroup(Batch),
    /// The operand, stored in row-major order. Only a `Regroup` reads it, perhaps through other views.
    Packed,
    SliceBatch {
        axis: usize,
        start: Extent,
        len: Extent,
    },
    /// `[…; r×c]` to `[…, r; 1×c]`.
    RowsToBatch,
    /// `[…, r; 1×c]` to `[…; r×c]`.
    BatchToRows,
    /// Dense operands, side by side along a new last batch axis.
    Stack,
    /// `(table, index)`: the system at that position of the table's last batch axis. It fails if there is none.
    Take,
    /// `(values, index)`, of one batch: its last axis gives way to one of length `len`, whose position j folds the
    /// values whose index is j. With several `parts`, each run of the old axis has its own, along an axis before it.
    Scatter {
        op: Binary,
        len: usize,
        parts: usize,
    },

    /// Folds a whole core into a scalar.
    Reduce(Binary),
    /// The Euclidean or Frobenius norm.
    Norm,
    /// Folds one batch axis away.
    ReduceBatch {
        op: Binary,
        axis: usize,
    },
    Product,
    /// A product that is known to be symmetric or, if complex, Hermitian, so that one triangle is enough.
    SymmetricProduct,
    /// The main diagonal of a product, as a column.
    ProductDiagonal,

    /// `(values, tables…)`: a sparse matrix, whose pattern the batch shares. See [`sparse`](super::sparse).
    Sparse {
        rows: usize,
        cols: usize,
        /// It holds the whole pattern.
        band: Band,
        /// Whether the user's pattern repeats entries. The values are then a product that adds those up.
        is_merged: bool,
    },
    /// `(x, table)`: the entries of the column `x` that an unbatched matrix of integers lists.
    Gather,
    /// `(values, rows, columns, x)`: a product with a matrix in sliced ELLPACK form, `height` rows to a slice.
    SparseProduct {
        height: usize,
        /// That of the result.
        band: Band,
    },

    /// Folds each of `parts` runs of rows into a scalar, and gives a column of those.
    PartialReduce {
        op: Binary,
        parts: usize,
    },
    /// `(x, y)`: xᵀ·y for each of `parts` runs of rows, flattened into one row of the result.
    PartialProduct {
        parts: usize,
    },
    /// Folds the rows of partial results, in order, into one matrix.
    Combine {
        op: Binary,
        rows: usize,
        cols: usize,
    },
    /// Folds each of `parts` runs along a batch axis, which then has that length.
    PartialBatch {
        op: Binary,
        axis: usize,
        parts: usize,
    },

    /// `(pivots)`: the matrix P of A = P·L·U, stored as LU's row swaps.
    Permutation(Ty),
    /// A factorisation, of its operand's type, which only the operations below may read. It never fails.
    Factor(Method),
    /// `(factor, b)`: A⁻¹·b or A⁻ᵀ·b.
    Solve {
        method: Method,
        transposed: bool,
    },
    /// `(factor)`: A⁻¹.
    Inverse(Method),
    /// `(factor)`: the determinant. Like its sign and the logarithm of its magnitude, below, it never fails.
    Det(Method),
    DetSign(Method),
    LogAbsDet(Method),
    /// `(factor)`: one of the factors that [`Method::parts`] lists, which differ from method to method.
    Part(Method, usize),
    /// `(factor, b)`: the least-squares solution of A·x = b, or the shortest one of Aᵀ·x = b, for the QR of an
    /// A that is not wide.
    LeastSquares {
        transposed: bool,
    },
    /// The matrix exponential.
    Expm,

    /// `(x, status)`: `x`, failed wherever the status is not zero.
    Fail,
    /// Whether the operand has failed, without failing.
    Failed,

    /// A tuple of results. Its own type is that of the first.
    Routine(Routine),
    /// A routine or a product, done by precompiled code on the CPU. Its operands are dense or whole triangles.
    Library(Box<Op>),
    /// One result of a routine.
    Project {
        index: usize,
        core: Core,
    },

    /// Member `index` of the state of loop `id`, at the start of a step.
    State {
        id: LoopId,
        index: usize,
        ty: Box<Type>,
    },
    /// `(series)`: the systems along the last batch axis that belong to the present step of loop `id`.
    AtStep {
        id: LoopId,
    },
    /// The row of the operand that belongs to the present step of loop `id`.
    RowAtStep {
        id: LoopId,
    },
    /// `(batch)`: for each of the `teams` systems of loop `id`, the system of a long batch whose turn it is.
    AtTurn {
        id: LoopId,
        teams: usize,
    },
    /// Whether there is such a system. Past the end of the batch, `AtTurn` repeats the last.
    HasTurn {
        id: LoopId,
        teams: usize,
    },
    /// The operand, as a value of its own that each step of loop `id` leaves behind.
    Emit {
        id: LoopId,
    },
    /// A tuple of results, whose operands have [`Roles`](super::Roles). Its core is that of the first, and its batch
    /// is what they all broadcast to, or empty if they do not.
    Loop(Loop),
    /// `(loop)`: member `index` of the state, after the last step.
    Final {
        index: usize,
        ty: Box<Type>,
    },
    /// `(loop)`: emitted value `index` of each step, along a new last batch axis.
    Stacked {
        index: usize,
        ty: Box<Type>,
    },
    /// `(loop)`: emitted value `index` of each step, flattened into a row of one matrix, which can stay on chip.
    Rows {
        index: usize,
        ty: Box<Type>,
    },
}

impl Op {
    /// One number in every entry.
    pub fn fill(value: f64, ty: Ty, rows: usize, cols: usize) -> Op {
        Op::Fill { bits: value.to_bits(), ty, rows, cols }
    }

    /// The integers of this batch and shape of core that start at `first`, and rise by `strides` along the batch axes,
    /// the rows and the columns.
    pub fn iota(batch: &[Extent], [rows, cols]: [usize; 2], first: Size, strides: &[Size]) -> Op {
        let ty = Type { batch: batch.into(), core: Core::dense(Ty::Int, rows, cols) };
        Op::Iota(Box::new(Iota { ty, strided: Strided { offset: [first].into(), strides: strides.into() } }))
    }

    /// 0, 1, … along a batch axis.
    pub fn arange(len: Extent) -> Op {
        Op::iota(&[len], [1, 1], Size::new(0), &[i64::from(len != Extent::ONE), 0, 0].map(Size::new))
    }

    /// The operation itself, whoever does it.
    pub fn bare(&self) -> &Op {
        if let Op::Library(op) = self { op } else { self }
    }

    /// What it folds systems with, if it does.
    pub fn fold(&self) -> Option<Binary> {
        match *self {
            Op::ReduceBatch { op, .. } | Op::PartialBatch { op, .. } | Op::Scatter { op, .. } => Some(op),
            _ => None,
        }
    }

    /// The factorisation, if it is one that is a sequence of kernels.
    pub fn blocked(&self) -> Option<Blocked> {
        if let Op::Routine(Routine::Blocked(blocked)) = *self { Some(blocked) } else { None }
    }

    /// The extents that the operation itself holds.
    pub fn extents_mut(&mut self) -> impl Iterator<Item = &mut Extent> {
        let (many, one): (&mut [Extent], _) = match self {
            Op::Broadcast(batch) | Op::ReshapeBatch(batch) => (batch, None),
            Op::Iota(iota) => (&mut iota.ty.batch, None),
            Op::State { ty, .. } | Op::Final { ty, .. } | Op::Stacked { ty, .. } => (&mut ty.batch, None),
            Op::SliceBatch { start, len, .. } => (std::slice::from_mut(start), Some(len)),
            Op::Loop(Loop { steps, .. }) => (&mut [], Some(steps)),
            _ => (&mut [], None),
        };
        many.iter_mut().chain(one)
    }
}
