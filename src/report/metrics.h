/* metrics.jsonl: one JSON object per logged step and per validation. */
#pragma once

#include "files/files.h"

#define METRICS_FILE "metrics.jsonl"
#define LOSS_PLOT_FILE "loss.svg"

typedef struct {
    int64_t step;
    double elapsed, tokens; /* the latter trained on so far, or NaN */
    bool is_validation;     /* then `loss` is the held-out loss, and only the next two follow */
    double loss;
    double validated_tokens, bits_per_byte; /* the latter NaN if the tokens have no text */
    double lr, grad_norm, tps, memory_gib;
    int64_t n_expert; /* up to MAX_EXPERTS; if 0, the next three are unused */
    const double *expert_load;
    double max_expert_load, balance_loss;
    int ranks; /* if above 1, the mean bytes that a rank sends in a step follow */
    double sent_bytes, sent_matrix_bytes;
} metric;

/* Appends one line with one write, and allocates nothing. */
orthic_status metrics_append(const char *path, const metric *line, orthic_error *error);

/* Drops the lines past `step`, validations past `validated_step`, and any torn by a crash. */
orthic_status metrics_rewind(const char *path, int64_t step, int64_t validated_step,
                             orthic_error *error);

/* Whether a whole line is none of ours. Rewinding drops such lines. */
orthic_status metrics_find_foreign(const char *path, bool *has_foreign, orthic_error *error);

/* Draws the training and the validation loss. `follows_release_0_1` as in a plot. */
orthic_status metrics_plot(const char *path, int64_t last_step, bool follows_release_0_1,
                           const char *svg_path, orthic_error *error);
