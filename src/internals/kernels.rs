//! Plans for GPUs that are not at hand.

use std::sync::Arc;

use fusemat_codegen::{Launch, Target};
use rayon::ThreadPool;

use crate::graph::{Data, Home};
use crate::runtime::{Backend, Call};
use crate::{Device, Error, ErrorKind, Result};

/// A device that plans for `sm_{arch}`, and refuses to run anything.
pub fn planner(arch: u32) -> Device {
    Device::new(Arc::new(Planner { arch }))
}

struct Planner {
    arch: u32,
}

impl Planner {
    fn refuse<T>(&self) -> Result<T> {
        Err(Error::new(ErrorKind::Device, format!("{} runs nothing", self.name())))
    }
}

impl Backend for Planner {
    fn name(&self) -> String {
        format!("the planner for sm_{}", self.arch)
    }

    fn target(&self) -> Target {
        Target::Cuda { arch: self.arch }
    }

    fn home(&self) -> Home {
        Home::HOST
    }

    fn allocate(&self, _: usize) -> Result<Arc<dyn Data>> {
        self.refuse()
    }

    fn confine(&self, _: Option<usize>) {}

    fn most_at_once(&self, _: &Launch, _: Option<&ThreadPool>) -> usize {
        1
    }

    fn fetch(&self, _: &dyn Data) -> Result<Arc<dyn Data>> {
        self.refuse()
    }

    unsafe fn launch(&self, _: &Call) -> Result<()> {
        self.refuse()
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
