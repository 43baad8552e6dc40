/* JSON files that name their format and its version. */
#pragma once

#include <jansson.h>

#include "base/error.h"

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

/* Refuses a file that a later release wrote. */
orthic_status version_check(const char *path, int64_t version, int newest, orthic_error *error);

/* JSON has no NaN or infinity: null stands for them, and reads as NaN. */
json_t *json_from_double(double value);
double json_to_double(const json_t *value);
