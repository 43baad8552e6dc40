/* state.json: a run's progress, its settings and the fingerprint of its data. */
#pragma once

#include "formats/run_layout.h"
#include "settings/settings_sources.h"

typedef struct {
    run_settings settings; /* `tokenizer` is not stored */
    int data_rules;
    bool names_field; /* text_field was given */
    bool has_conversations;
    int64_t template_date; /* in seconds since 1970, if their template writes the date; or 0 */
    uint64_t data_fingerprint;
    int64_t step, skipped_steps;
    double tokens; /* of those steps; NaN for conversations whose state did not count them */
    int64_t validated_step, best_step; /* or NO_STEP */
    double val_loss, best_val_loss;    /* at those steps */
    int64_t cooldown_step;             /* where a longer run would go on from */
    double warmup_steps;               /* those of the run's first length */
    remark_text arithmetic;            /* what `int8` or `auto` came to; otherwise empty */
} run_state;

orthic_status run_state_write(const char *folder, const run_state *state, orthic_error *error);
orthic_status run_state_read(const char *folder, run_state *state, orthic_error *error);

static inline bool run_is_finished(const run_state *state) {
    return state->step == state->settings.num_iterations;
}
