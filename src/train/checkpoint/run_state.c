#include "train/checkpoint/run_state.h"

#include <stdlib.h>

#include "files/checksum.h"
#include "files/document.h"
#include "formats/model_files.h"
#include "train/checkpoint/optimizer_files.h"

static const document_format state_format = {
    .name = STATE_FORMAT, .version = 2, .has_checksum = true};

#define STATE_LAYOUT "{sI sI sI so sI so sI sf so ss so}"

#define TEXTS_KEY "texts_checksum"

/* Of a checkpoint's files that have no checksum of their own. Those of a final model are the user's
 * to edit. */
static orthic_status sum_texts(const char *folder, uint64_t *sum, orthic_error *error) {
    byte_buffer texts = {0};
    orthic_status status = ORTHIC_OK;
    for (int i = -1; i < TOKENIZER_FILE_COUNT && status == ORTHIC_OK; i++) {
        const path_text path = path_join(folder, i < 0 ? CONFIG_FILE : tokenizer_file_names[i]);
        if (path_exists(path.text))
            status = buffer_append_file(&texts, path.text, INT32_MAX, error);
    }
    *sum = checksum(0, texts.data ? texts.data : "", texts.count);
    free(texts.data);
    return status;
}

static bool is_checkpoint(const char *folder) {
    return path_exists(path_join(folder, OPTIMIZER_FILE).text);
}

static orthic_status check_texts(const char *folder, const json_t *stored, orthic_error *error) {
    uint64_t sum;
    if (!stored || !is_checkpoint(folder))
        return ORTHIC_OK;
    TRY(sum_texts(folder, &sum, error));
    if (!json_is_text(stored, checksum_text(sum).text))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s is damaged: the checksum of its " CONFIG_FILE
                    " and its tokenizer does not match",
                    folder);
    return ORTHIC_OK;
}

/* Takes over both references. Without memory, it leaves NULL. */
static void add_member(json_t **members, const char *key, json_t *value) {
    if (json_object_set_new(*members, key, value) == 0)
        return;
    json_decref(*members);
    *members = NULL;
}

orthic_status run_state_write(const char *folder, const run_state *s, orthic_error *error) {
    uint64_t texts = 0;
    if (is_checkpoint(folder))
        TRY(sum_texts(folder, &texts, error));
    json_t *members = json_pack(
        STATE_LAYOUT, "step", (json_int_t)s->step, "skipped_steps", (json_int_t)s->skipped_steps,
        "validated_step", (json_int_t)s->validated_step, "val_loss", json_from_double(s->val_loss),
        "best_step", (json_int_t)s->best_step, "best_val_loss", json_from_double(s->best_val_loss),
        "cooldown_step", (json_int_t)s->cooldown_step, "warmup_steps", s->warmup_steps, "data",
        option_text_to_json(&s->settings.data), "data_fingerprint",
        checksum_text(s->data_fingerprint).text, "settings", settings_to_json(&s->settings));
    add_member(&members, "out", option_text_to_json(&s->settings.out));
    add_member(&members, "tokens", json_from_double(s->tokens));
    add_member(&members, "data_rules", json_integer(s->data_rules));
    add_member(&members, "names_field", json_boolean(s->names_field));
    if (s->has_conversations)
        add_member(&members, "has_conversations", json_true());
    if (s->template_date)
        add_member(&members, "template_date", json_integer(s->template_date));
    if (s->settings.val_data.text[0])
        add_member(&members, "val_data", option_text_to_json(&s->settings.val_data));
    if (s->arithmetic.text[0])
        add_member(&members, "arithmetic", json_string(s->arithmetic.text));
    if (is_checkpoint(folder))
        add_member(&members, TEXTS_KEY, json_string(checksum_text(texts).text));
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
    s->settings.data = option_text_from_json(data);
    s->settings.val_data = option_text_from_json(json_object_get(document, "val_data"));
    s->settings.out = option_text_from_json(json_object_get(document, "out"));
    s->data_rules = data_rules_of(document);
    s->names_field = json_is_true(json_object_get(document, "names_field"));
    s->has_conversations = json_is_true(json_object_get(document, "has_conversations"));
    const json_t *tokens = json_object_get(document, "tokens");
    s->tokens = tokens || s->has_conversations
                    ? json_to_double(tokens)
                    : (double)step * (double)(s->settings.batch_size * s->settings.sequence_length);
    s->template_date = json_integer_value(json_object_get(document, "template_date"));
    const char *arithmetic = json_string_value(json_object_get(document, "arithmetic"));
    snprintf(s->arithmetic.text, sizeof s->arithmetic.text, "%s", arithmetic ? arithmetic : "");
    return ORTHIC_OK;
}

orthic_status run_state_read(const char *folder, run_state *state, orthic_error *error) {
    const path_text path = path_join(folder, STATE_FILE);
    json_t *document;
    TRY(document_read(path.text, &state_format, &document, error));
    orthic_status status = blame_memory(
        error_prefix(error, unpack(document, state, error), "%s: ", path.text), path.text, error);
    if (status == ORTHIC_OK)
        status = check_texts(folder, json_object_get(document, TEXTS_KEY), error);
    json_decref(document);
    return status;
}
