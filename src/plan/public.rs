//! A plan as users see it: a blueprint with its batch extents filled in.

use std::fmt;
use std::sync::Arc;

use super::launched::{Cost, Launched};
use super::{Blueprint, Generated, Launch, LibraryCall, Step};
use crate::Algorithm;
use crate::fuse::{Boundary, BufferId};
use crate::graph::{Id, Op, Program};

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
    pub(super) loops: Vec<Launched>,
}

/// One kernel of a [`Plan`], or one call of the precompiled routines that take large matrices on the CPU.
#[derive(Clone)]
pub struct Kernel {
    pub(super) body: Body,
    /// The terms of the expanded program that it computes.
    pub(super) members: Vec<Id>,
    pub(super) boundary: Boundary,
    pub(super) buffers: Vec<BufferId>,
    /// The innermost launched loop that it is in.
    pub(super) within: Option<usize>,
    /// With every loop at its most steps.
    most: Cost,
    /// With one step of each loop that may stop early.
    pub(super) least: Cost,
    /// Who does its work, in words that follow "with".
    pub(super) workers: String,
}

#[derive(Clone)]
pub(super) enum Body {
    Generated(Arc<Generated>),
    /// With the comment that stands for its source.
    Library(Arc<LibraryCall>, String),
}

impl Plan {
    pub(crate) fn new(blueprint: Arc<Blueprint>, extents: Vec<usize>) -> Plan {
        let mut plan = Plan { kernels: Vec::new(), loops: Vec::new(), blueprint: blueprint.clone(), extents };
        plan.list(&blueprint.steps, None, [1, 1]);
        plan
    }

    /// Lists steps that are taken at most and at least so many `times`, and gives the least that they cost once.
    fn list(&mut self, steps: &[Step], within: Option<usize>, times: [u64; 2]) -> Cost {
        let (blueprint, mut total) = (self.blueprint.clone(), Cost::default());
        for step in steps {
            let extents = &self.extents;
            let (body, members, boundary, buffers, bytes, flops) = match step {
                Step::Launch(launch @ Launch { kernel, members, boundary, buffers, .. }) => {
                    let flops = [kernel.total_flops(extents), kernel.least_flops(extents)];
                    let bytes = launch.bytes(&blueprint.buffers, extents);
                    (Body::Generated(kernel.clone()), members, *boundary, buffers, bytes, flops)
                }
                Step::Call(call) => {
                    let (body, bytes) =
                        (Body::Library(call.clone(), call.source()), call.bytes(&blueprint.buffers, extents));
                    (body, &call.members, call.boundary, &call.buffers, bytes, [call.flops(extents); 2])
                }
                Step::Loop(inner) => {
                    let (position, own) =
                        (self.loops.len(), Launched::new(inner, within, self.kernels.len(), extents));
                    let own_times = own.times(&blueprint.expanded);
                    self.loops.push(own);
                    let each = self.list(
                        &inner.body,
                        Some(position),
                        [0, 1].map(|k| times[k].saturating_mul(own_times[k])),
                    );
                    (self.loops[position].kernels.end, self.loops[position].each) =
                        (self.kernels.len(), each);
                    total = total.plus(each.times(own_times[1]));
                    continue;
                }
                Step::Release(_) => continue,
            };
            let [most, least] = [0, 1].map(|k| Cost { flops: flops[k], bytes }.times(times[k]));
            total = total.plus(Cost { flops: flops[1], bytes });
            let workers = match &body {
                Body::Generated(generated) => generated.workers(extents),
                Body::Library(..) => "precompiled routines built on faer".into(),
            };
            let (members, buffers) = (members.clone(), buffers.clone());
            self.kernels.push(Kernel { body, members, boundary, buffers, within, most, least, workers });
        }
        total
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
        self.kernels.iter().fold(0, |sum, kernel| sum.saturating_add(kernel.most.flops))
    }

    /// The traffic to and from main memory for the whole batch.
    pub fn bytes(&self) -> u64 {
        self.kernels.iter().fold(0, |sum, kernel| sum.saturating_add(kernel.most.bytes))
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
        self.most.flops
    }

    /// The traffic to and from main memory for the whole batch.
    pub fn bytes(&self) -> u64 {
        self.most.bytes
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

    /// Whether it writes each of its buffers.
    pub(super) fn writes(&self, position: usize) -> bool {
        match &self.body {
            Body::Generated(generated) => generated.code.function.signature.buffers[position].written,
            Body::Library(call, _) => position + call.group.destinations.len() >= self.buffers.len(),
        }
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
            .field("flops", &self.most.flops)
            .field("bytes", &self.most.bytes)
            .finish()
    }
}
