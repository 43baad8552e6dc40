/* What the release left behind. Never record these files anew; add a folder for a new version. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "support/abuse.h"
#include "support/command.h"

#define STORED SOURCE_FOLDER "/tests/data/version-1/"
#define RELEASE SOURCE_FOLDER "/tests/data/release-0.1/"

/* Works in a copy of the stored runs. */
static inline void enter_stored_folder(void) {
    enter_fresh_folder();
    shell("cp -r '" STORED "'* .");
}

/* The first value of the text, whose end goes to `*rest` unless that is NULL. */
static inline json_t *parsed(const char *text, const char **rest) {
    json_error_t cause;
    json_t *value = json_loads(text, JSON_DISABLE_EOF_CHECK, &cause);
    if (!value)
        fail_msg("%s in: %.200s", cause.text, text);
    if (rest)
        *rest = text + cause.position;
    return value;
}

static inline const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* Like sprintf, into a guarded array. */
__attribute__((format(printf, 1, 2))) static inline char *text_of(const char *format, ...) {
    char *text = guarded_bytes(2048);
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(text, 2048, format, arguments);
    va_end(arguments);
    assert_in_range(length, 0, 2047);
    return text;
}
