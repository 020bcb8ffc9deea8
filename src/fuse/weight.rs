//! How much of a kernel an operation takes up.

use crate::graph::{Id, Op, Program};

/// The most that a kernel holds, in elementwise operations. It bounds the time to build one, and the depth of
/// the recursion that lowers it.
pub(super) const CAPACITY: usize = 320;
/// What a product, reduction or routine counts for.
const HEAVY: usize = 6;

/// What reading an input counts for: a tile load is long-winded, and a GPU kernel takes only so many arguments.
const READ: usize = 3;

pub(super) fn is_heavy(op: &Op) -> bool {
    let free = matches!(
        op,
        Op::State { .. }
            | Op::Project { .. }
            | Op::Input(_)
            | Op::Constant { .. }
            | Op::Fill { .. }
            | Op::Eye { .. }
    );
    !(free || op.is_elementwise() || op.is_view() || matches!(op, Op::Block { .. } | Op::Gather))
}

pub(super) fn weight(program: &Program, id: Id) -> usize {
    let term = &program[id];
    let reads = term.operands.iter().filter(|operand| matches!(program[**operand].op, Op::Input(_))).count();
    READ * reads
        + match term.op {
            Op::Block { .. } => term.operands.len(),
            Op::Project { .. } => 0,
            _ if is_heavy(&term.op) => HEAVY,
            _ => term.operands.len().min(1),
        }
}
