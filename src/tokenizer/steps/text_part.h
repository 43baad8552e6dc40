/* A part of a text on its way through a tokenizer's steps, and how a step rewrites one. */
#pragma once

#include "base/sizes.h"
#include "tokenizer/patterns/matcher.h"

enum { MAX_STEPS = 8 };

typedef struct {
    const char *text;
    int64_t count;
    const int64_t *ends; /* NULL, or [count]: where each byte's source ends in the given text */
    int64_t head;        /* how many of its bytes come from the document's first character */
    bool is_continued;   /* it began before `text`, so it has had its prefix */
} text_part;

static inline text_part part_slice(const text_part *part, int64_t start, int64_t end) {
    return (text_part){.text = part->text + start,
                       .count = end - start,
                       .ends = part->ends ? part->ends + start : NULL,
                       .head = max_i64(0, part->head - start),
                       .is_continued = part->is_continued && start == 0};
}

/* Start from {0}. It serves one part after another. */
typedef struct {
    text_part source;
    int64_t done, head;
    bool is_changed;
    byte_buffer text, ends;
} rewriter;

/* The part must not be empty. */
void rewrite_start(rewriter *w, const text_part *source);

/* Puts `bytes` in the place of the source's [start, end), which must follow earlier such places.
 * They stem from its first character if the byte at `anchor` does. */
orthic_status rewrite_put(rewriter *w, int64_t start, int64_t end, int64_t anchor,
                          const byte_buffer *bytes, orthic_error *error);

orthic_status rewrite_prepend(rewriter *w, const byte_buffer *bytes, orthic_error *error);

/* Puts `bytes` in the place of each match. */
orthic_status rewrite_matches(rewriter *w, const text_pattern *pattern, pcre2_match_data **data,
                              const byte_buffer *bytes, orthic_error *error);

/* The result is the source if nothing was put, and otherwise valid until the next start. */
orthic_status rewrite_finish(rewriter *w, text_part *result, orthic_error *error);

/* One thread's memory for a series of steps. Start from {0}. */
typedef struct {
    pcre2_match_data *match;
    rewriter of_step[MAX_STEPS];
    byte_buffer work;
} step_memory;
void step_memory_free(step_memory *memory);
