//! The three GPU mappings: a thread, a sub-warp or a block per system.
//!
//! They differ in how many threads share a system and in where arrays live, so one translator serves all. A *crew*
//! is the threads that run a statement together, each with its own copy of every variable. A parallel loop splits
//! its crew into smaller ones, and a crew of one runs plain serial code.
//!
//! Shuffles and barriers always name all the threads of a warp or block. So where one may follow, a thread with
//! no work does not branch away: it goes along under a *guard*, which keeps it from touching memory.
//!
//! Arrays start in registers if they might fit there. The translator reports one whose accesses do not allow it,
//! and the kernel is translated again with that array in memory.

mod barrier;
mod collective;
mod crew;
mod guard;
mod idle;
mod iterate;
mod place;
mod prepare;
mod prune;
mod register_tile;
mod swap;
mod tile_move;
mod translate;

use std::collections::BTreeMap;

use super::Launch;
use crate::ir::live::peak;
use crate::ir::loops::{Expr, Function, GpuExpr, GpuStmt, Kind, Stmt};
use crate::ir::range::Ranges;
use crate::ir::team::{Array, Kernel, PART, SYSTEM, SYSTEMS};
use crate::ir::{Counter, Index, Ty};
use crate::schedule::gpu::{ARRAY_REGISTERS, WARP};
use crate::{Mapping, Schedule};
use crew::Crew;
use place::{Home, Layout};

/// Warps are added to a block while their shared memory stays under this.
const BLOCK_BYTES: usize = 48 << 10;

struct Translator<'a> {
    kernel: &'a Kernel,
    schedule: &'a Schedule,
    layout: Layout,
    ranges: Ranges,
    out: Function,
    ids: Ids,
    /// The threads that run the statement at hand.
    crew: Crew,
    /// What a thread must pass to touch memory here.
    guards: Vec<guard::Guard>,
    /// How deeply the statement at hand is nested.
    depth: usize,
    counters: BTreeMap<Counter, iterate::Binding>,
    vars: BTreeMap<usize, translate::Binding>,
    /// What the crew has touched since its last barrier.
    pending: barrier::Touches,
    /// The statements so far, as they will be after unrolling.
    emitted: u64,
    /// The arrays for whose sake loops are unrolled.
    unrolled_for: Vec<Array>,
    /// The first array that turned out not to suit registers.
    misfit: Option<Array>,
}

/// Who a thread is. A *tile* is the systems of one warp, or the one system of a block.
struct Ids {
    /// Its place among the threads of its system.
    lane: Counter,
    /// Its place among the threads of its tile.
    mover: Counter,
    /// Its system's place in the tile.
    slot: Index,
    /// The tile's first system.
    first: Index,
    /// How many of the tile's systems exist. The threads of the others work on zeros, and store nothing.
    count: Index,
}

pub(crate) fn map(mut kernel: Kernel, schedule: &Schedule) -> (Function, Launch) {
    prepare::stage_windows(&mut kernel, schedule);
    if schedule.accumulators > 1 {
        // In scratch, an entry that the whole warp reads wastes most of its sector, so tiles there have one row.
        let on_chip = peak(&kernel, Array::bytes).0 <= schedule.room();
        let half = schedule.accumulators / 2;
        register_tile::tile_products(&mut kernel, if on_chip { [half, 2] } else { [1, half] });
    }
    let mut homes = place::hopes(&kernel, schedule);
    loop {
        let (kernel, all_homes) = prepare::route_copies(&kernel, &homes, schedule);
        let (mut translator, mut launch) = Translator::start(&kernel, &all_homes, schedule);
        translator.block(&kernel.body);
        translator.wait_for_next_team();

        match translator.misfit.or_else(|| translator.over_budget(&all_homes)) {
            Some(array) => homes[array.id] = Home::Memory,
            None => {
                launch.shared_bytes += translator.layout.mailbox_bytes;
                prune::prune(&mut translator.out);
                return (translator.out, launch);
            }
        }
    }
}

impl<'a> Translator<'a> {
    /// The array to give up, if those in registers take too many of them or too much unrolling.
    fn over_budget(&self, homes: &[Home]) -> Option<Array> {
        let registers = |array: &Array| homes[array.id].registers(*array);
        let suspects = match peak(self.kernel, |array| registers(&array)) {
            (in_use, live) if in_use > ARRAY_REGISTERS => live,
            _ if self.emitted > self.schedule.unroll => self.unrolled_for.clone(),
            _ => Vec::new(),
        };
        suspects.into_iter().max_by_key(registers)
    }

    /// Lays out the arrays, and emits the statements by which a thread finds its system.
    fn start(kernel: &'a Kernel, homes: &[Home], schedule: &'a Schedule) -> (Translator<'a>, Launch) {
        let mut out = Function::new(kernel, kernel.counters.len());
        let layout = Layout::new(kernel, homes, schedule, &mut out);
        let tiles = match schedule.mapping {
            Mapping::Block => 1,
            _ => (BLOCK_BYTES / layout.shared_bytes.max(1)).clamp(1, schedule.threads / WARP),
        };
        let launch = Launch {
            systems: tiles * layout.systems,
            parts: kernel.parts,
            threads: tiles * layout.systems * schedule.lanes,
            shared_bytes: tiles * layout.shared_bytes,
            scratch_bytes: tiles.saturating_mul(layout.scratch_bytes),
            scratch_traffic: tiles.saturating_mul(layout.scratch_bytes).saturating_mul(2),
        };
        out.push(Stmt::Comment(describe(schedule, &launch)));
        let thread = Expr::new(Ty::Int, 1, Kind::Gpu(GpuExpr::Thread));
        let thread = define_small(&mut out, "thread", thread, launch.threads);
        if let Some(idle) = kernel.idle {
            idle::leave_if_idle(&mut out, idle, thread, launch.threads);
        }
        let ids = identify(&mut out, thread, &layout, schedule, &launch);

        for (counter, value, limit) in kernel.fixed.iter().flat_map(|team| team.names.clone()) {
            out.push(Stmt::Gpu(GpuStmt::DefineSmall { counter, value: Expr::index(value), limit }));
        }

        let mut ranges = Ranges::of(kernel);
        ranges.set(ids.lane, 0.into(), (schedule.lanes - 1).into());
        let mut counters = BTreeMap::from([(ids.lane, iterate::Binding::Varying)]);
        counters.extend((layout.systems > 1).then_some((SYSTEM, iterate::Binding::Varying)));
        let translator = Translator {
            kernel,
            schedule,
            layout,
            ranges,
            out,
            ids,
            crew: Crew::of(schedule.lanes),
            guards: Vec::new(),
            depth: 0,
            counters,
            vars: BTreeMap::new(),
            pending: Default::default(),
            emitted: 0,
            unrolled_for: Vec::new(),
            misfit: None,
        };
        (translator, launch)
    }
}

fn describe(schedule: &Schedule, launch: &Launch) -> String {
    let Launch { threads, systems, .. } = launch;
    match (schedule.mapping, schedule.lanes) {
        (Mapping::Block, _) if launch.parts.is_some() => {
            format!("Blocks of {threads} threads share each system.")
        }
        (Mapping::Block, _) => format!("A block of {threads} threads takes each system."),
        (_, 1) => format!("A thread takes each system, and a block takes {systems}."),
        (Mapping::Thread, lanes) => {
            format!(
                "A thread runs each system's recurrences, {lanes} move its data, and a block takes {systems}."
            )
        }
        (_, lanes) => format!("{lanes} lanes of a warp share each system, and a block takes {systems}."),
    }
}

/// Declares a counter from a value that is never above `limit`.
fn define_small(out: &mut Function, name: &str, value: Expr, limit: usize) -> Counter {
    let counter = out.counter(name);
    out.push(Stmt::Gpu(GpuStmt::DefineSmall { counter, value, limit }));
    counter
}

fn identify(
    out: &mut Function,
    thread: Counter,
    layout: &Layout,
    schedule: &Schedule,
    launch: &Launch,
) -> Ids {
    let (team, systems, lanes) = (out.team, Index::size(SYSTEMS), schedule.lanes);
    if schedule.mapping == Mapping::Block {
        let parts = launch.parts.map_or(1.into(), Index::size);
        out.push(Stmt::Define(SYSTEM, team / &parts));
        out.push(Stmt::Define(PART, team % &parts));
        out.push(Stmt::Gpu(GpuStmt::Carve { shared: 0.into(), scratch: 0.into() }));
        return Ids { lane: thread, mover: thread, slot: 0.into(), first: SYSTEM.into(), count: 1.into() };
    }
    let warp = out.define("warp", thread / WARP);
    let mover = out.define(if lanes == 1 || lanes == WARP { "lane" } else { "warp_lane" }, thread % WARP);
    let (lane, slot): (Counter, Index) = match lanes {
        WARP => (mover, 0.into()),
        1 => (out.define("member", 0.into()), mover.into()),
        _ => (out.define("lane", mover % lanes), out.define("slot", mover / lanes).into()),
    };
    let first = out.define("first", team * launch.systems + warp * layout.systems);
    out.push(Stmt::If {
        condition: Expr::holds(vec![first - &systems]),
        then: vec![Stmt::Break],
        otherwise: vec![],
    });
    let count: Index = match layout.systems {
        1 => 1.into(),
        most => define_small(out, "count", Expr::index((systems - first).lesser(most)), most).into(),
    };
    out.push(Stmt::Define(SYSTEM, first + slot.clone().lesser(&count - 1)));
    out.push(Stmt::Define(PART, 0.into()));
    let carve = GpuStmt::Carve { shared: warp * layout.shared_bytes, scratch: warp * layout.scratch_bytes };
    out.push(Stmt::Gpu(carve));
    Ids { lane, mover, slot, first: first.into(), count }
}
