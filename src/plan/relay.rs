//! Finds the launches that a CPU can run as a *relay*: all of them on a few systems, and then all on the next few.
//!
//! A smoother's second kernel reads the series that its first has left, and so does the adjoint of a loop. For a whole
//! batch those fill main memory. For a few systems they stay in a cache, and the next few reuse their room.
//! The step of an `iterate` is a relay for another reason: it can then pass over the systems that have stopped.

use super::{Launch, Step};
use crate::fuse::{BufferId, Loop};
use crate::graph::{Batching, Course, Extent, Input, Op, Size, Strided, Type};

/// Consecutive launches over one batch, in which no system reads what the relay has written for another.
pub struct Relay<'a> {
    /// Its steps, with the releases among them and after them.
    pub steps: &'a [Step],
    pub launches: Vec<&'a Launch>,
    /// The buffers that it writes and that nothing after it reads. Their systems lie one after another.
    pub handed: Vec<BufferId>,
}

impl Relay<'_> {
    /// The relay that starts with the first of these steps, if that leaves a series for the next.
    pub fn at(steps: &[Step]) -> Option<Relay<'_>> {
        let Some(Step::Launch(first)) = steps.first() else { return None };
        first.kernel.group.program.has(|op| matches!(op, Op::Stacked { .. })).then_some(())?;
        Relay::longest(steps, &first.kernel.group.batch).filter(|relay| relay.launches.len() > 1)
    }

    /// The whole body of a loop in which systems stop, if it is a relay.
    pub fn of_step(inner: &Loop<Step>) -> Option<Relay<'_>> {
        let Some(Step::Launch(first)) = inner.body.first() else { return None };
        (inner.course == Course::WhileActive && inner.stacked.is_empty()).then_some(())?;
        Relay::longest(&inner.body, &first.kernel.group.batch)
            .filter(|relay| relay.steps.len() == inner.body.len())
    }

    /// The systems of its batch.
    pub fn systems(&self) -> Size {
        Size::of(&self.launches[0].kernel.group.batch)
    }

    fn longest<'a>(steps: &'a [Step], batch: &[Extent]) -> Option<Relay<'a>> {
        let mut relay = Relay { steps: &[], launches: Vec::new(), handed: Vec::new() };
        let mut written: Vec<(BufferId, &[Size])> = Vec::new();
        for (position, step) in steps.iter().enumerate() {
            match step {
                Step::Release(buffer) => {
                    relay.handed.extend(written.iter().map(|own| own.0).find(|own| own == buffer))
                }
                Step::Launch(launch) if reads_its_own(launch, batch, &written) => {
                    let Some(own) = writes(launch, batch) else { break };
                    written.extend(own);
                    relay.launches.push(launch);
                }
                _ => break,
            }
            relay.steps = &steps[..=position];
        }
        (!relay.launches.is_empty()).then_some(relay)
    }
}

/// The strides from system to system, if the first batch axes of a value are those of `batch`.
fn by_systems<'a>(ty: &Type, strided: &'a Strided, batch: &[Extent]) -> Option<&'a [Size]> {
    let first = ty.batch.len() - ty.systems().len();
    ty.systems().starts_with(batch).then(|| &strided.strides[first..first + batch.len()])
}

/// Each buffer that a launch writes, with those strides.
fn writes<'a>(launch: &'a Launch, batch: &[Extent]) -> Option<Vec<(BufferId, &'a [Size])>> {
    let group = &launch.kernel.group;
    let buffers = &launch.buffers[launch.buffers.len() - group.destinations.len()..];
    let outputs = buffers.iter().zip(&group.program.outputs).zip(&group.destinations);
    outputs
        .map(|((buffer, id), strided)| Some((*buffer, by_systems(&group.program[*id].ty, strided, batch)?)))
        .collect()
}

/// Whether a launch has a team for each few systems of `batch`, which reads only their parts of what is `written`.
fn reads_its_own(launch: &Launch, batch: &[Extent], written: &[(BufferId, &[Size])]) -> bool {
    let (group, program) = (&launch.kernel.group, &launch.kernel.group.program);
    let is_own = |input: &Input, further_axes: Option<usize>| {
        written.iter().filter(|(buffer, _)| *buffer == launch.buffers[input.slot]).all(|(_, strides)| {
            further_axes.map(|further| batch.len() + further) == Some(input.ty.systems().len())
                && by_systems(&input.ty, &input.strided, batch) == Some(strides)
        })
    };
    let further_axes = |op: &Op| match op {
        Op::AtStep { .. } => Some(1),
        _ => (op.describe().batching == Batching::Own).then_some(0),
    };
    let uses =
        program.terms.iter().flat_map(|user| user.operands.iter().map(|id| (*id, further_axes(&user.op))));
    group.batch[..] == *batch
        && launch.kernel.code.launch.parts.is_none()
        && uses.chain(program.outputs.iter().map(|id| (*id, Some(0)))).all(|(id, further)| {
            match &program[id].op {
                Op::Input(input) => is_own(input, further),
                _ => true,
            }
        })
}
