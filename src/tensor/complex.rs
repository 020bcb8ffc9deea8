//! What complex tensors have beyond the reals' methods, and the passage between the two.

use num_complex::Complex;

use super::{Call, Element, Field, Matrix, Real, Scalar, Tensor, Vector};
use crate::graph::{Binary, Op, Unary};

impl<T: Field, const R: usize> Tensor<T, R> {
    /// The conjugate of each entry. A real tensor is its own.
    #[track_caller]
    pub fn conj(&self) -> Self {
        if T::TY.is_complex() { self.unary("conj", Unary::Conj) } else { self.clone() }
    }

    /// A real function of a complex entry.
    #[track_caller]
    pub(super) fn part<U: Element>(&self, name: &'static str, op: Unary) -> Tensor<U, R> {
        Call::new(name, &[&self.value]).apply_sparsely(Op::Unary(op)).typed()
    }

    /// The real part, for code that serves real and complex tensors alike. So is the next.
    #[track_caller]
    pub(crate) fn real_part(&self) -> Tensor<T::Part, R> {
        if T::TY.is_complex() { self.part("re", Unary::Re) } else { self.value.clone().typed() }
    }

    #[track_caller]
    pub(crate) fn from_real(x: &Tensor<T::Part, R>) -> Self {
        if T::TY.is_complex() { x.cast() } else { x.value.clone().typed() }
    }
}

impl<T: Field> Matrix<T> {
    /// The adjoint, or conjugate transpose. [`t`](Self::t) and [`dot`](Self::dot) never conjugate.
    #[track_caller]
    pub fn h(&self) -> Self {
        self.conj().t()
    }
}

impl<T: Real, const R: usize> Tensor<T, R> {
    /// The same numbers, with imaginary parts of zero. What is known of them, such as their signs, stays known.
    #[track_caller]
    pub fn to_complex(&self) -> Tensor<Complex<T>, R> {
        self.cast()
    }
}

impl<T: Real, const R: usize> Tensor<Complex<T>, R> {
    /// The numbers with these real and imaginary parts.
    #[track_caller]
    pub fn from_parts(re: &Tensor<T, R>, im: &Tensor<T, R>) -> Self {
        Call::new("from_parts", &[&re.value, &im.value]).elementwise(Op::Binary(Binary::Complex)).typed()
    }

    /// The real parts.
    #[track_caller]
    pub fn re(&self) -> Tensor<T, R> {
        self.real_part()
    }

    /// The imaginary parts.
    #[track_caller]
    pub fn im(&self) -> Tensor<T, R> {
        self.part("im", Unary::Im)
    }

    /// The angles, from −π to π.
    #[track_caller]
    pub fn arg(&self) -> Tensor<T, R> {
        self.im().atan2(self.re())
    }
}

mod sealed {
    pub trait Sealed {}
}
impl<T: Real, const R: usize> sealed::Sealed for Tensor<Complex<T>, R> {}

/// The methods of a complex tensor that give reals, under the names that real tensors have.
pub trait ComplexTensor<T: Real, const R: usize>: sealed::Sealed {
    /// The modulus. It overflows or underflows only if the result does.
    fn abs(&self) -> Tensor<T, R>;

    /// Each system's Euclidean or Frobenius norm.
    fn norm(&self) -> Scalar<T>;
}

impl<T: Real, const R: usize> ComplexTensor<T, R> for Tensor<Complex<T>, R> {
    #[track_caller]
    fn abs(&self) -> Tensor<T, R> {
        self.part("abs", Unary::Abs)
    }

    #[track_caller]
    fn norm(&self) -> Scalar<T> {
        self.length()
    }
}

/// The methods of a complex matrix that give reals among their results, under the names that real matrices have.
pub trait ComplexMatrix<T: Real>: sealed::Sealed + Sized {
    /// `(w, v)` with `self = v·diag(w)·vᴴ`, for a Hermitian matrix, of which only the lower triangle and the real part
    /// of the diagonal are read.
    fn eigh(&self) -> (Vector<T>, Self);

    /// The thin `(u, s, vh)` with `self = u·diag(s)·vh`.
    fn svd(&self) -> (Self, Vector<T>, Self);

    /// The phase of the determinant and the logarithm of its modulus: 0 and −∞ for a singular matrix.
    fn slogdet(&self) -> (Scalar<Complex<T>>, Scalar<T>);
}

impl<T: Real> ComplexMatrix<T> for Matrix<Complex<T>> {
    #[track_caller]
    fn eigh(&self) -> (Vector<T>, Self) {
        self.hermitian_spectrum()
    }

    #[track_caller]
    fn svd(&self) -> (Self, Vector<T>, Self) {
        self.singular_spectrum()
    }

    #[track_caller]
    fn slogdet(&self) -> (Scalar<Complex<T>>, Scalar<T>) {
        self.sign_and_log()
    }
}
