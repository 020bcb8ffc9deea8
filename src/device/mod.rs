//! [`Device`]: where expressions are planned and run.

mod chunks;
mod detect;
mod evaluate;
mod fill;
mod function;
mod gpu_array;
mod layout;
pub(crate) mod loans;
mod open;
mod outputs;
mod region;
mod simulate;
mod stack;
mod status;
mod stored;
mod tune;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rayon::{ThreadPool, ThreadPoolBuilder};

pub use function::{Arguments, Function};
pub use gpu_array::GpuArray;
pub use outputs::{Destinations, Outputs};
pub use simulate::Profile;
pub use status::{Failure, Status};
pub use tune::Tuning;

use crate::expand::Thresholds;
use crate::graph::{Program, Strided};
use crate::plan::{Blueprint, Options};
use crate::runtime::cache::Cache;
use crate::runtime::{Backend, Counters};
use crate::{Error, ErrorKind, Result};

/// The plan cache holds programs of this many operations in all, each counting for at least a few dozen.
const PLANNED_OPERATIONS: usize = 1 << 16;
const MAX_THREADS: usize = 4096;

/// A CPU, a GPU or the simulator, with its settings.
///
/// Clones, and devices made by the `with_` methods, share their plans, kernels, memory and [`Stats`]. Make a
/// device once and keep it: a new one starts with only the kernels and tuned schedules on disk.
///
/// ```
/// use fusemat::{Device, Vector, ndarray::array};
///
/// let device = Device::cpu().with_threads(2);
/// let x = Vector::new(array![[3.0, 4.0], [5.0, 12.0]]);
/// let (length, unit) = device.eval((&x.norm(), &(&x / x.norm())))?;
/// assert_eq!((length[[1]], unit[[0, 0]]), (13.0, 0.6));
/// assert_eq!(device.stats().launches, 1);
/// # Ok::<(), fusemat::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    shared: Arc<Shared>,
    pub(crate) options: Options,
    /// The device's own threads, if it has asked for some; a failure to start them surfaces when they are needed.
    threads: Result<Option<Arc<ThreadPool>>>,
    memory_limit: Option<usize>,
}

/// A program, its outputs' storage unless all are row-major, the options, and the edition of the tuned schedules.
type PlanKey = (Arc<Program>, Vec<Strided>, Options, u64);

struct Shared {
    backend: Arc<dyn Backend>,
    plans: Cache<PlanKey, Arc<Blueprint>>,
    tuned: tune::Kept,
    counters: Counters,
}

/// What a device has done since it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Programs planned, not counting those found in the cache.
    pub plans: u64,
    /// Kernels built, or loaded from disk.
    pub compilations: u64,
    /// Kernels launched.
    pub launches: u64,
}

impl Device {
    pub(crate) fn new(backend: Arc<dyn Backend>) -> Device {
        let options = Options {
            target: backend.target(),
            rewriting: true,
            fusion: true,
            thresholds: if cfg!(feature = "faer") { Thresholds::MEASURED } else { Thresholds::NEVER },
        };
        let shared = Shared {
            backend,
            plans: Cache::new(PLANNED_OPERATIONS),
            tuned: Default::default(),
            counters: Counters::default(),
        };
        Device { shared: Arc::new(shared), options, threads: Ok(None), memory_limit: None }
    }

    /// The same device, computing each formula as it is written if `false`. Promises still hold.
    pub fn with_rewriting(&self, rewriting: bool) -> Device {
        Device { options: Options { rewriting, ..self.options }, ..self.clone() }
    }

    /// The same device, with a kernel for each operation if `false`.
    pub fn with_fusion(&self, fusion: bool) -> Device {
        Device { options: Options { fusion, ..self.options }, ..self.clone() }
    }

    /// The same device, with this many CPU threads of its own; 0 returns to rayon's current pool.
    pub fn with_threads(&self, threads: usize) -> Device {
        let refuse = |fault: &dyn fmt::Display| {
            Error::new(ErrorKind::Limit, format!("cannot start {threads} threads: {fault}"))
        };
        let threads = match threads {
            0 => Ok(None),
            1..=MAX_THREADS => ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .map(|pool| Some(Arc::new(pool)))
                .map_err(|fault| refuse(&fault)),
            _ => Err(refuse(&format_args!("the limit is {MAX_THREADS}"))),
        };
        Device { threads, ..self.clone() }
    }

    /// The same device, taking at most this many bytes of its memory for one call. A larger batch runs in chunks.
    ///
    /// On a CPU that is what a call needs beside its inputs and outputs, and by default has no bound. On a GPU it
    /// includes their copies, and is never more than what is free. If one system does not fit, that is an error.
    ///
    /// ```
    /// use fusemat::{Device, Scalar, ndarray::Array};
    ///
    /// let x = Scalar::new(Array::linspace(0.0, 1.0, 100_001));
    /// let squares = &x * &x;
    /// let shares = Device::cpu().with_memory_limit(80_000).eval(&(&squares / squares.sum_batch()))?;
    /// assert!((shares.sum() - 1.0f64).abs() < 1e-12);
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    pub fn with_memory_limit(&self, bytes: usize) -> Device {
        Device { memory_limit: Some(bytes), ..self.clone() }
    }

    /// Waits for all that [`compute`](Self::compute) has started, and reports any error that it met.
    pub fn synchronize(&self) -> Result<()> {
        self.shared.backend.synchronize()
    }

    /// What the device has done so far.
    pub fn stats(&self) -> Stats {
        let Counters { plans, compilations, launches } = &self.shared.counters;
        Stats {
            plans: plans.load(Relaxed),
            compilations: compilations.load(Relaxed),
            launches: launches.load(Relaxed),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("name", &self.shared.backend.name())
            .field("rewriting", &self.options.rewriting)
            .field("fusion", &self.options.fusion)
            .finish_non_exhaustive()
    }
}
