#include "template/values/runtime.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "files/text.h"

/* AddressSanitizer sees an overrun only if each allocation is a block of its own. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define BLOCK_BYTES 0
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) && !defined(BLOCK_BYTES)
#define BLOCK_BYTES 0
#endif
#ifndef BLOCK_BYTES
#define BLOCK_BYTES 32768
#endif

struct arena_block {
    arena_block *earlier;
    int64_t data[];
};

static orthic_status add_block(runtime *r, int64_t bytes, char **data) {
    arena_block *block = malloc(sizeof *block + (size_t)bytes);
    if (!block)
        return OUT_OF_MEMORY(r->error, bytes, "a chat template");
    block->earlier = r->blocks;
    r->blocks = block;
    *data = (char *)block->data;
    return ORTHIC_OK;
}

orthic_status runtime_allocate(runtime *r, int64_t count, int64_t element_bytes, void *made) {
    int64_t bytes = size_mul(count, element_bytes);
    char *start;
    if (bytes > r->most_memory - r->allocated)
        return FAULT(r, "it exceeds the limit of %s of memory", bytes_text(r->most_memory).text);
    bytes = round_up(max_i64(bytes, 1), sizeof(int64_t));
    r->allocated += bytes;
    if (bytes > BLOCK_BYTES / 8) {
        TRY(add_block(r, bytes, &start));
    } else {
        if (bytes > r->room) {
            TRY(add_block(r, BLOCK_BYTES, &r->next));
            r->room = BLOCK_BYTES;
        }
        start = r->next;
        r->next += bytes, r->room -= bytes;
    }
    memcpy(made, &start, sizeof start);
    return ORTHIC_OK;
}

void runtime_free(runtime *r) {
    while (r->blocks) {
        arena_block *earlier = r->blocks->earlier;
        free(r->blocks);
        r->blocks = earlier;
    }
}

orthic_status output_bytes(runtime *r, const char *bytes, int64_t count) {
    if (count > r->most_text - r->text->count)
        return FAULT(r, "it exceeds the limit of %s of text", bytes_text(r->most_text).text);
    TRY(spend_on_bytes(r, count));
    return buffer_append(r->text, bytes, count, r->error);
}

orthic_status output_text(runtime *r, const char *text) {
    return output_bytes(r, text, (int64_t)strlen(text));
}

orthic_status write_code_point(runtime *r, uint32_t code) {
    char bytes[4];
    return output_bytes(r, bytes, utf8_encode(code, bytes));
}

orthic_status write_format(runtime *r, const char *format, ...) {
    char text[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return output_text(r, text);
}
