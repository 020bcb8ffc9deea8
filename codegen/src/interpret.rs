//! Runs the loop IR of a CPU mapping directly, for machines with no C compiler. It has no speed target.
//!
//! Every lane is held as an `f64`, which is exact for all the IR's types, and is rounded to its own type
//! after each operation. An access out of bounds is a fault of the generator, and panics.

use std::mem::MaybeUninit;
use std::ops::{ControlFlow, Range};

use crate::ir::loops::{Expr, Function, Kind, Space, Stmt};
use crate::ir::{Index, Ty};

const MOST_LANES: usize = 16;
type Value = [f64; MOST_LANES];

/// One buffer of a launch.
pub enum Bytes<'a> {
    /// One that the kernel reads.
    Read(&'a [u8]),
    /// One that the kernel writes, or writes a part of, and never reads.
    Written(&'a mut [MaybeUninit<u8>]),
}

struct Machine<'a, 'b> {
    function: &'a Function,
    buffers: &'a mut [Bytes<'b>],
    sizes: &'a [i64],
    constants: &'a [f64],
    locals: Vec<Vec<f64>>,
    counters: Vec<i64>,
    vars: Vec<Value>,
}

/// Does the work of the given teams.
pub fn run(
    function: &Function,
    buffers: &mut [Bytes],
    sizes: &[i64],
    constants: &[f64],
    teams: Range<usize>,
) {
    let locals = function.memories.iter().map(|m| vec![f64::NAN; m.len * m.element.lanes]).collect();
    let (counters, vars) = (vec![0; function.counters.len()], vec![[0.0; MOST_LANES]; function.vars.len()]);
    let mut machine = Machine { function, buffers, sizes, constants, locals, counters, vars };
    for team in teams {
        machine.counters[function.team.0] = team as i64;
        let _ = machine.block(&function.body);
    }
}

fn lanes(count: usize, lane: impl Fn(usize) -> f64) -> Value {
    let mut value = [0.0; MOST_LANES];
    value[..count].iter_mut().enumerate().for_each(|(l, slot)| *slot = lane(l));
    value
}

impl Machine<'_, '_> {
    fn block(&mut self, block: &[Stmt]) -> ControlFlow<()> {
        for stmt in block {
            match stmt {
                Stmt::Comment(_) | Stmt::Prefetch { .. } => {}
                Stmt::Let(var, value) | Stmt::Assign(var, value) => self.vars[var.id] = self.expr(value),
                Stmt::Define(counter, value) => self.counters[counter.0] = self.index(value),
                Stmt::DefineFrom(counter, value) => self.counters[counter.0] = self.expr(value)[0] as i64,
                Stmt::Advance(counter, by) => self.counters[counter.0] += by,
                Stmt::Store { memory, at, value } => {
                    let (first, lanes) = (self.first_lane(*memory, at), self.expr(value));
                    (0..value.ty.lanes).for_each(|l| self.write(*memory, first + l, lanes[l]));
                }
                Stmt::If { condition, then, otherwise } => {
                    self.block(if self.expr(condition)[0] != 0.0 { then } else { otherwise })?;
                }
                Stmt::For { counter, start, end, step, body } => {
                    let _ = (self.index(start)..self.index(end)).step_by(*step).try_for_each(|value| {
                        self.counters[counter.0] = value;
                        self.block(body)
                    });
                }
                Stmt::Break => return ControlFlow::Break(()),
                Stmt::Gpu(_) => unreachable!("no CPU mapping emits it"),
            }
        }
        ControlFlow::Continue(())
    }

    fn expr(&self, expr: &Expr) -> Value {
        let (ty, count) = (expr.ty.ty, expr.ty.lanes);
        match &expr.kind {
            Kind::Literal(value) => [*value; MOST_LANES],
            Kind::Constant(position) => [ty.round(self.constants[*position]); MOST_LANES],
            Kind::Var(var) => self.vars[var.id],
            Kind::Index(index) => [self.index(index) as f64; MOST_LANES],
            Kind::Holds(tests) => [tests.iter().all(|test| self.index(test) >= 0).into(); MOST_LANES],
            Kind::Load { memory, at } => {
                let first = self.first_lane(*memory, at);
                lanes(count, |l| self.read(*memory, first + l))
            }
            Kind::Unary(op, x) => {
                let x = self.expr(x);
                lanes(count, |l| ty.round(op.apply(ty, x[l])))
            }
            Kind::Binary(op, sides) => {
                let (x, y) = (self.expr(&sides[0]), self.expr(&sides[1]));
                lanes(count, |l| ty.round(op.apply(ty, x[l], y[l])))
            }
            Kind::MulAdd(parts) => {
                let (x, y, z) = (self.expr(&parts[0]), self.expr(&parts[1]), self.expr(&parts[2]));
                lanes(count, |l| ty.mul_add(x[l], y[l], z[l]))
            }
            Kind::Select(parts) => {
                let (mask, x, y) = (self.expr(&parts[0]), self.expr(&parts[1]), self.expr(&parts[2]));
                lanes(count, |l| if mask[l] != 0.0 { x[l] } else { y[l] })
            }
            Kind::Cast(x) => self.expr(x).map(|lane| ty.round(lane)),
            Kind::Splat(x) => [self.expr(x)[0]; MOST_LANES],
            Kind::Pack(scalars) => lanes(count, |l| self.expr(&scalars[l])[0]),
            Kind::Lane(x, lane) => [self.expr(x)[*lane]; MOST_LANES],
            Kind::Permute(sides, picks) => {
                let (both, half) = ([self.expr(&sides[0]), self.expr(&sides[1])], sides[0].ty.lanes);
                lanes(count, |l| both[picks[l] / half][picks[l] % half])
            }
            Kind::Gpu(_) => unreachable!("no CPU mapping emits it"),
        }
    }

    fn index(&self, index: &Index) -> i64 {
        index.eval(&self.counters, self.sizes)
    }

    fn first_lane(&self, memory: usize, at: &Index) -> usize {
        usize::try_from(self.index(at)).expect("no offset is negative")
            * self.function.memories[memory].element.lanes
    }

    fn read(&self, memory: usize, at: usize) -> f64 {
        let declared = &self.function.memories[memory];
        if declared.space != Space::Buffer {
            return self.locals[memory][at];
        }
        let Bytes::Read(bytes) = self.buffers[memory] else { panic!("`{}` is write-only", declared.name) };
        match declared.element.ty {
            Ty::F64 => f64::from_ne_bytes(bytes.as_chunks().0[at]),
            Ty::F32 => f32::from_ne_bytes(bytes.as_chunks().0[at]).into(),
            Ty::Int => i32::from_ne_bytes(bytes.as_chunks().0[at]).into(),
            Ty::Bool | Ty::Status => bytes[at].into(),
            Ty::C32 | Ty::C64 => unreachable!("complex numbers have become pairs"),
        }
    }

    fn write(&mut self, memory: usize, at: usize, value: f64) {
        let declared = &self.function.memories[memory];
        if declared.space != Space::Buffer {
            self.locals[memory][at] = value;
            return;
        }
        let Bytes::Written(bytes) = &mut self.buffers[memory] else {
            panic!("`{}` is read-only", declared.name)
        };
        match declared.element.ty {
            Ty::F64 => bytes.as_chunks_mut().0[at] = value.to_ne_bytes().map(MaybeUninit::new),
            Ty::F32 => bytes.as_chunks_mut().0[at] = (value as f32).to_ne_bytes().map(MaybeUninit::new),
            Ty::Int => bytes.as_chunks_mut().0[at] = (value as i32).to_ne_bytes().map(MaybeUninit::new),
            Ty::Bool | Ty::Status => bytes[at] = MaybeUninit::new(value as u8),
            Ty::C32 | Ty::C64 => unreachable!("complex numbers have become pairs"),
        }
    }
}
