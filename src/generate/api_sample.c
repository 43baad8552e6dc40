#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "generate/draw.h"
#include "generate/loaded_model.h"
#include "generate/text_codec.h"

typedef struct {
    orthic_model *model;
    orthic_sample_options options;
    text_codec codec;
    byte_buffer prompt;
    transformer *net;
    kv_cache *cache;    /* of one sequence: the first tokens of the window */
    float *spare;       /* [vocabulary] */
    int32_t *window;    /* [capacity]: the latest `count` tokens */
    int32_t *positions; /* [capacity]: theirs, from 0 */
    int64_t capacity, count;
} sampler;

static void drop_oldest(sampler *s, int64_t keep) {
    memmove(s->window, s->window + s->count - keep, (size_t)keep * sizeof *s->window);
    s->count = keep, s->cache->lengths[0] = 0;
}

/* A full window loses its older half, and the cache is built anew. The model thus never sees more
 * than it was trained on, at the cost of one more pass over each token. */
static void push(sampler *s, int32_t token) {
    if (s->count == s->capacity)
        drop_oldest(s, s->capacity / 2);
    s->positions[s->count] = (int32_t)s->count;
    s->window[s->count++] = token;
}

static orthic_status start(sampler *s, const char *prompt, orthic_error *error) {
    TRY(codec_open(&s->model->description, &s->codec, error));
    TRY(codec_read_prompt(&s->codec, prompt, &s->prompt, error));
    const int64_t count = s->prompt.count / (int64_t)sizeof(int32_t);
    model_config config = s->model->description.config;
    config.sequence_length = s->capacity =
        min_i64(model_max_positions(&config), size_add(count, s->options.tokens));
    /* A pass takes the prompt, or a window that is built anew, or else one token. */
    const transformer_request request = {
        .config = &config,
        .use = USE_DECODING,
        .sequences = 1,
        .rows = min_i64(s->capacity, size_add(count, s->options.tokens) > s->capacity
                                         ? max_i64(count, s->capacity / 2 + 1)
                                         : count)};
    TRY(model_make_transformer(s->model, &request, kv_cache_bytes(&config, 1, s->capacity), &s->net,
                               error));
    TRY(kv_cache_create(&config, 1, s->capacity, &s->cache, error));
    s->spare = calloc((size_t)s->codec.vocab_size, sizeof *s->spare);
    s->window = calloc((size_t)s->capacity, sizeof *s->window);
    s->positions = calloc((size_t)s->capacity, sizeof *s->positions);
    if (!s->spare || !s->window || !s->positions)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for sampling");
    for (int64_t i = max_i64(0, count - s->capacity); i < count; i++)
        push(s, ((const int32_t *)s->prompt.data)[i]);
    return ORTHIC_OK;
}

/* Runs the tokens of the window that the cache lacks. */
static float *next_logits(const sampler *s) {
    const int64_t cached = s->cache->lengths[0];
    const token_batch batch = {.sequences = 1,
                               .cu_seqlens = (int64_t[]){0, s->count - cached},
                               .inputs = s->window + cached,
                               .positions = s->positions + cached};
    return transformer_decode(s->net, s->cache, &batch);
}

static orthic_status stream(sampler *s, orthic_text_function *on_text, void *user,
                            orthic_error *error) {
    const uint64_t key = random_key(s->options.seed, RANDOM_SAMPLING, 0);
    for (int64_t i = 0; i < s->options.tokens; i++) {
        float *logits = next_logits(s);
        const int32_t token = draw_token(logits, s->spare, s->codec.vocab_size, &s->options,
                                         random_uniform(key, (uint64_t)i));
        if (token < 0)
            return FAIL(error, ORTHIC_NOT_FINITE, "the model's output has a NaN or an infinity");
        if (!s->options.ignore_eos && codec_ends_text(&s->codec, token))
            break;
        push(s, token);
        codec_write(&s->codec, token);
        const byte_buffer *text = &s->codec.text;
        if (text->count > 0 && !on_text(text->data, (size_t)text->count, user))
            return FAIL(error, ORTHIC_INTERRUPTED, "stopped");
    }
    return ORTHIC_OK;
}

static orthic_status check_options(const orthic_sample_options *o, orthic_error *error) {
    if (o->tokens < 0 || o->top_k < 0 || !(o->temperature >= 0 && isfinite(o->temperature)))
        return FAIL(error, ORTHIC_INVALID,
                    "tokens is %" PRId64 ", top_k is %" PRId64
                    " and temperature is %g; each must be finite and at least 0",
                    o->tokens, o->top_k, o->temperature);
    return ORTHIC_OK;
}

orthic_status orthic_model_sample(orthic_model *model, const char *prompt,
                                  const orthic_sample_options *options,
                                  orthic_text_function *on_text, void *user, orthic_error *error) {
    TRY(model_check(model, error));
    if (!on_text)
        return FAIL(error, ORTHIC_INVALID, "on_text is NULL");
    sampler s = {model, orthic_sample_defaults()};
    TRY(options_read(&s.options, sizeof s.options, options, "options", error));
    TRY(check_options(&s.options, error));
    orthic_status status = start(&s, prompt ? prompt : "", error);
    if (status == ORTHIC_OK)
        status = stream(&s, on_text, user, error);
    codec_close(&s.codec);
    free(s.prompt.data);
    free(s.spare);
    free(s.window);
    free(s.positions);
    kv_cache_destroy(s.cache);
    transformer_destroy(s.net);
    return status;
}
