/* A GPU's memory. */
#pragma once

#include "cuda/gpu_calls.h"

/* Stream-ordered scratch. gpu_allocate returns NULL for 0 bytes; gpu_free works after a failure
 * too. */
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

/* Allocates a vector of ones. */
void *gpu_ones(gpu *g, orthic_dtype dtype, int64_t count);

/* Memory that no queued work uses, or NULL. Queue the work that reads it, then hand it back. */
staging_buffer *gpu_take_staging(gpu *g, int64_t bytes);
void gpu_return_staging(gpu *g, staging_buffer *taken);

/* Frees the staging buffers, once they are unused, and the pool. */
void gpu_release_memory(gpu *g);
