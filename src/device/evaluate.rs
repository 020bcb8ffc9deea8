//! The calls that plan and run expressions.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use ndarray::ArrayD;
use smallvec::SmallVec;

use super::chunks::Fit;
use super::fill::Filling;
use super::layout::{Arguments, Layout};
use super::loans::Loans;
use super::outputs::{self, Fresh, Nodes};
use super::region::Region;
use super::{Destinations, Device, Outputs, Status};
use crate::graph::{Bindings, Bodies, Node, Op, Program, Strided, Type, capture, lift_offsets};
use crate::plan::Blueprint;
use crate::runtime::Execution;
use crate::tensor::Value;
use crate::tensor::{Call, Nonzeros};
use crate::{Element, Error, Plan, Result, Tensor};

/// What a program counts for in the plan cache beside its operations: its kernels' code.
const PLAN_WEIGHT: usize = 128;

/// The outputs as arrays hold them, with their known zeros.
pub(super) fn dense(values: &[Value]) -> Result<Nodes> {
    let densify = |node: Arc<Node>| match node.ty.core.is_dense() {
        true => node,
        false => Arc::new(
            Node::new(Op::Densify, [node].into_iter().collect()).expect("anything can be stored densely"),
        ),
    };
    Ok(outputs::nodes(values)?.into_iter().map(densify).collect())
}

/// The nodes, outermost first, that make a matrix of a smaller value, which is all that needs storing. Rows
/// that were systems are stored as those, with a status each, which spares a kernel to merge them.
fn compact_form(node: &Arc<Node>) -> Vec<&Node> {
    let mut form: Vec<&Node> = Vec::new();
    for node in std::iter::successors(Some(node), |node| node.operands.first()) {
        match node.op {
            Op::Named => {}
            Op::Assume(_) | Op::Transpose => form.push(node),
            Op::Sparse { .. } | Op::Permutation(_) | Op::BatchToRows => return [form, vec![node]].concat(),
            _ => break,
        }
    }
    Vec::new()
}

/// A sum, multiple or product of sparse matrices as one such matrix, and any other node as it is.
fn one_pattern(node: &Arc<Node>) -> Result<Arc<Node>> {
    let call = Call::new("compute", &[]);
    match Nonzeros::of(call, node) {
        Some(nonzeros) => nonzeros.into_form_of(call, node).node().cloned(),
        None => Ok(node.clone()),
    }
}

impl Device {
    /// How the outputs would be computed. Nothing is run or compiled.
    pub fn plan(&self, outputs: impl Outputs) -> Result<Plan> {
        let (blueprint, bindings) = self.prepare(&dense(&outputs::values(&outputs))?)?;
        Ok(Plan::new(blueprint, bindings.extents))
    }

    /// The values of the outputs, as new arrays. If any system fails, that is an error.
    pub fn eval<O: Outputs>(&self, outputs: O) -> Result<O::Arrays> {
        let (arrays, status) = self.eval_partial(outputs)?;
        status.into_result("eval_partial").map(|()| arrays)
    }

    /// As [`eval`](Self::eval), but failed systems are only reported, and all the others have their answers.
    pub fn eval_partial<O: Outputs>(&self, outputs: O) -> Result<(O::Arrays, Status)> {
        let fresh = Fresh::new(&outputs)?;
        // SAFETY: the regions were made for these values, and are all written unless there is an error.
        unsafe {
            let status = self.evaluate(&dense(&fresh.values)?, &fresh.regions)?;
            Ok((fresh.into_arrays(&outputs), status))
        }
    }

    /// As [`eval`](Self::eval), into your own memory, which kernels on the CPU write in place.
    /// When systems fail, the arrays hold what [`eval_partial`](Self::eval_partial) would give.
    pub fn eval_into<O: Outputs>(&self, outputs: O, arrays: impl Destinations<O>) -> Result<()> {
        self.eval_partial_into(outputs, arrays)?.into_result("eval_partial")
    }

    /// As [`eval_partial`](Self::eval_partial), into your own memory.
    pub fn eval_partial_into<O: Outputs>(
        &self,
        outputs: O,
        mut arrays: impl Destinations<O>,
    ) -> Result<Status> {
        let (values, mut loans) = (outputs::values(&outputs), Loans::new());
        let nodes = dense(&values)?;
        arrays.lend_all(&mut loans);
        let types = nodes.iter().zip(&values).map(|(node, value)| {
            let Type { batch, core } = &node.ty;
            let sides = [core.rows, core.cols].into_iter().take(value.rank);
            (core.ty, batch.iter().map(|extent| extent.typical()).chain(sides))
        });
        // SAFETY: the regions have the outputs' types and shapes, and stay borrowed mutably.
        unsafe { self.evaluate(&nodes, &outputs::regions(&mut loans, types)?) }
    }

    /// Starts the work now, and gives tensors whose data stays on this device.
    ///
    /// They keep their facts, their bands and their failures, and hold on to no input. If the work is past the
    /// [memory limit](Self::with_memory_limit), they are kept on the host instead.
    pub fn compute<O: Outputs>(&self, outputs: O) -> Result<O::Tensors> {
        let kept = self.compute_nodes(&outputs::nodes(&outputs::values(&outputs))?)?;
        Ok(outputs::tensors(&outputs, kept.into_iter().map(Value::from)))
    }

    /// [`compute`](Self::compute), on nodes.
    pub(super) fn compute_nodes(&self, given: &[Arc<Node>]) -> Result<Nodes> {
        let listed = |node: &Arc<Node>| {
            if compact_form(node).is_empty() { one_pattern(node) } else { Ok(node.clone()) }
        };
        let given: Nodes = given.iter().map(listed).collect::<Result<_>>()?;
        let nodes: Nodes = given
            .iter()
            .map(|node| compact_form(node).pop().map_or(node, |form| &form.operands[0]).clone())
            .collect();
        let (blueprint, bindings) = self.prepare(&nodes)?;
        // The plan's own band says how it stores a value. Chunks are put together on the host, as the node says.
        let stored: SmallVec<[_; 2]> = match self.fit(&blueprint, &bindings)? {
            Fit::Whole(_confined) => {
                // SAFETY: no buffer is supplied.
                let results = unsafe { self.execution(&blueprint, &bindings)?.run([]) }?;
                let cores = blueprint.expanded.outputs.iter().map(|id| blueprint.expanded[*id].ty.core);
                let statuses = blueprint.statuses.iter().map(|status| status.map(|k| results[k].clone()));
                results.iter().cloned().zip(statuses).zip(cores).collect()
            }
            Fit::InChunks(chunked) => {
                let kept = chunked.keep(&nodes)?.into_iter().zip(&nodes);
                kept.map(|(kept, node)| Ok((kept.into_data()?, node.ty.core))).collect::<Result<_>>()?
            }
        };
        let kept = nodes.iter().zip(stored).enumerate().map(|(position, (node, ((value, status), core)))| {
            let facts = node.facts.and(blueprint.rewritten.facts[position]);
            let stored = Node::stored(value, status, Type { core, ..node.ty.clone() }, facts);
            let wrap = |inner: Node, form: &Node| {
                let operands = std::iter::once(Arc::new(inner)).chain(form.operands[1..].iter().cloned());
                Node::new(form.op.clone(), operands.collect()).expect("the types are as before")
            };
            Arc::new(compact_form(&given[position]).into_iter().rev().fold(stored, wrap))
        });
        Ok(kept.collect())
    }

    pub(super) fn prepare(&self, nodes: &[Arc<Node>]) -> Result<(Arc<Blueprint>, Bindings)> {
        self.prepare_for(nodes, &[])
    }

    /// The plan that writes to these destinations, or with none, to row-major buffers.
    fn prepare_for(
        &self,
        nodes: &[Arc<Node>],
        destinations: &[Region],
    ) -> Result<(Arc<Blueprint>, Bindings)> {
        let (program, mut bindings) = capture(nodes);
        let (program, mut arguments) = (lift_offsets(program, &mut bindings), Arguments::new());
        let layout =
            |(region, node): (&Region, &Arc<Node>)| self.layout(region, node.ty.batch.len(), &mut arguments);
        let layouts: SmallVec<[Layout; 2]> = destinations.iter().zip(nodes).map(layout).collect();
        let first_argument = bindings.extents.len();
        bindings.extents.extend(arguments);
        Ok((self.blueprint((nodes, program), (&layouts, first_argument), &bindings.extents)?, bindings))
    }

    /// The plan of some nodes' program, with outputs in these layouts. Their arguments are the extents from
    /// `first_argument` on.
    pub(super) fn blueprint(
        &self,
        (nodes, program): (&[Arc<Node>], Program),
        (layouts, first_argument): (&[Layout], usize),
        extents: &[usize],
    ) -> Result<Arc<Blueprint>> {
        let strided = |(layout, id): (&Layout, &usize)| layout.strided(&program[*id].ty, first_argument);
        let destinations: Vec<Strided> = match layouts.iter().all(Layout::is_default) {
            true => Vec::new(),
            false => layouts.iter().zip(&program.outputs).map(strided).collect(),
        };
        let key = (Arc::new(program), destinations, self.options, self.shared.tuned.edition());
        self.shared.plans.get(&key, key.0.terms.len() + PLAN_WEIGHT, || {
            if key.0.has(|op| op.varies_with().is_some()) && key.0.scopes().escaped {
                return Err(Bodies::escape(nodes));
            }
            self.shared.counters.plans.fetch_add(1, Relaxed);
            Ok(self.shared.tuned.plan(&*self.shared.backend, (&key.0, &key.1), self.options, extents))
        })
    }

    pub(super) fn execution<'a>(
        &'a self,
        blueprint: &'a Blueprint,
        bindings: &'a Bindings,
    ) -> Result<Execution<'a>> {
        let threads = self.threads.as_ref().map_err(Error::clone)?.as_deref();
        Ok(Execution {
            blueprint,
            bindings,
            backend: &*self.shared.backend,
            threads,
            counters: &self.shared.counters,
        })
    }

    /// # Safety
    /// As for [`fill`](Self::fill).
    unsafe fn evaluate(&self, nodes: &Nodes, destinations: &[Region]) -> Result<Status> {
        let (blueprint, bindings) = self.prepare_for(nodes, destinations)?;
        let filling =
            Filling { blueprint: &blueprint, bindings: &bindings, destinations, streams: SmallVec::new() };
        // SAFETY: by this function's contract.
        unsafe { self.fill(filling, || Ok(nodes.clone())) }
    }
}

fn default_device() -> Result<&'static Device> {
    static DEVICE: OnceLock<Result<Device>> = OnceLock::new();
    DEVICE.get_or_init(Device::auto).as_ref().map_err(Error::clone)
}

impl<T: Element, const R: usize> Tensor<T, R> {
    /// [`Device::eval`], on one [`Device::auto`] for the whole process.
    pub fn eval(&self) -> Result<ArrayD<T>> {
        default_device()?.eval(self)
    }

    /// [`Device::plan`], on one [`Device::auto`] for the whole process.
    pub fn plan(&self) -> Result<Plan> {
        default_device()?.plan(self)
    }
}
