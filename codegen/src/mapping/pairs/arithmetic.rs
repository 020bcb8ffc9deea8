//! Complex arithmetic, in terms of the parts. Nothing overflows or underflows unless the result does.
//!
//! Only [`Pair::times_plus`] fuses a multiplication with an addition, so elementwise work rounds alike everywhere.

use crate::ir::team::{Expr, Kind};
use crate::ir::{Binary, Builder, Unary};

/// A complex number, or a real one that stands beside such.
#[derive(Clone)]
pub(super) struct Pair {
    pub re: Expr,
    pub im: Option<Expr>,
}

fn pair(re: Expr, im: Expr) -> Pair {
    Pair { re, im: Some(im) }
}

/// An expression with the same value that is cheap to repeat.
pub(super) fn shared(b: &mut Builder, name: &str, value: Expr) -> Expr {
    match &value.kind {
        Kind::Load(..) => value,
        Kind::Unary(Unary::Neg, x) => -shared(b, name, (**x).clone()),
        _ => b.share(name, value),
    }
}

/// x·y + z·w, with each product rounded.
fn dot([x, y, z, w]: [&Expr; 4]) -> Expr {
    (x.clone() * y.clone()).binary(Binary::Add, z.clone() * w.clone())
}

impl Pair {
    /// Both parts, with a zero for the one that a real lacks.
    pub fn parts(self) -> [Expr; 2] {
        let zero = Expr::literal(self.re.ty, 0.0);
        [self.re, self.im.unwrap_or(zero)]
    }

    pub fn map(self, mut f: impl FnMut(Expr) -> Expr) -> Pair {
        Pair { re: f(self.re), im: self.im.map(f) }
    }

    fn shared(self, b: &mut Builder) -> Pair {
        Pair { re: shared(b, "re", self.re), im: self.im.map(|im| shared(b, "im", im)) }
    }

    pub fn conj(self) -> Pair {
        Pair { im: self.im.map(|im| -im), ..self }
    }

    /// The sum or the difference.
    pub fn plus(self, op: Binary, other: Pair) -> Pair {
        let im = match (self.im, other.im) {
            (Some(x), Some(y)) => Some(x.binary(op, y)),
            (x, y) => x.or(y.map(|y| if op == Binary::Sub { -y } else { y })),
        };
        Pair { re: self.re.binary(op, other.re), im }
    }

    /// The products whose sums are the two parts of `self`·`other`.
    pub fn products(self, b: &mut Builder, other: Pair) -> [Vec<Expr>; 2] {
        let (x, y) = (self.shared(b), other.shared(b));
        let times = |x: Option<&Expr>, y: Option<&Expr>| Some(x?.clone() * y?.clone());
        let (re, im) = ([Some(&x.re), Some(&y.re)], [x.im.as_ref(), y.im.as_ref()]);
        [
            [times(re[0], re[1]), times(im[0], im[1]).map(|both| -both)],
            [times(re[0], im[1]), times(im[0], re[1])],
        ]
        .map(|terms| terms.into_iter().flatten().collect())
    }

    pub fn times(self, b: &mut Builder, other: Pair) -> Pair {
        let sum = |terms: Vec<Expr>| terms.into_iter().reduce(|sum, term| sum.binary(Binary::Add, term));
        let [re, im] = self.products(b, other).map(sum);
        Pair { re: re.expect("both have a real part"), im }
    }

    pub fn times_plus(self, b: &mut Builder, other: Pair, addend: Pair) -> Pair {
        let sum = |start: Option<Expr>, terms: Vec<Expr>| {
            start.into_iter().chain(terms).reduce(|sum, term| sum + term)
        };
        let [re, im] = self.products(b, other);
        Pair { re: sum(Some(addend.re), re).expect("there is an addend"), im: sum(addend.im, im) }
    }

    /// The parts times a power of two at which they can be squared, and that power.
    fn scaled(self, b: &mut Builder) -> ([Expr; 2], Expr) {
        let [re, im] = self.shared(b).parts();
        let largest = b.var("largest", re.clone().abs().binary(Binary::Max, im.clone().abs()));
        let scale = b.scale_for_squares("scale", largest, false).get();
        ([("re", re), ("im", im)].map(|(name, part)| b.var(name, part * scale.clone()).get()), scale)
    }

    /// Smith's division, on scaled operands. It divides by a real number as that part alone would.
    pub fn over(self, b: &mut Builder, divisor: Pair) -> Pair {
        if divisor.im.is_none() {
            let divisor = shared(b, "divisor", divisor.re);
            return self.map(|part| part / divisor.clone());
        }
        let (([x, y], above), ([c, d], below)) = (self.scaled(b), divisor.scaled(b));
        // Both are multiplied by −i if that puts the divisor's larger part first.
        let turns = b.var("turns", c.clone().abs().lt(d.clone().abs()));
        let mut turned = |re: Expr, im: Expr| {
            [("re", im.clone(), re.clone()), ("im", -re, im)]
                .map(|(name, then, otherwise)| b.var(name, turns.get().select(then, otherwise)).get())
        };
        let ([x, y], [c, d]) = (turned(x, y), turned(c, d));
        let ratio =
            b.var("ratio", d.clone().equals(0.0).select(d.clone() * c.clone().sign(), d.clone() / c.clone()));
        let length = b.var("length", c.binary(Binary::Add, d * ratio));
        let is_same = b.var("same", above.clone().equals(below.clone()));
        let [first, second] = [("rescale", below), ("unscale", above.exact_recip())]
            .map(|(name, factor)| b.var(name, (!is_same.get()).select(factor, 1.0)));
        pair(x.clone().binary(Binary::Add, y.clone() * ratio), y.binary(Binary::Sub, x * ratio))
            .map(|part| part / length * first * second)
    }

    /// See [`Kind::Reciprocal`].
    pub fn reciprocal(self, b: &mut Builder) -> Pair {
        let [re, im] = self.shared(b).parts();
        let inverse = b.var("inverse", (re.clone().squared() + im.clone().squared()).reciprocal());
        pair(re * inverse, -im * inverse)
    }

    /// As in C, it is infinite if a part is, even beside NaN.
    pub fn modulus(self, b: &mut Builder) -> Expr {
        let ([re, im], scale) = self.scaled(b);
        let is_infinite = re.clone().abs().equals(f64::INFINITY) | im.clone().abs().equals(f64::INFINITY);
        (!is_infinite).select(dot([&re, &re, &im, &im]).sqrt() * scale.exact_recip(), f64::INFINITY)
    }

    /// The root with no negative real part. On the cut, the sign of the imaginary zero chooses the side.
    pub fn sqrt(self, b: &mut Builder) -> Pair {
        let z = self.shared(b);
        let ([re, im], ([x, y], scale)) = (z.clone().parts(), z.scaled(b));
        let is_infinite = b.var("infinite", im.clone().abs().equals(f64::INFINITY));
        let modulus =
            (!x.clone().abs().equals(f64::INFINITY)).select(dot([&x, &x, &y, &y]).sqrt(), f64::INFINITY);
        // The larger part of the root, which no cancellation spoils.
        let larger = (x.abs().binary(Binary::Add, modulus) * 0.5).sqrt() / scale.sqrt();
        let larger = b.var("larger", (!is_infinite.get()).select(larger, f64::INFINITY));
        let is_plain = larger.get().equals(0.0) | is_infinite;
        let smaller = b.var("smaller", is_plain.select(im.clone().abs(), im.clone().abs() / (larger * 2.0)));
        let is_left = b.var("left", re.lt(0.0));
        let height = is_left.get().select(larger.get(), smaller);
        pair(is_left.get().select(smaller.get(), larger), height.binary(Binary::CopySign, im))
    }

    pub fn exp(self, b: &mut Builder) -> Pair {
        let [re, im] = self.shared(b).parts();
        // eˣ may overflow where eˣ·cos y does not.
        let is_large = b.var("large", re.clone().gt(-re.ty.limits().min_positive.ln()));
        let size = b.var("size", is_large.get().select(re.clone() * 0.5, re).unary(Unary::Exp));
        let again = b.var("again", is_large.get().select(size.get(), 1.0));
        let [cos, sin] = [Unary::Cos, Unary::Sin].map(|op| im.clone().unary(op) * size * again);
        pair(cos, im.clone().equals(0.0).select(im, sin))
    }

    /// The logarithm whose imaginary part lies from −π to π.
    pub fn ln(self, b: &mut Builder) -> Pair {
        let z = self.shared(b);
        let ([re, im], ([x, y], scale)) = (z.clone().parts(), z.scaled(b));
        let [larger, smaller] = [("larger", Binary::Max), ("smaller", Binary::Min)]
            .map(|(name, op)| b.var(name, re.clone().abs().binary(op, im.clone().abs())));
        // Near the unit circle the logarithm is small, and |z|² would round it away.
        let excess = dot([&(larger - 1.0), &(larger + 1.0), &smaller.get(), &smaller.get()]);
        let shift = re.ty.limits().square_scale.ln();
        let shift = scale
            .clone()
            .gt(1.0)
            .select(Expr::literal(re.ty, -shift), scale.lt(1.0).select(Expr::literal(re.ty, shift), 0.0));
        let far = (dot([&x, &x, &y, &y]).unary(Unary::Ln) * 0.5).binary(Binary::Add, shift);
        let is_near = larger.get().gt(0.5) & larger.get().lt(2.0);
        pair(is_near.select(excess.unary(Unary::Log1p) * 0.5, far), im.binary(Binary::Atan2, re))
    }
}
