//! One entry of a web of elementwise operations, with each shared part computed once and each rounded as written.

use std::collections::BTreeMap;

use fusemat_codegen::ir::team::Expr;
use fusemat_codegen::ir::{Builder, Index};

use super::{Lowering, Value};
use crate::graph::{Binary, Id, Op, Ty, Unary};

impl Lowering<'_> {
    pub(super) fn elementwise(&self, b: &mut Builder, root: Id, i: &Index, j: &Index) -> Option<Expr> {
        // Operands in the root's band need no test of their own, and so belong to its web.
        let in_web = |id: Id| {
            let (term, own) = (&self.program[id], self.program[root].ty.core);
            let alike =
                (term.ty.core.rows, term.ty.core.cols, term.ty.core.band) == (own.rows, own.cols, own.band);
            id == root || matches!(self.values[id], Value::Formula) && term.op.is_elementwise() && alike
        };
        let mut uses = BTreeMap::from([(root, 1)]);
        let mut next = Some(root);
        while let Some(id) = next {
            let operands = self.program[id].operands.iter().filter(|_| in_web(id));
            operands.for_each(|operand| *uses.entry(*operand).or_insert(0) += 1);
            next = uses.range(..id).next_back().map(|(id, _)| *id);
        }

        let mut entries: BTreeMap<Id, Option<Expr>> = BTreeMap::new();
        for (&id, &count) in &uses {
            let mut take = |operand: &Id| {
                if uses[operand] > 1 { entries[operand].clone() } else { entries.remove(operand)? }
            };
            let entry = match in_web(id) {
                true => self.apply(b, id, self.program[id].operands.iter().map(&mut take).collect()),
                false => self.entry(b, id, i, j),
            };
            entries.insert(
                id,
                if count > 1 { entry.map(|entry| b.share(&self.name(id), entry)) } else { entry },
            );
        }
        entries.remove(&root)?
    }

    fn apply(&self, b: &mut Builder, id: Id, entries: Vec<Option<Expr>>) -> Option<Expr> {
        let (term, mut entries) = (&self.program[id], entries.into_iter());
        let [x, y, z] = [(); 3].map(|()| entries.next().flatten());
        let or_zero = |entry: Option<Expr>, k: usize| {
            entry.unwrap_or(Expr::literal(self.program[term.operands[k]].ty.core.ty, 0.0))
        };
        Some(match (&term.op, x, y) {
            (Op::Binary(Binary::Add), None, only) | (Op::Binary(Binary::Add | Binary::Sub), only, None) => {
                only?
            }
            (Op::Binary(Binary::Sub), None, only) => only?.unary(Unary::Neg),
            (Op::Binary(Binary::Mul), x, y) => x? * y?,
            (Op::Binary(op), x, y) => or_zero(x, 0).binary(*op, or_zero(y, 1)),
            (Op::Unary(op), x, _) => or_zero(x, 0).unary(*op),
            (Op::Cast(Ty::Int), Some(x), _) if x.ty.is_real() => {
                // As Rust's `as`. In C a number out of range has no defined result.
                let (x, edge) = (b.share("real", x), -f64::from(i32::MIN));
                let within = x.clone().abs().lt(edge).select(x.clone(), 0.0).cast(Ty::Int);
                let [most, least] = [i32::MAX, i32::MIN].map(|end| Expr::literal(Ty::Int, end.into()));
                x.clone()
                    .binary(Binary::Ge, edge)
                    .select(most, x.binary(Binary::Le, -edge).select(least, within))
            }
            (Op::Cast(ty), x, _) => x?.cast(*ty),
            (Op::Select { .. }, mask, then) => or_zero(mask, 0).select(or_zero(then, 1), or_zero(z, 2)),
            (op, ..) => unreachable!("{op:?} is described as elementwise, and has no formula"),
        })
    }
}
