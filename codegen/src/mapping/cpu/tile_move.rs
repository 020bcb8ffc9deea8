//! Copies of whole arrays. With a lane per system, these transpose between the user's layout, where a system's
//! entries are adjacent, and the tile's, where the systems' copies of one entry are.

use super::Translator;
use super::place::LINE_BYTES;
use super::shuffle::join;
use super::translate::Iteration;
use crate::Mapping;
use crate::ir::Index;
use crate::ir::loops::{Expr, Stmt};
use crate::ir::team::{Array, SYSTEM, SYSTEMS};

/// The statements that it takes to move an entry.
const ENTRY_COST: u64 = 8;
/// Up to this many entries a system, it takes fewer shuffles to regroup a tile's whole vectors than to transpose pieces.
const FEW_ENTRIES: usize = 3;
/// The move of a matrix with no more entries is unrolled, so the order of its entries in the tile costs nothing.
const SMALL_MATRIX: usize = 64;

/// How many steps of a time-major series a tile takes in a turn, and asks for ahead. With more, their lines evict each
/// other if the batch is a power of two.
pub(super) const STRIP_STEPS: usize = 4;
/// The hardware follows a longer run by itself.
const MOST_LINES: usize = 8;

/// A move between a window and a local array.
struct Move {
    buffer: usize,
    tile: usize,
    loading: bool,
    /// Where each lane's system starts in the buffer; or just the first, if the others follow it.
    origins: Vec<Index>,
    /// The widest piece of one system that moves at once.
    widest: usize,
}

/// Entries that are evenly spaced in the window.
struct Run {
    len: usize,
    in_buffer: Index,
    in_tile: Index,
    /// If it is a whole matrix that the tile holds transposed: the length of its lines, and their stride in the tile.
    lines: Option<(usize, Index)>,
}

impl Run {
    /// Where entry `k` lies in the tile.
    fn slot(&self, k: Index) -> Index {
        match &self.lines {
            Some((len, stride)) => (&k % *len) * &self.in_tile + (&k / *len) * stride,
            None => k * &self.in_tile,
        }
    }
}

impl Translator<'_> {
    pub(super) fn copy(&mut self, to: Array, from: Array, it: &Iteration) {
        self.follow(to, it);
        self.follow(from, it);
        let varies = |array: Array| self.place(array).origin.mentions(SYSTEM);
        if self.schedule.mapping == Mapping::Lanes && (varies(to) || varies(from)) {
            let loading = varies(from);
            self.ask_for_later_step(if loading { from } else { to }, it);
            return self.move_tile(if loading { (from, to) } else { (to, from) }, loading);
        }
        let entry = |t: &mut Self, i: &Index, j: &Index| t.store(to, i, j, t.load(from, i, j));
        if to.cols == 1 {
            self.along_row((0.into(), to.rows.into()), |t, i| entry(t, &i, &0.into()));
        } else {
            self.each("i", (0.into(), to.rows.into()), 1, Some(8 * to.cols as u64), |t, i| {
                t.along_row((0.into(), to.cols.into()), |t, j| entry(t, &i, &j));
            });
        }
    }

    /// In a time-major series each step lies in another page, where no hardware prefetcher looks.
    fn ask_for_later_step(&mut self, window: Array, it: &Iteration) {
        let Some((step, stride)) = self.kernel.time_major(window) else { return };
        let (Some(own), bytes) = (&self.kernel.arrays[window.id].window, window.ty.bytes()) else { return };
        self.out.scattered.push(own.buffer);
        let later = it.index(&own.origin.with(step, step + STRIP_STEPS)) + self.tile * self.lanes * stride;
        let lines =
            if self.schedule.prefetch > 0 { (self.lanes * stride * bytes).div_ceil(LINE_BYTES) } else { 0 };
        for line in 0..lines.min(MOST_LINES) {
            self.out.push(Stmt::Prefetch { memory: own.buffer, byte: &later * bytes + line * LINE_BYTES });
        }
    }

    /// Moves a window to where it lies in this iteration. One that moves with a loop is only ever copied.
    fn follow(&mut self, array: Array, it: &Iteration) {
        if let Some(window) = &self.kernel.arrays[array.id].window {
            self.places.tiles[self.tile][array.id].origin = it.index(&window.origin);
        }
    }

    /// A loop over independent entries, a vector at a time where the lanes are free.
    pub(super) fn along_row(&mut self, (start, end): (Index, Index), mut body: impl FnMut(&mut Self, Index)) {
        if self.schedule.mapping == Mapping::Lanes {
            return self.each("j", (start, end), 1, Some(8), body);
        }
        let (lanes, lane) = (self.schedule.lanes, self.lane);
        let whole = &start + (&end - &start) % lanes;
        self.each("j", (start, whole.clone()), 1, Some(8), &mut body);
        self.lanes = lanes;
        self.each("j", (whole, end), lanes, Some(8), |t, j| body(t, j + lane));
        self.lanes = 1;
    }

    fn move_tile(&mut self, (window, local): (Array, Array), loading: bool) {
        let (global, tile) = (self.place(window).clone(), self.place(local).clone());
        let mut inner =
            Run { len: window.cols, in_buffer: global.col_stride, in_tile: tile.col_stride, lines: None };
        let mut outer =
            Run { len: window.rows, in_buffer: global.row_stride, in_tile: tile.row_stride, lines: None };
        if inner.len == 1 || (outer.len > 1 && outer.in_buffer == 1.into()) {
            std::mem::swap(&mut inner, &mut outer);
        }
        if outer.len > 1 && outer.in_buffer == &inner.in_buffer * inner.len {
            let in_order = outer.in_tile == &inner.in_tile * inner.len;
            // The columns of a small column-major matrix would each fill only a piece of a vector.
            if in_order || inner.len < self.lanes && inner.len * outer.len <= SMALL_MATRIX {
                inner.lines = (!in_order).then(|| (inner.len, outer.in_tile.clone()));
                (inner.len, outer.len) = (inner.len * outer.len, 1);
            }
        }
        let runs = |t: &mut Self, buffer: usize, origins: Vec<Index>, widest: usize, cost: Option<u64>| {
            let mover = Move { buffer, tile: tile.memory, loading, origins, widest };
            t.each("i", (0.into(), outer.len.into()), 1, cost.map(|cost| cost * inner.len as u64), |t, i| {
                t.move_run(&mover, &inner, (&i * &outer.in_buffer, &i * &outer.in_tile), cost);
            });
        };
        // Past the end of the batch, lanes repeat the last system.
        let (lanes, system) = (self.lanes, &(SYSTEM + self.tile * self.lanes));
        let clamped = |t: &mut Self| -> Vec<Index> {
            let origin = |l: usize| global.origin.with(SYSTEM, (system + l).lesser(Index::size(SYSTEMS) - 1));
            (0..lanes).map(|l| t.out.define("at", origin(l)).into()).collect()
        };
        let entries = inner.len * outer.len;
        let packed = inner.in_buffer == 1.into()
            && (outer.len == 1 || outer.in_buffer == inner.len.into())
            && global.origin.stride(SYSTEM) == Some(entries as i64);
        let outbox = self.places.outbox.filter(|_| !loading && packed && window.ty == self.out.precision);
        if !loading && outbox.is_none() && entries > 1 {
            self.out.scattered.push(global.memory);
        }
        let Some(stride) = global.origin.stride(SYSTEM) else {
            let origins = clamped(self);
            return runs(self, global.memory, origins, lanes, Some(ENTRY_COST));
        };
        // A whole tile has one address. The last, which may be ragged, needs short code rather than fast.
        let then = self.nested(|t| {
            let first = Index::from(t.out.define("at", global.origin.with(SYSTEM, system)));
            if packed && outer.len == 1 && (2..=FEW_ENTRIES).contains(&inner.len) {
                let mover = Move {
                    buffer: global.memory,
                    tile: tile.memory,
                    loading,
                    origins: vec![first],
                    widest: 1,
                };
                return t.move_few(&mover, &inner);
            }
            // Interleaved systems are a vector already.
            let apart = if stride == 1 { 1 } else { lanes };
            let origins = |first: &Index| (0..apart).map(|l| first + l as isize * stride as isize).collect();
            let Some(outbox) = outbox.filter(|_| apart > 1) else {
                return runs(t, global.memory, origins(&first), apart, Some(ENTRY_COST));
            };
            runs(t, outbox, origins(&0.into()), apart, Some(ENTRY_COST));
            t.each("j", (0.into(), (lanes * entries).into()), lanes, None, |t, j| {
                t.out.store(global.memory, &first + &j, t.out.load(outbox, j, lanes));
            });
        });
        let otherwise = self.nested(|t| {
            let origins = clamped(t);
            runs(t, global.memory, origins, 1, None);
        });
        let condition = Expr::holds(vec![Index::size(SYSTEMS) - system - lanes]);
        self.out.push(Stmt::If { condition, then, otherwise });
    }

    /// Moves a whole tile of small systems that lie end to end.
    fn move_few(&mut self, mover: &Move, run: &Run) {
        let (lanes, len) = (self.lanes, run.len);
        let in_buffer = (mover.buffer, (0..len).map(|k| &mover.origins[0] + k * lanes).collect::<Vec<_>>());
        let in_tile = (mover.tile, (0..len).map(|k| run.slot(k.into())).collect());
        let (from, to, [rows, cols]) = if mover.loading {
            (in_buffer, in_tile, [lanes, len])
        } else {
            (in_tile, in_buffer, [len, lanes])
        };
        let vectors = from.1.into_iter().map(|at| self.out.load(from.0, at, lanes)).collect();
        for (at, vector) in to.1.into_iter().zip(self.regroup(vectors, |x| x % rows * cols + x / rows)) {
            self.out.store(to.0, at, vector);
        }
    }

    /// Moves a run in blocks of a power of two. The last block overlaps the one before, so there is no tail.
    fn move_run(&mut self, mover: &Move, run: &Run, (in_buffer, in_tile): (Index, Index), cost: Option<u64>) {
        let width = if run.in_buffer == 1.into() { mover.widest.min(1 << run.len.max(1).ilog2()) } else { 1 };
        let block = |t: &mut Self, first: Index, width: usize, done: usize| {
            let slots: Vec<Index> = (0..width).map(|k| &in_tile + run.slot(&first + k)).collect();
            t.move_block(mover, &in_buffer + first * &run.in_buffer, &slots, done);
        };
        let (odd, cost) = (run.len % width, cost.map(|cost| cost * width as u64));
        self.each("j", (0.into(), (run.len - odd).into()), width, cost, |t, first| block(t, first, width, 0));
        if odd > 0 {
            // Half a vector is the narrowest piece that is cheap to join.
            let width = width.min(odd.next_power_of_two().max(self.lanes / 2));
            block(self, (run.len - width).into(), width, width - odd);
        }
    }

    /// Moves as many adjacent entries of each system as there are `slots` of the tile, of which the first few
    /// may be `done` already.
    fn move_block(&mut self, mover: &Move, offset: Index, slots: &[Index], done: usize) {
        let (lanes, width) = (self.lanes, slots.len());
        let piece = width * lanes / mover.origins.len();
        // Vector r holds the pieces of systems r, r + width, r + 2·width and so on.
        let pieces = |r: usize| mover.origins.iter().skip(r).step_by(width).map(|origin| origin + &offset);
        self.emitted += (width * (2 + width.ilog2() as usize)) as u64;
        if mover.loading {
            let gather = |r| join(pieces(r).map(|at| self.out.load(mover.buffer, at, piece)).collect());
            let vectors = (0..width).map(gather).collect();
            for (slot, value) in slots.iter().zip(self.transpose(vectors)).skip(done) {
                self.out.store(mover.tile, slot.clone(), value);
            }
        } else {
            let vectors = slots.iter().map(|slot| self.out.load(mover.tile, slot.clone(), lanes)).collect();
            for (r, vector) in self.transpose(vectors).into_iter().enumerate() {
                for (position, at) in pieces(r).enumerate() {
                    self.out.store(mover.buffer, at, vector.clone().lanes(position * piece, piece));
                }
            }
        }
    }
}
