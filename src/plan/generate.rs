//! Turns a fused program's tasks into steps: generates each distinct kernel once, and releases buffers early.

use std::sync::Arc;

use fusemat_codegen::Target;
use rustc_hash::{FxHashMap, FxHashSet};
use sha2::{Digest, Sha256};

use super::schedules::{self, Schedules};
use super::{Generated, Launch, LibraryCall, Step, panels};
use crate::fuse::{self, BufferId, Carried, Loop, Task};
use crate::graph::{self, Id, Op, Size};
use crate::lower::{Blocking, Group, Idling, lower};

pub(super) fn generate(
    tasks: Vec<Task>,
    results: &[BufferId],
    target: Target,
    schedules: &Schedules,
) -> Vec<Step> {
    Generator { target, schedules, kernels: FxHashMap::default(), needed: results.iter().copied().collect() }
        .steps(tasks, None)
}

/// Works back from the end, so that the first use that it meets of a buffer is the last.
struct Generator<'a> {
    target: Target,
    schedules: &'a Schedules,
    kernels: FxHashMap<(Arc<Group>, Option<Idling>), Arc<Generated>>,
    needed: FxHashSet<BufferId>,
}

impl Generator<'_> {
    /// If the tasks are the body of a loop that idles, `mask` is its first state and that one's length.
    fn steps(&mut self, tasks: Vec<Task>, mask: Option<(Carried, &Size)>) -> Vec<Step> {
        let mut steps = Vec::new();
        for task in tasks.into_iter().rev() {
            let (read, written) = touched(&task);
            steps.extend(
                read.into_iter()
                    .chain(written)
                    .filter(|buffer| self.needed.insert(*buffer))
                    .map(Step::Release),
            );
            steps.push(match task {
                Task::Launch(launch) if launch.group.program.has(|op| matches!(op, Op::Library(_))) => {
                    let fuse::Launch { group, members, buffers, boundary, .. } = *launch;
                    Step::Call(Arc::new(LibraryCall { group, buffers, members, boundary }))
                }
                Task::Launch(launch) => {
                    let fuse::Launch { group, members, buffers, constants, boundary } = *launch;
                    let idling = mask.map(|(mask, systems)| Idling {
                        systems: systems.clone(),
                        next: buffers
                            .iter()
                            .rposition(|buffer| *buffer == mask.next)
                            .filter(|position| position + group.destinations.len() >= buffers.len()),
                    });
                    let known = self.kernels.entry((Arc::new(group), idling));
                    let kernel = known
                        .or_insert_with_key(|(group, idling)| {
                            Arc::new(kernel(group, idling.as_ref(), self.target, self.schedules))
                        })
                        .clone();
                    let mask = mask.map(|(mask, _)| mask.current);
                    Step::Launch(Launch { kernel, buffers, mask, constants, members, boundary })
                }
                Task::Loop(Loop { at, steps, course, idles, states, stacked, body }) => {
                    self.needed.extend(states.iter().map(|state| state.next));
                    let body = self.steps(body, states.get(graph::Loop::MASK).copied().zip(idles.as_ref()));
                    Step::Loop(Loop { at, steps, course, idles, states, stacked, body })
                }
                Task::Panels(panels) => panels::generate(panels, self.target),
            });
        }
        steps.reverse();
        steps
    }
}

/// The buffers that a task needs from outside, and those that it leaves.
fn touched(task: &Task) -> (Vec<BufferId>, Vec<BufferId>) {
    match task {
        Task::Launch(launch) => {
            let (read, written) =
                launch.buffers.split_at(launch.buffers.len() - launch.group.destinations.len());
            (read.to_vec(), written.to_vec())
        }
        Task::Panels(panels) => (panels.buffers[..1].to_vec(), panels.buffers[1..].to_vec()),
        Task::Loop(Loop { states, stacked, body, .. }) => {
            let current: Vec<BufferId> = states.iter().map(|state| state.current).collect();
            let (read, written): (Vec<_>, Vec<_>) = body.iter().map(touched).unzip();
            let inner: FxHashSet<BufferId> = written.concat().into_iter().chain(current.clone()).collect();
            let outer = read.concat().into_iter().filter(|buffer| !inner.contains(buffer));
            (
                outer.chain(states.iter().map(|state| state.initial)).collect(),
                [&current[..], stacked].concat(),
            )
        }
    }
}

fn kernel(group: &Arc<Group>, idling: Option<&Idling>, target: Target, schedules: &Schedules) -> Generated {
    let key = schedules::key(group);
    let asked = schedules.get(&key).cloned().unwrap_or_default();
    let blocking = matches!(target, Target::Cuda { .. }).then(|| Blocking::of(group)).flatten();
    let mut sizes = Vec::new();
    let code = fusemat_codegen::generate(target, group.class(), &asked, |schedule| {
        let mut lowered = lower(group, blocking.as_ref(), schedule);
        idling.into_iter().for_each(|idling| lowered.idle(idling));
        sizes = lowered.sizes;
        lowered.kernel
    });
    let (program, scopes) = (&group.program, group.program.scopes());
    let of_term = |id: Id| {
        scopes
            .steps(program, id)
            .fold(Size::new(program.flops(id).min(i64::MAX as u64) as i64), |flops, steps| flops * steps)
    };
    let flops = Size::sum((0..program.terms.len()).map(|id| of_term(id) * group.repeats()));
    let rereads = blocking.map_or(Vec::new(), |blocking| blocking.rereads(group));
    let digest = Sha256::digest(&code.source).into();
    Generated { digest, key, code, sizes, group: group.clone(), flops, rereads, by_panel: None }
}
