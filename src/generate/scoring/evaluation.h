/* The loss on held-out tokens. */
#pragma once

#include <math.h>

#include "data/conversations/packing.h"
#include "data/windows.h"
#include "distributed/ranks.h"
#include "model/transformer.h"
#include "orthic/train.h"

enum { EVALUATION_BATCH_TOKENS = 1024 }; /* in a micro-batch, outside training */

typedef struct {
    const corpus *data;
    int64_t first, end;    /* the tokens; two or more */
    int64_t max_tokens;    /* predicts no more than so many of them, from the first on */
    int64_t sample_tokens; /* 0, or about how many of those to take, in evenly spread windows */
    int64_t vocab_size;
    transformer *net;
    token_batch room; /* sequences of one length, as many as the transformer allows */
    /* If set, these take the place of `data` and `room`. The two limits then count all tokens of
     * the first conversations. */
    const conversation_list *conversations;
    conversation_packer *packer;
    const orthic_callbacks *callbacks;
    rank_group *ranks; /* which divide the windows */
    /* NULL, or each token's length in bytes; `bytes` then receives those of the predicted ones. */
    const int32_t *token_bytes;
    int64_t *bytes;
} evaluation;

/* The mean loss over consecutive windows, the last of which may be short; or over the
 * conversations' tokens that are in the loss. */
orthic_status evaluate(const evaluation *job, double *loss, int64_t *tokens, orthic_error *error);

/* NaN without any bytes. */
static inline double bits_per_byte(double loss, int64_t tokens, int64_t bytes) {
    return bytes > 0 ? loss * (double)tokens / M_LN2 / (double)bytes : NAN;
}
