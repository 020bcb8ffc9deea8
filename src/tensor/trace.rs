//! Traces a loop's closure with stand-ins for its state, until the types of its members settle.

use std::cell::RefCell;
use std::panic::Location;

use super::{Call, Value, copies};
use crate::ErrorKind;
use crate::graph::{Course, Extent, Loop, LoopId, MAX_SIDE, Op, Roles, Type};

/// The most loops inside each other. Tracing, planning and running all recurse to that depth.
const MAX_NESTING: usize = 32;
/// A member's batch and band only widen, and each trace widens one at least. So a body that needs this many
/// traces beyond one for each member adds axes for ever.
const SPARE_TRACES: usize = 4;

/// What a step gives, or a whole loop.
pub(super) struct Results {
    pub members: Vec<Value>,
    pub emitted: Vec<Value>,
}

/// A closure, from a loop's id and members. Like all here, it may end in a mistake.
pub(super) type Body<'a> = &'a mut dyn FnMut(LoopId, &[Value]) -> Result<Results, Value>;

/// Which batch a member takes on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Batches {
    /// That of the whole body.
    Common,
    /// The smallest that holds it at every step.
    Own,
}

/// A loop that is yet to be traced.
#[derive(Clone, Copy)]
pub(super) struct Tracer<'a> {
    pub call: Call<'a>,
    pub steps: usize,
    pub course: Course,
    pub batches: Batches,
}

/// How a loop came out when the closure around it was last traced. Its types can only have widened since, so
/// starting from them spares a trace, which would otherwise double the work at each level of nesting.
struct Memo {
    caller: &'static Location<'static>,
    initial: Vec<Type>,
    settled: Vec<Type>,
    inner: Vec<Memo>,
}

/// A closure that is being traced, with the memos of the loops inside it.
struct Frame {
    /// Of the last trace, for the loops that this one has yet to meet.
    earlier: std::vec::IntoIter<Memo>,
    met: Vec<Memo>,
}

thread_local! {
    static FRAMES: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
}

/// Calls `body` in a frame of its own, which starts from `memos` and leaves the new ones there.
fn framed<R>(memos: &mut Vec<Memo>, body: impl FnOnce() -> R) -> R {
    /// Pops the frame even if the body panics.
    struct Leave<'a>(&'a mut Vec<Memo>);
    impl Drop for Leave<'_> {
        fn drop(&mut self) {
            *self.0 = FRAMES.with_borrow_mut(Vec::pop).map_or(Vec::new(), |frame| frame.met);
        }
    }
    let frame = Frame { earlier: std::mem::take(memos).into_iter(), met: Vec::new() };
    FRAMES.with_borrow_mut(|frames| frames.push(frame));
    let _leave = Leave(memos);
    body()
}

/// A body that has been traced with the types that it keeps.
struct Settled {
    id: LoopId,
    types: Vec<Type>,
    step: Results,
}

impl Tracer<'_> {
    /// The loop's results, or `None` if its steps would sum over the copies of a member that it has broadcast.
    pub fn run(self, initial: &[Value], body: Body) -> Result<Option<Results>, Value> {
        let Tracer { call, steps, course, .. } = self;
        if steps > MAX_SIDE {
            return Err(call.mistake(ErrorKind::Limit, format!("a loop may have at most {MAX_SIDE} steps")));
        }
        if FRAMES.with_borrow(Vec::len) >= MAX_NESTING {
            return Err(call.mistake(ErrorKind::Limit, format!("loops may nest at most {MAX_NESTING} deep")));
        }
        let given = types_of(initial)?;
        let Settled { id, types, step } = self.settle(&given, body)?;
        let conformed = |values: &[Value]| -> Vec<Value> {
            values.iter().zip(&types).map(|(value, ty)| value.conformed(call, ty)).collect()
        };
        let (initial, next) = (conformed(initial), conformed(&step.members));
        if given != types && copies::are_told_apart(id, &given, &[&next[..], &step.emitted].concat()) {
            return Ok(None);
        }
        let own = Loop { id, steps: Extent::Fixed(steps), members: types.len(), course };
        close(call, own, Roles { initial: &initial, next: &next, emitted: &step.emitted }).map(Some)
    }

    fn settle(self, given: &[Type], body: Body) -> Result<Settled, Value> {
        let memo = FRAMES.with_borrow_mut(|frames| frames.last_mut()?.earlier.next()).filter(|memo| {
            let has_widened = || {
                Tracer { batches: Batches::Own, ..self }
                    .widen(given, &memo.initial)
                    .is_ok_and(|wider| wider == given)
            };
            memo.caller == self.call.caller() && memo.initial.len() == given.len() && has_widened()
        });
        let remembered = memo.as_ref().and_then(|memo| self.widen(given, &memo.settled).ok());
        let mut types = remembered.map_or_else(|| self.widen(given, given), Ok)?;
        let mut inner = memo.map_or(Vec::new(), |memo| memo.inner);

        for _ in 0..given.len() + SPARE_TRACES {
            let id = Loop::fresh_id();
            let members = stand_ins(self.call, id, &types);
            let step = framed(&mut inner, || body(id, &members))?;
            let after = types_of(&step.members)?;
            if let Some(k) =
                (0..types.len()).find(|k| types[*k].core.densified() != after[*k].core.densified())
            {
                let (before, after) = (members[k].with_rank(step.members[k].rank), &step.members[k]);
                let fault = format!("the body changes the core shape of its state from {before} to {after}");
                return Err(self.call.mistake(ErrorKind::Shape, fault));
            }
            let wider = self.widen(&types, &after)?;
            if wider == types {
                let memo =
                    Memo { caller: self.call.caller(), initial: given.to_vec(), settled: wider, inner };
                FRAMES.with_borrow_mut(|frames| frames.last_mut().map(|frame| frame.met.push(memo)));
                return Ok(Settled { id, types, step });
            }
            types = wider;
        }
        Err(self.call.mistake(ErrorKind::Shape, "the body keeps adding batch axes to its state"))
    }

    /// The types that hold each member both before and after a step. A band stays only if the step keeps it.
    fn widen(self, before: &[Type], after: &[Type]) -> Result<Vec<Type>, Value> {
        let misfit = || {
            self.call.mistake(ErrorKind::Shape, "the batch axes of the state and the body do not broadcast")
        };
        let common = Type::broadcast(before.iter().chain(after));
        let member = |(old, new): (&Type, &Type)| {
            let batch = match self.batches {
                Batches::Common => common.clone().ok_or_else(misfit)?,
                Batches::Own => Type::broadcast([old, new]).ok_or_else(misfit)?,
            };
            Ok(Type { batch, core: if old.core == new.core { old.core } else { old.core.densified() } })
        };
        before.iter().zip(after).map(member).collect()
    }
}

/// The types of some values, or the first mistake among them.
pub(super) fn types_of(values: &[Value]) -> Result<Vec<Type>, Value> {
    values.iter().map(|value| value.node().map(|node| node.ty.clone()).map_err(|_| value.clone())).collect()
}

/// The members of loop `id`, as its body sees them.
fn stand_ins(call: Call, id: LoopId, types: &[Type]) -> Vec<Value> {
    let stand_in =
        |(index, ty): (usize, &Type)| call.stand_in(Op::State { id, index, ty: Box::new(ty.clone()) }, &[]);
    types.iter().enumerate().map(stand_in).collect()
}

/// The results of the loop with these operands.
fn close(call: Call, own: Loop, roles: Roles<Value>) -> Result<Results, Value> {
    let (members, emitted, operands) = (types_of(roles.next)?, types_of(roles.emitted)?, roles.operands());
    if operands.is_empty() {
        return Ok(Results { members: Vec::new(), emitted: Vec::new() });
    }
    let tuple = call.step(Op::Loop(own), &operands.iter().collect::<Vec<_>>());
    let last = |(index, ty)| call.step(Op::Final { index, ty: Box::new(ty) }, &[&tuple]);
    let series = |(index, ty)| call.step(own.stacked(index, ty), &[&tuple]);
    Ok(Results {
        members: members.into_iter().enumerate().map(last).collect(),
        emitted: emitted.iter().enumerate().map(series).collect(),
    })
}
