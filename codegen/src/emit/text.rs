//! What printers share: distinct names, indentation, literals and comments.

use std::collections::{HashMap, HashSet};

use crate::ir::loops::Function;
use crate::ir::{Atom, Index, Ty};

/// A distinct identifier for everything that a function names.
pub(super) struct Names {
    pub memories: Vec<String>,
    pub sizes: Vec<String>,
    pub counters: Vec<String>,
    pub vars: Vec<String>,
}

impl Names {
    pub fn new(function: &Function, reserved: &[&str]) -> Names {
        let mut taken: HashSet<String> = reserved.iter().map(|name| name.to_string()).collect();
        let mut uses: HashMap<String, usize> = HashMap::new();
        let mut distinct = |name: &String| loop {
            let count = uses.entry(name.clone()).or_default();
            *count += 1;
            let candidate = if *count == 1 { name.clone() } else { format!("{name}_{count}") };
            if taken.insert(candidate.clone()) {
                break candidate;
            }
        };
        Names {
            memories: function.memories.iter().map(|memory| distinct(&memory.name)).collect(),
            sizes: function.signature.sizes.iter().map(&mut distinct).collect(),
            counters: function.counters.iter().map(&mut distinct).collect(),
            vars: function.vars.iter().map(&mut distinct).collect(),
        }
    }

    pub fn index(&self, index: &Index) -> String {
        index.spell(&|atom| match atom {
            Atom::Counter(counter) => self.counters[counter.0].clone(),
            Atom::Size(position) => self.sizes[*position].clone(),
            _ => unreachable!("only counters and sizes have names"),
        })
    }
}

/// Indented lines.
#[derive(Default)]
pub(super) struct Text {
    pub text: String,
    depth: usize,
}

impl Text {
    /// Appends a line. Braces at its ends open and close a level of indentation.
    pub fn line(&mut self, line: impl AsRef<str>) {
        let line = line.as_ref();
        self.depth -= usize::from(line.starts_with('}'));
        if !line.is_empty() {
            self.text.extend(std::iter::repeat_n("    ", self.depth));
        }
        self.text.extend([line, "\n"]);
        self.depth += usize::from(line.ends_with('{') && !line.starts_with("//"));
    }

    /// Appends a comment. Users' labels end up here, so nothing in `remark` may end or continue the line:
    /// that rules out line breaks, backslashes and trigraphs.
    pub fn comment(&mut self, remark: &str) {
        let safe = |c: char| if c == ' ' || c.is_ascii_graphic() && !"\\?".contains(c) { c } else { '_' };
        self.line(format!("// {}", remark.chars().map(safe).collect::<String>()).trim_end());
    }
}

/// A finite number, with the fewest digits that give it back.
pub(super) fn number(ty: Ty, value: f64) -> String {
    match ty {
        Ty::F64 => format!("{value:?}"),
        Ty::F32 => format!("{:?}f", value as f32),
        Ty::Bool | Ty::Int | Ty::Status => format!("{value}"),
        Ty::C32 | Ty::C64 => unreachable!("complex numbers have become pairs"),
    }
}
