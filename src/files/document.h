/* JSON files. Ours name their format and its version. */
#pragma once

#include <jansson.h>

#include "files/files.h"

typedef struct {
    const char *name;
    int version;       /* the one written, and the newest read */
    bool has_checksum; /* for files that people should not edit */
} document_format;

/* Takes over the reference to `members`, an object; NULL counts as a failed allocation. */
orthic_status document_write(const char *path, const document_format *format, json_t *members,
                             orthic_error *error);

/* On success the caller owns a reference to `document`. */
orthic_status document_read(const char *path, const document_format *format, json_t **document,
                            orthic_error *error);

/* The two halves of that, for files that need not be ours. `text` is clean UTF-8. */
orthic_status json_read_object(const char *path, json_t **object, orthic_error *error);
orthic_status json_parse_object(const char *path, const byte_buffer *text, json_t **object,
                                orthic_error *error);
orthic_status document_check(const char *path, const document_format *format, json_t *document,
                             orthic_error *error);

/* json_loadb within our limits. A text that is no JSON is no failure, but gives NULL and any
 * `problem`. */
orthic_status json_parse(const char *name, const char *text, int64_t count, size_t flags,
                         json_t **value, json_error_t *problem, orthic_error *error);

/* jansson allocates even to unpack or print a value, and a failure there looks like bad data. This
 * turns ORTHIC_BAD_DATA into ORTHIC_NO_MEMORY if errno has become ENOMEM since the last json_parse.
 */
orthic_status blame_memory(orthic_status status, const char *name, orthic_error *error);

/* Refuses a file that a later release wrote. */
orthic_status version_check(const char *path, int64_t version, int newest, orthic_error *error);

/* To be freed; NULL without memory. */
char *json_text(const json_t *value, size_t flags);

/* JSON has no NaN or infinity: null stands for them, and reads as NaN. */
json_t *json_from_double(double value);
double json_to_double(const json_t *value);

/* The start of a value's text, for a message. It may be NULL. */
typedef struct {
    char text[100];
} json_excerpt;
json_excerpt json_describe(const json_t *value);

bool json_is_text(const json_t *value, const char *text);
static inline bool json_is_unset(const json_t *value) { return !value || json_is_null(value); }
