//! Writes the team IR's expressions as they stand on paper.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use super::team::{Expr, Kind, Var};
use super::{Binary, Failure, Index, Ty, Unary};

/// What can stand on the right of an operator: an expression, a variable, or a number of the left's type.
pub trait Operand {
    /// The operand as an expression, of type `ty` if it has none of its own.
    fn into_expr(self, ty: Ty) -> Expr;
}

impl Operand for Expr {
    fn into_expr(self, _: Ty) -> Expr {
        self
    }
}

impl Operand for Var {
    fn into_expr(self, _: Ty) -> Expr {
        self.get()
    }
}

impl Operand for f64 {
    fn into_expr(self, ty: Ty) -> Expr {
        Expr::literal(ty, self)
    }
}

impl From<Failure> for Expr {
    fn from(failure: Failure) -> Expr {
        Expr::literal(Ty::Status, (failure as u8).into())
    }
}

#[allow(missing_docs)]
impl Expr {
    pub fn literal(ty: Ty, value: f64) -> Expr {
        Expr { ty, kind: Kind::Literal(ty.round(value)) }
    }

    pub fn index(index: impl Into<Index>) -> Expr {
        Expr { ty: Ty::Int, kind: Kind::Index(index.into()) }
    }

    pub fn unary(self, op: Unary) -> Expr {
        Expr { ty: op.result(self.ty), kind: Kind::Unary(op, Box::new(self)) }
    }

    pub fn binary(self, op: Binary, other: impl Operand) -> Expr {
        let other = other.into_expr(self.ty.real());
        Expr { ty: op.result(self.beside(&other)), kind: Kind::Binary(op, Box::new([self, other])) }
    }

    /// The type that holds both this and the `other`.
    fn beside(&self, other: &Expr) -> Ty {
        if other.ty.is_complex() { other.ty } else { self.ty }
    }

    /// The two factors, if this is a floating-point product or the negative of one.
    pub fn factors(&self) -> Option<[Expr; 2]> {
        match &self.kind {
            Kind::Binary(Binary::Mul, sides) if self.ty.is_float() => Some((**sides).clone()),
            Kind::Unary(Unary::Neg, product) => product.factors().map(|[x, y]| [-x, y]),
            _ => None,
        }
    }

    /// The sum or the difference, fused with a product on the right or else with one on the left.
    fn fused(self, op: Binary, other: Expr) -> Expr {
        let ty = self.beside(&other);
        let signed = |x: Expr| if op == Binary::Sub { -x } else { x };
        let parts = match (self.factors(), other.factors()) {
            (_, Some([x, y])) => [signed(x), y, self],
            (Some([x, y]), None) => [x, y, signed(other)],
            (None, None) => return self.binary(op, other),
        };
        Expr { ty, kind: Kind::MulAdd(Box::new(parts)) }
    }

    /// `then` where this mask holds and `otherwise` elsewhere.
    pub fn select(self, then: Expr, otherwise: impl Operand) -> Expr {
        let otherwise = otherwise.into_expr(then.ty);
        Expr { ty: then.beside(&otherwise), kind: Kind::Select(Box::new([self, then, otherwise])) }
    }

    pub fn cast(self, ty: Ty) -> Expr {
        if self.ty == ty { self } else { Expr { ty, kind: Kind::Cast(Box::new(self)) } }
    }

    /// |re| + |im|, which is as good as the modulus for choosing a pivot or a scale, and cheaper.
    pub fn abs(self) -> Expr {
        if self.ty.is_complex() { self.clone().re().abs() + self.im().abs() } else { self.unary(Unary::Abs) }
    }

    /// The larger of |re| and |im|, which cannot overflow.
    pub fn larger_part(self) -> Expr {
        if self.ty.is_complex() {
            self.clone().re().abs().binary(Binary::Max, self.im().abs())
        } else {
            self.abs()
        }
    }

    /// The square of the modulus.
    pub fn squared(self) -> Expr {
        if self.ty.is_complex() {
            self.clone().re().squared() + self.im().squared()
        } else {
            self.clone() * self
        }
    }

    /// Like [`re`](Self::re), it leaves a real as it is, so that one algorithm serves both.
    pub fn conj(self) -> Expr {
        if self.ty.is_complex() { self.unary(Unary::Conj) } else { self }
    }

    pub fn re(self) -> Expr {
        if self.ty.is_complex() { self.unary(Unary::Re) } else { self }
    }

    pub fn im(self) -> Expr {
        if self.ty.is_complex() { self.unary(Unary::Im) } else { Expr::literal(self.ty, 0.0) }
    }

    /// 1 or −1, with the sign of this real.
    pub fn sign(self) -> Expr {
        Expr::literal(self.ty, 1.0).binary(Binary::CopySign, self)
    }

    pub fn sqrt(self) -> Expr {
        self.unary(Unary::Sqrt)
    }

    pub fn normaliser(self) -> Expr {
        self.unary(Unary::Normaliser)
    }

    /// The reciprocal of a normal power of two, with no division.
    pub fn exact_recip(self) -> Expr {
        self.normaliser() * 0.5
    }

    pub fn recip(self) -> Expr {
        Expr::literal(self.ty.real(), 1.0) / self
    }

    /// [`recip`](Self::recip) of a number that is far from underflow and overflow, which a GPU finds sooner.
    pub fn reciprocal(self) -> Expr {
        Expr { ty: self.ty, kind: Kind::Reciprocal(Box::new(self)) }
    }

    pub fn is_finite(self) -> Expr {
        self.larger_part().lt(f64::INFINITY)
    }

    pub fn lt(self, other: impl Operand) -> Expr {
        self.binary(Binary::Lt, other)
    }

    pub fn gt(self, other: impl Operand) -> Expr {
        self.binary(Binary::Gt, other)
    }

    pub fn equals(self, other: impl Operand) -> Expr {
        self.binary(Binary::Eq, other)
    }

    /// The expressions that this one is made of.
    pub fn operands(&self) -> &[Expr] {
        match &self.kind {
            Kind::Literal(_) | Kind::Constant(_) | Kind::Var(_) | Kind::Index(_) | Kind::Load(..) => &[],
            Kind::Unary(_, x) | Kind::Reciprocal(x) | Kind::Cast(x) => std::slice::from_ref(x),
            Kind::Binary(_, xs) => &xs[..],
            Kind::MulAdd(xs) | Kind::Select(xs) => &xs[..],
        }
    }

    /// Calls `f` on this expression and on all that it is made of.
    pub fn visit<'a>(&'a self, f: &mut impl FnMut(&'a Expr)) {
        f(self);
        self.operands().iter().for_each(|operand| operand.visit(f));
    }
}

macro_rules! operators {
    ($apply:ident: $($op:ident $method:ident $binary:ident),*) => {$(
        impl<O: Operand> $op<O> for Expr {
            type Output = Expr;
            fn $method(self, other: O) -> Expr {
                let other = other.into_expr(self.ty.real());
                self.$apply(Binary::$binary, other)
            }
        }
        impl<O: Operand> $op<O> for Var {
            type Output = Expr;
            fn $method(self, other: O) -> Expr {
                self.get().$method(other)
            }
        }
    )*};
}
operators!(fused: Add add Add, Sub sub Sub);
operators!(binary: Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or);

impl Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self.unary(Unary::Neg)
    }
}

impl Not for Expr {
    type Output = Expr;
    fn not(self) -> Expr {
        self.unary(Unary::Not)
    }
}
