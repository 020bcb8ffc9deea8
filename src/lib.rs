//! Lazy expressions over batches of matrices, rewritten and fused into CUDA or SIMD kernels at run time.
//!
//! Write a formula as on paper with [`Matrix`], [`Vector`] and [`Scalar`], and evaluate it on a [`Device`]:
//!
//! ```
//! use fusemat::{Matrix, Vector, ndarray::Array};
//!
//! let a = Matrix::new(Array::from_shape_fn((1000, 4, 4), |(s, i, j)| 1.0 / (1 + s + i.abs_diff(j)) as f64));
//! let b = Vector::ones(4);
//! let x = (a + Matrix::eye(4)).inv().dot(&b); // nothing runs yet
//!
//! println!("{}", x.plan()?); // no inverse: one pivoted solve, in one kernel
//! assert_eq!(x.eval()?.shape(), [1000, 4]);
//! # Ok::<(), fusemat::Error>(())
//! ```

// `#[derive(State)]` names the crate as its users do.
extern crate self as fusemat;

// Each module imports only those above it.
mod error;

mod graph;

mod tensor;

mod rewrite;

mod teams;

mod expand;

mod lower;

mod fuse;

mod plan;

mod runtime;

mod device;

pub mod io;
pub mod krylov;

mod derivative;

mod matrix_functions;

pub mod fit;
pub mod ode;

#[cfg(feature = "__internals")]
#[doc(hidden)]
pub mod internals;

/// What `#[derive(State)]` expands to. No part of the API.
#[doc(hidden)]
pub mod __derive {
    pub use crate::device::loans::{Loans, Readable};
    pub use crate::tensor::state::{MapMember, MemberArray, Members, VisitMember};
}

/// Complex numbers. `use fusemat::complex::*` brings the element type, and the methods that give reals.
///
/// ```
/// use fusemat::{Vector, complex::*, ndarray::array};
///
/// let z = Vector::new(array![Complex::new(3.0, 4.0), Complex::new(-4.0, 0.0)]);
/// assert_eq!(z.abs().eval()?, array![5.0, 4.0].into_dyn());
/// assert_eq!(z.sqrt().eval()?, array![Complex::new(2.0, 1.0), Complex::new(0.0, 2.0)].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
pub mod complex {
    pub use num_complex::Complex;

    pub use crate::tensor::{ComplexMatrix, ComplexTensor};
}

pub use fusemat_derive::State;
pub use ndarray;

pub use derivative::{grad, hessian, jacobian, jvp, vjp};
pub use device::{
    Arguments, Destinations, Device, Failure, Function, GpuArray, Outputs, Profile, Stats, Status, Tuning,
};
pub use error::{Error, ErrorKind, FailureKind, Result};
pub use graph::{Algorithm, Structure};
pub use plan::{Kernel, Plan};
pub use tensor::{
    Columns, Element, IntoData, Matrix, Operand, Real, Scalar, State, Tensor, Vector, iterate, repeat, scan,
    scan_back,
};
