/* Continuous batching. Each stream works on one prompt, and takes the next when it is done. A step
 * has the latest token of every stream that answers, and a part of the prompts that are new. */
#pragma once

#include "model/transformer.h"
#include "orthic/train.h"

/* The config's precision is float32, and the cache is for that config. */
typedef struct {
    orthic_context *context;
    const model_config *config;
    const parameter_table *parameters;
    kv_cache *cache; /* afterwards it has one sequence, which a later job may share a prefix with */
} decoder;

typedef struct {
    const int32_t *tokens;
    int64_t length; /* at least 1 */
    uint64_t key;   /* of its random draws */
} token_prompt;

typedef struct {
    int64_t prompt;
    int32_t token;
    int64_t cached_tokens; /* of the prompt, which were not computed for it */
    bool is_last;          /* by the limit on tokens or on positions */
} token_event;

typedef struct {
    const token_prompt *prompts;
    int64_t count;
    int64_t streams;                       /* 0 for the default */
    int64_t vocab_size;                    /* of the tokens that may be drawn */
    const orthic_sample_options *sampling; /* with at least one token; its stops are the caller's */
    /* At the end of the model's positions a stream drops the older half of its tokens, and goes on.
     * Otherwise it ends there, and no prompt may be longer. */
    bool slides;
    /* Hears of each token, and may set `ends` to end its answer. */
    orthic_status (*on_token)(void *user, token_event event, bool *ends, orthic_error *error);
    orthic_status (*on_step)(void *user, orthic_error *error); /* before each */
    void *user;
} decoding_job;

orthic_status decode(decoder model, const decoding_job *job, orthic_error *error);
