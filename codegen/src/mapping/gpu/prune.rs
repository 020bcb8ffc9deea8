//! Removes what is declared or written and never read, which would distract a reader and make NVRTC warn.

use std::collections::BTreeSet;

use crate::ir::Index;
use crate::ir::loops::{Expr, Function, GpuExpr, GpuStmt, Kind, Space, Stmt, Transfer};
use crate::ir::range::counters;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    Var(usize),
    Counter(usize),
    Memory(usize),
}

/// The names whose values can reach a buffer or steer a loop.
struct Needed(BTreeSet<Name>);

pub(super) fn prune(function: &mut Function) {
    let buffers =
        (0..function.memories.len()).filter(|memory| function.memories[*memory].space == Space::Buffer);
    let mut needed = Needed(buffers.map(Name::Memory).collect());
    loop {
        let before = needed.0.len();
        needed.mark(&function.body);
        if needed.0.len() == before {
            return needed.sweep(&mut function.body);
        }
    }
}

impl Needed {
    fn keeps(&self, stmt: &Stmt) -> bool {
        // A barrier stays, and so do the loops around it: later statements may count on it.
        let any = |block: &[Stmt]| {
            block.iter().any(|stmt| {
                !matches!(
                    stmt,
                    Stmt::Comment(_)
                        | Stmt::Gpu(GpuStmt::Unroll(_) | GpuStmt::SkipUnless(_) | GpuStmt::Reload)
                ) && self.keeps(stmt)
            })
        };
        match stmt {
            Stmt::Let(var, _) | Stmt::Assign(var, _) => self.0.contains(&Name::Var(var.id)),
            Stmt::Define(counter, _)
            | Stmt::DefineFrom(counter, _)
            | Stmt::Gpu(GpuStmt::DefineSmall { counter, .. }) => self.0.contains(&Name::Counter(counter.0)),
            Stmt::Store { memory, .. } => self.0.contains(&Name::Memory(*memory)),
            Stmt::If { then, otherwise, .. } => any(then) || any(otherwise),
            Stmt::For { body, .. } | Stmt::Gpu(GpuStmt::Halving { body, .. }) => any(body),
            _ => true,
        }
    }

    /// Goes backward, so that one pass follows all uses but those that a loop carries.
    fn mark(&mut self, block: &[Stmt]) {
        for stmt in block.iter().rev() {
            if !self.keeps(stmt) {
                continue;
            }
            match stmt {
                Stmt::Let(_, value) | Stmt::Assign(_, value) | Stmt::DefineFrom(_, value) => self.expr(value),
                Stmt::Gpu(GpuStmt::DefineSmall { value, .. }) => self.expr(value),
                Stmt::Define(_, index) => self.index(index),
                Stmt::Store { at, value, .. } => {
                    self.index(at);
                    self.expr(value);
                }
                Stmt::Gpu(GpuStmt::CopyAsync { copy, present }) => {
                    self.transfer(copy);
                    present.iter().for_each(|mask| self.expr(mask));
                }
                Stmt::Gpu(GpuStmt::CopyWide(copy)) => self.transfer(copy),
                Stmt::If { condition, then, otherwise } => {
                    self.expr(condition);
                    [then, otherwise].into_iter().for_each(|side| self.mark(side));
                }
                Stmt::For { start, end, body, .. } => {
                    [start, end].into_iter().for_each(|bound| self.index(bound));
                    self.mark(body);
                }
                Stmt::Gpu(GpuStmt::Halving { body, .. }) => self.mark(body),
                Stmt::Gpu(GpuStmt::Carve { shared, scratch }) => {
                    [shared, scratch].into_iter().for_each(|at| self.index(at))
                }
                _ => {}
            }
        }
    }

    fn sweep(&self, block: &mut Vec<Stmt>) {
        for mut stmt in std::mem::take(block) {
            if !self.keeps(&stmt) {
                block.pop_if(|last| matches!(last, Stmt::Gpu(GpuStmt::Unroll(_))));
                continue;
            }
            match &mut stmt {
                Stmt::If { then, otherwise, .. } => {
                    [then, otherwise].into_iter().for_each(|side| self.sweep(side))
                }
                Stmt::For { body, .. } | Stmt::Gpu(GpuStmt::Halving { body, .. }) => self.sweep(body),
                _ => {}
            }
            block.push(stmt);
        }
    }

    fn transfer(&mut self, Transfer { to, from, .. }: &Transfer) {
        for (memory, at) in [to, from] {
            self.0.insert(Name::Memory(*memory));
            self.index(at);
        }
    }

    fn index(&mut self, index: &Index) {
        self.0.extend(counters(index).iter().map(|counter| Name::Counter(counter.0)));
    }

    fn expr(&mut self, expr: &Expr) {
        match &expr.kind {
            Kind::Var(var) => self.0.extend([Name::Var(var.id)]),
            Kind::Index(index) => self.index(index),
            Kind::Holds(tests) => tests.iter().for_each(|test| self.index(test)),
            Kind::Load { memory, at } => {
                self.0.insert(Name::Memory(*memory));
                self.index(at);
            }
            Kind::Unary(_, x) | Kind::Cast(x) => self.expr(x),
            Kind::Gpu(
                GpuExpr::ShuffleXor(x, _)
                | GpuExpr::Reciprocal(x)
                | GpuExpr::AnyInWarp(x)
                | GpuExpr::AnyInBlock(x),
            ) => self.expr(x),
            Kind::Binary(_, sides) | Kind::Gpu(GpuExpr::Shuffle { value_and_lane: sides, .. }) => {
                sides.iter().for_each(|side| self.expr(side));
            }
            Kind::Gpu(GpuExpr::PivotRank(search, first)) => {
                self.0.extend(search.lists.map(Name::Memory));
                self.expr(first);
            }
            Kind::MulAdd(parts) | Kind::Select(parts) => parts.iter().for_each(|part| self.expr(part)),
            _ => {}
        }
    }
}
