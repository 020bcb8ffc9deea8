//! Scalar types and the operations on them, with their exact meaning in `apply`.

use super::limits::{DOUBLE, Limits, SINGLE};

/// The type of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Ty {
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
    /// A mask; in memory, one byte that is 0 or 1.
    Bool,
    /// An `i32`, whose arithmetic wraps.
    Int,
    /// Zero, or the code of a [`Failure`]; in memory, one byte.
    Status,
    /// A pair of [`Ty::F32`], with the real part first. Mappings see only the parts, here and below.
    C32,
    /// A pair of [`Ty::F64`].
    C64,
}

impl Ty {
    /// The size of one element in memory.
    pub fn bytes(self) -> usize {
        match self {
            Ty::C64 => 16,
            Ty::F64 | Ty::C32 => 8,
            Ty::F32 | Ty::Int => 4,
            Ty::Bool | Ty::Status => 1,
        }
    }

    /// Whether this is `f32` or `f64`.
    pub fn is_real(self) -> bool {
        matches!(self, Ty::F32 | Ty::F64)
    }

    /// Whether this is a pair of those.
    pub fn is_complex(self) -> bool {
        matches!(self, Ty::C32 | Ty::C64)
    }

    /// Whether this is a floating-point type, real or complex.
    pub fn is_float(self) -> bool {
        self.is_real() || self.is_complex()
    }

    /// The type of the parts of a complex type. Any other is its own.
    pub const fn real(self) -> Ty {
        match self {
            Ty::C32 => Ty::F32,
            Ty::C64 => Ty::F64,
            other => other,
        }
    }

    /// The complex type with these parts. Any type that is not real is its own.
    pub const fn complex(self) -> Ty {
        match self {
            Ty::F32 => Ty::C32,
            Ty::F64 => Ty::C64,
            other => other,
        }
    }

    /// The limits of a floating-point type.
    pub fn limits(self) -> Limits {
        match self {
            Ty::F32 | Ty::C32 => SINGLE,
            Ty::F64 | Ty::C64 => DOUBLE,
            Ty::Bool | Ty::Int | Ty::Status => panic!("{} is not a floating-point type", self.name()),
        }
    }

    /// `x` as this type holds it.
    pub fn round(self, x: f64) -> f64 {
        match self {
            Ty::F64 | Ty::C64 => x,
            Ty::F32 | Ty::C32 => (x as f32).into(),
            Ty::Bool => (x != 0.0).into(),
            Ty::Int | Ty::Status => (x as i32).into(),
        }
    }

    /// What the entries of a failed system hold.
    pub fn failed(self) -> f64 {
        if self.is_float() { f64::NAN } else { 0.0 }
    }

    /// x·y + z, rounded once to this type.
    pub fn mul_add(self, x: f64, y: f64, z: f64) -> f64 {
        if self == Ty::F32 { (x as f32).mul_add(y as f32, z as f32).into() } else { x.mul_add(y, z) }
    }

    /// The name used in plans and in the IR's printer.
    pub fn name(self) -> &'static str {
        match self {
            Ty::F32 => "f32",
            Ty::F64 => "f64",
            Ty::Bool => "bool",
            Ty::Int => "int",
            Ty::Status => "status",
            Ty::C32 => "c32",
            Ty::C64 => "c64",
        }
    }
}

/// Why a system failed, as the code that a [`Ty::Status`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Failure {
    Singular = 1,
    NotPositiveDefinite,
    NotFinite,
    Breakdown,
    NotConverged,
    OutOfRange,
}

/// An operation on one scalar. The names and meanings are those of Rust's `f64`, unless they are given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Unary {
    Neg,
    Not,
    Abs,
    Floor,
    Round,
    Sqrt,
    Exp,
    Ln,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Cbrt,
    /// eˣ − 1.
    Expm1,
    /// ln(1 + x).
    Log1p,
    Erf,
    Erfc,
    /// The power of two that brings the magnitude of a normal number into [2, 4). It inverts the bits of the
    /// exponent, so it is ∞ for zero and subnormal numbers, and 0 for ∞ and NaN.
    Normaliser,
    /// The complex conjugate.
    Conj,
    /// The real part.
    Re,
    /// The imaginary part.
    Im,
}

impl Unary {
    /// The type of the result.
    pub fn result(self, operand: Ty) -> Ty {
        if matches!(self, Unary::Abs | Unary::Re | Unary::Im) { operand.real() } else { operand }
    }

    /// The value for an operand of type `ty`, which is not complex, before rounding to that type.
    pub fn apply(self, ty: Ty, x: f64) -> f64 {
        match self {
            Unary::Conj | Unary::Re => x,
            Unary::Im => 0.0,
            Unary::Neg => -x,
            Unary::Not => (x == 0.0).into(),
            Unary::Abs => x.abs(),
            Unary::Floor => x.floor(),
            Unary::Round => x.round(),
            Unary::Sqrt => x.sqrt(),
            Unary::Exp => x.exp(),
            Unary::Ln => x.ln(),
            Unary::Sin => x.sin(),
            Unary::Cos => x.cos(),
            Unary::Tan => x.tan(),
            Unary::Asin => x.asin(),
            Unary::Acos => x.acos(),
            Unary::Atan => x.atan(),
            Unary::Sinh => x.sinh(),
            Unary::Cosh => x.cosh(),
            Unary::Tanh => x.tanh(),
            // glibc's is up to 4 ulp off, where this one is correctly rounded.
            Unary::Cbrt => libm::cbrt(x),
            Unary::Expm1 => x.exp_m1(),
            Unary::Log1p => x.ln_1p(),
            Unary::Erf => libm::erf(x),
            Unary::Erfc => libm::erfc(x),
            Unary::Normaliser if ty == Ty::F32 => {
                f32::from_bits(!(x as f32).to_bits() & f32::INFINITY.to_bits()).into()
            }
            Unary::Normaliser => f64::from_bits(!x.to_bits() & f64::INFINITY.to_bits()),
        }
    }

    /// The prefix operator, if it is written as one.
    pub fn symbol(self) -> Option<&'static str> {
        match self {
            Unary::Neg => Some("-"),
            Unary::Not => Some("!"),
            _ => None,
        }
    }

    /// The name of the function.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// An operation on two scalars of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Atan2,
    Hypot,
    CopySign,
    /// NaN if either side is.
    Max,
    /// NaN if either side is.
    Min,
    /// The left side unless it is zero: of two statuses, the earlier cause.
    OrElse,
    Lt,
    Le,
    Gt,
    Ge,
    Eq,
    Ne,
    And,
    Or,
    /// The complex number with these real and imaginary parts.
    Complex,
}

impl Binary {
    /// The value for operands of type `ty`, which is not complex, or its real part, before rounding to the result's type.
    pub fn apply(self, ty: Ty, x: f64, y: f64) -> f64 {
        let pick = |left: bool| if left { x } else { y };
        match self {
            Binary::Add if ty == Ty::Int => (x as i32).wrapping_add(y as i32).into(),
            Binary::Sub if ty == Ty::Int => (x as i32).wrapping_sub(y as i32).into(),
            Binary::Mul if ty == Ty::Int => (x as i32).wrapping_mul(y as i32).into(),
            Binary::Add => x + y,
            Binary::Sub => x - y,
            Binary::Mul => x * y,
            Binary::Div => x / y,
            Binary::Pow => x.powf(y),
            Binary::Atan2 => x.atan2(y),
            Binary::Hypot => x.hypot(y),
            Binary::CopySign => x.copysign(y),
            Binary::Max => pick(x > y || x.is_nan()),
            Binary::Min => pick(x < y || x.is_nan()),
            Binary::OrElse | Binary::Or => pick(x != 0.0),
            Binary::And => pick(x == 0.0),
            Binary::Lt => (x < y).into(),
            Binary::Le => (x <= y).into(),
            Binary::Gt => (x > y).into(),
            Binary::Ge => (x >= y).into(),
            Binary::Eq => (x == y).into(),
            Binary::Ne => (x != y).into(),
            Binary::Complex => x,
        }
    }

    /// Whether it can overflow on integers, and then wraps.
    pub fn wraps(self, ty: Ty) -> bool {
        ty == Ty::Int && matches!(self, Binary::Add | Binary::Sub | Binary::Mul)
    }

    /// Whether the result is a mask, whatever the operands are.
    pub fn compares(self) -> bool {
        matches!(self, Binary::Lt | Binary::Le | Binary::Gt | Binary::Ge | Binary::Eq | Binary::Ne)
    }

    /// The type of the result.
    pub fn result(self, operands: Ty) -> Ty {
        match self {
            _ if self.compares() => Ty::Bool,
            Binary::Complex => operands.complex(),
            _ => operands,
        }
    }

    /// The value that a fold by this operation starts from.
    pub fn identity(self, ty: Ty) -> f64 {
        match self {
            Binary::Mul | Binary::And => 1.0,
            Binary::Max if ty != Ty::Status => ty.round(f64::NEG_INFINITY),
            Binary::Min => ty.round(f64::INFINITY),
            _ => 0.0,
        }
    }

    /// The infix operator, if it is written as one.
    pub fn symbol(self) -> Option<&'static str> {
        Some(match self {
            Binary::Add => "+",
            Binary::Sub => "-",
            Binary::Mul => "*",
            Binary::Div => "/",
            Binary::Lt => "<",
            Binary::Le => "<=",
            Binary::Gt => ">",
            Binary::Ge => ">=",
            Binary::Eq => "==",
            Binary::Ne => "!=",
            Binary::And => "&",
            Binary::Or => "|",
            _ => return None,
        })
    }

    /// The name of the function.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}
