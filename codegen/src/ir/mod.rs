//! The two intermediate representations, and the scalars and indices that they share.
//!
//! The [`team`] IR says what one system's team of workers does and names no thread. A mapping lowers it to
//! the [`loops`] IR, where every lane, barrier and address is explicit and a printer has only to spell.

pub mod analyse;
mod build;
mod check;
mod index;
mod limits;
pub(crate) mod live;
pub mod loops;
mod operators;
mod print;
mod prove;
pub(crate) mod range;
mod scalar;
mod substitute;
pub mod team;

pub use build::{Builder, Span};
pub use index::{Atom, Counter, Index};
pub use limits::Limits;
pub use operators::Operand;
pub use scalar::{Binary, Failure, Ty, Unary};
