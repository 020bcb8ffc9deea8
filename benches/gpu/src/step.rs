//! One program that was run, and what its output and its ending amount to.

use std::time::Duration;

use crate::child::Ending;
use crate::record::{FAILED, MISSING, NOT_STARTED, Record};

/// Starts each line of compute-sanitizer, which can report an error and still exit with 0.
const SANITIZER: &str = "=========";
/// What it says of a clean run, and of a test that used no GPU.
const HARMLESS: [&str; 4] = [
    "COMPUTE-SANITIZER",
    "ERROR SUMMARY: 0 errors",
    "RACECHECK SUMMARY: 0 hazards",
    "Target application terminated before first instrumented API call",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed,
    Hung,
    /// Time ran out while it was running.
    CutOff,
    NotStarted,
    /// Its program is not installed.
    Missing,
}

pub struct Step {
    pub part: &'static str,
    pub name: String,
    pub outcome: Outcome,
    pub time: Duration,
    pub output: String,
    /// What went wrong, a line for each.
    pub faults: Vec<String>,
    /// What it needed and did not find.
    pub missing: Vec<String>,
    pub records: Vec<Record>,
}

impl Step {
    pub fn not_started(part: &'static str, name: String) -> Step {
        let (outcome, time, output) = (Outcome::NotStarted, Duration::ZERO, String::new());
        Step { part, name, outcome, time, output, faults: vec![], missing: vec![], records: vec![] }
    }

    pub fn lacking(self, program: &str) -> Step {
        Step { outcome: Outcome::Missing, missing: vec![format!("needs {program}")], ..self }
    }

    /// The step once it has run. To pass, it must exit with 0, and print `proof` and no fault.
    pub fn ended(self, ending: Ending, output: String, proof: &str, time: Duration) -> Step {
        let records: Vec<_> = output.lines().filter_map(Record::parse).collect();
        let notes = || records.iter().map(|record| record.note.as_str());
        let missing = output.lines().chain(notes()).filter_map(|line| line.strip_prefix(MISSING));
        let wrong = records.iter().filter(|record| record.note.starts_with(FAILED));
        let mut faults: Vec<_> = (sanitizer_message(&output).into_iter().chain(panic_message(&output)))
            .chain(wrong.map(|record| format!("{} on {}: {}", record.contender, record.row, record.note)))
            .collect();

        let outcome = match ending {
            Ending::Hung(patience) => {
                faults.insert(0, format!("HUNG: it printed nothing for {} s", patience.as_secs()));
                Outcome::Hung
            }
            Ending::Exited(status) if !status.success() || !output.contains(proof) => {
                if faults.is_empty() {
                    let last = output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
                    let error = output.split_once("Error: ").map_or(last, |(_, error)| error);
                    faults.push(format!("{status}, after: {error}"));
                }
                Outcome::Failed
            }
            Ending::Exited(_) => {
                // A test that passes may have caught a panic.
                faults.retain(|fault| Some(fault) != panic_message(&output).as_ref());
                let is_whole = notes().all(|note| note != NOT_STARTED);
                match (faults.is_empty(), is_whole) {
                    (false, _) => Outcome::Failed,
                    (true, false) => Outcome::CutOff,
                    (true, true) => Outcome::Passed,
                }
            }
            Ending::CutOff if faults.is_empty() => Outcome::CutOff,
            Ending::CutOff => Outcome::Failed,
        };
        let missing = missing.map(String::from).collect();
        Step { outcome, time, output, faults, missing, records, ..self }
    }
}

/// The start of the sanitizer's first complaint.
fn sanitizer_message(output: &str) -> Option<String> {
    let said = output.lines().filter_map(|line| Some(line.split_once(SANITIZER)?.1.trim_matches([' ', '='])));
    let is_complaint =
        |line: &&str| !line.is_empty() && !HARMLESS.iter().any(|start| line.starts_with(start));
    let lines: Vec<_> = said.filter(is_complaint).take(2).collect();
    (!lines.is_empty()).then(|| format!("the sanitizer says: {}", lines.join(" ")))
}

/// The place and the first line of the first panic.
fn panic_message(output: &str) -> Option<String> {
    let (_, panic) = output.split_once(" panicked at ")?;
    Some(format!("panicked at {}", panic.lines().take(2).collect::<Vec<_>>().join(" ")))
}
