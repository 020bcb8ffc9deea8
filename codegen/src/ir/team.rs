//! The team IR: what a team of workers does for one system.
//!
//! Outside a parallel loop, the team acts as one and every worker sees every variable. Inside, iterations
//! are independent: each may assign only variables that it declared, and reaches the others by
//! [`Stmt::Fold`]. A statement sees all that earlier ones stored, so barriers are the mapping's concern.
//! Control flow depends on indices alone, except that [`Stmt::Repeat`] may end early. Only a [`Stmt::AsIndex`] lets
//! an index depend on the system's data.
//!
//! Every operation rounds once, and no compiler may fuse two. A fused multiply-add is a [`Kind::MulAdd`], which the
//! operators `+` and `-` write when a product stands beside them. [`Expr::binary`] never does, and so it is what
//! users' elementwise work is lowered with.
//!
//! A real may stand beside a complex number of its precision, in arithmetic, a select or a store. A complex literal has
//! no imaginary part, unless it is NaN.

use std::ops::Range;

use super::{Binary, Counter, Index, Ty, Unary};

/// The position of the team's system in the flattened batch.
pub const SYSTEM: Counter = Counter(0);
/// Which of a system's [`Kernel::parts`] the team works on.
pub const PART: Counter = Counter(1);
/// The launch argument that holds the number of systems.
pub const SYSTEMS: usize = 0;

/// One system's work, and all that it reads and writes.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    /// What the kernel is called and what it is passed.
    pub signature: Signature,
    /// The launch argument that counts the teams of one system, if a long system is shared among several.
    pub parts: Option<usize>,
    /// Its team, if it is written for one size of GPU block.
    pub fixed: Option<FixedTeam>,
    /// Set for a step of a loop that a GPU may be asked to take after the loop's end.
    pub idle: Option<Idle>,
    /// Local arrays and windows on buffers.
    pub arrays: Vec<ArrayDecl>,
    /// The local arrays of which each worker uses only its own rows. They are the last to lose their registers.
    pub dealt: Vec<Array>,
    /// The local arrays through which workers pass entries to each other. They are never in registers.
    pub published: Vec<Array>,
    /// Windows that may reach past their series, each with the rows that exist. A GPU's tile moves skip the others.
    pub ragged: Vec<(Array, Range<Index>)>,
    /// The dense matrices that it factors by LU or Cholesky, whose rows a schedule may deal to the workers.
    pub factored: Vec<Factored>,
    /// The names of the variables.
    pub vars: Vec<String>,
    /// The names of the counters, starting with [`SYSTEM`] and [`PART`].
    pub counters: Vec<String>,
    /// The work.
    pub body: Vec<Stmt>,
}

/// The team of a kernel that deals out its own work. Its windows are touched where they lie.
#[derive(Clone, Debug)]
pub struct FixedTeam {
    /// How many workers there are: a power of two.
    pub workers: usize,
    /// Counters that keep one value for all of a team's work, each with that value and a bound on it.
    pub names: Vec<(Counter, Index, usize)>,
}

/// The size of a dense matrix that a kernel factors.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Factored {
    pub ty: Ty,
    pub rows: usize,
    pub cols: usize,
    /// The right-hand sides that are eliminated beside it.
    pub sides: usize,
    /// Whether each step searches for its pivot, as in LU.
    pub pivots: bool,
}

/// How a kernel learns that its loop has ended. It then does nothing but pass that on.
#[derive(Clone, Copy, Debug)]
pub struct Idle {
    /// The buffer that holds the mask of the loop's active systems.
    pub active: usize,
    /// The launch argument that counts those, which need not be the kernel's own.
    pub systems: usize,
    /// The buffer of the next step's mask, if this kernel writes it.
    pub next: Option<usize>,
}

/// A kernel as its caller sees it. Names are identifiers, though not distinct ones.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// The function's name.
    pub name: String,
    /// Lines that say what it computes. They may hold any text.
    pub header: Vec<String>,
    /// The buffers. One that is written overlaps no other.
    pub buffers: Vec<BufferDecl>,
    /// The names of the 64-bit integer arguments, starting with [`SYSTEMS`].
    pub sizes: Vec<String>,
    /// The types of the scalar arguments. All are passed as `f64`.
    pub constants: Vec<Ty>,
}

/// A kernel's argument in main memory.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct BufferDecl {
    pub name: String,
    pub ty: Ty,
    /// Only a kernel with a [`FixedTeam`] may also read a buffer that it writes.
    pub written: bool,
}

/// A two-dimensional array of one system.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct ArrayDecl {
    pub name: String,
    pub array: Array,
    /// Where it lies in main memory; `None` leaves its placement to the mapping.
    pub window: Option<Window>,
}

/// One system's share of a buffer, in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Window {
    pub buffer: usize,
    /// The offset of entry (0, 0), in terms of [`SYSTEM`].
    pub origin: Index,
    pub row_stride: Index,
    pub col_stride: Index,
}

impl Window {
    /// The offset of entry (`row`, `col`).
    pub fn offset(&self, row: &Index, col: &Index) -> Index {
        &self.origin + row * &self.row_stride + col * &self.col_stride
    }
}

/// A handle on an [`ArrayDecl`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Array {
    pub id: usize,
    pub ty: Ty,
    pub rows: usize,
    pub cols: usize,
}

impl Array {
    /// The value of an entry.
    pub fn at(self, row: impl Into<Index>, col: impl Into<Index>) -> Expr {
        Expr { ty: self.ty, kind: Kind::Load(self, row.into(), col.into()) }
    }

    /// The number of entries.
    pub fn entries(self) -> usize {
        self.rows * self.cols
    }
}

/// A scalar variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Var {
    pub id: usize,
    pub ty: Ty,
}

impl Var {
    /// Its value.
    pub fn get(self) -> Expr {
        Expr { ty: self.ty, kind: Kind::Var(self) }
    }
}

/// A counter and its range `start..end`, where `start <= end`.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Axis {
    pub counter: Counter,
    pub start: Index,
    pub end: Index,
}

/// The columns `start..end` of an array.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Columns {
    pub array: Array,
    pub start: Index,
    pub end: Index,
}

/// A statement.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Stmt {
    /// A remark for the reader of the generated code.
    Comment(String),
    /// Declares a variable for the rest of the block.
    Let(Var, Expr),
    Assign(Var, Expr),
    /// `var = op(var, value)`, in an order that the mapping picks and then keeps. To add a product is one fused
    /// multiply-add.
    Fold {
        var: Var,
        op: Binary,
        value: Expr,
    },
    Store {
        array: Array,
        row: Index,
        col: Index,
        value: Expr,
    },
    /// Copies a whole array. Between a window and a local array, this is a tile load or store.
    Copy {
        to: Array,
        from: Array,
    },
    /// Declares a counter that holds `table[at]`, where `table` is a buffer of [`Ty::Int`] that all systems share.
    Lookup {
        counter: Counter,
        table: usize,
        at: Index,
    },
    /// Declares a counter from an integer in `0..=most` that depends on the system's data. Only GPU mappings take it.
    AsIndex {
        counter: Counter,
        value: Expr,
        most: usize,
    },
    /// Declares `var` as the element `at + position·stride` of an input, for a `position` that the data gives.
    Fetch {
        var: Var,
        buffer: usize,
        at: Index,
        position: Expr,
        stride: Index,
    },
    /// Runs `then` if no index of `tests` is negative, and `otherwise` if one is.
    If {
        tests: Vec<Index>,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    /// Iterations in order.
    For {
        axis: Axis,
        body: Vec<Stmt>,
    },
    /// Independent iterations. Parallel loops nest, and the mapping picks those that get workers.
    Parallel {
        axis: Axis,
        body: Vec<Stmt>,
    },
    /// Iterations in order, while `active` holds. Systems that share a tile stop together, so the body
    /// must leave a system's results alone once it is no longer active.
    Repeat {
        axis: Axis,
        active: Var,
        body: Vec<Stmt>,
    },
    /// Declares `var` as the first position on a non-empty axis where `value` is largest; with a NaN, any.
    ArgMax {
        var: Var,
        axis: Axis,
        value: Expr,
    },
    /// The search for a pivot among rows that never move, where `ranks` holds the number that swaps would have given
    /// each. Of the rows whose rank is `first` or more, `var` is the least rank at which `value` has its largest
    /// magnitude; with a NaN, any. Only GPU mappings take it.
    PivotRank {
        var: Var,
        axis: Axis,
        value: Expr,
        ranks: Array,
        first: Index,
    },
    /// Exchanges `row` with the row that `other` names, which lies in `row..end`, in each of `spans`.
    SwapRows {
        row: Index,
        other: Var,
        end: Index,
        spans: Vec<Columns>,
    },
}

/// A typed expression. Evaluating one has no effect, and both sides of a select are evaluated.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Expr {
    pub ty: Ty,
    pub kind: Kind,
}

/// The forms of an [`Expr`].
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Kind {
    Literal(f64),
    /// A scalar passed at launch, by position.
    Constant(usize),
    Var(Var),
    /// An index as a value of [`Ty::Int`].
    Index(Index),
    Load(Array, Index, Index),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<[Expr; 2]>),
    /// x·y + z, rounded once.
    MulAdd(Box<[Expr; 3]>),
    /// 1/x to within a unit in the last place, if both are normal numbers. Otherwise it is NaN, or else 1/x. For a
    /// complex x, the same must hold of |x|².
    Reciprocal(Box<Expr>),
    Select(Box<[Expr; 3]>),
    /// Between numeric types.
    Cast(Box<Expr>),
}
