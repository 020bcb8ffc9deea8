// Counts what a launch would ask of a GPU's memory.
//
// Lanes run one after another here, and together on a GPU. So between two meetings of a warp, the n-th access
// that each lane makes at one place in the code is taken to be one request.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "order.h"

namespace sim {

constexpr u64 SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4;
// Requests stay open until the warp next meets, and this many take about 600 MB.
constexpr u64 MAX_OPEN = 1 << 21;

struct Traffic {
    u64 requests, sectors, useful_bytes, block_sectors;
};

// In the order of `Counts` in `counts.rs`.
struct Counts {
    Traffic reads, writes;
    u64 shared_requests, wavefronts, ideal_wavefronts, barriers, warp_syncs, shuffles;
};

class Counters {
    struct Request {
        bool shared, writes;
        u32 bytes, lanes;
        u64 addresses[WARP];
    };

    // The requests from one place since the last meeting, and how far the running lane has come through them.
    struct Site {
        std::vector<u32> requests;
        u32 thread, next;
    };

    std::vector<Request> open;
    std::unordered_map<Place, Site> sites;
    std::unordered_set<u64> block_sectors[2];

    static u32 sort_distinct(u64* values, u32 count) {
        std::sort(values, values + count);
        return std::unique(values, values + count) - values;
    }

    void tally_global(const Request& request) {
        if (!request.lanes) return;
        u64 values[WARP];
        u32 count = 0;
        FOR_LANES(lane, request.lanes) values[count++] = request.addresses[lane];
        count = sort_distinct(values, count);
        Traffic& traffic = request.writes ? counts.writes : counts.reads;
        traffic.requests++;
        traffic.useful_bytes += count * request.bytes;
        for (u32 k = 0; k < count; k++) {
            const u64 sector = values[k] / SECTOR_BYTES;
            if (k > 0 && sector == values[k - 1] / SECTOR_BYTES) continue;
            traffic.sectors++;
            traffic.block_sectors += block_sectors[request.writes].insert(sector).second;
        }
    }

    // Wide accesses go by half or quarter warps. Each takes as many wavefronts as its busiest bank has words.
    void tally_shared(const Request& request) {
        const u32 width = std::max<u32>(request.bytes, BANK_BYTES), together = BANKS * BANK_BYTES / width;
        counts.shared_requests++;
        for (u32 first = 0; first < WARP; first += together) {
            u64 values[WARP];
            u32 count = 0, load[BANKS] = {}, most = 0;
            FOR_LANES(lane, request.lanes & ((1ull << together) - 1) << first) {
                values[count++] = request.addresses[lane] / width;
            }
            count = sort_distinct(values, count);
            for (u32 k = 0; k < count; k++) most = std::max(most, ++load[values[k] % together]);
            counts.wavefronts += most;
            counts.ideal_wavefronts += most > 0;
        }
    }

    Request& next_request(Place place, bool shared, bool writes, u32 bytes) {
        Site& site = sites[place];
        if (site.thread != threadIdx.x) site.thread = threadIdx.x, site.next = 0;
        if (site.next == site.requests.size()) {
            if (open.size() == MAX_OPEN)
                fault(place, 0, "a warp makes too many requests in a row to be counted");
            site.requests.push_back(open.size());
            open.push_back({shared, writes, bytes, 0, {}});
        }
        return open[site.requests[site.next++]];
    }

public:
    bool enabled;
    Counts counts;

    [[gnu::noinline]] void access(Place place, bool shared, bool writes, u64 address, u32 bytes) {
        Request& request = next_request(place, shared, writes, bytes);
        request.lanes |= 1u << threadIdx.x % WARP;
        request.addresses[threadIdx.x % WARP] = address;
    }

    // The running lane takes no part in a read of global memory.
    void skip(Place place, u32 bytes) { next_request(place, false, false, bytes); }

    // All the lanes of the running warp wait, or have finished.
    void close_requests() {
        if (open.empty()) return;
        for (const Request& request : open) request.shared ? tally_shared(request) : tally_global(request);
        open.clear();
        sites.clear();
    }

    void begin_block() {
        if (enabled) block_sectors[0] = {}, block_sectors[1] = {};
    }
};

inline Counters counters;

}  // namespace sim
