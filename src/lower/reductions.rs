//! Reductions that share a pass over their operands, where one team has the whole system.

use fusemat_codegen::ir::Builder;
use fusemat_codegen::ir::team::Expr;

use super::{Lowering, Value};
use crate::graph::{Id, Op};
use crate::teams::SMALL;

/// The most reductions in one pass, each of which takes registers.
const MOST_TOGETHER: usize = 4;

impl Lowering<'_> {
    /// The values of the reduction `first` and of those `pending` later ones that can join it, if it is large enough
    /// for a second pass to cost anything.
    pub(super) fn reduce_together(
        &self,
        b: &mut Builder,
        first: Id,
        pending: impl Fn(Id) -> bool,
    ) -> Vec<(Id, Value)> {
        let program = self.program;
        let reduction = |id: Id| match program[id].op {
            Op::Reduce(op) => Some((op, program[id].operands[0], program[program[id].operands[0]].ty.core)),
            _ => None,
        };
        let Some((.., core)) = reduction(first).filter(|(.., core)| core.stored() > SMALL) else {
            return Vec::new();
        };

        // A term is at hand if it is written already, or is a formula of such terms that would not be stored.
        let mut at_hand = vec![true; first];
        for (term, demand) in program.terms.iter().zip(&self.demand).skip(first) {
            let is_formula = term.op.is_elementwise() && *demand <= 1
                || matches!(term.op, Op::Fill { .. } | Op::Broadcast(_));
            at_hand.push(is_formula && term.operands.iter().all(|operand| at_hand[*operand]));
        }
        let join = |id: Id| {
            let (op, x, own) =
                reduction(id).filter(|_| pending(id) && self.scopes.of(id) == self.scopes.of(first))?;
            let total = || Expr::literal(own.ty, op.identity(own.ty));
            (own == core && at_hand[x]).then(|| (id, x, (b.var("total", total()), op)))
        };
        let members: Vec<_> = (first..program.terms.len()).filter_map(join).take(MOST_TOGETHER).collect();
        b.parallel("i", 0..core.rows, |b, i| {
            members.iter().for_each(|(_, x, total)| self.fold_row(b, *total, *x, &i.into()))
        });
        members.into_iter().map(|(id, _, (total, _))| (id, Value::Scalar(total.get()))).collect()
    }
}
