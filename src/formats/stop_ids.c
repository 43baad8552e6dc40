#include "formats/stop_ids.h"

#include <stdlib.h>
#include <string.h>

#define KEY "eos_token_id"
#define GENERATION_FILE "generation_config.json"

/* These two take a single id as a list of one. */
static size_t count_of(const json_t *ids) {
    return json_is_array(ids) ? json_array_size(ids) : !json_is_unset(ids);
}

static const json_t *id_at(const json_t *ids, size_t index) {
    return json_is_array(ids) ? json_array_get(ids, index) : ids;
}

bool stop_ids_have(const json_t *ids, int32_t id) {
    for (size_t i = 0; i < count_of(ids); i++)
        if (json_to_double(id_at(ids, i)) == id)
            return true;
    return false;
}

/* A new array of the ids, without anything else; NULL without memory. */
static json_t *list_of(const json_t *ids) {
    json_t *list = json_array();
    for (size_t i = 0; list && i < count_of(ids); i++) {
        const double id = json_to_double(id_at(ids, i));
        if (id >= 0 && id <= INT32_MAX &&
            json_array_append_new(list, json_integer((json_int_t)id)) != 0) {
            json_decref(list);
            list = NULL;
        }
    }
    return list;
}

static orthic_status check_ids(const json_t *ids, orthic_error *error) {
    for (size_t i = 0; i < count_of(ids); i++)
        if (!json_is_number(id_at(ids, i)))
            return FAIL(error, ORTHIC_BAD_DATA,
                        "the model's " GENERATION_FILE " has the " KEY
                        " %s; it must be an id or a list of ids",
                        json_describe(ids).text);
    return ORTHIC_OK;
}

/* Like transformers, takes a file that is no JSON for an absent one. Python does read NaN and
 * Infinity, so a file with those is refused. */
static orthic_status parse(const byte_buffer *text, json_t **object, orthic_error *error) {
    *object = NULL;
    if (!text->data)
        return ORTHIC_OK;
    const orthic_status status =
        json_parse_object("the model's " GENERATION_FILE, text, object, error);
    return status == ORTHIC_BAD_DATA && !strstr(text->data, "NaN") &&
                   !strstr(text->data, "Infinity")
               ? ORTHIC_OK
               : status;
}

orthic_status stop_ids_read(const json_t *config, const byte_buffer *generation, json_t **ids,
                            orthic_error *error) {
    json_t *object;
    *ids = NULL;
    TRY(parse(generation, &object, error));
    const json_t *own = json_object_get(object, KEY);
    orthic_status status = check_ids(own, error);
    if (status == ORTHIC_OK &&
        !(*ids = list_of(count_of(own) ? own : json_object_get(config, KEY))))
        status = FAIL(error, ORTHIC_NO_MEMORY, "no memory for the stop ids");
    json_decref(object);
    return status;
}

/* Sets the object's ids to `ids` and `id`. Returns nonzero without memory. */
static int set_ids(json_t *object, const json_t *ids, int32_t id) {
    json_t *list = list_of(ids);
    const int failures =
        !list || (!stop_ids_have(list, id) && json_array_append_new(list, json_integer(id))) ||
        json_object_set(object, KEY, json_array_size(list) == 1 ? json_array_get(list, 0) : list);
    json_decref(list);
    return failures;
}

orthic_status stop_ids_add(json_t *config, byte_buffer *generation, int32_t id,
                           orthic_error *error) {
    json_t *object;
    orthic_status status = parse(generation, &object, error);
    int failures = 0;
    if (status == ORTHIC_BAD_DATA) { /* no run should fail to save for that: it gets a new file */
        failures = !(object = json_object());
        status = ORTHIC_OK;
    }
    const json_t *own = json_object_get(object, KEY), *of_config = json_object_get(config, KEY);
    char *text = NULL;
    if (object && !stop_ids_have(own, id))
        failures |= set_ids(object, count_of(own) ? own : of_config, id) ||
                    !(text = json_text(object, JSON_INDENT(2)));
    if (config && !stop_ids_have(of_config, id))
        failures |= set_ids(config, of_config, id);
    if (failures) {
        status = FAIL(error, ORTHIC_NO_MEMORY, "no memory for the stop ids");
    } else if (text) {
        generation->count = 0;
        status = buffer_append_text(generation, text, error);
    }
    free(text);
    json_decref(object);
    return status;
}

orthic_status stop_ids_move(const json_t *config, byte_buffer *generation, orthic_error *error) {
    json_t *ids = json_object_get(config, KEY);
    if (generation->data || count_of(ids) == 0)
        return ORTHIC_OK;
    json_t *object = json_pack("{sO}", KEY, ids);
    char *text = object ? json_text(object, JSON_INDENT(2)) : NULL;
    const orthic_status status = text ? buffer_append_text(generation, text, error)
                                      : FAIL(error, ORTHIC_NO_MEMORY, "no memory for the stop ids");
    free(text);
    json_decref(object);
    return status;
}
