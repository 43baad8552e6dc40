#include "formats/config/rope.h"

#define TYPES "\"default\", \"linear\", \"llama3\", \"yarn\""

static const config_key linear_keys[] = {CONFIG_KEY("factor", rope.factor, KEY_REAL, NAN), {0}};

static const config_key llama3_keys[] = {
    CONFIG_KEY("factor", rope.factor, KEY_REAL, NAN),
    CONFIG_KEY("low_freq_factor", rope.low_turns, KEY_REAL, NAN),
    CONFIG_KEY("high_freq_factor", rope.high_turns, KEY_REAL, NAN),
    {0},
};

static const config_key yarn_keys[] = {
    CONFIG_KEY("factor", rope.factor, KEY_REAL, 0),
    CONFIG_KEY("beta_slow", rope.low_turns, KEY_REAL, 1),
    CONFIG_KEY("beta_fast", rope.high_turns, KEY_REAL, 32),
    CONFIG_KEY("attention_factor", rope.attention_factor, KEY_REAL, 0),
    {0},
};

static const struct {
    const char *name;
    const config_key *keys;
} scalings[] = {[ROPE_LLAMA3] = {.name = "llama3", .keys = llama3_keys},
                [ROPE_LINEAR] = {.name = "linear", .keys = linear_keys},
                [ROPE_YARN] = {.name = "yarn", .keys = yarn_keys}};

static const fixed_key whole_heads[] = {{.name = "partial_rotary_factor", .values = "1, 1.0"}, {0}};

static const fixed_key scaled_types[] = {
    {.name = "rope_type", .values = TYPES},
    {.name = "type", .values = TYPES},
    {.name = "truncate", .values = "true"},
    {0},
};

static const fixed_key plain_types[] = {
    {.name = "rope_type", .values = "\"default\""},
    {.name = "type", .values = "\"default\""},
    {0},
};

static orthic_status check_part(json_t *part, const fixed_key *types, orthic_error *error) {
    if (!json_is_unset(part) && !json_is_object(part))
        return FAIL(error, ORTHIC_BAD_DATA, "the rotary scaling is %s; it must be an object",
                    json_describe(part).text);
    const char *name;
    json_t *member;
    json_object_foreach (part, name, member)
        if (json_is_object(member))
            return FAIL(error, ORTHIC_BAD_DATA,
                        "the rotary scaling has a part for %.60s; only one for all layers is "
                        "supported",
                        name);
    TRY(config_keys_check_fixed(part, whole_heads, error));
    return error_suffix(error, config_keys_check_fixed(part, types, error),
                        " in the rotary scaling");
}

/* The defaults that follow from other keys. */
static orthic_status complete_yarn(const json_t *part, model_config *c, orthic_error *error) {
    rotary_speeds *r = &c->rope;
    double of_query, of_all;
    if (r->factor == 0)
        r->factor = (double)c->max_positions / (double)r->original_length;
    TRY(config_number_read(part, "mscale", KEY_WEIGHT, 0, &of_query, error));
    TRY(config_number_read(part, "mscale_all_dim", KEY_WEIGHT, 0, &of_all, error));
    const double gain = yarn_attention_factor(r->factor) - 1;
    if (r->attention_factor == 0 && of_query != 0 && of_all != 0)
        r->attention_factor = (1 + of_query * gain) / (1 + of_all * gain);
    return ORTHIC_OK;
}

/* `outside` is NULL, or an object whose original length overrules the part's. */
static orthic_status read_part(json_t *part, const json_t *outside, model_config *c,
                               orthic_error *error) {
    TRY(check_part(part, scaled_types, error));
    TRY(config_number_read(part, "rope_theta", KEY_REAL, c->rope.theta, &c->rope.theta, error));
    const json_t *type =
        json_object_get(part, json_object_get(part, "rope_type") ? "rope_type" : "type");
    int kind = 0;
    while (kind < COUNT_OF(scalings) && !json_is_text(type, scalings[kind].name))
        kind++;
    if (kind == COUNT_OF(scalings))
        return ORTHIC_OK;
    c->rope.scaling = (rope_scaling)kind;
    TRY(config_keys_read(part, scalings[kind].keys, c, error));
    TRY(config_key_read(json_object_get(outside, ORIGINAL_LENGTH_KEY) ? outside : part,
                        &(config_key)CONFIG_KEY(ORIGINAL_LENGTH_KEY, rope.original_length,
                                                KEY_COUNT, (double)c->max_positions),
                        c, error));
    return kind == ROPE_YARN ? complete_yarn(part, c, error) : ORTHIC_OK;
}

/* rope_parameters has a part for each type of layer; rope_scaling changes the full layers' part. */
static orthic_status read_by_layer_type(json_t *parameters, json_t *scaling, model_config *c,
                                        orthic_error *error) {
    json_t *full = json_object_get(parameters, "full_attention"),
           *local = json_object_get(parameters, "sliding_attention");
    const size_t known = (size_t)(full != NULL) + (local != NULL);
    if (!json_is_unset(parameters) &&
        (!json_is_object(parameters) || json_object_size(parameters) != known))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "rope_parameters is %s; it must have parts for full_attention and "
                    "sliding_attention, and nothing else",
                    json_describe(parameters).text);
    TRY(error_prefix(error, check_part(local, plain_types, error), "for sliding_attention, "));
    TRY(config_number_read(local, "rope_theta", KEY_REAL, c->rope_local_theta, &c->rope_local_theta,
                           error));
    TRY(check_part(full, scaled_types, error));
    TRY(check_part(scaling, scaled_types, error));
    if (json_object_get(scaling, "type") && !json_object_get(scaling, "rope_type"))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "rope_scaling has a type, which transformers 4 obeys here and 5 ignores; name "
                    "the key rope_type");
    json_t *joined = json_object();
    const bool lacks_memory = !joined ||
                              (json_is_object(full) && json_object_update(joined, full)) ||
                              (json_is_object(scaling) && json_object_update(joined, scaling));
    const orthic_status status =
        lacks_memory ? FAIL(error, ORTHIC_NO_MEMORY, "no memory for rope_parameters")
                     : read_part(joined, NULL, c, error);
    json_decref(joined);
    return status;
}

orthic_status rope_keys_read(const json_t *document, model_config *config, orthic_error *error) {
    json_t *scaling = json_object_get(document, "rope_scaling"),
           *parameters = json_object_get(document, "rope_parameters");
    TRY(config_keys_check_fixed(document, whole_heads, error));
    if (config->family->allows & ALLOWS_LOCAL_ROPE)
        return read_by_layer_type(parameters, scaling, config, error);
    const bool is_empty =
        json_is_unset(scaling) || (json_is_object(scaling) && json_object_size(scaling) == 0);
    return read_part(is_empty ? parameters : scaling, document, config, error);
}

int rope_keys_write(json_t *document, const model_config *config) {
    if (config->rope.factor == 0)
        return json_object_set_new(document, "rope_scaling", json_null());
    json_t *scaling = json_pack("{ss}", "rope_type", scalings[config->rope.scaling].name);
    int failures = config_keys_write(scaling, scalings[config->rope.scaling].keys, config);
    if (config->rope.attention_factor == 0)
        json_object_del(scaling, "attention_factor");
    if (config->rope.scaling != ROPE_LINEAR)
        failures |= json_object_set_new(scaling, ORIGINAL_LENGTH_KEY,
                                        json_integer(config->rope.original_length));
    return failures | json_object_set_new(document, "rope_scaling", scaling);
}
