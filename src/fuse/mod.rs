//! Draws the kernels: which operations run together, what passes through memory between them, and for how long.

mod boundary;
mod buffers;
mod cluster;
mod feeders;
mod forward;
mod group;
mod layout;
mod loops;
mod panels;

use std::cmp::Reverse;

use fusemat_codegen::Target;
use rustc_hash::FxHashMap;

pub use boundary::Boundary;
pub use buffers::{Buffer, BufferId, Carried};
pub use panels::Panels;

use crate::graph::{Extent, Id, Op, Program, Routine, Size};
use crate::lower::Group;
use buffers::Storage;
use cluster::{Cluster, Sheet};
use loops::Loops;

/// With more systems, reading the mask in every warp costs more than waiting for the GPU at each long step.
const LONGEST_MASK: u64 = 512;

/// One kernel, and how it connects to the rest of the program.
pub struct Launch {
    pub group: Group,
    /// The terms of the whole program that it computes.
    pub members: Vec<Id>,
    /// The kernel's buffers, in order.
    pub buffers: Vec<BufferId>,
    /// The program's slot for each of the kernel's constants.
    pub constants: Vec<usize>,
    /// Why it ends where it does.
    pub boundary: Boundary,
}

/// A loop whose body is a sequence of steps `S`. With no state, they are the passes of a blocked factorisation.
pub struct Loop<S> {
    pub steps: Extent,
    /// Whether the first state is a mask, and the loop may end once none of it holds.
    pub exits: bool,
    /// The length of that mask, if each kernel reads it and does nothing after the end. The host can then launch
    /// steps without waiting to hear of the last.
    pub idles: Option<Size>,
    pub states: Vec<Carried>,
    pub body: Vec<S>,
}

pub enum Stage {
    Launch(Box<Launch>),
    Loop(Loop<Stage>),
    Panels(Panels),
}

/// A program as a sequence of kernels.
pub struct Fused {
    pub stages: Vec<Stage>,
    pub buffers: Vec<Buffer>,
    /// The buffer of each output, in row-major order. No two are the same.
    pub outputs: Vec<BufferId>,
}

pub fn fuse(program: &Program, target: Target, fusion: bool) -> Fused {
    let loops = Loops::new(program, fusion);
    let mut storage = Storage::new(program, &loops);
    let mut clusters =
        cluster::draw(Sheet { program, loops: &loops, is_root: &storage.roots(program), fusion });
    clusters.reverse();
    clusters.sort_by_key(|cluster| Reverse(cluster.depth));
    let mut by_scope: FxHashMap<Option<Id>, Vec<Cluster>> = FxHashMap::default();
    clusters.into_iter().for_each(|cluster| by_scope.entry(cluster.scope).or_default().push(cluster));
    let stages = Sequencer { program, loops: &loops, target, storage: &mut storage, by_scope }.stages(None);
    Fused { stages, buffers: storage.buffers, outputs: storage.outputs }
}

struct Sequencer<'a> {
    program: &'a Program,
    loops: &'a Loops,
    target: Target,
    storage: &'a mut Storage,
    by_scope: FxHashMap<Option<Id>, Vec<Cluster>>,
}

impl Sequencer<'_> {
    fn stages(&mut self, scope: Option<Id>) -> Vec<Stage> {
        self.by_scope.remove(&scope).into_iter().flatten().map(|cluster| self.stage(cluster)).collect()
    }

    fn stage(&mut self, cluster: Cluster) -> Stage {
        let last = cluster.members[0];
        match self.program[last].op {
            Op::Routine(Routine::Blocked(blocked)) => Stage::Panels(Panels {
                blocked,
                ty: self.program[self.program[last].operands[0]].ty.clone(),
                buffers: self.storage.in_place[&last].clone(),
                id: last,
            }),
            Op::Loop { steps, exits, .. } if self.loops.is_launched(self.program, last) => {
                let (mask, body) = (&self.program[last].ty, self.stages(Some(last)));
                let idles = exits
                    && matches!(self.target, Target::Cuda { .. })
                    && mask.typical_systems() <= LONGEST_MASK
                    && body.iter().all(|stage| matches!(stage, Stage::Launch(_)));
                let (idles, states) = (idles.then(|| mask.bytes()), self.storage.carried(self.program, last));
                Stage::Loop(Loop { steps, exits, idles, states, body })
            }
            _ => Stage::Launch(Box::new(group::extract(
                self.program,
                self.loops,
                self.target,
                cluster,
                self.storage,
            ))),
        }
    }
}
