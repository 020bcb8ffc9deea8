//! The loop IR: the plain code of one worker, with every vector, address and barrier explicit.
//!
//! All decisions are made by the time a kernel is in this form. The printers of `emit` are its printers,
//! and the interpreter, which refuses any access out of bounds, is its checker.

use super::team::{Kernel, Signature};
use super::{Binary, Counter, Index, Ty, Unary};

/// A kernel, as the code of one worker.
#[derive(Clone, Debug)]
pub struct Function {
    /// What it is called and what it is passed.
    pub signature: Signature,
    /// The counter that holds the number of the team. The printer binds it.
    pub team: Counter,
    /// The widest floating-point type, whose width the lanes of masks and integers share.
    pub precision: Ty,
    /// The arrays, starting with one for each buffer of the signature.
    pub memories: Vec<Memory>,
    /// The names of the variables.
    pub vars: Vec<String>,
    /// The names of the counters.
    pub counters: Vec<String>,
    /// On a CPU, the fewest systems whose real outputs are written past the caches, if any batch's are.
    pub streams_from: Option<usize>,
    /// The buffers that are never streamed, since their lines fill a piece at a time.
    pub scattered: Vec<usize>,
    /// One team's work.
    pub body: Vec<Stmt>,
}

/// A scalar type and a number of SIMD lanes, which is 1 for a scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Type {
    pub ty: Ty,
    pub lanes: usize,
}

/// A one-dimensional array.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Memory {
    pub name: String,
    pub element: Type,
    pub len: usize,
    pub space: Space,
}

/// Where a [`Memory`] lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The buffer of the same position. Its length is not known here.
    Buffer,
    /// Registers or the worker's stack.
    Private,
    /// The launch's scratch memory, at an offset in bytes.
    Scratch(usize),
    /// A GPU block's shared memory, at an offset in bytes.
    Shared(usize),
}

/// A variable.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Var {
    pub id: usize,
    pub ty: Type,
}

/// A statement.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Stmt {
    Comment(String),
    Let(Var, Expr),
    Assign(Var, Expr),
    /// Declares a counter.
    Define(Counter, Index),
    /// Declares a counter from a scalar of [`Ty::Int`].
    DefineFrom(Counter, Expr),
    /// Adds to a counter that was declared by [`Stmt::Define`].
    Advance(Counter, i64),
    /// A vector goes to consecutive elements of a scalar memory, or to one element of a vector memory.
    Store {
        memory: usize,
        at: Index,
        value: Expr,
    },
    /// Asks for the cache line at a byte offset of a buffer, which may lie outside it.
    Prefetch {
        memory: usize,
        byte: Index,
    },
    If {
        condition: Expr,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    For {
        counter: Counter,
        start: Index,
        end: Index,
        step: usize,
        body: Vec<Stmt>,
    },
    /// Leaves the innermost loop.
    Break,
    Gpu(GpuStmt),
}

/// The statements that only a GPU has.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum GpuStmt {
    /// Waits for all threads of the block, and shows each what the others have stored.
    SyncBlock,
    /// The same for the threads of a warp.
    SyncWarp,
    /// Makes the compiler read memory again after this point, so that it keeps no copy of an array in registers.
    Reload,
    /// Starts a copy from a buffer to shared memory, or of zeros where `present` is false. Nothing may touch its
    /// destination until the thread has passed a [`GpuStmt::WaitForCopies`].
    CopyAsync { copy: Transfer, present: Option<Expr> },
    /// Waits for the thread's own asynchronous copies.
    WaitForCopies,
    /// A copy by one load and one store.
    CopyWide(Transfer),
    /// Asks for the next loop to be unrolled so many times, or else whole.
    Unroll(Option<usize>),
    /// Goes on to the innermost loop's next iteration, if any of the indices is negative.
    SkipUnless(Vec<Index>),
    /// Declares a counter from a scalar of [`Ty::Int`] that lies in `0..=limit`.
    DefineSmall { counter: Counter, value: Expr, limit: usize },
    /// An unrolled loop over the powers of two from `most` down to `least`.
    Halving { counter: Counter, most: usize, least: usize, body: Vec<Stmt> },
    /// Declares the local arrays. Their offsets count from these bytes of the block's shared memory and scratch.
    Carve { shared: Index, scratch: Index },
}

/// Adjacent entries that move in one access. Both ends, each a memory and an offset, are aligned to their total size.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Transfer {
    pub to: (usize, Index),
    pub from: (usize, Index),
    pub entries: usize,
}

/// How the threads of a system search for its pivot.
#[derive(Clone, Copy, Debug)]
pub struct PivotSearch {
    /// The private memories in which each thread lists its candidates' values, and their ranks.
    pub lists: [usize; 2],
    /// The bits that hold any rank.
    pub bits: u32,
    /// How many threads there are: adjacent lanes of a warp, or a whole block.
    pub threads: usize,
    /// Whether a warp finds its largest integer in one instruction.
    pub reduces: bool,
    /// If the threads span warps, shared memory with an integer for each warp.
    pub mailbox: Option<usize>,
}

/// The expressions that only a GPU has.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum GpuExpr {
    /// The thread's number in its block.
    Thread,
    /// The same, as a value that the compiler must take to be new each time, so that it keeps nothing that follows from it.
    ThreadAnew,
    /// A value as another lane has it, where lanes are numbered within runs of `width`.
    Shuffle { value_and_lane: Box<[Expr; 2]>, width: usize },
    /// A value as the lane has it whose number differs in the counter's bit.
    ShuffleXor(Box<Expr>, Counter),
    /// Among the candidates whose rank is at least the operand, the least rank of those with the largest magnitude.
    PivotRank(PivotSearch, Box<Expr>),
    /// A [`Reciprocal`](super::team::Kind::Reciprocal), with no test for the numbers that it need not take.
    Reciprocal(Box<Expr>),
    /// Whether a mask holds in any thread of the warp.
    AnyInWarp(Box<Expr>),
    /// Whether a mask holds in any thread of the block.
    AnyInBlock(Box<Expr>),
}

/// A typed expression. The operands of an arithmetic operation have one type.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Expr {
    pub ty: Type,
    pub kind: Kind,
}

/// The forms of an [`Expr`].
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Kind {
    /// The same number in every lane.
    Literal(f64),
    Constant(usize),
    Var(Var),
    Index(Index),
    /// Whether none of the indices is negative.
    Holds(Vec<Index>),
    /// The inverse of [`Stmt::Store`].
    Load {
        memory: usize,
        at: Index,
    },
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<[Expr; 2]>),
    /// x·y + z, rounded once.
    MulAdd(Box<[Expr; 3]>),
    Select(Box<[Expr; 3]>),
    Cast(Box<Expr>),
    /// A scalar in every lane.
    Splat(Box<Expr>),
    /// A vector of scalars.
    Pack(Vec<Expr>),
    /// One lane of a vector.
    Lane(Box<Expr>, usize),
    /// The listed lanes of two vectors laid end to end.
    Permute(Box<[Expr; 2]>, Vec<usize>),
    Gpu(GpuExpr),
}

impl Function {
    /// An empty function for a kernel, which keeps the first so many of its counters.
    pub fn new(kernel: &Kernel, counters: usize) -> Function {
        Function {
            signature: kernel.signature.clone(),
            team: Counter(counters),
            precision: kernel.precision(),
            memories: Vec::new(),
            vars: Vec::new(),
            counters: [&kernel.counters[..counters], &["team".into()]].concat(),
            streams_from: None,
            scattered: Vec::new(),
            body: Vec::new(),
        }
    }

    /// Names a new counter.
    pub fn counter(&mut self, name: &str) -> Counter {
        self.counters.push(name.into());
        Counter(self.counters.len() - 1)
    }

    /// Appends a statement.
    pub fn push(&mut self, stmt: Stmt) {
        self.body.push(stmt);
    }

    /// Appends the declaration of a variable.
    pub fn var(&mut self, name: &str, value: Expr) -> Var {
        let var = Var { id: self.vars.len(), ty: value.ty };
        self.vars.push(name.into());
        self.push(Stmt::Let(var, value));
        var
    }

    /// Appends the declaration of a counter.
    pub fn define(&mut self, name: &str, value: Index) -> Counter {
        let counter = self.counter(name);
        self.push(Stmt::Define(counter, value));
        counter
    }

    /// Appends `var = value`.
    pub fn assign(&mut self, var: Var, value: Expr) {
        self.push(Stmt::Assign(var, value.widen(var.ty.lanes)));
    }

    /// Appends a store.
    pub fn store(&mut self, memory: usize, at: Index, value: Expr) {
        self.push(Stmt::Store { memory, at, value });
    }

    /// The value of `lanes` lanes at an element of a memory.
    pub fn load(&self, memory: usize, at: Index, lanes: usize) -> Expr {
        Expr::new(self.memories[memory].element.ty, lanes, Kind::Load { memory, at })
    }
}

impl Var {
    /// Its value.
    pub fn get(self) -> Expr {
        Expr { ty: self.ty, kind: Kind::Var(self) }
    }
}

/// The constructors put a scalar in every lane where it meets a vector.
#[allow(missing_docs)]
impl Expr {
    pub fn new(ty: Ty, lanes: usize, kind: Kind) -> Expr {
        Expr { ty: Type { ty, lanes }, kind }
    }

    pub fn literal(ty: Ty, value: f64) -> Expr {
        Expr::new(ty, 1, Kind::Literal(value))
    }

    pub fn index(index: Index) -> Expr {
        Expr::new(Ty::Int, 1, index.as_constant().map_or(Kind::Index(index), |k| Kind::Literal(k as f64)))
    }

    pub fn holds(tests: Vec<Index>) -> Expr {
        Expr::new(Ty::Bool, 1, Kind::Holds(tests))
    }

    pub fn widen(self, lanes: usize) -> Expr {
        match self.kind {
            _ if self.ty.lanes == lanes => self,
            Kind::Literal(value) => Expr::new(self.ty.ty, lanes, Kind::Literal(value)),
            _ => Expr::new(self.ty.ty, lanes, Kind::Splat(Box::new(self))),
        }
    }

    pub fn unary(self, op: Unary) -> Expr {
        Expr { ty: self.ty, kind: Kind::Unary(op, Box::new(self)) }
    }

    pub fn binary(self, op: Binary, other: Expr) -> Expr {
        let (ty, lanes) = (op.result(self.ty.ty), self.ty.lanes.max(other.ty.lanes));
        if let (Kind::Literal(x), Kind::Literal(y)) = (&self.kind, &other.kind) {
            return Expr::new(ty, lanes, Kind::Literal(ty.round(op.apply(ty, *x, *y))));
        }
        Expr::new(ty, lanes, Kind::Binary(op, Box::new([self.widen(lanes), other.widen(lanes)])))
    }

    /// `self`·`y` + `z`.
    pub fn mul_add(self, y: Expr, z: Expr) -> Expr {
        let lanes = self.ty.lanes.max(y.ty.lanes).max(z.ty.lanes);
        Expr::new(z.ty.ty, lanes, Kind::MulAdd(Box::new([self, y, z].map(|part| part.widen(lanes)))))
    }

    /// The running result of a [`Fold`](super::team::Stmt::Fold) after one more `term`.
    pub fn fold(self, op: Binary, term: Expr) -> Expr {
        match term.factors().filter(|_| op == Binary::Add) {
            Some([x, y]) => x.mul_add(y, self),
            None => self.binary(op, term),
        }
    }

    fn factors(&self) -> Option<[Expr; 2]> {
        match &self.kind {
            Kind::Binary(Binary::Mul, sides) if self.ty.ty.is_real() => Some((**sides).clone()),
            Kind::Unary(Unary::Neg, product) => product.factors().map(|[x, y]| [x.unary(Unary::Neg), y]),
            _ => None,
        }
    }

    pub fn select(self, then: Expr, otherwise: Expr) -> Expr {
        if let Kind::Literal(holds) = self.kind {
            return if holds != 0.0 { then } else { otherwise };
        }
        let lanes = self.ty.lanes.max(then.ty.lanes).max(otherwise.ty.lanes);
        Expr::new(
            then.ty.ty,
            lanes,
            Kind::Select(Box::new([self, then, otherwise].map(|part| part.widen(lanes)))),
        )
    }

    pub fn cast(self, ty: Ty) -> Expr {
        Expr::new(ty, self.ty.lanes, Kind::Cast(Box::new(self)))
    }

    pub fn pack(mut lanes: Vec<Expr>) -> Expr {
        if lanes.len() == 1 {
            lanes.remove(0)
        } else {
            Expr::new(lanes[0].ty.ty, lanes.len(), Kind::Pack(lanes))
        }
    }

    pub fn lane(self, lane: usize) -> Expr {
        if self.ty.lanes == 1 { self } else { Expr::new(self.ty.ty, 1, Kind::Lane(Box::new(self), lane)) }
    }

    pub fn permute(self, other: Expr, lanes: impl IntoIterator<Item = usize>) -> Expr {
        let lanes: Vec<usize> = lanes.into_iter().collect();
        Expr::new(self.ty.ty, lanes.len(), Kind::Permute(Box::new([self, other]), lanes))
    }

    /// `count` consecutive lanes from `first` on.
    pub fn lanes(self, first: usize, count: usize) -> Expr {
        match count {
            _ if count == self.ty.lanes => self,
            1 => self.lane(first),
            _ => self.clone().permute(self, first..first + count),
        }
    }
}
