//! Types and expressions.
//!
//! In a vector, masks and integers have lanes as wide as the kernel's precision, and a true lane is all ones.

use super::Printer;
use crate::emit::text::number;
use crate::ir::loops::{Expr, Kind, Type};
use crate::ir::{Binary, Ty, Unary};

/// How a scalar lies in memory.
pub(super) fn stored(ty: Ty) -> (&'static str, &'static str) {
    match ty {
        Ty::F32 => ("float", "f32"),
        Ty::F64 => ("double", "f64"),
        Ty::Int => ("int", "i32"),
        Ty::Bool | Ty::Status => ("unsigned char", "u8"),
        Ty::C32 | Ty::C64 => unreachable!("complex numbers have become pairs"),
    }
}

impl Printer<'_> {
    /// An element as an lvalue, and its vector type in memory if that is not the one in registers.
    pub(super) fn element(&self, memory: usize, at: &str, ty: Type) -> (String, Option<String>) {
        let name = &self.names.memories[memory];
        if self.function.memories[memory].element.lanes == ty.lanes {
            return (format!("{name}[{at}]"), None);
        }
        let (scalar, short) = stored(ty.ty);
        let vector = self.vector(scalar, short, ty.ty.bytes(), ty.lanes);
        self.types.borrow_mut().insert(format!(
            "typedef {scalar} {vector}u __attribute__((vector_size({}), aligned(1), may_alias));",
            ty.lanes * ty.ty.bytes()
        ));
        (format!("*({vector}u *)({name} + {at})"), (!ty.ty.is_real()).then_some(vector))
    }

    fn vector(&self, scalar: &str, short: &str, bytes: usize, lanes: usize) -> String {
        let name = format!("{short}x{lanes}");
        self.types
            .borrow_mut()
            .insert(format!("typedef {scalar} {name} __attribute__((vector_size({})));", bytes * lanes));
        name
    }

    /// The vector of integers with lanes as wide as `real`.
    fn bits(&self, real: Ty, lanes: usize) -> String {
        let (scalar, short) = if real == Ty::F64 { ("long long", "i64") } else { ("int", "i32") };
        self.vector(scalar, short, real.bytes(), lanes)
    }

    pub(super) fn ty(&self, Type { ty, lanes }: Type) -> String {
        match (lanes, ty.is_real()) {
            (1, true) => stored(ty).0.into(),
            (1, false) => "int".into(),
            (_, true) => self.vector(stored(ty).0, stored(ty).1, ty.bytes(), lanes),
            (_, false) => self.bits(self.function.precision, lanes),
        }
    }

    /// The real type whose width the lanes of `ty` have.
    fn width(&self, ty: Type) -> Ty {
        if ty.ty.is_real() { ty.ty } else { self.function.precision }
    }

    /// A mask with lanes as wide as `from`, with lanes as wide as `to`.
    fn resize(&self, mask: String, lanes: usize, from: Ty, to: Ty) -> String {
        let bits = self.bits(to, lanes);
        if from == to {
            format!("({bits}){mask}")
        } else {
            format!("__builtin_convertvector({mask}, {bits})")
        }
    }

    /// Adds a function, after those that its text has called for.
    fn define(&self, function: String) {
        let mut helpers = self.helpers.borrow_mut();
        if !helpers.contains(&function) {
            helpers.push(function);
        }
    }

    /// Declares `name(x, y)`, of operands and result of one type, and calls it.
    pub(super) fn helper(&self, name: &str, ty: Type, operands: &[String], body: &str) -> String {
        let c_type = self.ty(ty);
        let name = format!("{name}_{}", c_type.replace(' ', "_"));
        let parameters: Vec<String> =
            ["x", "y"].iter().zip(operands).map(|(p, _)| format!("{c_type} {p}")).collect();
        let body = if body.contains('\n') { body.into() } else { format!(" {body} ") };
        self.define(format!("static inline {c_type} {name}({}) {{{body}}}", parameters.join(", ")));
        format!("{name}({})", operands.join(", "))
    }

    /// Compilers make poor code of a loop over the lanes, so x86 gets its own instruction. One that has no fused
    /// multiply-add rounds twice, where the math library would take a hundred times as long.
    fn mul_add(&self, operands: [String; 3], ty: Type) -> String {
        let (c_type, (suffix, letter)) = (self.ty(ty), if ty.ty == Ty::F32 { ("f", 's') } else { ("", 'd') });
        let instruction = format!("__builtin_ia32_vfmaddp{letter}");
        let native = match ty.lanes * ty.ty.bytes() {
            16 => Some(("__FMA__", instruction, "")),
            32 => Some(("__FMA__", instruction + "256", "")),
            64 => Some(("__AVX512F__", instruction + "512_mask", ", -1, 4")),
            _ => None,
        };
        let native = native.map_or(String::new(), |(feature, name, rest)| {
            format!("#elif defined {feature} && __has_builtin({name})\nreturn {name}(x, y, z{rest});\n")
        });
        let portable = match ty.lanes {
            1 => format!("return __builtin_fma{suffix}(x, y, z);"),
            n => format!(
                "for (int l = 0; l < {n}; l++) x[l] = __builtin_fma{suffix}(x[l], y[l], z[l]);\nreturn x;"
            ),
        };
        self.define(format!(
            "static inline {c_type} fma_{c_type}({c_type} x, {c_type} y, {c_type} z) {{\n\
             #if defined __x86_64__ && !defined __FMA__\nreturn x * y + z;\n{native}#else\n{portable}\n#endif\n}}"
        ));
        format!("fma_{c_type}({})", operands.join(", "))
    }

    fn compare(&self, x: &str, symbol: &str, y: &str, ty: Type) -> String {
        let test = format!("({x} {symbol} {y})");
        if ty.lanes == 1 {
            test
        } else {
            self.resize(test, ty.lanes, self.width(ty), self.function.precision)
        }
    }

    fn select(&self, mask: String, x: &str, y: &str, ty: Type) -> String {
        if ty.lanes == 1 {
            return format!("({mask} ? {x} : {y})");
        }
        let (vector, bits) = (self.ty(ty), self.bits(self.width(ty), ty.lanes));
        // GCC makes one blend of this form, and up to three instructions of the usual one.
        self.define(format!(
            "static inline {vector} select_{vector}({bits} m, {vector} x, {vector} y) \
             {{ return ({vector})((({bits})x | ~m) & (({bits})y | m)); }}"
        ));
        format!(
            "select_{vector}({}, {x}, {y})",
            self.resize(mask, ty.lanes, self.function.precision, self.width(ty))
        )
    }

    fn unary(&self, op: Unary, x: String, ty: Type) -> String {
        match op {
            Unary::Neg => format!("(- {x})"),
            Unary::Not => format!("({}{x})", if ty.lanes == 1 { "!" } else { "~" }),
            Unary::Abs if ty.lanes > 1 => {
                let magnitude = if ty.ty == Ty::F64 { i64::MAX } else { i32::MAX.into() };
                format!("({})(({}){x} & {magnitude:#x})", self.ty(ty), self.bits(ty.ty, ty.lanes))
            }
            Unary::Normaliser => {
                let (real, mask) = (self.ty(ty), ty.ty.limits().exponent_bits);
                let bits = self.bits(ty.ty, ty.lanes);
                let body = format!(
                    "union {{ {real} x; {bits} bits; }} u = {{x}}; u.bits = ~u.bits & {mask:#x}; return u.x;"
                );
                self.helper("normaliser", ty, &[x], &body)
            }
            Unary::Abs => self.math("fabs", ty, &[x]),
            Unary::Ln => self.math("log", ty, &[x]),
            _ => self.math(&op.name(), ty, &[x]),
        }
    }

    fn binary(&self, op: Binary, [x, y]: [String; 2], ty: Type) -> String {
        let pick = |x_wins: String| format!("return {};", self.select(x_wins, "x", "y", ty));
        match (op, op.symbol()) {
            (_, Some(symbol)) if op.compares() => self.compare(&x, symbol, &y, ty),
            (_, Some(symbol)) if op.wraps(ty.ty) => self.wrapping([x, y], symbol, ty),
            (_, Some(symbol)) => format!("({x} {symbol} {y})"),
            (Binary::Max | Binary::Min, _) => {
                let beats = self.compare("x", if op == Binary::Max { ">" } else { "<" }, "y", ty);
                let body = pick(format!("({beats} | {})", self.compare("x", "!=", "x", ty)));
                self.helper(&op.name(), ty, &[x, y], &body)
            }
            (Binary::OrElse, _) => {
                self.helper("or_else", ty, &[x, y], &pick(self.compare("x", "!=", "0", ty)))
            }
            // One of glibc's vector forms gives NaN for an infinity beside NaN.
            (Binary::Hypot, _) => {
                let infinity = self.expr(&Expr::literal(ty.ty, f64::INFINITY).widen(ty.lanes));
                let [x_is, y_is] = ["x", "y"]
                    .map(|side| self.compare(&self.unary(Unary::Abs, side.into(), ty), "==", &infinity, ty));
                let length = self.math("hypot", ty, &["x".into(), "y".into()]);
                let body =
                    format!("return {};", self.select(format!("({x_is} | {y_is})"), &infinity, &length, ty));
                self.helper("length", ty, &[x, y], &body)
            }
            _ => self.math(&op.name(), ty, &[x, y]),
        }
    }

    /// Unsigned arithmetic wraps, where signed overflow is undefined. Lanes may be wider than 32 bits.
    fn wrapping(&self, sides: [String; 2], symbol: &str, ty: Type) -> String {
        if ty.lanes == 1 {
            return format!("((int)((unsigned){} {symbol} (unsigned){}))", sides[0], sides[1]);
        }
        let [unsigned, signed] = [("unsigned", "u32"), ("int", "i32")]
            .map(|(scalar, short)| self.vector(scalar, short, 4, ty.lanes));
        let [x, y] = sides.map(|side| format!("__builtin_convertvector({side}, {unsigned})"));
        format!("__builtin_convertvector(({signed})({x} {symbol} {y}), {})", self.ty(ty))
    }

    /// A vector of scalars, of which a true one is 1.
    fn pack(&self, ty: Type, lanes: &[String]) -> String {
        format!("({}({}){{{}}})", if ty.ty == Ty::Bool { "-" } else { "" }, self.ty(ty), lanes.join(", "))
    }

    pub(super) fn expr(&self, expr: &Expr) -> String {
        let (names, ty) = (&self.names, expr.ty);
        let sign = if ty.ty == Ty::Bool { "-" } else { "" };
        match &expr.kind {
            Kind::Literal(value) => {
                let suffix = if ty.ty == Ty::F32 { "f" } else { "" };
                let scalar = match *value {
                    v if v.is_nan() => format!("__builtin_nan{suffix}(\"\")"),
                    v if v.is_infinite() => {
                        format!("({}__builtin_inf{suffix}())", if v < 0.0 { "-" } else { "" })
                    }
                    v => number(ty.ty, v),
                };
                if ty.lanes == 1 { scalar } else { self.splat(scalar, ty) }
            }
            Kind::Constant(position) => format!("({})constants[{position}]", self.ty(ty)),
            Kind::Var(var) => names.vars[var.id].clone(),
            Kind::Index(index) => format!("(int)({})", names.index(index)),
            Kind::Holds(tests) => {
                let tests: Vec<String> =
                    tests.iter().map(|test| format!("{} >= 0", names.index(test))).collect();
                format!("({})", tests.join(" && "))
            }
            Kind::Load { memory, at } => match self.element(*memory, &names.index(at), ty) {
                (place, Some(_)) => format!("({sign}__builtin_convertvector({place}, {}))", self.ty(ty)),
                (place, None) => place,
            },
            Kind::Unary(op, x) => self.unary(*op, self.expr(x), ty),
            Kind::Binary(op, sides) => {
                self.binary(*op, sides.each_ref().map(|side| self.expr(side)), sides[0].ty)
            }
            Kind::MulAdd(parts) => self.mul_add(parts.each_ref().map(|part| self.expr(part)), ty),
            Kind::Select(parts) => {
                self.select(self.expr(&parts[0]), &self.expr(&parts[1]), &self.expr(&parts[2]), ty)
            }
            Kind::Cast(x) if ty.lanes == 1 => format!("({}){}", self.ty(ty), self.expr(x)),
            Kind::Cast(x) => format!("__builtin_convertvector({}, {})", self.expr(x), self.ty(ty)),
            Kind::Gpu(_) => unreachable!("no CPU mapping emits it"),
            Kind::Splat(x) => self.splat(self.expr(x), ty),
            Kind::Pack(lanes) => self.pack(ty, &lanes.iter().map(|lane| self.expr(lane)).collect::<Vec<_>>()),
            Kind::Lane(x, lane) => format!("({sign}({})[{lane}])", self.expr(x)),
            Kind::Permute(sides, lanes) => {
                let lanes: Vec<String> = lanes.iter().map(usize::to_string).collect();
                format!(
                    "__builtin_shufflevector({}, {}, {})",
                    self.expr(&sides[0]),
                    self.expr(&sides[1]),
                    lanes.join(", ")
                )
            }
        }
    }

    /// `x - 0` is `x` for every number, where `x + 0` would lose the sign of a zero.
    pub(super) fn splat(&self, x: String, ty: Type) -> String {
        match ty.ty {
            Ty::Bool => format!("(({}){{0}} - (int){x})", self.ty(ty)),
            Ty::Int | Ty::Status => format!("((int){x} - ({}){{0}})", self.ty(ty)),
            _ => format!("({x} - ({}){{0}})", self.ty(ty)),
        }
    }
}
