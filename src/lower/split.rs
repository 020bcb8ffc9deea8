//! Kernels in which several teams share a long system, each taking a run of its rows.
//!
//! Every team first redoes the small work, such as folding partial sums into a step length. Then one pass over
//! its rows computes all the long outputs and feeds all the reductions, so each operand is read once.

use fusemat_codegen::algorithms::Matrix;
use fusemat_codegen::ir::team::{Array, Expr, PART, Var};
use fusemat_codegen::ir::{Builder, Index};

use super::{Lowering, Value};
use crate::graph::{Binary, Core, Id, Op, Size};
use crate::teams::{Sharing, Split};

/// Up to this many entries of xᵀ·y are summed in registers.
const REGISTER_SUMS: usize = 32;
/// Rows go in blocks of about this many entries when a second loop reads them again, so that a cache holds them.
const BLOCK_ENTRIES: usize = 1 << 15;

/// A CPU's prefetcher follows this many rows at once at full speed, and 64 at half of it.
const FOLLOWED_ROWS: usize = 8;
const MOST_BLOCK_ROWS: usize = 1024;

/// One output of the pass over the rows.
enum Sink {
    Rows(Matrix),
    /// Partial results that are summed in registers, entry by entry.
    Sums(Matrix, Vec<Var>),
    /// A partial xᵀ·y, summed block by block with y kept for the block.
    Blocks {
        destination: Matrix,
        sums: Array,
        y: Array,
    },
}

impl Lowering<'_> {
    pub(super) fn split_systems(&mut self, b: &mut Builder, Split { rows, parts }: Split) {
        let program = self.program;
        // Lengths are arguments, so one kernel serves them all. Runs start on whole cache lines.
        let run = rows.div_ceil(parts);
        let run = if run > 64 { run.next_multiple_of(64) } else { run };
        self.signature.share_systems(b, parts);
        let [run_length, length] = [("run", run), ("rows", rows)]
            .map(|(name, n)| self.signature.argument(b, name, &[Size::new(n as i64)]));
        let (first, end) = ((PART * &run_length).lesser(&length), ((PART + 1) * run_length).lesser(length));

        let mut streamed = vec![false; program.terms.len()];
        for (id, term) in program.terms.iter().enumerate() {
            let computes =
                !term.operands.is_empty() && !term.op.is_view() && program.sharing(id) != Sharing::Redone;
            streamed[id] = computes || term.operands.iter().any(|operand| streamed[*operand]);
            if !streamed[id] {
                self.values[id] = self.define(b, id);
            }
        }
        let mut sinks: Vec<(Id, Sink)> = Vec::new();
        let widest = program
            .terms
            .iter()
            .filter(|term| term.ty.core.rows == rows)
            .map(|term| term.ty.core.stored_cols())
            .max();
        let hopping: Vec<Id> =
            (0..streamed.len()).filter(|id| streamed[*id] && self.hops_rows(*id)).collect();
        let block = if self.schedule.mapping.is_serial() && hopping.is_empty() {
            (BLOCK_ENTRIES / widest.unwrap_or(1).max(1)).clamp(FOLLOWED_ROWS, MOST_BLOCK_ROWS)
        } else {
            MOST_BLOCK_ROWS
        };
        for (position, &id) in program.outputs.iter().enumerate() {
            let destination = self.signature.destination(b, position);
            if !streamed[id] && program.sharing(id) == Sharing::Redone {
                b.branch([PART * -1], |b, first| {
                    if first {
                        self.store(b, destination, id);
                    }
                });
            } else {
                sinks.push((id, self.sink(b, id, destination, block)));
            }
        }

        if !hopping.is_empty() || sinks.iter().any(|(_, sink)| matches!(sink, Sink::Blocks { .. })) {
            b.sequence("block", (0, (&end - &first + block - 1) / block), |b, count| {
                let first = &first + count * block;
                let rows = (first.clone(), (first + block).lesser(&end));
                let ready: Vec<_> =
                    hopping.iter().map(|id| (*id, self.by_few_rows(b, *id, block, &rows))).collect();
                self.pass(b, (&streamed, &ready), &sinks, rows);
            });
        } else {
            self.pass(b, (&streamed, &[]), &sinks, (first, end));
        }
        for (_, sink) in &sinks {
            match sink {
                Sink::Rows(_) => {}
                Sink::Sums(destination, sums) => {
                    sums.iter().enumerate().for_each(|(k, sum)| destination.set(b, PART, k, *sum))
                }
                Sink::Blocks { destination, sums, .. } => {
                    b.parallel("j", 0..sums.cols, |b, j| destination.set(b, PART, j, sums.at(0, j)))
                }
            }
        }
    }

    fn sink(&self, b: &mut Builder, id: Id, destination: Matrix, block: usize) -> Sink {
        let (term, Core { ty, cols, .. }) = (&self.program[id], self.program[id].ty.core);
        let mut sums =
            |op: Binary| (0..cols).map(|_| b.var("partial", Expr::literal(ty, op.identity(ty)))).collect();
        match term.op {
            Op::PartialReduce { op, .. } => Sink::Sums(destination, sums(op)),
            // With x a transpose, its columns are what is adjacent in memory, and each can feed a register.
            Op::PartialProduct { .. }
                if cols == 1
                    || cols <= REGISTER_SUMS && self.program[term.operands[0]].op == Op::Transpose =>
            {
                Sink::Sums(destination, sums(Binary::Add))
            }
            Op::PartialProduct { .. } => {
                let sums = b.local("sums", ty, 1, cols);
                b.fill(sums, |_, _, _| Expr::literal(ty, 0.0));
                Sink::Blocks {
                    destination,
                    sums,
                    y: b.local("block", ty, block, self.program[term.operands[1]].ty.core.cols),
                }
            }
            _ => Sink::Rows(destination),
        }
    }

    /// Whether a term is xᵀ·v on a CPU, where each entry would visit more rows of x than can be followed.
    fn hops_rows(&self, id: Id) -> bool {
        let (term, program) = (&self.program[id], self.program);
        let (Op::Product, &[left, right]) = (&term.op, &term.operands[..]) else { return false };
        let (xt, v) = (program[left].ty.core, program[right].ty.core);
        self.schedule.mapping.is_serial()
            && program[left].op == Op::Transpose
            && xt.is_dense()
            && v.is_dense()
            && v.cols == 1
            && v.rows > 2 * FOLLOWED_ROWS
    }

    /// A block of such a product, to which a few rows of x are added at a time.
    fn by_few_rows(&self, b: &mut Builder, id: Id, block: usize, (first, end): &(Index, Index)) -> Array {
        let (xt, v) = (self.program[id].operands[0], self.program[id].operands[1]);
        let Core { ty, rows, .. } = self.program[v].ty.core;
        let sums = b.local("sums", ty, block, 1);
        let add = |b: &mut Builder, top: Index, count: usize, so_far: &dyn Fn(&Index) -> Expr| {
            b.parallel("i", (first, end), |b, i| {
                let sum =
                    b.reduce("sum", (Binary::Add, so_far(&(i - first))), (&top, &top + count), |b, k| {
                        self.entry_or_zero(b, xt, &i.into(), &k.into())
                            * self.entry_or_zero(b, v, &k.into(), &0.into())
                    });
                b.store(sums, i - first, 0, sum);
            })
        };
        let odd = (rows - 1) % FOLLOWED_ROWS + 1;
        add(b, 0.into(), odd, &|_| Expr::literal(ty, 0.0));
        b.sequence("group", 0..(rows - odd) / FOLLOWED_ROWS, |b, group| {
            add(b, group * FOLLOWED_ROWS + odd, FOLLOWED_ROWS, &|i| sums.at(i, 0))
        });
        sums
    }

    /// One pass over some rows, for which the values of the `ready` terms are stored already.
    fn pass(
        &mut self,
        b: &mut Builder,
        (streamed, ready): (&[bool], &[(Id, Array)]),
        sinks: &[(Id, Sink)],
        (first, end): (Index, Index),
    ) {
        let (program, formulas) = (self.program, self.values.clone());
        b.parallel("i", (&first, &end), |b, i| {
            let i = &i.into();
            // Within the pass, a vector is just its entry in this row.
            ready.iter().for_each(|(id, sums)| self.values[*id] = Value::Scalar(sums.at(i - &first, 0)));
            for (id, term) in
                program.terms.iter().enumerate().filter(|(id, _)| streamed[*id] && self.demand[*id] > 1)
            {
                let is_partial = matches!(term.op, Op::PartialReduce { .. } | Op::PartialProduct { .. });
                if term.ty.core.cols == 1 && !is_partial && !term.op.is_view() && term.op != Op::Gather {
                    let entry = self.entry_or_zero(b, id, i, &0.into());
                    self.values[id] = Value::Scalar(b.share(&self.name(id), entry));
                }
            }
            sinks.iter().for_each(|(id, sink)| self.feed(b, *id, sink, i, &first));
        });
        self.values = formulas;

        for (id, sink) in sinks {
            let Sink::Blocks { sums, y, .. } = *sink else { continue };
            let x = program[*id].operands[0];
            b.parallel("j", 0..program[x].ty.core.cols, |b, j| {
                b.parallel("c", 0..y.cols, |b, c| {
                    let at = j * y.cols + c;
                    let term = |b: &mut Builder, i: Index| {
                        self.entry_or_zero(b, x, &i, &j.into()) * y.at(i - &first, c)
                    };
                    let sum = b.reduce("sum", (Binary::Add, sums.at(0, &at)), (&first, &end), |b, i| {
                        term(b, i.into())
                    });
                    b.store(sums, 0, at, sum);
                });
            });
        }
    }

    /// Gives row `i` to one sink.
    fn feed(&self, b: &mut Builder, id: Id, sink: &Sink, i: &Index, first: &Index) {
        let (term, operands) = (&self.program[id], &self.program[id].operands);
        match (sink, &term.op) {
            (Sink::Rows(destination), _) => self.store_row(b, *destination, id, i),
            (Sink::Sums(_, sums), Op::PartialReduce { op, .. }) => {
                self.fold_row(b, (sums[0], *op), operands[0], i)
            }
            (Sink::Sums(_, sums), _) => {
                let mut row = |x: Id| -> Vec<Expr> {
                    let entry = |j: usize| {
                        let entry = self.entry_or_zero(b, x, i, &j.into());
                        b.share("entry", entry)
                    };
                    (0..self.program[x].ty.core.cols).map(entry).collect()
                };
                let (xs, ys) = (row(operands[0]), row(operands[1]));
                let products = xs.iter().flat_map(|x| ys.iter().map(|y| x.clone() * y.clone()));
                sums.iter().zip(products).for_each(|(sum, product)| b.fold(*sum, Binary::Add, product));
            }
            (Sink::Blocks { y, .. }, _) => self.along_row(b, self.program[operands[1]].ty.core, i, |b, c| {
                let entry = self.entry_or_zero(b, operands[1], i, c);
                b.store(*y, i - first, c, entry);
            }),
        }
    }
}
