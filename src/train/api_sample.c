#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "io/corpus.h"
#include "io/text.h"
#include "train/draw.h"
#include "train/loaded_model.h"

typedef struct {
    const orthic_model *model;
    orthic_sample_options options;
    bool is_text;
    int64_t vocab_size; /* of the tokens that may be drawn */
    transformer *net;
    float *spare; /* [vocab_size] */
    int32_t
        *window; /* [capacity]: the latest tokens, of which the first `cached` are in the cache */
    int64_t capacity, count, cached;
    utf8_filter filter;
} sampler;

static void drop_oldest(sampler *s, int64_t keep) {
    memmove(s->window, s->window + s->count - keep, (size_t)keep * sizeof *s->window);
    s->count = keep, s->cached = 0;
}

/* A full window loses its older half, and the cache is built anew. The model thus never sees more
 * than it was trained on, at the cost of one more pass over each token. */
static void push(sampler *s, int32_t token) {
    if (s->count == s->capacity)
        drop_oldest(s, s->cached ? s->capacity / 2 : s->capacity - 1);
    s->window[s->count++] = token;
}

static orthic_status push_prompt(sampler *s, const char *prompt, orthic_error *error) {
    while (*prompt) {
        char *end = (char *)prompt + 1;
        long long token = (unsigned char)*prompt;
        if (!s->is_text && (isspace((int)token) || token == ',')) {
            prompt++;
            continue;
        }
        if (!s->is_text)
            token = strtoll(prompt, &end, 10);
        if (end == prompt)
            return FAIL(error, ORTHIC_INVALID,
                        "the model was trained on token shards, so the prompt must be token ids, "
                        "as in '464 3290'");
        if (token < 0 || token >= s->vocab_size)
            return FAIL(error, ORTHIC_INVALID,
                        "the prompt has token %lld, outside the vocabulary: vocab_size is %" PRId64,
                        token, s->vocab_size);
        if (s->is_text && s->model->description.tokens == TOKENS_TEXT_BYTES &&
            strncmp(prompt, "\r\n", 2) == 0)
            token = (unsigned char)*end++;
        push(s, (int32_t)token);
        prompt = end;
    }
    if (s->count == 0) /* as after the end of a line */
        push(s, s->is_text && s->vocab_size > '\n' ? '\n' : 0);
    return ORTHIC_OK;
}

static orthic_status stream(sampler *s, orthic_text_function *on_text, void *user,
                            orthic_error *error) {
    const uint64_t key = random_key(s->options.seed, RANDOM_SAMPLING, 0);
    for (int64_t i = 0; i < s->options.tokens; i++) {
        float *logits = transformer_extend(s->net, s->model->weights, s->window + s->cached,
                                           s->cached, s->count - s->cached);
        s->cached = s->count;
        const int32_t token = draw_token(logits, s->spare, s->vocab_size, &s->options,
                                         random_uniform(key, (uint64_t)i));
        if (token < 0)
            return FAIL(error, ORTHIC_NOT_FINITE, "the model's output has a NaN or an infinity");
        push(s, token);
        char text[16];
        const int bytes = s->is_text ? utf8_filter_push(&s->filter, (unsigned char)token, text)
                                     : snprintf(text, sizeof text, " %" PRId32, token);
        if (bytes > 0 && !on_text(text, (size_t)bytes, user))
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
    const model_config *config = &model->description.config;
    sampler s = {model, orthic_sample_defaults(), model->description.tokens != TOKENS_IDS,
                 config->vocab_size, .capacity = config->sequence_length};
    TRY(options_read(&s.options, sizeof s.options, options, "options", error));
    TRY(check_options(&s.options, error));
    if (s.is_text)
        s.vocab_size = min_i64(s.vocab_size, BYTE_VOCAB);
    TRY(model_make_transformer(model, config, 1, KEEP_CACHE, &s.net, error));
    s.spare = calloc((size_t)s.vocab_size, sizeof *s.spare);
    s.window = calloc((size_t)s.capacity, sizeof *s.window);
    orthic_status status = s.spare && s.window
                               ? push_prompt(&s, prompt ? prompt : "", error)
                               : FAIL(error, ORTHIC_NO_MEMORY, "no memory for sampling");
    if (status == ORTHIC_OK)
        status = stream(&s, on_text, user, error);
    free(s.spare);
    free(s.window);
    transformer_destroy(s.net);
    return status;
}
