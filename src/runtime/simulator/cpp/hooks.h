// The ways in from a kernel: CUDA's operations, signals, and the calls that `-fsanitize=thread` puts before
// each access.
#pragma once

#include <signal.h>
#include <sys/time.h>

#include "threads.h"

namespace sim {

// Where the running kernel's library lies.
inline const char *library_start, *library_end;

inline bool is_in_library(const void* address) { return address >= library_start && address < library_end; }
inline Place place_of(const void* address) { return (const char*)address - library_start; }

// A return address is that of the next instruction, which may be of the next line.
#define CALLER (sim::place_of(__builtin_return_address(0)) - 1)

template <class V> V shuffle(Meeting meeting, u32 mask, V value, u32 operand, int width, Place place) {
    u64 word = 0;
    memcpy(&word, &value, sizeof value);
    word = block.meet(meeting, mask, word, operand, width, place);
    memcpy(&value, &word, sizeof value);
    return value;
}

// How many of the block's threads hold a condition, and which of some lanes do.
inline u32 count(bool holds, Place place) { return block.meet(Meeting::Barrier, 0, holds, 0, 0, place); }
inline u32 vote(u32 mask, bool holds, Place place) {
    return block.meet(Meeting::Ballot, mask, holds, 0, 0, place);
}

void* static_shared(int line, const char* name, u64 bytes, u64 alignment) {
    return memory.shared(line, name, bytes, alignment, CALLER);
}

void* dynamic_shared(const char* name, u64 alignment) { return memory.shared(0, name, 0, alignment, CALLER); }

void start_copy(void* to, const void* from, u32 bytes, bool present) {
    const Place place = block.last_place = CALLER;
    const auto start = bytes == 4 ? &Copies::start<4> : bytes == 8 ? &Copies::start<8> : &Copies::start<16>;
    (copies.*start)((char*)to, (const char*)from, present, place);
}

template <bool Writes, u32 Size> inline void access(const char* address, Place place) {
    if (block.is_on_own_stack(address)) return;
    block.last_place = place;
    if (Region* region = memory.find(address)) return region->access<Writes, Size>(address, place);
    // A kernel may read its own tables.
    if (Writes || !is_in_library(address)) {
        fault(place, 0, "out of bounds: a %s of %u bytes, far from any buffer", Region::verb(Writes), Size);
    }
}

template <bool Writes> void access_range(const char* address, u64 bytes, Place place) {
    for (u64 k = 0; k < bytes; k++) access<Writes, 1>(address + k, place);
}

inline Place interrupted_place(const void* context) {
    [[maybe_unused]] const mcontext_t& registers = ((const ucontext_t*)context)->uc_mcontext;
#if defined(__x86_64__)
    const void* address = (const void*)registers.gregs[REG_RIP];
#elif defined(__aarch64__)
    const void* address = (const void*)registers.pc;
#else
    const void* address = nullptr;
#endif
    return is_in_library(address) ? place_of(address) : block.last_place;
}

inline void on_signal(int signal, siginfo_t*, void* context) {
    const Place place = interrupted_place(context);
    static u64 progress_before;
    switch (signal) {
    case SIGVTALRM:
        if (progress == progress_before) fault(place, 0, "a hang: the kernel has long written nothing new");
        progress_before = progress;
        return;
    case SIGILL:
    case SIGTRAP: fault(place, 0, "out of bounds: an index outside its array");
    case SIGFPE: fault(place, 0, "an integer division by zero");
    default: fault(place, 0, "a stack overflow or a wild access");
    }
}

inline void catch_signals() {
    static char stack[1 << 16];
    const stack_t alternative = {stack, 0, sizeof stack};
    sigaltstack(&alternative, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    const int signals[] = {SIGVTALRM, SIGILL, SIGTRAP, SIGFPE, SIGSEGV, SIGBUS};
    for (int signal : signals) sigaction(signal, &action, nullptr);
    // The thread that started this process may have had them blocked.
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
}

// Looks for progress after each so much CPU time, so that a busy machine makes no difference; 0 stops it.
inline void watch(u64 milliseconds) {
    const timeval period = {time_t(milliseconds / 1000), suseconds_t(milliseconds % 1000 * 1000)};
    const itimerval timer = {period, period};
    setitimer(ITIMER_VIRTUAL, &timer, nullptr);
}

}  // namespace sim

void __syncthreads() { sim::count(false, CALLER); }
int __syncthreads_or(int holds) { return sim::count(holds, CALLER) != 0; }
int __syncthreads_and(int holds) { return sim::count(!holds, CALLER) == 0; }
void __syncwarp(unsigned mask) { sim::block.meet(sim::Meeting::SyncWarp, mask, 0, 0, 0, CALLER); }
unsigned __ballot_sync(unsigned mask, int holds) { return sim::vote(mask, holds, CALLER); }
int __any_sync(unsigned mask, int holds) { return sim::vote(mask, holds, CALLER) != 0; }
int __all_sync(unsigned mask, int holds) { return sim::vote(mask, !holds, CALLER) == 0; }
int __reduce_max_sync(unsigned mask, int value) {
    return sim::block.meet(sim::Meeting::Maximum, mask, value, 0, 0, CALLER);
}
void wait_for_copies() { sim::copies.wait(); }

#define SHUFFLE(V, name, meeting, Operand)                                                                   \
    V name(unsigned mask, V value, Operand operand, int width) {                                             \
        return sim::shuffle(sim::Meeting::meeting, mask, value, operand, width, CALLER);                     \
    }
#define SHUFFLES(V)                                                                                          \
    SHUFFLE(V, __shfl_sync, Shuffle, int)                                                                    \
    SHUFFLE(V, __shfl_xor_sync, ShuffleXor, int)                                                             \
    SHUFFLE(V, __shfl_up_sync, ShuffleUp, unsigned)                                                          \
    SHUFFLE(V, __shfl_down_sync, ShuffleDown, unsigned)

SHUFFLES(int);
SHUFFLES(unsigned);
SHUFFLES(long long);
SHUFFLES(float);
SHUFFLES(double);

#define HOOKS(size)                                                                                          \
    void __tsan_read##size(const char* address) { sim::access<false, size>(address, CALLER); }               \
    void __tsan_write##size(const char* address) { sim::access<true, size>(address, CALLER); }

extern "C" {
HOOKS(1);
HOOKS(2);
HOOKS(4);
HOOKS(8);
HOOKS(16);
void __tsan_read_range(const char* address, sim::u64 bytes) {
    sim::access_range<false>(address, bytes, CALLER);
}
void __tsan_write_range(const char* address, sim::u64 bytes) {
    sim::access_range<true>(address, bytes, CALLER);
}
void __tsan_init() {}
}
