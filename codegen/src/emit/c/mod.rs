//! C with the vector extensions of GCC and Clang, and no headers, which would take most of the build.

mod expr;
pub mod math;

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::text::{Names, Text};
use crate::ir::Ty;
use crate::ir::loops::{Function, Space, Stmt};
use crate::ir::team::SYSTEMS;
use expr::stored;

const PARAMETERS: [&str; 7] = ["buffers", "sizes", "constants", "scratch", "first", "end", "streaming"];

/// Stores whole 16-byte pieces past the caches, if `streaming`. Users' arrays are seldom aligned to more.
const STREAM: &str = "\
typedef float piece __attribute__((vector_size(16), may_alias));
static inline void stream(int streaming, void *to, const void *from, int bytes) {
#ifdef __x86_64__
if (streaming && (unsigned long long)to % 16 == 0) {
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
    names: Names,
    /// The width of the processor's widest vectors.
    vector_bytes: usize,
    /// The typedefs and functions that the body has turned out to need.
    types: RefCell<BTreeSet<String>>,
    helpers: RefCell<Vec<String>>,
}

/// The source of `void kernel(buffers, sizes, constants, scratch, first, end)`, which runs teams `first..end`.
pub(crate) fn print(function: &Function, vector_bytes: usize) -> String {
    let names = Names::new(function, &PARAMETERS);
    let printer =
        Printer { function, names, types: RefCell::default(), vector_bytes, helpers: RefCell::default() };
    let mut body = Text::default();
    printer.function(&mut body);

    let mut head = Text::default();
    function.signature.header.iter().for_each(|line| head.comment(line));
    head.line("");
    printer.types.take().iter().for_each(|line| head.line(line));
    head.line("static inline long long imin(long long a, long long b) { return a < b ? a : b; }");
    head.line("static inline long long imax(long long a, long long b) { return a > b ? a : b; }");
    printer.helpers.take().iter().flat_map(|text| text.lines()).for_each(|line| head.line(line));
    if function.streams_from.is_some() {
        STREAM.lines().for_each(|line| head.line(line));
    }
    head.line("");
    head.text + &body.text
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
        if let Some(least) = function.streams_from {
            out.line(format!("const int streaming = {} >= {least};", names.sizes[SYSTEMS]));
        }
        out.line(format!("for (long long {team} = first; {team} < end; {team}++) {{"));
        private.iter().for_each(|line| out.line(line));
        self.block(out, &function.body);
        out.line("}");
        out.line("}");
        out.line("");
        out.line("void kernel(void **buffers, const long long *sizes, const double *constants, char *scratch, long long first, long long end) {");
        out.line(format!("{name}({}, constants, first, end);", arguments.join(", ")));
        if function.streams_from.is_some() {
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
                Stmt::Store { memory, at, value }
                    if self.streams(*memory) && value.ty.lanes * value.ty.ty.bytes() >= 16 =>
                {
                    let (to, ty) =
                        (format!("{} + {}", names.memories[*memory], names.index(at)), self.ty(value.ty));
                    out.line(format!(
                        "stream(streaming, {to}, ({ty}[]){{{}}}, sizeof({ty}));",
                        self.expr(value)
                    ));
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
                    // A line that is streamed whole need never be read.
                    let unless_streamed = if self.streams(*memory) { "if (!streaming) " } else { "" };
                    out.line(format!(
                        "{unless_streamed}__builtin_prefetch((const char *){} + {});",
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

    fn streams(&self, memory: usize) -> bool {
        let buffer = self.function.signature.buffers.get(memory);
        self.function.streams_from.is_some()
            && !self.function.scattered.contains(&memory)
            && buffer.is_some_and(|b| b.written && b.ty.is_real())
    }
}
