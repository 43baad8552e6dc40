#include "files/document.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "files/checksum.h"
#include "files/text.h"

/* A value takes up to 200 bytes, however short its text. Llama 3's tokenizer has a million. */
enum { MAX_DOCUMENT_BYTES = 16 << 20, MAX_JSON_VALUES = 4000000 };

json_t *json_from_double(double value) { return isfinite(value) ? json_real(value) : json_null(); }

double json_to_double(const json_t *value) {
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* Sums the values and not their text, which differs between releases of jansson. */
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

/* json_dumps ignores some failures to grow its buffer, so this sizes one first. */
char *json_text(const json_t *value, size_t flags) {
    const size_t bytes = json_dumpb(value, NULL, 0, flags);
    char *text = bytes ? calloc(bytes + 1, 1) : NULL;
    if (text && json_dumpb(value, text, bytes, flags) == bytes)
        return text;
    free(text);
    return NULL;
}

static void write_line(FILE *stream, const void *text) {
    fprintf(stream, "%s\n", (const char *)text);
}

orthic_status document_write(const char *path, const document_format *format, json_t *members,
                             orthic_error *error) {
    json_t *document =
        json_pack("{ss si}", "format", format->name, "format_version", format->version);
    bool whole = json_object_update(document, members) == 0;
    if (whole && format->has_checksum)
        whole = json_object_set_new(document, "checksum",
                                    json_string(checksum_text(checksum_of(document)).text)) == 0;
    char *text = whole ? json_text(document, JSON_INDENT(2)) : NULL;
    const orthic_status status = text
                                     ? file_replace(path, write_line, text, error)
                                     : FAIL(error, ORTHIC_NO_MEMORY, "no memory to write %s", path);
    free(text);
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

orthic_status blame_memory(orthic_status status, const char *name, orthic_error *error) {
    return status == ORTHIC_BAD_DATA && errno == ENOMEM
               ? FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", name)
               : status;
}

orthic_status document_check(const char *path, const document_format *format, json_t *document,
                             orthic_error *error) {
    const json_int_t version = json_integer_value(json_object_get(document, "format_version"));
    if (!json_is_text(json_object_get(document, "format"), format->name) || version < 1)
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

static bool has_too_many_values(const char *text, int64_t count) {
    int64_t values = 0;
    bool in_string = false;
    for (int64_t i = 0; count > MAX_JSON_VALUES && i < count && values <= MAX_JSON_VALUES; i++) {
        values += !in_string && (text[i] == ',' || text[i] == '[' || text[i] == '{');
        in_string ^= text[i] == '"';
        i += text[i] == '\\';
    }
    return values > MAX_JSON_VALUES;
}

/* Without memory jansson may blame the text, or drop a part of it; only errno tells. */
orthic_status json_parse(const char *name, const char *text, int64_t count, size_t flags,
                         json_t **value, json_error_t *problem, orthic_error *error) {
    *value = NULL;
    if (has_too_many_values(text, count))
        return FAIL(error, ORTHIC_BAD_DATA, "%s has over %s JSON values, which is the limit", name,
                    count_text(MAX_JSON_VALUES).text);
    for (int attempt = 0; attempt < 2; attempt++) { /* malloc may set errno and still succeed */
        errno = 0;
        *value = json_loadb(text, (size_t)count, flags, problem);
        if (errno != ENOMEM)
            return ORTHIC_OK;
        json_decref(*value);
        *value = NULL;
    }
    return FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", name);
}

orthic_status json_parse_object(const char *path, const byte_buffer *text, json_t **object,
                                orthic_error *error) {
    json_error_t problem;
    *object = NULL;
    TRY(check_not_pointer(path, text->data, text->count, error));
    TRY(json_parse(path, text->data, text->count, 0, object, &problem, error));
    /* Python writes a tokenizer's unbounded length as an integer of 31 digits. */
    if (!*object && json_error_code(&problem) == json_error_numeric_overflow)
        TRY(json_parse(path, text->data, text->count, JSON_DECODE_INT_AS_REAL, object, &problem,
                       error));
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

static int append_to_excerpt(const char *part, size_t bytes, void *excerpt) {
    char *text = ((json_excerpt *)excerpt)->text;
    const size_t used = strlen(text), room = sizeof(json_excerpt) - 1 - used;
    memcpy(text + used, part, bytes < room ? bytes : room);
    return bytes < room ? 0 : -1;
}

json_excerpt json_describe(const json_t *value) {
    json_excerpt excerpt = {"absent"};
    if (value) {
        excerpt = (json_excerpt){0};
        json_dump_callback(value, append_to_excerpt, &excerpt, JSON_ENCODE_ANY);
    }
    return excerpt;
}

bool json_is_text(const json_t *value, const char *text) {
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}
