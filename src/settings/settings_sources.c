#include "settings/settings_sources.h"

#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "files/text.h"
#include "settings/yaml_map.h"

#define DEFAULT_CONFIG "tiny"
#define CHAT_CONFIG "chat"
enum { MAX_CONFIG_BYTES = 1 << 20 };

static const struct {
    const char *name, *text;
} built_in[] = {
#include "built_in_configs.inc"
};

const char *built_in_config_name(int index) {
    return index < COUNT_OF(built_in) ? built_in[index].name : NULL;
}

static orthic_status no_memory(orthic_error *error) {
    return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the settings");
}

static orthic_status refuse_key(const char *key, orthic_error *error) {
    const option_table table = settings_table();
    return option_refuse(&table, 1, "key", key, error);
}

static orthic_status layer_set(json_t *layer, const char *key, const char *value,
                               orthic_error *error) {
    const option *setting = option_find(settings_table(), key);
    run_settings trial;
    if (!setting)
        return refuse_key(key, error);
    TRY(option_parse(setting, value, &trial, error));
    /* A path need not be UTF-8. */
    return json_object_set_new(layer, setting->name, json_string_nocheck(value)) ? no_memory(error)
                                                                                 : ORTHIC_OK;
}

static orthic_status add_from_file(const char *key, const char *value, void *layer,
                                   orthic_error *error) {
    const option *setting = option_find(settings_table(), key);
    if (!value) /* null means "not set" */
        return setting ? ORTHIC_OK : refuse_key(key, error);
    if (setting && json_object_get(layer, setting->name))
        return FAIL(error, ORTHIC_INVALID, "%s is set twice", setting->name);
    return layer_set(layer, key, value, error);
}

static orthic_status read_config(const char *name, json_t *layer, orthic_error *error) {
    for (int i = 0; i < COUNT_OF(built_in); i++)
        if (strcmp(name, built_in[i].name) == 0)
            return yaml_map_visit(name, built_in[i].text, (int64_t)strlen(built_in[i].text),
                                  add_from_file, layer, error);
    if (!path_exists(name)) {
        error_set(error, ORTHIC_INVALID, "config '%.500s' is neither a file nor one of", name);
        for (int i = 0; i < COUNT_OF(built_in); i++)
            error_suffix(error, ORTHIC_INVALID, "%s %s", i ? "," : "", built_in[i].name);
        return ORTHIC_INVALID;
    }
    byte_buffer text = {0};
    orthic_status status = text_read(name, MAX_CONFIG_BYTES, &text, error);
    if (status == ORTHIC_OK)
        status = yaml_map_visit(name, text.data, text.count, add_from_file, layer, error);
    free(text.data);
    return status;
}

orthic_status orthic_settings_create(orthic_settings **settings, orthic_error *error) {
    if (!settings)
        return FAIL(error, ORTHIC_INVALID, "settings is NULL; pass the address of a pointer");
    *settings = calloc(1, sizeof **settings);
    if (*settings && ((*settings)->flags = json_object()))
        return ORTHIC_OK;
    free(*settings);
    *settings = NULL;
    return no_memory(error);
}

void orthic_settings_destroy(orthic_settings *settings) {
    if (!settings)
        return;
    json_decref(settings->flags);
    json_decref(settings->file);
    free(settings);
}

orthic_status orthic_settings_load(orthic_settings *settings, const char *name_or_path,
                                   orthic_error *error) {
    if (!settings || !name_or_path)
        return FAIL(error, ORTHIC_INVALID, "%s is NULL", settings ? "name_or_path" : "settings");
    /* Naming chat gives no key: its values are defaults, which the model and the data may adjust.
     */
    const bool is_chat = strcmp(name_or_path, CHAT_CONFIG) == 0;
    json_t *layer = json_object();
    const orthic_status status = !layer    ? no_memory(error)
                                 : is_chat ? ORTHIC_OK
                                           : read_config(name_or_path, layer, error);
    json_decref(status == ORTHIC_OK ? settings->file : layer);
    TRY(status);
    settings->file = layer, settings->names_chat = is_chat;
    settings->file_name = path_join("", name_or_path);
    return ORTHIC_OK;
}

orthic_status orthic_settings_set(orthic_settings *settings, const char *key, const char *value,
                                  orthic_error *error) {
    if (!settings || !key || !value)
        return FAIL(error, ORTHIC_INVALID, "%s is NULL",
                    !settings ? "settings"
                    : key     ? "value"
                              : "key");
    return layer_set(settings->flags, key, value, error);
}

json_t *option_text_to_json(const option_text *value) {
    const int64_t length = (int64_t)strlen(value->text);
    if (utf8_valid_length(value->text, length) == length)
        return json_string(value->text);
    json_t *bytes = json_array();
    for (int64_t i = 0; bytes && i < length; i++)
        if (json_array_append_new(bytes, json_integer((unsigned char)value->text[i])) != 0)
            json_decref(bytes), bytes = NULL;
    return bytes;
}

option_text option_text_from_json(const json_t *value) {
    option_text result = {""};
    if (json_is_string(value))
        snprintf(result.text, sizeof result.text, "%s", json_string_value(value));
    for (size_t i = 0; i < json_array_size(value) && i + 1 < sizeof result.text; i++)
        result.text[i] = (char)json_integer_value(json_array_get(value, i));
    return result;
}

static orthic_status apply(const json_t *layer, run_settings *settings, orthic_error *error) {
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)layer, key, value) {
        const option *setting = option_find(settings_table(), key);
        option_text text = option_text_from_json(value);
        if (!setting)
            return refuse_key(key, error);
        if (!json_is_string(value) && !json_is_array(value) &&
            json_dumpb(value, text.text, sizeof text.text - 1, JSON_ENCODE_ANY) == 0)
            return no_memory(error);
        TRY(option_parse(setting, text.text, settings, error));
        if (setting->traits & SETTING_IGNORED)
            settings_note_ignored(settings, setting->name);
    }
    return ORTHIC_OK;
}

static orthic_status apply_built_in(const char *name, run_settings *settings, orthic_error *error) {
    json_t *layer = json_object();
    orthic_status status = read_config(name, layer, error);
    if (status == ORTHIC_OK)
        status = apply(layer, settings, error);
    json_decref(layer);
    return status;
}

/* With `only_sizes`, tiny gives just the keys that have no preset. */
static orthic_status apply_defaults(bool only_sizes, run_settings *settings, orthic_error *error) {
    *settings = (run_settings){0};
    options_apply_presets(settings_table(), settings);
    TRY(apply_built_in(DEFAULT_CONFIG, settings, error));
    if (only_sizes)
        options_apply_presets(settings_table(), settings);
    return ORTHIC_OK;
}

orthic_status settings_for_fine_tuning(bool on_conversations, run_settings *settings,
                                       orthic_error *error) {
    TRY(apply_defaults(true, settings, error));
    return apply_built_in(on_conversations ? CHAT_CONFIG : "finetune", settings, error);
}

bool settings_name_chat(const orthic_settings *given) { return given->names_chat; }

bool settings_give(const orthic_settings *given, const char *key) {
    return json_object_get(given->flags, key) || json_object_get(given->file, key);
}

static orthic_status replace_length(const json_t *layer, run_settings *settings,
                                    orthic_error *error) {
    static const char *const keys[] = {"epochs", "max_duration", "num_iterations"};
    const char *given = NULL;
    for (int i = 0; i < COUNT_OF(keys); i++) {
        if (!json_object_get(layer, keys[i]))
            continue;
        if (given)
            return FAIL(error, ORTHIC_INVALID, "%s and %s are both set; keep one", given, keys[i]);
        given = keys[i], settings->epochs = settings->max_duration.amount = NAN;
    }
    return ORTHIC_OK;
}

/* A layer that names another schedule also drops the keys of the one before, and each way of
 * giving the cooldown's or the run's length replaces the others. */
static orthic_status apply_given(const json_t *layer, run_settings *settings, orthic_error *error) {
    run_settings fresh = {0};
    const int before = settings->scheduler.name;
    if (json_object_get(layer, "scheduler.t_cooldown") ||
        json_object_get(layer, "scheduler.decay_ratio"))
        settings->scheduler.t_cooldown.amount = settings->scheduler.decay_ratio = NAN;
    TRY(replace_length(layer, settings, error));
    TRY(apply(layer, settings, error));
    if (before == SCHEDULE_RATIOS || settings->scheduler.name == before)
        return ORTHIC_OK;
    options_apply_presets(settings_table(), &fresh);
    settings->scheduler = fresh.scheduler;
    return apply(layer, settings, error);
}

orthic_status settings_resolve(const orthic_settings *given, const run_settings *stored,
                               run_settings *resolved, orthic_error *error) {
    if (stored)
        *resolved = *stored;
    else if (given && given->names_chat)
        TRY(settings_for_fine_tuning(true, resolved, error));
    else
        TRY(apply_defaults(given && given->file, resolved, error));
    TRY(apply_given(given ? given->file : NULL, resolved, error));
    TRY(apply_given(given ? given->flags : NULL, resolved, error));
    if (resolved->debug) {
        resolved->num_iterations = 20, resolved->batch_size = 2, resolved->device_batch_size = 1;
        resolved->epochs = resolved->max_duration.amount = NAN;
        resolved->val_tokens = min_i64(resolved->val_tokens, 2 * resolved->sequence_length);
        return apply(given ? given->flags : NULL, resolved, error); /* flags beat these too */
    }
    return ORTHIC_OK;
}

orthic_status settings_from_json(const json_t *object, run_settings *settings,
                                 orthic_error *error) {
    TRY(apply_defaults(true, settings, error));
    return apply(object, settings, error);
}

static json_t *value_to_json(const option *setting, const run_settings *settings) {
    const void *field = (const char *)settings + setting->offset;
    switch (setting->kind) {
    case OPTION_INTEGER: return json_integer(*(const int64_t *)field);
    case OPTION_REAL: return json_real(*(const double *)field);
    case OPTION_SWITCH: return json_boolean(*(const bool *)field);
    case OPTION_TEXT: return option_text_to_json(field);
    default: return json_string(option_format(setting, settings).text);
    }
}

json_t *settings_to_json(const run_settings *settings) {
    const option_table table = settings_table();
    json_t *object = json_object();
    for (const option *setting = table.options; setting < table.options + table.count; setting++)
        if (!(setting->traits & SETTING_NOT_STORED) && option_format(setting, settings).text[0] &&
            json_object_set_new(object, setting->name, value_to_json(setting, settings)) != 0) {
            json_decref(object);
            return NULL;
        }
    return object;
}

const option *settings_first_change(const run_settings *before, const run_settings *now,
                                    bool in_branch) {
    const option_table table = settings_table();
    for (const option *setting = table.options; setting < table.options + table.count; setting++)
        if ((in_branch ? setting->traits & SETTING_SHAPES_TENSORS
                       : !(setting->traits & SETTING_MAY_CHANGE)) &&
            strcmp(option_format(setting, before).text, option_format(setting, now).text) != 0)
            return setting;
    return NULL;
}
