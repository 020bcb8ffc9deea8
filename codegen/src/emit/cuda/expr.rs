//! Expressions, with only the parentheses that they need.

use super::{Printer, held, helpers};
use crate::emit::text::number;
use crate::ir::loops::{Expr, GpuExpr, Kind};
use crate::ir::{Atom, Binary, Index, Ty, Unary};

/// How tightly an expression binds, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Select,
    Logic,
    Comparison,
    Sum,
    Product,
    Prefix,
    Primary,
}

impl Printer<'_> {
    pub(super) fn expr(&self, expr: &Expr) -> String {
        self.spell(expr).0
    }

    pub(super) fn element(&self, memory: usize, at: &Index) -> String {
        format!("{}[{}]", self.scope.memories[memory], self.index(at))
    }

    pub(super) fn index(&self, index: &Index) -> String {
        let (scope, widen) = (&self.scope, self.scope.overflows(index));
        let text = index.spell(&|atom| match atom {
            Atom::Counter(c) if widen && scope.is_small(*c) => format!("(long long){}", scope.counters[c.0]),
            Atom::Counter(c) => scope.counters[c.0].clone(),
            Atom::Size(position) => scope.sizes[*position].clone(),
            _ => unreachable!("only counters and sizes have names"),
        });
        for (name, symbol) in [("imin", '<'), ("imax", '>')] {
            if text.contains(&format!("{name}(")) {
                let body = format!("{{ return a {symbol} b ? a : b; }}");
                self.need(format!(
                    "template <class A, class B> __device__ inline auto {name}(A a, B b) {body}"
                ));
            }
        }
        text
    }

    pub(super) fn need(&self, helper: String) {
        self.helpers.borrow_mut().insert(helper);
    }

    /// An operand that binds at least as tightly as `level`.
    fn operand(&self, expr: &Expr, level: Level) -> String {
        match self.spell(expr) {
            (text, own) if own < level => format!("({text})"),
            (text, _) => text,
        }
    }

    fn spell(&self, expr: &Expr) -> (String, Level) {
        let ty = expr.ty.ty;
        match &expr.kind {
            Kind::Literal(value) => (
                self.literal(ty, *value),
                if value.is_sign_negative() { Level::Prefix } else { Level::Primary },
            ),
            Kind::Constant(position) if ty == Ty::F64 => {
                (self.scope.constants[*position].clone(), Level::Primary)
            }
            Kind::Constant(position) => {
                (format!("({}){}", held(ty), self.scope.constants[*position]), Level::Prefix)
            }
            Kind::Var(var) => (self.scope.vars[var.id].clone(), Level::Primary),
            Kind::Index(index) if self.scope.limit(index).is_some() => (self.index(index), Level::Sum),
            Kind::Index(index) => (format!("int({})", self.index(index)), Level::Primary),
            Kind::Holds(tests) => (self.tests(tests), Level::Logic),
            Kind::Load { memory, at } => (self.element(*memory, at), Level::Primary),
            Kind::Unary(op, x) => match (op.symbol(), op) {
                (Some(symbol), _) => (format!("{symbol}{}", self.operand(x, Level::Primary)), Level::Prefix),
                (_, Unary::Abs) => self.math("fabs", ty, [&**x]),
                (_, Unary::Normaliser) => self.normaliser(x),
                (_, Unary::Ln) => self.math("log", ty, [&**x]),
                _ => self.math(&op.name(), ty, [&**x]),
            },
            Kind::Binary(op, sides) => self.binary(*op, sides),
            Kind::MulAdd(parts) => self.math("fma", ty, &**parts),
            Kind::Select(parts) => {
                let [mask, x, y] = parts.each_ref().map(|part| self.operand(part, Level::Logic));
                (format!("{mask} ? {x} : {y}"), Level::Select)
            }
            Kind::Cast(x) => (format!("({}){}", held(ty), self.operand(x, Level::Prefix)), Level::Prefix),
            Kind::Gpu(expr) => (self.gpu_expr(expr), Level::Primary),
            _ => unreachable!("a GPU thread has no vectors"),
        }
    }

    fn gpu_expr(&self, expr: &GpuExpr) -> String {
        let in_warp = |function: &str, value: &Expr, rest: String| {
            self.need(helpers::ALL_LANES.into());
            format!("{function}(ALL_LANES, {}{rest})", self.expr(value))
        };
        match expr {
            GpuExpr::Thread => "threadIdx.x".into(),
            GpuExpr::ThreadAnew => {
                self.need(helpers::THREAD_NUMBER.into());
                "thread_number()".into()
            }
            GpuExpr::Shuffle { value_and_lane, width } => in_warp(
                "__shfl_sync",
                &value_and_lane[0],
                format!(", {}, {width}", self.expr(&value_and_lane[1])),
            ),
            GpuExpr::ShuffleXor(value, distance) => {
                in_warp("__shfl_xor_sync", value, format!(", {}", self.scope.counters[distance.0]))
            }
            GpuExpr::PivotRank(search, first) => {
                self.need(helpers::ALL_LANES.into());
                self.need(helpers::pivot_rank(*search));
                let name = |memory: usize| self.scope.memories[memory].clone();
                let arguments = search
                    .lists
                    .map(name)
                    .into_iter()
                    .chain([self.expr(first)])
                    .chain(search.mailbox.map(name));
                format!("pivot_rank<{}>({})", search.bits, arguments.collect::<Vec<_>>().join(", "))
            }
            GpuExpr::Reciprocal(x) => {
                self.need(helpers::reciprocal(x.ty.ty));
                format!("reciprocal({})", self.expr(x))
            }
            GpuExpr::AnyInWarp(vote) => in_warp("__any_sync", vote, String::new()),
            GpuExpr::AnyInBlock(vote) => format!("__syncthreads_or({})", self.expr(vote)),
        }
    }

    fn literal(&self, ty: Ty, value: f64) -> String {
        let sign = if value < 0.0 { "-" } else { "" };
        match ty {
            Ty::Bool => (value != 0.0).to_string(),
            _ if value.is_finite() => number(ty, value),
            Ty::Int | Ty::Status => format!("{sign}{}", i32::MAX),
            _ => {
                let (name, bits) = match (value.is_nan(), ty) {
                    (true, Ty::F32) => ("NAN_F32", "__int_as_float(0x7fc00000)"),
                    (true, _) => ("NAN_F64", "__longlong_as_double(0x7ff8000000000000)"),
                    (false, Ty::F32) => ("INF_F32", "__int_as_float(0x7f800000)"),
                    (false, _) => ("INF_F64", "__longlong_as_double(0x7ff0000000000000)"),
                };
                self.need(format!("#define {name} {bits}"));
                format!("{sign}{name}")
            }
        }
    }

    fn call<'e>(&self, name: &str, operands: impl IntoIterator<Item = &'e Expr>) -> (String, Level) {
        let operands: Vec<String> = operands.into_iter().map(|operand| self.expr(operand)).collect();
        (format!("{name}({})", operands.join(", ")), Level::Primary)
    }

    fn math<'e>(&self, name: &str, ty: Ty, operands: impl IntoIterator<Item = &'e Expr>) -> (String, Level) {
        self.call(&format!("{name}{}", if ty == Ty::F32 { "f" } else { "" }), operands)
    }

    fn normaliser(&self, x: &Expr) -> (String, Level) {
        let (real, mask) = (held(x.ty.ty), x.ty.ty.limits().exponent_bits);
        let bits = if x.ty.ty == Ty::F32 { "int" } else { "longlong" };
        let inverted = format!("__{bits}_as_{real}(~__{real}_as_{bits}(x) & {mask:#x})");
        self.need(format!("__device__ inline {real} normaliser({real} x) {{ return {inverted}; }}"));
        self.call("normaliser", [x])
    }

    fn binary(&self, op: Binary, sides: &[Expr; 2]) -> (String, Level) {
        let ty = sides[0].ty.ty;
        let pick = |name: &str, x_wins: &str| {
            let ty = held(ty);
            self.need(format!(
                "__device__ inline {ty} {name}({ty} x, {ty} y) {{ return {x_wins} ? x : y; }}"
            ));
            self.call(name, sides)
        };
        // The right operand binds tighter than the left, since regrouping would change the rounding.
        let (symbol, level, [left, right]) = match (op, op.symbol()) {
            (Binary::Max, _) => return pick("max_nan", "x > y || x != x"),
            (Binary::Min, _) => return pick("min_nan", "x < y || x != x"),
            (Binary::OrElse, _) => return pick("or_else", "x != 0"),
            // Unsigned arithmetic wraps, where signed overflow is undefined.
            (_, Some(symbol)) if op.wraps(ty) => {
                let [x, y] = sides.each_ref().map(|side| self.expr(side));
                return (format!("int(unsigned({x}) {symbol} unsigned({y}))"), Level::Primary);
            }
            (_, None) => return self.math(&op.name(), ty, sides),
            (Binary::And, _) => ("&&", Level::Logic, [Level::Comparison; 2]),
            (Binary::Or, _) => ("||", Level::Logic, [Level::Comparison; 2]),
            (Binary::Add | Binary::Sub, Some(symbol)) => (symbol, Level::Sum, [Level::Sum, Level::Product]),
            (Binary::Mul | Binary::Div, Some(symbol)) => {
                (symbol, Level::Product, [Level::Product, Level::Prefix])
            }
            (_, Some(symbol)) => (symbol, Level::Comparison, [Level::Sum; 2]),
        };
        (format!("{} {symbol} {}", self.operand(&sides[0], left), self.operand(&sides[1], right)), level)
    }

    /// That no index is negative, as comparisons with no minus signs.
    pub(super) fn tests(&self, tests: &[Index]) -> String {
        let comparison = |(position, test): (usize, &Index)| {
            let positive = test.terms().iter().filter(|(_, k)| *k > 0);
            let more = positive.fold(Index::default(), |sum, (atom, k)| sum + Index::from(atom.clone()) * *k);
            let less = &more - test;
            let (left, symbol, right) = match tests.iter().position(|other| *other == test * -1) {
                Some(opposite) if opposite < position => return None,
                Some(_) => (more, "==", less),
                None if more.as_constant().is_some() => {
                    (&less - less.offset(), "<", (test.offset() + 1).into())
                }
                None if less.as_constant().is_some() => (more, ">=", less),
                None if test.offset() < 0 => (less - 1, "<", more),
                None => (less + test.offset(), "<=", more + test.offset()),
            };
            Some(format!("{} {symbol} {}", self.index(&left), self.index(&right)))
        };
        tests.iter().enumerate().filter_map(comparison).collect::<Vec<_>>().join(" && ")
    }
}
