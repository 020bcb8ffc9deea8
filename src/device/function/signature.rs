//! What a function takes and gives, and the checks of a call against that.

use std::fmt;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::lengths::{Lengths, Side};
use crate::device::loans::Loan;
use crate::graph::{Node, Op, Payload, Ty};
use crate::tensor::Value;
use crate::{Error, ErrorKind, Result};

/// The type of an argument or an output.
pub struct Port {
    pub ty: Ty,
    /// The batch axes, then the core axes.
    pub sides: SmallVec<[Side; 4]>,
    pub batch_axes: usize,
    label: Option<Arc<str>>,
}

pub struct Signature {
    pub arguments: Vec<Port>,
    pub outputs: Vec<Port>,
    pub lengths: Lengths,
}

impl Port {
    fn new(node: &Node, rank: usize, batch: &[Side], label: Option<Arc<str>>) -> Port {
        let core = [node.ty.core.rows, node.ty.core.cols].into_iter().take(rank).map(Side::Fixed);
        let sides = batch.iter().copied().chain(core).collect();
        Port { ty: node.ty.core.ty, sides, batch_axes: batch.len(), label }
    }

    pub fn shape(&self, lengths: &[usize]) -> impl Iterator<Item = usize> + Clone {
        self.sides.iter().map(|side| side.length(lengths))
    }

    /// The length of its first axis that a loan implies, if it implies one.
    fn length(&self, loan: &Loan) -> Result<Option<usize>, String> {
        let first = loan.region.axes.first().map(|axis| axis.len);
        if !loan.is_flat {
            return Ok(first.filter(|_| loan.region.axes.len() == self.sides.len()));
        }
        let each: usize = self.sides[1..].iter().map(|side| side.length(&[])).product();
        match first.filter(|_| each > 0) {
            Some(len) if len % each != 0 => {
                Err(format!("is a slice of {len} entries, which is no multiple of {each}"))
            }
            len => Ok(len.map(|len| len / each)),
        }
    }
}

/// The leaf under a placeholder's labels and promises, and the outermost label.
fn placeholder(mut node: &Arc<Node>) -> Option<(Arc<Node>, Option<Arc<str>>)> {
    let mut label = None;
    loop {
        match (&node.payload, &node.op) {
            (Payload::Leaf(leaf), _) => return leaf.original().is_none().then(|| (node.clone(), label)),
            (Payload::Label(own), _) => label = label.or(Some(own.clone())),
            (_, Op::Assume(_)) => {}
            _ => return None,
        }
        node = &node.operands[0];
    }
}

impl Signature {
    pub fn new(
        placeholders: &[Value],
        outputs: &[Arc<Node>],
        ranks: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        let (mut leaves, mut labels): (Vec<Arc<Node>>, Vec<_>) = Default::default();
        for (position, value) in placeholders.iter().enumerate() {
            let refuse =
                |fault: String| Error::new(ErrorKind::Argument, format!("argument {position} {fault}"));
            let (leaf, label) = placeholder(value.node()?)
                .ok_or_else(|| refuse("of `compile` is not a placeholder".into()))?;
            if let Some(earlier) = leaves.iter().position(|known| Arc::ptr_eq(known, &leaf)) {
                return Err(refuse(format!("of `compile` is the same placeholder as argument {earlier}")));
            }
            leaves.push(leaf);
            labels.push(label);
        }
        let lengths = Lengths::new(&leaves, outputs)?;
        let argument = |(k, label): (usize, _)| {
            Port::new(&leaves[k], placeholders[k].rank, lengths.of_argument(k), label)
        };
        let output = |(k, rank): (usize, usize)| Port::new(&outputs[k], rank, lengths.of_output(k), None);
        Ok(Signature {
            arguments: labels.into_iter().enumerate().map(argument).collect(),
            outputs: ranks.enumerate().map(output).collect(),
            lengths,
        })
    }

    fn name(&self, argument: usize) -> String {
        let label = self.arguments[argument].label.as_ref().map(|label| format!(" ({label:?})"));
        format!("argument {argument}{}", label.unwrap_or_default())
    }

    /// Gives each loan its placeholder's shape, and finds the lengths that vary.
    pub fn conform(&self, loans: &mut [Loan]) -> Result<SmallVec<[usize; 2]>> {
        let refuse = |k: usize, kind, fault: String| Error::new(kind, format!("{} {fault}", self.name(k)));
        let mut lengths = SmallVec::from_slice(&self.lengths.given);
        let mut setters: SmallVec<[Option<usize>; 2]> = smallvec![None; lengths.len()];
        for (k, (port, loan)) in self.arguments.iter().zip(&*loans).enumerate() {
            let Some(&Side::Varies(which)) = port.sides.first() else { continue };
            let Some(length) = port.length(loan).map_err(|fault| refuse(k, ErrorKind::Shape, fault))? else {
                continue;
            };
            if let Some(setter) = setters[which].filter(|_| lengths[which] != length) {
                let (other, theirs) = (self.name(setter), lengths[which]);
                let fault = format!("has a first axis of {length}, and must have {theirs}, as {other} has");
                return Err(refuse(k, ErrorKind::Shape, fault));
            }
            (lengths[which], setters[which]) = (length, setters[which].or(Some(k)));
        }
        let is_missed = |(_, port): &(usize, &Port)| matches!(port.sides.first(), Some(&Side::Varies(which)) if lengths[which] == 0 && !self.lengths.may_vanish[which]);
        if let Some((k, _)) = self.arguments.iter().enumerate().find(is_missed) {
            let fault = "has no systems, and the program picks from them or takes their maximum or minimum";
            return Err(refuse(k, ErrorKind::Shape, fault.into()));
        }
        for (k, (port, loan)) in self.arguments.iter().zip(loans).enumerate() {
            loan.conform(port.ty, port.shape(&lengths)).map_err(|(kind, mut fault)| {
                if kind == ErrorKind::Shape && port.batch_axes > 0 && matches!(port.sides[0], Side::Fixed(_)) {
                    fault += "; the program fixes the length of its first axis, as a captured batch, a slice, a \
                        reshape or a move into the core does";
                }
                refuse(k, kind, fault)
            })?;
        }
        Ok(lengths)
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = |side: &Side| match side {
            Side::Fixed(length) => length.to_string(),
            Side::Varies(which) => format!("N{which}"),
        };
        let port = |port: &Port| {
            format!("{}[{}]", port.ty.name(), port.sides.iter().map(side).collect::<Vec<_>>().join(", "))
        };
        let [arguments, outputs] = [&self.arguments, &self.outputs]
            .map(|ports| ports.iter().map(port).collect::<Vec<_>>().join(", "));
        write!(f, "{arguments} -> {outputs}")
    }
}
