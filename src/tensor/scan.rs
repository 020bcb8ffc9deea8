//! Loops over series: each step reads its own part of the inputs, and leaves its own part of the outputs.

use std::iter;
use std::sync::Arc;

use super::loops::members_of_next;
use super::state::{members, with_members};
use super::trace::{Batches, Results, Tracer, types_of};
use super::{Call, State, Value};
use crate::ErrorKind;
use crate::graph::{Access, Batching, Course, LoopId, Node, Op, Type};

/// The most operations below a series that are done step by step, counting shared ones each time.
const REACH: usize = 64;

/// Runs `body` along series, and gives the last state and the series of its outputs.
///
/// Time is the last batch axis of every input. `body` is given the state and one step of the inputs, without that
/// axis, and gives the next state and an output, which gains it. With no steps the state is `initial`. A step's
/// failure reaches what depends on it, and no earlier step.
///
/// When a system fits on chip the whole scan is one kernel, for any number of steps. An output that nothing reads is
/// not stored, and a member that the whole batch shares stays shared.
///
/// ```
/// use fusemat::{Scalar, ndarray::array};
///
/// let deposits = Scalar::new(array![[1.0, 2.0, 3.0], [0.0, 0.0, 8.0]]); // two series of three steps
/// let (last, history) = fusemat::scan(Scalar::from(0.0), deposits, |sum, x| (sum + x, sum + x));
/// assert_eq!(last.eval()?, array![6.0, 8.0].into_dyn());
/// assert_eq!(history.eval()?, array![[1.0, 3.0, 6.0], [0.0, 0.0, 8.0]].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
#[track_caller]
pub fn scan<S: State, X: State, Y: State>(
    initial: S,
    inputs: X,
    body: impl FnMut(&S, &X) -> (S, Y),
) -> (S, Y) {
    along("scan", Course::Forward, initial, inputs, body)
}

/// As [`scan`], from the last step to the first. Each output lies at its own step.
///
/// ```
/// use fusemat::{Scalar, ndarray::array};
///
/// let x = Scalar::new(array![1.0, 2.0, 3.0]);
/// let (_, to_come) = fusemat::scan_back(Scalar::from(0.0), x, |sum, x| (sum + x, sum.clone()));
/// assert_eq!(to_come.eval()?, array![5.0, 3.0, 0.0].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
#[track_caller]
pub fn scan_back<S: State, X: State, Y: State>(
    initial: S,
    inputs: X,
    body: impl FnMut(&S, &X) -> (S, Y),
) -> (S, Y) {
    along("scan_back", Course::Backward, initial, inputs, body)
}

#[track_caller]
fn along<S: State, X: State, Y: State>(
    name: &'static str,
    course: Course,
    initial: S,
    inputs: X,
    mut body: impl FnMut(&S, &X) -> (S, Y),
) -> (S, Y) {
    let series = members(&inputs);
    let shown: Vec<&Value> = series.iter().collect();
    let (call, mut output) = (Call::new(name, &shown), None);
    let step = &mut |id: LoopId, state: &[Value]| {
        let now = with_members(&inputs, series.iter().map(|series| at_step(call, id, series)));
        let (next, emitted) = body(&with_members(&initial, state.iter().cloned()), &now);
        let emitted = members(output.insert(emitted));
        Ok(Results { members: members_of_next(call, &initial, &next)?, emitted })
    };
    let results = length(call, &series).and_then(|steps| {
        Tracer { call, steps, course, batches: Batches::Own }.run(&members(&initial), step)?.ok_or_else(|| {
            let fault = "its first step would sum over, or differentiate in, a member that later has more systems; \
                         give `initial` that batch";
            call.mistake(ErrorKind::Shape, fault)
        })
    });
    match (results, output) {
        (Ok(Results { members, emitted }), Some(output)) => {
            (with_members(&initial, members), with_members(&output, emitted))
        }
        (Ok(_), None) => unreachable!("the body has been traced"),
        (Err(mistake), output) => {
            let mistakes = || iter::repeat(mistake.clone());
            let state = with_members(&initial, mistakes());
            // Only the closure knows how its output is nested.
            let output = output.unwrap_or_else(|| body(&state, &with_members(&inputs, mistakes())).1);
            (state, with_members(&output, mistakes()))
        }
    }
}

/// The number of steps of the series.
fn length(call: Call, series: &[Value]) -> Result<usize, Value> {
    let lengths: Option<Vec<usize>> =
        types_of(series)?.iter().map(|ty| Some(ty.batch.last()?.typical())).collect();
    let fault = match lengths.as_deref() {
        None => "time is the last batch axis of each input, and one has no batch axis".into(),
        Some([]) => "there is no input to tell the number of steps; `repeat` takes a count".into(),
        Some([first, rest @ ..]) => match rest.iter().find(|other| *other != first) {
            Some(other) => format!("its inputs differ in length: one has {first} steps, and one {other}"),
            None => return Ok(*first),
        },
    };
    Err(call.mistake(ErrorKind::Shape, fault))
}

/// The part of a series that belongs to the present step of loop `id`.
///
/// A series is read from memory. So cheap work on it is done at each step instead, which stores nothing, and lets
/// the body see a promise or a sparse pattern.
pub(crate) fn at_step(call: Call, id: LoopId, series: &Value) -> Value {
    fn sink(call: Call, id: LoopId, node: &Arc<Node>, reach: &mut usize) -> Value {
        let Some((_, batch)) = node.ty.batch.split_last() else { return node.clone().into() };
        let description = node.op.describe();
        let is_cheap = matches!(description.access, Access::Elementwise | Access::View(_))
            || matches!(node.op, Op::Named | Op::Fail | Op::Block { .. } | Op::Sparse { .. });
        if !is_cheap || !matches!(description.batching, Batching::Own | Batching::Repeats) || *reach == 0 {
            return call.stand_in(Op::AtStep { id }, &[&node.clone().into()]);
        }
        *reach -= 1;
        let operands: Vec<Value> =
            node.operands.iter().map(|operand| sink(call, id, operand, reach)).collect();
        match node.op {
            Op::Broadcast(_) => {
                operands[0].conformed(call, &Type { batch: batch.into(), core: node.ty.core })
            }
            _ => call.like(node, node.op.clone(), &operands),
        }
    }
    series.node().map_or_else(|_| series.clone(), |node| sink(call, id, node, &mut { REACH }))
}
