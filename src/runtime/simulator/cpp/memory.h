// Global and shared memory, and the check of every access to them.
//
// Each buffer and shared array lies in the middle of a slot of address space, at least four times its size.
// So an address says at once which it was meant for, and a stray access meets no neighbour.
#pragma once

#include <string.h>
#include <sys/mman.h>

#include "counters.h"
#include "races.h"

namespace sim {

constexpr u64 MAX_STATIC_SHARED = 48 << 10, MAX_SHARED = 227 << 10, MAX_SHARED_ARRAYS = 128;

// How many bytes have been written for the first time, and blocks begun. A kernel that hangs adds nothing to
// it.
inline volatile u64 progress;

struct Region {
    char name[64] = {};
    char* start = nullptr;
    u64 bytes = 0;
    bool shared = false, writable = false;
    // The line that declares a static shared array.
    int line = 0;
    // A bit for each byte: whether it has been written, and whether an asynchronous copy to it is under way.
    std::vector<u16> written, arriving;
    std::vector<Page> pages;

    void forget() {
        written.assign((bytes + 15) / 16, 0);
        arriving.assign(shared ? written.size() : 0, 0);
        pages.clear();
        pages.resize(writable ? (bytes + Page::BYTES - 1) / Page::BYTES : 0);
    }

    const char* space() const { return shared ? "shared" : "global"; }
    static const char* verb(bool writes) { return writes ? "write" : "read"; }

    [[noreturn, gnu::cold]] void refuse(Place place, const char* what, bool writes, u64 offset,
                                        u32 size) const {
        fault(place, 0, "%s: a %s of %u bytes at byte %lld of %s `%s`, which has %llu", what, verb(writes),
              size, (long long)offset, space(), name, bytes);
    }

    [[noreturn, gnu::cold]] void race(Place place, bool writes, u64 offset, Access earlier,
                                      bool wrote) const {
        const u32 block = order.block_of(earlier);
        const bool same_warp = earlier.thread() / WARP == threadIdx.x / WARP;
        const char* scope = block != blockIdx.x ? "between blocks"
                            : same_warp         ? "within a warp"
                                                : "within a block";
        fault(place, earlier.place,
              "race %s: a %s at byte %llu of %s `%s`, unordered with a %s by thread %u of block %u", scope,
              verb(writes), offset, space(), name, verb(wrote), earlier.thread(), block);
    }

    static u16 bits_of(u64 offset, u32 size) { return ((1u << size) - 1) << offset % 16; }

    template <bool Writes> void record(u64 offset, u32 size, Place place) {
        if (!writable) return;
        pages[offset / Page::BYTES].record<Writes>(
            offset % Page::BYTES, size, place,
            [&](Access earlier, bool wrote) { race(place, Writes, offset, earlier, wrote); });
    }

    template <bool Writes, u32 Size> void access(const char* address, Place place) {
        const u64 offset = address - start;
        if (offset >= bytes || offset + Size > bytes) refuse(place, "out of bounds", Writes, offset, Size);
        if ((u64)address % Size || offset % Size) refuse(place, "misaligned", Writes, offset, Size);
        if (Writes && !writable) refuse(place, "read-only memory", Writes, offset, Size);
        const u16 bits = bits_of(offset, Size);
        if (shared && arriving[offset / 16] & bits)
            refuse(place, "race with an asynchronous copy that has not been waited for", Writes, offset, Size);
        record<Writes>(offset, Size, place);
        if ((written[offset / 16] & bits) != bits) {
            if (!Writes) refuse(place, "unwritten memory", Writes, offset, Size);
            written[offset / 16] |= bits;
            progress = progress + 1;
        }
        if (counters.enabled) counters.access(place, shared, Writes, (u64)address, Size);
    }
};

class Memory {
    char* arena = nullptr;
    u64 arena_bytes = 0, slot_shift = 0, static_bytes = 0, dynamic_bytes = 0;
    u64 buffers = 0;

    Region& add(const char* name, u64 bytes, u64 skew, bool shared, bool writable) {
        Region& region = regions.emplace_back();
        strncpy(region.name, name, sizeof region.name - 1);
        region.start = arena + ((2 * regions.size() - 1) << (slot_shift - 1)) + skew;
        region.bytes = bytes, region.shared = shared, region.writable = writable;
        region.forget();
        return region;
    }

public:
    // The buffers, then the shared arrays as threads come to their declarations.
    std::vector<Region> regions;

    void begin_launch(u64 buffer_count, u64 largest, u64 dynamic) {
        for (slot_shift = 28; 1ull << slot_shift < 4 * largest;) slot_shift++;
        const u64 needed = (buffer_count + MAX_SHARED_ARRAYS) << slot_shift;
        if (needed > arena_bytes) {
            if (arena) munmap(arena, arena_bytes);
            const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
            arena = (char*)mmap(nullptr, arena_bytes = needed, PROT_READ | PROT_WRITE, flags, -1, 0);
            if (arena == MAP_FAILED) fault(0, 0, "the host has no %llu bytes of address space", needed);
            madvise(arena, arena_bytes, MADV_NOHUGEPAGE);
        }
        regions.clear();
        regions.reserve(buffer_count + MAX_SHARED_ARRAYS);
        buffers = buffer_count, static_bytes = 0, dynamic_bytes = dynamic;
    }

    Region& add_buffer(const char* name, u64 bytes, bool writable) {
        return add(name, bytes, 0, false, writable);
    }

    void begin_block() {
        for (u64 k = buffers; k < regions.size(); k++) regions[k].forget();
    }

    // The array is aligned as it asks and no better, so that a wider access to it is seen to be misaligned.
    // Line 0 stands for the dynamic memory.
    char* shared(int line, const char* name, u64 bytes, u64 alignment, Place place) {
        for (u64 k = buffers; k < regions.size(); k++) {
            if (regions[k].line == line) return regions[k].start;
        }
        static_bytes += bytes;
        if (static_bytes > MAX_STATIC_SHARED || static_bytes + dynamic_bytes > MAX_SHARED) {
            fault(place, 0,
                  "launch limit: %llu bytes of static shared memory beside %llu of dynamic; the limits are "
                  "%llu static and %llu in all",
                  static_bytes, dynamic_bytes, MAX_STATIC_SHARED, MAX_SHARED);
        }
        if (regions.size() == buffers + MAX_SHARED_ARRAYS)
            fault(place, 0, "too many shared arrays to simulate");
        Region& region = add(name, line ? bytes : dynamic_bytes, alignment, true, true);
        region.line = line;
        return region.start;
    }

    Region* find(const char* address) {
        const u64 slot = (u64)(address - arena) >> slot_shift;
        return slot < regions.size() ? &regions[slot] : nullptr;
    }
};

inline Memory memory;

}  // namespace sim
