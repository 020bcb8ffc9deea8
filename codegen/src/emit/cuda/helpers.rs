//! The device functions that a kernel may call, where CUDA has no built-in one.

use super::held;
use crate::ir::Ty;
use crate::ir::loops::PivotSearch;
use crate::schedule::gpu::WARP;

pub(super) const ALL_LANES: &str = "constexpr unsigned ALL_LANES = 0xffffffff;";

pub(super) const THREAD_NUMBER: &str = r#"
// threadIdx.x, hidden from the compiler, which would hold every address that follows from it in a register.
__device__ inline int thread_number() { int t = threadIdx.x; asm volatile("" : "+r"(t)); return t & 1023; }"#;

pub(super) const RELOAD: &str = r#"
// Stops the compiler from keeping a copy of shared memory in registers.
__device__ inline void reload() { asm volatile("" ::: "memory"); }"#;

/// The simulator has its own, since a host compiler cannot take PTX.
pub(super) const ASYNC_COPIES: &str = r#"
#ifdef __CUDA_ARCH__
// Starts a copy from global to shared memory, or of zeros if the source is not present.
template <int BYTES> __device__ inline void copy_async(void* to, const void* from, bool present = true) {
asm volatile("{ .reg .pred absent; setp.eq.u32 absent, %3, 0; cp.async.ca.shared.global [%0], [%1], %2, absent; }"
    :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "n"(BYTES), "r"((int)present) : "memory");
}
__device__ inline void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#endif"#;

/// `reciprocal(x)`: the steps of CUDA's own division, without the branch that it takes for extreme numbers.
pub(super) fn reciprocal(ty: Ty) -> String {
    let (real, name) = (held(ty), ty.name());
    let (register, steps) = match ty {
        Ty::F32 => ('f', "return fmaf(y, fmaf(-x, y, 1.0f), y);"),
        _ => (
            'd',
            "double e = fma(-x, y, 1.0);\ny = fma(y, fma(e, e, e), y);\nreturn fma(y, fma(-x, y, 1.0), y);",
        ),
    };
    format!(
        r#"
#ifdef __CUDA_ARCH__
__device__ inline {real} rough_reciprocal({real} x) {{ asm("rcp.approx.ftz.{name} %0, %0;" : "+{register}"(x)); return x; }}
#endif
// 1 / x by Newton's method, where both are normal numbers.
__device__ inline {real} reciprocal({real} x) {{
{real} y = rough_reciprocal(x);
{steps}
}}"#
    )
}

/// `pivot_rank<BITS>(values, ranks, first)`, with the mailbox as a last argument if there is one.
pub(super) fn pivot_rank(PivotSearch { threads: count, reduces, mailbox, .. }: PivotSearch) -> String {
    let mut largest = match count.min(WARP) {
        WARP if reduces => "key = __reduce_max_sync(ALL_LANES, key);".to_string(),
        lanes => format!(
            "#pragma unroll
for (int distance = {}; distance >= 1; distance /= 2) {{
key = max(key, __shfl_xor_sync(ALL_LANES, key, distance));
}}",
            lanes / 2
        ),
    };
    let [parameter, argument, any, wait] = match mailbox {
        Some(_) => [", int* mailbox", ", mailbox", "__syncthreads_or(", "\n__syncthreads();"],
        None => ["", "", "__any_sync(ALL_LANES, ", ""],
    };
    if mailbox.is_some() {
        largest += &format!(
            "
if (threadIdx.x % {WARP} == 0) mailbox[threadIdx.x / {WARP}] = key;
__syncthreads();
#pragma unroll
for (int warp = 0; warp < {}; warp++) key = max(key, mailbox[warp]);",
            count / WARP
        );
    }
    format!(
        "
__device__ inline unsigned long long bits_of(double x) {{ return __double_as_longlong(x); }}
__device__ inline unsigned long long bits_of(float x) {{ return (unsigned long long)__float_as_int(x) << 32; }}

// The largest key among a system's threads.
__device__ inline int largest_key(int key{parameter}) {{
{largest}
return key;
}}

// Among the ranks from `first` on, the least of those whose value has the largest magnitude. Magnitudes order as
// their bits do, so a key holds a value's leading bits above its rank. Later bits are compared only after a tie.
template <int BITS, class Real, int ROWS>
__device__ inline int pivot_rank(const Real (&values)[ROWS], const int (&ranks)[ROWS], int first{parameter}) {{
constexpr int LOW = (1 << BITS) - 1;
int keys[ROWS], best = -1;
auto key = [&](int r, int skipped) {{ return (int(bits_of(values[r]) << skipped >> 32) & 0x7fffffff | LOW) - ranks[r]; }};
#pragma unroll
for (int r = 0; r < ROWS; r++) best = max(best, keys[r] = ranks[r] < first ? -1 : key(r, 0));
best = largest_key(best{argument});
bool tied = false;
#pragma unroll
for (int r = 0; r < ROWS; r++) tied |= unsigned(keys[r] ^ best) - 1 < LOW;
if ({any}tied)) {{
#pragma unroll 1
for (int skipped = 31 - BITS; skipped < 8 * int(sizeof(Real)) - 1; skipped += 31 - BITS) {{
int next = -1;
#pragma unroll
for (int r = 0; r < ROWS; r++) next = max(next, keys[r] = unsigned(keys[r] ^ best) > LOW ? -1 : key(r, skipped));
best = largest_key(next{argument});{wait}
}}
}}
return ~best & LOW;
}}"
    )
}
