//! A blocked factorisation as steps: a counted loop with no state, whose kernels are told its counter.

use std::sync::Arc;

use fusemat_codegen::Target;
use fusemat_codegen::algorithms::blocked::{Blocked, Pass, Work};
use sha2::{Digest, Sha256};

use super::steps::{ByPanel, Generated, Launch, Step};
use crate::fuse::{Boundary, Loop, Panels};
use crate::graph::{Course, Extent, Facts, Input, Op, Routine, Size, Strided, Writer};
use crate::lower::Group;

pub(super) fn generate(panels: Panels, target: Target) -> Step {
    let (matrix, group) = (panels.ty.core, Arc::new(group(&panels)));
    let count = Blocked::panels(matrix);
    let launch = |Pass { kernel, buffers, work }: Pass| {
        let total = |part: fn(Work) -> usize| {
            (0..count).fold(0u64, |sum, panel| sum.saturating_add(part(work(matrix, panel)) as u64))
        };
        (total(|work| work.teams) > 0).then_some(())?;
        let code = fusemat_codegen::generate(target, group.class(), &Vec::new(), |_| kernel.clone());
        let scratch = total(|work| work.teams).saturating_mul(code.launch.scratch_traffic as u64);
        let bytes = total(|work| work.bytes).saturating_add(scratch);
        let generated = Generated {
            digest: Sha256::digest(&code.source).into(),
            key: kernel.signature.name,
            code,
            sizes: vec![vec![Size::of(&group.batch)]],
            group: group.clone(),
            flops: vec![Size::new(total(|work| work.flops).min(i64::MAX as u64) as i64)],
            rereads: Vec::new(),
            by_panel: Some(ByPanel { matrix, work, is_shared: kernel.parts.is_some(), bytes }),
        };
        Some(Step::Launch(Launch {
            kernel: Arc::new(generated),
            buffers: buffers.into_iter().map(|position| panels.buffers[position]).collect(),
            mask: None,
            constants: Vec::new(),
            members: vec![panels.id],
            boundary: Boundary::Panels,
        }))
    };
    let body = panels.blocked.passes(matrix).into_iter().filter_map(launch).collect();
    Step::Loop(Loop {
        at: panels.id,
        steps: Extent::Fixed(count),
        course: Course::Forward,
        idles: None,
        states: Vec::new(),
        stacked: Vec::new(),
        body,
    })
}

/// What all the kernels compute together.
fn group(Panels { blocked, ty, .. }: &Panels) -> Group {
    let mut w = Writer::default();
    let input = Input { slot: 0, ty: ty.clone(), strided: Strided::packed(ty), facts: Facts::default() };
    let a = w.add(Op::Input(Box::new(input)), &[]);
    let results = w.routine(Routine::Blocked(*blocked), &[a]);
    Group {
        program: w.finish(results.all()),
        destinations: Vec::new(),
        batch: ty.systems().into(),
        split: None,
    }
}
