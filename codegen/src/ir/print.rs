//! The team IR as indented text, for debugging a lowering or a mapping.

use std::fmt;

use super::team::{Array, Axis, Expr, Kernel, Kind, Stmt};
use super::{Atom, Index};

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for decl in &self.arrays {
            let Array { ty, rows, cols, .. } = decl.array;
            write!(f, "array {}: {} {rows}x{cols}", self.array(decl.array), ty.name())?;
            if let Some(w) = &decl.window {
                let [origin, down, across] = [&w.origin, &w.row_stride, &w.col_stride].map(|i| self.index(i));
                write!(f, " at {origin} with strides {down}, {across}")?;
            }
            writeln!(f)?;
        }
        self.block(f, &self.body, 0)
    }
}

impl Kernel {
    fn block(&self, f: &mut fmt::Formatter<'_>, block: &[Stmt], indent: usize) -> fmt::Result {
        for stmt in block {
            writeln!(f, "{:indent$}{}", "", self.head(stmt))?;
            for (position, nested) in stmt.blocks().enumerate() {
                if position > 0 && !nested.is_empty() {
                    writeln!(f, "{:indent$}else", "")?;
                }
                self.block(f, nested, indent + 2)?;
            }
        }
        Ok(())
    }

    fn head(&self, stmt: &Stmt) -> String {
        let value = stmt.value().map(|value| self.expr(value)).unwrap_or_default();
        match stmt {
            Stmt::Comment(text) => format!("// {text}"),
            Stmt::Let(var, _) => format!("let {} = {value}", self.vars[var.id]),
            Stmt::Assign(var, _) => format!("{} = {value}", self.vars[var.id]),
            Stmt::Fold { var, op, .. } => format!("{} <{}= {value}", self.vars[var.id], op.name()),
            Stmt::Store { array, row, col, .. } => format!("{} = {value}", self.expr(&array.at(row, col))),
            Stmt::Copy { to, from } => format!("{} = {}", self.array(*to), self.array(*from)),
            Stmt::Fetch { var, buffer, at, stride, .. } => {
                let (name, at, stride) =
                    (&self.signature.buffers[*buffer].name, self.index(at), self.index(stride));
                format!("let {} = {name}[{at} + {value} * {stride}]", self.vars[var.id])
            }
            Stmt::Lookup { counter, table, at } => {
                format!(
                    "let {} = {}[{}]",
                    self.counters[counter.0],
                    self.signature.buffers[*table].name,
                    self.index(at)
                )
            }
            Stmt::AsIndex { counter, .. } => format!("let {} = {value}", self.counters[counter.0]),
            Stmt::PivotRank { var, axis, ranks, first, .. } => {
                let (axis, ranks, first) = (self.axis(axis), self.array(*ranks), self.index(first));
                format!("let {} = pivot {axis} of {value}, by {ranks} from {first}", self.vars[var.id])
            }
            Stmt::If { tests, .. } => {
                let tests: Vec<String> =
                    tests.iter().map(|test| format!("{} >= 0", self.index(test))).collect();
                format!("if {}", tests.join(" and "))
            }
            Stmt::For { axis, .. } => format!("for {}", self.axis(axis)),
            Stmt::Parallel { axis, .. } => format!("parallel {}", self.axis(axis)),
            Stmt::Repeat { axis, active, .. } => {
                format!("for {} while {}", self.axis(axis), self.vars[active.id])
            }
            Stmt::ArgMax { var, axis, .. } => {
                format!("let {} = argmax {} of {value}", self.vars[var.id], self.axis(axis))
            }
            Stmt::SwapRows { row, other, spans, .. } => {
                let spans: Vec<String> = spans
                    .iter()
                    .map(|s| {
                        format!("{}[{}..{}]", self.array(s.array), self.index(&s.start), self.index(&s.end))
                    })
                    .collect();
                format!("swap rows {} and {} of {}", self.index(row), self.vars[other.id], spans.join(", "))
            }
        }
    }

    fn expr(&self, expr: &Expr) -> String {
        let operands: Vec<String> = expr.operands().iter().map(|operand| self.expr(operand)).collect();
        let call = |name: &str| format!("{name}({})", operands.join(", "));
        match &expr.kind {
            Kind::Literal(value) => format!("{value:?}"),
            Kind::Constant(position) => format!("c{position}"),
            Kind::Var(var) => self.vars[var.id].clone(),
            Kind::Index(index) => self.index(index),
            Kind::Load(array, row, col) => {
                format!("{}[{}, {}]", self.array(*array), self.index(row), self.index(col))
            }
            Kind::Unary(op, _) => call(&op.name()),
            Kind::Binary(op, _) => match op.symbol() {
                Some(symbol) => format!("({} {symbol} {})", operands[0], operands[1]),
                None => call(&op.name()),
            },
            Kind::MulAdd(_) => call("fma"),
            Kind::Reciprocal(_) => call("reciprocal"),
            Kind::Select(_) => call("select"),
            Kind::Cast(_) => call(expr.ty.name()),
        }
    }

    fn array(&self, array: Array) -> String {
        format!("{}#{}", self.arrays[array.id].name, array.id)
    }

    fn axis(&self, axis: &Axis) -> String {
        format!("{} in {}..{}", self.counters[axis.counter.0], self.index(&axis.start), self.index(&axis.end))
    }

    fn index(&self, index: &Index) -> String {
        index.spell(&|atom| match atom {
            Atom::Counter(counter) => self.counters[counter.0].clone(),
            Atom::Size(position) => self.signature.sizes[*position].clone(),
            _ => String::new(),
        })
    }
}
