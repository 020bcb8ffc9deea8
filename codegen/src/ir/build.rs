//! Writes team IR in the shape of the loops that it stands for.

use std::ops::Range;

use super::prove::Known;
use super::substitute::rename;
use super::team::{Array, ArrayDecl, Axis, Columns, Expr, FixedTeam, Kernel, Kind, Stmt, Var, Window};
use super::{Binary, Counter, Index, Operand, Ty};

/// A kernel under construction. Statements go to the innermost open block.
#[derive(Debug)]
pub struct Builder {
    /// The kernel so far; its body is the innermost open block.
    pub kernel: Kernel,
    known: Known,
    /// How many blocks are open.
    depth: usize,
    /// How many of them are parallel loops.
    parallel_depth: usize,
}

impl Default for Builder {
    fn default() -> Builder {
        let mut kernel = Kernel { counters: vec!["system".into(), "part".into()], ..Kernel::default() };
        kernel.signature.sizes.push("systems".into());
        Builder { kernel, known: Known::default(), depth: 0, parallel_depth: 0 }
    }
}

impl Builder {
    /// Goes on with a kernel, to write its body anew.
    pub(crate) fn resume(kernel: Kernel) -> Builder {
        Builder { kernel, ..Builder::default() }
    }

    /// Makes this a kernel for a [`FixedTeam`].
    pub fn fix_team(&mut self, workers: usize) {
        self.kernel.fixed = Some(FixedTeam { workers, names: Vec::new() });
    }

    /// Names an index in `0..=most` that is the same for all of a fixed team's work.
    pub fn name(&mut self, name: &str, value: Index, most: usize) -> Counter {
        let counter = self.fresh_counter(name);
        self.kernel.fixed.as_mut().expect("the team is fixed").names.push((counter, value, most));
        counter
    }

    /// Declares a local array of which each worker uses only its own rows.
    pub fn dealt(&mut self, name: &str, ty: Ty, rows: usize, cols: usize) -> Array {
        let array = self.local(name, ty, rows, cols);
        self.kernel.dealt.push(array);
        array
    }

    /// Declares a local array through which workers pass entries to each other, and which is never in registers.
    pub fn published(&mut self, name: &str, ty: Ty, rows: usize, cols: usize) -> Array {
        let array = self.local(name, ty, rows, cols);
        self.kernel.published.push(array);
        array
    }

    /// Gives an array with the entries of the local `array`, which must be written anew before it is read again.
    ///
    /// Outside all loops and branches, that is a new name for what `array` has been so far. The two can then be placed
    /// apart, and neither takes room while the other is in use.
    pub fn vacate(&mut self, array: Array) -> Array {
        if self.depth > 0 {
            return array;
        }
        let name = self.kernel.arrays[array.id].name.clone();
        let earlier = self.local(&name, array.ty, array.rows, array.cols);
        rename(&mut self.kernel.body, array, earlier);
        earlier
    }

    /// Declares a local array, whose entries start unwritten.
    pub fn local(&mut self, name: &str, ty: Ty, rows: usize, cols: usize) -> Array {
        let array = Array { id: self.kernel.arrays.len(), ty, rows, cols };
        self.kernel.arrays.push(ArrayDecl { name: name.into(), array, window: None });
        array
    }

    /// Declares a window on a buffer, or finds the same one declared before.
    pub fn window(&mut self, window: Window, rows: usize, cols: usize) -> Array {
        let same = |decl: &&ArrayDecl| {
            decl.window.as_ref() == Some(&window) && (decl.array.rows, decl.array.cols) == (rows, cols)
        };
        if let Some(decl) = self.kernel.arrays.iter().find(same) {
            return decl.array;
        }
        let buffer = self.kernel.signature.buffers[window.buffer].clone();
        let array = self.local(&buffer.name, buffer.ty, rows, cols);
        self.kernel.arrays[array.id].window = Some(window);
        array
    }

    /// Appends a statement.
    pub fn push(&mut self, stmt: Stmt) {
        self.kernel.body.push(stmt);
    }

    /// Appends a remark for the reader of the generated code.
    pub fn comment(&mut self, text: impl Into<String>) {
        self.push(Stmt::Comment(text.into()));
    }

    /// Declares a variable.
    pub fn var(&mut self, name: &str, value: Expr) -> Var {
        let var = self.fresh_var(name, value.ty);
        self.push(Stmt::Let(var, value));
        var
    }

    /// An expression with the same value that is free to repeat.
    pub fn share(&mut self, name: &str, value: Expr) -> Expr {
        match value.kind {
            Kind::Literal(_) | Kind::Constant(_) | Kind::Var(_) => value,
            _ => self.var(name, value).get(),
        }
    }

    /// An expression with the same value, which is rounded before any sum takes it in.
    pub fn rounded(&mut self, name: &str, value: Expr) -> Expr {
        if value.factors().is_some() { self.var(name, value).get() } else { value }
    }

    /// Declares a power of two that lets numbers up to `largest` be squared and summed, or its `inverse`.
    pub fn scale_for_squares(&mut self, name: &str, largest: Var, inverse: bool) -> Var {
        let (ty, limits) = (largest.ty, largest.ty.limits());
        let if_small = if inverse { limits.square_scale.recip() } else { limits.square_scale };
        let unless_large =
            largest.get().lt(limits.square_edge.recip()).select(Expr::literal(ty, if_small), 1.0);
        self.var(
            name,
            largest.get().gt(limits.square_edge).select(Expr::literal(ty, if_small.recip()), unless_large),
        )
    }

    /// `var = value`.
    pub fn assign(&mut self, var: Var, value: impl Operand) {
        self.push(Stmt::Assign(var, value.into_expr(var.ty)));
    }

    /// `var = op(var, value)`, from any iteration of a parallel loop.
    pub fn fold(&mut self, var: Var, op: Binary, value: Expr) {
        self.push(Stmt::Fold { var, op, value });
    }

    /// `array[row, col] = value`.
    pub fn store(&mut self, array: Array, row: impl Into<Index>, col: impl Into<Index>, value: impl Operand) {
        self.push(Stmt::Store { array, row: row.into(), col: col.into(), value: value.into_expr(array.ty) });
    }

    /// `array[row, col] -= value`.
    pub fn subtract(&mut self, array: Array, row: impl Into<Index>, col: impl Into<Index>, value: Expr) {
        let (row, col) = (row.into(), col.into());
        self.store(array, &row, &col, array.at(&row, &col) - value);
    }

    /// The entry `at` of a table of integers that all systems share, as an index.
    pub fn lookup(&mut self, name: &str, table: usize, at: impl Into<Index>) -> Counter {
        let counter = self.fresh_counter(name);
        self.push(Stmt::Lookup { counter, table, at: at.into() });
        counter
    }

    /// An integer in `0..=most` that depends on the system's data, as an index.
    pub fn as_index(&mut self, name: &str, value: Expr, most: usize) -> Counter {
        let counter = self.fresh_counter(name);
        self.push(Stmt::AsIndex { counter, value, most });
        counter
    }

    /// An element of an input, wherever it lies: see [`Stmt::Fetch`].
    pub fn fetch(&mut self, name: &str, buffer: usize, at: Index, position: Expr, stride: &Index) -> Var {
        let var = self.fresh_var(name, self.kernel.signature.buffers[buffer].ty);
        self.push(Stmt::Fetch { var, buffer, at, position, stride: stride.clone() });
        var
    }

    /// A loop whose iterations run in order.
    pub fn sequence(&mut self, name: &str, range: impl Span, body: impl FnOnce(&mut Builder, Counter)) {
        let (axis, body) = self.along(name, range, body);
        self.push_loop(Stmt::For { axis, body });
    }

    /// A loop whose iterations are independent.
    pub fn parallel(&mut self, name: &str, range: impl Span, body: impl FnOnce(&mut Builder, Counter)) {
        self.parallel_depth += 1;
        let (axis, body) = self.along(name, range, body);
        self.parallel_depth -= 1;
        self.push_loop(Stmt::Parallel { axis, body });
    }

    /// Whether the whole team runs the next statement, since it is in no parallel loop.
    pub fn has_whole_team(&self) -> bool {
        self.parallel_depth == 0
    }

    /// A parallel loop over the entries of `array`, which stores what `entry` gives.
    pub fn fill(&mut self, array: Array, entry: impl FnOnce(&mut Builder, Counter, Counter) -> Expr) {
        self.parallel("i", 0..array.rows, |b, i| {
            b.parallel("j", 0..array.cols, |b, j| {
                let value = entry(b, i, j);
                b.store(array, i, j, value);
            });
        });
    }

    /// Folds `term` over a range into a new variable that starts from `initial`.
    pub fn reduce(
        &mut self,
        name: &str,
        (op, initial): (Binary, Expr),
        range: impl Span,
        term: impl FnOnce(&mut Builder, Counter) -> Expr,
    ) -> Var {
        let var = self.var(name, initial);
        self.parallel("k", range, |b, k| {
            let value = term(b, k);
            b.fold(var, op, value);
        });
        var
    }

    /// A loop that may end once `active` is false.
    pub fn repeat(
        &mut self,
        name: &str,
        range: impl Span,
        active: Var,
        body: impl FnOnce(&mut Builder, Counter),
    ) {
        let (axis, body) = self.along(name, range, body);
        self.push_loop(Stmt::Repeat { axis, active, body });
    }

    /// The first position of the largest `value` in a non-empty range.
    pub fn arg_max(&mut self, name: &str, range: impl Span, value: impl FnOnce(Counter) -> Expr) -> Var {
        let ((start, end), counter) = (range.ends(), self.fresh_counter("i"));
        let var = self.fresh_var(name, Ty::Int);
        self.push(Stmt::ArgMax { var, axis: Axis { counter, start, end }, value: value(counter) });
        var
    }

    /// The rank of the pivot's row, among the first `rows`: see [`Stmt::PivotRank`].
    pub fn pivot_rank(
        &mut self,
        (ranks, rows): (Array, &Index),
        first: Index,
        value: impl FnOnce(Counter) -> Expr,
    ) -> Var {
        let (counter, var) = (self.fresh_counter("i"), self.fresh_var("p", Ty::Int));
        let axis = Axis { counter, start: 0.into(), end: rows.clone() };
        self.push(Stmt::PivotRank { var, axis, value: value(counter), ranks, first });
        var
    }

    /// Exchanges `row` with the row `other` at or below it, in each array from the given column on.
    pub fn swap_rows(&mut self, row: impl Into<Index>, other: Var, arrays: &[(Array, Index)]) {
        let span = |(array, start): &(Array, Index)| Columns {
            array: *array,
            start: start.clone(),
            end: array.cols.into(),
        };
        let (end, spans) = (arrays[0].0.rows.into(), arrays.iter().map(span).collect());
        self.push(Stmt::SwapRows { row: row.into(), other, end, spans });
    }

    /// Whether the enclosing loops and tests prove that `index` is not negative.
    pub fn proves(&self, index: &Index) -> bool {
        self.known.nonnegative(index)
    }

    /// Whether no index of `tests` is negative, or else the tests that cannot be decided here.
    pub fn decide(&self, tests: impl IntoIterator<Item = Index>) -> Result<bool, Vec<Index>> {
        let open: Vec<Index> = tests.into_iter().filter(|test| !self.proves(test)).collect();
        if open.iter().any(|test| self.proves(&(test * -1 - 1))) {
            Ok(false)
        } else if open.is_empty() {
            Ok(true)
        } else {
            Err(open)
        }
    }

    /// Calls `branch(true)` for where no index of `tests` is negative and `branch(false)` for elsewhere,
    /// or just one of them if the tests can be decided here.
    pub fn branch(
        &mut self,
        tests: impl IntoIterator<Item = Index>,
        mut branch: impl FnMut(&mut Builder, bool),
    ) {
        let tests = match self.decide(tests) {
            Ok(holds) => return branch(self, holds),
            Err(open) => open,
        };
        let outer = self.known.tests.len();
        self.known.tests.extend(tests.iter().cloned());
        let then = self.block(|b| branch(b, true));
        self.known.tests.truncate(outer);
        if let [test] = &tests[..] {
            self.known.tests.push(test * -1 - 1);
        }
        let otherwise = self.block(|b| branch(b, false));
        self.known.tests.truncate(outer);
        self.push(Stmt::If { tests, then, otherwise });
    }

    /// Writes `then` for where no index of `tests` is negative.
    pub fn when(&mut self, tests: impl IntoIterator<Item = Index>, mut then: impl FnMut(&mut Builder)) {
        self.branch(tests, |b, holds| {
            if holds {
                then(b);
            }
        });
    }

    pub(crate) fn block(&mut self, fill: impl FnOnce(&mut Builder)) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.kernel.body);
        self.depth += 1;
        fill(self);
        self.depth -= 1;
        std::mem::replace(&mut self.kernel.body, outer)
    }

    fn along(
        &mut self,
        name: &str,
        range: impl Span,
        body: impl FnOnce(&mut Builder, Counter),
    ) -> (Axis, Vec<Stmt>) {
        let ((start, end), counter) = (range.ends(), self.fresh_counter(name));
        self.known.ranges.push((counter, start.clone(), &end - 1));
        let body = if start == end { Vec::new() } else { self.block(|b| body(b, counter)) };
        self.known.ranges.pop();
        (Axis { counter, start, end }, body)
    }

    fn push_loop(&mut self, stmt: Stmt) {
        if stmt.blocks().any(|block| !block.is_empty()) {
            self.push(stmt);
        }
    }

    pub(crate) fn fresh_var(&mut self, name: &str, ty: Ty) -> Var {
        self.kernel.vars.push(name.into());
        Var { id: self.kernel.vars.len() - 1, ty }
    }

    fn fresh_counter(&mut self, name: &str) -> Counter {
        self.kernel.counters.push(name.into());
        Counter(self.kernel.counters.len() - 1)
    }
}

/// A half-open range of indices: `0..n`, or a pair `(k + 1, n)` when the ends differ in type.
pub trait Span {
    /// The start and the end.
    fn ends(self) -> (Index, Index);
}

impl<I: Into<Index>> Span for Range<I> {
    fn ends(self) -> (Index, Index) {
        (self.start.into(), self.end.into())
    }
}

impl<I: Into<Index>, J: Into<Index>> Span for (I, J) {
    fn ends(self) -> (Index, Index) {
        (self.0.into(), self.1.into())
    }
}
