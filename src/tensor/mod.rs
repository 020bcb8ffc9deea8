//! The typed DSL. Each method checks ranks and shapes and adds a node to the graph; nothing here computes.

mod arithmetic;
mod assemble;
mod complex;
mod copies;
mod csr;
mod element;
mod factor;
mod indices;
mod input;
mod layout;
mod listing;
mod loops;
mod mask;
mod nonzeros;
mod operand;
pub(crate) mod patterns;
pub(crate) mod periodic;
mod product;
mod reduce;
mod scan;
mod solve;
mod sparse;
mod spectral;
pub(crate) mod state;
mod stay_sparse;
mod trace;
mod value;
mod view;

use std::fmt;
use std::marker::PhantomData;

pub use complex::{ComplexMatrix, ComplexTensor};
pub use element::Field;
pub use element::{Element, Real};
use element::{Number, Ring};
pub use input::IntoData;
pub use loops::{iterate, repeat};
pub(crate) use nonzeros::Nonzeros;
pub use operand::Operand;
pub use product::Columns;
pub(crate) use scan::at_step;
pub use scan::{scan, scan_back};
pub use state::State;
pub(crate) use value::{Call, Value};

use crate::Result;
use crate::graph::{Core, Op};

/// A lazy batch of scalars, vectors or matrices: `R` is the number of *core* axes, 0, 1 or 2.
///
/// All axes before the core are *batch* axes, and one position in them is a *system*. Batch axes broadcast as
/// in NumPy; core axes must match. Tensors are immutable and cheap to clone. Building one never panics: a
/// mistake travels with it, and comes out of [`eval`](Tensor::eval), [`plan`](Tensor::plan) or
/// [`shape`](Tensor::shape) as an error that names your line.
///
/// ```
/// use fusemat::{Matrix, Vector, ndarray::array};
///
/// let a = Matrix::new(array![[[2.0, 0.0], [0.0, 4.0]], [[0.0, 1.0], [1.0, 0.0]]]); // two systems
/// let b = Vector::new(array![2.0, 8.0]); // shared by both
/// let x = a.inv().dot(&b); // nothing runs yet
/// assert_eq!(x.eval()?, array![[1.0, 2.0], [8.0, 2.0]].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
pub struct Tensor<T, const R: usize> {
    value: Value,
    element: PhantomData<fn() -> T>,
}

/// A lazy batch of numbers.
pub type Scalar<T> = Tensor<T, 0>;
/// A lazy batch of vectors.
pub type Vector<T> = Tensor<T, 1>;
/// A lazy batch of matrices.
pub type Matrix<T> = Tensor<T, 2>;

impl<T, const R: usize> Clone for Tensor<T, R> {
    fn clone(&self) -> Self {
        Tensor { value: self.value.clone(), element: PhantomData }
    }
}

impl<T: Element, const R: usize> fmt::Debug for Tensor<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}<{}>({})", ["Scalar", "Vector", "Matrix"][R], T::TY.name(), self.value)
    }
}

impl<T: Element, const R: usize> Tensor<T, R> {
    /// The batch axes, then the core axes; or the mistake that this tensor carries.
    pub fn shape(&self) -> Result<Vec<usize>> {
        self.value.shape()
    }

    /// The same tensor, with a label for plans, kernels and errors.
    pub fn named(&self, label: impl AsRef<str>) -> Self {
        self.value.named(label.as_ref()).typed()
    }

    /// The same tensor, computed as a value: no rewriting rule reaches across it.
    ///
    /// Use it to keep a product in the order written, where another order would leave the range of the type.
    ///
    /// ```
    /// use fusemat::{Matrix, Vector, ndarray::array};
    ///
    /// let a = Matrix::new(array![[1e-30f32, 0.0], [0.0, 1e-30]]);
    /// let (b, x) = (Matrix::new(array![[1e30, 0.0], [0.0, 1e30]]), Vector::new(array![1e30, 1e30]));
    /// assert!(a.dot(&b).dot(&x).eval()?[0].is_nan()); // planned as A·(B·x), which overflows
    /// assert!(a.dot(&b).opaque().dot(&x).eval()?[0] < 2e30);
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn opaque(&self) -> Self {
        Call::new("opaque", &[&self.value]).apply_sparsely(Op::Opaque).typed()
    }

    /// The same values, with no derivative: [`grad`](crate::grad) and its like take them for constants.
    ///
    /// ```
    /// use fusemat::Scalar;
    ///
    /// let (_, slope) = fusemat::grad(&Scalar::from(3.0), |x| x * x.detach());
    /// assert_eq!(slope.eval()?[[]], 3.0);
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn detach(&self) -> Self {
        match self.value.node() {
            // What is made from no closure's argument has no derivative anyway.
            Ok(node) if node.newest > 0 => {
                Call::new("detach", &[&self.value]).apply_sparsely(Op::Detach).typed()
            }
            _ => self.clone(),
        }
    }

    pub(crate) fn value(&self) -> &Value {
        &self.value
    }

    fn core(&self) -> Core {
        self.value.node().map_or(Core::dense(T::TY, 0, 0), |node| node.ty.core)
    }
}

impl<T: Element> Vector<T> {
    /// The length of each vector, or 0 after a mistake.
    #[allow(clippy::len_without_is_empty, reason = "empty could mean the batch or the core")]
    pub fn len(&self) -> usize {
        self.core().rows
    }
}

impl<T: Element> Matrix<T> {
    /// The rows of each matrix, or 0 after a mistake.
    pub fn nrows(&self) -> usize {
        self.core().rows
    }

    /// The columns of each matrix, or 0 after a mistake.
    pub fn ncols(&self) -> usize {
        self.core().cols
    }
}
