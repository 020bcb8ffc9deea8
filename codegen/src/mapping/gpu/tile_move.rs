//! Tile loads and stores: all the threads of a tile copy all its systems, in the order in which they lie in main memory.

use std::ops::Range;

use super::barrier::Touch;
use super::guard::{Guard, lift_invariant_test};
use super::place::{Padded, Storage};
use super::{Translator, define_small};
use crate::ir::loops::{Expr, GpuExpr, GpuStmt, Kind, Space, Stmt, Transfer};
use crate::ir::team::{Array, SYSTEM, Window};
use crate::ir::{Counter, Index, Ty};
use crate::schedule::gpu::{WARP, WIDEST_BYTES};

/// A move of up to so many passes is unrolled whole, which turns most of its divisions into constants.
const MOST_UNROLLED: usize = 64;
/// The loads that a thread has in flight in a longer move.
const IN_FLIGHT: usize = 16;

/// The offsets of so many passes take too few registers to matter.
const FEW_PASSES: usize = 4;

/// The axes of a tile.
const SLOT: usize = 0;
const ROW: usize = 1;
const COL: usize = 2;

/// One move, between a window and the tile's copies of a local array.
struct Move {
    loads: bool,
    window: Window,
    array: Array,
    padded: Padded,
    /// The memory of the local array.
    tile: usize,
    /// Whether it loads by asynchronous copies.
    fetches: bool,
    /// The rows that exist, unless all do.
    rows: Option<Range<Index>>,
}

impl Move {
    /// The tests that a row exists.
    fn has_row(&self, row: &Index) -> Vec<Index> {
        let tests = self.rows.iter().flat_map(|Range { start, end }| {
            [
                (*start != 0.into()).then(|| row - start),
                (*end != self.array.rows.into()).then(|| end - 1 - row),
            ]
        });
        tests.flatten().collect()
    }
}

impl Translator<'_> {
    pub(super) fn move_tile(&mut self, to: Array, from: Array) {
        let loads = self.kernel.is_global(from);
        let (global, array) = if loads { (from, to) } else { (to, from) };
        let rows =
            self.kernel.ragged.iter().find(|(window, _)| *window == global).map(|(_, rows)| rows.clone());
        let [global, tile] = [global, array].map(|array| self.memory_map.placements[array.id].clone());
        let (Storage::Window(window), Storage::Tile(padded, _)) = (global.storage, tile.storage) else {
            unreachable!("every other copy has become loops")
        };
        if array.entries() > 0 {
            let (verb, name) = (if loads { "Load" } else { "Store" }, &self.out.memories[global.memory].name);
            self.out.push(Stmt::Comment(format!("{verb} {name}, with adjacent threads on adjacent entries")));
            let fetches = loads && self.can_fetch(array);
            self.pending.extend(fetches.then_some((array.id, Touch::Fetch)));
            let what = Move { loads, window, array, padded, tile: tile.memory, fetches, rows };
            if padded.is_interleaved() {
                self.move_by_squares(&what)
            } else if fetches && self.triangles.contains(&array) {
                self.load_triangle(&what)
            } else {
                self.move_whole(&what)
            }
        }
    }

    fn move_whole(&mut self, what: &Move) {
        let Move { window, array, padded, .. } = what;
        let extents = [self.memory_map.systems, array.rows, array.cols];
        let (order, contiguous) = memory_order(window, extents);
        let along_rows = order.is_sorted_by(|a, b| a > b);
        self.walked_down.extend((!along_rows).then_some(*array));
        let width = if contiguous && along_rows { self.width(what) } else { 1 };
        // The entries of the tile, and those that one pass moves.
        let (entries, movers) =
            (extents[SLOT] * array.entries(), extents[SLOT] * self.schedule.lanes * width);
        let passes = entries.div_ceil(movers);
        // The compiler would keep the offsets of a long load in registers, for a store that has the same ones, and
        // those of a series from one strip to the next.
        let mover = if passes <= FEW_PASSES || what.rows.is_none() && (what.loads || !self.is_crowded) {
            self.ids.mover
        } else {
            self.mover_anew()
        };
        self.in_flight("pass", passes, |t, pass| {
            // Dividing the two terms apart leaves each pass a constant offset, and no register for an address.
            let mover = mover * width;
            let flat = pass * movers + &mover;
            let over = |run: usize| match (movers % run, run % movers) {
                (_, 0) => pass / (run / movers),
                (0, _) => pass * (movers / run) + &mover / run,
                _ => &flat / run,
            };
            let at = t.coordinates(&flat, &order, extents);
            let (local, exists) = match along_rows {
                true => (
                    padded.flat_offset(&flat, over, extents[SLOT]),
                    &t.ids.count * array.entries() - 1 - &flat,
                ),
                false => (padded.offset(&at[SLOT], &at[ROW], &at[COL]), &t.ids.count - 1 - &at[SLOT]),
            };
            let global = match contiguous {
                true => window.origin.with(SYSTEM, &t.ids.first) + &flat,
                false => window.offset(&at[ROW], &at[COL]).with(SYSTEM, &t.ids.first + &at[SLOT]),
            };
            let in_tile = Guard::all((entries % movers > 0).then(|| Index::from(entries - 1) - &flat));
            let present =
                Guard::all((extents[SLOT] > 1).then_some(exists).into_iter().chain(what.has_row(&at[ROW])));
            t.move_entries(what, global, (what.tile, local), width, [in_tile, present]);
        });
    }

    /// Loads the lower triangles, and zeros above them. Each thread keeps to its columns, so that its test is one comparison.
    fn load_triangle(&mut self, what: &Move) {
        let Move { window, array, padded, .. } = what;
        let (systems, mover) = (self.memory_map.systems, self.ids.mover);
        let movers = systems * self.schedule.lanes;
        let across = array.cols.next_power_of_two().min(movers);
        let down = movers / across;
        self.in_flight("s", systems, |t, s| {
            t.in_flight("i", array.rows.div_ceil(down), |t, i| {
                t.in_flight("j", array.cols.div_ceil(across), |t, j| {
                    let (row, col) = match down {
                        1 => (i.clone(), j * across + mover),
                        _ => (i * down + mover / across, mover % across),
                    };
                    let edges = [(&row, array.rows, down), (&col, array.cols, across)].into_iter();
                    let ragged = edges.filter(|(_, end, step)| end % step > 0);
                    let inside = Guard::all(ragged.map(|(at, end, _)| Index::from(end - 1) - at));
                    let present = Guard::all([&row - &col, &t.ids.count - 1 - s]);
                    let global = window.offset(&row, &col).with(SYSTEM, &t.ids.first + s);
                    t.move_entries(
                        what,
                        global,
                        (what.tile, padded.offset(s, &row, &col)),
                        1,
                        [inside, present],
                    );
                });
            });
        });
    }

    /// The thread's place in its tile, as a value that the compiler has not seen before.
    fn mover_anew(&mut self) -> Counter {
        let threads = self.memory_map.systems * self.schedule.lanes;
        let thread = Expr::new(Ty::Int, 1, Kind::Gpu(GpuExpr::ThreadAnew));
        let thread = define_small(&mut self.out, "thread", thread, self.schedule.threads);
        if threads == self.schedule.threads { thread } else { self.out.define("mover", thread % threads) }
    }

    /// The most entries of a contiguous tile that one access can move. Every buffer is aligned to the widest access,
    /// and so is every array in shared memory; what remains is to prove that the offsets in both are.
    fn width(&self, Move { loads, fetches, window, array, padded, tile, .. }: &Move) -> usize {
        let in_shared = matches!(self.out.memories[*tile].space, Space::Shared(_));
        let aligned = |entries: &usize| {
            (&window.origin % *entries).as_constant() == Some(0)
                && array.entries() % entries == 0
                && padded.keeps_runs(*entries, self.memory_map.systems)
        };
        let widths = [WIDEST_BYTES, WIDEST_BYTES / 2].map(|bytes| bytes / array.ty.bytes());
        let possible = array.ty.is_real() && in_shared && (*fetches || !loads);
        widths.into_iter().filter(|_| possible).find(aligned).unwrap_or(1)
    }

    /// Scratch is interleaved and the window is not, so squares of 32 systems by 32 entries are transposed on the way.
    fn move_by_squares(&mut self, what: &Move) {
        let (cols, entries, lane) = (what.array.cols, what.array.entries(), self.ids.mover);
        let (transit, square) =
            (self.memory_map.spare(&mut self.out, "transit", what.array.ty, 0), self.out.counter("square"));
        let inside = |entry: &Index| Guard::all([Index::from(entries - 1) - entry]);
        let along_window = |t: &mut Self| {
            t.in_flight("s", WARP, |t, s| {
                let entry = square + lane;
                let global =
                    what.window.offset(&(&entry / cols), &(&entry % cols)).with(SYSTEM, &t.ids.first + s);
                let guards = [
                    inside(&entry),
                    Guard::all([&t.ids.count - 1 - s].into_iter().chain(what.has_row(&(&entry / cols)))),
                ];
                t.move_entries(what, global, (transit, s * (WARP + 1) + lane), 1, guards);
            });
        };
        let across_scratch = |t: &mut Self| {
            t.in_flight("e", WARP, |t, e| {
                let ends = [(transit, lane * (WARP + 1) + e), (what.tile, (square + e) * WARP + lane)];
                let [from, to] =
                    [usize::from(!what.loads), usize::from(what.loads)].map(|end| ends[end].clone());
                t.branch(inside(&(square + e)), |t| t.out.store(to.0, to.1, t.out.load(from.0, from.1, 1)));
            });
        };
        let steps: [&dyn Fn(&mut Self); 2] =
            if what.loads { [&along_window, &across_scratch] } else { [&across_scratch, &along_window] };
        self.count(square, [0.into(), entries.into()], WARP, |t| {
            for step in steps {
                step(t);
                t.barrier();
            }
        });
    }

    /// A loop whose loads do not wait for each other.
    fn in_flight(&mut self, name: &str, trips: usize, body: impl FnOnce(&mut Self, &Index)) {
        if trips == 1 {
            return body(self, &0.into());
        }
        let counter = self.out.counter(name);
        let mut body = self.nested(|t| body(t, &counter.into()));
        let invariant = lift_invariant_test(&mut body, counter);
        let most = if self.overflows { IN_FLIGHT } else { MOST_UNROLLED };
        // The strips of a series move while all of a loop's state is live, and each pass has a test of its own.
        let (most, at_once) =
            if self.kernel.ragged.is_empty() { (most, IN_FLIGHT) } else { (FEW_PASSES, FEW_PASSES) };
        let unroll = Stmt::Gpu(GpuStmt::Unroll((trips > most).then_some(at_once)));
        let passes = Stmt::For { counter, start: 0.into(), end: trips.into(), step: 1, body };
        self.push_if(invariant, vec![unroll, passes]);
    }

    /// Moves adjacent entries of the tile in one access. Where they are not present in main memory, or not wanted, a
    /// load gives zeros and a store does nothing.
    fn move_entries(
        &mut self,
        what: &Move,
        global: Index,
        (memory, at): (usize, Index),
        entries: usize,
        [in_tile, exists]: [Vec<Guard>; 2],
    ) {
        // A store of what is present is inside the tile.
        let in_tile = if what.loads || exists.is_empty() || what.padded.is_interleaved() {
            in_tile
        } else {
            Vec::new()
        };
        if what.fetches {
            let copy = Transfer { to: (memory, at), from: (what.window.buffer, global), entries };
            let present = Guard::condition(&exists);
            self.branch(in_tile, |t| t.out.push(Stmt::Gpu(GpuStmt::CopyAsync { copy, present })));
        } else if entries > 1 {
            let copy = Transfer { to: (what.window.buffer, global), from: (memory, at), entries };
            self.branch([in_tile, exists].concat(), |t| t.out.push(Stmt::Gpu(GpuStmt::CopyWide(copy))));
        } else if what.loads {
            let (value, zero) =
                (self.out.load(what.window.buffer, global, 1), Expr::literal(what.array.ty, 0.0));
            let value = Guard::condition(&exists).map_or(value.clone(), |exists| exists.select(value, zero));
            self.branch(in_tile, |t| t.out.store(memory, at, value));
        } else {
            let value = self.out.load(memory, at, 1);
            self.branch([in_tile, exists].concat(), |t| t.out.store(what.window.buffer, global, value));
        }
    }

    /// The slot, row and column of the tile's entry `flat`, counting along the axes in `order`.
    fn coordinates(&mut self, flat: &Index, order: &[usize], extents: [usize; 3]) -> [Index; 3] {
        let (mut at, mut run) = (<[Index; 3]>::default(), 1);
        for (position, &axis) in order.iter().enumerate() {
            let along = if position + 1 == order.len() { flat / run } else { flat / run % extents[axis] };
            at[axis] = self.out.define(["s", "i", "j"][axis], along).into();
            run *= extents[axis];
        }
        at
    }
}

/// The axes that are longer than 1, from the shortest stride to the longest, and whether they leave no gaps.
fn memory_order(window: &Window, extents: [usize; 3]) -> (Vec<usize>, bool) {
    let strides =
        [window.origin.stride(SYSTEM), window.row_stride.as_constant(), window.col_stride.as_constant()];
    let mut order: Vec<usize> = [COL, ROW, SLOT].into_iter().filter(|axis| extents[*axis] > 1).collect();
    order
        .sort_by_key(|axis| strides[*axis].filter(|stride| *stride != 0).map_or(u64::MAX, i64::unsigned_abs));
    let next = |run: usize, axis: &usize| (strides[*axis] == Some(run as i64)).then(|| run * extents[*axis]);
    let contiguous = order.iter().try_fold(1, next).is_some();
    (order, contiguous)
}
