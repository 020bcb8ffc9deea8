//! Programs as formulas, for plans and for the headers of kernels.

use super::{Binary, Course, Id, Loop, Op, Program};

/// A subformula longer than this gets a name and a line of its own.
const LINE: usize = 48;
/// The most lines that are spelled out.
const LINES: usize = 60;

/// How tightly a formula binds, which tells whether it needs brackets as an operand.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Loose,
    Sum,
    Product,
    Atom,
}

impl Program {
    /// The name of a term that is not spelled out where it is used.
    pub fn name(&self, id: Id) -> String {
        match (&self[id].label, &self[id].op, self.outputs.iter().position(|output| *output == id)) {
            (Some(label), ..) => label.escape_debug().to_string(),
            (_, Op::Input(input), _) => format!("in{}", input.slot),
            (_, _, Some(position)) => format!("out{position}"),
            _ => format!("t{id}"),
        }
    }

    /// Assignments, in order, for the outputs and for whatever is shared, labelled or long.
    pub fn formulas(&self) -> Vec<String> {
        self.lines(&|id| self.name(id)).into_iter().map(|(_, line)| line).collect()
    }

    /// The same with other names, and with the term that each line assigns.
    pub fn lines(&self, name: &dyn Fn(Id) -> String) -> Vec<(Id, String)> {
        let (uses, mut lines) = (self.uses(), Vec::new());
        let mut spelled: Vec<(String, Binding)> = Vec::new();
        for (id, term) in self.terms.iter().enumerate() {
            if lines.len() == LINES {
                lines.push((id, format!("... and {} more operations", self.terms.len() - id)));
                break;
            }
            let (text, binding) = self.spell(id, &spelled);
            let trivial = term.operands.is_empty() || (term.op == Op::Transpose && text.len() < 8);
            let stands_out =
                term.label.is_some() && !matches!(term.op, Op::Input(_)) || self.outputs.contains(&id);
            if stands_out || text.len() > LINE || (uses[id] > 1 && !trivial) {
                lines.push((id, format!("{} = {text}", name(id))));
                spelled.push((name(id), Binding::Atom));
            } else {
                spelled.push((text, binding));
            }
        }
        lines
    }

    fn spell(&self, id: Id, spelled: &[(String, Binding)]) -> (String, Binding) {
        let (op, operands) = (self[id].op.bare(), &self[id].operands);
        let operand = |k: usize, needs: Binding| match &spelled[operands[k]] {
            (text, binding) if *binding < needs => format!("({text})"),
            (text, _) => text.clone(),
        };
        let call = |name: &str, extra: String| {
            let operands: Vec<&str> = operands.iter().map(|operand| &*spelled[*operand].0).collect();
            (format!("{name}({}{extra})", operands.join(", ")), Binding::Atom)
        };
        let function = |name: &str| call(name, String::new());
        let infix = |symbol: &str, binding, right| {
            (format!("{} {symbol} {}", operand(0, binding), operand(1, right)), binding)
        };
        let atom = |text: String| (text, Binding::Atom);
        match op {
            Op::Input(_) => atom(self.name(id)),
            Op::Constant { slot, .. } => atom(format!("c{slot}")),
            Op::Fill { bits, .. } => atom(format!("{:?}", f64::from_bits(*bits))),
            Op::Iota(_) => atom("iota".into()),
            Op::Eye { .. } => atom("I".into()),
            Op::State { id, index, .. } => atom(format!("loop{id}.{index}")),
            Op::Unary(op) => match op.symbol() {
                Some(symbol) => (format!("{symbol}{}", operand(0, Binding::Atom)), Binding::Product),
                None => function(&op.name()),
            },
            Op::Binary(op) => match (op, op.symbol()) {
                (Binary::Add | Binary::Sub, Some(symbol)) => infix(symbol, Binding::Sum, Binding::Product),
                (Binary::Mul | Binary::Div, Some(symbol)) => infix(symbol, Binding::Product, Binding::Atom),
                (_, Some(symbol)) => (infix(symbol, Binding::Sum, Binding::Sum).0, Binding::Loose),
                (_, None) => function(&op.name()),
            },
            Op::Product => {
                (format!("{} @ {}", operand(0, Binding::Atom), operand(1, Binding::Atom)), Binding::Product)
            }
            Op::Transpose => atom(format!("{}'", operand(0, Binding::Atom))),
            Op::Slice { row, col, rows, cols } => {
                atom(format!("{}[{row}..{}, {col}..{}]", operand(0, Binding::Atom), row + rows, col + cols))
            }
            Op::AtStep { id } => atom(format!("{}[step{id}]", operand(0, Binding::Atom))),
            Op::Stacked { index, .. } => atom(format!("{}.emitted{index}", operand(0, Binding::Atom))),
            Op::Project { index, .. } | Op::Final { index, .. } => {
                atom(format!("{}.{index}", operand(0, Binding::Atom)))
            }
            Op::Cast(ty) => function(ty.name()),
            Op::Assume(structure) => call("assume", format!(", {structure:?}")),
            Op::Diagonal(k) => call("diagonal", format!(", {k}")),
            Op::FromDiagonal(k) => call("from_diagonal", format!(", {k}")),
            Op::Reduce(Binary::Add) => function("sum"),
            Op::Reduce(op) => function(&format!("{}_of", op.name())),
            Op::Factor(method) => function(method.name()),
            Op::Solve { transposed: true, .. } => function("solve_transposed"),
            Op::LeastSquares { transposed: true } => function("least_norm"),
            Op::Part(method, index) => {
                atom(format!("{}.{}", operand(0, Binding::Atom), method.part_names()[*index]))
            }
            Op::Routine(routine) => function(routine.name()),
            Op::Loop(Loop { id, steps, course, .. }) => {
                let backward = if *course == Course::Backward { ", backward" } else { "" };
                call(&format!("loop{id}"), format!("; {steps} steps{backward}"))
            }
            _ => function(&op.name()),
        }
    }
}

impl Op {
    /// The variant's name in snake case.
    pub fn name(&self) -> String {
        let variant = format!("{self:?}");
        let letters = variant.chars().take_while(char::is_ascii_alphanumeric);
        let snake =
            |c: char| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]);
        letters.flat_map(snake).skip(1).collect()
    }
}
