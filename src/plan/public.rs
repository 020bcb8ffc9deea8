//! A plan as users see it: a blueprint with its batch extents filled in.

use std::fmt;
use std::sync::Arc;

use super::{Blueprint, Generated, LibraryCall, Step};
use crate::Algorithm;
use crate::fuse::Boundary;
use crate::graph::{Id, Op, Program, Size};

/// How an expression would be computed. It prints as an explanation, and holds none of the data.
///
/// ```
/// use fusemat::{Algorithm, Device, Matrix, Vector};
///
/// let a = Matrix::<f64>::placeholder(&[1_000_000, 8, 8]);
/// let b = Vector::placeholder(&[1_000_000, 8]);
/// let plan = Device::cpu().plan(&a.inv().dot(&b))?;
/// assert_eq!(plan.kernels().len(), 1);
/// assert_eq!(plan.algorithms(), [Algorithm::Lu]); // and no inverse
/// println!("{plan}");
/// # Ok::<(), fusemat::Error>(())
/// ```
#[derive(Clone)]
pub struct Plan {
    pub(super) blueprint: Arc<Blueprint>,
    pub(super) extents: Vec<usize>,
    kernels: Vec<Kernel>,
}

/// One kernel of a [`Plan`], or one call of the precompiled routines that take large matrices on the CPU.
#[derive(Clone)]
pub struct Kernel {
    pub(super) body: Body,
    /// The terms of the expanded program that it computes.
    pub(super) members: Vec<Id>,
    pub(super) boundary: Boundary,
    flops: u64,
    bytes: u64,
}

#[derive(Clone)]
pub(super) enum Body {
    Generated(Arc<Generated>),
    /// With the comment that stands for its source.
    Library(Arc<LibraryCall>, String),
}

impl Plan {
    pub(crate) fn new(blueprint: Arc<Blueprint>, extents: Vec<usize>) -> Plan {
        let mut kernels = Vec::new();
        let mut pending: Vec<(&Step, u64)> = blueprint.steps.iter().rev().map(|step| (step, 1)).collect();
        while let Some((step, times)) = pending.pop() {
            match step {
                Step::Launch(launch) => kernels.push(Kernel {
                    body: Body::Generated(launch.kernel.clone()),
                    members: launch.members.clone(),
                    boundary: launch.boundary,
                    flops: launch.kernel.total_flops(&extents).saturating_mul(times),
                    bytes: launch.bytes(&blueprint.buffers, &extents).saturating_mul(times),
                }),
                Step::Call(call) => kernels.push(Kernel {
                    body: Body::Library(call.clone(), call.source()),
                    members: call.members.clone(),
                    boundary: call.boundary,
                    flops: call.flops(&extents).saturating_mul(times),
                    bytes: call.bytes(&blueprint.buffers, &extents).saturating_mul(times),
                }),
                Step::Loop(inner) => {
                    // The passes of a blocked factorisation have counted all its panels already.
                    let steps = if inner.states.is_empty() && inner.stacked.is_empty() {
                        1
                    } else {
                        Size::of(&[inner.steps]).eval(&extents)
                    };
                    let times = times.saturating_mul(steps as u64);
                    pending.extend(inner.body.iter().rev().map(|step| (step, times)));
                }
                Step::Release(_) => {}
            }
        }
        Plan { kernels, blueprint, extents }
    }

    /// The kernels, in the order in which they run. Those of a loop stand once, and count for its most steps.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The kernels that have a schedule, each with its position in [`kernels`](Self::kernels).
    pub(crate) fn generated(&self) -> impl Iterator<Item = (usize, &Arc<Generated>)> {
        let all = self
            .kernels
            .iter()
            .enumerate()
            .filter_map(|(position, kernel)| Some((position, kernel.generated()?)));
        all.filter(|(_, generated)| generated.by_panel.is_none())
    }

    /// The algorithms' arithmetic for the whole batch, whatever the device.
    pub fn flops(&self) -> u64 {
        self.kernels.iter().fold(0, |sum, kernel| sum.saturating_add(kernel.flops))
    }

    /// The traffic to and from main memory for the whole batch.
    pub fn bytes(&self) -> u64 {
        self.kernels.iter().fold(0, |sum, kernel| sum.saturating_add(kernel.bytes))
    }

    /// The names of the rewrite rules that shaped the plan. They are for reading, and may change.
    pub fn rules(&self) -> Vec<&str> {
        self.blueprint.rewritten.applied.iter().map(|applied| applied.rule).collect()
    }

    /// One entry for each factorisation and each explicit inverse.
    pub fn algorithms(&self) -> Vec<Algorithm> {
        let terms = self.blueprint.rewritten.program.terms.iter();
        let listed = terms.filter_map(|term| match term.op {
            Op::Factor(method) => method.algorithm(),
            Op::Inverse(_) => Some(Algorithm::Inverse),
            _ => None,
        });
        listed.collect()
    }
}

impl Kernel {
    /// The generated code: CUDA for a GPU or the simulator, and C for the CPU. A call of the library has only a
    /// comment.
    pub fn source(&self) -> &str {
        match &self.body {
            Body::Generated(generated) => &generated.code.source,
            Body::Library(_, comment) => comment,
        }
    }

    /// The arithmetic for the whole batch.
    pub fn flops(&self) -> u64 {
        self.flops
    }

    /// The traffic to and from main memory for the whole batch.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn generated(&self) -> Option<&Arc<Generated>> {
        if let Body::Generated(generated) = &self.body { Some(generated) } else { None }
    }

    pub(super) fn name(&self) -> String {
        match &self.body {
            Body::Generated(generated) => generated.code.function.signature.name.clone(),
            Body::Library(call, _) => call.name(),
        }
    }

    /// What it computes from its buffers.
    pub(super) fn program(&self) -> &Program {
        match &self.body {
            Body::Generated(generated) => &generated.group.program,
            Body::Library(call, _) => &call.group.program,
        }
    }

    /// Who does its work, in words that follow "with".
    pub(super) fn workers(&self) -> String {
        let mapping = self.generated().map(|generated| generated.code.schedule.mapping.to_string());
        mapping.unwrap_or("precompiled routines built on faer".into())
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("rules", &self.rules()).field("kernels", &self.kernels).finish()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel")
            .field("name", &self.name())
            .field("flops", &self.flops)
            .field("bytes", &self.bytes)
            .finish()
    }
}
