//! Stands for the library in a build without faer, whose plans never call it.

use rayon::ThreadPool;

use super::Backend;
use crate::graph::Data;
use crate::plan::LibraryCall;
use crate::{Error, ErrorKind, Result};

/// # Safety
/// It only has the signature of the library's.
pub unsafe fn run(
    call: &LibraryCall,
    _: (&[&dyn Data], &[usize]),
    _: &dyn Backend,
    _: Option<&ThreadPool>,
) -> Result<()> {
    Err(Error::new(ErrorKind::Device, format!("`{}` needs fusemat's feature `faer`", call.name())))
}

pub fn scratch(_: &LibraryCall, _: &[usize], _: Option<&ThreadPool>) -> (usize, usize) {
    (0, 0)
}
