//! One block of a product, summed in registers.
//!
//! The team brings slices of both operands on chip, and each worker adds their product to a patch of its own.
//! A patch's entries lie far apart, so that neighbouring workers stay on neighbouring columns.

use crate::algorithms::Entries;
use crate::ir::team::{Array, Expr, PART};
use crate::ir::{Binary, Builder, Counter, Index, Ty};

use super::before;

/// The rows and columns of a block.
pub const SIDE: usize = 64;
/// The rows and columns of a patch: 12 loads feed 32 multiply-adds.
const HIGH: usize = 8;
const WIDE: usize = 4;
/// How much of the inner axis is on chip at once.
const SLICE: usize = 32;

/// The part of a matrix that one team computes.
pub struct ProductBlock {
    top: Counter,
    left: Counter,
    rows: usize,
    cols: usize,
}

impl ProductBlock {
    /// The workers that a block takes.
    pub const WORKERS: usize = SIDE * SIDE / (HIGH * WIDE);

    /// How many blocks cover so many rows and columns.
    pub fn count(rows: usize, cols: usize) -> usize {
        rows.div_ceil(SIDE) * cols.div_ceil(SIDE)
    }

    /// The team's block, among those that cover a matrix from entry (`start`, `start`) on.
    pub fn of_team(b: &mut Builder, start: Index, rows: usize, cols: usize) -> ProductBlock {
        let mut across = (Index::from(cols + SIDE - 1) - &start) / SIDE;
        if across.as_constant().is_none() {
            across = b.name("across", across, cols).into();
        }
        let top = b.name("top", PART / &across * SIDE + &start, rows - 1);
        let left = b.name("left", PART % across * SIDE + start, cols - 1);
        ProductBlock { top, left, rows, cols }
    }

    /// The test that some of it lies on or below the main diagonal.
    pub fn reaches_diagonal(&self) -> Index {
        self.top - self.left
    }

    /// The matrix's row and column for those of the block.
    pub fn place(&self, i: impl Into<Index>, j: impl Into<Index>) -> (Index, Index) {
        (self.top + i, self.left + j)
    }

    /// The tests that the matrix has an entry.
    pub fn has(&self, i: &Index, j: &Index) -> Vec<Index> {
        vec![before(i, self.rows), before(j, self.cols)]
    }
}

/// The running sums of a block, with a row for each worker.
#[derive(Clone, Copy)]
pub struct Sums(Array);

impl Sums {
    /// Sums that start from `initial`, which is given a row and a column of the block.
    pub fn new(b: &mut Builder, ty: Ty, initial: Entries) -> Sums {
        let sums = Sums(b.dealt("sums", ty, ProductBlock::WORKERS, HIGH * WIDE));
        b.parallel("worker", 0..ProductBlock::WORKERS, |b, worker| {
            own_entries(b, worker, |b, slot, i, j| {
                let value = initial(b, i, j);
                b.store(sums.0, worker, slot, value);
            });
        });
        sums
    }

    /// Adds or subtracts the block's share of `left`·`right`, whose inner axis has the length `depth`.
    pub fn fold(
        self,
        b: &mut Builder,
        block: &ProductBlock,
        op: Binary,
        depth: usize,
        [left, right]: [Entries; 2],
    ) {
        let (sums, ty) = (self.0, self.0.ty);
        let (near_left, near_right) = (b.local("left", ty, SIDE, SLICE), b.local("right", ty, SLICE, SIDE));
        let slice = |b: &mut Builder, start: Index| {
            b.comment("Bring a slice of each operand on chip, with zeros past their edges");
            let inside =
                |i: &Index, k: &Index| [before(block.top + i, block.rows), before(&start + k, depth)];
            fill_or_zero(b, near_left, inside, &|b, i, k| left(b, &(block.top + i), &(&start + k)));
            let inside =
                |k: &Index, j: &Index| [before(&start + k, depth), before(block.left + j, block.cols)];
            fill_or_zero(b, near_right, inside, &|b, k, j| right(b, &(&start + k), &(block.left + j)));
            b.comment(format!(
                "Each thread sums {HIGH}x{WIDE} entries of the {SIDE}x{SIDE} block in registers"
            ));
            b.parallel("worker", 0..ProductBlock::WORKERS, |b, worker| {
                b.sequence("k", 0..SLICE, |b, k| {
                    own_entries(b, worker, |b, slot, i, j| {
                        let term = near_left.at(i, k) * near_right.at(k, j);
                        let sum = sums.at(worker, slot);
                        b.store(sums, worker, slot, if op == Binary::Sub { sum - term } else { sum + term });
                    });
                });
            });
        };
        match depth.div_ceil(SLICE) {
            1 => slice(b, 0.into()),
            slices => b.sequence("slice", 0..slices, |b, count| slice(b, count * SLICE)),
        }
    }

    /// Calls `take` with each row and column of the block, and its sum.
    pub fn each(self, b: &mut Builder, take: impl Fn(&mut Builder, &Index, &Index, Expr)) {
        b.parallel("worker", 0..ProductBlock::WORKERS, |b, worker| {
            own_entries(b, worker, |b, slot, i, j| take(b, i, j, self.0.at(worker, slot)));
        });
    }
}

/// Calls `body` for each of a worker's entries, with its place among them, and its row and column in the block.
fn own_entries(b: &mut Builder, worker: Counter, body: impl FnOnce(&mut Builder, &Index, &Index, &Index)) {
    let (down, across) = (SIDE / HIGH, SIDE / WIDE);
    b.sequence("r", 0..HIGH, |b, r| {
        b.sequence("c", 0..WIDE, |b, c| {
            body(b, &(r * WIDE + c), &(r * down + worker / across), &(c * across + worker % across));
        });
    });
}

/// Fills an array with `entries` where no index of its `tests` is negative, and elsewhere with zeros.
pub(super) fn fill_or_zero<const N: usize>(
    b: &mut Builder,
    array: Array,
    tests: impl Fn(&Index, &Index) -> [Index; N],
    entries: Entries,
) {
    b.parallel("i", 0..array.rows, |b, i| {
        b.parallel("j", 0..array.cols, |b, j| {
            let (i, j) = (&i.into(), &j.into());
            b.branch(tests(i, j), |b, inside| {
                let entry = if inside { entries(b, i, j) } else { Expr::literal(array.ty, 0.0) };
                b.store(array, i, j, entry);
            });
        });
    });
}

/// `value` where no index of `tests` is negative, and elsewhere a zero that reads nothing.
pub fn or_zero(
    b: &mut Builder,
    ty: Ty,
    tests: impl IntoIterator<Item = Index>,
    value: impl Fn(&mut Builder) -> Expr,
) -> Expr {
    let zero = Expr::literal(ty, 0.0);
    match b.decide(tests) {
        Ok(true) => value(b),
        Ok(false) => zero,
        Err(tests) => {
            let entry = b.var("entry", zero);
            b.when(tests, |b| {
                let value = value(b);
                b.assign(entry, value);
            });
            entry.get()
        }
    }
}
