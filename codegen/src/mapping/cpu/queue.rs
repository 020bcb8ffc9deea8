//! Lets several tiles take turns in one loop.
//!
//! A team takes a *queue* of tiles. It does the work before the loop for each, and leaves what it made in a *bank*;
//! then the loop; and then the work after it for each. No system sees other arithmetic than in a tile of its own.
//!
//! Where systems stop at different steps, a lane whose system has stopped returns it to the bank and takes its own lane
//! of the next tile, whatever the other lanes are at. Where a series is time-major, each tile takes a few steps in turn,
//! so that the team reads a long run of each step.

use std::slice;

use super::Translator;
use super::place::LINE_BYTES;
use super::tile_move::STRIP_STEPS;
use super::translate::Iteration;
use crate::ir::analyse::{accesses, mentions, statements};
use crate::ir::loops::{Expr, Memory, Space, Stmt, Type, Var};
use crate::ir::team::{self, Axis, Kernel, SYSTEM, SYSTEMS};
use crate::ir::{Binary, Counter, Index, Ty, Unary};

/// With more entries to a system, the bank would leave the L2 cache.
const MOST_ENTRIES: usize = 1024;

/// A kernel in three parts, and what passes between them.
pub(super) struct Queue<'a> {
    before: &'a [team::Stmt],
    axis: &'a Axis,
    /// The loop's mask, if its systems stop.
    active: Option<team::Var>,
    body: &'a [team::Stmt],
    after: &'a [team::Stmt],
    carried: Vec<Carried>,
}

/// A variable or a local array that more than one part uses.
struct Carried {
    item: Item,
    /// Whether the parts do: before the loop, in it, and after it.
    used: [bool; 3],
    /// Whether the loop changes it.
    changes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Var(team::Var),
    Array(usize),
}

/// What a block mentions, each with whether it is written there.
fn items(kernel: &Kernel, block: &[team::Stmt]) -> Vec<(Item, bool)> {
    let local = accesses(block).into_iter().filter(|access| !kernel.is_global(access.array));
    let mut items: Vec<_> = local.map(|access| (Item::Array(access.array.id), access.writes)).collect();
    for stmt in statements(block) {
        use team::Stmt::*;
        match *stmt {
            Let(var, _) | Assign(var, _) | Fold { var, .. } | Fetch { var, .. } | ArgMax { var, .. } => {
                items.push((Item::Var(var), true))
            }
            Repeat { active: var, .. } | SwapRows { other: var, .. } => items.push((Item::Var(var), false)),
            _ => {}
        }
        if let Some(value) = stmt.value() {
            value.visit(&mut |expr| {
                if let team::Kind::Var(var) = expr.kind {
                    items.push((Item::Var(var), false));
                }
            });
        }
    }
    items.sort_unstable();
    items.dedup();
    items
}

impl<'a> Queue<'a> {
    /// `None` if the kernel has no such loop, or if lanes that are at different systems and steps cannot share its body.
    pub fn of(kernel: &'a Kernel) -> Option<Queue<'a>> {
        let (position, stmt) = kernel.open_loop()?;
        let (axis, body) = (stmt.axis()?, stmt.blocks().next()?);
        let active = if let team::Stmt::Repeat { active, .. } = stmt { Some(*active) } else { None };
        let (before, after) = (&kernel.body[..position], &kernel.body[position + 1..]);
        let looks_up = before.iter().any(|stmt| matches!(stmt, team::Stmt::Lookup { .. }));
        let knows_its_place =
            || [SYSTEM, axis.counter].into_iter().any(|counter| mentions(kernel, body, counter));
        if looks_up || axis.mentions(SYSTEM) || active.is_some() && knows_its_place() {
            return None;
        }
        let parts = [before, &kernel.body[position..=position], after].map(|part| items(kernel, part));
        let has = |part: usize, item: Item, writes: bool| parts[part].binary_search(&(item, writes)).is_ok();
        let mut all: Vec<Item> = parts.concat().into_iter().map(|(item, _)| item).collect();
        all.sort_unstable();
        all.dedup();
        let carried = |item: Item| {
            let used = [0, 1, 2].map(|part| has(part, item, false) || has(part, item, true));
            (used.iter().filter(|used| **used).count() > 1).then(|| Carried {
                item,
                used,
                changes: has(1, item, true),
            })
        };
        let carried: Vec<Carried> = all.into_iter().filter_map(carried).collect();
        let entries = carried.iter().map(|carried| match carried.item {
            Item::Var(_) => 1,
            Item::Array(id) => kernel.arrays[id].array.entries(),
        });
        (entries.sum::<usize>() <= MOST_ENTRIES).then_some(Queue {
            before,
            axis,
            active,
            body,
            after,
            carried,
        })
    }
}

/// The memory that holds an item for every tile of the queue.
struct Bank<'a> {
    carried: &'a Carried,
    memory: usize,
    /// The elements of one tile.
    len: usize,
}

impl Translator<'_> {
    /// Writes a team's work on the tiles whose first system is `first`.
    pub(super) fn queue(&mut self, queue: &Queue, first: Counter) {
        let left = (Index::size(SYSTEMS) - first + (self.lanes - 1)) / self.lanes;
        let tiles = self.out.define("tiles", left.lesser(self.schedule.queue));
        let banks: Vec<Bank> = queue.carried.iter().map(|carried| self.bank(carried)).collect();
        let each_tile = |t: &mut Self, work: &dyn Fn(&mut Self, &Index, &mut Iteration)| {
            t.each("tile", (0.into(), tiles.into()), 1, None, |t, tile| {
                t.out.push(Stmt::Define(SYSTEM, first + &tile * t.lanes));
                work(t, &tile, &mut Iteration::default());
            })
        };
        each_tile(self, &|t, tile, it| {
            t.block(queue.before, slice::from_mut(it));
            banks.iter().filter(|bank| bank.carried.used[0]).for_each(|bank| t.put(bank, tile, None, it));
        });
        match queue.active {
            Some(active) => self.refill(queue, active, &banks, tiles),
            None => {
                let Axis { counter, start, end } = queue.axis;
                self.each("strip", (start.clone(), end.clone()), STRIP_STEPS, None, |t, strip| {
                    each_tile(t, &|t, tile, it| {
                        let used = || banks.iter().filter(|bank| bank.carried.used[1]);
                        used().for_each(|bank| t.get(bank, tile, None, it));
                        let steps = (strip.clone(), (&strip + STRIP_STEPS).lesser(end));
                        t.each("step", steps, 1, None, |t, step| {
                            t.block(queue.body, &mut [it.with(*counter, step)])
                        });
                        let changed = banks.iter().filter(|bank| bank.carried.changes);
                        changed.for_each(|bank| t.put(bank, tile, None, it));
                    })
                });
            }
        }
        each_tile(self, &|t, tile, it| {
            banks.iter().filter(|bank| bank.carried.used[2]).for_each(|bank| t.get(bank, tile, None, it));
            t.block(queue.after, slice::from_mut(it));
        });
    }

    /// A loop whose systems stop. Each round either refills lanes that wait, or takes a step if none does.
    fn refill(&mut self, queue: &Queue, active: team::Var, banks: &[Bank], tiles: Counter) {
        let (Queue { axis, body, .. }, lanes, it) = (queue, self.lanes, &mut Iteration::default());
        let number = |value: i32| Expr::literal(Ty::Int, value.into());
        let needed = || banks.iter().filter(|bank| bank.carried.used[1]);
        needed().for_each(|bank| self.get(bank, &0.into(), None, it));
        let [turn, step] = ["turn", "step"].map(|name| self.out.var(name, number(0).widen(lanes)));
        let (active, count) = (it.var(active), Expr::index(tiles.into()));

        self.each("round", (0.into(), tiles * (axis.trips() + lanes)), 1, None, |t, _| {
            let has_system = turn.get().binary(Binary::Lt, count.clone());
            let goes_on =
                active.get().binary(Binary::And, step.get().binary(Binary::Lt, Expr::index(axis.trips())));
            let waits = goes_on.unary(Unary::Not).binary(Binary::And, has_system.clone());
            let waiting = t.out.var("waiting", waits.select(turn.get(), number(-1)));
            let (tile, furthest) = (t.out.counter("tile"), t.across_lanes(Binary::Max, waiting.get()));
            t.out.push(Stmt::DefineFrom(tile, furthest));

            let refill = t.nested(|t| {
                let chosen = t.out.var("chosen", waiting.get().binary(Binary::Eq, Expr::index(tile.into())));
                let results = banks.iter().filter(|bank| bank.carried.changes && bank.carried.used[2]);
                results.for_each(|bank| t.put(bank, &tile.into(), Some(chosen), it));
                let next = t.out.define("next", (tile + 1).lesser(tiles - 1)).into();
                needed().for_each(|bank| t.get(bank, &next, Some(chosen), it));
                t.out.assign(turn, chosen.get().select(Expr::index(tile + 1), turn.get()));
                t.out.assign(step, chosen.get().select(number(0), step.get()));
                t.out.assign(active, active.get().binary(Binary::And, has_system.clone()));
            });
            let advance = t.nested(|t| {
                let condition = t.across_lanes(Binary::Or, active.get()).unary(Unary::Not);
                t.out.push(Stmt::If { condition, then: vec![Stmt::Break], otherwise: Vec::new() });
                t.block(body, &mut [it.clone()]);
                t.out.assign(step, step.get().binary(Binary::Add, number(1)));
            });
            t.out.push(Stmt::If {
                condition: Expr::holds(vec![tile.into()]),
                then: refill,
                otherwise: advance,
            });
        });
    }

    fn bank<'a>(&mut self, carried: &'a Carried) -> Bank<'a> {
        let (name, ty, len) = match carried.item {
            Item::Var(var) => (&self.kernel.vars[var.id], var.ty, 1),
            Item::Array(id) => {
                let decl = &self.kernel.arrays[id];
                (&decl.name, decl.array.ty, decl.array.entries())
            }
        };
        let (element, all) = (Type { ty, lanes: self.lanes }, (len * self.schedule.queue).max(1));
        let space = Space::Scratch(self.places.scratch_bytes);
        self.places.scratch_bytes +=
            (all * self.lanes * self.out.precision.bytes()).next_multiple_of(LINE_BYTES);
        self.out.memories.push(Memory { name: format!("{name}_bank"), element, len: all, space });
        Bank { carried, memory: self.out.memories.len() - 1, len }
    }

    /// Copies an item to one tile of its bank, in the `chosen` lanes or in all.
    fn put(&mut self, bank: &Bank, tile: &Index, chosen: Option<Var>, it: &Iteration) {
        let store = |t: &mut Self, at: Index, value: Expr| {
            let old = t.out.load(bank.memory, at.clone(), t.lanes);
            t.out.store(bank.memory, at, blend(chosen, value, old));
        };
        match bank.carried.item {
            Item::Var(var) => store(self, tile.clone(), it.var(var).get().widen(self.lanes)),
            Item::Array(id) => self.each_entry(id, |t, array, [i, j]| {
                store(t, tile * bank.len + i * array.cols + j, t.load(array, i, j))
            }),
        }
    }

    /// The reverse. To get all the lanes of a variable declares it.
    fn get(&mut self, bank: &Bank, tile: &Index, chosen: Option<Var>, it: &mut Iteration) {
        match bank.carried.item {
            Item::Var(var) => {
                let value = self.out.load(bank.memory, tile.clone(), self.lanes);
                match chosen {
                    Some(_) => self.out.assign(it.var(var), blend(chosen, value, it.var(var).get())),
                    None => it.bind(var, self.out.var(&self.kernel.vars[var.id], value)),
                }
            }
            Item::Array(id) => self.each_entry(id, |t, array, [i, j]| {
                let value = t.out.load(bank.memory, tile * bank.len + i * array.cols + j, t.lanes);
                t.store(array, i, j, blend(chosen, value, t.load(array, i, j)));
            }),
        }
    }

    /// Small arrays are unrolled, so that they can stay in registers.
    fn each_entry(&mut self, id: usize, mut body: impl FnMut(&mut Self, team::Array, [&Index; 2])) {
        let array = self.kernel.arrays[id].array;
        let cost = (array.entries() <= 8).then_some(0);
        self.each("i", (0.into(), array.rows.into()), 1, cost, |t, i| {
            t.each("j", (0.into(), array.cols.into()), 1, cost, |t, j| body(t, array, [&i, &j]))
        });
    }
}

fn blend(chosen: Option<Var>, new: Expr, old: Expr) -> Expr {
    match chosen {
        Some(chosen) => chosen.get().select(new, old),
        None => new,
    }
}
