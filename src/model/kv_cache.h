/* The key-value cache: the tokens of several sequences, and each layer's keys and values for them.
 * It grows a page at a time, and sequences share the whole pages of a common prefix. */
#pragma once

#include "files/files.h"
#include "model/batch.h"
#include "model/config.h"
#include "ops/attention/paged.h"

typedef struct {
    byte_buffer tokens, pages; /* int32_t, void *; there may be pages for tokens yet to come */
} sequence_lists;

typedef struct {
    orthic_dtype dtype;
    /* After its keys and values, a page has the float32 inputs of any short convolutions:
     * [n_layer, 2, PAGE_TOKENS, model_dim]. */
    int64_t page_bytes, key_value_bytes, count;
    paged_sequence *sequences; /* [count]: views of the next */
    sequence_lists *lists;
    void *spare_pages; /* a chain, through each page's first bytes */
} kv_cache;

static inline const int32_t *kv_cache_tokens(const kv_cache *cache, int64_t sequence) {
    return (const int32_t *)cache->lists[sequence].tokens.data;
}

static inline float *kv_cache_convolution_inputs(const kv_cache *cache, int64_t sequence,
                                                 int64_t page) {
    return (float *)((char *)cache->sequences[sequence].pages[page] + cache->key_value_bytes);
}

/* Without sequences. `dtype` is float32 or float16. */
kv_cache kv_cache_for(const model_config *config, orthic_dtype dtype);

/* New sequences are empty. Lowering the count cannot fail, and frees all memory that the remaining
 * ones do not use. */
orthic_status kv_cache_resize(kv_cache *cache, int64_t count, orthic_error *error);
void kv_cache_free(kv_cache *cache);

/* How many of its first tokens a sequence has in common with `tokens`. */
int64_t kv_cache_common_prefix(const kv_cache *cache, int64_t sequence, const int32_t *tokens,
                               int64_t count);

/* Makes sequence `to` the first `length` tokens of sequence `from`, which may be the same. */
orthic_status kv_cache_take_prefix(kv_cache *cache, int64_t to, int64_t from, int64_t length,
                                   orthic_error *error);

/* Makes room for the batch, whose sequences continue those of the same index. */
orthic_status kv_cache_reserve(kv_cache *cache, const token_batch *batch, orthic_error *error);
/* After that: appends its tokens. Attention fills in their keys and values. */
void kv_cache_extend(kv_cache *cache, const token_batch *batch);
