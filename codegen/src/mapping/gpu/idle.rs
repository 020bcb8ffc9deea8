//! The test by which a step of a loop does nothing, once all the loop's systems have stopped.

use crate::ir::loops::{Expr, Function, GpuExpr, Kind, Stmt};
use crate::ir::team::Idle;
use crate::ir::{Binary, Counter, Index, Ty, Unary};
use crate::schedule::gpu::WARP;

/// Each warp reads the mask for itself, so all agree and none waits for another.
pub(super) fn leave_if_idle(out: &mut Function, idle: Idle, thread: Counter, threads: usize) {
    let each_system = |counter, start, step, stmt| Stmt::For {
        counter,
        start,
        end: Index::size(idle.systems),
        step,
        body: vec![stmt],
    };
    out.push(Stmt::Comment(
        "The host launches steps ahead. Once every system has stopped, they do nothing.".into(),
    ));
    let (running, s) = (out.var("running", Expr::literal(Ty::Bool, 0.0)), out.counter("s"));
    let found = running.get().binary(Binary::Or, out.load(idle.active, s.into(), 1));
    out.push(each_system(s, thread % WARP, WARP, Stmt::Assign(running, found)));

    let mut then = Vec::new();
    if let Some(memory) = idle.next {
        let s = out.counter("s");
        let stopped = Stmt::Store { memory, at: s.into(), value: Expr::literal(Ty::Bool, 0.0) };
        then.push(Stmt::Comment("Tell the next step".into()));
        then.push(Stmt::If {
            condition: Expr::holds(vec![out.team * -1]),
            then: vec![each_system(s, thread.into(), threads, stopped)],
            otherwise: Vec::new(),
        });
    }
    then.push(Stmt::Break);
    let anyone = Expr::new(Ty::Bool, 1, Kind::Gpu(GpuExpr::AnyInWarp(Box::new(running.get()))));
    out.push(Stmt::If { condition: anyone.unary(Unary::Not), then, otherwise: Vec::new() });
}
