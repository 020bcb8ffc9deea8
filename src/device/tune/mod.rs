//! The tuner: tries other schedules for a program's kernels, and keeps those that are right and faster.

mod answer;
mod kept;
mod race;
mod report;
mod search;
mod trial;

use std::cmp::Reverse;
use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fusemat_codegen::Target;

pub(super) use kept::Kept;
pub use report::Tuning;

use super::chunks::Fit;
use super::evaluate::dense;
use super::outputs;
use super::{Device, Outputs};
use crate::plan::{Generated, Schedules};
use crate::runtime::store::{Record, Store};
use crate::{Error, ErrorKind, Plan, Result};
use report::{Outcome, Searched};
use search::{Search, take_counts};
use trial::Trial;

/// No candidate starts once a call has taken this long.
const BUDGET: Duration = Duration::from_secs(60);
/// A kernel with less than this share of a plan's work cannot gain more than the plan's time varies.
const LEAST_SHARE: f64 = 0.02;

impl Device {
    /// Times other schedules for the outputs' kernels, and keeps any that is faster than the default and gives
    /// the same answer. This device uses them from now on, and so does any made later on the same hardware,
    /// in any process.
    ///
    /// It runs the outputs many times, for up to about a minute, and shows its progress on standard error. Give it
    /// data of the real size. The simulator only ranks the schedules by its counts, and keeps nothing.
    ///
    /// ```no_run
    /// use fusemat::{Device, Matrix, Vector, ndarray::Array};
    ///
    /// let a = Matrix::new(Array::<f64, _>::ones((100_000, 12, 12))) + Matrix::eye(12);
    /// println!("{}", Device::cpu().tune(&a.solve(&Vector::ones(12)))?);
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    pub fn tune(&self, outputs: impl Outputs) -> Result<Tuning> {
        self.tune_within(outputs, BUDGET)
    }

    pub(crate) fn tune_within(&self, outputs: impl Outputs, budget: Duration) -> Result<Tuning> {
        let (end, backend) = (Instant::now() + budget, &self.shared.backend);
        let (current, bindings) = self.prepare(&dense(&outputs::values(&outputs))?)?;
        let Fit::Whole(_confined) = self.fit(&current, &bindings)? else {
            let message = "tuning runs the whole batch at once, and it does not fit the device's memory or its \
                limit: tune on a part of it, with `slice_batch`";
            return Err(Error::new(ErrorKind::Limit, message));
        };
        let hardware = backend.hardware().filter(|_| backend.compiles());
        let counting = match (&hardware, self.options.target) {
            (Some(_), _) => None,
            (None, Target::Cuda { .. }) => Some(self.counting()),
            (None, Target::Cpu { .. }) => {
                let message =
                    "there is nothing to tune, since kernels are interpreted: set CC to a C compiler";
                return Err(Error::new(ErrorKind::Device, message));
            }
        };
        let trial = Trial::start(counting.as_ref().map_or(self, |(device, _)| device), &current, &bindings)?;
        let counts = counting.as_ref().map(|(_, simulator)| (simulator, take_counts(simulator)));

        let ranked = by_work(&trial.sized(&trial.default));
        let (mut left, mut kernels): (f64, _) =
            (ranked.iter().map(|(.., work)| *work as f64).sum(), Vec::new());
        let least = LEAST_SHARE * left;
        for (position, kernel, work) in &ranked {
            let (now, work) = (Instant::now(), *work as f64);
            if work <= least || now >= end {
                break;
            }
            let search =
                Search::new(&trial, *position, kernel, now + (end - now).mul_f64(work / left.max(work)));
            kernels.push(match counts {
                Some((simulator, default)) => search.by_counts(simulator, default),
                None => search.by_clock()?,
            });
            left -= work;
        }
        kernels.sort_by_key(|kernel| kernel.position);
        Ok(Tuning {
            device: hardware.clone().unwrap_or_else(|| backend.name()),
            passed_over: ranked.len() - kernels.len(),
            store: hardware.map(|hardware| self.keep(&hardware, &kernels)),
            kernels,
        })
    }

    /// Records the winners. A kernel whose default has won a whole search loses any record that it had.
    fn keep(&self, hardware: &str, kernels: &[Searched]) -> Result<PathBuf> {
        let mut verdicts = Vec::new();
        for Searched { key, name, outcome, finished, .. } in kernels {
            match outcome {
                Outcome::Won { schedule, seconds: [before, after] } => {
                    let note = ("note".into(), format!("{name}, {:.2} times as fast", before / after));
                    verdicts.push((key, Some([schedule.fields(), vec![note]].concat())));
                }
                _ => verdicts.extend(finished.then_some((key, None))),
            }
        }
        self.change_schedules(|schedules| {
            for (key, fields) in &verdicts {
                schedules.remove(*key);
                schedules.extend(fields.clone().map(|fields| (key.to_string(), fields)));
            }
        });
        let store = Store::locate()?;
        let written = store.update(|records| {
            for (key, fields) in verdicts {
                records.retain(|record| record.kernel != *key || record.hardware != hardware);
                records.extend(fields.map(|fields| Record {
                    kernel: key.clone(),
                    hardware: hardware.into(),
                    fields,
                }));
            }
        });
        written
            .map(|()| store.path)
            .inspect_err(|fault| say(format_args!("tuning is not stored, since {fault}")))
    }

    pub(crate) fn change_schedules(&self, change: impl FnOnce(&mut Schedules)) {
        self.shared.tuned.change(&*self.shared.backend, change);
    }
}

/// One kernel for each key, with its first position in the plan and all its flops and bytes, the heaviest first.
fn by_work(plan: &Plan) -> Vec<(usize, Arc<Generated>, u64)> {
    let mut kernels = std::collections::BTreeMap::new();
    for (position, generated) in plan.generated() {
        let kernel = &plan.kernels()[position];
        let (.., work) = kernels.entry(&generated.key).or_insert((position, generated.clone(), 0u64));
        *work = work.saturating_add(kernel.flops()).saturating_add(kernel.bytes());
    }
    let mut kernels: Vec<_> = kernels.into_values().collect();
    kernels.sort_by_key(|(position, _, work)| (Reverse(*work), *position));
    kernels
}

/// A line on standard error, which may be closed.
fn say(line: fmt::Arguments) {
    let _ = writeln!(std::io::stderr(), "fusemat: {line}");
}
