//! Changes to team IR that has been written: one expression, or one array, in place of another.

use super::team::{Array, Expr, Kind, Stmt};

impl Expr {
    /// The expressions that this one is made of, to be changed.
    pub(crate) fn operands_mut(&mut self) -> &mut [Expr] {
        match &mut self.kind {
            Kind::Literal(_) | Kind::Constant(_) | Kind::Var(_) | Kind::Index(_) | Kind::Load(..) => &mut [],
            Kind::Unary(_, x) | Kind::Reciprocal(x) | Kind::Cast(x) => std::slice::from_mut(x),
            Kind::Binary(_, xs) => &mut xs[..],
            Kind::MulAdd(xs) | Kind::Select(xs) => &mut xs[..],
        }
    }

    /// Calls `change` on all that this expression is made of, and then on the expression.
    pub(crate) fn visit_mut(&mut self, change: &mut dyn FnMut(&mut Expr)) {
        self.operands_mut().iter_mut().for_each(|operand| operand.visit_mut(change));
        change(self);
    }
}

impl Stmt {
    /// The expression that this statement itself evaluates, to be changed.
    pub(crate) fn value_mut(&mut self) -> Option<&mut Expr> {
        match self {
            Stmt::Let(_, value)
            | Stmt::Assign(_, value)
            | Stmt::Fold { value, .. }
            | Stmt::Store { value, .. }
            | Stmt::AsIndex { value, .. }
            | Stmt::Fetch { position: value, .. }
            | Stmt::ArgMax { value, .. }
            | Stmt::PivotRank { value, .. } => Some(value),
            _ => None,
        }
    }
}

/// Makes every mention of the array `old` in a block one of `new`.
pub(super) fn rename(block: &mut [Stmt], old: Array, new: Array) {
    let change = |array: &mut Array| {
        if *array == old {
            *array = new;
        }
    };
    for stmt in block {
        if let Some(value) = stmt.value_mut() {
            value.visit_mut(&mut |expr| {
                if let Kind::Load(array, ..) = &mut expr.kind {
                    change(array);
                }
            });
        }
        match stmt {
            Stmt::Store { array, .. } | Stmt::PivotRank { ranks: array, .. } => change(array),
            Stmt::Copy { to, from } => [to, from].into_iter().for_each(change),
            Stmt::SwapRows { spans, .. } => spans.iter_mut().for_each(|span| change(&mut span.array)),
            _ => stmt.blocks_mut().for_each(|nested| rename(nested, old, new)),
        }
    }
}
