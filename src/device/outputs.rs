//! What can be evaluated together, and the arrays that it can be written to.

use std::mem::MaybeUninit;
use std::slice;
use std::sync::Arc;

use ndarray::{ArrayBase, ArrayD, ArrayRef, ArrayViewMutD, DataMut, Dimension};
use smallvec::SmallVec;

use super::Status;
use crate::graph::Node;
use crate::runtime::host::{out_of_memory, prefer_huge_pages};
use crate::tensor::Value;
use crate::{Element, Error, ErrorKind, Result, Tensor};

pub(super) type Nodes = SmallVec<[Arc<Node>; 2]>;
type Region<'a> = &'a mut [MaybeUninit<u8>];

/// A `&Tensor`, or a tuple of up to 8 of them, which are planned and run together.
pub trait Outputs: sealed::Outputs {}

impl<O: sealed::Outputs> Outputs for O {}

/// A `&mut` array or mutable view for each of the outputs `O`, with its shape and any strides.
pub trait Destinations<O>: sealed::Destinations<O> {}

impl<O, D: sealed::Destinations<O>> Destinations<O> for D {}

/// The outputs' nodes, or the first of their mistakes.
pub(super) fn nodes(outputs: &impl Outputs) -> Result<Nodes> {
    outputs.values().map(|value| value.node().cloned()).collect()
}

mod sealed {
    use super::*;

    pub trait Outputs {
        /// An `ArrayD`, or a tuple of them.
        type Arrays;
        /// A tensor, or a tuple of them.
        type Tensors;

        /// Generic code can call this, so it gives no nodes, whose types could be edited.
        fn values(&self) -> impl Iterator<Item = &Value>;

        fn tensors(values: impl Iterator<Item = Value>) -> Self::Tensors;

        /// # Safety
        /// Unless it fails, `fill` must write every entry of every region with a valid value.
        unsafe fn fresh(
            &self,
            fill: impl FnOnce(&mut [Region]) -> Result<Status>,
        ) -> Result<(Self::Arrays, Status)>;
    }

    pub trait Destinations<O> {
        /// # Safety
        /// As for [`Outputs::fresh`], and `fill` may never write an invalid value.
        unsafe fn write(
            self,
            outputs: &O,
            fill: impl FnOnce(&mut [Region]) -> Result<Status>,
        ) -> Result<Status>;
    }

    pub trait Writable<T> {
        fn view(&mut self) -> ArrayViewMutD<'_, T>;
    }
}
use sealed::Writable;

impl<T, S: DataMut<Elem = T>, D: Dimension> Writable<T> for ArrayBase<S, D> {
    fn view(&mut self) -> ArrayViewMutD<'_, T> {
        self.view_mut().into_dyn()
    }
}

impl<T, D: Dimension> Writable<T> for ArrayRef<T, D> {
    fn view(&mut self) -> ArrayViewMutD<'_, T> {
        self.view_mut().into_dyn()
    }
}

/// An array that has not been written yet.
struct Fresh<T> {
    entries: Vec<T>,
    len: usize,
    shape: Vec<usize>,
}

impl<T: Element> Fresh<T> {
    fn new(shape: Vec<usize>) -> Result<Fresh<T>> {
        let len = shape.iter().fold(1usize, |len, side| len.saturating_mul(*side));
        let mut entries = Vec::new();
        entries.try_reserve_exact(len).map_err(|_| out_of_memory(len.saturating_mul(size_of::<T>())))?;
        let mut fresh = Fresh { entries, len, shape };
        prefer_huge_pages(fresh.region());
        Ok(fresh)
    }

    fn region(&mut self) -> Region<'_> {
        // SAFETY: the vector has room for `len` entries.
        unsafe { slice::from_raw_parts_mut(self.entries.as_mut_ptr().cast(), self.len * size_of::<T>()) }
    }

    /// # Safety
    /// The region must have been written.
    unsafe fn into_array(mut self) -> Result<ArrayD<T>> {
        // SAFETY: by this function's contract.
        unsafe { self.entries.set_len(self.len) };
        ArrayD::from_shape_vec(self.shape, self.entries).map_err(|fault| Error::new(ErrorKind::Limit, fault))
    }
}

/// The caller's array, and a row-major stand-in if it is not row-major itself.
struct Target<'a, T> {
    view: ArrayViewMutD<'a, T>,
    stand_in: Option<Fresh<T>>,
}

impl<'a, T: Element> Target<'a, T> {
    fn new(view: ArrayViewMutD<'a, T>, shape: Vec<usize>) -> Result<Self> {
        if view.shape() != shape {
            let message = format!(
                "a result of shape {shape:?} cannot be written to an array of shape {:?}",
                view.shape()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let stand_in = (!view.is_standard_layout()).then(|| Fresh::new(shape)).transpose()?;
        Ok(Target { view, stand_in })
    }

    fn region(&mut self) -> Region<'_> {
        match &mut self.stand_in {
            Some(fresh) => fresh.region(),
            // SAFETY: a row-major view is one block, and is borrowed mutably.
            None => unsafe {
                slice::from_raw_parts_mut(self.view.as_mut_ptr().cast(), self.view.len() * size_of::<T>())
            },
        }
    }

    /// # Safety
    /// The region must have been written.
    unsafe fn finish(mut self) -> Result<()> {
        if let Some(fresh) = self.stand_in {
            // SAFETY: by this function's contract.
            self.view.assign(&unsafe { fresh.into_array() }?);
        }
        Ok(())
    }
}

/// Implements the traits for one shape of outputs. With `$comma` it is a tuple, and without, a lone tensor.
macro_rules! outputs {
    ($($x:ident $a:ident: $T:ident $R:ident $A:ident $([$comma:tt])?)+) => {
        #[allow(unused_parens)]
        impl<$($T: Element, const $R: usize),+> sealed::Outputs for ($(&Tensor<$T, $R> $($comma)?)+) {
            type Arrays = ($(ArrayD<$T> $($comma)?)+);
            type Tensors = ($(Tensor<$T, $R> $($comma)?)+);

            fn values(&self) -> impl Iterator<Item = &Value> {
                let ($($x $($comma)?)+) = self;
                [$($x.value()),+].into_iter()
            }

            fn tensors(mut values: impl Iterator<Item = Value>) -> Self::Tensors {
                ($(values.next().expect("each output has a value").typed::<$T, $R>() $($comma)?)+)
            }

            unsafe fn fresh(&self, fill: impl FnOnce(&mut [Region]) -> Result<Status>) -> Result<(Self::Arrays, Status)> {
                let ($($x $($comma)?)+) = self;
                $(let mut $a = Fresh::<$T>::new($x.shape()?)?;)+
                let status = fill(&mut [$($a.region()),+])?;
                // SAFETY: `fill` has succeeded.
                Ok((unsafe { ($($a.into_array()? $($comma)?)+) }, status))
            }
        }

        #[allow(unused_parens)]
        impl<$($T: Element, const $R: usize, $A: Writable<$T> + ?Sized),+> sealed::Destinations<($(&Tensor<$T, $R> $($comma)?)+)>
            for ($(&mut $A $($comma)?)+)
        {
            unsafe fn write(
                self,
                outputs: &($(&Tensor<$T, $R> $($comma)?)+),
                fill: impl FnOnce(&mut [Region]) -> Result<Status>,
            ) -> Result<Status> {
                let (($($x $($comma)?)+), ($($a $($comma)?)+)) = (outputs, self);
                $(let mut $a = Target::new($a.view(), $x.shape()?)?;)+
                let status = fill(&mut [$($a.region()),+])?;
                // SAFETY: `fill` has succeeded.
                unsafe { $($a.finish()?;)+ }
                Ok(status)
            }
        }
    };
}

macro_rules! tuples {
    () => {};
    ($x:ident $a:ident: $T:ident $R:ident $A:ident $(, $xs:ident $arrays:ident: $Ts:ident $Rs:ident $As:ident)*) => {
        outputs!($x $a: $T $R $A [,] $($xs $arrays: $Ts $Rs $As [,])*);
        tuples!($($xs $arrays: $Ts $Rs $As),*);
    };
}

outputs!(x a: T R A);
tuples!(
    x0 a0: T0 R0 A0, x1 a1: T1 R1 A1, x2 a2: T2 R2 A2, x3 a3: T3 R3 A3,
    x4 a4: T4 R4 A4, x5 a5: T5 R5 A5, x6 a6: T6 R6 A6, x7 a7: T7 R7 A7
);
