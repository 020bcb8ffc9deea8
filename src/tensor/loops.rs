//! Loops. The closures are traced with stand-ins for the state, and never run per step.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use super::state::{lengths, members, with_members};
use super::{Call, Real, Scalar, State, Value};
use crate::ErrorKind;
use crate::graph::{Binary, Extent, MAX_SIDE, Op, Type};

/// A state's batch and bands only widen, and settle after a trace or two unless the body adds axes for ever.
const TRACES: usize = 6;
/// The most loops inside each other. Tracing, planning and running all recurse to that depth.
const MAX_NESTING: usize = 32;

thread_local! {
    /// The bodies that this thread is tracing.
    static NESTING: Cell<usize> = const { Cell::new(0) };
}

/// Counts as one of them until it is dropped, so that a body that panics leaves the count right.
struct Nested;

impl Nested {
    fn enter() -> Option<Nested> {
        (NESTING.get() < MAX_NESTING).then(|| {
            NESTING.set(NESTING.get() + 1);
            Nested
        })
    }
}

impl Drop for Nested {
    fn drop(&mut self) {
        NESTING.set(NESTING.get() - 1);
    }
}

/// The state after `count` steps of `body`, which is given the step's number, from 0, and the state.
///
/// Work that does not depend on the state, such as a factorisation, is done once. When a system fits on chip
/// the whole loop is one kernel. Every member of the state takes on the batch of the whole body.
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
pub fn repeat<T: Real, S: State<Element = T>>(
    count: usize,
    initial: S,
    mut body: impl FnMut(&Scalar<T>, &S) -> S,
) -> S {
    let initial = (initial, Scalar::<T>::filled("repeat", 0.0, 1, 1));
    trace("repeat", (count, false), initial, |(state, step)| {
        (body(step, state), step.with_number("repeat", Binary::Add, 1.0))
    })
    .0
}

/// Applies `body` to each system until `done` holds for it, and gives the state and the steps that each took.
///
/// `done` is tested before every step. A system stops after `max_steps` at the latest, which is no failure, and
/// one that has stopped neither changes nor fails. All else is as in [`repeat`].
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
pub fn iterate<T: Real, S: State<Element = T>>(
    max_steps: usize,
    initial: S,
    mut done: impl FnMut(&S) -> Scalar<bool>,
    mut body: impl FnMut(&S) -> S,
) -> (S, Scalar<T>) {
    // The test is carried as part of the state, so that it shares work and kernels with the step before it.
    let call = Call::new("iterate", &[]);
    let stopped = Scalar::<bool>::filled("iterate", 0.0, 1, 1);
    let initial = (!done(&initial), initial, Scalar::<T>::filled("iterate", 0.0, 1, 1));
    let (active, state, steps) =
        trace("iterate", (max_steps.min(MAX_SIDE), true), initial, |(active, state, steps)| {
            let (before, next) = (members(state), body(state));
            let frozen = |(next, before): (Value, &Value)| match (next.node(), before.node()) {
                // A change of shape is the loop's mistake to report, and a select would hide or misname it.
                (Ok(a), Ok(b)) if (a.ty.core.rows, a.ty.core.cols) != (b.ty.core.rows, b.ty.core.cols) => {
                    next.clone()
                }
                _ => call.step(Op::Select { whole: true }, &[&active.value, &next, before]),
            };
            let state = match lengths(&next) == lengths(state) {
                true => with_members(state, members(&next).into_iter().zip(&before).map(frozen)),
                false => return (active.clone(), next, steps.clone()),
            };
            let counted: Scalar<T> = steps.with_number("iterate", Binary::Add, 1.0);
            (active.select(!done(&next), &stopped), state, active.select(counted, steps))
        });
    // The last test decides no step, but its failures count all the same.
    let tested = |member: Value| call.step(Op::Select { whole: true }, &[&active.value, &member, &member]);
    let result = (state, steps);
    with_members(&result, members(&result).into_iter().map(tested))
}

#[track_caller]
fn trace<S: State>(
    name: &'static str,
    (steps, exits): (usize, bool),
    start: S,
    mut body: impl FnMut(&S) -> S,
) -> S {
    static LOOPS: AtomicU64 = AtomicU64::new(0);
    let initial = members(&start);
    // Errors show the user's members, and not the mask and the counter around them.
    let shown: Vec<&Value> = initial[usize::from(exits)..initial.len() - 1].iter().collect();
    let call = Call::new(name, &shown);
    let fail = |mistake: Value| with_members(&start, std::iter::repeat(mistake));
    if steps > MAX_SIDE {
        return fail(call.mistake(ErrorKind::Limit, format!("a loop may have at most {MAX_SIDE} steps")));
    }
    let Some(_nested) = Nested::enter() else {
        return fail(call.mistake(ErrorKind::Limit, format!("loops may nest at most {MAX_NESTING} deep")));
    };

    let mut types = match widen(call, &initial, &initial) {
        Ok(types) => types,
        Err(mistake) => return fail(mistake),
    };
    for _ in 0..TRACES {
        let id = LOOPS.fetch_add(1, Ordering::Relaxed);
        let stand_in =
            |(index, ty): (usize, &Type)| call.step(Op::State { id, index, ty: Box::new(ty.clone()) }, &[]);
        let states = with_members(&start, types.iter().enumerate().map(stand_in));
        let next = body(&states);
        if lengths(&next) != lengths(&start) {
            return fail(
                call.mistake(ErrorKind::Shape, "the body changes the length of a `Vec` in its state"),
            );
        }
        let next = members(&next);
        match widen(call, &members(&states), &next) {
            Err(mistake) => return fail(mistake),
            Ok(wider) if wider != types => types = wider,
            Ok(_) => {
                let operands: Vec<Value> = initial
                    .iter()
                    .chain(&next)
                    .zip(types.iter().cycle())
                    .map(|(value, ty)| conform(call, value, ty))
                    .collect();
                let tuple = call.step(
                    Op::Loop { id, steps: Extent::Fixed(steps), exits },
                    &operands.iter().collect::<Vec<_>>(),
                );
                return with_members(
                    &start,
                    types
                        .iter()
                        .enumerate()
                        .map(|(index, ty)| call.step(Op::Project { index, core: ty.core }, &[&tuple])),
                );
            }
        }
    }
    fail(call.mistake(ErrorKind::Shape, "the body keeps adding batch axes to its state"))
}

/// The types that hold each member both before and after a step: one batch, and a band only if it is kept.
fn widen(call: Call, before: &[Value], after: &[Value]) -> Result<Vec<Type>, Value> {
    let type_of = |value: &Value| value.node().map(|node| node.ty.clone()).map_err(|_| value.clone());
    let types: Vec<Type> = before.iter().chain(after).map(type_of).collect::<Result<_, _>>()?;
    let batch = Type::broadcast(&types).ok_or_else(|| {
        call.mistake(ErrorKind::Shape, "the batch axes of the state and the body do not broadcast")
    })?;
    let member = |k: usize| match (types[k].core, types[before.len() + k].core) {
        (old, new) if old.densified() == new.densified() => {
            Ok(Type { batch: batch.clone(), core: if old == new { old } else { old.densified() } })
        }
        _ => Err(call.mistake(
            ErrorKind::Shape,
            format!("the body changes the core shape of its state from {} to {}", before[k], after[k]),
        )),
    };
    (0..before.len()).map(member).collect()
}

fn conform(call: Call, value: &Value, ty: &Type) -> Value {
    let value = if ty.core.is_dense() { value.densified(call) } else { value.clone() };
    if value.batch() == &ty.batch[..] { value } else { call.step(Op::Broadcast(ty.batch.clone()), &[&value]) }
}
