//! The report, as text and as JSON. The text ends with what matters most, since only its end may be seen.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value, json};

use crate::machine;
use crate::record::{COPY, OURS, Record};
use crate::step::{Outcome, Step};

/// The part whose output is shown whole.
pub const CHEMISTRY: &str = "chemistry";
const MOST_FAULTS: usize = 15;
const MOST_FAULT_CHARS: usize = 400;

/// Each with its exit status.
#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Passed = 0,
    Failed = 1,
    Incomplete = 2,
}

pub struct Report {
    pub commit: String,
    pub is_rehearsal: bool,
    /// The names of the rows, in the order in which they are shown.
    pub rows: Vec<String>,
    pub steps: Vec<Step>,
    pub has_ended: bool,
}

fn ratio(x: Option<f64>, y: Option<f64>) -> Option<f64> {
    Some(x? / y?)
}

impl Report {
    /// What is missing is listed, and is no failure.
    pub fn verdict(&self) -> Verdict {
        if self.count(None, &[Outcome::Failed, Outcome::Hung]) > 0 {
            Verdict::Failed
        } else if self.count(None, &[Outcome::CutOff, Outcome::NotStarted]) > 0 || !self.has_ended {
            Verdict::Incomplete
        } else {
            Verdict::Passed
        }
    }

    fn count(&self, part: Option<&str>, outcomes: &[Outcome]) -> usize {
        let steps = self.steps.iter().filter(|step| part.is_none_or(|part| step.part == part));
        steps.filter(|step| outcomes.contains(&step.outcome)).count()
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        self.steps.iter().flat_map(|step| &step.records)
    }

    fn output(&self, part: &str) -> &str {
        self.steps.iter().find(|step| step.part == part).map_or("", |step| &step.output)
    }

    fn missing(&self) -> BTreeSet<&str> {
        self.steps.iter().flat_map(|step| &step.missing).map(String::as_str).collect()
    }

    pub fn figures(&self) -> Value {
        let mechanism = |line: &str| {
            let mut words = line.split_whitespace();
            let name = words.next()?;
            let numbers: Vec<f64> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
            let [order, systems, kernels, ratio, scaled_ratio, difference] = numbers[..] else { return None };
            Some(json!({
                "mechanism": name, "order": order, "systems": systems, "kernels": kernels,
                "ratio": ratio, "scaled_ratio": scaled_ratio, "difference": difference,
            }))
        };
        let record = |Record { row, contender, systems, bytes, seconds, joules, note }: &Record| {
            json!({
                "row": row, "contender": contender, "systems": systems, "compulsory_bytes": bytes,
                "seconds": seconds, "joules": joules, "note": note,
            })
        };
        let step = |step: &Step| {
            json!({
                "part": step.part, "name": step.name, "outcome": format!("{:?}", step.outcome),
                "seconds": step.time.as_secs_f64(), "faults": step.faults,
            })
        };
        json!({
            "commit": self.commit,
            "rehearsal": self.is_rehearsal,
            "verdict": format!("{:?}", self.verdict()),
            "machine": Vec::from_iter(self.output(machine::JOB).lines()),
            "missing": self.missing(),
            "chemistry": Vec::from_iter(self.output(CHEMISTRY).lines().filter_map(mechanism)),
            "records": Vec::from_iter(self.records().map(record)),
            "steps": Vec::from_iter(self.steps.iter().map(step)),
        })
    }

    /// A line for each row: the figures of its first contender, and the others against that.
    fn write_rows(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n## Rows\n")?;
        writeln!(
            f,
            "| Row | ms | ns a system | GB/s | Of copy | µJ a system | Times over {OURS}'s, and notes |"
        )?;
        writeln!(f, "|---|--:|--:|--:|--:|--:|---|")?;
        let copy = self.records().find(|record| record.row == COPY);
        let copy = copy.and_then(|copy| ratio(copy.bytes, copy.seconds));
        for row in &self.rows {
            let records: Vec<_> = self.records().filter(|record| record.row == *row).collect();
            if records.is_empty() {
                continue;
            }
            let ours = records.iter().find(|record| record.contender == OURS || row == COPY);
            let Record { systems, bytes, seconds, joules, .. } = ours.copied().cloned().unwrap_or_default();
            let figures = [
                (seconds, 1e3, 3, ""),
                (ratio(seconds, systems), 1e9, 2, ""),
                (ratio(bytes, seconds), 1e-9, 0, ""),
                (ratio(ratio(bytes, seconds), copy), 100.0, 0, "%"),
                (ratio(joules, systems), 1e6, 3, ""),
            ]
            .map(|(figure, scale, places, unit)| {
                figure.map_or(String::new(), |x| format!("{:.places$}{unit}", x * scale))
            });
            let remark = |Record { contender, note, seconds: own, .. }: &Record| match (own, seconds) {
                (None, _) => Some(format!("{contender}: {}", note.split(':').next().unwrap_or_default())),
                _ if contender == OURS || row == COPY => None,
                (Some(own), Some(seconds)) => Some(format!("{contender} {:.2}×", own / seconds)),
                (Some(own), None) => Some(format!("{contender} {:.3} ms", own * 1e3)),
            };
            let remarks: Vec<_> = records.iter().copied().filter_map(remark).collect();
            writeln!(f, "| {row} | {} | {} |", figures.join(" | "), remarks.join("; "))?;
        }
        Ok(())
    }

    fn write_parts(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Outcome::*;
        writeln!(f, "\n## Steps\n\n| Part | Passed | Failed | Hung | Cut off | Not started | Missing |")?;
        writeln!(f, "|---|--:|--:|--:|--:|--:|--:|")?;
        let mut parts: Vec<_> = self.steps.iter().map(|step| step.part).collect();
        parts.dedup();
        for part in parts {
            let counts = [Passed, Failed, Hung, CutOff, NotStarted, Missing]
                .map(|outcome| self.count(Some(part), &[outcome]).to_string());
            writeln!(f, "| {part} | {} |", counts.join(" | "))?;
        }
        Ok(())
    }

    fn faults(&self) -> Vec<String> {
        let of = |step: &Step| {
            let line = |fault: &String| {
                let fault: String = fault.replace('\n', " ").chars().take(MOST_FAULT_CHARS).collect();
                format!("{}, {}: {fault}", step.part, step.name)
            };
            step.faults.iter().map(line).collect::<Vec<_>>()
        };
        self.steps.iter().flat_map(of).collect()
    }
}

fn write_list(f: &mut fmt::Formatter<'_>, title: &str, items: &[impl fmt::Display]) -> fmt::Result {
    if !items.is_empty() {
        writeln!(f, "\n## {title}\n")?;
    }
    items.iter().take(MOST_FAULTS).try_for_each(|item| writeln!(f, "- {item}"))?;
    if items.len() > MOST_FAULTS {
        writeln!(f, "- {} more, in figures.json", items.len() - MOST_FAULTS)?;
    }
    Ok(())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (title, method) = match self.is_rehearsal {
            true => (
                "rehearsal",
                "This ran on the simulator, with the Python peers on the CPU. Nothing was timed.",
            ),
            false => (
                "report",
                "Each time is a median, with the data resident, of a contender whose answer was checked.",
            ),
        };
        writeln!(f, "# fusemat GPU {title}\n\n{method}\n\nCommit: {}", self.commit)?;
        if self.records().next().is_some() {
            self.write_rows(f)?;
        }
        for (title, part) in [("Machine", machine::JOB), ("Chemistry", CHEMISTRY)] {
            if !self.output(part).is_empty() {
                writeln!(f, "\n## {title}\n\n```text\n{}\n```", self.output(part).trim_end())?;
            }
        }
        self.write_parts(f)?;
        let cut_off = self.steps.iter().filter(|step| step.outcome == Outcome::CutOff);
        write_list(
            f,
            "Cut off",
            &Vec::from_iter(cut_off.map(|step| format!("{}, {}", step.part, step.name))),
        )?;
        write_list(f, "Missing", &Vec::from_iter(self.missing()))?;
        write_list(f, "Failures", &self.faults())?;
        let verdict = match self.verdict() {
            Verdict::Passed if self.missing().is_empty() => "PASSED",
            Verdict::Passed => "PASSED, without what is missing",
            Verdict::Failed => "FAILED",
            Verdict::Incomplete if self.has_ended => "INCOMPLETE: nothing failed, and time ran out",
            Verdict::Incomplete => "INCOMPLETE: the run has not ended",
        };
        writeln!(f, "\n**{verdict}**")
    }
}
