//! Kernels that fold a batch axis. The other batch axes are the kernel's systems.

use fusemat_codegen::ir::Builder;
use fusemat_codegen::ir::team::{Expr, PART};

use super::{Lowering, Value};
use crate::graph::{Binary, Id, Op, Size};

/// The entries of a core that one team sums, when there are enough to share out.
const PART_ENTRIES: usize = 1024;

impl Lowering<'_> {
    /// Writes a group whose outputs are all the term `id`, which folds `axis`, whole or in `parts`. All else is
    /// inputs and formulas.
    pub(super) fn fold_batch(
        &mut self,
        b: &mut Builder,
        id: Id,
        (op, axis): (Binary, usize),
        parts: Option<usize>,
    ) {
        let (group, core) = (self.signature.group, self.program[id].ty.core);
        let (program, operand) = (self.program, self.program[id].operands[0]);
        // Teams share the axis if it is folded in parts, and otherwise the rows of a large core.
        let teams = parts.unwrap_or((core.stored() / PART_ENTRIES).clamp(1, core.rows.max(1)));
        self.signature.share_systems(b, teams);
        let length = self.signature.argument(b, "length", &[Size::of(&[group.repeats()])]);
        let share = |length| (PART * &length / teams, (PART + 1) * length / teams);
        let (along, rows) = match parts {
            Some(_) => (share(length), (0.into(), core.rows.into())),
            None => ((0.into(), length), share(core.rows.into())),
        };

        let mut sources = Vec::new();
        for (id, term) in program.terms.iter().enumerate() {
            let Op::Input(input) = &term.op else { continue };
            let (mut strided, missing) =
                (input.strided.clone(), program[operand].ty.batch.len() - term.ty.batch.len());
            strided.strides.insert_many(0, vec![Size::new(0); missing]);
            sources.push((id, self.signature.along_axis(b, input.slot, &strided, term.ty.core, Some(axis))));
        }
        let first = b.kernel.signature.buffers.len() - group.destinations.len();
        for (buffer, strided) in (first..).zip(&group.destinations) {
            let destination = self.signature.along_axis(b, buffer, strided, core, parts.map(|_| axis));
            b.parallel("i", rows.clone(), |b, i| {
                b.parallel("j", 0..core.stored_cols(), |b, j| {
                    let identity = Expr::literal(core.ty, op.identity(core.ty));
                    let total = b.reduce("total", (op, identity), along.clone(), |b, k| {
                        for (id, source) in &sources {
                            self.values[*id] = Value::Along(source.clone(), k);
                        }
                        match &self.values[operand] {
                            // An input is summed as it is stored, even if that is by diagonals.
                            Value::Along(source, _) => source.array.at(k, source.offset(i, j)),
                            _ => self.entry_or_zero(b, operand, &i.into(), &j.into()),
                        }
                    });
                    b.store(destination.array, PART, destination.offset(i, j), total);
                });
            });
        }
    }
}
