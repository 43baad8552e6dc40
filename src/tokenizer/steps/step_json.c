#include "tokenizer/steps/step_json.h"

#include "tokenizer/characters.h"
#include "tokenizer/tokenizer_json.h"

typedef struct {
    const char *key;
    step_function *on_step;
    void *user;
    int count;
} visit;

static orthic_status visit_step(visit *v, const json_t *step, orthic_error *error) {
    if (!json_is_text(json_object_get(step, "type"), "Sequence"))
        return ++v->count <= MAX_STEPS
                   ? v->on_step(step, v->user, error)
                   : FAIL(error, ORTHIC_BAD_DATA, "it has over %d %s", MAX_STEPS, v->key);
    const json_t *steps = json_object_get(step, v->key);
    for (size_t i = 0; i < json_array_size(steps); i++)
        TRY(visit_step(v, json_array_get(steps, i), error));
    return ORTHIC_OK;
}

orthic_status steps_visit(const json_t *json, const char *key, step_function *on_step, void *user,
                          orthic_error *error) {
    return json_is_unset(json)
               ? ORTHIC_OK
               : visit_step(&(visit){.key = key, .on_step = on_step, .user = user}, json, error);
}

static orthic_status refuse(const json_t *step, const char *key, const char *expected,
                            orthic_error *error) {
    return FAIL(error, ORTHIC_BAD_DATA, "its step %s has the %s %s; it must be %s",
                json_describe(json_object_get(step, "type")).text, key,
                json_describe(json_object_get(step, key)).text, expected);
}

orthic_status step_read_text(const json_t *step, const char *key, byte_buffer *bytes,
                             orthic_error *error) {
    const char *text = json_string_value(json_object_get(step, key));
    return text ? tokenizer_json_unescape(text, bytes, error)
                : refuse(step, key, "a string", error);
}

orthic_status step_read_character(const json_t *step, const char *key, byte_buffer *bytes,
                                  orthic_error *error) {
    TRY(step_read_text(step, key, bytes, error));
    return bytes->count > 0 && first_character(bytes->data, bytes->count).length == bytes->count
               ? ORTHIC_OK
               : refuse(step, key, "one character", error);
}

orthic_status step_check_growth(const text_pattern *pattern, const byte_buffer *content,
                                double *growth, orthic_error *error) {
    enum { MAX_GROWTH = 1000 };
    const double factor = pattern->literal.data
                              ? (double)content->count / (double)pattern->literal.count
                              : (double)content->count + 1;
    *growth = factor > 1 ? (*growth + 1) * factor - 1 : *growth;
    return *growth < MAX_GROWTH
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_BAD_DATA,
                      "its steps could make a text over %d times as long, which is the limit",
                      MAX_GROWTH);
}

orthic_status step_read_scheme(const json_t *step, prepend_scheme *scheme, orthic_error *error) {
    static const char *const names[] = {
        [PREPEND_NEVER] = "never", [PREPEND_FIRST] = "first", [PREPEND_ALWAYS] = "always"};
    const json_t *name = json_object_get(step, "prepend_scheme");
    const bool is_off = json_is_false(json_object_get(step, "add_prefix_space"));
    *scheme = is_off ? PREPEND_NEVER : PREPEND_ALWAYS;
    for (int i = 0; i < (is_off ? 1 : COUNT_OF(names)); i++)
        if (json_is_text(name, names[i])) {
            *scheme = (prepend_scheme)i;
            return ORTHIC_OK;
        }
    return name ? refuse(step, "prepend_scheme",
                         is_off ? "never, as add_prefix_space is false" : "always, first or never",
                         error)
                : ORTHIC_OK;
}
