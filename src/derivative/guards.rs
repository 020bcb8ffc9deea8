//! Only the chosen side of a `select` counts, even where the other is NaN. Multiplying by a mask would not see to
//! that, so a cotangent carries the masks of the selects above it down their branches, and is selected on them.

use super::expr::{Expr, total};
use crate::graph::{Binary, Core, Extent, Ty, Type, Unary};

/// Selects that nest more deeply than this share their guards.
const MOST_GUARDS: usize = 8;

/// One condition for a cotangent to count.
#[derive(Clone)]
pub(super) struct Guard {
    /// A scalar, or of the cotangent's shape.
    pub mask: Expr,
    /// Whether it counts where the mask holds, or where it does not.
    pub holds: bool,
    /// Whether it stems from a choice between whole systems, and so must shield products and solves too.
    pub is_whole: bool,
}

impl Guard {
    pub fn new(mask: Expr, is_whole: bool) -> Guard {
        Guard { mask, holds: true, is_whole }
    }

    pub fn is_scalar(&self) -> bool {
        self.mask.core().is_scalar()
    }

    fn condition(&self) -> Expr {
        if self.holds { self.mask.clone() } else { self.mask.unary(Unary::Not) }
    }

    pub fn is(&self, other: &Guard) -> bool {
        self.mask.is(&other.mask) && self.holds == other.holds
    }
}

/// Where all the guards pass, outermost first. An inner one may have failed where an outer one does not pass.
pub(super) fn passing<'a>(
    guards: impl IntoIterator<Item = &'a Guard, IntoIter: DoubleEndedIterator>,
) -> Option<Expr> {
    guards.into_iter().map(Guard::condition).rev().reduce(|inner, outer| outer.select(&inner, 0.0))
}

/// The cotangent of a node: its `value` where all its guards pass, and zero elsewhere.
#[derive(Clone)]
pub(super) struct Cotangent {
    pub value: Expr,
    pub guards: Vec<Guard>,
    /// Whether the value is already zero, and has not failed, where they do not.
    pub is_zeroed: bool,
}

impl Cotangent {
    pub fn new(value: Expr) -> Cotangent {
        Cotangent { value, guards: Vec::new(), is_zeroed: true }
    }

    /// A value that is zero wherever `mask` does not hold.
    pub fn masked(value: Expr, mask: Option<Expr>, is_whole: bool) -> Cotangent {
        Cotangent {
            guards: Vec::from_iter(mask.map(|mask| Guard::new(mask, is_whole))),
            ..Cotangent::new(value)
        }
    }

    pub fn is_whole(&self) -> bool {
        self.guards.iter().any(|guard| guard.is_whole)
    }

    pub fn mask(&self) -> Option<Expr> {
        passing(&self.guards)
    }

    /// The value, with its zeros.
    pub fn zeroed(&self) -> Expr {
        self.zeroed_from(0)
    }

    /// The value, which is zero where a guard from this one on does not pass.
    fn zeroed_from(&self, first: usize) -> Expr {
        let guards = &self.guards[if self.is_zeroed { self.guards.len() } else { first }..];
        let [entries, systems] =
            [false, true].map(|scalar| passing(guards.iter().filter(|guard| guard.is_scalar() == scalar)));
        [entries, systems].iter().flatten().fold(self.value.clone(), |value, mask| value.only_where(mask))
    }

    /// The same, with its guards joined if they have become many, so that a long chain of selects takes linear time.
    pub fn with_few_guards(self) -> Cotangent {
        if self.guards.len() <= MOST_GUARDS {
            return self;
        }
        let joined = |scalar: bool| {
            let guards = || self.guards.iter().filter(|guard| guard.is_scalar() == scalar);
            Some(Guard::new(passing(guards())?, guards().any(|guard| guard.is_whole)))
        };
        Cotangent { guards: [true, false].into_iter().filter_map(joined).collect(), ..self }
    }

    /// The same under guards that are all scalars, for an operation that mixes the entries of a system.
    pub fn by_systems(&self) -> Cotangent {
        if self.guards.iter().all(Guard::is_scalar) {
            return self.clone();
        }
        let any = |guard: &Guard| match guard.is_scalar() {
            true => Some(guard.clone()),
            false => guard.is_whole.then(|| Guard::new(guard.condition().reduce(Binary::Or), true)),
        };
        Cotangent { guards: self.guards.iter().filter_map(any).collect(), ..Cotangent::new(self.zeroed()) }
    }

    /// What `rearrange` makes of it, which may move and add up entries, but not scale them. An entry of the result
    /// counts if any of its sources does. `shape` is the core that `rearrange` needs its operand to have.
    pub fn rearranged(&self, shape: Option<Core>, rearrange: impl Fn(&Expr) -> Expr) -> Cotangent {
        let mask = self.mask().map(|mask| {
            let ones = mask.indicator(self.value.core().ty).broadcast(self.value.value.batch());
            rearrange(&shape.map_or(ones.clone(), |core| ones.spread(core))).re().binary(Binary::Gt, 0.0)
        });
        Cotangent::masked(rearrange(&self.zeroed()), mask, self.is_whole())
    }

    /// The cotangent of a value of this `batch`, which was broadcast to its own.
    pub fn summed_to(self, batch: &[Extent]) -> Cotangent {
        let shared = Type { batch: batch.into(), core: Core::dense(Ty::Bool, 1, 1) };
        let fits = |guard: &Guard| {
            Type::broadcast([&guard.mask.ty(), &shared]).is_some_and(|joined| joined[..] == *batch)
        };
        match self.guards.iter().all(fits) {
            true => Cotangent { value: self.value.summed_to(batch), ..self },
            false => self.rearranged(None, |value| value.summed_to(batch)),
        }
    }

    /// The sum of some cotangents, which counts wherever one of them does.
    pub fn sum(terms: Vec<Cotangent>) -> Option<Cotangent> {
        (!terms.is_empty()).then(|| Cotangent::sum_below(terms, 0))
    }

    /// Their first `depth` guards are the same. Those that share the next one are summed first, so that the two
    /// sides of a select meet, and together need no guard.
    fn sum_below(mut terms: Vec<Cotangent>, depth: usize) -> Cotangent {
        if terms.len() == 1 {
            return terms.remove(0);
        }
        let mut sides: Vec<Cotangent> = terms.extract_if(.., |term| term.guards.len() == depth).collect();
        let is_everywhere = !sides.is_empty();
        while let Some(next) = terms.first().map(|term| term.guards[depth].clone()) {
            // A mask that is a mistake is not even the same as itself.
            let mut alike = vec![terms.remove(0)];
            alike.extend(terms.extract_if(.., |term| term.guards[depth].is(&next)));
            sides.push(Cotangent::sum_below(alike, depth + 1));
        }
        if sides.len() == 1 {
            return sides.remove(0);
        }
        let last =
            || sides.iter().filter(|side| side.guards.len() == depth + 1).map(|side| &side.guards[depth]);
        let has_both_sides = last().any(|a| last().any(|b| a.mask.is(&b.mask) && a.holds != b.holds));
        let mut guards = sides[0].guards[..depth].to_vec();
        if !is_everywhere && !has_both_sides {
            let masks = sides.iter().filter_map(|side| passing(&side.guards[depth..]));
            let is_whole = sides.iter().any(|side| side.guards[depth..].iter().any(|guard| guard.is_whole));
            guards.extend(
                masks.reduce(|any, mask| any.binary(Binary::Or, mask)).map(|any| Guard::new(any, is_whole)),
            );
        }
        let value = total(sides.iter().map(|side| Some(side.zeroed_from(depth)))).expect("there are sides");
        Cotangent { value, guards, is_zeroed: depth == 0 || sides.iter().all(|side| side.is_zeroed) }
    }
}
