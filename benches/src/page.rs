//! A section's part of the book's page: its tables and plots, which replace what stands between its markers.

use std::error::Error;
use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::plot::Plot;

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../book/src/manual");

/// The speed-up of a contender that is 10% behind.
pub const WITHIN_A_TENTH: f64 = 1.0 / 1.1;

/// A time within this factor of the floor meets any speed-up.
const NEAR_THE_FLOOR: f64 = 1.25;

/// Markdown, which is printed as it grows.
pub struct Part {
    section: &'static str,
    filter: Option<String>,
    text: String,
    plots: Vec<(String, String)>,
    met: usize,
    missed: usize,
}

/// A number with three digits or more.
pub fn digits(value: f64) -> String {
    format!("{value:.*}", (2 - value.log10().floor() as i32).clamp(0, 4) as usize)
}

/// A time in the unit that suits it.
pub fn duration(seconds: f64) -> String {
    match seconds {
        ..1e-6 => format!("{}\u{a0}ns", digits(seconds * 1e9)),
        ..1e-3 => format!("{}\u{a0}µs", digits(seconds * 1e6)),
        _ => format!("{}\u{a0}ms", digits(seconds * 1e3)),
    }
}

impl Part {
    pub fn new(section: &'static str, filter: Option<String>) -> Part {
        Part { section, filter, text: String::new(), plots: Vec::new(), met: 0, missed: 0 }
    }

    /// Whether the row of this name is to be run.
    pub fn wants(&self, name: &str) -> bool {
        self.filter
            .as_ref()
            .is_none_or(|filter| filter.split('|').any(|text| format!("{name}.").contains(text)))
    }

    pub fn line(&mut self, line: impl Display) {
        println!("{line}");
        self.text += &format!("{line}\n");
    }

    /// Starts a table whose first column holds names, and whose others hold figures.
    pub fn table(&mut self, columns: &[&str]) {
        self.line(format!("\n| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1)));
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.line(format!("| {} |", cells.into_iter().collect::<Vec<_>>().join(" | ")));
    }

    /// A target, with whether it is met.
    pub fn verdict(&mut self, target: impl Display, met: bool) -> String {
        *if met { &mut self.met } else { &mut self.missed } += 1;
        format!("{target}, {}", if met { "met" } else { "**missed**" })
    }

    /// The cells of a speed-up and of its target, if it has one.
    pub fn speedup(&mut self, speedup: f64, target: Option<f64>) -> [String; 2] {
        let verdict =
            |target: f64| self.verdict(format!("{}×", (target * 100.0).round() / 100.0), speedup >= target);
        [format!("{speedup:.2}×"), target.map(verdict).unwrap_or_default()]
    }

    /// The same, for a time that is so many times its floor.
    pub fn speedup_or_floor(&mut self, speedup: f64, target: Option<f64>, floors: f64) -> [String; 2] {
        let Some(target) = target.filter(|target| speedup < *target && floors <= NEAR_THE_FLOOR) else {
            return self.speedup(speedup, target);
        };
        let verdict = self.verdict(format!("{}× or the floor", (target * 100.0).round() / 100.0), true);
        [format!("{speedup:.2}×"), verdict]
    }

    pub fn plot(&mut self, name: &str, plot: &Plot) {
        if let Some(svg) = plot.to_svg() {
            self.line(format!("\n![{}](benchmarks/{name}.svg)", plot.title));
            self.plots.push((format!("{name}.svg"), svg));
        }
    }

    /// Writes the part into the book, unless only some of its rows were run.
    pub fn publish(mut self) -> Result<(), Box<dyn Error>> {
        let (met, all) = (self.met, self.met + self.missed);
        let tally = if all > 0 { format!("Targets met: {met} of {all}. ") } else { String::new() };
        self.line(format!("\n{tally}From `cargo run --release -- {}`, on {}.", self.section, machine()));
        if self.filter.is_some() {
            return Ok(());
        }
        let (path, plots) = (Path::new(MANUAL).join("benchmarks.md"), Path::new(MANUAL).join("benchmarks"));
        let page = fs::read_to_string(&path)?;
        let [begin, end] = ["begin", "end"].map(|word| format!("<!-- {word} {} -->\n", self.section));
        let unmarked = || format!("{} lacks the markers of `{}`", path.display(), self.section);
        let (before, rest) = page.split_once(&begin).ok_or_else(unmarked)?;
        let (_, after) = rest.split_once(&end).ok_or_else(unmarked)?;
        fs::create_dir_all(&plots)?;
        self.plots.iter().try_for_each(|(name, svg)| fs::write(plots.join(name), svg))?;
        Ok(fs::write(&path, format!("{before}{begin}{}\n{end}{after}", self.text))?)
    }
}

fn machine() -> String {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let version = |program: &str| {
        let output = Command::new("sh").args(["-c", &format!("{program} --version")]).output();
        let printed = output.map(|output| output.stdout).unwrap_or_default();
        String::from_utf8_lossy(&printed).lines().next().unwrap_or("no compiler").to_string()
    };
    let (threads, model) =
        (rayon::current_num_threads(), model.map_or(std::env::consts::ARCH, |(_, name)| name));
    format!("{threads} threads of {model}, with {} and {}", version("${CC:-cc}"), version("rustc"))
}
