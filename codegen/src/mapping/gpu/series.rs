//! Moves the series of a scan through shared memory, a strip of steps at a time.
//!
//! One step of one system is a few entries, far from those of the next system. A strip of steps is a run that fills
//! its sectors, and a warp moves the strips of its systems as it moves any tile.

use crate::ir::team::{Array, ArrayDecl, Axis, Kernel, SYSTEM, Stmt, Window};
use crate::ir::{Counter, Index};
use crate::schedule::gpu::WARP;
use crate::{Mapping, Schedule};

/// The most that the strips of one warp take, which leaves room for several warps on a multiprocessor.
const STRIP_BYTES: usize = 24 << 10;
/// So many steps of one `f32` fill a line of the cache, and more gain nothing.
const MOST_STEPS: usize = 32;

/// A copy between one step of a series and a local array.
struct Series {
    /// Its place in the body of the loop.
    position: usize,
    step: Array,
    near: Array,
    window: Window,
    loads: bool,
    /// 1 or −1, if the steps follow each other in memory in that direction.
    direction: Option<i64>,
}

/// Stages the series of each outermost loop. The arrays that it adds are [`Kernel::published`].
pub(super) fn stage(kernel: &mut Kernel, schedule: &Schedule) {
    // Where one thread runs the loop for several, the others never reach its barriers.
    if schedule.mapping == Mapping::Thread && schedule.lanes > 1 {
        return;
    }
    let systems = (WARP / schedule.lanes).max(1);
    for mut stmt in std::mem::take(&mut kernel.body) {
        if let Stmt::For { axis, body } = &mut stmt {
            let series = find(kernel, axis.counter, body);
            let bytes: usize = series.iter().map(|series| series.step.bytes() * systems).sum();
            if (1..=STRIP_BYTES).contains(&bytes) {
                let steps = MOST_STEPS.min(1 << (STRIP_BYTES / bytes).ilog2());
                let is_long = axis.trips().as_constant().is_none_or(|trips| trips > 2 * steps as i64);
                let (runs, apart): (Vec<_>, Vec<_>) =
                    series.into_iter().partition(|series| series.direction.is_some() && is_long && steps > 1);
                let mut blocks: Vec<Vec<Stmt>> = body.drain(..).map(|stmt| vec![stmt]).collect();
                apart.iter().for_each(|series| blocks[series.position] = step_by_step(kernel, series));
                stmt = in_strips(kernel, axis, blocks, &runs, steps);
            }
        }
        kernel.body.push(stmt);
    }
}

/// The copies in a body whose windows move with its counter, and are not coalesced as they lie.
fn find(kernel: &Kernel, counter: Counter, body: &[Stmt]) -> Vec<Series> {
    let series = |(position, stmt): (usize, &Stmt)| {
        let Stmt::Copy { to, from } = *stmt else { return None };
        let loads = kernel.is_global(from);
        let (step, near) = if loads { (from, to) } else { (to, from) };
        let window = kernel.arrays[step.id].window.clone()?;
        let is_scattered = !matches!(window.origin.stride(SYSTEM), Some(0 | 1));
        let is_run = (step.cols == 1 || window.col_stride == 1.into())
            && (step.rows == 1 || window.row_stride == step.cols.into());
        let stride = window
            .origin
            .stride(counter)
            .filter(|stride| is_run && stride.unsigned_abs() == step.entries() as u64);
        (window.origin.mentions(counter) && is_scattered && step.entries() > 0).then(|| Series {
            position,
            step,
            near,
            window,
            loads,
            direction: stride.map(i64::signum),
        })
    };
    body.iter().enumerate().filter_map(series).collect()
}

/// Declares an array of so many steps of a series: a window, or else one in shared memory.
fn declare(kernel: &mut Kernel, series: &Series, steps: usize, window: Option<Window>) -> Array {
    let array = Array { id: kernel.arrays.len(), rows: steps * series.step.rows, ..series.step };
    kernel.published.extend(window.is_none().then_some(array));
    kernel.arrays.push(ArrayDecl { name: kernel.arrays[series.step.id].name.clone(), array, window });
    array
}

fn counter(kernel: &mut Kernel, name: &str) -> Counter {
    kernel.counters.push(name.into());
    Counter(kernel.counters.len() - 1)
}

impl Series {
    /// Copies between the `outer` array, which is nearer to main memory, and the `inner` one.
    fn copy(&self, outer: Array, inner: Array) -> Stmt {
        let [to, from] = if self.loads { [inner, outer] } else { [outer, inner] };
        Stmt::Copy { to, from }
    }

    /// Copies between the local array and the step that starts at this `row` of a `staged` one, entry by entry.
    fn copy_step(&self, kernel: &mut Kernel, staged: Array, row: Index) -> Stmt {
        let (outer, inner) = ((staged, row), (self.near, Index::default()));
        let [(to, first), (from, source)] = if self.loads { [inner, outer] } else { [outer, inner] };
        let (i, j) = (counter(kernel, "i"), counter(kernel, "j"));
        let each = |counter, end: usize, stmt| Stmt::Parallel {
            axis: Axis { counter, start: 0.into(), end: end.into() },
            body: vec![stmt],
        };
        let store = Stmt::Store { array: to, row: first + i, col: j.into(), value: from.at(source + i, j) };
        each(i, self.step.rows, each(j, self.step.cols, store))
    }
}

/// For a series in which it is the systems that follow each other, or nothing: a tile move at each step.
fn step_by_step(kernel: &mut Kernel, series: &Series) -> Vec<Stmt> {
    let staged = declare(kernel, series, 1, None);
    let mut both = vec![series.copy(series.step, staged), series.copy_step(kernel, staged, 0.into())];
    both.rotate_left(usize::from(!series.loads));
    both
}

/// The loop over `axis` with these `blocks` for a body, as a loop over strips around a loop over their steps.
fn in_strips(
    kernel: &mut Kernel,
    axis: &Axis,
    mut blocks: Vec<Vec<Stmt>>,
    runs: &[Series],
    steps: usize,
) -> Stmt {
    if runs.is_empty() {
        return Stmt::For { axis: axis.clone(), body: blocks.concat() };
    }
    let strip = counter(kernel, "strip");
    let first = &axis.start + strip * steps;
    let (end, mut moves) = ((&first + steps).lesser(&axis.end), [Vec::new(), Vec::new()]);
    for series in runs {
        // The step that lies first in memory, and the rows of the steps that the last strip has.
        let (Array { rows, cols, .. }, left) = (series.step, &axis.end - &first);
        let (lowest, present) = match series.direction {
            Some(1) => (first.clone(), 0.into()..left * rows),
            _ => (&first + (steps - 1), (Index::from(steps) - left) * rows..(steps * rows).into()),
        };
        let origin = series.window.origin.with(axis.counter, &lowest);
        let window = Window { origin, row_stride: cols.into(), col_stride: 1.into(), ..series.window };
        let (staged, window) =
            (declare(kernel, series, steps, None), declare(kernel, series, steps, Some(window)));
        kernel.ragged.push((window, present));
        moves[usize::from(!series.loads)].push(series.copy(window, staged));
        let row = (axis.counter - lowest) * series.direction.unwrap_or(1) * rows;
        blocks[series.position] = vec![series.copy_step(kernel, staged, row)];
    }
    let [loads, stores] = moves;
    let work = Stmt::For { axis: Axis { counter: axis.counter, start: first, end }, body: blocks.concat() };
    let strips = Axis { counter: strip, start: 0.into(), end: (axis.trips() + (steps - 1)) / steps };
    Stmt::For { axis: strips, body: [loads, vec![work], stores].concat() }
}
