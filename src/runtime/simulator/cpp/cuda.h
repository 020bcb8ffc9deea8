// The part of CUDA that kernels may use, in terms of the worker. It is included ahead of the kernel's source.
#pragma once

#include "abi.h"

typedef decltype(sizeof 0) size_t;

#define __global__
#define __device__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

// Being constant, these are not instrumented. The worker sets them as it switches threads.
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

// Inlined even without optimisation, so that an access in one has the place, and the line, of its use.
#define SIM_INLINE inline __attribute__((always_inline))

namespace sim {

// A vector must move in one access, as on a GPU, and g++ would copy a plain struct by members or unseen.
template <class V> SIM_INLINE void move_whole(V* to, const V* from) {
    typedef char Whole __attribute__((vector_size(sizeof(V)), may_alias));
    *(Whole*)to = *(const Whole*)from;
}

template <size_t... K> struct Positions {};

template <class... P, size_t... K>
__attribute__((no_sanitize("thread"))) void call(void (*kernel)(P...), const u64* arguments, Positions<K...>) {
    static_assert(((sizeof(P) == sizeof(u64)) && ...), "each parameter of a kernel is one word");
    kernel(__builtin_bit_cast(P, arguments[K])...);
}

template <auto Kernel, class... P> constexpr Entry entry(void (*)(P...)) {
    using All = Positions<__integer_pack(sizeof...(P))...>;
    return {sizeof...(P), [](const u64* arguments) { call(Kernel, arguments, All{}); }};
}

}  // namespace sim

#define SIM_ENTRY(kernel) extern "C" constexpr sim::Entry sim_entry = sim::entry<kernel>(kernel);

// Stand for `__shared__ declaration;` and `extern __shared__ declaration;`.
#define SIM_STATIC_SHARED(name, ...)                                                                        \
    struct sim_##name { __VA_ARGS__; };                                                                     \
    auto& name = ((sim_##name*)sim::static_shared(__LINE__, #name, sizeof(sim_##name), alignof(sim_##name)))->name;
#define SIM_DYNAMIC_SHARED(name, ...)                                                                       \
    struct sim_##name { __VA_ARGS__; };                                                                     \
    auto* const name = ((sim_##name*)sim::dynamic_shared(#name, alignof(sim_##name)))->name;

// Vectors

#define SIM_MOVES_WHOLE(V)                                                                                  \
    V() = default;                                                                                          \
    SIM_INLINE V(const V& other) { sim::move_whole(this, &other); }                                         \
    SIM_INLINE void operator=(const V& other) { sim::move_whole(this, &other); }

#define SIM_PAIR(V, E)                                                                                      \
    struct alignas(2 * sizeof(E)) V {                                                                       \
        E x, y;                                                                                             \
        SIM_INLINE V(E x, E y) : x(x), y(y) {}                                                              \
        SIM_MOVES_WHOLE(V)                                                                                  \
    };                                                                                                      \
    SIM_INLINE V make_##V(E x, E y) { return {x, y}; }

SIM_PAIR(double2, double)
SIM_PAIR(float2, float)

struct alignas(16) float4 {
    float x, y, z, w;
    SIM_INLINE float4(float x, float y, float z, float w) : x(x), y(y), z(z), w(w) {}
    SIM_MOVES_WHOLE(float4)
};
SIM_INLINE float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

// Barriers, votes and shuffles, which the worker defines

void __syncthreads();
int __syncthreads_or(int holds);
int __syncthreads_and(int holds);
void __syncwarp(unsigned mask = ~0u);
unsigned __ballot_sync(unsigned mask, int holds);
int __any_sync(unsigned mask, int holds);
int __all_sync(unsigned mask, int holds);
int __reduce_max_sync(unsigned mask, int value);

#define SIM_SHUFFLES(V)                                                                                     \
    V __shfl_sync(unsigned mask, V value, int source, int width = 32);                                      \
    V __shfl_xor_sync(unsigned mask, V value, int flip, int width = 32);                                    \
    V __shfl_up_sync(unsigned mask, V value, unsigned delta, int width = 32);                               \
    V __shfl_down_sync(unsigned mask, V value, unsigned delta, int width = 32);

SIM_SHUFFLES(int) SIM_SHUFFLES(unsigned) SIM_SHUFFLES(long long) SIM_SHUFFLES(float) SIM_SHUFFLES(double)

// Asynchronous copies, which a kernel defines for a GPU in PTX

template <int BYTES> SIM_INLINE void copy_async(void* to, const void* from, bool present = true) {
    static_assert(BYTES == 4 || BYTES == 8 || BYTES == 16, "cp.async has no other size");
    sim::start_copy(to, from, BYTES, present);
}
void wait_for_copies();

// Bits

SIM_INLINE double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
SIM_INLINE long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
SIM_INLINE float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
SIM_INLINE int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
SIM_INLINE int __ffs(int x) { return __builtin_ffs(x); }
SIM_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }

// The hardware's estimates of 1 / x, which a kernel defines for a GPU in PTX. Subnormal numbers count as zero, and
// the last bits are dropped: 32 of a double, at both ends, and one of a float.

SIM_INLINE double rough_reciprocal(double x) {
    const auto rough = [](double v) {
        const long long keep = __builtin_fabs(v) < __DBL_MIN__ ? 1ull << 63 : ~0ull << 32;
        return __longlong_as_double(__double_as_longlong(v) & keep);
    };
    return rough(1.0 / rough(x));
}
SIM_INLINE float rough_reciprocal(float x) {
    const auto flushed = [](float v) { return __builtin_fabsf(v) < __FLT_MIN__ ? v * 0.0f : v; };
    return __int_as_float(__float_as_int(flushed(1.0f / flushed(x))) & ~1);
}

// Mathematics, from the host's library

#define SIM_MATH_1(name)                                                                                    \
    extern "C" double name(double);                                                                         \
    extern "C" float name##f(float);                                                                        \
    SIM_INLINE float name(float x) { return name##f(x); }
#define SIM_MATH_2(name)                                                                                    \
    extern "C" double name(double, double);                                                                 \
    extern "C" float name##f(float, float);                                                                 \
    SIM_INLINE float name(float x, float y) { return name##f(x, y); }

SIM_MATH_1(fabs) SIM_MATH_1(floor) SIM_MATH_1(ceil) SIM_MATH_1(round) SIM_MATH_1(rint) SIM_MATH_1(trunc)
SIM_MATH_1(sqrt) SIM_MATH_1(exp) SIM_MATH_1(exp2) SIM_MATH_1(log) SIM_MATH_1(log2) SIM_MATH_1(tanh)
SIM_MATH_1(sin) SIM_MATH_1(cos) SIM_MATH_1(tan) SIM_MATH_1(asin) SIM_MATH_1(acos) SIM_MATH_1(atan)
SIM_MATH_1(sinh) SIM_MATH_1(cosh) SIM_MATH_1(cbrt) SIM_MATH_1(expm1) SIM_MATH_1(log1p) SIM_MATH_1(erf) SIM_MATH_1(erfc)
SIM_MATH_2(pow) SIM_MATH_2(atan2) SIM_MATH_2(hypot) SIM_MATH_2(copysign) SIM_MATH_2(fmin) SIM_MATH_2(fmax)

extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
SIM_INLINE float fma(float x, float y, float z) { return fmaf(x, y, z); }
template <class V> SIM_INLINE bool isnan(V x) { return __builtin_isnan(x); }
template <class V> SIM_INLINE bool isinf(V x) { return __builtin_isinf(x); }
template <class V> SIM_INLINE bool isfinite(V x) { return __builtin_isfinite(x); }

// As in CUDA, an `int` and a `long long` do not mix, and a NaN loses.
#define SIM_MIN_MAX(V)                                                                                      \
    SIM_INLINE V min(V x, V y) { return y < x || x != x ? y : x; }                                          \
    SIM_INLINE V max(V x, V y) { return y > x || x != x ? y : x; }

SIM_MIN_MAX(int) SIM_MIN_MAX(unsigned) SIM_MIN_MAX(long long) SIM_MIN_MAX(float) SIM_MIN_MAX(double)
