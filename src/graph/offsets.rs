//! Makes the index of an entry, a row or a column of a stored value an extent, so that one plan serves them all.
//!
//! Such a slice becomes an input of its own, whose offset holds a symbol. Nothing is lost by that: a kernel would
//! have read it through a window of its own anyway.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{BatchClass, Bindings, Extent, Facts, Id, Input, Op, Program};

/// More slices than this are a formula that is written out, and too many arguments for a kernel.
const MOST: usize = 32;

/// Whether a view of a stored value is one too. A status stays beside the value, so the systems must not move.
fn stays_stored(program: &Program, id: Id, has_status: bool) -> bool {
    let (op, operand) = (&program[id].op, program[program[id].operands[0]].ty.core);
    op.restrides(operand) && (!has_status || matches!(op, Op::Transpose | Op::Slice { .. }))
}

/// The slices to lift.
fn choose(program: &Program) -> FxHashSet<Id> {
    // For each stored term, whether it has a status.
    let mut stored: Vec<Option<bool>> = Vec::with_capacity(program.terms.len());
    let mut slices: FxHashMap<Id, Vec<Id>> = FxHashMap::default();
    for (id, term) in program.terms.iter().enumerate() {
        let below = term.operands.first().and_then(|operand| stored[*operand]);
        stored.push(match term.op {
            Op::Input(_) => term.ty.core.is_dense().then_some(false),
            Op::Fail => (below == Some(false) && program[term.operands[0]].ty == term.ty).then_some(true),
            _ => below.filter(|has_status| stays_stored(program, id, *has_status)),
        });
        match term.op {
            Op::Slice { rows, cols, .. } if stored[id].is_some() && rows.min(cols) == 1 => {
                slices.entry(term.operands[0]).or_default().push(id)
            }
            // `tridiagonal` trims its diagonals by slices, which no loop moves.
            Op::FromDiagonal(_) => {
                slices.values_mut().for_each(|ids| ids.retain(|id| *id != term.operands[0]))
            }
            _ => {}
        }
    }
    // Slices that cover their value between them, as in a cross product, are a formula too.
    slices.retain(|whole, parts| {
        let distinct: FxHashMap<&Op, usize> =
            parts.iter().map(|id| (&program[*id].op, program[*id].ty.core.stored())).collect();
        distinct.values().sum::<usize>() != program[*whole].ty.core.stored()
    });
    let lifted: FxHashSet<Id> = slices.into_values().flatten().collect();
    if lifted.len() > MOST { FxHashSet::default() } else { lifted }
}

pub fn lift_offsets(program: Program, bindings: &mut Bindings) -> Program {
    let lifted = if program.has(|op| matches!(op, Op::Slice { .. })) {
        choose(&program)
    } else {
        FxHashSet::default()
    };
    if lifted.is_empty() {
        return program;
    }
    // By the new term: how a stored value lies, and its status. Equal slices stay one term.
    let mut windows: FxHashMap<Id, (Input, Option<Id>)> = FxHashMap::default();
    let mut known: FxHashMap<(Id, &Op), Id> = FxHashMap::default();
    program.transform(|w, id, operands| {
        let (op, ty) = (&program[id].op, &program[id].ty);
        let below = operands.first().and_then(|operand| windows.get(operand));
        let mut window = match (op, below) {
            (Op::Input(input), _) => Some(((**input).clone(), None)),
            (Op::Fail, Some((input, None))) if input.ty == *ty => Some((input.clone(), Some(operands[1]))),
            (_, Some((input, status))) if stays_stored(&program, id, status.is_some()) => {
                let facts = Facts::infer(op, ty, &[(&input.ty, input.facts)]);
                let strided = input.strided.clone().view(op, ty);
                Some((Input { slot: input.slot, ty: ty.clone(), strided, facts }, *status))
            }
            _ => None,
        };
        let new = match (op, &mut window, below) {
            (&Op::Slice { row, col, rows, cols }, Some((part, status)), Some((whole, _)))
                if lifted.contains(&id) =>
            {
                if let Some(same) = known.get(&(operands[0], op)) {
                    return *same;
                }
                part.strided.offset = whole.strided.offset.clone();
                let strides = &whole.strided.strides[whole.ty.batch.len()..];
                let axes = [(row, rows < whole.ty.core.rows), (col, cols < whole.ty.core.cols)];
                for ((start, _), stride) in axes.into_iter().zip(strides).filter(|((_, is_cut), _)| *is_cut) {
                    let symbol = Extent::Symbol { id: bindings.extents.len() as u32, class: BatchClass::Few };
                    part.strided.offset.push(stride.clone() * symbol);
                    bindings.extents.push(start);
                }
                part.slot = bindings.inputs.len();
                bindings.inputs.push(bindings.inputs[whole.slot].clone());
                let read = w.add(Op::Input(Box::new(part.clone())), &[]);
                let label = w[operands[0]].label.as_ref().map(|label| format!("{label}[…]").into());
                let new = status.map_or(read, |status| w.add(Op::Fail, &[read, status]));
                w.label(new, &program[id].label.clone().or(label));
                *known.entry((operands[0], op)).or_insert(new)
            }
            _ => w.add(op.clone(), operands),
        };
        windows.extend(window.map(|window| (new, window)));
        new
    })
}
