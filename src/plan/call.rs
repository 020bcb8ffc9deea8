//! A step that calls precompiled routines on the CPU, in place of a generated kernel.

use super::traffic::traffic;
use crate::fuse::{Boundary, Buffer, BufferId};
use crate::graph::{Id, Op, Size};
use crate::lower::Group;

/// For each system, one routine of the library, or a factorisation and the routine that uses it.
pub struct LibraryCall {
    /// Beside the routines, it holds only inputs, views of them and members of tuples.
    pub group: Group,
    pub buffers: Vec<BufferId>,
    /// The terms of the expanded program that it computes.
    pub members: Vec<Id>,
    pub boundary: Boundary,
}

impl LibraryCall {
    pub fn name(&self) -> String {
        let routines = self.group.program.terms.iter().filter_map(|term| match term.op.bare() {
            Op::Routine(routine) => Some(routine.name()),
            Op::Product | Op::SymmetricProduct => Some("product"),
            _ => None,
        });
        format!("library_{}", routines.collect::<Vec<_>>().join("_"))
    }

    /// What stands in the place of generated code: a comment.
    pub fn source(&self) -> String {
        let formulas = self.group.program.formulas().into_iter().map(|line| format!("//   {line}\n"));
        format!(
            "// No code is generated. For each system, the library computes:\n{}",
            formulas.collect::<String>()
        )
    }

    pub fn systems(&self, extents: &[usize]) -> usize {
        Size::of(&self.group.batch).eval(extents) as usize
    }

    /// The arithmetic for the whole batch.
    pub fn flops(&self, extents: &[usize]) -> u64 {
        let program = &self.group.program;
        let each = (0..program.terms.len()).fold(0u64, |sum, id| sum.saturating_add(program.flops(id)));
        each.saturating_mul(self.systems(extents) as u64)
    }

    /// The traffic to main memory.
    pub fn bytes(&self, buffers: &[Buffer], extents: &[usize]) -> u64 {
        traffic(&self.group, &self.buffers, buffers, extents)
    }
}
