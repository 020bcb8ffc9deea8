//! A loop that is a sequence of launches, as a plan's reader sees it, and what its steps cost.

use std::fmt;
use std::ops::Range;

use super::Step;
use crate::fuse::{Carried, Loop};
use crate::graph::{Course, Id, Program, Size};

/// Arithmetic and memory traffic.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Cost {
    pub flops: u64,
    pub bytes: u64,
}

impl Cost {
    pub fn times(self, count: u64) -> Cost {
        Cost { flops: self.flops.saturating_mul(count), bytes: self.bytes.saturating_mul(count) }
    }

    pub fn plus(self, other: Cost) -> Cost {
        Cost { flops: self.flops.saturating_add(other.flops), bytes: self.bytes.saturating_add(other.bytes) }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", metric(self.flops, "flop"), metric(self.bytes, "B"))
    }
}

/// A count with a metric prefix.
pub(super) fn metric(count: u64, unit: &str) -> String {
    let power = count.checked_ilog10().unwrap_or(0) / 3;
    match ["", "k", "M", "G", "T", "P", "E"][power as usize] {
        "" => format!("{count} {unit}"),
        prefix => format!("{:.2} {prefix}{unit}", count as f64 / 1000f64.powi(power as i32)),
    }
}

#[derive(Clone)]
pub(super) struct Launched {
    /// Its term in the expanded program.
    pub at: Id,
    /// The loop around it.
    pub within: Option<usize>,
    pub kernels: Range<usize>,
    pub states: Vec<Carried>,
    /// One step, with one step of each loop inside it that may stop early.
    pub each: Cost,
    steps: u64,
    pub exits: bool,
}

impl Launched {
    pub fn new(own: &Loop<Step>, within: Option<usize>, first_kernel: usize, extents: &[usize]) -> Launched {
        Launched {
            at: own.at,
            within,
            kernels: first_kernel..first_kernel,
            states: own.states.clone(),
            each: Cost::default(),
            steps: Size::of(&[own.steps]).eval(extents) as u64,
            exits: own.course == Course::WhileActive,
        }
    }

    /// How often its kernels count, at most and at least. Those of a blocked factorisation have counted all its panels.
    pub fn times(&self, program: &Program) -> [u64; 2] {
        let steps = if program[self.at].op.blocked().is_some() { 1 } else { self.steps };
        [steps, if self.exits { 1 } else { steps }]
    }

    /// How often it repeats, and at what cost.
    pub fn describe(&self, program: &Program) -> String {
        match program[self.at].op.blocked() {
            Some(_) => format!("for each of {} panels; {} in all", self.steps, self.each),
            None => format!(
                "{}{} steps; {} a step",
                if self.exits { "at most " } else { "" },
                self.steps,
                self.each
            ),
        }
    }
}
