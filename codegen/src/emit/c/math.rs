//! Calls of the math library: glibc's vector functions where the build has them, and otherwise a lane at a time.
//!
//! A vector function rounds differently from the scalar one, and from itself at another width. So every call goes
//! through the processor's widest vector, even for a scalar, and equal operands give equal results in any lane,
//! loop or kernel.

use super::Printer;
use crate::ir::Ty;
use crate::ir::loops::Type;

/// The functions that have a vector form, as C names them for `double`, and their numbers of operands. A build that
/// can link both precisions of one defines `VECTOR_` and its name.
#[rustfmt::skip]
pub const VECTOR_FUNCTIONS: [(&str, usize); 19] = [
    ("exp", 1), ("expm1", 1), ("log", 1), ("log1p", 1), ("cbrt", 1), ("erf", 1), ("erfc", 1),
    ("sin", 1), ("cos", 1), ("tan", 1), ("asin", 1), ("acos", 1), ("atan", 1),
    ("sinh", 1), ("cosh", 1), ("tanh", 1), ("pow", 2), ("atan2", 2), ("hypot", 2),
];

/// A function's name for a vector of this many bytes, in the vector function ABI of x86-64.
pub fn vector_symbol((name, operands): (&str, usize), ty: Ty, vector_bytes: usize) -> String {
    let (isa, lanes) = (isa(vector_bytes).0, vector_bytes / ty.bytes());
    format!("_ZGV{isa}N{lanes}{}_{name}{}", "v".repeat(operands), suffix(ty))
}

/// The ABI's letter for an instruction set, and the macro by which a compiler says that it passes vectors so.
fn isa(vector_bytes: usize) -> (char, &'static str) {
    match vector_bytes {
        64 => ('e', "__AVX512F__"),
        32 => ('d', "__AVX2__"),
        _ => ('b', "__SSE2__"),
    }
}

fn suffix(ty: Ty) -> &'static str {
    if ty == Ty::F32 { "f" } else { "" }
}

impl Printer<'_> {
    pub(super) fn math(&self, name: &str, ty: Type, operands: &[String]) -> String {
        // glibc's scalar `erfc` is up to 5 ulp off in double precision.
        let builtin = format!("__builtin_{name}{}", if name == "erfc" { "l" } else { suffix(ty.ty) });
        let function = (name, operands.len());
        let parameters = &["x", "y"][..operands.len()];
        let by_lanes = match ty.lanes {
            1 if !VECTOR_FUNCTIONS.contains(&function) => {
                return format!("{builtin}({})", operands.join(", "));
            }
            1 => format!("return {builtin}({});", parameters.join(", ")),
            n => {
                let arguments = ["x[l]", "y[l]"][..operands.len()].join(", ");
                format!("for (int l = 0; l < {n}; l++) x[l] = {builtin}({arguments}); return x;")
            }
        };
        if !VECTOR_FUNCTIONS.contains(&function) {
            return self.helper(name, ty, operands, &by_lanes);
        }
        let (feature, at_once) = (isa(self.vector_bytes).1, self.by_vectors(function, ty));
        let body = format!(
            "\n#if defined VECTOR_{name} && defined {feature}\n{at_once}\n#else\n{by_lanes}\n#endif\n"
        );
        self.helper(name, ty, operands, &body)
    }

    /// Statements that return a function of `x`, or of `x` and `y`, by its vector form.
    fn by_vectors(&self, function: (&str, usize), ty: Type) -> String {
        let wide = Type { lanes: self.vector_bytes / ty.ty.bytes(), ..ty };
        let (symbol, vector) = (vector_symbol(function, ty.ty, self.vector_bytes), self.ty(wide));
        let lanes = |x: &str, first: usize, count: usize, of: usize| match (count, of) {
            _ if count == of => x.to_string(),
            (1, _) => format!("{x}[0]"),
            (_, 1) => self.splat(x.into(), wide),
            _ => {
                let picked: Vec<String> = (first..first + count).map(|l| (l % of).to_string()).collect();
                format!("__builtin_shufflevector({x}, {x}, {})", picked.join(", "))
            }
        };
        let call = |first: usize| {
            let arguments = ["x", "y"].map(|x| lanes(x, first, wide.lanes, ty.lanes));
            format!("{symbol}({})", arguments[..function.1].join(", "))
        };
        let declaration = format!(
            "extern {vector} {symbol}({}) __attribute__((const));",
            vec![&*vector; function.1].join(", ")
        );
        if ty.lanes <= wide.lanes {
            return format!(
                "{declaration}\n{vector} z = {};\nreturn {};",
                call(0),
                lanes("z", 0, ty.lanes, wide.lanes)
            );
        }
        let parts: Vec<String> = (0..ty.lanes).step_by(wide.lanes).map(call).collect();
        let both = format!("{vector} parts[{}]; {} whole;", parts.len(), self.ty(ty));
        format!("{declaration}\nreturn (union {{ {both} }}){{{{{}}}}}.whole;", parts.join(", "))
    }
}
