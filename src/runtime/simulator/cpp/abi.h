// What a kernel's library and the worker both know. Like NVRTC, a kernel sees no standard header.
#pragma once

struct uint3 {
    unsigned x, y, z;
};

namespace sim {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

// The block's copy of the shared array that is declared on `line`.
void* static_shared(int line, const char* name, u64 bytes, u64 alignment);
void* dynamic_shared(const char* name, u64 alignment);

// Starts the running thread's copy of 4, 8 or 16 bytes, or of zeros if the source is not present.
void start_copy(void* to, const void* from, u32 bytes, bool present);

struct Entry {
    u64 parameters;
    void (*call)(const u64* arguments);
};

}  // namespace sim
