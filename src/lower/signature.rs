//! A kernel's arguments, and the windows through which one system sees its buffers.

use fusemat_codegen::algorithms::Matrix;
use fusemat_codegen::ir::team::{Array, BufferDecl, SYSTEM, Window};
use fusemat_codegen::ir::{Builder, Index};

use super::Group;
use crate::graph::{Core, Extent, Id, MAX_SIDE, Op, Program, Size, Strided, Ty};

pub(super) struct Signature<'a> {
    pub group: &'a Group,
    /// What the kernel's integer arguments stand for.
    pub sizes: Vec<Vec<Size>>,
}

/// A window whose rows are the systems along a batch axis, and whose columns are offsets within one.
#[derive(Clone)]
pub(super) struct AlongAxis {
    pub array: Array,
    strides: [Index; 2],
}

impl AlongAxis {
    pub fn offset(&self, i: impl Into<Index>, j: impl Into<Index>) -> Index {
        i.into() * &self.strides[0] + j.into() * &self.strides[1]
    }
}

/// Where the entries of the team's system lie, for a value that has no window.
#[derive(Clone)]
pub(super) struct Offsets {
    pub origin: Index,
    strides: [Index; 2],
}

impl Offsets {
    pub fn at(&self, i: &Index, j: &Index) -> Index {
        &self.origin + i * &self.strides[0] + j * &self.strides[1]
    }
}

/// In a kernel for long systems, larger numbers are arguments, so that it serves any length.
const LARGEST_LITERAL: i64 = 4096;

/// The start of an identifier for a term. Callers add a suffix, so that no label can be a keyword or a macro.
pub(super) fn stem(program: &Program, id: Id) -> Option<String> {
    let letters = program[id].label.as_deref()?.chars().filter(char::is_ascii_alphanumeric);
    Some(letters.skip_while(char::is_ascii_digit).take(24).collect()).filter(|stem: &String| !stem.is_empty())
}

impl<'a> Signature<'a> {
    /// Starts a kernel with the group's buffers and constants.
    pub fn declare(group: &'a Group) -> (Signature<'a>, Builder) {
        let (program, mut b) = (&group.program, Builder::default());
        let signature = &mut b.kernel.signature;
        let mut steps = Vec::new();
        for (id, term) in program.terms.iter().enumerate() {
            match &term.op {
                Op::Input(input) if input.slot == signature.buffers.len() => {
                    let name = stem(program, id).map_or(format!("in{}", input.slot), |stem| stem + "_in");
                    signature.buffers.push(BufferDecl { name, ty: term.ty.core.ty, written: false });
                }
                Op::Constant { ty, .. } => signature.constants.push(*ty),
                Op::Routine(routine) => steps.push(routine.name().to_string()),
                Op::Loop { .. } => steps.insert(0, "loop".into()),
                Op::Take | Op::Scatter { .. } => steps.push(term.op.name()),
                Op::SparseProduct { .. } => steps.push("sparse_product".into()),
                Op::Product | Op::SymmetricProduct | Op::PartialProduct { .. } => {
                    steps.push("product".into())
                }
                Op::Reduce(_)
                | Op::ReduceBatch { .. }
                | Op::PartialReduce { .. }
                | Op::PartialBatch { .. } => steps.push("reduce".into()),
                _ => {}
            }
        }
        for (position, id) in program.outputs.iter().enumerate() {
            let ty = program[*id].ty.core.ty;
            let stem = stem(program, *id).or((ty == Ty::Status).then(|| "status".into()));
            let name = stem.map_or(format!("out{position}"), |stem| stem + "_out");
            signature.buffers.push(BufferDecl { name, ty, written: true });
        }
        steps.dedup();
        steps.truncate(3);
        signature.name = format!("fused_{}", if steps.is_empty() { "map".into() } else { steps.join("_") });
        signature.header = program.formulas();
        (Signature { group, sizes: vec![vec![Size::of(&group.batch)]] }, b)
    }

    /// A sum of sizes: a constant if it is one, and otherwise an argument.
    pub fn size(&mut self, b: &mut Builder, name: &str, terms: &[Size]) -> Index {
        match terms.iter().map(Size::as_constant).sum::<Option<i64>>() {
            Some(constant) if self.group.split.is_none() || constant.abs() <= LARGEST_LITERAL => {
                constant.into()
            }
            _ => match self.sizes.iter().position(|known| known == terms) {
                Some(position) => Index::size(position),
                None => self.argument(b, name, terms),
            },
        }
    }

    /// A new argument of the kernel.
    pub fn argument(&mut self, b: &mut Builder, name: &str, terms: &[Size]) -> Index {
        b.kernel.signature.sizes.push(name.into());
        self.sizes.push(terms.to_vec());
        Index::size(self.sizes.len() - 1)
    }

    /// Gives each system this many teams.
    pub fn share_systems(&mut self, b: &mut Builder, parts: usize) {
        b.kernel.parts = Some(self.sizes.len());
        self.argument(b, "parts", &[Size::new(parts as i64)]);
    }

    /// A window on all the systems along `axis`, which is not among the kernel's; or, with none, on one system.
    pub fn along_axis(
        &mut self,
        b: &mut Builder,
        buffer: usize,
        strided: &Strided,
        core: Core,
        axis: Option<usize>,
    ) -> AlongAxis {
        let mut strided = strided.clone();
        let along = axis.map_or(Size::new(0), |axis| strided.strides.remove(axis));
        let within = strided.strides.len() - 2;
        let strides = [along, Size::new(1)]
            .into_iter()
            .zip(&mut strided.strides[within..])
            .map(|(new, old)| std::mem::replace(old, new));
        let strides: Vec<Size> = strides.collect();
        let array = self
            .window(
                b,
                buffer,
                &strided,
                Core::dense(core.ty, LARGEST_LITERAL as usize, core.stored().min(MAX_SIDE)),
            )
            .array;
        AlongAxis { array, strides: [0, 1].map(|k| self.size(b, "stride", &strides[k..=k])) }
    }

    /// The window on output `position`.
    pub fn destination(&mut self, b: &mut Builder, position: usize) -> Matrix {
        let Group { program, destinations, .. } = self.group;
        let buffer = b.kernel.signature.buffers.len() - destinations.len() + position;
        self.window(b, buffer, &destinations[position], program[program.outputs[position]].ty.core)
    }

    pub fn window(&mut self, b: &mut Builder, buffer: usize, strided: &Strided, core: Core) -> Matrix {
        self.shifted_window(b, buffer, strided, core, 0.into())
    }

    /// The window on one step of a series.
    pub fn window_at(
        &mut self,
        b: &mut Builder,
        buffer: usize,
        series: &Strided,
        core: Core,
        step: &Index,
    ) -> Matrix {
        let (first, stride) = series.clone().by_steps();
        let shift = step * self.size(b, "stride", &[stride]);
        self.shifted_window(b, buffer, &first, core, shift)
    }

    fn shifted_window(
        &mut self,
        b: &mut Builder,
        buffer: usize,
        strided: &Strided,
        core: Core,
        shift: Index,
    ) -> Matrix {
        let Offsets { origin, strides: [row_stride, col_stride] } = self.offsets(b, strided);
        let window = Window { buffer, origin: origin + shift, row_stride, col_stride };
        Matrix::new(b.window(window, core.rows, core.stored_cols()), core)
    }

    pub fn offsets(&mut self, b: &mut Builder, strided: &Strided) -> Offsets {
        let (batch, core) = strided.strides.split_last_chunk::<2>().expect("a core has two axes");
        Offsets {
            origin: self.size(b, "offset", &strided.offset) + self.system_offset(b, batch),
            strides: core.each_ref().map(|stride| self.size(b, "stride", std::slice::from_ref(stride))),
        }
    }

    /// The offsets at position 0 of a batch axis that is not among the kernel's, and the stride along it.
    pub fn offsets_along(&mut self, b: &mut Builder, mut strided: Strided, axis: usize) -> (Offsets, Index) {
        let stride = strided.strides.remove(axis);
        (self.offsets(b, &strided), self.size(b, "stride", &[stride]))
    }

    /// Where the team's system starts. Axes that follow each other in memory count as one, so that the usual
    /// case is one multiplication.
    fn system_offset(&mut self, b: &mut Builder, strides: &[Size]) -> Index {
        let strides = strides.iter().rev().cloned().chain(std::iter::repeat(Size::new(0)));
        let mut runs: Vec<(Size, Size)> = Vec::new();
        let mut next = None;
        for (extent, stride) in self.group.batch.iter().rev().zip(strides).filter(|(e, _)| **e != Extent::ONE)
        {
            match runs.last_mut() {
                Some((length, _)) if next.as_ref() == Some(&stride) => *length = length.clone() * *extent,
                _ => runs.push((Size::of(&[*extent]), stride.clone())),
            }
            next = Some(stride * *extent);
        }
        let (mut outer, mut offset, count) = (Index::from(SYSTEM), Index::default(), runs.len());
        for (position, (length, stride)) in runs.into_iter().enumerate() {
            let mut coordinate = outer.clone();
            if position + 1 < count {
                let length = self.size(b, "extent", &[length]);
                (coordinate, outer) = (&outer % &length, &outer / &length);
            }
            offset = offset + coordinate * self.size(b, "stride", &[stride]);
        }
        offset
    }
}
