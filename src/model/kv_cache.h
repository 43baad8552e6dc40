/* The key-value cache: each layer's keys and values, for several sequences that grow. */
#pragma once

#include "model/batch.h"
#include "model/config.h"

typedef struct {
    int64_t sequences, capacity; /* each sequence has room for `capacity` tokens */
    int64_t width;               /* of a token's keys, and of its values */
    int64_t *lengths;            /* [sequences]; lower one to forget that sequence's last tokens */
    orthic_dtype dtype;
    void *keys, *values; /* [layers, sequences, capacity, width] */
} kv_cache;

int64_t kv_cache_bytes(const model_config *config, int64_t sequences, int64_t capacity);

/* Its sequences start empty. */
orthic_status kv_cache_create(const model_config *config, int64_t sequences, int64_t capacity,
                              kv_cache **made, orthic_error *error);
void kv_cache_destroy(kv_cache *cache);

/* A layer's part of the cache's `keys` or `values`. */
static inline void *kv_cache_layer(const kv_cache *cache, void *all, int64_t layer) {
    return element_at(all, cache->dtype, layer * cache->sequences * cache->capacity * cache->width);
}

/* Lengthens each sequence by the batch's sequence of the same index, which must fit. */
void kv_cache_extend(kv_cache *cache, const token_batch *batch);

/* Fills one layer's new rows. k and v have a row for each of that batch, `stride` apart. */
void kv_cache_store(orthic_context *context, const kv_cache *cache, int64_t layer,
                    const token_batch *batch, const void *k, const void *v, int64_t stride);
