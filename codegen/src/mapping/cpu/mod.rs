//! The two CPU mappings: a SIMD lane per system, and SIMD within one system.
//!
//! Both run a team's work as one instruction stream and differ in what the lanes stand for, so they share one
//! translator. It carries several *iterations* of the enclosing parallel loops at once and emits each
//! statement for all of them in turn; that is all there is to patches.

mod interleaved;
mod place;
mod prefetch;
mod queue;
mod search;
mod shuffle;
mod strips;
mod swap;
mod tile_move;
mod translate;
mod unroll;

use super::Launch;
use super::stage::stage;
use crate::ir::loops::{Function, Stmt};
use crate::ir::team::{Kernel, PART, SYSTEM};
use crate::ir::{Counter, Index};
use crate::{Mapping, Schedule};
use place::Places;
use queue::Queue;
use translate::Iteration;

struct Translator<'a> {
    kernel: &'a Kernel,
    schedule: &'a Schedule,
    out: Function,
    places: Places,
    /// The tile of the statement at hand.
    tile: usize,
    /// The lanes of the values at this point.
    lanes: usize,
    /// Stands for the lane's number in the indices of a loop that is spread over the lanes.
    lane: Counter,
    /// How many statements have been translated, which bounds unrolling and so the time to build.
    emitted: u64,
}

pub(crate) fn map(mut kernel: Kernel, schedule: &Schedule) -> (Function, Launch) {
    let across = schedule.mapping == Mapping::Lanes;
    let streams_from = schedule.stores.streams_from(&kernel);
    if across {
        strips::cut(&mut kernel, schedule.lanes);
        stage(&mut kernel, |decl| decl.window.as_ref().is_some_and(|window| window.origin.mentions(SYSTEM)));
    }
    let mut out = Function { streams_from, ..Function::new(&kernel, PART.0 + 1) };
    let (team, lane) = (out.team, out.counter("lane"));
    let (lanes, tiles) = if across { (schedule.lanes, schedule.tiles) } else { (1, 1) };
    let places = place::arrays(&kernel, schedule, tiles, &mut out);
    let queue = (across && tiles == 1 && schedule.queue > 1).then(|| Queue::of(&kernel)).flatten();
    let systems = lanes * if queue.is_some() { schedule.queue } else { tiles };

    let parts = kernel.parts.map_or(1.into(), Index::size);
    let first = if queue.is_some() { out.counter("queued") } else { SYSTEM };
    out.push(Stmt::Define(first, team * systems / &parts));
    out.push(Stmt::Define(PART, team % &parts));

    let mut translator =
        Translator { kernel: &kernel, schedule, out, places, tile: 0, lanes, lane, emitted: 0 };
    match &queue {
        Some(queue) => translator.queue(queue, first),
        None => translator.block(&kernel.body, &mut (0..tiles).map(Iteration::of_tile).collect::<Vec<_>>()),
    }
    let (mut out, scratch_bytes) = (translator.out, translator.places.scratch_bytes);
    match (schedule.prefetch, kernel.parts) {
        _ if queue.is_some() => {}
        (0, _) => {}
        (distance, None) => {
            prefetch::across_teams(&mut out, &kernel, (systems, distance));
            prefetch::across_steps(&mut out, &kernel, systems);
        }
        (distance, Some(_)) => prefetch::along_rows(&mut out, (schedule.lanes, distance / 4)),
    }
    (out, Launch { systems, parts: kernel.parts, threads: 1, scratch_bytes, ..Launch::default() })
}
