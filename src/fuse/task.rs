//! What a fused program is a sequence of: kernels, loops of kernels, and factorisations that take several.

use fusemat_codegen::algorithms::blocked::Blocked;

use super::{Boundary, BufferId, Carried};
use crate::graph::{Course, Extent, Id, Size, Type};
use crate::lower::Group;

/// One kernel, and how it connects to the rest of the program.
pub struct Launch {
    pub group: Group,
    /// The terms of the whole program that it computes.
    pub members: Vec<Id>,
    /// The kernel's buffers, in order.
    pub buffers: Vec<BufferId>,
    /// The program's slot for each of the kernel's constants.
    pub constants: Vec<usize>,
    /// Why it ends where it does.
    pub boundary: Boundary,
}

/// A loop whose body is a sequence of steps `S`. With neither state nor series, they are the passes of a blocked factorisation.
pub struct Loop<S> {
    /// Its term in the whole program.
    pub at: Id,
    pub steps: Extent,
    pub course: Course,
    /// The length of its mask, if each kernel reads it and does nothing after the end. The host can then launch
    /// steps without waiting to hear of the last.
    pub idles: Option<Size>,
    pub states: Vec<Carried>,
    /// The series of which each step writes its own part.
    pub stacked: Vec<BufferId>,
    pub body: Vec<S>,
}

pub enum Task {
    Launch(Box<Launch>),
    Loop(Loop<Task>),
    Panels(Panels),
}

/// A blocked factorisation, and how it connects to the rest of the program.
pub struct Panels {
    pub blocked: Blocked,
    /// The type of its operand.
    pub ty: Type,
    /// Those of [`Blocked::buffers`]. An earlier kernel leaves a copy of the operand in the first.
    pub buffers: Vec<BufferId>,
    /// Its term in the whole program.
    pub id: Id,
}
