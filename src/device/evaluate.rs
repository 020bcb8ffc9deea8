//! The calls that plan and run expressions.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use ndarray::ArrayD;
use smallvec::SmallVec;

use super::chunks::Fit;
use super::outputs::{self, Nodes};
use super::{Destinations, Device, Outputs, Status};
use crate::graph::{Bindings, Bodies, Data, Home, Node, Op, Type, capture};
use crate::plan::Blueprint;
use crate::runtime::Execution;
use crate::runtime::host::{Lent, nonzero_bytes};
use crate::tensor::Value;
use crate::{Element, Error, Plan, Result, Tensor};

/// What a program counts for in the plan cache beside its operations: its kernels' code.
const PLAN_WEIGHT: usize = 128;

/// The outputs as arrays hold them, with their known zeros.
pub(super) fn dense(nodes: Nodes) -> Nodes {
    let densify = |node: Arc<Node>| match node.ty.core.is_dense() {
        true => node,
        false => Arc::new(
            Node::new(Op::Densify, [node].into_iter().collect()).expect("anything can be stored densely"),
        ),
    };
    nodes.into_iter().map(densify).collect()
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

impl Device {
    /// How the outputs would be computed. Nothing is run or compiled.
    pub fn plan(&self, outputs: impl Outputs) -> Result<Plan> {
        let (blueprint, bindings) = self.prepare(&dense(outputs::nodes(&outputs)?))?;
        Ok(Plan::new(blueprint, bindings.extents))
    }

    /// The values of a tensor, or of a tuple of up to 8, as new arrays. If any system fails, that is an error.
    pub fn eval<O: Outputs>(&self, outputs: O) -> Result<O::Arrays> {
        let (arrays, status) = self.eval_partial(outputs)?;
        status.into_result().map(|()| arrays)
    }

    /// As [`eval`](Self::eval), but failed systems are only reported, and all the others have their answers.
    pub fn eval_partial<O: Outputs>(&self, outputs: O) -> Result<(O::Arrays, Status)> {
        let nodes = dense(outputs::nodes(&outputs)?);
        let prepared = self.prepare(&nodes)?;
        // SAFETY: `fill` writes every byte of every region, or fails.
        unsafe { outputs.fresh(|regions| self.fill(&nodes, &prepared, regions)) }
    }

    /// As [`eval`](Self::eval), into your own arrays or mutable views, which saves the cost of fresh memory.
    /// When systems fail, the arrays hold what [`eval_partial`](Self::eval_partial) would give.
    pub fn eval_into<O: Outputs>(&self, outputs: O, arrays: impl Destinations<O>) -> Result<()> {
        self.eval_partial_into(outputs, arrays)?.into_result()
    }

    /// As [`eval_partial`](Self::eval_partial), into your own arrays or mutable views.
    pub fn eval_partial_into<O: Outputs>(&self, outputs: O, arrays: impl Destinations<O>) -> Result<Status> {
        let nodes = dense(outputs::nodes(&outputs)?);
        let prepared = self.prepare(&nodes)?;
        // SAFETY: `fill` writes only valid entries, and all of them unless it fails.
        unsafe { arrays.write(&outputs, |regions| self.fill(&nodes, &prepared, regions)) }
    }

    /// Starts the work now, and gives tensors whose data stays on this device.
    ///
    /// They keep their facts, their bands and their failures, and hold on to no input. If the work is past the
    /// [memory limit](Self::with_memory_limit), they are kept on the host instead.
    pub fn compute<O: Outputs>(&self, outputs: O) -> Result<O::Tensors> {
        let given = outputs::nodes(&outputs)?;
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
            Value::from(compact_form(&given[position]).into_iter().rev().fold(stored, wrap))
        });
        Ok(O::tensors(kept))
    }

    pub(super) fn prepare(&self, nodes: &[Arc<Node>]) -> Result<(Arc<Blueprint>, Bindings)> {
        let (program, bindings) = capture(nodes);
        let key = (Arc::new(program), self.options, self.shared.tuned.edition());
        let blueprint = self.shared.plans.get(&key, key.0.terms.len() + PLAN_WEIGHT, || {
            if key.0.has(|op| op.varies_with().is_some()) && key.0.scopes().escaped {
                return Err(Bodies::escape(nodes));
            }
            self.shared.counters.plans.fetch_add(1, Relaxed);
            Ok(self.shared.tuned.plan(&*self.shared.backend, &key.0, self.options, &bindings.extents))
        })?;
        Ok((blueprint, bindings))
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

    /// Runs a plan and leaves each output in its region, in row-major order.
    fn fill(
        &self,
        nodes: &[Arc<Node>],
        prepared: &(Arc<Blueprint>, Bindings),
        regions: &mut [&mut [MaybeUninit<u8>]],
    ) -> Result<Status> {
        let (blueprint, bindings) = prepared;
        blueprint.check_sizes(&bindings.extents, regions.iter().map(|region| region.len()))?;
        let _confined = match self.fit(blueprint, bindings)? {
            Fit::Whole(confined) => confined,
            Fit::InChunks(chunked) => {
                return Status::new(nodes, chunked.fill(nodes, regions)?.into_iter().map(Ok));
            }
        };
        let in_place = if self.shared.backend.home() == Home::HOST { regions.len() } else { 0 };
        // SAFETY: the regions have their results' sizes and are ours, and `results` is dropped before they are used.
        let results = unsafe {
            let lent =
                regions[..in_place].iter_mut().map(|region| Arc::new(Lent::new(region)) as Arc<dyn Data>);
            self.execution(blueprint, bindings)?.run(lent)?
        };
        regions
            .iter_mut()
            .zip(&results)
            .skip(in_place)
            .try_for_each(|(region, result)| result.read(region))?;
        let codes = |status: &Option<usize>| status.map_or(Ok(None), |k| nonzero_bytes(&*results[k]));
        Status::new(nodes, blueprint.statuses.iter().map(codes))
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
