/* A GPU's memory. */
#pragma once

#include "cuda/gpu_calls.h"

/* Scratch, in the stream's order. The first gives NULL for no bytes; the second works after a
 * failure too. */
void *gpu_allocate(gpu *g, int64_t bytes);
void gpu_free(gpu *g, void *memory);

/* Host memory must last until gpu_wait. */
void gpu_upload(gpu *g, void *to, const void *from, int64_t bytes);
void gpu_download(gpu *g, void *to, const void *from, int64_t bytes);
void gpu_copy(gpu *g, void *to, const void *from, int64_t bytes);

/* Zeros in `runs` runs of `length` elements, which start `step` elements apart. */
void gpu_clear(gpu *g, orthic_dtype dtype, void *data, int64_t runs, int64_t length, int64_t step);

/* Turns `count` zeros, `step` elements apart, into ones. */
void gpu_set_ones(gpu *g, orthic_dtype dtype, void *data, int64_t count, int64_t step);

/* An allocated vector of them. */
void *gpu_ones(gpu *g, orthic_dtype dtype, int64_t count);

/* Memory that no queued work uses, or NULL. Queue the work that reads it, then hand it back. */
parcel *gpu_take_parcel(gpu *g, int64_t bytes);
void gpu_return_parcel(gpu *g, parcel *taken);

/* Frees the parcels, once they are unused, and the pool. */
void gpu_release_memory(gpu *g);
