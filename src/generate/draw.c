#include "generate/draw.h"

#include <math.h>

#include "base/select.h"

int32_t draw_token(float *logits, float *spare, int64_t count, const orthic_sample_options *options,
                   double chance) {
    int32_t token = 0;
    for (int32_t i = 0; i < count; i++) {
        if (!isfinite(logits[i]))
            return -1;
        token = logits[i] > logits[token] ? i : token;
    }
    if (options->temperature == 0 || options->top_k == 1)
        return token;
    const bool limited = options->top_k > 0 && options->top_k < count;
    const float largest = logits[token],
                least = limited ? kth_largest(logits, count, options->top_k, spare) : -INFINITY;
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        total += logits[i] = logits[i] < least
                                 ? 0
                                 : (float)exp(((double)logits[i] - largest) / options->temperature);
    double left = chance * total;
    for (int32_t i = 0; i < count; i++)
        if ((left -= logits[i]) < 0)
            return i;
    return token;
}
