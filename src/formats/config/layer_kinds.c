#include "formats/config/layer_kinds.h"

#include <inttypes.h>
#include <string.h>

#define TYPES_KEY "layer_types"
#define ROPES_KEY "no_rope_layers" /* it has 1 for a layer that does have the embedding */
#define SWITCH_KEY "use_sliding_window"
#define FULL "full_attention"
#define SLIDING "sliding_attention"

typedef struct {
    char marks[MAX_LAYERS];
} layer_marks;

/* The shortest that gives every layer its mark. */
static orthic_status pattern_of(const layer_marks *all, int64_t layers, const char *key,
                                layer_pattern *pattern, orthic_error *error) {
    for (int64_t period = 1; period <= min_i64(layers, MAX_PATTERN_LAYERS); period++)
        if (memcmp(all->marks, all->marks + period, (size_t)(layers - period)) == 0) {
            *pattern = (layer_pattern){""};
            memcpy(pattern->text, all->marks, (size_t)period);
            return ORTHIC_OK;
        }
    return FAIL(error, ORTHIC_BAD_DATA,
                "%s does not repeat within %d layers, which is not supported", key,
                MAX_PATTERN_LAYERS);
}

/* Gives NULL if the key is absent. */
static orthic_status find_list(const json_t *document, const char *key, int64_t layers,
                               const json_t **list, orthic_error *error) {
    *list = json_object_get(document, key);
    if (json_is_unset(*list))
        *list = NULL;
    else if ((int64_t)json_array_size(*list) < layers)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s is %s; it must be a list with an entry for each of the %" PRId64 " layers",
                    key, json_describe(*list).text, layers);
    return ORTHIC_OK;
}

static orthic_status read_ropes(const json_t *document, model_config *c, orthic_error *error) {
    const json_t *list;
    double interval;
    layer_marks all;
    TRY(find_list(document, ROPES_KEY, c->n_layer, &list, error));
    TRY(config_number_read(document, "no_rope_layer_interval", KEY_COUNT, 4, &interval, error));
    for (int64_t layer = 0; layer < c->n_layer; layer++) {
        const json_t *entry = json_array_get(list, (size_t)layer);
        if (list && !json_is_integer(entry) && !json_is_boolean(entry))
            return FAIL(error, ORTHIC_BAD_DATA, ROPES_KEY " has %s; it may have 0 and 1",
                        json_describe(entry).text);
        const bool has_rope = list ? json_integer_value(entry) || json_is_true(entry)
                                   : (layer + 1) % (int64_t)interval != 0;
        all.marks[layer] = has_rope ? '1' : '0';
    }
    return pattern_of(&all, c->n_layer, ROPES_KEY, &c->rope_pattern, error);
}

static orthic_status mark_by_rule(const json_t *document, const model_config *c, layer_marks *all,
                                  orthic_error *error) {
    const window_rule rule = c->family->config_file.windows;
    double number = 0;
    if (rule == WINDOW_IN_LATE_LAYERS)
        TRY(config_number_read(document, "max_window_layers", KEY_WEIGHT, 28, &number, error));
    if (rule == WINDOW_BUT_IN_EACH_NTH)
        TRY(config_number_read(document, "sliding_window_pattern", KEY_COUNT, 6, &number, error));
    for (int64_t layer = 0; layer < c->n_layer; layer++) {
        const bool slides = rule == WINDOW_BUT_IN_EACH_NTH ? (layer + 1) % (int64_t)number != 0
                            : c->sliding_window == 0       ? false
                            : rule == WINDOW_WITHOUT_ROPE  ? !model_layer_options(c, layer).has_rope
                                                           : (double)layer >= number;
        all->marks[layer] = slides ? 'S' : 'L';
    }
    return ORTHIC_OK;
}

/* In a family without a pattern, the list may only repeat what the rule gave. */
static orthic_status mark_by_list(const json_t *list, const model_config *c, layer_marks *all,
                                  orthic_error *error) {
    const bool is_free = c->family->allows & ALLOWS_WINDOW_PATTERN;
    for (int64_t layer = 0; layer < min_i64(c->n_layer, (int64_t)json_array_size(list)); layer++) {
        const json_t *entry = json_array_get(list, (size_t)layer);
        const char *by_rule = all->marks[layer] == 'S' ? SLIDING : FULL;
        if (is_free ? !json_is_text(entry, FULL) && !json_is_text(entry, SLIDING)
                    : !json_is_text(entry, by_rule))
            return FAIL(error, ORTHIC_BAD_DATA,
                        TYPES_KEY " has %s, which is not supported; it may have \"%s\"",
                        json_describe(entry).text, is_free ? FULL "\" and \"" SLIDING : by_rule);
        all->marks[layer] = json_is_text(entry, SLIDING) ? 'S' : 'L';
    }
    return ORTHIC_OK;
}

static orthic_status read_windows(const json_t *document, model_config *c, orthic_error *error) {
    const bool has_switch = c->family->config_file.has_window_switch,
               has_pattern = c->family->allows & ALLOWS_WINDOW_PATTERN;
    const json_t *list = json_object_get(document, TYPES_KEY);
    layer_marks all = {0};
    double is_on = true;
    if (has_switch)
        TRY(config_number_read(document, SWITCH_KEY, KEY_SWITCH, false, &is_on, error));
    if (is_on == 0)
        c->sliding_window = 0;
    if (has_pattern)
        TRY(find_list(document, TYPES_KEY, c->n_layer, &list, error));
    if (!list || !has_pattern)
        TRY(mark_by_rule(document, c, &all, error));
    TRY(mark_by_list(list, c, &all, error));
    const bool slides = memchr(all.marks, 'S', (size_t)c->n_layer);
    if (slides && c->sliding_window == 0)
        return FAIL(error, ORTHIC_BAD_DATA, "some layers are of the type " SLIDING ", but %s",
                    is_on != 0 ? "sliding_window is null" : SWITCH_KEY " is not true");
    if (!slides && !c->family->default_window)
        c->sliding_window = 0;
    return has_pattern && model_window(c) > 0
               ? pattern_of(&all, c->n_layer, TYPES_KEY, &c->window_pattern, error)
               : ORTHIC_OK;
}

orthic_status layer_kinds_read(const json_t *document, model_config *config, orthic_error *error) {
    if (config->n_layer > MAX_LAYERS) /* model_config_check says so */
        return ORTHIC_OK;
    if (config->family->allows & ALLOWS_ROPE_PATTERN)
        TRY(read_ropes(document, config, error));
    return read_windows(document, config, error);
}

static json_t *type_of(layer_options layer) { return json_string(layer.window ? SLIDING : FULL); }
static json_t *rope_of(layer_options layer) { return json_integer(layer.has_rope); }

static int write_list(json_t *document, const char *key, const model_config *c,
                      json_t *(*entry_of)(layer_options)) {
    json_t *list = json_array();
    int failures = 0;
    for (int64_t layer = 0; layer < c->n_layer; layer++)
        failures |= json_array_append_new(list, entry_of(model_layer_options(c, layer)));
    return failures | json_object_set_new(document, key, list);
}

int layer_kinds_write(json_t *document, const model_config *c) {
    int failures = 0;
    if (c->family->config_file.has_window_switch)
        failures |= json_object_set_new(document, SWITCH_KEY, json_boolean(model_window(c) > 0));
    if (c->family->allows & ALLOWS_WINDOW_PATTERN)
        failures |= write_list(document, TYPES_KEY, c, type_of);
    if (c->family->allows & ALLOWS_ROPE_PATTERN)
        failures |= write_list(document, ROPES_KEY, c, rope_of);
    return failures;
}
