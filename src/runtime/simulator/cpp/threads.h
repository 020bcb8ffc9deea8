// Runs a block: each CUDA thread is a fiber, which runs until it meets others at a barrier, vote or shuffle.
#pragma once

#include <limits.h>
#include <ucontext.h>

#include "copies.h"

namespace sim {

// CUDA allows a thread 512 KB of local memory; the rest is for the frames of unoptimised code.
constexpr u64 STACK_BYTES = 1 << 20, GUARD_BYTES = 64 << 10;

// A suspended fiber. Unlike `swapcontext`, these jumps make no system call.
using Context = void* [5];

[[gnu::noinline]] inline void jump(Context to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] inline void switch_fiber(Context from, Context to) {
    if (__builtin_setjmp(from) == 0) jump(to);
}

// The operations at which a thread waits for others.
enum class Meeting : u8 { Barrier, SyncWarp, Ballot, Maximum, Shuffle, ShuffleXor, ShuffleUp, ShuffleDown };

struct Thread {
    Context context;
    bool finished;
    // Where it waits, and with what.
    Meeting meeting;
    Place place;
    u32 mask, source;
    u64 value, result;
};

class Block {
    Thread threads[MAX_THREADS];
    Context scheduler;
    char* stacks = nullptr;
    u32 started = 0;
    // The lanes of the running warp that have yet to run in this round.
    u32 runnable = 0;
    const Entry* entry;
    const u64* arguments;

    static void fiber_main();

    void start_fiber(u32 index) {
        char* const stack = stacks + index * STACK_BYTES;
        if (mprotect(stack + GUARD_BYTES, STACK_BYTES - GUARD_BYTES, PROT_READ | PROT_WRITE)) {
            fault(0, 0, "the host has no room for the threads' stacks");
        }
        ucontext_t context;
        getcontext(&context);
        // Stacks end at different offsets, or all their tops would compete for one set of the cache.
        context.uc_stack = {stack + GUARD_BYTES, 0, STACK_BYTES - GUARD_BYTES - index % WARP * 1152};
        makecontext(&context, fiber_main, 0);
        threadIdx.x = index;
        if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
    }

    // Hands over to the next lane of the round, and after the last to the scheduler.
    void yield(Context from) {
        if (!runnable) return switch_fiber(from, scheduler);
        threadIdx.x = threadIdx.x / WARP * WARP + __builtin_ctz(runnable);
        runnable &= runnable - 1;
        switch_fiber(from, threads[threadIdx.x].context);
    }

    [[noreturn]] void divergent(const Thread& waiting, const Thread& absent) {
        threadIdx.x = &waiting - threads;
        const char* what = waiting.meeting <= Meeting::SyncWarp ? "barrier" : "shuffle or vote";
        const char* instead = absent.finished                 ? "has returned"
                              : absent.place == waiting.place ? "gives another mask"
                                                              : "waits elsewhere";
        fault(waiting.place, absent.finished ? 0 : absent.place, "divergent %s: thread %d %s", what,
              int(&absent - threads), instead);
    }

    // A thread that `waiting` waits for in vain, if any.
    static const Thread* absentee(const Thread* warp, const Thread& waiting, u32 lanes) {
        FOR_LANES(lane, lanes) {
            const Thread& other = warp[lane];
            if (other.finished || other.place != waiting.place || other.mask != waiting.mask) return &other;
        }
        return nullptr;
    }

    void exchange(Thread* warp, Meeting meeting, u32 lanes, bool whole) {
        if (meeting == Meeting::SyncWarp) {
            order.sync_warp(lanes, whole);
            counters.counts.warp_syncs++;
            return;
        }
        counters.counts.shuffles++;
        if (meeting == Meeting::Ballot) {
            u32 votes = 0;
            FOR_LANES(lane, lanes) votes |= warp[lane].value << lane;
            FOR_LANES(lane, lanes) warp[lane].result = votes;
            return;
        }
        if (meeting == Meeting::Maximum) {
            int most = INT_MIN;
            FOR_LANES(lane, lanes) most = std::max(most, int(warp[lane].value));
            FOR_LANES(lane, lanes) warp[lane].result = most;
            return;
        }
        FOR_LANES(lane, lanes) {
            const u32 source = warp[lane].source;
            if (!(lanes >> source & 1)) {
                threadIdx.x = warp + lane - threads;
                fault(warp[lane].place, 0, "a shuffle from lane %u, which takes no part in it", source);
            }
            warp[lane].result = warp[source].value;
        }
    }

    // Runs a warp until each of its lanes has finished or waits at a barrier.
    void run_warp(u32 first) {
        Thread* const warp = threads + first;
        const u32 present = ~0u >> (WARP - std::min(WARP, blockDim.x - first));
        order.begin_warp();
        for (runnable = present; runnable;) {
            threadIdx.x = first;
            yield(scheduler);
            counters.close_requests();
            const Thread *stuck = nullptr, *missed = nullptr;
            FOR_LANES(lane, present) {
                const Thread& thread = warp[lane];
                if (runnable >> lane & 1 || thread.finished || thread.meeting == Meeting::Barrier) continue;
                const u32 lanes = thread.mask & present;
                if (const Thread* absent = absentee(warp, thread, lanes)) {
                    if (!stuck) stuck = &thread, missed = absent;
                    continue;
                }
                exchange(warp, thread.meeting, lanes, lanes == present);
                runnable |= lanes;
            }
            if (stuck && !runnable) divergent(*stuck, *missed);
        }
    }

    // Lets all the threads through a barrier, or says that all have finished.
    bool pass_barrier() {
        Thread* const end = threads + blockDim.x;
        const Thread* waiting =
            std::find_if(threads, end, [](const Thread& thread) { return !thread.finished; });
        if (waiting == end) return false;
        u64 votes = 0;
        for (const Thread* thread = threads; thread != end; thread++) {
            if (thread->finished || thread->place != waiting->place) divergent(*waiting, *thread);
            votes += thread->value;
        }
        for (Thread* thread = threads; thread != end; thread++) thread->result = votes;
        order.barrier();
        counters.counts.barriers++;
        return true;
    }

    static u32 source_lane(Meeting meeting, u32 lane, u32 operand, u32 width) {
        const u32 first = lane & -width, last = first + width - 1;
        switch (meeting) {
        case Meeting::Shuffle: return first + (operand & (width - 1));
        case Meeting::ShuffleXor: return (lane ^ operand % WARP) > last ? lane : lane ^ operand % WARP;
        case Meeting::ShuffleUp: return lane < first + operand % WARP ? lane : lane - operand % WARP;
        default: return lane + operand % WARP > last ? lane : lane + operand % WARP;
        }
    }

public:
    // The last place in the kernel that any thread is known to have passed.
    Place last_place;

    void begin_launch(const Entry* kernel, const u64* words) {
        entry = kernel, arguments = words, last_place = 0;
        if (!stacks) {
            const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
            stacks = (char*)mmap(nullptr, MAX_THREADS * STACK_BYTES, PROT_NONE, flags, -1, 0);
        }
        while (started < blockDim.x) start_fiber(started++);
    }

    void run() {
        order.begin_block(), memory.begin_block(), copies.begin_block(), counters.begin_block();
        progress = progress + 1;
        do {
            for (u32 first = 0; first < blockDim.x; first += WARP) run_warp(first);
        } while (pass_barrier());
    }

    bool is_on_own_stack(const char* address) const {
        return u64(address - stacks) / STACK_BYTES == threadIdx.x;
    }

    u64 meet(Meeting meeting, u32 mask, u64 value, u32 operand, int width, Place place) {
        Thread& me = threads[threadIdx.x];
        const u32 lane = threadIdx.x % WARP;
        if (meeting != Meeting::Barrier && !(mask >> lane & 1))
            fault(place, 0, "a lane is not in its own mask");
        if (meeting >= Meeting::Shuffle) {
            if (width < 1 || width > 32 || width & (width - 1))
                fault(place, 0, "a shuffle of width %d", width);
            me.source = source_lane(meeting, lane, operand, width);
        }
        me.meeting = meeting, me.mask = mask, me.value = value, me.place = last_place = place;
        yield(me.context);
        return me.result;
    }
};

inline Block block;

// A fiber lives as long as the worker, and is one thread of every block.
inline void Block::fiber_main() {
    Thread& me = block.threads[threadIdx.x];
    switch_fiber(me.context, block.scheduler);
    for (;;) {
        me.finished = false;
        block.entry->call(block.arguments);
        me.finished = true;
        block.yield(me.context);
    }
}

}  // namespace sim
