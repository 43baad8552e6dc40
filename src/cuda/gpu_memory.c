#include "cuda/gpu_memory.h"

#include <stdlib.h>

#include "base/tensor.h"

enum { MIN_STAGING_BYTES = 4096 };

static driver_address address_of(const void *memory) { return (uintptr_t)memory; }

/* The default pool would unmap its free memory at each synchronization. */
static void create_pool(gpu *g) {
    const driver_pool_properties properties = {.allocation_type = PINNED_ALLOCATION,
                                               .location_type = LOCATED_ON_DEVICE,
                                               .device = g->device};
    driver_pool made = NULL;
    DRIVER(g, cuMemPoolCreate, &made, &properties);
    if (gpu_has_failed(g))
        return;
    DRIVER(g, cuMemPoolSetAttribute, made, POOL_RELEASE_THRESHOLD, &(uint64_t){UINT64_MAX});
    if (gpu_has_failed(g))
        g->api->cuMemPoolDestroy(made);
    else
        g->pool = made;
}

static void *pool_allocate(gpu *g, int64_t bytes) {
    driver_address address = 0;
    if (!g->pool)
        create_pool(g);
    if (gpu_has_failed(g))
        return NULL;
    DRIVER(g, cuMemAllocFromPoolAsync, &address, (size_t)bytes, g->pool, g->stream);
    error_suffix(&g->failure, g->failure.status, ", for %s", bytes_text(bytes).text);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers
    return gpu_has_failed(g) ? NULL : (void *)(uintptr_t)address;
}

static void pool_free(gpu *g, void *memory) {
    if (memory)
        gpu_note_driver(g, "cuMemFreeAsync", g->api->cuMemFreeAsync(address_of(memory), g->stream));
}

void *gpu_allocate(gpu *g, int64_t bytes) {
    if (bytes == 0 || gpu_has_failed(g))
        return NULL;
    if (!g->allocator.allocate)
        return pool_allocate(g, bytes);
    void *memory = g->allocator.allocate(g->allocator.user, g->index, g->stream, bytes);
    if (!memory)
        error_set(&g->failure, ORTHIC_NO_MEMORY, "the allocator has no %s on cuda:%d",
                  bytes_text(bytes).text, g->index);
    return memory;
}

void gpu_free(gpu *g, void *memory) {
    if (!g->allocator.allocate)
        pool_free(g, memory);
    else if (memory && g->allocator.release)
        g->allocator.release(g->allocator.user, g->index, g->stream, memory);
}

void gpu_upload(gpu *g, void *to, const void *from, int64_t bytes) {
    if (bytes > 0)
        DRIVER(g, cuMemcpyHtoDAsync_v2, address_of(to), from, (size_t)bytes, g->stream);
}

void gpu_download(gpu *g, void *to, const void *from, int64_t bytes) {
    if (bytes > 0)
        DRIVER(g, cuMemcpyDtoHAsync_v2, to, address_of(from), (size_t)bytes, g->stream);
}

void gpu_copy(gpu *g, void *to, const void *from, int64_t bytes) {
    if (bytes > 0)
        DRIVER(g, cuMemcpyDtoDAsync_v2, address_of(to), address_of(from), (size_t)bytes, g->stream);
}

void gpu_clear(gpu *g, orthic_dtype dtype, void *data, int64_t runs, int64_t length, int64_t step) {
    const int64_t size = dtype_bytes(dtype);
    if (runs == 1 || step == length)
        step = length *= runs, runs = 1;
    if (runs > 0 && length > 0)
        DRIVER(g, cuMemsetD2D16Async, address_of(data), (size_t)(step * size), 0,
               (size_t)(length * size / 2), (size_t)runs, g->stream);
}

/* In every dtype, only the last 16 bits of a one differ from a zero's. */
void gpu_set_ones(gpu *g, orthic_dtype dtype, void *data, int64_t count, int64_t step) {
    const unsigned short last_bits = dtype == ORTHIC_FLOAT16   ? 0x3c00
                                     : dtype == ORTHIC_FLOAT64 ? 0x3ff0
                                                               : 0x3f80;
    const int64_t size = dtype_bytes(dtype);
    if (count > 0)
        DRIVER(g, cuMemsetD2D16Async, address_of(data) + (driver_address)size - 2,
               (size_t)(step * size), last_bits, 1, (size_t)count, g->stream);
}

void *gpu_ones(gpu *g, orthic_dtype dtype, int64_t count) {
    void *ones = gpu_allocate(g, size_mul(count, dtype_bytes(dtype)));
    gpu_clear(g, dtype, ones, 1, count, count);
    gpu_set_ones(g, dtype, ones, count, 1);
    return ones;
}

static void staging_destroy(gpu *g, staging_buffer *unused) {
    pool_free(g, unused->device);
    if (unused->done)
        g->api->cuEventDestroy_v2(unused->done);
    free(unused->host);
    free(unused);
}

static staging_buffer *staging_create(gpu *g, int64_t bytes) {
    staging_buffer *made = calloc(1, sizeof *made);
    if (!made || !(made->host = memory_allocate(bytes))) {
        memory_failure(&g->failure, bytes, "the list of products");
        free(made);
        return NULL;
    }
    driver_event event = NULL;
    DRIVER(g, cuEventCreate, &event, EVENT_WITHOUT_TIMING);
    made->done = gpu_has_failed(g) ? NULL : event;
    made->bytes = bytes, made->device = pool_allocate(g, bytes);
    if (!gpu_has_failed(g))
        return made;
    staging_destroy(g, made);
    return NULL;
}

static staging_buffer *take_oldest(gpu *g) {
    staging_buffer *oldest = g->oldest;
    g->oldest = oldest->next, oldest->next = NULL;
    return oldest;
}

/* The buffers form a queue, which grows only when queued work still uses the oldest. */
staging_buffer *gpu_take_staging(gpu *g, int64_t bytes) {
    while (g->oldest && !gpu_has_failed(g)) {
        const driver_result state = g->api->cuEventQuery(g->oldest->done);
        if (state == DRIVER_NOT_READY)
            break;
        gpu_note_driver(g, "cuEventQuery", state);
        if (gpu_has_failed(g))
            break;
        if (g->oldest->bytes >= bytes)
            return take_oldest(g);
        staging_destroy(g, take_oldest(g));
    }
    return gpu_has_failed(g) ? NULL
                             : staging_create(g, max_i64(MIN_STAGING_BYTES, size_mul(bytes, 2)));
}

void gpu_return_staging(gpu *g, staging_buffer *taken) {
    const driver_result result = g->api->cuEventRecord(taken->done, g->stream);
    gpu_note_driver(g, "cuEventRecord", result);
    if (result != DRIVER_OK) /* without the event, wait for the stream */
        gpu_wait(g);
    if (g->oldest)
        g->newest->next = taken;
    else
        g->oldest = taken;
    g->newest = taken;
}

void gpu_release_memory(gpu *g) {
    while (g->oldest) {
        g->api->cuEventSynchronize(g->oldest->done);
        staging_destroy(g, take_oldest(g));
    }
    if (g->pool)
        g->api->cuMemPoolDestroy(g->pool);
}
