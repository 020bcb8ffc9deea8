//! What a runtime does to carry out a plan: generated kernels, launched over numbered buffers.

use std::sync::Arc;

use fusemat_codegen::{Code, Target};
use rustc_hash::{FxHashMap, FxHashSet};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::LibraryCall;
use super::panels::{self, ByPanel};
use super::schedules::{self, Schedules};
use crate::fuse::{self, Boundary, BufferId, Carried, Loop, Stage};
use crate::graph::{Id, Op, Size};
use crate::lower::{Group, Idling, Tiling, lower};

/// A kernel, shared by all the launches whose groups are equal.
pub struct Generated {
    pub code: Code,
    /// The SHA-256 of its source.
    pub digest: [u8; 32],
    /// What its schedule is found by.
    pub key: String,
    /// Its integer arguments, each a sum.
    pub sizes: Vec<Vec<Size>>,
    pub group: Arc<Group>,
    /// Its arithmetic for one system, as a sum. Loops count at their most steps.
    pub flops: Vec<Size>,
    /// The bytes of its inputs that several teams read, beyond the first reading, as a sum.
    pub rereads: Vec<Size>,
    /// Set for a pass of a blocked factorisation, whose arithmetic and traffic are those of all the panels.
    pub by_panel: Option<ByPanel>,
}

/// One run of a kernel.
pub struct Launch {
    pub kernel: Arc<Generated>,
    pub buffers: Vec<BufferId>,
    /// A last buffer, for a step of a loop that idles: the mask of its active systems.
    pub mask: Option<BufferId>,
    /// The slot of each of its constants.
    pub constants: Vec<usize>,
    /// The terms of the expanded program that it computes.
    pub members: Vec<Id>,
    pub boundary: Boundary,
}

pub enum Step {
    /// Buffers that the kernel writes are allocated now, unless the caller has supplied them.
    Launch(Launch),
    Call(Arc<LibraryCall>),
    Loop(Loop<Step>),
    /// No later step needs this buffer.
    Release(BufferId),
}

pub(super) fn generate(
    stages: Vec<Stage>,
    results: &[BufferId],
    target: Target,
    schedules: &Schedules,
) -> Vec<Step> {
    Generator { target, schedules, kernels: FxHashMap::default(), needed: results.iter().copied().collect() }
        .steps(stages, None)
}

/// Works back from the end, so that the first use that it meets of a buffer is the last.
struct Generator<'a> {
    target: Target,
    schedules: &'a Schedules,
    kernels: FxHashMap<(Arc<Group>, Option<Idling>), Arc<Generated>>,
    needed: FxHashSet<BufferId>,
}

impl Generator<'_> {
    /// If the stages are the body of a loop that idles, `mask` is its first state and that one's length.
    fn steps(&mut self, stages: Vec<Stage>, mask: Option<(Carried, &Size)>) -> Vec<Step> {
        let mut steps = Vec::new();
        for stage in stages.into_iter().rev() {
            let (read, written) = touched(&stage);
            steps.extend(
                read.into_iter()
                    .chain(written)
                    .filter(|buffer| self.needed.insert(*buffer))
                    .map(Step::Release),
            );
            steps.push(match stage {
                Stage::Launch(launch) if launch.group.program.has(|op| matches!(op, Op::Library(_))) => {
                    let fuse::Launch { group, members, buffers, boundary, .. } = *launch;
                    Step::Call(Arc::new(LibraryCall { group, buffers, members, boundary }))
                }
                Stage::Launch(launch) => {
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
                Stage::Loop(Loop { steps, exits, idles, states, body }) => {
                    self.needed.extend(states.iter().map(|state| state.next));
                    let body = self.steps(body, states.first().copied().zip(idles.as_ref()));
                    Step::Loop(Loop { steps, exits, idles, states, body })
                }
                Stage::Panels(panels) => panels::generate(panels, self.target),
            });
        }
        steps.reverse();
        steps
    }
}

/// The buffers that a stage needs from outside, and those that it leaves.
fn touched(stage: &Stage) -> (Vec<BufferId>, Vec<BufferId>) {
    match stage {
        Stage::Launch(launch) => {
            let (read, written) =
                launch.buffers.split_at(launch.buffers.len() - launch.group.destinations.len());
            (read.to_vec(), written.to_vec())
        }
        Stage::Panels(panels) => (panels.buffers[..1].to_vec(), panels.buffers[1..].to_vec()),
        Stage::Loop(Loop { states, body, .. }) => {
            let current: Vec<BufferId> = states.iter().map(|state| state.current).collect();
            let (read, written): (Vec<_>, Vec<_>) = body.iter().map(touched).unzip();
            let inner: FxHashSet<BufferId> = written.concat().into_iter().chain(current.clone()).collect();
            let outer = read.concat().into_iter().filter(|buffer| !inner.contains(buffer));
            (outer.chain(states.iter().map(|state| state.initial)).collect(), current)
        }
    }
}

fn kernel(group: &Arc<Group>, idling: Option<&Idling>, target: Target, schedules: &Schedules) -> Generated {
    let key = schedules::key(group);
    let asked = schedules.get(&key).cloned().unwrap_or_default();
    let tiling = matches!(target, Target::Cuda { .. }).then(|| Tiling::of(group)).flatten();
    let mut sizes = Vec::new();
    let code = fusemat_codegen::generate(target, group.class(), &asked, |schedule| {
        let mut lowered = lower(group, tiling.as_ref(), schedule);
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
    let rereads = tiling.map_or(Vec::new(), |tiling| tiling.rereads(group));
    let digest = Sha256::digest(&code.source).into();
    Generated { digest, key, code, sizes, group: group.clone(), flops, rereads, by_panel: None }
}

impl Generated {
    /// The arithmetic for the whole batch.
    pub fn total_flops(&self, extents: &[usize]) -> u64 {
        let each = self.flops.iter().fold(0u64, |sum, size| sum.saturating_add(size.eval(extents) as u64));
        each.saturating_mul(Size::of(&self.group.batch).eval(extents) as u64)
    }

    /// The values of its integer arguments, at one step of the loop around it.
    pub fn arguments(&self, extents: &[usize], counter: i64) -> SmallVec<[i64; 8]> {
        let fixed = self.sizes.iter().map(|sum| sum.iter().map(|size| size.eval(extents)).sum());
        fixed.chain(self.by_panel.iter().flat_map(|by_panel| by_panel.arguments(counter))).collect()
    }
}

impl Launch {
    /// The traffic to main memory, with that of its scratch.
    pub fn bytes(&self, buffers: &[fuse::Buffer], extents: &[usize]) -> u64 {
        if let Some(by_panel) = &self.kernel.by_panel {
            return by_panel.bytes.saturating_mul(Size::of(&self.kernel.group.batch).eval(extents) as u64);
        }
        let launch = self.kernel.code.launch;
        let scratch = (launch.teams(&self.kernel.arguments(extents, 0)) as u64)
            .saturating_mul(launch.scratch_traffic as u64);
        let rereads = self.kernel.rereads.iter().map(|size| size.eval(extents));
        let moved = traffic(&self.kernel.group, &self.buffers, buffers, extents).saturating_add(scratch);
        rereads.fold(moved, |sum, bytes| sum.saturating_add(bytes as u64))
    }
}

/// All that a group writes to its `own` buffers, and what it reads from them, once however many systems read it.
pub(super) fn traffic(group: &Group, own: &[BufferId], buffers: &[fuse::Buffer], extents: &[usize]) -> u64 {
    let mut seen = vec![0i64; own.len()];
    seen[own.len() - group.destinations.len()..].fill(i64::MAX);
    for term in &group.program.terms {
        if let Op::Input(input) = &term.op {
            seen[input.slot] = seen[input.slot].saturating_add(input.ty.bytes().eval(extents));
        }
    }
    let moved = own.iter().zip(seen).map(|(buffer, seen)| buffers[*buffer].bytes.eval(extents).min(seen));
    moved.fold(0, |sum, bytes| sum.saturating_add(bytes as u64))
}
