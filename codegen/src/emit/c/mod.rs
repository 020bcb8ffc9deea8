//! C with the vector extensions of GCC and Clang, and no headers, which would take most of the build.
//!
//! In a vector, masks and integers have lanes as wide as the kernel's precision, and a true lane is all ones.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::text::{Names, Text, number};
use crate::ir::loops::{Expr, Function, Kind, Space, Stmt, Type};
use crate::ir::{Binary, Ty, Unary};
use crate::schedule::Stores;

const PARAMETERS: [&str; 6] = ["buffers", "sizes", "constants", "scratch", "first", "end"];

/// Stores whole 16-byte pieces past the caches. Users' arrays are seldom aligned to more.
const STREAM: &str = "\
typedef float piece __attribute__((vector_size(16), may_alias));
static inline void stream(void *to, const void *from, int bytes) {
#ifdef __x86_64__
if ((unsigned long long)to % 16 == 0) {
_Pragma(\"GCC unroll 8\") for (int k = 0; k < bytes / 16; k++) {
#ifdef __clang__
__builtin_nontemporal_store(((const piece *)from)[k], (piece *)to + k);
#else
__builtin_ia32_movntps((float *)to + 4 * k, ((const piece *)from)[k]);
#endif
}
return;
}
#endif
__builtin_memcpy(to, from, bytes);
}";

struct Printer<'a> {
    function: &'a Function,
    stores: Stores,
    names: Names,
    /// The typedefs and functions that the body has turned out to need; each set may use those before it.
    types: RefCell<BTreeSet<String>>,
    blends: RefCell<BTreeSet<String>>,
    helpers: RefCell<BTreeSet<String>>,
}

/// The source of `void kernel(buffers, sizes, constants, scratch, first, end)`, which runs teams `first..end`.
pub(crate) fn print(function: &Function, stores: Stores) -> String {
    let names = Names::new(function, &PARAMETERS);
    let printer = Printer {
        function,
        stores,
        names,
        types: RefCell::default(),
        blends: RefCell::default(),
        helpers: RefCell::default(),
    };
    let mut body = Text::default();
    printer.function(&mut body);

    let mut head = Text::default();
    function.signature.header.iter().for_each(|line| head.comment(line));
    head.line("");
    printer.types.take().iter().for_each(|line| head.line(line));
    head.line("static inline long long imin(long long a, long long b) { return a < b ? a : b; }");
    head.line("static inline long long imax(long long a, long long b) { return a > b ? a : b; }");
    printer.blends.take().iter().chain(&printer.helpers.take()).for_each(|line| head.line(line));
    if stores == Stores::Streaming {
        STREAM.lines().for_each(|line| head.line(line));
    }
    head.line("");
    head.text + &body.text
}

/// How a scalar lies in memory.
fn stored(ty: Ty) -> (&'static str, &'static str) {
    match ty {
        Ty::F32 => ("float", "f32"),
        Ty::F64 => ("double", "f64"),
        Ty::Int => ("int", "i32"),
        Ty::Bool | Ty::Status => ("unsigned char", "u8"),
    }
}

impl Printer<'_> {
    fn function(&self, out: &mut Text) {
        let Printer { function, names, .. } = self;
        let (mut parameters, mut arguments, mut private) = (Vec::new(), Vec::new(), Vec::new());
        for (position, (memory, name)) in function.memories.iter().zip(&names.memories).enumerate() {
            let element = if memory.element.lanes == 1 {
                stored(memory.element.ty).0.into()
            } else {
                self.ty(memory.element)
            };
            let (qualifier, argument) = match memory.space {
                Space::Buffer if function.signature.buffers[position].written => {
                    ("", format!("buffers[{position}]"))
                }
                Space::Buffer => ("const ", format!("buffers[{position}]")),
                Space::Scratch(offset) => ("", format!("(void *)(scratch + {offset})")),
                Space::Shared(_) => unreachable!("no CPU mapping places an array there"),
                Space::Private => {
                    private.push(format!("{element} {name}[{}] __attribute__((aligned(64)));", memory.len));
                    continue;
                }
            };
            parameters.push(format!("{qualifier}{element} *restrict {name}"));
            arguments.push(argument);
        }
        for (position, name) in names.sizes.iter().enumerate() {
            parameters.push(format!("long long {name}"));
            arguments.push(format!("sizes[{position}]"));
        }
        // Compilers honour `restrict` on parameters only, hence a function inside the function.
        let (name, team) = (&function.signature.name, &names.counters[function.team.0]);
        let common = "const double *restrict constants, long long first, long long end";
        out.line(format!(
            "static __attribute__((noinline)) void {name}({}, {common}) {{",
            parameters.join(", ")
        ));
        out.line(format!("for (long long {team} = first; {team} < end; {team}++) {{"));
        private.iter().for_each(|line| out.line(line));
        self.block(out, &function.body);
        out.line("}");
        out.line("}");
        out.line("");
        out.line("void kernel(void **buffers, const long long *sizes, const double *constants, char *scratch, long long first, long long end) {");
        out.line(format!("{name}({}, constants, first, end);", arguments.join(", ")));
        if self.stores == Stores::Streaming {
            out.line("__atomic_thread_fence(__ATOMIC_SEQ_CST);");
        }
        out.line("}");
    }

    fn block(&self, out: &mut Text, block: &[Stmt]) {
        let names = &self.names;
        for stmt in block {
            match stmt {
                Stmt::Comment(text) => out.comment(text),
                Stmt::Let(var, value) => {
                    out.line(format!("{} {} = {};", self.ty(var.ty), names.vars[var.id], self.expr(value)))
                }
                Stmt::Assign(var, value) => {
                    out.line(format!("{} = {};", names.vars[var.id], self.expr(value)))
                }
                Stmt::Define(c, value) => {
                    out.line(format!("long long {} = {};", names.counters[c.0], names.index(value)))
                }
                Stmt::DefineFrom(c, value) => {
                    out.line(format!("long long {} = {};", names.counters[c.0], self.expr(value)))
                }
                Stmt::Advance(c, by) => out.line(format!("{} += {by};", names.counters[c.0])),
                Stmt::Store { memory, at, value } if self.streams(*memory, value.ty) => {
                    let (to, ty) =
                        (format!("{} + {}", names.memories[*memory], names.index(at)), self.ty(value.ty));
                    out.line(format!("stream({to}, ({ty}[]){{{}}}, sizeof({ty}));", self.expr(value)));
                }
                Stmt::Store { memory, at, value } => {
                    let (place, converts) = self.element(*memory, &names.index(at), value.ty);
                    let sign = if value.ty.ty == Ty::Bool { "-" } else { "" };
                    out.line(match converts {
                        Some(to) => {
                            format!("{place} = __builtin_convertvector({sign}{}, {to});", self.expr(value))
                        }
                        None => format!("{place} = {};", self.expr(value)),
                    });
                }
                Stmt::Prefetch { memory, byte } => {
                    out.line(format!(
                        "__builtin_prefetch((const char *){} + {});",
                        names.memories[*memory],
                        names.index(byte)
                    ));
                }
                Stmt::If { condition, then, otherwise } => {
                    out.line(format!("if ({}) {{", self.expr(condition)));
                    self.block(out, then);
                    if !otherwise.is_empty() {
                        out.line("} else {");
                        self.block(out, otherwise);
                    }
                    out.line("}");
                }
                Stmt::For { counter, start, end, step, body } => {
                    let (i, start, end) = (&names.counters[counter.0], names.index(start), names.index(end));
                    out.line(format!("for (long long {i} = {start}; {i} < {end}; {i} += {step}) {{"));
                    self.block(out, body);
                    out.line("}");
                }
                Stmt::Break => out.line("break;"),
                Stmt::Gpu(_) => unreachable!("no CPU mapping emits it"),
            }
        }
    }

    fn streams(&self, memory: usize, Type { ty, lanes }: Type) -> bool {
        let output = self.function.memories[memory].space == Space::Buffer;
        self.stores == Stores::Streaming && output && ty.is_real() && lanes * ty.bytes() >= 16
    }

    /// An element as an lvalue, and its vector type in memory if that is not the one in registers.
    fn element(&self, memory: usize, at: &str, ty: Type) -> (String, Option<String>) {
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

    fn ty(&self, Type { ty, lanes }: Type) -> String {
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

    /// Declares `name(x, y)`, of operands and result of one type, and calls it.
    fn helper(&self, name: &str, ty: Type, operands: &[String], body: &str) -> String {
        let c_type = self.ty(ty);
        let name = format!("{name}_{}", c_type.replace(' ', "_"));
        let parameters: Vec<String> =
            ["x", "y"].iter().zip(operands).map(|(p, _)| format!("{c_type} {p}")).collect();
        self.helpers
            .borrow_mut()
            .insert(format!("static inline {c_type} {name}({}) {{ {body} }}", parameters.join(", ")));
        format!("{name}({})", operands.join(", "))
    }

    /// A function of the math library, lane by lane.
    fn math(&self, name: &str, ty: Type, operands: &[String]) -> String {
        let builtin = format!("__builtin_{name}{}", if ty.ty == Ty::F32 { "f" } else { "" });
        if ty.lanes == 1 {
            return format!("{builtin}({})", operands.join(", "));
        }
        let arguments = ["x[l]", "y[l]"][..operands.len()].join(", ");
        self.helper(
            name,
            ty,
            operands,
            &format!("for (int l = 0; l < {}; l++) x[l] = {builtin}({arguments}); return x;", ty.lanes),
        )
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
        self.blends.borrow_mut().insert(format!(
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
            Unary::Abs => self.math("fabs", ty, &[x]),
            Unary::Ln => self.math("log", ty, &[x]),
            _ => self.math(&op.name(), ty, &[x]),
        }
    }

    fn binary(&self, op: Binary, [x, y]: [String; 2], ty: Type) -> String {
        let pick = |x_wins: String| format!("return {};", self.select(x_wins, "x", "y", ty));
        match (op, op.symbol()) {
            (_, Some(symbol)) if op.compares() => self.compare(&x, symbol, &y, ty),
            (_, Some(symbol)) => format!("({x} {symbol} {y})"),
            (Binary::Max | Binary::Min, _) => {
                let beats = self.compare("x", if op == Binary::Max { ">" } else { "<" }, "y", ty);
                let body = pick(format!("({beats} | {})", self.compare("x", "!=", "x", ty)));
                self.helper(&op.name(), ty, &[x, y], &body)
            }
            (Binary::OrElse, _) => {
                self.helper("or_else", ty, &[x, y], &pick(self.compare("x", "!=", "0", ty)))
            }
            _ => self.math(&op.name(), ty, &[x, y]),
        }
    }

    /// A vector of scalars, of which a true one is 1.
    fn pack(&self, ty: Type, lanes: &[String]) -> String {
        format!("({}({}){{{}}})", if ty.ty == Ty::Bool { "-" } else { "" }, self.ty(ty), lanes.join(", "))
    }

    fn expr(&self, expr: &Expr) -> String {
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
    fn splat(&self, x: String, ty: Type) -> String {
        match ty.ty {
            Ty::Bool => format!("(({}){{0}} - (int){x})", self.ty(ty)),
            Ty::Int | Ty::Status => format!("((int){x} - ({}){{0}})", self.ty(ty)),
            Ty::F32 | Ty::F64 => format!("({x} - ({}){{0}})", self.ty(ty)),
        }
    }
}
