//! Values with operators, so that rules read as they do on paper. Nothing here knows of derivatives.

use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::Arc;

use crate::graph::{Band, Binary, Core, Extent, Method, Node, Op, Structure, Ty, Type, Unary};
use crate::tensor::{Call, Value};
use crate::{ErrorKind, FailureKind};

/// The lower triangle and the upper, each with the main diagonal.
pub(super) const LOWER: Band = Band { high: 0, ..Band::FULL };
pub(super) const UPPER: Band = Band { low: 0, ..Band::FULL };

/// A value, and the user's call that any mistake is laid to. A mistake has an empty core, and passes through all.
#[derive(Clone)]
pub(super) struct Expr {
    pub call: Call<'static>,
    pub value: Value,
}

/// An expression, or a number of the type of the one beside it.
pub(super) trait Side {
    fn beside(self, other: &Expr) -> Expr;
}

impl Side for Expr {
    fn beside(self, _: &Expr) -> Expr {
        self
    }
}

impl Side for &Expr {
    fn beside(self, _: &Expr) -> Expr {
        self.clone()
    }
}

impl Side for f64 {
    fn beside(self, other: &Expr) -> Expr {
        other.number(self)
    }
}

impl Expr {
    /// Another value of the same call.
    pub fn of(&self, value: impl Into<Value>) -> Expr {
        Expr { call: self.call, value: value.into() }
    }

    pub fn node(&self) -> Option<&Arc<Node>> {
        self.value.node().ok()
    }

    pub fn is(&self, other: &Expr) -> bool {
        self.node().zip(other.node()).is_some_and(|(own, other)| Arc::ptr_eq(own, other))
    }

    pub fn ty(&self) -> Type {
        Type { batch: self.value.batch().into(), core: self.core() }
    }

    pub fn core(&self) -> Core {
        self.node().map_or(Core::dense(Ty::F64, 0, 0), |node| node.ty.core)
    }

    /// Operand `k` of its node.
    pub fn operand(&self, k: usize) -> Expr {
        self.node().map_or_else(|| self.clone(), |node| self.of(node.operands[k].clone()))
    }

    pub fn refusal(&self, fault: &str) -> Expr {
        self.of(self.call.mistake(ErrorKind::Argument, fault))
    }

    /// `op` of any operands.
    pub fn step<'a>(&self, op: Op, operands: impl IntoIterator<Item = &'a Expr>) -> Expr {
        self.of(self.call.step(op, &operands.into_iter().map(|operand| &operand.value).collect::<Vec<_>>()))
    }

    pub fn apply(&self, op: Op) -> Expr {
        self.step(op, [self])
    }

    pub fn number(&self, value: f64) -> Expr {
        self.filled(value, Core::dense(self.core().ty, 1, 1))
    }

    /// One number in every entry of the band of `core`.
    pub fn filled(&self, value: f64, core: Core) -> Expr {
        let Core { ty, rows, cols, band } = core;
        if core.is_dense() {
            return self.step(Op::fill(value, ty, rows, cols), []);
        }
        // A promise can only name a band that holds the main diagonal, and a slice then shifts it.
        let shift = band.low.max(0) + band.high.min(0);
        let (row, col) = (shift.max(0).unsigned_abs(), shift.min(0).unsigned_abs());
        let whole = self.filled(value, Core::dense(ty, rows + row, cols + col));
        let (lower, upper) = ((band.low - shift).unsigned_abs(), (band.high - shift).unsigned_abs());
        whole.apply(Op::Assume(Structure::Banded { lower, upper })).slice((row, col), (rows, cols))
    }

    pub fn zeros(&self, ty: &Type) -> Expr {
        self.filled(0.0, ty.core).broadcast(&ty.batch)
    }

    /// Whether it is this number in every entry, as written.
    pub fn is_filled_with(&self, value: f64) -> bool {
        self.node().is_some_and(|node| matches!(node.op, Op::Fill { bits, .. } if bits == value.to_bits()))
    }

    pub fn unary(&self, op: Unary) -> Expr {
        self.apply(Op::Unary(op))
    }

    pub fn binary(&self, op: Binary, other: impl Side) -> Expr {
        let [this, other] = self.alike(&other.beside(self));
        let is_one = |x: &Expr| op == Binary::Mul && x.core().is_scalar() && x.is_filled_with(1.0);
        match () {
            _ if is_one(&this) => other,
            _ if is_one(&other) => this,
            _ => self.step(Op::Binary(op), [&this, &other]).sparsely(),
        }
    }

    /// Both, as complex numbers if either is.
    fn alike(&self, other: &Expr) -> [Expr; 2] {
        let is_complex = self.core().ty.is_complex() || other.core().ty.is_complex();
        [self, other].map(|x| if is_complex { x.cast(x.core().ty.complex()) } else { x.clone() })
    }

    /// The numbers as entries of this type. A real type takes the real parts.
    pub fn cast(&self, ty: Ty) -> Expr {
        let x = if ty.is_real() { self.re() } else { self.clone() };
        if x.core().ty == ty { x } else { x.apply(Op::Cast(ty)) }
    }

    /// Like [`conj`](Self::conj), it leaves a real as it is, so that one rule serves both.
    pub fn re(&self) -> Expr {
        if self.core().ty.is_complex() { self.unary(Unary::Re) } else { self.clone() }
    }

    pub fn conj(&self) -> Expr {
        if self.core().ty.is_complex() { self.unary(Unary::Conj).sparsely() } else { self.clone() }
    }

    pub fn h(&self) -> Expr {
        self.conj().t()
    }

    fn sparsely(self) -> Expr {
        self.of(self.call.stay_sparse(self.value.clone()))
    }

    pub fn equals(&self, other: impl Side) -> Expr {
        self.binary(Binary::Eq, other)
    }

    /// `then` where this mask holds. A scalar mask hides the other side's failures too.
    pub fn select(&self, then: &Expr, otherwise: impl Side) -> Expr {
        self.step(Op::Select { whole: self.core().is_scalar() }, [self, then, &otherwise.beside(then)])
    }

    /// The entries where `mask` holds, and zeros elsewhere.
    pub fn only_where(&self, mask: &Expr) -> Expr {
        let core = self.core();
        mask.select(self, if core.is_dense() { self.number(0.0) } else { self.filled(0.0, core) })
    }

    /// This mask as ones and zeros of the type `ty`.
    pub fn indicator(&self, ty: Ty) -> Expr {
        self.select(&self.filled(1.0, Core::dense(ty, 1, 1)), 0.0)
    }

    pub fn reduce(&self, op: Binary) -> Expr {
        if self.core().is_scalar() { self.clone() } else { self.apply(Op::Reduce(op)).sparsely() }
    }

    pub fn sum(&self) -> Expr {
        self.reduce(Binary::Add)
    }

    pub fn t(&self) -> Expr {
        match self.node() {
            Some(node) if node.op == Op::Transpose => self.operand(0),
            _ if self.core().is_scalar() => self.clone(),
            _ => self.apply(Op::Transpose),
        }
    }

    pub fn dot(&self, other: &Expr) -> Expr {
        self.step(Op::Product, &self.alike(other))
    }

    pub fn slice(&self, (row, col): (usize, usize), (rows, cols): (usize, usize)) -> Expr {
        let is_whole = (rows, cols) == (self.core().rows, self.core().cols);
        if is_whole { self.clone() } else { self.apply(Op::Slice { row, col, rows, cols }) }
    }

    /// The first rows and columns.
    pub fn corner(&self, rows: usize, cols: usize) -> Expr {
        self.slice((0, 0), (rows, cols))
    }

    /// The matrix of this shape with the column on diagonal `k`.
    pub fn on_diagonal(&self, k: isize, Core { ty, rows, cols, .. }: Core) -> Expr {
        let missing = rows.max(cols).saturating_sub(k.unsigned_abs() + self.core().rows);
        let zeros = self.filled(0.0, Core::dense(ty, missing, 1));
        let column =
            if missing == 0 { self.clone() } else { self.step(Op::Block { across: 1 }, [self, &zeros]) };
        column.apply(Op::FromDiagonal(k)).corner(rows, cols)
    }

    /// The main diagonal of a square matrix, as a matrix.
    pub fn diagonal_part(&self) -> Expr {
        self.within(Band::diagonal(0))
    }

    /// The entries that lie in a band, with known zeros for all the others.
    pub fn within(&self, band: Band) -> Expr {
        let (own, wanted) = (self.core(), self.core().with_band(band));
        match own.band.meet(wanted.band) {
            shared if shared == own.band || own.stored() == 0 => self.clone(),
            shared if shared.width() == 0 => self.filled(0.0, wanted).broadcast(self.value.batch()),
            _ if wanted == own.with_band(LOWER) => self.apply(Op::Assume(Structure::Lower)).sparsely(),
            _ if wanted == own.with_band(UPPER) => self.apply(Op::Assume(Structure::Upper)).sparsely(),
            _ if band.low > 0 || band.high < 0 => self * self.filled(1.0, wanted),
            _ => {
                let (lower, upper) = (wanted.band.low.unsigned_abs(), wanted.band.high.unsigned_abs());
                self.apply(Op::Assume(Structure::Banded { lower, upper }))
            }
        }
    }

    /// The value with the shape of `core`, in each entry of which a scalar stands, and within its band.
    pub fn spread(&self, core: Core) -> Expr {
        match self.core() {
            own if !own.is_scalar() || core.is_scalar() => self.within(core.band),
            own if own.ty == Ty::Bool => {
                self.binary(Binary::Or, self.filled(0.0, Core { ty: own.ty, ..core }.densified()))
            }
            own => self * self.filled(1.0, Core { ty: own.ty, ..core }),
        }
    }

    pub fn broadcast(&self, batch: &[Extent]) -> Expr {
        if self.value.batch() == batch { self.clone() } else { self.apply(Op::Broadcast(batch.into())) }
    }

    /// The value with exactly the type `ty`, whose batch its own broadcasts to.
    pub fn conformed(&self, ty: &Type) -> Expr {
        let inside = self.spread(ty.core);
        let widened = match () {
            _ if inside.core().band == ty.core.band => inside,
            _ if ty.core.is_dense() => inside.apply(Op::Densify),
            _ => self.step(Op::Binary(Binary::Add), [&inside, &self.filled(0.0, ty.core)]),
        };
        widened.broadcast(&ty.batch)
    }

    /// The sums over the batch axes along which `batch` is broadcast to the value's own.
    pub fn summed_to(&self, batch: &[Extent]) -> Expr {
        let (own, mut sum) = (self.value.batch(), self.clone());
        let extra = own.len().saturating_sub(batch.len());
        for _ in 0..extra {
            sum = sum.apply(Op::ReduceBatch { op: Binary::Add, axis: 0 });
        }
        for axis in (0..own.len() - extra).filter(|axis| own[extra + axis] != batch[*axis]) {
            sum = sum.apply(Op::ReduceBatch { op: Binary::Add, axis }).apply(Op::InsertBatchAxis(axis));
        }
        sum
    }

    /// T⁻¹·`self` or T⁻ᵀ·`self`, for a triangular T.
    pub fn left_divided(&self, triangle: &Expr, transposed: bool) -> Expr {
        let method = Method::Triangular;
        self.step(Op::Solve { method, transposed }, [&triangle.apply(Op::Factor(method)), self])
    }

    /// `self`·T⁻¹, for a triangular T.
    pub fn right_divided(&self, triangle: &Expr) -> Expr {
        self.t().left_divided(triangle, true).t()
    }

    /// The same values, failed in each system where the scalar `mask` holds.
    pub fn failing_where(&self, mask: &Expr, kind: FailureKind) -> Expr {
        let code = self.filled(kind.code().into(), Core::dense(Ty::Status, 1, 1));
        self.step(Op::Fail, [self, &mask.select(&code, 0.0)])
    }

    /// The same values, failed wherever `other` has. The planner drops the arithmetic that carries the failure.
    pub fn failing_with(&self, other: &Expr) -> Expr {
        let any = other.apply(Op::Detach).sum();
        any.equals(&any).select(self, self)
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl<S: Side> $op<S> for &Expr {
            type Output = Expr;
            fn $method(self, other: S) -> Expr {
                self.binary(Binary::$op, other)
            }
        }

        impl<S: Side> $op<S> for Expr {
            type Output = Expr;
            fn $method(self, other: S) -> Expr {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for &Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self.unary(Unary::Neg)
    }
}

impl Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        -&self
    }
}

/// The sum of those terms that are present.
pub(super) fn total(terms: impl IntoIterator<Item = Option<Expr>>) -> Option<Expr> {
    terms.into_iter().flatten().reduce(|sum, term| sum + term)
}

/// `a − b`, where either may be absent.
pub(super) fn difference(a: Option<Expr>, b: Option<Expr>) -> Option<Expr> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a - b),
        (a, b) => a.or(b.map(Neg::neg)),
    }
}
