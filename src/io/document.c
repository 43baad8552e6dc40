#include "io/document.h"

#include <math.h>
#include <stdlib.h>

#include "io/checksum.h"
#include "io/text.h"

enum { MAX_DOCUMENT_BYTES = 16 << 20 };

json_t *json_from_double(double value) { return isfinite(value) ? json_real(value) : json_null(); }

double json_to_double(const json_t *value) {
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* Of the values, not of their spelling, which differs between releases of jansson. */
static uint64_t checksum_of(json_t *value) {
    if (json_is_string(value))
        return checksum(1, json_string_value(value), (int64_t)json_string_length(value));
    if (json_is_integer(value))
        return checksum(2, &(int64_t){json_integer_value(value)}, sizeof(int64_t));
    if (json_is_real(value))
        return checksum(3, &(double){json_real_value(value)}, sizeof(double));
    uint64_t sum = json_is_true(value) ? 4 : json_is_false(value) ? 5 : 6;
    const char *key;
    size_t index;
    json_t *member;
    json_object_foreach (value, key, member)
        sum += checksum(checksum_of(member), key, (int64_t)strlen(key));
    json_array_foreach (value, index, member)
        sum += random_bits(checksum_of(member), index);
    return sum;
}

static void write_json(FILE *stream, const void *document) {
    json_dumpf(document, stream, JSON_INDENT(2));
    fputc('\n', stream);
}

orthic_status document_write(const char *path, const document_format *format, json_t *members,
                             orthic_error *error) {
    json_t *document =
        json_pack("{ss si}", "format", format->name, "format_version", format->version);
    bool whole = json_object_update(document, members) == 0;
    if (whole && format->has_checksum)
        whole = json_object_set_new(document, "checksum",
                                    json_string(checksum_text(checksum_of(document)).text)) == 0;
    const orthic_status status = whole
                                     ? file_replace(path, write_json, document, error)
                                     : FAIL(error, ORTHIC_NO_MEMORY, "no memory to write %s", path);
    json_decref(members);
    json_decref(document);
    return status;
}

orthic_status version_check(const char *path, int64_t version, int newest, orthic_error *error) {
    if (version > newest)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s has format version %" PRId64 ", and Orthic " ORTHIC_VERSION
                    " reads up to %d; use a newer release",
                    path, version, newest);
    return ORTHIC_OK;
}

orthic_status document_check(const char *path, const document_format *format, json_t *document,
                             orthic_error *error) {
    const char *name;
    json_int_t version;
    if (json_unpack(document, "{ss sI}", "format", &name, "format_version", &version) != 0 ||
        strcmp(name, format->name) != 0 || version < 1)
        return FAIL(error, ORTHIC_BAD_DATA, "%s is not of the format %s", path, format->name);
    TRY(version_check(path, version, format->version, error));
    if (!format->has_checksum)
        return ORTHIC_OK;
    json_t *stored = json_incref(json_object_get(document, "checksum"));
    json_object_del(document, "checksum");
    const bool intact =
        json_is_string(stored) &&
        strcmp(json_string_value(stored), checksum_text(checksum_of(document)).text) == 0;
    json_decref(stored);
    return intact
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_BAD_DATA, "%s is damaged: its checksum does not match", path);
}

orthic_status json_parse_object(const char *path, const byte_buffer *text, json_t **object,
                                orthic_error *error) {
    json_error_t problem;
    *object = NULL;
    TRY(check_not_pointer(path, text->data, text->count, error));
    /* Python writes a tokenizer's unbounded length as an integer of 31 digits. */
    *object = json_loadb(text->data, (size_t)text->count, 0, &problem);
    if (!*object && json_error_code(&problem) == json_error_numeric_overflow)
        *object = json_loadb(text->data, (size_t)text->count, JSON_DECODE_INT_AS_REAL, &problem);
    if (!*object)
        return FAIL(error, ORTHIC_BAD_DATA, "%s is damaged at line %d: %s", path, problem.line,
                    problem.text);
    if (json_is_object(*object))
        return ORTHIC_OK;
    json_decref(*object);
    *object = NULL;
    return FAIL(error, ORTHIC_BAD_DATA, "%s holds no JSON object", path);
}

orthic_status json_read_object(const char *path, json_t **object, orthic_error *error) {
    byte_buffer text = {0};
    *object = NULL;
    orthic_status status = text_read(path, MAX_DOCUMENT_BYTES, &text, error);
    if (status == ORTHIC_OK)
        status = json_parse_object(path, &text, object, error);
    free(text.data);
    return status;
}

orthic_status document_read(const char *path, const document_format *format, json_t **document,
                            orthic_error *error) {
    TRY(json_read_object(path, document, error));
    const orthic_status status = document_check(path, format, *document, error);
    if (status != ORTHIC_OK)
        json_decref(*document);
    return status;
}

json_excerpt json_describe(const json_t *value) {
    json_excerpt excerpt = {"absent"};
    char *text = value ? json_dumps(value, JSON_ENCODE_ANY) : NULL;
    if (text)
        snprintf(excerpt.text, sizeof excerpt.text, "%s", text);
    free(text);
    return excerpt;
}

bool json_is_text(const json_t *value, const char *text) {
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}
