#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

enum { DEVICES = 2, TAG_SHIFT = 52, FAILED = 999, INVALID = 1 };
#define HOST_BITS ((UINT64_C(1) << TAG_SHIFT) - 1)

stand_in_controls stand_in;

typedef struct block {
    struct block *next;
    char *host;
    size_t bytes;
    int device;
} block;

typedef struct work {
    struct work *next;
    driver_stream stream;
    int device;
    void (*run)(const void *argument);
    _Alignas(16) char argument[];
} work;

typedef struct {
    driver_stream stream;
    bool is_pending;
} event;

static block *blocks;
static work *queue, **queue_end = &queue;
static int contexts[DEVICES], stack[8];

bool require(bool holds, const char *rule, const char *function) {
    if (!holds)
        stand_in.violations++, fprintf(stderr, "the stand-in's %s requires %s\n", function, rule);
    return holds;
}

static bool is_spared(void) {
    if (stand_in.calls_to_failure == 0)
        return true;
    return --stand_in.calls_to_failure > 0;
}

bool call_may_proceed(void) { return REQUIRE(stand_in.current_contexts > 0) && is_spared(); }
int current_device(void) { return stack[stand_in.current_contexts - 1]; }
bool is_host_address(const void *address) { return address && (uintptr_t)address <= HOST_BITS; }

static void *as_pointer(driver_address address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

void *stand_in_adopt(void *host, size_t bytes, int device) {
    block *made = malloc(sizeof *made);
    if (!made)
        abort();
    *made = (block){blocks, host, bytes, device};
    blocks = made;
    return as_pointer((uintptr_t)host | (uint64_t)(device + 1) << TAG_SHIFT);
}

char *host_view(const void *address, size_t bytes) {
    const uintptr_t host = (uintptr_t)address & HOST_BITS;
    const bool is_on_the_current_gpu =
        (int)((uintptr_t)address >> TAG_SHIFT) == current_device() + 1;
    const block *allocated = blocks;
    while (allocated && !(host >= (uintptr_t)allocated->host &&
                          host + bytes <= (uintptr_t)allocated->host + allocated->bytes))
        allocated = allocated->next;
    return REQUIRE(is_on_the_current_gpu) && REQUIRE(allocated) ? as_pointer(host) : NULL;
}

void enqueue(driver_stream stream, void (*run)(const void *argument), const void *argument,
             size_t bytes) {
    work *made = malloc(sizeof *made + bytes);
    if (!made)
        abort();
    *made = (work){NULL, stream, current_device(), run};
    memcpy(made->argument, argument, bytes);
    *queue_end = made, queue_end = &made->next;
    if (stand_in.is_eager)
        run_stream(stream);
}

void run_stream(driver_stream stream) {
    for (queue_end = &queue; *queue_end;) {
        work *first = *queue_end;
        if (first->stream != stream || first->device != current_device()) {
            queue_end = &first->next;
            continue;
        }
        *queue_end = first->next;
        first->run(first->argument);
        free(first);
    }
}

driver_result cuInit(unsigned flags) { return flags ? INVALID : is_spared() ? DRIVER_OK : FAILED; }
driver_result cuDriverGetVersion(int *version) { return *version = 13010, DRIVER_OK; }
driver_result cuDeviceGetCount(int *count) { return *count = DEVICES, DRIVER_OK; }
driver_result cuDeviceGet(int *device, int index) {
    return *device = index, REQUIRE(index >= 0 && index < DEVICES) ? DRIVER_OK : INVALID;
}

driver_result cuGetErrorName(driver_result result, const char **name) {
    *name = result == FAILED                 ? "CUDA_ERROR_UNKNOWN"
            : result == DRIVER_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
                                             : "CUDA_ERROR_INVALID_VALUE";
    return DRIVER_OK;
}

driver_result cuDeviceGetName(char *name, int length, int device) {
    snprintf(name, (size_t)length, "Stand-in %d", device);
    return DRIVER_OK;
}

driver_result cuDevicePrimaryCtxRetain(driver_context *context, int device) {
    if (!is_spared())
        return FAILED;
    *context = &contexts[device], contexts[device]++, stand_in.retained_contexts++;
    return DRIVER_OK;
}

driver_result cuDevicePrimaryCtxRelease_v2(int device) {
    stand_in.retained_contexts--;
    return REQUIRE(contexts[device]-- > 0) ? DRIVER_OK : INVALID;
}

driver_result cuCtxPushCurrent_v2(driver_context context) {
    if (!REQUIRE(context && *(int *)context > 0 && stand_in.current_contexts < 8) || !is_spared())
        return FAILED;
    stack[stand_in.current_contexts++] = (int)((int *)context - contexts);
    return DRIVER_OK;
}

driver_result cuCtxPopCurrent_v2(driver_context *context) {
    if (!REQUIRE(stand_in.current_contexts > 0))
        return INVALID;
    *context = &contexts[stack[--stand_in.current_contexts]];
    return DRIVER_OK;
}

/* A pool is its release threshold. */
driver_result cuMemPoolCreate(driver_pool *made, const driver_pool_properties *properties) {
    const driver_pool_properties usual = {PINNED_ALLOCATION, 0, LOCATED_ON_DEVICE,
                                          current_device()};
    if (!call_may_proceed() || !REQUIRE(memcmp(properties, &usual, sizeof usual) == 0) ||
        !REQUIRE(!stand_in.is_capturing) || !(*made = calloc(1, sizeof(uint64_t))))
        return FAILED;
    return stand_in.pools++, DRIVER_OK;
}

driver_result cuMemPoolSetAttribute(driver_pool pool, driver_pool_attribute which, void *value) {
    if (!call_may_proceed() || !REQUIRE(which == POOL_RELEASE_THRESHOLD))
        return FAILED;
    return *(uint64_t *)pool = *(uint64_t *)value, DRIVER_OK;
}

driver_result cuMemPoolDestroy(driver_pool pool) {
    free(pool);
    return stand_in.pools--, DRIVER_OK;
}

driver_result cuMemAllocFromPoolAsync(driver_address *address, size_t bytes, driver_pool pool,
                                      driver_stream stream) {
    (void)stream;
    void *host;
    const bool stays_mapped = *(uint64_t *)pool >= bytes;
    if (!call_may_proceed() || !REQUIRE(bytes > 0 && stays_mapped) || bytes > (size_t)1 << 32 ||
        posix_memalign(&host, 256, bytes))
        return DRIVER_OUT_OF_MEMORY;
    memset(host, 0xff, bytes); /* NaN */
    *address = (uintptr_t)stand_in_adopt(host, bytes, current_device());
    stand_in.allocations++;
    return DRIVER_OK;
}

static void run_free(const void *argument) {
    const char *host = host_view(as_pointer(*(const driver_address *)argument), 0);
    block **place = &blocks;
    while (*place && (*place)->host != host)
        place = &(*place)->next;
    block *allocated = *place;
    if (!REQUIRE(allocated) || !allocated)
        return;
    *place = allocated->next;
    free(allocated->host);
    free(allocated);
}

driver_result cuMemFreeAsync(driver_address address, driver_stream stream) {
    stand_in.allocations--;
    enqueue(stream, run_free, &address, sizeof address);
    return DRIVER_OK;
}

typedef struct {
    void *to;
    const void *from;
    size_t bytes;
    bool to_host, from_host;
} transfer;

static void run_transfer(const void *argument) {
    const transfer *t = argument;
    char *to = t->to_host ? t->to : host_view(t->to, t->bytes);
    const char *from = t->from_host ? t->from : host_view(t->from, t->bytes);
    if (to && from && REQUIRE(to + t->bytes <= from || from + t->bytes <= to))
        memcpy(to, from, t->bytes);
}

static driver_result copy(transfer t, driver_stream stream) {
    if (!call_may_proceed() ||
        !REQUIRE(is_host_address(t.to) == t.to_host && is_host_address(t.from) == t.from_host) ||
        !REQUIRE(!stand_in.is_capturing || !(t.to_host || t.from_host)))
        return FAILED;
    enqueue(stream, run_transfer, &t, sizeof t);
    return DRIVER_OK;
}

driver_result cuMemcpyHtoDAsync_v2(driver_address to, const void *from, size_t bytes,
                                   driver_stream stream) {
    return copy((transfer){as_pointer(to), from, bytes, false, true}, stream);
}

driver_result cuMemcpyDtoHAsync_v2(void *to, driver_address from, size_t bytes,
                                   driver_stream stream) {
    return copy((transfer){to, as_pointer(from), bytes, true, false}, stream);
}

driver_result cuMemcpyDtoDAsync_v2(driver_address to, driver_address from, size_t bytes,
                                   driver_stream stream) {
    return copy((transfer){as_pointer(to), as_pointer(from), bytes, false, false}, stream);
}

typedef struct {
    void *to;
    size_t pitch, width, height;
    unsigned short value;
} filling;

static void run_filling(const void *argument) {
    const filling *f = argument;
    char *to = host_view(f->to, (f->height - 1) * f->pitch + 2 * f->width);
    for (size_t i = 0; to && i < f->height * f->width; i++)
        memcpy(to + i / f->width * f->pitch + i % f->width * 2, &f->value, 2);
}

driver_result cuMemsetD2D16Async(driver_address to, size_t pitch, unsigned short value,
                                 size_t width, size_t height, driver_stream stream) {
    if (!call_may_proceed() ||
        !REQUIRE(to % 2 == 0 && pitch % 2 == 0 && pitch >= 2 * width && width > 0 && height > 0))
        return FAILED;
    enqueue(stream, run_filling, &(filling){as_pointer(to), pitch, width, height, value},
            sizeof(filling));
    return DRIVER_OK;
}

driver_result cuStreamSynchronize(driver_stream stream) {
    const int before = stand_in.violations;
    REQUIRE(!stand_in.is_capturing);
    stand_in.waits++;
    run_stream(stream);
    return call_may_proceed() && stand_in.violations == before ? DRIVER_OK : FAILED;
}

driver_result cuStreamIsCapturing(driver_stream stream, driver_capture *state) {
    (void)stream;
    return *state = stand_in.is_capturing, call_may_proceed() ? DRIVER_OK : FAILED;
}

driver_result cuEventCreate(driver_event *made, unsigned flags) {
    if (!call_may_proceed() || !REQUIRE(flags == EVENT_WITHOUT_TIMING) ||
        !(*made = calloc(1, sizeof(event))))
        return FAILED;
    return stand_in.events++, DRIVER_OK;
}

static void run_event(const void *argument) { (*(event *const *)argument)->is_pending = false; }

driver_result cuEventRecord(driver_event handle, driver_stream stream) {
    if (!call_may_proceed() || !REQUIRE(!((event *)handle)->is_pending))
        return FAILED;
    *(event *)handle = (event){stream, true};
    enqueue(stream, run_event, (const void *)&handle, sizeof handle);
    return DRIVER_OK;
}

driver_result cuEventQuery(driver_event handle) {
    if (!call_may_proceed() || !REQUIRE(!stand_in.is_capturing))
        return FAILED;
    return ((event *)handle)->is_pending ? DRIVER_NOT_READY : DRIVER_OK;
}

driver_result cuEventSynchronize(driver_event handle) {
    if (((event *)handle)->is_pending)
        run_stream(((event *)handle)->stream);
    return DRIVER_OK;
}

driver_result cuEventDestroy_v2(driver_event handle) {
    if (!REQUIRE(!((event *)handle)->is_pending))
        return INVALID;
    free(handle);
    return stand_in.events--, DRIVER_OK;
}
