//! Reverse mode: carries cotangents from the results of a region back to its edge.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cotangent::{Term, gather};
use super::edits::Edits;
use super::expr::Expr;
use super::guards::Cotangent;
use super::region::Region;
use super::transposes::{transpose, transpose_outer};
use super::{implicit, rules};
use crate::FailureKind;
use crate::graph::{Batch, Binary, Linearity, Loop, Node, Op, Type};

/// A band with more terms than this has them formed, since each sum on the way down may double their number.
const MOST_OUTERS: usize = 8;

/// The terms that have reached the active nodes at the edge of a region.
pub(super) type Reached = Vec<(Arc<Node>, Vec<Term>)>;

pub(super) struct Reverse<'a> {
    pub edits: &'a Edits,
    pub region: &'a Region,
    /// In a loop whose systems do not meet, its batch. Every cotangent then has it, even that of a shared value, so
    /// that they need not meet in the adjoint loop either. The sums over the batch come after the loop.
    pub apart: Option<Batch>,
    terms: FxHashMap<*const Node, Vec<Term>>,
    /// For each loop, the nodes that read its results, with their terms.
    results: FxHashMap<*const Node, Reached>,
}

impl<'a> Reverse<'a> {
    pub fn run(
        edits: &'a Edits,
        region: &'a Region,
        apart: Option<Batch>,
        seeds: impl IntoIterator<Item = (Expr, Cotangent)>,
    ) -> Reached {
        let mut reverse =
            Reverse { edits, region, apart, terms: FxHashMap::default(), results: FxHashMap::default() };
        for (result, seed) in seeds {
            result.node().into_iter().for_each(|node| reverse.add(node, [Term::Entries(seed.clone())]));
        }
        let mut reached = Reached::new();
        for node in region.order.iter().rev() {
            match reverse.terms.remove(&Arc::as_ptr(node)) {
                Some(terms) if region.is_edge(node) => reached.push((node.clone(), terms)),
                Some(terms) => reverse.through(node, terms),
                None => reverse
                    .results
                    .remove(&Arc::as_ptr(node))
                    .into_iter()
                    .for_each(|results| reverse.through_loop(node, results)),
            }
        }
        reached
    }

    pub fn add(&mut self, node: &Arc<Node>, terms: impl IntoIterator<Item = Term>) {
        if self.region.is_active(node) {
            self.terms.entry(Arc::as_ptr(node)).or_default().extend(terms);
        }
    }

    fn through(&mut self, node: &Arc<Node>, mut terms: Vec<Term>) {
        let y = self.edits.expr(node.clone());
        if node.op.is_member() {
            return self
                .results
                .entry(Arc::as_ptr(&node.operands[0]))
                .or_default()
                .push((node.clone(), terms));
        }
        if terms.len() <= MOST_OUTERS || !node.ty.core.is_compact() {
            terms.retain(|term| {
                let Term::Outer(outer) = term else { return true };
                let Some(passed) = transpose_outer(&y, node, outer) else { return true };
                passed.into_iter().for_each(|(k, term)| self.add(&node.operands[k], [term]));
                false
            });
        }
        let Some(cotangent) =
            gather(terms, &node.ty, self.apart.is_none()).filter(|_| node.ty.core.stored() > 0)
        else {
            return;
        };
        let cotangent = cotangent.with_few_guards();
        let mut active: Vec<usize> =
            (0..node.operands.len()).filter(|k| self.region.is_active(&node.operands[*k])).collect();
        match (&node.op, node.op.describe().linearity) {
            (Op::Solved(_), _) => return self.through_solution(&y, node, &cotangent.by_systems()),
            (Op::Expm, _) => {
                let mixed = cotangent.by_systems();
                let value = rules::frechet(&y.operand(0).t(), &mixed.value);
                return self
                    .add(&node.operands[0], [Term::Entries(Cotangent { value, is_zeroed: false, ..mixed })]);
            }
            (Op::Surrogate, _) => return self.add(&node.operands[1], [Term::Entries(cotangent)]),
            (Op::Gradient, _) => active.truncate(1),
            (Op::Select { .. }, _) if Arc::ptr_eq(&node.operands[1], &node.operands[2]) => active.truncate(1),
            (Op::Factor(_), _) | (_, Linearity::Jointly | Linearity::InEach) => {}
            (_, Linearity::In(k)) if active == [k] => {}
            _ => return self.through_rule(&y, node, cotangent),
        }
        active.into_iter().for_each(|k| self.add(&node.operands[k], [transpose(&y, node, k, &cotangent)]));
    }

    /// Writes the node's tangent for tangents that are only stand-ins, and carries the cotangent back to those.
    fn through_rule(&mut self, y: &Expr, node: &Node, mut cotangent: Cotangent) {
        if let Some(undefined) = rules::undefined_entries(y) {
            let is_needed = cotangent.zeroed().binary(Binary::Ne, 0.0).binary(Binary::And, undefined);
            cotangent.value =
                cotangent.value.failing_where(&is_needed.reduce(Binary::Or), FailureKind::NotFinite);
            cotangent.is_zeroed = false;
        }
        let id = Loop::fresh_id();
        let stand_in =
            |x: &Arc<Node>| self.region.is_active(x).then(|| self.edits.traced(id, &y.of(x.clone())));
        let Some(tangent) = rules::tangent(y, &node.operands.iter().map(stand_in).collect::<Vec<_>>()) else {
            return;
        };
        if tangent.node().is_none() {
            return node
                .operands
                .iter()
                .for_each(|x| self.add(x, [Term::Entries(Cotangent::new(tangent.clone()))]));
        }
        let region = linear_region(id, &tangent);
        for (stand_in, terms) in Reverse::run(self.edits, &region, self.apart.clone(), [(tangent, cotangent)])
        {
            self.add(&stand_in.operands[0], terms);
        }
    }

    /// A·x = b gives Aᵀ·b̄ = x̄, and −b̄ as the cotangent of A·x with x held fixed.
    fn through_solution(&mut self, x: &Expr, node: &Node, cotangent: &Cotangent) {
        let edits = self.edits;
        let transpose = |operator: &dyn Fn(&Expr) -> Expr, v: &Expr| {
            let (id, ty): (_, Type) = (Loop::fresh_id(), v.ty());
            let image = operator(&edits.traced(id, &v.zeros(&ty)));
            let reached =
                Reverse::run(edits, &linear_region(id, &image), None, [(image, Cotangent::new(v.clone()))]);
            let terms = reached.into_iter().flat_map(|(_, terms)| terms).collect();
            gather(terms, &ty, true).map_or_else(|| v.zeros(&ty), |sum| sum.zeroed())
        };
        let value = implicit::solve(edits, x, &cotangent.zeroed(), Some(&transpose));
        let adjoint = Cotangent { value, is_zeroed: false, guards: cotangent.guards.clone() };
        let (image, region) = implicit::image(edits, self.region, x);
        let seed = Cotangent { value: -&adjoint.value, ..adjoint.clone() };
        Reverse::run(edits, &region, None, [(image, seed)])
            .into_iter()
            .for_each(|(part, terms)| self.add(&part, terms));
        self.add(&node.operands[1], [Term::Entries(adjoint)]);
    }
}

/// The region of what is made from the values traced under `id`.
fn linear_region(id: u64, result: &Expr) -> Region {
    Region::new(std::slice::from_ref(result), |node| {
        (node.newest < id || node.op == Op::Traced { id }).then_some(node.newest == id)
    })
}
