/* A feed-forward block that is a mixture of experts: stream += the sum over a token's chosen
 * experts of gate * down(relu(up(x))^2). No token is dropped. */
#pragma once

#include "matmul/precision.h"
#include "ops/routing.h"

/* Of the weights or of their gradients. */
typedef struct {
    float *router; /* [experts, width] */
    float *up;     /* [experts, hidden, width] */
    float *down;   /* [experts, width, hidden] */
} mixture_tensors;

typedef struct {
    routing routes;
    int64_t hidden_dim;
    mixture_tensors weights;
    const float *x; /* [tokens, width] */
    /* By slot. The first two are kept for the backward pass. */
    float *hidden, *out;
    float *spare;             /* [width] */
    precision_kind precision; /* of the experts; the router stays float32 */
} mixture;

/* Returns what routing_choose does. */
double mixture_forward(orthic_context *context, const mixture *m, float *stream);

typedef struct {
    const float *dstream;
    float balance_weight;
    mixture_tensors dweights; /* NULL where frozen */
    bool accumulate;          /* into dweights */
    float *dx;                /* overwritten */
    float *dhidden;           /* scratch, by slot */
    float *dlogits;           /* scratch, by token */
} mixture_gradients;

/* Overwrites m->out. */
void mixture_backward(orthic_context *context, const mixture *m, const mixture_gradients *g);
