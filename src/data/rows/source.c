#include "data/rows/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/number_text.h"
#include "base/sizes.h"

orthic_status source_open(text_source *s, const char *path, bool decompress, bool is_raw,
                          orthic_error *error) {
    input_close(&s->input);
    *s = (text_source){.is_raw = is_raw, .raw = s->raw, .text = s->text, .line = 1};
    s->raw.count = s->text.count = 0;
    TRY(input_open(&s->input, path, decompress, error));
    return input_read(&s->input, PIECE_BYTES, &s->raw, error);
}

void source_free(text_source *s) {
    input_close(&s->input);
    free(s->raw.data);
    free(s->text.data);
}

orthic_status source_clean(text_source *s, orthic_error *error) {
    if (!s->is_raw)
        return text_clean(&s->form, &s->raw, s->input.has_ended, &s->text, error);
    TRY(buffer_append(&s->text, s->raw.data, s->raw.count, error));
    s->raw.count = 0;
    return ORTHIC_OK;
}

void source_follow_first_line_end(text_source *s) {
    s->form.cr_ends_lines |= s->text.data[strcspn(s->text.data, "\r\n")] == '\r';
    for (int64_t i = 0; s->form.cr_ends_lines && i < s->text.count; i++)
        if (s->text.data[i] == '\r')
            s->text.data[i] = '\n';
}

orthic_status source_fill(text_source *s, const char *what, orthic_error *error) {
    const int64_t limit = s->input.compression ? MAX_EXPANDED_ROW_BYTES : MAX_ROW_BYTES;
    buffer_drop_start(&s->text, s->taken);
    s->taken = 0;
    if (s->text.count > limit)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s, line %" PRId64 ": %s has over %s, which is the limit%s", s->input.path,
                    s->line, what, bytes_text(limit).text,
                    s->input.compression ? " in a compressed file" : "");
    const int64_t goal = min_i64(2 * s->text.count, limit + 1);
    do {
        TRY(input_read(&s->input, PIECE_BYTES, &s->raw, error));
        TRY(source_clean(s, error));
    } while (s->text.count < goal && !s->input.has_ended);
    return ORTHIC_OK;
}

void source_take(text_source *s, int64_t count) {
    const char *end = source_rest(s) + count;
    for (const char *at = source_rest(s); (at = memchr(at, '\n', (size_t)(end - at))); at++)
        s->line++;
    s->taken += count;
}

int64_t source_line_length(const text_source *s, int64_t offset) {
    const char *line = source_rest(s) + offset;
    const int64_t left = source_left(s) - offset;
    const char *end = memchr(line, '\n', (size_t)left);
    return end ? end + 1 - line : s->input.has_ended ? left : 0;
}
