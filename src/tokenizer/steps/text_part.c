#include "tokenizer/steps/text_part.h"

#include <stdlib.h>

#include "files/text.h"

void rewrite_start(rewriter *w, const text_part *source) {
    w->source = *source, w->is_changed = false;
    w->done = w->head = w->text.count = w->ends.count = 0;
}

static orthic_status keep_until(rewriter *w, int64_t end, orthic_error *error) {
    const text_part kept = part_slice(&w->source, w->done, end);
    w->head += min_i64(kept.head, kept.count), w->done = end;
    if (kept.ends)
        TRY(buffer_append(&w->ends, kept.ends, kept.count * (int64_t)sizeof *kept.ends, error));
    return buffer_append(&w->text, kept.text, kept.count, error);
}

orthic_status rewrite_put(rewriter *w, int64_t start, int64_t end, int64_t anchor,
                          const byte_buffer *bytes, orthic_error *error) {
    TRY(keep_until(w, start, error));
    w->done = end, w->is_changed = true;
    w->head += anchor < w->source.head ? bytes->count : 0;
    for (int64_t i = 0; w->source.ends && i < bytes->count; i++)
        TRY(buffer_append(&w->ends, &w->source.ends[max_i64(0, end - 1)], sizeof(int64_t), error));
    return buffer_append(&w->text, bytes->data, bytes->count, error);
}

orthic_status rewrite_prepend(rewriter *w, const byte_buffer *bytes, orthic_error *error) {
    return rewrite_put(w, 0, 0, 0, bytes, error);
}

orthic_status rewrite_matches(rewriter *w, const text_pattern *pattern, pcre2_match_data **data,
                              const byte_buffer *bytes, orthic_error *error) {
    const text_part *source = &w->source;
    for (int64_t at = 0; at < source->count;) { /* between the bytes that are not UTF-8 */
        matcher m = {.pattern = pattern,
                     .data = data,
                     .text = source->text + at,
                     .count = utf8_valid_length(source->text + at, source->count - at)};
        do {
            TRY(matcher_next(&m, error));
            if (m.is_found)
                TRY(rewrite_put(w, at + m.start, at + m.end, max_i64(0, at + m.end - 1), bytes,
                                error));
        } while (m.is_found);
        at += m.count + 1;
    }
    return ORTHIC_OK;
}

orthic_status rewrite_finish(rewriter *w, text_part *result, orthic_error *error) {
    *result = w->source;
    if (!w->is_changed)
        return ORTHIC_OK;
    TRY(keep_until(w, w->source.count, error));
    result->text = w->text.data, result->count = w->text.count, result->head = w->head;
    result->ends = result->ends ? (const int64_t *)w->ends.data : NULL;
    return ORTHIC_OK;
}

void step_memory_free(step_memory *memory) {
    pcre2_match_data_free(memory->match);
    for (int i = 0; i < MAX_STEPS; i++) {
        free(memory->of_step[i].text.data);
        free(memory->of_step[i].ends.data);
    }
    free(memory->work.data);
}
