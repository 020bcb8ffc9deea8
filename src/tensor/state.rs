//! States: tensors nested in tuples, arrays, vectors and structs, and the walks that flatten and rebuild them.

use ndarray::ArrayD;

use super::{Element, Tensor, Value};

/// Tensors that travel together: what a loop carries, a derivative is taken in, or an evaluation gives.
///
/// A state is a tensor, `()`, a tuple of up to 12 states, an array or a `Vec` of states, or a struct of states
/// with `#[derive(Clone, fusemat::State)]`. Its tensors are its *members*, and count in the order written.
///
/// ```
/// use fusemat::{Scalar, State, ndarray::array};
///
/// #[derive(Clone, State)]
/// struct Ball {
///     height: Scalar<f64>,
///     speed: Scalar<f64>,
/// }
///
/// let ball = Ball { height: Scalar::new(array![20.0, 30.0]), speed: Scalar::from(0.0) };
/// let ball = fusemat::repeat(3, ball, |_, b| Ball { height: &b.height + &b.speed, speed: &b.speed - 1.0 });
/// assert_eq!(ball.height.eval()?, array![17.0, 27.0].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
///
/// A plain number is no state, and the compiler says what to write in its place:
///
/// ```compile_fail,E0277
/// fusemat::repeat(3, 0.0, |_, x| x + 1.0);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a state",
    label = "a state is made of tensors",
    note = "a plain number becomes a tensor by `Scalar::from(number)`, and an array by `Vector::new(array)`",
    note = "tuples, arrays and `Vec`s of states are states, as is a struct with `#[derive(Clone, fusemat::State)]`"
)]
pub trait State: Members {
    /// The entries of its first tensor, in which a loop shows its count of steps. `f64` for `()`.
    type Element;
}

/// The walks over a state's members, each in the same order. It is public for `#[derive(State)]` alone.
///
/// Any crate can therefore implement it, and unsafe code may not rely on two walks agreeing.
pub trait Members: Sized {
    /// The same nesting, with an `ArrayD` for each tensor and a tuple for each struct.
    type Arrays;

    /// Shows each member to `visit`.
    fn visit_members(&self, visit: &mut impl VisitMember);

    /// The same nesting, with what `map` makes of each member.
    fn map_members(&self, map: &mut impl MapMember) -> Self;

    /// The same nesting, with the array that `source` has for each member.
    fn member_arrays(&self, source: &mut impl MemberArray) -> Self::Arrays;
}

/// A closure that is generic in the type of a member.
pub trait VisitMember {
    /// Looks at the next member.
    fn visit<T: Element, const R: usize>(&mut self, member: &Tensor<T, R>);

    /// Hears the length of a `Vec`, before its members.
    fn length(&mut self, _length: usize) {}
}

/// As [`VisitMember`], and gives a tensor.
pub trait MapMember {
    /// Replaces the next member.
    fn map<T: Element, const R: usize>(&mut self, member: &Tensor<T, R>) -> Tensor<T, R>;
}

/// As [`VisitMember`], and gives an array.
pub trait MemberArray {
    /// The array of the next member.
    fn array<T: Element, const R: usize>(&mut self, member: &Tensor<T, R>) -> ArrayD<T>;
}

/// The members of a state, in order.
pub(crate) fn members(state: &impl Members) -> Vec<Value> {
    struct Collect(Vec<Value>);
    impl VisitMember for Collect {
        fn visit<T: Element, const R: usize>(&mut self, member: &Tensor<T, R>) {
            self.0.push(member.value.clone());
        }
    }
    let mut collect = Collect(Vec::new());
    state.visit_members(&mut collect);
    collect.0
}

/// A state that is nested as `like` is, and has these members.
pub(crate) fn with_members<S: Members>(like: &S, values: impl IntoIterator<Item = Value>) -> S {
    struct Replace<I>(I);
    impl<I: Iterator<Item = Value>> MapMember for Replace<I> {
        fn map<T: Element, const R: usize>(&mut self, _: &Tensor<T, R>) -> Tensor<T, R> {
            self.0.next().expect("a state has a value for each member").typed()
        }
    }
    like.map_members(&mut Replace(values.into_iter()))
}

/// The lengths of a state's `Vec`s. Two states of one type are nested alike if these are equal.
pub(crate) fn lengths(state: &impl Members) -> Vec<usize> {
    struct Collect(Vec<usize>);
    impl VisitMember for Collect {
        fn visit<T: Element, const R: usize>(&mut self, _: &Tensor<T, R>) {}

        fn length(&mut self, length: usize) {
            self.0.push(length);
        }
    }
    let mut collect = Collect(Vec::new());
    state.visit_members(&mut collect);
    collect.0
}

impl<T: Element, const R: usize> State for Tensor<T, R> {
    type Element = T;
}

impl<T: Element, const R: usize> Members for Tensor<T, R> {
    type Arrays = ArrayD<T>;

    fn visit_members(&self, visit: &mut impl VisitMember) {
        visit.visit(self);
    }

    fn map_members(&self, map: &mut impl MapMember) -> Self {
        map.map(self)
    }

    fn member_arrays(&self, source: &mut impl MemberArray) -> ArrayD<T> {
        source.array(self)
    }
}

impl State for () {
    type Element = f64;
}

impl Members for () {
    type Arrays = ();

    fn visit_members(&self, _: &mut impl VisitMember) {}

    fn map_members(&self, _: &mut impl MapMember) {}

    fn member_arrays(&self, _: &mut impl MemberArray) {}
}

impl<S: State, const N: usize> State for [S; N] {
    type Element = S::Element;
}

impl<S: State, const N: usize> Members for [S; N] {
    type Arrays = [S::Arrays; N];

    fn visit_members(&self, visit: &mut impl VisitMember) {
        self.iter().for_each(|part| part.visit_members(visit));
    }

    fn map_members(&self, map: &mut impl MapMember) -> Self {
        std::array::from_fn(|k| self[k].map_members(map))
    }

    fn member_arrays(&self, source: &mut impl MemberArray) -> Self::Arrays {
        std::array::from_fn(|k| self[k].member_arrays(source))
    }
}

impl<S: State> State for Vec<S> {
    type Element = S::Element;
}

impl<S: State> Members for Vec<S> {
    type Arrays = Vec<S::Arrays>;

    fn visit_members(&self, visit: &mut impl VisitMember) {
        visit.length(self.len());
        self.iter().for_each(|part| part.visit_members(visit));
    }

    fn map_members(&self, map: &mut impl MapMember) -> Self {
        self.iter().map(|part| part.map_members(map)).collect()
    }

    fn member_arrays(&self, source: &mut impl MemberArray) -> Self::Arrays {
        self.iter().map(|part| part.member_arrays(source)).collect()
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $First:ident $(, $rest:ident $Rest:ident)*) => {
        impl<$First: State, $($Rest: State),*> State for ($First, $($Rest),*) {
            type Element = $First::Element;
        }

        impl<$First: State, $($Rest: State),*> Members for ($First, $($Rest),*) {
            type Arrays = ($First::Arrays, $($Rest::Arrays),*);

            fn visit_members(&self, visit: &mut impl VisitMember) {
                let ($first, $($rest),*) = self;
                $first.visit_members(visit);
                $($rest.visit_members(visit);)*
            }

            fn map_members(&self, map: &mut impl MapMember) -> Self {
                let ($first, $($rest),*) = self;
                ($first.map_members(map), $($rest.map_members(map)),*)
            }

            fn member_arrays(&self, source: &mut impl MemberArray) -> Self::Arrays {
                let ($first, $($rest),*) = self;
                ($first.member_arrays(source), $($rest.member_arrays(source)),*)
            }
        }
        tuples!($($rest $Rest),*);
    };
}
tuples!(a A, b B, c C, d D, e E, f F, g G, h H, i I, j J, k K, l L);
