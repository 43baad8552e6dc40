#include "generate/decoding.h"

#include <stdlib.h>

#include "base/random.h"
#include "generate/draw.h"
#include "generate/memory_check.h"
#include "threads/parallel.h"

#define ADVICE "lower tokens or streams"

enum {
    PREFILL_ROWS = 240, /* prompt tokens in a step, beside one row for each stream */
    DEFAULT_STREAMS = 48,
    /* A prompt waits for a step if another stream is about to compute so many of its tokens. */
    TOKENS_WORTH_WAITING = 16,
    IDLE = -1,
};

/* Stream i owns sequence i of the cache. That holds a prefix of its tokens, and is kept while the
 * stream is idle, for a later prompt to share. */
typedef struct {
    int64_t prompt;     /* or IDLE */
    byte_buffer tokens; /* int32_t */
    int64_t drawn, cached_tokens;
} stream;

typedef struct {
    decoder model;
    const decoding_job *job;
    int64_t capacity; /* the most tokens that a stream has */
    int64_t stream_count, rows, next_prompt;
    transformer *net;
    stream *streams;
    token_batch batch;
    /* For each stream whose last token is in the batch: */
    int64_t outputs;
    int32_t *output_rows, *output_streams, *drawn;
    float *logits;
    float *spare; /* [threads, vocabulary] */
} scheduler;

static int32_t *tokens_of(const stream *s) { return (int32_t *)s->tokens.data; }
static int64_t length_of(const stream *s) { return s->tokens.count / (int64_t)sizeof(int32_t); }

static int64_t pending_tokens(const scheduler *s, int64_t i) {
    const stream *own = &s->streams[i];
    return own->prompt == IDLE ? 0 : length_of(own) - s->model.cache->sequences[i].length;
}

typedef struct {
    int64_t sequence, length; /* the longest that the cache has */
    int64_t coming;           /* the longest that a stream will have */
} prefix_match;

/* Among prefixes of equal length it prefers an idle stream's, which needs no copy. */
static prefix_match find_prefix(const scheduler *s, const int32_t *tokens, int64_t most) {
    prefix_match best = {0};
    for (int64_t i = 0; i < s->stream_count; i++) {
        const stream *other = &s->streams[i];
        const int64_t length = kv_cache_common_prefix(s->model.cache, i, tokens, most);
        if (length > best.length ||
            (length == best.length && s->streams[best.sequence].prompt != IDLE))
            best.sequence = i, best.length = length;
        if (pending_tokens(s, i) > 1)
            best.coming = max_i64(best.coming, common_tokens(tokens_of(other), tokens,
                                                             min_i64(most, length_of(other))));
    }
    return best;
}

static int64_t first_idle(const scheduler *s) {
    for (int64_t i = 0; i < s->stream_count; i++)
        if (s->streams[i].prompt == IDLE)
            return i;
    return IDLE;
}

/* Starts prompts in their order, while the next step has room for some of their tokens. A prompt's
 * last token is always computed, for its logits. */
static orthic_status admit_prompts(scheduler *s, orthic_error *error) {
    int64_t pending = 0;
    for (int64_t i = 0; i < s->stream_count; i++)
        pending += pending_tokens(s, i);
    while (s->next_prompt < s->job->count && pending < s->rows && first_idle(s) != IDLE) {
        const token_prompt *prompt = &s->job->prompts[s->next_prompt];
        const int64_t length = min_i64(prompt->length, s->capacity);
        const int32_t *tokens = prompt->tokens + prompt->length - length;
        const prefix_match match = find_prefix(s, tokens, length - 1);
        if (match.coming - match.length >= TOKENS_WORTH_WAITING)
            break;
        const int64_t i =
            s->streams[match.sequence].prompt == IDLE ? match.sequence : first_idle(s);
        stream *own = &s->streams[i];
        TRY(kv_cache_take_prefix(s->model.cache, i, match.sequence, match.length, error));
        own->tokens.count = 0;
        TRY(buffer_append(&own->tokens, tokens, length * (int64_t)sizeof *tokens, error));
        own->prompt = s->next_prompt++, own->drawn = 0, own->cached_tokens = match.length;
        pending += length - match.length;
    }
    return ORTHIC_OK;
}

/* Every busy stream gets a row, and the remaining rows go to the first that need more. */
static void fill_batch(scheduler *s) {
    token_batch *batch = &s->batch;
    int64_t spare_rows = s->rows, row = 0;
    for (int64_t i = 0; i < s->stream_count; i++)
        spare_rows -= s->streams[i].prompt != IDLE;
    s->outputs = 0;
    for (int64_t i = 0; i < s->stream_count; batch->cu_seqlens[++i] = row) {
        const int64_t pending = pending_tokens(s, i), first = s->model.cache->sequences[i].length,
                      taken = min_i64(pending, 1 + spare_rows);
        if (pending == 0)
            continue;
        spare_rows -= taken - 1;
        for (int64_t at = first; at < first + taken; at++, row++)
            batch->inputs[row] = tokens_of(&s->streams[i])[at], batch->positions[row] = (int32_t)at;
        if (taken == pending)
            s->output_rows[s->outputs] = (int32_t)row - 1,
            s->output_streams[s->outputs++] = (int32_t)i;
    }
}

static void draw_for_output(void *argument, int64_t output, orthic_context *worker) {
    const scheduler *s = argument;
    const decoding_job *job = s->job;
    const stream *own = &s->streams[s->output_streams[output]];
    s->drawn[output] = draw_token(
        kernels_of(worker),
        (draw_inputs){.logits = s->logits + output * s->model.config->vocab_size,
                      .spare = s->spare + (worker - s->model.context->workers) * job->vocab_size,
                      .count = job->vocab_size,
                      .seen = tokens_of(own),
                      .seen_count = length_of(own),
                      .chance =
                          random_uniform(job->prompts[own->prompt].key, (uint64_t)own->drawn)},
        job->sampling);
}

static orthic_status take_token(scheduler *s, int64_t i, int32_t token, orthic_error *error) {
    const decoding_job *job = s->job;
    stream *own = &s->streams[i];
    if (token < 0)
        return FAIL(error, ORTHIC_NOT_FINITE, "the model's output has a NaN or an infinity%s",
                    s->model.cache->dtype == ORTHIC_FLOAT32 ? "" : "; try the precision fp32");
    const bool is_full = length_of(own) == s->capacity;
    const token_event event = {.prompt = own->prompt,
                               .token = token,
                               .cached_tokens = own->cached_tokens,
                               .is_last = ++own->drawn == job->sampling->tokens ||
                                          (is_full && !job->slides)};
    bool ends = false;
    TRY(job->on_token(job->user, event, &ends, error));
    if (ends || event.is_last) {
        own->prompt = IDLE;
        return ORTHIC_OK;
    }
    if (is_full) { /* the model never sees more than it was trained on */
        buffer_drop_start(&own->tokens, (s->capacity - s->capacity / 2) * (int64_t)sizeof token);
        TRY(kv_cache_take_prefix(s->model.cache, i, i, 0, error));
    }
    return buffer_append(&own->tokens, &token, sizeof token, error);
}

static orthic_status run_steps(scheduler *s, orthic_error *error) {
    for (;;) {
        TRY(admit_prompts(s, error));
        fill_batch(s);
        if (batch_rows(&s->batch) == 0)
            return ORTHIC_OK;
        TRY(s->job->on_step(s->job->user, error));
        TRY(error_suffix(error, kv_cache_reserve(s->model.cache, &s->batch, error), "; " ADVICE));
        s->logits =
            transformer_decode(s->net, s->model.cache, &s->batch, s->output_rows, s->outputs);
        parallel_for(s->model.context, s->outputs, draw_for_output, s);
        for (int64_t i = 0; i < s->outputs; i++)
            TRY(take_token(s, s->output_streams[i], s->drawn[i], error));
    }
}

/* No more streams than half of the available memory holds at their greatest length. */
static void choose_sizes(scheduler *s) {
    const decoding_job *job = s->job;
    int64_t longest = 0;
    for (int64_t i = 0; i < job->count; i++)
        longest = max_i64(longest, job->prompts[i].length);
    const int64_t needed = size_add(longest, job->sampling->tokens);
    s->capacity = min_i64(model_max_positions(s->model.config), needed);
    const int64_t bytes = size_mul(ceil_div(s->capacity, PAGE_TOKENS), s->model.cache->page_bytes);
    s->stream_count = min_i64(min_i64(job->count, job->streams ? job->streams : DEFAULT_STREAMS),
                              max_i64(1, system_memory_available() / 2 / bytes));
    s->rows = min_i64(s->stream_count + PREFILL_ROWS, s->stream_count * s->capacity);
}

static void lay_out(scheduler *s, arena *memory) {
    const int64_t count = s->stream_count;
    s->streams = arena_take(memory, count, sizeof *s->streams);
    s->batch = (token_batch){.sequences = count};
    s->batch.cu_seqlens = arena_take(memory, count + 1, sizeof *s->batch.cu_seqlens);
    s->batch.inputs = arena_take(memory, s->rows, sizeof *s->batch.inputs);
    s->batch.positions = arena_take(memory, s->rows, sizeof *s->batch.positions);
    s->output_rows = arena_take(memory, count, sizeof *s->output_rows);
    s->output_streams = arena_take(memory, count, sizeof *s->output_streams);
    s->drawn = arena_take(memory, count, sizeof *s->drawn);
    s->spare = arena_floats(memory, s->model.context->threads, s->job->vocab_size);
}

static orthic_status start(scheduler *s, orthic_error *error) {
    model_config config = *s->model.config;
    config.sequence_length = s->capacity;
    s->batch.cu_seqlens[0] = 0;
    TRY(kv_cache_resize(s->model.cache, s->stream_count, error));
    const transformer_request request = {
        .config = &config, .use = USE_DECODING, .sequences = s->stream_count, .rows = s->rows};
    TRY(check_memory(transformer_bytes(&request, s->model.context->threads), "the activations",
                     ADVICE, error));
    return error_suffix(
        error, transformer_create(s->model.context, &request, s->model.parameters, &s->net, error),
        "; " ADVICE);
}

orthic_status decode(decoder model, const decoding_job *job, orthic_error *error) {
    if (job->count == 0)
        return ORTHIC_OK;
    scheduler s = {.model = model, .job = job};
    choose_sizes(&s);
    arena size = {0};
    lay_out(&s, &size);
    arena memory = {.base = memory_allocate(size.used)};
    if (!memory.base)
        return OUT_OF_MEMORY(error, size.used, "the streams");
    lay_out(&s, &memory);
    for (int64_t i = 0; i < s.stream_count; i++)
        s.streams[i] = (stream){.prompt = IDLE};
    orthic_status status = start(&s, error);
    if (status == ORTHIC_OK)
        status = run_steps(&s, error);
    for (int64_t i = 0; i < s.stream_count; i++)
        free(s.streams[i].tokens.data);
    free(memory.base);
    transformer_destroy(s.net);
    kv_cache_resize(model.cache, min_i64(1, model.cache->count), NULL);
    return status;
}
