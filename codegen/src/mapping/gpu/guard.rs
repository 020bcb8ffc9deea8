//! Guards: predication. A thread with no work still reaches every shuffle and barrier, and skips only its accesses.

use std::mem::{replace, take};

use super::Translator;
use crate::ir::loops::{Expr, Kind, Stmt};
use crate::ir::{Binary, Counter, Index, Unary};

/// A condition on indices.
#[derive(Clone)]
pub(super) enum Guard {
    /// The index is not negative.
    Holds(Index),
    /// One of the indices is negative.
    Fails(Vec<Index>),
}

impl Guard {
    pub fn all(tests: impl IntoIterator<Item = Index>) -> Vec<Guard> {
        let open = tests.into_iter().filter(|test| !matches!(test.as_constant(), Some(0..)));
        open.map(Guard::Holds).collect()
    }

    pub fn zero(index: Index) -> Vec<Guard> {
        Guard::all([index.clone(), index * -1])
    }

    /// Whether all the guards pass, unless there are none.
    pub fn condition(guards: &[Guard]) -> Option<Expr> {
        let (mut tests, mut others) = (Vec::new(), Vec::new());
        for guard in guards {
            match guard {
                Guard::Holds(test) if tests.contains(test) => {}
                Guard::Holds(test) => tests.push(test.clone()),
                Guard::Fails(tests) => others.push(Expr::holds(tests.clone()).unary(Unary::Not)),
            }
        }
        let holds = (!tests.is_empty()).then(|| Expr::holds(tests));
        holds.into_iter().chain(others).reduce(|all, next| all.binary(Binary::And, next))
    }
}

/// The tests of an `if` on indices that has no `else`, and its body.
fn plain_if(stmt: &mut Stmt) -> Option<(&Vec<Index>, &mut Vec<Stmt>)> {
    match stmt {
        Stmt::If { condition: Expr { kind: Kind::Holds(tests), .. }, then, otherwise }
            if otherwise.is_empty() =>
        {
            Some((tests, then))
        }
        _ => None,
    }
}

/// If a loop's body is all under a test that is the same in every iteration, removes that test and gives it.
pub(super) fn lift_invariant_test(body: &mut Vec<Stmt>, counter: Counter) -> Option<Expr> {
    let [only] = &mut body[..] else { return None };
    let (tests, then) =
        plain_if(only).filter(|(tests, _)| !tests.iter().any(|test| test.mentions(counter)))?;
    let condition = Expr::holds(tests.clone());
    *body = take(then);
    Some(condition)
}

impl Translator<'_> {
    /// Emits statements, under a condition if there is one.
    pub(super) fn push_if(&mut self, condition: Option<Expr>, then: Vec<Stmt>) {
        match condition {
            Some(condition) => self.out.push(Stmt::If { condition, then, otherwise: Vec::new() }),
            None => self.out.body.extend(then),
        }
    }

    /// The statements that `fill` emits, as a block of their own.
    pub(super) fn nested(&mut self, fill: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let outer = take(&mut self.out.body);
        fill(self);
        replace(&mut self.out.body, outer)
    }

    /// Translates with more guards.
    pub(super) fn under(&mut self, guards: Vec<Guard>, fill: impl FnOnce(&mut Self)) {
        let outer = self.guards.len();
        self.guards.extend(guards);
        fill(self);
        self.guards.truncate(outer);
    }

    /// Turns the guards, and `more`, into a branch around statements that hold no shuffle or barrier.
    pub(super) fn branch(&mut self, more: Vec<Guard>, fill: impl FnOnce(&mut Self)) {
        let guards = take(&mut self.guards);
        let mut then = self.nested(fill);
        let condition = Guard::condition(&[&guards[..], &more].concat());
        self.guards = guards;
        match (condition, self.out.body.last_mut().and_then(plain_if)) {
            (None, _) => self.out.body.append(&mut then),
            (Some(Expr { kind: Kind::Holds(tests), .. }), Some((same, body))) if tests == *same => {
                body.append(&mut then)
            }
            (Some(condition), _) => self.out.push(Stmt::If { condition, then, otherwise: Vec::new() }),
        }
    }

    /// The guards that leave one thread of the crew.
    pub(super) fn leader(&self) -> Vec<Guard> {
        Guard::zero(self.position(self.crew))
    }

    /// The guards that leave the threads whose system exists.
    pub(super) fn in_batch(&self) -> Vec<Guard> {
        Guard::all([&self.ids.count - 1 - &self.ids.slot])
    }
}
