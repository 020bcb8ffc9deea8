//! Large products on a GPU: each team takes a block of the result, so that even one system fills the machine.
//!
//! Elementwise work before a product is done as its operands come on chip, and that after it before the block leaves.

use fusemat_codegen::algorithms::Entries;
use fusemat_codegen::algorithms::blocked::{ProductBlock, SIDE, Sums};
use fusemat_codegen::ir::team::{Array, Expr, PART};
use fusemat_codegen::ir::{Builder, Index};

use super::{Group, Lowering, Value};
use crate::graph::{Binary, Core, Id, Op, Size};
use crate::teams::Sharing;

/// A product with fewer entries is left to one team, which can keep all of it on chip.
const FEWEST_ENTRIES: usize = 4 * SIDE * SIDE;
/// With a side shorter than this, most of a block or a slice would be padding.
const SHORTEST_SIDE: usize = 16;

/// What a term is to a kernel that works by blocks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    /// Small work, which every team does first.
    Small,
    /// A formula for any entry, which needs no product.
    Formula,
    /// A product, or elementwise work on one: a team has it for its own block only.
    ByBlocks,
}

/// A group whose large results are all elementwise work on products of one shape.
pub struct Blocking {
    roles: Vec<Role>,
    result: Core,
    products: Vec<Id>,
}

impl Blocking {
    /// The blocking of a group, if it has one that pays.
    pub fn of(group: &Group) -> Option<Blocking> {
        let program = &group.program;
        let is_large = |id: &Id| {
            let (term, Core { rows, cols, .. }) = (&program[*id], program[*id].ty.core);
            // One team mirrors a triangle, which is half the work and exactly symmetric.
            (term.op == Op::Product || term.op == Op::SymmetricProduct && group.split.is_some())
                && program
                    .operand_cores(*id)
                    .iter()
                    .all(|side| side.is_dense() && side.rows.min(side.cols) >= SHORTEST_SIDE)
                && rows * cols >= FEWEST_ENTRIES
        };
        let products: Vec<Id> = (0..program.terms.len()).filter(is_large).collect();
        let result = program[*products.first()?].ty.core;
        let is_alike = |id: Id| {
            let core = program[id].ty.core;
            (core.rows, core.cols) == (result.rows, result.cols) && !core.is_compact()
        };

        let mut roles: Vec<Role> = Vec::new();
        for (id, term) in program.terms.iter().enumerate() {
            let needs = term.operands.iter().map(|operand| roles[*operand]).max().unwrap_or(Role::Small);
            let is_formula =
                term.op.is_elementwise() || term.op.is_view() || matches!(term.op, Op::Block { .. });
            roles.push(match needs {
                _ if matches!(term.op, Op::Loop { .. } | Op::State { .. }) => return None,
                Role::ByBlocks => (keeps_entries(&term.op) && is_alike(id)).then_some(Role::ByBlocks)?,
                _ if products.contains(&id) => is_alike(id).then_some(Role::ByBlocks)?,
                _ if term.operands.is_empty() || program.sharing(id) == Sharing::Redone => Role::Small,
                _ => is_formula.then_some(Role::Formula)?,
            });
        }
        let fits = |id: &Id| is_alike(*id) || program.sharing(*id) == Sharing::Redone;
        program.outputs.iter().all(fits).then_some(Blocking { roles, result, products })
    }

    /// The traffic beyond one reading of each input: every block reads its rows of one operand, and columns of the other.
    pub fn rereads(&self, group: &Group) -> Vec<Size> {
        let (program, Core { rows, cols, .. }) = (&group.program, self.result);
        let mut reads = vec![0; program.terms.len()];
        program.outputs.iter().for_each(|id| reads[*id] = 1);
        for (id, term) in program.terms.iter().enumerate().rev() {
            for (position, operand) in term.operands.iter().enumerate() {
                reads[*operand] = match self.products.contains(&id) {
                    true => reads[*operand] + [cols, rows][position].div_ceil(SIDE),
                    false => reads[*operand].max(reads[id]),
                };
            }
        }
        let inputs = program.terms.iter().zip(reads).filter(|(term, _)| matches!(term.op, Op::Input(_)));
        Size::sum(inputs.map(|(term, reads)| term.ty.bytes() * (reads as i64 - 1)))
    }
}

/// Whether each entry of the result needs only the same entry of the operands.
fn keeps_entries(op: &Op) -> bool {
    match op {
        Op::Assume(structure) => !structure.mirrors(),
        _ => op.is_elementwise() || matches!(op, Op::Densify | Op::Broadcast(_)),
    }
}

impl Lowering<'_> {
    pub(super) fn block_products(
        &mut self,
        b: &mut Builder,
        Blocking { roles, result, products }: &Blocking,
    ) {
        let program = self.program;
        b.fix_team(ProductBlock::WORKERS);
        self.signature.share_systems(b, ProductBlock::count(result.rows, result.cols));
        let block = ProductBlock::of_team(b, 0.into(), result.rows, result.cols);
        for id in (0..program.terms.len()).filter(|id| roles[*id] == Role::Small) {
            self.values[id] = self.define(b, id);
        }
        let finished: Vec<Array> = products.iter().map(|id| self.product_block(b, &block, *id)).collect();

        let mut large = Vec::new();
        for (position, &id) in program.outputs.iter().enumerate() {
            let destination = self.signature.destination(b, position);
            match program.sharing(id) {
                Sharing::Redone => b.when([PART * -1], |b| self.store(b, destination, id)),
                _ => large.push((destination, id)),
            }
        }
        b.comment("Finish the block's entries, and store them");
        b.parallel("i", 0..SIDE, |b, i| {
            b.parallel("j", 0..SIDE, |b, j| {
                for (id, near) in products.iter().zip(&finished) {
                    self.values[*id] = Value::Scalar(near.at(i, j));
                }
                let (i, j) = block.place(i, j);
                b.when(block.has(&i, &j), |b| {
                    for (destination, id) in &large {
                        let value = self.entry_or_zero(b, *id, &i, &j);
                        destination.set(b, &i, &j, value);
                    }
                });
            });
        });
    }

    /// Leaves the team's block of a product in a local array, so that what follows is a loop and needs no unrolling.
    fn product_block(&self, b: &mut Builder, block: &ProductBlock, id: Id) -> Array {
        let (operands, ty) = (&self.program[id].operands, self.program[id].ty.core.ty);
        let [left, right] = [0, 1]
            .map(|k| move |b: &mut Builder, i: &Index, j: &Index| self.entry_or_zero(b, operands[k], i, j));
        let sides: [Entries; 2] = [&left, &right];
        let sums = Sums::new(b, ty, &|_, _, _| Expr::literal(ty, 0.0));
        sums.fold(b, block, Binary::Add, self.program[operands[0]].ty.core.cols, sides);
        let near = b.local("product", ty, SIDE, SIDE);
        sums.each(b, |b, i, j, sum| b.store(near, i, j, sum));
        near
    }
}
