/* Choosing the next token. */
#pragma once

#include "kernels/kernels.h"
#include "orthic/train.h"

/* Lays the caller's options, which may be NULL, over those in `options`, and checks them. */
orthic_status sample_options_read(const orthic_sample_options *given, int64_t vocab_size,
                                  orthic_sample_options *options, orthic_error *error);

typedef struct {
    float *logits, *spare; /* [count]; both are overwritten */
    int64_t count;
    const int32_t *seen; /* the tokens so far, for the repetition penalty */
    int64_t seen_count;
    double chance; /* uniform in [0, 1) */
} draw_inputs;

/* Applies the options in transformers' order: the penalty, the temperature, top-k, top-p and min-p.
 * Returns -1 if a logit is NaN or infinite. */
int32_t draw_token(const kernel_table *kernels, draw_inputs inputs,
                   const orthic_sample_options *options);
