#include "ops/routing.h"

#include <math.h>
#include <string.h>

#include "threads/parallel.h"

enum { EXPONENTIAL_COST = 16 }; /* in elements of a plain loop */

void routing_lay_out(routing *r, arena *memory) {
    const int64_t choices = size_mul(r->tokens, r->active);
    r->probabilities = arena_floats(memory, r->tokens, r->experts);
    r->choices = arena_take(memory, choices, sizeof *r->choices);
    r->gates = arena_floats(memory, choices, 1);
    r->slots = arena_take(memory, choices, sizeof *r->slots);
    r->counts = arena_take(memory, r->sequences * r->experts, sizeof *r->counts);
    r->lengths = arena_take(memory, r->experts, sizeof *r->lengths);
}

/* Among equals the earlier wins. The choices are distinct experts even if a logit is NaN. */
static void choose_best(const float *logits, int64_t experts, int64_t active, int32_t *best) {
    for (int32_t expert = 0; expert < experts; expert++) {
        int64_t place = min_i64(expert, active);
        for (; place > 0 && logits[expert] > logits[best[place - 1]]; place--)
            if (place < active)
                best[place] = best[place - 1];
        if (place < active)
            best[place] = expert;
    }
}

static void choose_span(void *argument, int64_t first, int64_t end) {
    const routing *r = argument;
    for (int64_t token = first; token < end; token++) {
        float *p = r->probabilities + token * r->experts, sum = 0, chosen = 0;
        int32_t *best = r->choices + token * r->active;
        choose_best(p, r->experts, r->active, best);
        const float largest = p[best[0]];
        for (int64_t e = 0; e < r->experts; e++)
            sum += p[e] = expf(p[e] - largest);
        for (int64_t e = 0; e < r->experts; e++)
            p[e] /= sum;
        for (int64_t i = 0; i < r->active; i++)
            chosen += p[best[i]];
        for (int64_t i = 0; i < r->active; i++)
            r->gates[token * r->active + i] = r->normalizes ? p[best[i]] / chosen : p[best[i]];
    }
}

/* What a token's probability of that expert adds to its sequence's balance, times the length. */
static float expert_load(const routing *r, int64_t sequence, int64_t expert) {
    return (float)(r->experts * r->counts[sequence * r->experts + expert]) /
           (float)((r->cu_seqlens[sequence + 1] - r->cu_seqlens[sequence]) * r->active);
}

/* Also numbers the choices of each expert within their sequence. */
static double count_span(void *argument, int64_t first, int64_t end) {
    const routing *r = argument;
    double balance = 0;
    for (int64_t sequence = first; sequence < end; sequence++) {
        int64_t *counts = r->counts + sequence * r->experts;
        const int64_t start = r->cu_seqlens[sequence], stop = r->cu_seqlens[sequence + 1];
        memset(counts, 0, (size_t)r->experts * sizeof *counts);
        for (int64_t i = start * r->active; i < stop * r->active; i++)
            r->slots[i] = counts[r->choices[i]]++;
        for (int64_t e = 0; e < r->experts && start < stop; e++) {
            double sum = 0;
            for (int64_t token = start; token < stop; token++)
                sum += r->probabilities[token * r->experts + e];
            balance += expert_load(r, sequence, e) * sum;
        }
    }
    return balance;
}

static void place_slots(const routing *r) {
    int64_t starts[MAX_EXPERTS];
    for (int64_t e = 0, start = 0; e < r->experts; start += r->lengths[e++]) {
        starts[e] = start, r->lengths[e] = 0;
        for (int64_t sequence = 0; sequence < r->sequences; sequence++)
            r->lengths[e] += r->counts[sequence * r->experts + e];
    }
    for (int64_t sequence = 0, i = 0; sequence < r->sequences; sequence++) {
        for (; i < r->cu_seqlens[sequence + 1] * r->active; i++)
            r->slots[i] += starts[r->choices[i]];
        for (int64_t e = 0; e < r->experts; e++)
            starts[e] += r->counts[sequence * r->experts + e];
    }
}

double routing_choose(orthic_context *context, const routing *r) {
    parallel_spans(context, r->tokens, EXPONENTIAL_COST * r->experts, choose_span, (void *)r);
    const double balance = parallel_sum(
        context, r->sequences, r->tokens / r->sequences * r->experts, count_span, (void *)r);
    place_slots(r);
    return balance;
}

typedef struct {
    const kernel_table *kernels;
    const routing *r;
    const void *from;
    void *to;
    bool gated;
    const routing_gradients *gradients;
    orthic_dtype dtype; /* of what is gathered */
} routing_job;

static void run_on_tokens(orthic_context *context, span_function *span, routing_job job) {
    job.kernels = kernels_of(context);
    parallel_spans(context, job.r->tokens, job.r->active * job.r->width, span, &job);
}

static void gather_span(void *argument, int64_t first, int64_t end) {
    const routing_job *job = argument;
    const routing *r = job->r;
    for (int64_t i = first * r->active; i < end * r->active; i++)
        memcpy(element_at(job->to, job->dtype, r->slots[i] * r->width),
               element_at(job->from, job->dtype, i / r->active * r->width),
               (size_t)(r->width * dtype_bytes(job->dtype)));
}

void routing_gather(orthic_context *context, const routing *r, orthic_dtype dtype, const void *rows,
                    void *sorted) {
    run_on_tokens(context, gather_span,
                  (routing_job){.r = r, .dtype = dtype, .from = rows, .to = sorted});
}

static void combine_span(void *argument, int64_t first, int64_t end) {
    const routing_job *job = argument;
    const routing *r = job->r;
    for (int64_t i = first * r->active; i < end * r->active; i++) {
        float *row = (float *)job->to + i / r->active * r->width;
        const float *part = (const float *)job->from + r->slots[i] * r->width;
        if (job->gated || i % r->active > 0)
            job->kernels->combine(row, job->gated ? r->gates[i] : 1, part, 1, row, r->width);
        else
            memcpy(row, part, (size_t)r->width * sizeof(float));
    }
}

void routing_combine(orthic_context *context, const routing *r, const float *sorted, bool gated,
                     float *rows) {
    run_on_tokens(context, combine_span,
                  (routing_job){.r = r, .from = sorted, .to = rows, .gated = gated});
}

static void backward_span(void *argument, int64_t first, int64_t end) {
    const routing_job *job = argument;
    const routing *r = job->r;
    const routing_gradients *g = job->gradients;
    for (int64_t token = first, sequence = 0; token < end; token++) {
        while (token >= r->cu_seqlens[sequence + 1])
            sequence++;
        const float *p = r->probabilities + token * r->experts, *drow = g->drows + token * r->width;
        float *dlogits = g->dlogits + token * r->experts, mean_load = 0, mean_dgate = 0;
        for (int64_t e = 0; e < r->experts; e++)
            mean_load += p[e] * (dlogits[e] = g->expert_load ? g->expert_load[e]
                                                             : expert_load(r, sequence, e));
        for (int64_t e = 0; e < r->experts; e++)
            dlogits[e] = g->balance_weight * p[e] * (dlogits[e] - mean_load);
        const int64_t start = token * r->active;
        for (int64_t i = start; i < start + r->active; i++) {
            const int64_t at = r->slots[i] * r->width;
            const float weighted = r->gates[i] * job->kernels->dot(drow, g->sorted + at, r->width);
            dlogits[r->choices[i]] += weighted, mean_dgate += weighted;
            job->kernels->scale(g->dsorted + at, r->gates[i], drow, r->width);
        }
        /* The gates are a softmax: over the chosen experts if normalized, and else over all. */
        for (int64_t i = start; r->normalizes && i < start + r->active; i++)
            dlogits[r->choices[i]] -= r->gates[i] * mean_dgate;
        for (int64_t e = 0; !r->normalizes && e < r->experts; e++)
            dlogits[e] -= p[e] * mean_dgate;
    }
}

void routing_backward(orthic_context *context, const routing *r, const routing_gradients *g) {
    run_on_tokens(context, backward_span, (routing_job){.r = r, .gradients = g});
}
