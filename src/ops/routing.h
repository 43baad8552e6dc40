/* Sends each token to its best experts. A slot is one such choice; slots are sorted by expert, so
 * that each expert's tokens are a segment. */
#pragma once

#include "kernels/kernels.h"

enum { MAX_EXPERTS = 1024 };

/* With p = softmax(logits), a token's gates are its `active` largest p. */
typedef struct {
    int64_t tokens, sequences, experts, active, width;
    bool normalizes;           /* the gates are divided by their sum */
    const int64_t *cu_seqlens; /* [sequences + 1]: the first token of each */
    float *probabilities;      /* [tokens, experts]; the logits before routing_choose */
    int32_t *choices;          /* [tokens, active]: experts, the best first */
    float *gates;              /* [tokens, active] */
    int64_t *slots;            /* [tokens, active]: the row of each choice in a sorted matrix */
    int64_t *counts;           /* [sequences, experts] */
    int64_t *lengths;          /* [experts] */
} routing;

/* Takes room for those arrays. */
void routing_lay_out(routing *r, arena *memory);

/* Fills them all. Returns the sum over tokens of their sequence's balance loss, experts *
 * sum(share of the choices * mean p), which is 1 for a sequence in balance. */
double routing_choose(orthic_context *context, const routing *r);

/* sorted[slot] = rows[token] for each choice. Rows have r->width elements. */
void routing_gather(orthic_context *context, const routing *r, orthic_dtype dtype, const void *rows,
                    void *sorted);

/* rows[token] += the sum of gate * sorted[slot]; or without `gated`, = the sum of sorted[slot]. */
void routing_combine(orthic_context *context, const routing *r, const float *sorted, bool gated,
                     float *rows);

/* The gradient of a gated routing_combine of `sorted`, plus `balance_weight` times
 * routing_choose's result. Overwrites dsorted and dlogits. */
typedef struct {
    const float *sorted, *drows;
    float balance_weight;
    /* Unless NULL, [experts]: the balance loss is instead the sum over tokens of p times these. */
    const float *expert_load;
    float *dsorted, *dlogits;
} routing_gradients;
void routing_backward(orthic_context *context, const routing *r, const routing_gradients *g);
