//! A plan as text.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use fusemat_codegen::Target;

use super::launched::{Cost, metric};
use super::{Options, Plan, Schedules, plan};
use crate::graph::{Facts, Id, Op, Size};

/// The most kernels and inputs that are listed.
const LISTED: usize = 64;

fn section(f: &mut fmt::Formatter<'_>, title: &str, lines: impl IntoIterator<Item = String>) -> fmt::Result {
    let mut lines = lines.into_iter().peekable();
    if lines.peek().is_some() {
        writeln!(f, "\n{title}")?;
    }
    lines.try_for_each(|line| writeln!(f, "  {line}"))
}

impl Plan {
    /// Whether it has a loop that may stop early, whose most steps say little of its cost.
    fn is_open_ended(&self) -> bool {
        self.blueprint.expanded.loops().any(|(_, own)| own.exits())
    }

    fn least(&self) -> Cost {
        self.kernels().iter().fold(Cost::default(), |sum, kernel| sum.plus(kernel.least))
    }

    pub(super) fn headline(&self) -> String {
        let device = match self.blueprint.options.target {
            Target::Cpu { .. } => "the CPU".into(),
            Target::Cuda { arch } => format!("CUDA sm_{arch}"),
        };
        let (count, cost) = (self.kernels().len(), self.least());
        let caveat =
            if self.is_open_ended() { ", counting one step of each loop that may stop early" } else { "" };
        format!(
            "Plan for {device}: {count} kernel{}, {cost} of memory traffic{caveat}",
            if count == 1 { "" } else { "s" }
        )
    }

    /// A line for each loop that is a sequence of launches, and for each on chip that may stop early.
    pub(super) fn loop_lines(&self) -> Vec<String> {
        let program = &self.blueprint.expanded;
        let launched = self.loops.iter().enumerate().map(|(position, own)| {
            format!(
                "Loop {position}, of kernels {} to {}: {}",
                own.kernels.start,
                own.kernels.end.saturating_sub(1),
                own.describe(program)
            )
        });
        let on_chip = self.kernels().iter().enumerate().flat_map(|(position, kernel)| {
            kernel.program().loops().filter(|(_, own)| own.exits()).map(move |(_, own)| {
                format!(
                    "A loop inside kernel {position}: at most {} steps",
                    Size::of(&[own.steps]).eval(&self.extents)
                )
            })
        });
        launched.chain(on_chip).take(LISTED).collect()
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        self.blueprint.rewritten.notes.iter().cloned().chain(self.densified()).chain(self.kept())
    }

    /// What rewriting has gained. The other plan is made only now, so that evaluation never pays for it.
    pub(super) fn savings(&self) -> impl Iterator<Item = String> {
        let options = Options { rewriting: false, ..self.blueprint.options };
        let written = Plan::new(
            Arc::new(plan(&self.blueprint.written, &[], options, &Schedules::new())),
            self.extents.clone(),
        );
        let line = |(before, after, what, unit): (u64, u64, &str, &str)| {
            let (saved, whole) = (metric(before.abs_diff(after), unit), metric(before, unit));
            match after.cmp(&before) {
                Ordering::Less => format!("{what}: {saved} of the {whole} as written"),
                Ordering::Equal => format!("{what}: none"),
                Ordering::Greater => format!("{what}: none, but {saved} more than the {whole} as written"),
            }
        };
        let (before, after) = (written.least(), self.least());
        let arithmetic = (before.flops, after.flops, "arithmetic", "flop");
        [arithmetic, (before.bytes, after.bytes, "memory traffic", "B")].into_iter().map(line)
    }

    /// A note for each sparse matrix that is written out in full.
    fn densified(&self) -> impl Iterator<Item = String> {
        let program = &self.blueprint.expanded;
        program.terms.iter().filter_map(|term| {
            let Op::SparseProduct { .. } = term.op else { return None };
            let (core, by) = (term.ty.core, program[term.operands[3]].ty.core);
            (core.cols > 1 && !core.is_compact() && by.is_compact()).then(|| {
                let bytes = metric((core.stored() * core.ty.bytes()) as u64, "B");
                format!("a sparse matrix turns dense, at {bytes} for each system")
            })
        })
    }

    /// The memory of the series that loops leave for later kernels, such as the states of reverse mode.
    fn kept(&self) -> Option<String> {
        let program = &self.blueprint.expanded;
        let is_kept =
            |id: &Id| matches!(program[*id].op, Op::Stacked { .. }) && !program.outputs.contains(id);
        let series =
            (0..program.terms.len()).filter(is_kept).map(|id| program[id].ty.bytes().eval(&self.extents));
        let bytes = series.reduce(i64::saturating_add)?;
        Some(format!("Loops keep {} of their steps in memory, for later kernels.", metric(bytes as u64, "B")))
    }

    /// What has been proved of the outputs that are matrices.
    fn known_of_outputs(&self) -> impl Iterator<Item = String> {
        let written = &self.blueprint.written;
        let line = |(position, (id, facts)): (usize, (&Id, &Facts))| {
            let (term, words) = (&written[*id], facts.words(written[*id].ty.core.ty));
            let name = if term.label.is_some() { written.name(*id) } else { format!("out{position}") };
            (term.ty.core.cols > 1 && !words.is_empty()).then(|| format!("{name} is {}", words.join(" and ")))
        };
        written.outputs.iter().zip(&self.blueprint.rewritten.facts).enumerate().filter_map(line)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (written, rewritten) = (&self.blueprint.written, &self.blueprint.rewritten);
        let count = self.kernels().len();
        writeln!(f, "{}", self.headline())?;

        let inputs = written.terms.iter().enumerate().filter(|(_, term)| matches!(term.op, Op::Input(_)));
        let inputs = inputs.map(|(id, term)| format!("{}: {}", written.name(id), term.ty));
        let extents = self.extents.iter().enumerate().map(|(id, value)| format!("N{id} = {value}"));
        section(f, "Inputs", inputs.take(LISTED).chain(extents.take(LISTED)))?;
        section(f, "As written", written.formulas())?;
        if !rewritten.applied.is_empty() {
            section(f, "Rewritten", rewritten.program.formulas())?;
            section(
                f,
                "Rules",
                rewritten.applied.iter().map(|applied| format!("{}: {}", applied.rule, applied.because)),
            )?;
            section(f, "Saved", self.savings())?;
        }
        section(f, "Known of the outputs", self.known_of_outputs())?;
        section(f, "Notes", self.notes())?;
        section(f, "Loops", self.loop_lines())?;

        for (position, kernel) in self.kernels().iter().enumerate().take(LISTED) {
            let title = format!("Kernel {position}, {}: {}", kernel.name(), kernel.least);
            let remarks = [
                format!("It fuses {} operations, with {}.", kernel.members.len(), kernel.workers),
                format!("It ends because {}.", kernel.boundary),
            ];
            let code = kernel.generated().map(|generated| &generated.code);
            let tuned = code
                .filter(|code| code.schedule != code.space.default)
                .map(|code| format!("It is tuned: {}.", code.schedule.changes_from(&code.space.default)));
            section(f, &title, kernel.program().formulas().into_iter().chain(remarks).chain(tuned))?;
        }
        if count > LISTED {
            writeln!(f, "\n... and {} more kernels", count - LISTED)?;
        }
        Ok(())
    }
}
