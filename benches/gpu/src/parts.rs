//! The parts of a run: the steps of each, and its share of the time.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Result, ensure};

use crate::machine;
use crate::measure::{self, TRANSFERS, TUNER};
use crate::programs::{Programs, Test};
use crate::report::{CHEMISTRY, Report, Verdict};
use crate::run::{Job, Options, Run};
use crate::step::{Outcome, Step};
use crate::workloads::{FAMILIES, Row};

/// Runs a part, given its name and the time after which it starts no step.
type Part = fn(&Bundle, &'static str, Instant) -> Result<()>;

const CONFORMANCE: &str = "conformance";

/// In order, each with its weight. Time that one leaves goes to those after it.
const PARTS: [(&str, usize, Part); 7] = [
    (CHEMISTRY, 1, |bundle, part, end| bundle.run.all(part, vec![bundle.chemistry(&[])], 1, end)),
    (CONFORMANCE, 9, conformance),
    ("sanitizer", 4, sanitizer),
    ("table", 10, table),
    (TUNER, 2, tuner),
    ("torch", 3, python),
    ("jax", 3, python),
];

const SANITIZER_TOOLS: [&str; 4] = ["memcheck", "racecheck", "synccheck", "initcheck"];
/// A test may run out of memory on purpose, which is an error of the API, or use no GPU at all.
const SANITIZER_OPTIONS: [&str; 6] =
    ["--error-exitcode", "1", "--report-api-errors", "no", "--require-cuda-init", "no"];

pub fn exists(part: &str) -> bool {
    PARTS.iter().any(|(name, ..)| *name == part)
}

struct Bundle<'a> {
    run: Run<'a>,
    /// This program, which is also each worker.
    runner: PathBuf,
    programs: Programs,
    tests: Vec<Test>,
    library_path: OsString,
    cores: usize,
}

/// Runs the chosen parts, unless the device does not open.
pub fn run(options: &Options) -> Result<Report> {
    let (deadline, runner) = (Instant::now() + options.time, env::current_exe()?);
    let programs = Programs::unpack(&runner.with_file_name("programs.tar.xz"))?;
    for name in &options.only {
        let is_family = name == TRANSFERS || FAMILIES.iter().any(|family| family.name == name);
        ensure!(
            is_family || programs.names.contains(name),
            "{name:?} is neither a test program nor a family of rows"
        );
    }
    let names = programs.names.iter().filter(|name| wants(options, name));
    let tests =
        in_turns(names.map(|name| programs.tests(name, !options.rehearse)).collect::<Result<Vec<_>>>()?);
    let report = Report {
        commit: fs::read_to_string(programs.path("commit"))?.trim().into(),
        is_rehearsal: options.rehearse,
        rows: measure::row_names(options.rehearse),
        steps: Vec::new(),
        has_ended: false,
    };
    let (run, library_path) = (Run::new(options, deadline, report)?, machine::library_path()?);
    let bundle =
        Bundle { run, runner, programs, tests, library_path, cores: thread::available_parallelism()?.get() };

    bundle.run.all(machine::JOB, vec![bundle.worker(machine::JOB)], 1, deadline)?;
    if !matches!(bundle.run.report().verdict(), Verdict::Failed) {
        let is_chosen =
            |name: &str| options.parts.is_empty() || options.parts.iter().any(|part| part == name);
        let chosen = PARTS.into_iter().filter(|(name, ..)| is_chosen(name));
        let chosen = chosen.map(|(name, weight, part)| ((name, part), weight));
        share_time(chosen.collect(), deadline, |(name, part), end| part(&bundle, name, end))?;
    }
    bundle.run.end()
}

fn wants(options: &Options, name: &str) -> bool {
    options.only.is_empty() || options.only.iter().any(|only| only == name)
}

/// Gives each job its weight's share of the time that is left when it starts.
fn share_time<J>(
    jobs: Vec<(J, usize)>,
    deadline: Instant,
    mut run: impl FnMut(J, Instant) -> Result<()>,
) -> Result<()> {
    let mut weights: usize = jobs.iter().map(|(_, weight)| weight).sum();
    for (job, weight) in jobs {
        let now = Instant::now();
        run(job, now + deadline.saturating_duration_since(now).mul_f64(weight as f64 / weights as f64))?;
        weights -= weight;
    }
    Ok(())
}

/// The first of each group, then the second of each, and so on: if time runs out, every group has had some.
fn in_turns<T>(groups: impl IntoIterator<Item = impl IntoIterator<Item = T>>) -> Vec<T> {
    let mut items: Vec<_> = groups.into_iter().flat_map(|group| group.into_iter().enumerate()).collect();
    items.sort_by_key(|(turn, _)| *turn);
    items.into_iter().map(|(_, item)| item).collect()
}

impl Bundle<'_> {
    /// One of the bundle's programs on the device, under a `wrapper` if there is one.
    fn program(&self, wrapper: &[OsString], program: &Path) -> Command {
        let mut words = wrapper.iter().map(OsString::as_os_str).chain([program.as_os_str()]);
        let mut command = Command::new(words.next().expect("there is the program"));
        let device = if self.run.options.rehearse { "simulator" } else { "cuda" };
        command.args(words).env("FUSEMAT_TEST_DEVICES", device).env("FUSEMAT_DEVICE", device);
        command.env("FUSEMAT_TEST_DATA", self.programs.path("data"));
        command
    }

    fn chemistry(&self, wrapper: &[OsString]) -> Job {
        let mut command = self.program(wrapper, &self.programs.path(CHEMISTRY));
        command.arg(self.programs.path("data/chemistry"));
        Job { name: CHEMISTRY.into(), command, proof: "mechanism" }
    }

    fn test(&self, wrapper: &[OsString], test: &Test) -> Job {
        let mut command = self.program(wrapper, &test.program);
        // Uncaptured, so that a test that is killed leaves its panics.
        command.args(["--exact", &test.name, "--include-ignored", "--nocapture"]);
        Job { name: test.title(), command, proof: "test result: ok. 1 passed" }
    }

    fn worker(&self, job: &str) -> Job {
        let mut command = Command::new(&self.runner);
        command.args(["--worker", job]).args(self.run.options.rehearse.then_some("--rehearse"));
        command.env("LD_LIBRARY_PATH", &self.library_path);
        Job { name: job.into(), command, proof: "" }
    }

    fn rows(&self) -> Vec<Row> {
        let families = FAMILIES.iter().filter(|family| wants(self.run.options, family.name));
        in_turns(families.map(|family| family.rows(self.run.options.rehearse)))
    }
}

/// Tests run side by side, since most of their time goes to NVRTC.
fn conformance(bundle: &Bundle, part: &'static str, end: Instant) -> Result<()> {
    bundle.run.all(part, bundle.tests.iter().map(|test| bundle.test(&[], test)).collect(), bundle.cores, end)
}

/// Each tool takes the chemistry job, then the tests that have failed, and then the others from the quickest on.
fn sanitizer(bundle: &Bundle, part: &'static str, end: Instant) -> Result<()> {
    let Bundle { run, .. } = bundle;
    let found = || machine::sanitizer().filter(|_| !run.options.rehearse);
    let Some(sanitizer) = run.options.sanitizer.clone().or_else(found) else {
        return run.add([Step::not_started(part, part.into()).lacking(machine::SANITIZER)]);
    };
    let mut tests: Vec<_> = bundle.tests.iter().collect();
    tests.sort_by_cached_key(|test| {
        let (report, title) = (run.report(), test.title());
        match report.steps.iter().find(|step| step.part == CONFORMANCE && step.name == title) {
            Some(Step { outcome: Outcome::Failed, .. }) => Duration::ZERO,
            Some(Step { outcome: Outcome::Passed, time, .. }) => *time,
            _ => Duration::MAX,
        }
    });
    share_time(SANITIZER_TOOLS.map(|tool| (tool, 1)).into(), end, |tool, end| {
        let options = ["--tool", tool].into_iter().chain(SANITIZER_OPTIONS).map(OsString::from);
        let wrapper: Vec<_> = [sanitizer.clone().into()].into_iter().chain(options).collect();
        let tests = tests.iter().map(|test| bundle.test(&wrapper, test));
        run.all(tool, [bundle.chemistry(&wrapper)].into_iter().chain(tests).collect(), bundle.cores, end)
    })
}

/// The transfers come first, whichever rows are chosen, since every row is compared with their copy.
fn table(bundle: &Bundle, part: &'static str, end: Instant) -> Result<()> {
    let names = [TRANSFERS.into()].into_iter().chain(bundle.rows().into_iter().map(|row| row.to_string()));
    let width = if bundle.run.options.rehearse { bundle.cores } else { 1 };
    bundle.run.all(part, names.map(|name| bundle.worker(&name)).collect(), width, end)
}

fn tuner(bundle: &Bundle, part: &'static str, end: Instant) -> Result<()> {
    let mut job = bundle.worker(TUNER);
    // What it stores must not reach a later run's table.
    job.command.env("FUSEMAT_CACHE_DIR", bundle.programs.path("tuned"));
    bundle.run.all(part, vec![job], 1, end)
}

fn python(bundle: &Bundle, framework: &'static str, end: Instant) -> Result<()> {
    let options = bundle.run.options;
    let seconds = end.saturating_duration_since(Instant::now()).as_secs();
    let mut command = Command::new(&options.python);
    command.arg(bundle.programs.path("peers.py")).args(options.rehearse.then_some("--rehearse"));
    command.arg(format!("--seconds={seconds}")).arg(framework);
    let word = |row: &Row| format!("{row},{},{},{},{}", row.family.name, row.systems, row.m, row.n);
    command.args(bundle.rows().iter().map(word));
    bundle.run.all(framework, vec![Job { name: framework.into(), command, proof: "" }], 1, end)
}
