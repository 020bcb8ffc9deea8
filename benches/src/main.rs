//! The CPU benchmarks. From this folder: `cargo run --release -- [SECTION...]`. Each section prints its figures,
//! and writes them into the book's page of benchmarks.
//!
//! A section's name may be followed by `:TEXT`, or `:TEXT|TEXT`, to run only the rows whose names hold such a text,
//! and write nothing. A name ends in a full stop, so `solve:f32, n = 4.` is one row.

mod contest;
mod data;
mod page;
mod plot;
mod programs;
mod python;
mod race;
mod sections;
mod workloads;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use page::Part;
use sections::SECTIONS;

/// Where the benchmarks keep their kernels and tuned schedules, apart from the user's own.
fn cache() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target/fusemat")
}

/// Leaves every device that has not yet planned with the default schedules.
fn forget_tuning() {
    let store = cache().join("schedules.txt");
    assert!(std::fs::remove_file(&store).is_ok() || !store.exists(), "{} cannot be removed", store.display());
}

fn main() -> ExitCode {
    let mut wanted: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, kind, n] = &wanted[..]
        && flag == "--measure"
    {
        let n = n.parse().unwrap();
        let figures = if kind == "program" {
            sections::programs::first_run(n)
        } else {
            sections::memory::measure(kind, n)
        };
        figures.iter().for_each(|figure| println!("{figure}"));
        return ExitCode::SUCCESS;
    }
    if wanted.is_empty() {
        wanted = SECTIONS.map(|(name, _)| name.to_string()).into();
    }
    let mut runs = Vec::new();
    for argument in &wanted {
        let (name, filter) =
            argument.split_once(':').map_or((&**argument, None), |(name, text)| (name, Some(text)));
        let Some(section) = SECTIONS.into_iter().find(|(known, _)| *known == name) else {
            eprintln!("there is no section `{name}`; the sections are {:?}", SECTIONS.map(|(name, _)| name));
            return ExitCode::FAILURE;
        };
        runs.push((section, filter.map(String::from)));
    }

    // SAFETY: no other thread has started.
    unsafe { std::env::set_var("FUSEMAT_CACHE_DIR", cache()) };
    forget_tuning();
    data::reuse_memory();
    let mut outcome = ExitCode::SUCCESS;
    for ((name, section), filter) in runs {
        let (start, mut part) = (Instant::now(), Part::new(name, filter));
        println!("\n### {name}");
        match section(&mut part).and_then(|()| part.publish().map_err(|fault| fault.to_string())) {
            Ok(()) => eprintln!("`{name}` took {} s", start.elapsed().as_secs()),
            Err(fault) => {
                eprintln!("`{name}` keeps its old figures: {fault}");
                outcome = ExitCode::FAILURE;
            }
        }
    }
    outcome
}
