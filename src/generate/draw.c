#include "generate/draw.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/select.h"
#include "files/text.h"

static orthic_status check_stops(const orthic_sample_options *o, int64_t vocab_size,
                                 orthic_error *error) {
    if (o->stop_string_count < 0 || o->stop_id_count < 0 ||
        (o->stop_string_count > 0 && !o->stop_strings) || (o->stop_id_count > 0 && !o->stop_ids))
        return FAIL(error, ORTHIC_INVALID,
                    "stop_strings or stop_ids is NULL, or its count is negative");
    for (int64_t i = 0; i < o->stop_string_count; i++) {
        const int64_t length = o->stop_strings[i] ? (int64_t)strlen(o->stop_strings[i]) : 0;
        if (length == 0 || utf8_valid_length(o->stop_strings[i], length) < length)
            return FAIL(error, ORTHIC_INVALID, "stop string %" PRId64 " is %s", i + 1,
                        length ? "not UTF-8" : "empty");
    }
    for (int64_t i = 0; i < o->stop_id_count; i++)
        if (o->stop_ids[i] < 0 || o->stop_ids[i] >= vocab_size)
            return FAIL(error, ORTHIC_INVALID,
                        "the stop id %" PRId32 " is outside the vocabulary: vocab_size is %" PRId64,
                        o->stop_ids[i], vocab_size);
    return ORTHIC_OK;
}

orthic_status sample_options_read(const orthic_sample_options *given, int64_t vocab_size,
                                  orthic_sample_options *o, orthic_error *error) {
    TRY(options_read(o, sizeof *o, given, "options", error));
    if (o->tokens < 0 || o->top_k < 0 || !(o->temperature >= 0 && isfinite(o->temperature)))
        return FAIL(error, ORTHIC_INVALID,
                    "tokens is %" PRId64 ", top_k is %" PRId64
                    " and temperature is %g; each must be finite and at least 0",
                    o->tokens, o->top_k, o->temperature);
    if (!(o->top_p >= 0 && o->top_p <= 1 && o->min_p >= 0 && o->min_p <= 1))
        return FAIL(error, ORTHIC_INVALID, "top_p is %g and min_p is %g; each must be from 0 to 1",
                    o->top_p, o->min_p);
    if (o->repetition_penalty != 0 &&
        !(o->repetition_penalty >= 1e-3 && o->repetition_penalty <= 1e3))
        return FAIL(error, ORTHIC_INVALID,
                    "repetition_penalty is %g; it must be from 0.001 to 1000, and 1 is none",
                    o->repetition_penalty);
    return check_stops(o, vocab_size, error);
}

/* The penalty applies once to each token, however often it was seen. */
static void penalize(draw_inputs in, float penalty) {
    for (const int32_t *token = in.seen; token < in.seen + in.seen_count; token++) {
        const float logit = in.logits[*token];
        in.spare[*token] = logit > 0 ? logit / penalty : logit * penalty;
    }
    for (const int32_t *token = in.seen; token < in.seen + in.seen_count; token++)
        in.logits[*token] = in.spare[*token];
}

static int from_largest(const void *a, const void *b) {
    return (*(const float *)a < *(const float *)b) - (*(const float *)a > *(const float *)b);
}

/* The least weight among the likeliest tokens that have `share` of the total. Those under the floor
 * have less than the rest together, so they need no sorting. */
static float least_in_nucleus(draw_inputs in, double total, double share) {
    const float floor = (float)((1 - share) * total / (double)in.count);
    int64_t count = 0, last = 0;
    for (int64_t i = 0; i < in.count; i++)
        if (in.logits[i] >= fminf(floor, 1))
            in.spare[count++] = in.logits[i];
    qsort(in.spare, (size_t)count, sizeof *in.spare, from_largest);
    for (double sum = 0; last + 1 < count && (sum += in.spare[last]) < share * total;)
        last++;
    return in.spare[last];
}

/* Replaces the values under `least`, and returns the sum of the others. */
static double drop_below(draw_inputs in, float least, float replacement) {
    double kept = 0;
    for (int64_t i = 0; i < in.count; i++)
        if (in.logits[i] < least)
            in.logits[i] = replacement;
        else
            kept += in.logits[i];
    return kept;
}

int32_t draw_token(const kernel_table *kernels, draw_inputs in, const orthic_sample_options *o) {
    if (o->repetition_penalty != 0 && o->repetition_penalty != 1)
        penalize(in, (float)o->repetition_penalty);
    if (!isfinite(kernels->largest_magnitude(in.logits, in.count)))
        return -1;
    const float largest = kernels->maximum(in.logits, in.count);
    int32_t likeliest = 0;
    while (in.logits[likeliest] < largest)
        likeliest++;
    if (o->temperature == 0 || o->top_k == 1)
        return likeliest;
    if (o->top_k > 0 && o->top_k < in.count)
        drop_below(in, kth_largest(in.logits, in.count, o->top_k, in.spare), -INFINITY);
    /* From here on the logits are weights, and the likeliest token's is 1. */
    double total = kernels->exponentiate(in.logits, in.count, largest,
                                         (float)fmin(FLT_MAX, fmax(FLT_MIN, 1 / o->temperature)));
    float least = (float)o->min_p;
    if (o->top_p > 0 && o->top_p < 1)
        least = fmaxf(least, least_in_nucleus(in, total, o->top_p));
    if (least > 0)
        total = drop_below(in, least, 0);
    double left = in.chance * total;
    for (int32_t i = 0; i < in.count; i++)
        if ((left -= in.logits[i]) < 0)
            return i;
    return likeliest;
}
