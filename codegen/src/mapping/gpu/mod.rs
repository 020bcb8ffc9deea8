//! The three GPU mappings: a thread, a sub-warp or a block per system.
//!
//! They differ in how many threads share a system and in where arrays live, so one translator serves all. A *crew*
//! is the threads that run a statement together, each with its own copy of every variable. A parallel loop splits
//! its crew into smaller ones, and a crew of one runs plain serial code.
//!
//! Shuffles and barriers always name all the threads of a warp or block. So where one may follow, a thread with
//! no work does not branch away: it is predicated by a *guard*, which keeps it from touching memory.
//!
//! Arrays start in registers if they might fit there. The translator reports one whose accesses do not allow it,
//! and the kernel is translated again with that array in memory.

mod barrier;
mod collective;
mod crew;
mod fetch;
mod guard;
mod idle;
mod iterate;
mod patch;
mod pivot;
mod place;
mod prepare;
mod prune;
mod rank_one;
mod residence;
mod rows;
mod series;
mod swap;
mod tile_move;
mod translate;

use std::collections::BTreeMap;

use super::Launch;
use crate::ir::live::peak;
use crate::ir::loops::{Expr, Function, GpuExpr, GpuStmt, Kind, Stmt};
use crate::ir::range::Ranges;
use crate::ir::team::{Array, ArrayDecl, Kernel, PART, SYSTEM, SYSTEMS};
use crate::ir::{Counter, Index, Ty};
use crate::schedule::gpu::{WARP, iterates};
use crate::{Mapping, Schedule};
use crew::Crew;
use place::MemoryMap;
use prepare::Routed;
use residence::{Residence, pressure};

/// Warps are added to a block while their shared memory stays under this.
const BLOCK_BYTES: usize = 48 << 10;

/// Arrays that take no more registers than this leave the compiler all that it wants.
const FEW_REGISTERS: usize = 20;

struct Translator<'a> {
    kernel: &'a Kernel,
    schedule: &'a Schedule,
    memory_map: MemoryMap,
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
    /// The arrays in memory whose columns adjacent threads walk down.
    walked_down: Vec<Array>,
    /// The staged arrays of which nothing above the diagonal is read.
    triangles: &'a [Array],
    /// Loops whose idle threads read memory as if they had the last iteration, which is given.
    clamped: Vec<(Counter, Index)>,
    /// Whether the stores at hand only bring entries of windows on chip, and need not wait for them.
    fetching: bool,
    /// Whether arrays take more than a few of the registers.
    is_crowded: bool,
    /// Whether a thread iterates on a whole system, whose arrays overflow its registers into shared memory. The compiler
    /// must then not bring those back into registers, nor unroll the loops that run only once.
    overflows: bool,
    /// How many [`Stmt::Repeat`](crate::ir::team::Stmt::Repeat)s enclose the statement at hand.
    repeats: usize,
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
    series::stage(&mut kernel, schedule);
    prepare::stage_windows(&mut kernel, schedule);
    let mut in_memory = Vec::new();
    if schedule.accumulators > 1 && schedule.mapping == Mapping::SubWarp {
        in_memory = rank_one::sum_by_updates(&mut kernel, schedule);
    } else if schedule.accumulators > 1 {
        // In scratch, an entry that the whole warp reads wastes most of its sector, so patches there have one row.
        let on_chip = peak(&kernel, Array::bytes).0 <= schedule.room();
        let half = schedule.accumulators / 2;
        patch::sum_in_patches(&mut kernel, if on_chip { [half, 2] } else { [1, half] });
    }
    let best = |array: Array| match in_memory.contains(&array) {
        true => Residence::Dense,
        false => Residence::best(&kernel, schedule, array),
    };
    let mut residences: Vec<Residence> = kernel.arrays.iter().map(|decl| best(decl.array)).collect();
    loop {
        let routed = prepare::route_copies(&kernel, &residences, schedule);
        let (mut translator, mut launch) = Translator::start(&routed, schedule);
        translator.block(&routed.kernel.body);
        translator.wait_for_next_team();

        let mut misfits =
            Vec::from_iter(translator.misfit.or_else(|| translator.over_budget(&kernel, &residences)));
        if misfits.is_empty() {
            let is_dense = |array: &&Array| {
                residences.get(array.id) == Some(&Residence::Dense) && array.cols.is_multiple_of(2)
            };
            misfits.extend(translator.walked_down.iter().filter(is_dense));
        }
        if misfits.is_empty() {
            launch.shared_bytes += translator.memory_map.mailbox_bytes;
            let (in_use, _) =
                pressure(&kernel, |array| residences[array.id].registers(array, schedule.lanes));
            launch.resident = schedule.resident_blocks(launch.threads, launch.shared_bytes, in_use);
            prune::prune(&mut translator.out);
            return (translator.out, launch);
        }
        misfits.iter().for_each(|array| residences[array.id] = residences[array.id].demoted());
    }
}

impl<'a> Translator<'a> {
    /// The array to give up, if those in registers take too many of them or too much unrolling.
    fn over_budget(&self, kernel: &Kernel, residences: &[Residence]) -> Option<Array> {
        let registers = |array: Array| residences[array.id].registers(array, self.schedule.lanes);
        let (dealt, _) =
            pressure(kernel, |array| if kernel.dealt.contains(&array) { registers(array) } else { 0 });
        let limit = dealt.min(self.schedule.dealt_registers()).max(self.schedule.array_registers());
        let mut suspects = match pressure(kernel, registers) {
            (in_use, live) if in_use > limit => live,
            _ if self.emitted > self.schedule.unroll => self.unrolled_for.clone(),
            _ => Vec::new(),
        };
        suspects.retain(|array| registers(*array) > 0);
        suspects.into_iter().max_by_key(|array| (!kernel.dealt.contains(array), registers(*array)))
    }

    /// Lays out the arrays, and emits the statements by which a thread finds its system.
    fn start(routed: &'a Routed, schedule: &'a Schedule) -> (Translator<'a>, Launch) {
        let Routed { kernel, residences, triangles } = routed;
        let mut out = Function::new(kernel, kernel.counters.len());
        let memory_map = MemoryMap::new(kernel, residences, schedule, &mut out);
        let tiles = match schedule.mapping {
            Mapping::Block => 1,
            _ => (BLOCK_BYTES / memory_map.shared_bytes.max(1)).clamp(1, schedule.threads / WARP),
        };
        let launch = Launch {
            systems: tiles * memory_map.systems,
            parts: kernel.parts,
            threads: tiles * memory_map.systems * schedule.lanes,
            resident: 1,
            shared_bytes: tiles * memory_map.shared_bytes,
            scratch_bytes: tiles.saturating_mul(memory_map.scratch_bytes),
            scratch_traffic: tiles.saturating_mul(memory_map.scratch_bytes).saturating_mul(2),
        };
        out.push(Stmt::Comment(describe(schedule, &launch)));
        // The compiler would hoist addresses out of the loop over teams, into registers that the arrays need.
        let is_crowded =
            pressure(kernel, |array| residences[array.id].registers(array, schedule.lanes)).0 > FEW_REGISTERS;
        let thread =
            Expr::new(Ty::Int, 1, Kind::Gpu(if is_crowded { GpuExpr::ThreadAnew } else { GpuExpr::Thread }));
        let thread = define_small(&mut out, "thread", thread, launch.threads);
        if let Some(idle) = kernel.idle {
            idle::leave_if_idle(&mut out, idle, thread, launch.threads);
        }
        let ids = identify(&mut out, thread, &memory_map, schedule, &launch);

        for (counter, value, limit) in kernel.fixed.iter().flat_map(|team| team.names.clone()) {
            out.push(Stmt::Gpu(GpuStmt::DefineSmall { counter, value: Expr::index(value), limit }));
        }

        let mut ranges = Ranges::of(kernel);
        ranges.set(ids.lane, 0.into(), (schedule.lanes - 1).into());
        let mut counters = BTreeMap::from([(ids.lane, iterate::Binding::Varying)]);
        counters.extend((memory_map.systems > 1).then_some((SYSTEM, iterate::Binding::Varying)));
        let is_in_memory = |decl: &ArrayDecl| {
            decl.window.is_none() && matches!(residences[decl.array.id], Residence::Dense | Residence::Padded)
        };
        let overflows = kernel.arrays.iter().any(is_in_memory);
        let translator = Translator {
            kernel,
            schedule,
            memory_map,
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
            walked_down: Vec::new(),
            triangles,
            clamped: Vec::new(),
            fetching: false,
            is_crowded,
            overflows: schedule.lanes == 1 && iterates(kernel) && overflows,
            repeats: 0,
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
    memory_map: &MemoryMap,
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
    let first = out.define("first", team * launch.systems + warp * memory_map.systems);
    out.push(Stmt::If {
        condition: Expr::holds(vec![first - &systems]),
        then: vec![Stmt::Break],
        otherwise: vec![],
    });
    let count: Index = match memory_map.systems {
        1 => 1.into(),
        most => define_small(out, "count", Expr::index((systems - first).lesser(most)), most).into(),
    };
    out.push(Stmt::Define(SYSTEM, first + slot.clone().lesser(&count - 1)));
    out.push(Stmt::Define(PART, 0.into()));
    let carve =
        GpuStmt::Carve { shared: warp * memory_map.shared_bytes, scratch: warp * memory_map.scratch_bytes };
    out.push(Stmt::Gpu(carve));
    Ids { lane, mover, slot, first: first.into(), count }
}
