#include "model/kv_cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/system.h"

kv_cache kv_cache_for(const model_config *c, orthic_dtype dtype) {
    const int64_t rows = c->n_layer * 2 * PAGE_TOKENS,
                  key_value_bytes = size_mul(rows * dtype_bytes(dtype), model_kv_dim(c)),
                  input_bytes =
                      c->conv_kernel_size ? rows * c->model_dim * (int64_t)sizeof(float) : 0;
    return (kv_cache){.dtype = dtype,
                      .page_bytes = size_add(key_value_bytes, input_bytes),
                      .key_value_bytes = key_value_bytes};
}

static int64_t page_count(const kv_cache *cache, int64_t sequence) {
    return cache->lists[sequence].pages.count / (int64_t)sizeof(void *);
}

/* A shared page has the same place in all its sequences. */
static bool is_shared(const kv_cache *cache, int64_t sequence, int64_t page) {
    for (int64_t other = 0; other < cache->count; other++)
        if (other != sequence && page < page_count(cache, other) &&
            cache->sequences[other].pages[page] == cache->sequences[sequence].pages[page])
            return true;
    return false;
}

static void keep_first_pages(kv_cache *cache, int64_t sequence, int64_t kept) {
    for (int64_t i = kept; i < page_count(cache, sequence); i++) {
        void *page = cache->sequences[sequence].pages[i];
        if (!is_shared(cache, sequence, i))
            *(void **)page = cache->spare_pages, cache->spare_pages = page;
    }
    cache->lists[sequence].pages.count = kept * (int64_t)sizeof(void *);
}

static orthic_status take_page(kv_cache *cache, void **page, orthic_error *error) {
    *page = cache->spare_pages;
    if (*page)
        cache->spare_pages = *(void **)*page;
    else if (cache->page_bytes <= system_memory_available())
        *page = memory_allocate(cache->page_bytes);
    return *page ? ORTHIC_OK : OUT_OF_MEMORY(error, cache->page_bytes, "the key-value cache");
}

static void shrink(kv_cache *cache, int64_t count) {
    for (; cache->count > count; cache->count--) {
        keep_first_pages(cache, cache->count - 1, 0);
        free(cache->lists[cache->count - 1].tokens.data);
        free(cache->lists[cache->count - 1].pages.data);
    }
    for (void *page; (page = cache->spare_pages); free(page))
        cache->spare_pages = *(void **)page;
}

orthic_status kv_cache_resize(kv_cache *cache, int64_t count, orthic_error *error) {
    if (count <= cache->count) {
        shrink(cache, count);
        return ORTHIC_OK;
    }
    paged_sequence *sequences = realloc(cache->sequences, (size_t)count * sizeof *sequences);
    cache->sequences = sequences ? sequences : cache->sequences;
    sequence_lists *lists = realloc(cache->lists, (size_t)count * sizeof *lists);
    cache->lists = lists ? lists : cache->lists;
    if (!sequences || !lists)
        return OUT_OF_MEMORY(error, count * (int64_t)sizeof *lists, "the key-value cache");
    for (; cache->count < count; cache->count++)
        sequences[cache->count] = (paged_sequence){0}, lists[cache->count] = (sequence_lists){0};
    return ORTHIC_OK;
}

void kv_cache_free(kv_cache *cache) {
    shrink(cache, 0);
    free(cache->sequences);
    free(cache->lists);
    cache->sequences = NULL, cache->lists = NULL;
}

int64_t kv_cache_common_prefix(const kv_cache *cache, int64_t sequence, const int32_t *tokens,
                               int64_t count) {
    return common_tokens(kv_cache_tokens(cache, sequence), tokens,
                         min_i64(count, cache->sequences[sequence].length));
}

static orthic_status reserve_lists(kv_cache *cache, int64_t sequence, int64_t length,
                                   orthic_error *error) {
    sequence_lists *lists = &cache->lists[sequence];
    const int64_t tokens = length * (int64_t)sizeof(int32_t) - lists->tokens.count,
                  pages = ceil_div(length, PAGE_TOKENS) - page_count(cache, sequence);
    TRY(buffer_reserve(&lists->tokens, max_i64(0, tokens), error));
    TRY(buffer_reserve(&lists->pages, max_i64(0, pages) * (int64_t)sizeof(void *), error));
    cache->sequences[sequence].pages = (void **)lists->pages.data;
    return ORTHIC_OK;
}

static void append_page(kv_cache *cache, int64_t sequence, void *page) {
    cache->sequences[sequence].pages[page_count(cache, sequence)] = page;
    cache->lists[sequence].pages.count += sizeof page;
}

static void set_length(kv_cache *cache, int64_t sequence, int64_t length) {
    cache->sequences[sequence].length = length;
    cache->lists[sequence].tokens.count = length * (int64_t)sizeof(int32_t);
}

orthic_status kv_cache_take_prefix(kv_cache *cache, int64_t to, int64_t from, int64_t length,
                                   orthic_error *error) {
    const int64_t whole = length / PAGE_TOKENS;
    void *copy = NULL; /* of a last page that `to` will write to */
    TRY(reserve_lists(cache, to, length, error));
    if (length % PAGE_TOKENS > 0 && (from != to || is_shared(cache, to, whole))) {
        TRY(take_page(cache, &copy, error));
        memcpy(copy, cache->sequences[from].pages[whole], (size_t)cache->page_bytes);
    }
    keep_first_pages(cache, to, from != to ? 0 : copy ? whole : ceil_div(length, PAGE_TOKENS));
    while (page_count(cache, to) < whole)
        append_page(cache, to, cache->sequences[from].pages[page_count(cache, to)]);
    if (copy)
        append_page(cache, to, copy);
    if (length > 0)
        memmove(cache->lists[to].tokens.data, cache->lists[from].tokens.data,
                (size_t)length * sizeof(int32_t));
    set_length(cache, to, length);
    return ORTHIC_OK;
}

orthic_status kv_cache_reserve(kv_cache *cache, const token_batch *batch, orthic_error *error) {
    for (int64_t i = 0; i < batch->sequences; i++) {
        const int64_t length = cache->sequences[i].length + batch_length(batch, i);
        TRY(reserve_lists(cache, i, length, error));
        for (void *page; page_count(cache, i) * PAGE_TOKENS < length; append_page(cache, i, page))
            TRY(take_page(cache, &page, error));
    }
    return ORTHIC_OK;
}

void kv_cache_extend(kv_cache *cache, const token_batch *batch) {
    for (int64_t i = 0; i < batch->sequences; i++) {
        const byte_buffer *tokens = &cache->lists[i].tokens;
        memcpy(tokens->data + tokens->count, batch->inputs + batch->cu_seqlens[i],
               (size_t)batch_length(batch, i) * sizeof(int32_t));
        set_length(cache, i, cache->sequences[i].length + batch_length(batch, i));
    }
}
