//! Products in patches: a thread sums several entries at once in registers, and each operand that it loads serves several.
//!
//! A thread's rows are adjacent. Its columns lie far apart, so that adjacent threads stay on adjacent entries.

use std::collections::HashMap;

use crate::ir::range::Ranges;
use crate::ir::team::{Axis, Expr, Kernel, Kind, Stmt, Var};
use crate::ir::{Counter, Index, Ty};
use crate::schedule::gpu::{NARROW, WARP};

/// Cuts each product that is wider than a warp into patches of so many rows and columns.
pub(super) fn sum_in_patches(kernel: &mut Kernel, sides: [usize; 2]) {
    let (ranges, body) = (Ranges::of(kernel), std::mem::take(&mut kernel.body));
    kernel.body = Patcher { kernel, ranges, sides }.block(body);
}

struct Patcher<'a> {
    kernel: &'a mut Kernel,
    ranges: Ranges,
    sides: [usize; 2],
}

/// What the loops' names stand for in one entry of a patch.
#[derive(Clone, Default)]
struct Entry {
    counters: HashMap<Counter, Index>,
    vars: HashMap<Var, Var>,
}

/// The loads that the entries of a patch have made so far in one step of their sums.
type Loaded = HashMap<(usize, Index, Index), Var>;

impl Entry {
    fn index(&self, index: &Index) -> Index {
        index.substitute(|counter| self.counters.get(&counter).cloned())
    }

    fn var(&self, var: Var) -> Var {
        self.vars.get(&var).copied().unwrap_or(var)
    }
}

impl Patcher<'_> {
    fn block(&mut self, block: Vec<Stmt>) -> Vec<Stmt> {
        let mut out = Vec::new();
        for mut stmt in block {
            if let Some((rows, cols, body)) = self.product(&stmt) {
                self.nests(rows, cols, body, &mut out);
                continue;
            }
            if let Stmt::For { body, .. } | Stmt::Repeat { body, .. } = &mut stmt {
                *body = self.block(std::mem::take(body));
            }
            out.push(stmt);
        }
        out
    }

    /// The axes and body of a rectangle of entries that each sum over one range.
    fn product<'s>(&self, stmt: &'s Stmt) -> Option<(&'s Axis, &'s Axis, &'s [Stmt])> {
        let Stmt::Parallel { axis: rows, body } = stmt else { return None };
        let [Stmt::Parallel { axis: cols, body }] = &body[..] else { return None };
        let sums = |stmt: &Stmt| match stmt {
            Stmt::Parallel { axis, body } => {
                let alike = !axis.mentions(rows.counter) && !axis.mentions(cols.counter);
                alike
                    && self.ranges.width(axis) > NARROW
                    && body.iter().all(|s| matches!(s, Stmt::Let(..) | Stmt::Fold { .. }))
            }
            _ => false,
        };
        let plain = body.iter().all(|stmt| sums(stmt) || matches!(stmt, Stmt::Let(..) | Stmt::Store { .. }));
        let wide = self.ranges.width(cols) > WARP && self.ranges.width(rows) >= WARP;
        (plain && wide && body.iter().any(sums) && !cols.mentions(rows.counter)).then_some((rows, cols, body))
    }

    /// Emits the whole patches, then the odd rows below them, then the odd columns on their right.
    fn nests(&mut self, rows: &Axis, cols: &Axis, body: &[Stmt], out: &mut Vec<Stmt>) {
        let [high, wide] = self.sides;
        let (down, across) = (rows.trips() / high, cols.trips() / wide);
        let (low_edge, right_edge) = (&rows.start + &down * high, &cols.start + &across * wide);
        let regions = [
            ([&rows.start, &cols.start], [down, across.clone()], [high, wide]),
            ([&low_edge, &cols.start], [rows.trips() % high, across], [1, wide]),
            ([&rows.start, &right_edge], [rows.trips(), cols.trips() % wide], [1, 1]),
        ];
        for ([top, left], [down, across], [high, wide]) in regions {
            if [&down, &across].iter().any(|trips| trips.as_constant() == Some(0)) {
                continue;
            }
            let [i, j] = [rows, cols].map(|axis| self.counter_like(axis.counter));
            let entry = |k: usize| Entry {
                counters: [
                    (rows.counter, top + i * high + k / wide),
                    (cols.counter, left + j + &across * (k % wide)),
                ]
                .into(),
                vars: HashMap::new(),
            };
            let body = self.jam(body, &mut (0..high * wide).map(entry).collect::<Vec<_>>(), false);
            let each =
                |counter, end, body| Stmt::Parallel { axis: Axis { counter, start: 0.into(), end }, body };
            out.push(each(i, down, vec![each(j, across, body)]));
        }
    }

    /// Emits each statement for all the entries in turn. A sum stores nothing, so inside one they can share loads.
    fn jam(&mut self, block: &[Stmt], entries: &mut [Entry], in_sum: bool) -> Vec<Stmt> {
        let (mut out, mut loaded) = (Vec::new(), (in_sum && entries.len() > 1).then(Loaded::new));
        for stmt in block {
            if let Stmt::Parallel { axis, body } = stmt {
                let counter = self.counter_like(axis.counter);
                entries.iter_mut().for_each(|entry| entry.counters.extend([(axis.counter, counter.into())]));
                out.push(Stmt::Parallel {
                    axis: Axis { counter, ..axis.clone() },
                    body: self.jam(body, entries, true),
                });
                continue;
            }
            for entry in entries.iter_mut() {
                let mut copy = stmt.clone();
                if let Stmt::Let(_, value) | Stmt::Fold { value, .. } | Stmt::Store { value, .. } = &mut copy
                {
                    self.rename(value, entry, &mut loaded, &mut out);
                }
                match &mut copy {
                    Stmt::Let(var, _) => {
                        let own = self.var(self.kernel.vars[var.id].clone(), var.ty);
                        entry.vars.insert(std::mem::replace(var, own), own);
                    }
                    Stmt::Fold { var, .. } => *var = entry.var(*var),
                    Stmt::Store { row, col, .. } => (*row, *col) = (entry.index(row), entry.index(col)),
                    _ => unreachable!("a product holds nothing else"),
                }
                out.push(copy);
            }
        }
        out
    }

    fn rename(&mut self, expr: &mut Expr, entry: &Entry, loaded: &mut Option<Loaded>, out: &mut Vec<Stmt>) {
        let operands: &mut [Expr] = match &mut expr.kind {
            Kind::Literal(_) | Kind::Constant(_) => return,
            Kind::Var(var) => return *var = entry.var(*var),
            Kind::Index(index) => return *index = entry.index(index),
            Kind::Load(array, row, col) => {
                let (array, row, col) = (*array, entry.index(row), entry.index(col));
                *expr = array.at(&row, &col);
                if let Some(loaded) = loaded {
                    let declare = || {
                        let var = self.var(format!("{}_entry", self.kernel.arrays[array.id].name), array.ty);
                        out.push(Stmt::Let(var, expr.clone()));
                        var
                    };
                    *expr = loaded.entry((array.id, row, col)).or_insert_with(declare).get();
                }
                return;
            }
            _ => expr.operands_mut(),
        };
        operands.iter_mut().for_each(|operand| self.rename(operand, entry, loaded, out));
    }

    fn counter_like(&mut self, counter: Counter) -> Counter {
        self.kernel.counters.push(self.kernel.counters[counter.0].clone());
        Counter(self.kernel.counters.len() - 1)
    }

    fn var(&mut self, name: String, ty: Ty) -> Var {
        self.kernel.vars.push(name);
        Var { id: self.kernel.vars.len() - 1, ty }
    }
}
