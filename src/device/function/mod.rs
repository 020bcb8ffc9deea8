//! [`Function`]: a program that is planned and built once, and then called on the caller's memory.

mod call;
mod lengths;
mod signature;
mod variant;

use std::fmt;
use std::sync::Arc;

use super::evaluate::dense;
use super::loans::{Borrowed, Loans, Readable};
use super::{Destinations, Device, Outputs, Status, outputs};
use crate::runtime::cache::Cache;
use crate::{Plan, Result};
use signature::Signature;
use variant::{Key, Variant};

/// The most layouts, beside the placeholders' own, whose plans a function keeps at hand.
const VARIANTS: usize = 64;

/// A value for each placeholder of a [`Function`]: one alone, or several in a tuple, an array or a `Vec`.
///
/// A value is an ndarray or a view with any strides, a row-major slice or `Vec`, a plain number, a
/// [`GpuArray`](crate::GpuArray) or a tensor. A state stands for its tensors. All go by value or by reference.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a `Function`",
    label = "expected an array, a view, a slice or a tensor for each placeholder",
    note = "`bytemuck::cast_slice` makes a slice of numbers of a slice of small vectors or matrices"
)]
pub trait Arguments: Readable {}

#[diagnostic::do_not_recommend]
impl<A: Readable> Arguments for A {}

impl<D: Borrowed> outputs::sealed::Destinations<Function> for D {
    fn lend_all<'a>(&'a mut self, loans: &mut Loans<'a>) {
        self.lend(loans);
    }
}

/// A program that has been planned and built, to be called on your own memory. See [`Device::compile`].
///
/// A call builds no graph, and on the CPU it copies nothing. Clones share their plans, and threads may call at once.
///
/// ```
/// use fusemat::{Device, Matrix, Vector};
///
/// let (a, b) = (Matrix::<f64>::placeholder(&[1000, 2, 2]), Vector::placeholder(&[1000, 2]));
/// let solve = Device::cpu().compile((&a, &b), &a.solve(&b))?;
///
/// let (a, b, mut x) = (vec![0.0, 2.0, 4.0, 0.0], vec![6.0, 4.0], vec![0.0; 2]); // any number of systems
/// solve.call((&a, &b), &mut x)?;
/// assert_eq!(x, [1.0, 3.0]);
/// # Ok::<(), fusemat::Error>(())
/// ```
#[derive(Clone)]
pub struct Function(Arc<Compiled>);

struct Compiled {
    device: Device,
    signature: Signature,
    /// For row-major arguments and destinations.
    usual: Variant,
    others: Cache<Key, Arc<Variant>>,
}

impl Device {
    /// Plans and builds the outputs as a function of these [placeholders](crate::Tensor::placeholder).
    ///
    /// At a call, the placeholders' first batch axes may have any length, and those of equal length here vary
    /// together. The plan is made for the length given here, so give a typical one. Where the program fixes a
    /// length, as by a captured batch, a slice, a reshape or a move into the core, another is an error.
    ///
    /// No call with row-major arrays waits for a compiler. The first call with any other layout does.
    pub fn compile(&self, placeholders: impl Outputs, outputs: impl Outputs) -> Result<Function> {
        let outputs = outputs::values(&outputs);
        let ranks = outputs.iter().map(|value| value.rank);
        let signature = Signature::new(&outputs::values(&placeholders), &dense(&outputs)?, ranks)?;
        let usual = Variant::new(self, &signature, &Key::usual(&signature))?;
        self.execution(&usual.blueprint, &usual.bindings)?.build(|_| true)?;
        Ok(Function(Arc::new(Compiled {
            device: self.clone(),
            signature,
            usual,
            others: Cache::new(VARIANTS),
        })))
    }
}

impl Function {
    /// Writes the outputs for these arguments to their destinations. If any system fails, that is an error, and the
    /// destinations hold what [`call_partial`](Self::call_partial) would leave.
    ///
    /// A wrong number, shape or element type of either is an error that leaves the destinations untouched.
    pub fn call(&self, arguments: impl Arguments, destinations: impl Destinations<Function>) -> Result<()> {
        self.call_partial(arguments, destinations)?.into_result("call_partial")
    }

    /// As [`call`](Self::call), but failed systems are only reported, and all the others have their answers.
    pub fn call_partial(
        &self,
        arguments: impl Arguments,
        mut destinations: impl Destinations<Function>,
    ) -> Result<Status> {
        let (mut read, mut written) = (Loans::new(), Loans::new());
        arguments.lend(&mut read);
        destinations.lend_all(&mut written);
        self.0.call(&mut read, &mut written)
    }

    /// How it computes its outputs, for arguments of the placeholders' shapes.
    pub fn plan(&self) -> Plan {
        let usual = &self.0.usual;
        Plan::new(usual.blueprint.clone(), usual.extents(&self.0.signature.lengths.given, &[]))
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({})", self.0.signature)
    }
}
