/* What each optimizer tells the shared step. A job is one matrix, or a range of elements. */
#pragma once

#include "linalg/newton_schulz.h"
#include "orthic/optim.h"
#include "threads/jobs.h"

enum { PHASE_COUNT = ORTHIC_PHASE_APPLY + 1 };

/* A parameter's tensors that a job may need as float32 arrays. */
typedef enum { WEIGHT, GRAD, MOMENTUM, VARIANCE, BASIS, STAGED_COUNT } staged_id;
#define BIT(id) (1u << (id))

typedef struct algorithm algorithm;

/* A parameter that passed its checks, in this release's structs. */
typedef struct {
    orthic_parameter parameter; /* with axis and selected_count settled */
    orthic_optimizer_options options;
    const algorithm *method;
    newton_schulz_recipe recipe;
    int64_t matrices, rows, cols; /* before split_sizes; if elementwise, 1, 1 and the elements */
    int64_t rank;                 /* Dion's */
    int64_t pass;                 /* over the jobs; 0 unless weights overlap */
    float gradient_scale;
} update;

/* A job in progress. Each array holds the job's own part. */
typedef struct {
    orthic_context *context;
    const kernel_table *kernels;
    const update *u;
    const orthic_optimizer_options *options;
    int64_t rows, cols;
    float *staged[STAGED_COUNT];
    float *direction, *factor;
    int32_t *selected;
    float *spare;         /* twice the longer side; for Dion a factor and the scratch of QR */
    bool keeps_direction; /* it is the caller's, so the result must end up there */
    newton_schulz_buffers newton_schulz;
} task;

typedef struct {
    void (*run)(task *t);    /* NULL if the algorithm lacks the phase */
    unsigned reads, changes; /* BITs of staged_id; what changes is read too */
} phase_step;

typedef enum { KIND_ELEMENTWISE, KIND_WHOLE, KIND_SELECTING, KIND_LOW_RANK } algorithm_kind;

struct algorithm {
    const char *name;
    algorithm_kind kind;
    bool has_variance; /* per element if elementwise, and otherwise per row */
    phase_step phases[PHASE_COUNT];
};

extern const algorithm adamw_algorithm, lion_algorithm, muon_algorithm, normuon_algorithm,
    dion_algorithm, dion2_algorithm, nordion2_algorithm;

static inline bool along_rows(const update *u) { return u->parameter.axis == ORTHIC_AXIS_ROWS; }

static inline float weight_decay_factor(const task *t) {
    return (float)(1 - t->options->lr * t->options->weight_decay);
}
