// Asynchronous copies from global to shared memory.
//
// A copy may happen at any time between its start and its thread's next wait. So it counts as an access at both
// ends of that span, and in between nothing may touch its destination.
#pragma once

#include "memory.h"

namespace sim {

class Copies {
    struct Copy {
        // A copy of zeros has no source.
        Region *destination, *source;
        u64 to, from;
        u32 bytes;
        Place place;
    };

    std::vector<Copy> under_way[MAX_THREADS];

public:
    template <u32 Bytes> void start(char* to, const char* from, bool present, Place place) {
        Region *destination = memory.find(to), *source = present ? memory.find(from) : nullptr;
        if (!destination || !destination->shared || (present && (!source || source->shared)))
            fault(place, 0, "out of bounds: an asynchronous copy that is not from a buffer to shared memory");
        if (source) source->access<false, Bytes>(from, place);
        // A lane with no source still executes the instruction, so its later reads stay in step with the other lanes'.
        else if (counters.enabled) counters.skip(place, Bytes);
        destination->access<true, Bytes>(to, place);
        source ? memcpy(to, from, Bytes) : memset(to, 0, Bytes);
        const u64 offset = to - destination->start;
        destination->arriving[offset / 16] |= Region::bits_of(offset, Bytes);
        under_way[threadIdx.x].push_back(
            {destination, source, offset, source ? u64(from - source->start) : 0, Bytes, place});
    }

    void wait() {
        for (const Copy& copy : under_way[threadIdx.x]) {
            copy.destination->arriving[copy.to / 16] &= ~Region::bits_of(copy.to, copy.bytes);
            copy.destination->record<true>(copy.to, copy.bytes, copy.place);
            if (copy.source) copy.source->record<false>(copy.from, copy.bytes, copy.place);
        }
        under_way[threadIdx.x].clear();
    }

    void begin_block() {
        for (u32 thread = 0; thread < blockDim.x; thread++) under_way[thread].clear();
    }
};

inline Copies copies;

}  // namespace sim
