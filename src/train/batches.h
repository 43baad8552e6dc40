/* Which tokens a step trains on, and the loss on held-out ones. */
#pragma once

#include "io/corpus.h"
#include "io/settings.h"
#include "model/transformer.h"
#include "orthic/train.h"
#include "train/ranks.h"

/* A pass cuts the training tokens into this many sequences, from an offset of its own, and takes
 * them in its own order. Needs train_count > length. */
int64_t sequences_per_pass(const corpus *data, int64_t length);
int64_t steps_per_pass(const corpus *data, const run_settings *settings);

/* Where sequence number `index` of a run starts: a function of these arguments alone. */
int64_t sequence_start(const corpus *data, int64_t length, uint64_t seed, int64_t index);

/* Fills the batch with the run's sequences from number `first` on. */
orthic_status batch_fill(const corpus *data, int64_t vocab_size, uint64_t seed, int64_t first,
                         const token_batch *batch, orthic_error *error);

/* A rank takes its part of `total` sequences in turns of up to `most`. All ranks have the same
 * number of turns; the first may be empty, and the last is not unless the whole part is. */
int64_t turns_for(const rank_group *ranks, int64_t total, int64_t most);
rank_part turn_of(const rank_group *ranks, int64_t total, int64_t most, int64_t turn);

typedef struct {
    const corpus *data;
    int64_t first, end;    /* the tokens; two or more */
    int64_t max_tokens;    /* predicts no more than so many of them, from the first on */
    int64_t sample_tokens; /* 0, or about how many of those to take, in evenly spread windows */
    int64_t vocab_size;
    transformer *net;
    const float *weights;
    token_batch room; /* as large as the transformer allows */
    const orthic_callbacks *callbacks;
    rank_group *ranks; /* which divide the windows */
} evaluation;

/* The mean loss over consecutive windows, the last of which may be short. */
orthic_status evaluate(const evaluation *job, double *loss, int64_t *tokens, orthic_error *error);
