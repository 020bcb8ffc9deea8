//! Norms that overflow or underflow only if the result does. All scaling is by powers of two, and so exact.

use crate::graph::{Binary, Id, Op, Program, Unary, Writer};

/// A second pass over so few entries costs less than two more sums do.
const SHORT: usize = 256;

pub(super) fn expand(program: Program) -> Program {
    if !program.has(|op| *op == Op::Norm) {
        return program;
    }
    program.transform(|w, id, operands| match program[id].op {
        Op::Norm if w[operands[0]].ty.core.ty.is_complex() => {
            let [re, im] =
                [Unary::Re, Unary::Im].map(|part| w.unary(part, operands[0])).map(|part| of_reals(w, part));
            let both = w.binary(Binary::Complex, re, im);
            w.unary(Unary::Abs, both)
        }
        Op::Norm => of_reals(w, operands[0]),
        ref op => w.add(op.clone(), operands),
    })
}

fn of_reals(w: &mut Writer, x: Id) -> Id {
    match w[x].ty.core {
        core if core.stored() == 0 => sum_of_squares(w, x),
        core if core.stored() > SHORT && core.is_dense() => in_three_ranges(w, x),
        _ => scaled_by_largest(w, x),
    }
}

fn sum_of_squares(w: &mut Writer, x: Id) -> Id {
    let squares = w.binary(Binary::Mul, x, x);
    w.add(Op::Reduce(Binary::Add), &[squares])
}

/// `if large { 1 / scale } else if small { scale } else { 1 }`, by the size of `magnitude`.
fn scale_for(w: &mut Writer, magnitude: Id) -> Id {
    let ty = w[magnitude].ty.core.ty;
    let (edge, scale) = (ty.limits().square_edge, ty.limits().square_scale);
    let (large, small) =
        (w.with_number(Binary::Gt, magnitude, edge), w.with_number(Binary::Lt, magnitude, edge.recip()));
    let [down, up, one] = [scale.recip(), scale, 1.0].map(|factor| w.number(ty, factor));
    let unless_large = w.select(small, up, one);
    w.select(large, down, unless_large)
}

/// Two passes: the first finds the scale.
fn scaled_by_largest(w: &mut Writer, x: Id) -> Id {
    let magnitudes = w.unary(Unary::Abs, x);
    let largest = w.add(Op::Reduce(Binary::Max), &[magnitudes]);
    let scale = scale_for(w, largest);
    let scaled = w.binary(Binary::Mul, x, scale);
    let sum = sum_of_squares(w, scaled);
    let root = w.unary(Unary::Sqrt, sum);
    w.binary(Binary::Div, root, scale)
}

/// One pass, after Blue: the squares are summed as they are, scaled up and scaled down, and the plain sum says which
/// of the three is right.
fn in_three_ranges(w: &mut Writer, x: Id) -> Id {
    let ty = w[x].ty.core.ty;
    let (edge, scale) = (ty.limits().square_edge, ty.limits().square_scale);
    // Many processors stall on an underflow.
    let least = ty.limits().square_negligible;
    let (magnitudes, zero) = (w.unary(Unary::Abs, x), w.number(ty, 0.0));
    let is_large = w.with_number(Binary::Gt, magnitudes, least);
    let large = w.select(is_large, x, zero);
    let [up, down] = [(x, scale), (large, scale.recip())].map(|(x, factor)| {
        let scaled = w.with_number(Binary::Mul, x, factor);
        (sum_of_squares(w, scaled), w.number(ty, factor))
    });
    let plain = (sum_of_squares(w, x), w.number(ty, 1.0));

    let overflows = w.with_number(Binary::Eq, plain.0, f64::INFINITY);
    let underflows = w.with_number(Binary::Lt, plain.0, edge.powi(-2));
    let (sum, factor) =
        [(overflows, down), (underflows, up)].into_iter().fold(plain, |otherwise, (test, then)| {
            (w.select(test, then.0, otherwise.0), w.select(test, then.1, otherwise.1))
        });
    let root = w.unary(Unary::Sqrt, sum);
    w.binary(Binary::Div, root, factor)
}
