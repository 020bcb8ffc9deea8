//! Prefetching. The hardware's own stops at every page, and cannot run ahead of a tile's long computation.
//!
//! A burst of prefetches stalls on the few line-fill buffers just as the loads would. So a later team's lines are
//! spread through this team's work, each stretch of code asking for a share in proportion to its cost.

use super::place::LINE_BYTES;
use crate::ir::loops::{Expr, Function, Kind, Space, Stmt};
use crate::ir::range::counters;
use crate::ir::team::{Kernel, PART, SYSTEM};
use crate::ir::{Binary, Counter, Index, Unary};

/// Teams larger than this would push their own work out of the L2 cache.
const TEAM_BYTES: usize = 256 << 10;
/// A loop whose share of lines is no larger asks for them all at its end.
const BURST_LINES: f64 = 4.0;
/// In a loop whose body takes less effort than this, asking would cost as much as the work.
const LEAST_EFFORT: f64 = 4.0;
/// The effort of a division, a root or a function of the math library, with the wait for its result.
const SLOW_EFFORT: f64 = 40.0;
/// How many iterations of a loop are looked at to estimate the cost of its body.
const SAMPLES: i64 = 6;

/// A buffer that teams walk through in order.
struct Stream {
    memory: usize,
    /// The bytes of one team.
    bytes: usize,
    cursor: Counter,
}

/// Where a stream stands within one pass through a loop's body, in bytes.
#[derive(Clone, Copy, Default)]
struct Account {
    /// What the work so far has earned, less what has been asked for.
    owed: f64,
    /// What has been asked for since the cursor last moved.
    asked: i64,
}

/// The average effort of one statement, and the same for each in its body.
#[derive(Default)]
struct Cost {
    whole: f64,
    body: Vec<Cost>,
}

struct Spreader {
    streams: Vec<Stream>,
    total: f64,
    /// The most lines that a loop's share can be, and still be asked for at its end.
    burst: f64,
}

/// Prefetches the buffers so far ahead that `distance` bytes of them all lie between, or for the next team if that is
/// further.
pub(super) fn across_teams(function: &mut Function, kernel: &Kernel, (systems, distance): (usize, usize)) {
    let first = function.body.iter().take_while(|stmt| matches!(stmt, Stmt::Define(..))).count();
    let mut work = function.body.split_off(first);
    let walk = |memory: usize| {
        let (origin, stride) = walked_in_order(kernel, memory)?;
        let entry = kernel.signature.buffers[memory].ty.bytes();
        Some((memory, origin * entry, stride * systems * entry)).filter(|(.., bytes)| *bytes <= TEAM_BYTES)
    };
    let walks: Vec<(usize, Index, usize)> = (0..kernel.signature.buffers.len()).filter_map(walk).collect();
    let all: usize = walks.iter().map(|(.., bytes)| bytes).sum();
    let mut streams = Vec::new();
    for (memory, origin, bytes) in walks {
        let lead = (bytes * distance.max(all) / all.max(1)).next_multiple_of(LINE_BYTES);
        let cursor = function.define("ahead", origin + lead);
        match bytes <= LINE_BYTES {
            true => function.push(Stmt::Prefetch { memory, byte: cursor.into() }),
            false => streams.push(Stream { memory, bytes, cursor }),
        }
    }
    spread_through(&mut work, streams, function.counters.len(), BURST_LINES);
    function.body.append(&mut work);
}

/// In a scan whose steps each read or write several lines of each of a team's `systems`, prefetches the next step's.
pub(super) fn across_steps(function: &mut Function, kernel: &Kernel, systems: usize) {
    let Some(axis) = kernel.open_loop().and_then(|(_, stmt)| stmt.axis()) else { return };
    let mut all = std::mem::take(&mut function.body);
    let is_open = |stmt: &&mut Stmt| matches!(stmt, Stmt::For { end, .. } if *end == axis.end);
    if let Some(Stmt::For { counter: step, body, .. }) = all.iter_mut().find(is_open) {
        let mut streams = Vec::new();
        for (array, window) in
            kernel.arrays.iter().filter_map(|decl| Some((decl.array, decl.window.as_ref()?)))
        {
            let is_series = counters(&window.origin)
                .iter()
                .all(|counter| [SYSTEM, axis.counter].contains(counter))
                && window.origin.stride(axis.counter).map(i64::unsigned_abs) == Some(array.entries() as u64)
                && window.origin.mentions(SYSTEM);
            if is_series && (2 * LINE_BYTES..=TEAM_BYTES / systems).contains(&array.bytes()) {
                for system in 0..systems {
                    let next = window.origin.with(SYSTEM, SYSTEM + system).with(axis.counter, *step + 1);
                    let cursor = function.define("ahead", next * array.ty.bytes());
                    streams.push(Stream { memory: window.buffer, bytes: array.bytes(), cursor });
                }
            }
        }
        // So many streams would take all the registers of an inner loop.
        spread_through(body, streams, function.counters.len(), f64::INFINITY);
        body.splice(0..0, function.body.drain(..));
    }
    function.body = all;
}

fn spread_through(work: &mut Vec<Stmt>, streams: Vec<Stream>, counters: usize, burst: f64) {
    let mut costs = Vec::new();
    measure(work, &mut vec![0; counters], 1.0, &mut costs);
    let total: f64 = costs.iter().map(|cost| cost.whole).sum();
    Spreader { streams, total: total.max(1.0), burst }.pass(work, &costs);
}

/// Where a system starts in a buffer and how far apart systems are, if they lie in order and are mostly used.
fn walked_in_order(kernel: &Kernel, buffer: usize) -> Option<(&Index, usize)> {
    let windows = kernel.arrays.iter().filter_map(|decl| Some((decl.window.as_ref()?, decl.array.entries())));
    let windows = windows.filter(|(window, _)| window.buffer == buffer);
    let (origin, entries) =
        windows.clone().map(|(window, entries)| (&window.origin, entries)).max_by_key(|found| found.1)?;
    let stride = usize::try_from(origin.stride(SYSTEM)?).ok()?;
    if counters(origin).iter().any(|counter| ![SYSTEM, PART].contains(counter)) {
        return None;
    }
    (entries..=2 * windows.map(|(_, entries)| entries).sum::<usize>())
        .contains(&stride)
        .then_some((origin, stride))
}

/// The time that an expression takes, where a multiplication takes 1.
fn effort(expr: &Expr) -> f64 {
    match &expr.kind {
        Kind::Unary(Unary::Neg, x) => effort(x),
        Kind::Unary(Unary::Abs | Unary::Not | Unary::Normaliser, x) | Kind::Cast(x) => 1.0 + effort(x),
        Kind::Unary(_, x) => SLOW_EFFORT + effort(x),
        Kind::Binary(op, sides) => {
            let own = match op {
                Binary::Div => SLOW_EFFORT,
                // Additions have execution units of their own.
                Binary::Add | Binary::Sub => 0.25,
                _ => 1.0,
            };
            own + sides.iter().map(effort).sum::<f64>()
        }
        Kind::Permute(sides, _) => 2.0 + sides.iter().map(effort).sum::<f64>(),
        Kind::MulAdd(parts) => 1.25 + parts.iter().map(effort).sum::<f64>(),
        Kind::Select(parts) => 1.0 + parts.iter().map(effort).sum::<f64>(),
        Kind::Pack(lanes) => 2.0 * lanes.len() as f64,
        _ => 0.0,
    }
}

/// Adds `weight` times the cost of each statement to `costs`, and gives the cost of the block.
fn measure(block: &[Stmt], counters: &mut [i64], weight: f64, costs: &mut Vec<Cost>) -> f64 {
    costs.resize_with(block.len(), Cost::default);
    let one = |(stmt, cost): (&Stmt, &mut Cost)| {
        let mut whole = match stmt {
            Stmt::Let(_, value) | Stmt::Assign(_, value) => effort(value),
            Stmt::Store { value, .. } => 0.5 + effort(value),
            _ => 0.0,
        };
        if let Stmt::For { counter, start, end, step, body } = stmt {
            let value = |index: &Index| index.substitute(|c| Some(counters[c.0].into())).as_constant();
            let (start, end) = value(start).zip(value(end)).unwrap_or((0, SAMPLES * *step as i64));
            let trips = ((end - start) / *step as i64).max(0);
            let samples = trips.clamp(1, SAMPLES);
            for sample in 0..samples {
                counters[counter.0] = start + (2 * sample + 1) * trips / (2 * samples) * *step as i64;
                let each = measure(body, counters, weight / samples as f64, &mut cost.body);
                whole += each * trips as f64 / samples as f64;
            }
        }
        // The first branch is the usual one.
        if let Stmt::If { then, .. } = stmt {
            whole += measure(then, counters, weight, &mut cost.body);
        }
        cost.whole += weight * whole;
        whole
    };
    block.iter().zip(costs).map(one).sum()
}

impl Spreader {
    /// Spreads over a team's work or a loop's body exactly its share of each stream.
    fn pass(&self, block: &mut Vec<Stmt>, costs: &[Cost]) {
        let mut accounts = vec![Account::default(); self.streams.len()];
        self.spread(block, costs, &mut accounts);
        for (stream, account) in self.streams.iter().zip(&mut accounts) {
            block.extend((account.owed > 0.5).then(|| stream.request(account.asked)));
            account.asked += account.owed.round() as i64;
        }
        self.advance(block, &mut accounts);
    }

    fn spread(&self, block: &mut Vec<Stmt>, costs: &[Cost], accounts: &mut [Account]) {
        let (line, bytes) =
            (LINE_BYTES as f64, self.streams.iter().map(|stream| stream.bytes).sum::<usize>());
        for (mut stmt, cost) in std::mem::take(block).into_iter().zip(costs) {
            let share = cost.whole / self.total;
            let worth_entering = share * bytes as f64 > self.burst * line
                && cost.body.iter().map(|inner| inner.whole).sum::<f64>() >= LEAST_EFFORT;
            match &mut stmt {
                Stmt::For { body, .. } if worth_entering => {
                    self.advance(block, accounts);
                    self.pass(body, &cost.body);
                }
                Stmt::If { then, .. } if worth_entering => {
                    self.advance(block, accounts);
                    self.spread(then, &cost.body, accounts);
                    self.advance(then, accounts);
                }
                _ => {
                    accounts.iter_mut().zip(&self.streams).for_each(|(a, s)| a.owed += share * s.bytes as f64)
                }
            }
            block.push(stmt);
            for (turn, (stream, account)) in self.streams.iter().zip(&mut *accounts).enumerate() {
                // Streams of one size take turns.
                while account.owed > line * (turn + 1) as f64 / (self.streams.len() + 1) as f64 {
                    block.push(stream.request(account.asked));
                    *account =
                        Account { owed: account.owed - line, asked: account.asked + LINE_BYTES as i64 };
                }
            }
        }
    }

    /// Moves each cursor past what has been asked for.
    fn advance(&self, block: &mut Vec<Stmt>, accounts: &mut [Account]) {
        let moved = self.streams.iter().zip(accounts).filter(|(_, account)| account.asked != 0);
        block.extend(
            moved.map(|(stream, account)| Stmt::Advance(stream.cursor, std::mem::take(&mut account.asked))),
        );
    }
}

impl Stream {
    fn request(&self, offset: i64) -> Stmt {
        Stmt::Prefetch { memory: self.memory, byte: self.cursor + offset }
    }
}

/// In each loop of a long system, prefetches some bytes past every whole vector that moves along a buffer.
pub(super) fn along_rows(function: &mut Function, reach: (usize, usize)) {
    let mut body = std::mem::take(&mut function.body);
    follow(function, &mut body, None, reach);
    function.body = body;
}

fn follow(
    function: &Function,
    block: &mut Vec<Stmt>,
    counter: Option<Counter>,
    (lanes, distance): (usize, usize),
) {
    let mut seen: Vec<(usize, Index)> = Vec::new();
    let mut note = |memory: usize, at: &Index, width: usize| {
        let streams =
            function.memories[memory].space == Space::Buffer && counter.is_some_and(|c| at.mentions(c));
        if streams && width == lanes && !seen.iter().any(|(m, known)| (*m, known) == (memory, at)) {
            seen.push((memory, at.clone()));
        }
    };
    for stmt in block.iter_mut() {
        let value: &Expr = match stmt {
            Stmt::Let(_, value) | Stmt::Assign(_, value) => value,
            Stmt::Store { memory, at, value } => {
                note(*memory, at, value.ty.lanes);
                value
            }
            Stmt::For { counter, body, .. } => {
                follow(function, body, Some(*counter), (lanes, distance));
                continue;
            }
            _ => continue,
        };
        loads(value, &mut note);
    }
    let ahead = |(memory, at): (usize, Index)| Stmt::Prefetch {
        memory,
        byte: at * function.memories[memory].element.ty.bytes() + distance,
    };
    block.extend(seen.into_iter().map(ahead));
}

/// Calls `found` with the memory, offset and lanes of each load in arithmetic.
fn loads(expr: &Expr, found: &mut impl FnMut(usize, &Index, usize)) {
    match &expr.kind {
        Kind::Load { memory, at } => found(*memory, at, expr.ty.lanes),
        Kind::Unary(_, x) | Kind::Cast(x) => loads(x, found),
        Kind::Binary(_, sides) => sides.iter().for_each(|side| loads(side, found)),
        Kind::MulAdd(parts) | Kind::Select(parts) => parts.iter().for_each(|part| loads(part, found)),
        _ => {}
    }
}
