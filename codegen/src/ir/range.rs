//! Bounds on indices, from the ranges of a kernel's loops. Tests are ignored, so a bound may be loose.

use super::analyse::statements;
use super::team::{Axis, Kernel, Stmt};
use super::{Atom, Counter, Index};

/// The first and last value of each counter that has them. Inner loops have later counters.
#[derive(Clone, Default)]
pub(crate) struct Ranges(Vec<Option<[Index; 2]>>);

/// Which way a bound lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Lower,
    Upper,
}

impl Side {
    /// The bound on a term that gives this bound on `coefficient` times the term.
    fn times(self, coefficient: i64) -> Side {
        if (self == Side::Upper) == (coefficient > 0) { Side::Upper } else { Side::Lower }
    }
}

/// Whether `test` holds for any counter or launch argument in an index.
pub(crate) fn any_leaf(index: &Index, test: &mut dyn FnMut(&Atom) -> bool) -> bool {
    index.terms().iter().any(|(atom, _)| match atom.operands() {
        [] => test(atom),
        sides => sides.iter().any(|side| any_leaf(side, test)),
    })
}

/// The counters in an index.
pub(crate) fn counters(index: &Index) -> Vec<Counter> {
    let mut found = Vec::new();
    any_leaf(index, &mut |atom| {
        if let Atom::Counter(counter) = atom {
            found.push(*counter);
        }
        false
    });
    found
}

impl Ranges {
    pub fn of(kernel: &Kernel) -> Ranges {
        let mut ranges = Ranges(Vec::new());
        for (counter, _, most) in kernel.fixed.iter().flat_map(|team| &team.names) {
            ranges.set(*counter, 0.into(), (*most).into());
        }
        for stmt in statements(&kernel.body) {
            if let Some(axis) = stmt.axis() {
                ranges.set(axis.counter, axis.start.clone(), &axis.end - 1);
            } else if let Stmt::AsIndex { counter, most, .. } = stmt {
                ranges.set(*counter, 0.into(), (*most).into());
            }
        }
        ranges
    }

    pub fn set(&mut self, counter: Counter, first: Index, last: Index) {
        self.0.resize(self.0.len().max(counter.0 + 1), None);
        self.0[counter.0] = Some([first, last]);
    }

    pub fn least(&self, index: &Index) -> Option<i64> {
        self.bound(index, Side::Lower, &|_| true)?.as_constant()
    }

    pub fn most(&self, index: &Index) -> Option<i64> {
        self.bound(index, Side::Upper, &|_| true)?.as_constant()
    }

    /// Whether the index is never negative.
    pub fn proves(&self, index: &Index) -> bool {
        self.least(index).is_some_and(|least| least >= 0)
    }

    /// The most iterations of a loop, or `usize::MAX` if only the launch can tell.
    pub fn width(&self, axis: &Axis) -> usize {
        self.most(&axis.trips()).map_or(usize::MAX, |trips| trips.max(0) as usize)
    }

    /// A bound on `index` that mentions none of the `unwanted` counters and launch arguments.
    pub fn bound(&self, index: &Index, side: Side, unwanted: &dyn Fn(&Atom) -> bool) -> Option<Index> {
        let open =
            index.terms().iter().filter(|(atom, _)| any_leaf(&atom.clone().into(), &mut |a| unwanted(a)));
        // Outer counters and launch arguments go last, since they may yet cancel.
        let Some((atom, k)) = open.max_by_key(|(atom, _)| !matches!(atom, Atom::Size(_))) else {
            return Some(index.clone());
        };
        let with = |value: &Index| self.bound(&(index + (value - atom.clone()) * *k), side, unwanted);
        let inner = side.times(*k);
        match atom {
            Atom::Counter(counter) => with(&self.0.get(counter.0)?.as_ref()?[inner as usize]),
            Atom::Size(_) | Atom::Product(_) => None,
            Atom::Quotient(pair) => with(&(self.bound(&pair[0], inner, unwanted)? / pair[1].as_constant()?)),
            Atom::Remainder(pair) => with(&[0, pair[1].as_constant()? - 1][inner as usize].into()),
            Atom::Min(pair) | Atom::Max(pair) => {
                let is_lesser = matches!(atom, Atom::Min(_)) == (*k > 0);
                match (with(&pair[0]), with(&pair[1])) {
                    (Some(a), Some(b)) => Some(if is_lesser { a.lesser(b) } else { a.greater(b) }),
                    (a, b) => a.or(b).filter(|_| is_lesser == (side == Side::Upper)),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_see_through_panels_bands_and_launch_arguments() {
        let (panel, k, part) = (Counter(0), Counter(1), Counter(2));
        let mut ranges = Ranges(Vec::new());
        ranges.set(panel, 0.into(), 7.into());
        ranges.set(k, panel * 8, panel * 8 + 7);
        assert_eq!(ranges.most(&(panel * 8 + 8 - k)), Some(8));
        assert_eq!(ranges.most(&((k + 2).lesser(64) - (k - 1).greater(0))), Some(3));
        assert_eq!(ranges.least(&(Index::from(63) - k / 2)), Some(32));
        let chunk = (part * 512 + 512).lesser(Index::size(1)) - part * 512;
        assert_eq!((ranges.least(&chunk), ranges.most(&chunk)), (None, Some(512)));
    }
}
