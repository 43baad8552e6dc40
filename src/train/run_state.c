#include "train/run_state.h"

#include <stdlib.h>

#include "io/checksum.h"
#include "io/document.h"
#include "io/files.h"

static const document_format state_format = {"orthic-run", 1, true};

#define STATE_LAYOUT "{sI sI sI so sI so sI sf so ss so}"

orthic_status run_state_write(const char *folder, const run_state *s, orthic_error *error) {
    json_t *data = json_string(s->settings.data.text); /* NULL unless it is UTF-8 */
    json_t *members = json_pack(
        STATE_LAYOUT, "step", (json_int_t)s->step, "skipped_steps", (json_int_t)s->skipped_steps,
        "validated_step", (json_int_t)s->validated_step, "val_loss", json_from_double(s->val_loss),
        "best_step", (json_int_t)s->best_step, "best_val_loss", json_from_double(s->best_val_loss),
        "cooldown_step", (json_int_t)s->cooldown_step, "warmup_steps", s->warmup_steps, "data",
        data ? data : json_null(), "data_fingerprint", checksum_text(s->data_fingerprint).text,
        "settings", settings_to_json(&s->settings));
    if (s->settings.val_data.text[0])
        json_object_set_new(members, "val_data", json_string(s->settings.val_data.text));
    return document_write(path_join(folder, STATE_FILE).text, &state_format, members, error);
}

static orthic_status unpack(json_t *document, run_state *s, orthic_error *error) {
    json_int_t step, skipped, validated, best, cooldown;
    json_t *val_loss, *best_val_loss, *data, *settings;
    const char *fingerprint;
    json_error_t problem;
    if (json_unpack_ex(document, &problem, 0, STATE_LAYOUT, "step", &step, "skipped_steps",
                       &skipped, "validated_step", &validated, "val_loss", &val_loss, "best_step",
                       &best, "best_val_loss", &best_val_loss, "cooldown_step", &cooldown,
                       "warmup_steps", &s->warmup_steps, "data", &data, "data_fingerprint",
                       &fingerprint, "settings", &settings) != 0)
        return FAIL(error, ORTHIC_BAD_DATA, "%s", problem.text);
    s->step = step, s->skipped_steps = skipped, s->validated_step = validated;
    s->best_step = best, s->cooldown_step = cooldown;
    s->val_loss = json_to_double(val_loss), s->best_val_loss = json_to_double(best_val_loss);
    s->data_fingerprint = strtoull(fingerprint, NULL, 16);
    if (settings_from_json(settings, &s->settings, error) != ORTHIC_OK)
        return ORTHIC_BAD_DATA;
    snprintf(s->settings.data.text, OPTION_TEXT_BYTES, "%s",
             json_is_string(data) ? json_string_value(data) : "");
    const char *val_data = json_string_value(json_object_get(document, "val_data"));
    snprintf(s->settings.val_data.text, OPTION_TEXT_BYTES, "%s", val_data ? val_data : "");
    return ORTHIC_OK;
}

orthic_status run_state_read(const char *folder, run_state *state, orthic_error *error) {
    const path_text path = path_join(folder, STATE_FILE);
    json_t *document;
    TRY(document_read(path.text, &state_format, &document, error));
    const orthic_status status = unpack(document, state, error);
    json_decref(document);
    return error_prefix(error, status, "%s: ", path.text);
}
