//! What callers can lend to a call, to be read or written, and the flat list that it becomes.

use std::marker::PhantomData;

use ndarray::{ArrayBase, ArrayD, ArrayRef, Data, DataMut, Dimension};
use smallvec::{SmallVec, smallvec};

use super::gpu_array::GpuArray;
use super::region::{Axis, Owner, Region, row_major};
use crate::graph::Ty;
use crate::tensor::Value;
use crate::tensor::state::{Members, VisitMember};
use crate::{Element, Error, ErrorKind, Result, Tensor};

/// One array.
pub(super) struct Loan {
    pub region: Region,
    /// Whether it is a slice, which stands for any shape of as many entries.
    pub is_flat: bool,
    pub tensor: Option<Value>,
}

/// The arrays of some arguments or destinations, in order, which stay borrowed for `'a`.
pub struct Loans<'a> {
    pub(super) list: SmallVec<[Loan; 4]>,
    /// The first that cannot be lent.
    fault: Option<Error>,
    borrow: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl Loan {
    /// Gives it this type and shape, or says why it cannot have them.
    pub fn conform(
        &mut self,
        ty: Ty,
        shape: impl Iterator<Item = usize> + Clone,
    ) -> Result<(), (ErrorKind, String)> {
        let (region, wanted) = (&mut self.region, || shape.clone().collect::<Vec<_>>());
        if region.ty != ty {
            return Err((
                ErrorKind::Argument,
                format!("holds {}, and must hold {}", region.ty.name(), ty.name()),
            ));
        }
        if self.is_flat {
            let (len, entries) = (region.axes[0].len, shape.clone().fold(1, usize::saturating_mul));
            if len != entries {
                let fault =
                    format!("is a slice of {len} entries, and the shape {:?} has {entries}", wanted());
                return Err((ErrorKind::Shape, fault));
            }
            region.axes = row_major(shape);
        } else if !region.shape().eq(shape.clone()) {
            let own: Vec<usize> = region.shape().collect();
            return Err((ErrorKind::Shape, format!("has the shape {own:?}, and must have {:?}", wanted())));
        }
        Ok(())
    }
}

impl<'a> Loans<'a> {
    pub(super) fn new() -> Self {
        Loans { list: SmallVec::new(), fault: None, borrow: PhantomData }
    }

    /// Checks that all could be lent, and that they are as many `things` as there should be.
    pub(super) fn expect(&mut self, count: usize, things: &str) -> Result<&mut [Loan]> {
        if self.list.len() != count {
            let message = format!("the number of {things} is {}, and must be {count}", self.list.len());
            return Err(self.fault.take().unwrap_or(Error::new(ErrorKind::Argument, message)));
        }
        Ok(&mut self.list)
    }

    /// Lends each tensor of a state.
    pub fn state(&mut self, state: &impl Members) {
        state.visit_members(self);
    }

    fn push(&mut self, region: Result<Region>, tensor: Option<Value>) {
        match region {
            Ok(region) => self.list.push(Loan { region, is_flat: false, tensor }),
            Err(fault) => _ = self.fault.get_or_insert(fault),
        }
    }

    fn array<T: Element>(&mut self, first: *const T, shape: &[usize], strides: &[isize]) {
        let axes = shape.iter().zip(strides).map(|(&len, &stride)| Axis { len, stride }).collect();
        let region =
            Region { ty: T::TY, owner: Owner::Host, address: first.expose_provenance() as u64, axes };
        self.list.push(Loan { region, is_flat: false, tensor: None });
    }

    fn slice<T: Element>(&mut self, entries: *const [T]) {
        let (address, axes) =
            (entries.expose_provenance() as u64, smallvec![Axis { len: entries.len(), stride: 1 }]);
        let region = Region { ty: T::TY, owner: Owner::Host, address, axes };
        self.list.push(Loan { region, is_flat: true, tensor: None });
    }
}

impl VisitMember for Loans<'_> {
    fn visit<T: Element, const R: usize>(&mut self, member: &Tensor<T, R>) {
        let region = |shape: Vec<usize>| Region {
            ty: T::TY,
            owner: Owner::Tensor,
            address: 0,
            axes: row_major(shape.into_iter()),
        };
        self.push(member.shape().map(region), Some(member.value().clone()));
    }
}

/// Arrays to be read. It is public for `#[derive(State)]` alone.
pub trait Readable {
    /// Adds its arrays to the list.
    fn lend<'a>(&'a self, loans: &mut Loans<'a>);

    /// As [`std::hash::Hash::hash_slice`]: a slice of numbers is one array, and any other is a list.
    fn lend_slice<'a>(items: &'a [Self], loans: &mut Loans<'a>)
    where
        Self: Sized,
    {
        items.iter().for_each(|item| item.lend(loans));
    }
}

/// Arrays that can be written, given a mutable reference.
pub trait Writable {
    fn lend<'a>(&'a mut self, loans: &mut Loans<'a>);

    fn lend_slice<'a>(items: &'a mut [Self], loans: &mut Loans<'a>)
    where
        Self: Sized,
    {
        items.iter_mut().for_each(|item| item.lend(loans));
    }
}

/// Mutable references to [`Writable`]s, so that the caller still has the arrays after the call.
pub trait Borrowed {
    fn lend<'a>(&'a mut self, loans: &mut Loans<'a>);
}

/// Marks destinations whose nesting and element types are those of `Arrays`.
pub trait Receives<Arrays> {}

impl<T: Element> Readable for T {
    fn lend<'a>(&'a self, loans: &mut Loans<'a>) {
        loans.array(self, &[], &[]);
    }

    fn lend_slice<'a>(items: &'a [T], loans: &mut Loans<'a>) {
        loans.slice(items);
    }
}

impl<T: Element> Writable for T {
    fn lend<'a>(&'a mut self, loans: &mut Loans<'a>) {
        loans.array(std::ptr::from_mut(self), &[], &[]);
    }

    fn lend_slice<'a>(items: &'a mut [T], loans: &mut Loans<'a>) {
        loans.slice(std::ptr::from_mut(items));
    }
}

/// Each row holds for a type and for a reference to it. One rule for all references would overlap that for numbers.
macro_rules! readable {
    ($([$($generics:tt)*] $type:ty => |$x:pat_param, $loans:ident| $lend:expr;)*) => {$(
        impl<$($generics)*> Readable for $type {
            fn lend<'a>(&'a self, $loans: &mut Loans<'a>) {
                let $x = self;
                $lend
            }
        }
        impl<$($generics)*> Readable for &$type {
            fn lend<'a>(&'a self, loans: &mut Loans<'a>) {
                Readable::lend(&**self, loans);
            }
        }
    )*};
}
readable! {
    [] () => |(), _loans| ();
    [I: Readable] [I] => |x, loans| I::lend_slice(x, loans);
    [I: Readable] Vec<I> => |x, loans| I::lend_slice(x, loans);
    [I: Readable, const N: usize] [I; N] => |x, loans| I::lend_slice(x, loans);
    [T: Element, D: Dimension] ArrayRef<T, D> => |x, loans| loans.array(x.as_ptr(), x.shape(), x.strides());
    [T: Element, S: Data<Elem = T>, D: Dimension] ArrayBase<S, D, T> => |x, loans| Readable::lend(&**x, loans);
    [T: Element] GpuArray<T> => |x, loans| loans.push(x.region(), None);
    [T: Element, const R: usize] Tensor<T, R> => |x, loans| loans.state(x);
}

macro_rules! writable {
    ($([$($generics:tt)*] $type:ty => |$x:pat_param, $loans:ident| $lend:expr;)*) => {$(
        impl<$($generics)*> Writable for $type {
            fn lend<'a>(&'a mut self, $loans: &mut Loans<'a>) {
                let $x = self;
                $lend
            }
        }
    )*};
}
writable! {
    [] () => |(), _loans| ();
    [I: Writable] [I] => |x, loans| I::lend_slice(x, loans);
    [I: Writable] &mut [I] => |x, loans| I::lend_slice(x, loans);
    [I: Writable] Vec<I> => |x, loans| I::lend_slice(x, loans);
    [I: Writable, const N: usize] [I; N] => |x, loans| I::lend_slice(x, loans);
    [T: Element, D: Dimension] ArrayRef<T, D> => |x, loans| loans.array(x.as_mut_ptr(), x.shape(), x.strides());
    // This dereference gives an `ArcArray` storage of its own.
    [T: Element, S: DataMut<Elem = T>, D: Dimension] ArrayBase<S, D, T> => |x, loans| Writable::lend(&mut **x, loans);
    [T: Element] GpuArray<T> => |x, loans| {
        let refusal = || Error::new(ErrorKind::Argument, format!("{x:?} is lent by a tensor, so it cannot be written"));
        loans.push(if x.lender.is_some() { Err(refusal()) } else { x.region() }, None)
    };
}

impl<W: Writable + ?Sized> Borrowed for &mut W {
    fn lend<'a>(&'a mut self, loans: &mut Loans<'a>) {
        W::lend(self, loans);
    }
}

impl Borrowed for () {
    fn lend<'a>(&'a mut self, _: &mut Loans<'a>) {}
}

impl<B: Borrowed> Borrowed for Vec<B> {
    fn lend<'a>(&'a mut self, loans: &mut Loans<'a>) {
        self.iter_mut().for_each(|item| item.lend(loans));
    }
}

impl<B: Borrowed, const N: usize> Borrowed for [B; N] {
    fn lend<'a>(&'a mut self, loans: &mut Loans<'a>) {
        self.iter_mut().for_each(|item| item.lend(loans));
    }
}

impl<X, W: Receives<X> + ?Sized> Receives<X> for &mut W {}
impl Receives<()> for () {}
impl<T, S: DataMut<Elem = T>, D> Receives<ArrayD<T>> for ArrayBase<S, D, T> {}
impl<T, D> Receives<ArrayD<T>> for ArrayRef<T, D> {}
impl<T> Receives<ArrayD<T>> for GpuArray<T> {}
impl<T> Receives<ArrayD<T>> for [T] {}
impl<T> Receives<ArrayD<T>> for Vec<T> {}
impl<T, const N: usize> Receives<ArrayD<T>> for [T; N] {}
impl<X, W: Receives<X>> Receives<Vec<X>> for [W] {}
impl<X, W: Receives<X>> Receives<Vec<X>> for Vec<W> {}
impl<X, W: Receives<X>, const N: usize> Receives<Vec<X>> for [W; N] {}
impl<X, W: Receives<X>, const N: usize> Receives<[X; N]> for [W] {}
impl<X, W: Receives<X>, const N: usize> Receives<[X; N]> for Vec<W> {}
impl<X, W: Receives<X>, const N: usize> Receives<[X; N]> for [W; N] {}

macro_rules! tuples {
    () => {};
    ($x:ident $W:ident $X:ident $(, $xs:ident $Ws:ident $Xs:ident)*) => {
        tuples!(@one $x $W $X $(, $xs $Ws $Xs)*);
        tuples!($($xs $Ws $Xs),*);
    };
    (@one $($x:ident $W:ident $X:ident),*) => {
        readable!([$($W: Readable),*] ($($W,)*) => |($($x,)*), loans| { $($x.lend(loans);)* };);
        writable!([$($W: Writable),*] ($($W,)*) => |($($x,)*), loans| { $($x.lend(loans);)* };);
        impl<$($W: Borrowed),*> Borrowed for ($($W,)*) {
            fn lend<'a>(&'a mut self, loans: &mut Loans<'a>) {
                let ($($x,)*) = self;
                $($x.lend(loans);)*
            }
        }
        impl<$($X, $W: Receives<$X>),*> Receives<($($X,)*)> for ($($W,)*) {}
    };
}
tuples!(
    a W0 X0, b W1 X1, c W2 X2, d W3 X3, e W4 X4, f W5 X5, g W6 X6, h W7 X7, i W8 X8, j W9 X9, k W10 X10, l W11 X11
);
