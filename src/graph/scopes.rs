//! Which loop each term belongs to. A loop's body is whatever depends on its step, so all else is hoisted.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Extent, Id, LoopId, Program};

/// The nesting of a program's loops, each of which is known by its `Loop` term.
pub struct Scopes {
    innermost: Vec<Option<Id>>,
    /// Whether a state is used outside its loop, which a closure can bring about by smuggling it out.
    pub escaped: bool,
}

impl Program {
    pub fn scopes(&self) -> Scopes {
        let loops: FxHashMap<LoopId, Id> = self.loops().map(|(at, own)| (own.id, at)).collect();
        // The loops that each term depends on. An inner loop comes before the outer one that uses it.
        let mut open: Vec<SmallVec<[Id; 2]>> = Vec::with_capacity(self.terms.len());
        let mut escaped = false;
        for (at, term) in self.terms.iter().enumerate() {
            let mut within: SmallVec<[Id; 2]> =
                term.operands.iter().flat_map(|operand| open[*operand].clone()).collect();
            if let Some(id) = term.op.varies_with() {
                within.push(loops.get(&id).copied().unwrap_or(0));
            }
            escaped |=
                within.iter().any(|enclosing| *enclosing < at || self[*enclosing].op.as_loop().is_none());
            within.retain(|enclosing| *enclosing > at);
            within.sort_unstable();
            within.dedup();
            open.push(within);
        }
        escaped |= self.outputs.iter().any(|output| !open[*output].is_empty());
        Scopes { innermost: open.iter().map(|within| within.first().copied()).collect(), escaped }
    }
}

impl Scopes {
    /// The innermost loop that computes a term anew at each step.
    pub fn of(&self, id: Id) -> Option<Id> {
        self.innermost[id]
    }

    /// All the loops around a term, innermost first.
    pub fn around(&self, id: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(self.of(id), |inner| self.of(*inner))
    }

    /// The most steps of each loop around a term.
    pub fn steps<'a>(&'a self, program: &'a Program, id: Id) -> impl Iterator<Item = Extent> {
        self.around(id).map(|at| program.loop_at(at).0.steps)
    }
}
