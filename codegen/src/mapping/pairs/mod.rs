//! Turns each complex variable, array and buffer into real ones, so that schedules, mappings and printers know only
//! reals.

mod arithmetic;
mod storage;

use std::collections::BTreeMap;

use crate::ir::analyse::statements;
use crate::ir::team::{Array, Columns, Expr, Kernel, Kind, Stmt, Var};
use crate::ir::{Binary, Builder, Unary};
use arithmetic::{Pair, shared};
use storage::Storage;

/// The same kernel, with no complex type in it.
pub(crate) fn of(mut kernel: Kernel) -> Kernel {
    let arrays: Vec<Array> =
        kernel.arrays.iter().map(|decl| decl.array).filter(|array| array.ty.is_complex()).collect();
    let mut is_complex = !arrays.is_empty();
    for value in statements(&kernel.body).into_iter().filter_map(Stmt::value) {
        value.visit(&mut |expr| is_complex |= expr.ty.is_complex());
    }
    kernel.signature.buffers.iter_mut().for_each(|buffer| buffer.ty = buffer.ty.real());
    if !is_complex {
        return kernel;
    }
    let series = kernel
        .arrays
        .iter()
        .filter(|decl| kernel.moves_with_a_loop(decl))
        .map(|decl| decl.array.id)
        .collect();
    let storage = arrays.into_iter().map(|array| (array.id, Storage::declare(&mut kernel, array))).collect();
    let body = std::mem::take(&mut kernel.body);
    let mut b = Builder::resume(kernel);
    Pairs { storage, series, vars: BTreeMap::new() }.block(&mut b, body);
    b.kernel
}

struct Pairs {
    storage: BTreeMap<usize, Storage>,
    /// The windows that move with a loop, which mappings take only as whole copies.
    series: Vec<usize>,
    vars: BTreeMap<Var, [Var; 2]>,
}

impl Pairs {
    fn block(&mut self, b: &mut Builder, block: Vec<Stmt>) {
        block.into_iter().for_each(|stmt| self.stmt(b, stmt));
    }

    fn stmt(&mut self, b: &mut Builder, mut stmt: Stmt) {
        match stmt {
            Stmt::Let(var, value) if var.ty.is_complex() => {
                let parts = self.pair(b, &value).parts();
                self.declare(b, var)
                    .into_iter()
                    .zip(parts)
                    .for_each(|(var, part)| b.push(Stmt::Let(var, part)));
            }
            Stmt::Assign(var, value) if var.ty.is_complex() => {
                let parts = self.settled(b, &value);
                self.vars[&var].into_iter().zip(parts).for_each(|(var, part)| b.assign(var, part));
            }
            Stmt::Store { array, row, col, value } if array.ty.is_complex() => {
                let parts = self.settled(b, &value);
                self.storage[&array.id].store(b, [&row, &col], parts);
            }
            Stmt::Fold { var, op, value } if var.ty.is_complex() => {
                assert_eq!(op, Binary::Add, "complex numbers have no order");
                let terms = match value.factors() {
                    Some(factors) => {
                        let [x, y] = factors.map(|factor| self.pair(b, &factor));
                        x.products(b, y)
                    }
                    None => self.pair(b, &value).parts().map(|part| vec![part]),
                };
                for (var, terms) in self.vars[&var].into_iter().zip(terms) {
                    terms.into_iter().for_each(|term| b.fold(var, op, term));
                }
            }
            Stmt::Copy { to, from } if to.ty.is_complex() => self.copy(b, to, from),
            Stmt::Fetch { var, buffer, at, position, stride } if var.ty.is_complex() => {
                let position = self.real(b, &position);
                let position = b.share("position", position);
                for (part, var) in self.declare(b, var).into_iter().enumerate() {
                    let (at, stride) = (&at * 2 + part, &stride * 2);
                    b.push(Stmt::Fetch { var, buffer, at, position: position.clone(), stride });
                }
            }
            Stmt::SwapRows { row, other, end, spans } => {
                let planes = |span: Columns| match self.storage.get(&span.array.id) {
                    Some(Storage::Planes(planes)) => {
                        planes.map(|array| Columns { array, ..span.clone() }).into()
                    }
                    Some(_) => unreachable!("only local arrays are swapped"),
                    None => vec![span],
                };
                b.push(Stmt::SwapRows {
                    row,
                    other,
                    end,
                    spans: spans.into_iter().flat_map(planes).collect(),
                });
            }
            _ => {
                if let Some(value) = stmt.value_mut() {
                    *value = self.real(b, value);
                }
                let blocks = match &mut stmt {
                    Stmt::If { then, otherwise, .. } => vec![then, otherwise],
                    Stmt::For { body, .. } | Stmt::Parallel { body, .. } | Stmt::Repeat { body, .. } => {
                        vec![body]
                    }
                    _ => Vec::new(),
                };
                blocks
                    .into_iter()
                    .for_each(|block| *block = b.block(|b| self.block(b, std::mem::take(block))));
                b.push(stmt);
            }
        }
    }

    fn declare(&mut self, b: &mut Builder, var: Var) -> [Var; 2] {
        let name = b.kernel.vars[var.id].clone();
        let parts = ["re", "im"].map(|part| b.fresh_var(&format!("{name}_{part}"), var.ty.real()));
        self.vars.insert(var, parts);
        parts
    }

    /// The parts of a value that is about to be written. The second no longer reads what the first overwrites.
    fn settled(&self, b: &mut Builder, value: &Expr) -> [Expr; 2] {
        let [re, im] = self.pair(b, value).parts();
        [re, if matches!(im.kind, Kind::Literal(_)) { im } else { b.var("im", im).get() }]
    }

    fn copy(&self, b: &mut Builder, to: Array, from: Array) {
        let sides = [to, from].map(|array| self.storage[&array.id]);
        match sides {
            [Storage::Planes(to), Storage::Planes(from)] => {
                to.into_iter().zip(from).for_each(|(to, from)| b.push(Stmt::Copy { to, from }))
            }
            [Storage::Across(to), Storage::Across(from)] | [Storage::Down(to), Storage::Down(from)] => {
                b.push(Stmt::Copy { to, from })
            }
            [planes, window @ (Storage::Across(from) | Storage::Down(from))]
                if self.series.contains(&from.id) =>
            {
                let (near, step) = window.local_copy(b);
                b.push(Stmt::Copy { to: step, from });
                planes.fill(b, near, to);
            }
            [window @ (Storage::Across(to) | Storage::Down(to)), planes] if self.series.contains(&to.id) => {
                let (near, step) = window.local_copy(b);
                near.fill(b, planes, from);
                b.push(Stmt::Copy { to, from: step });
            }
            [target, source] => target.fill(b, source, to),
        }
    }

    /// An expression that is not complex, though it may be made of such.
    fn real(&self, b: &mut Builder, expr: &Expr) -> Expr {
        match &expr.kind {
            Kind::Unary(op, z) if z.ty.is_complex() => match (op, self.pair(b, z)) {
                (Unary::Re, z) => z.re,
                (Unary::Im, z) => z.parts()[1].clone(),
                (_, z) => z.modulus(b),
            },
            Kind::Binary(op, sides) if sides.iter().any(|side| side.ty.is_complex()) => {
                let [[re, im], [other_re, other_im]] =
                    sides.each_ref().map(|side| self.pair(b, side).parts());
                let both = if *op == Binary::Eq { Binary::And } else { Binary::Or };
                re.binary(*op, other_re).binary(both, im.binary(*op, other_im))
            }
            _ => {
                let mut expr = expr.clone();
                expr.operands_mut().iter_mut().for_each(|operand| *operand = self.real(b, operand));
                expr
            }
        }
    }

    fn pair(&self, b: &mut Builder, expr: &Expr) -> Pair {
        if !expr.ty.is_complex() {
            return Pair { re: self.real(b, expr), im: None };
        }
        let (ty, both) = (expr.ty.real(), |[re, im]: [Expr; 2]| Pair { re, im: Some(im) });
        let mut operands =
            expr.operands().iter().map(|operand| self.pair(b, operand)).collect::<Vec<_>>().into_iter();
        let mut next = || operands.next().expect("the form has this operand");
        match &expr.kind {
            Kind::Literal(x) => {
                both([*x, if x.is_nan() { *x } else { 0.0 }].map(|part| Expr::literal(ty, part)))
            }
            Kind::Var(var) => both(self.vars[var].map(Var::get)),
            Kind::Load(array, row, col) => both(self.storage[&array.id].load([row, col])),
            Kind::Cast(_) => both(next().map(|part| part.cast(ty)).parts()),
            Kind::Unary(Unary::Neg, _) => next().map(|part| -part),
            Kind::Unary(Unary::Conj, _) => next().conj(),
            Kind::Unary(Unary::Sqrt, _) => next().sqrt(b),
            Kind::Unary(Unary::Exp, _) => next().exp(b),
            Kind::Unary(Unary::Ln, _) => next().ln(b),
            Kind::Binary(Binary::Complex, _) => both([next().re, next().re]),
            Kind::Binary(op @ (Binary::Add | Binary::Sub), _) => next().plus(*op, next()),
            Kind::Binary(Binary::Mul, _) => next().times(b, next()),
            Kind::Binary(Binary::Div, _) => next().over(b, next()),
            Kind::MulAdd(_) => next().times_plus(b, next(), next()),
            Kind::Reciprocal(_) => next().reciprocal(b),
            Kind::Select(_) => {
                let (mask, [re, im], [other_re, other_im]) =
                    (shared(b, "mask", next().re), next().parts(), next().parts());
                both([mask.clone().select(re, other_re), mask.select(im, other_im)])
            }
            kind => unreachable!("{kind:?} is never complex"),
        }
    }
}
