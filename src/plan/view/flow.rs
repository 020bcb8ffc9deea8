//! The kernels in their order, with the loops around them and the buffers between them.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::diagram::{DRAWN, Diagram, Frame, Node, Role};
use crate::fuse::BufferId;
use crate::graph::{Binary, Id, Loop, Op, Program, Ty};
use crate::plan::{Kernel, Plan};

/// Who makes a buffer and who reads it, as nodes of the diagram.
#[derive(Default)]
pub(super) struct Use {
    pub name: String,
    pub makers: Vec<usize>,
    pub readers: Vec<usize>,
}

pub(super) struct Flow<'a> {
    plan: &'a Plan,
    pub diagram: Diagram,
    pub buffers: BTreeMap<BufferId, Use>,
    /// The node that each buffer has its present contents from.
    latest: FxHashMap<BufferId, usize>,
}

impl<'a> Flow<'a> {
    pub fn new(plan: &'a Plan) -> Flow<'a> {
        let diagram = Diagram { omitted: plan.kernels().len().saturating_sub(DRAWN), ..Diagram::default() };
        let mut flow = Flow { plan, diagram, buffers: BTreeMap::new(), latest: FxHashMap::default() };
        flow.add(None, 0..plan.kernels().len().min(DRAWN));
        for (position, buffer) in plan.blueprint.results.iter().enumerate() {
            let name = plan.blueprint.expanded.name(plan.blueprint.expanded.outputs[position]);
            flow.buffers.entry(*buffer).or_default().name = name;
        }
        flow
    }

    /// Adds these kernels, of the loop `within`.
    fn add(&mut self, within: Option<usize>, mut kernels: Range<usize>) {
        let plan = self.plan;
        while let Some(position) = kernels.next() {
            let inner = plan
                .loops
                .iter()
                .enumerate()
                .find(|(_, own)| own.within == within && own.kernels.contains(&position));
            let end = inner.map_or(position + 1, |(_, own)| own.kernels.end.min(kernels.end));
            // What a loop reads from outside stands before it.
            plan.kernels()[position..end].iter().for_each(|kernel| self.add_inputs(kernel));
            match inner {
                Some((number, _)) => self.add_loop(number, position..end),
                None => self.add_kernel(position),
            }
            kernels.start = end;
        }
    }

    fn push(&mut self, role: Role, title: String, detail: String) -> usize {
        self.diagram.nodes.push(Node { role, title, detail, sources: Vec::new(), change: None });
        self.diagram.nodes.len() - 1
    }

    fn read(&mut self, reader: usize, buffer: BufferId) {
        let sources = &mut self.diagram.nodes[reader].sources;
        sources.extend(
            self.latest.get(&buffer).filter(|source| **source != reader && !sources.contains(source)),
        );
        self.buffers.entry(buffer).or_default().readers.push(reader);
    }

    fn write(&mut self, maker: usize, buffer: BufferId, name: impl FnOnce() -> String) {
        self.latest.insert(buffer, maker);
        let own = self.buffers.entry(buffer).or_default();
        own.makers.push(maker);
        if own.name.is_empty() {
            own.name = name();
        }
    }

    fn add_inputs(&mut self, kernel: &Kernel) {
        let (blueprint, written) = (&self.plan.blueprint, &self.plan.blueprint.written);
        for &buffer in &kernel.buffers {
            let Some(slot) = blueprint.buffers[buffer].input.filter(|_| !self.latest.contains_key(&buffer))
            else {
                continue;
            };
            let id = written
                .terms
                .iter()
                .position(|term| matches!(&term.op, Op::Input(input) if input.slot == slot));
            let (name, ty) = id.map_or((format!("in{slot}"), String::new()), |id| {
                (written.name(id), written[id].ty.to_string())
            });
            let node = self.push(Role::Input, name.clone(), ty);
            self.write(node, buffer, || name);
        }
    }

    fn add_kernel(&mut self, position: usize) {
        let kernel = &self.plan.kernels()[position];
        let node = self.push(
            Role::Kernel(position),
            format!("Kernel {position}, {}", kernel.name()),
            kernel.least.to_string(),
        );
        let (program, in_place) =
            (kernel.program(), kernel.generated().is_some_and(|own| own.by_panel.is_some()));
        for (k, buffer) in kernel.buffers.iter().enumerate() {
            if !kernel.writes(k) || in_place {
                self.read(node, *buffer);
            }
            if kernel.writes(k) {
                let output =
                    (k + program.outputs.len()).checked_sub(kernel.buffers.len()).filter(|_| !in_place);
                let label = output.and_then(|output| program[program.outputs[output]].label.clone());
                self.write(node, *buffer, || {
                    label.map_or(format!("buffer {buffer}"), |label| label.escape_debug().to_string())
                });
            }
        }
    }

    fn add_loop(&mut self, number: usize, kernels: Range<usize>) {
        let (own, program) = (&self.plan.loops[number], &self.plan.blueprint.expanded);
        let (first, frame) = (self.diagram.nodes.len(), self.diagram.frames.len());
        self.diagram
            .frames
            .push(Frame { title: format!("Loop {number}: {}", own.describe(program)), nodes: first..first });
        for (index, state) in own.states.iter().enumerate() {
            let name = state_name(program, own.at, index);
            let node =
                self.push(Role::State, name.clone(), program[program[own.at].operands[index]].ty.to_string());
            self.read(node, state.initial);
            self.write(node, state.current, || name);
        }
        self.add(Some(number), kernels);
        own.states.iter().zip(first..).for_each(|(state, node)| self.read(node, state.next));
        self.diagram.frames[frame].nodes.end = self.diagram.nodes.len();
    }
}

/// The user's name for a member of a loop's state, or else its role.
fn state_name(program: &Program, at: Id, index: usize) -> String {
    let (own, roles) = program.loop_at(at);
    // A loop that may stop early chooses between the next value and the old one, and a start may be broadcast.
    let under = |id: Id| match program[id].op {
        Op::Select { .. } => program[id].operands[1],
        Op::Broadcast(_) => program[id].operands[0],
        _ => id,
    };
    let candidates = [roles.next[index], roles.initial[index]].into_iter().flat_map(|id| [id, under(id)]);
    let is_number = |id: Id, value: f64| matches!(program[under(id)].op, Op::Fill { bits, .. } if bits == value.to_bits());
    let is_itself =
        |id: Id| matches!(program[id].op, Op::State { id, index: k, .. } if (id, k) == (own.id, index));
    let next = &program[under(roles.next[index])];
    let counts_steps = is_number(roles.initial[index], 0.0)
        && next.op == Op::Binary(Binary::Add)
        && is_itself(next.operands[0])
        && is_number(next.operands[1], 1.0);
    match candidates.filter_map(|id| program[id].label.as_deref()).next() {
        _ if own.exits() && index == Loop::MASK => "active".into(),
        _ if program[roles.next[index]].ty.core.ty == Ty::Status => format!("status {index}"),
        Some(label) => label.escape_debug().to_string(),
        None if counts_steps => "step".into(),
        None => format!("member {index}"),
    }
}
