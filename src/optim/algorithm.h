/* What each optimizer tells the shared step. */
#pragma once

#include "ops/arrays.h"
#include "ops/jobs.h"
#include "ops/newton_schulz.h"
#include "orthic/optim.h"

/* A parameter that passed its checks, in this release's structs. */
typedef struct {
    orthic_parameter parameter;
    orthic_optimizer_options options;
    newton_schulz_recipe recipe;
    float gradient_scale;
} update;

/* A job covers rows x cols consecutive elements of its parameter, from `first` on. */
typedef struct {
    const char *name;
    bool needs_matrix, has_variance;
    int64_t (*job_count)(const update *u);
    job (*job_at)(const update *u, int64_t index);
    void (*run)(const update *u, const job *part, orthic_context *context);
} algorithm;

extern const algorithm adamw_algorithm, muon_algorithm;

const algorithm *algorithm_of(orthic_algorithm id);

static inline tensor_slice slice_of(const orthic_tensor *tensor, const job *part) {
    return (tensor_slice){tensor, part->first, part->rows * part->cols};
}

/* Copies the caller's structs into `u`, and checks them. */
orthic_status update_read(const void *parameter, update *u, orthic_error *error);
