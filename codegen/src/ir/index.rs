//! Integer expressions over loop counters and launch arguments, kept as a sorted linear combination.
//!
//! The normal form is what lets a mapping ask the questions it needs: are two indices equal, how far does
//! an address move when a counter steps, is a trip count a multiple of the vector width. An index sees a
//! system's data only through a counter that was declared from it.

use std::ops::{Add, Div, Mul, Rem, Sub};

/// A loop counter, or another integer that a kernel names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Counter(pub usize);

/// A term that the normal form cannot look into.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Atom {
    Counter(Counter),
    /// An integer passed at launch, by position.
    Size(usize),
    Product(Box<[Index; 2]>),
    /// The dividend is never negative.
    Quotient(Box<[Index; 2]>),
    /// The dividend is never negative.
    Remainder(Box<[Index; 2]>),
    Min(Box<[Index; 2]>),
    Max(Box<[Index; 2]>),
}

/// `constant + Σ coefficient · atom`, with no zero coefficient.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Index {
    terms: Vec<(Atom, i64)>,
    constant: i64,
}

impl Atom {
    fn rebuild(&self, leaf: &impl Fn(&Atom) -> Option<Index>) -> Index {
        let both = |pair: &[Index; 2]| (pair[0].rebuild(leaf), pair[1].rebuild(leaf));
        let apply = |(a, b), f: fn(Index, Index) -> Index| f(a, b);
        match self {
            Atom::Counter(_) | Atom::Size(_) => leaf(self).unwrap_or_else(|| self.clone().into()),
            Atom::Product(pair) => apply(both(pair), Index::mul),
            Atom::Quotient(pair) => apply(both(pair), Index::div),
            Atom::Remainder(pair) => apply(both(pair), Index::rem),
            Atom::Min(pair) => apply(both(pair), Index::lesser),
            Atom::Max(pair) => apply(both(pair), Index::greater),
        }
    }

    /// The two sides of a compound atom.
    pub fn operands(&self) -> &[Index] {
        match self {
            Atom::Counter(_) | Atom::Size(_) => &[],
            Atom::Product(p) | Atom::Quotient(p) | Atom::Remainder(p) | Atom::Min(p) | Atom::Max(p) => &p[..],
        }
    }

    fn mentions(&self, counter: Counter) -> bool {
        *self == Atom::Counter(counter) || self.operands().iter().any(|side| side.mentions(counter))
    }
}

impl Index {
    /// The launch argument at `position`.
    pub fn size(position: usize) -> Index {
        Atom::Size(position).into()
    }

    /// The atoms with their coefficients, in order.
    pub fn terms(&self) -> &[(Atom, i64)] {
        &self.terms
    }

    /// The constant term.
    pub fn offset(&self) -> i64 {
        self.constant
    }

    /// The value, if it depends on nothing.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// Whether the value depends on `counter`.
    pub fn mentions(&self, counter: Counter) -> bool {
        self.terms.iter().any(|(atom, _)| atom.mentions(counter))
    }

    /// Whether the value depends on `counter` only through `atom`.
    pub fn sees_only(&self, counter: Counter, atom: &Atom) -> bool {
        self.terms.iter().all(|(own, _)| {
            own == atom
                || *own != Atom::Counter(counter)
                    && own.operands().iter().all(|side| side.sees_only(counter, atom))
        })
    }

    /// How far the value moves when `counter` steps by one, if that is a constant.
    pub fn stride(&self, counter: Counter) -> Option<i64> {
        let mut stride = 0;
        for (atom, coefficient) in &self.terms {
            match atom {
                Atom::Counter(c) if *c == counter => stride = *coefficient,
                _ if atom.mentions(counter) => return None,
                _ => {}
            }
        }
        Some(stride)
    }

    /// Replaces each counter for which `value` gives an index, and simplifies.
    pub fn substitute(&self, value: impl Fn(Counter) -> Option<Index>) -> Index {
        self.rebuild(&|atom| if let Atom::Counter(c) = atom { value(*c) } else { None })
    }

    /// Replaces one counter, and simplifies.
    pub fn with(&self, counter: Counter, value: impl Into<Index>) -> Index {
        let value = value.into();
        self.substitute(|c| (c == counter).then(|| value.clone()))
    }

    fn rebuild(&self, leaf: &impl Fn(&Atom) -> Option<Index>) -> Index {
        self.terms.iter().fold(self.constant.into(), |sum, (atom, k)| sum + atom.rebuild(leaf).scaled(*k))
    }

    /// The value, given those of the counters and the launch arguments.
    pub fn eval(&self, counters: &[i64], sizes: &[i64]) -> i64 {
        let atom = |atom: &Atom| {
            let side = |k: usize| atom.operands()[k].eval(counters, sizes);
            match atom {
                Atom::Counter(c) => counters[c.0],
                Atom::Size(k) => sizes[*k],
                Atom::Product(_) => side(0) * side(1),
                Atom::Quotient(_) => side(0) / side(1),
                Atom::Remainder(_) => side(0) % side(1),
                Atom::Min(_) => side(0).min(side(1)),
                Atom::Max(_) => side(0).max(side(1)),
            }
        };
        self.constant + self.terms.iter().map(|(a, k)| k * atom(a)).sum::<i64>()
    }

    /// The smaller of two indices.
    pub fn lesser(self, other: impl Into<Index>) -> Index {
        let other = other.into();
        match (&self - &other).as_constant() {
            Some(..=0) => self,
            Some(_) => other,
            None => Atom::Min(Box::new([self, other])).into(),
        }
    }

    /// The larger of two indices.
    pub fn greater(self, other: impl Into<Index>) -> Index {
        let other = other.into();
        match (&self - &other).as_constant() {
            Some(0..) => self,
            Some(_) => other,
            None => Atom::Max(Box::new([self, other])).into(),
        }
    }

    fn scaled(mut self, factor: i64) -> Index {
        if factor == 0 {
            return Index::default();
        }
        self.terms.iter_mut().for_each(|(_, k)| *k *= factor);
        self.constant *= factor;
        self
    }

    /// The divisor's value, if it is a constant that divides every coefficient.
    fn common_divisor(&self, divisor: &Index) -> Option<i64> {
        divisor.as_constant().filter(|&d| d > 0 && self.terms.iter().all(|(_, k)| k % d == 0))
    }

    /// The index in C's syntax, with `name` spelling counters and launch arguments.
    pub fn spell(&self, name: &impl Fn(&Atom) -> String) -> String {
        let tight = |side: &Index| match side.terms[..] {
            [] | [(Atom::Counter(_) | Atom::Size(_) | Atom::Min(_) | Atom::Max(_), 1)]
                if side.terms.is_empty() || side.constant == 0 =>
            {
                side.spell(name)
            }
            _ => format!("({})", side.spell(name)),
        };
        let mut terms: Vec<(i64, String)> = Vec::new();
        for (atom, k) in &self.terms {
            let text = match atom {
                Atom::Counter(_) | Atom::Size(_) => name(atom),
                Atom::Product(p) => format!("{} * {}", tight(&p[0]), tight(&p[1])),
                Atom::Quotient(p) => format!("{} / {}", tight(&p[0]), tight(&p[1])),
                Atom::Remainder(p) => format!("{} % {}", tight(&p[0]), tight(&p[1])),
                Atom::Min(p) => format!("imin({}, {})", p[0].spell(name), p[1].spell(name)),
                Atom::Max(p) => format!("imax({}, {})", p[0].spell(name), p[1].spell(name)),
            };
            terms.push((*k, if k.abs() == 1 { text } else { format!("{text} * {}", k.abs()) }));
        }
        terms.sort_by_key(|(k, _)| std::cmp::Reverse(k.abs()));
        if self.constant != 0 || terms.is_empty() {
            terms.push((self.constant, self.constant.abs().to_string()));
        }
        terms.sort_by_key(|(k, _)| *k < 0);
        let sign =
            |position, k: i64| [["", "-"], [" + ", " - "]][usize::from(position > 0)][usize::from(k < 0)];
        terms
            .iter()
            .enumerate()
            .map(|(position, (k, text))| format!("{}{text}", sign(position, *k)))
            .collect()
    }
}

impl From<Atom> for Index {
    fn from(atom: Atom) -> Index {
        Index { terms: vec![(atom, 1)], constant: 0 }
    }
}

impl From<Counter> for Index {
    fn from(counter: Counter) -> Index {
        Atom::Counter(counter).into()
    }
}

impl From<&Index> for Index {
    fn from(index: &Index) -> Index {
        index.clone()
    }
}

macro_rules! from_integer {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Index {
            fn from(constant: $integer) -> Index {
                Index { terms: Vec::new(), constant: constant as i64 }
            }
        }
    )*};
}
from_integer!(i32, i64, isize, usize);

impl<I: Into<Index>> Add<I> for Index {
    type Output = Index;
    fn add(mut self, other: I) -> Index {
        let other = other.into();
        self.constant += other.constant;
        for (atom, k) in other.terms {
            match self.terms.binary_search_by(|(a, _)| a.cmp(&atom)) {
                Ok(at) => self.terms[at].1 += k,
                Err(at) => self.terms.insert(at, (atom, k)),
            }
        }
        self.terms.retain(|(_, k)| *k != 0);
        self
    }
}

impl<I: Into<Index>> Sub<I> for Index {
    type Output = Index;
    fn sub(self, other: I) -> Index {
        self.add(other.into().scaled(-1))
    }
}

impl<I: Into<Index>> Mul<I> for Index {
    type Output = Index;
    fn mul(self, other: I) -> Index {
        let other = other.into();
        match (self.as_constant(), other.as_constant()) {
            (_, Some(k)) => self.scaled(k),
            (Some(k), _) => other.scaled(k),
            _ => Atom::Product(Box::new([self, other])).into(),
        }
    }
}

impl<I: Into<Index>> Div<I> for Index {
    type Output = Index;
    fn div(mut self, other: I) -> Index {
        let other = other.into();
        let Some(d) = self.common_divisor(&other) else {
            return Atom::Quotient(Box::new([self, other])).into();
        };
        self.terms.iter_mut().for_each(|(_, k)| *k /= d);
        self.constant = self.constant.div_euclid(d);
        self
    }
}

impl<I: Into<Index>> Rem<I> for Index {
    type Output = Index;
    fn rem(self, other: I) -> Index {
        let other = other.into();
        match self.common_divisor(&other) {
            Some(d) => self.constant.rem_euclid(d).into(),
            None => Atom::Remainder(Box::new([self, other])).into(),
        }
    }
}

macro_rules! forward_arithmetic {
    ($($left:ty),*) => {$( forward_arithmetic!($left: Add add, Sub sub, Mul mul, Div div, Rem rem); )*};
    ($left:ty: $($op:ident $method:ident),*) => {$(
        impl<I: Into<Index>> $op<I> for $left {
            type Output = Index;
            fn $method(self, other: I) -> Index {
                Index::from(self).$method(other)
            }
        }
    )*};
}
forward_arithmetic!(Counter, &Index);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_sums_have_one_form() {
        let (i, j) = (Counter(0), Counter(1));
        assert_eq!((i + j) * 4 - j, j * 3 + i * 4);
        assert_eq!((i * 8 + 11) % 4, 3.into());
        assert_eq!((i * 8 - 3) / 4, i * 2 - 1);
        assert_eq!((i * 8 + j).stride(i), Some(8));
        assert_eq!((i * j).stride(i), None);
        assert_eq!((i * j).with(j, 5), i * 5);
    }

    #[test]
    fn spelling_keeps_precedence() {
        let (i, j) = (Counter(0), Counter(1));
        let name = |atom: &Atom| if *atom == Atom::Counter(i) { "i".into() } else { "j".into() };
        assert_eq!((Index::from(7) - j + (i + 1) / 3 * 8).spell(&name), "(i + 1) / 3 * 8 + 7 - j");
    }
}
