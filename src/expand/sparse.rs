//! Uses of sparse matrices, as products in sliced ELLPACK form. What cannot stay sparse is multiplied by I.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::graph::sparse::height;
use crate::graph::{Band, Binary, Id, Op, Program, Structure, Ty, Unary, Writer};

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

/// How a matrix is read: scaled, transposed or not, and then as it is or with its lower triangle mirrored.
#[derive(Clone, Default)]
struct Reading {
    /// Operations with a scalar on their right, outermost first. They go to the entries, as they were written.
    scales: Vec<(Binary, Id)>,
    transposed: bool,
    /// `Symmetric` or `Hermitian`.
    mirrored: Option<Structure>,
}

/// A sparse matrix, or a sum, scaling, transpose or product of such, which can be used without being formed.
struct Implicit {
    op: Op,
    operands: SmallVec<[Id; 2]>,
    /// The operations that make it.
    size: u16,
}

type Implicits = FxHashMap<Id, Implicit>;

pub(super) fn expand(program: Program) -> Program {
    if !program.has(|op| matches!(op, Op::Sparse { .. })) {
        return program;
    }
    let mut implicits = Implicits::default();
    let program = program.transform(|w, id, operands| {
        let is_sparse = |k: usize| implicits.contains_key(&operands[k]);
        let (op, core) = (&program[id].op, program[id].ty.core);
        let mut first = |wanted| apply(w, &implicits, operands[0], Reading::default(), wanted);
        let new = match op {
            Op::Product | Op::SymmetricProduct if is_sparse(0) => first(Use::Times(operands[1])),
            Op::Diagonal(k) if is_sparse(0) => first(Use::Diagonal(*k)),
            Op::Assume(Structure::Banded { .. }) if is_sparse(0) && core.is_compact() => {
                first(Use::Band(core.band))
            }
            Op::Product | Op::SymmetricProduct if is_sparse(1) => {
                let (x, reading) = (w.add(Op::Transpose, &[operands[0]]), Reading::default().t());
                let product = apply(w, &implicits, operands[1], reading, Use::Times(x));
                w.add(Op::Transpose, &[product])
            }
            _ => w.add(op.clone(), operands),
        };
        let stays = match op {
            Op::Product | Op::SymmetricProduct => {
                (0..2).all(|k| is_sparse(k) || w[operands[k]].ty.core.is_compact())
            }
            _ => w[new].op == *op && is_linear(w, new),
        };
        let below = operands.iter().filter_map(|x| Some(implicits.get(x)?.size)).reduce(u16::saturating_add);
        let size = match op {
            Op::Sparse { .. } => Some(0),
            _ => below.filter(|below| stays && *below < REACH).map(|below| below + 1),
        };
        if let Some(size) = size {
            implicits.entry(new).or_insert(Implicit { op: op.clone(), operands: operands.into(), size });
        }
        new
    });
    program.transform(|w, id, operands| match program[id].op {
        Op::Sparse { rows, cols, band, .. } => {
            // Each column of the identity costs a pass over the nonzeros.
            let identity = w.add(Op::Eye { ty: program[id].ty.core.ty, n: rows.min(cols) }, &[]);
            if rows >= cols {
                return product(w, operands[0], &operands[2..5], (identity, band));
            }
            let transpose = product(w, operands[0], &operands[5..8], (identity, band.t()));
            w.add(Op::Transpose, &[transpose])
        }
        ref op => w.add(op.clone(), operands),
    })
}

impl Reading {
    fn t(self) -> Reading {
        Reading { transposed: !self.transposed, ..self }
    }

    fn scaled(&self, w: &mut Writer, entries: Id) -> Id {
        self.scales.iter().rev().fold(entries, |entries, (op, scale)| w.binary(*op, entries, *scale))
    }
}

/// Whether a product with the term can be had from products with its operands.
fn is_linear(w: &Writer, id: Id) -> bool {
    let cuts = matches!(w[id].op, Op::Assume(structure) if !structure.needs_square())
        && w[id].ty.core.band != w[w[id].operands[0]].ty.core.band;
    !cuts && w[id].op.keeps_sparse(|k| w[w[id].operands[k]].ty.core.is_scalar())
}

fn apply(w: &mut Writer, implicits: &Implicits, matrix: Id, reading: Reading, wanted: Use) -> Id {
    let Some(Implicit { op, operands, .. }) = implicits.get(&matrix) else {
        return dense(w, matrix, reading, wanted);
    };
    let again = |w: &mut Writer, k: usize, reading| apply(w, implicits, operands[k], reading, wanted);
    match (op, wanted) {
        (Op::Sparse { .. }, _) => {
            let mut sparse = operands.clone();
            sparse[0] = reading.scaled(w, sparse[0]);
            match reading.mirrored {
                Some(structure) => mirrored(w, &sparse, (structure, reading.transposed), wanted),
                None => direct(w, &sparse, sparse[0], reading.transposed, wanted),
            }
        }
        // The DSL leaves a product under a promise of symmetry only if that is proved, so nothing is mirrored.
        (Op::Product | Op::SymmetricProduct, Use::Times(x)) => {
            let [outer, inner] = if reading.transposed { [1, 0] } else { [0, 1] }.map(|k| operands[k]);
            let plain = Reading { transposed: reading.transposed, ..Reading::default() };
            let x = apply(w, implicits, inner, plain, Use::Times(x));
            apply(w, implicits, outer, Reading { mirrored: None, ..reading }, Use::Times(x))
        }
        (Op::Product | Op::SymmetricProduct, _) => dense(w, matrix, reading, wanted),
        (Op::Transpose, _) => again(w, 0, reading.t()),
        (Op::Assume(structure), _) if structure.mirrors() => {
            let is_hermitian = structure.conjugates(w[matrix].ty.core.ty);
            let mirrored = Some(if is_hermitian { Structure::Hermitian } else { Structure::Symmetric });
            match reading.mirrored {
                None | Some(Structure::Symmetric) if !is_hermitian => {
                    again(w, 0, Reading { transposed: false, mirrored, ..reading })
                }
                // A complex scale would not survive the mirror, and the transpose is the conjugate.
                None => {
                    let turned = |w: &mut Writer, x: Id| if reading.transposed { w.conj(x) } else { x };
                    let wanted = if let Use::Times(x) = wanted { Use::Times(turned(w, x)) } else { wanted };
                    let plain =
                        apply(w, implicits, operands[0], Reading { mirrored, ..Reading::default() }, wanted);
                    let result = turned(w, plain);
                    reading.scaled(w, result)
                }
                outer if outer == mirrored && reading.scales.is_empty() && !reading.transposed => {
                    again(w, 0, reading)
                }
                _ => dense(w, matrix, reading, wanted),
            }
        }
        (Op::Assume(_), _) => again(w, 0, reading),
        (Op::Broadcast(_), _) => {
            let result = again(w, 0, reading);
            w.broadcast_with(result, matrix)
        }
        (&Op::Binary(op @ (Binary::Mul | Binary::Div)), _) => {
            let k = usize::from(w[operands[0]].ty.core.is_scalar());
            let scales = [&reading.scales[..], &[(op, operands[1 - k])]].concat();
            again(w, k, Reading { scales, ..reading })
        }
        _ => {
            let sides: Vec<Id> = (0..operands.len()).map(|k| again(w, k, reading.clone())).collect();
            w.add(op.clone(), &sides)
        }
    }
}

fn dense(w: &mut Writer, matrix: Id, reading: Reading, wanted: Use) -> Id {
    let steps = [reading.transposed.then_some(Op::Transpose), reading.mirrored.map(Op::Assume)];
    let matrix = reading.scaled(w, matrix);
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

/// A use of the symmetric or Hermitian matrix that has the lower triangle of `sparse`, or else the transposed `upper`.
fn mirrored(w: &mut Writer, sparse: &[Id], (structure, upper): (Structure, bool), wanted: Use) -> Id {
    let (mut sparse, is_hermitian) = (sparse.to_vec(), structure == Structure::Hermitian);
    if is_hermitian {
        let (re, is_on_diagonal) = (w.unary(Unary::Re, sparse[0]), w.with_number(Binary::Eq, sparse[1], 0.0));
        let re = w.cast(re, w[sparse[0]].ty.core.ty);
        sparse[0] = w.select(is_on_diagonal, re, sparse[0]);
    }
    let reflected = |w: &mut Writer, values: Id, is_above: bool| {
        if is_hermitian && is_above { w.conj(values) } else { values }
    };
    if let Use::Diagonal(k) = wanted {
        let diagonal = direct(w, &sparse, sparse[0], upper, Use::Diagonal(-k.abs()));
        return reflected(w, diagonal, k > 0);
    }
    let (with_diagonal, without) = if upper { (Binary::Ge, Binary::Gt) } else { (Binary::Le, Binary::Lt) };
    let [own, mirror] = [(with_diagonal, false), (without, true)].map(|(test, transposed)| {
        let values = masked(w, &sparse, test, 0);
        let values = reflected(w, values, transposed != upper);
        direct(w, &sparse, values, transposed, wanted)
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
