//! What a runtime does to carry out a plan: generated kernels, launched over numbered buffers.

use std::iter::once;
use std::sync::Arc;

use fusemat_codegen::algorithms::blocked::Work;
use fusemat_codegen::{Code, Mapping};
use smallvec::SmallVec;

use super::LibraryCall;
use super::traffic::traffic;
use crate::fuse::{self, Boundary, BufferId, Loop};
use crate::graph::{Core, Course, Id, Size};
use crate::lower::Group;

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

/// How a kernel's launch depends on the panel that it is for.
pub struct ByPanel {
    pub(super) matrix: Core,
    pub(super) work: fn(Core, usize) -> Work,
    /// Whether it is told how many teams share a system.
    pub(super) is_shared: bool,
    /// Its traffic for one system, over all the panels.
    pub(super) bytes: u64,
}

impl ByPanel {
    /// The kernel's further integer arguments.
    fn arguments(&self, panel: i64) -> impl Iterator<Item = i64> {
        once(panel).chain(self.is_shared.then(|| (self.work)(self.matrix, panel as usize).teams as i64))
    }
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

impl Generated {
    /// The arithmetic for the whole batch.
    pub fn total_flops(&self, extents: &[usize]) -> u64 {
        let each = self.flops.iter().fold(0u64, |sum, size| sum.saturating_add(size.eval(extents) as u64));
        // Systems that take turns share the steps of their loop between them.
        let takes_turns = self.group.program.loops().any(|(_, own)| own.course == Course::Turns);
        each.saturating_mul(if takes_turns { 1 } else { Size::of(&self.group.batch).eval(extents) as u64 })
    }

    /// The same with one step of each loop that may stop early.
    pub fn least_flops(&self, extents: &[usize]) -> u64 {
        let program = &self.group.program;
        if !program.loops().any(|(_, own)| own.exits()) {
            return self.total_flops(extents);
        }
        let (scopes, systems) = (program.scopes(), Size::of(&self.group.batch));
        let of_term = |id: Id| {
            let counted = scopes.around(id).map(|at| program.loop_at(at).0).filter(|own| !own.exits());
            program.flops(id).saturating_mul(
                counted.fold(systems.clone(), |times, own| times * own.steps).eval(extents) as u64,
            )
        };
        (0..program.terms.len()).map(of_term).fold(0, u64::saturating_add)
    }

    /// Who does its work, in words that follow "with".
    pub fn workers(&self, extents: &[usize]) -> String {
        let Code { launch, schedule, .. } = &self.code;
        let teams = launch.parts.map_or(1, |position| self.arguments(extents, &[])[position]);
        let bound = if self.by_panel.is_some() { "up to " } else { "" };
        match (schedule.mapping, launch.threads / launch.systems) {
            (Mapping::Within, _) if teams > 1 => format!("{teams} tasks per system, and SIMD within each"),
            (Mapping::Lanes | Mapping::Within, _) => schedule.mapping.to_string(),
            (_, threads) if teams > 1 => format!("{bound}{teams} blocks of {threads} threads per system"),
            (_, threads) if launch.systems == 1 => format!("a block of {threads} threads per system"),
            (_, 1) => "a thread per system".into(),
            (_, lanes) => format!("{lanes} lanes per system"),
        }
    }

    /// The values of its integer arguments, at these steps of the loops around it, outermost first.
    pub fn arguments(&self, extents: &[usize], steps: &[i64]) -> SmallVec<[i64; 8]> {
        let fixed = self.sizes.iter().map(|sum| sum.iter().map(|size| size.eval_at(extents, steps)).sum());
        let panel = steps.last().copied().unwrap_or(0);
        fixed.chain(self.by_panel.iter().flat_map(|by_panel| by_panel.arguments(panel))).collect()
    }
}

impl Launch {
    /// The traffic to main memory, with that of its scratch.
    pub fn bytes(&self, buffers: &[fuse::Buffer], extents: &[usize]) -> u64 {
        if let Some(by_panel) = &self.kernel.by_panel {
            return by_panel.bytes.saturating_mul(Size::of(&self.kernel.group.batch).eval(extents) as u64);
        }
        let launch = self.kernel.code.launch;
        let scratch = (launch.teams(&self.kernel.arguments(extents, &[])) as u64)
            .saturating_mul(launch.scratch_traffic as u64);
        let rereads = self.kernel.rereads.iter().map(|size| size.eval(extents));
        let moved = traffic(&self.kernel.group, &self.buffers, buffers, extents).saturating_add(scratch);
        rereads.fold(moved, |sum, bytes| sum.saturating_add(bytes as u64))
    }
}
