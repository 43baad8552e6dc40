/* Small training runs through the public API. */
#pragma once

#include "orthic/train.h"
#include "support/folders.h"

/* What the last run reported, and when it is to stop. */
typedef struct {
    char notices[8192];
    int64_t step;    /* of the last progress */
    int64_t stop_at; /* asks to stop once that step is done, unless 0; a run clears it */
    int64_t checks_before_stop;
    double first_loss, last_loss, val_loss;
    void (*on_progress)(int64_t step); /* a run clears it */
} run_report;

extern run_report report;

/* A fresh folder with text.txt in it. */
void enter_folder_with_text(void);

/* Trains a model of a few thousand weights for ten steps on text.txt into `out`. `changes` are
 * further settings, as "key=value key=value". */
orthic_status train(const char *out, const char *changes);

/* Changes for all parts of the family orthic, and of its optimizer. */
#define ALL_PARTS                                                     \
    "arch=orthic ngram_order=4 ngram_rows=500 value_embeddings=true " \
    "conv_kernel_size=4 sliding_window=5 sparse_embeddings=true average_ratio=0.6 "

/* The names in a run's checkpoints/, between spaces. */
const char *checkpoint_names(const char *run);

/* The steps of the run's metrics, with a v after each validation: "0v 1 5 5v". */
const char *metric_steps(const char *run);
