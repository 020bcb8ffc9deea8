//! A tensor without its static type: a node or a mistake. All mistakes are worded here.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::{Element, Tensor};
use crate::graph::{Batch, Binary, Core, Extent, MAX_AXES, Node, Op, Payload, Ty, Type};
use crate::{Error, ErrorKind, Result};

/// The most entries of a tensor, not counting empty axes or known zeros. No offset in bytes can then overflow.
const MAX_ENTRIES: usize = 1 << 56;

/// A node, or the mistake that stands in its place.
#[derive(Clone)]
pub struct Value {
    node: Result<Arc<Node>>,
    /// How many core axes the user sees.
    pub(crate) rank: usize,
}

/// One call of the DSL, with what an error should say about it.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    name: &'static str,
    operands: &'a [&'a Value],
    caller: &'static Location<'static>,
}

impl<'a> Call<'a> {
    #[track_caller]
    pub(crate) fn new(name: &'static str, operands: &'a [&'a Value]) -> Call<'a> {
        Call { name, operands, caller: Location::caller() }
    }

    /// The batch that the operands broadcast to, unless they do not or one is a mistake.
    pub(crate) fn batch(self) -> Option<Batch> {
        let types: Option<Vec<&Type>> =
            self.operands.iter().map(|operand| Some(&operand.node().ok()?.ty)).collect();
        Type::broadcast(types?)
    }

    /// Applies `op` to the call's own operands.
    pub(crate) fn apply(self, op: Op) -> Value {
        self.step(op, self.operands)
    }

    /// Applies `op` to values that the call has derived. A mistake still shows what the user passed.
    pub(crate) fn step(self, op: Op, operands: &[&Value]) -> Value {
        let mut nodes = SmallVec::new();
        for operand in operands {
            match &operand.node {
                Ok(node) => nodes.push(node.clone()),
                Err(earlier) => return Value { node: Err(earlier.clone()), rank: 2 },
            }
        }
        match Node::new(op, nodes) {
            Ok(node) => self.admit(node),
            Err(fault) => self.mistake(fault.kind(), fault),
        }
    }

    /// As [`step`](Self::step), for what a closure is given. The node remembers the call, in case it is smuggled out.
    pub(crate) fn stand_in(self, op: Op, operands: &[&Value]) -> Value {
        let mut value = self.step(op, operands);
        if let Some(node) = value.node.as_mut().ok().and_then(Arc::get_mut) {
            node.payload = Payload::Origin(self.name, self.caller);
        }
        value
    }

    /// As `node`, and with its label, but for the operation and the operands.
    pub(crate) fn like(self, node: &Arc<Node>, op: Op, operands: &[Value]) -> Value {
        let operands: Result<Vec<_>> = operands.iter().map(|operand| operand.node().cloned()).collect();
        match operands.map(|operands| node.rebuilt(op, operands)) {
            Ok(Ok(node)) => node.into(),
            Ok(Err(fault)) => self.mistake(fault.kind(), fault),
            Err(earlier) => Value { node: Err(earlier), rank: 2 },
        }
    }

    /// A scalar that is written into the kernel.
    pub(crate) fn number(self, ty: Ty, value: f64) -> Value {
        self.step(Op::fill(value, ty, 1, 1), &[])
    }

    pub(crate) fn caller(self) -> &'static Location<'static> {
        self.caller
    }

    /// The node as a value, unless it is past a limit.
    pub(crate) fn admit(self, node: Node) -> Value {
        let Type { batch, core } = &node.ty;
        let entries =
            batch.iter().try_fold(core.stored().max(1), |n, extent| n.checked_mul(extent.typical().max(1)));
        if batch.len() > MAX_AXES {
            self.mistake(ErrorKind::Limit, format!("a tensor may have at most {MAX_AXES} batch axes"))
        } else if entries.is_none_or(|entries| entries > MAX_ENTRIES) {
            self.mistake(ErrorKind::Limit, "a tensor may have at most 2^56 entries")
        } else {
            Value::from(node)
        }
    }

    /// The operands' earliest mistake, or else this one.
    pub(crate) fn mistake(self, kind: ErrorKind, fault: impl fmt::Display) -> Value {
        const SHOWN: usize = 9;
        let earlier = self.operands.iter().find_map(|operand| operand.node.clone().err());
        let error = earlier.unwrap_or_else(|| {
            let shapes: Vec<String> = self.operands.iter().take(SHOWN).map(ToString::to_string).collect();
            let more = if self.operands.len() > SHOWN { " and more" } else { "" };
            let of =
                if shapes.is_empty() { String::new() } else { format!(" of {}{more}", shapes.join(" and ")) };
            Error::new(kind, format!("`{}`{of}: {fault}, at {}", self.name, self.caller))
        });
        Value { node: Err(error), rank: 2 }
    }

    /// Applies an elementwise `op`. Operands that are not `Scalar`s must have one core shape.
    pub(crate) fn elementwise(self, op: Op) -> Value {
        let arrays = self
            .operands
            .iter()
            .filter(|operand| operand.rank > 0)
            .filter_map(|operand| operand.node.as_ref().ok());
        let mut shapes = arrays.map(|node| (node.ty.core.rows, node.ty.core.cols));
        let first = shapes.next();
        match shapes.all(|shape| Some(shape) == first) {
            true => self.apply(op),
            false => self.mistake(ErrorKind::Shape, "the core axes differ"),
        }
    }
}

impl Value {
    /// A number that is passed at launch. A complex one is two, or one if it is real, so that its sign is known.
    pub(crate) fn constant<T: Element>(number: T) -> Value {
        let ([re, im], call) = (number.widened(), Call::new("constant", &[]));
        let part = |value: f64| Value::from(Node::constant(T::TY.real(), value));
        match T::TY.is_complex() {
            false => part(re),
            true if im.to_bits() == 0 => call.step(Op::Cast(T::TY), &[&part(re)]),
            true => call.step(Op::Binary(Binary::Complex), &[&part(re), &part(im)]),
        }
    }

    /// The tensor of this value, or of a mistake if it has other entries or more core axes. Generic code can reach
    /// this with any value, and what is read from memory follows from the static type.
    pub(crate) fn typed<T: Element, const R: usize>(self) -> Tensor<T, R> {
        const { assert!(R <= 2, "a tensor has 0, 1 or 2 core axes") };
        let node = self.node.and_then(|node| {
            let Core { ty, rows, cols, .. } = node.ty.core;
            if ty == T::TY && [rows, cols][R..].iter().all(|side| *side == 1) {
                return Ok(node);
            }
            let wanted = format!("{}<{}>", ["Scalar", "Vector", "Matrix"][R], T::TY.name());
            Err(Error::new(
                ErrorKind::Argument,
                format!("a value of type {} cannot be a `{wanted}`", node.ty),
            ))
        });
        Tensor { value: Value { node, rank: R }, element: PhantomData }
    }

    pub(crate) fn node(&self) -> Result<&Arc<Node>> {
        self.node.as_ref().map_err(Error::clone)
    }

    /// The batch axes, or none after a mistake.
    pub(crate) fn batch(&self) -> &[Extent] {
        self.node.as_ref().map_or(&[], |node| &node.ty.batch)
    }

    pub(crate) fn shape(&self) -> Result<Vec<usize>> {
        let Type { batch, core } = &self.node()?.ty;
        Ok(batch
            .iter()
            .map(|extent| extent.typical())
            .chain([core.rows, core.cols].into_iter().take(self.rank))
            .collect())
    }

    pub(super) fn named(&self, label: &str) -> Value {
        let name = |node: &Arc<Node>| {
            let (ty, payload) = (node.ty.clone(), Payload::Label(label.into()));
            Arc::new(Node {
                op: Op::Named,
                operands: smallvec![node.clone()],
                ty,
                facts: node.facts,
                payload,
                newest: node.newest,
            })
        };
        Value { node: self.node().map(name), rank: self.rank }
    }

    pub(crate) fn with_rank(&self, rank: usize) -> Value {
        Value { rank, ..self.clone() }
    }

    /// The same value with a type that holds it: of a batch that its own broadcasts to, and dense or of its band.
    pub(crate) fn conformed(&self, call: Call, ty: &Type) -> Value {
        let value = if ty.core.is_dense() { self.densified(call) } else { self.clone() };
        if value.batch() == &ty.batch[..] {
            value
        } else {
            call.step(Op::Broadcast(ty.batch.clone()), &[&value])
        }
    }

    /// The same value with no known zeros.
    pub(crate) fn densified(&self, call: Call) -> Value {
        match &self.node {
            Ok(node) if !node.ty.core.is_dense() => call.step(Op::Densify, &[self]),
            _ => self.clone(),
        }
    }
}

impl From<Node> for Value {
    fn from(node: Node) -> Value {
        Value { node: Ok(Arc::new(node)), rank: 0 }
    }
}

impl From<Arc<Node>> for Value {
    fn from(node: Arc<Node>) -> Value {
        Value { node: Ok(node), rank: 0 }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Ok(Payload::Label(label)) = self.node().map(|node| &node.payload) {
            write!(f, "{label:?} ")?;
        }
        match self.shape() {
            Ok(shape) => write!(f, "{shape:?}"),
            Err(mistake) => write!(f, "{mistake}"),
        }
    }
}
