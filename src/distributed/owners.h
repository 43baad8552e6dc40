/* Which rank updates each trained tensor. */
#pragma once

#include "base/error.h"
#include "model/tensors.h"

/* The owner of a tensor that is sharded evenly over the ranks, as the embedding and the head are.
 */
enum { EVERY_RANK = -1 };

/* What Dion's compressed sync exchanges: orthic_parameter's `direction` and `factor`. */
typedef enum { DION_DIRECTION, DION_FACTOR, DION_FACTOR_KINDS } dion_factor;

/* A tensor that has a gradient and optimizer state. */
typedef struct {
    model_tensor tensor;
    int64_t index;                           /* among all the model's tensors; keys its seed */
    double work;                             /* of one update, in multiply-adds */
    int64_t factor_sizes[DION_FACTOR_KINDS]; /* 0 unless the compressed sync may be used */

    /* Set by owners_assign. */
    int owner; /* a rank, or EVERY_RANK */
    /* Under the compressed sync every rank updates the tensor, and the owner orthogonalizes it. */
    bool is_replicated;
    int64_t factor_offsets[DION_FACTOR_KINDS]; /* if replicated */
} trained_tensor;

/* In ascending order of offsets, which may leave gaps. */
typedef struct {
    trained_tensor *items;
    int64_t count;
    int64_t factor_totals[DION_FACTOR_KINDS]; /* over the replicated; set by owners_assign */
} trained_tensors;

/* Balances the work over the ranks, and gives the same result on each. */
orthic_status owners_assign(trained_tensors *tensors, int ranks, orthic_error *error);
