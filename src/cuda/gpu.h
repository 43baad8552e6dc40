/* A context's hold on one GPU, and the GPU's memory.
 *
 * Work lies between gpu_enter and gpu_leave, and is queued on the stream. After a failure the
 * functions that take a gpu do nothing, and gpu_leave reports it. */
#pragma once

#include "base/context.h"
#include "cuda/api.h"
#include "orthic/cuda.h"

enum { GPU_DTYPES = ORTHIC_FLOAT64 + 1 };

/* Host and device memory that queued work may still read. */
typedef struct parcel {
    struct parcel *next;
    driver_event done;
    int64_t bytes;
    char *host, *device;
} parcel;

typedef struct {
    const cuda_api *api;
    int index, device;
    driver_context primary;
    blas_handle handle;
    driver_stream stream, handles_stream;
    orthic_cuda_allocator allocator; /* or zeros */
    driver_pool pool;                /* NULL until it is needed */
    parcel *oldest, *newest;
    bool is_checked[GPU_DTYPES];
    orthic_error failure;
} gpu;

/* The first call loads the libraries. */
orthic_status gpu_find(orthic_context *context, int index, gpu **found, orthic_error *error);

/* Finds it, and makes it the thread's current one. Leave only after a success. */
orthic_status gpu_enter(orthic_context *context, int index, gpu **entered, orthic_error *error);
orthic_status gpu_leave(gpu *g, orthic_error *error);

static inline bool gpu_has_failed(const gpu *g) { return g->failure.status != ORTHIC_OK; }

/* Call a function of the api unless there was a failure, and record a new one. */
#define DRIVER(g, name, ...) \
    (gpu_has_failed(g) ? (void)0 : gpu_note_driver(g, #name, (g)->api->name(__VA_ARGS__)))
#define BLAS(g, name, ...) \
    (gpu_has_failed(g) ? (void)0 : gpu_note_blas(g, #name, (g)->api->name(__VA_ARGS__)))
void gpu_note_driver(gpu *g, const char *name, driver_result result);
void gpu_note_blas(gpu *g, const char *name, blas_status status);

/* Scratch, in the stream's order. The first gives NULL for no bytes; the second works after a
 * failure too. */
void *gpu_allocate(gpu *g, int64_t bytes);
void gpu_free(gpu *g, void *memory);

/* Host memory must last until gpu_wait. */
void gpu_upload(gpu *g, void *to, const void *from, int64_t bytes);
void gpu_download(gpu *g, void *to, const void *from, int64_t bytes);
void gpu_copy(gpu *g, void *to, const void *from, int64_t bytes);

/* For this stream alone, and after a failure too. */
void gpu_wait(gpu *g);

/* Whether the stream is being recorded into a graph, which runs at any later time. */
bool gpu_is_capturing(gpu *g);
void gpu_refuse_capture(gpu *g);

/* Zeros in `lines` runs of `length` elements, which start `step` elements apart. */
void gpu_clear(gpu *g, orthic_dtype dtype, void *data, int64_t lines, int64_t length, int64_t step);

/* Turns `count` zeros, `step` elements apart, into ones. */
void gpu_set_ones(gpu *g, orthic_dtype dtype, void *data, int64_t count, int64_t step);

/* An allocated vector of them. */
void *gpu_ones(gpu *g, orthic_dtype dtype, int64_t count);

/* Memory that no queued work uses, or NULL. Queue the work that reads it, then hand it back. */
parcel *gpu_take_parcel(gpu *g, int64_t bytes);
void gpu_return_parcel(gpu *g, parcel *taken);

/* Frees the parcels, once they are unused, and the pool. */
void gpu_release_memory(gpu *g);
