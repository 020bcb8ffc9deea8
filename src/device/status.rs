//! Which systems failed, and why.

use std::fmt;

use smallvec::SmallVec;

use crate::{Error, ErrorKind, FailureKind, Result};

/// The failures of one evaluation.
#[derive(Clone, Default)]
pub struct Status {
    /// Only the outputs that have a failure.
    reports: Vec<Report>,
}

#[derive(Clone)]
struct Report {
    output: usize,
    batch: Vec<usize>,
    /// A byte for each system.
    codes: Vec<u8>,
}

/// One system of one output that has no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    output: usize,
    index: SmallVec<[usize; 2]>,
    kind: FailureKind,
}

impl Status {
    /// Each output comes with its codes, if any of its systems has failed. `batch` gives an output's batch axes.
    pub(super) fn new(
        batch: impl Fn(usize) -> Vec<usize>,
        codes: impl Iterator<Item = Result<Option<Vec<u8>>>>,
    ) -> Result<Status> {
        let mut reports = Vec::new();
        for (output, codes) in codes.enumerate() {
            reports.extend(codes?.map(|codes| Report { output, batch: batch(output), codes }));
        }
        Ok(Status { reports })
    }

    /// Whether every system has its answer.
    pub fn is_ok(&self) -> bool {
        self.reports.is_empty()
    }

    /// The failures, output by output and then in row-major order.
    pub fn failures(&self) -> impl Iterator<Item = Failure> + '_ {
        self.reports.iter().flat_map(|report| {
            report.codes.iter().enumerate().filter_map(|(mut system, code)| {
                let kind = FailureKind::from_code(*code)?;
                let mut index = SmallVec::from_slice(&report.batch);
                for coordinate in index.iter_mut().rev() {
                    (*coordinate, system) = (system % *coordinate, system / *coordinate);
                }
                Some(Failure { output: report.output, index, kind })
            })
        })
    }

    /// An error if any system has failed, which names the `partial` call that would go on.
    pub(super) fn into_result(self, partial: &str) -> Result<()> {
        match self.is_ok() {
            true => Ok(()),
            false => Err(Error::new(
                ErrorKind::Failed,
                format!("{self}; `{partial}` gives the other systems' answers"),
            )),
        }
    }
}

impl Failure {
    /// Which output, counted from 0.
    pub fn output(&self) -> usize {
        self.output
    }

    /// The system's position in that output's batch axes.
    pub fn index(&self) -> &[usize] {
        &self.index
    }

    /// The earliest cause.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "system {:?} of output {} is {}", self.index, self.output, self.kind)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.reports.iter().flat_map(|report| &report.codes).filter(|code| **code != 0).count();
        match self.failures().next() {
            None => write!(f, "no system failed"),
            Some(only) if count == 1 => write!(f, "1 failure: {only}"),
            Some(first) => write!(f, "{count} failures, of which the first: {first}"),
        }
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Status({self})")
    }
}
