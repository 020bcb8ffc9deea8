//! The names in scope, and the width of each counter.
//!
//! A name is numbered only if it would hide another, so most loops count `i`, `j` or `k`. A counter is an `int`
//! only if its range is known to fit, so no offset overflows and small ones still take one register.

use crate::ir::loops::{Function, Var};
use crate::ir::range::any_leaf;
use crate::ir::{Atom, Counter, Index};

/// What the printer itself spells, and the keywords that could pass for a variable's name.
const RESERVED: &str = "shared scratch imin imax max_nan min_nan or_else fabs floor round sqrt exp log sin cos acos \
    tanh pow atan2 copysign auto case char class const default do double float int long new not or and operator \
    register short signed switch template this union unsigned void \
    fma fmaf reciprocal reload thread_number copy_async wait_for_copies pivot_rank";

pub(super) struct Scope {
    pub memories: Vec<String>,
    pub sizes: Vec<String>,
    pub constants: Vec<String>,
    pub counters: Vec<String>,
    pub vars: Vec<String>,
    /// The largest magnitude of each counter that is an `int`.
    limits: Vec<Option<u64>>,
    taken: Vec<String>,
}

impl Scope {
    pub fn new(function: &Function) -> Scope {
        let mut taken: Vec<String> = RESERVED.split_whitespace().map(String::from).collect();
        let signature = &function.signature;
        Scope {
            memories: function.memories.iter().map(|memory| take(&mut taken, &memory.name)).collect(),
            sizes: signature.sizes.iter().map(|name| take(&mut taken, name)).collect(),
            constants: (0..signature.constants.len()).map(|k| take(&mut taken, &format!("c{k}"))).collect(),
            counters: function.counters.clone(),
            vars: function.vars.clone(),
            limits: vec![None; function.counters.len()],
            taken,
        }
    }

    /// Opens a block, and gives what [`Scope::leave`] needs to close it.
    pub fn enter(&self) -> usize {
        self.taken.len()
    }

    pub fn leave(&mut self, outer: usize) {
        self.taken.truncate(outer);
    }

    pub fn declare_var(&mut self, var: Var) -> String {
        self.vars[var.id] = take(&mut self.taken, &self.vars[var.id]);
        self.vars[var.id].clone()
    }

    pub fn declare_counter(&mut self, counter: Counter, limit: Option<u64>) -> String {
        self.limits[counter.0] = limit.filter(|limit| *limit <= i32::MAX as u64);
        self.counters[counter.0] = take(&mut self.taken, &self.counters[counter.0]);
        self.counters[counter.0].clone()
    }

    pub fn is_small(&self, counter: Counter) -> bool {
        self.limits[counter.0].is_some()
    }

    /// The largest magnitude of an index, if all that it mentions is an `int`.
    pub fn limit(&self, index: &Index) -> Option<u64> {
        let wide = any_leaf(index, &mut |atom| !matches!(atom, Atom::Counter(c) if self.is_small(*c)));
        (!wide).then(|| self.small_part(index))
    }

    /// Whether the arithmetic that C++ would do in 32 bits might overflow.
    pub fn overflows(&self, index: &Index) -> bool {
        let inside = |(atom, _): &(Atom, i64)| atom.operands().iter().any(|side| self.overflows(side));
        self.small_part(index) > i32::MAX as u64 || index.terms().iter().any(inside)
    }

    /// The largest magnitude of the terms that mention nothing but `int`s.
    fn small_part(&self, index: &Index) -> u64 {
        index.terms().iter().fold(index.offset().unsigned_abs(), |sum, (atom, k)| {
            let sides = || Some((self.limit(&atom.operands()[0])?, self.limit(&atom.operands()[1])?));
            let limit = match atom {
                Atom::Counter(counter) => self.limits[counter.0],
                Atom::Size(_) => None,
                Atom::Product(_) => sides().map(|(a, b)| a.saturating_mul(b)),
                Atom::Quotient(pair) => {
                    sides().map(|(a, b)| if pair[1].as_constant().is_some() { a / b.max(1) } else { a })
                }
                Atom::Remainder(_) => sides().map(|(a, b)| a.min(b)),
                Atom::Min(_) | Atom::Max(_) => sides().map(|(a, b)| a.max(b)),
            };
            sum.saturating_add(limit.unwrap_or(0).saturating_mul(k.unsigned_abs()))
        })
    }
}

/// Takes `wanted`, or else the first free name that is `wanted` and a number.
fn take(taken: &mut Vec<String>, wanted: &str) -> String {
    let mut candidates =
        std::iter::once(wanted.to_string()).chain((2..).map(|number| format!("{wanted}_{number}")));
    let name = candidates.find(|name| !taken.contains(name)).expect("numbers do not run out");
    taken.push(name.clone());
    name
}
