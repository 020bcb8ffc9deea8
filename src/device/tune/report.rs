//! What tuning found, as text.

use std::fmt;
use std::path::PathBuf;

use fusemat_codegen::Schedule;

use crate::Result;
use crate::plan::Generated;
use crate::runtime::simulator::Counts;

/// What [`Device::tune`](crate::Device::tune) found. It prints what won for each kernel, and by how much.
#[derive(Clone, Debug)]
pub struct Tuning {
    pub(super) device: String,
    pub(super) kernels: Vec<Searched>,
    /// How many kernels were passed over, for want of time or of work in them.
    pub(super) passed_over: usize,
    /// Where the winners went; nothing on the simulator.
    pub(super) store: Option<Result<PathBuf>>,
}

#[derive(Clone, Debug)]
pub(super) struct Searched {
    /// The kernel's number in the plan.
    pub position: usize,
    pub name: String,
    pub key: String,
    pub default: Schedule,
    pub tried: usize,
    pub rejected: usize,
    /// Whether the budget lasted for all the candidates.
    pub finished: bool,
    pub outcome: Outcome,
}

#[derive(Clone, Debug)]
pub(super) enum Outcome {
    Default,
    /// With the seconds of the whole plan, before and after.
    Won {
        schedule: Schedule,
        seconds: [f64; 2],
    },
    Ranked(Vec<Ranked>),
}

#[derive(Clone, Debug)]
pub(super) struct Ranked {
    schedule: Schedule,
    /// Sectors, wavefronts and waits, in the order of their weight.
    pub costs: [u64; 3],
}

impl Searched {
    pub fn new(position: usize, kernel: &Generated) -> Searched {
        let (name, key) = (kernel.code.function.signature.name.clone(), kernel.key.clone());
        let (default, outcome) = (kernel.code.space.default, Outcome::Default);
        Searched { position, name, key, default, tried: 0, rejected: 0, finished: true, outcome }
    }
}

impl Ranked {
    pub fn new(schedule: Schedule, counts: Counts) -> Ranked {
        let waits = counts.barriers + counts.warp_syncs + counts.shuffles;
        Ranked { schedule, costs: [counts.reads.sectors + counts.writes.sectors, counts.wavefronts, waits] }
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Tuning on {}", self.device)?;
        self.kernels.iter().try_for_each(|kernel| write!(f, "\n{kernel}"))?;
        if self.passed_over > 0 {
            writeln!(f, "\nKernels passed over, for want of work in them or of time: {}", self.passed_over)?;
        }
        match &self.store {
            None => {
                write!(f, "\nThese are simulated counts for the whole plan, not times. Nothing is stored.")
            }
            Some(Ok(path)) => {
                write!(f, "\nSchedules that beat their defaults are kept in {}", path.display())
            }
            Some(Err(fault)) => {
                write!(f, "\nNothing is stored, since {fault}. Only this device has the winners.")
            }
        }
    }
}

impl fmt::Display for Searched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Searched { position, name, default, tried, rejected, .. } = self;
        write!(f, "Kernel {position}, {name}: {tried} candidate{}", if *tried == 1 { "" } else { "s" })?;
        if *rejected > 0 {
            write!(f, ", {rejected} rejected")?;
        }
        writeln!(f, "{}", if self.finished { "" } else { ", before time ran out" })?;
        match &self.outcome {
            Outcome::Default => writeln!(f, "  The default stays: nothing was clearly faster."),
            Outcome::Won { schedule, seconds: [before, after] } => writeln!(
                f,
                "  Won by {}\n  The plan is {:.2}× as fast: {:.3} ms, from {:.3} ms.",
                schedule.changes_from(default),
                before / after,
                after * 1e3,
                before * 1e3
            ),
            Outcome::Ranked(ranking) => {
                writeln!(f, "  {:>10} {:>10} {:>10}  schedule", "sectors", "wavefronts", "waits")?;
                ranking.iter().try_for_each(|Ranked { schedule, costs: [sectors, wavefronts, waits] }| {
                    writeln!(
                        f,
                        "  {sectors:>10} {wavefronts:>10} {waits:>10}  {}",
                        schedule.changes_from(default)
                    )
                })
            }
        }
    }
}
