//! Forward mode: gives each active node a tangent, of its shape and of a batch that broadcasts to its own.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::edits::Edits;
use super::expr::{Expr, difference, total};
use super::region::Region;
use super::{implicit, rules};
use crate::FailureKind;
use crate::graph::{Batching, Binary, Linearity, Node, Op, Roles, Structure};
use crate::tensor::at_step;

pub(super) struct Forward<'a> {
    edits: &'a Edits,
    region: &'a Region,
    tangents: FxHashMap<*const Node, Expr>,
    /// For nodes of eigenvectors, their tangent before it fails, and the mask of the entries that make it fail.
    undefined: FxHashMap<*const Node, [Expr; 2]>,
    /// For each loop, its form with the tangents, and the members and the emitted values that it had before.
    extended: FxHashMap<*const Node, (Expr, usize, usize)>,
}

impl<'a> Forward<'a> {
    /// The tangents of a region, given those at its edge.
    pub fn run(
        edits: &'a Edits,
        region: &'a Region,
        seed: &dyn Fn(&Arc<Node>) -> Option<Expr>,
    ) -> Forward<'a> {
        let mut forward = Forward {
            edits,
            region,
            tangents: FxHashMap::default(),
            undefined: FxHashMap::default(),
            extended: FxHashMap::default(),
        };
        for node in region.order.iter().filter(|node| region.is_active(node)) {
            let tangent = if region.is_edge(node) { seed(node) } else { forward.tangent(node) };
            forward.tangents.extend(tangent.map(|tangent| (Arc::as_ptr(node), tangent)));
        }
        forward
    }

    pub fn of(&self, node: &Arc<Node>) -> Option<Expr> {
        self.tangents.get(&Arc::as_ptr(node)).cloned()
    }

    /// The tangent with exactly the node's type, even if it is zero.
    pub fn conformed(&self, node: &Arc<Node>) -> Expr {
        self.of(node)
            .map_or_else(|| self.edits.expr(node.clone()).zeros(&node.ty), |own| own.conformed(&node.ty))
    }

    fn tangent(&mut self, node: &Arc<Node>) -> Option<Expr> {
        let y = self.edits.expr(node.clone());
        let d: Vec<Option<Expr>> = node.operands.iter().map(|operand| self.of(operand)).collect();
        match node.op {
            Op::State { .. } | Op::Loop(_) | Op::Final { .. } | Op::Stacked { .. } => {
                return self.of_loop(node, &y);
            }
            _ if d.iter().all(Option::is_none) => return None,
            Op::Solved(_) => return self.of_solution(&y, d[1].clone()),
            _ => {}
        }
        // Only the vectors that a slice keeps need a derivative.
        let sliced = self.undefined.get(&Arc::as_ptr(&node.operands[0]));
        let [tangent, mask] = match (&node.op, sliced, rules::undefined_entries(&y)) {
            (Op::Slice { .. } | Op::Transpose, Some(both), _) => {
                both.clone().map(|x| x.apply(node.op.clone()))
            }
            (.., Some(mask)) => [rules::tangent(&y, &d)?, mask],
            _ => return defined(&y, &d),
        };
        let failing = tangent.failing_where(&mask.reduce(Binary::Or), FailureKind::NotFinite);
        self.undefined.insert(Arc::as_ptr(node), [tangent, mask]);
        Some(failing)
    }

    /// A loop carries the tangents of its members beside them, and emits those of what it emits.
    fn of_loop(&mut self, node: &Arc<Node>, y: &Expr) -> Option<Expr> {
        let region = self.region;
        let rank = |tuple: &Node, index: usize| region.active_members(tuple).iter().position(|k| *k == index);
        let emitted = |tuple: &Node| {
            tuple.op.as_loop().map_or(Vec::new(), |own| own.roles(&tuple.operands).emitted.to_vec())
        };
        match node.op {
            Op::State { id, index, ref ty } => {
                let tuple = region.loop_of(id);
                let index = self.edits.latest(tuple).op.as_loop()?.members + rank(tuple, index)?;
                Some(y.step(Op::State { id, index, ty: ty.clone() }, []))
            }
            Op::Loop(own) => {
                let (roles, members, before) =
                    (own.roles(&node.operands), region.active_members(node), self.edits.latest(node));
                let [initial, next] = [roles.initial, roles.next]
                    .map(|all| members.iter().map(|k| self.conformed(&all[*k])).collect::<Vec<_>>());
                let further = roles.emitted.iter().filter(|value| region.is_active(value));
                let further: Vec<Expr> = further.map(|value| self.conformed(value)).collect();
                let after =
                    self.edits.extend(node, Roles { initial: &initial, next: &next, emitted: &further });
                self.extended
                    .insert(Arc::as_ptr(node), (after, before.op.as_loop()?.members, emitted(&before).len()));
                None
            }
            Op::Final { index, ref ty } => {
                let (tuple, members, _) = &self.extended[&Arc::as_ptr(&node.operands[0])];
                Some(
                    tuple.apply(Op::Final {
                        index: members + rank(&node.operands[0], index)?,
                        ty: ty.clone(),
                    }),
                )
            }
            Op::Stacked { index, ref ty } => {
                let (tuple, _, first) = &self.extended[&Arc::as_ptr(&node.operands[0])];
                let earlier = emitted(&node.operands[0])[..index]
                    .iter()
                    .filter(|value| region.is_active(value))
                    .count();
                Some(tuple.apply(Op::Stacked { index: first + earlier, ty: ty.clone() }))
            }
            _ => unreachable!("{:?} is no part of a loop", node.op),
        }
    }

    /// A·x = b gives A·dx = db − dA·x.
    fn of_solution(&self, x: &Expr, db: Option<Expr>) -> Option<Expr> {
        let (image, region) = implicit::image(self.edits, self.region, x);
        let moved = Forward::run(self.edits, &region, &|node| self.of(node)).of(image.node()?);
        Some(implicit::solve(self.edits, x, &difference(db, moved)?, None))
    }
}

/// The tangent of an operation that has one everywhere.
fn defined(y: &Expr, d: &[Option<Expr>]) -> Option<Expr> {
    let op = &y.node()?.op;
    let operands =
        |k: usize| (0..d.len()).map(move |own| if own == k { d[k].clone() } else { Some(y.operand(own)) });
    let in_one = |k: usize| Some(y.step(op.clone(), &operands(k).collect::<Option<Vec<_>>>()?));
    let tangent = match (op, op.describe().linearity) {
        (Op::Binary(Binary::Mul), _) => total([0, 1].map(|k| Some(d[k].as_ref()? * y.operand(1 - k)))),
        (Op::Factor(method), _) if method.mirrors() => {
            Some(d[0].as_ref()?.apply(Op::Assume(Structure::self_adjoint(y.core().ty))))
        }
        (Op::Factor(_), _) => d[0].clone(),
        (_, Linearity::Jointly) => linear(y, d),
        (_, Linearity::InEach) => total((0..d.len()).map(in_one)),
        _ => return rules::tangent(y, d),
    };
    Some(tangent?.spread(y.core()))
}

/// The tangent of a linear operation is that operation on the tangents.
fn linear(y: &Expr, d: &[Option<Expr>]) -> Option<Expr> {
    let node = y.node()?;
    match node.op {
        Op::Binary(Binary::Add) => return total(d.iter().cloned()),
        Op::Binary(Binary::Sub) => return difference(d[0].clone(), d[1].clone()),
        Op::Named | Op::Fail | Op::Traced { .. } | Op::Gradient | Op::Broadcast(_) => return d[0].clone(),
        Op::Surrogate => return d[1].clone(),
        // A tangent is Hermitian where its matrix is, but never definite or dominant.
        Op::Assume(Structure::DiagonallyDominant) => return d[0].clone(),
        Op::Assume(Structure::PositiveDefinite) => {
            return Some(d[0].as_ref()?.apply(Op::Assume(Structure::self_adjoint(y.core().ty))));
        }
        Op::Slice { row, col: 0, rows, cols: 1 } => return rows_of(d[0].as_ref()?, row, rows),
        _ => {}
    }
    let reads_other_systems = node.op.describe().batching != Batching::Own;
    let operand = |(operand, tangent): (&Arc<Node>, &Option<Expr>)| {
        if !operand.ty.core.ty.is_float() {
            return y.of(operand.clone());
        }
        let tangent = tangent.clone().unwrap_or_else(|| y.filled(0.0, operand.ty.core));
        if reads_other_systems { tangent.broadcast(&operand.ty.batch) } else { tangent }
    };
    let operands: Vec<Expr> = node.operands.iter().zip(d).map(operand).collect();
    Some(match node.op {
        Op::AtStep { id } => y.of(at_step(y.call, id, &operands[0].value)),
        ref op => y.step(op.clone(), &operands),
    })
}

/// Some rows of a tangent's first column. Those of a unit vector are known, so that its zeros cost nothing.
fn rows_of(tangent: &Expr, mut row: usize, rows: usize) -> Option<Expr> {
    let whole = tangent.slice((row, 0), (rows, 1));
    let Some(block) = tangent.node().filter(|node| node.op == Op::Block { across: 1 }) else {
        return Some(whole);
    };
    for part in block.operands.iter().map(|part| tangent.of(part.clone())) {
        match row.checked_sub(part.core().rows) {
            Some(further) => row = further,
            None if row + rows > part.core().rows => break,
            None => return (!part.is_filled_with(0.0)).then(|| part.slice((row, 0), (rows, 1))),
        }
    }
    Some(whole)
}
