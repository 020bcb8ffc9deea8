//! Questions that mappings ask of the team IR: what a block touches, and how much work it is.

use super::team::{Array, ArrayDecl, Axis, Expr, Kernel, Kind, SYSTEM, SYSTEMS, Stmt, Var};
use super::{Atom, Binary, Counter, Index, Ty};

/// The entries of a system from which its interleaving with others decides how it is best moved.
const LONG_INTERLEAVED: usize = 32;

/// One mention of an array.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    /// The array.
    pub array: Array,
    /// The row and column, or `None` for a copy, a row swap or the ranks of a search.
    pub entry: Option<(&'a Index, &'a Index)>,
    /// Whether it is written.
    pub writes: bool,
}

impl Stmt {
    /// The blocks nested in this statement.
    pub fn blocks(&self) -> impl Iterator<Item = &[Stmt]> {
        let blocks: [&[Stmt]; 2] = match self {
            Stmt::If { then, otherwise, .. } => [then, otherwise],
            Stmt::For { body, .. } | Stmt::Parallel { body, .. } | Stmt::Repeat { body, .. } => [body, &[]],
            _ => [&[], &[]],
        };
        blocks.into_iter()
    }

    /// The same, to be changed.
    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut [Stmt]> {
        let blocks: [&mut [Stmt]; 2] = match self {
            Stmt::If { then, otherwise, .. } => [then, otherwise],
            Stmt::For { body, .. } | Stmt::Parallel { body, .. } | Stmt::Repeat { body, .. } => {
                [body, &mut []]
            }
            _ => [&mut [], &mut []],
        };
        blocks.into_iter()
    }

    /// The axis that this statement runs along, if it is a loop or a search.
    pub fn axis(&self) -> Option<&Axis> {
        match self {
            Stmt::For { axis, .. }
            | Stmt::Parallel { axis, .. }
            | Stmt::Repeat { axis, .. }
            | Stmt::ArgMax { axis, .. }
            | Stmt::PivotRank { axis, .. } => Some(axis),
            _ => None,
        }
    }

    /// The expression that this statement itself evaluates.
    pub fn value(&self) -> Option<&Expr> {
        match self {
            Stmt::Let(_, value) | Stmt::Assign(_, value) | Stmt::Fetch { position: value, .. } => Some(value),
            Stmt::Fold { value, .. } | Stmt::Store { value, .. } | Stmt::ArgMax { value, .. } => Some(value),
            Stmt::AsIndex { value, .. } | Stmt::PivotRank { value, .. } => Some(value),
            _ => None,
        }
    }
}

impl Axis {
    /// The number of iterations.
    pub fn trips(&self) -> Index {
        &self.end - &self.start
    }

    /// Whether the range depends on `counter`.
    pub fn mentions(&self, counter: Counter) -> bool {
        self.start.mentions(counter) || self.end.mentions(counter)
    }
}

/// Every statement of a block at any depth, each before those nested in it.
pub fn statements(block: &[Stmt]) -> Vec<&Stmt> {
    let mut all = Vec::new();
    let mut pending: Vec<&Stmt> = block.iter().rev().collect();
    while let Some(stmt) = pending.pop() {
        all.push(stmt);
        let nested = pending.len();
        pending.extend(stmt.blocks().flatten());
        pending[nested..].reverse();
    }
    all
}

/// Every mention of an array in a block, in order.
pub fn accesses(block: &[Stmt]) -> Vec<Access<'_>> {
    let mut all = Vec::new();
    for stmt in statements(block) {
        if let Some(value) = stmt.value() {
            value.visit(&mut |expr| {
                if let Kind::Load(array, row, col) = &expr.kind {
                    all.push(Access { array: *array, entry: Some((row, col)), writes: false });
                }
            });
        }
        let whole = |array, writes| Access { array, entry: None, writes };
        match stmt {
            Stmt::Store { array, row, col, .. } => {
                all.push(Access { array: *array, entry: Some((row, col)), writes: true });
            }
            Stmt::PivotRank { ranks, .. } => all.push(whole(*ranks, false)),
            Stmt::Copy { to, from } => all.extend([whole(*from, false), whole(*to, true)]),
            Stmt::SwapRows { spans, .. } => {
                all.extend(spans.iter().flat_map(|span| [whole(span.array, false), whole(span.array, true)]));
            }
            _ => {}
        }
    }
    all
}

/// Whether any index of a block depends on `counter`, or the place of any window that it touches.
pub(crate) fn mentions(kernel: &Kernel, block: &[Stmt], counter: Counter) -> bool {
    let in_access = |access: &Access| {
        let origin = kernel.arrays[access.array.id].window.as_ref().map(|window| &window.origin);
        let entry = access.entry.into_iter().flat_map(|(row, col)| [row, col]);
        entry.chain(origin).any(|index| index.mentions(counter))
    };
    let in_stmt = |stmt: &Stmt| {
        let own: Vec<&Index> = match stmt {
            Stmt::Lookup { at, .. } | Stmt::PivotRank { first: at, .. } => vec![at],
            Stmt::Fetch { at, stride, .. } => vec![at, stride],
            Stmt::If { tests, .. } => tests.iter().collect(),
            Stmt::SwapRows { row, end, spans, .. } => {
                spans.iter().flat_map(|span| [&span.start, &span.end]).chain([row, end]).collect()
            }
            _ => Vec::new(),
        };
        let mut found = own.iter().any(|index| index.mentions(counter));
        if let Some(value) = stmt.value() {
            value.visit(&mut |expr| {
                found |= matches!(&expr.kind, Kind::Index(index) if index.mentions(counter))
            });
        }
        found || stmt.axis().is_some_and(|axis| axis.mentions(counter))
    };
    accesses(block).iter().any(in_access) || statements(block).into_iter().any(in_stmt)
}

/// The variables declared outside a block that it folds into.
pub fn outer_folds(block: &[Stmt]) -> Vec<(Var, Binary)> {
    let (mut declared, mut folds) = (Vec::new(), Vec::new());
    for stmt in statements(block) {
        match stmt {
            Stmt::Let(var, _) => declared.push(*var),
            Stmt::Fold { var, op, .. } if !declared.contains(var) && !folds.contains(&(*var, *op)) => {
                folds.push((*var, *op));
            }
            _ => {}
        }
    }
    folds
}

/// Roughly how many statements a block runs, or `None` if that depends on more than `known` can tell.
///
/// Each loop is taken at its middle iteration, which is exact for rectangles and close for triangles.
pub fn work(block: &[Stmt], known: &dyn Fn(Counter) -> Option<Index>) -> Option<u64> {
    let constant = |index: &Index| index.substitute(known).as_constant();
    let count = |index: &Index| Some(constant(index)?.max(0) as u64);
    let one = |stmt: &Stmt| match stmt {
        Stmt::Comment(_) => Some(0),
        Stmt::Fetch { .. } => Some(4),
        Stmt::Copy { to, .. } => Some(to.entries() as u64),
        Stmt::AsIndex { .. } => Some(1),
        Stmt::ArgMax { axis, .. } | Stmt::PivotRank { axis, .. } => count(&axis.trips()),
        Stmt::SwapRows { row, end, spans, .. } => {
            let width: Option<u64> = spans.iter().map(|span| count(&(&span.end - &span.start))).sum();
            Some(width? * count(&(end - row))?)
        }
        Stmt::If { then, otherwise, .. } => Some(work(then, known)?.max(work(otherwise, known)?)),
        Stmt::For { axis, body } | Stmt::Parallel { axis, body } | Stmt::Repeat { axis, body, .. } => {
            let trips = count(&axis.trips())?;
            let middle = axis.start.substitute(known) + trips as usize / 2;
            let inner = work(body, &|c| if c == axis.counter { Some(middle.clone()) } else { known(c) })?;
            Some(trips.saturating_mul(inner.max(1)))
        }
        Stmt::Let(..) | Stmt::Assign(..) | Stmt::Fold { .. } | Stmt::Store { .. } | Stmt::Lookup { .. } => {
            Some(1)
        }
    };
    block.iter().try_fold(0u64, |sum, stmt| Some(sum.saturating_add(one(stmt)?)))
}

impl Kernel {
    /// The widest floating-point type in use, or `f32` if there is none.
    pub fn precision(&self) -> Ty {
        let mut double = self.arrays.iter().any(|decl| decl.array.ty == Ty::F64);
        for value in statements(&self.body).into_iter().filter_map(Stmt::value) {
            value.visit(&mut |expr| double |= expr.ty == Ty::F64);
        }
        if double { Ty::F64 } else { Ty::F32 }
    }

    /// Whether an array is a window that lies elsewhere in each iteration of some loop.
    pub(crate) fn moves_with_a_loop(&self, decl: &ArrayDecl) -> bool {
        let Some(window) = &decl.window else { return false };
        statements(&self.body)
            .into_iter()
            .filter_map(Stmt::axis)
            .any(|axis| window.origin.mentions(axis.counter))
    }

    /// The first loop whose most steps only the launch knows, and its position in the body.
    pub(crate) fn open_loop(&self) -> Option<(usize, &Stmt)> {
        let is_open = |stmt: &Stmt| match stmt {
            Stmt::Repeat { axis, .. } | Stmt::For { axis, .. } => axis.trips().as_constant().is_none(),
            _ => false,
        };
        self.body.iter().enumerate().find(|(_, stmt)| is_open(stmt))
    }

    /// If an array is a window on a series in which each step's systems lie together, that loop's counter and the
    /// distance between systems.
    pub(crate) fn time_major(&self, array: Array) -> Option<(Counter, usize)> {
        let origin = &self.arrays[array.id].window.as_ref()?.origin;
        let stride = usize::try_from(origin.stride(SYSTEM)?).ok().filter(|stride| *stride > 0)?;
        let counter = self.open_loop()?.1.axis()?.counter;
        origin.mentions(counter).then_some((counter, stride))
    }

    /// If an array is a window on long systems whose entries lie beside those of the next system, for how many systems
    /// from this one on that holds.
    pub(crate) fn interleaved(&self, array: Array) -> Option<Index> {
        let window = self.arrays[array.id].window.as_ref().filter(|_| array.entries() >= LONG_INTERLEAVED)?;
        if window.origin.stride(SYSTEM) == Some(1) {
            return Some(Index::size(SYSTEMS) - SYSTEM);
        }
        // Under several batch axes, the origin is the remainder by the last one's length, and a function of the quotient.
        window.origin.terms().iter().find_map(|(atom, coefficient)| match atom {
            Atom::Remainder(sides) if *coefficient == 1 && sides[0] == SYSTEM.into() => {
                let rest = &window.origin - Index::from(atom.clone());
                rest.sees_only(SYSTEM, &Atom::Quotient(sides.clone()))
                    .then(|| &sides[1] - Index::from(atom.clone()))
            }
            _ => None,
        })
    }

    /// Whether `array` is a window on a buffer.
    pub fn is_global(&self, array: Array) -> bool {
        self.arrays[array.id].window.is_some()
    }

    /// The bytes of a system's windows on inputs, and on outputs.
    pub(crate) fn traffic(&self) -> (usize, usize) {
        let bytes = |written: bool| {
            let windows = self.arrays.iter().filter(|decl| decl.window.is_some()).map(|decl| decl.array);
            windows
                .filter(|array| self.is_written(*array) == written)
                .map(Array::bytes)
                .fold(0, usize::saturating_add)
        };
        (bytes(false), bytes(true))
    }

    /// Whether an array is a window on an output.
    pub(crate) fn is_written(&self, array: Array) -> bool {
        let window = self.arrays[array.id].window.as_ref();
        window.is_some_and(|window| self.signature.buffers[window.buffer].written)
    }
}
