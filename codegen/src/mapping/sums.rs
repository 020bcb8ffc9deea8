//! Blocked summation. A running `f32` sum loses a digit for every tenfold length, and stalls after 2²⁴ terms, so a
//! long one becomes a sum of shorter sums.

use crate::Target;
use crate::ir::analyse::outer_folds;
use crate::ir::range::Ranges;
use crate::ir::team::{Axis, Expr, Kernel, Stmt, Var};
use crate::ir::{Binary, Counter, Ty};

/// The terms of an innermost sum.
pub(super) const BLOCK: usize = 4096;
/// The sums that each further level adds up.
const FAN_IN: usize = 64;

/// Cuts every long `f32` sum into blocks.
pub(crate) fn block_long_sums(kernel: &mut Kernel, target: Target) {
    let (ranges, mut body) = (Ranges::of(kernel), std::mem::take(&mut kernel.body));
    Blocker { kernel, ranges, on_cpu: matches!(target, Target::Cpu { .. }) }.visit(&mut body);
    kernel.body = body;
}

struct Blocker<'a> {
    kernel: &'a mut Kernel,
    ranges: Ranges,
    on_cpu: bool,
}

impl Blocker<'_> {
    fn visit(&mut self, block: &mut [Stmt]) {
        for stmt in block {
            stmt.blocks_mut().for_each(|nested| self.visit(nested));
            let Stmt::Parallel { axis, body } = stmt else { continue };
            let sizes = self.block_sizes(axis);
            if !sizes.is_empty() && !sums(body).is_empty() {
                *stmt = self.blocked(axis.clone(), std::mem::take(body), &sizes);
            }
        }
    }

    /// The terms in a block of each level, innermost first.
    fn block_sizes(&self, axis: &Axis) -> Vec<usize> {
        match self.ranges.width(axis) {
            // A length that comes at launch is one team's share. On a GPU, 10⁵ threads have a sum each.
            usize::MAX => Vec::from_iter(self.on_cpu.then_some(BLOCK)),
            width => std::iter::successors(Some(BLOCK), |size| size.checked_mul(FAN_IN))
                .take_while(|size| *size < width / 2)
                .collect(),
        }
    }

    fn blocked(&mut self, axis: Axis, mut body: Vec<Stmt>, sizes: &[usize]) -> Stmt {
        let Some((&size, smaller)) = sizes.split_last() else { return Stmt::Parallel { axis, body } };
        self.kernel.counters.push("block".into());
        let counter = Counter(self.kernel.counters.len() - 1);
        let blocks = Axis { counter, start: 0.into(), end: (axis.trips() + (size - 1)) / size };
        let start = &axis.start + counter * size;
        let terms = Axis { counter: axis.counter, end: (&start + size).lesser(&axis.end), start };

        let (mut before, mut after) = (Vec::new(), Vec::new());
        for total in sums(&body) {
            self.kernel.vars.push("block_sum".into());
            let part = Var { id: self.kernel.vars.len() - 1, ..total };
            redirect(&mut body, total, part);
            before.push(Stmt::Let(part, Expr::literal(part.ty, 0.0)));
            after.push(Stmt::Fold { var: total, op: Binary::Add, value: part.get() });
        }
        let body = [before, vec![self.blocked(terms, body, smaller)], after].concat();
        // A GPU's threads must share each block, so that they load adjacent terms.
        if self.on_cpu { Stmt::Parallel { axis: blocks, body } } else { Stmt::For { axis: blocks, body } }
    }
}

/// The `f32` sums that a loop's body adds to.
fn sums(body: &[Stmt]) -> Vec<Var> {
    let folds = outer_folds(body).into_iter();
    folds.filter(|(var, op)| var.ty == Ty::F32 && *op == Binary::Add).map(|(var, _)| var).collect()
}

fn redirect(block: &mut [Stmt], from: Var, to: Var) {
    for stmt in block {
        match stmt {
            Stmt::Fold { var, .. } if *var == from => *var = to,
            _ => stmt.blocks_mut().for_each(|nested| redirect(nested, from, to)),
        }
    }
}
