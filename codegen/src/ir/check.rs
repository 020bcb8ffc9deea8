//! Checks the rules of the team IR that its types do not: scopes, operand types and independence.

use super::team::{Expr, Kernel, Kind, PART, SYSTEM, Stmt, Var};
use super::{Atom, Counter, Index, Ty};

type Checked = Result<(), String>;

#[derive(Clone)]
struct Scope<'a> {
    kernel: &'a Kernel,
    counters: Vec<Counter>,
    vars: Vec<Var>,
    /// How many of `vars` were declared outside the innermost parallel loop.
    shared: usize,
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(fault()) }
}

impl Kernel {
    /// The first rule that the kernel breaks.
    pub fn check(&self) -> Checked {
        let names = self.fixed.iter().flat_map(|team| &team.names).map(|(counter, ..)| *counter);
        let counters = [SYSTEM, PART].into_iter().chain(names).collect();
        Scope { kernel: self, counters, vars: Vec::new(), shared: 0 }.block(&self.body)
    }
}

impl Scope<'_> {
    fn block(mut self, block: &[Stmt]) -> Checked {
        block.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Checked {
        let mut inner = None;
        if let Some(axis) = stmt.axis() {
            self.index(&axis.start).and(self.index(&axis.end))?;
            let scope = inner.insert(self.clone());
            scope.counters.push(axis.counter);
            if matches!(stmt, Stmt::Parallel { .. }) {
                scope.shared = scope.vars.len();
            }
        }
        let scope = inner.as_ref().unwrap_or(self);
        stmt.value().map_or(Ok(()), |value| scope.expr(value))?;
        stmt.blocks().filter(|block| !block.is_empty()).try_for_each(|block| scope.clone().block(block))?;
        match stmt {
            Stmt::Let(var, _) | Stmt::ArgMax { var, .. } => self.vars.push(*var),
            Stmt::PivotRank { var, ranks, first, .. } => {
                self.index(first).and(same(ranks.ty, Ty::Int))?;
                self.vars.push(*var);
            }
            Stmt::AsIndex { counter, value, .. } => {
                same(value.ty, Ty::Int)?;
                self.counters.push(*counter);
            }
            Stmt::Fetch { var, at, position, .. } => {
                self.index(at).and(same(position.ty, Ty::Int))?;
                self.vars.push(*var);
            }
            Stmt::Lookup { counter, at, .. } => {
                self.index(at)?;
                self.counters.push(*counter);
            }
            Stmt::Assign(var, value) => {
                let own = self.vars[self.shared..].contains(var);
                require(own, || {
                    format!("`{}` is assigned by more than one worker", self.kernel.vars[var.id])
                })?;
                same(var.ty, value.ty)?;
            }
            Stmt::Fold { var, value, .. } => self.expr(&var.get()).and(same(var.ty, value.ty))?,
            Stmt::Store { array, row, col, value } => {
                self.index(row).and(self.index(col)).and(same(array.ty, value.ty))?
            }
            Stmt::Copy { to, from } => {
                let alike = (to.ty, to.rows, to.cols) == (from.ty, from.rows, from.cols);
                require(alike, || format!("{from:?} is copied to {to:?}"))?;
            }
            Stmt::If { tests, .. } => tests.iter().try_for_each(|test| self.index(test))?,
            Stmt::Repeat { active, .. } => self.expr(&active.get()).and(same(active.ty, Ty::Bool))?,
            Stmt::SwapRows { row, other, .. } => self.index(row).and(self.expr(&other.get()))?,
            Stmt::Comment(_) | Stmt::For { .. } | Stmt::Parallel { .. } => {}
        }
        Ok(())
    }

    fn expr(&self, expr: &Expr) -> Checked {
        expr.operands().iter().try_for_each(|operand| self.expr(operand))?;
        match &expr.kind {
            Kind::Var(var) => {
                require(self.vars.contains(var), || format!("`{}` is out of scope", self.kernel.vars[var.id]))
            }
            Kind::Index(index) => self.index(index),
            Kind::Load(_, row, col) => self.index(row).and(self.index(col)),
            Kind::Binary(_, sides) => same(sides[0].ty, sides[1].ty),
            Kind::MulAdd(parts) => parts.iter().try_for_each(|part| same(part.ty, expr.ty)),
            Kind::Select(parts) => same(parts[0].ty, Ty::Bool).and(same(parts[1].ty, parts[2].ty)),
            Kind::Literal(_) | Kind::Constant(_) | Kind::Unary(..) | Kind::Reciprocal(_) | Kind::Cast(_) => {
                Ok(())
            }
        }
    }

    fn index(&self, index: &Index) -> Checked {
        index.terms().iter().try_for_each(|(atom, _)| match atom {
            Atom::Counter(c) => require(self.counters.contains(c), || {
                format!("`{}` is out of scope", self.kernel.counters[c.0])
            }),
            _ => atom.operands().iter().try_for_each(|side| self.index(side)),
        })
    }
}

fn same(left: Ty, right: Ty) -> Checked {
    require(left == right, || format!("{} meets {}", left.name(), right.name()))
}

#[cfg(test)]
mod tests {
    use crate::ir::team::Expr;
    use crate::ir::{Binary, Builder, Ty};

    #[test]
    fn a_parallel_loop_may_fold_but_not_assign() {
        let mut b = Builder::default();
        let total = b.var("total", Expr::literal(Ty::F64, 0.0));
        b.parallel("i", 0..4, |b, i| b.fold(total, Binary::Add, Expr::index(i).cast(Ty::F64)));
        assert_eq!(b.kernel.check(), Ok(()));
        assert_eq!(b.kernel.to_string(), "let total = 0.0\nparallel i in 0..4\n  total <add= f64(i)\n");
        b.parallel("i", 0..4, |b, _| b.assign(total, 1.0));
        assert_eq!(b.kernel.check(), Err("`total` is assigned by more than one worker".into()));
    }
}
