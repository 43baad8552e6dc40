/* Choosing the next token. */
#pragma once

#include "orthic/train.h"

/* `chance` is uniform in [0, 1). Overwrites the logits and `spare`, each [count].
 * Returns -1 if a logit is NaN or infinite. */
int32_t draw_token(float *logits, float *spare, int64_t count, const orthic_sample_options *options,
                   double chance);
