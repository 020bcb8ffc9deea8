//! The bytes that a kernel or a library call moves to and from main memory.

use crate::fuse::{Buffer, BufferId};
use crate::graph::Op;
use crate::lower::Group;

/// All that a group writes to its `own` buffers, and what it reads from them, once however many systems read it.
pub(super) fn traffic(group: &Group, own: &[BufferId], buffers: &[Buffer], extents: &[usize]) -> u64 {
    let mut seen = vec![0i64; own.len()];
    for (seen, output) in seen[own.len() - group.destinations.len()..].iter_mut().zip(&group.program.outputs)
    {
        *seen = group.program[*output].ty.bytes().eval(extents);
    }
    for term in &group.program.terms {
        if let Op::Input(input) = &term.op {
            seen[input.slot] = seen[input.slot].saturating_add(input.ty.bytes().eval(extents));
        }
    }
    let moved = own.iter().zip(seen).map(|(buffer, seen)| buffers[*buffer].bytes.eval(extents).min(seen));
    moved.fold(0, |sum, bytes| sum.saturating_add(bytes as u64))
}
