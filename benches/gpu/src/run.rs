//! A run in progress: it starts steps while there is time, and keeps its three files up to date.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::child;
use crate::report::Report;
use crate::step::{Outcome, Step};

pub struct Options {
    pub parts: Vec<String>,
    pub only: Vec<String>,
    pub time: Duration,
    pub patience: Duration,
    pub report: PathBuf,
    pub python: PathBuf,
    pub sanitizer: Option<PathBuf>,
    pub rehearse: bool,
}

/// A step that has yet to start.
pub struct Job {
    pub name: String,
    pub command: Command,
    /// What it must print, to show that it did its work.
    pub proof: &'static str,
}

pub struct Run<'a> {
    pub options: &'a Options,
    pub deadline: Instant,
    logs: TempDir,
    report: Mutex<Report>,
}

impl Run<'_> {
    pub fn new(options: &Options, deadline: Instant, report: Report) -> Result<Run<'_>> {
        fs::create_dir_all(&options.report).with_context(|| format!("cannot create {:?}", options.report))?;
        let run = Run { options, deadline, logs: tempfile::tempdir()?, report: Mutex::new(report) };
        run.save(&run.report())?;
        run.save_logs().map(|()| run)
    }

    pub fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().expect("no thread panics")
    }

    pub fn end(self) -> Result<Report> {
        self.report().has_ended = true;
        self.save(&self.report())?;
        Ok(self.report.into_inner()?)
    }

    /// Runs jobs, `width` at a time. None starts after `last_start`, and each may then run on for long enough to
    /// tell whether it has hung.
    pub fn all(&self, part: &'static str, jobs: Vec<Job>, width: usize, last_start: Instant) -> Result<()> {
        let (start, count, queue) = (Instant::now(), jobs.len(), Mutex::new(jobs.into_iter()));
        let deadline = self.deadline.min(last_start + self.options.patience + Duration::from_secs(1));
        let next =
            || (Instant::now() < last_start).then(|| queue.lock().expect("no thread panics").next())?;
        let work = || std::iter::from_fn(next).try_for_each(|job| self.one(part, job, deadline));
        thread::scope(|scope| {
            let workers: Vec<_> = (0..width).map(|_| scope.spawn(work)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("no thread panics"))
        })?;
        let left = queue.into_inner()?;
        println!("{part}: {} of {count} steps ran, in {} s", count - left.len(), start.elapsed().as_secs());
        self.add(left.map(|job| Step::not_started(part, job.name)))?;
        self.save_logs()
    }

    fn one(&self, part: &'static str, Job { name, command, proof }: Job, deadline: Instant) -> Result<()> {
        let (step, program) = (Step::not_started(part, name), command.get_program().display().to_string());
        let start = Instant::now();
        let step = match child::run(command, self.options.patience, deadline) {
            Ok((ending, output)) => step.ended(ending, output, proof, start.elapsed()),
            Err(fault) if fault.kind() == io::ErrorKind::NotFound && !program.contains('/') => {
                step.lacking(&program)
            }
            Err(fault) => {
                Step { outcome: Outcome::Failed, faults: vec![format!("{program}: {fault}")], ..step }
            }
        };
        let mut log = fs::File::options()
            .create(true)
            .append(true)
            .open(self.logs.path().join(format!("{part}.log")))?;
        let (name, outcome, seconds) = (&step.name, step.outcome, step.time.as_secs_f64());
        log.write_all(format!("## {name}: {outcome:?} in {seconds:.1} s\n{}\n", step.output).as_bytes())?;
        if outcome != Outcome::Passed {
            println!("{part}, {name}: {outcome:?}");
        }
        self.add([step])
    }

    pub fn add(&self, steps: impl IntoIterator<Item = Step>) -> Result<()> {
        let mut report = self.report();
        report.steps.extend(steps);
        self.save(&report)
    }

    fn save(&self, report: &Report) -> Result<()> {
        self.replace("report.md", |draft| Ok(fs::write(draft, report.to_string())?))?;
        self.replace("figures.json", |draft| Ok(fs::write(draft, format!("{:#}\n", report.figures()))?))
    }

    fn save_logs(&self) -> Result<()> {
        self.replace("logs.tar.gz", |draft| {
            let status = Command::new("tar")
                .arg("-czf")
                .arg(draft)
                .arg("-C")
                .arg(self.logs.path())
                .arg(".")
                .status()?;
            ensure!(status.success(), "tar failed");
            Ok(())
        })
    }

    /// Replaces a file in one step, so that it is whole whenever the run is killed.
    fn replace(&self, name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let (draft, path) = (self.options.report.join("draft"), self.options.report.join(name));
        write(&draft)
            .and_then(|()| Ok(fs::rename(draft, &path)?))
            .with_context(|| format!("cannot write {path:?}"))
    }
}
