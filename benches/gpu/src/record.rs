//! What a worker or `peers.py` prints for the report.

use std::fmt;

/// The contender that the others are compared with.
pub const OURS: &str = "fusemat";
/// The row whose bandwidth the others are compared with.
pub const COPY: &str = "copy on the GPU";
/// Starts the note of a record that makes the whole run fail.
pub const FAILED: &str = "FAILED";
/// Starts a line or a note that names something which the machine lacks.
pub const MISSING: &str = "missing: ";
/// The note of a record for which no time was left.
pub const NOT_STARTED: &str = "not started";

/// One contender on one row. Workers and `peers.py` print it as `record` and its fields, between tabs.
#[derive(Clone, Default)]
pub struct Record {
    pub row: String,
    pub contender: String,
    pub systems: Option<f64>,
    /// The compulsory traffic.
    pub bytes: Option<f64>,
    /// For the whole batch, as are the joules.
    pub seconds: Option<f64>,
    pub joules: Option<f64>,
    pub note: String,
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = [self.systems, self.bytes, self.seconds, self.joules];
        let numbers = numbers.map(|number| number.map_or(String::new(), |number| number.to_string()));
        let note = self.note.replace(['\t', '\n'], " ");
        write!(f, "record\t{}\t{}\t{}\t{note}", self.row, self.contender, numbers.join("\t"))
    }
}

impl Record {
    pub fn parse(line: &str) -> Option<Record> {
        let ["record", row, contender, systems, bytes, seconds, joules, note] =
            line.split('\t').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let [systems, bytes, seconds, joules] =
            [systems, bytes, seconds, joules].map(|number| number.parse().ok());
        Some(Record {
            row: row.into(),
            contender: contender.into(),
            systems,
            bytes,
            seconds,
            joules,
            note: note.into(),
        })
    }
}
