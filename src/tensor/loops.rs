//! Loops. The closures are traced with stand-ins for the state, and never run per step.

use std::iter;

use super::state::{lengths, members, with_members};
use super::trace::{Batches, Results, Tracer, types_of};
use super::{Call, Field, Real, Scalar, State, Value};
use crate::ErrorKind;
use crate::graph::{Binary, Course, MAX_SIDE, Op, Ty, Type};

/// The state after `count` steps of `body`, which is given the step's number, from 0, and the state.
///
/// Work that does not depend on the state, such as a factorisation, is done once. When a system fits on chip
/// the whole loop is one kernel. Every member of the result takes on the batch of the whole body.
///
/// ```
/// use fusemat::{Scalar, ndarray::array};
///
/// let x = Scalar::new(array![1.0, 2.0]);
/// let x = fusemat::repeat(3, x, |step, x| x * 10.0 + step);
/// assert_eq!(x.eval()?, array![1012.0, 2012.0].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
#[track_caller]
pub fn repeat<T: Field, S: State<Element = T>>(
    count: usize,
    initial: S,
    mut body: impl FnMut(&Scalar<T::Part>, &S) -> S,
) -> S {
    let start = members(&initial);
    let shown: Vec<&Value> = start.iter().collect();
    let call = Call::new("repeat", &shown);
    let first = [&start[..], &[counter(call, T::TY.real(), count)]].concat();
    let last = run(call, count, Course::Forward, first, &mut |carried| {
        let (step, state) = carried.split_last().expect("the counter is a member");
        let next = body(&counted(call, step), &with_members(&initial, state.iter().cloned()));
        Ok([members_of_next(call, &initial, &next)?, vec![incremented(call, step)]].concat())
    });
    match last {
        Ok(last) => with_members(&initial, last),
        Err(mistake) => with_members(&initial, iter::repeat(mistake)),
    }
}

/// Applies `body` to each system until `done` holds for it, and gives the state and the steps that each took.
///
/// `done` is tested before every step. A system stops after `max_steps` at the latest, which is no failure, and
/// one that has stopped neither changes nor fails. One whose `done` has failed stops, and fails in all its members.
/// All else is as in [`repeat`].
///
/// ```
/// use fusemat::{Scalar, ndarray::array};
///
/// let x = Scalar::new(array![1.0, 20.0, 1000.0]);
/// let (x, steps) = fusemat::iterate(4, x, |x| x.lt(10.0), |x| x / 2.0);
/// assert_eq!(x.eval()?, array![1.0, 5.0, 62.5].into_dyn());
/// assert_eq!(steps.eval()?, array![0.0, 2.0, 4.0].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
#[track_caller]
pub fn iterate<T: Field, S: State<Element = T>>(
    max_steps: usize,
    initial: S,
    mut done: impl FnMut(&S) -> Scalar<bool>,
    mut body: impl FnMut(&S) -> S,
) -> (S, Scalar<T::Part>) {
    let start = members(&initial);
    let shown: Vec<&Value> = start.iter().collect();
    let (call, max_steps) = (Call::new("iterate", &shown), max_steps.min(MAX_SIDE));
    let select = |mask: &Value, then: &Value, otherwise: &Value| {
        call.step(Op::Select { whole: true }, &[mask, then, otherwise])
    };
    // The test is carried as part of the state, so that it shares work and kernels with the step before it.
    let stopped = call.number(Ty::Bool, 0.0);
    let first = [&[(!done(&initial)).value][..], &start, &[counter(call, T::TY.real(), max_steps)]].concat();
    let last = run(call, max_steps, Course::WhileActive, first, &mut |carried| {
        let [active, state @ .., steps] = carried else {
            unreachable!("the mask and the counter are members")
        };
        let next = body(&with_members(&initial, state.iter().cloned()));
        let frozen = |(next, before): (Value, &Value)| match (next.node(), before.node()) {
            // A change of shape is the loop's mistake to report, and a select would hide or misname it.
            (Ok(a), Ok(b)) if a.ty.core.densified() != b.ty.core.densified() => next,
            _ => select(active, &next, before).with_rank(next.rank),
        };
        let state = members_of_next(call, &initial, &next)?.into_iter().zip(state).map(frozen).collect();
        let active_next = select(active, &(!done(&next)).value, &stopped);
        Ok([vec![active_next], state, vec![select(active, &incremented(call, steps), steps)]].concat())
    });
    match last.as_deref() {
        Ok([active, state @ .., steps]) => {
            // The last test decides no step, but its failures count all the same.
            let tested = |member: &Value| select(active, member, member);
            (with_members(&initial, state.iter().map(tested)), counted(call, &tested(steps)))
        }
        Ok(_) => unreachable!("the mask and the counter are members"),
        Err(mistake) => (with_members(&initial, iter::repeat(mistake.clone())), mistake.clone().typed()),
    }
}

/// A count of no steps, in a type that holds every whole number up to `most`: `real` if it does, which spares
/// each step a conversion.
fn counter(call: Call, real: Ty, most: usize) -> Value {
    let is_exact = real == Ty::F64 || most <= 1 << f32::MANTISSA_DIGITS;
    call.number(if is_exact { real } else { Ty::Int }, 0.0)
}

fn incremented(call: Call, counter: &Value) -> Value {
    let ty = counter.node().map_or(Ty::Int, |node| node.ty.core.ty);
    call.step(Op::Binary(Binary::Add), &[counter, &call.number(ty, 1.0)])
}

/// The count as the user sees it, rounded once.
fn counted<T: Real>(call: Call, counter: &Value) -> Scalar<T> {
    let is_real = counter.node().is_ok_and(|node| node.ty.core.ty == T::TY);
    if is_real { counter.clone() } else { call.step(Op::Cast(T::TY), &[counter]) }.typed()
}

/// The members of a next state, which must be nested as the first is.
pub(super) fn members_of_next<S: State>(call: Call, first: &S, next: &S) -> Result<Vec<Value>, Value> {
    match lengths(next) == lengths(first) {
        true => Ok(members(next)),
        false => Err(call.mistake(ErrorKind::Shape, "the body changes the length of a `Vec` in its state")),
    }
}

type Step<'a> = &'a mut dyn FnMut(&[Value]) -> Result<Vec<Value>, Value>;

/// The members after the loop, all of one batch.
///
/// Members are broadcast to that batch from the start, unless a step could tell. Then the first steps are unrolled
/// for as long as they widen a member, and each member keeps its own batch through the rest.
fn run(
    call: Call,
    steps: usize,
    course: Course,
    mut state: Vec<Value>,
    step: Step,
) -> Result<Vec<Value>, Value> {
    let mut tracer = Tracer { call, steps, course, batches: Batches::Common };
    let last = loop {
        let body = &mut |_, members: &[Value]| Ok(Results { members: step(members)?, emitted: Vec::new() });
        match tracer.run(&state, body)? {
            Some(results) => break results.members,
            None if tracer.batches == Batches::Common => tracer.batches = Batches::Own,
            None if tracer.steps == 0 => break state,
            None => (state, tracer.steps) = (step(&state)?, tracer.steps - 1),
        }
    };
    let types = types_of(&last)?;
    let batch = Type::broadcast(&types)
        .ok_or_else(|| call.mistake(ErrorKind::Shape, "the batch axes of the state do not broadcast"))?;
    let common = |(value, ty): (&Value, Type)| value.conformed(call, &Type { batch: batch.clone(), ..ty });
    Ok(last.iter().zip(types).map(common).collect())
}
