//! The default schedule on a CPU. The thresholds come from the sweep in `benches`.

use super::{BatchClass, Mapping, Processor, Schedule, Stores};
use crate::ir::analyse::{accesses, statements, work};
use crate::ir::team::{Array, Kernel, Kind, Stmt};
use crate::ir::{Binary, Unary};

/// The largest order at which a lane per system wins. Beyond it a tile of systems outgrows the L2 cache,
/// while one system's rows have grown long enough to fill vectors.
const LANES_ORDER: usize = 128;
/// A smaller batch may leave most lanes idle, so it takes a lane per system only up to half that order.
const FULL_TILES: BatchClass = BatchClass::Some;
/// Beyond this order, a tile's trips to the L2 cache cost more than a wider panel does.
const NARROW_PANEL_ORDER: usize = 64;
/// Rows this long vectorise as they lie, so work with no recurrence gains nothing from transposing them.
const LONG_ROW: usize = 64;
/// The most that a tile of systems may take of each thread's scratch memory.
const TILE_BYTES: usize = 8 << 20;
/// A tile's matrix of this size fills any L1 cache, so each product with it would wait for the L2 cache.
const L1_BYTES: usize = 48 << 10;
/// Up to this order a factorisation is unrolled whole, and panels would only add row swaps.
const UNBLOCKED_ORDER: usize = 8;
/// Up to this order, unrolled triangles beat the short loops of a panel.
const UNROLLED_ORDER: usize = 12;
/// Enough statements for such a factorisation or product; its kernel builds in a second or so.
const UNROLL_WHOLE: u64 = 1024;
/// Enough for one patch of a panel's update.
const UNROLL_TILE: u64 = 72;
/// A recurrence over arrays no larger than this leaves the processor waiting, and has registers to spare.
const TINY_ENTRIES: usize = 16;
/// So many lone gathers, as in a binary search, leave it waiting too.
const CHASED_FETCHES: usize = 4;
/// A batch of this class repays the longer build of a kernel with two tiles.
const MANY_SYSTEMS: BatchClass = BatchClass::Many;
/// A smaller batch of systems this small stays in the caches, where prefetches cost a fifth of a Kalman update's time.
const CACHED_BYTES: usize = 512;

/// A lane's share of this many tiles is within about a tenth of its neighbours', and the least batch that has a queue
/// still makes dozens of teams.
const QUEUE_TILES: usize = 16;
/// A step of fewer statements costs little more than it does to ask whether a lane is waiting, and far less
/// than a trip to memory.
const QUEUED_WORK: u64 = 100;

/// Up to this order, pivoting and sweeps wait on their comparisons, and a whole register fills more of each wait.
const WAITING_ORDER: usize = 16;
/// A tile that writes this much, beside the next one's prefetched lines, crowds the L2 cache.
const CROWDED_BYTES: usize = 256 << 10;
/// Streaming saves a read of each output, which pays if they are at least one part in this many of the traffic.
const STREAMED_SHARE: usize = 6;

pub(super) fn choose(kernel: &Kernel, processor: Processor, systems: BatchClass) -> Schedule {
    let Processor { vector_bytes, registers, halves, lookahead, runs_ahead, outbox } = processor;
    let arrays = || kernel.arrays.iter().map(|decl| decl.array);
    let order = arrays().map(|a| a.rows.min(a.cols)).max().unwrap_or(0);
    let row = arrays().map(|a| if a.cols == 1 { a.rows } else { a.cols }).max().unwrap_or(0);
    let tile = arrays().fold(0usize, |sum, a| sum.saturating_add(a.entries().saturating_mul(vector_bytes)));
    let recurs = recurs(&kernel.body);

    let lanes = vector_bytes / kernel.precision().bytes();
    let across = systems > BatchClass::One
        && kernel.parts.is_none()
        && order <= if systems >= FULL_TILES { LANES_ORDER } else { LANES_ORDER / 2 }
        && tile <= TILE_BYTES
        && (recurs || row < LONG_ROW)
        && !rereads(kernel, |a| a.rows.min(a.cols) >= 2 * lanes && a.entries() * vector_bytes >= L1_BYTES);
    // Half a tile is as fast to compute with, is cheaper to swap and transpose, and stays in a nearer cache.
    let halved = across && halves && !(order <= WAITING_ORDER && searches(&kernel.body));
    let panel = if halved || across && order <= NARROW_PANEL_ORDER { 4 } else { 8 };
    let crowded = across
        && vector_bytes == 64
        && kernel.traffic().1 >= CROWDED_BYTES / lanes
        && !searches(&kernel.body);
    let small = order <= UNROLLED_ORDER && arrays().all(|a| a.rows.max(a.cols) <= LONG_ROW / 2);
    let tiny = systems >= MANY_SYSTEMS && arrays().all(|a| a.entries() <= TINY_ENTRIES);
    let chases =
        kernel.body.iter().filter(|stmt| matches!(stmt, Stmt::Fetch { .. })).count() >= CHASED_FETCHES;
    let cached = across && systems < MANY_SYSTEMS && kernel.traffic().0 + kernel.traffic().1 <= CACHED_BYTES;
    let is_heavy = |body: &[Stmt]| work(body, &|_| None).is_none_or(|work| work >= QUEUED_WORK);
    let queues = across
        && systems >= MANY_SYSTEMS
        && match kernel.open_loop() {
            Some((_, Stmt::Repeat { body, .. })) => is_heavy(body),
            Some((_, Stmt::For { body, .. })) => {
                !is_heavy(body) && arrays().any(|a| kernel.time_major(a).is_some())
            }
            _ => false,
        };
    // Two tiles of a grid's lines use all of each cache line, and fill each other's waits in a sweep.
    let sweeps = systems >= MANY_SYSTEMS && order <= 3 && arrays().any(|a| kernel.interleaved(a).is_some());
    let pairs = tiny && (chases || recurs && registers >= 32) || sweeps;

    Schedule {
        mapping: if across { Mapping::Lanes } else { Mapping::Within },
        lanes: if halved || crowded { lanes / 2 } else { lanes },
        tiles: if across && pairs && !queues { 2 } else { 1 },
        queue: if queues { QUEUE_TILES } else { 1 },
        unroll: if across && small { UNROLL_WHOLE } else { UNROLL_TILE },
        accumulators: registers / 2,
        panel: if order > UNBLOCKED_ORDER { panel } else { 0 },
        prefetch: if runs_ahead && kernel.parts.is_some() || cached { 0 } else { lookahead },
        stores: outbox.filter(|_| !calls_the_math_library(kernel)).map_or(Stores::Cached, |bytes| {
            stores(kernel, (across && systems >= MANY_SYSTEMS).then_some(bytes / lanes))
        }),
        ..Schedule::plain()
    }
}

fn recurs(block: &[Stmt]) -> bool {
    statements(block).iter().any(|stmt| matches!(stmt, Stmt::For { .. }))
}

/// Such a kernel is not bound by memory, and streaming stores between its calls cost it a fifth of its speed.
fn calls_the_math_library(kernel: &Kernel) -> bool {
    let mut calls = false;
    for value in statements(&kernel.body).into_iter().filter_map(Stmt::value) {
        value.visit(&mut |expr| {
            use Unary::*;
            calls |= match expr.kind {
                Kind::Unary(op, _) => {
                    !matches!(op, Neg | Not | Abs | Floor | Round | Sqrt | Normaliser | Conj | Re | Im)
                }
                Kind::Binary(op, _) => matches!(op, Binary::Pow | Binary::Atan2),
                _ => false,
            };
        });
    }
    calls
}

/// Whether it looks for pivots, or repeats until it has converged.
fn searches(block: &[Stmt]) -> bool {
    statements(block).iter().any(|stmt| matches!(stmt, Stmt::ArgMax { .. } | Stmt::Repeat { .. }))
}

/// The stores for a processor that streams well. A large batch with a lane per system gives each system's
/// `room` in the outbox.
fn stores(kernel: &Kernel, room: Option<usize>) -> Stores {
    let (read, written) = kernel.traffic();
    let mut outputs = kernel.arrays.iter().map(|decl| decl.array).filter(|array| kernel.is_written(*array));
    let long_vectors = kernel.parts.is_some() && outputs.all(|array| array.cols == 1);
    match room {
        Some(room) if written <= room && written >= (read + written) / STREAMED_SHARE => Stores::BySize,
        None if long_vectors && written >= Stores::OVERFLOWING_BYTES => Stores::Streaming,
        _ => Stores::Cached,
    }
}

/// Whether a loop of the user's, such as a Krylov solver, reads a `large` array at every step and factors nothing.
fn rereads(kernel: &Kernel, large: impl Fn(Array) -> bool) -> bool {
    let open_ended = |stmt: &&Stmt| stmt.axis().is_some_and(|axis| axis.trips().as_constant().is_none());
    let only_loops =
        |stmt: &&Stmt| !matches!(stmt, Stmt::For { axis, .. } if axis.trips().as_constant().is_some());
    let mut bodies = kernel.body.iter().filter(open_ended).flat_map(Stmt::blocks);
    statements(&kernel.body).iter().all(only_loops)
        && bodies.any(|body| accesses(body).iter().any(|access| large(access.array)))
}
