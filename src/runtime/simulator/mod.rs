//! A GPU in software. The emitted CUDA is built by g++ and run with each thread a fiber, and every access that it
//! makes is checked.
//!
//! This side keeps the global memory. Kernels run in a [`worker`] process, whose source is in `cpp/`.

mod build;
mod counts;
mod kernel;
mod memory;
mod worker;

use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::time::Duration;

use fusemat_codegen::Code;

pub use counts::Counts;
#[cfg(feature = "__internals")]
pub use counts::Traffic;

use super::cache::lock;
use super::gpu::{Driver, Lane, Properties};
use crate::{Error, ErrorKind, Result};
use build::Toolchain;
use kernel::{Kernel, MAX_BLOCKS};
use memory::{MEMORY_BYTES, Memory, TrackedBytes};
use worker::{Argument, Binding, Job, Outcome};

/// A block is taken to hang once it has run for this much CPU time and written no new byte.
const PATIENCE: Duration = Duration::from_secs(60);

/// What one kernel did, over all its launches.
#[derive(Clone, Debug)]
pub struct KernelCounts {
    /// The name of its function.
    pub name: String,
    /// Its CUDA.
    pub source: String,
    /// Its work.
    pub counts: Counts,
}

pub struct Simulator {
    memory: Memory,
    /// The kernels in the order of their first launches, if they are being counted.
    profile: Option<Mutex<Vec<KernelCounts>>>,
    pub patience: Duration,
}

impl Simulator {
    pub fn new(counting: bool) -> Simulator {
        Simulator { memory: Memory::default(), profile: counting.then(Mutex::default), patience: PATIENCE }
    }

    /// What has been counted since the last call.
    pub fn take_profile(&self) -> Vec<KernelCounts> {
        self.profile.as_ref().map(|profile| std::mem::take(&mut *lock(profile))).unwrap_or_default()
    }

    fn record(&self, kernel: &Kernel, counts: Counts) {
        let Some(mut profile) = self.profile.as_ref().map(lock) else { return };
        match profile.iter_mut().find(|known| known.source == kernel.source) {
            Some(known) => known.counts = [known.counts, counts].into_iter().sum(),
            None => profile.push(KernelCounts {
                name: kernel.name.to_string(),
                source: kernel.source.clone(),
                counts,
            }),
        }
    }

    /// Tells the buffers among a launch's arguments from the numbers. A buffer that is passed twice is bound once.
    fn bind<'a>(&self, code: &'a Code, words: &[u64]) -> (Vec<Binding<'a>>, Vec<Argument>) {
        let mut bindings: Vec<Binding> = Vec::new();
        let argument = |(position, &word): (usize, &u64)| {
            let (name, writable) = match code.function.signature.buffers.get(position) {
                Some(buffer) => (&*buffer.name, buffer.written),
                None if code.launch.scratch_bytes > 0 && position + 1 == words.len() => ("scratch", true),
                None => return Argument::Word(word),
            };
            let bound = bindings.iter().position(|binding| binding.address == word).unwrap_or_else(|| {
                bindings.push(Binding { name, address: word, writable, buffer: self.memory.get(word) });
                bindings.len() - 1
            });
            bindings[bound].writable |= writable;
            Argument::Buffer(bound)
        };
        let arguments = words.iter().enumerate().map(argument).collect();
        (bindings, arguments)
    }

    /// [`Driver::launch`], with the block's shape given apart. No arguments can do harm.
    pub fn run(&self, kernel: &Kernel, code: &Code, shape: Shape, arguments: &[u64]) -> Result<()> {
        let Shape { blocks, threads, shared_bytes } = shape;
        let (bindings, arguments) = self.bind(code, arguments);
        let (id, library, patience, counting) =
            (kernel.id, &kernel.library, self.patience, self.profile.is_some());
        let job = Job { id, library, blocks, threads, shared_bytes, patience, counting, bindings, arguments };
        kernel.check_limits(&job)?;
        match worker::run(&Toolchain::get()?.worker, &job) {
            Ok(Outcome::Finished(counts, buffers)) => {
                for (binding, buffer) in job.bindings.iter().filter(|binding| binding.writable).zip(buffers) {
                    self.memory
                        .set(binding.address, TrackedBytes { writer: Some(kernel.name.clone()), ..buffer });
                }
                self.record(kernel, counts);
                Ok(())
            }
            Ok(Outcome::Faulted(fault)) => Err(kernel.explain(&fault)),
            Err(fault) => Err(kernel.error(format!("its process, which runs from TMPDIR, failed: {fault}"))),
        }
    }

    /// [`Driver::load`], with the source given apart.
    pub fn build(&self, code: &Code, source: String) -> Result<Kernel> {
        Kernel::build(&code.function.signature.name, source)
    }
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The blocks of the grid.
    pub blocks: usize,
    /// The threads of a block.
    pub threads: usize,
    /// The dynamic shared memory of a block.
    pub shared_bytes: usize,
}

impl Shape {
    pub(crate) fn of(code: &Code, blocks: usize) -> Shape {
        Shape { blocks, threads: code.launch.threads, shared_bytes: code.launch.shared_bytes }
    }
}

/// Work is done as it is asked for, so nothing is ever queued.
impl Driver for Simulator {
    type Kernel = Kernel;

    /// So few multiprocessors keep the scratch memory small, and make its blocks stride over the batch.
    fn properties(&self) -> Properties {
        let name = "the simulator".into();
        Properties {
            name,
            model: None,
            arch: 90,
            multiprocessors: 2,
            max_blocks: MAX_BLOCKS,
            memory_bytes: MEMORY_BYTES,
        }
    }

    fn free_bytes(&self) -> Result<usize> {
        Ok(self.memory.free_bytes())
    }

    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        Ok(self.memory.allocate(bytes))
    }

    fn renew(&self, address: u64, len: usize) {
        self.memory.set(address, TrackedBytes::unwritten(len));
    }

    unsafe fn free(&self, address: u64) {
        self.memory.free(address);
    }

    unsafe fn upload(&self, _: Lane, address: u64, bytes: &[MaybeUninit<u8>]) -> Result<()> {
        let mut buffer = TrackedBytes::clone(&self.memory.get(address));
        // SAFETY: both are this long. Bytes that the host left unwritten are only ever copied, into a pipe or back.
        unsafe { buffer.bytes[..bytes.len()].as_mut_ptr().copy_from(bytes.as_ptr().cast(), bytes.len()) };
        buffer.mark(bytes.len());
        self.memory.set(address, buffer);
        Ok(())
    }

    unsafe fn download(&self, _: Lane, address: u64, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        let buffer = self.memory.get(address);
        if let Some(byte) = buffer.first_unwritten(bytes.len()) {
            let writer = buffer.writer.as_ref().map_or("the plan".into(), |name| format!("kernel `{name}`"));
            let len = buffer.bytes.len();
            let message = format!(
                "the simulator found unwritten memory: {writer} skipped byte {byte} of a result of {len}"
            );
            return Err(Error::new(ErrorKind::Device, message));
        }
        bytes.write_copy_of_slice(&buffer.bytes[..bytes.len()]);
        Ok(())
    }

    fn load(&self, code: &Code) -> Result<Kernel> {
        self.build(code, code.source.clone())
    }

    unsafe fn launch(&self, kernel: &Kernel, code: &Code, blocks: usize, arguments: &[u64]) -> Result<()> {
        self.run(kernel, code, Shape::of(code, blocks), arguments)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
