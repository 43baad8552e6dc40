/* The state of one GPU, and calls into its libraries. After a failure the functions that take a gpu
 * do nothing, and gpu_leave reports it. */
#pragma once

#include "cuda/api.h"
#include "orthic/cuda.h"

enum { GPU_DTYPES = ORTHIC_FLOAT64 + 1 };

/* Host and device memory that queued work may still read. */
typedef struct staging_buffer {
    struct staging_buffer *next;
    driver_event done;
    int64_t bytes;
    char *host, *device;
} staging_buffer;

typedef struct {
    const cuda_api *api;
    int index, device;
    driver_context primary;
    blas_handle handle;
    driver_stream stream, handles_stream;
    orthic_cuda_allocator allocator; /* or zeros */
    driver_pool pool;                /* NULL until it is needed */
    staging_buffer *oldest, *newest;
    bool is_checked[GPU_DTYPES];
    orthic_error failure;
} gpu;

static inline bool gpu_has_failed(const gpu *g) { return g->failure.status != ORTHIC_OK; }

/* Call a function of the api unless there was a failure, and record a new one. */
#define DRIVER(g, name, ...) \
    (gpu_has_failed(g) ? (void)0 : gpu_note_driver(g, #name, (g)->api->name(__VA_ARGS__)))
#define BLAS(g, name, ...) \
    (gpu_has_failed(g) ? (void)0 : gpu_note_blas(g, #name, (g)->api->name(__VA_ARGS__)))
void gpu_note_driver(gpu *g, const char *name, driver_result result);
void gpu_note_blas(gpu *g, const char *name, blas_status status);

/* Synchronizes this stream, even after a failure. */
void gpu_wait(gpu *g);

/* Whether the stream is being recorded into a graph, which runs at any later time. */
bool gpu_is_capturing(gpu *g);
void gpu_refuse_capture(gpu *g);
