//! Loads long columns a strip at a time, inside the sweep that reads them.
//!
//! Staged whole, a tile of long systems is written to the L2 cache and read back. A strip stays in L1, and its
//! shuffles fill the time that the sweep spends waiting for its recurrence.

use std::slice;

use crate::ir::analyse::{accesses, statements};
use crate::ir::team::{Array, ArrayDecl, Axis, Expr, Kernel, Kind, SYSTEM, Stmt};
use crate::ir::{Counter, Index};

/// The fewest strips that make a sweep long.
const FEWEST_STRIPS: usize = 4;

/// Cuts each long sweep into strips of `height` steps.
pub(super) fn cut(kernel: &mut Kernel, height: usize) {
    let mut position = 0;
    while let Some(stmt) = kernel.body.get(position).cloned() {
        let (columns, mut pieces) = (swept_columns(kernel, &stmt, height), Vec::new());
        if let (Stmt::For { axis, body }, false) = (&stmt, columns.is_empty()) {
            let (trips, strip) = (axis.trips().offset() as usize, Counter(kernel.counters.len()));
            kernel.counters.push("strip".into());
            let (whole, odd) = (trips / height, trips % height);
            let mut piece = |first, rows| one_strip(kernel, (axis.counter, body), &columns, first, rows);
            let strips = Axis { counter: strip, start: 0.into(), end: whole.into() };
            pieces.push(Stmt::For { axis: strips, body: piece(&axis.start + strip * height, height) });
            pieces.extend((odd > 0).then(|| piece(&axis.end - odd, odd)).into_iter().flatten());
        } else {
            pieces.push(stmt);
        }
        let count = pieces.len();
        kernel.body.splice(position..=position, pieces);
        position += count;
        columns.iter().for_each(|(column, _)| read_by_entries(kernel, *column));
    }
}

/// The inputs of which step k of a long sweep reads row k + d and no other, each with its d. Whatever else reads
/// them reads a fixed entry.
fn swept_columns(kernel: &Kernel, stmt: &Stmt, height: usize) -> Vec<(Array, i64)> {
    let Stmt::For { axis, body } = stmt else { return Vec::new() };
    let long = axis.trips().as_constant().is_some_and(|trips| trips >= (FEWEST_STRIPS * height) as i64 - 2);
    if !long || statements(body).iter().any(|stmt| stmt.axis().is_some()) {
        return Vec::new();
    }
    let (inside, anywhere) = (accesses(body), accesses(&kernel.body));
    let swept = |decl: &ArrayDecl| {
        let (array, window) = (decl.array, decl.window.as_ref()?);
        let input = !kernel.signature.buffers[window.buffer].written && window.origin.mentions(SYSTEM);
        let rows =
            || inside.iter().filter(|access| access.array == array).map(|access| access.entry.map(|at| at.0));
        let row = rows().next()??;
        let shift = (row - axis.counter).as_constant()?;
        let (first, end) = ((&axis.start + shift).as_constant()?, (&axis.end + shift).as_constant()?);
        let moving =
            anywhere.iter().filter(|access| access.array == array && fixed_row(access.entry).is_none());
        (input
            && array.cols == 1
            && first >= 0
            && end <= array.rows as i64
            && rows().all(|other| other == Some(row))
            && moving.count() == rows().count())
        .then_some((array, shift))
    };
    kernel.arrays.iter().filter_map(swept).collect()
}

fn fixed_row(entry: Option<(&Index, &Index)>) -> Option<i64> {
    entry?.0.as_constant()
}

/// The steps from `first` on, which read a local copy of their `rows` of each column.
fn one_strip(
    kernel: &mut Kernel,
    (counter, body): (Counter, &[Stmt]),
    columns: &[(Array, i64)],
    first: Index,
    rows: usize,
) -> Vec<Stmt> {
    let (mut body, mut strip) = (body.to_vec(), Vec::new());
    for (column, shift) in columns {
        let from = part(kernel, *column, &(&first + *shift), rows);
        let to = declare(kernel, ArrayDecl { window: None, ..kernel.arrays[from.id].clone() });
        strip.push(Stmt::Copy { to, from });
        redirect(&mut body, *column, &mut |_| to.at(counter - &first, 0));
    }
    strip.push(Stmt::For { axis: Axis { counter, end: &first + rows, start: first }, body });
    strip
}

/// Gives each entry of a column that is still read a window of its own.
fn read_by_entries(kernel: &mut Kernel, column: Array) {
    let mut body = std::mem::take(&mut kernel.body);
    redirect(&mut body, column, &mut |row| part(kernel, column, row, 1).at(0, 0));
    kernel.body = body;
}

/// A window on some rows of another.
fn part(kernel: &mut Kernel, column: Array, first: &Index, rows: usize) -> Array {
    let mut decl = ArrayDecl { array: Array { rows, ..column }, ..kernel.arrays[column.id].clone() };
    decl.window.iter_mut().for_each(|window| window.origin = window.offset(first, &0.into()));
    declare(kernel, decl)
}

fn declare(kernel: &mut Kernel, mut decl: ArrayDecl) -> Array {
    decl.array.id = kernel.arrays.len();
    kernel.arrays.push(decl);
    kernel.arrays[kernel.arrays.len() - 1].array
}

/// Replaces each load from `column` by what `load` gives for its row.
fn redirect(block: &mut [Stmt], column: Array, load: &mut dyn FnMut(&Index) -> Expr) {
    fn within(expr: &mut Expr, column: Array, load: &mut dyn FnMut(&Index) -> Expr) {
        let operands = match &mut expr.kind {
            Kind::Load(array, row, _) if *array == column => return *expr = load(row),
            Kind::Unary(_, x) | Kind::Reciprocal(x) | Kind::Cast(x) => slice::from_mut(&mut **x),
            Kind::Binary(_, xs) => &mut xs[..],
            Kind::MulAdd(xs) | Kind::Select(xs) => &mut xs[..],
            _ => &mut [],
        };
        operands.iter_mut().for_each(|operand| within(operand, column, load));
    }
    for stmt in block {
        match stmt {
            Stmt::Let(_, value) | Stmt::Assign(_, value) | Stmt::Fetch { position: value, .. } => {
                within(value, column, load)
            }
            Stmt::Fold { value, .. } | Stmt::Store { value, .. } | Stmt::ArgMax { value, .. } => {
                within(value, column, load)
            }
            Stmt::If { then, otherwise, .. } => {
                [then, otherwise].into_iter().for_each(|block| redirect(block, column, load))
            }
            Stmt::For { body, .. } | Stmt::Parallel { body, .. } | Stmt::Repeat { body, .. } => {
                redirect(body, column, load)
            }
            Stmt::AsIndex { .. } | Stmt::PivotRank { .. } => unreachable!("no CPU schedule asks for it"),
            Stmt::Comment(_) | Stmt::Copy { .. } | Stmt::Lookup { .. } | Stmt::SwapRows { .. } => {}
        }
    }
}
