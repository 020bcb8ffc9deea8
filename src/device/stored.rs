//! A tensor as an array: the dense storage of its values, which is computed if need be.

use std::sync::Arc;

use super::gpu_array::GpuArray;
use super::region::{Axis, Owner, Region};
use super::{Device, Status};
use crate::graph::{Data, Home, Leaf, Node, Op, Payload, Size, Strided, Ty, Type};
use crate::runtime::host::{Pool, nonzero_bytes};
use crate::tensor::Value;
use crate::{Element, Error, ErrorKind, Result, Tensor};

pub(super) struct Stored {
    pub values: Arc<Leaf>,
    pub region: Region,
    /// A code for each system, in row-major order, if any has failed.
    pub failures: Option<(Arc<Leaf>, Vec<u8>)>,
}

fn leaf(node: &Node) -> Option<Arc<Leaf>> {
    match &node.payload {
        Payload::Leaf(leaf) if node.ty.core.is_dense() && leaf.original().is_some() => Some(leaf.clone()),
        _ => None,
    }
}

/// The leaves of its values and of its status, if it is no more than those.
fn leaves(mut node: &Node) -> Option<(Arc<Leaf>, Option<Arc<Leaf>>)> {
    while node.op == Op::Named {
        node = &node.operands[0];
    }
    match (&node.op, &node.operands[..]) {
        (Op::Fail, [values, status]) if values.ty.batch == status.ty.batch => {
            Some((leaf(values)?, Some(leaf(status)?)))
        }
        _ => Some((leaf(node)?, None)),
    }
}

/// A constant's storage, which needs no kernel.
fn constant(node: &Node) -> Option<Result<Arc<Leaf>>> {
    let Payload::Constant(value) = node.payload else { return None };
    let bytes: &[u8] = match node.ty.core.ty {
        Ty::F64 => &value.to_ne_bytes(),
        Ty::F32 => &(value as f32).to_ne_bytes(),
        _ => return None,
    };
    Some(Pool::default().allocate(bytes.len()).map(|mut block| {
        block.bytes_mut().write_copy_of_slice(bytes);
        Arc::new(Leaf::packed(Some(Arc::new(block)), 0))
    }))
}

impl Device {
    pub(super) fn stored(&self, value: &Value) -> Result<Stored> {
        let node = value.node()?;
        let (values, status) = match (leaves(node), constant(node)) {
            (Some(leaves), _) => leaves,
            (_, Some(constant)) => (constant?, None),
            _ => {
                let dense = Arc::new(Node::new(Op::Densify, [node.clone()].into_iter().collect())?);
                leaves(&self.compute_nodes(&[dense])?[0]).expect("a dense result is stored")
            }
        };
        let codes = |status: Arc<Leaf>| {
            let codes = nonzero_bytes(&*status.original().expect("a stored status has data"));
            codes.map(|codes| Some((status, codes?))).transpose()
        };
        let dense = Type { core: node.ty.core.densified(), ..node.ty.clone() };
        let strides = Strided::ordered(&dense, values.order.iter().copied()).strides;
        let axis = |(len, stride): (usize, Size)| Axis { len, stride: stride.eval(&[]) as isize };
        let axes = value.shape()?.into_iter().zip(strides).map(axis).collect();
        let region = Region { ty: node.ty.core.ty, owner: Owner::Tensor, address: 0, axes };
        Ok(Stored { values, region, failures: status.and_then(codes).transpose()? })
    }

    /// Where a tensor's values lie on this GPU, for your own CUDA code to read. They are computed or copied there
    /// first if need be. If any system has failed, that is an error.
    ///
    /// The values are ready for work that you queue on the array's [`stream`](GpuArray::stream), or order after it.
    /// They stay until the array is dropped, and after that only for work that is already on that stream.
    pub fn lend<T: Element, const R: usize>(&self, tensor: &Tensor<T, R>) -> Result<GpuArray<T>> {
        let backend = &*self.shared.backend;
        if backend.home() == Home::HOST {
            return Err(Error::new(ErrorKind::Argument, "only a GPU can lend a `GpuArray`"));
        }
        let Stored { values, region, failures } = self.stored(tensor.value())?;
        let shape = tensor.shape()?;
        let codes = std::iter::once(Ok(failures.map(|(_, codes)| codes)));
        Status::new(|_| shape[..shape.len() - R].into(), codes)?.into_result("eval_partial")?;
        let data: Option<Arc<dyn Data>> = values.data_in(backend.home(), |data| backend.fetch(&**data))?;
        let data = data.expect("a stored value has data");
        let strides: Vec<isize> = region.axes.iter().map(|axis| axis.stride).collect();
        let (address, stream) = (data.address().wrapping_sub(region.span().0), backend.stream());
        // SAFETY: the array keeps the storage, and with it the stream, alive; and it is refused as a destination.
        let mut array = unsafe {
            GpuArray::from_raw_parts(address, &shape, &strides, std::ptr::with_exposed_provenance_mut(stream))
        };
        array.lender = Some(data);
        Ok(array)
    }
}
