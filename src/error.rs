//! Errors, which stop a call, and failures, which stop one system.

use std::fmt;
use std::sync::Arc;

use fusemat_codegen::ir::Failure as Code;

/// The result of a call that can go wrong.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call gave no answer. The message names the cause and, for a mistake in an expression, your line.
#[derive(Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes that do not fit together, or an index out of range.
    Shape,
    /// Another argument that makes no sense, such as a placeholder to evaluate.
    Argument,
    /// Some systems failed. [`Device::eval_partial`](crate::Device::eval_partial) gives the others.
    Failed,
    /// A size past a stated limit, or more memory than there is.
    Limit,
    /// A device, driver or compiler that is missing or has gone wrong.
    Device,
    /// A file that cannot be read.
    Io,
    /// A file whose contents are malformed.
    Format,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error { kind, message: message.to_string().into() }
    }

    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// Shows the message as it reads, since this is what `?` in `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

/// Why one system has no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FailureKind {
    /// A solve, inverse or least-squares fit met a pivot that is exactly zero.
    Singular,
    /// A Cholesky factorisation met a pivot that is not positive.
    NotPositiveDefinite,
    /// A pivot is NaN or infinite, or such a value entered a routine that cannot carry it.
    NotFinite,
    /// A Krylov solver cannot go on.
    Breakdown,
    /// An iteration ran out of steps.
    NotConverged,
    /// An index is negative or too large, a fit starts outside its bounds, or the times of an ODE do not rise.
    OutOfRange,
}

impl FailureKind {
    const ALL: [FailureKind; 6] = [
        Self::Singular,
        Self::NotPositiveDefinite,
        Self::NotFinite,
        Self::Breakdown,
        Self::NotConverged,
        Self::OutOfRange,
    ];

    /// The number that stands for this kind in a kernel.
    pub(crate) fn code(self) -> u8 {
        (match self {
            Self::Singular => Code::Singular,
            Self::NotPositiveDefinite => Code::NotPositiveDefinite,
            Self::NotFinite => Code::NotFinite,
            Self::Breakdown => Code::Breakdown,
            Self::NotConverged => Code::NotConverged,
            Self::OutOfRange => Code::OutOfRange,
        }) as u8
    }

    pub(crate) fn from_code(code: u8) -> Option<FailureKind> {
        Self::ALL.into_iter().find(|kind| kind.code() == code)
    }
}

impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Singular => "singular",
            Self::NotPositiveDefinite => "not positive definite",
            Self::NotFinite => "not finite",
            Self::Breakdown => "broken down",
            Self::NotConverged => "not converged",
            Self::OutOfRange => "out of range",
        })
    }
}
