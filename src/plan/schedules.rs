//! The schedules that planning is handed in place of the defaults, and the keys by which kernels find theirs.
//!
//! Stores on disk hold these keys, so a key is made of words that are spelled out here and mean the same in every
//! release. It says what a kernel computes, on which shapes and layouts, and leaves out labels and generated code.
//! Two kernels may share one, which can cost only speed, since each checks that the schedule fits it.

use std::collections::BTreeMap;

use fusemat_codegen::schedule::Fields;
use sha2::{Digest, Sha256};

use crate::graph::{BatchClass, Core, Op, Size, Term};
use crate::lower::Group;

/// Schedules by their kernels' keys. A field that is not given takes its default.
pub type Schedules = BTreeMap<String, Fields>;

/// Longer sides count by their power of two, as one kernel serves many lengths.
const EXACT_SIDE: usize = 4096;

pub fn key(group: &Group) -> String {
    let systems = match group.class() {
        BatchClass::One => "one",
        BatchClass::Few => "few",
        BatchClass::Some => "some",
        BatchClass::Many => "many",
    };
    let split = if group.split.is_some() { " split" } else { "" };
    let terms: String = group.program.terms.iter().map(describe).collect();
    let outputs: String = group.program.outputs.iter().map(|id| format!(" {id}")).collect();
    let digest = Sha256::digest(format!("{systems}{split}\n{terms}outputs{outputs}\n"));
    digest[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn describe(term: &Term) -> String {
    let core @ Core { ty, rows, cols, .. } = term.ty.core;
    let side = |side: usize| if side > EXACT_SIDE { 1 << side.ilog2() } else { side };
    let band = if core.is_dense() { String::new() } else { format!("/{}", side(core.stored_cols())) };
    let operands: String = term.operands.iter().map(|id| format!(" {id}")).collect();
    format!("{} {}x{}{band} {}{operands}\n", ty.name(), side(rows), side(cols), kind(&term.op))
}

/// Operations that cost about the same have one word.
fn kind(op: &Op) -> String {
    let layout = |stride: &Size| match stride.as_constant() {
        Some(0) => '0',
        Some(1) => '1',
        _ => 'n',
    };
    let word = match op {
        Op::Input(input) => {
            return format!("input:{}", input.strided.strides.iter().map(layout).collect::<String>());
        }
        Op::Routine(routine) => routine.name(),
        Op::Unary(op) => op.symbol().unwrap_or("function"),
        Op::Binary(op) => op.symbol().unwrap_or("function"),
        Op::Product | Op::SymmetricProduct | Op::PartialProduct { .. } => "product",
        Op::SparseProduct { .. } => "sparse",
        Op::Reduce(_) | Op::PartialReduce { .. } => "reduce",
        Op::ReduceBatch { .. } | Op::PartialBatch { .. } => "reduce-batch",
        Op::Transpose => "transpose",
        Op::Loop { .. } => "loop",
        _ => "other",
    };
    word.into()
}
