#include "formats/run_layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"

path_text checkpoint_entry_path(const char *run, const char *kind, int64_t step, int copy) {
    char name[80];
    const int length = snprintf(name, sizeof name, CHECKPOINTS_FOLDER "/%s-%08" PRId64, kind, step);
    if (copy > 1)
        snprintf(name + length, sizeof name - (size_t)length, "-%d", copy);
    return path_join(run, name);
}

path_text checkpoint_path(const char *run, int64_t step) {
    return checkpoint_entry_path(run, "step", step, 1);
}

typedef struct {
    int64_t limit, latest;
} step_search;

static orthic_status consider(const char *folder, const char *name, void *argument,
                              orthic_error *error) {
    (void)folder, (void)error;
    step_search *search = argument;
    const int64_t step = strncmp(name, "step-", 5) == 0 ? strtoll(name + 5, NULL, 10) : NO_STEP;
    if (step < search->limit && strcmp(name, path_name(checkpoint_path("", step).text)) == 0)
        search->latest = max_i64(search->latest, step);
    return ORTHIC_OK;
}

orthic_status checkpoint_before(const char *run, int64_t limit, int64_t *step,
                                orthic_error *error) {
    const path_text folder = path_join(run, CHECKPOINTS_FOLDER);
    step_search search = {.limit = limit, .latest = NO_STEP};
    if (path_is_folder(folder.text))
        TRY(folder_visit(folder.text, consider, &search, error));
    *step = search.latest;
    return ORTHIC_OK;
}

int data_rules_of(const json_t *state) {
    return json_is_text(json_object_get(state, "format"), STATE_FORMAT) &&
                   json_integer_value(json_object_get(state, "data_rules")) != DATA_RULES
               ? DATA_RULES_OF_0_1
               : DATA_RULES;
}

orthic_status run_state_peek(const char *folder, json_t **state, orthic_error *error) {
    const orthic_status status = json_read_object(path_join(folder, STATE_FILE).text, state, error);
    return status == ORTHIC_NO_MEMORY ? status : ORTHIC_OK;
}
