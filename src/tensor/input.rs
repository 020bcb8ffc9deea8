//! Tensors from arrays, from numbers and from nothing.

use std::cmp::Reverse;
use std::sync::Arc;

use ndarray::{ArcArray, Array, ArrayBase, ArrayD, ArrayRef, ArrayView, ArrayViewD, Axis, Dimension, IxDyn};
use smallvec::SmallVec;

use super::{Call, Element, Field, Matrix, Scalar, Tensor, Value, Vector};
use crate::ErrorKind;
use crate::graph::{Batch, Core, Data, Extent, Facts, HostData, Leaf, MAX_SIDE, Node, Op, Type};

/// What a tensor can be made of: an ndarray with any dimension type and any strides, or a `Vec` or a slice, which
/// has one axis.
///
/// An [`Array`], [`ArcArray`] or `Vec` is kept, and is copied only if it has gaps. A view or a reference is copied;
/// a [`Function`](crate::Function) reads those in place.
#[diagnostic::on_unimplemented(
    message = "a tensor of `{T}` cannot be made of `{Self}`",
    label = "expected an ndarray, a `Vec` or a slice of `{T}`",
    note = "a plain number becomes a tensor by `Scalar::from(number)`"
)]
pub trait IntoData<T>: sealed::IntoArray<T> {}

#[diagnostic::do_not_recommend]
impl<T, A: sealed::IntoArray<T>> IntoData<T> for A {}

mod sealed {
    use ndarray::{ArcArray, ArrayViewD, IxDyn};

    pub enum Given<'a, T> {
        Owned(ArcArray<T, IxDyn>),
        Borrowed(ArrayViewD<'a, T>),
    }

    pub trait IntoArray<T> {
        fn given<'a>(self) -> Given<'a, T>
        where
            Self: 'a;
    }
}
use sealed::Given;

macro_rules! arrays {
    ($([$($generics:tt)*] $array:ty => |$x:ident| $given:expr;)*) => {$(
        impl<T: Element, $($generics)*> sealed::IntoArray<T> for $array {
            fn given<'a>(self) -> Given<'a, T> where Self: 'a {
                let $x = self;
                $given
            }
        }
    )*};
}
arrays! {
    [D: Dimension] Array<T, D> => |x| Given::Owned(x.into_shared().into_dyn());
    [D: Dimension] ArcArray<T, D> => |x| Given::Owned(x.into_dyn());
    [D: Dimension] ArrayView<'_, T, D> => |x| Given::Borrowed(x.into_dyn());
    [D: Dimension] &ArrayRef<T, D> => |x| Given::Borrowed(x.view().into_dyn());
    [S: ndarray::Data<Elem = T>, D: Dimension] &ArrayBase<S, D> => |x| Given::Borrowed(x.view().into_dyn());
    [] Vec<T> => |x| Given::Owned(ArcArray::from_vec(x).into_dyn());
    [] &Vec<T> => |x| Given::Borrowed(ArrayView::from(&x[..]).into_dyn());
    [] &[T] => |x| Given::Borrowed(ArrayView::from(x).into_dyn());
}

/// An array with no gaps.
struct Contiguous<T>(ArcArray<T, IxDyn>);

// SAFETY: the array keeps its buffer alive, and other handles copy it before they write.
unsafe impl<T: Element> HostData for Contiguous<T> {
    fn block(&self) -> *const [u8] {
        let entries = self.0.as_slice_memory_order().unwrap_or_default();
        std::ptr::slice_from_raw_parts(entries.as_ptr().cast(), size_of_val(entries))
    }
}

impl<T: Element, const R: usize> Tensor<T, R> {
    /// The last `R` axes of the array are the core, and the others are the batch.
    ///
    /// ```
    /// use fusemat::{Matrix, Vector, ndarray::Array2};
    ///
    /// let data = Array2::<f32>::ones((3, 3));
    /// assert_eq!(Matrix::new(&data).sum().shape()?, []); // one matrix
    /// assert_eq!(Vector::new(data).sum().shape()?, [3]); // three vectors
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn new(array: impl IntoData<T>) -> Self {
        let call = Call::new("new", &[]);
        match array.given() {
            Given::Owned(array) if array.as_slice_memory_order().is_some() => Self::kept(call, array),
            Given::Owned(array) => Self::copied(call, array.view()),
            Given::Borrowed(view) => Self::copied(call, view),
        }
        .typed()
    }

    /// A tensor of this shape with no data. It can be planned, on any machine, and not evaluated.
    #[track_caller]
    pub fn placeholder(shape: &[usize]) -> Self {
        Self::leaf(Call::new("placeholder", &[]), shape, Leaf::packed(None, shape.len().saturating_sub(R)))
            .typed()
    }

    /// Copies each distinct system once, with the axes in their order in memory. A batch axis of stride 0 stays a
    /// broadcast.
    fn copied(call: Call, mut view: ArrayViewD<T>) -> Value {
        let batch = &view.shape()[..view.ndim().saturating_sub(R)];
        let batch: Batch = batch.iter().map(|len| Extent::Fixed(*len)).collect();
        let repeats = |axis: &usize| view.strides()[*axis] == 0 && view.shape()[*axis] > 1;
        let repeated: Vec<usize> = (0..batch.len()).filter(repeats).collect();
        repeated.iter().for_each(|axis| view.collapse_axis(Axis(*axis), 0));

        let mut entries = Vec::new();
        if entries.try_reserve_exact(view.len()).is_err() {
            return call.mistake(
                ErrorKind::Limit,
                format!("there is no memory to copy an array of shape {:?}", view.shape()),
            );
        }
        let mut order: Vec<usize> = (0..view.ndim()).collect();
        if !view.is_standard_layout() {
            order.sort_by_key(|axis| Reverse(view.strides()[*axis].unsigned_abs()));
        }
        let view = view.permuted_axes(&order[..]);
        match view.as_slice() {
            Some(slice) => entries.extend_from_slice(slice),
            None => view.iter().for_each(|entry| entries.push(*entry)),
        }
        let mut back: Vec<usize> = (0..order.len()).collect();
        back.sort_by_key(|position| order[*position]);
        let array = ArrayD::from_shape_vec(view.raw_dim(), entries).expect("the copy has the view's length");
        let array = array.permuted_axes(back);
        let value = Self::kept(call, array.into_shared());
        if repeated.is_empty() { value } else { call.step(Op::Broadcast(batch), &[&value]) }
    }

    fn kept(call: Call, array: ArcArray<T, IxDyn>) -> Value {
        let (shape, strides) = (array.raw_dim(), array.strides());
        let mut order: SmallVec<[_; 4]> = (0..array.ndim()).map(|axis| (axis, strides[axis] < 0)).collect();
        order.sort_by_key(|(axis, _)| Reverse(strides[*axis].unsigned_abs()));
        let data: Arc<dyn Data> = Arc::new(Contiguous(array));
        Self::leaf(call, shape.slice(), Leaf::new(Some(data), order))
    }

    fn leaf(call: Call, shape: &[usize], leaf: Leaf) -> Value {
        let Some((batch, core)) = shape.len().checked_sub(R).map(|axes| shape.split_at(axes)) else {
            return call
                .mistake(ErrorKind::Shape, format!("the shape {shape:?} has fewer than the {R} core axes"));
        };
        if core.iter().any(|side| *side > MAX_SIDE) {
            return call.mistake(
                ErrorKind::Limit,
                format!("a core axis of {shape:?} has more than {MAX_SIDE} entries"),
            );
        }
        let side = |axis: usize| core.get(axis).copied().unwrap_or(1);
        let batch = batch.iter().map(|len| Extent::Fixed(*len)).collect();
        call.admit(Node::leaf(
            leaf,
            Type { batch, core: Core::dense(T::TY, side(0), side(1)) },
            Facts::default(),
        ))
    }
}

/// A constant. It is an argument of the kernels, so a new value compiles nothing.
impl<T: Element> From<T> for Scalar<T> {
    fn from(value: T) -> Self {
        Value::constant(value).typed()
    }
}

impl<T: Field> Scalar<T> {
    /// A constant, rounded to `T`, for code that is generic in its precision.
    pub fn constant(value: f64) -> Self {
        Scalar::from_real(&Value::from(Node::constant(T::TY.real(), value)).typed())
    }
}

impl<T: Field> Vector<T> {
    /// One vector of zeros, which is never stored.
    #[track_caller]
    pub fn zeros(n: usize) -> Self {
        Self::filled("zeros", 0.0, n, 1)
    }

    /// One vector of ones, which is never stored.
    #[track_caller]
    pub fn ones(n: usize) -> Self {
        Self::filled("ones", 1.0, n, 1)
    }
}

impl<T: Field> Matrix<T> {
    /// One matrix of zeros, which is never stored.
    #[track_caller]
    pub fn zeros(rows: usize, cols: usize) -> Self {
        Self::filled("zeros", 0.0, rows, cols)
    }

    /// One identity matrix, which is never stored.
    #[track_caller]
    pub fn eye(n: usize) -> Self {
        Call::new("eye", &[]).apply(Op::Eye { ty: T::TY, n }).typed()
    }
}
