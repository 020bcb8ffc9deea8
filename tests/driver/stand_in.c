// A stand-in for NVIDIA's driver and for NVRTC. It records calls, injects errors and aborts on misuse.
//
// It proves only the sequence of calls. Every kernel copies its first buffer to its second. Queued work runs as
// late as it may, when the host waits for it, so that a missing wait shows as wrong data.

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, OUT_OF_MEMORY = 2, NVRTC_COMPILATION = 6, NVRTC_BUILTINS = 7 };
enum { NO_DEVICE = 100, NOT_FOUND = 500, UNKNOWN = 999 };
enum { MOST = 1 << 14, MEMORY_POOLS_SUPPORTED = 115 };

// The test sets these.
int64_t gpus = 2, driver_version = 13000, arch = 90, max_blocks = INT32_MAX, memory_bytes = 1ll << 30;
int64_t calls_until_error = -1;
// Once there is a fast size of block, launches of any other are slow, but for those of an idle size, which do nothing.
int64_t fast_threads, idle_threads;
// The test reads these.
int64_t most_used_bytes, overlapped_bytes, live_objects, used_bytes;
int64_t last_blocks, last_threads, last_shared_bytes, last_arch, last_argument_count;
int64_t last_arguments[512];
static char calls[1 << 20];
static size_t calls_len;

#define REQUIRE(holds) ((holds) ? (void)0 : (fprintf(stderr, "misuse in %s: %s\n", __func__, #holds), abort()))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int contexts_pushed;
static _Thread_local void *bound;
static int started, retained;

static void unlock(int *guard) { pthread_mutex_unlock(&mutex); }

// Locks, and says whether this is the call to fail.
static int begin(const char *name) {
    pthread_mutex_lock(&mutex);
    if (calls_len + 64 < sizeof calls) calls_len += sprintf(calls + calls_len, "%s ", name);
    return calls_until_error-- == 0;
}

#define BEGIN __attribute__((cleanup(unlock))) int injected = begin(__func__)
#define CALL(error) BEGIN; if (injected) return error
#define STARTED CALL(UNKNOWN); REQUIRE(started)
#define IN_CONTEXT CALL(UNKNOWN); REQUIRE(contexts_pushed > 0 || bound)

// The names of the calls since this was last asked.
const char *take_calls(void) {
    calls[calls_len] = 0;
    calls_len = 0;
    return calls;
}

int current_contexts(void) { return contexts_pushed; }

// Objects. A handle is the address of an object's bytes.

typedef enum { DEVICE = 1, PINNED, STREAM, EVENT, MODULE, PROGRAM } Kind;
typedef struct { Kind kind; char *bytes; size_t len; int64_t value; void *stream; } Object;
static Object objects[MOST];

static void *create(Kind kind, size_t len, const char *text) {
    REQUIRE(len > 0 && live_objects < MOST);
    Object *object = &objects[live_objects++];
    *object = (Object){kind, calloc(len, 1), len};
    return text ? strcpy(object->bytes, text) : object->bytes;
}

// The object that holds a range.
static Object *find(Kind kind, const char *start, size_t len) {
    Object *object = objects;
    while (object < objects + live_objects && !(object->bytes <= start && start + len <= object->bytes + object->len))
        object++;
    REQUIRE(object < objects + live_objects && object->kind == kind);
    return object;
}

// The queue, which holds the work of all the streams. Work that waits for an event names its stream and its end.

typedef struct { char *to, *from, *module; size_t len; void *awaited; int64_t until; void *stream; int done; } Work;
static Work queue[MOST];
static int64_t queued, finished;

static int enqueue(void *stream, Work work) {
    find(STREAM, stream, 1);
    REQUIRE(queued - finished < MOST);
    work.stream = stream;
    queue[queued++ % MOST] = work;
    return SUCCESS;
}

// Whether a stream other than this one has a kernel to run.
static int busy_beside(void *stream) {
    for (int64_t k = finished; k < queued; k++)
        if (queue[k % MOST].module && !queue[k % MOST].done && queue[k % MOST].stream != stream) return 1;
    return 0;
}

// Runs one stream's work, or with none, everyone's.
static int run_until(void *stream, int64_t end) {
    for (int64_t k = finished; k < end; k++) {
        Work *work = &queue[k % MOST];
        if (work->done || (stream && work->stream != stream)) continue;
        if (work->awaited) run_until(work->awaited, work->until);
        else memmove(work->to, work->from, work->len);
        if (!work->module && busy_beside(work->stream)) overlapped_bytes += work->len;
        work->done = 1;
    }
    while (finished < queued && queue[finished % MOST].done) finished++;
    return SUCCESS;
}

// An injected error comes after the deed, so that any leak is the caller's own.
static int destroy(Kind kind, char *handle, int injected) {
    Object *object = find(kind, handle, 1);
    REQUIRE(object->bytes == handle && (kind == PROGRAM || contexts_pushed > 0 || bound));
    for (int64_t k = finished; k < queued; k++) {
        Work *work = &queue[k % MOST];
        if (work->done) continue;
        REQUIRE(work->module != handle);
        REQUIRE((size_t)(work->to - handle) >= object->len && (size_t)(work->from - handle) >= object->len);
    }
    if (kind == DEVICE) used_bytes -= object->len;
    free(handle);
    *object = objects[--live_objects];
    return injected ? UNKNOWN : SUCCESS;
}

// The driver.

int cuGetErrorString(int error, const char **text) {
    *text = error == NO_DEVICE ? "no CUDA-capable device is detected" : "injected";
    return SUCCESS;
}
int cuInit(unsigned flags) { CALL(UNKNOWN); started = 1; return gpus ? SUCCESS : NO_DEVICE; }
int cuDriverGetVersion(int *version) { CALL(UNKNOWN); *version = driver_version; return SUCCESS; }
int cuDeviceGetCount(int *count) { STARTED; *count = gpus; return SUCCESS; }
int cuDeviceGet(int *device, int ordinal) { STARTED; REQUIRE(ordinal < gpus); *device = ordinal; return SUCCESS; }
int cuDeviceGetName(char *name, int len, int device) { STARTED; snprintf(name, len, "Stand-in"); return SUCCESS; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { STARTED; *bytes = memory_bytes; return SUCCESS; }
int cuDeviceGetAttribute(int *value, int which, int device) {
    STARTED;
    *value = which == 75 ? arch / 10 : which == 76 ? arch % 10 : which == 16 ? 2 : which == 5 ? max_blocks : -1;
    if (which == MEMORY_POOLS_SUPPORTED) *value = 0;
    REQUIRE(*value >= 0);
    return SUCCESS;
}

int retained_contexts(void) { return retained; }
int cuDevicePrimaryCtxRetain(void **context, int device) { STARTED; retained++; *context = &retained; return SUCCESS; }
int cuDevicePrimaryCtxRelease_v2(int device) { BEGIN; REQUIRE(retained-- > 0); return injected ? UNKNOWN : SUCCESS; }
int cuCtxPushCurrent_v2(void *context) {
    STARTED;
    REQUIRE(context == &retained && retained > 0);
    contexts_pushed++;
    return SUCCESS;
}
int cuCtxPopCurrent_v2(void **context) { REQUIRE(contexts_pushed-- > 0); *context = &retained; return SUCCESS; }

// The user's own code calls these. It also copies pageable memory, which it may do outside our pushed contexts.
int cuCtxGetCurrent(void **context) { *context = bound; return SUCCESS; }
int cuCtxSetCurrent(void *context) { REQUIRE(context == &retained); bound = context; return SUCCESS; }
int cuCtxSynchronize(void) { IN_CONTEXT; return run_until(0, queued); }

int cuStreamCreate(void **stream, unsigned flags) { IN_CONTEXT; *stream = create(STREAM, 1, 0); return SUCCESS; }
int cuStreamSynchronize(void *stream) { IN_CONTEXT; if (stream) find(STREAM, stream, 1); return run_until(stream, queued); }
int cuStreamDestroy_v2(void *stream) { BEGIN; return destroy(STREAM, stream, injected); }

int cuEventCreate(void **event, unsigned flags) { IN_CONTEXT; *event = create(EVENT, 1, 0); return SUCCESS; }
int cuEventRecord(void *event, void *stream) {
    IN_CONTEXT;
    find(EVENT, event, 1)->value = queued, find(EVENT, event, 1)->stream = stream;
    return SUCCESS;
}
int cuEventSynchronize(void *event) { IN_CONTEXT; return run_until(find(EVENT, event, 1)->stream, find(EVENT, event, 1)->value); }
int cuStreamWaitEvent(void *stream, void *event, unsigned flags) {
    IN_CONTEXT;
    return enqueue(stream, (Work){.awaited = find(EVENT, event, 1)->stream, .until = find(EVENT, event, 1)->value});
}
int cuEventDestroy_v2(void *event) { BEGIN; return destroy(EVENT, event, injected); }

int cuMemGetInfo_v2(size_t *left, size_t *all) { IN_CONTEXT; *left = (*all = memory_bytes) - used_bytes; return SUCCESS; }
int cuMemAlloc_v2(void **address, size_t len) {
    IN_CONTEXT;
    if (len > memory_bytes - used_bytes) return OUT_OF_MEMORY;
    used_bytes += len;
    if (used_bytes > most_used_bytes) most_used_bytes = used_bytes;
    *address = create(DEVICE, len, 0);
    return SUCCESS;
}
int cuMemFree_v2(void *address) { BEGIN; return destroy(DEVICE, address, injected); }
int cuMemHostAlloc(void **start, size_t len, unsigned flags) { IN_CONTEXT; *start = create(PINNED, len, 0); return SUCCESS; }
int cuMemFreeHost(void *start) { BEGIN; return destroy(PINNED, start, injected); }

int cuMemcpyHtoDAsync_v2(char *to, char *from, size_t len, void *stream) {
    IN_CONTEXT;
    REQUIRE(len > 0 && find(DEVICE, to, len) && (!contexts_pushed || find(PINNED, from, len)));
    return enqueue(stream, (Work){to, from, 0, len});
}
int cuMemcpyDtoHAsync_v2(char *to, char *from, size_t len, void *stream) {
    IN_CONTEXT;
    REQUIRE(len > 0 && (!contexts_pushed || find(PINNED, to, len)) && find(DEVICE, from, len));
    return enqueue(stream, (Work){to, from, 0, len});
}

// An image is the kernel's source, and a function is the place in it where the parameters start.
int cuModuleLoadData(void **module, const char *image) {
    IN_CONTEXT;
    *module = create(MODULE, strlen(image) + 1, image);
    find(MODULE, *module, 1)->value = 48 << 10;
    return SUCCESS;
}
int cuModuleUnload(void *module) { BEGIN; return destroy(MODULE, module, injected); }
int cuModuleGetFunction(char **function, char *module, const char *name) {
    IN_CONTEXT;
    char call[256], *kernel = strstr(find(MODULE, module, 1)->bytes, "extern \"C\" __global__");
    snprintf(call, sizeof call, "%s(", name);
    return kernel && (*function = strstr(kernel, call)) ? SUCCESS : NOT_FOUND;
}
int cuFuncSetAttribute(char *function, int which, int value) {
    IN_CONTEXT;
    REQUIRE(which == 8 && value <= 227 << 10);
    find(MODULE, function, 1)->value = value;
    return SUCCESS;
}
int cuLaunchKernel(char *function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y,
                   unsigned block_z, unsigned shared_bytes, void *stream, int64_t **arguments, void **extra) {
    IN_CONTEXT;
    Object *module = find(MODULE, function, 1);
    REQUIRE(0 < blocks && blocks <= max_blocks && 0 < threads && threads <= 1024 && !extra);
    REQUIRE(grid_y * grid_z * block_y * block_z == 1 && shared_bytes <= module->value);
    last_blocks = blocks, last_threads = threads, last_shared_bytes = shared_bytes, last_argument_count = 0;
    for (char *parameter = function; parameter[-1] != ')' || parameter == function;) {
        size_t len = strcspn(parameter, ",)");
        int64_t argument = last_arguments[last_argument_count] = *arguments[last_argument_count];
        if (memchr(parameter, '*', len)) find(DEVICE, (char *)argument, 1);
        last_argument_count++, parameter += len + 1;
    }
    if (threads == idle_threads) return SUCCESS;
    if (fast_threads && threads != fast_threads) usleep(30000);
    Object *from = find(DEVICE, (char *)last_arguments[0], 1), *to = find(DEVICE, (char *)last_arguments[1], 1);
    return enqueue(stream, (Work){to->bytes, from->bytes, module->bytes, from->len < to->len ? from->len : to->len});
}

// NVRTC, of the release that MAJOR names. Like the real one, it asks the loader for the library BUILTINS, if defined.

static const int ARCHS[] = {MAJOR < 13 ? 70 : 75, 80, 86, 87, 90, 120};
static const char *build_log = "injected";

int nvrtcVersion(int *major, int *minor) { *major = MAJOR, *minor = 0; return SUCCESS; }
int nvrtcGetNumSupportedArchs(int *count) { *count = sizeof ARCHS / sizeof *ARCHS; return SUCCESS; }
int nvrtcGetSupportedArchs(int *archs) { memcpy(archs, ARCHS, sizeof ARCHS); return SUCCESS; }
int nvrtcCreateProgram(void **program, const char *source, const char *name, int count, void *headers, void *names) {
    CALL(NVRTC_COMPILATION);
    *program = create(PROGRAM, strlen(source) + 1, source);
    return SUCCESS;
}
int nvrtcCompileProgram(void *program, int count, const char **options) {
    CALL(NVRTC_COMPILATION);
    REQUIRE(count > 0 && sscanf(options[0], "--gpu-architecture=sm_%ld", &last_arch) == 1);
    int contracts = 1;
    for (int k = 0; k < count; k++) contracts &= strcmp(options[k], "--fmad=false") != 0;
    REQUIRE(!contracts);
#ifdef BUILTINS
    if (!dlopen(BUILTINS, RTLD_NOW)) return build_log = "failed to open " BUILTINS, NVRTC_BUILTINS;
#endif
    return SUCCESS;
}
int nvrtcGetProgramLogSize(void *program, size_t *len) { *len = strlen(build_log) + 1; return SUCCESS; }
int nvrtcGetProgramLog(void *program, char *log) { strcpy(log, build_log); return SUCCESS; }
int nvrtcGetCUBINSize(char *program, size_t *len) { CALL(NVRTC_COMPILATION); *len = find(PROGRAM, program, 1)->len; return SUCCESS; }
int nvrtcGetCUBIN(char *program, char *cubin) { CALL(NVRTC_COMPILATION); strcpy(cubin, program); return SUCCESS; }
int nvrtcDestroyProgram(void **program) {
    pthread_mutex_lock(&mutex);
    destroy(PROGRAM, *program, 0);
    return pthread_mutex_unlock(&mutex);
}
