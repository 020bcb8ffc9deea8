//! What drawing the kernels starts from, and what it gives.

use super::Boundary;
use super::loops::Loops;
use super::teamwork::Teamwork;
use crate::graph::{Batch, Id, Program};

/// A program to draw the kernels of.
#[derive(Clone, Copy)]
pub(super) struct Sheet<'a> {
    pub program: &'a Program,
    pub loops: &'a Loops,
    /// The terms that must be stored.
    pub is_root: &'a [bool],
    pub fusion: bool,
}

/// The operations of one kernel, or one launched loop.
pub(super) struct Cluster {
    pub batch: Batch,
    pub members: Vec<Id>,
    /// Those of them that go to memory.
    pub stored: Vec<Id>,
    pub boundary: Boundary,
    pub teamwork: Teamwork,
    /// The launched loop that it is a step of.
    pub scope: Option<Id>,
    pub depth: usize,
    /// The weight of its members.
    pub load: usize,
    /// The weight of its loops' bodies, which is no part of its load.
    pub bodies: usize,
}
