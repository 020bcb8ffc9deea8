//! How much of a kernel an operation takes up.

use crate::graph::{Id, Op, Program};

/// The most that a kernel holds, in elementwise operations. It bounds the time to build one, and the depth of
/// the recursion that lowers it.
pub(super) const CAPACITY: usize = 320;
/// The most that the body of a loop on chip holds. Outside a kernel every system waits for the slowest of the whole
/// batch, and the state goes through memory at each step, which is worth a far longer build to avoid.
pub(super) const LOOP_CAPACITY: usize = 12 * CAPACITY;
/// What a product, reduction or routine counts for.
const HEAVY: usize = 6;

/// What reading an input counts for: a tile load is long-winded, and a GPU kernel takes only so many arguments.
const READ: usize = 3;

pub(super) fn is_heavy(op: &Op) -> bool {
    let free = matches!(
        op,
        Op::State { .. }
            | Op::AtStep { .. }
            | Op::Input(_)
            | Op::Constant { .. }
            | Op::Fill { .. }
            | Op::Eye { .. }
            | Op::Iota(_)
            | Op::AtTurn { .. }
    );
    !(free
        || op.is_member()
        || op.is_elementwise()
        || op.is_view()
        || matches!(op, Op::Block { .. } | Op::Gather | Op::Take))
}

pub(super) fn weight(program: &Program, id: Id) -> usize {
    let term = &program[id];
    let reads = term.operands.iter().filter(|operand| matches!(program[**operand].op, Op::Input(_))).count();
    READ * reads
        + match term.op {
            Op::Block { .. } => term.operands.len(),
            _ if term.op.is_member() => 0,
            _ if is_heavy(&term.op) => HEAVY,
            _ => term.operands.len().min(1),
        }
}
