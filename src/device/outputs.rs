//! What can be evaluated together, and the arrays that it can be written to.

use std::any::Any;
use std::slice;
use std::sync::Arc;

use ndarray::ArrayD;
use smallvec::SmallVec;

use super::loans::{Borrowed, Loans, Receives};
use super::region::{Owner, Region, row_major};
use crate::graph::{Node, Ty};
use crate::runtime::host::{out_of_memory, prefer_huge_pages};
use crate::tensor::Value;
use crate::tensor::state::{MapMember, MemberArray, VisitMember};
use crate::{Element, Error, ErrorKind, Result, State, Tensor};

pub(super) type Nodes = SmallVec<[Arc<Node>; 2]>;

/// A `&Tensor` or a reference to any other [`State`], or a tuple of up to 12 of those. All their tensors are planned
/// and run together, and count in the order written.
///
/// Results nest in the same way, with a tuple of its fields' arrays for a struct.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be evaluated as it is",
    label = "expected a reference to a tensor or a state, or a tuple of those",
    note = "outputs are borrowed: write `&x`, `&(a + b)` or `(&x, &y)`"
)]
pub trait Outputs: sealed::Outputs {}

#[diagnostic::do_not_recommend]
impl<O: sealed::Outputs> Outputs for O {}

/// Somewhere to write each of the outputs `O`, or those of a [`Function`](crate::Function).
///
/// For one tensor it is a `&mut` to an array or a mutable view of its shape and any strides, to a row-major slice or
/// `Vec`, or to a [`GpuArray`](crate::GpuArray). For several it is a tuple, an array or a `Vec` of such references,
/// or a `&mut` to one that holds the arrays themselves.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot take the results of `{O}`",
    label = "expected a `&mut` array, view or slice for each output, of its element type",
    note = "destinations are borrowed mutably: write `&mut array` or `(&mut first, &mut second)`"
)]
pub trait Destinations<O>: sealed::Destinations<O> {}

#[diagnostic::do_not_recommend]
impl<O, D: sealed::Destinations<O>> Destinations<O> for D {}

pub(super) mod sealed {
    use super::*;

    /// The walks of a state. They may be a user's, so nothing unsafe relies on two of them agreeing.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be evaluated as it is",
        label = "expected a reference to a tensor or a state, or a tuple of those",
        note = "outputs are borrowed: write `&x`, `&(a + b)` or `(&x, &y)`"
    )]
    pub trait Outputs {
        /// The same nesting, with an `ArrayD` for each tensor.
        type Arrays;
        /// The same nesting, with each state by value.
        type Tensors;

        fn visit(&self, visit: &mut impl VisitMember);
        fn map(&self, map: &mut impl MapMember) -> Self::Tensors;
        fn arrays(&self, source: &mut impl MemberArray) -> Self::Arrays;
    }

    pub trait Destinations<O> {
        fn lend_all<'a>(&'a mut self, loans: &mut Loans<'a>);
    }
}

impl<O: sealed::Outputs, D: Borrowed + Receives<O::Arrays>> sealed::Destinations<O> for D {
    fn lend_all<'a>(&'a mut self, loans: &mut Loans<'a>) {
        self.lend(loans);
    }
}

impl<S: State> sealed::Outputs for &S {
    type Arrays = S::Arrays;
    type Tensors = S;

    fn visit(&self, visit: &mut impl VisitMember) {
        self.visit_members(visit);
    }

    fn map(&self, map: &mut impl MapMember) -> S {
        self.map_members(map)
    }

    fn arrays(&self, source: &mut impl MemberArray) -> S::Arrays {
        self.member_arrays(source)
    }
}

macro_rules! tuples {
    () => {};
    ($x:ident $O:ident $(, $xs:ident $Os:ident)*) => {
        tuples!(@one $x $O $(, $xs $Os)*);
        tuples!($($xs $Os),*);
    };
    (@one $($x:ident $O:ident),*) => {
        #[diagnostic::do_not_recommend]
        impl<$($O: sealed::Outputs),*> sealed::Outputs for ($($O,)*) {
            type Arrays = ($($O::Arrays,)*);
            type Tensors = ($($O::Tensors,)*);

            fn visit(&self, visit: &mut impl VisitMember) {
                let ($($x,)*) = self;
                $($x.visit(visit);)*
            }

            fn map(&self, map: &mut impl MapMember) -> Self::Tensors {
                let ($($x,)*) = self;
                ($($x.map(map),)*)
            }

            fn arrays(&self, source: &mut impl MemberArray) -> Self::Arrays {
                let ($($x,)*) = self;
                ($($x.arrays(source),)*)
            }
        }
    };
}
tuples!(a O0, b O1, c O2, d O3, e O4, f O5, g O6, h O7, i O8, j O9, k O10, l O11);

pub(super) fn values(outputs: &impl Outputs) -> SmallVec<[Value; 2]> {
    struct Collect(SmallVec<[Value; 2]>);
    impl VisitMember for Collect {
        fn visit<T: Element, const R: usize>(&mut self, member: &Tensor<T, R>) {
            self.0.push(member.value().clone());
        }
    }
    let mut collect = Collect(SmallVec::new());
    outputs.visit(&mut collect);
    collect.0
}

/// The nodes, or the first of their mistakes.
pub(super) fn nodes(values: &[Value]) -> Result<Nodes> {
    values.iter().map(|value| value.node().cloned()).collect()
}

/// Tensors that nest as the outputs do, with these values.
pub(super) fn tensors<O: Outputs>(outputs: &O, values: impl Iterator<Item = Value>) -> O::Tensors {
    struct Replace<I>(I);
    impl<I: Iterator<Item = Value>> MapMember for Replace<I> {
        fn map<T: Element, const R: usize>(&mut self, _: &Tensor<T, R>) -> Tensor<T, R> {
            self.0.next().expect("each output has a value").typed()
        }
    }
    outputs.map(&mut Replace(values))
}

/// An array for each output, none of which has been written yet.
#[derive(Default)]
pub(super) struct Fresh {
    pub values: SmallVec<[Value; 2]>,
    pub regions: SmallVec<[Region; 2]>,
    /// For each output, an empty `Vec` of its element type with room for its entries.
    rooms: SmallVec<[Box<dyn Any>; 2]>,
    fault: Option<Error>,
}

impl Fresh {
    pub fn new(outputs: &impl Outputs) -> Result<Fresh> {
        let mut fresh = Fresh::default();
        outputs.visit(&mut fresh);
        fresh.fault.take().map_or(Ok(fresh), Err)
    }

    fn add<T: Element>(&mut self, value: &Value) -> Result<()> {
        let shape = value.shape()?;
        // As ndarray requires, even of an empty array.
        let reach = shape.iter().try_fold(1isize, |len, side| len.checked_mul(*side.max(&1) as isize));
        let (len, mut room) = (shape.iter().product::<usize>(), Vec::<T>::new());
        if reach.is_none() || room.try_reserve_exact(len).is_err() {
            return Err(out_of_memory(len.saturating_mul(size_of::<T>())));
        }
        // SAFETY: the vector has room for `len` entries.
        prefer_huge_pages(unsafe {
            slice::from_raw_parts_mut(room.as_mut_ptr().cast(), len * size_of::<T>())
        });
        let (address, axes) = (room.as_mut_ptr().expose_provenance() as u64, row_major(shape.into_iter()));
        self.regions.push(Region { ty: T::TY, owner: Owner::Host, address, axes });
        self.values.push(value.clone());
        self.rooms.push(Box::new(room));
        Ok(())
    }

    /// # Safety
    /// Each region must have been written with valid values.
    pub unsafe fn into_arrays<O: Outputs>(self, outputs: &O) -> O::Arrays {
        struct Written<I>(I);
        impl<I: Iterator<Item = (Box<dyn Any>, Region)>> MemberArray for Written<I> {
            fn array<T: Element, const R: usize>(&mut self, _: &Tensor<T, R>) -> ArrayD<T> {
                let (room, region) = self.0.next().expect("each output has an array");
                let mut entries = *room.downcast::<Vec<T>>().expect("a state's walks agree");
                // SAFETY: by the contract of `into_arrays`.
                unsafe { entries.set_len(region.shape().product()) };
                let shape: SmallVec<[usize; 4]> = region.shape().collect();
                ArrayD::from_shape_vec(&shape[..], entries).expect("the shape was checked")
            }
        }
        outputs.arrays(&mut Written(self.rooms.into_iter().zip(self.regions)))
    }
}

impl VisitMember for Fresh {
    fn visit<T: Element, const R: usize>(&mut self, member: &Tensor<T, R>) {
        if self.fault.is_none() {
            self.fault = self.add::<T>(member.value()).err();
        }
    }
}

/// The regions of the destinations of outputs with these types and shapes, if they all fit.
pub(super) fn regions<Shape: Iterator<Item = usize> + Clone>(
    loans: &mut Loans,
    outputs: impl ExactSizeIterator<Item = (Ty, Shape)>,
) -> Result<SmallVec<[Region; 2]>> {
    let pairs = loans.expect(outputs.len(), "destinations")?.iter_mut().zip(outputs).enumerate();
    let mut regions = SmallVec::new();
    for (position, (loan, (ty, shape))) in pairs {
        let refuse = |(kind, fault): (ErrorKind, String)| {
            Error::new(kind, format!("output {position} cannot be written to its destination, which {fault}"))
        };
        loan.conform(ty, shape).map_err(refuse)?;
        regions.push(loan.region.clone());
    }
    Ok(regions)
}
