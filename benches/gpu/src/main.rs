//! The GPU bundle's one command: the chemistry job, conformance, the sanitizers, and the benchmarks against their peers.
//!
//! This process only starts others, watches them, and reports what they print. Each test and each row has a process of
//! its own, since a kernel's fault spoils its process's context. So a crash or a hang costs just that step.

mod child;
mod contender;
mod gpu;
mod machine;
mod measure;
mod nvml;
mod parts;
mod problem;
mod programs;
mod record;
mod report;
mod run;
mod step;
mod vendor;
mod workloads;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};

use run::Options;

const USAGE: &str = "\
usage: run [PART...] [OPTION...]

  PART                 chemistry, conformance, sanitizer, table, tuner, torch or jax; all of them if none is given
  --only NAME          keeps only this test program or family of rows; it may be repeated
  --seconds N          the time for the whole run (default 540)
  --patience N         a step that prints nothing for so many seconds has hung (default 100)
  --report FOLDER      where report.md, figures.json and logs.tar.gz go (default report)
  --python PROGRAM     the Python that has PyTorch and JAX (default python3)
  --sanitizer PROGRAM  compute-sanitizer (default: the one on the PATH or in a toolkit; none in a rehearsal)
  --rehearse           runs small sizes on the simulator, with the Python peers on the CPU, and times nothing

CUDA_VISIBLE_DEVICES chooses the GPU. The exit status is 1 if a step failed or hung, and else 2 if time ran out.";

fn main() -> Result<ExitCode> {
    let mut arguments = pico_args::Arguments::from_env();
    if arguments.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(ExitCode::SUCCESS);
    }
    let rehearse = arguments.contains("--rehearse");
    if let Some(job) = arguments.opt_value_from_str::<_, String>("--worker")? {
        let work =
            if job == machine::JOB { machine::describe(rehearse) } else { measure::work(&job, rehearse) };
        return work.map(|()| ExitCode::SUCCESS);
    }
    let seconds = |seconds: u32| Duration::from_secs(seconds.into());
    let options = Options {
        only: arguments.values_from_str("--only")?,
        time: seconds(arguments.opt_value_from_str("--seconds")?.unwrap_or(540)),
        patience: seconds(arguments.opt_value_from_str("--patience")?.unwrap_or(100)),
        report: arguments.opt_value_from_str("--report")?.unwrap_or("report".into()),
        python: arguments.opt_value_from_str("--python")?.unwrap_or("python3".into()),
        sanitizer: arguments.opt_value_from_str("--sanitizer")?,
        parts: arguments.finish().iter().map(|part| part.to_string_lossy().into()).collect(),
        rehearse,
    };
    if let Some(unknown) = options.parts.iter().find(|part| !parts::exists(part)) {
        bail!("{unknown:?} is neither a part nor an option\n\n{USAGE}");
    }
    let report = parts::run(&options)?;
    print!("\n{report}");
    Ok(ExitCode::from(report.verdict() as u8))
}
