#include "formats/config/keys.h"

#include <string.h>

static bool is_count(config_key_kind kind) {
    return kind == KEY_COUNT || kind == KEY_COUNT_OR_NULL;
}
static bool is_switch(config_key_kind kind) { return kind == KEY_SWITCH || kind == KEY_GATE_RULE; }

/* A count may be 0 only where that is its default too. */
static bool fits(const json_t *value, config_key_kind kind, double preset) {
    if (is_switch(kind))
        return json_is_boolean(value);
    const double number = json_is_number(value) ? json_number_value(value) : NAN;
    if (is_count(kind))
        return number == floor(number) && number < 0x1p53 && number >= (preset != 0);
    return kind == KEY_WEIGHT ? number >= 0 : number > 0;
}

orthic_status config_number_read(const json_t *object, const char *name, config_key_kind kind,
                                 double preset, double *number, orthic_error *error) {
    const json_t *value = json_object_get(object, name);
    if (json_is_unset(value) ? isnan(preset) : !fits(value, kind, preset))
        return FAIL(error, ORTHIC_BAD_DATA, "%s is %s; it must be %s", name,
                    json_describe(value).text,
                    is_switch(kind)      ? "true or false"
                    : is_count(kind)     ? "a positive whole number"
                    : kind == KEY_WEIGHT ? "a number that is not negative"
                                         : "a positive number");
    *number = json_is_null(value) && kind == KEY_COUNT_OR_NULL ? 0
              : json_is_unset(value)                           ? preset
              : is_switch(kind)                                ? json_is_true(value)
                                                               : json_number_value(value);
    return ORTHIC_OK;
}

orthic_status config_key_read(const json_t *object, const config_key *key, model_config *config,
                              orthic_error *error) {
    const char *name = key->alias && json_object_get(object, key->alias) ? key->alias : key->name;
    double number;
    TRY(config_number_read(object, name, key->kind, key->preset, &number, error));
    void *place = (char *)config + key->offset;
    if (is_count(key->kind))
        *(int64_t *)place = (int64_t)number;
    else if (key->kind == KEY_SWITCH)
        *(bool *)place = number != 0;
    else if (key->kind == KEY_GATE_RULE)
        *(gate_rule *)place = number != 0 ? GATES_NORMALIZED : GATES_AS_THEY_ARE;
    else
        *(double *)place = number;
    return ORTHIC_OK;
}

orthic_status config_keys_read(const json_t *object, const config_key *keys, model_config *config,
                               orthic_error *error) {
    for (; keys->name; keys++)
        TRY(config_key_read(object, keys, config, error));
    return ORTHIC_OK;
}

static bool is_listed(const char *value, const char *list) {
    const size_t length = strlen(value);
    for (const char *at = list; (at = strstr(at, value)); at++)
        if ((at == list || at[-1] == ' ') && (at[length] == ',' || !at[length]))
            return true;
    return false;
}

orthic_status config_keys_check_fixed(const json_t *object, const fixed_key *keys,
                                      orthic_error *error) {
    for (; keys && keys->name; keys++) {
        const json_t *value = json_object_get(object, keys->name);
        if (json_is_unset(value))
            continue;
        char text[100] = ""; /* a value that does not fit is in no list */
        const size_t bytes = json_dumpb(value, text, sizeof text - 1, JSON_ENCODE_ANY);
        if (bytes == 0)
            return FAIL(error, ORTHIC_NO_MEMORY, "out of memory while reading %s", keys->name);
        if (bytes >= sizeof text || !is_listed(text, keys->values))
            return FAIL(error, ORTHIC_BAD_DATA, "%s is %s, which is not supported; it may be %s",
                        keys->name, json_describe(value).text, keys->values);
    }
    return ORTHIC_OK;
}

static json_t *value_of(const config_key *key, const model_config *config) {
    const void *place = (const char *)config + key->offset;
    if (key->kind == KEY_COUNT_OR_NULL && *(const int64_t *)place == 0)
        return json_null();
    if (is_count(key->kind))
        return json_integer(*(const int64_t *)place);
    if (key->kind == KEY_GATE_RULE)
        return json_boolean(model_normalizes_gates(config));
    return key->kind == KEY_SWITCH ? json_boolean(*(const bool *)place)
                                   : json_real(*(const double *)place);
}

int config_keys_write(json_t *object, const config_key *keys, const model_config *config) {
    int failures = 0;
    for (const config_key *key = keys; key->name; key++)
        failures |= json_object_set_new(object, key->name, value_of(key, config));
    return failures;
}
