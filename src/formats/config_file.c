#include "formats/config_file.h"

#include <math.h>
#include <string.h>

static const document_format config_format = {"orthic-model", 1, false};
static const char *const token_names[] = {"bytes", "raw_bytes", "ids", "tokenizer"};
static const char *const norm_names[] = {"rms", "layer"};

enum { LONGEST_WINDOW = 1024 }; /* for a model that does not say what it was trained on */

typedef enum { FIELD_COUNT, FIELD_REAL, FIELD_SWITCH } field_kind;

/* A key, and its place in a model_config. Lists end with {0}. */
typedef struct {
    const char *key;
    size_t offset;
    field_kind kind;
    double preset; /* if the key is absent or null; NAN refuses that */
} field;

#define AT(member) offsetof(model_config, member)
// clang-format off
static const field dion_fields[] = {
    {"vocab_size", AT(vocab_size), FIELD_COUNT, NAN},
    {"model_dim", AT(model_dim), FIELD_COUNT, NAN},
    {"n_layer", AT(n_layer), FIELD_COUNT, NAN},
    {"n_head", AT(n_head), FIELD_COUNT, NAN},
    {"sequence_length", AT(sequence_length), FIELD_COUNT, NAN},
    {"ffn_dim", AT(ffn_dim), FIELD_COUNT, 0},
    {"n_expert", AT(n_expert), FIELD_COUNT, 0},
    {"n_active_expert", AT(n_active_expert), FIELD_COUNT, 0},
    {0}};
static const field llama_fields[] = {
    {"vocab_size", AT(vocab_size), FIELD_COUNT, 32000},
    {"hidden_size", AT(model_dim), FIELD_COUNT, 4096},
    {"intermediate_size", AT(ffn_dim), FIELD_COUNT, 11008},
    {"num_hidden_layers", AT(n_layer), FIELD_COUNT, 32},
    {"num_attention_heads", AT(n_head), FIELD_COUNT, 32},
    {"num_key_value_heads", AT(n_kv_head), FIELD_COUNT, 0},
    {"head_dim", AT(head_dim), FIELD_COUNT, 0},
    {"max_position_embeddings", AT(max_positions), FIELD_COUNT, 2048},
    {"sequence_length", AT(sequence_length), FIELD_COUNT, 0},
    {"rms_norm_eps", AT(norm_eps), FIELD_REAL, 1e-6},
    {"rope_theta", AT(rope.theta), FIELD_REAL, 10000},
    {"tie_word_embeddings", AT(tie_word_embeddings), FIELD_SWITCH, false},
    {"attention_bias", AT(attention_bias), FIELD_SWITCH, false},
    {"mlp_bias", AT(mlp_bias), FIELD_SWITCH, false},
    {0}};
static const field gpt2_fields[] = {
    {"vocab_size", AT(vocab_size), FIELD_COUNT, 50257},
    {"n_embd", AT(model_dim), FIELD_COUNT, 768},
    {"n_inner", AT(ffn_dim), FIELD_COUNT, 0},
    {"n_layer", AT(n_layer), FIELD_COUNT, 12},
    {"n_head", AT(n_head), FIELD_COUNT, 12},
    {"n_positions", AT(max_positions), FIELD_COUNT, 1024},
    {"sequence_length", AT(sequence_length), FIELD_COUNT, 0},
    {"layer_norm_epsilon", AT(norm_eps), FIELD_REAL, 1e-5},
    {"tie_word_embeddings", AT(tie_word_embeddings), FIELD_SWITCH, true},
    {0}};
static const field scaling_fields[] = {
    {"factor", AT(rope.factor), FIELD_REAL, NAN},
    {"low_freq_factor", AT(rope.low_turns), FIELD_REAL, NAN},
    {"high_freq_factor", AT(rope.high_turns), FIELD_REAL, NAN},
    {"original_max_position_embeddings", AT(rope.original_length), FIELD_COUNT, NAN},
    {0}};

/* Options that change what a model computes, with the values that we compute, as JSON. */
typedef struct {
    const char *key, *values;
} fixed_option;

static const fixed_option llama_options[] = {
    {"architectures", "[\"LlamaForCausalLM\"], [\"LLaMAForCausalLM\"], [\"LlamaModel\"]"},
    {"hidden_act", "\"silu\", \"swish\""},
    {"rope_interleaved", "false"},
    {"partial_rotary_factor", "1, 1.0"},
    {"sliding_window", "null"},
    {"quantization_config", "null"},
    {"auto_map", "null"},
    {0}};
static const fixed_option gpt2_options[] = {
    {"architectures", "[\"GPT2LMHeadModel\"], [\"GPT2Model\"]"},
    {"activation_function", "\"gelu_new\", \"gelu_pytorch_tanh\", \"gelu_fast\""},
    {"scale_attn_weights", "true"},
    {"scale_attn_by_inverse_layer_idx", "false"},
    {"add_cross_attention", "false"},
    {"pruned_heads", "{}"},
    {"quantization_config", "null"},
    {"auto_map", "null"},
    {0}};
static const fixed_option rope_options[] = {
    {"rope_type", "\"default\", \"llama3\""},
    {"type", "\"default\", \"llama3\""},
    {"partial_rotary_factor", "1, 1.0"},
    {0}};
// clang-format on

static const field *const fields_of[ARCH_COUNT] = {dion_fields, llama_fields, gpt2_fields};

static orthic_status read_field(const json_t *object, const field *f, model_config *config,
                                orthic_error *error) {
    const json_t *value = json_object_get(object, f->key);
    const double number = json_is_unset(value)     ? f->preset
                          : json_is_boolean(value) ? json_is_true(value)
                                                   : json_to_double(value);
    const bool fits = json_is_unset(value)      ? !isnan(number)
                      : f->kind == FIELD_SWITCH ? json_is_boolean(value)
                      : f->kind == FIELD_REAL ? json_is_number(value) && number > 0
                                              : json_is_number(value) && number == floor(number) &&
                                                    number < 0x1p53 && number >= (f->preset != 0);
    static const char *const kinds[] = {"a positive whole number", "a positive number",
                                        "true or false"};
    if (!fits)
        return FAIL(error, ORTHIC_BAD_DATA, "%s is %s; it must be %s", f->key,
                    json_describe(value).text, kinds[f->kind]);
    void *place = (char *)config + f->offset;
    if (f->kind == FIELD_COUNT)
        *(int64_t *)place = (int64_t)number;
    else if (f->kind == FIELD_REAL)
        *(double *)place = number;
    else
        *(bool *)place = number != 0;
    return ORTHIC_OK;
}

static orthic_status read_fields(const json_t *object, const field *fields, model_config *config,
                                 orthic_error *error) {
    for (; fields->key; fields++)
        TRY(read_field(object, fields, config, error));
    return ORTHIC_OK;
}

static bool is_listed(const char *value, const char *list) {
    const size_t length = strlen(value);
    for (const char *at = list; (at = strstr(at, value)); at++)
        if ((at == list || at[-1] == ' ') && (at[length] == ',' || !at[length]))
            return true;
    return false;
}

static orthic_status check_fixed(const json_t *object, const fixed_option *options,
                                 orthic_error *error) {
    for (; options->key; options++) {
        const json_t *value = json_object_get(object, options->key);
        if (!json_is_unset(value) && !is_listed(json_describe(value).text, options->values))
            return FAIL(error, ORTHIC_BAD_DATA, "%s is %s, which is not supported; it may be %s",
                        options->key, json_describe(value).text, options->values);
    }
    return ORTHIC_OK;
}

/* transformers 4 has rope_theta and rope_scaling; 5 joins them as rope_parameters. */
static orthic_status read_rope(const json_t *document, model_config *config, orthic_error *error) {
    const json_t *rope = json_object_get(document, "rope_scaling");
    if (json_is_unset(rope))
        rope = json_object_get(document, "rope_parameters");
    if (!json_is_unset(rope) && !json_is_object(rope))
        return FAIL(error, ORTHIC_BAD_DATA, "the rotary scaling is %s; it must be an object",
                    json_describe(rope).text);
    TRY(check_fixed(rope, rope_options, error));
    TRY(read_field(rope, &(field){"rope_theta", AT(rope.theta), FIELD_REAL, config->rope.theta},
                   config, error));
    const json_t *type = json_object_get(rope, "rope_type");
    return json_is_text(type ? type : json_object_get(rope, "type"), "llama3")
               ? read_fields(rope, scaling_fields, config, error)
               : ORTHIC_OK;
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

static orthic_status read_dion(const json_t *document, model_config *config, orthic_error *error) {
    int norm = NORM_RMS;
    TRY(read_choice(document, "arch", &architecture_of(ARCH_DION)->name, 1, &(int){-1}, error));
    TRY(read_choice(document, "norm", norm_names, COUNT_OF(norm_names), &norm, error));
    config->norm = (norm_kind)norm;
    return read_fields(document, dion_fields, config, error);
}

static orthic_status read_transformers(const json_t *document, model_config *config,
                                       orthic_error *error) {
    const char *const names[] = {architecture_of(ARCH_LLAMA)->name,
                                 architecture_of(ARCH_GPT2)->name};
    int choice = -1;
    TRY(read_choice(document, "model_type", names, COUNT_OF(names), &choice, error));
    config->arch = choice == 0 ? ARCH_LLAMA : ARCH_GPT2;
    TRY(check_fixed(document, choice == 0 ? llama_options : gpt2_options, error));
    TRY(read_fields(document, fields_of[config->arch], config, error));
    if (config->sequence_length == 0)
        config->sequence_length = LONGEST_WINDOW;
    config->sequence_length = min_i64(config->sequence_length, config->max_positions);
    return config->arch == ARCH_LLAMA ? read_rope(document, config, error) : ORTHIC_OK;
}

static orthic_status describe(json_t *document, model_description *model, orthic_error *error) {
    int tokens = TOKENS_IDS;
    model->config = (model_config){0};
    if (json_object_get(document, "arch") && !json_object_get(document, "model_type")) {
        TRY(read_dion(document, &model->config, error));
    } else {
        TRY(read_transformers(document, &model->config, error));
        model->inherited = json_incref(document);
    }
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
        status = blame_memory(error_prefix(error, describe(document, model, error), "%s: ", path),
                              path, error);
    json_decref(document);
    return status;
}

/* These return nonzero without memory. */
static int write_fields(json_t *object, const field *fields, const model_config *config) {
    int failures = 0;
    for (const field *f = fields; f->key; f++) {
        const void *place = (const char *)config + f->offset;
        failures |=
            json_object_set_new(object, f->key,
                                f->kind == FIELD_COUNT  ? json_integer(*(const int64_t *)place)
                                : f->kind == FIELD_REAL ? json_real(*(const double *)place)
                                                        : json_boolean(*(const bool *)place));
    }
    return failures;
}

/* Takes over the reference to `more`. */
static int merge(json_t *object, json_t *more) {
    const int failure = json_object_update(object, more);
    json_decref(more);
    return failure;
}

static int write_transformers(json_t *object, const model_description *model) {
    const model_config *c = &model->config;
    const bool is_llama = c->arch == ARCH_LLAMA;
    int failures = model->inherited
                       ? json_object_update(object, model->inherited)
                       : merge(object, json_pack("{sn sn}", "bos_token_id", "eos_token_id"));
    static const char *const outdated[] = {"format", "format_version", "rope_parameters",
                                           "transformers_version", "_name_or_path"};
    for (int i = 0; i < COUNT_OF(outdated); i++)
        json_object_del(object, outdated[i]);
    failures |=
        merge(object, json_pack("{ss s[s] ss ss}", "model_type", architecture_of(c->arch)->name,
                                "architectures", is_llama ? "LlamaForCausalLM" : "GPT2LMHeadModel",
                                "dtype", "float32", "torch_dtype", "float32"));
    if (!is_llama) {
        json_t *dropouts =
            json_pack("{sf sf sf}", "attn_pdrop", 0.0, "embd_pdrop", 0.0, "resid_pdrop", 0.0);
        failures |= json_object_update_missing(object, dropouts);
        json_decref(dropouts);
        return failures;
    }
    json_t *scaling = c->rope.factor ? json_pack("{ss}", "rope_type", "llama3") : json_null();
    if (c->rope.factor)
        failures |= write_fields(scaling, scaling_fields, c);
    return failures | json_object_set_new(object, "rope_scaling", scaling);
}

orthic_status config_file_write(const char *path, const model_description *model,
                                orthic_error *error) {
    model_config c = model->config;
    c.ffn_dim = model_hidden_dim(&c), c.n_kv_head = model_kv_heads(&c);
    c.head_dim = model_head_dim(&c), c.norm_eps = model_norm_eps(&c), c.rope = model_rope(&c);
    c.max_positions = max_i64(c.max_positions, c.sequence_length);
    json_t *object = json_object();
    int failures = c.arch == ARCH_DION
                       ? merge(object, json_pack("{ss ss}", "arch", architecture_of(c.arch)->name,
                                                 "norm", norm_names[c.norm]))
                       : write_transformers(object, model);
    failures |= write_fields(object, fields_of[c.arch], &c);
    failures |= json_object_set_new(object, "tokens", json_string(token_names[model->tokens]));
    if (failures)
        json_decref(object);
    return document_write(path, &config_format, failures ? NULL : object, error);
}
