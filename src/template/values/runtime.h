/* What one parse or one render may spend, and where its memory and its text go. */
#pragma once

#include "base/error.h"
#include "base/sizes.h"
#include "files/files.h"

/* Of expressions, statements, macro calls and values within each other, all counted together. */
enum { MOST_LEVELS = 400 };

typedef struct arena_block arena_block;

typedef struct {
    arena_block *blocks; /* nothing is freed before runtime_free */
    char *next;
    int64_t room, allocated;
    int64_t steps, most_steps, most_memory, most_text;
    int levels;
    int line;          /* of the template, for a failure's message */
    byte_buffer *text; /* the output; strings are built at its end, and then moved to the arena */
    orthic_error *error;
} runtime;

/* FAULT is for errors that jinja2 raises too, and REFUSE for features that only jinja2 has. */
#define FAULT(r, ...) FAIL((r)->error, ORTHIC_BAD_DATA, __VA_ARGS__)
#define REFUSE(r, ...)                                    \
    (error_set((r)->error, ORTHIC_BAD_DATA, __VA_ARGS__), \
     error_suffix((r)->error, ORTHIC_BAD_DATA, " is not supported"), ORTHIC_BAD_DATA)

/* `made` is the address of a pointer. The memory is uninitialised. */
orthic_status runtime_allocate(runtime *r, int64_t count, int64_t element_bytes, void *made);
void runtime_free(runtime *r);

static inline orthic_status spend(runtime *r, int64_t steps) {
    r->steps = size_add(r->steps, steps);
    return r->steps <= r->most_steps
               ? ORTHIC_OK
               : FAULT(r, "it exceeds the limit of %lld steps", (long long)r->most_steps);
}

static inline orthic_status spend_on_bytes(runtime *r, int64_t bytes) {
    return spend(r, 1 + bytes / 8);
}

/* Counts a step and a level of nesting. Unless it fails, the caller later decrements `levels`. */
static inline orthic_status descend(runtime *r) {
    return ++r->levels <= MOST_LEVELS
               ? spend(r, 1)
               : FAULT(r, "it exceeds the limit of %d levels of nesting", MOST_LEVELS);
}

orthic_status output_bytes(runtime *r, const char *bytes, int64_t count);
orthic_status output_text(runtime *r, const char *text);
orthic_status write_code_point(runtime *r, uint32_t code);
/* For at most 63 bytes. */
orthic_status write_format(runtime *r, const char *format, ...) PRINTF_LIKE(2, 3);
