//! Matrices that are too large for one GPU block: factorisations as sequences of kernels, and products by blocks.
//!
//! A factorisation works in place, a panel of columns at a time. Each panel takes the same few [`Pass`]es, which are
//! told its number at launch, so nothing returns to the host and no kernel is built twice. These kernels are written
//! for a [fixed team](crate::ir::team::FixedTeam), and choose for themselves what they bring on chip.

mod cholesky;
mod lu;
mod product;

pub use product::{ProductBlock, SIDE, Sums, or_zero};

use product::fill_or_zero;

use super::{Core, Routine};
use crate::ir::team::{Array, BufferDecl, Kernel, SYSTEM, Window};
use crate::ir::{Builder, Counter, Index, Ty};
use crate::schedule::gpu::holds_on_chip;

/// The columns of a panel. An `f64` row of one takes half the registers that each of 512 threads can have.
const WIDTH: usize = 32;
/// The rows or columns that a team takes when each worker has one of its own.
const STRIP: usize = 128;
/// No GPU holds a matrix with a longer side than this, and more than a panel.
const LONGEST_SIDE: usize = 1 << 24;

/// A factorisation by panels. Its results are those of its [`plain`](Self::plain) form, and the first of them
/// overwrites the operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Blocked {
    Lu,
    Cholesky,
}

/// One kernel that each panel takes. Its integer arguments are the systems, the panel's number and, if several
/// teams share a system, how many do.
pub struct Pass {
    /// The kernel.
    pub kernel: Kernel,
    /// For each of its buffers, the position in [`Blocked::buffers`].
    pub buffers: Vec<usize>,
    /// What it does for one system, given the matrix and the panel's number.
    pub work: fn(Core, usize) -> Work,
}

/// What one launch of a [`Pass`] does for one system.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// With none, the launch is left out.
    pub teams: usize,
    /// The arithmetic.
    pub flops: usize,
    /// The most traffic to main memory. What several teams read counts for each.
    pub bytes: usize,
}

impl Blocked {
    /// The blocked form of a routine, if it has one and a block of this architecture cannot hold the matrix.
    pub fn replacing(routine: Routine, a: Core, arch: u32) -> Option<Blocked> {
        let blocked = match routine {
            Routine::Lu => Blocked::Lu,
            Routine::Cholesky if !a.cholesky_factor().is_compact() => Blocked::Cholesky,
            _ => return None,
        };
        let has_panels = a.rows.min(a.cols) > WIDTH && a.rows.max(a.cols) <= LONGEST_SIDE;
        (has_panels && !holds_on_chip(a.rows * a.cols * a.ty.bytes(), arch)).then_some(blocked)
    }

    /// The routine that does the same in one kernel.
    pub fn plain(self) -> Routine {
        match self {
            Blocked::Lu => Routine::Lu,
            Blocked::Cholesky => Routine::Cholesky,
        }
    }

    /// One system's share of each buffer, in row-major order: the results, and then any workspace.
    pub fn buffers(self, a: Core) -> Vec<Core> {
        let results = self.plain().results(&[a]).into_iter().map(|port| port.core);
        results.chain((self == Blocked::Lu).then(|| Core::dense(Ty::Int, a.rows, 1))).collect()
    }

    /// How many panels a matrix has.
    pub fn panels(a: Core) -> usize {
        a.rows.min(a.cols).div_ceil(WIDTH)
    }

    /// The kernels that each panel takes, in order.
    pub fn passes(self, a: Core) -> Vec<Pass> {
        match self {
            Blocked::Lu => lu::passes(a),
            Blocked::Cholesky => cholesky::passes(a),
        }
    }
}

/// A pass under construction.
struct Draft {
    b: Builder,
    buffers: Vec<usize>,
    /// The panel's first row and column.
    first: Counter,
}

impl Draft {
    fn new(name: &str, header: &[&str], a: Core, workers: usize) -> Draft {
        let mut b = Builder::default();
        b.fix_team(workers);
        let signature = &mut b.kernel.signature;
        signature.name = name.into();
        signature.header = header.iter().map(|line| line.to_string()).collect();
        signature.header.push(format!("The matrix is {}x{}, in panels of {WIDTH} columns.", a.rows, a.cols));
        signature.sizes.push("panel".into());
        let first = b.name("first", Index::size(1) * WIDTH, (Blocked::panels(a) - 1) * WIDTH);
        Draft { b, buffers: Vec::new(), first }
    }

    /// Lets several teams share each system.
    fn shared(mut self) -> Draft {
        self.b.kernel.parts = Some(self.b.kernel.signature.sizes.len());
        self.b.kernel.signature.sizes.push("parts".into());
        self
    }

    /// Adds one of [`Blocked::buffers`] to the arguments, and gives its position there.
    fn buffer(&mut self, (which, name): (usize, &str), ty: Ty, written: bool) -> usize {
        self.b.kernel.signature.buffers.push(BufferDecl { name: name.into(), ty, written });
        self.buffers.push(which);
        self.buffers.len() - 1
    }

    /// The same, as a window on the team's system.
    fn window(&mut self, which: (usize, &str), Core { ty, rows, cols, .. }: Core, written: bool) -> Array {
        let (buffer, origin) = (self.buffer(which, ty, written), SYSTEM * (rows * cols));
        self.b.window(Window { buffer, origin, row_stride: cols.into(), col_stride: 1.into() }, rows, cols)
    }

    /// How many of `total` rows or columns the panel has.
    fn width(&mut self, name: &str, total: usize) -> Index {
        match total % WIDTH {
            0 => WIDTH.into(),
            _ => self.b.name(name, (Index::from(total) - self.first).lesser(WIDTH), WIDTH).into(),
        }
    }

    fn finish(self, work: fn(Core, usize) -> Work) -> Pass {
        Pass { kernel: self.b.kernel, buffers: self.buffers, work }
    }
}

/// The test that `index < end`.
fn before(index: impl Into<Index>, end: impl Into<Index>) -> Index {
    end.into() - 1 - index
}

/// How many of `total` rows or columns lie past a panel.
fn past(total: usize, panel: usize) -> usize {
    total.saturating_sub((panel + 1) * WIDTH)
}

/// Forward substitution on row `own` of `x`, with the lower triangle `l`. Its diagonal is ones, or has these `inverses`.
fn substitute(b: &mut Builder, (x, own): (Array, Counter), l: Array, inverses: Option<Array>) {
    b.sequence("r", usize::from(inverses.is_none())..WIDTH, |b, r| {
        b.sequence("k", (0, r), |b, k| b.subtract(x, own, r, l.at(r, k) * x.at(own, k)));
        if let Some(inverses) = inverses {
            b.store(x, own, r, x.at(own, r) * inverses.at(r, 0));
        }
    });
}
