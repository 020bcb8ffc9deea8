//! Draws the kernels: which operations run together, what passes through memory between them, and for how long.

mod boundary;
mod buffers;
mod cluster;
mod draw;
mod feeders;
mod forward;
mod group;
mod loops;
mod task;
mod teamwork;
mod weight;

use std::cmp::Reverse;

use fusemat_codegen::Target;
use rustc_hash::FxHashMap;

pub use boundary::Boundary;
pub use buffers::{Buffer, BufferId, Carried};
pub use task::{Launch, Loop, Panels, Task};

use crate::graph::{self, Id, Op, Program, Routine, Strided};
use buffers::Storage;
use cluster::{Cluster, Sheet};
use loops::Loops;

/// With more systems, reading the mask in every warp costs more than waiting for the GPU at each long step.
const LONGEST_MASK: u64 = 512;

/// A program as a sequence of kernels.
pub struct Fused {
    pub tasks: Vec<Task>,
    pub buffers: Vec<Buffer>,
    /// The buffer of each output. No two are the same.
    pub outputs: Vec<BufferId>,
}

pub fn fuse(program: &Program, destinations: &[Strided], target: Target, fusion: bool) -> Fused {
    let loops = Loops::new(program, fusion);
    let mut storage = Storage::new(program, destinations, &loops);
    let mut clusters = draw::draw(Sheet { program, loops: &loops, is_root: &storage.roots(program), fusion });
    clusters.reverse();
    clusters.sort_by_key(|cluster| Reverse(cluster.depth));
    let mut by_scope: FxHashMap<Option<Id>, Vec<Cluster>> = FxHashMap::default();
    clusters.into_iter().for_each(|cluster| by_scope.entry(cluster.scope).or_default().push(cluster));
    let tasks = Sequencer { program, loops: &loops, target, storage: &mut storage, by_scope }.tasks(None);
    Fused { tasks, buffers: storage.buffers, outputs: storage.outputs }
}

struct Sequencer<'a> {
    program: &'a Program,
    loops: &'a Loops,
    target: Target,
    storage: &'a mut Storage,
    by_scope: FxHashMap<Option<Id>, Vec<Cluster>>,
}

impl Sequencer<'_> {
    fn tasks(&mut self, scope: Option<Id>) -> Vec<Task> {
        self.by_scope.remove(&scope).into_iter().flatten().map(|cluster| self.task(cluster)).collect()
    }

    fn task(&mut self, cluster: Cluster) -> Task {
        let last = cluster.members[0];
        match self.program[last].op {
            Op::Routine(Routine::Blocked(blocked)) => Task::Panels(Panels {
                blocked,
                ty: self.program[self.program[last].operands[0]].ty.clone(),
                buffers: self.storage.in_place[&last].clone(),
                id: last,
            }),
            Op::Loop(own) if self.loops.is_launched(self.program, last) => {
                let first = self.program[last].operands[graph::Loop::MASK];
                let (mask, body) = (&self.program[first].ty, self.tasks(Some(last)));
                let idles = own.exits()
                    && matches!(self.target, Target::Cuda { .. })
                    && mask.typical_systems() <= LONGEST_MASK
                    && body.iter().all(|task| matches!(task, Task::Launch(_)));
                let (idles, states) = (idles.then(|| mask.bytes()), self.storage.carried(self.program, last));
                let stacked = self.storage.stacked[&last].clone();
                Task::Loop(Loop {
                    at: last,
                    steps: own.steps,
                    course: own.course,
                    idles,
                    states,
                    stacked,
                    body,
                })
            }
            _ => Task::Launch(Box::new(group::extract(
                self.program,
                self.loops,
                self.target,
                cluster,
                self.storage,
            ))),
        }
    }
}
