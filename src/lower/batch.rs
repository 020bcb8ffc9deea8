//! Kernels that fold a batch axis. The other batch axes are the kernel's systems.

use fusemat_codegen::ir::team::{Expr, PART};
use fusemat_codegen::ir::{Builder, Counter, Index};

use super::signature::{AlongAxis, Offsets};
use super::{Lowering, Value};
use crate::graph::{Binary, Id, Op, Size, Strided, Term};

/// The entries of a core that one team sums, when there are enough to share out.
const PART_ENTRIES: usize = 1024;

/// What a fold reads, at any position along its axis.
enum Source {
    Input(AlongAxis),
    /// Its offsets at position 0, and their stride.
    Iota((Offsets, Index)),
}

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
        let operand = self.program[id].operands[0];
        // Teams share the axis if it is folded in parts, and otherwise the rows of a large core.
        let teams = parts.unwrap_or((core.stored() / PART_ENTRIES).clamp(1, core.rows.max(1)));
        self.signature.share_systems(b, teams);
        let length = self.signature.argument(b, "length", &[Size::of(&[group.repeats()])]);
        let share = |length| (PART * &length / teams, (PART + 1) * length / teams);
        let (along, rows) = match parts {
            Some(_) => (share(length), (0.into(), core.rows.into())),
            None => ((0.into(), length), share(core.rows.into())),
        };

        let sources = self.sources(b, operand, axis);
        let first = b.kernel.signature.buffers.len() - group.destinations.len();
        for (buffer, strided) in (first..).zip(&group.destinations) {
            let destination = self.signature.along_axis(b, buffer, strided, core, parts.map(|_| axis));
            b.parallel("i", rows.clone(), |b, i| {
                b.parallel("j", 0..core.stored_cols(), |b, j| {
                    let identity = Expr::literal(core.ty, op.identity(core.ty));
                    let total = b.reduce("total", (op, identity), along.clone(), |b, k| {
                        self.move_to(&sources, k);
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

    /// Writes a group whose outputs are all the scatter `id`. Each team adds its run of the values in order, into a
    /// target of its own, so that bits repeat.
    pub(super) fn scatter(&mut self, b: &mut Builder, id: Id, (op, len): (Binary, usize), parts: usize) {
        let (program, group, core) = (self.program, self.signature.group, self.program[id].ty.core);
        let &[values, index] = &program[id].operands[..] else { unreachable!("a scatter has two operands") };
        let Op::Input(index) = &program[index].op else { unreachable!("its index is in memory") };
        let axis = index.ty.batch.len() - 1;
        self.signature.share_systems(b, parts);
        let length = self.signature.argument(b, "length", &[Size::of(&[group.repeats()])]);
        let (offsets, stride) = self.signature.offsets_along(b, index.strided.clone(), axis);
        let sources = self.sources(b, values, axis);

        let totals = b.local("totals", core.ty, len * core.stored(), 1);
        let at = |position: Counter, i: Counter, j: Counter| (position * core.rows + i) * core.cols + j;
        let each_entry = |b: &mut Builder, body: &mut dyn FnMut(&mut Builder, Counter, Counter)| {
            b.parallel("i", 0..core.rows, |b, i| b.parallel("j", 0..core.cols, |b, j| body(b, i, j)))
        };
        b.fill(totals, |_, _, _| Expr::literal(core.ty, op.identity(core.ty)));
        b.sequence("k", (PART * &length / parts, (PART + 1) * length / parts), |b, k| {
            self.move_to(&sources, k);
            let position = b.lookup("position", index.slot, &offsets.origin + k * stride);
            b.branch([position.into(), Index::from(len) - 1 - position], |b, in_range| {
                if in_range {
                    each_entry(b, &mut |b, i, j| {
                        let value = self.entry_or_zero(b, values, &i.into(), &j.into());
                        b.store(
                            totals,
                            at(position, i, j),
                            0,
                            totals.at(at(position, i, j), 0).binary(op, value),
                        );
                    });
                }
            });
        });
        let first = b.kernel.signature.buffers.len() - group.destinations.len();
        for (buffer, mut strided) in (first..).zip(group.destinations.clone()) {
            if parts > 1 {
                // The parts count as one axis with the positions, since only a fold reads them.
                strided.strides.remove(axis);
            }
            let destination = self.signature.along_axis(b, buffer, &strided, core, Some(axis));
            b.parallel("position", 0..len, |b, position| {
                each_entry(b, &mut |b, i, j| {
                    let total = totals.at(at(position, i, j), 0);
                    b.store(destination.array, PART * len + position, destination.offset(i, j), total)
                })
            });
        }
    }

    /// The inputs and iotas that `operand` is made of, along one of its batch axes.
    fn sources(&mut self, b: &mut Builder, operand: Id, axis: usize) -> Vec<(Id, Source)> {
        let program = self.program;
        let source = |(id, term): (Id, &Term)| {
            let widened = |strided: &Strided| {
                let (mut strided, missing) =
                    (strided.clone(), program[operand].ty.batch.len() - term.ty.batch.len());
                strided.strides.insert_many(0, vec![Size::new(0); missing]);
                strided
            };
            let source = match &term.op {
                Op::Input(input) => Source::Input(self.signature.along_axis(
                    b,
                    input.slot,
                    &widened(&input.strided),
                    term.ty.core,
                    Some(axis),
                )),
                Op::Iota(iota) => Source::Iota(self.signature.offsets_along(b, widened(&iota.strided), axis)),
                _ => return None,
            };
            Some((id, source))
        };
        program.terms.iter().enumerate().filter_map(source).collect()
    }

    fn move_to(&mut self, sources: &[(Id, Source)], k: Counter) {
        for (id, source) in sources {
            self.values[*id] = match source {
                Source::Input(window) => Value::Along(window.clone(), k),
                Source::Iota((offsets, stride)) => {
                    let mut offsets = offsets.clone();
                    offsets.origin = offsets.origin + k * stride;
                    Value::Offsets(offsets)
                }
            };
        }
    }
}
