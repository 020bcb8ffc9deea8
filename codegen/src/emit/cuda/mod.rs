//! CUDA C++ that needs no header, spelled the way a person would write it.

mod expr;
mod helpers;
mod scope;

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::text::Text;
use crate::Launch;
use crate::ir::loops::{Expr, Function, GpuExpr, GpuStmt, Kind, Space, Stmt, Transfer};
use crate::ir::team::SYSTEMS;
use crate::ir::{Binary, Counter, Index, Ty, Unary};
use scope::Scope;

struct Printer<'a> {
    function: &'a Function,
    scope: Scope,
    out: Text,
    /// The constants and functions that the body has turned out to need.
    helpers: RefCell<BTreeSet<String>>,
}

/// The source of `name(buffers…, sizes…, constants…, scratch)`, where `scratch` is there only if the launch has any.
pub(crate) fn print(function: &Function, launch: &Launch) -> String {
    let mut printer =
        Printer { function, scope: Scope::new(function), out: Text::default(), helpers: RefCell::default() };
    printer.kernel(launch);

    let mut head = Text::default();
    function.signature.header.iter().for_each(|line| head.comment(line));
    head.line("");
    let helpers = printer.helpers.take();
    // Longer helpers start with a blank line, and may use the one-line ones.
    let (long, short): (Vec<_>, Vec<_>) = helpers.iter().partition(|text| text.starts_with('\n'));
    short.iter().chain(&long).flat_map(|text| text.lines()).for_each(|line| head.line(line));
    if !helpers.is_empty() {
        head.line("");
    }
    head.text + &printer.out.text
}

/// A scalar's type in registers.
fn held(ty: Ty) -> &'static str {
    match ty {
        Ty::F32 => "float",
        Ty::F64 => "double",
        Ty::Bool => "bool",
        Ty::Int | Ty::Status => "int",
        Ty::C32 | Ty::C64 => unreachable!("complex numbers have become pairs"),
    }
}

/// A scalar's type in memory.
fn stored(ty: Ty) -> &'static str {
    if ty.bytes() == 1 { "unsigned char" } else { held(ty) }
}

/// Adds the memories that a block stores to.
fn written(block: &[Stmt], memories: &mut BTreeSet<usize>) {
    for stmt in block {
        match stmt {
            Stmt::Store { memory, .. } => memories.extend([*memory]),
            Stmt::Gpu(GpuStmt::CopyAsync { copy, .. } | GpuStmt::CopyWide(copy)) => {
                memories.extend([copy.to.0])
            }
            Stmt::Let(_, Expr { kind: Kind::Gpu(GpuExpr::PivotRank(search, _)), .. }) => {
                memories.extend(search.mailbox)
            }
            Stmt::If { then, otherwise, .. } => {
                [then, otherwise].into_iter().for_each(|side| written(side, memories))
            }
            Stmt::For { body, .. } => written(body, memories),
            _ => {}
        }
    }
}

impl Printer<'_> {
    fn kernel(&mut self, launch: &Launch) {
        let (signature, scope) = (&self.function.signature, &self.scope);
        // `__restrict__` lets NVRTC keep a value across a barrier, and so miss what another thread has stored.
        let buffers =
            signature.buffers.iter().zip(&scope.memories).map(|(buffer, name)| match buffer.written {
                true => format!("{}* {name}", stored(buffer.ty)),
                false => format!("const {}* __restrict__ {name}", stored(buffer.ty)),
            });
        let parameters: Vec<String> = buffers
            .chain(scope.sizes.iter().map(|name| format!("long long {name}")))
            .chain(scope.constants.iter().map(|name| format!("double {name}")))
            .chain((launch.scratch_bytes > 0).then(|| "char* scratch".into()))
            .collect();
        self.out.line(format!(
            "extern \"C\" __global__ void __launch_bounds__({}{}) {}(",
            launch.threads,
            if launch.resident > 0 { format!(", {}", launch.resident) } else { String::new() },
            signature.name
        ));
        self.out.line(format!("    {})", parameters.join(",\n    ")));
        self.out.line("{");
        if launch.shared_bytes > 0 {
            self.out.line(format!(
                "extern __shared__ __align__(16) char shared[];  // {} bytes",
                launch.shared_bytes
            ));
        }
        if launch.scratch_bytes > 0 {
            self.out.line(format!("scratch += blockIdx.x * {}LL;", launch.scratch_bytes));
        }
        let whole = (Index::size(SYSTEMS) + (launch.systems - 1)) / launch.systems;
        let teams = self.index(&(whole * launch.parts.map_or(1.into(), Index::size)));
        let team = self.scope.declare_counter(self.function.team, None);
        self.out
            .line(format!("for (long long {team} = blockIdx.x; {team} < {teams}; {team} += gridDim.x) {{"));
        self.block(&self.function.body);
        self.out.line("}");
        self.out.line("}");
    }

    fn block(&mut self, block: &[Stmt]) {
        let outer = self.scope.enter();
        block.iter().for_each(|stmt| self.stmt(stmt));
        self.scope.leave(outer);
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let line = match stmt {
            Stmt::Comment(text) => {
                if !self.out.text.ends_with("{\n") {
                    self.out.line("");
                }
                return self.out.comment(text);
            }
            Stmt::Let(var, value) => {
                let value = self.expr(value);
                format!("{} {} = {value};", held(var.ty.ty), self.scope.declare_var(*var))
            }
            Stmt::Assign(var, value) => self.assignment(&self.scope.vars[var.id], value),
            Stmt::Store { memory, at, value } => self.assignment(&self.element(*memory, at), value),
            Stmt::Define(counter, value) => self.define(*counter, self.scope.limit(value), self.index(value)),
            Stmt::DefineFrom(counter, value) => self.define(*counter, None, self.expr(value)),
            Stmt::If { condition, then, otherwise } => return self.branch(condition, then, otherwise),
            Stmt::For { counter, start, end, step, body } => {
                let limit = self.scope.limit(start).zip(self.scope.limit(end));
                let (start, end, outer) = (self.index(start), self.index(end), self.scope.enter());
                let first = self.define(*counter, limit.map(|(a, b)| a.max(b) + *step as u64), start);
                let i = &self.scope.counters[counter.0];
                let next = if *step == 1 { format!("{i}++") } else { format!("{i} += {step}") };
                self.out.line(format!("for ({first} {i} < {end}; {next}) {{"));
                self.block(body);
                self.scope.leave(outer);
                "}".into()
            }
            Stmt::Break => "break;".into(),
            Stmt::Gpu(stmt) => return self.gpu_stmt(stmt),
            _ => unreachable!("no GPU mapping emits it"),
        };
        self.out.line(line);
    }

    fn gpu_stmt(&mut self, stmt: &GpuStmt) {
        let line = match stmt {
            GpuStmt::SyncBlock => "__syncthreads();".into(),
            GpuStmt::SyncWarp => "__syncwarp();".into(),
            GpuStmt::CopyAsync { copy, present } => {
                self.need(helpers::ASYNC_COPIES.into());
                let (bytes, [to, from]) = self.ends(copy);
                let present = present.as_ref().map_or(String::new(), |mask| format!(", {}", self.expr(mask)));
                format!("copy_async<{bytes}>({to}, {from}{present});")
            }
            GpuStmt::Reload => {
                self.need(helpers::RELOAD.into());
                "reload();".into()
            }
            GpuStmt::WaitForCopies => "wait_for_copies();".into(),
            GpuStmt::CopyWide(copy) => {
                let (ty, (_, [to, from])) = (self.function.memories[copy.to.0].element.ty, self.ends(copy));
                let vector = format!("{}{}", held(ty), copy.entries);
                format!("*({vector}*){to} = *({vector}*){from};")
            }
            GpuStmt::SkipUnless(tests) => {
                let failures: Vec<String> = tests.iter().map(|test| self.tests(&[test * -1 - 1])).collect();
                format!("if ({}) continue;", failures.join(" || "))
            }
            GpuStmt::Unroll(None) => "#pragma unroll".into(),
            GpuStmt::Unroll(Some(times)) => format!("#pragma unroll {times}"),
            GpuStmt::DefineSmall { counter, value, limit } => {
                self.define(*counter, Some(*limit as u64), self.expr(value))
            }
            GpuStmt::Halving { counter, most, least, body } => {
                let outer = self.scope.enter();
                let i = self.scope.declare_counter(*counter, Some(*most as u64));
                self.out.line("#pragma unroll");
                self.out.line(format!("for (int {i} = {most}; {i} >= {least}; {i} /= 2) {{"));
                self.block(body);
                self.scope.leave(outer);
                "}".into()
            }
            GpuStmt::Carve { shared, scratch } => return self.carve(shared, scratch),
        };
        self.out.line(line);
    }

    /// The bytes of a transfer, and the addresses of its destination and source.
    fn ends(&self, Transfer { to, from, entries }: &Transfer) -> (usize, [String; 2]) {
        let bytes = entries * self.function.memories[to.0].element.ty.bytes();
        (bytes, [to, from].map(|(memory, at)| format!("&{}", self.element(*memory, at))))
    }

    /// Declares the local arrays that are in use.
    fn carve(&mut self, shared: &Index, scratch: &Index) {
        let mut used = BTreeSet::new();
        written(&self.function.body, &mut used);
        for position in used {
            let (memory, name) = (&self.function.memories[position], &self.scope.memories[position]);
            let pointer = |base: &str, at: Index| {
                let ty = stored(memory.element.ty);
                match at.as_constant() {
                    Some(0) => format!("{ty}* {name} = ({ty}*){base};"),
                    _ => format!("{ty}* {name} = ({ty}*)({base} + {});", self.index(&at)),
                }
            };
            let line = match memory.space {
                Space::Buffer => continue,
                Space::Private => format!("{} {name}[{}] = {{}};", held(memory.element.ty), memory.len),
                Space::Shared(offset) => pointer("shared", shared + offset),
                Space::Scratch(offset) => pointer("scratch", scratch + offset),
            };
            self.out.line(line);
        }
    }

    fn define(&mut self, counter: Counter, limit: Option<u64>, value: String) -> String {
        let name = self.scope.declare_counter(counter, limit);
        format!("{} {name} = {value};", if self.scope.is_small(counter) { "int" } else { "long long" })
    }

    fn assignment(&self, place: &str, value: &Expr) -> String {
        if let Kind::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul | Binary::Div), sides) = &value.kind
            && self.expr(&sides[0]) == place
        {
            return match (op, &sides[1].kind) {
                (Binary::Add, Kind::Unary(Unary::Neg, x)) => format!("{place} -= {};", self.expr(x)),
                _ => format!("{place} {}= {};", op.symbol().unwrap_or_default(), self.expr(&sides[1])),
            };
        }
        format!("{place} = {};", self.expr(value))
    }

    fn branch(&mut self, condition: &Expr, then: &[Stmt], otherwise: &[Stmt]) {
        let test = format!("if ({})", self.expr(condition));
        if let ([Stmt::Break], []) = (then, otherwise) {
            return self.out.line(test + " break;");
        }
        self.out.line(test + " {");
        self.block(then);
        if !otherwise.is_empty() {
            self.out.line("} else {");
            self.block(otherwise);
        }
        self.out.line("}");
    }
}
