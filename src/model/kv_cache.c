#include "model/kv_cache.h"

#include <stdlib.h>
#include <string.h>

#include "threads/parallel.h"

/* The cache itself comes first in its memory. Returns NULL if the arena has no base. */
static kv_cache *lay_out(arena *memory, const model_config *c, int64_t sequences,
                         int64_t capacity) {
    const int64_t rows = size_mul(c->n_layer, size_mul(sequences, capacity));
    kv_cache *place = arena_take(memory, 1, sizeof *place), cache = {.sequences = sequences,
                                                                     .capacity = capacity,
                                                                     .width = model_kv_dim(c),
                                                                     .dtype = activation_dtype(c)};
    cache.lengths = arena_take(memory, sequences, sizeof *cache.lengths);
    cache.keys = arena_take(memory, size_mul(rows, cache.width), dtype_bytes(cache.dtype));
    cache.values = arena_take(memory, size_mul(rows, cache.width), dtype_bytes(cache.dtype));
    if (place)
        *place = cache;
    return place;
}

int64_t kv_cache_bytes(const model_config *config, int64_t sequences, int64_t capacity) {
    arena size = {0};
    lay_out(&size, config, sequences, capacity);
    return size.used;
}

orthic_status kv_cache_create(const model_config *config, int64_t sequences, int64_t capacity,
                              kv_cache **made, orthic_error *error) {
    const int64_t bytes = kv_cache_bytes(config, sequences, capacity);
    arena memory = {.base = memory_allocate(bytes)};
    kv_cache *cache = *made = lay_out(&memory, config, sequences, capacity);
    if (!cache)
        return OUT_OF_MEMORY(error, bytes, "the key-value cache");
    memset(cache->lengths, 0, (size_t)sequences * sizeof *cache->lengths);
    return ORTHIC_OK;
}

void kv_cache_destroy(kv_cache *cache) { free(cache); }

void kv_cache_extend(kv_cache *cache, const token_batch *batch) {
    for (int64_t i = 0; i < batch->sequences; i++)
        cache->lengths[i] += batch_length(batch, i);
}

typedef struct {
    const kv_cache *cache;
    int64_t layer;
    const int64_t *cu_seqlens;
    const void *k, *v;
    int64_t stride;
} store_job;

static void store_span(void *argument, int64_t first, int64_t end) {
    const store_job *job = argument;
    const kv_cache *cache = job->cache;
    const orthic_dtype dtype = cache->dtype;
    const size_t bytes = (size_t)(cache->width * dtype_bytes(dtype));
    void *keys = kv_cache_layer(cache, cache->keys, job->layer),
         *values = kv_cache_layer(cache, cache->values, job->layer);
    for (int64_t row = first, sequence = 0; row < end; row++) {
        while (row >= job->cu_seqlens[sequence + 1])
            sequence++;
        const int64_t token = cache->lengths[sequence] - (job->cu_seqlens[sequence + 1] - row),
                      at = (sequence * cache->capacity + token) * cache->width;
        memcpy(element_at(keys, dtype, at), element_at(job->k, dtype, row * job->stride), bytes);
        memcpy(element_at(values, dtype, at), element_at(job->v, dtype, row * job->stride), bytes);
    }
}

void kv_cache_store(orthic_context *context, const kv_cache *cache, int64_t layer,
                    const token_batch *batch, const void *k, const void *v, int64_t stride) {
    store_job job = {.cache = cache,
                     .layer = layer,
                     .cu_seqlens = batch->cu_seqlens,
                     .k = k,
                     .v = v,
                     .stride = stride};
    parallel_spans(context, batch_rows(batch), 2 * cache->width, store_span, &job);
}
