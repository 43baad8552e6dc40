#include "formats/adapter_config.h"

#include <stdlib.h>
#include <string.h>

#include "files/checksum.h"
#include "files/text.h"
#include "formats/model_folder.h"
#include "model/lora/targets.h"

#define BASE_KEY "base_model_name_or_path"
#define NEARBY_KEY "path_below_shared_folder"

static const document_format base_format = {.name = "orthic-base-model", .version = 1};

/* These keys are read below, or change nothing in what a stored adapter computes. The tensors in
 * its file say which modules it has. */
static const char harmless_keys[] =
    " r lora_alpha use_rslora peft_type task_type bias init_lora_weights " BASE_KEY
    " revision target_modules exclude_modules fan_in_fan_out lora_dropout inference_mode"
    " auto_mapping peft_version megatron_core qalora_group_size eva_config layers_pattern"
    " ensure_weight_tying runtime_config ";

static bool is_off(const json_t *value) {
    return json_is_unset(value) || json_is_false(value) ||
           (json_is_array(value) && json_array_size(value) == 0) ||
           (json_is_object(value) && json_object_size(value) == 0);
}

/* PEFT's other ways to start an adapter also change the base's weights when it is loaded. */
static bool leaves_base_alone(const json_t *init) {
    return !json_is_string(init) || json_is_text(init, "gaussian") || json_is_text(init, "eva") ||
           json_is_text(init, "orthogonal");
}

static bool is_supported(const char *key, const json_t *value) {
    char word[64];
    if (strcmp(key, "peft_type") == 0)
        return json_is_text(value, "LORA");
    if (strcmp(key, "task_type") == 0)
        return json_is_null(value) || json_is_text(value, "CAUSAL_LM");
    if (strcmp(key, "bias") == 0)
        return json_is_text(value, "none");
    if (strcmp(key, "init_lora_weights") == 0)
        return leaves_base_alone(value);
    snprintf(word, sizeof word, " %s ", key);
    return is_off(value) || strstr(harmless_keys, word);
}

static orthic_status read_options(json_t *document, lora_config *lora, orthic_error *error) {
    enum { PEFT_DEFAULT = 8 }; /* of both numbers */
    const char *key;
    json_t *value;
    json_object_foreach (document, key, value)
        if (!is_supported(key, value))
            return FAIL(error, ORTHIC_BAD_DATA,
                        "%.60s is %s, which is not supported; merge the adapter in PEFT, with "
                        "merge_and_unload",
                        key, json_describe(value).text);
    const json_t *rank = json_object_get(document, "r"),
                 *alpha = json_object_get(document, "lora_alpha");
    lora->rank = rank ? json_integer_value(rank) : PEFT_DEFAULT;
    lora->alpha = alpha ? json_number_value(alpha) : PEFT_DEFAULT;
    if (lora->rank < 1 || lora->rank > MAX_MODEL_DIM || lora->alpha <= 0)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "r is %s and lora_alpha is %s; both must be positive numbers",
                    json_describe(rank).text, json_describe(alpha).text);
    if (json_is_true(json_object_get(document, "use_rslora")))
        lora->alpha *= sqrt((double)lora->rank);
    return ORTHIC_OK;
}

orthic_status adapter_config_read(const char *folder, lora_config *lora, orthic_error *error) {
    const path_text path = path_join(folder, ADAPTER_CONFIG_FILE);
    json_t *document;
    TRY(json_read_object(path.text, &document, error));
    const orthic_status status =
        error_prefix(error, read_options(document, lora, error), "%s: ", path.text);
    json_decref(document);
    return blame_memory(status, path.text, error);
}

/* Empty if it does not exist. */
static path_text absolute_path(const char *path) {
    path_text absolute;
    return realpath(path, absolute.text) ? absolute : (path_text){""};
}

static bool has_config(const char *folder) {
    return *folder && path_exists(path_join(folder, CONFIG_FILE).text);
}

/* Finds a base that has moved along with the adapter: tries the relative path `below` from the
 * adapter's folder and from each of its parents. */
static path_text find_nearby(const char *folder, const char *below) {
    path_text around = absolute_path(folder);
    for (char *slash = around.text + strlen(around.text); below && slash;
         slash = strrchr(around.text, '/')) {
        *slash = '\0';
        const path_text path = path_join(*around.text ? around.text : "/", below);
        if (has_config(path.text))
            return path;
    }
    return (path_text){""};
}

static orthic_status read_record(const char *folder, base_model *base, path_text *nearby,
                                 orthic_error *error) {
    const path_text path = path_join(folder, BASE_FILE);
    json_t *record;
    if (!path_exists(path.text))
        return ORTHIC_OK;
    TRY(document_read(path.text, &base_format, &record, error));
    const char *digits = json_string_value(json_object_get(record, "fingerprint"));
    base->fingerprint = digits ? strtoull(digits, NULL, 16) : 0;
    base->has_fingerprint = digits && strcmp(digits, checksum_text(base->fingerprint).text) == 0;
    *nearby = find_nearby(folder, json_string_value(json_object_get(record, NEARBY_KEY)));
    json_decref(record);
    return base->has_fingerprint
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_BAD_DATA, "%s is damaged: it has no fingerprint", path.text);
}

static orthic_status read_base_name(const char *folder, path_text *name, orthic_error *error) {
    json_t *document;
    TRY(json_read_object(path_join(folder, ADAPTER_CONFIG_FILE).text, &document, error));
    const char *text = json_string_value(json_object_get(document, BASE_KEY));
    *name = path_join("", text ? text : "");
    json_decref(document);
    return ORTHIC_OK;
}

orthic_status adapter_find_base(const char *folder, const char *named, base_model *base,
                                orthic_error *error) {
    path_text stored, nearby = {""};
    TRY(read_base_name(folder, &stored, error));
    TRY(read_record(folder, base, &nearby, error));
    /* As in transformers, an adapter that lies beside a whole model is for that model. */
    const char *path = named && *named           ? named
                       : has_config(folder)      ? folder
                       : has_config(stored.text) ? stored.text
                                                 : nearby.text;
    if (!*path)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s is an adapter for the model '%.200s', which is no model's folder here; say "
                    "where that model is with --base",
                    folder, stored.text);
    TRY(model_folder_find(path, &base->folder, error));
    if (!has_config(base->folder.text) && is_adapter_folder(base->folder.text))
        return FAIL(error, ORTHIC_BAD_DATA, "the base %s is an adapter itself; name a whole model",
                    base->folder.text);
    return ORTHIC_OK;
}

/* JSON cannot hold a path that is not UTF-8. */
static json_t *path_or_null(const char *path) {
    const int64_t length = (int64_t)strlen(path);
    return length > 0 && utf8_valid_length(path, length) == length ? json_string(path)
                                                                   : json_null();
}

/* The base's path from the innermost folder that also holds `folder`. Both are absolute. */
static const char *below_shared_folder(const char *base, const char *folder) {
    const char *below = base;
    for (size_t i = 0; base[i] && base[i] == folder[i]; i++)
        below = base[i] == '/' ? base + i + 1 : below;
    return below;
}

static json_t *target_modules(const model_config *config) {
    json_t *names = json_array();
    const unsigned targets = config->lora.targets;
    for (module_kind module = 0; names && module < MODULE_COUNT; module++)
        if (targets & 1U << module &&
            json_array_append_new(names, json_string(lora_target_name(config, targets, module))))
            json_decref(names), names = NULL;
    return names;
}

static orthic_status write_peft_config(const char *path, const model_config *config,
                                       const char *base, orthic_error *error) {
    const double alpha = config->lora.alpha;
    json_t *document = json_pack(
        "{ss ss so sI so sf so ss sb sb}", "peft_type", "LORA", "task_type", "CAUSAL_LM", BASE_KEY,
        path_or_null(base), "r", (json_int_t)config->lora.rank, "lora_alpha",
        alpha == floor(alpha) ? json_integer((json_int_t)alpha) : json_real(alpha), "lora_dropout",
        0.0, "target_modules", target_modules(config), "bias", "none", "fan_in_fan_out",
        config->family->tensors.transposes_matrices, "inference_mode", true);
    char *text = document ? json_text(document, JSON_INDENT(2)) : NULL;
    const orthic_status status = text
                                     ? file_replace_bytes(path, text, (int64_t)strlen(text), error)
                                     : FAIL(error, ORTHIC_NO_MEMORY, "no memory to write %s", path);
    free(text);
    json_decref(document);
    return status;
}

orthic_status adapter_config_write(const char *folder, const model_config *config,
                                   const base_model *base, orthic_error *error) {
    const path_text found = absolute_path(base->folder.text), own = absolute_path(folder);
    const char *path = *found.text ? found.text : base->folder.text;
    TRY(write_peft_config(path_join(folder, ADAPTER_CONFIG_FILE).text, config, path, error));
    return document_write(path_join(folder, BASE_FILE).text, &base_format,
                          json_pack("{ss so}", "fingerprint", checksum_text(base->fingerprint).text,
                                    NEARBY_KEY, path_or_null(below_shared_folder(path, own.text))),
                          error);
}
