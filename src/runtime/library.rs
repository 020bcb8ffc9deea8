//! Runs a [`LibraryCall`] on the CPU: finds each system's matrices, and hands them to `fusemat-faer`.

use std::mem::MaybeUninit;
use std::{ptr, slice};

use fusemat_faer::{Entry, Failure, Matrix, Threads};
use rayon::ThreadPool;
use rayon::prelude::*;
use smallvec::SmallVec;

use super::Backend;
use super::threads::with_workers;
use crate::graph::{Core, Data, Id, Op, Program, Routine, Size, Strided, Ty};
use crate::plan::LibraryCall;
use crate::{FailureKind, Result};

/// Tasks for each thread. With fewer systems than that, threads also share the work on each.
const TASKS_PER_THREAD: usize = 4;
/// A batch of fewer systems than this may be rounded in another way, so that threads can share each one.
const FEW_SYSTEMS: usize = 4;
const CACHE_LINE: usize = 64;
/// How many vectors are multiplied at once by a matrix that they share.
const GEMM_COLUMNS: usize = 480;

/// A value's origin in one of the call's buffers.
struct Origin {
    buffer: usize,
    /// In bytes, of the first system.
    offset: isize,
    /// In bytes, for each batch axis, innermost first.
    steps: SmallVec<[isize; 4]>,
    core: Core,
    strides: [isize; 2],
}

/// One position in the batch, innermost axis first, and the addresses of the buffers.
struct System<'a> {
    index: SmallVec<[usize; 4]>,
    addresses: &'a [usize],
}

/// One result of a routine.
struct Port {
    core: Core,
    /// Where the plan wants it.
    origins: Vec<Origin>,
    /// Where in a task's scratch memory it is computed, and with what strides, unless its first origin will do.
    scratch: Option<(usize, [isize; 2])>,
}

/// What a term does for each system.
enum Action {
    Read(Origin),
    Run(fusemat_faer::Routine, Vec<Port>),
    View,
}

/// A call, with all worked out that its systems have in common.
struct Prepared<'a> {
    program: &'a Program,
    actions: Vec<Action>,
    /// The batch's extents, innermost first.
    batch: Vec<usize>,
    /// For a shared matrix times vectors, the strides from one vector to the next, and from one result to the next.
    as_columns: Option<[isize; 2]>,
    /// A task's scratch memory holds results, and then the routines' own workspace.
    result_bytes: usize,
    workspace_bytes: usize,
}

/// # Safety
/// The buffers must be those that the plan gives for the call, on the host, and nothing else may use those that
/// it writes.
pub unsafe fn run(
    call: &LibraryCall,
    (buffers, extents): (&[&dyn Data], &[usize]),
    backend: &dyn Backend,
    pool: Option<&ThreadPool>,
) -> Result<()> {
    let prepared = Prepared::new(call, extents);
    let systems = prepared.runs();
    let addresses: SmallVec<[usize; 8]> = buffers.iter().map(|data| data.address() as usize).collect();
    with_workers(pool, |workers| {
        let tasks = if workers == 1 { 1 } else { systems.min(workers * TASKS_PER_THREAD) };
        let threads = Threads { shared: is_shared(systems, workers), few_systems: systems < FEW_SYSTEMS };
        (0..tasks).into_par_iter().try_for_each(|task| {
            let scratch = backend.allocate(prepared.result_bytes + prepared.workspace_bytes)?;
            let first = |task: usize| systems / tasks * task + task.min(systems % tasks);
            for run in first(task)..first(task + 1) {
                // SAFETY: the caller vouches for the buffers, the scratch is this task's, and systems write apart.
                unsafe { prepared.run(run, &addresses, scratch.address() as usize, threads) };
            }
            Ok(())
        })
    })
}

/// The bytes of scratch memory that each task takes, and the most tasks that hold theirs at once.
pub fn scratch(call: &LibraryCall, extents: &[usize], pool: Option<&ThreadPool>) -> (usize, usize) {
    let prepared = Prepared::new(call, extents);
    let systems = prepared.runs();
    let workers = pool.map_or_else(rayon::current_num_threads, ThreadPool::current_num_threads);
    // A thread that waits for another's share of its system may start on a further system.
    let at_once = if is_shared(systems, workers) { systems } else { workers.min(systems) };
    (prepared.result_bytes + prepared.workspace_bytes, at_once)
}

fn is_shared(systems: usize, workers: usize) -> bool {
    workers > 1 && systems <= workers * TASKS_PER_THREAD
}

impl Origin {
    fn new(buffer: usize, strided: &Strided, core: Core, extents: &[usize]) -> Origin {
        let (eval, bytes) = (|size: &Size| size.eval(extents) as isize, core.ty.bytes() as isize);
        let (batch, [down, across]) = strided.strides.split_last_chunk().expect("a core has two strides");
        Origin {
            buffer,
            offset: strided.offset.iter().map(eval).sum::<isize>() * bytes,
            steps: batch.iter().rev().map(|stride| eval(stride) * bytes).collect(),
            core,
            strides: [down, across].map(eval),
        }
    }

    fn of(&self, system: &System) -> Matrix {
        let offset =
            self.steps.iter().zip(&system.index).fold(self.offset, |sum, (step, i)| sum + step * *i as isize);
        matrix(system.addresses[self.buffer].wrapping_add_signed(offset), self.core, self.strides)
    }

    /// Whether the entries are adjacent along this axis, or along the only one that has several.
    fn lies_along(&self, axis: usize) -> bool {
        let axis = if self.core.cols == 1 { 0 } else { axis };
        self.strides[axis] == 1
    }
}

fn matrix(address: usize, core: Core, strides: [isize; 2]) -> Matrix {
    let start = ptr::with_exposed_provenance_mut(address);
    Matrix { start, entry: entry(core.ty), shape: [core.rows, core.cols], strides }
}

fn entry(ty: Ty) -> Entry {
    match ty {
        Ty::F32 => Entry::F32,
        Ty::F64 => Entry::F64,
        Ty::Int => Entry::U32,
        Ty::Bool | Ty::Status => Entry::U8,
        Ty::C32 => Entry::C32,
        Ty::C64 => Entry::C64,
    }
}

impl<'a> Prepared<'a> {
    fn new(call: &'a LibraryCall, extents: &[usize]) -> Prepared<'a> {
        let (group, program) = (&call.group, &call.group.program);
        let first_written = call.buffers.len() - group.destinations.len();
        let threads = Threads { shared: true, few_systems: call.systems(extents) < FEW_SYSTEMS };
        let (mut result_bytes, mut workspace_bytes) = (0, 0);
        let mut action = |id: Id| {
            let (term, operands) = (&program[id], program.operand_cores(id));
            let op = match &term.op {
                Op::Input(input) => {
                    return Action::Read(Origin::new(input.slot, &input.strided, term.ty.core, extents));
                }
                Op::Library(op) => &**op,
                _ => return Action::View,
            };
            let is_result = |output: Id, index: usize| match program[output].op {
                Op::Project { index: member, .. } => (program[output].operands[0], member) == (id, index),
                _ => output == id,
            };
            let is_stored = program.outputs.iter().any(|output| is_result(*output, 0));
            let (routine, a) = (routine(op, operands[0], is_stored), operands[0]);
            let columns = operands[operands.len() - 1].cols;
            workspace_bytes =
                routine.workspace(entry(a.ty), [a.rows, a.cols], columns, threads).max(workspace_bytes);
            let cores = match op {
                Op::Routine(routine) => routine.results(&operands).iter().map(|port| port.core).collect(),
                _ => vec![term.ty.core],
            };
            let port = |(index, core): (usize, Core)| {
                let wanted = (0..program.outputs.len()).filter(|k| is_result(program.outputs[*k], index));
                let origins: Vec<Origin> = wanted
                    .map(|k| Origin::new(first_written + k, &group.destinations[k], core, extents))
                    .collect();
                let axis = usize::from(!routine.writes_by_columns(index));
                let is_direct =
                    origins.first().is_some_and(|origin| core.is_scalar() || origin.lies_along(axis));
                let scratch = (!is_direct).then(|| {
                    let (strides, bytes) = padded(core, axis);
                    result_bytes += bytes;
                    (result_bytes - bytes, strides)
                });
                Port { core, origins, scratch }
            };
            Action::Run(routine, cores.into_iter().enumerate().map(port).collect())
        };
        let actions: Vec<Action> = (0..program.terms.len()).map(&mut action).collect();
        let batch =
            group.batch.iter().rev().map(|extent| Size::of(&[*extent]).eval(extents) as usize).collect();
        let as_columns = as_columns(program, &actions);
        Prepared { program, actions, batch, as_columns, result_bytes, workspace_bytes }
    }

    /// The systems along the innermost axis that are done in one run.
    fn width(&self) -> usize {
        if self.as_columns.is_some() { GEMM_COLUMNS } else { 1 }
    }

    fn runs(&self) -> usize {
        let runs = |(axis, len): (usize, &usize)| if axis == 0 { len.div_ceil(self.width()) } else { *len };
        self.batch.iter().enumerate().map(runs).product()
    }

    /// # Safety
    /// As for [`run`], and `scratch` must be the address of enough memory that nothing else uses.
    unsafe fn run(&self, mut run: usize, addresses: &[usize], scratch: usize, threads: Threads) {
        let mut width = self.width();
        let digit = |extent: &usize| {
            let (count, width) = (extent.div_ceil(width), std::mem::replace(&mut width, 1));
            (run % count * width, run /= count).0
        };
        let system = System { index: self.batch.iter().map(digit).collect(), addresses };
        let workspace = ptr::with_exposed_provenance_mut::<MaybeUninit<u8>>(scratch + self.result_bytes);
        let mut values: Vec<SmallVec<[Matrix; 1]>> = Vec::with_capacity(self.actions.len());
        for (term, action) in self.program.terms.iter().zip(&self.actions) {
            values.push(match action {
                Action::Read(origin) => [origin.of(&system)].into(),
                Action::View => [view(&term.op, &values[term.operands[0]])].into(),
                Action::Run(routine, ports) => {
                    let mut operands: SmallVec<[Matrix; 3]> =
                        term.operands.iter().map(|id| values[*id][0]).collect();
                    let at = |port: &Port| match port.scratch {
                        Some((offset, strides)) => matrix(scratch + offset, port.core, strides),
                        None => port.origins[0].of(&system),
                    };
                    let mut results: SmallVec<[Matrix; 1]> = ports.iter().map(at).collect();
                    if let Some(strides) = self.as_columns {
                        for (matrix, stride) in [&mut operands[1], &mut results[0]].into_iter().zip(strides) {
                            matrix.shape[1] = GEMM_COLUMNS.min(self.batch[0] - system.index[0]);
                            matrix.strides[1] = stride;
                        }
                    }
                    // SAFETY: the plan gave the matrices their shapes, and `new` their layouts and the workspace.
                    unsafe {
                        let workspace = slice::from_raw_parts_mut(workspace, self.workspace_bytes);
                        let numbers =
                            ports.iter().zip(&results).filter(|(port, _)| port.core.ty != Ty::Status);
                        let numbers: SmallVec<[Matrix; 4]> = numbers.map(|(_, result)| *result).collect();
                        let status = status(routine.run(&operands, &numbers, workspace, threads));
                        ports
                            .iter()
                            .zip(&results)
                            .for_each(|(port, result)| port.deliver(*result, status, &system, threads));
                    }
                    results
                }
            });
        }
    }
}

/// See [`Prepared::as_columns`].
fn as_columns(program: &Program, actions: &[Action]) -> Option<[isize; 2]> {
    let id = program.terms.iter().position(|term| *term.op.bare() == Op::Product)?;
    let Action::Run(_, ports) = &actions[id] else { return None };
    let ([Port { core, origins, scratch: None }], &[a, x]) = (&ports[..], &program[id].operands[..]) else {
        return None;
    };
    let stride = |origin: &Origin| origin.steps.first().map_or(0, |step| step / core.ty.bytes() as isize);
    let read = |operand: Id| {
        let mut below = std::iter::successors(Some(operand), |id| program[*id].operands.first().copied());
        below.find_map(|id| if let Action::Read(origin) = &actions[id] { Some(stride(origin)) } else { None })
    };
    (core.cols == 1 && origins.len() == 1 && read(a)? == 0 && read(x)? != 0)
        .then(|| Some([read(x)?, stride(&origins[0])]))?
}

impl Port {
    /// Writes one system's result to those origins where it is not yet.
    ///
    /// # Safety
    /// As for [`run`].
    unsafe fn deliver(&self, result: Matrix, status: u8, system: &System, threads: Threads) {
        for origin in self.origins.iter().map(|origin| origin.of(system)) {
            // SAFETY: each origin is this system's to write, and either is the result or lies apart from it.
            unsafe {
                if self.core.ty == Ty::Status {
                    origin.start.write(status);
                } else if origin.start != result.start {
                    origin.copy_from(result, threads);
                }
            }
        }
    }
}

/// Strides that keep the entries adjacent along `axis`, and the bytes that they take. Rows or columns start an odd
/// number of cache lines apart, so that they neither straddle lines nor compete for the same ones.
fn padded(core: Core, axis: usize) -> ([isize; 2], usize) {
    let (sides, bytes) = ([core.rows, core.cols], core.ty.bytes());
    let is_short = sides[axis] * bytes < 4 * CACHE_LINE;
    let pitch = if is_short {
        sides[axis]
    } else {
        ((sides[axis] * bytes).div_ceil(CACHE_LINE) | 1) * CACHE_LINE / bytes
    };
    let mut strides = [pitch as isize; 2];
    strides[axis] = 1;
    (strides, (pitch * sides[1 - axis] * bytes).next_multiple_of(CACHE_LINE))
}

/// A member of a tuple, or a view. A triangle needs no other strides, since a routine reads no more of it.
fn view(op: &Op, operand: &[Matrix]) -> Matrix {
    let Matrix { start, entry, shape, strides: [down, across] } = operand[0];
    match *op {
        Op::Project { index, .. } => operand[index],
        Op::Transpose => Matrix { shape: [shape[1], shape[0]], strides: [across, down], ..operand[0] },
        Op::Slice { row, col, rows, cols } => {
            let offset = (row as isize * down + col as isize * across) * entry.bytes() as isize;
            Matrix { start: start.wrapping_offset(offset), shape: [rows, cols], ..operand[0] }
        }
        Op::Assume(_) | Op::Broadcast(_) => operand[0],
        _ => unreachable!("a library call holds no {op:?}"),
    }
}

/// The library's routine for an operation whose first operand is `a`, and whose first result `is_stored` or not.
fn routine(op: &Op, a: Core, is_stored: bool) -> fusemat_faer::Routine {
    use fusemat_faer::Routine as Library;
    match *op {
        Op::Product => Library::Product { symmetric: false },
        Op::SymmetricProduct => Library::Product { symmetric: true },
        Op::Routine(Routine::Lu) => Library::Lu,
        Op::Routine(Routine::LuSolve { transposed }) => Library::LuSolve { transposed },
        Op::Routine(Routine::Eliminate) => Library::Eliminate,
        Op::Routine(Routine::TriangularSolve) => Library::TriangularSolve { lower: a.band.high <= 0 },
        Op::Routine(Routine::Cholesky) => Library::Cholesky { zeros: is_stored },
        Op::Routine(Routine::CholeskySolve) => Library::CholeskySolve,
        Op::Routine(Routine::Qr) => Library::Qr,
        Op::Routine(Routine::FormQ) => Library::FormQ,
        Op::Routine(Routine::LeastSquares { transposed }) => Library::LeastSquares { transposed },
        Op::Routine(Routine::Eigh { vectors }) => Library::Eigh { vectors },
        Op::Routine(Routine::Eig { vectors }) => Library::Eig { vectors },
        Op::Routine(Routine::Svd { left, right }) => Library::Svd { left, right },
        _ => unreachable!("the library has no {op:?}"),
    }
}

fn status(outcome: Result<(), Failure>) -> u8 {
    match outcome {
        Ok(()) => 0,
        Err(Failure::Singular) => FailureKind::Singular.code(),
        Err(Failure::NotPositiveDefinite) => FailureKind::NotPositiveDefinite.code(),
        Err(Failure::NotFinite) => FailureKind::NotFinite.code(),
        Err(Failure::NotConverged) => FailureKind::NotConverged.code(),
    }
}
