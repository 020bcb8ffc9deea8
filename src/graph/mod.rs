//! Operations, their types and what is known of their values.
//!
//! An expression has two forms. Users build [`Node`]s, which share structure and hold data. [`capture`] turns
//! those into a [`Program`], a flat list that holds slots where the nodes hold data and symbols where they hold
//! batch extents. Every later stage reads and writes programs, and a program is the key of the plan cache.
//!
//! Here every value is a batch of matrices: a vector is a column and a scalar is 1×1. Ranks are the DSL's concern.

mod bodies;
mod bounds;
mod capture;
pub mod cost;
mod data;
mod describe;
mod elements;
mod facts;
mod formula;
mod infer;
mod loops;
mod method;
mod node;
mod offsets;
mod op;
mod program;
mod restride;
mod scopes;
pub mod sparse;
mod strided;
mod types;
mod verify;
mod walk;

pub use bodies::Bodies;
pub use bounds::is_within;
pub use capture::{Bindings, capture};
pub use data::{Data, Home, HostData, Leaf};
pub use describe::{Access, Batching, Linearity, Stage};
pub use facts::{Facts, Structure};
pub use loops::Roles;
pub use method::{Algorithm, Method};
pub use node::{Node, Payload};
pub use offsets::lift_offsets;
pub use op::{Course, Input, Iota, Krylov, KrylovMethod, Loop, LoopId, MatrixFunction, Op};
pub use program::{Id, Program, Results, Term, Writer};
pub use scopes::Scopes;
pub use strided::Strided;
pub use types::{Batch, Extent, MAX_AXES, MAX_SIDE, SHORT_AXIS, Size, Type};
pub use walk::{fold, substitute, unkeyed};

pub use fusemat_codegen::BatchClass;
pub use fusemat_codegen::algorithms::{Band, Core, Routine};
pub use fusemat_codegen::ir::{Binary, Ty, Unary};
