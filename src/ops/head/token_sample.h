/* A few hundred weighted tokens that stand for a softmax over a whole vocabulary, without bias.
 *
 * The mass is cut into equal shares. A token with a share or more counts exactly. The others are
 * sampled systematically: one is taken, with the weight of a share, each time their running sum
 * passes another share. Logits arrive a slice at a time, so a share grows with the mass so far, and
 * what was taken is sampled again in the same way. */
#pragma once

#include "kernels/kernels.h"

enum { SAMPLE_SHARES = 512, SAMPLE_ROOM = 3 * SAMPLE_SHARES };

/* Weights and the mass are in units of exp(max). */
typedef struct {
    uint64_t key;
    double mass;
    float max;
    int32_t count;
    int32_t tokens[SAMPLE_ROOM]; /* rising */
    float weights[SAMPLE_ROOM];
} token_sample;

/* The draws depend on the key and on the logits alone. */
void token_sample_begin(token_sample *sample, uint64_t key);

/* Takes in the logits of the tokens from `first` on, and overwrites them. -INFINITY leaves a token
 * out. Without `draws` it only keeps the mass and the maximum. */
void token_sample_add(const kernel_table *kernels, token_sample *sample, float *logits,
                      int64_t first, int64_t count, bool draws);

/* After the last slice: leaves about SAMPLE_SHARES tokens at most. */
void token_sample_finish(token_sample *sample);
