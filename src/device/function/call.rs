//! One call of a function: finds the plan for its layouts, and binds the caller's memory to it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Compiled;
use super::variant::{self, Key, Variant};
use crate::Result;
use crate::device::fill::{Filling, packed};
use crate::device::layout::{Arguments, Layout};
use crate::device::loans::{Loan, Loans};
use crate::device::outputs::{self, Nodes};
use crate::device::region::Region;
use crate::device::status::Status;
use crate::graph::{Bindings, Data, Leaf};

/// The storage of the arguments' values, and then of the statuses of those that have failed.
type Leaves = SmallVec<[Arc<Leaf>; 4]>;

impl Compiled {
    pub(super) fn call(&self, arguments: &mut Loans, destinations: &mut Loans) -> Result<Status> {
        let Compiled { device, signature, .. } = self;
        let arguments = arguments.expect(signature.arguments.len(), "arguments")?;
        let lengths = signature.conform(arguments)?;
        let types = signature.outputs.iter().map(|port| (port.ty, port.shape(&lengths)));
        let destinations = outputs::regions(destinations, types)?;

        let mut key = Key { layouts: SmallVec::new(), failed: SmallVec::new() };
        // SAFETY: the loans stay borrowed until this call returns, and the leaves go no further.
        let leaves = unsafe { self.leaves(arguments, &mut key.failed) }?;
        let regions = arguments.iter().map(|loan| &loan.region).chain(&destinations);
        let (ports, mut strides) = (signature.arguments.iter().chain(&signature.outputs), Arguments::new());
        key.layouts.extend(
            regions.zip(ports).map(|(region, port)| device.layout(region, port.batch_axes, &mut strides)),
        );

        let other;
        let variant = if key.failed.is_empty() && key.layouts.iter().all(Layout::is_default) {
            &self.usual
        } else {
            other = self.others.get(&key, 1, || Variant::new(device, signature, &key).map(Arc::new))?;
            &other
        };
        let inputs = variant.bindings.inputs.iter().zip(&variant.sources);
        let bindings = Bindings {
            inputs: inputs
                .map(|(captured, source)| source.map_or(captured, |k| &leaves[k]).clone())
                .collect(),
            constants: variant.bindings.constants.clone(),
            extents: variant.extents(&lengths, &strides),
        };
        let streams = arguments.iter().filter_map(|loan| loan.region.stream()).collect();
        let filling = Filling {
            blueprint: &variant.blueprint,
            bindings: &bindings,
            destinations: &destinations,
            streams,
        };
        // SAFETY: the destinations have been checked, and stay borrowed mutably. So do the arguments, to be read.
        unsafe { device.fill(filling, || self.outputs(&lengths, arguments, (&leaves, &key.failed))) }
    }

    /// Also gives each tensor's loan its true strides, and lists those that have `failed`.
    ///
    /// # Safety
    /// The leaves must be dropped while the loans are still borrowed.
    unsafe fn leaves(&self, arguments: &mut [Loan], failed: &mut SmallVec<[usize; 1]>) -> Result<Leaves> {
        let (mut leaves, mut statuses) = (Leaves::new(), Vec::new());
        for (position, Loan { region, tensor, .. }) in arguments.iter_mut().enumerate() {
            if let Some(tensor) = tensor {
                let stored = self.device.stored(tensor)?;
                failed.extend(stored.failures.is_some().then_some(position));
                statuses.extend(stored.failures.map(|(status, _)| status));
                leaves.push(stored.values);
                *region = stored.region;
                continue;
            }
            // SAFETY: by this function's contract.
            let data: Arc<dyn Data> = unsafe {
                if self.device.keeps_strides(region) {
                    self.device.buffer(region)?
                } else {
                    Arc::new(packed(region)?)
                }
            };
            // The plan has the strides, so nothing reads the leaf's own order.
            leaves.push(Arc::new(Leaf::new(Some(data), [])));
        }
        leaves.extend(statuses);
        Ok(leaves)
    }

    /// The outputs as an expression of the arguments, for a batch that must run in chunks.
    ///
    /// # Safety
    /// As for [`leaves`](Self::leaves), and no argument may be the caller's GPU memory.
    unsafe fn outputs(
        &self,
        lengths: &[usize],
        arguments: &[Loan],
        (leaves, failed): (&Leaves, &[usize]),
    ) -> Result<Nodes> {
        let mut leaves = leaves.clone();
        let ports = self.signature.arguments.iter().zip(arguments).zip(&mut leaves);
        for ((port, Loan { region, .. }), leaf) in ports.filter(|((_, loan), _)| loan.tensor.is_none()) {
            *leaf = Arc::new(match leaf.original() {
                data if region.is_gapless() => Leaf::new(data, order(region)),
                data if !self.device.keeps_strides(region) => Leaf::packed(data, port.batch_axes),
                // SAFETY: by this function's contract.
                _ => Leaf::packed(Some(Arc::new(unsafe { packed(region) }?)), port.batch_axes),
            });
        }
        let arguments = variant::arguments(&self.signature, lengths, failed, &leaves)?;
        self.signature.lengths.outputs_for(lengths, &arguments)
    }
}

/// A gapless region's axes as a leaf lists them.
fn order(region: &Region) -> impl Iterator<Item = (usize, bool)> {
    let short = (0..region.axes.len()).filter(|k| region.axes[*k].len <= 1);
    short.chain(region.axes_by_stride().into_iter().rev()).map(|k| (k, region.axes[k].stride < 0))
}
