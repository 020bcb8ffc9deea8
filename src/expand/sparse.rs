//! Uses of sparse matrices, as products in sliced ELLPACK form. What cannot stay sparse is multiplied by I.

use crate::graph::sparse::height;
use crate::graph::{Band, Binary, Id, Op, Program, Structure, Ty, Writer};

/// The most operations on sparse matrices that one product is taken through, counting shared ones each time.
const REACH: u16 = 256;

/// What is wanted of a matrix.
#[derive(Clone, Copy)]
enum Use {
    Times(Id),
    Diagonal(isize),
    /// These diagonals, stored as a band.
    Band(Band),
}

/// How a matrix is read: transposed or not, and then as it is or with its lower triangle mirrored.
#[derive(Clone, Copy, Default)]
struct Reading {
    transposed: bool,
    mirrored: bool,
}

pub(super) fn expand(program: Program) -> Program {
    if !program.has(|op| matches!(op, Op::Sparse { .. })) {
        return program;
    }
    // For a sparse matrix, or a sum, scaling or transpose of one: the operations that make it.
    let mut size: Vec<Option<u16>> = Vec::new();
    let program = program.transform(|w, id, operands| {
        let is_sparse = |k: usize| size.get(operands[k]).is_some_and(Option::is_some);
        let op = &program[id].op;
        let new = match op {
            Op::Product | Op::SymmetricProduct if is_sparse(0) => {
                apply(w, &size, operands[0], Reading::default(), Use::Times(operands[1]))
            }
            Op::Product | Op::SymmetricProduct if is_sparse(1) => {
                let x = w.add(Op::Transpose, &[operands[0]]);
                let product = apply(
                    w,
                    &size,
                    operands[1],
                    Reading { transposed: true, mirrored: false },
                    Use::Times(x),
                );
                w.add(Op::Transpose, &[product])
            }
            Op::Diagonal(k) if is_sparse(0) => {
                apply(w, &size, operands[0], Reading::default(), Use::Diagonal(*k))
            }
            Op::Assume(Structure::Banded { .. }) if is_sparse(0) && program[id].ty.core.is_compact() => {
                apply(w, &size, operands[0], Reading::default(), Use::Band(program[id].ty.core.band))
            }
            _ => w.add(op.clone(), operands),
        };
        let below = operands.iter().filter_map(|operand| *size.get(*operand)?).reduce(u16::saturating_add);
        size.resize(size.len().max(new + 1), None);
        size[new] = match op {
            Op::Sparse { .. } => Some(0),
            _ => below
                .filter(|below| *below < REACH && w[new].op == *op && is_linear(w, new))
                .map(|below| below + 1),
        };
        new
    });
    program.transform(|w, id, operands| match program[id].op {
        Op::Sparse { cols, .. } => {
            let identity = w.add(Op::Eye { ty: program[id].ty.core.ty, n: cols }, &[]);
            product(w, operands[0], &operands[2..5], (identity, program[id].ty.core.band))
        }
        ref op => w.add(op.clone(), operands),
    })
}

/// Whether a product with the term can be had from products with its operands.
fn is_linear(w: &Writer, id: Id) -> bool {
    let cuts = matches!(w[id].op, Op::Assume(structure) if !structure.needs_square());
    !cuts && w[id].op.keeps_sparse(|k| w[w[id].operands[k]].ty.core.is_scalar())
}

fn apply(w: &mut Writer, size: &[Option<u16>], matrix: Id, reading: Reading, wanted: Use) -> Id {
    let (op, operands) = (w[matrix].op.clone(), w[matrix].operands.clone());
    let again = |w: &mut Writer, operand: Id, reading| apply(w, size, operand, reading, wanted);
    match op {
        Op::Sparse { .. } if reading.mirrored => mirrored(w, &operands, reading.transposed, wanted),
        Op::Sparse { .. } => direct(w, &operands, operands[0], reading.transposed, wanted),
        _ if size.get(matrix).is_none_or(Option::is_none) => dense(w, matrix, reading, wanted),
        Op::Transpose => again(w, operands[0], Reading { transposed: !reading.transposed, ..reading }),
        Op::Assume(structure) if structure.mirrors() => {
            again(w, operands[0], Reading { transposed: false, mirrored: true })
        }
        Op::Assume(_) => again(w, operands[0], reading),
        Op::Broadcast(_) => {
            let result = again(w, operands[0], reading);
            w.broadcast_with(result, matrix)
        }
        _ => {
            let side = |operand: &Id| {
                if w[*operand].ty.core.is_scalar() { *operand } else { again(w, *operand, reading) }
            };
            let sides: Vec<Id> = operands.iter().map(side).collect();
            w.add(op, &sides)
        }
    }
}

fn dense(w: &mut Writer, matrix: Id, reading: Reading, wanted: Use) -> Id {
    let steps = [
        reading.transposed.then_some(Op::Transpose),
        reading.mirrored.then_some(Op::Assume(Structure::Symmetric)),
    ];
    let matrix = steps.into_iter().flatten().fold(matrix, |matrix, op| w.add(op, &[matrix]));
    match wanted {
        Use::Times(x) => w.add(Op::Product, &[matrix, x]),
        Use::Diagonal(k) => w.add(Op::Diagonal(k), &[matrix]),
        Use::Band(Band { low, high }) => {
            let (lower, upper) = (low.min(0).unsigned_abs(), high.max(0).unsigned_abs());
            w.add(Op::Assume(Structure::Banded { lower, upper }), &[matrix])
        }
    }
}

/// A use of the sparse matrix with the pattern of `sparse` and these values.
fn direct(w: &mut Writer, sparse: &[Id], values: Id, transposed: bool, wanted: Use) -> Id {
    let layout = &sparse[if transposed { 5..8 } else { 2..5 }];
    let (rows, cols) = (w[sparse[3]].ty.core.cols, w[sparse[6]].ty.core.cols);
    match wanted {
        Use::Times(x) => product(w, values, layout, (x, Band::FULL)),
        Use::Band(band) => {
            let identity =
                w.add(Op::Eye { ty: w[values].ty.core.ty, n: if transposed { rows } else { cols } }, &[]);
            product(w, values, layout, (identity, band))
        }
        Use::Diagonal(k) => {
            let k = if transposed { -k } else { k };
            let values = masked(w, sparse, Binary::Eq, k);
            let ones = w.add(Op::fill(1.0, w[values].ty.core.ty, cols, 1), &[]);
            let sums = product(w, values, &sparse[2..5], (ones, Band::FULL));
            let (row, col) = ((-k).max(0) as usize, k.max(0) as usize);
            w.add(Op::Slice { row, col: 0, rows: (rows - row).min(cols - col), cols: 1 }, &[sums])
        }
    }
}

/// A use of the symmetric matrix that has the lower triangle of `sparse`, or else the `upper`.
fn mirrored(w: &mut Writer, sparse: &[Id], upper: bool, wanted: Use) -> Id {
    if let Use::Diagonal(k) = wanted {
        return direct(w, sparse, sparse[0], upper, Use::Diagonal(-k.abs()));
    }
    let (with_diagonal, without) = if upper { (Binary::Ge, Binary::Gt) } else { (Binary::Le, Binary::Lt) };
    let [own, mirror] = [(with_diagonal, false), (without, true)].map(|(test, transposed)| {
        let values = masked(w, sparse, test, 0);
        direct(w, sparse, values, transposed, wanted)
    });
    w.binary(Binary::Add, own, mirror)
}

/// The values whose diagonal `d` has `test(d, k)`, with zeros for the others.
fn masked(w: &mut Writer, sparse: &[Id], test: Binary, k: isize) -> Id {
    let (k, zero) = (w.number(Ty::Int, k as f64), w.number(w[sparse[0]].ty.core.ty, 0.0));
    let kept = w.binary(test, sparse[1], k);
    w.select(kept, sparse[0], zero)
}

/// The product with `x`, which is known to lie in `band`.
fn product(w: &mut Writer, values: Id, layout: &[Id], (x, band): (Id, Band)) -> Id {
    let slots = w.add(Op::Gather, &[values, layout[0]]);
    w.add(
        Op::SparseProduct { height: height(w[layout[1]].ty.core.cols), band },
        &[slots, layout[1], layout[2], x],
    )
}
