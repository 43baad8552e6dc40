#include "formats/config/config_file.h"

#include <string.h>

#include "files/text.h"
#include "formats/config/layer_kinds.h"
#include "formats/config/rope.h"
#include "formats/run_layout.h"
#include "model/config_check.h"

static const document_format config_format = {.name = "orthic-model", .version = 1};
static const char *const token_names[] = {"bytes", "raw_bytes", "ids", "tokenizer"};
static const char *const norm_names[] = {"rms", "layer"};

enum { LONGEST_WINDOW = 1024 }; /* for a model that does not say what it was trained on */

#define WEIGHTS_KEY "transformers_weights"

static const fixed_key fixed_transformers_keys[] = {
    {.name = "quantization_config", .values = "null"},
    {.name = "auto_map", .values = "null"},
    {0},
};

/* These change any model of transformers, whatever its own keys say. */
static const fixed_key fixed_overrides[] = {
    {.name = "is_causal", .values = "true"},
    {.name = "is_encoder_decoder", .values = "false"},
    {.name = "attention_chunk_size", .values = "null"},
    {.name = "kv_sharing_modes", .values = "null"},
    {.name = "per_layer_config", .values = "{}"},
    {.name = "configuration_files", .values = "[]"},
    {0},
};

static const fixed_key no_window[] = {{.name = "sliding_window", .values = "null"}, {0}};

static orthic_status check_overrides(const json_t *document, const model_family *family,
                                     orthic_error *error) {
    TRY(config_keys_check_fixed(document, fixed_overrides, error));
    if (json_is_null(json_object_get(document, "is_causal")))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "is_causal is null, which transformers takes for false; it may be true");
    return config_keys_check_fixed(document, family->allows & ALLOWS_WINDOW ? NULL : no_window,
                                   error);
}

/* Removes the keys that would overrule those that we write. */
static void drop_overrides(json_t *document, const model_family *family) {
    static const char *const names[] = {ORIGINAL_LENGTH_KEY, WEIGHTS_KEY, "layer_types",
                                        "sliding_window"};
    for (int i = 0; i < COUNT_OF(names); i++)
        json_object_del(document, names[i]);
    for (const fixed_key *key = fixed_overrides; key->name; key++)
        json_object_del(document, key->name);
    for (const config_key *key = family->config_file.keys; key->name; key++)
        if (key->alias)
            json_object_del(document, key->alias);
}

/* Release 0.1 handed such keys on without obeying them, so in a run they do not count. It had
 * no family with windows. */
static bool is_of_run(const char *path, const json_t *document) {
    return json_object_get(document, "format_version") &&
           !json_object_get(document, "transformers_version") &&
           path_exists(path_beside(path, STATE_FILE).text);
}

/* Leaves `choice` as it is if the key is absent. */
static orthic_status read_choice(const json_t *document, const char *key, const char *const *names,
                                 int count, int *choice, orthic_error *error) {
    const json_t *value = json_object_get(document, key);
    for (int i = 0; i < count; i++)
        if (json_is_text(value, names[i]))
            *choice = i, value = NULL;
    if (!value && *choice >= 0)
        return ORTHIC_OK;
    error_set(error, ORTHIC_BAD_DATA, "%s is %s, which is not supported; it may be", key,
              json_describe(value).text);
    for (int i = 0; i < count; i++)
        error_suffix(error, ORTHIC_BAD_DATA, "%s %s", i ? "," : "", names[i]);
    return ORTHIC_BAD_DATA;
}

/* Among the families of transformers, or among the others. */
static orthic_status read_family(const json_t *document, bool of_transformers, model_config *config,
                                 orthic_error *error) {
    const model_family *families[FAMILY_COUNT];
    const char *names[FAMILY_COUNT];
    int count = 0, choice = -1;
    for (int i = 0; i < FAMILY_COUNT; i++) {
        families[count] = family_at(i), names[count] = family_at(i)->name;
        count += of_transformers == family_is_in_transformers(family_at(i));
    }
    TRY(read_choice(document, of_transformers ? "model_type" : "arch", names, count, &choice,
                    error));
    config->family = families[choice];
    return ORTHIC_OK;
}

static orthic_status read_config(const json_t *document, bool of_transformers, model_config *config,
                                 orthic_error *error) {
    const config_schema *schema = &config->family->config_file;
    TRY(config_keys_check_fixed(document, schema->fixed_keys, error));
    if (of_transformers) {
        TRY(config_keys_check_fixed(document, fixed_transformers_keys, error));
        TRY(check_overrides(document, config->family, error));
    } else {
        int norm = NORM_RMS;
        TRY(read_choice(document, "norm", norm_names, COUNT_OF(norm_names), &norm, error));
        config->norm = (norm_kind)norm;
    }
    TRY(config_keys_read(document, schema->keys, config, error));
    if (!of_transformers)
        return config->family->allows & ALLOWS_WINDOW ? layer_kinds_read(document, config, error)
                                                      : ORTHIC_OK;
    config->sequence_length = min_i64(
        config->sequence_length ? config->sequence_length : LONGEST_WINDOW, config->max_positions);
    TRY(layer_kinds_read(document, config, error));
    return config->family->allows & ALLOWS_ROPE ? rope_keys_read(document, config, error)
                                                : ORTHIC_OK;
}

static orthic_status describe(const char *path, json_t *document, model_description *model,
                              orthic_error *error) {
    int tokens = TOKENS_IDS;
    model->config = (model_config){0};
    const bool of_transformers =
        !json_object_get(document, "arch") || json_object_get(document, "model_type");
    TRY(read_family(document, of_transformers, &model->config, error));
    if (is_of_run(path, document) && !(model->config.family->allows & ALLOWS_WINDOW))
        drop_overrides(document, model->config.family);
    TRY(read_config(document, of_transformers, &model->config, error));
    if (of_transformers)
        model->inherited = json_incref(document);
    TRY(read_choice(document, "tokens", token_names, COUNT_OF(token_names), &tokens, error));
    model->tokens = (token_kind)tokens;
    return model_config_check(&model->config, error) ? ORTHIC_BAD_DATA : ORTHIC_OK;
}

orthic_status config_file_read(const char *path, model_description *model, orthic_error *error) {
    json_t *document;
    TRY(json_read_object(path, &document, error));
    orthic_status status = json_object_get(document, "format_version")
                               ? document_check(path, &config_format, document, error)
                               : ORTHIC_OK;
    if (status == ORTHIC_OK)
        status = blame_memory(
            error_prefix(error, describe(path, document, model, error), "%s: ", path), path, error);
    json_decref(document);
    return status;
}

orthic_status config_file_find_weights(const char *folder, path_text *name, orthic_error *error) {
    const path_text path = path_join(folder, CONFIG_FILE);
    const bool is_sharded = !path_exists(path_join(folder, MODEL_FILE).text) &&
                            path_exists(path_join(folder, INDEX_FILE).text);
    *name = path_join("", is_sharded ? INDEX_FILE : MODEL_FILE);
    json_t *document;
    orthic_status status = json_read_object(path.text, &document, error);
    if (status != ORTHIC_OK) /* config_file_read reports a file that is absent or damaged */
        return status == ORTHIC_NO_MEMORY ? status : ORTHIC_OK;
    const json_t *value =
        is_of_run(path.text, document) ? NULL : json_object_get(document, WEIGHTS_KEY);
    const char *text = json_string_value(value);
    if (text && *text != '/' && !strstr(text, "../") &&
        (text_ends_with(text, ".safetensors") || text_ends_with(text, ".safetensors.index.json")))
        *name = path_join("", text);
    else if (!json_is_unset(value))
        status = FAIL(error, ORTHIC_BAD_DATA,
                      "%s: " WEIGHTS_KEY
                      " is %s; it must name safetensors or their index in that folder",
                      path.text, json_describe(value).text);
    json_decref(document);
    return status;
}

/* These return nonzero without memory. The first takes over the reference to `more`. */
static int merge(json_t *object, json_t *more) {
    const int failure = json_object_update(object, more);
    json_decref(more);
    return failure;
}

static int write_transformers(json_t *object, const model_description *model) {
    const model_family *family = model->config.family;
    int failures = model->inherited
                       ? json_object_update(object, model->inherited)
                       : merge(object, json_pack("{sn sn}", "bos_token_id", "eos_token_id"));
    static const char *const outdated[] = {"format", "format_version", "rope_parameters",
                                           "transformers_version", "_name_or_path"};
    for (int i = 0; i < COUNT_OF(outdated); i++)
        json_object_del(object, outdated[i]);
    drop_overrides(object, family);
    failures |= merge(object, json_pack("{ss s[s] ss ss}", "model_type", family->name,
                                        "architectures", family->config_file.transformers_class,
                                        "dtype", "float32", "torch_dtype", "float32"));
    for (const char *const *key = family->config_file.dropout_keys; key && *key; key++)
        if (!json_object_get(object, *key))
            failures |= json_object_set_new(object, *key, json_real(0));
    if (family->config_file.presets_pad_token && !json_object_get(object, "pad_token_id"))
        failures |= json_object_set_new(object, "pad_token_id", json_null());
    return failures;
}

orthic_status config_file_write(const char *path, const model_description *model,
                                orthic_error *error) {
    model_config c = model->config;
    c.ffn_dim = model_hidden_dim(&c), c.n_kv_head = model_kv_heads(&c);
    c.head_dim = model_head_dim(&c), c.norm_eps = model_norm_eps(&c), c.rope = model_rope(&c);
    c.max_positions = max_i64(c.max_positions, c.sequence_length);
    c.sliding_window = model_window(&c), c.query_pre_attn_scalar = model_score_divisor(&c);
    c.rope_local_theta = model_local_rope(&c).theta, c.ngram_rows = model_ngram_rows(&c);
    json_t *object = json_object();
    int failures = family_is_in_transformers(c.family)
                       ? write_transformers(object, model)
                       : merge(object, json_pack("{ss ss}", "arch", c.family->name, "norm",
                                                 norm_names[c.norm]));
    if (c.family->allows & ALLOWS_ROPE)
        failures |= rope_keys_write(object, &c);
    failures |= config_keys_write(object, c.family->config_file.keys, &c);
    failures |= layer_kinds_write(object, &c);
    failures |= json_object_set_new(object, "tokens", json_string(token_names[model->tokens]));
    if (failures)
        json_decref(object);
    return document_write(path, &config_format, failures ? NULL : object, error);
}
